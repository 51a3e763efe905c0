import math
import shutil
import subprocess

import docx
import lxml.html
import openpyxl
import pytest
from docx.enum.section import WD_ORIENT
from markdown_it import MarkdownIt
from wcwidth import wcswidth

from covstats import FileError, OptionError
from covstats.render import Column, Estimate, Events, Number, PValue, Row, Table
from covstats.render.formats.typesetting import Layout

AWKWARD = [
    "<script>alert(1)</script> &amp;",
    "a|b *c* _d_ `e` [f](g) \\h",
    "=SUM(A1:A2)",
    "50% of $x$ #1 {y} ~z^",
    "Женщины 年龄",
]


def awkward(labels=AWKWARD):
    columns = [Column(labels[0]), Column(labels[1], labels[2]), Column("p", labels[2])]
    rows = [Row([label, Estimate(2, 1, 4), label], heading=not i) for i, label in enumerate(labels)]
    return Table(labels[0], columns, rows, labels)


def body_of(markup):
    page = lxml.html.fromstring(markup)
    assert not page.xpath("//script[not(@type)] | //em | //code | //a")
    return [[cell.text_content() for cell in row] for row in page.xpath("//tbody/tr")]


def read_word(path):
    return [[cell.text for cell in row.cells] for row in docx.Document(path).tables[0].rows[2:]]


def read_excel(path):
    rows = list(openpyxl.load_workbook(path).active.rows)
    assert not [cell for row in rows for cell in row if cell.data_type == "f"]
    return [[cell.value for cell in row] for row in rows[4:9]]


READERS = {
    "html": lambda path: body_of(path.read_text("utf-8")),
    "md": lambda path: body_of(MarkdownIt().enable("table").render(path.read_text("utf-8"))),
    "docx": read_word,
    "xlsx": read_excel,
}


@pytest.mark.parametrize("suffix", READERS)
def test_text_stays_text(suffix, tmp_path):
    found = READERS[suffix](awkward().save(tmp_path / f"table.{suffix}"))
    assert found == [[label, "2.00 (1.00 to 4.00)", label] for label in AWKWARD]


def test_text_stays_text_in_great_tables():
    assert [row[0] for row in body_of(awkward().to_gt().as_raw_html())] == AWKWARD


def test_text_stays_text_in_latex():
    latex = awkward().to_latex()
    assert r"50\% of \$x\$ \#1 \{y\} \textasciitilde{}z\textasciicircum{}" in latex
    assert r"\textless{}script\textgreater{}alert(1)" in latex
    assert r"\textbackslash{}h" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(tmp_path):
    awkward([*AWKWARD[:4], "≥ 2×10⁻⁵", 'SpO₂ "low"', "IL-1β, Ca²⁺ ≈ 5 μg, Δ, λ, χ²"]).save(
        tmp_path / "table.tex"
    )
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{array,booktabs,longtable,pdflscape}"
        r"\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("suffix", ["html", "docx", "md", "tex", "xlsx", "txt"])
def test_control_codes_and_empty_tables(suffix, tmp_path):
    for rows in ([], [Row(["a\x00b\x1b[2J\nc"])]):
        table = Table("T\x07", [Column("\x0b"), Column("")], rows)
        assert table.save(tmp_path / f"table.{suffix}").stat().st_size
        assert "\x1b" not in repr(table)


def test_terminal_columns_line_up_with_wide_letters():
    rows = [Row(["年龄", Estimate(2, 1, 4)]), Row(["Sex", Estimate(12, 10, 14)], indent=1)]
    lines = repr(Table("Title", [Column("Variable"), Column("OR")], rows)).splitlines()
    assert len(set(map(wcswidth, lines[1:]))) == 1
    assert lines[5].startswith("  Sex")


def test_word_repeats_headers_and_splits_what_no_page_holds(tmp_path):
    columns = [Column("Variable"), *(Column(f"Model {i}", "All") for i in range(12))]
    table = Table("Wide", columns, [Row(["Age", *[Estimate(2, 1, 4)] * 12])])
    word = docx.Document(table.save(tmp_path / "wide.docx"))
    assert word.sections[0].orientation == WD_ORIENT.LANDSCAPE
    headers = [[cell.text for cell in part.rows[1].cells] for part in word.tables]
    assert len(headers) > 1
    assert [name for part in headers for name in part[1:]] == [c.header for c in columns[1:]]
    repeated = [bool(row._tr.xpath("w:trPr/w:tblHeader")) for row in word.tables[0].rows]
    assert repeated == [True, True, False]


def test_display_in_jupyter_and_quarto(monkeypatch):
    monkeypatch.delenv("QUARTO_FIG_FORMAT", raising=False)
    assert set(awkward()._repr_mimebundle_()) == {"text/plain", "text/html"}
    monkeypatch.setenv("QUARTO_FIG_FORMAT", "png")
    assert awkward()._repr_mimebundle_()["text/markdown"].startswith("```{=html}\n<table")


def test_mistakes_are_named(tmp_path):
    with pytest.raises(FileError, match=r"\.docx"):
        awkward().save(tmp_path / "table.doc")
    with pytest.raises(OptionError, match="2 cells"):
        Table("Title", [Column("One")], [Row(["a", "b"])])
    assert not list(tmp_path.iterdir())


def test_symbols_that_pdflatex_lacks_are_typeset():
    latex = Table("", [Column("")], [Row(['SpO₂ "Ca²⁺" IL-1β, ηλικία'])]).to_latex()
    assert r"SpO$_{2}$ \texttt{\char34}Ca$^{2+}$\texttt{\char34} IL-1$\beta$, ηλικία" in latex


def test_what_is_printed_spells_its_signs_in_ascii(tmp_path):
    rows = [Row(["SpO₂ ≥90", Estimate(-2e-5, -math.inf, 1)]), Row(["a × b", Number(math.nan)])]
    table = Table("R²", [Column("Term"), Column("Value")], rows)
    title, rule, *lines = str(table).encode("ascii").decode().splitlines()
    assert (title, lines[2]) == ("R^2", "SpO2 >=90  -2.0x10^-5 (-Inf to 1.00)")
    assert {*map(len, lines)} == {len(rule)}
    assert "SpO₂ ≥90" in table.save(tmp_path / "table.txt").read_text(encoding="utf-8")


def test_the_lancet_marks_empty_cells():
    rows = [Row(["Stage"], heading=True), Row(["I", ""]), Row(["II", PValue(math.nan)])]
    layout = Layout.of(Table("", [Column("Term"), Column("P value")], rows).styled("lancet"))
    assert layout.headers[1] == "p value"
    assert [line.cells[1] for line in layout.lines] == ["", "··", "··"]


@pytest.mark.parametrize("models", [3, 4, 5])
def test_a_models_columns_stay_on_one_page(models):
    columns = [Column(h, f"Model {k}") for k in range(models) for h in ("n", "OR (CI)", "P value")]
    cells = [Events(12_345, 123_456), Estimate(1.234, 1.012, 1.567), PValue(0.0001)]
    row = Row(["A rather long label, in units", *cells * models])
    panels = Layout.of(Table("", [Column("Term"), *columns], [row])).panels()
    assert len(panels) > 1
    assert [n for panel in panels for group, _, n in panel.spans if group] == [3] * models


@pytest.mark.parametrize(("variables", "breaks"), [(10, 0), (30, 29)])
def test_a_word_table_breaks_only_if_it_must_and_between_variables(tmp_path, variables, breaks):
    variable = [Row(["Sex"], heading=True), Row(["Female"], indent=1), Row(["Male"], indent=1)]
    table = Table("Table 1", [Column("Characteristic")], variable * variables)
    rows = docx.Document(table.save(tmp_path / "table.docx")).tables[0].rows
    firsts = (row.cells[0].paragraphs[0] for row in rows)
    assert [x.text for x in firsts if not x.paragraph_format.keep_with_next] == ["Male"] * breaks
