"""Aligned plain text, for a terminal."""

import re
import textwrap
import unicodedata

from wcwidth import wcswidth

from covstats.render.document_content import Block, DocumentContent, Heading, Paragraph
from covstats.render.formats.typesetting import INDENT, Layout, Spelling
from covstats.render.style import printable
from covstats.render.table_content import TableContent

_GAP = "  "
_PAGE, _WORDY_COLUMN = 100, 60
# What is printed may go down a pipe that knows little beyond ASCII, as on Windows.
_IN_ASCII = str.maketrans(
    dict(zip("─–−×’\N{NARROW NO-BREAK SPACE}₀₁₂₃₄₅₆₇₈₉", "---x' 0123456789", strict=True))
    | {"≥": ">=", "≤": "<=", "∞": "Inf", "χ": "chi", "°": "deg "}
)


def write(document: DocumentContent) -> bytes:
    return (_spelt(document, printable) + "\n").encode()


def fragment(document: DocumentContent) -> str:
    """For printing, with signs spelt in ASCII."""
    return _spelt(document, _in_ascii)


def _in_ascii(text: str) -> str:
    def power(run: re.Match[str]) -> str:
        return "^" + unicodedata.normalize("NFKC", run[0])

    return re.sub("[⁻⁰¹²³⁴-⁹]+", power, printable(text)).translate(_IN_ASCII)


def _spelt(document: DocumentContent, spell: Spelling) -> str:
    blocks = (_block(block, spell) for block in document.blocks)
    return "\n\n".join(filter(None, [spell(document.title), spell(document.notice), *blocks]))


def _block(block: Block, spell: Spelling) -> str:
    if isinstance(block, Heading):
        text = spell(block.text)
        return f"{text}\n{('=' if block.level == 1 else '-') * wcswidth(text)}"
    if isinstance(block, Paragraph):
        return textwrap.fill(spell(f"{block.lead} {block.text}").strip(), _PAGE)
    if isinstance(block.content, TableContent):
        lines = _table(Layout.of(block.content, spell), spell("─"))
        return "\n".join(filter(None, [spell(block.caption), *lines]))
    return f"[{spell(block.caption)}]"


def _table(layout: Layout, dash: str) -> list[str]:
    widths = [
        max(wcswidth(header), min(letters, _WORDY_COLUMN) if wordy else letters)
        for header, letters, wordy in zip(layout.headers, layout.letters, layout.wordy, strict=True)
    ]
    shared = []
    for group, first, count in layout.spans:
        room = sum(widths[first : first + count]) + len(_GAP) * (count - 1)
        widths[first] += max(0, wcswidth(group) - room)
        shared.append(" " * ((room - wcswidth(group)) // 2) + group)
        shared[-1] = _padded(shared[-1], room, left=True)

    def lines(cells: list[str], indent: int = 0) -> list[str]:
        margins = [" " * INDENT * indent] + [""] * (len(cells) - 1)
        parts = [
            [margin + part for part in textwrap.wrap(cell, max(1, width - len(margin)))]
            for cell, width, margin in zip(cells, widths, margins, strict=True)
        ]
        return [
            _GAP.join(
                _padded("".join(part[depth : depth + 1]), width, wordy)
                for part, width, wordy in zip(parts, widths, layout.wordy, strict=True)
            ).rstrip()
            for depth in range(max(map(len, parts), default=0))
        ]

    rule = dash * (sum(widths) + len(_GAP) * (len(widths) - 1))
    body = [text for line in layout.lines for text in lines(line.cells, line.indent)]
    notes = [textwrap.fill(note, max(len(rule), 60)) for note in layout.notes]
    return [rule, _GAP.join(shared).rstrip(), *lines(layout.headers), rule, *body, rule, *notes]


def _padded(text: str, width: int, left: bool) -> str:
    padding = " " * (width - wcswidth(text))
    return text + padding if left else padding + text
