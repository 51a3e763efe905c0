"""Robust curves, restricted means, competing risks, frailty and parametric models against R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs

R = json.loads((Path(__file__).parents[1] / "reference" / "survival.json").read_text())
TIMES = [1.5, 2, 4, 6]
ESTIMATES = ["estimate", "std_error"]


@pytest.fixture
def frame(traps):
    """With the columns that tests/reference/survival.R adds."""
    return traps.assign(
        u=traps["t"] + traps["bmi"] / 100 + traps["age"] / 10000,
        z=traps["t"] - 1,
        p=traps["w"] / 3 + traps["bmi"] / 100,
        s=traps["t"] * (1 + traps["site"] % 3),
    )


def specified(model, case, **options):
    formula, weights, cluster = (None if x in ("one", "row") else x for x in case.split(" | "))
    return model(formula, weights=weights, cluster=cluster, **options)


def agrees(ours, theirs):
    assert_allclose(np.asarray(ours, float), np.array(theirs, float), rtol=1e-6)


@pytest.mark.parametrize("case", R["robust"])
@pytest.mark.usefixtures("plain_sandwich")
def test_robust_curves(frame, case):
    curves = specified(cs.kaplan_meier, case).fit(frame)
    agrees(curves.tidy(TIMES)[["survival", "conf_low", "conf_high"]], R["robust"][case]["survival"])
    agrees(curves.logrank().tidy()["statistic"], [R["robust"][case]["logrank"]])


@pytest.mark.usefixtures("plain_sandwich")
def test_robust_logrank_within_strata(frame):
    curves = cs.kaplan_meier("Surv(t, e) ~ stage + strata(trt)", weights="p").fit(frame)
    agrees(curves.logrank().tidy()["statistic"], [R["stratified_logrank"]])


@pytest.mark.parametrize("formula", R["means"])
def test_restricted_means(frame, formula):
    table = cs.kaplan_meier(formula).fit(frame).restricted_mean(5.5).tidy()
    agrees(table.loc[table["measure"] == "mean", ESTIMATES], R["means"][formula])


@pytest.mark.usefixtures("plain_sandwich")
def test_restricted_means_with_clusters_that_span_groups(frame):
    curves = cs.kaplan_meier("Surv(t, e) ~ trt", weights="p", cluster="site").fit(frame)
    table, expected = curves.restricted_mean(5.5).tidy(), R["robust_means"]
    first, second = expected["mean"]
    agrees(table["estimate"], [first, second, second - first, second / first])
    agrees(table["std_error"][:3], [*expected["std_error"], expected["difference_error"]])


@pytest.mark.parametrize("case", R["incidence"])
@pytest.mark.usefixtures("plain_sandwich")
def test_cumulative_incidence(frame, case):
    table = specified(cs.competing_risks, case).fit(frame).tidy(TIMES)
    expected = np.array(R["incidence"][case], float)[:, [0, 2, 3]]
    expected[expected[:, 0] == 0] = 0  # R has no limits before a cause's first event
    agrees(table[["incidence", "conf_low", "conf_high"]], expected)


@pytest.mark.parametrize("formula", R["gray"])
def test_gray(frame, formula):
    agrees(cs.competing_risks(formula).fit(frame).gray().tidy()["statistic"], R["gray"][formula])


def test_cause_specific_cox(frame):
    fit = cs.cox("Surv(t, cause == 1) ~ age + trt").fit(frame)
    agrees(fit.tidy()[ESTIMATES], R["cause_specific"])


@pytest.mark.parametrize("cause", [1, 2])
@pytest.mark.parametrize("case", R["fine_gray"])
def test_fine_gray(frame, case, cause):
    fit = cs.fine_gray(f"Surv({case[0]}, cause){case[1:]}", cause=cause).fit(frame)
    expected = R["fine_gray"][case][cause - 1]
    agrees(fit.tidy()[ESTIMATES], expected["coefficients"])
    agrees(fit.predict(frame, time=4).dropna()[:3], expected["risk"])


@pytest.mark.parametrize("formula", R["frailty"])
def test_frailty(frame, formula):
    fit, expected = cs.cox(formula, frailty="site").fit(frame), R["frailty"][formula]
    agrees(fit.tidy()[ESTIMATES], expected["coefficients"])
    agrees(fit.sites().tidy()[ESTIMATES], expected["sites"])
    agrees(fit.variance, expected["variance"])


@pytest.mark.parametrize("formula", R["frailty"])
def test_frailty_is_near_the_sparse_approximation(frame, formula):
    table = cs.cox(formula, frailty="site").fit(frame).tidy()
    assert_allclose(table["estimate"], R["frailty"][formula]["sparse"], rtol=0.01)


def test_the_published_brazilian_hazard_ratios(real_data):
    published = pd.read_csv(real_data / "brazil" / "fixed_effects.csv")
    frame = pd.read_csv(real_data / "brazil" / "data_for_cox_regression_in_hospital_mortality.csv")
    formula = f"Surv(Days_hospital_to_outcome, is_dead) ~ {' + '.join(published['effect'])}"
    table = cs.cox(formula, frailty="SG_UF_NOT").fit(frame).tidy()
    assert len(table) == 17
    assert_allclose(table["estimate"], published["log_hr"], rtol=0, atol=0.002)


@pytest.mark.parametrize("distribution", ["weibull", "lognormal"])
@pytest.mark.parametrize("case", R["parametric"]["weibull"])
@pytest.mark.usefixtures("plain_sandwich")
def test_parametric(frame, case, distribution):
    fit = specified(cs.parametric, case, distribution=distribution).fit(frame)
    expected = R["parametric"][distribution][case]
    agrees(fit.tidy()[ESTIMATES], expected["coefficients"])
    agrees(fit.predict(frame[:3], time=4), expected["risk"])
    if not fit.robust:
        agrees(fit.loglik, expected["loglik"])
