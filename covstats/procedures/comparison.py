"""Comparing specifications on the same resamples, and fits on the same cohorts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort import as_cohort
from covstats.core.analysis import Analysis
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.errors import DataError, FitError, OptionError, warn
from covstats.evaluation import captions, performance_tables
from covstats.evaluation.aims import Aim
from covstats.evaluation.cross_validation import CrossValidation
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance import Performance
from covstats.evaluation.scored_cohort import ScoredCohort, named_cohorts
from covstats.evaluation.validation import Validation
from covstats.partitions import refuse
from covstats.procedures import existing_scores, scoring, validating
from covstats.prose import in_sentence, listing
from covstats.render import Column, Row, Table
from covstats.result import Exhibit, Method, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


def compare_fits(
    given: Mapping[str, Model | str],
    data: Any,
    aims: Sequence[Aim],
    threshold: float | None,
    **options: Any,
) -> Performance:
    models = {name: own for name, own in given.items() if not isinstance(own, str)}
    columns = {name: own for name, own in given.items() if isinstance(own, str)}
    scored = []
    for cohort in named_cohorts(data):
        if cohort.partitioned:
            refuse("A comparison, which pairs the rows,")
        cohort = existing_scores.with_scores(cohort, columns)
        for aim in aims:
            own = [
                scoring.scored_cohort(name, fit, cohort, aim, threshold)
                for name, fit in models.items()
            ]
            _check_alike(own, [one.rows for one in own])
            own += [
                existing_scores.beside(name, text, own[0], threshold)
                for name, text in columns.items()
            ]
            scored += sorted(own, key=lambda one: [*given].index(one.model))
    history = sum((fit.predicting().of_model(name) for name, fit in models.items()), Record())
    return Performance.of(scored, history, **options)


def contests(
    specs: Mapping[str, Analysis],
    data: Any,
    scheme: validating.ResamplePlan,
    aims: Sequence[Aim],
    names: str | Sequence[str] | None,
) -> list[Contest]:
    """One for each aim."""
    cohort = as_cohort(data)
    if cohort.partitioned:
        refuse("A comparison of specifications")
    declared = cohort.study.cluster
    for spec in specs.values():
        scoring.check_predicts(spec, "A comparison")
        cohort = replace(spec, study=replace(spec.study, weights=None)).sampled(cohort).repeated()
    grouped = cohort
    for spec in specs.values():
        grouped = scoring.in_groups(spec.parse(cohort), grouped)
    drawn = scheme.draw(grouped, next(iter(specs.values())))
    by_aim: list[dict[str, Validation]] = [{} for _ in aims]
    fits = {}
    for name, spec in specs.items():
        # Random effects take the place of another model's clusters.
        rows = cohort.with_study(cluster=declared) if spec.parse(cohort).random else cohort
        each, fits[name] = validating.run(name, spec, rows, drawn, aims, names)
        for validations, validation in zip(by_aim, each, strict=True):
            validations[name] = validation
            finals = [own.final for own in validations.values()]
            _check_alike(finals, [final.rows for final in finals])
    found = [Contest(_on_shared(own, drawn), fits, names is not None) for own in by_aim]
    for caution in dict.fromkeys(caution for own in found for caution in own.cautions):
        warn(caution)
    return found


def held_out(validations: Iterable[Validation], record: Record) -> Performance:
    folded = [own for own in validations if isinstance(own, CrossValidation)]
    if not folded:
        raise OptionError("Only folds and sites give held-out predictions, not the bootstrap.")
    return Performance.of([own.held_out().scored_cohorts[0] for own in folded], record)


def _on_shared(
    validations: dict[str, Validation], drawn: validating.Drawn
) -> dict[str, Validation]:
    """A resample in which one model failed is dropped for all, so the rest stay comparable."""
    shared = set.intersection(*(set(own.runs.resamples) for own in validations.values()))
    if not shared:
        raise FitError("There is no resample in which every specification could be fitted.")
    reasons = sum((own.runs.failures for own in validations.values()), Counter())
    failures = Counter(
        {why: len(drawn.resamples) - len(shared) for why, _ in reasons.most_common(1)}
    )
    validations = {name: own.within(shared, failures) for name, own in validations.items()}
    finals = [own.final for own in validations.values()]
    _check_alike(finals, [own.rows for own in validations.values()])
    return validations


def _check_alike(scored: Sequence[ScoredCohort], rows: Sequence[Array]) -> None:
    first, p = scored[0], scored[0].predictions
    for other, own in zip(scored, rows, strict=True):
        pair, q = f"{first.model} and {other.model}", other.predictions
        if p.is_survival == q.is_survival and not np.array_equal(own, rows[0]):
            raise DataError(
                f"{pair} predict for different rows ({len(rows[0]):,} and {len(own):,}), so they "
                "cannot be compared. Add .impute(), or exclude the rows with missing predictors."
            )
        a, b = ((o.value, o.time, o.entry, o.competing) for o in (p.outcome, q.outcome))
        if p.kind != q.kind or not all(map(np.array_equal, a, b)):  # type: ignore[arg-type]
            remedy = " Name the cause=." if {p.kind, q.kind} == {"survival", "competing"} else ""
            raise DataError(
                f"{pair} predict different outcomes, so they cannot be compared.{remedy}"
            )
        if not np.array_equal(p.strata, q.strata):  # type: ignore[arg-type]
            raise OptionError(f"{pair} rank patients within different strata. Give time=.")
        if not np.array_equal(p.sampling, q.sampling):  # type: ignore[arg-type]
            raise OptionError(f"{pair} weight the rows differently, so they cannot be compared.")


@dataclass(frozen=True, eq=False, repr=False)
class Contest(Result):
    """Specifications that were validated on the same resamples.

    >>> contest = cs.compare({"Age": cs.logistic("death ~ age"), "Full": spec}, cohort, folds=3)
    """

    validations: Mapping[str, Validation]
    fits: Mapping[str, Any]  # each fitted to all the rows
    asked: bool = False

    @property
    def best(self) -> str:
        """The name of the specification whose first metric is nearest to its ideal."""
        metric = self.metric
        found = pd.Series({k: v.findings[metric].estimate for k, v in self.validations.items()})
        if found.isna().all():
            raise FitError(f"No model is best, because {metric} is undefined for all of them.")
        return str((found - METRICS[metric].ideal).abs().idxmin())

    @property
    def best_fit(self) -> Any:
        """The best specification, fitted to all the rows."""
        return self.fits[self.best]

    @property
    def best_specification(self) -> Any:
        """The best specification, to fit again."""
        return self.best_fit.specification

    def tidy(self) -> pd.DataFrame:
        """`model`, and then the columns of a validation.

        >>> contest.tidy()
        """
        frames = {name: own.tidy() for name, own in self.validations.items()}
        return pd.concat(frames, names=["model"]).reset_index("model").reset_index(drop=True)

    def table(self) -> Table:
        return self._table(self.shown)

    @property
    def shown(self) -> list[str]:
        return [n for n in self._first.shown if self.asked or n in performance_tables.MAIN]

    def plot(self) -> Figure:
        """The metric that picks the best, as a forest plot.

        >>> contest.plot()
        """
        return performance_tables.forest(self._table([self.metric]), self.metric)

    def held_out(self) -> Performance:
        """The models' out-of-fold predictions, for overlaid curves.

        >>> contest.held_out().roc()
        """
        return held_out(self.validations.values(), self.record())

    def record(self) -> Record:
        records = (own.record().of_model(name) for name, own in self.validations.items())
        first, *others = self.validations.values()
        drawn = "folds" if "fold" in first.scheme else "resamples"
        text = f"The same {drawn} were used for {'all' if others[1:] else 'both'} models."
        verdicts = (Method("validation", text),) if self._verdicts else ()
        return sum(records, Record()) + Record(verdicts)

    def exhibits(self) -> list[Exhibit]:
        """A paper names no winner, whose lead may be only chance."""
        return [Exhibit(self._table(self.shown, ranked=False), ("performance",))]

    @property
    def cautions(self) -> list[str]:
        shared = self._first.failure_notes
        own = ((k, c) for k, v in self.validations.items() for c in v.cautions if c not in shared)
        return [*shared, *(f"{name}: " + caution for name, caution in own)]

    @property
    def final(self) -> ScoredCohort:
        """The first model on its own rows, which are those of every model."""
        return self._first.final

    @property
    def metric(self) -> str:
        """The one that picks the best."""
        return self.final.leading(self._first.metrics, self.asked)

    @property
    def _first(self) -> Validation:
        return next(iter(self.validations.values()))

    @property
    def _verdicts(self) -> list[str]:
        label = in_sentence(METRICS[self.metric].label)
        if len(self.fits) < 2:
            return []
        return [
            f"Of {len(self.fits)} models on the same resamples, {self.best} had the best {label}.",
            "The estimate of a model that was chosen as the best is somewhat optimistic.",
        ]

    def _table(self, names: Sequence[str], ranked: bool = True) -> Table:
        first, best = self._first, self.best if ranked else None
        rows = [
            Row([model, *map(own.cell, names)], heading=model == best)
            for model, own in self.validations.items()
        ]
        columns = [Column("Model"), *(Column(f"{METRICS[n].label} (95% CI)") for n in names)]
        title = (
            f"Validated performance of the models for {captions.target(first.final.predictions)}"
        )
        title += first.final.cohort.name and f": {first.final.cohort.name}"
        verdicts = self._verdicts if ranked else self._verdicts[1:] if len(self.fits) > 2 else []
        notes = [*verdicts, *first.notes(names), *self.cautions]
        if captions.at_threshold(names):
            cuts: dict[str, list[str]] = {}
            for model, own in self.validations.items():
                cuts.setdefault(own.threshold_note, []).append(model)
            notes += [
                f"{listing(k)}: {note}" if len(cuts) > 1 else note for note, k in cuts.items()
            ]
        return Table(title, columns, rows, list(dict.fromkeys(notes)))
