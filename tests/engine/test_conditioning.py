"""Rounding must not pass for aliasing, for separation, or for a failure to converge."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import covstats as cs
from covstats.engine.conditioning import Inverse
from covstats.engine.newton import maximise
from covstats.engine.partial_likelihood import PartialLikelihood
from covstats.engine.ranks import Intervals
from covstats.formula import splines
from covstats.procedures import pipeline


@pytest.fixture(scope="module")
def data():
    """As in tests/reference/conditioning.R."""
    row = np.arange(1, 1001)
    u = {k: row * np.sqrt(k) % 1 for k in (2, 3, 5, 7, 11, 13, 17)}
    age, b = (60 + 10 * special.ndtri(u[2])).round(1), special.ndtri(u[3])
    piles, eta = [u[5] < 0.2, u[5] < 0.43], (age - 60) / 20 + b / 2
    d = pd.DataFrame({"age": age, "b": b, "z": row % 2, "y": 1 * (u[11] < special.expit(eta))})
    for name, power in ("marker", 1), ("skewed", 2):
        d[name] = np.select(piles, [0.0999, 0.1], 0.1 + np.exp(power * special.ndtri(u[7])))
    d["count"] = stats.poisson.ppf(u[13], np.exp(eta - 1))
    d["t"] = np.ceil(-100 * np.log1p(-u[17]) / np.exp(eta))
    died, lived = (d.index == own.idxmax() for own in (d["y"], d["y"] + d["count"] == 0))
    d["with"], d["against"], d["b_with"] = (
        np.where(rows, 99999999, x) for rows, x in ((died, age), (lived, age), (died, b))
    )
    return d


@pytest.mark.parametrize(
    "formula",
    [
        *("y ~ rcs(marker, 4)", "y ~ rcs(skewed, 4) + z", "count ~ rcs(marker, 4)"),
        *("y ~ with + z", "y ~ against + z", "count ~ against + z"),
        "y ~ with * z",
    ],
)
def test_close_knots_and_far_values_have_finite_estimates(data, from_r, formula):
    r = {name: np.array(values) for name, values in from_r("conditioning")[formula].items()}
    fit = (cs.logistic if formula[0] == "y" else cs.poisson)(formula).fit(data)
    assert_allclose((fit.tidy()["estimate"] - r["estimate"]) / r["std_error"], 0, atol=1e-4)
    assert_allclose(fit.tidy()["std_error"], r["std_error"], rtol=1e-3)
    assert_allclose(fit.predict_interval(data[100:110])["conf_low"], r["conf_low"], rtol=1e-3)


def test_a_frailty_model_with_close_knots_equals_one_on_well_scaled_columns(data):
    knots = np.array([0.0999, 0.1, 0.6, 13])
    _, first, second = splines.basis(data["skewed"].to_numpy(), knots).T
    gap = second - first * (first @ second) / (first @ first)
    data = data.assign(site=data["age"] // 5, first=first, gap=gap)
    apart, close = (
        cs.cox(f"Surv(t, y) ~ {terms}", frailty="site").fit(data).tidy()
        for terms in ("skewed + first + gap", "rcs(skewed, c(0.0999, 0.1, 0.6, 13))")
    )
    assert_allclose(close["statistic"][[0, 2]], apart["statistic"][[0, 2]], rtol=1e-4)


def test_an_interval_that_rounding_has_spoilt_is_missing(data):
    fit = cs.logistic("y ~ rcs(skewed, 4)").fit(data)
    found = fit.predict_interval(pd.DataFrame({"skewed": [1, 500]}))
    assert found.notna().to_numpy().tolist() == [[True, True, True], [True, False, False]]


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("y ~ with + b_with"),
        cs.logistic("y ~ with + z", weights="age"),
        cs.ordinal("I(y + y * (z == 1 | with > 1000)) ~ with + b_with"),
        cs.cox("Surv(t, y) ~ youth + z"),
    ],
)
def test_a_far_value_that_is_fitted_perfectly_changes_nothing(data, spec):
    """R's fits stop short here, since they bound the linear predictor."""
    far = data.assign(youth=np.where(data["against"] > 1e6, 99999999, -data["age"]))
    near = far[far["youth" if "youth" in spec.formula else "with"] < 1e6]
    pd.testing.assert_frame_equal(spec.fit(far).tidy(), spec.fit(near).tidy())


@pytest.mark.parametrize("model", [cs.logistic, cs.cox])
@pytest.mark.parametrize(
    ("terms", "marked"),
    [
        ("against + b + I(against + b)", ["I(against + b)"]),
        ("age + b + single", ["single"]),
        ("against + spared", ["spared"]),
        ("b + I(against * spared)", ["I(against * spared)"]),
    ],
)
def test_true_aliasing_and_separation_are_still_marked(data, model, terms, marked):
    single = (data["age"] + data["b"]).astype("float32").astype(float)
    spared = 1 * ((data["y"] == 0) & ((data.index % 9 == 0) | (data["against"] > 1e6)))
    spec = model(f"{'y' if model is cs.logistic else 'Surv(t, y)'} ~ {terms}")
    table = pipeline.fit(spec.analysis, cs.Cohort(data.assign(single=single, spared=spared))).tidy()
    assert list(table["term"][table["estimate"].isna()]) == marked


@pytest.mark.parametrize("size", [1, 2, 16, 37])
def test_sums_over_intervals_keep_small_values_beside_large_ones(size):
    rng = np.random.default_rng(size)
    first, last = rng.integers(size + 1, size=50), rng.integers(size, size=50)
    covers = (first[:, None] <= np.arange(size)) & (np.arange(size) <= last[:, None])
    by_interval, by_position = (np.exp(rng.normal(0, 50, n)) for n in (50, size))
    intervals = Intervals(first, last, size)
    assert_allclose(intervals.covering(by_interval, slice(None)), by_interval @ covers, 1e-12)
    assert_allclose(intervals.within(by_position), covers @ by_position, 1e-12)


def test_late_entrants_of_vastly_greater_risk_do_not_swamp_earlier_risk_sets(data):
    """Two periods that share no risk set are strata, whatever is added to x in the later one."""
    late, x = data["z"].to_numpy(), data[["b"]].to_numpy()
    time, event = data["t"].to_numpy(), data["y"].to_numpy(float)
    stratified = maximise(PartialLikelihood(x, time, event, strata=late))
    found = maximise(
        PartialLikelihood(x + 200 * late[:, None], time + 1e5 * late, event, 1e5 * late)
    )
    assert_allclose(found.beta, stratified.beta, 1e-7)
    assert_allclose(found.covariance, stratified.covariance, 1e-7)


@pytest.mark.parametrize("factors", [1, 2])
def test_the_inverse_with_a_large_factor_is_the_plain_one(factors):
    rng = np.random.default_rng(factors)
    levels = [np.eye(120)[rng.permutation(1200) % 120, 1:] for _ in range(factors)]
    x = np.column_stack([np.ones(1200), *levels, rng.normal(5, 100, (1200, 3))])
    information, vector = x.T @ x, rng.normal(size=x.shape[1])
    free = ~np.isin(np.arange(len(vector)), [7, len(vector) - 1])
    expected = np.zeros_like(information)
    expected[np.ix_(free, free)] = np.linalg.inv(information[np.ix_(free, free)])
    inverse = Inverse(information, free, information.diagonal())
    assert len(inverse.levels) == (118 if factors == 1 else 0)
    np.testing.assert_allclose(inverse.matrix, expected, atol=1e-12)
    np.testing.assert_allclose(inverse @ vector, expected @ vector, atol=1e-11)
