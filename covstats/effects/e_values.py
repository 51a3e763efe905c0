"""E-values: how strong an unmeasured confounder would have to be to explain an estimate away."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.core.measure import HAZARD_RATIO, NOT_ESTIMABLE, ODDS_RATIO
from covstats.core.parameters import INTERVAL
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.effects import scenarios
from covstats.effects.rarity import is_rare
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.formula.values import LOGICAL_LEVELS
from covstats.prose import band_in_words, in_sentence, listing
from covstats.render import Cell, Column, Estimate, Number, Row, Style, Table
from covstats.result import Method, Record, Summary

_PER_SD = 0.91  # the log risk ratio that goes with a difference of one standard deviation
TESTS_DIFFERENCE = "The P value tests the difference."
_MEANING = (
    "An unmeasured confounder would need a risk ratio of at least the E-value with both the "
    "exposure and the outcome, beyond the measured ones, to explain the association away. The "
    "limit is that nearer to no association, and its E-value is 1 if the interval includes that."
)


@dataclass(frozen=True, eq=False)
class Ratios:
    """An exposure's estimates against its reference, one for each of the `compared`."""

    exposure: str  # its label
    outcome: str
    compared: Sequence[str]  # such as "Current vs Never"; empty for a yes/no variable or a number
    terms: Sequence[str]
    header: str
    cells: Sequence[Cell]
    risk_ratios: Array  # a row for each: the estimate and its limits
    fewest: Array
    notes: Sequence[str]  # the first is about the sample
    how: str = ""  # where the risk ratio came from
    unit: str = ""

    def e_values(self, record: Callable[[Method], Record]) -> Summary:
        estimate, low, high = self.risk_ratios.T
        nearer = np.where(estimate > 1, low, high)
        ratios = np.column_stack([estimate, nearer])
        with np.errstate(over="ignore", divide="ignore"):
            above = np.maximum(ratios, 1 / ratios)
            values = above + np.sqrt(above * (above - 1))
        values[(low <= 1) & (high >= 1), 1] = 1
        numbers = pd.DataFrame(
            {
                "term": np.repeat(self.terms, 2),
                "of": ["estimate", "limit"] * len(values),
                "risk_ratio": ratios.ravel(),
                "e_value": values.ravel(),
            }
        )
        label, first, nested = (
            in_sentence(self.exposure),
            self.exposure + self.unit,
            self.compared[0],
        )
        shown = [
            [Number(x, fewest=n) for x in xs] for xs, n in zip(values, self.fewest, strict=True)
        ]
        rows = [Row([first], heading=True)] if nested else []
        for pair, cell, own in zip(self.compared, self.cells, shown, strict=True):
            cells: list[Cell] = [pair or first, cell, *([] if cell == NOT_ESTIMABLE else own)]
            rows.append(Row(cells, indent=bool(nested)))
        text = f"E-values measured sensitivity to unmeasured confounding{self.how}."
        table = Table(
            f"E-values for the association of {label} with {self.outcome}",
            [
                Column("Exposure"),
                Column(self.header),
                *(Column(header, "E-value") for header in ("Estimate", "Confidence limit")),
            ],
            rows,
            [self.notes[0], f"{text} {_MEANING}", *self.notes[1:]],
        )

        def says(style: Style) -> str:
            if style.hides(self.fewest.min()) or np.isnan(values).any():
                return ""
            told = (
                f"{a.text(style)}{pair and f' for {pair}'} "
                f"({b.text(style)} for the confidence limit)"
                for pair, (a, b) in zip(self.compared, shown, strict=True)
            )
            return f"the E-value for {label}{self.unit and f'{self.unit},'} was {listing(told)}"

        history = record(Method("sensitivity", text))
        return Summary(numbers, table, history, ("sensitivity_analysis",), says=says)


@dataclass(frozen=True, eq=False, repr=False)
class ComparedMeans(Summary):
    """Standardised or doubly robust risks, rates or means, with their differences and ratios.

    >>> risks = fit.standardise("treated")
    """

    ratios: Ratios | None = None

    def e_value(self) -> Summary:
        """The E-value of each risk or rate ratio, which needs no approximation.

        Its rows are those of `fit.e_value`.

        >>> risks.e_value()
        """
        if self.ratios is None:
            raise OptionError(
                "An E-value needs one risk or rate ratio for each level. For a mean difference, "
                "use .e_value() of a linear model; for a category, fit cs.logistic to it."
            )
        return self.ratios.e_values(lambda method: self.history + Record((method,)))


def ratios_in(table: Table, levels: Sequence[str], outcome: str, kind: str) -> Ratios:
    """From a table of compared means, which has the reference first and the ratios before P.

    `kind` says how they were found, such as "standardised risk".
    """
    cells = [cell for row in table.rows if isinstance(cell := row.cells[3], Estimate)]
    return Ratios(
        table.columns[0].header,
        outcome,
        _against_first(levels),
        levels[1:],
        table.columns[3].header,
        cells,
        np.array([(cell.value, cell.low, cell.high) for cell in cells]),
        np.array([cell.fewest for cell in cells]),
        [table.notes[0], *(note for note in table.notes[2:] if note != TESTS_DIFFERENCE)],
        f", from the {kind} ratio",
    )


def e_value(model: RegressionModel, name: str, rare: bool | None) -> Summary:
    model.coefficients("An E-value", "Fit cs.logistic for one category.")
    variable, measure = scenarios.variable_named(model, name), model.family.measure
    compared = [""] if variable.yes_no else _against_first(variable.levels)
    found, span = model.numbers_of(variable.name), model.design.spans[variable.name]
    if variable.quartiles or variable.polynomial or len(found["estimate"]) != len(compared):
        raise OptionError(
            f"{name} has no one estimate against a reference. Enter it as a number or a factor, "
            "and keep the model's intercept; or use .standardise(...).e_value()."
        )
    as_risk_ratio, approximation = _conversion(model, rare)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        risk_ratios = as_risk_ratio(np.column_stack([found[column] for column in INTERVAL]))
    fewest = model.support.of_coefficients(model.design)[span]
    return Ratios(
        variable.label,
        model.outcome,
        compared,
        [column.name for column in model.design.columns[span]],
        measure.header(model.confidence),
        [cell for cell, _ in measure.cells(found, fewest)],
        risk_ratios,
        fewest,
        [model.sample_note, *model.notes],
        approximation,
        "" if variable.binary or variable.levels else ", per unit",
    ).e_values(model.telling)


def _against_first(levels: Sequence[str]) -> list[str]:
    if tuple(levels) in ((), LOGICAL_LEVELS):
        return [""]
    reference, *others = map(band_in_words, levels)
    return [f"{level} vs {reference}" for level in others]


def _conversion(model: RegressionModel, rare: bool | None) -> tuple[Callable[[Array], Array], str]:
    """From a coefficient to the risk ratio that stands for it, and the words for that."""
    family, taken = model.family, ", with the risk ratio approximated from the"
    if model.kind == "number":
        sd = np.mean([_residual_sd(one) for one in model.each])
        return lambda beta: np.exp(_PER_SD * beta / sd), f"{taken} standardised difference"
    if family.scale == "log":
        return np.exp, ""
    is_odds = family.measure == ODDS_RATIO and model.kind != "category"
    if not (is_odds or family.scale == "hazard" or family.measure == HAZARD_RATIO):
        raise OptionError(
            f"An E-value needs a risk ratio, and none follows from {model.title}. Fit a yes/no "
            "outcome, a Cox model or a linear one."
        )
    name = family.measure.name.lower()
    if is_rare(model, rare):
        return np.exp, f", with the {name} taken as a risk ratio because the outcome was rare"
    convert = (lambda beta: np.exp(beta / 2)) if is_odds else _from_hazard_ratio
    return convert, f"{taken} {name} because the outcome was common"


def _from_hazard_ratio(beta: Array) -> Array:
    return (1 - 0.5 ** np.exp(beta / 2)) / (1 - 0.5 ** np.exp(-beta / 2))


def _residual_sd(model: SingleRegression) -> float:
    data = model.rows
    errors = data.outcome.value - model.linear.at(data)[:, 0]
    size = data.sampling.copies(data.n).sum()
    return float(np.sqrt(np.average(errors**2, weights=data.mass) * size / (size - model.rank)))
