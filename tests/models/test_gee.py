"""Generalised estimating equations against tests/reference/families.R, and dense algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covstats as cs
from covstats.engine.estimating_equations import Autoregressive, Exchangeable
from covstats.engine.matrix import DesignMatrix

PAIR, NUMBERS = ["estimate", "std_error"], ["estimate", "std_error", "conf_low", "conf_high"]
RIGHT = "trt + age + stage"
FORMULAS = {
    "logistic": f"event ~ {RIGHT}",
    "risk_ratio": f"event ~ {RIGHT}",
    "poisson": f"count ~ {RIGHT} + offset(log(years))",
    "linear": f"score ~ {RIGHT}",
}
STRUCTURES = {
    "exchangeable": {"cluster": "id", "correlation": "exchangeable"},
    "ar1": {"cluster": "id", "correlation": "ar1", "order": "visit"},
}
EXCHANGEABLE, AR1 = STRUCTURES.values()


@pytest.fixture
def visits(from_r):
    """Patients miss visits, and their rows are in no order."""
    return pd.DataFrame(from_r("families")["data"]).sample(frac=1, random_state=1)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("call", [*FORMULAS, "weights"])
def test_against_geeglm(call, structure, visits, from_r):
    expected, options = from_r("families")["gee"][structure][call], STRUCTURES[structure]
    if call == "weights":
        call, options = "logistic", options | {"weights": "w"}
    fit = getattr(cs, call)(FORMULAS[call], **options).fit(visits)
    assert_allclose(fit.correlation, expected["correlation"], 1e-6)
    assert_allclose(fit.tidy()[PAIR], expected["pair"], 1e-6, 1e-7)
    assert f"correlation was {expected['correlation']:.2f}" in " ".join(fit.table().notes)


def test_an_effect_follows_the_estimating_equations(visits, from_r):
    found = cs.logistic(FORMULAS["logistic"], **EXCHANGEABLE).fit(visits).standardise("trt").tidy()
    difference = found.query("measure == 'difference'")[PAIR]
    assert_allclose(difference, [from_r("families")["gee"]["difference"]], 1e-6)


def test_uneven_times_give_generalised_least_squares(visits):
    days = 30 * visits["visit"] + np.random.default_rng(1).integers(20, size=len(visits))
    frame = visits.assign(visit=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    fit = cs.linear("score ~ trt + age", **AR1).fit(frame)
    apart = np.abs(np.subtract.outer(*[days.to_numpy()] * 2)) / fit.model.maximum.gap
    same = np.equal.outer(*[frame["id"].to_numpy()] * 2)
    x = np.c_[np.ones(len(frame)), frame[["trt", "age"]]]
    weighted = np.linalg.solve(same * fit.correlation**apart, x).T
    expected = np.linalg.solve(weighted @ x, weighted @ frame["score"])
    assert_allclose(fit.tidy()["estimate"], expected, 1e-7)
    assert 0.3 < fit.correlation < 0.9


def test_ordered_categories_and_a_declared_id_serve(visits):
    names = ["screening", "baseline", "week 2", "month 1", "month 6", "end"]
    named = visits.assign(visit=pd.Categorical.from_codes(visits["visit"] - 1, names, ordered=True))
    found = cs.linear("score ~ trt", correlation="ar1", order="visit")
    expected = cs.linear("score ~ trt", **AR1).fit(visits)
    assert_allclose(found.fit(cs.Cohort(named, id="id")).tidy()[NUMBERS], expected.tidy()[NUMBERS])


def test_within_clusters_a_dominant_one_leaves_satterthwaites_degrees_of_freedom():
    sizes = np.array([60] + [6] * 20)
    site, y = np.arange(21).repeat(sizes), np.random.default_rng(0).normal(size=180)
    frame = pd.DataFrame({"site": site, "x": np.arange(180) % 2, "y": y})
    fit = cs.linear("y ~ x", cluster="site", correlation="exchangeable").fit(frame)
    shares = sizes / 180
    residuals = np.diag(shares) - np.outer(shares, shares)  # the covariance of the clusters' scores
    row, shown = fit.tidy().iloc[1], np.trace(residuals)
    critical = stats.t.ppf(0.975, shown**2 / (residuals**2).sum())
    assert_allclose(row["conf_high"] - row["estimate"], critical * row["std_error"] / shown**0.5)


def test_few_equal_clusters_give_the_t_test_of_their_means():
    from scipy import stats

    random, site = np.random.default_rng(1), np.arange(8).repeat(10)
    y = random.normal(size=8)[site] + random.normal(size=80)
    frame = pd.DataFrame({"y": y, "trt": site % 2, "id": site})
    means = y.reshape(8, 10).mean(axis=1)
    found = cs.linear("y ~ trt", **EXCHANGEABLE).fit(frame).tidy()["p_value"][1]
    assert_allclose(found, stats.ttest_ind(means[::2], means[1::2]).pvalue, 1e-6)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("empty", ["A", "B"])
def test_a_level_without_events_spoils_nothing_else(empty, structure, visits):
    frame = visits.assign(stage=visits["id"].mod(3).map(dict(enumerate("ABC"))), twin=visits["age"])
    frame["event"] *= frame["stage"] != empty
    spec = cs.logistic(f"event ~ {RIGHT} + twin", **STRUCTURES[structure])
    with pytest.warns(cs.CovstatsWarning, match="stage|twin"):
        found, expected = (spec.fit(d).tidy() for d in (frame, frame[frame["stage"] != empty]))
    assert_allclose(found[PAIR][1:3], expected[PAIR][1:3], 1e-4)
    assert np.isnan(found["estimate"][3])


def test_a_large_factor_and_a_far_value_lose_no_digits(visits, monkeypatch):
    frame = visits.assign(age=visits["age"].mask(visits.index == 0, 1e8), ward=visits["id"] % 40)
    spec = cs.linear("score ~ age + I(age + years) + factor(ward)", **EXCHANGEABLE)
    plain = cs.linear("score ~ age + years + factor(ward)", **EXCHANGEABLE)
    with pytest.warns(cs.CovstatsWarning, match="single patient or cluster"):
        found, expected = (own.fit(frame).tidy()["estimate"][2:] for own in (spec, plain))
    assert_allclose(found, expected, 1e-5)


def test_resamples_and_model_files_keep_the_structure(visits, tmp_path):
    spec = cs.logistic("event ~ trt + age", **AR1)
    assert np.isfinite(spec.validate(visits, bootstrap=5, metrics="auc").tidy()["estimate"]).all()
    fit = spec.fit(visits)
    loaded = cs.load(fit.save(tmp_path / "gee.covstats"))
    assert loaded.correlation == fit.correlation
    assert_allclose(loaded.specification.fit(visits).tidy()[NUMBERS], fit.tidy()[NUMBERS])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"correlation": "exchangeable"}, "within clusters"),
        ({"cluster": "id", "correlation": "ar1"}, "go together"),
        ({"cluster": "id", "order": "visit"}, "go together"),
        ({"cluster": "id", "correlation": "unstructured"}, "exchangeable"),
        (EXCHANGEABLE | {"weights": "years"}, "differ within a cluster"),
        (EXCHANGEABLE | {"firth": True}, "firth"),
        (AR1 | {"order": "trt"}, "the same trt"),
        (AR1 | {"order": "stage"}, "no stated order"),
        (AR1 | {"order": "ifelse(visit > 5, NA, visit)"}, "is missing in"),
    ],
)
def test_refusals(options, reason, visits):
    with pytest.raises(cs.CovstatsError, match=reason):
        cs.logistic("event ~ age", **options).fit(visits)


@pytest.mark.parametrize("correlation", [-0.1, 0, 0.8])
@pytest.mark.parametrize("ordered", [False, True])
def test_whitening_and_its_bound_agree_with_the_dense_inverse(ordered, correlation):
    rng = np.random.default_rng(1)
    clusters, times = rng.permutation(24) % 4, rng.permutation(24).astype(float)
    structure = Autoregressive(clusters, times) if ordered else Exchangeable(clusters)
    powers = abs(times - times[:, None]) / structure.gap if ordered else 1 - np.eye(24)
    inverse = np.linalg.inv((clusters == clusters[:, None]) * correlation**powers)
    x = DesignMatrix(rng.normal(size=(24, 2))).with_factor(np.arange(24) % 3, 3)
    roots = rng.uniform(1, 2, 24)
    whitened = structure.whitened(x, roots, correlation).whole(np.ones(24)).dense()
    scaled = x.scaled(roots).dense()
    assert_allclose(whitened.T @ whitened, scaled.T @ inverse @ scaled, atol=1e-10)
    assert_allclose(structure.solve(roots, correlation), inverse @ roots)
    bound = np.eye(24) * structure.most_precision(correlation)
    assert np.linalg.eigvalsh(bound - inverse).min() > -1e-12
