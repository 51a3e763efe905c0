"""What a multi-state analysis is asked to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covstats.api.step_verbs import as_names
from covstats.cohort import as_cohort
from covstats.cohort.study import study_of
from covstats.curves.curve_groups import CurveGroups
from covstats.curves.group_curves import Band, CurveSpecification
from covstats.errors import DataError, FormulaError, OptionError
from covstats.formula import columns_in, is_call, parse_formula, sides
from covstats.formula.causes import Censored, censored_levels
from covstats.partitions import refuse
from covstats.states.paths import from_episodes, from_times
from covstats.states.state_curves import StateCurves

MAX_COMPARED = 24


def multistate(
    formula: str,
    *,
    events: Mapping[str, str] | None = None,
    end: str | None = None,
    absorbing: str | Sequence[str] = (),
    initial: str = "Start",
    starts_in: str | None = None,
    censored: Censored = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    band: Band = "log",
    confidence: float = 0.95,
) -> MultiState:
    """The probability of each state over time. R's multi-state `survfit`.

    For predictors, use `.cox()` on the fit.

    Args:
        formula: the groups, as in `~ 1` or `~ sex`. For rows of follow-up, it has the outcome
            `Surv(start, stop, state)`, whose status is the state entered at `stop`.
        events: for each state, the column or expression with the time at which it was entered. A
            missing time means never.
        end: the time at which follow-up ended.
        absorbing: the states that nobody can leave.
        initial: the name of the state in which everyone starts.
        starts_in, censored: with `Surv()`, a column with each patient's first state, and the values
            of the status that mean no move.
        weights, frequencies, cluster, band, confidence: as in `kaplan_meier`.

    >>> moves = {"ICU": "icu_day", "Home": "home_day", "Dead": "death_day"}
    >>> cs.multistate("~ sex", events=moves, end="days", absorbing=["Home", "Dead"], initial="Ward")
    """
    outcome = sides(formula)[0]
    if outcome is None:
        texts = [*events, *events.values(), end] if isinstance(events, Mapping) and events else [0]
        if not all(isinstance(text, str) for text in texts):
            raise OptionError(
                'Give each state\'s time and the end of follow-up, as in events={"ICU": "icu_day"}'
                ', end="days", or write Surv(start, stop, state) before the ~.'
            )
        if starts_in is not None or censored is not None:
            raise OptionError("starts_in= and censored= are for Surv(start, stop, state).")
    elif not is_call(outcome, "Surv") or events is not None or end is not None:
        raise FormulaError(
            "Write either Surv(start, stop, state) ~ 1, or ~ 1 with events= and end=."
        )
    formula, study = study_of(formula, weights, frequencies, cluster)
    states = dict(events or {}), end, as_names(absorbing), str(initial), starts_in
    return MultiState(formula, band, confidence, study, *states, censored_levels(censored))


@dataclass(frozen=True)
class MultiState(CurveSpecification):
    """Which states to follow. It holds no data.

    >>> paths = cs.multistate("~ 1", events=moves, end="days", absorbing=["Home", "Dead"])
    """

    events: Mapping[str, str]
    end: str | None
    absorbing: tuple[str, ...]
    initial: str
    starts_in: str | None
    censored: tuple[str, ...] | None

    def fit(self, data: Any) -> StateCurves:
        """Estimate the probabilities.

        Args:
            data: a cohort, or a pandas or polars frame.

        >>> paths.fit(cs.datasets.stays())
        """
        cohort = as_cohort(data)
        if cohort.partitioned:
            refuse("A multi-state analysis")
        cohort = cohort.sampled(self.study).repeated()
        formula = parse_formula(self.formula, cohort, cohort.study.columns(cohort))
        if formula.strata:
            raise FormulaError("Name the groups without strata(), which belongs in .cox().")
        if self.end is not None:
            paths = from_times(cohort, self.events, self.end, self.initial, self.absorbing)
        else:
            fixed = [*columns_in(*formula.variables), *cohort.study.columns(cohort)]
            opening = self.initial, self.starts_in
            paths = from_episodes(
                cohort, formula.outcome, self.censored, *opening, self.absorbing, fixed
            )
        if not paths.stays.moved.any():
            raise DataError("Nobody moves between states.")
        paths.refuse_future(formula)
        data = paths.grouped(formula)
        if (count := len(data.groups(data.design.variables).levels)) > MAX_COMPARED:
            raise DataError(
                f"The formula gives {count:,} groups, over the limit of {MAX_COMPARED}. Band "
                'numbers with cut(), or fit ~ 1 and give predictors to .cox(), as in .cox("age").'
            )
        return StateCurves(self, paths, CurveGroups.of(data))
