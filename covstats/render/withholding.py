"""What is withheld when small counts are hidden.

A result states, as `fewest`, the smallest count of patients or events that stands behind each
thing that it shows: a cell, a `Table`, a `Figure`, one of its curves, or a `Passage` of a `Text`.
Whatever rests on a count that the style hides is withheld. Counts themselves are all rounded, so
that no total gives a hidden one back; amounts that add up need `complemented`.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from covstats.prose import Passage, Text
from covstats.render.cells import Cell, Count, Estimate, Events
from covstats.render.style import Style

WITHHELD = "Withheld"
TOO_FEW = "It would show single patients, or too few."


def resting(cell: Cell, fewest: float) -> Cell:
    """A statistic, or the words that stand for one, which rests on at most so many patients."""
    if isinstance(cell, str):
        return Text(Passage(cell, fewest, WITHHELD))
    if isinstance(cell, Count | Events):
        return cell
    return replace(cell, fewest=min(cell.fewest, fewest))


def rarer(events: ArrayLike, patients: ArrayLike) -> np.ndarray:
    """The patients with an event or those without one, whichever are fewer."""
    return np.minimum(events, np.subtract(patients, events).clip(0))


def complemented(counts: ArrayLike) -> np.ndarray:
    """`fewest` for groups whose means or sums add up to a total, which may be published anywhere.

    A small group could be had by subtraction, so the next smallest go too, until they are enough.
    """
    counts = np.asarray(counts, float)
    order, found = np.argsort(counts, kind="stable"), counts.copy()
    found[order[1:]] = np.minimum(counts[order[1:]], np.cumsum(counts[order])[:-1])
    return found


def published(cell: Cell, style: Style, fewest: float = math.inf) -> Cell:
    """The cell as it may be shown, in a table that rests on `fewest`."""
    if isinstance(cell, str):
        return style.prose(cell)
    if isinstance(cell, Count | Events):
        return cell
    if style.hides(min(cell.fewest, fewest)):
        return WITHHELD
    if isinstance(cell, Estimate) and cell.extremes and style.suppress_below:
        return replace(cell, low=math.nan, high=math.nan)
    return cell
