"""XGBoost on the ones of yes/no columns alone, which it sorts and counts far faster.

It takes what a sparse matrix leaves out as missing. To part a column's ones from its missing
values is to part them from its zeros, so the trees are the same once their splits are restated.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from scipy import sparse

from covstats.engine.blocks import Array
from covstats.learners.recipe import path_of

_FEW_CELLS = 100_000
_MOST_KEPT = 0.4  # the share of the cells above which a dense matrix is as fast
_BY_NODE = (
    "base_weights", "default_left", "left_children", "right_children", "loss_changes",
    "split_conditions", "split_indices", "split_type", "sum_hessian",
)  # fmt: skip
# Under any of these, a zero and a missing value are not alike, or the trees are stored otherwise.
_UNSET = ("booster", "tree_method", "updater", "monotone_constraints", "feature_types")


def yes_no_columns(estimator: Any, x: Array) -> Array | None:
    """The columns whose zeros are to be left out, if that is safe and saves time."""
    if path_of(estimator) != "xgboost.XGBClassifier" or x.size < _FEW_CELLS:
        return None
    settings = estimator.get_params()
    if any(settings.get(name) is not None for name in _UNSET) or not _is_nan(settings["missing"]):
        return None
    ones, zeros = (np.count_nonzero(x == value, axis=0) for value in (1, 0))
    yes_no = ones + zeros == len(x)
    return yes_no if zeros[yes_no].sum() > (1 - _MOST_KEPT) * x.size else None


def without_zeros(x: Array, yes_no: Array) -> Any:
    """Compressed sparse rows, in which the other columns keep their zeros."""
    everyone = np.arange(len(x))
    rows = [np.flatnonzero(x[:, j] != 0) if own else everyone for j, own in enumerate(yes_no)]
    values = np.concatenate([x[own, j] for j, own in enumerate(rows)], dtype=np.float32)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((values, np.concatenate(rows), starts), x.shape).tocsr()


def leave_held_out_rows_unbinned(estimator: Any) -> None:
    """Binned sparse rows take longer to predict, after every round, than the round itself."""
    import xgboost

    def create(ref: Any, **rows: Any) -> Any:
        if ref is None:  # the training rows
            return xgboost.QuantileDMatrix(**rows, nthread=jobs, max_bin=bins)
        return xgboost.DMatrix(**rows, nthread=jobs)

    jobs, bins = estimator.n_jobs, estimator.max_bin
    estimator._create_dmatrix = create  # there is no public option; without this, it is only slow


def restate(estimator: Any, yes_no: Array) -> None:
    """Make the fitted trees send zeros where they sent missing values: to the left, by value."""
    booster = estimator.get_booster()
    model = json.loads(booster.save_raw("json"))
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        for node in range(len(tree["parents"])):
            if (left := tree["left_children"][node]) < 0:
                continue
            right = tree["right_children"][node]
            tree["parents"][left] = tree["parents"][right] = node
            if not yes_no[tree["split_indices"][node]]:
                continue
            if not tree["default_left"][node]:
                for values in map(tree.get, _BY_NODE):
                    values[left], values[right] = values[right], values[left]
            tree["split_conditions"][node], tree["default_left"][node] = 1.0, 0
    booster.load_model(bytearray(json.dumps(model), "ascii"))


def _is_nan(value: float | None) -> bool:
    return value is None or bool(np.isnan(value))
