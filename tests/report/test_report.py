import re
import typing
from dataclasses import replace

import docx
import lxml.html
import openpyxl
import pytest

import covstats as cs
from covstats.cohort.flow import Flow
from covstats.render import Column, Count, Row, Table
from covstats.render.figure import new_figure
from covstats.report.guideline import MINIMAR, RECORD, STROBE, TRIPOD
from covstats.result import Finding, MethodTopic

AWKWARD = '<b>&"A" 50% $x$ _y_ </style>'


@pytest.fixture(scope="module")
def cohort():
    return cs.datasets.inpatients(n=203, seed=1).include("age >= 30", "Aged 30 or more")


@pytest.fixture(scope="module")
def odds(cohort):
    return cs.logistic("death ~ age + sex + crp").fit(cohort)


@pytest.fixture(scope="module")
def report(cohort, odds):
    return (
        cs.Report(AWKWARD, guideline="strobe", notice=AWKWARD)
        .add(cohort.flow(), odds)
        .add(odds, show="figure")
    )


def marks(report):
    return report.checklist().tidy().set_index("item")


def test_methods_change_with_the_analysis(cohort, report):
    def methods(**options):
        return str(report.add(cs.cox("Surv(days, death) ~ age", **options).fit(cohort)).methods())

    told = " ".join(str(report.methods()).split())
    assert all(x in told for x in ("aged 30 or more", "logistic", f"covstats {cs.__version__}"))
    assert "Efron" not in told
    assert "Efron" in methods()
    assert "Breslow" in methods(ties="breslow")
    assert "Efron" not in methods(ties="breslow")


def test_the_checklist_changes_with_the_analysis(cohort, report):
    assert set(marks(cs.Report("Empty", "strobe")).status) == {"needs the author", "not done"}
    before = marks(report)
    assert before.status[["3", "13c", "16a", "16c"]].tolist() == [
        "needs the author",
        "filled",
        "needs the author",
        "not done",
    ]
    assert before["where"]["13c"] == "Figure 1"
    curves = cs.kaplan_meier("Surv(days, death) ~ sex").fit(cohort)
    assert marks(report.add(curves)).loc["16c", ["status", "where"]].tolist() == [
        "filled",
        "Figure 3",
    ]


def test_a_whole_file_and_its_two_sides_share_one_flow():
    everyone = cs.datasets.inpatients(n=100)
    flow = Flow(tuple(part.sample("Table") for part in (everyone, *everyone.split())))
    assert repr(flow).count("Records assessed") == 1


def test_a_transformation_leaves_the_definitions_alone(cohort):
    fit = cs.logistic("death ~ dose").transform("scale").fit(cohort.derive(dose="2 * urea"))
    assert "We defined dose as 2 * urea." in [method.text for method in fit.record().methods]


def test_a_bare_table_claims_nothing(odds):
    assert marks(cs.Report("Title", "strobe").add(odds.table())).status["15"] == "not done"


def test_statements_and_text_go_to_their_sections(report):
    stated = report.state({22: "Nobody paid."}).add("First.\n\nSecond.", section="discussion")
    assert marks(stated).status["22"] == "filled"
    assert marks(report).status["22"] == "needs the author"
    order = r"Results.*Discussion\n=+\n\nFirst.\n\nSecond.*Other information.*Nobody paid.*STROBE"
    assert re.search(order, str(stated), re.DOTALL)
    assert "complian" not in str(stated).lower()


def test_guidelines_have_the_official_numbering_and_known_evidence():
    for guideline, count in ((STROBE, 22), (TRIPOD, 27)):
        numbers = {int(item.item.rstrip("abcdefg")) for item in guideline.items}
        assert numbers == set(range(1, count + 1))
    assert len(TRIPOD.items) == 52
    for item in (*RECORD.items, *TRIPOD.items, *MINIMAR.items):
        assert set(re.findall(r"\w+", item.methods)) <= set(typing.get_args(MethodTopic))
        assert set(re.findall(r"\w+", item.findings)) <= set(typing.get_args(Finding))
        assert item.who == "author" or item.methods or item.findings


def test_minimar_quotes_the_methods(odds):
    summary = cs.Report("Title", "tripod+ai").add(odds).minimar().tidy().set_index("item")
    assert "logistic regression" in summary.summary["architecture"]
    assert summary.status["optimisation"] == "not done"


def test_html_stands_alone(report, odds, tmp_path):
    text = report.save(tmp_path / "report.html").read_text("utf-8")
    page = lxml.html.fromstring(text)
    assert page.xpath("//h1/text() | //p[@class='notice']/text()") == [AWKWARD] * 2
    assert all(source.startswith("data:") for source in page.xpath("//@src | //@href"))
    assert page.xpath("//*[@id]/@id") == ["figure-1", "table-1", "figure-2", "table-s1"]
    assert text.count("</style>") == 1


def test_word_has_the_notice_on_every_page(report, tmp_path):
    word = docx.Document(report.save(tmp_path / "report.docx"))
    assert {section.header.paragraphs[0].text for section in word.sections} == {AWKWARD}
    assert (len(word.tables), len(word.inline_shapes)) == (3, 2)


def test_excel_has_a_sheet_for_each_table(report, tmp_path):
    book = openpyxl.load_workbook(report.save(tmp_path / "report.xlsx"))
    assert book.sheetnames == ["Table 1", "Table S1", "STROBE checklist"]


def test_latex_numbers_tables_as_the_text_cites_them():
    small = Table("Small", [Column("A")], [Row(["a"])])
    report = cs.Report("Title").add(small).add(replace(small, title="More"), section="Supplement")
    assert re.findall(r"def\\thetable{(\w+)}", report._document().fragment("latex")) == ["1", "S1"]


def test_a_figure_that_is_now_withheld_leaves_the_folder(tmp_path):
    figure = new_figure("Each patient", 1, 1).resting_on(1)
    cs.Report("Title").add(figure).save(tmp_path / "paper.md")
    (own := tmp_path / "paper-figures" / "figure-9.png").touch()
    cs.Report("Title", suppress_below=5).add(figure).save(tmp_path / "paper.md")
    assert [*own.parent.iterdir()] == [own]


@pytest.mark.parametrize("suffix", ["md", "tex"])
def test_linked_figures_are_written(report, suffix, tmp_path):
    text = report.save(tmp_path / f"my 100% report.{suffix}").read_text("utf-8")
    links = re.findall(r"[\w-]+/figure-\d\.\w+", text)
    assert len(links) == 2
    assert all((tmp_path / link).exists() for link in links)


def test_quarto_numbers_the_exhibits_and_the_checklist_follows(report):
    assert re.findall(r"::: \{#([\w-]+)", report.to_quarto("Results")) == [
        "fig-1",
        "tbl-1",
        "fig-2",
    ]
    assert 'data-qmd="@fig-1"' in report.to_quarto("Checklists")


def test_one_style_serves_tables_figures_and_methods(cohort, odds):
    rare = Table("Rare", [Column("Level"), Column("n")], [Row(["Rare", Count(3, of=203)])])
    report = cs.Report("Title", style="lancet", suppress_below=5).add(odds, show="both").add(rare)
    figures = [
        block.content
        for block in report._document().blocks
        if hasattr(getattr(block, "content", None), "axes")
    ]
    drawn = " ".join(text.get_text() for figure in figures for text in figure.axes[0].texts)
    for text in (str(report), drawn):
        counts = re.findall(r"(?:n = |events = |\d/|left out )(\d+)", text)
        assert counts
        assert all(int(count) % 5 == 0 for count in counts)
        assert "1·0" in text
    assert re.search(r"Rare +<5\n", str(report))


def test_figures_of_single_patients_are_withheld_under_suppression(cohort):
    check = cs.cox("Surv(days, death) ~ age").fit(cohort).proportional_hazards()
    assert "Figure withheld" in str(cs.Report("Title", suppress_below=5).add(check))


def test_patient_rows_are_refused_without_being_shown(cohort):
    for rows in (cohort, cohort.frame):
        with pytest.raises(cs.OptionError, match="never patient rows") as refusal:
            cs.Report("Title").add(rows)
        assert str(cohort.frame["patient"].iloc[-1]) not in str(refusal.value)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: cs.Report("Title", "consort"), "strobe"),
        (lambda: cs.Report("Title", style="bmj"), "lancet"),
        (lambda: cs.Report(" "), "title"),
        (lambda: cs.Report("Title").checklist(), "guideline"),
        (lambda: cs.Report("Title", "strobe").minimar(), "tripod"),
        (lambda: cs.Report("Title", "strobe").state({"6": "Text"}), "'6a', '6b'"),
        (lambda: cs.Report("Title", "strobe").state({"3": ""}), "item 3"),
        (lambda: cs.Report("Title").add(cs.logistic("y ~ x")), r"\.fit"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(cs.OptionError, match=message):
        mistake()


def test_conditions_on_the_id_do_not_name_patients():
    cohort = (
        cs.datasets.inpatients(200)
        .exclude('age > 17 & patient in ["P0007", "P0011"]', "Withdrew consent")
        .include("patient != 'P0013'")
        .derive(age='ifelse(patient == "P0017", NA, age)')
        .recode(patient={"P0019": "P9019"})
    )
    train, test = cohort.split('patient in ["P0021", "P0022"]')
    assert (len(train), len(test), cohort.column("age").isna().sum()) == (195, 2, 1)
    report = cs.Report("Title").add(train.flow(), test.flow())
    text = str(report) + str(train.flow())
    assert "Withdrew consent" in text
    assert "age > 17" in text
    assert not re.search(r"P[09]0\d\d", text)
