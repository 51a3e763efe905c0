"""What a learner's trees say of its variables: their gain, and exact SHAP values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.explanation.explained_rows import columns_of
from covstats.formula import Design, replay
from covstats.learners.forms import TreeSum
from covstats.learners.library_calls import quietly
from covstats.learners.training import Trained
from covstats.quiet import silenced

_NODE_VISITS = 50_000_000  # TreeSHAP visits every node for every row


@dataclass(frozen=True)
class ExplainedTrees:
    trained: Trained
    design: Design
    form: TreeSum

    libraries = ("shap",)

    @classmethod
    def of(cls, model: Model) -> ExplainedTrees | None:
        if model.estimator and isinstance(form := model.estimator[0].plain.form, TreeSum):
            return cls(*model.estimator, form)
        return None

    def affordable(self, most: int) -> int:
        """The rows that can be explained in seconds. A large cohort's forest has deep trees."""
        return int(np.clip(round(_NODE_VISITS / len(self.form.right), -2), 100, most))

    def shap(self, rows: Cohort) -> tuple[float, pd.DataFrame, str]:
        """The base value, the values of prepared rows, and their scale."""
        with silenced():  # of its own use of matplotlib
            import shap

        form = self.form
        x = form.inputs(self.trained.inputs(replay(self.design, rows).matrix()))
        ends = [*form.roots[1:], len(form.right)]
        trees = [_for_shap(form, root, end) for root, end in zip(form.roots, ends, strict=True)]
        with quietly("TreeSHAP"):
            explainer = shap.TreeExplainer({"trees": trees})
            values = explainer.shap_values(x, check_additivity=False)
        base = np.ravel(explainer.expected_value)[0] + form.constant / form.divisor
        risks = form.link == "identity" and self.trained.output == "as is"
        return float(base), by_variable(self.design, values), "probability" if risks else "log-odds"


def _for_shap(form: TreeSum, root: int, end: int) -> dict[str, Array]:
    own = slice(root, end)
    leaf, number = form.is_leaf[own], form.number[own]
    left = np.where(leaf, -1, np.arange(len(leaf)) + 1)
    right = np.where(leaf, -1, form.right[own] - root)
    rightwards = False if form.missing_right is None else form.missing_right[own]
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(rightwards, right, left),
        "features": np.where(leaf, -1, form.column[own]),
        "thresholds": number,
        "values": np.where(leaf, number / form.divisor, 0)[:, None],
        "node_sample_weight": form.cover[own],
    }


def gain(model: Model) -> pd.Series | None:
    """Each variable's share of what all the splits gained; None for a model without trees."""
    if not model.estimator:
        return None
    trained, design = model.estimator
    if form := trained.plain.form:
        gains = form.gains if isinstance(form, TreeSum) else None
    else:
        try:
            gains = trained.learner.estimator.feature_importances_
        except (AttributeError, NotImplementedError, ValueError):
            return None
    return None if gains is None else by_variable(design, gains[None] / (gains.sum() or 1)).iloc[0]


def by_variable(design: Design, amounts: Array) -> pd.DataFrame:
    """Design columns summed by variable. A term of several variables shares its amount equally."""
    totals = {name: np.zeros(len(amounts)) for name in columns_of(design)}
    for term in design.terms:
        names = columns_of(Design((term,), False))
        for name in names:
            totals[name] += amounts[:, design.spans[term.name]].sum(axis=1) / len(names)
    return pd.DataFrame(totals)
