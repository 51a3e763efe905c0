"""A penalised regression's numbers, tables and figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.evaluation.importance import significant
from covstats.formula import Design
from covstats.models.base.methods import column_labels
from covstats.models.risk.lasso_problem import PenaltyPath
from covstats.prose import in_sentence, listing
from covstats.render import Column, Number, Row, Table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.models.risk.lasso import Lasso, LassoFit
    from covstats.render.figure import Figure

_RULES = {"min": "the least error", "1se": "the simplest model within one standard error of it"}
_RATIOS = {"logistic": "Odds ratio", "Cox": "Hazard ratio"}
_ERRORS = {
    "logistic": "Binomial deviance",
    "linear": "Mean squared error",
    "Cox": "Partial-likelihood deviance",
}
_MOST_BARS = 40


def coefficients(fit: LassoFit, exponentiate: bool) -> pd.DataFrame:
    if exponentiate and fit.kind == "linear":
        raise OptionError("A linear model's coefficients are differences, not logs of ratios.")
    columns = fit.design.columns
    named = {
        "term": [column.name for column in columns],
        "variable": [column.term for column in columns],
        "level": [column.level for column in columns],
        "estimate": np.exp(fit.beta) if exponentiate else fit.beta,
    }
    unknown = dict.fromkeys(["std_error", "statistic", "p_value", "conf_low", "conf_high"], np.nan)
    return pd.DataFrame(named | unknown)


def table(fit: LassoFit) -> Table:
    design, labels, ratio = fit.design, column_labels(fit.design), _RATIOS.get(fit.kind)
    rows = []
    for j in np.flatnonzero(fit.beta):
        ratios = [Number(np.exp(fit.beta[j]), 3)] if ratio and j >= design.intercept else []
        rows.append(Row([labels[j], significant(fit.beta[j]), *ratios]))
    events = "" if fit.events is None else f", with {fit.events:,} events ({fit.definition})"
    references = listing(
        f"{v.levels[0]} for {in_sentence(v.label)}"
        for term in design.terms
        for v in term.variables
        if term.name in fit.selected and len(term.variables) == 1 and v.levels and not v.yes_no
    )
    notes = [
        f"Penalised {fit.kind} regression; n = {fit.n:,}{events}. At a penalty of "
        f"{fit.penalty:.3g}, {len(fit.selected):,} of {len(design.terms):,} terms stayed; the "
        "coefficients that are not shown are zero.",
        "Estimates are per unit and shrunk towards zero, so they have no intervals or P values.",
        *[f"The reference is {references}."] * bool(references),
    ]
    columns = [Column(header) for header in ("Variable", "Coefficient", ratio) if header]
    return Table(
        f"Penalised coefficients for {fit.outcome}",
        columns,
        rows,
        [*notes, *fit.footnotes, *fit.notes, *fit.cautions],
    )


def coefficient_plot(fit: LassoFit) -> Figure:
    from covstats.render.importance_plots import bar_plot

    first = fit.design.intercept
    effects, labels = (fit.beta * fit.scales)[first:], column_labels(fit.design)[first:]
    count = int(np.count_nonzero(effects))
    largest = np.argsort(-np.abs(effects), kind="stable")[: min(count, _MOST_BARS)]
    shown = largest[np.argsort(-effects[largest], kind="stable")]
    notes = [f"At a penalty of {fit.penalty:.3g}, {count:,} coefficients were not zero."]
    return bar_plot(
        [labels[j] for j in shown],
        effects[shown],
        caption=f"Penalised coefficients for {fit.outcome}",
        axis_label="Coefficient per standard deviation",
        notes=notes + [f"The {_MOST_BARS} largest are shown."] * (count > _MOST_BARS),
    )


def path(search: PenaltyPath, design: Design, record: Record, chosen: float | None) -> Summary:
    names, first = [column.name for column in design.columns], design.intercept
    numbers = pd.DataFrame(
        {
            "penalty": search.penalties.repeat(len(names)),
            "term": pd.Categorical.from_codes(np.tile(range(len(names)), len(search.betas)), names),
            "estimate": search.betas.ravel(),
        }
    )
    labels, slopes = column_labels(design)[first:], search.betas[:, first:]
    entry = (slopes != 0).argmax(axis=0)
    rows = [
        Row([labels[j], significant(search.penalties[entry[j]])])
        for j in np.argsort(entry, kind="stable")
        if slopes[:, j].any()
    ]
    title = "Coefficients along the path of penalties"
    layout = Table(title, [Column("Variable"), Column("Enters at a penalty of")], rows)

    def draw() -> Figure:
        from covstats.render.lasso_plots import trace_plot

        marks = {"the penalty that was used": chosen} if chosen else {}
        standardised = slopes * search.scales[first:]
        return trace_plot(search.penalties, standardised, labels, marks, caption=title)

    return Summary(numbers, layout, record, draw=draw)


def cross_validation(fit: LassoFit) -> Summary:
    search = fit.search
    if search is None:
        raise OptionError("The penalty was given. Leave out penalty= to cross-validate it.")
    sizes: Array = np.count_nonzero(search.betas[:, fit.design.intercept :], axis=1)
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
    measure = _ERRORS[fit.kind]
    title = f"Choice of the penalty by {fit.specification.folds}-fold cross-validation"
    headers = ("Rule", "Penalty", "Coefficients", measure, "Standard error")

    def draw() -> Figure:
        from covstats.render.lasso_plots import error_plot

        marks = {words: search.penalties[k] for words, k in chosen.items()}
        errors = search.error, search.std_error
        return error_plot(search.penalties, *errors, sizes, marks, caption=title, measure=measure)

    layout = Table(title, [Column(header) for header in headers], rows)
    return Summary(numbers, layout, fit.record(), draw=draw)


def tuning(spec: Lasso, penalty: float, by_partition: bool) -> tuple[Method, ...]:
    if not isinstance(spec.penalty, str):
        return (Method("tuning", f"The penalty was fixed at {penalty:g}."),)
    rule = "the largest whose error was within one standard error of the least"
    text = (
        f"The penalty ({penalty:.3g}) was chosen by {spec.folds}-fold cross-validation (seed "
        f"{spec.seed}) as {rule if spec.penalty == '1se' else 'the one with the least error'}."
    )
    text += " The folds were drawn within each partition of the data." * by_partition
    return (Method("tuning", text),)
