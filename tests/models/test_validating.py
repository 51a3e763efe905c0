import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special
from sklearn.metrics import roc_auc_score

import covstats as cs
from covstats import parallel
from covstats.cohort import resampling
from covstats.engine.meta_analysis import pool
from covstats.evaluation.aims import Aim
from covstats.procedures.reweighting import Reweighting
from covstats.procedures.scoring import predictions

LOGISTIC = cs.logistic("y ~ age + trt + bmi + stage")


def by_metric(result):
    return result.tidy().set_index("metric")


def test_screened_noise_looks_good_until_it_is_validated():
    random = np.random.default_rng(1)
    noise = (
        pd.DataFrame(random.normal(size=(100, 500))).add_prefix("x").assign(y=np.arange(100) % 2)
    )
    validation = cs.logistic("y ~ .").select("screen", top=10, p=None).validate(noise, folds=5)
    auc = by_metric(validation).loc["auc"]
    assert auc["apparent"] > 0.85 and abs(auc["estimate"] - 0.5) < 0.12
    assert validation.selection().tidy()["selected"].sum() == 50


def short_cut(fit, rows):
    return Reweighting.of(fit.model, predictions(fit.model, cs.Cohort(rows), Aim()), refit=None)


def test_cross_validation_equals_a_loop_with_each_folds_own_threshold(traps):
    spec, cohort = LOGISTIC.threshold("youden"), cs.Cohort(traps)
    aucs, risk, flagged = [], np.empty(120), np.empty(120, bool)
    for fold in resampling.stratified_folds(cohort, traps["y"].to_numpy(), 4):
        fit, test = spec.fit(traps.iloc[fold.train]), traps.iloc[fold.test]
        risk[fold.test] = fit.predict(test)
        flagged[fold.test] = risk[fold.test] >= fit.threshold
        aucs.append(roc_auc_score(test["y"], risk[fold.test]))
    validation = spec.validate(traps, folds=4)
    found = by_metric(validation)["estimate"]
    assert list(validation.tidy())[:3] == ["metric", "apparent", "estimate"]
    assert found["auc"] == approx(np.mean(aucs))
    assert found["brier"] == approx(((risk - traps["y"]) ** 2).mean())
    assert found["sensitivity"] == approx(flagged[traps["y"] == 1].mean())
    assert not validation.held_out().apparent


@pytest.mark.parametrize(("model", "outcome"), [(cs.logistic, "y"), (cs.cox, "Surv(t, y)")])
def test_folds_of_one_cluster_keep_the_discrimination_between_clusters(model, outcome):
    random, site = np.random.default_rng(0), np.arange(600) % 10
    x = site / 2 + random.normal(size=600) / 10
    t = random.exponential(np.exp(2 - x))
    frame = pd.DataFrame({"site": site, "x": x, "t": t.clip(max=1), "y": t < 1})
    spec = model(f"{outcome} ~ x", cluster="site")
    validation = spec.validate(frame, metrics="c_index")
    found = validation.tidy().iloc[0]
    assert validation.by_fold()["estimate"].mean() < 0.6 < 0.8 < found["apparent"]
    assert found["estimate"] == approx(found["apparent"], abs=0.01)


def test_the_bootstraps_interval_of_a_mean_is_as_wide_as_its_optimism_varies():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 16))).add_prefix("x")
    spec, cohort = cs.linear("x0 ~ ."), cs.Cohort(noise)
    x, y, optimism = np.column_stack([np.ones(200), noise.iloc[:, 1:]]), noise["x0"], []
    for draw in resampling.bootstraps(np.arange(200), 20):
        errors = (y - x @ np.linalg.lstsq(x[draw.train], y[draw.train])[0]).abs()
        optimism.append(errors[draw.train].mean() - errors.mean())
    apparent = spec.fit(cohort).evaluate(cohort, metrics="mae").tidy().iloc[0]
    error = np.log(apparent["conf_high"] / apparent["estimate"]) * apparent["estimate"] / 1.959964
    spread = np.var(optimism, ddof=1)
    further = 1.959964 * np.sqrt(max(spread - error**2, 0) + spread / 20)
    found = spec.validate(cohort, bootstrap=20, metrics="mae").tidy().iloc[0]
    assert found["conf_high"] - found["estimate"] == approx(
        np.hypot(apparent["conf_high"] - apparent["estimate"], further)
    )


def test_the_optimism_bootstrap_agrees_with_rms(traps, from_r):
    r = from_r("performance")["optimism"]
    found = by_metric(LOGISTIC.validate(traps, bootstrap=600, metrics=[*r]))["estimate"]
    # Three Monte Carlo errors of the two runs.
    for name, error in {"auc": 0.006, "brier": 0.003, "calibration_slope": 0.03}.items():
        assert found[name] == approx(r[name], abs=error)


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("y ~ age * trt + bm + stage + offset(log(w))"),
        cs.logistic("y ~ age + factor(site)"),  # some resamples separate a site
        cs.logistic("I(t > median(t)) ~ age"),
        cs.cox("Surv(t, e) ~ age + trt + bm + strata(stage)"),
        cs.cox("Surv(entry, t, e) ~ age + trt", ties="breslow"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*memorise")
@pytest.mark.parametrize("plan", [{"bootstrap": 10}, {"folds": 4}])
def test_the_short_cut_equals_refitting(traps, monkeypatch, spec, plan):
    fit = spec.fit(traps)
    assert short_cut(fit, traps)
    quick = spec.validate(traps, **plan).tidy()
    monkeypatch.setattr(Reweighting, "of", lambda *_: None)
    pd.testing.assert_frame_equal(quick, spec.validate(traps, **plan).tidy(), atol=1e-6)


def test_a_fold_does_not_borrow_the_coefficient_of_a_column_that_it_lacks(traps, monkeypatch):
    rows = traps.assign(half=np.arange(120) % 2, local=np.arange(120) % 2 * traps["age"])
    spec = cs.logistic("y ~ trt + local")
    assert short_cut(spec.fit(rows), rows)
    quick = spec.validate(rows, site="half").by_fold()
    monkeypatch.setattr(Reweighting, "of", lambda *_: None)
    pd.testing.assert_frame_equal(quick, spec.validate(rows, site="half").by_fold(), atol=1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("y ~ rcs(age, 3)"),
        cs.logistic("y ~ I(age > median(age))"),
        LOGISTIC.impute(),
        cs.logistic("y ~ age", firth=True),
    ],
)
def test_the_short_cut_is_not_taken_where_more_is_learnt(traps, spec):
    fit = spec.fit(traps)
    assert not short_cut(fit, traps)


def test_a_learner_cannot_profit_from_a_patients_other_rows():
    random = np.random.default_rng(0)
    patients = pd.DataFrame(random.normal(size=(100, 10))).add_prefix("x")
    patients["y"] = np.arange(100) % 2
    visits = pd.concat([patients] * 4).reset_index(names="patient")
    spec = cs.model("y ~ . - patient", learner="random_forest")
    leaky, honest = (
        by_metric(spec.validate(rows, folds=3))["estimate"]["auc"]
        for rows in (visits, cs.Cohort(visits, id="patient"))
    )
    assert leaky > 0.85 and honest < 0.65


@pytest.mark.parametrize("metrics", [None, "brier"])
def test_the_bootstrap_warns_of_a_model_that_memorises(metrics):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 25))).add_prefix("x")
    with pytest.warns(cs.CovstatsWarning, match="memorise"):
        cs.logistic("y ~ .").validate(
            noise.assign(y=np.arange(60) % 2), bootstrap=20, metrics=metrics
        )


def test_failed_resamples_are_counted_and_shown(traps):
    lone = traps.assign(y=traps.index == 4)
    with pytest.warns(cs.CovstatsWarning) as caught:
        validation = cs.logistic("y ~ age").validate(lone, folds=5)
    assert "Of 5 resamples, 1 failed" in str(caught[0].message)
    assert "AUC is undefined" in str(caught[1].message)
    assert validation.failed == 1
    assert any("1 failed" in note for note in validation.table().notes)
    assert np.isnan(by_metric(validation)["estimate"]["auc"])


def test_a_rare_level_fails_no_fold(traps):
    rare = traps.assign(stage=traps["stage"].mask(traps.index == 3, "D"))
    assert len(LOGISTIC.validate(rare, folds=5).rows) == 120


def test_results_do_not_depend_on_the_workers(traps, monkeypatch):
    several = LOGISTIC.validate(traps, folds=3, repeats=2).tidy()
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    pd.testing.assert_frame_equal(several, LOGISTIC.validate(traps, folds=3, repeats=2).tidy())


def test_sites_are_left_out_in_turn_and_pooled(traps):
    spec, traps = cs.logistic("y ~ age + trt"), pd.concat([traps] * 2)
    validation = spec.validate(traps, site="stage")
    own = [
        by_metric(spec.fit(traps[traps["stage"] != s]).evaluate(traps[traps["stage"] == s])).loc[
            "auc"
        ]
        for s in "ABC"
    ]
    auc, low, _ = np.array(own).T
    sites = validation.sites().tidy().query("metric == 'auc'")
    assert list(sites["estimate"]) == approx(auc)
    pooled = pool(special.logit(auc), (auc - low) / 1.959964 / (auc * (1 - auc)))
    assert by_metric(validation)["estimate"]["auc"] == approx(special.expit(pooled.estimate))
    assert [row[0] for row in validation.sites().table().texts()][:4] == [*"ABC", "Pooled"]
    with pytest.raises(cs.OptionError, match="cannot predict for a site"):
        LOGISTIC.validate(traps, site="stage")


def test_risks_are_steadier_with_more_patients(traps):
    def moved(rows):
        return (
            LOGISTIC.validate(rows, bootstrap=30, metrics="brier")
            .stability()
            .tidy()["mean_difference"]
            .mean()
        )

    assert moved(pd.concat([traps] * 9)) == approx(moved(traps) / 3, rel=0.3)


def test_specifications_are_compared_on_the_same_folds(traps):
    specs = {"BMI": cs.logistic("y ~ bmi"), "Age": cs.logistic("y ~ age + trt")}
    contest = cs.compare(specs, traps, folds=5, seed=3)
    assert (contest.best, contest.best_specification) == ("Age", specs["Age"])
    alone = specs["BMI"].validate(traps, folds=5, seed=3).tidy()
    assert list(contest.tidy().query("model == 'BMI'")["estimate"]) == approx(
        list(alone["estimate"]), nan_ok=True
    )
    assert cs.compare(specs, traps, folds=5, metrics="brier").best == "Age"
    with pytest.raises(cs.DataError, match="different rows"):
        cs.compare({**specs, "Gaps": cs.logistic("y ~ bm")}, traps)


def test_every_result_reaches_a_report(traps, tmp_path):
    spec, hazard = cs.logistic("y ~ age + trt"), cs.cox("Surv(t, e) ~ age + trt")
    fit = spec.fit(traps[:60])
    results = [
        fit.evaluate(traps[60:], by="trt"),
        fit.recalibrate(traps[60:]),
        spec.validate(traps, site="stage"),
        hazard.validate(traps, folds=3),
        cs.compare({"One": spec, "Other": LOGISTIC}, traps, folds=3),
        cs.sample_size(2, prevalence=0.3),
    ]
    text = cs.Report("Risk", guideline="tripod").add(*results).save(tmp_path / "r.txt").read_text()
    assert all(word in text for word in ("3-fold", "Riley", "recalibrated", "Pooled"))


@pytest.mark.parametrize(
    "options",
    [{"folds": 1}, {"folds": 500}, {"folds": 5, "bootstrap": 10}, {"seed": -1}, {"site": "bm"}],
)
def test_bad_schemes_are_refused(traps, options):
    with pytest.raises(cs.CovstatsError):
        LOGISTIC.validate(traps, **options)


def test_sites_without_events_do_not_bias_the_pooled_calibration():
    random = np.random.default_rng(0)
    site = np.append(np.arange(6000) % 3, 3 + np.arange(3000) % 40)
    x = random.normal(size=len(site))
    rows = pd.DataFrame({"site": site, "x": x, "y": random.random(len(x)) < special.expit(x - 4.5)})
    found = by_metric(cs.logistic("y ~ x").validate(rows, site="site"))
    assert found["estimate"]["observed_expected"] == approx(1, abs=0.05)
    assert found["estimate"]["brier"] == approx(found["apparent"]["brier"], rel=0.01)
    assert found["new_low"]["auc"] <= found["conf_low"]["auc"]
