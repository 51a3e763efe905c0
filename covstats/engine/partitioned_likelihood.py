"""Likelihoods whose rows lie in partitions: each sum is the total of the partitions' own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.cox import PartialLikelihood, RiskSums
from covstats.engine.glm import GLM
from covstats.engine.newton import Sums
from covstats.partitions import Partitions, add, refuse


class _Partitioned:
    """`x` is an `Unheld`, whose parts are the ordinary likelihoods of the partitions."""

    x: Any

    @property
    def parts(self) -> Partitions[Any]:
        return self.x.parts

    def changed(self: Any, change: Callable[[Any], Any]) -> Any:
        return replace(self, x=replace(self.x, parts=self.parts.map(change)))

    def among(self, columns: Array) -> Self:
        narrow = self.changed(lambda part: part.among(columns))
        return replace(narrow, x=narrow.x.among(columns))

    def take(self, rows: Array) -> Self:
        refuse()


@dataclass(frozen=True, eq=False)
class PartitionedGLM(_Partitioned, GLM):
    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        return Sums(*self.parts.total(lambda part: part.sums(beta, curvature)))


@dataclass(frozen=True, eq=False)
class PartitionedCox(_Partitioned, PartialLikelihood):
    """Its own times and events are counts by distinct value, whose slots the partitions share."""

    def risks(self, beta: Array) -> tuple[Array, Array, float]:
        refuse()

    def gradients(self, betas: Array) -> Array:
        return np.array([self.sums(beta, False).gradient for beta in betas])

    def risk_sums(self, beta: Array, moments: bool) -> tuple[RiskSums, Callable[..., Any]]:
        def own(part: PartialLikelihood) -> RiskSums:
            with np.errstate(all="ignore"):  # the solver rejects a step that overflows
                return part.risk_sums(beta, moments)[0]

        total = self.parts.total(own, _on_one_scale)

        def second_pass(*terms: Any) -> Any:
            return self.parts.total(functools.partial(_row_sums, beta, total.shift, terms))

        return total, second_pass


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
