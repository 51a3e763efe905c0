"""Quarto's Markdown, in which "Table 2" of a report is `@tbl-2` and "Figure 1" is `@fig-1`.

Quarto has one series of numbers for each, so the supplement's "Table S1" stays plain text.
"""

import re
from dataclasses import replace

from covstats.render.document_content import Block, Captioned, DocumentContent, Heading, Paragraph
from covstats.render.formats import html, markdown
from covstats.render.formats.typesetting import Layout, printed_width
from covstats.render.table_content import TableContent

_LABEL = re.compile(r"(?:Table|Figure) \d+")
_WIDEST = 7.5  # inches of table that wrap onto an upright page; turning it loses Word's header
# A caption that stays on the page of the exhibit below it, in Typst and in Word.
_ABOVE = (
    "```{{=typst}}\n#block(sticky: true)[\n```\n\n"
    '::: {{custom-style="Image Caption"}}\n{}\n:::\n\n'
    "```{{=typst}}\n]\n```\n\n"
)


def fragment(document: DocumentContent) -> str:
    return "\n\n".join(map(_block, document.blocks)) + "\n"


def _block(part: Block) -> str:
    if isinstance(part, Heading):
        return markdown.block(replace(part, level=part.level - 1))  # the title is in the header
    if isinstance(part, Paragraph):
        text = markdown.block(part)
        for number, key in part.citations:
            text = text.replace(markdown.escape(f"[{number}]"), f"[@{key}]")
        return _LABEL.sub(lambda found: f"@{_name(found[0])}", text) if part.linked else text
    content = part.content
    if not isinstance(content, TableContent):
        first, *others = (
            f"![]({html.data_address(page)}){{width={min(printed_width(page), 6):.1f}in}}"
            for page in content.pages()
        )
        caption = " ".join([part.title.rstrip(".") + ".", *content.notes])
        name = f"@{_name(part.label)}" if _LABEL.fullmatch(part.label) else part.label
        continued = [f"{picture}\\\n{name} (continued)" for picture in others]
        return "\n\n".join([_float(part, first, caption), *continued])
    panels = Layout.of(content).panels(_WIDEST)
    tables = "\n\n".join(_table(panel, linked=not content.title) for panel in panels)
    return _float(part, tables, part.title) if part.label else tables


def _table(layout: Layout, linked: bool) -> str:
    """Quarto makes a native table of HTML in every format; Markdown has no shared headers."""
    table = str(html.macros().table(layout))
    if linked:  # a checklist, whose pointers must follow Quarto's own numbering
        table = _LABEL.sub(lambda found: f'<span data-qmd="@{_name(found[0])}"></span>', table)
    return f"```{{=html}}\n{table}```"


def _float(part: Captioned, body: str, caption: str) -> str:
    if not _LABEL.fullmatch(part.label):
        return _ABOVE.format(markdown.block(Paragraph(caption, f"{part.label}."))) + body
    opening = f"::: {{#{_name(part.label)} tbl-align=left}}"
    return "\n\n".join([opening, body, markdown.escape(caption), ":::"])


def _name(label: str) -> str:
    return label.replace("Table ", "tbl-").replace("Figure ", "fig-")
