"""From a formula and a cohort to the arrays of a penalised regression, and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.cox import CoxLikelihood, PartialLikelihood
from covstats.engine.glm import BINOMIAL, GAUSSIAN, GLM
from covstats.engine.lasso_path import ElasticNet, Path, redundant
from covstats.engine.matrix import Matrix
from covstats.engine.newton import maximise
from covstats.errors import DataError, FitError, FormulaError, examples
from covstats.evaluation import resampling
from covstats.formula import Coding, Formula, is_call, learn
from covstats.formula.values import settled
from covstats.models.base import methods, partitioned
from covstats.models.base.sampling import sampling_of, weighting_note
from covstats.models.regressions.glm import glm_of
from covstats.models.survival.baseline import BaselineHazard
from covstats.models.survival.cox import Cox
from covstats.parallel import run_jobs
from covstats.partitions import refuse
from covstats.prose import counted, in_sentence, listing
from covstats.result import Method, Record
from covstats.steps.selection import kept_terms

if TYPE_CHECKING:
    from covstats.models.risk.lasso import Lasso

Kind = Literal["logistic", "linear", "Cox"]

_FEW_CODES = 5  # an outcome with no more whole numbers than this is a set of codes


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
    def __init__(self, spec: Lasso, formula: Formula, cohort: Cohort) -> None:
        self.spec, self.cohort, self.kind = spec, cohort, _kind(formula, cohort)
        if self.kind != "Cox" and (formula.strata or not formula.intercept):
            raise FormulaError(
                "Without Surv(), cs.lasso needs its intercept and takes no strata()."
            )
        coding: Coding = "number" if self.kind == "linear" else "event"
        data, _ = spec.sampled_rows(formula, cohort, coding)
        self.data, self.weights = data, sampling_of(data).mass
        title = f"Penalised {self.kind} regression"
        self.sample = methods.sample_of(title, data, cohort, has_events=coding == "event")
        self.about_rows = methods.of_rows(in_sentence(title), data, coding)
        self._check_outcome()

        (x, self.centres), first = data.centre(), data.design.intercept
        factors = self._factors()
        # Among copies, only the ridge part of a penalty can say how to share an effect.
        columns = partitioned.covariances(x) if cohort.partitioned else x
        self.used = ~redundant(columns, np.argsort(factors, kind="stable"), copies=spec.alpha == 1)
        self.used[:first] = True
        if not factors[self.used].any():
            raise FitError(
                "No column that varies is left to penalise. Add predictors, or keep fewer."
            )
        whole = self._likelihood(x)
        if spec.penalty == 0:  # nothing then holds separated or aliased columns in check
            self._unpenalised_fit(whole, self.used)
        start = self._unpenalised_fit(whole, self.used & (factors == 0))
        model = whole if self.used.all() else whole.among(self.used)
        self.net = ElasticNet(model, factors[self.used], spec.alpha, start[self.used])

    def search(self, cross_validate: bool = False) -> PenaltyPath:
        if cross_validate and self.kind == "Cox" and self.cohort.partitioned:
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
        if not isinstance(self.net.likelihood, CoxLikelihood):
            return None
        return BaselineHazard.of(self.net.likelihood.baseline(beta[self.used]), self.data)

    def cautions(self) -> tuple[str, ...]:
        names = [self.data.design.columns[j].name for j in np.flatnonzero(~self.used)]
        text = f"Left out as constant, or as a copy of another column: {examples(names, 20)}."
        return (text,) * bool(names)

    def footnotes(self) -> tuple[str, ...]:
        return tuple(filter(None, [methods.missing_note(self.data), weighting_note(self.data)]))

    def record(self) -> Record:
        spec, data = self.spec, self.data
        penalty = {1.0: "the LASSO penalty", 0.0: "the ridge penalty"}.get(
            spec.alpha, f"the elastic-net penalty (alpha = {spec.alpha:g})"
        )
        outcome = in_sentence(data.outcome.label)
        model = f"A {self.kind} regression of {outcome} was fitted with {penalty}"
        model += " on standardised predictors"
        if self.kind == "Cox":
            model += f" and {spec.ties.title()}'s method for tied times"
        labels = {term.name: in_sentence(term.label) for term in data.design.terms}
        if kept := kept_terms(self.data.formula, self.spec.keep):
            model += f"; {listing(labels[n] for n in labels if n in kept)} entered unpenalised"
        offered = listing(labels.values()) if len(labels) <= 60 else counted(len(labels), "term")
        told = (
            *self.about_rows,
            Method("predictors", f"The candidate predictors of {outcome} were {offered}."),
            Method("model", f"{model}. {weighting_note(data)}".strip()),
        )
        return self.cohort.record(self.sample) + Record(told)

    def _likelihood(self, x: Matrix) -> GLM | PartialLikelihood:
        if self.kind == "Cox":
            return Cox(self.spec.formula, ties=self.spec.ties).likelihood(self.data, x)
        family = BINOMIAL if self.kind == "logistic" else GAUSSIAN
        return glm_of(self.data, x, family)

    def _check_outcome(self) -> None:
        outcome = self.data.outcome
        ends = self.data.parts.each(
            lambda part: (part.outcome.value.min(), part.outcome.value.max())
        )
        if not (np.max(ends) if self.kind == "Cox" else np.ptp(ends)):
            raise FitError(f"{outcome.label} is {np.max(ends):g} in all {self.data.n:,} rows.")

    def _factors(self) -> Array:
        """Each column's multiple of the penalty. As in glmnet, they average 1."""
        design = self.data.design
        factors = np.ones(design.width)
        factors[: design.intercept] = 0
        for name in kept_terms(self.data.formula, self.spec.keep):
            factors[design.spans[name]] = 0
        return factors * (design.width - design.intercept) / max(factors.sum(), 1)

    def _unpenalised_fit(self, whole: GLM | PartialLikelihood, free: Array) -> Array:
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
        if self.cohort.partitioned:
            binary = self.kind == "logistic"
            deviances, sizes = partitioned.held_out(self.net, path, count, binary, self.spec.seed)
        else:
            deviances, sizes = self._held_out(path)
        means = np.array(deviances) / sizes[:, None]
        error = np.average(means, axis=0, weights=sizes)
        return error, np.sqrt(np.average((means - error) ** 2, axis=0, weights=sizes) / (count - 1))

    def _held_out(self, path: Path) -> tuple[list[Array], Array]:
        """Each fold's deviances, and its size."""
        data, count = self.data, self.spec.folds
        patients = np.unique(self.cohort.patients()[data.rows], return_inverse=True)[1]
        events = None if self.kind == "linear" else data.outcome.value
        trained = [f.counts() for f in resampling.folds(patients, events, count, 1, self.spec.seed)]
        if events is not None and not all(
            events[rows].any() if self.kind == "Cox" else np.ptp(events[rows]) for rows in trained
        ):
            raise DataError(
                f"With {int(events.sum()):,} events in {data.n:,} rows, a fold cannot be fitted. "
                "Give the penalty, as in penalty=0.05."
            )
        cells = data.n * data.design.width
        deviances = run_jobs(
            lambda rows: self.net.held_out_deviance(path, lambda _: rows), trained, "Folds", cells
        )
        weights = np.ones(data.n) if self.weights is None else self.weights
        return deviances, np.array([weights[~rows].sum() for rows in trained])


def _kind(formula: Formula, cohort: Cohort) -> Kind:
    """Codes such as 1/2 or 0/1/2 go the way of events, which refuses them with the remedy."""
    if formula.outcome is None or is_call(formula.outcome, "Surv"):
        return "Cox"
    if is_call(formula.outcome, "number"):
        return "linear"
    values = settled(cohort.specimen(learn(formula.outcome, cohort)))
    if values.kind != "number":
        return "logistic"
    distinct = np.unique(values.data[~values.missing])
    coded = len(distinct) <= _FEW_CODES and (distinct == distinct.round()).all()
    if coded and not np.isin(distinct, (0, 1)).all():
        try:
            values.logicals()
        except DataError as error:
            raise DataError(
                f"{error} If it is a measurement, write number({values.name})."
            ) from None
    return "logistic" if coded else "linear"
