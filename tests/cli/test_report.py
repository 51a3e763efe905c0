import pytest

import covstats as cs
from covstats.cli import main


@pytest.fixture
def file(traps, tmp_path):
    traps.to_csv(tmp_path / "patients.csv", index=False)
    return tmp_path / "patients.csv"


def report(file, formula, *options, suffix=".txt"):
    output = file.with_name("report" + suffix)
    assert main(["report", str(file), formula, "-o", str(output), *options]) == 0
    return output.read_text(encoding="utf-8")


def test_a_logistic_report_is_one_html_file(file):
    page = report(file, "y ~ age + trt", "--label", "trt=<b>Drug</b>", suffix=".html")
    assert "2.74 (1.15 to 6.52)" in page  # exp(1.006515), with a standard error of 0.442983
    assert all(part in page for part in ("Flow of patients", "Characteristics", "STROBE"))
    assert "<b>Drug" not in page
    assert 'src="http' not in page


def test_a_cox_report_has_curves_and_checks(file):
    text = report(file, "Surv(t, e) ~ age + trt")
    assert "3.32 (2.07 to 5.32)" in text  # exp(1.200567), with a standard error of 0.240636
    assert all(part in text for part in ("Kaplan-Meier curves", "proportional hazards"))


def test_verbs_run_in_the_order_given(file, traps):
    options = ["--derive", "old=age > 60", "--include", "old", "--reference", "stage=C"]
    text = report(file, "y ~ rcs(bmi, 3) + stage", *options)
    assert f"n = {(traps['age'] > 60).sum()}" in text
    assert "with C as the reference" in text


def test_names_find_their_columns_in_another_letter_case(file, traps):
    command = ["y ~ age + older", "--derive", "older=age > 60", "--exclude", "bmi > 30"]
    clean = report(file, *command)
    traps.rename(columns=str.upper).to_csv(file, index=False)
    assert report(file, *command) == clean
    traps.rename(columns={"age": "AGE", "bm": "Age"}).to_csv(file, index=False)
    assert main(["report", str(file), "y ~ age", "-o", str(file.with_name("r.txt"))]) == 2


def test_an_error_is_one_line_and_writes_nothing(file, capsys):
    assert main(["report", str(file), "y ~ agee", "-o", str(file.with_name("r.html"))]) == 2
    assert capsys.readouterr().err.startswith("covstats: error: There is no column 'agee'.")
    assert list(file.parent.iterdir()) == [file]


def test_a_caution_is_one_line(file, capsys):
    assert "Not estimable" in report(file, "y ~ age + rare")
    assert capsys.readouterr().err.startswith("covstats: warning: Not estimable")


def test_failed_checks_are_printed_and_all_are_in_the_report(file, capsys):
    assert "Checks of the model" in report(file, "y ~ age + rare")
    assert "covstats: check: The check of sparse cells for rare failed." in capsys.readouterr().err
    report(file, "y ~ trt")
    assert not capsys.readouterr().err


def test_the_input_is_never_overwritten(file):
    source = file.rename(file.with_suffix(".txt"))
    before = source.read_bytes()
    assert main(["report", str(source), "y ~ age", "-o", str(source)]) == 2
    assert source.read_bytes() == before


def test_the_model_is_saved_exact_at_the_named_times(file, traps):
    formula, model, time = (
        "Surv(t, e) ~ age + trt",
        file.with_name("cox.covstats"),
        traps.t.median(),
    )
    report(file, formula, "--save", str(model), "--times", str(time))
    expected = cs.cox(formula).fit(traps).predict(traps, time)
    assert list(cs.load(model).predict(traps, time)) == pytest.approx(list(expected), rel=1e-9)
    for options in (["--times", "3"], ["--save", str(file)], ["--save", str(model) + ".md"]):
        assert main(["report", str(file), formula, "-o", f"{model}.md", *options]) == 2


def test_an_outcome_of_counts_is_described_by_its_patients(file, traps):
    assert f"n = {int(traps['y'].sum())}" in report(file, "cbind(y, 2 - y) ~ age")
