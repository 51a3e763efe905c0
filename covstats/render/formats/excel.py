"""An Excel workbook with a sheet for each table. Every cell is text, so none is a formula."""

import io
from typing import Any

import xlsxwriter

from covstats.render.document_content import Captioned, DocumentContent, Heading
from covstats.render.formats.typesetting import Layout
from covstats.render.style import printable
from covstats.render.table_content import TableContent

_WIDEST = 60  # letters


def write(document: DocumentContent) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        heading = "Table"
        for block in document.blocks:
            if isinstance(block, Heading):
                heading = block.text
            elif isinstance(block, Captioned) and isinstance(block.content, TableContent):
                sheet = book.add_worksheet(block.label or heading)
                titles = [block.caption or heading, printable(document.notice)]
                _fill(book, sheet, Layout.of(block.content), titles)
    return content.getvalue()


def _fill(book: Any, sheet: Any, layout: Layout, titles: list[str]) -> None:
    def look(**options: Any) -> Any:
        return book.add_format({"num_format": "@", "valign": "top", "text_wrap": True} | options)

    def put(row: int, column: int, text: str, style: Any, across: int = 1) -> None:
        if across > 1:
            sheet.merge_range(row, column, row, column + across - 1, "", style)
        sheet.write_string(row, column, text, style)

    aligns = ["left" if wordy else "center" for wordy in layout.wordy]
    widths = [
        min(max(letters, min(len(header), 20)), _WIDEST) + 3
        for header, letters in zip(layout.headers, layout.letters, strict=True)
    ]
    for column, width in enumerate(widths):
        sheet.set_column(column, column, width)
    for row, title in enumerate(titles):
        put(row, 0, title, look(bold=True, text_wrap=False))
    for group, first, count in layout.spans:
        put(len(titles), first, group, look(bold=True, align="center"), count)
    top = len(titles) + bool(layout.spans)
    for column, header in enumerate(layout.headers):
        put(top, column, header, look(bold=True, bottom=1, align=aligns[column]))
    looks = [look(align=align) for align in aligns]
    for row, line in enumerate(layout.lines, top + 1):
        put(row, 0, line.cells[0], look(bold=line.heading, indent=line.indent))
        for column, text in enumerate(line.cells[1:], 1):
            put(row, column, text, looks[column])
    for row, note in enumerate(layout.notes, top + len(layout.lines) + 2):
        put(row, 0, note, look(), across=len(widths))
        sheet.set_row(row, 15 * (1 + len(note) // sum(widths)))  # merged cells do not grow
    sheet.freeze_panes(top + 1, 1)
    sheet.repeat_rows(0, top)
    sheet.fit_to_pages(1, 0)
