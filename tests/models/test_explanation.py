import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import roc_auc_score

import covstats as cs

FORMULA = "y ~ age + trt + stage + bmi"
LOG_ODDS, RISK = "log-odds", "probability"


def boosted(formula=FORMULA):
    return cs.model(formula, "xgboost", n_estimators=20)


def forest():
    return cs.model(FORMULA, "random_forest", n_estimators=10)


SPECIFICATIONS = {
    "logistic": (lambda: cs.logistic("y ~ rcs(age, 3) * trt + log(bmi) + offset(w / 9)"), LOG_ODDS),
    "lasso": (lambda: cs.lasso(FORMULA, penalty=0.03), LOG_ODDS),
    "steps": (lambda: cs.logistic("y ~ age + bm").impute().transform("box-cox", "scale"), LOG_ODDS),
    "balanced": (lambda: cs.logistic(FORMULA).balance("weights"), LOG_ODDS),
    "lda": (lambda: cs.model(FORMULA, "lda"), LOG_ODDS),
    "linear_svm": (lambda: cs.model(FORMULA, "linear_svm"), LOG_ODDS),
    "xgboost": (lambda: boosted("y ~ age * trt + stage"), LOG_ODDS),
    "isotonic": (lambda: boosted().balance("undersample").calibrate("isotonic"), LOG_ODDS),
    "boosting": (lambda: cs.model(FORMULA, "gradient_boosting", max_iter=10), LOG_ODDS),
    "forest": (lambda: forest().balance("weights"), RISK),
    "knn": (lambda: cs.model(FORMULA, "knn"), RISK),
    "bags": (lambda: cs.logistic(FORMULA).balance("easy_ensemble", bags=2), RISK),
    "vote": (lambda: cs.ensemble([cs.logistic("y ~ bm").impute(), boosted()], [1, 3]), RISK),
}


@pytest.mark.parametrize("name", SPECIFICATIONS)
def test_shap_values_sum_to_the_prediction_on_the_stated_scale(name, traps):
    make, scale = SPECIFICATIONS[name]
    fit, rows = make().fit(traps), traps[::-4]
    shap = fit.explain(rows)
    total = shap.base + shap.values.sum(axis=1)
    assert shap.scale == scale
    assert scale in shap.table().notes[0]
    assert shap.exact == (name not in ("knn", "bags", "vote"))
    assert list(shap.values) == fit.formula.columns
    assert total.index.equals(rows.index)
    assert_allclose(
        special.expit(total) if scale == LOG_ODDS else total, fit.predict(rows), atol=1e-5
    )


@pytest.mark.parametrize("learner", ["logistic", "naive_bayes"])
def test_a_recalibrated_fit_is_explained_as_it_now_predicts(learner, traps):
    fit = cs.model(FORMULA, learner).fit(traps[:60]).recalibrate(traps[60:], "slope")
    shap = fit.explain(traps[:20])
    assert_allclose(shap.risk if shap.exact else shap.prediction, fit.predict(traps[:20]))


def by_definition(predict, row, background):
    """Shapley's formula over all coalitions."""
    names = list(background)

    def worth(coalition):
        return predict(background.assign(**{name: row[name] for name in coalition})).mean()

    return [
        sum(
            (worth([*others, name]) - worth(others))
            / (len(names) * math.comb(len(names) - 1, size))
            for size in range(len(names))
            for others in itertools.combinations([n for n in names if n != name], size)
        )
        for name in names
    ]


def test_a_regression_with_interactions_follows_shapleys_formula(traps):
    rows, names = traps[:100], ["age", "trt", "bmi", "stage"]
    fit = cs.logistic("y ~ age * trt * bmi + stage").fit(rows)
    expected = by_definition(fit.linear_predictor, rows.loc[7], rows[names])
    assert_allclose(fit.explain(rows.loc[[7]]).values.loc[7, names], expected, atol=1e-9)


def test_sampled_values_are_near_shapleys_formula(traps):
    names = ["age", "trt", "stage", "bmi"]
    fit = cs.model(FORMULA, "naive_bayes").fit(traps)
    expected = by_definition(fit.predict, traps.loc[0], traps[names])
    assert_allclose(fit.explain(traps[:1]).values.loc[0, names], expected, atol=0.03)


def test_survival_models(traps):
    cox = cs.cox("Surv(t, e) ~ age + trt + strata(stage)").fit(traps)
    shap = cox.explain(traps)
    assert shap.scale == "log relative hazard"
    assert np.ptp(shap.prediction - cox.linear_predictor(traps)) < 1e-9
    trees = cs.model("Surv(t, e) ~ age + trt", "survival_forest", n_estimators=5).fit(traps)
    for fit in (cox, trees):
        assert_allclose(fit.explain(traps[:9], time=3).prediction, fit.predict(traps[:9], time=3))
    with pytest.raises(cs.OptionError, match="time=30"):
        trees.explain(traps)


def test_a_sample_is_seeded_and_stated_and_incomplete_rows_are_counted(traps):
    fit = cs.logistic("y ~ age + bm").fit(traps)
    assert "24 rows with missing values left out" in fit.explain().notes[0]
    first, again, other = (fit.explain(rows=30, seed=seed) for seed in (1, 1, 2))
    assert "of 120 rows (seed 1)" in first.notes[0]
    assert first.values.equals(again.values)
    assert not first.values.index.equals(other.values.index)


def test_subgroups_labels_and_figures(traps):
    cohort = cs.Cohort(traps).label(age="Age, years", stage="Stage")
    shap = boosted().fit(cohort).explain(traps, by="trt")
    tidy = shap.tidy().set_index(["group", "label"])["estimate"]
    treated = shap.values["age"][traps["trt"] == 1]
    assert tidy["trt: 1", "Age, years"] == pytest.approx(treated.abs().mean())
    assert len(shap.table().columns) == 4
    for figure in (shap.plot(), shap.dependence("age"), shap.dependence("stage"), shap.patient(3)):
        assert figure.fewest == 1
        assert b"og-odds" in figure.to_bytes("svg")


def test_gain_is_summed_over_a_factors_levels(traps):
    fit = boosted().fit(traps)
    gains = fit.estimator.get_booster().get_score(importance_type="total_gain")
    found = fit.importance().tidy().set_index("variable")["estimate"]
    assert found["stage"] == pytest.approx((gains["f2"] + gains["f3"]) / sum(gains.values()))
    for other in (forest(), cs.model(FORMULA, "gradient_boosting", max_iter=10)):
        assert other.fit(traps).importance().tidy()["variable"][0] == "age"


def test_single_variable_auc_is_never_flipped(traps):
    fit = cs.logistic("y ~ youth + bm").fit(traps.assign(youth=-traps["age"]))
    found = fit.importance(method="auc").tidy().set_index("variable")
    seen = traps.dropna(subset="bm")
    assert_allclose(found["estimate"], [1 - 0.689934, roc_auc_score(seen["y"], seen["bm"])], 1e-5)
    assert found["importance"]["youth"] == 100


def test_shuffling_the_only_signal_leaves_an_auc_of_a_half():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(8000, 2)), columns=["signal", "noise"])
    frame["y"] = frame["signal"] + random.logistic(size=8000) > 2
    fit = cs.logistic("y ~ .").fit(frame[:2000])
    test = frame[2000:]
    found = fit.importance(test, method="permutation", rows=2000)
    expected = [roc_auc_score(test["y"], fit.predict(test)) - 0.5, 0]
    assert_allclose(found.tidy()["estimate"], expected, atol=0.015)
    assert "apparent" not in found.notes[0]
    assert "apparent" in fit.importance(method="permutation").notes[0]


def test_one_table_of_ratios_gain_and_shap(traps):
    odds, trees = cs.logistic(FORMULA).fit(traps), boosted().fit(traps)
    hazard = cs.cox("Surv(t, e) ~ age + trt").fit(traps)
    both = cs.importance({"OR": odds, "HR": hazard, "Gain": trees, "SHAP": trees.explain()})
    found = both.tidy().set_index(["model", "variable"])["estimate"]
    quartiles = np.ptp(np.quantile(traps["age"], [0.25, 0.75], method="lower"))
    assert found["HR", "trt"] == pytest.approx(np.exp(1.200567), 1e-5)
    assert found["OR", "age"] == pytest.approx(np.exp(odds.tidy()["estimate"][1] * quartiles))
    assert [c.header for c in both.table().columns[2:7:2]] == [
        "Odds ratio",
        "Hazard ratio",
        "Share of gain",
    ]
    assert b"SHAP" in both.plot().to_bytes("svg")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit, d: fit.importance(method="gain"), "Only boosted trees"),
        (lambda fit, d: fit.importance(method="best"), "'permutation'"),
        (lambda fit, d: fit.importance(d[d["y"] == 0], method="auc"), "with and without"),
        (lambda fit, d: fit.explain(by="age"), "limited to 12"),
        (lambda fit, d: fit.explain(time=3), "Only a survival model"),
        (lambda fit, d: fit.explain(d.assign(age=np.nan)), "None of the 120"),
        (lambda fit, d: fit.explain().dependence("agee"), "Did you mean 'age'"),
        (lambda fit, d: fit.explain().patient(999), "does not name one"),
        (
            lambda fit, d: replace(fit, model=fit.model.without_rows()).explain(d[:1]),
            "at least 20 rows",
        ),
        (lambda fit, d: cs.importance([fit]), "Name fits"),
    ],
)
def test_refusals(ask, message, traps):
    with pytest.raises(cs.CovstatsError, match=message):
        ask(cs.logistic(FORMULA).fit(traps), traps)


@pytest.mark.parametrize("learner", ["logistic", "linear_svm"])
def test_a_linear_learners_ratios_are_those_of_its_calibrated_risks(traps, learner):
    fit = cs.model("y ~ trt", learner).fit(traps)
    risk = fit.predict(pd.DataFrame({"trt": [0, 1]})).to_numpy()
    odds = risk / (1 - risk)
    assert fit.importance().tidy()["estimate"][0] == pytest.approx(odds[1] / odds[0])


def test_a_nomogram_follows_bands_and_squares_that_were_derived(traps):
    cohort = cs.Cohort(traps).derive(square="age^2").band("age", [60, 70], into="band")
    named = cs.logistic("y ~ age + square + band + trt").fit(cohort)
    written = cs.logistic("y ~ age + I(age^2) + I(age >= 60) + I(age >= 70) + trt").fit(traps)
    for ask in (lambda fit: fit.nomogram(), lambda fit: fit.importance()):
        pd.testing.assert_frame_equal(ask(named).tidy(), ask(written).tidy(), atol=1e-6)


def test_shap_follows_weights_however_they_are_given(traps):
    weighted = cs.logistic(FORMULA, weights="w").fit(traps).explain()
    surveyed = cs.logistic(FORMULA).fit(cs.Cohort(traps).survey(weights="w")).explain()
    assert_allclose(weighted.tidy().estimate, surveyed.tidy().estimate, 1e-6)
    with pytest.raises(cs.OptionError, match="top must be"):
        weighted.plot(top=0)
