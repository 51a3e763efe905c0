"""Markdown, with pipe tables as GitHub and Pandoc read them."""

import re

from covstats.render.document_content import Block, DocumentContent, Heading, Paragraph
from covstats.render.formats.typesetting import Layout
from covstats.render.style import printable
from covstats.render.table_content import TableContent

# Marks that mean something anywhere, and those that would start a list or a rule.
_MARKS = re.compile(r"[\\`*_{}\[\]<>|&$#~^@]|^[-+=:(]|(?<=-)-|(?<=:):|(?<=:)/")
_NUMBERED_ITEM = re.compile(r"^(\w{1,9})([.)])(?= )")


def write(document: DocumentContent, folder: str) -> bytes:
    return (fragment(document, folder) + "\n").encode()


def fragment(document: DocumentContent, folder: str = "") -> str:
    opening = [
        document.title and f"# {escape(document.title)}",
        document.notice and f"> {_bold(document.notice)}",
    ]
    return "\n\n".join(filter(None, opening + [block(part, folder) for part in document.blocks]))


def escape(text: str) -> str:
    return _NUMBERED_ITEM.sub(r"\1\\\2", _MARKS.sub(r"\\\g<0>", printable(text).strip()))


def block(part: Block, folder: str = "") -> str:
    if isinstance(part, Heading):
        return f"{'#' * (part.level + 1)} {escape(part.text)}"
    if isinstance(part, Paragraph):
        return f"{_bold(part.lead)} {escape(part.text)}".strip()
    if isinstance(part.content, TableContent):
        layout = Layout.of(part.content)
        pieces = [_bold(part.caption), _table(layout), escape(" ".join(layout.notes))]
    else:
        picture = f"![{part.label}]({folder}/{part.anchor}.png)"
        pieces = [picture, _bold(part.caption), escape(" ".join(part.content.notes))]
    return "\n\n".join(filter(None, pieces))


def _table(layout: Layout) -> str:
    rows = [
        [escape(header) for header in layout.full_headers],
        [":--" if wordy else ":-:" for wordy in layout.wordy],
    ]
    for line in layout.lines:
        label = "&emsp;" * line.indent + (_bold if line.heading else escape)(line.cells[0])
        rows.append([label, *map(escape, line.cells[1:])])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _bold(text: str) -> str:
    return f"**{escape(text)}**" if text.strip() else ""
