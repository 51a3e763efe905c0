"""A penalised regression's path of penalties and its cross-validation, as results."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.core.coefficient_table import column_labels
from covstats.core.support import Support
from covstats.engine.blocks import Array
from covstats.families.lasso.problem import LassoOptions, PenaltyPath
from covstats.formula import Design, OutcomeKind
from covstats.prose import in_sentence
from covstats.render import Column, Number, Row, Table
from covstats.render.cells import significant
from covstats.render.withholding import resting
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_RULES = {"min": "the least error", "1se": "the simplest model within one standard error of it"}
_ERRORS: dict[OutcomeKind, str] = {
    "binary": "Binomial deviance",
    "number": "Mean squared error",
    "survival": "Partial-likelihood deviance",
}


def path(
    search: PenaltyPath, design: Design, record: Record, chosen: float | None, support: Support
) -> Summary:
    names, first = [column.name for column in design.columns], design.intercept
    numbers = pd.DataFrame(
        {
            "penalty": search.penalties.repeat(len(names)),
            "term": pd.Categorical.from_codes(np.tile(range(len(names)), len(search.betas)), names),
            "estimate": search.betas.ravel(),
        }
    )
    labels, slopes = column_labels(design)[first:], search.betas[:, first:]
    fewest = support.of_coefficients(design)[first:]
    entry = (slopes != 0).argmax(axis=0)
    rows = [
        Row([labels[j], resting(significant(search.penalties[entry[j]]), fewest[j])])
        for j in np.argsort(entry, kind="stable")
        if slopes[:, j].any()
    ]
    title = "Coefficients along the path of penalties"
    layout = Table(title, [Column("Variable"), Column("Enters at a penalty of")], rows)

    def draw() -> Figure:
        from covstats.render.lasso_plots import trace_plot

        marks = {"the penalty that was used": chosen} if chosen else {}
        standardised = slopes * search.scales[first:]
        figure = trace_plot(search.penalties, standardised, labels, marks, caption=title)
        return figure.resting_on(fewest[slopes.any(axis=0)].min(initial=np.inf))

    return Summary(numbers, layout, record, draw=draw)


def cross_validation(
    search: PenaltyPath, design: Design, record: Record, kind: OutcomeKind, folds: int
) -> Summary:
    sizes: Array = np.count_nonzero(search.betas[:, design.intercept :], axis=1)
    numbers = pd.DataFrame(
        {
            "penalty": search.penalties,
            "size": sizes,
            "error": search.error,
            "std_error": search.std_error,
        }
    )
    chosen = {words: search.chosen(rule) for rule, words in _RULES.items()}
    rows = [
        Row(
            [
                words.capitalize(),
                significant(search.penalties[k]),
                Number(sizes[k], 0),
                significant(search.error[k], 4),
                significant(search.std_error[k], 2),
            ]
        )
        for words, k in chosen.items()
    ]
    measure = _ERRORS[kind]
    title = f"Choice of the penalty by {folds}-fold cross-validation"
    headers = ("Rule", "Penalty", "Coefficients", measure, "Standard error")

    def draw() -> Figure:
        from covstats.render.lasso_plots import error_plot

        marks = {words: search.penalties[k] for words, k in chosen.items()}
        errors = search.error, search.std_error
        return error_plot(search.penalties, *errors, sizes, marks, caption=title, measure=measure)

    layout = Table(title, [Column(header) for header in headers], rows)
    return Summary(numbers, layout, record, draw=draw)


def tuning(spec: LassoOptions, penalty: float, kind: OutcomeKind) -> tuple[Method, ...]:
    if not isinstance(spec.penalty, str):
        return (Method("tuning", f"The penalty was fixed at {penalty:g}."),)
    error = in_sentence(_ERRORS[kind])
    rule = f"the one with the least {error}"
    if spec.penalty == "1se":
        rule = f"the largest whose {error} was within one standard error of the minimum"
    text = f"The penalty was chosen by {spec.folds}-fold cross-validation, as {rule}."
    detail = f"Set to: penalty (λ) {penalty:.3g}; seed of the folds {spec.seed}."
    return (Method("tuning", text, detail=detail),)
