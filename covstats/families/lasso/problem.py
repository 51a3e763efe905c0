"""From a formula and a cohort to the arrays of a penalised regression, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from covstats.cohort import Cohort, positions, resampling
from covstats.core.baseline import BaselineHazard
from covstats.core.family import Family, likelihood_of
from covstats.core.model_frame import Predictors, facts_of, missing_values, model_frame, sample_of
from covstats.engine.blocks import Array
from covstats.engine.glm_likelihood import GAUSSIAN, GLM
from covstats.engine.lasso_path import ElasticNet, Path, redundant
from covstats.engine.newton import Likelihood, maximise
from covstats.engine.partitioned_likelihood import PartitionedGLM
from covstats.errors import (
    DataError,
    FitError,
    FormulaError,
    OptionError,
    check_choice,
    check_count,
    check_seed,
    examples,
)
from covstats.facts import Weighting
from covstats.families.cox import Cox, Ties
from covstats.families.glm import Linear, Logistic
from covstats.formula import Formula, ModelData, is_call, learn
from covstats.formula.specimen import end_to_end
from covstats.formula.values import settled
from covstats.parallel import progress, run_jobs
from covstats.partitions import Partitions, refuse
from covstats.prose import in_sentence, listing
from covstats.result import Method, Record
from covstats.steps.selection import kept_terms

Rule = Literal["1se", "min"]
_FEW_CODES = 5  # an outcome with no more whole numbers than this is a set of codes


@dataclass(frozen=True)
class LassoOptions:
    penalty: float | Rule = "1se"
    alpha: float = 1.0
    keep: tuple[str, ...] = ()
    folds: int = 10
    seed: int = 1
    ties: Ties = "breslow"

    def __post_init__(self) -> None:
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ("1se", "min"))
        elif not (isinstance(self.penalty, Real) and 0 <= float(self.penalty) < np.inf):
            raise OptionError(
                f'penalty must be a number from 0, "1se" or "min", not {self.penalty!r}.'
            )
        if not (isinstance(self.alpha, Real) and 0 <= self.alpha <= 1):
            raise OptionError(f"alpha must be from 0 (ridge) to 1 (LASSO), not {self.alpha!r}.")
        check_count("folds", self.folds, 3)
        check_seed(self.seed)
        check_choice("ties", self.ties, ("breslow", "efron"))

    def family(self, formula: Formula, cohort: Cohort) -> Family:
        """Codes such as 1/2 or 0/1/2 go the way of events, which refuses them with the remedy."""
        if formula.outcome is None or is_call(formula.outcome, "Surv"):
            return Cox(ties=self.ties)
        if is_call(formula.outcome, "number"):
            return Linear()
        values = settled(cohort.specimen(learn(formula.outcome, cohort)))
        if values.kind != "number":
            return Logistic()
        distinct = np.unique(values.data[~values.missing])
        coded = len(distinct) <= _FEW_CODES and (distinct == distinct.round()).all()
        if coded and not np.isin(distinct, (0, 1)).all():
            try:
                values.logicals()
            except DataError as error:
                raise DataError(
                    f"{error} If it is a measurement, write number({values.name})."
                ) from None
        return Logistic() if coded else Linear()


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """A path in terms of the design's own columns, with its cross-validated error if it has one."""

    penalties: Array
    betas: Array
    scales: Array
    error: Array
    std_error: Array

    def chosen(self, rule: str) -> int:
        best = int(self.error.argmin())
        if rule == "min":
            return best
        return int((self.error <= self.error[best] + self.std_error[best]).argmax())


class LassoProblem:
    def __init__(self, spec: LassoOptions, formula: Formula, cohort: Cohort) -> None:
        self.spec, self.family = spec, spec.family(formula, cohort)
        self.kind, self.cohort = self.family.kind, cohort
        if self.kind != "survival" and (formula.strata or not formula.intercept):
            raise FormulaError(
                "Without Surv(), cs.lasso needs its intercept and takes no strata()."
            )
        cohort.refuse_design("the LASSO")
        self.data = data = model_frame(formula, cohort, self.family.read_outcome)
        self.title = f"Penalised {in_sentence(self.family.title)}"
        self.sample = sample_of(self.title, data, self.family.has_events)
        self.weighting = Weighting(data.weighting.weights)  # a penalised fit has no errors
        self._check_outcome()
        whole: Any
        (whole, self.centres), first = likelihood_of(self.family, data), data.design.intercept
        factors = self._factors()
        # Among copies, only the ridge part of a penalty can say how to share an effect.
        columns = _covariances(whole) if cohort.partitioned else whole.x
        self.used = ~redundant(columns, np.argsort(factors, kind="stable"), copies=spec.alpha == 1)
        self.used[:first] = True
        if not factors[self.used].any():
            raise FitError(
                "No column that varies is left to penalise. Add predictors, or keep fewer."
            )
        if spec.penalty == 0:  # nothing then holds separated or aliased columns in check
            self._unpenalised_fit(whole, self.used)
        start = self._unpenalised_fit(whole, self.used & (factors == 0))
        model = whole if self.used.all() else whole.among(self.used)
        shares = data.in_memory().shares if data.sampling.has_repeats else None
        self.net = ElasticNet(
            model, factors[self.used], spec.alpha, start[self.used], shares=shares
        )

    def search(self, cross_validate: bool = False) -> PenaltyPath:
        if cross_validate and self.kind == "survival" and self.cohort.partitioned:
            refuse("A Cox LASSO needs its penalty here, as in penalty=0.01. Cross-validation")
        path = self.net.path()
        error = self._cross_validate(path) if cross_validate else (np.empty(0), np.empty(0))
        return PenaltyPath(path.penalties, self.in_design(path.betas), self.scales(), *error)

    def in_design(self, centred: Array) -> Array:
        """Coefficients of the centred columns that were used, as those of the design's own."""
        beta = np.zeros((*centred.shape[:-1], len(self.used)))
        beta[..., self.used] = centred
        if self.data.design.intercept:
            beta[..., 0] -= beta @ self.centres
        return beta

    def scales(self) -> Array:
        scales = np.zeros(len(self.used))
        scales[self.used] = self.net.scales
        return scales

    def baseline(self, beta: Array) -> BaselineHazard | None:
        if self.kind != "survival":
            return None
        likelihood: Any = self.net.likelihood
        return BaselineHazard.of(likelihood, beta[self.used], self.data.follow_up)

    def cautions(self) -> tuple[str, ...]:
        names = [self.data.design.columns[j].name for j in np.flatnonzero(~self.used)]
        text = f"Left out as constant, or as a copy of another column: {examples(names, 20)}."
        return (text,) if names else ()

    def footnotes(self) -> tuple[str, ...]:
        return tuple(filter(None, [missing_values("", self.data).note, self.weighting.note]))

    def record(self) -> Record:
        spec, data = self.spec, self.data
        penalty = {
            1.0: "the least absolute shrinkage and selection operator (LASSO) penalty",
            0.0: "the ridge penalty",
        }.get(spec.alpha, f"the elastic-net penalty (alpha = {spec.alpha:g})")
        outcome = in_sentence(data.outcome.label)
        model = f"The model was a {in_sentence(self.family.title)} of {outcome} with {penalty}"
        model += " on standardised predictors"
        if self.kind == "survival":
            model += f" and {spec.ties.title()}'s method for tied times"
        if kept := kept_terms(self.data.formula, self.spec.keep):
            labels = (in_sentence(term.label) for term in data.design.terms if term.name in kept)
            model += f"; {listing(labels)} entered unpenalised"
        facts = (
            *facts_of(in_sentence(self.title), data, self.family.has_events),
            Predictors.offered(data.design),
            *Predictors.categories(data.design.variables),
            Method("model", f"{model}. {self.weighting.note}".strip()),
        )
        return self.cohort.record(self.sample) + Record(facts)

    def _check_outcome(self) -> None:
        outcome = self.data.outcome
        ends = self.data.parts.each(
            lambda part: (part.outcome.value.min(), part.outcome.value.max())
        )
        if not (np.max(ends) if self.kind == "survival" else np.ptp(ends)):
            raise FitError(f"{outcome.label} is {np.max(ends):g} in all {self.data.n:,} rows.")

    def _factors(self) -> Array:
        """Each column's multiple of the penalty. As in glmnet, they average 1."""
        design = self.data.design
        factors = np.ones(design.width)
        factors[: design.intercept] = 0
        for name in kept_terms(self.data.formula, self.spec.keep):
            factors[design.spans[name]] = 0
        return factors * (design.width - design.intercept) / max(factors.sum(), 1)

    def _unpenalised_fit(self, whole: Likelihood, free: Array) -> Array:
        start = np.zeros(len(free))
        if free.any():
            maximum = maximise(whole.among(free))
            if maximum.unbounded.any():
                columns = np.flatnonzero(free)[maximum.unbounded]
                raise FitError(
                    f"The data separate the outcomes on "
                    f"{examples(self.data.design.columns[j].name for j in columns)}, which "
                    "without a penalty has no finite estimate. Give it one."
                )
            start[free] = maximum.beta
            self.used[np.flatnonzero(free)[maximum.aliased]] = False
        return start

    def _cross_validate(self, path: Path) -> tuple[Array, Array]:
        """The mean held-out deviance of a row, and its standard error over the folds."""
        count = self.spec.folds
        deviances, sizes = self._held_out(path)
        means = np.array(deviances) / sizes[:, None]
        error = np.average(means, axis=0, weights=sizes)
        return error, np.sqrt(np.average((means - error) ** 2, axis=0, weights=sizes) / (count - 1))

    def _held_out(self, path: Path) -> tuple[list[Array], Array]:
        """Each fold's deviances, and its size."""
        data, count, net = self.data, self.spec.folds, self.net
        rows = data.parts_with([], [self.cohort.id] if self.cohort.id else [])
        positions.check_size(self.cohort)
        outcome = np.concatenate(rows.each(lambda part: part.outcome.value))
        events = None if self.kind == "number" else outcome
        folds = resampling.folds(self._units(rows), events, count, 1, self.spec.seed)
        trained = [fold.counts() for fold in folds]
        if events is not None and not all(
            events[rows].any() if self.kind == "survival" else np.ptp(events[rows])
            for rows in trained
        ):
            raise DataError(
                f"With {int(events.sum()):,} events in {data.n:,} rows, a fold cannot be fitted. "
                "Give the penalty, as in penalty=0.05."
            )
        if isinstance(whole := net.likelihood, PartitionedGLM):
            sizes = rows.sizes(lambda part: part.n)
            marked = [replace(net, likelihood=whole.marking(own, sizes)) for own in trained]
            nets = progress(marked, "Folds")
            deviances = [own.held_out_deviance(path, lambda part: part.marks) for own in nets]
            return deviances, data.n - np.count_nonzero(trained, axis=1)
        data, cells = data.in_memory(), data.n * data.design.width
        deviances = run_jobs(
            lambda rows: net.held_out_deviance(path, lambda _: rows), trained, "Folds", cells
        )
        return deviances, np.array([data.mass[~rows] @ data.shares[~rows] for rows in trained])

    def _units(self, rows: Partitions[ModelData]) -> Array:
        """Of the complete rows, numbered from 0. In partitions, each row is one."""
        if not self.cohort.partitioned:
            data = self.data.in_memory()
            units = data.cohort.units(fewest=self.spec.folds)[data.rows]
            return np.unique(units, return_inverse=True)[1]
        if (name := self.cohort.id) is None:
            return np.arange(self.data.n)
        ids = rows.each(lambda part: part.cohort.frame[[name]].iloc[part.rows])
        return pd.factorize(end_to_end(ids)[name], sort=True)[0]


def _covariances(likelihood: Likelihood) -> Array:
    """A small matrix whose columns are constant, or copies, just where the design's are."""

    def sums(part: Likelihood) -> tuple[Array, Array]:
        rows, width = part.shape
        return GLM(part.x, np.ones(rows), GAUSSIAN).sums(np.zeros(width))[1:3]

    totals, squares = likelihood.parts.total(sums)
    return np.pad(squares - np.outer(totals, totals / likelihood.shape[0]), [(0, 3), (0, 0)])
