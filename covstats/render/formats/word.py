"""Word: real tables whose headers repeat on each page, in styles that an author can change."""

import io
import itertools
import re
from typing import TYPE_CHECKING, Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from covstats.render.document_content import Captioned, DocumentContent, Heading, Paragraph
from covstats.render.formats.typesetting import Layout, printed_width
from covstats.render.style import printable
from covstats.render.table_content import TableContent

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_PAGE_LINES = {False: 42, True: 27}  # of a table, with its caption and notes: upright, and sideways
_FEW_LEVELS = 12  # so many indented rows stay with the row above, in a table of several pages
# The spaces within "n = 180", "P < 0.001", "95% CI" and "Table S9", at which no line should break.
_BOUND = re.compile(r"\b[nP] [=<>] (?=[\d.<])|% CI\b|\b(Table|Figure) S?\d")
# For each style, in points: the size of its type, and the space before and after.
_STYLES = {
    "Normal": (10, 0, 8),
    "Title": (18, 0, 12),
    "Heading 1": (13, 16, 6),
    "Heading 2": (11, 10, 4),
    "Caption": (9.5, 12, 4),
    "Table Text": (8.5, 1.5, 1.5),
    "Table Number": (8.5, 1.5, 1.5),
    "Note": (8, 3, 12),
    # Pandoc's names, so that any report can serve as Quarto's `reference-doc`.
    "Compact": (8.5, 1.5, 1.5),
    "Image Caption": (9, 12, 4),
}


def write(document: DocumentContent) -> bytes:
    word = _blank(document)
    if document.title:
        word.add_paragraph(printable(document.title), "Title")
    for block in document.blocks:
        if isinstance(block, Captioned) and isinstance(block.content, TableContent):
            for index, panel in enumerate(Layout.of(block.content).panels()):
                _turn(word, panel.sideways)
                _add_table(word, panel, f"{block.caption} (continued)" if index else block.caption)
            continue
        _turn(word, sideways=False)
        if isinstance(block, Heading):
            heading = word.add_heading(printable(block.text), block.level)
            if block == Heading("Supplement") and block is not document.blocks[0]:
                heading.paragraph_format.page_break_before = True
        elif isinstance(block, Paragraph):
            paragraph = word.add_paragraph()
            paragraph.add_run(printable(block.lead and block.lead + " ")).bold = True
            paragraph.add_run(_unbroken(block.text))
        elif not isinstance(block.content, TableContent):
            _add_figure(word, block.content, block.caption)
    content = io.BytesIO()
    word.save(content)
    return content.getvalue()


def _unbroken(text: str) -> str:
    return _BOUND.sub(lambda found: found[0].replace(" ", "\N{NO-BREAK SPACE}"), printable(text))


def _blank(document: DocumentContent) -> Any:
    word: Any = docx.Document()
    about = word.core_properties
    about.title, about.author, about.comments = printable(document.title)[:255], "", ""
    for name, (size, before, after) in _STYLES.items():
        if name not in word.styles:
            word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Normal"]
        style = word.styles[name]
        style.element.get_or_add_rPr().remove_all("w:rFonts")  # a theme's font would win over ours
        style.font.name, style.font.size = "Arial", Pt(size)
        style.font.color.rgb = RGBColor(0, 0, 0)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after = Pt(before), Pt(after)
        spacing.line_spacing = 1.15 if name == "Normal" else 1
    word.styles["Table Number"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    word.styles["Image Caption"].paragraph_format.keep_with_next = True
    _add_table_style(word)

    page = word.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    header, footer = page.header.paragraphs[0], page.footer.paragraphs[0]
    header.alignment = footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    header.add_run(printable(document.notice)).bold = True
    footer._p.append(_element("fldSimple", footer.add_run("1")._r, instr="PAGE"))
    return word


def _add_table_style(word: Any) -> None:
    """A bold header between two rules, as journals have them."""
    style = word.styles.add_style("Table", WD_STYLE_TYPE.TABLE)
    style.base_style = word.styles["Normal Table"]
    bold, rules = _element("rPr", _element("b")), _element("tcPr", _borders("top", "bottom"))
    margins = _element("tblCellMar", *(_element(x, w="50", type="dxa") for x in ("left", "right")))
    style.element.append(_element("tblPr", margins))
    style.element.append(_element("tblStylePr", bold, rules, type="firstRow"))


def _turn(word: Any, sideways: bool) -> None:
    """Go on in a section of the orientation wanted."""
    page, wanted = word.sections[-1], WD_ORIENT.LANDSCAPE if sideways else WD_ORIENT.PORTRAIT
    if page.orientation != wanted:
        page = word.add_section() if word.paragraphs else page
        page.orientation = wanted
        page.page_width, page.page_height = page.page_height, page.page_width


def _add_figure(word: Any, figure: "Figure", caption: str) -> None:
    width = printed_width(figure)
    paragraph = word.add_paragraph()
    paragraph.alignment, paragraph.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
    picture = paragraph.add_run().add_picture(io.BytesIO(figure.to_bytes(dpi=300)), Inches(width))
    picture._inline.attrib.update({"distL": "0", "distR": "0"})  # or LibreOffice shifts it right
    picture._inline.docPr.set("descr", caption)
    word.add_paragraph(caption, "Caption").paragraph_format.keep_with_next = True
    word.add_paragraph(_unbroken(" ".join(figure.notes)), "Note")


def _add_table(word: Any, layout: Layout, caption: str) -> None:
    if caption:
        word.add_paragraph(caption, "Caption").paragraph_format.keep_with_next = True
    table = word.add_table(0, len(layout.headers), "Table")
    table.autofit = False
    for column, inches in zip(table.columns, layout.inches, strict=True):
        column.width = Inches(inches)
    # python-docx searches every style each time that one is set by name, so set them by id.
    styles = [word.styles["Table Text" if w else "Table Number"].style_id for w in layout.wordy]

    def add_row(texts: list[str], bold: int, keep_with_next: bool, repeat: bool = False) -> Any:
        row = table.add_row()
        marks = ["cantSplit", "tblHeader"] if repeat else ["cantSplit"]
        row._tr.get_or_add_trPr().extend(map(_element, marks))
        cells = row.cells
        for index, (cell, text, style) in enumerate(zip(cells, texts, styles, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style
            if text:
                paragraph.add_run(text).bold = index < bold or None
        cells[0].paragraphs[0].paragraph_format.keep_with_next = keep_with_next
        return cells

    count = len(styles)
    if layout.spans:
        cells = add_row([""] * count, count, keep_with_next=True, repeat=True)
        for group, first, span in layout.spans:
            cell = cells[first].merge(cells[first + span - 1])
            cell.paragraphs[0].add_run(group).bold = True
            cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
            _rule_beneath(cell, bool(group))
    for cell in add_row([*map(_unbroken, layout.headers)], count, keep_with_next=True, repeat=True):
        _rule_beneath(cell)
        cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
    for line, is_kept in zip(layout.lines, _kept_with_next(layout), strict=True):
        cells = add_row(line.cells, line.heading, is_kept)
        cells[0].paragraphs[0].paragraph_format.left_indent = Inches(0.14 * line.indent)
    for cell in table.rows[-1].cells if layout.lines else ():
        _rule_beneath(cell)
    word.add_paragraph(_unbroken(" ".join(layout.notes)), "Note")


def _kept_with_next(layout: Layout) -> list[bool]:
    """A table that fits a page stays whole. A longer one breaks between variables."""
    rows = layout.lines
    if layout.printed_lines <= _PAGE_LINES[layout.sideways]:
        return [True] * len(rows)
    kept = [True] * len(rows)  # the last stays with the notes
    for is_level, run in itertools.groupby(range(1, len(rows)), lambda k: rows[k].indent > 0):
        own = list(run)
        for k in own:
            kept[k - 1] = rows[k - 1].heading or (is_level and len(own) <= _FEW_LEVELS)
    return kept


def _rule_beneath(cell: Any, drawn: bool = True) -> None:
    line = "single" if drawn else "nil"
    cell._tc.get_or_add_tcPr().append(_borders("bottom", line=line))


def _borders(*edges: str, line: str = "single") -> Any:
    rules = (_element(edge, val=line, sz="6", color="000000") for edge in edges)
    return _element("tcBorders", *rules)


def _element(tag: str, *children: Any, **attributes: str) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): text for name, text in attributes.items()})
    element.extend(children)
    return element
