"""A plug-in's estimator, which has no plain form, saved by skops."""

from __future__ import annotations

import copy
import io
import json
import types
import zipfile
from collections.abc import Collection, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import CovstatsError, FileError
from covstats.learners.learner import Learner
from covstats.learners.training import Trained
from covstats.saving.envelope import packed, unpacked

TAG = "skops"

# The parts of the built-in learners, which a trusted plug-in may use without their being named.
_FAMILIAR = {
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
# What prediction does not need, and what holds one value for each training row.
_LEFT_OUT = (
    "_feature_subsample_rng",
    "_sample_weight",
    "oob_decision_function_",
    "oob_prediction_",
)


class Archive:
    """What skops wrote: a schema of objects, and a file for each array."""

    def __init__(self, parts: dict[str, Any]) -> None:
        self.content = unpacked(parts)
        self.files = zipfile.ZipFile(io.BytesIO(self.content))
        members = self.files.infolist()
        size = sum(member.file_size for member in members)
        if size > len(self.content) or any(member.compress_type for member in members):
            raise ValueError("its estimator is packed twice")
        self.schema = json.loads(self.files.read("schema.json"))
        nodes = (p for p in parts_of(self.schema) if isinstance(p, dict) and "__loader__" in p)
        self.types = set(map(_type_of, nodes))
        self.unfamiliar = self.types - {
            f"{module}.{name}" for module, names in _FAMILIAR.items() for name in names.split()
        }


def taken_apart(estimator: Any) -> dict[str, Any]:
    if not hasattr(estimator, "get_params"):
        raise FileError(
            f"A model file holds no code, so it cannot hold the setting {estimator!r:.60}. Give "
            "the learner's parameters as numbers, text or estimators."
        )
    import skops.io

    try:
        content = packed(skops.io.dumps(_without_rows(estimator)))
    except Exception as error:
        raise FileError(f"skops cannot save {type(estimator).__name__}: {error}") from error
    survival = Learner("", estimator).is_survival
    libraries = ("scikit-learn", "scikit-survival") if survival else ("scikit-learn",)
    needs = " ".join(f"{name}=={version(name)}" for name in libraries)
    return {"needs": needs, "answers": _answers(estimator), **content}


def put_together(parts: dict[str, Any], trust: Collection[str]) -> Any:
    archive = Archive(parts)
    # skops vouches for types and not for their contents, so some trust is always needed.
    needed = archive.unfamiliar or {_type_of(archive.schema)}
    if lacking := sorted(needed - set(trust)):
        raise FileError(
            "Its estimator is made of types that covstats does not vouch for, and loading imports "
            f"them. If you trust them, pass trust={sorted(needed)!r:.2000} to fit.save and "
            f"cs.load (on the command line, as in --trust {lacking[0][:100]})."
        )
    import skops.io

    try:
        estimator = skops.io.loads(archive.content, trusted=sorted(archive.types))
        if parts["answers"] is not None:
            estimator.get_params()  # fails if this version has a parameter that the file lacks
            check_answers(_answers(estimator), parts["answers"])
    except Exception as error:
        raise FileError(
            f"Its estimator cannot be restored: {str(error).partition(chr(10))[0][:200]}. Unless "
            f"the file is damaged, install what it was saved with: {str(parts['needs'])[:100]}."
        ) from error
    return estimator


def made_up_rows(width: int) -> Array:
    """Those whose scores a file records, to catch a library that reads its old state wrongly."""
    spread = np.arange(8 * width).reshape(8, width) * 0.618034 % 1
    return spread * 2.0 ** np.arange(8)[:, None]


def check_answers(found: Array | None, recorded: Array) -> None:
    if not np.allclose(np.array(found, float), recorded, 1e-5, 1e-6, equal_nan=True):
        raise ValueError("it no longer gives the predictions that were recorded")


def parts_of(estimator: Any) -> Iterator[Any]:
    """An estimator and every object inside it."""
    waiting, seen = [estimator], set()
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | types.FunctionType | types.ModuleType):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, np.ndarray):
            waiting.extend(part.ravel() if part.dtype == object else ())
        elif isinstance(part, list | tuple):
            waiting.extend(part)
        else:
            waiting.extend(
                (part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()
            )


def _type_of(node: dict[str, Any]) -> str:
    return f"{node['__module__']}.{node['__class__']}"


def _answers(estimator: Any) -> Array | None:
    if not (width := getattr(estimator, "n_features_in_", 0)):
        return None
    try:
        return Trained(Learner("", estimator)).score(made_up_rows(width))
    except CovstatsError:  # a plug-in may take only certain values
        return None


def _without_rows(estimator: Any) -> Any:
    lean = copy.deepcopy(estimator)
    for part in parts_of(lean):
        own, kind = getattr(part, "__dict__", {}), type(part).__name__
        own.update({name: None for name in _LEFT_OUT if name in own})
        if kind == "KNeighborsClassifier" and "_tree" in own:
            own.update(_tree=None, _fit_method="brute")  # a search tree is a second copy of them
        if kind == "_BinMapper" and not part.is_categorical_.any():
            # In a small cohort these lie halfway between each pair of the patients' values.
            part.bin_thresholds_ = [np.empty(0) for _ in part.bin_thresholds_]
    return lean
