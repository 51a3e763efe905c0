"""Tables and figures, without statistics. Figures are imported from their own modules."""

from covstats.render.cells import (
    REFERENCE,
    Cell,
    Count,
    Estimate,
    Events,
    MeanSD,
    Number,
    PValue,
    Range,
)
from covstats.render.style import Style
from covstats.render.table import Table
from covstats.render.table_content import Column, Row

__all__ = [
    "REFERENCE",
    "Cell",
    "Column",
    "Count",
    "Estimate",
    "Events",
    "MeanSD",
    "Number",
    "PValue",
    "Range",
    "Row",
    "Style",
    "Table",
]
