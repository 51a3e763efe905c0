"""Optuna's Bayesian search for a learner's parameters, on folds that are ready to fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.errors import CovstatsError, FitError, OptionError, check_count, check_seed
from covstats.learners.learner import Learner
from covstats.learners.training import Fold
from covstats.parallel import progress
from covstats.prose import several
from covstats.render import Column, Number, Row, Table
from covstats.result import Method, Record, Result

_FIRST_FOLDS = 2  # every trial runs these; only a promising one runs the rest
_RANDOM_TRIALS = 10
_PROMISING = 0.75  # the quantile of earlier trials that the first folds must reach


@dataclass(frozen=True)
class Search:
    trials: int
    folds: int
    rows: int
    space: Mapping[str, Any] | None
    seed: int

    def __post_init__(self) -> None:
        check_count("trials", self.trials, 1)
        check_count("folds", self.folds, 2, 100)
        check_count("rows", self.rows, 100, 10**9)
        check_seed(self.seed)
        if not isinstance(self.space, Mapping | None):
            raise OptionError("space must be a dict, as in space={'max_depth': (2, 6)}.")
        for name, values in (self.space or {}).items():
            if not (_is_range(values) or (isinstance(values, list) and values)):
                raise OptionError(
                    f"The space of {name} must be a range such as (2, 6) or a list of choices "
                    f"such as [2, 4, 6], not {values!r}."
                )

    def run(self, learner: Learner, folds: Sequence[Fold], seed: int, scope: str) -> Tuning:
        """`seed` is the learner's, and `scope` says in words which rows the folds hold."""
        from covstats.learners.trials import Sampler, cross_validate

        sampler = Sampler(self.space or {}, self.seed, _RANDOM_TRIALS)
        trials: list[dict[str, Any]] = []
        openings: list[float] = []
        failure = None
        for _ in progress(range(self.trials), f"Tuning {learner.title}"):
            parameters = sampler.ask()
            candidate = learner.having(parameters)
            try:
                scores = cross_validate(candidate, folds[:_FIRST_FOLDS], seed)
                openings.append(float(scores[:, 0].mean()))
                if len(openings) <= 3 or openings[-1] >= np.quantile(openings[:-1], _PROMISING):
                    scores = np.vstack(
                        [scores, cross_validate(candidate, folds[_FIRST_FOLDS:], seed)]
                    )
            except CovstatsError as error:  # such as more neighbours than rows
                sampler.tell(0.0)
                trials.append({**parameters, "score": np.nan, "folds": 0})
                failure = error
                continue
            # Trials are compared on the folds that all of them ran.
            sampler.tell(openings[-1])
            if learner.rounds:
                parameters[learner.rounds] = round(scores[:, 1].mean())
            trials.append({**parameters, "score": scores[:, 0].mean(), "folds": len(scores)})
        whole = [trial for trial in trials if trial["folds"] == len(folds)]
        if not whole:
            raise FitError(f"All {self.trials:,} trials failed. {failure}")
        best = dict(max(whole, key=lambda trial: trial["score"]))
        score, _ = best.pop("score"), best.pop("folds")
        metric = "C-index" if learner.is_survival else "AUC"
        method = self._description(learner, metric, scope, self.trials - len(whole))
        return Tuning(best, float(score), metric, tuple(trials), method)

    def within(self, learner: Learner, fixed: Mapping[str, Any]) -> Search:
        """The search with its space settled: a parameter that the analyst set is left alone."""
        default = {name: values for name, values in learner.space.items() if name not in fixed}
        space = dict(default if self.space is None else self.space)
        if not space:
            raise OptionError(
                "There is nothing to search for this learner. Name its parameters, as in "
                "tune(space={'max_depth': (2, 6)})."
            )
        learner.check_names(space)
        return replace(self, space=space)

    def _description(self, learner: Learner, metric: str, scope: str, stopped: int) -> Method:
        ranges = "; ".join(
            f"{name} {' to '.join(map(str, v)) if _is_range(v) else ' or '.join(map(str, v))}"
            for name, v in (self.space or {}).items()
        )
        text = (
            f"Hyperparameters were tuned by "
            f"{several(self.trials, 'trial')} of Bayesian optimisation (tree-structured Parzen "
            f"estimator, seed {self.seed}) for the mean {metric} in stratified {self.folds}-fold "
            f"cross-validation of {scope}."
        )
        if stopped:
            text += (
                f" Trials that failed, or were outside the best quarter after {_FIRST_FOLDS} "
                f"folds, were stopped ({stopped:,})."
            )
        if learner.rounds:
            text += " The number of boosting rounds was the folds' mean under early stopping."
        return Method("tuning", text, detail=f"Searched for {learner.title}: {ranges}.")


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Result):
    """A search's trials. The best score was picked as the best, so it flatters the model.

    >>> search = cs.model("death ~ age + urea", "lda").tune(2, folds=2).fit(cohort).tuning
    """

    parameters: dict[str, Any]
    score: float
    metric: str
    trials: tuple[dict[str, Any], ...]
    method: Method

    def tidy(self) -> pd.DataFrame:
        """One row a trial: its parameters, its mean score, and the folds that it ran.

        >>> search.tidy()
        """
        return pd.DataFrame(self.trials).rename_axis("trial").reset_index()

    def table(self) -> Table:
        rows = [Row([name, shown(value)]) for name, value in self.parameters.items()]
        rows.append(Row([f"{self.metric} in the search (optimistic)", Number(self.score, 3)]))
        columns = [Column("Parameter"), Column("Best value")]
        return Table(
            "Tuned parameters", columns, rows, [f"{self.method.text} {self.method.detail}".strip()]
        )

    def record(self) -> Record:
        return Record((self.method,), libraries=("optuna",))


def shown(value: Any) -> str:
    """A parameter's value in a sentence or a table."""
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _is_range(values: Any) -> bool:
    numbers = isinstance(values, tuple) and all(isinstance(v, int | float) for v in values)
    return numbers and len(values) == 2 and values[0] < values[1]
