"""A regression written out in full, so that a reader can work out a risk by hand."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.cohort.patients import check_grouping
from covstats.core.baseline import BaselineHazard
from covstats.core.model import Model, checked_times, times_of
from covstats.core.predictor import DIGITS, LinearPredictor, WrittenRule
from covstats.engine.blocks import Array
from covstats.errors import FitError, OptionError, examples
from covstats.explanation.explained_rows import columns_of, labels_of, one_line
from covstats.formula import Name, Variable, columns_in, parse
from covstats.formula.syntax import Call, Constant, Node
from covstats.prose import Passage, Text, band_in_words, in_sentence, listing, name_and_unit
from covstats.render import Column, Row, Table
from covstats.render.cells import significant
from covstats.render.withholding import resting
from covstats.result import Exhibit, Method, Record, Result
from covstats.steps.calibrators import LogisticCalibration
from covstats.steps.imputation import Imputer
from covstats.steps.transformation import Transformation, Transformer

_IN_FULL = "Predictions were calculated from the linear predictor, with the fitted coefficients."


@dataclass(frozen=True, eq=False, repr=False)
class Equation(Result):
    """`expression` is the linear predictor LP, and `rule` turns it into the prediction.

    >>> equation = fit.equation()
    """

    terms: pd.DataFrame
    written: WrittenRule
    baseline: pd.DataFrame  # `stratum`, `time` and `survival`: S0. Empty without survival.
    outcome: str
    notes: tuple[str, ...]
    history: Record
    fewest: Mapping[str, float]  # behind each term; the constant's is behind the baseline too
    words: Mapping[str, str]  # for the terms that can be told without code

    @property
    def rule(self) -> str:
        """The prediction as an expression of LP, and of any S0, threshold or time."""
        return self.written.rule

    @property
    def expression(self) -> str:
        """The linear predictor, as `cohort.derive` and R would read it."""
        parts = (
            f"{value:.{DIGITS}g}" if term == "1" else f"{value:.{DIGITS}g} * {term}"
            for term, value in self.terms.itertuples(index=False)
        )
        return " + ".join(parts).replace("+ -", "- ")

    def tidy(self) -> pd.DataFrame:
        """`term` and `estimate`, whose products add up to the linear predictor.

        >>> equation.tidy()
        """
        return self.terms.copy()

    def table(self) -> Table:
        rows = [
            Row(
                [
                    self.words.get(term, term),
                    resting(significant(value, DIGITS), self.fewest[term]),
                ]
            )
            for term, value in self.terms.itertuples(index=False)
        ]
        if self.written.meaning:
            rows.append(Row([self.written.meaning], heading=True))
            rows += [
                Row([c.label, resting(significant(c.value, DIGITS), self.fewest["1"])], indent=1)
                for c in self.written.cases
            ]
        columns = [Column("Term"), Column("Coefficient")]
        return Table(f"The full equation for {self.outcome}", columns, rows, self.notes)

    def record(self) -> Record:
        return self.history

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.table(), ("full_model",))]


def equation(model: Model, times: Sequence[float] | float | None) -> Equation:
    linear, calibration = written_predictor(model), model.calibration
    grid = times_of(None)  # enough for a rule that has time in it, and so lists no constants
    if linear.scale == "hazard" or not model.is_timed or written_rule(model, grid).meaning:
        grid = horizons(model, times)
    written = written_rule(model, grid)
    terms: dict[str, float] = {}
    fewest: dict[str, float] = {}
    for term, value, count in _terms(model, linear):
        terms[term] = terms.get(term, 0) + value
        fewest[term] = min(fewest.get(term, count), count)
    rule = written.rule
    terms["1"] += written.shift
    if isinstance(calibration, LogisticCalibration):
        if linear.scale == "logit" and calibration.margin < 1e-9:
            terms = {term: calibration.slope * value for term, value in terms.items()}
            terms["1"] += calibration.intercept
        else:
            score = f"{calibration.margin:g} + {1 - 2 * calibration.margin:.12g} * ({rule})"
            slope, constant = (
                f"{v:.{DIGITS}g}" for v in (calibration.slope, calibration.intercept)
            )
            rule = f"1 / (1 + exp(-({constant} - {slope} * log(1 / ({score}) - 1))))"
    elif calibration:
        raise OptionError('This calibration has no equation. Use calibrate("logistic").')
    predicted = {
        "category": "chance of a category or a higher one",
        "count": "value",
        "number": "value",
    }
    conditions = "A category or condition counts as 1 if it holds and as 0 if not."
    if any("pmax" in term for term in terms):
        conditions += " pmax(x, 0) is x, or 0 if x is negative."
    notes = [
        "The linear predictor (LP) is the intercept plus each coefficient times its term. The "
        f"predicted {predicted.get(model.kind, 'risk')} is {rule}.",
        conditions,
    ]
    labels = labels_of(model, None, columns_of(linear.design))
    words = {term: text for term in terms if (text := _in_words(parse(term), labels))}
    words["1"] = "Intercept"
    needed = {name for term in terms for name in columns_in(parse(term))}
    medians = _medians(model, {name: labels.get(name, name) for name in needed})
    used = {name for term in terms if term not in words for name in columns_in(parse(term))}
    labels = {name: label for name, label in labels.items() if name in used}
    renamed = {name: label for name, label in labels.items() if label.lower() != name.lower()}
    if meanings := "; ".join(f"{Name(k)} is {in_sentence(label)}" for k, label in renamed.items()):
        notes.append(f"Here {meanings}.")
    if medians:
        notes.append(Text(Passage(f"A missing value is replaced by {medians}.", fewest["1"], "")))
    elif any(step.fills_gaps for step in model.learnt):
        notes.append("The equation needs every value. Only the fitted model imputes missing ones.")
    if model.is_averaged:
        notes.append("The coefficients are pooled; predict() averages the imputations' risks.")
    response = model.response.conditional
    baseline = list(response.survival(linear, grid)) if isinstance(response, BaselineHazard) else []
    return Equation(
        pd.DataFrame(terms.items(), columns=["term", "estimate"]),
        written._replace(rule=rule),
        pd.DataFrame(baseline, columns=["stratum", "time", "survival"]),
        model.outcome,
        tuple(notes),
        model.telling(Method("prediction", _IN_FULL)),
        fewest,
        words,
    )


def _in_words(term: Node, labels: Mapping[str, str]) -> str:
    match term:
        case Name(name):
            return labels.get(name, "")
        case Call("(", (inner,)):
            return _in_words(inner, labels)
        case Call("==", (Name(name), Constant(str(level)))) if name in labels:
            return f"{labels[name]}: {band_in_words(level)}"
    return ""


def _medians(model: Model, labels: Mapping[str, str]) -> str:
    """What stands in for each of these columns, if that is one value for every patient."""
    imputer = next((step for step in model.learnt if isinstance(step, Imputer)), None)
    if not imputer or imputer.filler or imputer.step.refit:
        return ""
    parts = []
    for column, value in zip(imputer.columns, imputer.typical, strict=True):
        own = (column.levels or column.choices)[int(value)] if column.categorical else value
        if column.name in labels:
            text = band_in_words(own) if isinstance(own, str) else f"{own:.{DIGITS}g}"
            parts.append(f"{text} for {in_sentence(name_and_unit(labels[column.name])[0])}")
    return listing(parts)


def written_predictor(model: Model) -> LinearPredictor:
    if not (linear := one_line(model)):
        raise OptionError(
            "An equation or a nomogram needs one regression, with one linear predictor. For any "
            "other model, use .explain() or .importance()."
        )
    if linear.unbounded:
        raise FitError(
            f"The effect of {examples(linear.unbounded)} is infinite, so it cannot be written "
            "down. Pool its levels, or use firth=True."
        )
    return linear


def written_rule(model: Model, times: Array) -> WrittenRule:
    strata = written_predictor(model).design.strata
    if strata and model.cohort is not None and not model.cohort.partitioned:
        rows = model.prepare(model.cohort)
        for stratum in strata:  # each gets a line
            check_grouping(rows, stratum.name, stratum.read(rows).data)
    if not (written := model.response.written(written_predictor(model), times)):
        raise OptionError(f"The family of {model.title} gives no rule for its predictions.")
    return written


def horizons(model: Model, times: Sequence[float] | float | None) -> Array:
    """The times that were asked for, or else the last two round ones well within follow-up."""
    if not model.is_timed:
        model.check_time(times)
        return times_of(None)
    if times is None:
        response = model.response.conditional if model.linear else None
        if isinstance(response, BaselineHazard):
            end = response.follow_up.max()
        else:
            end = np.nanmax(model.read_outcome(model.training).times)
        round_times = np.outer(10.0 ** np.arange(-9, 12), [1, 3]).ravel()
        times = round_times[round_times <= 0.8 * end][-2:].tolist() or 0
    return checked_times(times)


def _terms(model: Model, linear: LinearPredictor) -> Iterator[tuple[str, float, float]]:
    """Each expression, its coefficient, and the smallest count behind that."""
    support = model.support
    behind = support.of_coefficients(linear.design)
    curves = [c for step in model.learnt if isinstance(step, Transformer) for c in step.curves]
    yield "1", float(linear.constant), support.of_baseline(linear.design)
    for term in linear.design.terms:
        totals: dict[str, float] = {}
        fewest: dict[str, float] = {}
        span = linear.design.spans[term.name]
        pieces = [
            _pieces(*pair, curves) for pair in zip(term.variables, term.every_level, strict=True)
        ]
        columns = itertools.product(*pieces[::-1])  # as in the design, the first changes fastest
        for column, beta, count in zip(columns, linear.beta[0, span], behind[span], strict=True):
            for product in itertools.product(*(piece.items() for piece in column[::-1])):
                name = " * ".join(text for text, _ in product if text != "1") or "1"
                totals[name] = totals.get(name, 0) + beta * math.prod(w for _, w in product)
                fewest[name] = min(fewest.get(name, count), count)
        yield from ((name, total, fewest[name]) for name, total in totals.items() if total)
    yield from (
        (_written(offset.expression), 1.0, support.overall) for offset in linear.design.offsets
    )


def _pieces(
    variable: Variable, every_level: bool, curves: list[Transformation]
) -> list[dict[str, float]]:
    """Each of a variable's design columns, as a weighted sum of expressions."""
    node = variable.expression
    if variable.quartiles:
        return variable.pieces(_written(variable.inner))
    text = _written(node)
    if variable.levels == ("No", "Yes") and not (every_level or variable.polynomial):
        return [{text: 1}]
    if variable.levels:
        conditions = [f"({text} == {Constant(level)})" for level in variable.levels]
        return [
            {condition: w for condition, w in zip(conditions, column, strict=True) if w}
            for column in variable.contrasts(every_level).T
        ]
    for curve in curves:
        text = _transformed(text, curve) if node == Name(curve.column.name) else text
    return [{text: 1}]


def _written(node: Node) -> str:
    """An expression that is safe to multiply."""
    if (
        isinstance(node, Call)
        and node.function in ("I", "factor", "as.factor")
        and len(node.children) == 1
    ):
        return _written(node.args[0])
    is_operator = isinstance(node, Call) and not node.function[0].isalpha() and node.function != "("
    return f"({node})" if is_operator else str(node)


def _transformed(x: str, curve: Transformation) -> str:
    def power(base: str, exponent: float) -> str:
        return f"({base}^({exponent:.{DIGITS}g}) - 1) / {exponent:.{DIGITS}g}"

    if curve.unit != 1:
        x = f"({x} / {curve.unit:.{DIGITS}g})"
    if curve.family == "box-cox":
        x = power(x, curve.power)
    elif curve.family:
        above, below = f"(pmax({x}, 0) + 1)", f"(pmax(-{x}, 0) + 1)"
        x = f"{power(above, curve.power)} - {power(below, 2 - curve.power)}"
    return f"(({x} - {curve.centre:.{DIGITS}g}) / {curve.scale:.{DIGITS}g})".replace("- -", "+ ")
