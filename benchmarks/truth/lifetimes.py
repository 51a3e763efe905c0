"""Interval-censored, spline and generalised gamma models. They need the lifelines extra."""

import numpy as np
import pandas as pd

import covstats as cs
from truth import simulated
from truth.simulated import ARM, HORIZON
from truth.trial import PLAIN, SURVIVAL, misses, rows, study

AT = pd.DataFrame({"arm": [1], "x": [0.0]})
BETWEEN = 'Surv(left, right, type = "interval2")'


@study(PLAIN)
def lifetimes(trial):
    """The hazard is constant, which each of these models holds. Visits are every half unit."""
    frame, risk = trial.frame, 1 - simulated.survival(1, 0)
    event = trial.random.exponential(np.exp(-simulated.predictor(frame["arm"], frame["x"])) / 0.6)
    last, left = trial.random.integers(1, 6, len(frame)) / 2, np.floor(2 * event) / 2
    right = np.where(event < last, left + 0.5, np.nan)
    frame = frame.assign(left=np.minimum(left, last), right=right)
    for name, spec, effect in (
        ("interval-censored", cs.parametric(f"{BETWEEN} ~ arm + x"), -ARM),
        ("generalised gamma", cs.parametric(f"{SURVIVAL} ~ arm + x", "gengamma"), -ARM),
        ("spline", cs.royston_parmar(f"{SURVIVAL} ~ arm + x"), ARM),
    ):
        try:
            fit = spec.fit(frame)
        except cs.FitError:
            yield from ((f"{name}, {what}", np.nan) for what in ("coefficient", "risk"))
            continue
        yield f"{name}, coefficient", misses(rows(fit, "term")["arm"], effect)
        yield f"{name}, risk", misses(rows(fit.predict_interval(AT, time=HORIZON))[0], risk)
