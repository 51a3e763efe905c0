"""Checks on what compiled code would index blindly.

skops vouches for types, not contents, and XGBoost believes its own format. A child or a column
that is out of range would end the process rather than raise.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

import numpy as np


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


def check_estimator(estimator: Any) -> None:
    """scikit-learn refuses rows that are not `n_features_in_` wide, so columns must be below it."""
    width = getattr(estimator, "n_features_in_", 0)
    for part in parts_of(estimator):
        kind, own = type(part).__name__, getattr(part, "__dict__", {})
        _require(not any(callable(getattr(type(part), name, None)) for name in own))
        _require(own.get("_preprocessor") is None)
        if kind == "Tree":
            _require(0 < part.node_count <= part.capacity and part.value.size > 0)
            _check_tree(part.children_left, part.children_right, part.feature, width)
        elif kind == "TreePredictor":
            nodes = part.nodes
            left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
            _check_tree(left, nodes["right"], nodes["feature_idx"], width)
            _require(not nodes["is_categorical"].any())
        elif kind.startswith("GradientBoosting") and "estimators_" in own:
            _require(part.estimators_.shape[1] == own.get("n_trees_per_iteration_", 1) == 1)
            _require(all(type(one.tree_).__name__ == "Tree" for one in part.estimators_.ravel()))
        elif kind == "SVC" and "support_" in own:
            count, columns = part.support_vectors_.shape
            _require(part.kernel != "precomputed" and not part._sparse and part._impl == "c_svc")
            _require(columns == width and part._dual_coef_.shape == (1, count))
            _require(part._n_support.shape == (2,) and part._n_support.min() >= 0)
            _require(part._n_support.sum() == count == len(part.support_))
            _require(len(part._intercept_) == 1 >= len(part._probA) == len(part._probB))
        elif kind == "KNeighborsClassifier" and "_fit_X" in own:
            part.fit(part._fit_X, part.classes_[part._y])  # a search tree is grown, never read


def check_booster(model: dict[str, Any]) -> None:
    sizes, booster = (model["learner"][k] for k in ("learner_model_param", "gradient_booster"))
    width, inner = int(sizes["num_feature"]), booster.get("gbtree", booster)["model"]
    _require((sizes["num_class"], sizes["num_target"]) == ("0", "1") and 0 < width <= 1_000_000)
    if booster["name"] == "gblinear":
        _require(len(inner["weights"]) == width + 1)
        return
    trees, rounds = inner["trees"], inner["iteration_indptr"]
    _require(int(inner["gbtree_model_param"]["num_trees"]) == len(trees))
    _require([tree["id"] for tree in trees] == list(range(len(trees))))
    _require(inner["tree_info"] == [0] * len(trees) and not any(inner.get("cats", {}).values()))
    _require(rounds == sorted(rounds) and (rounds[0], rounds[-1]) == (0, len(trees)))
    _require(len(booster.get("weight_drop", trees)) == len(trees))
    for tree in trees:
        shape, parents = tree["tree_param"], np.array(tree["parents"])
        lengths = {len(part) for key, part in tree.items() if isinstance(part, list) and part}
        _require(lengths == {int(shape["num_nodes"])} and int(shape["size_leaf_vector"]) <= 1)
        _require(not any(part for key, part in tree.items() if key.startswith("categories")))
        _require(not any(tree["split_type"]) and int(shape["num_feature"]) == width)
        _require(((parents >= 0) & (parents < np.arange(len(parents))))[1:].all())
        _require(parents[0] in (-1, 2**31 - 1))
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        _check_tree(left, right, np.array(tree["split_indices"]), width)


def _check_tree(left: Any, right: Any, column: Any, width: int) -> None:
    """Every branch reads a column that exists, and leads onwards to two nodes of its own."""
    branches = np.flatnonzero(left != -1)
    children = np.array([left[branches], right[branches]])
    _require(len(left) > 0 and ((children > branches) & (children < len(left))).all())
    _require(len(np.unique(children)) == children.size)
    _require(((column[branches] >= 0) & (column[branches] < width)).all())


def _require(sound: Any) -> None:
    if not sound:
        raise ValueError("its trees or arrays do not fit together")
