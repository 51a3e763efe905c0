"""Absolute effects, shapes, subgroups and diagnostics against tests/reference/inference.R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import covstats as cs

PAIR = ["estimate", "std_error"]
USUAL = "y ~ age + trt + stage"
LATE = "Surv(entry, t, e) ~ age + trt + strata(stage)"
SAMPLED = {"weights": "w", "cluster": "site"}


@pytest.fixture
def r(from_r):
    return from_r("inference")


def logged(table, rows=slice(None)):
    pairs = table[PAIR].to_numpy(copy=True)
    pairs[rows, 0] = np.log(pairs[rows, 0])
    return pairs


@pytest.mark.parametrize(("case", "options"), [("plain", {}), ("logistic", SAMPLED)])
def test_standardised_risks(traps, r, case, options):
    table = cs.logistic("y ~ age * trt + stage", **options).fit(traps).standardise("trt").tidy()
    assert list(table["measure"]) == ["risk", "risk", "difference", "ratio"]
    assert_allclose(logged(table, 3), r["standardised"][case], 1e-6)


@pytest.mark.usefixtures("plain_sandwich")
def test_robust_survival_is_the_jackknife_of_the_whole_estimate(traps, r):
    fit = cs.cox(LATE, **SAMPLED).fit(traps)
    assert_allclose(
        logged(fit.standardise("trt", time=3).tidy(), 3), r["standardised"]["cox"], 1e-6
    )
    curves = -np.log(fit.survival(traps.head(3), [3]).tidy()[["survival", "conf_low"]].to_numpy())
    found = np.column_stack([curves[:, 0], (curves[:, 1] - curves[:, 0]) / 1.959963985])
    assert_allclose(found, r["standardised"]["hazards"], 1e-6)


@pytest.mark.parametrize("right", ["stage", "strata(stage)"])
def test_with_nothing_to_average_over_adjusted_survival_is_predicted_survival(traps, right):
    fit = cs.cox(f"Surv(t, e) ~ {right}").fit(traps)
    risks = fit.standardise("stage", time=3).tidy()[:3]
    each = fit.survival(pd.DataFrame({"stage": ["A", "B", "C"]}), [3]).tidy()
    assert_allclose(1 - risks["estimate"], each["survival"])
    errors = each["survival"] * np.log(each["survival"] / each["conf_low"]) / 1.959963985
    assert_allclose(risks["std_error"], errors)


def test_adjusted_curves(traps):
    fit = cs.cox(LATE).fit(traps)
    curves = fit.adjusted_survival("age", [50, 70]).tidy().set_index(["group", "time"])
    assert (curves.loc["50", 0] == 1).all()
    expected = 1 - fit.predict(traps.assign(age=70), time=4).mean()
    assert curves.loc[("70", 4), "survival"] == pytest.approx(expected)
    assert (curves["conf_low"] <= curves["survival"]).all()
    assert (curves["survival"] <= curves["conf_high"]).all()


def test_standardised_rates_and_means(traps):
    rates = cs.poisson("e ~ trt + offset(log(t))").fit(traps).standardise("trt").tidy()
    totals = traps.groupby("trt")[["e", "t"]].sum()
    assert_allclose(
        rates[PAIR][:2].T, [totals["e"] / totals["t"], totals["e"] ** 0.5 / totals["t"]]
    )
    line = cs.linear("bmi ~ age + trt").fit(traps)
    shared = [*PAIR, "p_value", "conf_low"]
    assert_allclose(line.standardise("trt").tidy()[shared][2:], line.tidy()[shared][2:])


def test_effects_are_asked_for_on_the_scale_before_any_step(traps):
    plain, scaled = (
        s.fit(traps) for s in (cs.logistic(USUAL), cs.logistic(USUAL).transform("centre", "scale"))
    )
    for ask in (lambda f: f.standardise("age", [50, 70]), lambda f: f.dose_response("age")):
        assert_frame_equal(ask(scaled).tidy(), ask(plain).tidy())


def test_contrasts(traps):
    fit = cs.logistic("y ~ age + stage * trt").fit(traps)
    relevelled = fit.specification.fit(cs.Cohort(traps).reference(stage="B")).tidy(True)
    expected = relevelled.set_index("term").loc[["stageC"], "estimate":]
    by_weights = fit.contrast({"stageC": 1, "stageB": -1}).tidy()
    by_patients = fit.contrast({"stage": "C", "trt": 0}, versus={"stage": "B"}).tidy()
    for found in (by_weights, by_patients):
        assert_allclose(found.loc[:, "estimate":], expected)
    assert by_weights.loc[0, "term"] == "stageC − stageB"


def test_along_a_spline(traps, r):
    fit = cs.cox("Surv(t, e) ~ rcs(age, 4) * trt + stage").fit(traps)
    curve = fit.dose_response("age", 60, at=[45, 70, 80], given={"trt": 1})
    assert_allclose(curve.tidy()[PAIR], r["shapes"]["curve"], 1e-6)
    assert_allclose(curve.tests()[["statistic", "df"]], r["shapes"]["tests"], 1e-6)


def test_a_square_is_the_non_linear_part(traps):
    fit = cs.logistic("y ~ age + I(age^2)").fit(traps)
    assert_allclose(fit.dose_response("age").tests()["p_value"][1], fit.tidy()["p_value"][2])


@pytest.mark.parametrize("right", ["age + trt", "age + trt + stage"])
def test_subgroups(traps, r, right):
    fit = cs.logistic(f"y ~ {right}").fit(traps)
    found = fit.subgroups("trt", ["stage", "bm > 27"])
    table = found.tidy()
    assert list(table["level"]) == ["", "A", "B", "C", "No", "Yes"]
    assert_allclose(logged(table[1:4]), r["subgroups"]["effects"], 1e-6)
    assert_allclose(table["p_interaction"][1], r["subgroups"]["p"], 1e-6)
    treated = traps.query("stage == 'A' and trt == 1")["y"]
    assert found.table().texts()[2][2] == f"{treated.sum()}/{len(treated)}"
    assert "unknown" in found.table().notes[-1]


def test_a_subgroup_without_its_reference_is_not_estimable(traps):
    kept = traps.query("not (stage == 'A' and trt == 0)")
    fit = cs.linear("bmi ~ age + stage + trt").fit(kept)
    assert list(fit.subgroups("trt", "stage").tidy()["estimate"].isna()) == [0, 1, 0, 0]
    assert list(fit.subgroups("stage", "trt").tidy()["estimate"].isna()) == [0, 0, 1, 1, 0, 0]


def test_trend_follows_the_order_and_not_the_reference(traps, r):
    ordered = traps.assign(stage=pd.Categorical(traps["stage"], ordered=True))
    fits = [cs.logistic(USUAL).fit(d) for d in (traps, cs.Cohort(ordered).reference(stage="B"))]
    for found in (fits[0].trend("stage", ["A", "B", "C"]), fits[1].trend("stage")):
        assert_allclose(logged(found.tidy())[0], r["checks"]["trend"], 1e-6)


def test_diagnostics(traps, r):
    fit, expected = cs.logistic(USUAL).fit(traps), r["checks"]
    assert_allclose(fit.vif().tidy()["gvif"], expected["gvif"], 1e-6)
    found = fit.influence().tidy()[["leverage", "cooks_distance"]]
    assert_allclose(found[:6], expected["logistic"], 1e-6)
    assert_allclose(fit.residuals().tidy()["residual"], traps["y"] - fit.predict(traps))
    found = cs.linear("bmi ~ age + trt + stage").fit(traps).influence().tidy()
    assert_allclose(found[["cooks_distance", "dfbetas_age"]][:6], expected["linear"], 1e-6)
    fit = cs.cox("Surv(t, e) ~ age + trt").fit(traps)
    found = fit.influence().tidy().filter(like="dfbetas").join(fit.residuals().tidy()["residual"])
    assert_allclose(found[:6], expected["cox"], 1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        cs.linear("bmi ~ bm + trt", **SAMPLED),
        cs.ordinal("cause ~ bm + trt", **SAMPLED),
        cs.conditional_logistic("y ~ bm + trt + strata(site)"),
        cs.cox("Surv(t, e) ~ bm + trt", firth=True),
    ],
    ids=lambda spec: spec.analysis.family.title,
)
def test_every_regression_has_every_verb(traps, spec):
    fit = spec.fit(traps.assign(bmi=traps["bmi"] + traps["age"]))
    results = [fit.dose_response("bm"), fit.subgroups("trt", "stage"), fit.influence()]
    results += [fit.residuals("age"), fit.vif(), fit.term_tests(), fit.contrast({"trt": 2})]
    for result in results:
        assert "nan" not in repr(result).split()
        assert set(fit.record().methods) < set(result.record().methods)
    assert len(fit.influence().tidy()) == fit.n == 96


def test_figures(traps):
    fit = cs.cox("Surv(t, e) ~ rcs(age, 3) + trt").fit(traps)
    for result in (fit.dose_response("age"), fit.subgroups("trt", "stage")):
        figure = result.plot()
        assert "log" in {scale for a in figure.axes for scale in (a.get_xscale(), a.get_yscale())}
    assert all(check.plot().fewest == 1 for check in (fit.influence(), fit.residuals()))
    for result in (fit.adjusted_survival("trt"), fit.standardise("trt", time=3)):
        assert result.plot().caption == result.table().title


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.standardise("age"), "at="),
        (lambda fit: fit.standardise("bmi"), "does not use"),
        (lambda fit: fit.standardise("stage", ["A", "Z"]), "'Z'"),
        (lambda fit: fit.contrast({"age": 70}, versus={"age": 50}), "depends on trt"),
        (lambda fit: fit.contrast({"stage": 1}), "no coefficient"),
        (lambda fit: fit.dose_response("stage"), "categories"),
        (lambda fit: fit.subgroups("trt", "stage"), "one term"),
        (lambda fit: fit.subgroups("stage", "bmi"), "bands"),
        (lambda fit: fit.subgroups("stage", "y"), "outcome"),
        (lambda fit: fit.trend("stage"), "no stated order"),
        (lambda fit: fit.trend("stage", {"A": 1}), "a number for each"),
    ],
)
def test_refusals(traps, ask, message):
    with pytest.raises(cs.CovstatsError, match=message):
        ask(cs.logistic("y ~ age * trt + stage").fit(traps))


def test_the_cells_of_a_table_of_person_years_are_not_sampled_patients():
    cells = pd.DataFrame({"age": np.tile([40, 50, 60, 70], 2), "smoke": np.repeat([0, 1], 4)})
    cells = cells.assign(y=[2, 12, 28, 31, 32, 104, 206, 186], n=[18, 10, 6, 2, 52, 43, 28, 12])
    fit = cs.poisson("y ~ factor(age) * smoke + offset(log(n))").fit(cells)
    # The model is saturated, so this is direct standardisation.
    shares, smokers = cells.groupby("age")["n"].sum().to_numpy() / cells["n"].sum(), cells[4:]
    rate, variance = smokers["y"] / smokers["n"], smokers["y"] / smokers["n"] ** 2
    found = fit.standardise("smoke").tidy()[PAIR].iloc[1]
    assert_allclose(found, [shares @ rate, np.sqrt(shares**2 @ variance)])


def test_an_effect_that_depends_on_another_variable_is_not_quoted_at_zero(traps):
    with pytest.raises(cs.OptionError, match="depends on age"):
        cs.logistic("y ~ trt * age").fit(traps).inline("trt")
    cohort = cs.Cohort(traps).derive(product="trt * age")
    for other, name in (("product", "trt"), ("I(trt * age)", "trt"), ("I(age^2)", "age")):
        with pytest.raises(cs.OptionError, match=f"changes with {name}"):
            cs.logistic(f"y ~ trt + age + {other}").fit(cohort).inline(name)


def test_a_risk_that_censors_other_causes_says_so(traps):
    def title(event):
        fit = cs.cox(f"Surv(t, {event}) ~ trt + age").fit(traps)
        results = fit.standardise("trt", time=4), fit.survival(traps[:1], [4])
        return " ".join(result.table().title for result in results)

    assert title("cause == 1").count("in the absence of any competing event") == 2
    assert "competing" not in title("e") + title("cause > 0")


def test_a_model_without_predictors_gives_the_risk_or_the_ratio(traps):
    risk = cs.logistic("y ~ 1").fit(traps).table().rows[0].cells[1]
    ratio = cs.poisson("e ~ 1 + offset(log(t))").fit(traps).table().rows[0].cells[1]
    assert_allclose([risk.value, ratio.value], [traps["y"].mean(), traps.e.sum() / traps.t.sum()])
