"""Logistic, Cox and Kaplan-Meier analyses against tests/reference/regression.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.formula.splines import place_knots

R = json.loads((Path(__file__).parents[1] / "reference" / "regression.json").read_text())
LIMITS = ["survival", "conf_low", "conf_high"]


@pytest.fixture
def cohort(traps):
    u = traps["t"] + traps["bmi"] / 100 + traps["age"] / 10000
    return cs.Cohort(traps.assign(u=u, v=u + np.arange(1, 121) / 1e6))


def agrees(ours, theirs):
    """To six digits. A coefficient that is exactly zero comes out as rounding error in both."""
    assert_allclose(np.asarray(ours, float), np.array(theirs, float), rtol=1e-6, atol=1e-14)


def agrees_in_coefficients(fit, expected):
    table = fit.tidy()
    agrees(table["estimate"], expected["estimate"])
    agrees(table["std_error"], expected["std_error"])
    agrees(fit.aic, expected["aic"])
    assert fit.n == expected["n"]


@pytest.mark.parametrize("formula", R["logistic"])
@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_logistic(cohort, formula):
    fit = cs.logistic(formula).fit(cohort)
    agrees_in_coefficients(fit, R["logistic"][formula])
    names = [name.replace("TRUE", "Yes") for name in R["logistic"][formula]["term"]]
    if "1e7" not in formula and "/ sd" not in formula:  # R respaces and respells these
        assert list(fit.tidy()["term"]) == names


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("formula", R["cox"]["efron"])
@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_cox(cohort, formula, ties):
    fit, expected = cs.cox(formula, ties=ties).fit(cohort), R["cox"][ties][formula]
    agrees_in_coefficients(fit, expected)
    agrees(fit.concordance().tidy().loc[0, ["estimate", "std_error"]], expected["concordance"])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("formula", R["cox_checks"]["efron"])
def test_cox_checks_and_survival(cohort, formula, ties):
    fit, expected = cs.cox(formula, ties=ties).fit(cohort), R["cox_checks"][ties][formula]
    for transform, statistics in expected["zph"].items():
        agrees(fit.proportional_hazards(transform).tidy()["statistic"], statistics)
    patients, curves = cohort.frame.head(3), np.array(expected["survival"], float)
    agrees(fit.survival(patients, [0.5, 2, 2.5]).tidy()[LIMITS], curves.reshape(-1, 3))
    agrees(fit.predict(patients, time=2.5), 1 - curves[:, 2, 0])
    agrees(fit.predict_interval(patients, time=2.5), 1 - curves[:, 2, [0, 2, 1]])
    beta = fit.model.maximum.beta
    ((_, _, residuals),) = fit.model.likelihood().schoenfeld(beta, np.eye(len(beta))).each(tuple)
    assert_allclose(np.sort(residuals[:, 0]), expected["schoenfeld"], rtol=1e-6, atol=1e-12)


def test_profile_intervals(cohort):
    fit = cs.logistic("y ~ age + trt + stage", intervals="profile").fit(cohort)
    agrees(fit.tidy()[["conf_low", "conf_high"]], R["profile"])


def test_prediction_intervals(cohort):
    fit = cs.logistic("y ~ age + trt + stage").fit(cohort)
    agrees(fit.predict_interval(cohort.frame.iloc[[0, 1, 2, 49]]), R["prediction"])


@pytest.mark.parametrize(
    ("case", "spec"),
    [
        ("logistic", cs.logistic("y ~ age + trt + stage")),
        ("cox", cs.cox("Surv(t, e) ~ age + trt + stage")),
        ("interaction", cs.logistic("y ~ age * stage")),
    ],
)
def test_term_tests(cohort, case, spec):
    agrees(spec.fit(cohort).term_tests().tidy()["statistic"], R["term_tests"][case])


def test_nested_models(cohort):
    fits = (cs.logistic(f).fit(cohort) for f in ("y ~ rcs(age, c(45, 60, 75))", "y ~ age"))
    test = cs.likelihood_ratio(*fits).tidy()
    agrees(test.loc[0, ["statistic", "df"]], [R["term_tests"]["spline"], 1])


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_separation_leaves_the_other_estimates_at_their_limit(cohort):
    table = cs.logistic("y ~ age + rare").fit(cohort).tidy()
    agrees(table.loc[:1, ["estimate", "std_error"]], R["separated"])


@pytest.mark.parametrize("band", ["log", "log-log", "plain"])
@pytest.mark.parametrize("formula", R["curves"])
def test_kaplan_meier(cohort, formula, band):
    curves, expected = cs.kaplan_meier(formula, band=band).fit(cohort), R["curves"][formula][band]
    table = curves.tidy(times=[1.5, 2, 4, 6])
    agrees(table[LIMITS], expected["survival"])
    agrees(table["at_risk"], expected["at_risk"])
    agrees(curves.medians().tidy()[["median", "conf_low", "conf_high"]], expected["medians"])


@pytest.mark.parametrize("formula", R["logrank"])
def test_logrank(cohort, formula):
    agrees(
        cs.kaplan_meier(formula).fit(cohort).logrank().tidy()["statistic"], [R["logrank"][formula]]
    )


def test_follow_up(cohort):
    table = cs.kaplan_meier("Surv(u, e) ~ 1").fit(cohort).follow_up().tidy()
    agrees(table.loc[0, ["median", "lower_quartile"]], R["follow_up"])


def test_knots_with_piled_values():
    piles = [
        np.r_[[0] * 30, 1:171],
        np.r_[1:61, [61] * 9],
        np.r_[[0] * 9, 1:51, [99] * 9],
        np.tile(np.r_[1:7], 20),
        np.r_[[0] * 190, [1] * 12, 2:10],
        np.sqrt(np.r_[1:501]),
    ]
    for values, case in zip([pile for pile in piles for _ in range(3)], R["knots"], strict=True):
        if case["knots"]:
            agrees(place_knots(values.astype(float), case["count"], "x"), case["knots"])
        else:
            with pytest.raises(cs.DataError, match="too few distinct"):
                place_knots(values.astype(float), case["count"], "x")
