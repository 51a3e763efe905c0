"""Numbers by outcome, as violins or as boxes with jittered points, each with its test."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.describe.characteristics import TableOne, tabulated
from covstats.describe.choices import Choices
from covstats.describe.grouping import read_grouping
from covstats.describe.strata import Strata
from covstats.describe.variables import Variables, described, read_variables
from covstats.describe.wording import tests_used
from covstats.engine.blocks import Array
from covstats.errors import DataError, check_choice, examples
from covstats.formula import columns_in, sides
from covstats.prose import in_sentence
from covstats.render import Table
from covstats.result import Exhibit, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_KINDS = ("violin", "box")
_MOST_PANELS, _MOST_GROUPS = 60, 12
_MOST_VALUES = 2001  # evenly spaced in rank, so many keep the shape of any number of rows


def distributions(
    formula: str, data: Any, by: str | None = None, *, kind: str = "violin"
) -> Distributions:
    """Compare numbers between groups, with rank tests.

    Args:
        formula, data, by: as in `table_one`. The groups may also stand on the formula's left.
        kind: "violin", or "box" for boxes with jittered points.

    >>> cs.distributions("death ~ crp + log(urea)", cohort)
    """
    check_choice("kind", kind, _KINDS)
    cohort = described(data)
    grouping = read_grouping(formula, cohort, by)
    chosen = read_variables(formula, cohort, grouping.columns)
    numbers = [variable for variable in chosen.variables if variable.numeric]
    others = [variable.name for variable in chosen.variables if not variable.numeric]
    if not numbers or (others and "." not in columns_in(sides(formula)[1])):
        raise DataError(
            f"Only numbers have distributions to draw, not {examples(others)}. "
            "For categories, use cs.table_one."
        )
    if len(numbers) > _MOST_PANELS or len(grouping.levels) > _MOST_GROUPS:
        raise DataError(
            f"A figure holds {_MOST_PANELS} variables and {_MOST_GROUPS} groups, not "
            f"{len(numbers):,} and {len(grouping.levels)}. Name fewer, or pool the groups."
        )
    members = [np.flatnonzero(grouping.codes == code) for code in range(len(grouping.levels))]
    columns = (grouping.of_members(variable).data for variable in numbers)
    weights = grouping.design.weights
    samples = [
        [_thinned(column[rows], None if weights is None else weights[rows]) for rows in members]
        for column in columns
    ]
    summary = tabulated(cohort, Variables(chosen.formula, numbers, []), Strata(grouping), Choices())
    return Distributions(summary, grouping.levels, samples, kind, weights is not None)


def _thinned(x: Array, weights: Array | None) -> Array:
    seen = ~np.isnan(x)
    if weights is not None and (count := min(seen.sum(), _MOST_VALUES)):
        shares = (np.arange(count) + 0.5) / count
        return np.quantile(x[seen], shares, weights=weights[seen], method="inverted_cdf")
    x = np.sort(x[seen])
    return x if len(x) <= _MOST_VALUES else np.quantile(x, np.linspace(0, 1, _MOST_VALUES))


@dataclass(frozen=True, eq=False, repr=False)
class Distributions(Result):
    """A panel for each number, with the medians and tests of Table 1."""

    _summary: TableOne
    _groups: tuple[str, ...]
    _samples: list[list[Array]]
    _kind: str
    _weighted: bool

    def tidy(self) -> pd.DataFrame:
        return self._summary.tidy().drop(columns=["level", "count", "percent"])

    def table(self) -> Table:
        return self._summary.table(overall=False)

    def plot(self) -> Figure:
        from covstats.render.distribution_plot import DistributionPanel, distribution_plot

        found = self.tidy().drop_duplicates("variable")
        tests, by = tests_used(found["test"]), self._summary.by
        notes = [f"P values are from {tests}, and are not adjusted."] if tests else []
        if self._weighted:
            notes.append("Each value is drawn in proportion to its weight.")
        return distribution_plot(
            list(map(DistributionPanel, found["label"], self._samples, found["p_value"])),
            self._groups,
            group_label=by,
            violins=self._kind == "violin",
            caption=f"Distributions{by and ' by ' + in_sentence(by)}",
            notes=notes,
        )

    def record(self) -> Record:
        return self._summary.record()

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.plot())]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.plot()._repr_mimebundle_(**options)
