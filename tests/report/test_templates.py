"""The templates in reports/ run as they are. Slow: skip with `-k "not templates"`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import docx
import lxml.html
import nbformat
import pytest
from nbclient import NotebookClient

REPORTS = Path(__file__).parents[2] / "reports"
needs_quarto = pytest.mark.skipif(not shutil.which("quarto"), reason="quarto is not on PATH")


def render(name, to, folder):
    for file in (f"{name}.qmd", "_quarto.yml"):
        shutil.copy(REPORTS / file, folder)
    done = subprocess.run(
        ["quarto", "render", f"{name}.qmd", "--to", to, "--no-execute-daemon"],
        cwd=folder,
        env=os.environ | {"QUARTO_PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Unable to resolve crossref" not in done.stderr


@needs_quarto
def test_the_strobe_manuscript_renders_to_word(tmp_path):
    render("strobe", "docx", tmp_path)
    word = docx.Document(tmp_path / "strobe.docx")
    text = "".join(word.element.xpath("//w:t/text()")).replace("\N{NO-BREAK SPACE}", " ")
    assert re.search(r"HR \d\.\d\d \(95% CI", text)
    assert "Table 2: Hazard ratios" in text and "Table S1." in text
    assert "Regression models and life-tables" in text
    assert "Flow diagram" in word.tables[-1]._tbl.xml
    assert word.sections[0].header.paragraphs[0].text == "Simulated data"


@needs_quarto
def test_the_strobe_manuscript_renders_to_pdf(tmp_path):
    render("strobe", "typst", tmp_path)
    assert (tmp_path / "strobe.pdf").read_bytes().startswith(b"%PDF")


@needs_quarto
def test_the_tripod_manuscript_renders_to_html(tmp_path):
    render("tripod", "html", tmp_path)
    page = lxml.html.parse(tmp_path / "tripod.html")
    assert page.xpath("//*[@id='tbl-1']//table")
    assert page.xpath("//*[@id='fig-1']//img")
    (performance,) = page.xpath("//tr[normalize-space(td[1])='23a']")
    assert "Filled" in performance.text_content()
    assert performance.xpath(".//a[starts-with(@href, '#tbl-')]")


def test_the_notebook_shows_tables_and_figures(tmp_path):
    notebook = nbformat.read(REPORTS / "explore.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            (output,) = cell.outputs  # no warning, and no figure twice
            assert {"text/html", "image/png"} & output.data.keys()
