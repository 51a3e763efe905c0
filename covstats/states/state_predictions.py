"""A patient's state probabilities, from the hazards of all transitions together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.episodes import first_instant
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.engine.blocks import Array
from covstats.engine.product_integral import chances, state_probabilities
from covstats.errors import DataError, OptionError
from covstats.formula import replay
from covstats.prose import moment
from covstats.render import Column, Number, Row, Table
from covstats.result import Method, Record, Summary
from covstats.states.paths import Paths
from covstats.states.state_group import drawn_times, movers

if TYPE_CHECKING:
    from covstats.render.figure import Figure

MAX_HAZARDS = 50_000_000  # patients x times x transitions
_MOST_PANELS = 12
_METHOD = (
    "State probabilities were predicted from the hazards of all transitions together, assuming "
    "that they depend on the past only through the current state and the predictors."
)


def predict(
    models: Sequence[RegressionModel],
    paths: Paths,
    cohort: Cohort,
    times: Array,
    state: str,
    since: float,
    record: Record,
) -> Summary:
    stays, size, start = paths.stays, len(paths.states), paths.position(state)
    if not (pd.api.types.is_number(since) and 0 <= since <= times.min()):
        raise OptionError(f"times must lie after since={since!r}, which cannot be negative.")
    if times.max() > stays.times[-1]:
        raise OptionError(f"Follow-up ends at {stays.times[-1]:g}, so later states are unknown.")
    for model in models:
        paths.refuse_future(model.formula, state)
        if model.design.varying:
            raise OptionError(
                "State probabilities would depend on how the transitions' random effects go "
                "together, which separate models do not estimate. Use strata() or cluster= instead."
            )
    is_opening = not (since or start)  # then the moves of time 0 are still to come
    steps = stays.times[np.unique(stays.exit[stays.moved])]
    steps = steps[((steps > since) | is_opening) & (steps <= times.max())]
    instant = first_instant(stays.times)
    edges = np.append(0 if is_opening else max(since, instant), steps.clip(instant))
    curves = _curves(models, paths, cohort, edges, np.eye(size)[start])
    found = curves[steps.searchsorted(times, "right")].swapaxes(0, 1)
    numbers = {
        "row": cohort.index.repeat(len(times) * size),
        "time": np.tile(times.repeat(size), len(cohort)),
        "state": paths.states * (len(times) * len(cohort)),
        "probability": found.ravel(),
    }
    # As for survival curves, only a text index names the rows.
    names = [x if isinstance(x, str) else f"Patient {k}" for k, x in enumerate(cohort.index, 1)]
    fewest = min(model.support.least for model in models)
    behind = movers(stays, paths.people, size, times).min(axis=1, initial=int(fewest))
    rows = [
        Row([name, f"{time:g}", *(Number(p, percent=True, fewest=n) for p in own)])
        for name, by_time in zip(names, found, strict=True)
        for time, own, n in zip(times, by_time, behind, strict=True)
    ]
    title = f"Predicted probability of each state, from {state}"
    title += f" at {moment(since, paths.clock)}" if since else ""
    columns = [Column("Patient"), Column(paths.clock), *map(Column, paths.states)]

    def draw() -> Figure:
        from covstats.render.state_plots import StackedPanel, stacked_plot

        if len(cohort) > _MOST_PANELS:
            raise OptionError(f"The figure takes up to {_MOST_PANELS} patients. Predict for fewer.")
        time = drawn_times(steps, since, times.max())
        moves = movers(stays, paths.people, size, time)
        shown = zip(names, curves[steps.searchsorted(time, "right")].swapaxes(0, 1), strict=True)
        panels = [StackedPanel(name, time, own, moves, moves, fewest) for name, own in shown]
        return stacked_plot(panels, paths.states, title, paths.clock, [_METHOD])

    record += Record((Method("prediction", _METHOD),))
    table = Table(title, columns, rows, [_METHOD])
    return Summary(pd.DataFrame(numbers), table, record, ("absolute_risk",), draw)


def _curves(
    models: Sequence[RegressionModel], paths: Paths, cohort: Cohort, edges: Array, start: Array
) -> Array:
    """By time, patient and state, from `start` at the first edge. Imputations are averaged."""
    if len(cohort) * len(edges) * len(models) > MAX_HAZARDS:
        raise DataError(
            f"{len(cohort):,} patients, {len(edges):,} times and {len(models)} transitions are "
            f"over the limit of {MAX_HAZARDS:,} hazards. Predict for fewer patients at once."
        )
    prepared = [(model.each, model.prepare(cohort)) for model in models]
    imputations = max(len(each) for each, _ in prepared)
    total = np.zeros((len(edges), len(cohort), len(start)))
    for k in range(imputations):
        hazards = np.dstack([_hazard(each[k % len(each)], rows, edges) for each, rows in prepared])
        chance = chances(np.diff(hazards, axis=0), paths.transitions)
        total[0] += start
        total[1:] += state_probabilities(start, chance, paths.transitions)
    return np.where(np.isnan(hazards[0]).any(axis=1)[:, None], np.nan, total / imputations)


def _hazard(model: SingleRegression, cohort: Cohort, times: Array) -> Array:
    """Cumulative, by time and patient. It stays level once nobody is left in the state."""
    rows, baseline = replay(model.design, cohort), model.baseline
    present, own = baseline.present(baseline.target(rows, times[:0]))
    hazard = baseline.hazard[baseline.steps(present, times)][own]
    return rows.spread(hazard * baseline.relative(model.linear.at(rows))).T
