"""The verbs of a cohort that give each patient a row for each episode of follow-up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from covstats.cohort import periods, time_varying
from covstats.cohort.base import BaseCohort
from covstats.cohort.columns import by_column
from covstats.cohort.episodes import FollowUp
from covstats.formula.causes import Cause


class FollowUpVerbs(BaseCohort):
    def split_time(
        self,
        outcome: str,
        at: Sequence[Any],
        *,
        by: str | None = None,
        into: str | None = None,
        unit: str | None = None,
        censored: Cause | None = None,
    ) -> Self:
        """A row for each period of each patient's follow-up, with `start`, `stop` and `period`.

        Args:
            outcome: the follow-up. Its event stays in the last row only, so that the outcome
                becomes `Surv(start, stop, death)`. A condition such as `status == 2` becomes
                `event`.
            at: where to cut: times of follow-up, or ages or dates with `by`.
            by: the age in years, or the date, at time 0.
            into: the name for the periods; by default `period`, or `age_period` for `by="age"`.
            unit: "hours", "days", "weeks", "months" or "years": what follow-up is counted in, if
                `by` is given and the time's name or label does not say.
            censored: the value of the status that means no event, if it is not 0, false or no.

        >>> cohort.split_time("Surv(days, death)", at=[7, 14])
        >>> cohort.split_time("Surv(days, death)", at=[60, 70], by="age")
        """
        return periods.split_time(self, FollowUp.of(self, outcome, unit, censored), at, by, into)

    def time_varying(
        self,
        outcome: str,
        onsets: Mapping[str, str] | None = None,
        /,
        *,
        start: str | None = None,
        unit: str | None = None,
        censored: Cause | None = None,
        **named: str,
    ) -> Self:
        """Add predictors that are 0 up to a time and 1 after it, and split follow-up there.

        R's `tmerge` with `tdc`.

        Args:
            onsets, named: for each new predictor, the column or expression with its time, in a
                dictionary or as keywords. A missing time means never.
            start: the date at time 0, if those times are dates.
            outcome, unit, censored: as in `split_time`.

        >>> cs.datasets.stays().time_varying("Surv(days, death)", icu="icu_day")
        """
        follow_up = FollowUp.of(self, outcome, unit, censored)
        return time_varying.onsets(self, follow_up, by_column(onsets, named), start)
