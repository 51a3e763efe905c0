"""How much each variable matters, in one model and across several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.errors import check_count
from covstats.prose import Passage, Text
from covstats.render import Cell, Column, Number, Row, Table
from covstats.render.cells import significant
from covstats.result import Exhibit, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure

MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Result):
    """Variables in order, by one measure.

    >>> ranked = fit.importance()
    """

    numbers: pd.DataFrame  # as `ranked` makes them
    fewest: Mapping[str, float]  # behind each variable
    outcome: str
    measure: str
    notes: tuple[str, ...]
    history: Record
    origin: float = 0  # the measure of a variable that does not matter

    def tidy(self) -> pd.DataFrame:
        """`variable`, `label`, the measure as `estimate`, and `importance` from 0 to 100.

        >>> ranked.tidy()
        """
        return self.numbers.copy()

    def table(self, top: int | None = MOST_SHOWN) -> Table:
        rows = [Row(cells) for cells in self._cells(top)]
        columns = [Column("Variable"), Column(self.measure)]
        return Table(self._title, columns, rows, self._notes(top))

    def plot(self, top: int | None = MOST_SHOWN) -> Figure:
        return self.bars(top)

    def bars(self, top: int | None = MOST_SHOWN) -> Figure:
        """A bar for each variable.

        Args:
            top: the most variables to draw.

        >>> ranked.bars(top=3)
        """
        from covstats.render.importance_plots import bar_plot

        shown = self._leading(top).dropna()
        return bar_plot(
            [self._label(row) for row in shown.itertuples()],
            shown["estimate"].to_numpy(),
            shown["variable"].map(self.fewest).to_numpy(),
            caption=self._title,
            axis_label=self.measure,
            origin=self.origin,
            notes=self._notes(top),
        )

    def record(self) -> Record:
        return self.history

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.table(), ("importance",)), Exhibit(self.plot(), ("importance",))]

    def _leading(self, top: int | None) -> pd.DataFrame:
        return _first(top, self.numbers)

    @property
    def _title(self) -> str:
        return f"Importance of the predictors of {self.outcome}"

    def _label(self, row: Any) -> str:
        if not row.contrast:
            return row.label
        return Text(row.label, Passage(f": {row.contrast}", self.fewest[row.variable], ""))

    def _cells(self, top: int | None) -> list[list[Cell]]:
        shown = self._leading(top)
        decimals = 2 if self.origin == 1 else significant(shown["estimate"].abs().max()).decimals
        return [
            [
                self._label(row),
                Number(row.estimate, decimals, fewest=self.fewest[str(row.variable)]),
            ]
            for row in shown.itertuples()
        ]

    def _notes(self, top: int | None) -> list[str]:
        return [*self.notes, *_cut_short(top, len(self.numbers))]


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Result):
    """Several rankings side by side.

    >>> rankings = cs.importance({"Logistic": fit, "Cox": hazard})
    """

    rankings: Mapping[str, Importance]

    def tidy(self) -> pd.DataFrame:
        """Each ranking's rows, after its `model` and `measure`.

        >>> rankings.tidy()
        """
        parts = [
            pd.DataFrame({"model": name, "measure": one.measure, **one.numbers})
            for name, one in self.rankings.items()
        ]
        return pd.concat(parts, ignore_index=True)

    def table(self, top: int | None = 10) -> Table:
        """The leading predictors by each measure.

        Args:
            top: the most to list.

        >>> rankings.table(top=3)
        """
        columns = [Column("Rank")]
        longest = max(len(_first(top, one.numbers)) for one in self.rankings.values())
        cells: list[list[Cell]] = [[str(rank + 1)] for rank in range(longest)]
        for name, one in self.rankings.items():
            columns += [Column("Variable", name), Column(one.measure, name)]
            for row, pair in zip(cells, one._cells(top) + [["", ""]] * longest, strict=False):
                row += pair
        return Table(
            "Leading predictors by each measure", columns, list(map(Row, cells)), self._notes
        )

    def plot(self, top: int | None = MOST_SHOWN) -> Figure:
        """A bubble for each variable and model.

        Args:
            top: the most variables to draw.

        >>> rankings.plot()
        """
        from covstats.render.importance_plots import bubble_plot

        each = [one.numbers.set_index("variable") for one in self.rankings.values()]
        scaled = pd.concat([numbers["importance"] for numbers in each], axis=1)
        order = scaled.sum(axis=1).sort_values(ascending=False, kind="stable")
        shown = _first(top, order).index
        labels = {k: label for numbers in each[::-1] for k, label in numbers["label"].items()}
        notes = ["Each model's leading variable has an importance of 100.", *self._notes]
        if scaled.isna().any(axis=None):
            notes.append("A dash marks a variable that a model lacks.")
        return bubble_plot(
            [labels[variable] for variable in shown],
            list(self.rankings),
            scaled.loc[shown].to_numpy() / 100,
            pd.DataFrame([*map(_behind_scaled, self.rankings.values())]).T.loc[shown].to_numpy(),
            caption="Importance of the predictors across models",
            notes=[*notes, *_cut_short(top, len(order))],
        )

    def record(self) -> Record:
        return sum((one.history for one in self.rankings.values()), Record())

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.table(), ("importance",)), Exhibit(self.plot(), ("importance",))]

    @property
    def _notes(self) -> list[str]:
        sharing: dict[str, list[str]] = {}
        for name, one in self.rankings.items():
            sharing.setdefault(one.notes[0], []).append(name)
        return [f"{', '.join(names)}. " + note for note, names in sharing.items()]


def ranked(
    labels: Mapping[str, str],
    estimates: np.ndarray,
    sizes: np.ndarray | None = None,
    contrasts: list[str] | None = None,
) -> pd.DataFrame:
    """Variables by falling size, which is the estimate unless it is given."""
    sizes = np.clip(estimates if sizes is None else sizes, 0, None)
    numbers = pd.DataFrame(
        {
            "variable": list(labels),
            "label": list(labels.values()),
            "contrast": contrasts or "",
            "estimate": estimates,
            "importance": 100 * sizes / (np.nanmax(sizes, initial=0) or 1),
        }
    )
    order = ["importance", "estimate"]
    return numbers.sort_values(order, ascending=False, kind="stable", ignore_index=True)


def _behind_scaled(one: Importance) -> dict[str, float]:
    """A scaled importance is a share of the leading variable's, which it would give away."""
    leading = [one.fewest[name] for name in one.numbers["variable"][:1]]
    return {name: min([own, *leading]) for name, own in one.fewest.items()}


def _first(top: int | None, ranking: Any) -> Any:
    if top is not None:
        check_count("top", top, 1, 10**6)
    return ranking.iloc[:top]


def _cut_short(top: int | None, count: int) -> list[str]:
    return [f"The first {top} of {count:,} variables are shown."] if top and top < count else []
