"""Learners' estimators: ours as plain numbers, XGBoost's in its own JSON, and others by skops."""

from __future__ import annotations

import copy
import io
import json
import zipfile
from collections.abc import Collection, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import CovstatsError, FileError
from covstats.learners.learner import Learner
from covstats.learners.training import Trained
from covstats.saving import estimator_checks
from covstats.saving.envelope import packed, unpacked

_OURS = {
    "logistic classifier": ("prior_scale", "classes_", "coef_", "intercept_"),
    "averaged networks": ("hidden", "decay", "networks", "random_state", "classes_", "networks_"),
}
TAGS = (*_OURS, "xgboost", "skops")

# All that skops may import unless the reader trusts more. Its own default list is far longer.
_TRUSTED = {
    "_loss": "CyHalfBinomialLoss",  # as older scikit-learns name sklearn._loss._loss
    "builtins": "dict list tuple str int float bool NoneType",
    "numpy": "ndarray float64 float32 int64 int32 uint8 uint32 uint64 bool",
    "numpy.random.mtrand": "RandomState",
    "sklearn._loss._loss": "CyHalfBinomialLoss",
    "sklearn._loss.link": "IdentityLink Interval LogitLink",
    "sklearn._loss.loss": "HalfBinomialLoss",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis",
    "sklearn.dummy": "DummyClassifier",
    "sklearn.ensemble._forest": "ExtraTreesClassifier RandomForestClassifier",
    "sklearn.ensemble._gb": "GradientBoostingClassifier",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting": "HistGradientBoostingClassifier",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.ensemble._weight_boosting": "AdaBoostClassifier",
    "sklearn.linear_model._logistic": "LogisticRegression",
    "sklearn.naive_bayes": "GaussianNB",
    "sklearn.neighbors._classification": "KNeighborsClassifier",
    "sklearn.neural_network._multilayer_perceptron": "MLPClassifier",
    "sklearn.preprocessing._label": "LabelBinarizer LabelEncoder",
    "sklearn.svm._classes": "LinearSVC SVC",
    "sklearn.tree._classes": "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier",
    "sklearn.tree._tree": "Tree",
    "sksurv.ensemble.boosting": "GradientBoostingSurvivalAnalysis",
    "sksurv.ensemble.forest": "RandomSurvivalForest",
    "sksurv.ensemble.survival_loss": "CoxPH",
    "sksurv.functions": "StepFunction",
    "sksurv.linear_model.coxph": "BreslowEstimator CoxPHSurvivalAnalysis",
    "sksurv.tree.tree": "SurvivalTree",
}
# The ways in which skops may build them: none takes a function or a method from the file.
_LOADERS = (
    "Cached ConstructorFromReduce Dict Json List Loss NdArray Object RandomState Tree Tuple Type"
)
# What prediction does not need, and what holds one value for each training row.
_LEFT_OUT = (
    "_feature_subsample_rng",
    "_sample_weight",
    "oob_decision_function_",
    "oob_prediction_",
)


def taken_apart(estimator: Any) -> tuple[str, dict[str, Any]]:
    if not hasattr(estimator, "get_params"):
        raise FileError(
            f"A model file holds no code, so it cannot hold the setting {estimator!r:.60}. Give "
            "the learner's parameters as numbers, text or estimators."
        )
    for tag, kind in _our_classes().items():
        if type(estimator) is kind:
            return tag, {k: v for k, v in vars(estimator).items() if k in _OURS[tag]}
    if (
        f"{type(estimator).__module__}.{type(estimator).__name__}"
        == "xgboost.sklearn.XGBClassifier"
    ):
        fitted = estimator.__sklearn_is_fitted__()
        tag, library = "xgboost", "xgboost"
        parts = {"parameters": {k: v for k, v in estimator.get_params().items() if v is not None}}
        parts |= packed(bytes(estimator.get_booster().save_raw("json"))) if fitted else {}
    else:
        import skops.io

        survival = Learner("", estimator).is_survival
        tag, library = "skops", "scikit-survival" if survival else "scikit-learn"
        try:
            parts = packed(skops.io.dumps(_without_rows(estimator)))
        except Exception as error:
            raise FileError(f"skops cannot save {type(estimator).__name__}: {error}") from error
    return tag, {"needs": _installed(library), "answers": _answers(estimator), **parts}


def put_together(tag: str, parts: dict[str, Any], trust: Collection[str]) -> Any:
    if tag in _OURS:
        estimator = _our_classes()[tag]()
        vars(estimator).update({name: parts[name] for name in _OURS[tag] if name in parts})
        return estimator
    content = unpacked(parts) if "zlib" in parts else b""
    try:
        if tag == "xgboost":
            estimator = _from_xgboost(content, parts["parameters"])
        else:
            estimator = _from_skops(content, trust)
        recorded, found = parts["answers"], np.array(_answers(estimator), float)
        if recorded is not None:
            estimator.get_params()  # fails if this version has a parameter that the file lacks
            if not np.allclose(found, recorded, 1e-5, 1e-7, equal_nan=True):
                raise ValueError("it no longer gives the predictions that were recorded")
    except FileError:
        raise
    except Exception as error:
        raise FileError(
            f"Its estimator cannot be restored: {str(error).partition(chr(10))[0][:200]}. Unless "
            f"the file is damaged, install what it was saved with: {str(parts['needs'])[:100]}."
        ) from error
    return estimator


def _our_classes() -> dict[str, type]:
    from covstats.learners.logistic import LogisticClassifier
    from covstats.learners.networks import AveragedNetworks

    return {"logistic classifier": LogisticClassifier, "averaged networks": AveragedNetworks}


def _installed(library: str) -> str:
    if library == "xgboost":  # whose distribution has several names
        import xgboost

        return f"xgboost=={xgboost.__version__}"
    return " ".join(f"{name}=={version(name)}" for name in sorted({"scikit-learn", library}))


def _answers(estimator: Any) -> Array | None:
    """Scores for made-up rows, by which a library that reads its old state wrongly is caught."""
    if not (width := getattr(estimator, "n_features_in_", 0)):
        return None
    spread = np.arange(8 * width).reshape(8, width) * 0.618034 % 1
    try:
        return Trained(Learner("", estimator)).score(spread * 2.0 ** np.arange(8)[:, None])
    except CovstatsError:  # a plug-in may take only certain values
        return None


def _without_rows(estimator: Any) -> Any:
    lean = copy.deepcopy(estimator)
    for part in estimator_checks.parts_of(lean):
        own, kind = getattr(part, "__dict__", {}), type(part).__name__
        own.update({name: None for name in _LEFT_OUT if name in own})
        if kind == "KNeighborsClassifier" and "_tree" in own:
            own.update(_tree=None, _fit_method="brute")  # a search tree could not be checked
        if kind == "_BinMapper" and not part.is_categorical_.any():
            # In a small cohort these lie halfway between each pair of the patients' values.
            part.bin_thresholds_ = [np.empty(0) for _ in part.bin_thresholds_]
    return lean


def _from_xgboost(content: bytes, parameters: dict[str, Any]) -> Any:
    from xgboost import XGBClassifier

    estimator = XGBClassifier(**parameters)
    if content:
        model = json.loads(content)
        estimator_checks.check_booster(model)
        estimator.load_model(bytearray(json.dumps(model, separators=(",", ":")).encode()))
    return estimator


def _from_skops(content: bytes, trust: Collection[str]) -> Any:
    import skops.io

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if any(m.compress_type for m in members) or sum(m.file_size for m in members) > len(
            content
        ):
            raise ValueError("it is packed twice")
        nodes = list(_nodes(json.loads(archive.read("schema.json"))))
    named = {f"{node['__module__']}.{node['__class__']}" for node in nodes}
    listed = {f"{module}.{name}" for module, names in _TRUSTED.items() for name in names.split()}
    if unknown := sorted(named - listed - set(trust)):
        raise FileError(
            "Its estimator is made of types that covstats does not vouch for, and loading imports "
            f"them. If you trust them, pass trust={sorted(named - listed)!r:.2000} to fit.save and "
            f"cs.load (on the command line, as in --trust {unknown[0][:100]})."
        )
    if not named <= listed:  # then it is as safe as the types that the reader trusts
        return skops.io.loads(content, trusted=sorted(named))
    if strays := {node["__loader__"].removesuffix("Node") for node in nodes} - set(
        _LOADERS.split()
    ):
        raise ValueError(f"it asks skops for {sorted(strays)}")
    estimator = skops.io.loads(content, trusted=sorted(named))
    estimator_checks.check_estimator(estimator)
    return estimator


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    waiting = [schema]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict) and "__loader__" in part:
            yield part
        if isinstance(part, dict | list):
            waiting.extend(part.values() if isinstance(part, dict) else part)
