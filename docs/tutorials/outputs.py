"""Write under each block of the tutorials what it shows: `python docs/tutorials/outputs.py`."""

import ast
import contextlib
import re
import tempfile
import textwrap
import zlib
from pathlib import Path

import numpy as np

from covstats.render import Table
from covstats.render.document import Document
from covstats.render.document_content import Paragraph
from covstats.render.figure import Figure
from covstats.result import Result

FOLDER = Path(__file__).resolve().parent
PAGES = sorted(FOLDER.glob("*.md"))
_BLOCK = re.compile(r"(```python\n(.*?)```\n)(?:\n<!-- output -->.*?<!-- end -->\n)?", re.S)


def run(page):
    """The page with today's outputs, and its figures by file name. Its own files go to the cwd."""
    names, figures = {}, {}

    def with_output(block):
        *statements, last = ast.parse(block[2]).body
        exec(compile(ast.Module(statements, []), page.name, "exec"), names)
        evaluate = eval if isinstance(last, ast.Expr) else exec
        shown = evaluate(ast.unparse(last), names)
        if isinstance(shown, Figure):
            figures[name := f"{page.stem}-{len(figures) + 1}.png"] = shown
            text = f"![{shown.caption}]({name})\n\n*{shown.caption}.* <!-- {_digest(shown)} -->"
        elif isinstance(shown, Result | Table):
            text = (shown.table() if isinstance(shown, Result) else shown).to_markdown()
        elif isinstance(shown, Document):
            text = _prose(shown)
        else:
            return block[1]
        quoted = "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())
        return f"{block[1]}\n<!-- output -->\n\n{quoted}\n\n<!-- end -->\n"

    return _BLOCK.sub(with_output, page.read_text(encoding="utf-8")), figures


def _digest(figure):
    """Of its words and curves, so that the page changes with them. Pixels vary with the fonts."""
    drawn = [
        (
            [text.get_text() for text in axes.texts],
            [f"{np.nansum(x.get_ydata()):.2f}" for x in axes.lines],
        )
        for axes in figure.axes
    ]
    return f"{zlib.crc32(repr(drawn).encode()):08x}"


def _prose(section):
    """Without its headings, its exhibits and the versions that were used."""
    paragraphs = (block.text for block in section.blocks if isinstance(block, Paragraph))
    texts = (text for text in paragraphs if not text.startswith("Analyses used"))
    return "\n\n".join(textwrap.fill(text, 110, break_on_hyphens=False) for text in texts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for page in PAGES:
            text, figures = run(page)
            page.write_text(text, encoding="utf-8")
            for name, figure in figures.items():
                figure.save(FOLDER / name, dpi=130)
