import dataclasses
import json
import pathlib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import covstats as cs
from covstats.cohort.operations import Operation
from covstats.core.analysis import Analysis
from covstats.core.family import FAMILIES
from covstats.core.model import Model
from covstats.result import Fact
from covstats.saving import envelope, estimators, tags
from covstats.steps.step import Learnt, Step


def test_a_loaded_fit_is_the_fit_without_its_rows(
    kind, fitted, predictions, keep_rows, patients, rows, path
):
    fit = fitted(kind)
    times = 10 if fit.is_survival else None
    loaded = cs.load(fit.save(path, times=times, keep_rows=kind in keep_rows))
    assert type(loaded.model) is type(fit.model)
    found, expected = (predictions(kind, one, rows) for one in (loaded, fit))
    np.testing.assert_allclose(found, expected, rtol=1e-13 if fit.is_survival else 0)
    pd.testing.assert_frame_equal(loaded.tidy(), fit.tidy(), check_exact=True)
    assert (loaded.n, loaded.events, loaded.threshold) == (fit.n, fit.events, fit.threshold)
    assert loaded.table().title == fit.table().title
    left_out = set(fit.record().methods) - set(loaded.record().methods)
    assert all(method.text.startswith("We defined days") for method in left_out)

    assert not any(name in path.read_text() for name in ("admitted", "hypertension", "smoking"))
    if kind not in keep_rows:
        arrays = (part for part in estimators.parts_of(loaded) if isinstance(part, np.ndarray))
        assert not [
            array.shape for array in arrays if {len(patients), fit.n or None} & set(array.shape)
        ]


def test_files_of_every_version_predict_what_they_did(committed, predictions, rows):
    recorded = json.loads(committed.with_name("predictions.json").read_text())[committed.stem]
    found = predictions(committed.stem, cs.load(committed), rows)
    np.testing.assert_allclose(found, np.array(recorded, float), rtol=1e-6)
    assert found.notna().sum() > 6


def test_a_file_of_version_1_is_saved_again_without_its_exact_curves(
    kind, version1, keep_rows, predictions, rows, path
):
    old = cs.load(version1 / f"{kind}.covstats")
    if kind in keep_rows:
        with pytest.raises(cs.FileError, match="keep_rows=True"):
            old.save(path)
        return
    new = cs.load(old.save(path))
    assert '"exact_at": null' not in path.read_text()
    change = abs(predictions(kind, new, rows) - predictions(kind, old, rows))
    assert change.mean() <= (0.03 if '"exact_at"' in path.read_text() else 0)  # strata of 40
    if old.is_survival:
        named = cs.load(old.save(path, times=10))
        np.testing.assert_allclose(*(predictions(kind, one, rows) for one in (named, old)), 1e-9)


def test_the_newest_files_hold_every_tag_and_family(version1):
    files = list(version1.with_name(f"version{envelope.VERSION}").glob("*.covstats"))
    if not files:
        pytest.skip("tests/data/models/make.py has not yet written this version's files")
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    ours = [name for name, family in FAMILIES.items() if family.__module__.startswith("covstats")]
    assert not [tag for tag in tags.KINDS if f'"type": "{tag}"' not in text]
    assert not [name for name in ours if f'"name": "{name}"' not in text]


def test_the_format_covers_every_model_step_and_field():
    def leaves(base):
        return {leaf for one in base.__subclasses__() for leaf in leaves(one)} or {base}

    ours = {
        one for base in (Model, Analysis, Step, Learnt, Operation, Fact) for one in leaves(base)
    }
    untagged = {one for one in ours if one.__module__.startswith("covstats")} - set(tags.TAGS)
    # Curves, states and evaluations are never saved, and a view of one category is made on request.
    assert {one.__name__ for one in untagged} <= {
        "CurveTests",
        "MetricsUsed",
        "StateDefinition",
        "OneCategory",
    }
    fields = {
        field.name
        for kind in tags.TAGS
        for field in dataclasses.fields(kind)
        if field.name not in tags.fields_of(kind).values()
    }
    in_the_text = {"cluster", "frailty", "package", "symbol"}  # of the specification's formula
    of_the_rows, fixed = (
        {"cohort", "data", "id", "resampled", "scheme", "full"},
        {"link", "ancillary", "own"},
    )
    assert fields == of_the_rows | fixed | in_the_text


@pytest.mark.parametrize("name", ["firth", "cox", "lasso", "steps"])
def test_a_person_can_read_the_coefficients(name, fitted, path):
    fit = fitted(name)
    text = fit.save(path).read_text()
    table = json.loads(text, parse_constant=pytest.fail)["model"]["coefficients"]["rows"]
    assert [(row["term"], row["estimate"]) for row in table] == list(
        zip(fit.tidy()["term"], fit.tidy()["estimate"], strict=True)
    )
    assert "zlib" not in text


@pytest.mark.parametrize("name", ["logistic", "cox", "lasso", "recalibrated"])
def test_a_loaded_fit_gives_its_equation_and_is_evaluated(name, fitted, path):
    fit = fitted(name)
    loaded, new = cs.load(fit.save(path, keep_rows=True)), cs.datasets.inpatients(150, seed=9)
    time = 10 if fit.is_survival else None
    assert repr(loaded.equation(time)) == repr(fit.equation(time))
    assert loaded.evaluate(new, time=time).tidy().equals(fit.evaluate(new, time=time).tidy())


def test_a_loaded_fit_is_reported_recalibrated_and_saved_again(fitted, patients, rows, path):
    fit = fitted("firth")
    loaded = cs.load(fit.save(path))
    assert loaded.inline("age") == fit.inline("age")
    assert loaded.predict_interval(rows).equals(fit.predict_interval(rows))
    assert loaded.save(path.with_name("again")).read_bytes() == path.read_bytes()
    assert loaded.specification.fit(patients).tidy().equals(fit.tidy())
    assert "Firth" in cs.Report("A model").add(loaded).save(path.with_suffix(".md")).read_text()
    updated = loaded.recalibrate(cs.datasets.inpatients(300, seed=5), "intercept")
    assert cs.load(updated.save(path)).predict(rows).equals(updated.predict(rows))


def test_a_loaded_ensembles_members_predict(fitted, rows, path):
    fit = fitted("ensemble")
    loaded = cs.load(fit.save(path, keep_rows=True))
    assert loaded.members[0].predict(rows, 10).equals(fit.members[0].predict(rows, 10))


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit, rows: fit.table(crude=True),
        lambda fit, rows: fit.proportional_hazards(),
        lambda fit, rows: fit.concordance(),
        lambda fit, rows: fit.influence(),
        lambda fit, rows: fit.predict_interval(rows, 10),
    ],
)
def test_what_needs_the_rows_says_so(ask, version1, rows):
    with pytest.raises(cs.OptionError, match="a model file does not hold"):
        ask(cs.load(version1 / "cox.covstats"), rows)


def test_awkward_names_and_values_survive(path):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            'a "b"\n`': random.choice(["nan", "größer\\", "<b>"], 90),
            "x": random.normal(-5, 1, 90),
            "y": random.integers(0, 2, 90),
        }
    ).assign(twin=lambda d: d["x"])
    with pytest.warns(cs.CovstatsWarning):
        fit = cs.logistic("y ~ . + I((x - mean(x))^2) + I(mean(x)^2 / x)").fit(frame)
    loaded = cs.load(fit.save(path))
    assert loaded.predict(frame).equals(fit.predict(frame))
    assert loaded.tidy().equals(fit.tidy())


@pytest.mark.parametrize(
    "learner, parameters",
    [
        ("xgboost", {"booster": "dart", "n_estimators": 4}),
        ("xgboost", {"booster": "gblinear", "max_depth": None, "n_estimators": 4}),
        ("xgboost", {"tree_method": "exact", "gamma": 3, "max_depth": 6, "n_estimators": 4}),
        ("random_forest", {"n_estimators": 4, "class_weight": {0: 1, 1: 3}, "max_leaf_nodes": 5}),
        ("gradient_boosting", {"max_iter": 4, "early_stopping": True}),
        ("survival_boosting", {"n_estimators": 4, "subsample": 0.6}),
        (ExtraTreesClassifier(4), {}),
        (GradientBoostingClassifier(n_estimators=4), {}),
        (LogisticRegression(), {}),
    ],
)
def test_learners_with_other_settings(learner, parameters, patients, rows, path):
    outcome, time = ("Surv(days, death)", 9) if learner == "survival_boosting" else ("death", None)
    fit = cs.model(f"{outcome} ~ age + sex", learner, **parameters).fit(patients)
    loaded = cs.load(fit.save(path, times=time, keep_rows=not isinstance(learner, str)))
    single = "booster" in parameters  # XGBoost adds these up in another order, in single precision
    found, expected = loaded.predict(rows, time), fit.predict(rows, time)
    np.testing.assert_allclose(found, expected, rtol=1e-6 if single else 1e-13)


class Prevalence(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.classes_, self.share_ = np.array([0, 1]), y.mean()
        return self

    def predict_proba(self, x):
        return np.tile([1 - self.share_, self.share_], (len(x), 1))

    predict = predict_proba


def test_a_plug_ins_types_must_be_trusted(patients, rows, path):
    fit = cs.model("death ~ age", cs.Learner("the prevalence", Prevalence())).fit(patients)
    trust = [f"{__name__}.Prevalence"]
    with pytest.raises(cs.FileError, match=r"not saved.*trust=\['\S+Prevalence'\]"):
        fit.save(path)
    fit.save(path, trust=trust)
    with pytest.raises(cs.FileError, match="does not vouch for"):
        cs.load(path)
    assert cs.load(path, trust=trust).predict(rows).equals(fit.predict(rows))


def test_the_analysts_own_function_is_refused(patients, path):
    fit = cs.logistic("death ~ half(age)").fit(patients.define(half=lambda x: x / 2))
    with pytest.raises(cs.FileError, match=r"cohort.derive\(name='half\(age\)'\)"):
        fit.save(path)
    assert not path.exists()


def test_an_interrupted_save_leaves_the_earlier_file(fitted, path, monkeypatch):
    earlier, write = fitted("firth").save(path).read_bytes(), pathlib.Path.write_bytes

    def interrupted(self, content):
        write(self, content[:500])
        raise KeyboardInterrupt

    monkeypatch.setattr(pathlib.Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted("cox").save(path)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]
