"""State probabilities over time, by the Aalen-Johansen estimator, and what follows from them."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.core.model import checked_times
from covstats.core.model_frame import missing_values, sample_of
from covstats.core.parameters import correction_note
from covstats.curves.curve_groups import CurveGroups
from covstats.curves.group_curves import CurveSpecification
from covstats.engine.blocks import Array
from covstats.engine.kaplan_meier import survival_band
from covstats.errors import OptionError
from covstats.families.cox import Ties
from covstats.formula import ModelData, parse_formula
from covstats.prose import duration, percent
from covstats.render import Column, Estimate, Style, Table
from covstats.render.withholding import complemented
from covstats.result import Exhibit, Method, Record, Result, Summary
from covstats.states import state_summaries, transition_models
from covstats.states.paths import Paths
from covstats.states.state_group import StateGroup, round_times

if TYPE_CHECKING:
    from covstats.render.figure import Figure

MAX_TIMES = 1_000
_BAND_TIMES = 40
_NUMBERS = "in_state", "probability", "std_error", "conf_low", "conf_high"


@dataclass(frozen=True, eq=False, repr=False)
class StateCurves(Result):
    """Aalen-Johansen estimates of being in each state.

    >>> states = paths.fit(cs.datasets.stays())
    """

    specification: CurveSpecification
    paths: Paths
    groups: CurveGroups

    @property
    def states(self) -> tuple[str, ...]:
        return self.paths.states

    @property
    def n(self) -> int:
        return int(self.groups.patients.sum())

    @functools.cached_property
    def by_group(self) -> list[StateGroup]:
        return StateGroup.each(self.paths, self.groups)

    @functools.cached_property
    def usual_times(self) -> Array:
        """A few round times, up to which a tenth of every group is still followed."""
        return round_times(min(np.quantile(group.ends, 0.9) for group in self.by_group))

    def tidy(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        """Each state's probability. `in_state` counts the patients who were seen to be there.

        Args:
            times: by default, a few round ones.

        >>> states.tidy([7, 28])
        """
        at, size, parts = self._times(times), len(self.states), []
        for k, (name, group) in enumerate(zip(self.groups.names, self.by_group, strict=True)):
            value, error = group.at(at), group.errors(at)
            low, high = self._limits(k, value, error)
            keys = {"group": name, "time": at.repeat(size), "state": self.states * len(at)}
            numbers = map(np.ravel, (group.present(at), value, error, low, high))
            parts.append(pd.DataFrame(keys | dict(zip(_NUMBERS, numbers, strict=True))))
        return pd.concat(parts, ignore_index=True)

    def table(self, times: Sequence[float] | None = None) -> Table:
        """Each state's probability with its interval, in a column for each time.

        Args:
            times: as in `tidy`.

        >>> states.table([7, 28])
        """
        at, groups = self._times(times), self.groups
        numbers = self.tidy(at.tolist())[["probability", "conf_low", "conf_high"]].to_numpy()
        numbers = numbers.reshape(len(groups.names), len(at), len(self.states), 3)
        fewest = np.array([[*map(complemented, group.behind(at))] for group in self.by_group])
        rows = []
        for j, state in enumerate(self.states):
            cells = [
                [Estimate(p, low, high, percent=True, fewest=n) for p, low, high, n in group]
                for group in np.dstack([numbers[:, :, j], fewest[:, :, j]])
            ]
            rows += state_summaries.rows_under(state, groups, cells)
        heading = f"Probability {self.specification.interval}"
        columns = [Column(f"At {duration(f'{time:g}', self.paths.clock)}", heading) for time in at]
        title = f"Probability of being in each state{groups.by}"
        return Table(title, [Column("State"), *columns], rows, self._notes())

    def plot(
        self, state: str | None = None, style: Style | None = None, *, until: float | None = None
    ) -> Figure:
        """The probabilities stacked, in a panel for each group.

        Args:
            state: draw only its curve, in every group and with confidence bands.
            style: a `Style`, "lancet", "jama" or "nejm".
            until: the last time shown.

        >>> states.plot("ICU", until=28)
        """
        from covstats.render.figure import in_style
        from covstats.render.state_plots import stacked_plot

        end = max(group.ends.max() for group in self.by_group)
        end = end if until is None else min(end, state_summaries.checked_horizon(until))
        if state is not None:
            return in_style(functools.partial(self._one_state, state, end), style)
        labels = self.groups.labels if self.by_group[1:] else [""]
        panels = [g.panel(label, end) for label, g in zip(labels, self.by_group, strict=True)]
        caption = f"Probability of being in each state{self.groups.by}"
        figure = stacked_plot(panels, self.states, caption, self.paths.clock, self._notes())
        return figure if style is None else figure.styled(style)

    def transitions(self) -> Summary:
        """How many made each move. Its `.plot()` is the diagram of states and transitions.

        >>> states.transitions()
        """
        return state_summaries.transitions(self.paths, self.groups, self.record())

    def expected_time(self, until: float) -> Summary:
        """The mean time spent in each state. Groups are compared with the first.

        Args:
            until: the horizon.

        >>> states.expected_time(28)
        """
        about = self.paths, self.groups, self.by_group, self.specification.confidence
        return state_summaries.expected_time(*about, until, self.record())

    def cox(
        self,
        predictors: str | Mapping[tuple[str, str], str],
        *,
        ties: Ties = "efron",
        imputations: int | None = None,
    ) -> transition_models.TransitionModels:
        """A Cox model for each transition.

        Args:
            predictors: the right of a formula, or one for each of some transitions, as in
                `{("Ward", "ICU"): "age + crp"}`. The others then have none.
            ties: "efron" or "breslow".
            imputations: how often to impute missing predictors, within each transition's rows.

        >>> states.cox("age + sex")
        """
        options = ties, self.specification.confidence, imputations
        everyone = self.paths.grouped(parse_formula("~ 1", self.paths.patients))
        return transition_models.fit(self.paths, predictors, *options, self._record(everyone))

    def record(self) -> Record:
        spec, data = self.specification, self.groups.data
        text = (
            "The probability of being in each state was estimated by the Aalen-Johansen method, "
            f"with {percent(spec.confidence)} confidence intervals from the infinitesimal "
            f"jackknife on the {'untransformed' if spec.band == 'plain' else spec.band} scale."
        )
        facts = [
            Method("model", text),
            missing_values("multi-state analysis", data),
            data.weighting,
        ]
        if correction := correction_note(self.groups.leverage):
            facts.append(Method("inference", correction))
        return self._record(data) + Record(tuple(facts))

    def exhibits(self) -> list[Exhibit]:
        return [
            Exhibit(self.table(), ("absolute_risk",)),
            Exhibit(self.plot(), ("absolute_risk",)),
        ]

    def _record(self, data: ModelData) -> Record:
        sample = sample_of("Multi-state analysis", data, has_events=False)
        return data.cohort.record(sample) + Record((self.paths.fact,))

    def _notes(self) -> list[str]:
        return [f"Aalen-Johansen estimates. Time: {self.paths.clock}.", *self.groups.notes()]

    def _times(self, times: Sequence[float] | None) -> Array:
        at = self.usual_times if times is None else checked_times(times)
        if len(at) > MAX_TIMES:
            raise OptionError(f"{len(at):,} times are over the limit of {MAX_TIMES:,}.")
        return at

    def _limits(self, group: int, value: Array, error: Array) -> list[Array]:
        spec = self.specification
        critical = self.groups.critical_values(spec.confidence)[group]
        band = survival_band(value, error / np.where(value > 0, value, 1), critical, spec.band)
        return [np.where((value == 0) | (value == 1), value, limit) for limit in band]

    def _one_state(self, state: str, end: float, style: Style) -> Figure:
        from covstats.render.step_plot import StepCurve, curve_plot

        j, curves, notes = self.paths.position(state), [], self._notes()
        for k, (label, group) in enumerate(zip(self.groups.labels, self.by_group, strict=True)):
            panel = group.panel(label, end).published(style)
            time, value = panel.time, panel.probabilities[:, j]
            exact = time[np.unique(np.linspace(0, len(time) - 1, _BAND_TIMES).astype(int))]
            error = np.interp(time, exact, group.errors(exact)[:, j])
            low, high = self._limits(k, value, error)
            curves.append(StepCurve(label, time, value, low, high, fewest=panel.fewest))
        bands = (
            f"Bands are {percent(self.specification.confidence)} pointwise confidence intervals, "
            f"from standard errors at up to {_BAND_TIMES} times."
        )
        return curve_plot(
            curves,
            caption=f"Probability of being in the state {state}{self.groups.by}",
            x_label=self.paths.clock,
            y_label=f"Probability: {state}",
            notes=[bands, *notes],
            style=style,
        )
