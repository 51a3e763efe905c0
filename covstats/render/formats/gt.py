"""A table handed to great-tables, for colours, fonts and other styling of the user's own."""

import html

import great_tables as gt
import pandas as pd

from covstats.render.formats.typesetting import Layout
from covstats.render.table import Table


def to_gt(table: Table) -> gt.GT:
    layout = Layout.of(table)
    names = [f"column_{index}" for index in range(len(layout.headers))]
    rows = [["\N{EM SPACE}" * x.indent + x.cells[0], *x.cells[1:]] for x in layout.lines]
    made = (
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
            made = made.tab_spanner(group, names[first : first + count], id=f"group_{first}")
    for note in layout.notes:
        made = made.tab_source_note(note)
    headings = [index for index, line in enumerate(layout.lines) if line.heading]
    return made.tab_style(gt.style.text(weight="bold"), gt.loc.body(names[0], headings))
