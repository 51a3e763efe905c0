"""Format version 1 stored the libraries' own objects. Their state is read, and none is rebuilt."""

from __future__ import annotations

import io
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from covstats.learners import extraction
from covstats.learners.forms import Form, Neighbours, TimeCurves
from covstats.learners.recipe import Recipe, public_path
from covstats.learners.training import Trained
from covstats.saving import estimators
from covstats.saving.envelope import unpacked
from covstats.saving.tags import MAX_COLUMNS

_OURS = {
    "logistic classifier": "covstats.learners.logistic.LogisticClassifier",
    "averaged networks": "covstats.learners.networks.AveragedNetworks",
}
TAGS = (*_OURS, "xgboost", "stored estimator", "stored learner")

_TREE_ARRAYS = {"left_child": "children_left", "right_child": "children_right"}
_KEY_TYPES = {"int": int, "int64": int, "float": float, "float64": float}


class _Stored(Recipe):
    """An object's stored attributes, under the name of its class."""

    def __getattr__(self, name: str) -> Any:
        if name not in self.settings:
            raise AttributeError(name)
        return self.settings[name]


@dataclass(frozen=True)
class _Fitted:
    recipe: Recipe
    form: Form | None
    curves: TimeCurves | None = None
    stored: _Stored | None = None


def put_together(tag: str, parts: dict[str, Any], trust: Collection[str]) -> Any:
    if tag == "stored learner":
        return _trained(Trained(**parts))
    if tag == "xgboost":
        recipe = Recipe("xgboost.XGBClassifier", parts["parameters"])
        if "zlib" not in parts:
            return recipe
        form = extraction.of_xgboost(unpacked(parts), recipe.settings.get("missing"))
        if form is None:
            raise ValueError("its trees have no plain form")
        return _Fitted(recipe, form)
    if tag in _OURS:
        if "networks_" in parts:
            parts["networks_"] = [network.stored for network in parts["networks_"]]
        return _read(_Stored(_OURS[tag], parts))
    archive = estimators.Archive(parts)
    if archive.unfamiliar or not (found := _read(_value(archive.schema, archive))):
        return estimators.put_together(parts, trust)
    if isinstance(found, _Fitted) and found.stored and found.form:
        if isinstance(found.form, Neighbours):  # whose ties the library broke by the rows' order
            return found.recipe.__sklearn_clone__().fit(found.stored._fit_X, found.stored._y)
        if parts["answers"] is not None:
            rows = estimators.made_up_rows(found.stored.n_features_in_)
            estimators.check_answers(found.form.predict(rows), parts["answers"])
    return found


def _trained(trained: Trained) -> Trained:
    if not isinstance(fitted := trained.learner.estimator, _Fitted):
        return trained
    learner = replace(trained.learner, estimator=fitted.recipe)
    return replace(trained, learner=learner, form=fitted.form, curves=fitted.curves)


def _read(stored: _Stored) -> Recipe | _Fitted | None:
    """None for what only its library can use."""
    if stored.path not in extraction.KNOWN:
        return None
    if not {"classes_", "n_features_in_"} & set(stored.settings):
        return _recipe(stored)
    if stored.settings.get("n_features_in_", 0) > MAX_COLUMNS:
        raise ValueError("its estimator has too many columns")
    form = extraction.form_of(stored)
    return _Fitted(_recipe(stored), form, extraction.curves_of(stored), stored) if form else None


def _recipe(stored: _Stored) -> Recipe:
    """By scikit-learn's rule, what an estimator learnt starts or ends with an underscore."""
    settings = {
        name: _recipe(value) if isinstance(value, _Stored) else value
        for name, value in stored.settings.items()
        if name == name.strip("_")
    }
    return Recipe(stored.path, settings)


def _value(node: dict[str, Any], archive: estimators.Archive) -> Any:
    """One node of skops's schema. Those that no form needs, such as random states, are None."""
    content = node.get("content")
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(node["content"])
        case "NdArrayNode" if node["type"] == "numpy":
            array = np.load(io.BytesIO(archive.files.read(node["file"])), allow_pickle=False)
            return array if array.ndim else array.item()
        case "NdArrayNode":
            return np.array([_value(item, archive) for item in node["content"]], object)
        case "ListNode":
            return [_value(item, archive) for item in node["content"]]
        case "TupleNode":
            return tuple(_value(item, archive) for item in node["content"])
        case "DictNode":
            kinds = (_KEY_TYPES.get(key["__class__"], str) for key in node["key_types"]["content"])
            pairs = zip(kinds, node["content"].items(), strict=True)
            return {kind(key): _value(item, archive) for kind, (key, item) in pairs}
        case "ObjectNode" if content:
            path = public_path(node["__module__"], node["__class__"])
            return _Stored(path, _value(content, archive))
        case "TreeNode":
            state = _value(node["content"], archive)
            nodes = state["nodes"]
            arrays = {_TREE_ARRAYS.get(name, name): nodes[name] for name in nodes.dtype.names}
            return SimpleNamespace(**arrays, value=state["values"])
    return None
