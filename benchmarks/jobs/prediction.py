"""Measures of prediction, their validation, and learners."""

import numpy as np
import pandas as pd
from cohorts import competing, scored

import covstats as cs
from jobs.job import COLUMNS, DEATH, Job, columns_of


def metric(formula, name, **options):
    columns = ["estimate", "conf_low", "conf_high"]
    return lambda frame: columns_of(
        cs.evaluate(formula, frame, metrics=name, **options).tidy(), *columns
    )


def lifelines_concordance(frame):
    from lifelines.utils import concordance_index

    return concordance_index(frame["days"], -frame["risk"], frame["death"])


def stepwise(frame):
    fit = cs.logistic(DEATH).select("aic").fit(frame)
    return [len(fit.tidy()), -2 * fit.model.maximum.loglik]


def optimism(frame):
    table = cs.logistic(DEATH).validate(frame, bootstrap=200).tidy().set_index("metric")
    return table.loc["auc", ["apparent", "estimate"]]


def competing_scored(rows):
    frame = competing(rows)
    return frame[["time", "cause"]].assign(risk=1 / (1 + np.exp(1 - frame["x0"] / 2)))


def competing_scores(frame):
    return metric("Surv(time, cause) ~ risk", ["auc", "brier"], time=0.5, cause=1)(frame)


def booster():
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=100, max_depth=6, random_state=1)


def through_formula(frame):
    return cs.model(DEATH, learner=booster()).fit(frame).predict(frame).mean()


_matrices = {}


def on_ready_matrix(frame):
    """The matrix is built in the first run, which the best time leaves out."""
    if len(frame) not in _matrices:
        _matrices[len(frame)] = pd.get_dummies(frame[COLUMNS]).to_numpy(np.float32)
    x = _matrices[len(frame)]
    return booster().fit(x, frame["death"]).predict_proba(x)[:, 1].mean(dtype=float)


JOBS = {
    "concordance": Job(
        "C-index with standard error", 800_000, "3x",
        metric("Surv(days, death) ~ risk", "c_index"),
        {"lifelines": lifelines_concordance}, "R concordance", scored,
    ),
    "auc": Job(
        "AUC with DeLong interval", 800_000, "3x",
        metric("death ~ risk", "auc"), r_peer="R pROC", data=scored,
    ),
    "competing_scores": Job(
        "AUC and Brier score with competing risks", 20_000, "10x",
        competing_scores, r_peer="R riskRegression", data=competing_scored,
        tolerance=1e-5,  # its errors have other small-sample factors
    ),
    "stepwise": Job("Stepwise by AIC", 2_000, "1x", stepwise, r_peer="R step"),
    # The tolerances of the two bootstraps allow for the peers' different resamples.
    "optimism": Job(
        "Optimism bootstrap, 200 resamples", 5_000, "15x",
        optimism, r_peer="R rms", tolerance=3e-3,
    ),
    "bootstrap": Job(
        "Bootstrap AUC, 200 resamples", 160_000, "20x",
        metric("death ~ risk", "auc", bootstrap=200), r_peer="R pROC", data=scored, tolerance=1e-3,
    ),
    "xgboost": Job(
        "XGBoost through a formula", 200_000, "0.87x",
        through_formula, {"XGBoost on a matrix": on_ready_matrix}, tolerance=1e-3,
    ),
}  # fmt: skip
