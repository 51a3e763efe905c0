"""The calls that specify a model for prediction, or load one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from covstats.api.fluent import Fit, Specification
from covstats.api.landmarking import LandmarkFit
from covstats.api.step_verbs import as_names
from covstats.cohort.study import study_of
from covstats.errors import FormulaError, OptionError, check_seed, examples
from covstats.families.cox import Ties
from covstats.families.lasso.penalised import Lasso
from covstats.families.lasso.problem import LassoOptions, Rule
from covstats.families.machine_learning import Learning
from covstats.formula import is_call, sides
from covstats.learners.catalogue import find_learner
from covstats.procedures.dynamic import landmarks_of
from covstats.procedures.ensemble import Ensemble
from covstats.procedures.published import entered


def lasso(
    formula: str,
    *,
    penalty: float | Rule | None = None,
    alpha: float = 1.0,
    keep: Sequence[str] | str = (),
    folds: int = 10,
    seed: int = 1,
    weights: str | None = None,
    ties: Ties = "breslow",
) -> Specification:
    """Penalised logistic, linear or Cox regression, as the outcome requires. R's `glmnet`.

    Args:
        formula: the outcome and the candidate predictors.
        penalty: glmnet's lambda, or the rule by which cross-validation chooses it: "1se" (the
            default) or "min".
        alpha: 1 is the LASSO, 0 is ridge regression, and between them is the elastic net.
        keep: the terms that are not penalised.
        folds, seed: of that cross-validation.
        weights: a column of case weights.
        ties: for survival, "breslow" or "efron".

    >>> cs.lasso("death ~ age + sex + crp + urea", penalty="min", keep=["age"]).impute()
    """
    if sides(formula)[0] is None:
        raise FormulaError("cs.lasso needs a formula with an outcome, such as 'death ~ .'.")
    penalty = "1se" if penalty is None else penalty
    options = LassoOptions(penalty, alpha, as_names(keep), folds, seed, ties)
    formula, study = study_of(formula, weights)
    return Specification(Lasso(formula, options, study=study))


def model(
    formula: str, learner: Any = "logistic", *, seed: int = 1, **parameters: Any
) -> Specification:
    """A risk model for a yes/no or `Surv()` outcome.

    Args:
        formula: the outcome and the candidate predictors.
        learner: a name such as "xgboost", a scikit-learn or scikit-survival estimator, or a
            `Learner`.
        seed: of the learner, and of its inner folds.
        parameters: the estimator's own.

    >>> cs.model("death ~ age + crp + urea", "xgboost", max_depth=3).impute()
    """
    outcome, _ = sides(formula)
    if outcome is None:
        raise FormulaError("cs.model needs a formula with an outcome, such as 'death ~ age'.")
    check_seed(seed)
    found = find_learner(learner, survival=is_call(outcome, "Surv"))
    formula, study = study_of(formula)
    return Specification(Learning(formula, found.having(parameters), parameters, seed, study=study))


def ensemble(
    members: Sequence[Specification], weights: Sequence[float] | str | None = None
) -> Specification:
    """The weighted mean of several specifications' risks.

    Args:
        members: specifications that share one outcome.
        weights: one for each; equal by default. "learn" finds those with the least out-of-fold log
            loss.

    >>> cs.ensemble([spec, cs.model("death ~ age + urea", "lda")], weights=[0.7, 0.3])
    """
    if not (isinstance(members, list | tuple) and len(members) > 1):
        raise OptionError("An ensemble takes a list of two or more specifications.")
    if strays := [type(m).__name__ for m in members if not isinstance(m, Specification)]:
        raise OptionError(
            f"An ensemble takes specifications, before .fit(), not {examples(strays)}."
        )
    return Specification(Ensemble.of([member.analysis for member in members], weights))


def published(
    outcome: str,
    coefficients: Mapping[str, float],
    *,
    baseline: Mapping[float, float] | None = None,
) -> Fit:
    """A logistic or Cox model from a paper, to evaluate, compare or recalibrate like any fit.

    Args:
        outcome: as on the left of a formula.
        coefficients: log odds ratios or log hazard ratios, by the expression that each multiplies.
        baseline: for a Cox model, survival at some times where the terms and any constant add up to
            0.

    >>> cs.published("death", {"Intercept": -4.2, "age": 0.05, "sex == 'Male'": 0.3})
    >>> cs.published("Surv(days, death)", {"age - 60": 0.04}, baseline={30: 0.91})
    """
    return Fit(entered(outcome, coefficients, baseline))


def load(path: str | Path, *, trust: Collection[str] = ()) -> Fit:
    """The fit that `fit.save(path)` wrote. No code from the file is run.

    Args:
        path: the model file.
        trust: the further types, as in "package.module.Class", that a plug-in's model needs.

    >>> cs.load(fit.save("mortality.covstats")).predict(test)
    """
    from covstats.saving import model_file

    found = model_file.load(path, trust)
    return LandmarkFit(found) if landmarks_of(found) else Fit(found)
