"""Estimates with their covariance. Intervals, Wald tests and Rubin's rules are defined here."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import lapack

from covstats.engine import rubin
from covstats.engine.blocks import Array
from covstats.engine.leverage import Leverage
from covstats.engine.satterthwaite import Satterthwaite
from covstats.errors import FitError

INTERVAL = ["estimate", "conf_low", "conf_high"]
Numbers = dict[str, Array]  # the numeric columns of a tidy frame


class Label(NamedTuple):
    """What one parameter of a model is."""

    term: str  # R's name for it
    variable: str = ""
    level: str = ""
    role: Literal["coefficient", "ancillary"] = "ancillary"
    equation: str = ""  # in a model with several linear predictors

    @property
    def name(self) -> str:
        return f"{self.equation}:{self.term}" if self.equation else self.term


# Of a count's variance. It is not negative, and is neither a logarithm nor an effect to test.
DISPERSION = Label("(Dispersion)", "(Dispersion)")


class Significance(NamedTuple):
    statistic: float  # chi-squared, or F where the variance was itself estimated
    df: int
    p_value: float


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's coefficients, or any effects that follow from them.

    Leading axes, such as one for rows or times, hold sets that are never compared with each other.
    """

    values: Array
    covariance: Array
    df: float = np.inf  # of Student's t, were the data complete
    labels: tuple[Label, ...] = ()
    aliased: Array | bool = False  # determined by earlier parameters
    unbounded: Array | bool = False  # infinite
    between: Array | None = None  # the part of the covariance that missing values add
    imputations: int = 1
    leverage: Leverage | None = None  # corrects a sandwich that may rest on few clusters
    surveyed: bool = False  # the df are a survey's, so joint tests are Korn and Graubard's
    satterthwaite: Satterthwaite | None = None  # corrects for the variances of random effects

    def __len__(self) -> int:
        return self.values.shape[-1]

    @property
    def estimable(self) -> Array:
        return ~np.broadcast_to(self.aliased | self.unbounded, self.values.shape)

    @property
    def uses_f(self) -> bool:
        return bool(np.isfinite(self.df))

    def take(self, chosen: Array | slice) -> Parameters:
        at = np.arange(len(self))[chosen]
        among = ..., at[:, None], at
        return replace(
            self,
            values=self.values[..., at],
            covariance=self.covariance[among],
            labels=self.labels and tuple(self.labels[j] for j in at),
            aliased=_taken(self.aliased, at),
            unbounded=_taken(self.unbounded, at),
            between=None if self.between is None else self.between[among],
            leverage=self.leverage and replace(self.leverage, forms=self.leverage.forms[among]),
            satterthwaite=self.satterthwaite
            and replace(self.satterthwaite, forms=self.satterthwaite.forms[among]),
        )

    def first_set(self) -> Parameters:
        """Without the leading axis, where that has one place."""
        return replace(
            self,
            values=self.values[0],
            covariance=self.covariance[0],
            aliased=np.ravel(self.aliased) if np.any(self.aliased) else False,
            unbounded=np.ravel(self.unbounded) if np.any(self.unbounded) else False,
            leverage=self.leverage and replace(self.leverage, forms=self.leverage.forms[0]),
            satterthwaite=self.satterthwaite
            and replace(self.satterthwaite, forms=self.satterthwaite.forms[0]),
        )

    def combine(self, weights: Array, values: Array | None = None) -> Parameters:
        """Each row of `weights` times the parameters.

        For the delta method, give the `values` of a function and its Jacobian as the weights.
        """
        transposed = np.swapaxes(weights, -1, -2)
        return replace(
            self,
            values=(weights @ self.values[..., None])[..., 0] if values is None else values,
            covariance=weights @ self.covariance @ transposed,
            labels=(),
            aliased=_touches(weights, self.aliased),
            unbounded=_touches(weights, self.unbounded),
            between=None if self.between is None else weights @ self.between @ transposed,
            leverage=self.leverage and self.leverage.combine(weights),
            satterthwaite=self.satterthwaite and self.satterthwaite.combine(weights),
        )

    def transformed(self, values: Array, slopes: Array) -> Parameters:
        """A function of each parameter alone, from its values and derivatives."""
        return self.combine(np.where(np.eye(len(self)), slopes[..., None], 0), values)

    def wald(self, confidence: float) -> Numbers:
        """Estimates, errors, tests and intervals. They are missing for what is not estimable.

        The error and the statistic are R's. A correction for few clusters goes into the rest.
        """
        known = np.where(self.estimable, 1, np.nan)
        variance, df, _ = self.errors()
        estimate, error = self.values * known, np.sqrt(variance) * known
        plain = np.where(np.isnan(error), np.nan, np.sqrt(_diagonal(self.covariance).clip(0)))
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic, tail = estimate / plain, -np.abs(estimate / error)
        share = (1 + confidence) / 2
        if np.isfinite(df).any():
            critical, p_value = special.stdtrit(df, share), 2 * special.stdtr(df, tail)
        else:
            critical, p_value = special.ndtri(share), 2 * special.ndtr(tail)
        return {
            "estimate": estimate,
            "std_error": plain,
            "statistic": statistic,
            "p_value": p_value,
            "conf_low": estimate - critical * error,
            "conf_high": estimate + critical * error,
        }

    def tidy(self, confidence: float) -> pd.DataFrame:
        """One row for each labelled parameter."""
        term, variable, level, _, equation = (
            zip(*self.labels, strict=True) if len(self) else [()] * 5
        )
        names: dict[str, Any] = {"equation": equation} if any(equation) else {}
        numbers = self.wald(confidence)
        if DISPERSION in self.labels:
            _as_dispersion(numbers, self.labels.index(DISPERSION))
        if self.imputations > 1:
            numbers["df"], numbers["fmi"] = np.where(self.estimable, self.errors()[1:], np.nan)
        elif self.satterthwaite and self.uses_f:
            numbers["df"] = np.where(self.estimable, self.errors()[1], np.nan)
        names |= {"term": term, "variable": variable, "level": level}
        return pd.DataFrame({key: list(column) for key, column in names.items()} | numbers)

    def test(self) -> Significance:
        """Wald's test that all are zero, which after imputation is the test D1."""
        free = (
            self.take(~np.broadcast_to(self.aliased, len(self))) if np.any(self.aliased) else self
        )
        count, variances = len(free), _diagonal(free.covariance)
        if not count or np.any(free.unbounded) or not (variances > 0).all():
            return Significance(np.nan, count, np.nan)
        unit = 1 / np.sqrt(variances)
        values, units = free.values * unit, np.outer(unit, unit)
        between = 0 * units if free.between is None else free.between * units
        within, df, factor = free.covariance * units - between, self.df, 1.0
        # Singular, as with fewer clusters than coefficients.
        if count > 1 and lapack.dpotrf(within + between - 1e-12 * np.eye(count))[1]:
            return Significance(np.nan, count, np.nan)
        if free.leverage:
            within, df, factor = free.leverage.combine(np.diag(unit)).jointly(values, within, df)
        if self.surveyed and not np.isnan(df):
            left = self.df - count + 1
            df, factor = min(df, left), min(factor, left / self.df)
        if free.satterthwaite:
            plain, df = free.satterthwaite.jointly(within / units, df)
            within = plain * units
        if not df > 0:
            return Significance(np.nan, count, np.nan)
        statistic = float(values @ np.linalg.solve(within + between, values))
        if free.between is not None and count > 1:
            statistic, df = rubin.d1(values, within, between, self.imputations, df)
        elif free.between is not None:
            df = float(free.errors()[1][0])
        if np.isinf(df):
            return chi_squared(statistic, count)
        p_value = float(special.fdtrc(count, df, factor * statistic / count))
        return Significance(statistic / count if self.uses_f else statistic, count, p_value)

    def errors(self) -> tuple[Array, Any, Any]:
        """Each one's variance, degrees of freedom and fraction of missing information."""
        added = 0 if self.between is None else _diagonal(self.between)
        df: Any
        variance, df = (_diagonal(self.covariance) - added).clip(0), self.df
        if self.leverage:
            variance, df = self.leverage.corrected(variance, df)
        if self.satterthwaite:
            variance, df = self.satterthwaite.corrected(variance, df)
        if self.between is None:
            return variance, df, 0
        total = variance + added
        share = added / np.where(total > 0, total, np.inf)
        if not self.leverage:
            return total, *rubin.barnard_rubin(share, self.imputations, df)
        pooled, missing = rubin.barnard_rubin(share, self.imputations, self.df)
        return total, np.minimum(pooled, rubin.few_clusters(share, self.imputations, df)), missing


def pool(each: Sequence[Parameters], complete_df: float) -> Parameters:
    """Rubin's rules, for the same parameters from each imputed cohort."""
    first, count = each[0], len(each)
    if any((one.labels, one.values.shape) != (first.labels, first.values.shape) for one in each):
        raise FitError("The imputations give different levels or knots, so they cannot be pooled.")
    values = np.array([one.values for one in each])
    deviations = values - values.mean(axis=0)
    between = np.einsum("m...i,m...j->...ij", deviations, deviations) / (count - 1)
    between *= 1 + 1 / count
    if satterthwaite := first.satterthwaite:
        forms = [one.satterthwaite.forms for one in each if one.satterthwaite]
        satterthwaite = replace(satterthwaite, forms=np.mean(forms, axis=0))
    return Parameters(
        values.mean(axis=0),
        sum(one.covariance for one in each) / count + between,
        complete_df,
        first.labels,
        functools.reduce(np.logical_or, (one.aliased for one in each)),
        functools.reduce(np.logical_or, (one.unbounded for one in each)),
        between,
        count,
        next(filter(None, (one.leverage for one in each)), None),
        first.surveyed,
        satterthwaite,
    )


def correction_note(leverage: Leverage | None) -> str:
    """For footnotes and the methods, if any interval differs from the plain sandwich's."""
    if not (leverage and leverage.corrects.any()):
        return ""
    return (
        "Where an estimate rested on few clusters or patients, its variance was corrected for "
        "their leverage, and Student's t was used with their effective degrees of freedom."
    )


def chi_squared(statistic: float, df: int) -> Significance:
    return Significance(statistic, df, float(special.chdtrc(df, statistic)) if df else np.nan)


def tidy_tests(terms: Sequence[str], tests: Sequence[Significance]) -> pd.DataFrame:
    rows = [(term, *test) for term, test in zip(terms, tests, strict=True)]
    return pd.DataFrame(rows, columns=["term", *Significance._fields])


def _as_dispersion(numbers: Numbers, at: int) -> None:
    """Limits on the log scale, after a shift by the margin of error that keeps them finite at 0."""
    value = numbers["estimate"][at]
    margin = numbers["conf_high"][at] - value
    shifted = value + margin
    limits = shifted * np.exp(np.array([-margin, margin]) / max(shifted, 1e-300)) - margin
    numbers["conf_low"][at], numbers["conf_high"][at] = limits.clip(0)
    numbers["statistic"][at] = numbers["p_value"][at] = np.nan


def _taken(mask: Array | bool, at: Array) -> Array | bool:
    return mask[..., at] if isinstance(mask, np.ndarray) else mask


def _touches(weights: Array, mask: Array | bool) -> Array:
    return ((weights != 0) & np.atleast_1d(mask)[..., None, :]).any(axis=-1)


def _diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)
