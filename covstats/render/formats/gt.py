"""A table handed to great-tables, for colours, fonts and other styling of the user's own."""

import html
from typing import Any

import pandas as pd

from covstats.extras import from_extra
from covstats.render.formats.typesetting import Layout
from covstats.render.table_content import TableContent


def to_gt(table: TableContent) -> Any:
    gt = from_extra("great_tables", "tables", "to_gt()")
    layout = Layout.of(table)
    names = [f"column_{index}" for index in range(len(layout.headers))]
    rows = [["\N{EM SPACE}" * x.indent + x.cells[0], *x.cells[1:]] for x in layout.lines]
    styled = (
        gt.GT(pd.DataFrame(rows, columns=names))
        .fmt(html.escape)
        .tab_header(table.shown().title)
        .cols_label(dict(zip(names, layout.headers, strict=True)))
        .cols_align(
            "center", [x for x, wordy in zip(names, layout.wordy, strict=True) if not wordy]
        )
    )
    for group, first, count in layout.spans:
        if group:
            styled = styled.tab_spanner(group, names[first : first + count], id=f"group_{first}")
    for note in layout.notes:
        styled = styled.tab_source_note(note)
    headings = [index for index, line in enumerate(layout.lines) if line.heading]
    return styled.tab_style(gt.style.text(weight="bold"), gt.loc.body(names[0], headings))
