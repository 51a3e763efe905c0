"""Learners' files: without their libraries, with the same answers, and with no patient in them."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier
from sksurv.ensemble import ExtraSurvivalTrees

import covstats as cs
from covstats.learners.catalogue import _BUILT_IN
from covstats.saving import envelope

pytestmark = pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")

BINARY, SURVIVAL = "death ~ a + b + c", "Surv(days, death) ~ a + b + c"
FEW = {"n_estimators": 10}
SMALL = {
    **dict.fromkeys(("random_forest", "adaboost", "xgboost"), FEW),
    **dict.fromkeys(("survival_forest", "survival_boosting"), FEW),
    "gradient_boosting": {"max_iter": 10},
    "neural_network": {"networks": 2},
}


def simulated(n=400, seed=1):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, n))
    time, end = random.exponential(200 * np.exp(-a - b / 2)), random.uniform(50, 300, n)
    return pd.DataFrame(
        {"a": a, "b": b, "c": c > 0, "days": np.minimum(time, end), "death": time < end}
    )


ROWS, NEW = simulated(), simulated(30, seed=2)


def specified(name, **parameters):
    formula = SURVIVAL if name.startswith("survival") else BINARY
    return cs.model(formula, name, **SMALL.get(name, {}) | parameters)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each built-in learner's fit, horizon and file."""
    folder, found = tmp_path_factory.mktemp("learners"), {}
    for name in _BUILT_IN:
        fit = specified(name).fit(ROWS)
        time = 100 if fit.is_survival else None
        found[name] = (
            fit,
            time,
            fit.save(folder / name, times=time, keep_rows=name in ("knn", "svm")),
        )
    return found


def test_loading_and_predicting_import_no_learners_library(saved, version1):
    script = """
import json, sys
import pandas as pd
import covstats as cs
rows, paths = json.load(sys.stdin)
models = map(cs.load, paths)
risks = [m.predict(pd.DataFrame(rows), 100 if m.is_survival else None).tolist() for m in models]
print(json.dumps([risks, sorted({name.partition(".")[0] for name in sys.modules})]))
"""
    older = [version1 / f"{name}.covstats" for name in ("xgboost", "gradient_boosting", "svm")]
    paths = [*(path for _, _, path in saved.values()), *older]
    given = json.dumps(
        [NEW.assign(age=70, sex="Male", diabetes=True).to_dict("list"), paths], default=str
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    risks, imported = json.loads(done.stdout)
    assert not {"sklearn", "xgboost", "sksurv", "skops"} & set(imported)
    for (fit, time, _), risk in zip(saved.values(), risks, strict=False):
        np.testing.assert_allclose(risk, fit.predict(NEW, time), rtol=1e-12)


@pytest.mark.parametrize("name", _BUILT_IN)
def test_a_loaded_learner_is_explained_fitted_and_saved_again(name, saved, path):
    fit, time, file = saved[name]
    loaded = cs.load(file)
    assert repr(loaded.table()) == repr(fit.table())
    found, own = (one.importance(NEW, time=time).tidy() for one in (loaded, fit))
    pd.testing.assert_frame_equal(found, own)
    explained = loaded.explain(NEW, time=time, rows=20)
    risk = explained.prediction if explained.risk is None else explained.risk
    np.testing.assert_allclose(risk, fit.predict(NEW, time)[risk.index], atol=1e-5)
    assert loaded.specification.fit(ROWS).predict(NEW, time).equals(fit.predict(NEW, time))
    assert loaded.save(path, keep_rows=name in ("knn", "svm")).read_bytes() == file.read_bytes()
    with pytest.raises(cs.OptionError, match=r"specification.fit\(cohort\).estimator"):
        loaded.estimator  # noqa: B018


@pytest.mark.parametrize("name", [name for name in SMALL if name != "neural_network"] + ["lda"])
def test_version_1_learners_are_fitted_again(name, version1, patients, rows):
    loaded = cs.load(version1 / f"{name}.covstats")
    again, time = loaded.specification.fit(patients), 10 if loaded.is_survival else None
    np.testing.assert_allclose(again.predict(rows, time), loaded.predict(rows, time), atol=0.01)


def test_a_file_from_scikit_learn_1_6_opens(version1, rows):
    """covstats wrote it in format version 1, and gave these risks, under scikit-learn 1.6.1."""
    loaded = cs.load(version1.with_name("older_libraries") / "gradient_boosting.covstats")
    risks = [0.29933744128930817, 0.21573145562382487, 0.24306428476155492, 0.21423663697922096]
    np.testing.assert_allclose(loaded.predict(rows)[:4], risks, rtol=1e-12)


def test_an_estimator_without_a_form_is_a_plug_in(path):
    fit = cs.model(BINARY, "svm", probability=True).fit(ROWS[:100])
    with pytest.raises(cs.FileError, match=r"trust=\['sklearn.svm._classes.SVC'\]"):
        fit.save(path, keep_rows=True)
    trust = ["sklearn.svm._classes.SVC"]
    loaded = cs.load(fit.save(path, keep_rows=True, trust=trust), trust=trust)
    assert loaded.predict(NEW).equals(fit.predict(NEW))
    assert loaded.estimator.probability


def test_a_plug_in_needs_no_trust_for_familiar_parts_and_loses_its_values_by_row(path):
    bags = BaggingClassifier(DecisionTreeClassifier(max_depth=2), 20, oob_score=True)
    fit = cs.model(BINARY, cs.Learner("bagged trees", bags)).fit(ROWS)
    trust = ["sklearn.ensemble._bagging.BaggingClassifier"]
    loaded = cs.load(fit.save(path, trust=trust), trust=trust)
    assert loaded.estimator.oob_decision_function_ is None
    assert len(fit.estimator.oob_decision_function_) == len(ROWS)


@pytest.mark.parametrize(
    "spec",
    [
        specified("random_forest", min_samples_leaf=1),
        specified("gradient_boosting", min_samples_leaf=1, max_depth=6),
        specified("xgboost", min_child_weight=0, reg_lambda=0, max_depth=8),
        specified("survival_boosting", min_samples_leaf=1, max_depth=6),
        specified("random_forest", min_samples_leaf=1).balance("easy_ensemble", bags=2),
        cs.ensemble(
            [cs.logistic(BINARY), specified("random_forest", min_samples_leaf=1).balance("weights")]
        ),
    ],
)
def test_a_leaf_of_one_or_two_patients_needs_consent(spec, path):
    fit = spec.fit(ROWS)
    with pytest.raises(cs.FileError, match=r"under 3 patients.*keep_rows=True"):
        fit.save(path)
    with pytest.raises(cs.FileError, match="keep_rows=True"):
        cs.load(fit.save(path, keep_rows=True)).save(path)


def test_a_leaf_counts_patients_and_not_their_rows(path):
    visits = ROWS[:40].assign(patient=range(40)).loc[np.arange(40).repeat(30)]
    with pytest.raises(cs.FileError, match="under 3 patients"):
        specified("random_forest").fit(cs.Cohort(visits, id="patient")).save(path)


@pytest.mark.parametrize("name", [name for name in SMALL if name != "neural_network"])
def test_no_cut_lies_among_the_most_extreme_patients(name, path):
    rows = ROWS.copy()
    rows.loc[rows["a"].idxmin(), ["a", "death", "days"]] = -987.0, True, 1.0
    trees = cs.load(specified(name).fit(rows).save(path)).model.trained.form
    cuts, values = trees.number[~trees.is_leaf & (trees.column == 0)], np.sort(rows["a"])
    assert values[2] <= cuts.min() and cuts.max() <= values[-3]


@pytest.mark.parametrize(
    "name, parameters",
    [
        ("survival_forest", {}),
        ("survival_boosting", {}),
        ("survival_boosting", {"loss": "squared"}),
    ],
)
def test_curves_are_close_and_fall_over_several_events(name, parameters, path):
    fit = specified(name, **parameters).fit(ROWS)
    assert cs.load(fit.save(path, keep_rows=True)).predict(NEW, 77).equals(fit.predict(NEW, 77))
    for source in (cs.load(path), fit):
        loaded = cs.load(source.save(path, times=[30, 180]))
        for time in (30, 180):
            np.testing.assert_allclose(loaded.predict(NEW, time), fit.predict(NEW, time), 1e-12)
    errors = [abs(loaded.predict(NEW, t) - fit.predict(NEW, t)) for t in range(5, 250, 20)]
    assert np.mean(errors) < 0.01

    model = loaded.model
    assert not (model.curves.link and model.trained.curves)
    curves, events = (model.curves.link or model.trained).curves, ROWS["days"][ROWS["death"]]
    assert not np.isin(curves.time, ROWS["days"]).any()
    falls = np.flatnonzero(np.diff(curves.values).any(axis=0))
    assert min(events.between(*curves.time[j : j + 2]).sum() for j in falls[:-1]) >= 5
    with pytest.raises(cs.OptionError, match="did not keep the exact risk by 60"):
        loaded.save(path, times=60)


def test_a_plug_ins_exact_curves_need_consent(path):
    fit = cs.model(SURVIVAL, cs.Learner("extra trees", ExtraSurvivalTrees(2))).fit(ROWS)
    with pytest.raises(cs.FileError, match="keep_rows=True"):
        fit.save(path)


def test_a_forest_is_not_exact_around_one_event(saved, path):
    first, second = np.sort(ROWS["days"][ROWS["death"]])[:2]
    with pytest.raises(cs.OptionError, match="Fewer than 5 events"):
        saved["survival_forest"][0].save(path, times=(first + second) / 2)


@pytest.mark.parametrize(
    "field, value", [("right", 10**6), ("right", 1), ("column", 3), ("column", -1), ("roots", 1)]
)
def test_a_tree_that_points_astray_is_refused(field, value, saved, path):
    model = json.loads(saved["random_forest"][2].read_bytes())["model"]
    model["trained"]["form"][field]["values"][0] = value
    path.write_bytes(envelope.sealed(model))
    with pytest.raises(cs.FileError, match="do not fit together"):
        cs.load(path)


def test_a_file_names_only_known_estimators(saved, path):
    model = json.loads(saved["lda"][2].read_bytes())["model"]
    model["analysis"]["learner"]["estimator"]["path"] = "collections.Counter"
    path.write_bytes(envelope.sealed(model))
    with pytest.raises(cs.FileError, match="no learner's estimator"):
        cs.load(path)
