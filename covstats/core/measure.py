"""How effects and tests are shown: as ratios or as differences, in the cells of a table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from covstats.core.parameters import DISPERSION, INTERVAL, Numbers, Significance
from covstats.errors import OptionError
from covstats.prose import percent
from covstats.render import Cell, Column, Estimate, Number, PValue, Row, Table
from covstats.render.withholding import resting

if TYPE_CHECKING:
    from covstats.render.figure import Figure

NOT_ESTIMABLE = "Not estimable"


@dataclass(frozen=True)
class Measure:
    """What a difference in a model's linear predictor is called, such as an odds ratio."""

    name: str
    abbreviation: str
    is_ratio: bool = True  # the difference is the logarithm of what is shown

    def header(self, confidence: float) -> str:
        return f"{self.abbreviation} ({percent(confidence)} CI)"

    def shown(self, numbers: Mapping[str, Any]) -> Numbers:
        """With estimates and limits as tables give them. Errors stay on the model's scale."""
        found = {name: np.asarray(column) for name, column in numbers.items()}
        with np.errstate(over="ignore"):
            return found | {name: np.exp(found[name]) for name in INTERVAL if self.is_ratio}

    def cells(self, numbers: Mapping[str, Any], fewest: ArrayLike) -> list[tuple[Cell, Cell]]:
        """For each effect, its estimate with its interval, and its P value.

        `fewest` is the smallest count behind each, or behind all.
        """
        shown = self.shown(numbers)
        columns = [shown[name].tolist() for name in (*INTERVAL, "p_value")]
        counts = np.broadcast_to(fewest, len(columns[0])).tolist()
        return [
            (resting(NOT_ESTIMABLE, n), resting("", n))
            if math.isnan(value)
            else (Estimate(value, low, high, fewest=n), PValue(p, fewest=n))
            for value, low, high, p, n in zip(*columns, counts, strict=True)
        ]


ODDS_RATIO, HAZARD_RATIO = Measure("Odds ratio", "OR"), Measure("Hazard ratio", "HR")
RISK_RATIO = Measure("Risk ratio", "RR")
MEAN_DIFFERENCE = Measure("Mean difference", "MD", is_ratio=False)


def exponentiated(table: Any, ratio: str) -> Any:
    """A tidy frame of coefficients as ratios, if those have a name."""
    if not ratio:
        raise OptionError("This model's coefficients are differences, not logs of ratios.")
    with np.errstate(over="ignore"):
        ratios = np.exp(table[INTERVAL])
    return table.assign(**ratios.mask(table["term"] == DISPERSION.term, table[INTERVAL]))


def forest(table: Table, measures: Sequence[Measure]) -> Figure:
    from covstats.render.forest import forest_plot

    ratios, *mixed = {measure.is_ratio for measure in measures}
    if mixed:
        raise OptionError("Ratios and differences cannot share an axis. Plot them apart.")
    names = " or ".join(dict.fromkeys(measure.name for measure in measures))
    return forest_plot(table, axis_label=names.capitalize(), log=ratios, null=float(ratios))


def table_of_tests(
    title: str,
    labels: Sequence[str],
    tests: Sequence[Significance],
    fewest: Sequence[float],
    notes: Sequence[str],
    uses_f: bool = False,
) -> Table:
    rows = [
        Row([label, Number(x.statistic, fewest=n), Number(x.df, 0), PValue(x.p_value, n)])
        for label, x, n in zip(labels, tests, fewest, strict=True)
    ]
    headers = "Term", "F" if uses_f else "Chi-squared", "df", "P value"
    return Table(title, [*map(Column, headers)], rows, notes)
