"""What every validation by resampling shares: its table, its failures and its models' stability."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from covstats.cohort.resampling import Resample, Runs
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.evaluation import captions, metrics, performance_tables
from covstats.evaluation.metrics import METRICS, Finding
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.formula.variable import Rows
from covstats.prose import (
    Passage,
    Text,
    counted,
    in_sentence,
    in_set,
    joined,
    listing,
    phrase,
    several,
)
from covstats.render import Cell, Column, Estimate, Number, Row, Table
from covstats.result import Exhibit, Method, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

MOST_TRACKED = 1_000
_STEPS = {
    "missing_data": "the handling of missing data",
    "selection": "the selection of predictors",
    "imbalance": "the correction for imbalance",
    "threshold": "the choice of threshold",
}
_MOST_LISTED = 50
_RELEARNT = "The threshold was learnt again in each resample."

# Fits to a resample, and gives predictions for some rows of the cohort and the terms it selected.
Refit = Callable[[Resample, Rows], tuple[Predictions, tuple[str, ...]]]


class Attempt(NamedTuple):
    """What is kept of one resample's model."""

    selected: tuple[str, ...]
    expected: Array  # the predictions for the tracked rows
    found: Any


def tracked(expected: Array) -> Array:
    """Positions, evenly spaced in prediction, of the rows whose stability is followed."""
    order = np.argsort(expected, kind="stable")
    return order[np.linspace(0, len(order) - 1, min(len(order), MOST_TRACKED)).astype(int)]


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """How a specification will do in new patients, by any scheme of resampling.

    >>> validation = spec.validate(cohort, folds=3)
    """

    final: ScoredCohort  # the model fitted to everyone, on its own rows
    metrics: tuple[str, ...]
    runs: Runs[Attempt]
    scheme: str  # in words, such as "10-fold cross-validation"
    origin: Record
    terms: Mapping[str, str]  # the label of each candidate
    fixed_threshold: bool
    # Fits a resample once more, and gives every row's prediction and how often it was drawn.
    again: Callable[[Resample], tuple[Predictions, Array]]
    watched: Array  # the rows of the cohort that are `tracked`

    @property
    def failed(self) -> int:
        """The resamples in which the specification could not be fitted."""
        return self.runs.failed

    def tidy(self) -> pd.DataFrame:
        """`metric, apparent, estimate, conf_low, conf_high, optimism`; `estimate` is honest.

        >>> validation.tidy()
        """
        estimate, low, high, _ = np.array(list(self.findings.values())).T
        numbers = {
            "apparent": self.apparent,
            "estimate": estimate,
            "conf_low": low,
            "conf_high": high,
        }
        return pd.DataFrame(
            {"metric": self.metrics, **numbers, "optimism": self.apparent - estimate}
        )

    def table(self) -> Table:
        return self._table(self.shown)

    def plot(self) -> Figure:
        return self.stability().plot() if self._has_stability else self._forest()

    @abstractmethod
    def calibration(self) -> Summary:
        """Observed against predicted, as they would be in new patients.

        >>> validation.calibration()
        """

    def selection(self) -> Summary:
        """How often each candidate term was in the model: `variable, selected, share`.

        >>> validation.selection()
        """
        times = Counter(term for attempt in self.runs.answers for term in attempt.selected)
        order = sorted({**self.terms, **times}, key=lambda term: -times[term])
        numbers = pd.DataFrame({"variable": order, "selected": [times[term] for term in order]})
        numbers["share"] = numbers["selected"] / len(self.runs.answers)
        rows = [
            Row([self.terms.get(term, term), Number(count, 0), Number(share, 0, percent=True)])
            for term, count, share in numbers[:_MOST_LISTED].itertuples(index=False)
        ]
        notes = [f"Over {len(self.runs.answers):,} models from {self.scheme}."]
        if len(order) > len(rows):
            notes.append(f"The {_MOST_LISTED} commonest of {len(order):,} are shown.")
        columns = [*map(Column, ("Variable", "Times selected", "Share"))]
        table = Table("How often each variable was selected", columns, rows, notes)
        return Summary(numbers, table, self.record(), ("importance",))

    def stability(self) -> Summary:
        """How far predictions move between resamples: `risk, low, high, mean_difference`.

        For a number or a count, the first column is `prediction`.

        >>> validation.stability()
        """
        p = self.final.predictions
        if not self._has_stability:
            raise OptionError(
                "Stability follows one prediction for each patient, and categories have several."
                if p.kind == "category"
                else "Only risks have a stability. Validate a survival model with time=."
            )
        noun, own = "risk" if p.is_risk else "prediction", self.final.singled or self.final
        final = own.predictions.score[own.rows.searchsorted(self.watched)]
        others = pd.DataFrame([attempt.expected for attempt in self.runs.answers])
        limits = others.quantile([0.025, 0.975]).to_numpy()
        moved = (others - final).abs().mean()
        numbers = pd.DataFrame(
            {noun: final, "low": limits[0], "high": limits[1], "mean_difference": moved}
        )
        width = (numbers["high"] - numbers["low"]).median()
        measures = {
            "Mean absolute difference from the final model": moved.mean(),
            f"Median width of the middle 95% of {noun}s": width,
        }
        if p.threshold is not None:
            crossed = ((others >= p.threshold) != (final >= p.threshold)).where(others.notna())
            measures[f"Chance of crossing the threshold of {captions.cut_text(p.threshold)}"] = (
                crossed.mean().mean()
            )
        subject = "predicted risks" if p.is_risk else "predictions"
        title = f"Stability of {subject} of {captions.target(p)}"
        models, size = several(len(others), "model"), counted(len(final), self._row_noun)
        notes = [phrase("Over {} from {}, for {}.", models, self.scheme, size)]
        rows = [
            Row([label, Estimate(value, np.nan, np.nan, percent=p.is_risk)])
            for label, value in measures.items()
        ]

        def draw() -> Figure:
            from covstats.render.performance_plots import instability_plot

            key = f"Each line spans the middle 95% of one patient's {noun}s."
            return instability_plot(final, limits, title, [key, *notes], of_risks=p.is_risk)

        table = Table(title, [Column("Measure"), Column("Value")], rows, notes)
        return Summary(numbers, table, self.record(), ("diagnostics",), draw)

    def record(self) -> Record:
        return self._record(self.shown)

    def records(self) -> list[Record]:
        return [self._record(self.reported)]

    @property
    def reported(self) -> list[str]:
        """The metrics for a paper: classification only at a threshold that its author chose."""
        is_chosen = self.final.chosen_threshold
        return [name for name in self.shown if is_chosen or not captions.at_threshold([name])]

    def _record(self, names: Sequence[str]) -> Record:
        done = {fact.topic for fact in self.origin.facts if isinstance(fact, Method)}
        steps = [words for topic, words in _STEPS.items() if topic in done]
        also = f", including {listing(steps)}," if steps else ""
        scheme = self.scheme.partition(" (seed")[0]  # which the table gives
        strata = ", stratified by the outcome" if "stratified " in scheme else ""
        text = (
            f"The model was validated internally{in_set(self.final.cohort.name)} by "
            f"{scheme.replace('stratified ', '')}{strata}. Every step of model development{also} "
            "was repeated in each training sample."
        )
        p = self.final.predictions
        methods = [
            Method("validation", joined(" ", [text, self.method, *self.cautions])),
            *captions.how_judged(names, captions.horizon(p), *captions.outcome_notes(p, names)),
            *(Method("performance", note) for note in self.final.notes),
        ]
        return self.origin + Record(tuple(methods))

    def exhibits(self) -> list[Exhibit]:
        varied = len({attempt.selected for attempt in self.runs.answers}) > 1
        table, figure = self._table(self.reported), self.plot()
        shown = [
            Exhibit(table, ("performance",)),
            Exhibit(figure, ("performance",), figure.prints_table),
        ]
        return shown + (self.selection().exhibits() if varied else [])

    # The rest is for the kinds of validation, and for comparisons.

    @property
    @abstractmethod
    def findings(self) -> dict[str, Finding]:
        """The honest estimate of each metric."""

    @property
    @abstractmethod
    def method(self) -> str:
        """How the estimates and their intervals came about."""

    @functools.cached_property
    def apparent(self) -> Array:
        return metrics.values(self.metrics, self.final.predictions)

    @property
    def rows(self) -> Array:
        """The rows of the cohort that the estimates rest on."""
        return self.final.rows

    @property
    def judged(self) -> Predictions:
        """The predictions that the estimates rest on."""
        return self.final.predictions

    def cell(self, name: str) -> Cell:
        return METRICS[name].cell(self.judged, *self.findings[name])

    @property
    def shown(self) -> list[str]:
        return captions.shown(self.metrics, [self.final.predictions])

    @property
    def cautions(self) -> list[str]:
        return self.failure_notes

    @property
    def failure_notes(self) -> list[str]:
        if not self.failed:
            return []
        total = self.failed + len(self.runs.answers)
        reason, _ = self.runs.failures.most_common(1)[0]
        text = f"Of {total:,} resamples, {self.failed:,} failed and were left out."
        return [Text(text, Passage(f" {reason}", 0, ""))]  # an error may quote counts and values

    def notes(self, names: Sequence[str]) -> list[str]:
        used = self.judged.count() if self.judged.tallied else len(self.rows)
        size = counted(used, self._row_noun)
        opening = phrase("Validated in {} by {}. {}", size, self.scheme, self.method)
        return [opening, *filter(None, [self.final.loss()]), *self.metric_notes(names)]

    def metric_notes(self, names: Sequence[str]) -> list[str]:
        notes = [
            *self.final.notes,
            *captions.score_notes(self.final, names),
            *captions.outcome_notes(self.final.predictions, names),
            captions.abbreviations(names),
        ]
        return [note for note in notes if note]

    def within(self, resamples: set[Resample], failures: Counter[str]) -> Self:
        """The same validation in fewer resamples."""
        kept = [k for k, resample in enumerate(self.runs.resamples) if resample in resamples]
        answers = [self.runs.answers[k] for k in kept]
        return replace(self, runs=Runs([self.runs.resamples[k] for k in kept], answers, failures))

    @property
    def threshold_note(self) -> str:
        cut = self.final.predictions.threshold
        return f"The threshold was {captions.cut_text(cut)}." if self.fixed_threshold else _RELEARNT

    @property
    def _row_noun(self) -> str:
        return "patient" if self.final.cohort.repeating_patients is None else "row"

    @property
    def _has_stability(self) -> bool:
        return self.final.predictions.is_absolute and self.final.predictions.kind != "category"

    def _table(self, names: Sequence[str]) -> Table:
        apparent = dict(zip(self.metrics, self.apparent, strict=True))
        rows = [
            Row(
                [
                    METRICS[n].label,
                    METRICS[n].cell(self.final.predictions, apparent[n]),
                    self.cell(n),
                ]
            )
            for n in names
        ]
        columns = [*map(Column, ("Measure", "Apparent", "Validated (95% CI)"))]
        title = f"Internal validation of the model for {captions.target(self.final.predictions)}"
        cut = [self.threshold_note] if captions.at_threshold(names) else []
        return Table(title, columns, rows, [*self.notes(names), *cut, *self.cautions])

    def _forest(self) -> Figure:
        name = self.metrics[0]
        figure = performance_tables.forest(self._table([name]), name)
        figure.caption = f"Apparent and validated {in_sentence(METRICS[name].label)}"
        return figure
