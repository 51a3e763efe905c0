"""Interval-censored, spline and generalised gamma models, which need the lifelines extra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.engine.survival_distributions import GeneralisedGamma

pytest.importorskip("lifelines")

BETWEEN = 'Surv(left, right, type = "interval2")'
NUMBERS = ["estimate", "std_error"]
FLEXIBLE = {
    "gengamma": cs.parametric("Surv(days, e) ~ age + trt", "gengamma"),
    "spline": cs.royston_parmar("Surv(days, e) ~ age + trt"),
    "late": cs.royston_parmar("Surv(entry, days, e) ~ age + trt", df=2),
    "interval_spline": cs.royston_parmar(f"{BETWEEN} ~ age + trt", knots=[1, 5, 15]),
}


@pytest.fixture
def visits(traps):
    i = np.arange(1, len(traps) + 1)
    days, event, missed = traps["t"] + i % 7 / 7, traps["e"] == 1, i % 5 > 0
    left = np.where(event & missed, 3 * np.floor(days / 3), days)
    right = np.where(event, np.where(missed, left + 3, days), np.nan)
    return traps.assign(days=days, left=left, right=right)


@pytest.mark.parametrize("distribution", ["weibull", "lognormal"])
def test_intervals_as_in_survreg(distribution, visits, from_r):
    r, spec = (
        from_r("lifetimes")[distribution],
        cs.parametric(f"{BETWEEN} ~ age + trt + stage", distribution),
    )
    for data in (visits, visits.replace({"left": {0: np.nan}, "right": {np.nan: np.inf}})):
        fit = spec.fit(data)
        assert_allclose(fit.tidy()[NUMBERS], r["table"], rtol=1e-6)
        assert fit.aic == pytest.approx(12 - 2 * r["loglik"])
        assert (fit.n, fit.events) == (len(visits), visits["e"].sum())


def test_weights_and_clusters_as_in_survreg(visits, from_r):
    fit = cs.parametric(f"{BETWEEN} ~ age + trt + stage", weights="w", cluster="site").fit(visits)
    assert_allclose(fit.tidy()[NUMBERS], from_r("lifetimes")["clustered"], rtol=1e-6)


@pytest.mark.parametrize("name", FLEXIBLE)
def test_as_in_flexsurv(name, visits, from_r):
    r, fit = from_r("lifetimes")[name], FLEXIBLE[name].fit(visits)
    assert_allclose(fit.tidy()[NUMBERS], r["table"], rtol=2e-6)
    assert fit.aic == pytest.approx(2 * len(r["table"]) - 2 * r["loglik"])
    assert_allclose(fit.predict(visits[:2], time=5), r["risk"], rtol=1e-6)


@pytest.mark.parametrize("name", FLEXIBLE)
def test_an_aliased_column_changes_nothing(name, visits):
    fit = FLEXIBLE[name].fit(visits)
    model = fit.model
    with pytest.warns(cs.CovstatsWarning, match="Left out as constant"):
        more = cs.regression(f"{model.analysis.formula} + I(2 * age)", model.family).fit(visits)
    assert_allclose(more.tidy()[NUMBERS].dropna(), fit.tidy()[NUMBERS], rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_the_unit_of_time_changes_no_ratio(unit, visits):
    for name in ("gengamma", "spline"):
        found = (FLEXIBLE[name].fit(visits.assign(days=visits["days"] * k)) for k in (1, unit))
        assert_allclose(*(fit.tidy()[NUMBERS][1:] for fit in found), rtol=1e-5)


def test_the_generalised_gamma_is_smooth_through_the_lognormal():
    """To first order in Q, the log density of z falls by Q z^3 / 6."""
    z, gamma = np.linspace(-2, 2, 5), GeneralisedGamma()

    def log_density(shape):
        given = np.zeros(5), np.array([0, shape])
        return gamma.log_hazard(np.exp(z))(*given) - gamma.cumulative_hazard(np.exp(z))(*given)

    for shape in (1e-8, 1e-4, 4e-3):
        slope = (log_density(shape) - log_density(-shape)) / (2 * shape)
        assert_allclose(slope, -(z**3) / 6, atol=1e-5)


def test_one_degree_of_freedom_is_the_weibull_model(visits):
    spline = cs.royston_parmar("Surv(days, e) ~ age + trt", df=1).fit(visits)
    weibull = cs.parametric("Surv(days, e) ~ age + trt").fit(visits)
    assert_allclose(*(fit.predict(visits, time=6) for fit in (spline, weibull)), rtol=1e-6)


def test_the_written_rule_gives_the_risk(visits):
    fit = FLEXIBLE["spline"].fit(visits)
    (case,) = fit.equation(5).written.cases
    linear = fit.tidy()["estimate"][:3] @ np.c_[np.ones(len(visits)), visits[["age", "trt"]]].T
    assert_allclose(-np.expm1(-np.exp(case.value + linear)), fit.predict(visits, time=5))


def test_a_knot_at_an_outlying_time_is_not_saved(visits, tmp_path):
    visits.loc[visits["e"].idxmax(), "days"] = 5000
    with pytest.raises(cs.FileError, match="your own knots"):
        FLEXIBLE["spline"].fit(visits).save(tmp_path / "model.covstats")
    own = cs.royston_parmar("Surv(days, e) ~ age", knots=[1, 5, 20]).fit(visits)
    loaded = cs.load(own.save(tmp_path / "model.covstats"))
    pd.testing.assert_series_equal(*(fit.predict(visits, time=5) for fit in (loaded, own)))


def test_a_report_names_the_model_and_the_library(visits):
    text = " ".join(str(cs.Report("A").add(FLEXIBLE["interval_spline"].fit(visits))).split())
    assert "Royston-Parmar model [1], for interval-censored times" in text
    assert "lifelines" in text


def doubly_robust(outcome_model, rows):
    return cs.propensity("trt ~ age").fit(rows).doubly_robust(outcome_model, time=5)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda d: cs.cox(f"{BETWEEN} ~ age").fit(d), "cs.parametric and"),
        (lambda d: cs.kaplan_meier(f"{BETWEEN} ~ trt").fit(d), "cs.parametric and"),
        (lambda d: cs.rates(f"{BETWEEN} ~ trt", d), "cs.parametric and"),
        (lambda d: cs.model(f"{BETWEEN} ~ age", "survival_forest").fit(d), "cs.parametric and"),
        (lambda d: cs.parametric(f"{BETWEEN} ~ age").select("screen").fit(d), "use select"),
        (lambda d: cs.parametric(f"{BETWEEN} ~ age + trt").select("auc").fit(d), "use select"),
        (lambda d: doubly_robust(cs.parametric(f"{BETWEEN} ~ age"), d), "an interval"),
        (lambda d: cs.parametric(f"{BETWEEN} ~ right").fit(d), "not known while"),
        (lambda d: cs.parametric(f"{BETWEEN} ~ age").fit(d.assign(left=99)), "Correct or exclude"),
        (lambda d: cs.parametric('Surv(left, type = "interval2") ~ age').fit(d), "Write Surv"),
        (lambda d: cs.royston_parmar("Surv(t, e) ~ age", knots=[5, 2]), "rising times"),
        (lambda d: cs.royston_parmar("Surv(pmin(t, 2), e) ~ age").fit(d), "too few distinct"),
    ],
)
def test_refusals(call, reason, visits):
    with pytest.raises(cs.CovstatsError, match=reason):
        call(visits)
