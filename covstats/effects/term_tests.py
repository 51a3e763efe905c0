"""Tests of whole terms, and of one regression against another."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np

from covstats.core.family import likelihood_of
from covstats.core.measure import table_of_tests
from covstats.core.parameters import Parameters, Significance, chi_squared, tidy_tests
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.engine.blocks import Array
from covstats.engine.profile_likelihood import Profile
from covstats.errors import DataError, FormulaError, OptionError
from covstats.prose import Passage, Text
from covstats.result import Method, Summary


def term_tests(model: RegressionModel) -> Summary:
    terms = model.design.terms
    kind, tests = tests_of_terms(model)
    text = f"Each term was tested, given all terms that do not contain it, by {kind} tests."
    title = f"{kind[0].upper()}{kind[1:]} tests for {model.outcome}"
    table = table_of_tests(
        title,
        [t.label for t in terms],
        tests,
        [*model.support.of_terms(model.design).values()],
        [text],
        model.parameters.uses_f,
    )
    numbers = tidy_tests([term.name for term in terms], tests)
    return Summary(numbers, table, model.telling(Method("inference", text)))


def tests_of_terms(model: RegressionModel) -> tuple[str, list[Significance]]:
    """The kind of test, and that of each term."""
    terms = model.design.terms
    own, relatives = np.zeros((2, len(terms), len(model.parameters)), bool)
    for k, term in enumerate(terms):
        own[k, model.positions(term.name)] = True
    variables = [set(term.variables) for term in terms]
    for k, inner in enumerate(variables):
        relatives[k] = own[[inner < outer for outer in variables]].any(axis=0)
    free = ~model.parameters.aliased
    return _tests(model, own & free, relatives & free)


def aic(model: RegressionModel, purpose: str = "AIC") -> float:
    one = _plain(model, purpose)
    variances = len(one.components) if one.design.varying else 0
    return -2 * one.maximum.loglik + 2 * (one.rank + one.family.profiled_parameters + variances)


def likelihood_ratio(first: RegressionModel, second: RegressionModel) -> Summary:
    both = (_plain(model, "A likelihood-ratio test of two fits") for model in (first, second))
    small, large = sorted(both, key=lambda model: model.rank)
    _check_comparable(small, large)
    added = [term for term in large.design.terms if term.name not in small.design.spans]
    statistic = max(2 * (large.maximum.loglik - small.maximum.loglik), 0)
    tests = [chi_squared(statistic, large.rank - small.rank)]
    text = "Nested models were compared by a likelihood-ratio test on the same rows."
    behind = large.support.of_terms(large.design)
    fewest = min((behind[term.name] for term in added), default=large.support.least)
    aics = (f"AIC: {aic(model):,.1f} for {model.formula}." for model in (small, large))
    notes = [Text(Passage(note, fewest, "")) for note in aics]
    labels = [", ".join(term.label for term in added)]
    table = table_of_tests(
        f"Likelihood-ratio test for {large.outcome}", labels, tests, [fewest], notes
    )
    numbers = tidy_tests([" + ".join(term.name for term in added)], tests)
    return Summary(numbers, table, large.telling(Method("inference", text)))


def _tests(model: RegressionModel, own: Array, relatives: Array) -> tuple[str, list[Significance]]:
    """From the masks of each term's parameters, and of those of the terms that contain it."""
    parameters, one = model.parameters, model.each[0]
    if parameters.uses_f or not one.true_likelihood:
        kind = "pooled Wald" if model.each[1:] else "F" if parameters.uses_f else "Wald"
        tests = [_wald(parameters, *masks) for masks in zip(own, relatives, strict=True)]
        return f"robust {kind}" if model.robust else kind, tests
    profile = Profile(one.objective(), one.maximum)
    dropped = np.vstack([relatives, relatives | own])
    larger, smaller = profile.logliks_without(dropped, "Testing terms").reshape(2, -1)
    ratios = 2 * (larger - smaller).clip(0)
    tests = [*map(chi_squared, ratios.tolist(), own.sum(axis=1).tolist())]
    return "penalised likelihood-ratio" if model.family.firth else "likelihood-ratio", tests


def _wald(parameters: Parameters, own: Array, relatives: Array) -> Significance:
    """The term's coefficients as they would be estimated with its relatives held at zero."""
    weights, covariance = np.eye(len(parameters))[own], parameters.covariance
    if relatives.any():
        if np.isnan(parameters.take(relatives).test().p_value):
            return Significance(np.nan, int(own.sum()), np.nan)
        shared = covariance[np.ix_(relatives, own)]
        weights[:, relatives] = -np.linalg.solve(covariance[np.ix_(relatives, relatives)], shared).T
    return parameters.combine(weights).test()


def _plain(model: RegressionModel, purpose: str) -> SingleRegression:
    """Refuse to compare likelihoods that are not the data's own."""
    one, *imputations = model.each
    restricted = one.maximum.random and (model.kind == "number" or model.is_timed)
    if imputations or model.robust or restricted or model.family.firth:
        fault = "a frailty" if model.is_timed else "a restricted likelihood (REML)"
        fault = "a penalty" if model.family.firth else fault
        fault = "robust errors" if model.robust else "imputations" if imputations else fault
        raise OptionError(
            f"{purpose} is not valid for a model with {fault}. Use .term_tests() of the larger "
            "model."
        )
    return one


def _check_comparable(small: SingleRegression, large: SingleRegression) -> None:
    a, b = (model.rows.cohort.index[model.rows.rows] for model in (small, large))
    if not a.equals(b):
        lacking = ", ".join({**small.missing, **large.missing}) or "any variable of either"
        raise DataError(
            f"The models were fitted on different rows ({small.n:,} and {large.n:,}). Fit both on "
            f"one cohort, without the rows that lack {lacking}."
        )
    if len({tuple(model.formula.random) for model in (small, large)}) > 1:
        raise FormulaError(
            "The models differ in their random effects, where a variance of zero leaves no "
            "chi-squared test. Compare their .aic, or see the intervals of .variances()."
        )
    both: list[Any] = [likelihood_of(m.family, m.frame, m.centres)[0] for m in (small, large)]
    inner, outer = both
    names = (field.name for field in fields(inner) if field.name != "x")
    if type(inner) is not type(outer) or not all(
        np.array_equal(getattr(inner, name), getattr(outer, name)) for name in names
    ):
        raise FormulaError("The models differ in kind, outcome, strata, offset, weights or ties.")
    # Nested means that the larger design can reproduce any mixture of the smaller one's columns.
    rows = slice(None, None, max(small.n // 20_000, 1))
    x, z = (
        m / np.abs(m).max(axis=0).clip(1e-300)
        for m in (outer.matrix[rows].dense(), inner.matrix[rows].dense())
    )
    if large.formula.intercept and not large.design.intercept:
        x = np.column_stack([x, np.ones(len(x))])
    mixture = z @ np.random.default_rng(0).uniform(1, 2, z.shape[1])
    if np.abs(mixture - x @ np.linalg.lstsq(x, mixture)[0]).max() > 1e-6:
        raise FormulaError(f"{small.formula} is not nested in {large.formula}. Compare their .aic.")
