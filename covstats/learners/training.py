"""A learner fitted to a matrix, with the same answer on any number of cores."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse, special
from threadpoolctl import ThreadpoolController

from covstats.cohort.resampling import Resample, folds
from covstats.engine.blocks import Array
from covstats.errors import FitError
from covstats.formula import Outcome
from covstats.learners import extraction, sparse_trees
from covstats.learners.forms import Form, LinearScore, TimeCurves
from covstats.learners.learner import Learner
from covstats.learners.library_calls import quietly
from covstats.learners.recipe import Recipe
from covstats.parallel import cores, on_threads, single_threaded_blas

TREE_ROWS = 50_000  # more rows than this in one tree of a forest cost memory and add little
MOST_TIMES = 200  # a survival forest stores a curve over every distinct time in every node
FOLDS = 5

FEWEST_EVENTS = 0.01  # keeps a leaf without events off the end of the log scale
_BLOCK = 16_384
_PROBES = 50  # made-up rows, on which a form must predict as its library does
_SPARSE_BELOW = 0.25  # the share of cells that are not zero

# What an estimator predicts, where that is neither a risk nor a score like a log hazard ratio.
Output = Literal["as is", "log-odds", "time", "events"]


class Rows(NamedTuple):
    x: Array
    outcome: Outcome
    weights: Array | None = None
    units: Array | None = None  # the patient or cluster of each row, if rows may share one

    def take(self, rows: Array) -> Rows:
        weights, units = (None if a is None else a[rows] for a in (self.weights, self.units))
        return Rows(self.x[rows], self.outcome.take(rows), weights, units)

    def folds(self, seed: int) -> list[Resample]:
        """Stratified folds of whole units. A single unit has none."""
        labels = np.arange(len(self.x)) if self.units is None else self.units
        distinct, units = np.unique(labels, return_inverse=True)
        count = min(len(distinct), FOLDS)
        return folds(units, self.outcome.value, count, seed=seed) if count > 1 else []

    @property
    def target(self) -> Array:
        """The outcome as scikit-learn or scikit-survival takes it."""
        event, time = self.outcome.value == 1, self.outcome.time
        if time is None:
            return event.astype(np.int8)
        from sksurv.util import Surv

        if len(np.unique(time)) > MOST_TIMES:
            shares = np.linspace(0, 1, MOST_TIMES)
            grid = np.unique([*np.quantile(time[event], shares, method="lower"), time.max()])
            # A censored row was seen only as far as the last point that it passed.
            before = grid[(np.searchsorted(grid, time, "right") - 1).clip(0)]
            time = np.where(event, grid[np.searchsorted(grid, time)], np.minimum(before, time))
            time = np.where(time < grid[0], time.min(), time)
        return Surv.from_arrays(event, time)


class Fold(NamedTuple):
    training: Rows
    testing: Rows


@dataclass(frozen=True, eq=False)
class Trained:
    learner: Learner  # whose estimator is now fitted, unless a model file gave only the form
    centres: Array | None = None
    scales: Array | None = None
    output: Output = "as is"
    form: Form | None = None  # which predicts in place of the estimator
    curves: TimeCurves | None = None  # the form's, if it predicts survival

    @functools.cached_property
    def plain(self) -> Trained:
        """Predicting by its form, if it has one."""
        estimator = self.learner.estimator
        if self.form or not (form := extraction.form_of(estimator)):
            return self
        plain = replace(self, form=form, curves=extraction.curves_of(estimator))
        if not extraction.is_large(estimator):
            return plain
        # Trees are read from their library's inner layout, which any later version may change.
        x = np.random.default_rng(0).standard_cauchy((_PROBES, estimator.n_features_in_))
        ours, theirs = (one.in_blocks(one._predict, x) for one in (plain, self))
        return plain if np.allclose(ours, theirs, 1e-4, 1e-4) else self

    def inputs(self, x: Array) -> Array:
        """A design matrix as the estimator takes it."""
        return x if self.centres is None else (x - self.centres) / self.scales

    def score(self, x: Array) -> Array:
        """The probability of the event, or a score that rises with it."""
        score = self.in_blocks(self._predict, x)
        if self.learner.is_survival:
            if self.output == "time":
                return -np.log(score.clip(1e-12))
            return np.log(score + FEWEST_EVENTS) if self.output == "events" else score
        if self.output == "log-odds":
            return special.expit(score)
        if (abs(score - 0.5) > 0.5 + 1e-6).any():
            raise FitError(
                f"The probabilities of {self.learner.title} run from {score.min():.3g} to "
                f"{score.max():.3g}, so they are not risks. Give it a logistic loss."
            )
        return score

    def _predict(self, x: Array) -> Array:
        estimator = self.learner.estimator
        if self.form:
            return self.form.predict(x)
        if self.learner.is_survival:
            return estimator.predict(x)
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(x)[:, 1]
        return special.expit(getattr(estimator, "decision_function", estimator.predict)(x))

    def line(self) -> tuple[float, Array] | None:
        """A linear classifier's constant and coefficients, for the design's own columns."""
        if not isinstance(self.form, LinearScore) or self.learner.is_survival:
            return None
        if extraction.is_large(self.learner.estimator):  # XGBoost's line is read only to save it
            return None
        beta, constant = self.form.slopes, self.form.constant
        if self.centres is None:
            return constant, beta
        return constant - float((beta / self.scales) @ self.centres), beta / self.scales

    def check(self, width: int) -> None:
        """Raise an error unless a form that came from a file suits this many columns."""
        if isinstance(self.learner.estimator, Recipe):
            assert self.form
            self.form.check(width)
            if self.curves:
                self.form.survival(np.zeros((1, width)), self.curves.at(self.curves.time[-1]))

    def in_blocks(self, predict: Callable[[Array], Array], x: Array) -> Array:
        """Blocks of rows share the cores. A forest's own threads would add up in any order."""

        def block(start: int) -> Array:
            with quietly("Prediction"), nullcontext() if self.form else _threads(1):
                return predict(self.inputs(x[start : start + _BLOCK]))

        return np.concatenate([np.empty(0), *on_threads(block, range(0, len(x), _BLOCK))])


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnOnes(Trained):
    """XGBoost, for as long as it takes the zeros of `yes_no` columns as missing."""

    yes_no: Array

    def inputs(self, x: Array) -> Array:
        return sparse_trees.without_zeros(x, self.yes_no)


def train(learner: Learner, rows: Rows, seed: int) -> Trained:
    trained = fit(ready(learner, rows, seed), rows)
    if isinstance(trained, _OnOnes):
        sparse_trees.restate(trained.learner.estimator, trained.yes_no)
        trained = Trained(trained.learner, output=trained.output)
    if "n_jobs" in trained.learner.estimator.get_params():
        trained.learner.estimator.set_params(n_jobs=1)
    return trained if extraction.is_large(learner.estimator) else trained.plain


def ready(learner: Learner, rows: Rows, seed: int) -> Trained:
    """A fresh estimator with its seed and its share of the cores, and the columns' scaling."""
    own = learner.having({}).estimator.get_params()
    settings: dict[str, Any] = {
        k: seed for k in own if k.endswith("random_state") and own[k] is None
    }
    if "n_jobs" in own:
        settings["n_jobs"] = _cores_for(rows.x)
    unlimited = learner.subsample and own[learner.subsample] is None and own.get("bootstrap", True)
    if unlimited and len(rows.x) > TREE_ROWS:
        settings[learner.subsample] = TREE_ROWS
    trained = Trained(learner.having(settings))
    if not learner.scaled:
        yes_no = sparse_trees.yes_no_columns(trained.learner.estimator, rows.x)
        return trained if yes_no is None else _OnOnes(trained.learner, yes_no=yes_no)
    scales = np.where(np.ptp(rows.x, axis=0) > 0, rows.x.std(axis=0), 1)
    return replace(trained, centres=rows.x.mean(axis=0), scales=scales)


def fit(trained: Trained, rows: Rows, **options: Any) -> Trained:
    estimator, x, y = trained.learner.estimator, trained.inputs(rows.x), rows.target
    if rows.weights is not None and _takes_weights(trained.learner):
        options["sample_weight"] = rows.weights
    elif rows.weights is not None:
        copies = _copies(rows.weights)
        x, y = x.repeat(copies, axis=0), y.repeat(copies)
    if trained.learner.sparse and np.count_nonzero(x) < _SPARSE_BELOW * x.size:
        x = sparse.csc_array(x, dtype=np.float32)
    with (
        quietly(f"Fitting {trained.learner.title}"),
        _threads(_cores_for(rows.x)),
        single_threaded_blas(),
        _faster(trained.learner),
    ):
        estimator.fit(x, y, **options)
    return replace(trained, output=_output(trained.learner))


def _takes_weights(learner: Learner) -> bool:
    from sklearn.utils.validation import has_fit_parameter

    if learner.is_survival:
        from covstats.learners.cox_loss import BOOSTERS

        if isinstance(learner.estimator, BOOSTERS):
            return False
    return has_fit_parameter(learner.estimator, "sample_weight")


def _faster(learner: Learner) -> AbstractContextManager[None]:
    if not learner.is_survival:
        return nullcontext()
    from covstats.learners.cox_loss import sorted_loss

    return sorted_loss(learner.estimator)


def _output(fitted: Learner) -> Output:
    if not fitted.is_survival:
        return "as is" if fitted.objective.endswith(":logistic") else "log-odds"
    # scikit-survival's own `score` reads this flag, and there is no public one.
    if not getattr(fitted.estimator, "_predict_risk_score", True):
        return "time"
    return "events" if hasattr(fitted.estimator, "is_event_time_") else "as is"  # as its trees do


def _copies(weights: Array) -> Array:
    """For a learner that takes no weights: whole copies of rows, in proportion to them."""
    unit = max(weights[weights > 0].min(), weights.mean() / 3)
    order = np.argsort(weights, kind="stable")
    copies = np.empty(len(weights), int)
    copies[order] = np.diff(np.round(np.cumsum(weights[order] / unit)), prepend=0)
    return copies


def _cores_for(x: Array) -> int:
    """On a small matrix, threads spend longer waiting for each other than working."""
    return cores() if x.size > 100_000 else 1


def _threads(count: int) -> AbstractContextManager[Any]:
    """Limit OpenMP, whose setting belongs to the calling thread."""
    return _controller().limit(limits=count, user_api="openmp")


@functools.cache
def _controller() -> ThreadpoolController:
    import sklearn  # noqa: F401  Its OpenMP must be loaded to be found.

    return ThreadpoolController()
