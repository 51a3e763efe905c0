"""What the solver finds: estimates, their covariance, and which of them are not estimable."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from covstats.engine.blocks import Array
from covstats.engine.leverage import Leverage
from covstats.engine.satterthwaite import Satterthwaite


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Each group's effects on the linear predictor, and the variances of such effects."""

    variance: float  # the first
    effects: Array
    errors: Array
    # The variances and covariances, then any residual variance. Early model files lack them.
    components: Array | None = None
    # A row for each of those and for any baseline hazard's level: its covariance with the other
    # parameters, and then with these. None where predictions do not depend on them.
    uncertainty: Array | None = None
    # What a baseline's log hazard lacks, for being worked out at the effects' modes.
    level: float = 0

    def transformed(self, matrix: Array) -> RandomEffects:
        if self.uncertainty is None:
            return self
        shared, own = np.hsplit(self.uncertainty, [matrix.shape[1]])
        return replace(self, uncertainty=np.hstack([shared @ matrix.T, own]))


@dataclass(frozen=True, eq=False)
class Maximum:
    """Aliased coefficients are 0 with no variance. Unbounded ones are where the search stopped."""

    beta: Array
    covariance: Array
    loglik: float
    aliased: Array
    growth: Array  # the part of the covariance that was still changing; zero for a finite maximum
    naive: Array | None = None  # the inverse information, where `covariance` is something else
    robust: bool = False
    random: RandomEffects | None = None
    leverage: Leverage | None = None  # where a robust covariance may rest on few clusters
    correlation: float | None = None  # the working one of estimating equations,
    gap: float = 0  # between visits this far apart, if that matters
    satterthwaite: Satterthwaite | None = None  # where a covariance rests on estimated variances

    @property
    def inverse_information(self) -> Array:
        return self.covariance if self.naive is None else self.naive

    @property
    def joint_covariance(self) -> Array:
        """Of all that predictions depend on: `beta`, and then any random effects' variances."""
        if not self.random or (rows := self.random.uncertainty) is None:
            return self.covariance
        return np.vstack([np.hstack([self.covariance, rows[:, : len(self.beta)].T]), rows])

    @property
    def unbounded(self) -> Array:
        """The coefficients that run to infinity, as they do under separation."""
        return abs(np.diag(self.growth)) > 0.02 * np.diag(self.inverse_information)

    @property
    def estimable(self) -> Array:
        return ~(self.aliased | self.unbounded)

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether some estimates are all but determined by others, though none is infinite."""
        covariance = self.inverse_information[np.ix_(~self.aliased, ~self.aliased)]
        if self.unbounded.any() or not covariance.size:
            return False
        errors = np.sqrt(covariance.diagonal())
        return bool(np.linalg.eigvalsh(covariance / errors / errors[:, None])[0] < 1e-9)

    def transformed(self, matrix: Array) -> Maximum:
        """The same maximum in terms of `matrix @ beta`."""
        change = sparse.csr_array(matrix) if len(matrix) > 100 else matrix  # it is mostly zeros
        covariance, growth = (change @ v @ change.T for v in (self.covariance, self.growth))
        naive = None if self.naive is None else change @ self.naive @ change.T
        beta, leverage = matrix @ self.beta, self.leverage and self.leverage.combine(matrix)
        return replace(
            self,
            beta=beta,
            covariance=covariance,
            growth=growth,
            naive=naive,
            leverage=leverage,
            random=self.random and self.random.transformed(matrix),
            satterthwaite=self.satterthwaite and self.satterthwaite.combine(matrix),
        )

    def with_covariance(self, covariance: Array) -> Maximum:
        """With the inverse of another information matrix. What was unbounded stays so."""
        at = self.unbounded
        factor = np.max(covariance.diagonal()[at] / self.covariance.diagonal()[at], initial=1)
        return replace(self, covariance=covariance, growth=factor * self.growth)

    def sandwiched(self, covariance: Array, leverage: Leverage | None) -> Maximum:
        """The same maximum with a robust covariance."""
        naive = self.inverse_information
        return replace(self, covariance=covariance, naive=naive, robust=True, leverage=leverage)

    def dispersed(self, variance: float) -> Maximum:
        """The same maximum for an outcome with this variance, where the likelihood assumed 1."""
        return replace(self, covariance=variance * self.covariance, naive=self.covariance)
