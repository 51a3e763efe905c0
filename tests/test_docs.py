"""Every Python example in the manual runs, page by page, and every link leads somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.stem == "lifelines":
        pytest.importorskip("lifelines")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(examples(page)), encoding="utf-8")
    assert runpy.run_path(script)["cs"].__name__ == "covstats"


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_shows_what_its_code_gives(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, _ = runpy.run_path(page.with_name("outputs.py"))["run"](page)
    assert text == page.read_text(encoding="utf-8"), "Run python docs/tutorials/outputs.py"
    assert (tmp_path / "paper.docx").exists()


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_quickstart(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["quickstart.py", str(tmp_path / "report.html")])
    runpy.run_path(ROOT / "analyses" / "quickstart.py")
    assert "Hazard ratios" in (tmp_path / "report.html").read_text(encoding="utf-8")
