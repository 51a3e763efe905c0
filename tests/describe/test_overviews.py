import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import covstats as cs


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations_agree_with_r(traps, from_r, method):
    data = traps.assign(t=traps["t"].where(traps["site"] != 3))
    found = cs.correlations("age + bm + t + y", data, method=method).tidy()
    expected = np.array(from_r("describe")["correlations"][method])
    assert found[["estimate", "p_value"]].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("n", [30, 35_000])
def test_correlations_of_random_gaps_agree_with_pandas(method, n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=n)
    data = pd.DataFrame({"a": 1e6 + x, "b": np.exp(x).round(), "c": x > 0, "d": rng.random(n)})
    data = data.astype(float).mask(rng.random((n, 4)) < [0.2, 0, 0.1, 0.3]).assign(k=0.3)
    expected = data.corr(method)
    for formula in (".", "c + a ~ ."):
        for row in cs.correlations(formula, data, method=method).tidy().itertuples():
            assert row.estimate == pytest.approx(expected[row.variable][row.other], nan_ok=True)
            assert row.n == len(data[[row.variable, row.other]].dropna())


def test_a_category_is_correlated_level_by_level(traps):
    found = cs.correlations("y ~ stage", traps).tidy()
    assert list(found["variable"]) == ["stageA", "stageB", "stageC"]
    assert found["estimate"][1] == pytest.approx((traps["stage"] == "B").corr(traps["y"]))


def test_missingness(traps):
    result = cs.missingness("age + I(bm > 30)", traps, by="y")
    by_outcome = traps["bm"].isna().groupby(traps["y"]).sum()
    assert list(result.tidy()["missing"]) == [24, *by_outcome, 0, 0, 0]
    assert result.table().texts()[-1][:2] == ["Any of these", "24 (20.0%)"]


def test_overlap_counts_each_patient_once(traps):
    data = traps.assign(heavy=(traps["bm"] > 30).where(traps["bm"].notna()))
    result = cs.overlap("y + trt + heavy", data)
    expected = data[["y", "trt", "heavy"]].dropna().astype(bool).value_counts()
    assert dict(result.tidy().set_index(["y", "trt", "heavy"])["patients"]) == dict(expected)
    assert result.record().samples[0].n == 96


def test_each_count_of_a_venn_diagram_stands_in_its_own_region(traps):
    for names in (["y"], ["y", "trt"], ["y", "trt", "e"]):
        (axes,) = cs.overlap(" + ".join(names), traps).plot().axes
        counts = [text for text in axes.texts if text.get_text().isdigit()]
        assert len(counts) == 2 ** len(names) - 1
        for text in counts:
            inside = [
                np.hypot(*np.subtract(text.get_position(), c.center)) < 1 for c in axes.patches
            ]
            assert int(text.get_text()) == (traps[names] == inside).all(axis=1).sum()


def test_more_than_three_endpoints_give_an_upset_plot(traps):
    names = ["y", "trt", "e", "rare"]
    bars = cs.overlap(" + ".join(names), traps).plot().axes[0].patches
    expected = traps[names][traps[names].any(axis=1)].value_counts()
    assert [bar.get_height() for bar in bars] == list(expected)


def test_distributions_carry_their_tests_and_stay_small():
    formula, cohort = "death ~ age + log(crp)", cs.datasets.inpatients(40_000)
    result = cs.distributions(formula, cohort)
    violins, boxes = result.plot(), cs.distributions(formula, cohort, kind="box").plot()
    assert "P < 0.001" in texts(violins)
    assert violins.fewest > boxes.fewest == 1
    assert len(boxes.to_bytes("svg")) < 300_000
    drawn = {y for line in violins.axes[0].lines for y in line.get_ydata()}
    assert drawn >= set(result.tidy().loc[1:2, ["q1", "median", "q3"]].to_numpy().ravel())
    with pytest.raises(cs.DataError, match="table_one"):
        cs.distributions("death ~ age + sex", cs.datasets.inpatients())


def test_dictionary():
    found = cs.dictionary(".", cs.datasets.inpatients()).tidy().set_index("variable")
    kinds = found["type"][["patient", "admitted", "age", "bmi", "smoking", "death"]]
    assert list(kinds) == ["Identifier", "Date", "Whole number", "Number", "Category", "Yes/no"]
    assert found.loc["smoking", "values"] == "Never; Former; Current"
    assert list(found.loc["age", ["min", "max"]]) == [18, 99]


@pytest.fixture
def private(traps):
    """Each of these columns holds the word secret, and none may be listed."""
    numbers = np.arange(120)
    data = traps[["y", "age", "t"]].assign(
        id=[f"secret{i // 30}" for i in numbers],
        name=pd.Categorical([f"secret {i}" for i in numbers]),
        visits=[f"secret {i * 2 // 3}" for i in numbers],
        remark=[f"secret {i}" if i < 15 else "none" for i in numbers],
        once=["a secret"] + [None] * 119,
    )
    return cs.Cohort(data, id="id")


@pytest.mark.parametrize(
    "call", [cs.table_one, cs.screen, cs.correlations, cs.dictionary, cs.missingness]
)
def test_a_dot_never_lists_identifiers_or_free_text(private, call):
    result = call("y ~ ." if call is cs.screen else ".", private)
    assert "secret" not in repr(result) + result.tidy().to_csv() + str(result.record())


@pytest.mark.parametrize("column", ["id", "factor(id)", "name", "factor(name)", "remark", "once"])
def test_identifiers_and_free_text_are_refused_by_name(private, column):
    for attempt in (
        lambda: cs.table_one(column, private),
        lambda: cs.table_one("age", private, by=column),
        lambda: cs.rates(f"Surv(t, y) ~ {column}", private),
    ):
        with pytest.raises(cs.DataError, match="identifi") as error:
            attempt()
        assert "secret" not in str(error.value)


def test_a_faulty_column_is_counted_but_not_described(traps):
    data = traps.assign(crp=["pending", None, *map(str, range(118))])
    entry = cs.dictionary("crp", data).tidy().iloc[0]
    assert (entry["type"], entry["missing"]) == ("Unreadable", 1)
    assert cs.missingness("crp", data).tidy()["missing"][0] == 1
    with pytest.raises(cs.DataError, match="pending"):
        cs.table_one(".", data)


@pytest.mark.parametrize(
    ("call", "formula"),
    [
        (cs.table_one, "y ~ age + stage"),
        (cs.screen, "y ~ age + stage"),
        (cs.missingness, "stage ~ age + bm"),
        (cs.missingness, "age"),
        (cs.correlations, "age + trt"),
        (cs.distributions, "stage ~ age"),
        (cs.overlap, "y + trt + e + I(age > 60)"),
        (cs.dictionary, "age"),
        (cs.two_by_two, "I(age > 60) ~ trt"),
        (cs.rates, "Surv(t, e) ~ I(age > 60)"),
    ],
)
def test_every_description_can_be_shown_and_needs_rows(traps, call, formula):
    result = call(formula, cs.Cohort(traps).label(age="_Cost, $ or $^{"))
    assert "Cost" in repr(result)
    for exhibit in result.exhibits():
        content = exhibit.content.styled(cs.Style(suppress_below=5))
        assert content.to_bytes("png", 30) if hasattr(content, "savefig") else content.texts()
    with pytest.raises(cs.DataError, match="no rows"):
        call(formula, traps[:0])


def test_the_dictionary_does_not_show_record_numbers(traps):
    result = cs.dictionary("record", traps.assign(record=1001 + 2 * np.arange(120)))
    assert result.tidy()["values"][0] == "Not listed (120 values)"
    assert result.tidy()[["min", "median", "max"]].isna().all(axis=None)
