"""The verbs of a regression of the time to an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from covstats.api.regression_verbs import RegressionVerbs, as_regression
from covstats.effects import changing_hazards, hazard_checks, survival_curves
from covstats.result import Summary


class SurvivalVerbs(RegressionVerbs):
    def survival(self, data: Any, times: Sequence[float] | None = None) -> Summary:
        """The predicted survival curve of each row, with its band. R's `survfit`.

        Args:
            data: up to 50 patients. A text index names their curves.
            times: the table's times.

        >>> hazard.survival(test.frame.head(2), times=[7, 28])
        """
        model = as_regression(self.model, "survival()")
        return survival_curves.predicted_curves(model, model.prepare(self._new_rows(data)), times)

    def adjusted_survival(
        self,
        exposure: str,
        at: Sequence[Any] | None = None,
        *,
        times: Sequence[float] | None = None,
    ) -> Summary:
        """Survival curves with everyone at each level in turn, averaged over the patients.

        Args:
            exposure, at: as in `standardise`.
            times: the table's times.

        >>> hazard.adjusted_survival("treated", times=[7, 28])
        """
        model = as_regression(self.model, "adjusted_survival()")
        return survival_curves.adjusted_curves(model, exposure, at, times)

    def incidence(self, data: Any, times: Sequence[float] | None = None) -> Summary:
        """Among competing causes, each row's predicted cumulative incidence, with its band.

        Args:
            data, times: as in `survival`.

        >>> rate.incidence(test.frame.head(2), times=[7, 28])
        """
        model = as_regression(self.model, "incidence()")
        return survival_curves.predicted_curves(
            model, model.prepare(self._new_rows(data)), times, "incidence"
        )

    def adjusted_incidence(
        self,
        exposure: str,
        at: Sequence[Any] | None = None,
        *,
        times: Sequence[float] | None = None,
    ) -> Summary:
        """Among competing causes, the cumulative incidence with everyone at each level in turn.

        Args:
            exposure, at, times: as in `adjusted_survival`.

        >>> rate.adjusted_incidence("sex", times=[7, 28])
        """
        model = as_regression(self.model, "adjusted_incidence()")
        return survival_curves.adjusted_curves(model, exposure, at, times, "incidence")

    def concordance(self) -> Summary:
        """Harrell's C on the rows that were fitted, within strata, with its standard error.

        >>> hazard.concordance()
        """
        return hazard_checks.concordance(as_regression(self.model, "concordance()"))

    def proportional_hazards(self, transform: hazard_checks.TimeScale = "km") -> Summary:
        """R's `cox.zph`: a score test for each term, and Schoenfeld residuals from `.plot()`.

        Args:
            transform: the scale of time: "km", "rank", "log" or "identity".

        >>> hazard.proportional_hazards("log")
        """
        model = as_regression(self.model, "proportional_hazards()")
        return hazard_checks.proportional_hazards(model, transform)

    def by_period(
        self, term: str, at: Sequence[float] | None = None
    ) -> changing_hazards.ChangingRatio:
        """A term's hazard ratio in each period of follow-up.

        Args:
            term: the one that may change.
            at: where to cut. By default, three periods have about equal numbers of events.

        >>> hazard.by_period("treated", at=[7, 14])
        """
        return changing_hazards.by_period(as_regression(self.model, "by_period()"), term, at)

    def over_time(
        self, term: str, times: Sequence[float] | None = None, *, knots: int = 4
    ) -> changing_hazards.ChangingRatio:
        """A term's hazard ratio as a spline of log time. Its `.plot()` is the curve.

        Args:
            term: the one that may change.
            times: the table's times.
            knots: how many the spline has.

        >>> hazard.over_time("treated", times=[3, 7, 14])
        """
        model = as_regression(self.model, "over_time()")
        return changing_hazards.over_time(model, term, times, knots)
