"""One evaluation at several thresholds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.evaluation import captions
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance import Names, Performance
from covstats.evaluation.predictions import Predictions
from covstats.partitions import refuse
from covstats.prose import listing
from covstats.render import Column, Row, Table
from covstats.result import Exhibit, Method, Record, Summary

MAX_THRESHOLDS = 100
Thresholds = float | Sequence[float] | None
_MAIN = ("sensitivity", "specificity", "ppv", "npv")


def at_each(threshold: Any, evaluate: Callable[[Any], Performance]) -> Performance:
    """`evaluate` takes one threshold, or none. It is called once, however many there are."""
    if not pd.api.types.is_list_like(threshold):
        return evaluate(threshold)
    cuts = tuple(threshold)
    if not (0 < len(cuts) <= MAX_THRESHOLDS and all(map(pd.api.types.is_number, cuts))):
        raise OptionError(
            f"threshold must be a number, or a list of up to {MAX_THRESHOLDS} as in [0.1, 0.2]."
        )
    first = evaluate(cuts[0])
    for scored in first.scored_cohorts:
        if scored.predictions.tallied:
            refuse("An evaluation at several thresholds")
        for cut in cuts:
            check_threshold(cut, scored.predictions.score)
    varying = tuple(name for name in first.metrics if captions.at_threshold([name]))
    if not varying:
        return first
    parts = {own.name: getattr(first, own.name) for own in fields(first)}
    parts["metrics"] = tuple(name for name in first.metrics if name not in varying)
    return AtThresholds(**parts, thresholds=tuple(dict.fromkeys(cuts)), varying=varying)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AtThresholds(Performance):
    """An evaluation at several thresholds. Its own `metrics` are those that none changes.

    >>> several = fit.evaluate(test, threshold=[0.1, 0.2, 0.3])
    """

    thresholds: tuple[float, ...]
    varying: tuple[str, ...]

    def at(self, threshold: float) -> Performance:
        """The whole evaluation at one threshold.

        Args:
            threshold: one of those that were given.

        >>> several.at(0.2).confusion()
        """
        check_threshold(threshold, self.parts[0].predictions.score)

        def cut(p: Predictions) -> Predictions:
            """A score in points, beside models of risk, has none."""
            return p if p.threshold is None else replace(p, threshold=threshold)

        scored = {
            own: replace(own, predictions=cut(own.predictions)) for own in self.scored_cohorts
        }
        parts = tuple(
            replace(part, scored=scored[part.scored], predictions=cut(part.predictions))
            for part in self.parts
        )
        names = self.metrics + self.varying
        return Performance(parts, names, self.origin, self.bootstrap, self.seed, self.asked)

    def tidy(self) -> pd.DataFrame:
        """With a `threshold` column, which is empty for the metrics that need none.

        >>> several.tidy()
        """
        frames = {cut: own.tidy() for cut, own in self._each.items()}
        if self.metrics:
            frames = {np.nan: super().tidy(), **frames}
        return pd.concat([own.assign(threshold=cut) for cut, own in frames.items()])[
            ["threshold", *frames[self.thresholds[0]]]
        ].reset_index(drop=True)

    def table(self, metrics: Names = None) -> Table:
        """A row for each threshold.

        Args:
            metrics: those to show, such as "auc". By default, those that a threshold changes.

        >>> several.table(["sensitivity", "ppv"])
        """
        named = self.at(self.thresholds[0])._only(metrics).metrics if metrics else ()
        if named and not captions.at_threshold(named):
            return super().table(named)
        names = named or (self.varying if self.asked else _MAIN)
        rows = []
        for place, part in enumerate(self.parts):
            if part.predictions.threshold is None:
                continue
            if depth := int(len(self.parts) > 1):
                rows.append(Row([captions.name(self, part) or "Everyone"], heading=True))
            for cut, own in self._each.items():
                p, found = own.parts[place].predictions, own.findings(own.parts[place], names)
                cells = (METRICS[name].cell(p, *found[name]) for name in names)
                rows.append(Row([captions.cut_text(cut), *cells], depth))
        columns = [Column("Threshold"), *(Column(f"{METRICS[n].label} (95% CI)") for n in names)]
        notes = [
            "Patients were classed as positive at or above each threshold.",
            *captions.rows_notes(self),
            captions.intervals(self, names),
            captions.abbreviations(names),
        ]
        return Table(captions.title(self, "Classification"), columns, rows, [*filter(None, notes)])

    def confusion(self) -> Summary:
        raise OptionError("A confusion matrix has one threshold. Use .at(threshold).confusion().")

    def record(self) -> Record:
        cuts = listing(map(captions.cut_text, self.thresholds))
        return super().record() + Record(
            (Method("threshold", f"Classification was measured at thresholds of {cuts}."),)
        )

    def exhibits(self) -> list[Exhibit]:
        classes = Exhibit(self.table(), ("performance",))
        if not self.metrics:
            return [classes]
        return [*replace(self.at(self.thresholds[0]), metrics=self.metrics).exhibits(), classes]

    @property
    def _leading(self) -> str:
        return super()._leading if self.metrics else "auc"

    def _only(self, names: Names) -> Performance:
        found = super()._only(names)
        if captions.at_threshold(found.metrics):
            raise OptionError("This metric needs one threshold. Choose it with .at(threshold).")
        return found

    @functools.cached_property
    def _each(self) -> dict[float, Performance]:
        return {cut: replace(self.at(cut), metrics=self.varying) for cut in self.thresholds}


def check_threshold(threshold: Any, score: Array) -> None:
    if not is_finite_number(threshold):
        raise OptionError(f"threshold must be a number, not {threshold!r}.")
    if not 0 <= threshold <= 1 and are_risks(score):
        raise OptionError(f"threshold must be a risk from 0 to 1, not {threshold!r}.")


def are_risks(score: Array) -> bool:
    return not ((score < 0) | (score > 1)).any()


def is_finite_number(value: Any) -> bool:
    return (pd.api.types.is_float(value) or pd.api.types.is_integer(value)) and np.isfinite(value)
