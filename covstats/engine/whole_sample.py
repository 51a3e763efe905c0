"""The variance of a sample that was fixed as a whole, of which an analysis uses some rows.

Each row contributes to an estimate, and those that are not used contribute nothing. One linear map
makes the contributions independent, so that their squares add up to the variance:

1. they are added up within units;
2. if the weights were estimated, each unit gains what it contributes through them;
3. in a survey, the totals are centred within strata and scaled.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from covstats.engine.blocks import Array, group_totals
from covstats.engine.matrix import DesignMatrix, Matrix


class WeightModel(NamedTuple):
    """A model that the weights came from. Its large factors stay coded."""

    scores: DesignMatrix  # by unit, up to the last that has any
    inverse_information: Array
    slopes: DesignMatrix  # by place: of the log of the row's weight, in each parameter


@dataclass(frozen=True, eq=False)
class WholeSample:
    """Only `places` changes as rows are taken. Make one by `independent` or `stratified`."""

    places: Array  # of the rows in hand, among those of the whole sample
    every_unit: Array  # by row of the whole sample, from 0
    scales: Array  # by unit
    strata: Array | None = None  # by unit, from 0; only a survey has them
    models: tuple[WeightModel, ...] = ()

    is_part: ClassVar[bool] = False  # other partitions hold more units of the same strata

    @classmethod
    def independent(cls, units: Array) -> Self:
        """From each row's unit, numbered from 0."""
        return cls(np.arange(len(units)), units, np.ones(units.max() + 1))

    @classmethod
    def stratified(
        cls, units: Array, strata: Array | None = None, fractions: Array | float = 0
    ) -> Self:
        """From each row's unit, each unit's stratum, and each stratum's sampling fraction."""
        strata = np.zeros(units.max() + 1, np.intp) if strata is None else strata
        sizes = np.bincount(strata)
        whole = cls(np.arange(len(units)), units, _scales(sizes, fractions)[strata], strata)
        if not (lonely := (sizes == 1)[strata] & (whole.scales > 0)).any():
            return whole
        # A unit alone in its stratum is compared with the mean of all, as by R's "adjust". Taking
        # that from its total is a correction of the same form as that for estimated weights.
        scores = DesignMatrix(-1.0 * lonely[:, None])
        slopes = DesignMatrix(np.ones((len(units), 1)))
        return replace(whole, models=(WeightModel(scores, np.eye(1) / len(strata), slopes),))

    def estimated(self, scores: Matrix, inverse_information: Array, slopes: Matrix) -> Self:
        """With weights that depend on further parameters, which were estimated from these rows.

        Both matrices have a row for each row in hand and a column for each parameter: the row's
        `scores`, and the `slopes` of the log of its weight.
        """
        by_unit, by_place = group_totals(scores, self.units), group_totals(slopes, self.places)
        model = WeightModel(by_unit, inverse_information, by_place)
        return replace(self, models=(*self.models, model))

    def grouped(self, groups: Array) -> Self:
        """With its independent units joined into larger ones, from each unit's, numbered from 0."""
        models = tuple(
            model._replace(scores=group_totals(model.scores, groups[: len(model.scores)]))
            for model in self.models
        )
        every_unit, scales = groups[self.every_unit], np.ones(groups.max() + 1)
        return replace(self, every_unit=every_unit, scales=scales, models=models)

    def take(self, rows: Array | slice) -> Self:
        return replace(self, places=self.places[rows])

    @functools.cached_property
    def units(self) -> Array:
        """Of the rows in hand."""
        return self.every_unit[self.places]

    @property
    def is_survey(self) -> bool:
        """If so, the design settles the degrees of freedom, and no other correction applies."""
        return self.strata is not None

    @functools.cached_property
    def df(self) -> int:
        """The units that have rows in hand, less their strata: R's `degf`."""
        present = np.bincount(self.units, minlength=len(self.scales)) > 0
        strata = 1 if self.strata is None else np.count_nonzero(np.bincount(self.strata[present]))
        return int(present.sum() - strata)

    @property
    def usable_df(self) -> float:
        """Missing if the rows lie in one unit. One unit in each of several strata leaves 1."""
        return max(self.df, 1) if (self.units != self.units[:1]).any() else np.nan

    @property
    def is_census(self) -> bool:
        """Whether the rows lie in strata that were taken whole, and so have no sampling error."""
        return not self.scales[self.units].any()

    def contributions(self, parts: Array) -> Array:
        """Each unit's independent contribution, from those of the rows in hand."""
        columns = parts.reshape(len(parts), -1)
        totals = self._of_every_unit(group_totals(columns, self.units).numbers)
        for scores, inverse, slopes in self.models:
            totals[: len(scores)] += scores @ (inverse @ (columns.T @ slopes[self.places]).T)
        return self._standardised(totals).reshape(len(totals), *parts.shape[1:])

    # The same variance in pieces, for those who cannot afford a column for every estimate.

    def squares(self) -> list[tuple[int, Array, Array]]:
        """For known weights: signs, and each unit's group and factor.

        The variance is the signed sum of the squares of the groups' totals.
        """
        own = [(1, np.arange(len(self.scales)), self.scales)]
        if self.strata is None:
            return own
        return [*own, (-1, self.strata, self.scales * np.sqrt(self._shares))]

    def correction(self) -> tuple[Array, Array] | None:
        """What estimated weights add: matrices A and G by row in hand, for A'u G'u twice over."""
        if not self.models:
            return None
        each = (scores @ inverse for scores, inverse, _ in self.models)
        shifts = self._standardised(np.hstack([*map(self._of_every_unit, each)]))
        slopes = np.hstack([model.slopes[self.places].dense() for model in self.models])
        return self._standardised(shifts)[self.units] + slopes @ (shifts.T @ shifts) / 2, slopes

    def corrected(self, x: DesignMatrix, factors: Array | None) -> tuple[Array, Array] | None:
        """A'u and G'u of the `correction`, where u is `x` with its rows times any `factors`."""
        if not (correction := self.correction()):
            return None
        first, second = ((own.T if factors is None else own.T * factors) @ x for own in correction)
        return first, second

    @property
    def _shares(self) -> Array:
        """Each unit's weight in its stratum's mean. A lonely one has no such mean."""
        sizes = self._sizes[self.strata]
        return (sizes > 1) / sizes

    @property
    def _sizes(self) -> Array:
        return np.bincount(self.strata)  # type: ignore[arg-type]

    def _of_every_unit(self, totals: Array) -> Array:
        return np.pad(totals, [(0, len(self.scales) - len(totals)), (0, 0)])

    def _standardised(self, totals: Array) -> Array:
        if self.strata is not None:
            totals = totals - group_totals(totals, self.strata, self._shares).numbers[self.strata]
        return totals * self.scales[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class SamplePart(WholeSample):
    """The units of one partition, with what `squares` and `corrected` need of all the others."""

    sizes: Array | None = None  # the units of each stratum
    corrections: Callable[[DesignMatrix], tuple[Array, Array]] | None = None

    is_part = True

    @classmethod
    def of_survey(cls, units: Array, strata: Array, sizes: Array, fractions: Array) -> Self:
        """From each row's unit and stratum, and each stratum's size and sampling fraction."""
        of_unit, scales = np.zeros(units.max() + 1, np.intp), _scales(sizes, fractions)
        of_unit[units] = strata
        part = cls(np.arange(len(units)), units, scales[of_unit], of_unit, sizes=sizes)
        if not (shifts := -scales * (sizes == 1) / sizes.sum()).any():
            return part

        def for_lonely_units(u: DesignMatrix) -> tuple[Array, Array]:
            own = (shifts * scales)[strata] + shifts @ shifts / 2
            return own[None] @ u, np.ones((1, len(units))) @ u

        return replace(part, corrections=for_lonely_units)

    def corrected(self, x: DesignMatrix, factors: Array | None) -> tuple[Array, Array] | None:
        if not self.corrections:
            return None
        return self.corrections(x if factors is None else x.scaled(factors))

    @property
    def _sizes(self) -> Array:
        return np.asarray(self.sizes)


def _scales(sizes: Array, fractions: Array | float) -> Array:
    """By stratum, what its units' centred totals are multiplied by."""
    return np.sqrt((1 - fractions) * sizes / np.maximum(sizes - 1, 1))
