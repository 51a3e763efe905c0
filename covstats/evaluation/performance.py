"""The performance of one or more models in one or more cohorts, and in their subgroups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from covstats.errors import OptionError, check_count, suggestion
from covstats.evaluation import (
    captions,
    metric_choice,
    performance_curves,
    performance_tables,
)
from covstats.evaluation.performance_content import PerformanceContent
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.partitions import refuse
from covstats.render import Table
from covstats.result import Exhibit, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Performance(PerformanceContent, Result):
    """Metrics with 95% intervals, each computed when it is first asked for, and their curves.

    >>> performance = fit.evaluate(test, by="sex")
    """

    @classmethod
    def of(
        cls,
        scored_cohorts: Sequence[ScoredCohort],
        origin: Record,
        by: Names = None,
        names: Names = None,
        bootstrap: int | None = None,
        seed: int = 1,
    ) -> Performance:
        if bootstrap is not None:
            check_count("bootstrap", bootstrap, 2)
        if (bootstrap or by) and any(scored.predictions.tallied for scored in scored_cohorts):
            refuse(f"An evaluation with {'by' if by else 'bootstrap'}=")
        parts = tuple(part for scored in scored_cohorts for part in scored.parts(by))
        chosen = metric_choice.chosen(names, [scored.predictions for scored in scored_cohorts])
        return cls(parts, chosen, origin, bootstrap, seed, metric_choice.are_named(names))

    @property
    def apparent(self) -> bool:
        """Whether any of the patients had been used to fit the model that is judged on them."""
        return any(scored.mark for scored in self.scored_cohorts)

    def tidy(self) -> pd.DataFrame:
        """`metric, estimate, conf_low, conf_high`, after any model, cohort, time or group.

        >>> performance.tidy()
        """
        columns = ["metric", "estimate", "conf_low", "conf_high"]
        found = (self.findings(part, self.metrics).items() for part in self.parts)
        rows = ([(name, *finding[:3]) for name, finding in items] for items in found)
        return self.stacked(self.parts, [pd.DataFrame(own, columns=columns) for own in rows])

    def table(self, metrics: Names = None) -> Table:
        """Metrics by cohort, or a row for each model or subgroup.

        Args:
            metrics: those to show. By default, rows have the main ones.

        >>> performance.table(["auc", "brier"])
        """
        return performance_tables.of_performance(self if metrics is None else self._only(metrics))

    def plot(self) -> Figure:
        """Calibration, beside ROC curves for an event; or a forest plot where there is no curve.

        >>> performance.plot()
        """
        by_landmark = self.parts[0].scored.whole and self.varies("when")  # too many for curves
        return (
            performance_curves.overview(self)
            if self.has_curves and not by_landmark
            else self.forest()
        )

    def roc(self, beside: Names = None) -> Summary:
        """ROC curves.

        Args:
            beside: numbers to draw next to them, as violins by outcome.

        >>> performance.roc(beside="age + urea")
        """
        return performance_curves.roc(self.reported, beside)

    def precision_recall(self) -> Summary:
        """PPV against sensitivity, over all thresholds.

        >>> performance.precision_recall()
        """
        return performance_curves.precision_recall(self.reported)

    def calibration(self, bins: int = 10, equal: str = "count") -> Summary:
        """Outcomes against predictions, in bins and smoothed.

        Args:
            bins: how many.
            equal: whether they are of equal "count" or "width".

        >>> performance.calibration(bins=5)
        """
        return performance_curves.calibration_bins(self.reported, bins, equal)

    def decision_curve(self, thresholds: Sequence[float] | None = None) -> Summary:
        """The net benefit of treating from each threshold, against treating all or none.

        Args:
            thresholds: the risks for the table.

        >>> performance.decision_curve([0.1, 0.2, 0.3])
        """
        return performance_curves.decision(self.reported, thresholds)

    def confusion(self) -> Summary:
        """True and false positives and negatives at the threshold.

        >>> performance.confusion()
        """
        return performance_tables.confusion(self)

    def differences(self, metric: str | None = None) -> Summary:
        """Each pair of models on the same rows. For the AUC, this is DeLong's paired test.

        Args:
            metric: by default the AUC, or else the first.

        >>> cs.evaluate("death ~ age + urea", test).differences()
        """
        return performance_tables.differences(self._only(metric or self._leading))

    def forest(self, metric: str | None = None) -> Figure:
        """One metric by model, cohort and subgroup.

        Args:
            metric: as in `differences`.

        >>> performance.forest("auc")
        """
        single = self._only(metric or self._leading)
        return performance_tables.forest(
            performance_tables.by_part(single, single.metrics), single.metrics[0]
        )

    def subgroups(self, variable: str) -> Performance:
        """Only the subgroups of one variable, so that curves are drawn for each.

        Args:
            variable: one that was given in `by`.

        >>> performance.subgroups("sex").roc()
        """
        known = dict.fromkeys(part.variable for part in self.parts if part.variable)
        if variable not in known:
            remedy = suggestion(variable, known) if known else f"Evaluate with by={variable!r}."
            raise OptionError(f"There are no subgroups of {variable!r}. {remedy}")
        return self.of_parts(tuple(part for part in self.parts if part.variable == variable))

    def record(self) -> Record:
        return captions.record(self)

    def records(self) -> list[Record]:
        return [self.reported.record()]

    @property
    def reported(self) -> Performance:
        """What a paper gives: classification only at a threshold that its author chose."""
        if self.asked:
            return self
        is_chosen = any(scored.chosen_threshold for scored in self.scored_cohorts)
        names = [name for name in self.metrics if is_chosen or not captions.at_threshold([name])]
        if not self.varies("model"):
            return replace(self, metrics=tuple(names))
        main = {*performance_tables.MAIN, "calibration_intercept"}
        return replace(self, metrics=tuple(name for name in names if name in main), asked=True)

    def exhibits(self) -> list[Exhibit]:
        wholes = self.reported.of_parts(self.drawn)
        shown = [Exhibit(wholes.table(), ("performance", "events"))]
        if any(part.variable for part in self.parts):
            subgroups = Exhibit(self.reported.table(), ("subgroup_performance",))
            shown = [*shown, subgroups] if wholes.parts != self.parts else [subgroups]
        if self.has_curves:
            shown.append(Exhibit(self.plot(), ("performance",)))
        return shown

    @property
    def _leading(self) -> str:
        return self.scored_cohorts[0].leading(self.metrics, self.asked)

    def _only(self, names: Names) -> Performance:
        chosen = metric_choice.chosen(names, [scored.predictions for scored in self.scored_cohorts])
        return replace(self, metrics=chosen, asked=True)
