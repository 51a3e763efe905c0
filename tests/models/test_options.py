"""An option is honoured or refused, never ignored; and the record says what was done, once."""

import numpy as np
import pandas as pd
import pytest

import covstats as cs


def told(result):
    return " ".join(method.text for method in result.record().methods)


@pytest.mark.parametrize(
    "spec",
    [
        cs.linear("y ~ age"),
        cs.poisson("y ~ age"),
        cs.conditional_logistic("y ~ age + strata(site)"),
        cs.fine_gray("Surv(t, cause) ~ age"),
        cs.ensemble([cs.linear("bmi ~ age"), cs.linear("bmi ~ trt")]),
    ],
    ids=["linear", "poisson", "matched", "fine_gray", "ensemble"],
)
def test_verbs_about_risks_refuse_other_models(spec):
    verbs = [
        lambda: spec.threshold(0.3),
        spec.calibrate,
        lambda: spec.balance("undersample"),
        lambda: spec.select("screen"),
        lambda: spec.select("importance"),
    ]
    for verb in verbs:
        with pytest.raises(cs.OptionError, match="needs a risk model"):
            verb()


def test_a_measurement_or_a_count_is_not_taken_for_something_else(traps):
    with pytest.raises(cs.OptionError, match="needs a risk model"):
        cs.poisson("t ~ age + trt").select("lasso")
    with pytest.raises(cs.OptionError, match="bmi is a measurement"):
        cs.lasso("bmi ~ age + trt", penalty=0.1).threshold(0.3).fit(traps)


@pytest.mark.parametrize(
    ("method", "options"), [("lasso", {"penalty": 0.1}), ("importance", {"top": 1})]
)
def test_selection_follows_the_weights(method, options):
    # `a` predicts in the many rows that hardly count, and `b` in the few that do.
    random = np.random.default_rng(1)
    a, b = random.normal(size=(2, 600))
    counts = np.arange(600) < 120
    y = np.where(counts, b, a) + random.normal(0, 0.5, 600) > 0
    frame = pd.DataFrame({"y": y, "a": a, "b": b, "w": np.where(counts, 100, 1)})
    for weights, expected in ((None, "a"), ("w", "b")):
        spec = cs.logistic("y ~ a + b", weights=weights).select(method, **options)
        assert spec.fit(frame).selected == (expected,)


@pytest.mark.parametrize("option", ["weights", "frequencies"])
def test_a_vote_is_judged_on_the_patients_of_its_members(traps, option):
    spec = cs.logistic("y ~ age + trt", **{option: "w"})
    alone, vote = (
        model.fit(traps).evaluate(traps, metrics=["auc", "brier"]).tidy()
        for model in (spec, cs.ensemble([spec, spec]))
    )
    pd.testing.assert_frame_equal(alone, vote)


def test_importance_refuses_a_time_that_it_would_not_use(traps):
    with pytest.raises(cs.OptionError, match="Only a survival model"):
        cs.logistic("y ~ age").fit(traps).importance(time=3)
    with pytest.raises(cs.OptionError, match="same at every time"):
        cs.cox("Surv(t, e) ~ age").fit(traps).importance(method="ratio", time=3)


@pytest.mark.parametrize("family", ["box-cox", "yeo-johnson"])
def test_the_equation_repeats_a_column_that_was_rescaled_for_its_power(traps, family):
    large = traps.assign(x=1e6 * (100 - traps["age"]) ** -0.5)
    fit = cs.logistic("y ~ x").transform(family, "centre", "scale").fit(large)
    assert fit.model.learnt[0].curves[0].unit != 1
    by_hand = cs.Cohort(large).derive(lp=fit.equation().expression).frame["lp"]
    np.testing.assert_allclose(by_hand, fit.linear_predictor(large), atol=1e-4)


def test_a_threshold_is_stated_once(traps):
    fit = cs.logistic("y ~ age + trt").threshold(0.31).fit(traps)
    assert told(fit.evaluate(traps)).count("0.31") == 1
    assert "at or above 0.42" in told(fit.evaluate(traps, threshold=0.42))


def test_labels_read_as_prose(traps):
    labels = {"age": "Age, years", "e": "Death", "site": "Hospital", "stage": "Stage"}
    cohort = cs.Cohort(traps).label(labels | {"trt": "Treatment", "w": "Survey weight"})
    fit = cs.cox("Surv(t, e) ~ rcs(age, 3) + trt + strata(site)", weights="w").fit(cohort)
    assert fit.table().title == "Hazard ratios for death"
    results = fit.subgroups("trt", "stage"), fit.dose_response("age"), fit.adjusted_survival("trt")
    for text in map(told, results):
        assert "weighted by survey weight" in text
        assert not any(raw in text for raw in ("Age, years", "Hospital", "Treatment", "Stage"))
    lasso = cs.lasso("e ~ age + trt", penalty=0.01, weights="w").fit(cohort)
    assert "weighted by survey weight" in told(lasso)


def test_a_recalibrated_learner_still_names_its_outcome(traps):
    fit = cs.model("y ~ age + trt", "random_forest", n_estimators=5).fit(traps)
    assert fit.recalibrate(traps).importance().table().title.endswith("predictors of y")


def test_net_benefit_and_differences_keep_small_counts_hidden(traps):
    frame = traps.assign(a=traps["age"] / 100, b=traps["bmi"] / 100)
    cut = frame["a"].nlargest(3).min()
    both = cs.evaluate("y ~ a + b", frame, threshold=cut)
    for result in (both.decision_curve([cut]), both.differences("sensitivity")):
        assert "Withheld" not in repr(result.table())
        assert "Withheld" in repr(result.table().styled(cs.Style(suppress_below=5)))


def test_inner_folds_keep_a_cluster_together(traps):
    visits = traps.assign(patient=range(120)).loc[np.tile(traps.index, 3)]
    by_cluster, by_id = (
        cs.logistic("y ~ age + trt", cluster="patient").calibrate().fit(data)
        for data in (visits, cs.Cohort(visits, id="patient"))
    )
    assert by_cluster.model.calibration == by_id.model.calibration
