"""The intervals of `validate` and `compare`.

They are about the model that was fitted to all the rows, so each run has a truth of its own: that
model's performance in 20,000 new patients.
"""

import functools

import numpy as np
import pandas as pd
from scipy import special

import covstats as cs
from covstats.evaluation import metrics
from covstats.evaluation.aims import Aim
from covstats.procedures import scoring
from truth import simulated
from truth.simulated import HORIZON, Design
from truth.trial import PLAIN, SURVIVAL, misses, rows, study

NOISE = [f"noise{k}" for k in range(10)]
SMALL, LARGE = "arm + x", " + ".join(["arm", "x", *NOISE])
BINARY = ["auc", "brier", "observed_expected", "balanced_accuracy", "calibration_slope"]


def with_noise(frame, random):
    return frame.assign(**dict(zip(NOISE, random.normal(size=(10, len(frame))), strict=True)))


@functools.cache
def population():
    random = np.random.default_rng(0)
    frame = with_noise(simulated.cohort(Design(20_000), random), random)
    return cs.Cohort(frame.assign(w=1.0))


def performance(fit, names, time=None):
    """Without intervals, which would take most of the time."""
    return metrics.values(names, scoring.predictions(fit.model, population(), Aim(time)))


def validated(trial, model, formula, names, time=None, **scheme):
    frame, spec = with_noise(trial.frame, trial.random), model(formula, **trial.design.options)
    found = rows(spec.validate(frame, metrics=names, time=time, **scheme))
    for row, value in zip(found, performance(spec.fit(frame), names, time), strict=True):
        yield row["metric"], misses(row, value)


@study([*PLAIN, "60 clusters", "10 clusters", "weighted"])
def folds(trial):
    yield from validated(trial, cs.logistic, f"ill ~ {SMALL}", BINARY)


@study(["10 clusters"])
def folds_of_unlike_sites(trial):
    """Most of the discrimination is between clusters, which no fold of one cluster shows."""

    def unlike(frame):
        u = special.ndtr(simulated.predictor(frame["arm"], frame["x"]) - frame["number"])
        return frame.assign(ill=u < simulated.risk(3 * frame["arm"], frame["x"]))

    frame, spec = unlike(trial.frame), cs.logistic(f"ill ~ {SMALL}", cluster="site")
    new = scoring.predictions(spec.fit(frame).model, cs.Cohort(unlike(population().frame)), Aim())
    (row,) = rows(spec.validate(frame, metrics="auc"))
    yield "auc", misses(row, metrics.METRICS["auc"].value(new))


@study(PLAIN)
def folds_of_noise(trial):
    """Where intervals that take the models as given are at their worst."""
    yield from validated(trial, cs.logistic, f"ill ~ {' + '.join(NOISE)}", BINARY)


@study(PLAIN)
def folds_cox(trial):
    names = ["c_index", "brier", "calibration_slope"]
    yield from validated(trial, cs.cox, f"{SURVIVAL} ~ {LARGE}", names, HORIZON)


@study(PLAIN)
def folds_linear(trial):
    yield from validated(trial, cs.linear, f"number ~ {LARGE}", ["r_squared", "rmse"])


@study([*PLAIN, "60 clusters"])
def bootstrap(trial):
    yield from validated(trial, cs.logistic, f"ill ~ {SMALL}", BINARY[:-1], bootstrap=30)


@study(PLAIN)
def bootstrap_overfitted(trial):
    yield from validated(trial, cs.logistic, f"ill ~ {LARGE}", BINARY[:-1], bootstrap=30)


@study(PLAIN)
def bootstrap_of_noise(trial):
    yield from validated(
        trial, cs.logistic, f"ill ~ {' + '.join(NOISE)}", BINARY[:-1], bootstrap=30
    )


def at_sites(effects, size, random):
    """Sites that differ in their risk, and in how well the predictors foretell it."""
    site = np.arange(len(effects)).repeat(size)
    arm, x, own = random.integers(2, size=len(site)), random.normal(size=len(site)), effects[site]
    risk = special.expit(0.4 * own + (2 + own) * simulated.predictor(arm, x) - 1)
    return pd.DataFrame({"site": site, "arm": arm, "x": x, "ill": random.random(len(x)) < risk})


@functools.cache
def new_sites():
    effects = special.ndtri((np.arange(12) + 0.5) / 12)
    return cs.Cohort(at_sites(effects / effects.std(), 2_000, np.random.default_rng(0)))


@study(PLAIN)
def left_out_sites(trial):
    """Eight sites of 150 patients. The truth is the mean over new sites, on the pooled scale."""
    scales = {"auc": metrics.LOGIT, "observed_expected": metrics.LOG}
    scales["calibration_slope"] = metrics.PLAIN
    frame = at_sites(trial.random.normal(size=8), 150, trial.random)
    spec = cs.logistic(f"ill ~ {SMALL}")
    p = scoring.predictions(spec.fit(frame).model, new_sites(), Aim())
    for row in rows(spec.validate(frame, site="site", metrics=[*scales])):
        name, scale = row["metric"], scales[row["metric"]]
        each = [metrics.METRICS[name].value(p.take(own)) for own in np.split(np.arange(len(p)), 12)]
        yield name, misses(row, scale.back(scale.forth(each).mean()))


@study(PLAIN)
def comparison(trial):
    """A model against itself with ten useless predictors more."""
    specs = {"small": cs.logistic(f"ill ~ {SMALL}"), "large": cs.logistic(f"ill ~ {LARGE}")}
    contest = cs.compare(specs, with_noise(trial.frame, trial.random), metrics=BINARY)
    small, large = (performance(fit, BINARY) for fit in contest.fits.values())
    for row, value in zip(rows(contest)[len(BINARY) :], large, strict=True):
        yield f"{row['metric']} of the larger", misses(row, value)
    for name, value in zip(BINARY[:2], small - large, strict=False):
        yield f"difference in {name}", misses(rows(contest.held_out().differences(name))[0], value)
