"""Likelihoods whose rows lie in partitions: each sum is the total of the partitions' own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.conditioning import Inverse
from covstats.engine.glm_likelihood import Distribution, intercept_start
from covstats.engine.newton import Likelihood, Sums
from covstats.engine.partial_likelihood import CoxLikelihood, PartialLikelihood, Residuals, RiskSums
from covstats.engine.risk_sets import RiskSets
from covstats.engine.sandwich import SpreadSums
from covstats.engine.score_residuals import ScoreResiduals
from covstats.partitions import Partitions, Whole, add, refuse

_ROWS_PER_COLUMN = 100  # in a sample that shows how the curvature changes
MAX_SCORE_COLUMNS = 250


@dataclass(frozen=True, eq=False)
class Partitioned(Likelihood):
    """Any likelihood that is a sum over rows, from the ordinary likelihood of each partition."""

    partitions: Partitions[Any]
    dimensions: tuple[int, int]  # of the whole design matrix
    of: Callable[[Any], Any] = field(kw_only=True)  # a partition's likelihood, from its data
    # In memory, the likelihood of the few rows that were drawn to start from.
    sample: Partitions[Any] = field(default=Whole([]), kw_only=True)

    @property
    def parts(self) -> Partitions[Any]:
        return self.partitions

    @property
    def shape(self) -> tuple[int, int]:
        return self.dimensions

    @property
    def x(self) -> NoReturn:  # type: ignore[override]
        refuse()

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        return Sums(*self.parts.total(lambda part: part.sums(beta, curvature)))

    def changed(self, change: Callable[[Any], Any]) -> Self:
        parts, sample, of = self.parts.map(change), self.sample.map(change), self.of
        return replace(self, partitions=parts, sample=sample, of=lambda data: change(of(data)))

    def drawn(self, size: int) -> Likelihood:
        return self._sample

    @functools.cached_property
    def _sample(self) -> Likelihood:
        return self.sample.total(lambda likelihood: likelihood)

    def bent(self, beta: Array, step: Array, inverse: Inverse) -> Array:
        """Chebyshev's method, with the sample's third derivatives. It often saves a pass."""
        sample, bent = self._sample, step
        if sample.shape[0] < _ROWS_PER_COLUMN * len(beta):
            return step
        here, scale = sample.sums(beta), self.shape[0] / sample.shape[0]
        for _ in range(2):
            straight = here.gradient - here.information @ bent
            bent = step + inverse @ (scale * (sample.sums(beta + bent, False).gradient - straight))
        # A large change means that the maximum is far off, or that the sample lacks a rare level.
        errors = np.sqrt(inverse.matrix.diagonal())
        free = errors > 0
        change, length = (np.linalg.norm(own[free] / errors[free]) for own in (bent - step, step))
        return bent if change < 0.1 * length else step

    def among(self, columns: Array) -> Self:
        narrow = self.changed(lambda part: part.among(columns))
        return replace(narrow, dimensions=(self.shape[0], int(columns.sum())))

    def take(self, rows: Array) -> NoReturn:
        refuse()

    def residuals(self, beta: Array) -> NoReturn:
        refuse()

    def scores_of(self, beta: Array) -> Callable[[Any], Array]:
        check_score_columns(self.shape[1], "With robust errors, an effect of a model")
        return functools.partial(_scores, self.of, beta)

    def score_spread(self, beta: Array, bread: Array, sampling: Any) -> SpreadSums:
        """Once it is `held_at` these parameters."""
        return self.parts.total(lambda part: part.score_spread(beta, bread, part.sampling))


@dataclass(frozen=True, eq=False)
class PartitionedGLM(Partitioned):
    family: Distribution

    def null_start(self) -> Array:
        return intercept_start(self, self.family)

    def marking(self, marks: Array, sizes: Sequence[int]) -> Self:
        """With each row's mark, from the numbers of rows that the partitions have."""
        pairs = self.parts.beside(np.split(marks, np.cumsum(sizes)[:-1]))
        parts = pairs.map(lambda pair: replace(pair[0], marks=pair[1]))
        sample = self.sample.map(lambda own: replace(own, marks=np.ones(len(own.y), bool)))
        return replace(self, partitions=parts, sample=sample)


@dataclass(frozen=True, eq=False)
class PartitionedCox(CoxLikelihood, Partitioned):
    """Each part is a `PartialLikelihood` whose `shared` sets have the slots of all the rows."""

    risk_sets: RiskSets  # of the distinct follow-ups, with their counts

    @property
    def sets(self) -> RiskSets:
        return self.risk_sets

    def risk_sums(self, beta: Array, moments: bool) -> tuple[RiskSums, Callable[..., Any]]:
        def own(part: PartialLikelihood) -> RiskSums:
            with np.errstate(all="ignore"):  # the solver rejects a step that overflows
                return part.risk_sums(beta, moments)[0]

        total = self.parts.total(own, _on_one_scale)

        def second_pass(*terms: Any) -> Any:
            return self.parts.total(functools.partial(_row_sums, beta, total.shift, terms))

        return total, second_pass

    def residuals_of(self, beta: Array, emphasis: Array | float = 1) -> Residuals:
        if np.ndim(emphasis):
            check_score_columns(self.shape[1], "With robust errors, this test of a model")
        sets, (found, _) = self.sets, self.risk_sums(beta, True)
        totals, shift = sets.to_steps(found.at_risk), found.shift
        hazard, weights = sets.step_weight / totals, np.broadcast_to(emphasis, len(totals))
        plain = sets.tabulated(hazard, weights)
        means = [
            sets.tabulated(hazard, weights * sets.to_steps(m) / totals) for m in found.moments.T
        ]

        def of_part(part: PartialLikelihood) -> ScoreResiduals:
            _, risk, own = part.risks(beta)
            risk = risk * np.exp(own - shift)
            return ScoreResiduals(part.sets.suited_to(risk), risk, plain, means.__getitem__)

        return of_part

    def scores_of(self, beta: Array) -> Callable[[Any], Array]:
        check_score_columns(self.shape[1], "With robust errors, an effect of a model")
        residuals, of = self.residuals_of(beta), self.of
        return lambda data: residuals(part := of(data)).dense(part.matrix)

    def baseline_influence_of(self, beta: Array) -> Callable[[Any], Callable[[float], Array]]:
        sets, (found, _), of = self.sets, self.risk_sums(beta, False), self.of
        totals = sets.to_steps(found.at_risk)
        table = sets.tabulated(sets.step_weight / totals, 1 / totals)

        def of_data(data: Any) -> Callable[[float], Array]:
            part = of(data)
            _, risk, shift = part.risks(beta)
            risk = risk * np.exp(shift - found.shift)
            own = part.sets.suited_to(risk)
            return lambda time: own.martingale(risk, table * (own.time <= time))

        return of_data

    def held_at(self, beta: Array) -> Self:
        held = self.residuals_of(beta)
        return replace(self, partitions=self.parts.map(lambda part: replace(part, held=held)))


def check_score_columns(width: int, what: str) -> None:
    """For work in which a partition holds all its score residuals at once."""
    if width > MAX_SCORE_COLUMNS:
        refuse(f"{what} with over {MAX_SCORE_COLUMNS} columns")


def _scores(of: Callable[[Any], Likelihood], beta: Array, data: Any) -> Array:
    return of(data).scores(beta)


def _row_sums(beta: Array, shift: float, terms: tuple[Any, ...], part: PartialLikelihood) -> Any:
    with np.errstate(all="ignore"):
        _, risk, own = part.risks(beta)
        return part.row_sums(risk * np.exp(own - shift), *terms)


def _on_one_scale(first: RiskSums, second: RiskSums) -> RiskSums:
    """Each partition measured its risks against its own greatest."""
    shift = max(first.shift, second.shift)

    def rescaled(sums: RiskSums) -> tuple[Any, ...]:
        fall = sums.shift - shift
        with np.errstate(all="ignore"):
            scale, observed = np.exp(fall), sums.observed + fall * sums.events
            return sums.events, observed, sums.at_risk * scale, sums.moments * scale

    return RiskSums(shift, *add(rescaled(first), rescaled(second)))
