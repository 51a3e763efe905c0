"""Tests of whole terms, and of one regression against another."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.profile_likelihood import Profile
from covstats.errors import DataError, FormulaError, OptionError
from covstats.models.effects import inference
from covstats.models.effects.inference import chi_squared, chi_squared_table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.models.regressions.regression_fit import RegressionFit


def term_tests(fit: RegressionFit) -> Summary:
    design, (kind, loss) = fit.design, _loss_without(fit)
    statistics, dfs = [], []
    for term in design.terms:
        own, relatives = np.zeros((2, len(fit.maximum.beta)), bool)
        own[design.spans[term.name]] = True
        for other in design.terms:
            relatives[design.spans[other.name]] = set(term.variables) < set(other.variables)
        statistics.append(np.maximum(loss(relatives | own) - loss(relatives), 0))
        dfs.append(int((own & ~fit.maximum.aliased).sum()))
    numbers = chi_squared([term.name for term in design.terms], statistics, dfs, fit.df)
    text = f"Each term was tested, given all terms that do not contain it, by {kind} tests."
    title = f"{kind[0].upper()}{kind[1:]} tests for {fit.outcome}"
    labels = [term.label for term in design.terms]
    table = chi_squared_table(title, labels, numbers, [text], fit.df)
    return Summary(numbers, table, fit.record() + Record((Method("inference", text),)))


def _loss_without(fit: RegressionFit) -> tuple[str, Callable[[Array], float]]:
    """The kind of test, and its chi-squared for holding some coefficients at zero."""
    if not fit.true_likelihood or np.isfinite(fit.df):
        kind = "robust " * fit.robust + ("F" if np.isfinite(fit.df) else "Wald")
        return kind, lambda dropped: inference.joint_test(fit, dropped)[0]
    objective = inference.objective(fit)
    profile = Profile(objective.sums, fit.maximum)
    without = functools.partial(profile.loglik_without, null_start=objective.null_start())
    kind = "penalised " * fit.specification.firth + "likelihood-ratio"
    return kind, lambda dropped: -2 * without(dropped)


def check_likelihood(fit: RegressionFit, purpose: str) -> None:
    """Refuse to compare likelihoods that are not the data's own."""
    if not fit.true_likelihood or fit.specification.firth:
        fault = "robust errors" if fit.robust else "a penalty, a frailty or imputations"
        raise OptionError(
            f"{purpose} is not valid for a model with {fault}. Use .term_tests() of the larger "
            "model."
        )


def likelihood_ratio(first: RegressionFit, second: RegressionFit) -> Summary:
    """Test a regression against one that is nested in it and was fitted on the same rows."""
    for fit in (first, second):
        check_likelihood(fit, "A likelihood-ratio test of two fits")
    small, large = sorted((first, second), key=lambda fit: (~fit.maximum.aliased).sum())
    _check_comparable(small, large)
    df = int((~large.maximum.aliased).sum() - (~small.maximum.aliased).sum())
    added = [term for term in large.design.terms if term.name not in small.design.spans]
    statistic = max(2 * (large.loglik - small.loglik), 0)
    numbers = chi_squared([" + ".join(term.name for term in added)], [statistic], [df])
    text = "Nested models were compared by a likelihood-ratio test on the same rows."
    notes = [f"AIC: {fit.aic:,.1f} for {fit.formula}." for fit in (small, large)]
    labels = [", ".join(term.label for term in added)]
    table = chi_squared_table(f"Likelihood-ratio test for {large.outcome}", labels, numbers, notes)
    return Summary(numbers, table, large.record() + Record((Method("inference", text),)))


def same_rows(first: RegressionFit, second: RegressionFit) -> bool:
    a, b = (fit.rows.cohort.index[fit.rows.rows] for fit in (first, second))
    return bool(a.equals(b))


def _check_comparable(small: RegressionFit, large: RegressionFit) -> None:
    if not same_rows(small, large):
        lacking = ", ".join({**small.missing, **large.missing}) or "any variable of either"
        raise DataError(
            f"The models were fitted on different rows ({small.n:,} and {large.n:,}). Fit both on "
            f"one cohort, without the rows that lack {lacking}."
        )
    inner, outer = small.likelihood(), large.likelihood()
    settings = [(v, getattr(outer, k, ())) for k, v in vars(inner).items() if k != "x"]
    if type(inner) is not type(outer) or not all(np.array_equal(a, b) for a, b in settings):
        raise FormulaError("The models differ in kind, outcome, strata, offset, weights or ties.")
    # Nested means that the larger design can reproduce any mixture of the smaller one's columns.
    rows = slice(None, None, max(small.n // 20_000, 1))
    x, z = (model.matrix[rows].dense() for model in (outer, inner))
    x, z = (m / np.maximum(np.abs(m).max(axis=0), 1e-300) for m in (x, z))
    x = (
        np.column_stack([x, np.ones(len(x))])
        if not large.design.intercept and large.formula.intercept
        else x
    )
    mixture = z @ np.random.default_rng(0).uniform(1, 2, z.shape[1])
    if np.abs(mixture - x @ np.linalg.lstsq(x, mixture)[0]).max() > 1e-6:
        raise FormulaError(f"{small.formula} is not nested in {large.formula}. Compare their .aic.")
