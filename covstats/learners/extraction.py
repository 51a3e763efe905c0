"""The plain form of a fitted estimator.

Only attributes are read and no method is called, so the state that an old model file stored serves
as well as the estimator itself. XGBoost alone is asked for its JSON.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.learners import forms
from covstats.learners.forms import Form, TreeSum
from covstats.learners.recipe import Recipe, path_of

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
# XGBoost's objectives whose predictions are not the sum itself.
_OBJECTIVES: dict[str, forms.Link] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"), "exp"),
    "binary:hinge": "step",
}


def form_of(estimator: Any) -> Form | None:
    """None for an estimator, or for settings, that no form covers."""
    read = (_SMALL | _LARGE).get(path_of(estimator))
    try:
        return read(estimator) if read else None
    except AttributeError:  # a later library may keep things elsewhere, and still predicts itself
        return None


def recipe_of(value: Any) -> Any:
    """A known estimator by name, without what it learnt. Any other setting is left as it is."""
    if isinstance(value, Recipe):
        return value
    if path_of(value) in KNOWN:
        settings = value.get_params(deep=False)
        return Recipe(path_of(value), {name: recipe_of(part) for name, part in settings.items()})
    if isinstance(value, list | set):
        return [*map(recipe_of, value)]
    return None if isinstance(value, np.random.RandomState) else value


def is_large(estimator: Any) -> bool:
    """Whether it is many trees, which their own library walks faster than they are read."""
    return path_of(estimator) in _LARGE


def _line(estimator: Any) -> Form:
    return forms.LinearScore(
        float(np.ravel(estimator.intercept_)[0]), estimator.coef_[0], "logistic"
    )


def _cox(estimator: Any) -> Form:
    return forms.LinearScore(0.0, estimator.coef_, "identity")


def _gaussians(estimator: Any) -> Form:
    return forms.Gaussians(estimator.class_prior_, estimator.theta_, estimator.var_)


def _networks(networks: Sequence[Any]) -> Form:
    weights = zip(*(network.coefs_ for network in networks), strict=True)
    biases = zip(*(network.intercepts_ for network in networks), strict=True)
    return forms.Networks(
        tuple(map(np.array, weights)), tuple(map(np.array, biases)), networks[0].activation
    )


def _kernel(svm: Any) -> Form | None:
    if (
        svm.probability is True
        or svm._sparse
        or svm.kernel not in ("rbf", "linear", "poly", "sigmoid")
    ):
        return None
    # What gamma="scale" came to has no public name.
    settings = svm.kernel, float(svm._gamma), float(svm.coef0), int(svm.degree)
    return forms.Kernel(
        svm.support_vectors_, svm.dual_coef_[0], float(svm.intercept_[0]), *settings
    )


def _neighbours(knn: Any) -> Form | None:
    metric, options = knn.effective_metric_, knn.effective_metric_params_
    power = options.get("p", 0) if metric == "minkowski" else _POWERS.get(metric, 0)
    plain = knn.weights in ("uniform", "distance", None) and options.get("w") is None
    if power < 1 or not plain or not isinstance(knn._fit_X, np.ndarray):
        return None
    if knn.n_neighbors > len(knn._fit_X):  # which the library explains
        return None
    points, own = np.unique(knn._fit_X, axis=0, return_inverse=True)
    counts = np.bincount(own.ravel()), np.bincount(own.ravel(), knn._y)
    return forms.Neighbours(points, *counts, knn.n_neighbors, power, knn.weights == "distance")


class _Nodes(NamedTuple):
    """One tree, with its nodes in its library's order. A leaf's left child is -1."""

    left: Array
    right: Array
    column: Array
    cut: Array
    answer: Array
    cover: Array
    missing_right: Array


def _order(left: Array, right: Array) -> Array:
    """The nodes that can be reached, each followed by its left child."""
    branches = np.flatnonzero(left >= 0)
    if len(left) == 2 * len(branches) + 1 and np.array_equal(left[branches], branches + 1):
        return np.arange(len(left))
    lefts, rights, order, waiting = left.tolist(), right.tolist(), [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if lefts[node] >= 0:
            if not node < min(lefts[node], rights[node]) or len(order) > len(lefts):
                raise ValueError("its trees do not fit together")
            waiting += rights[node], lefts[node]
    return np.array(order)


def _laid_out(trees: Sequence[_Nodes]) -> dict[str, Any]:
    """The arrays of a `TreeSum`."""
    parts, roots = [], [0]
    for tree in trees:
        order = _order(tree.left, tree.right)
        place = np.zeros(len(tree.left), np.intp)
        place[order] = roots[-1] + np.arange(len(order))
        own = _Nodes(*(array[order] for array in tree))
        leaf = own.left < 0
        right = place[np.where(leaf, order, own.right)]
        number = np.where(leaf, own.answer, own.cut).astype(float)
        number = number.clip(max=np.finfo(float).max)  # a cut at infinity parts gaps from values
        column, cover = np.where(leaf, 0, own.column), own.cover.astype(float)
        parts.append((column, right, number, cover, own.missing_right & ~leaf))
        roots.append(roots[-1] + len(order))
    arrays = map(np.concatenate, zip(*parts, strict=True))
    names = "column", "right", "number", "cover", "missing_right"
    return dict(zip(names, arrays, strict=True), roots=np.array(roots[:-1]))


def _nodes(tree: Any, answer: Array) -> _Nodes:
    """Of scikit-learn's `Tree`."""
    splits = tree.children_left, tree.children_right, tree.feature, tree.threshold
    return _Nodes(*splits, answer, tree.weighted_n_node_samples, tree.missing_go_to_left == 0)


def _gains(estimator: Any) -> Array:
    """What one tree's splits on each column took off its impurity."""
    tree = estimator.tree_
    impurity = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    fall = impurity - impurity[tree.children_left] - impurity[tree.children_right]
    splits = tree.children_left >= 0
    return np.bincount(tree.feature[splits], fall[splits], estimator.n_features_in_)


def _shares(gains: Array) -> Array:
    return gains / (gains.sum() or 1)


def _forest(members: Sequence[Any]) -> Form:
    trees = _laid_out([_nodes(one.tree_, one.tree_.value[:, 0, 1]) for one in members])
    gains = np.sum([_shares(_gains(one)) for one in members], axis=0)
    return TreeSum(**trees, gains=gains, divisor=len(members))


def _adaboost(boost: Any) -> Form | None:
    members = boost.estimators_
    if not all(path_of(one) in _TREES for one in members):
        return None
    weights = (boost.estimator_weights_ / boost.estimator_weights_.sum())[: len(members)]
    votes = (np.where(one.tree_.value[:, 0].argmax(axis=1), 2, -2) for one in members)
    trees = [
        _nodes(one.tree_, w * vote) for one, w, vote in zip(members, weights, votes, strict=True)
    ]
    gains = weights @ np.array([_shares(_gains(one)) for one in members])
    return TreeSum(**_laid_out(trees), gains=gains, link="logistic")


def _boosted(boost: Any, scales: Array) -> TreeSum:
    members, rates = boost.estimators_[:, 0], boost.learning_rate * scales
    trees = [
        _nodes(one.tree_, rate * one.tree_.value[:, 0, 0])
        for one, rate in zip(members, rates, strict=True)
    ]
    return TreeSum(**_laid_out(trees), gains=np.sum([_gains(one) for one in members], axis=0))


def _gradient_boosting(boost: Any) -> Form | None:
    if boost.loss != "log_loss" or boost.init not in (None, "zero"):
        return None
    constant = 0.0 if boost.init else float(special.logit(boost.init_.class_prior_[1]))
    trees = _boosted(boost, np.ones(len(boost.estimators_)))
    return replace(trees, constant=constant, link="logistic")


def _survival_boosting(boost: Any) -> Form:
    count = len(boost.estimators_)
    trees = _boosted(boost, boost._scale[:count] if boost.dropout_rate else np.ones(count))
    return replace(trees, link="identity" if boost.loss == "coxph" else "exp")


def _survival_forest(members: Sequence[Any]) -> Form:
    def events(one: Any) -> Array:
        value = one.tree_.value
        return value[:, 0, 0] if one.low_memory else value[:, one.is_event_time_, 0].sum(axis=1)

    trees = _laid_out([_nodes(one.tree_, events(one)) for one in members])
    return forms.SurvivalForest(**trees, gains=None, divisor=len(members))


def _histogram_boosting(boost: Any) -> Form | None:
    """It has no public account of its trees."""
    if boost.is_categorical_ is not None or boost.loss != "log_loss":
        return None
    trees, gains = [], np.zeros(boost.n_features_in_)
    for (predictor,) in boost._predictors:
        nodes, splits = predictor.nodes, predictor.nodes["is_leaf"] == 0
        left, right = (np.where(splits, nodes[side].astype(int), -1) for side in ("left", "right"))
        rest = [nodes[name] for name in ("feature_idx", "num_threshold", "value", "count")]
        trees.append(_Nodes._make([left, right, *rest, nodes["missing_go_to_left"] == 0]))
        np.add.at(gains, nodes["feature_idx"][splits], nodes["gain"][splits])
    constant = boost._baseline_prediction.item()
    return TreeSum(
        **_laid_out(trees), gains=gains, constant=constant, link="logistic", single_inputs=False
    )


def of_xgboost(content: bytes | bytearray, missing: float | None) -> Form | None:
    """From XGBoost's JSON model, whose numbers are all of single precision."""
    learner = json.loads(content)["learner"]
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    if (sizes["num_class"], sizes["num_target"]) != ("0", "1"):
        return None
    link = _OBJECTIVES.get(learner["objective"]["name"], "identity")
    constant = np.float32(sizes["base_score"].strip("[]"))
    if link == "logistic":
        constant = -np.float32(np.log(float(1 / constant - 1)))
    elif link == "exp":
        constant = np.log(constant)
    missing = None if missing is None or np.isnan(missing) else float(missing)
    if booster["name"] == "gblinear":
        *slopes, bias = np.array(booster["model"]["weights"], np.float32).tolist()
        # A missing value adds nothing, as a zero does.
        return (
            None if missing else forms.LinearScore(float(constant) + bias, np.array(slopes), link)
        )

    model = booster.get("gbtree", booster)["model"]
    stored = model["trees"]
    # Dropout's weights are the booster's in earlier versions, and the model's in later ones.
    weights = (booster | model).get("weight_drop") or [1] * len(stored)
    if not stored or any(any(tree["split_type"]) for tree in stored):  # splits on categories
        return None
    trees, gains = [], np.zeros(int(sizes["num_feature"]))
    for tree, weight in zip(stored, weights, strict=True):
        left, right, column = (
            np.array(tree[name]) for name in ("left_children", "right_children", "split_indices")
        )
        number = np.array(tree["split_conditions"], np.float32)
        cut = np.nextafter(number, np.float32(-np.inf))  # a value equal to its cut goes right
        answer, cover = number * np.float32(weight), np.array(tree["sum_hessian"], np.float32)
        trees.append(
            _Nodes(left, right, column, cut, answer, cover, np.array(tree["default_left"]) == 0)
        )
        order = _order(left, right)
        splits = order[left[order] >= 0]
        np.add.at(gains, column[splits], np.array(tree["loss_changes"])[splits])
    return TreeSum(
        **_laid_out(trees),
        gains=gains,
        constant=float(constant),
        link=link,
        single_sums=True,
        missing=missing,
    )


def curves_of(estimator: Any) -> forms.TimeCurves | None:
    """Those of an estimator that has a form, if it predicts survival."""
    path = path_of(estimator)
    if path in _SURVIVAL_TREES and not estimator.low_memory:
        trees = [one.tree_ for one in _SURVIVAL_TREES[path](estimator)]
        leaves = np.concatenate([tree.value[_leaves(tree), :, 1] for tree in trees])
        return forms.TimeCurves(np.append(0, estimator.unique_times_), np.insert(leaves, 0, 1, 1))
    if path in _PROPORTIONAL and estimator._baseline_model:
        baseline = estimator._baseline_model.cum_baseline_hazard_
        return forms.TimeCurves(np.append(0, baseline.x), np.append(0, baseline.y)[None])
    return None


def _leaves(tree: Any) -> Array:
    order = _order(tree.children_left, tree.children_right)
    return order[tree.children_left[order] < 0]


Reader = Callable[[Any], Form | None]
_TREES = ("sklearn.tree.DecisionTreeClassifier", "sklearn.tree.ExtraTreeClassifier")
_PROPORTIONAL = (
    "sksurv.ensemble.GradientBoostingSurvivalAnalysis",
    "sksurv.linear_model.CoxPHSurvivalAnalysis",
)
_SURVIVAL_TREES: dict[str, Callable[[Any], Sequence[Any]]] = {
    "sksurv.ensemble.RandomSurvivalForest": lambda forest: forest.estimators_,
    "sksurv.tree.SurvivalTree": lambda tree: [tree],
}
_SMALL: dict[str, Reader] = {
    "covstats.learners.logistic.LogisticClassifier": _line,
    "covstats.learners.networks.AveragedNetworks": lambda mean: _networks(mean.networks_),
    "sklearn.discriminant_analysis.LinearDiscriminantAnalysis": _line,
    "sklearn.ensemble.AdaBoostClassifier": _adaboost,
    "sklearn.linear_model.LogisticRegression": _line,
    "sklearn.naive_bayes.GaussianNB": _gaussians,
    "sklearn.neighbors.KNeighborsClassifier": _neighbours,
    "sklearn.neural_network.MLPClassifier": lambda network: _networks([network]),
    "sklearn.svm.LinearSVC": _line,
    "sklearn.svm.SVC": _kernel,
    "sksurv.linear_model.CoxPHSurvivalAnalysis": _cox,
}
_LARGE: dict[str, Reader] = {
    **dict.fromkeys(_TREES, lambda tree: _forest([tree])),
    "sklearn.ensemble.ExtraTreesClassifier": lambda forest: _forest(forest.estimators_),
    "sklearn.ensemble.GradientBoostingClassifier": _gradient_boosting,
    "sklearn.ensemble.HistGradientBoostingClassifier": _histogram_boosting,
    "sklearn.ensemble.RandomForestClassifier": lambda forest: _forest(forest.estimators_),
    "sksurv.ensemble.GradientBoostingSurvivalAnalysis": _survival_boosting,
    "sksurv.ensemble.RandomSurvivalForest": lambda forest: _survival_forest(forest.estimators_),
    "sksurv.tree.SurvivalTree": lambda tree: _survival_forest([tree]),
    "xgboost.XGBClassifier": lambda xgb: of_xgboost(
        xgb.get_booster().save_raw("json"), xgb.missing
    ),
}
KNOWN = {*_SMALL, *_LARGE}
