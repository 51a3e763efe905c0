"""The effects that ordinal, parametric, Fine-Gray and pooled fits share with the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.api.fluent import Fit
from covstats.procedures.pooling import PooledRegression

TERMS = "age + stage + trt"
PAIR, RATIO = ["estimate", "std_error"], ["estimate", "conf_low", "conf_high", "p_value"]


@pytest.fixture(scope="module")
def r(from_r):
    return from_r("effects")


@pytest.fixture
def pooled(traps, from_r):
    """A specification's fits to the cohorts that mice completed, pooled."""

    def pool(spec):
        gaps = traps.index[traps["bm"].isna()]
        fills = ({"bm": dict(zip(gaps, own, strict=True))} for own in from_r("imputation")["bm"])
        fits = [spec.fit(traps.fillna(fill)).model for fill in fills]
        return Fit(PooledRegression.of(fits, cs.Cohort(traps)))

    return pool


def without_ratios(summary):
    return summary.tidy().query("measure != 'ratio'")


def written_out(fit, data, times=None, **known):
    """The predictions that a reader would work out from the equation."""
    equation = fit.equation(times)
    known["LP"] = cs.Cohort(data).values(equation.expression).numbers()
    return cs.Cohort(data.assign(**known)).values(equation.rule).numbers()


def test_an_ordinal_model_against_r(traps, r):
    fit = cs.ordinal(f"cause ~ {TERMS}").fit(traps)
    assert_allclose(
        without_ratios(fit.standardise("trt"))[PAIR], r["ordinal"]["standardised"], 1e-6
    )
    found = fit.predict_interval(traps[:4]).drop(columns="category")
    assert_allclose(found, r["ordinal"]["interval"], 1e-6)


@pytest.mark.parametrize("distribution", ["weibull", "lognormal"])
def test_a_parametric_model_against_r(traps, r, distribution):
    fit, expected = cs.parametric(f"Surv(t, e) ~ {TERMS}", distribution).fit(traps), r[distribution]
    found = without_ratios(fit.standardise("trt", time=3))
    assert_allclose(found[PAIR], expected["standardised"], 1e-6)
    assert_allclose(fit.predict_interval(traps[:4], 3), expected["interval"], 1e-6)
    assert_allclose(written_out(fit, traps, time=3), fit.predict(traps, 3), 1e-5)


def test_a_fine_gray_model_against_r(traps, r):
    fit = cs.fine_gray(f"Surv(t, cause) ~ {TERMS}").fit(traps)
    assert_allclose(fit.standardise("trt", time=3).tidy()["estimate"][:2], r["fine_gray"], 1e-6)
    (survival,) = fit.equation(3).baseline["survival"]
    assert_allclose(written_out(fit, traps, 3, S0=survival), fit.predict(traps, 3), 1e-5)


def test_pooled_effects_against_mice(pooled, r):
    fit, r = pooled(cs.logistic("y ~ bm + stage + trt")), r["pooled"]
    risks = without_ratios(fit.standardise("trt"))
    assert_allclose(risks[PAIR], np.array(r["standardised"])[:, :2], 1e-6)
    assert_allclose(risks["p_value"].iloc[2], r["standardised"][2][2], 1e-5)
    assert_allclose(fit.trend("stage", ["A", "B", "C"]).tidy()[RATIO], [r["trend"]], 1e-5)
    subgroups = fit.subgroups("trt", "stage").tidy()[1:]
    assert_allclose(subgroups[RATIO], r["subgroups"], 1e-5)
    assert_allclose(subgroups["p_interaction"], r["interaction"], 1e-5)


def test_pooled_checks_of_a_cox_model_are_the_plain_ones_if_nothing_is_imputed(traps, pooled):
    spec = cs.cox(f"Surv(t, e) ~ {TERMS}")
    fit, plain = pooled(spec), spec.fit(traps)
    ours, theirs = fit.proportional_hazards().tidy(), plain.proportional_hazards().tidy()
    assert_allclose(ours["statistic"] * ours["df"], theirs["statistic"])  # F against chi-squared
    assert_allclose(fit.concordance().tidy()[PAIR], plain.concordance().tidy()[PAIR])


def test_the_equation_of_a_pooled_cox_model_is_close_to_its_predictions(traps, pooled):
    fit, known = pooled(cs.cox("Surv(t, e) ~ bm + stage + trt")), traps.dropna()
    (survival,) = fit.equation(3).baseline["survival"]
    assert_allclose(written_out(fit, known, 3, S0=survival), fit.predict(known, 3), atol=0.005)


def test_the_equation_of_a_recalibrated_cox_model(traps):
    fit = cs.cox(f"Surv(t, e) ~ {TERMS}").fit(traps[:60]).recalibrate(traps[60:], "slope")
    (survival,) = fit.equation(3).baseline["survival"]
    assert_allclose(written_out(fit, traps, 3, S0=survival), fit.predict(traps, 3), 1e-5)


def test_the_equation_of_an_ordinal_model_gives_the_chance_of_each_category_or_a_higher(traps):
    fit = cs.ordinal(f"cause ~ {TERMS}").fit(traps)
    or_higher = 1 - fit.probabilities(traps).cumsum(axis=1).to_numpy()
    for k, case in enumerate(fit.equation().written.cases):
        assert_allclose(written_out(fit, traps, threshold=case.value), or_higher[:, k], 1e-5)
