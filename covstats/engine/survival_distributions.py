"""lifelines' distributions of survival times, with the parameters that R gives them.

A fitter there states its model in `_cumulative_hazard` and `_log_hazard`, which are the methods for
subclasses to write. Its own fitting takes no clusters, so our solver maximises them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.lifetimes import AtTimes, Lifetime
from covstats.extras import from_extra

_STEP = 0.01
_NEARLY_NORMAL = 0.003  # of the shape; nearer to 0, the gamma function loses the digits


@functools.lru_cache(32)
def _fitter(name: str, *args: Any) -> Any:
    return getattr(from_extra("lifelines", "lifelines", "This survival model"), name)(*args)


@dataclass(frozen=True)
class GeneralisedGamma(Lifetime):
    """Prentice's form: the log of the scale, and the shape Q, which may be `fixed`.

    A shape of 1 gives the Weibull distribution, and one of 0 the lognormal.
    """

    fixed: float | None = None

    def cumulative_hazard(self, times: Array) -> AtTimes:
        return functools.partial(self._of, lambda fitter: fitter._cumulative_hazard, times)

    def log_hazard(self, times: Array) -> AtTimes:
        return functools.partial(self._of, lambda fitter: fitter._log_hazard, times)

    def exponential(self, mean: float) -> Array:
        return np.array([np.log(mean), 0, 1][: 3 if self.fixed is None else 2])

    def steps(self, own: Array) -> Array:
        return _STEP * np.array([np.exp(own[0]), 0.3, 1][: 1 + len(own)])

    def _of(self, method: Callable[[Any], Any], times: Array, eta: Array, own: Array) -> Array:
        if not times.size:
            return times
        scale, shape = np.exp(own[0]), own[1] if self.fixed is None else self.fixed

        def at(shape: float) -> Array:
            if shape == 0:
                return method(_fitter("LogNormalFitter"))((eta, scale), times)
            if shape == 1:
                return method(_fitter("WeibullFitter"))((np.exp(eta), 1 / scale), times)
            return method(_fitter("GeneralizedGammaFitter"))((eta, own[0], shape), times)

        if not 0 < abs(u := shape / _NEARLY_NORMAL) < 1:
            return at(shape)
        below, middle, above = map(at, (-_NEARLY_NORMAL, 0, _NEARLY_NORMAL))
        return middle + u * (above - below) / 2 + u**2 * ((above + below) / 2 - middle)


@dataclass(frozen=True)
class SplineHazard(Lifetime):
    """The log cumulative hazard is the predictor plus a natural cubic spline in log time."""

    knots: tuple[float, ...]  # times, the two boundaries included

    def cumulative_hazard(self, times: Array) -> AtTimes:
        basis = self._basis(np.log(times))
        return lambda eta, own: np.exp(eta + basis @ own)

    def log_hazard(self, times: Array) -> AtTimes:
        x, h = np.log(times), 1e-5
        basis, slopes = self._basis(x), (self._basis(x + h) - self._basis(x - h)) / (2 * h)
        return lambda eta, own: eta + basis @ own + np.log(slopes @ own) - x

    def exponential(self, mean: float) -> Array:
        return np.r_[-np.log(mean), 1, np.zeros(len(self.knots) - 2)]

    def steps(self, own: Array) -> Array:
        first, *inner, last = np.log(self.knots)
        bends = [(knot - first) * (last - knot) * 2 * (last - first) for knot in inner]
        return _STEP / 10 / np.array([1, max(abs(first), abs(last), 3), *bends])

    def _basis(self, x: Array) -> Array:
        (first, *inner, last), bend = np.log(self.knots), _fitter("SplineFitter", self.knots).basis
        return np.stack([x, *(bend(x, knot, first, last) for knot in inner)], axis=-1)
