"""Intervals and tests for a regression's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from covstats.engine.blocks import Array, quadratic_form
from covstats.engine.firth import Firth
from covstats.engine.intervals import critical_value
from covstats.engine.newton import Likelihood
from covstats.engine.profile_likelihood import Profile, reparameterised
from covstats.formula.design import DesignColumn
from covstats.render import Column, Number, PValue, Row, Table

if TYPE_CHECKING:
    from covstats.models.regressions.regression_fit import RegressionFit

INTERVAL = ["estimate", "conf_low", "conf_high"]


def wald(estimate: Array, error: Array, confidence: float, df: float = np.inf) -> dict[str, Array]:
    """The columns of `tidy` that follow from estimates and their standard errors."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic, margin = estimate / error, critical_value(confidence, df) * error
    tail = -np.abs(statistic)
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * (special.ndtr(tail) if np.isinf(df) else special.stdtr(df, tail)),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }


def coefficients(fit: RegressionFit, extra: Sequence[DesignColumn] = ()) -> pd.DataFrame:
    """`tidy` for the design's columns, and for the `extra` parameters that follow them."""
    estimates, spec, columns = fit.estimates, fit.specification, [*fit.design.columns, *extra]
    known = np.where(estimates.estimable, 1, np.nan)
    error = np.sqrt(np.diag(estimates.covariance).clip(0) * known)
    numbers = wald(estimates.beta * known, error, spec.confidence, fit.df)
    if spec.profiled:
        numbers |= _profiled(fit)
    names = {
        "term": [column.name for column in columns],
        "variable": [column.term for column in columns],
        "level": [column.level for column in columns],
    }
    return pd.DataFrame({**names, **{k: v[: len(columns)] for k, v in numbers.items()}})


def contrasts(fit: RegressionFit, weights: Array) -> dict[str, Array]:
    """Wald inference for each row of `weights` times the coefficients."""
    estimates = fit.estimates
    weights = np.pad(weights, [(0, 0), (0, len(estimates.beta) - weights.shape[1])])
    known = np.where(weights[:, ~estimates.estimable].any(axis=1), np.nan, 1)
    error = np.sqrt(quadratic_form(weights, estimates.covariance).clip(0)) * known
    return wald(weights @ estimates.beta * known, error, fit.specification.confidence, fit.df)


def joint_test(fit: RegressionFit, columns: slice | Array) -> tuple[float, int]:
    """Wald's chi-squared that several coefficients are all zero, and its degrees of freedom."""
    chosen = np.arange(len(fit.estimates.beta))[columns]
    chosen = chosen[~fit.estimates.aliased[chosen]]
    return hypothesis(fit, chosen[:, None] == np.arange(len(fit.estimates.beta)))


def hypothesis(fit: RegressionFit, weights: Array) -> tuple[float, int]:
    """The same for several combinations of the coefficients."""
    estimates, df = fit.estimates, len(weights)
    covariance = weights @ estimates.covariance @ weights.T
    if weights[:, estimates.unbounded].any() or not (np.diag(covariance) > 0).all():
        return np.nan, df
    error = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / error / error[:, None])
    if (variances < 1e-12).any():  # as with fewer clusters than coefficients
        return np.nan, df
    return float(((weights @ estimates.beta / error @ axes) ** 2 / variances).sum()), df


def p_value(chi_squared: float, df: int, residual_df: float = np.inf) -> float:
    """From the chi-squared distribution, or from F where the variance was estimated."""
    if not df:
        return np.nan
    if np.isinf(residual_df):
        return float(special.chdtrc(df, chi_squared))
    return float(special.fdtrc(df, residual_df, chi_squared / df))


def chi_squared(
    terms: Sequence[str],
    statistics: Sequence[float],
    dfs: Sequence[int],
    residual_df: float = np.inf,
) -> pd.DataFrame:
    """A table of tests. With a finite `residual_df`, its statistics are turned into F."""
    p_values = [p_value(x, df, residual_df) for x, df in zip(statistics, dfs, strict=True)]
    shown = statistics if np.isinf(residual_df) else np.divide(statistics, np.maximum(dfs, 1))
    return pd.DataFrame({"term": terms, "statistic": shown, "df": dfs, "p_value": p_values})


def chi_squared_table(
    title: str,
    labels: Sequence[str],
    tests: pd.DataFrame,
    notes: Sequence[str],
    residual_df: float = np.inf,
) -> Table:
    rows = [
        Row([label, Number(test.statistic), Number(test.df, 0), PValue(test.p_value)])
        for label, test in zip(labels, tests.itertuples(), strict=True)
    ]
    statistic = "Chi-squared" if np.isinf(residual_df) else "F"
    return Table(title, [Column(h) for h in ("Term", statistic, "df", "P value")], rows, notes)


def objective(fit: RegressionFit) -> Likelihood:
    """What the fit maximised."""
    return Firth(fit.likelihood()) if fit.specification.firth else fit.likelihood()


def _profiled(fit: RegressionFit) -> dict[str, Array]:
    """Profile limits; with Firth's penalty, also tests that agree with them, as in logistf."""
    spec, likelihood, uncentring = fit.specification, objective(fit), fit.uncentring
    z, units = critical_value(spec.confidence), np.eye(len(uncentring))
    centred = Profile(likelihood.sums, fit.maximum)
    moved = (uncentring != units).any(axis=1)  # centring changes only intercepts and thresholds
    if moved.any():
        sums = reparameterised(likelihood.sums, np.linalg.inv(uncentring))
        uncentred = Profile(sums, fit.estimates)
    low, high, ratio = np.full((3, len(units)), np.nan)
    null_start = likelihood.null_start()
    for column in np.flatnonzero(fit.estimates.estimable).tolist():
        profile = uncentred if moved[column] else centred
        low[column], high[column] = profile.limit(column, -z), profile.limit(column, z)
        if spec.firth:
            without = profile.loglik_without(units[column] == 1, null_start)
            ratio[column] = max(2 * (fit.loglik - without), 0)
    tests = {
        "statistic": np.sign(fit.estimates.beta) * np.sqrt(ratio),
        "p_value": special.chdtrc(1, ratio),
    }
    return {"conf_low": low, "conf_high": high, **(tests if spec.firth else {})}
