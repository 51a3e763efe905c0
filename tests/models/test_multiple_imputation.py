"""Pooling against mice, and imputations against the truth of simulated cohorts."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.api.fluent import Fit
from covstats.engine import rubin
from covstats.procedures.imputed import nelson_aalen
from covstats.procedures.pooling import PooledRegression

POOLED = ["estimate", "std_error", "p_value", "conf_low", "conf_high", "df", "fmi"]


@pytest.fixture
def gappy(traps):
    """With gaps in a number, a category and a yes/no column."""
    rng = np.random.default_rng(0)
    stage, trt = (traps[name].mask(rng.random(120) < 0.15) for name in ("stage", "trt"))
    return traps.assign(stage=stage, trt=trt.astype("boolean"))


def simulated(signal, n=4000):
    """x is missing for 40%, more often where the outcome is high, so complete cases mislead."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.integers(2, size=n)})
    frame["y"] = signal(frame) + rng.normal(size=n)
    hidden = rng.random(n) < 0.1 + 0.6 * frame["y"].rank(pct=True)
    return frame, frame.assign(x=frame["x"].mask(hidden))


@pytest.mark.parametrize(
    ("model", "outcome"), [("logistic", "y"), ("cox", "Surv(t, e)"), ("linear", "age")]
)
def test_pooling_against_mice(traps, from_r, model, outcome):
    r, fits = from_r("imputation"), []
    for imputed in r["bm"]:
        completed = traps.copy()
        completed.loc[traps["bm"].isna(), "bm"] = imputed
        fits.append(getattr(cs, model)(f"{outcome} ~ bm + stage + trt").fit(completed))
    fit = Fit(PooledRegression.of([one.model for one in fits], cs.Cohort(traps)))
    assert_allclose(fit.tidy()[POOLED], r[model]["table"], rtol=1e-6)
    assert_allclose(fit.term_tests().tidy()["p_value"][1], r[model]["stage"], rtol=1e-6)


def test_nelson_aalen_against_mice(traps, from_r):
    time = traps["t"] + traps["bmi"] / 100 + traps["age"] / 1e4 + np.arange(1, 121) / 1e7
    hazard = nelson_aalen(time.to_numpy(), traps["e"].to_numpy())
    assert_allclose(hazard[:10], from_r("imputation")["nelson_aalen"], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "signal"),
    [
        ("y ~ x + z", lambda d: d.x + d.z),
        ("y ~ x * z", lambda d: d.x * (2 * d.z - 1)),
        ("y ~ x + I(x^2) + z", lambda d: d.x**2 / 2 + d.z),
        ("y ~ cut(x, c(-9, -0.5, 0.5, 9)) + z", lambda d: (d.x.abs() < 0.5) + d.z),
    ],
)
def test_the_complete_data_estimate_is_recovered(formula, signal):
    whole, gaps = simulated(signal)
    table = cs.linear(formula).impute_multiple(10).fit(gaps).tidy()
    assert_allclose(table["estimate"], cs.linear(formula).fit(whole).tidy()["estimate"], atol=0.08)


def test_an_auxiliary_variable_restores_information():
    whole, gaps = simulated(lambda d: d.x / 2)
    gaps["proxy"] = whole["x"] + np.random.default_rng(3).normal(0, 0.2, len(whole))
    alone, helped = (
        cs.linear("y ~ x").impute_multiple(auxiliary=names).fit(gaps).tidy()["fmi"][1]
        for names in ([], ["proxy"])
    )
    assert helped < alone / 3


def test_a_derived_column_is_imputed_with_its_source():
    _, gaps = simulated(lambda d: d.x, n=500)
    cohort = cs.Cohort(gaps).derive(high="x > 0", double="2 * x")
    for frame in (
        cs.linear("y ~ double + z").impute_multiple(2, auxiliary="x").fit(cohort).completed()
    ):
        assert (frame["double"] == 2 * frame["x"]).all()


def test_only_gaps_are_filled_and_only_with_values_that_occur(gappy):
    before = gappy.copy()
    fit = cs.logistic("y ~ log(bm) + stage + trt").impute_multiple(3).fit(gappy)
    pd.testing.assert_frame_equal(gappy, before)
    for frame in fit.completed():
        assert frame.dtypes.equals(gappy.dtypes)
        assert frame.notna().all().all()
        pd.testing.assert_frame_equal(frame.mask(gappy.isna()), gappy)
        assert all(frame[name].isin(gappy[name].dropna()).all() for name in ("bm", "stage"))
    assert not fit.completed()[0].equals(fit.completed()[1])


def test_knots_and_centres_are_those_of_the_observed_values(gappy):
    for term in ("rcs(bm, 3)", "scale(bm)"):
        spec = cs.logistic(f"y ~ {term} + stage")
        learnt = {fit.model.design.variables[0] for fit in spec.impute_multiple(3).fit(gappy).fits}
        assert learnt == {cs.logistic(f"y ~ {term}").fit(gappy).model.design.variables[0]}


def test_the_seed_decides_whatever_the_workers(gappy):
    spec = cs.cox("Surv(t, e) ~ bm + stage + trt")
    with joblib.parallel_config("sequential"):
        alone = spec.impute_multiple(4).fit(gappy).tidy()
    assert alone.equals(spec.impute_multiple(4).fit(gappy).tidy())
    assert not alone.equals(spec.impute_multiple(4, seed=2).fit(gappy).tidy())


def test_complete_data_give_the_plain_estimates(traps):
    spec = cs.logistic("y ~ age + stage")
    table, columns = spec.impute_multiple(2).fit(traps).tidy(), ["estimate", "std_error"]
    assert_allclose(table[columns], spec.fit(traps).tidy()[columns])


def test_rows_without_an_outcome_are_counted_and_not_imputed(gappy):
    gappy["y"] = gappy["y"].mask(gappy.index < 7)
    fit = cs.logistic("y ~ bm").impute_multiple(2).fit(gappy)
    assert (fit.n, fit.model.sample.lost[0].rows) == (113, 7)
    told = [method.text for method in fit.record().methods if method.topic == "missing_data"]
    assert " ".join(told).count("left out 7 patients") == 1
    assert "complete cases" not in " ".join(told)


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("y ~ bm + trt", firth=True),
        cs.logistic("y ~ bm + trt", weights="w", cluster="site"),
        cs.poisson("e ~ bm + trt + offset(log(t))"),
        cs.risk_ratio("y ~ bm + trt"),
        cs.ordinal("w ~ bm + trt"),
        cs.conditional_logistic("y ~ bm + trt + strata(site)"),
        cs.cox("Surv(entry, t, e) ~ bm + trt + strata(stage)"),
        cs.cox("Surv(t, e) ~ bm + trt", frailty="site"),
        cs.fine_gray("Surv(t, cause) ~ bm + trt"),
        cs.parametric("Surv(t, e) ~ bm + trt"),
    ],
    ids=lambda spec: spec.analysis.family.title,
)
def test_any_regression_is_pooled(gappy, spec):
    fit = spec.impute_multiple(2, iterations=2).fit(gappy)
    mean = np.mean([one.tidy()["estimate"] for one in fit.fits], axis=0)
    assert fit.n == 120
    assert_allclose(fit.tidy()["estimate"], mean)
    assert "Rubin's rules" in " ".join(fit.table().notes)


def test_contrasts_and_curves_are_pooled(gappy):
    fit = cs.logistic("y ~ rcs(bm, 3) + stage").impute_multiple(4).fit(gappy)
    each = pd.concat(one.dose_response("bm", 25, at=[30]).tidy() for one in fit.fits)
    logs, curve = np.log(each["estimate"]), fit.dose_response("bm", 25, at=[30])
    expected = [np.exp(logs.mean()), np.sqrt((each["std_error"] ** 2).mean() + 1.25 * logs.var())]
    for found in (curve, fit.contrast({"bm": 30}, versus={"bm": 25})):
        assert_allclose(found.tidy().loc[0, ["estimate", "std_error"]].tolist(), expected)
    assert curve.tests()["p_value"][0] == fit.term_tests().tidy()["p_value"][0]


def test_a_patient_is_not_given_two_values_for_one_measurement(traps):
    twice = cs.Cohort(pd.concat([traps, traps]).reset_index(), id="index")
    with pytest.raises(cs.DataError, match="one row for each patient"):
        cs.logistic("y ~ bm").impute_multiple().fit(twice)


def test_tables_predictions_and_the_complete_cases_beside_them(gappy, traps):
    spec = cs.cox("Surv(t, e) ~ bm + stage")
    fit = spec.impute_multiple(3).fit(gappy)
    crude = np.mean([cs.cox("Surv(t, e) ~ bm").fit(f).tidy()["estimate"] for f in fit.completed()])
    assert fit.table(crude=True).rows[0].cells[2].value == pytest.approx(np.exp(crude))
    both = cs.side_by_side({"Imputed": fit, "Complete cases": spec.fit(gappy)})
    counts = both.table().rows[0].cells[1::3]
    assert [cell.total for cell in counts] == [120, spec.fit(gappy).n]
    risks = np.mean([one.predict(fit.prepare(traps), time=3) for one in fit.fits], axis=0)
    assert_allclose(fit.predict(traps, time=3), risks)
    assert len(fit.exhibits()) == 2
    imputed = fit.imputation().tidy().groupby("variable")["n_imputed"].first()
    assert imputed.to_dict() == gappy[["bm", "stage"]].isna().sum().to_dict()


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        (lambda s, d: s.impute_multiple(1), "from 2 to"),
        (lambda s, d: s.impute("median").impute_multiple(), "cannot go with steps"),
        (lambda s, d: s.impute_multiple(auxiliary=["bmx"]).fit(d), "Did you mean"),
        (lambda s, d: s.impute_multiple(auxiliary=["y"]).fit(d), "used anyway"),
        (lambda s, d: s.impute_multiple().fit(d.assign(bm=d["bm"][:3])), "too few"),
        (lambda s, d: s.impute_multiple(2).fit(d).aic, "not valid"),
    ],
)
def test_refusals(traps, analysis, message):
    with pytest.raises(cs.CovstatsError, match=message):
        analysis(cs.logistic("y ~ bm"), traps)


def test_a_complete_curve_is_shown_at_the_quartiles_of_all_analysed(traps):
    gappy = traps.assign(bmi=traps["bmi"].mask((traps["age"] > 55) & (traps.index % 3 > 0)))
    spec = cs.logistic("y ~ rcs(age, 3) + bmi")
    assert spec.impute_multiple(2).fit(gappy).model.design == spec.fit(traps).model.design


def test_a_pooled_fit_keeps_its_imputation_and_its_robust_errors(gappy):
    fit = cs.logistic("y ~ age + stage", cluster="site").impute_multiple(2).fit(gappy)
    assert fit.robust
    for again in (fit.specification, fit.tuned):
        assert again.fit(gappy).n == 120 and again.fit(gappy).tidy().equals(fit.tidy())


def test_a_frailtys_variance_is_pooled(gappy):
    data = gappy.assign(t=gappy["t"] * np.exp(np.sin(gappy["site"])))
    fit = cs.cox("Surv(t, e) ~ age + stage", frailty="site").impute_multiple(3).fit(data)
    each = [one.variance for one in fit.fits]
    assert len(set(each)) == 3 and fit.variance == pytest.approx(np.mean(each))


def test_a_derived_square_is_imputed_as_the_term_would_be(traps):
    cohort = cs.Cohort(traps).derive(square="(bm - median(bm))^2")
    specs = (cs.logistic(f"y ~ bm + {term}") for term in ("square", "I((bm - median(bm))^2)"))
    assert_allclose(*(spec.impute_multiple(2).fit(cohort).tidy()[POOLED] for spec in specs))


def test_missing_values_take_no_degrees_of_freedom_from_few_clusters():
    # On paper, with 5 imputations: a share of 0.9 gives 1 / (0.81 / 4 + 0.01 / 8).
    assert_allclose(rubin.few_clusters(np.array([0, 0.5, 0.9]), 5, 8.0), [8, 8, 1 / 0.20375])
    random = np.random.default_rng(3)
    site = np.repeat(np.arange(16), np.arange(16) * 4 + 6)
    x, y = random.normal(size=(2, len(site)))
    frame = pd.DataFrame({"site": site, "arm": site % 4 == 0, "x": x, "y": x + y})
    frame["x"] = frame["x"].mask(random.random(len(x)) < 0.3)
    fit = cs.linear("y ~ arm + x", cluster="site").impute_multiple(20, iterations=2).fit(frame)
    pooled, effective = fit.tidy()["df"][1], fit.fits[0].model.parameters.errors()[1][1]
    assert effective < 8  # four exposed sites
    assert pooled == pytest.approx(effective)
