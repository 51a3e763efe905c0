"""Factors kept as codes or bytes give the answers of their indicator columns as floats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covstats as cs
from covstats.engine import blocks
from covstats.engine.matrix import BYTES, DesignMatrix
from covstats.engine.partial_likelihood import PartialLikelihood
from covstats.engine.subdistribution import SubdistributionLikelihood
from covstats.formula import rows
from covstats.formula.model_data import model_data
from covstats.formula.terms import parse_formula
from covstats.procedures import pipeline


def patients(seed, n=500):
    """Site s3 has most rows, s7 has no event, and regions are unions of sites."""
    rng = np.random.default_rng(seed)
    site = np.where(rng.random(n) < 0.6, 3, rng.integers(8, size=n))
    frame = pd.DataFrame({"x": rng.normal(5, 1, n), "z": rng.integers(2, size=n)})
    frame["site"], frame["region"] = [f"s{k}" for k in site], [f"r{k // 4}" for k in site]
    frame["ward"] = rng.choice(list("abcd"), n)
    eta = (frame["x"] - 5) / 2 - frame["z"] / 2 + site / 5 - 0.6
    frame["y"] = (rng.random(n) < 1 / (1 + np.exp(-eta))) & (site != 7)
    frame["t"] = np.ceil(20 * rng.exponential(np.exp(-eta)))
    frame["entry"] = np.floor(frame["t"] * rng.random(n) / 2)
    frame["cause"] = np.where(frame["y"], 1, 2 * rng.integers(2, size=n))
    frame["grade"] = np.digitize(eta + rng.logistic(size=n), [-1, 0, 1])
    frame["w"], frame["family"] = rng.uniform(0.5, 2, n), rng.integers(60, size=n)
    frame["set"] = np.arange(n) // 5
    frame.loc[::50, "ward"] = None
    return frame


@pytest.fixture
def code_factors(monkeypatch):
    def switch_on():
        monkeypatch.setattr(rows, "BLOCK_ROWS", 0)
        monkeypatch.setattr(rows, "_CODED_CELLS", 2)
        monkeypatch.setattr(rows, "_CODED_SIZE", 0)

    return switch_on


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "terms", ["site + x", "x + site + z + ward", "site * ward + x:ward", "rcs(x, 3):site - 1"]
)
def test_a_coded_matrix_multiplies_as_its_dense_columns_do(code_factors, terms, seed):
    code_factors()
    cohort, rng = cs.Cohort(patients(seed)), np.random.default_rng(seed)
    data = model_data(parse_formula(f"y ~ {terms}", cohort), cohort)
    x, centres = data.centre()
    dense = data.matrix() - centres
    assert x.coded_width
    assert_array_equal(x.dense(), dense)

    codes = rng.integers(5, size=len(x))
    x, dense = x.with_factor(codes, 5), np.hstack([dense, np.eye(5)[codes]])
    (n, width), w = x.shape, rng.random(len(x))
    square, tall = rng.normal(size=(width, width)), rng.normal(size=(3, n))
    picked, kept = rng.integers(n, size=40), rng.random(width) < 0.6
    pairs = [
        (x @ square[0], dense @ square[0]),
        (x @ square, dense @ square),
        (w @ x, w @ dense),
        (tall @ x, tall @ dense),
        (x[picked].dense(), dense[picked]),
        (x[w > 0.5].dense(), dense[w > 0.5]),
        (x[5:90:2].dense(), dense[5:90:2]),
        (x.among(kept).dense(), dense[:, kept]),
        (x.extremes(), (dense.min(axis=0), dense.max(axis=0))),
        ([x.column(j) for j in range(width)], dense.T),
        (blocks.gram(x, w), dense.T * w @ dense),
        (blocks.linear_predictor(x, square[0], w), dense @ square[0] + w),
        (blocks.quadratic_form(x, square @ square.T), ((dense @ square) ** 2).sum(axis=1)),
        (blocks.group_totals(x, codes, w).dense(), np.eye(5)[codes].T * w @ dense),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    "terms", ["z", "z + site + x + ward", "x + z:site + z:x + I(1 - z) - 1", "ordered(ward) + z"]
)
def test_a_matrix_of_bytes_multiplies_as_its_floats_do(monkeypatch, terms):
    monkeypatch.setattr(rows, "BLOCK_ROWS", 0)
    cohort, rng = cs.Cohort(patients(0)), np.random.default_rng(0)
    data = model_data(parse_formula(f"y ~ {terms}", cohort), cohort)
    centres = data.centre()[1]
    dense, (n, width) = data.matrix() - centres, (data.n, data.design.width)
    beta, w, codes = rng.normal(size=width), rng.random(n), rng.integers(5, size=n)
    kept, picked = np.arange(width) != 1, rng.integers(n, size=40)
    pairs = [
        (lambda x: x.dense(), dense),
        (lambda x: x @ beta, dense @ beta),
        (lambda x: w @ x, w @ dense),
        (lambda x: x[picked].dense(), dense[picked]),
        (lambda x: x.among(kept).dense(), dense[:, kept]),
        (lambda x: x.extremes(), (dense.min(axis=0), dense.max(axis=0))),
        (lambda x: [x.column(j) for j in range(width)], dense.T),
        (lambda x: x.with_columns(dense).dense(), np.hstack([dense, dense])),
        (lambda x: x.centred(beta).dense(), dense - beta),
        (lambda x: blocks.gram(x, w), dense.T * w @ dense),
        (lambda x: blocks.group_totals(x, codes, w).dense(), np.eye(5)[codes].T * w @ dense),
    ]
    for found, expected in pairs:
        x = data.centred(centres)  # afresh, since a product leaves it as floats
        assert any(panel.dtype == BYTES for panel in x.panels)
        assert_allclose(found(x), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Some values lie far outside")
def test_new_rows_may_hold_any_number_where_the_fit_saw_only_0_and_1(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ROWS", 0)
    fit = cs.linear("t ~ z").fit(patients(0))
    intercept, slope = fit.tidy()["estimate"]
    for z in ([0.5, 1], [300, 0]):
        assert_allclose(fit.predict(pd.DataFrame({"z": z})), intercept + slope * np.array(z))


TERMS = "x + site + z + region + x:ward"
SPECIFICATIONS = {
    "logistic": cs.logistic(f"y ~ {TERMS}"),
    "weighted": cs.logistic(f"y ~ {TERMS}", weights="w"),
    "clustered": cs.logistic(f"y ~ {TERMS}", cluster="family"),
    "firth": cs.logistic("y ~ x + site", firth=True, intervals="wald"),
    "linear": cs.linear(f"t ~ {TERMS}"),
    "poisson": cs.poisson(f"y ~ {TERMS} + offset(log(t))"),
    "ordinal": cs.ordinal(f"grade ~ {TERMS}", cluster="family"),
    "weibull": cs.parametric(f"Surv(t, y) ~ {TERMS}", weights="w"),
    "matched": cs.conditional_logistic(f"y ~ {TERMS} + strata(set)"),
    "cox": cs.cox(f"Surv(entry, t, y) ~ {TERMS}"),
    "cox weighted": cs.cox("Surv(entry, t, y) ~ x + site + strata(ward)", weights="w"),
    "cox clustered": cs.cox(f"Surv(entry, t, y) ~ {TERMS}", cluster="family"),
    "cox firth": cs.cox("Surv(t, y) ~ x + site", firth=True, intervals="wald"),
    "frailty": cs.cox("Surv(t, y) ~ x + ward", frailty="site"),
    "fine-gray": cs.fine_gray(f"Surv(t, cause) ~ {TERMS}", cause=1),
    "lasso": cs.lasso("y ~ x + site + ward", folds=3),
    "cox lasso": cs.lasso("Surv(t, y) ~ x + site + ward", folds=3),
    "cox without separation": cs.cox("Surv(entry, t, cause > 0) ~ x + site", cluster="family"),
    "cox weighted without separation": cs.cox("Surv(entry, t, cause > 0) ~ x + site", weights="w"),
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(SPECIFICATIONS)))
@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_every_model_has_the_same_estimates_and_marks(code_factors, name, seed):
    cohort = cs.Cohort(patients(seed))
    dense = SPECIFICATIONS[name].fit(cohort).tidy()
    code_factors()
    coded = SPECIFICATIONS[name].fit(cohort).tidy()
    assert dense["estimate"].notna().sum() > 2
    pd.testing.assert_frame_equal(coded, dense, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ["cox", "fine-gray"])
def test_a_rows_influence_on_the_baseline_is_its_derivative_in_the_weight(kind):
    rng, n = np.random.default_rng(1), 60 if kind == "cox" else 1_500
    x, beta, weights = rng.normal(size=(n, 2)), np.array([0.5, -0.3]), rng.uniform(0.5, 2, n)
    time, cause = rng.exponential(size=n), rng.integers(3, size=n)
    strata = np.arange(n) % 2 if kind == "cox" else np.zeros(n, int)

    def model(weights):
        rows = {"x": x, "time": time, "event": 1.0 * (cause == 1), "weights": weights}
        if kind == "cox":
            return PartialLikelihood(**rows, entry=time / 3, strata=strata, efron=False)
        return SubdistributionLikelihood(**rows, efron=False, competing=cause == 2)

    def hazard(row, change):
        found = model(weights * np.exp(change * (np.arange(n) == row))).baseline(beta)
        return found.hazard[(found.stratum == strata[row]) & (found.time <= 1.5)][-1]

    slopes = np.array([(hazard(row, 1e-5) - hazard(row, -1e-5)) / 2e-5 for row in range(60)])
    influence = model(weights).baseline_influence(beta)(1.5)[:60]
    # Fine and Gray expand the censoring curve as exp(-hazard), which is right to order 1 / n.
    assert_allclose(influence, slopes, atol=(1e-7 if kind == "cox" else 2e-3) * abs(slopes).max())


@pytest.mark.parametrize("unit", [1e-5, 1, 1e4])
@pytest.mark.parametrize("name", ["logistic", "poisson", "cox"])
def test_levels_without_events_are_marked_whatever_the_weights_unit(code_factors, name, unit):
    frame = patients(1)
    cohort = cs.Cohort(frame.assign(w=frame["w"] * unit, y=frame["y"] & (frame["site"] != "s5")))
    spec = getattr(cs, name)(f"{'Surv(t, y)' if name == 'cox' else 'y'} ~ x + site", weights="w")
    code_factors()
    table = pipeline.fit(spec.analysis, cohort).tidy()
    assert list(table["level"][table["estimate"].isna()]) == ["s5", "s7"]


@pytest.mark.parametrize("name", ["logistic", "cox"])
def test_robust_errors_survive_a_reference_level_without_events(code_factors, name):
    frame = patients(2)
    cohort = cs.Cohort(frame.assign(y=frame["y"] & (frame["site"] != "s0")))
    spec = getattr(cs, name)(f"{'Surv(t, y)' if name == 'cox' else 'y'} ~ x + site", weights="w")
    dense = pipeline.fit(spec.analysis, cohort).tidy()
    code_factors()
    pd.testing.assert_frame_equal(pipeline.fit(spec.analysis, cohort).tidy(), dense, rtol=1e-6)
    assert list(dense.dropna()["term"]) == ["x"]


@pytest.mark.parametrize("name", ["logistic", "cox"])
def test_partitions_keep_codes_too(code_factors, name):
    dask = pytest.importorskip("dask.dataframe")
    spec = getattr(cs, name)(f"{'Surv(t, y)' if name == 'cox' else 'y'} ~ {TERMS}")
    dense = pipeline.fit(spec.analysis, cs.Cohort(patients(3))).tidy()
    code_factors()
    parts = cs.Cohort(dask.from_pandas(patients(3), npartitions=2))
    pd.testing.assert_frame_equal(pipeline.fit(spec.analysis, parts).tidy(), dense, rtol=1e-6)


@pytest.mark.parametrize("size", [3, 400])
def test_compact_rows_keep_the_columns_that_they_use(size):
    rng = np.random.default_rng(1)
    x = DesignMatrix(rng.normal(size=(500, 2))).with_factor(rng.integers(-1, 200, 500), 200)
    x, rows = x.with_columns(rng.normal(size=(500, 1))), rng.permutation(500)[:size]
    (columns, found), whole = x.compact(rows), x.dense()[rows]
    assert sorted(columns) == [*np.flatnonzero(whole.any(axis=0))]
    assert (np.asarray(found) == whole[:, columns]).all()
