"""The blocked, threaded and warm-started paths, which only large cohorts take."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import covstats as cs
from covstats import parallel
from covstats.engine.concordance import concordance
from covstats.engine.risk_sets import RiskSets
from covstats.extending import Likelihood


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(3)
    n = 50_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.integers(2, size=n), "rare": 0})
    frame["y"] = rng.random(n) < 1 / (1 + np.exp(2 - frame["x"] + frame["z"]))
    frame["t"] = np.ceil(20 * rng.exponential(np.exp(-frame["x"] / 2)))
    frame.loc[:3, ["rare", "y"]] = [[1, True], [1, False], [1, True], [1, False]]
    frame["only"] = (frame["y"] & frame.index.isin(range(10, 200))).astype(int)
    return frame


def test_logistic_agrees_with_statsmodels(large):
    x = sm.add_constant(large[["x", "z", "rare"]])
    theirs = sm.Logit(large["y"].astype(float), x).fit(disp=0, tol=1e-12)
    ours = cs.logistic("y ~ x + z + rare").fit(large).tidy()
    assert_allclose(ours["estimate"], theirs.params, rtol=1e-8)
    assert_allclose(ours["std_error"], theirs.bse, rtol=1e-6)


def test_cox_agrees_with_statsmodels(large):
    theirs = sm.PHReg(large["t"], large[["x", "z"]], large["y"], ties="efron").fit()
    ours = cs.cox("Surv(t, y) ~ x + z").fit(large).tidy()
    assert_allclose(ours["estimate"], theirs.params, rtol=1e-6)
    assert_allclose(ours["std_error"], theirs.bse, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_separation_and_aliasing_are_found_in_a_large_cohort(large):
    fit = cs.logistic("y ~ x + only + I(2 * x) + rare").fit(cs.Cohort(large))
    assert list(fit.tidy()["estimate"].isna()) == [False, False, True, True, False]


@pytest.mark.parametrize("spec", [cs.logistic("y ~ x + z"), cs.cox("Surv(t, y) ~ x + z")])
def test_the_number_of_cores_changes_no_digit(large, spec, monkeypatch):
    together = spec.fit(large).tidy()
    monkeypatch.setattr(parallel, "_core_count", lambda: 1)
    assert_array_equal(spec.fit(large).tidy()["std_error"], together["std_error"])


@pytest.mark.parametrize("model", [cs.logistic, cs.cox])
@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e9, 0), (1, 1e9)])
def test_units_and_origin_change_no_test(traps, model, unit, origin):
    spec = model(f"{'y' if model is cs.logistic else 'Surv(t, e)'} ~ age + trt")
    moved = spec.fit(traps.assign(age=traps["age"] * unit + origin)).tidy()
    assert_allclose(moved["statistic"][-2:], spec.fit(traps).tidy()["statistic"][-2:], rtol=1e-8)


def test_splitting_follow_up_changes_nothing(traps):
    long = traps[traps["t"] > 3]
    pieces = [
        traps[traps["t"] <= 3].assign(entry=0),
        long.assign(entry=0, t=3, e=0),
        long.assign(entry=3),
    ]
    split = cs.cox("Surv(entry, t, e) ~ age + trt + strata(stage)").fit(pd.concat(pieces))
    whole = cs.cox("Surv(t, e) ~ age + trt + strata(stage)").fit(traps)
    assert_allclose(split.tidy()["statistic"], whole.tidy()["statistic"], rtol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_equals_a_count_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    entry, length, risk, strata, event = (rng.integers(k, size=80) for k in (4, 9, 6, 3, 2))
    time, weights = entry + length + 1.0, rng.uniform(0.5, 2, 80)
    outlives = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = event[:, None] * outlives * (entry < time[:, None]) * (strata == strata[:, None])
    pairs = pairs * weights * weights[:, None]
    expected = (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()
    sets = RiskSets(time, event, entry, strata, weights)
    assert concordance(risk, sets, weights).estimate == pytest.approx(expected)


def test_a_subsample_cuts_just_the_arrays_that_have_a_value_a_row():
    @dataclasses.dataclass(frozen=True)
    class Own(Likelihood):
        x: np.ndarray
        counts: np.ndarray
        knots: np.ndarray
        sums = None

    counts = np.arange(20).reshape(10, 2)
    taken = Own(np.ones((10, 1)), counts, np.arange(3)).take(np.array([1, 7]))
    assert_array_equal(taken.counts, counts[[1, 7]])
    assert_array_equal(taken.knots, np.arange(3))


def test_a_share_may_be_in_single_precision():
    fit = cs.logistic("death ~ age", confidence=np.float32(0.9)).fit(cs.datasets.inpatients(120))
    assert "90% CI" in str(fit.table())
