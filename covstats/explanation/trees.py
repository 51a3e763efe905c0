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
from covstats.learners.quiet import quietly
from covstats.learners.training import Trained
from covstats.parallel import cores
from covstats.quiet import silenced

# The estimators that TreeSHAP reads, and the scale on which their trees add up.
_SCALES = {
    "XGBClassifier": "log-odds",
    "HistGradientBoostingClassifier": "log-odds",
    "GradientBoostingClassifier": "log-odds",
    "RandomForestClassifier": "probability",
    "ExtraTreesClassifier": "probability",
    "DecisionTreeClassifier": "probability",
}
_NODE_VISITS = 50_000_000  # TreeSHAP visits every node for every row


@dataclass(frozen=True)
class Trees:
    trained: Trained
    design: Design
    kind: str

    @classmethod
    def of(cls, model: Model) -> Trees | None:
        if (
            model.estimator
            and (kind := type(model.estimator[0].learner.estimator).__name__) in _SCALES
        ):
            return cls(*model.estimator, kind)
        return None

    @property
    def libraries(self) -> tuple[str, ...]:
        return () if self.kind == "XGBClassifier" else ("shap",)

    def affordable(self, most: int) -> int:
        """The rows that can be explained in seconds. A large cohort's forest has deep trees."""
        trees = np.ravel(
            np.array(getattr(self.trained.learner.estimator, "estimators_", []), object)
        )
        nodes = sum(tree.tree_.node_count for tree in trees)
        return int(np.clip(round(_NODE_VISITS / (nodes + 1), -2), 100, most))

    def shap(self, rows: Cohort) -> tuple[float, pd.DataFrame, str]:
        """The base value, the values of prepared rows, and their scale."""
        estimator = self.trained.learner.estimator
        x = self.trained.inputs(replay(self.design, rows).matrix())
        with quietly("TreeSHAP"):
            if self.kind == "XGBClassifier":
                import xgboost

                booster = estimator.get_booster().copy()
                booster.set_param("nthread", cores())
                found = booster.predict(xgboost.DMatrix(x), pred_contribs=True).astype(float)
                base, values = found[0, -1], found[:, :-1]
            else:
                with silenced():  # of its own use of matplotlib
                    import shap

                explainer = shap.TreeExplainer(estimator)
                values = explainer.shap_values(x, check_additivity=False)
                base = np.ravel(explainer.expected_value)[-1]
                values = values[..., 1] if values.ndim == 3 else values
        return float(base), by_variable(self.design, values), _SCALES[self.kind]


def gain(model: Model) -> pd.Series | None:
    """Each variable's share of what all the splits gained; None for a model without trees."""
    if not model.estimator:
        return None
    trained, design = model.estimator
    estimator, gains = trained.learner.estimator, np.zeros(design.width)
    if hasattr(estimator, "get_booster"):
        for name, total in estimator.get_booster().get_score(importance_type="total_gain").items():
            gains[int(name[1:])] = total
    elif hasattr(estimator, "_predictors"):  # histogram boosting has no public account of it
        nodes = np.concatenate([tree.nodes for (tree,) in estimator._predictors])
        splits = nodes[nodes["is_leaf"] == 0]
        np.add.at(gains, splits["feature_idx"], splits["gain"])
    else:
        try:
            gains = estimator.feature_importances_
        except (AttributeError, NotImplementedError):
            return None
    return by_variable(design, gains[None] / (gains.sum() or 1)).iloc[0]


def by_variable(design: Design, amounts: Array) -> pd.DataFrame:
    """Design columns summed by variable. A term of several variables shares its amount equally."""
    totals = {name: np.zeros(len(amounts)) for name in columns_of(design)}
    for term in design.terms:
        names = columns_of(Design((term,), False))
        for name in names:
            totals[name] += amounts[:, design.spans[term.name]].sum(axis=1) / len(names)
    return pd.DataFrame(totals)
