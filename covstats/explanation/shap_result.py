"""SHAP values as a result: their summary, one variable's, and one patient's."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import OptionError, examples, suggestion
from covstats.explanation.importance import MOST_SHOWN, Importance, ranked
from covstats.formula import Values
from covstats.prose import in_sentence, phrase
from covstats.render import Column, Number, Row, Table
from covstats.render.cells import significant
from covstats.render.withholding import complemented

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_STEPS = 12


def mean_sizes(values: pd.DataFrame, weights: Array | None, rows: Any = slice(None)) -> Array:
    """Each column's mean absolute value in some rows; missing if they have no weight."""
    sizes = values.abs().to_numpy()[rows]
    own = np.ones(len(sizes)) if weights is None else weights[rows]
    return own @ sizes / (own.sum() or np.nan)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Importance):
    """For each row, `base + values.sum(axis=1)` is its `prediction`, on the stated `scale`.

    >>> shap = fit.explain(test)
    """

    values: pd.DataFrame  # a column for each variable, with the index of the rows explained
    base: float
    prediction: pd.Series
    scale: str
    exact: bool
    risk: pd.Series | None  # where the scale is not already that of the risk
    features: dict[str, Values]  # each variable's own values; missing where they were imputed
    groups: dict[str, Array]  # the rows of each subgroup
    patients: list[int]  # in each subgroup
    weights: Array | None  # of the rows, if they have any

    def tidy(self) -> pd.DataFrame:
        """The mean absolute SHAP value of each variable; by `group`, if there are subgroups.

        >>> shap.tidy()
        """
        if not self.groups:
            return super().tidy()
        labels = {name: self._labels[name] for name in self.values}
        parts = [
            pd.DataFrame(
                {"group": group, **ranked(labels, mean_sizes(self.values, self.weights, rows))}
            )
            for group, rows in self.groups.items()
        ]
        return pd.concat(parts, ignore_index=True)

    def table(self, top: int | None = MOST_SHOWN) -> Table:
        if not self.groups:
            return super().table(top)
        shown, parts = self.values[self._leading(top)["variable"]], self.groups.values()
        sizes = [mean_sizes(shown, self.weights, rows) for rows in (slice(None), *parts)]
        means = pd.DataFrame(np.transpose(sizes), shown.columns)
        decimals = significant(means.max(axis=None)).decimals
        fewest = [np.inf, *complemented(self.patients)]
        rows = [
            Row(
                [
                    self._labels[name],
                    *(
                        Number(mean, decimals, fewest=min(self.fewest[name], n))
                        for mean, n in zip(own, fewest, strict=True)
                    ),
                ]
            )
            for name, own in zip(means.index, means.to_numpy(), strict=True)
        ]
        headers = [phrase("{} (n = {})", group, own.sum()) for group, own in self.groups.items()]
        columns = [Column(header, self.measure) for header in ("All", *headers)]
        return Table(self._title, [Column("Variable"), *columns], rows, self._notes(top))

    def plot(self, top: int | None = 15) -> Figure:
        """A dot for each patient and variable, coloured by the variable's value.

        Args:
            top: the most variables to draw.

        >>> shap.plot()
        """
        from covstats.render.shap_plots import summary_plot

        names = list(self._leading(top)["variable"])
        return summary_plot(
            [self._legend(name) for name in names],
            self.values[names].to_numpy(),
            np.column_stack([_shade(self.features[name]) for name in names]),
            self.groups,
            caption=f"SHAP values of the predictors of {self.outcome}",
            axis_label=self._axis_label,
            notes=self._notes(top),
        )

    def dependence(self, variable: str) -> Figure:
        """One variable's SHAP values against its own values.

        Args:
            variable: its name.

        >>> shap.dependence("age")
        """
        from covstats.render.shap_plots import dependence_plot

        if variable not in self.features:
            raise OptionError(
                f"The model has no {variable!r}. {suggestion(variable, self.features)}"
            )
        feature, label = self.features[variable], self._labels[variable]
        absent = int(feature.missing.sum())
        return dependence_plot(
            np.where(feature.missing, np.nan, feature.data),
            self.values[variable].to_numpy(),
            feature.levels,
            self.groups,
            caption=f"SHAP values of {in_sentence(label)}",
            labels=(label, self._axis_label),
            notes=[
                *self.notes,
                *([f"Missing values (n = {absent:,}) are not shown."] if absent else []),
            ],
        )

    def patient(self, row: Hashable = None) -> Figure:
        """The steps from the base value to one patient's prediction.

        Args:
            row: the index label of their row, unless only one was explained.

        >>> shap.patient(shap.values.index[0])
        """
        from covstats.render.shap_plots import waterfall_plot

        index = self.values.index
        found = np.arange(len(index)) if row is None else index.get_indexer_for([row])
        if len(found) != 1 or found[0] < 0:
            raise OptionError(
                f"{row!r} does not name one of the rows that were explained ({examples(index)}). "
                "For any other, write fit.explain(frame.loc[[row]]).patient()."
            )
        at = found[0]
        own = self.values.iloc[at].sort_values(key=abs, ascending=False, kind="stable")
        named = len(own) if len(own) <= _MOST_STEPS else _MOST_STEPS - 1
        steps = [
            (f"{self._labels[name]} = {_shown(self.features[name], at)}", value)
            for name, value in own.iloc[:named].items()
        ]
        if len(rest := own.iloc[named:]):
            steps.append((f"{len(rest):,} other variables", rest.sum()))
        risk = "" if self.risk is None else f", a risk of {100 * self.risk.iloc[at]:.3g}%"
        return waterfall_plot(
            steps,
            self.base,
            caption=f"One patient's prediction of {self.outcome}",
            axis_label=self.scale.capitalize(),
            notes=[
                f"The steps lead from the base value of {self.base:.3g} (dotted) to this patient's "
                f"prediction of {self.prediction.iloc[at]:.3g} (dashed){risk}."
            ],
        )

    @property
    def _labels(self) -> dict[str, str]:
        return dict(zip(self.numbers["variable"], self.numbers["label"], strict=True))

    @property
    def _axis_label(self) -> str:
        return f"SHAP value ({self.scale})"

    def _legend(self, name: str) -> str:
        """The label, with the level that counts as high where that is not plain."""
        levels = self.features[name].levels
        named = len(levels) == 2 and levels[1].lower() not in ("yes", "true", "1")
        return f"{self._labels[name]}: {levels[1]}" if named else self._labels[name]


def _shade(feature: Values) -> Array:
    """From 0 for low to 1 for high. NaN for a missing value, or for levels that have no order."""
    known = pd.Series(np.where(feature.missing, np.nan, feature.data))
    if feature.kind == "text":
        in_order = len(feature.levels) == 2 or feature.ordered
        return known.to_numpy() / (max(len(feature.levels) - 1, 1) if in_order else np.nan)
    ranks = known.rank()
    return ((ranks - ranks.min()) / (ranks.max() - ranks.min())).to_numpy()


def _shown(feature: Values, row: int) -> str:
    if feature.missing[row]:
        return "missing"
    value = feature.data[row]
    return feature.levels[value] if feature.levels else f"{float(f'{value:.4g}'):,.12g}"
