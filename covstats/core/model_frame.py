"""The rows that an analysis uses, with what the cohort's study design says of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.episodes import refuse_copied
from covstats.cohort.study import in_words, key_column, weights_in
from covstats.core.partitioned_frame import (
    in_units,
    partitioned_frame,
    without_clusters,
    without_weights,
)
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank, first_of_each
from covstats.errors import DataError
from covstats.facts import MissingValues, OutcomeDefinition, Weighting
from covstats.formula import (
    Design,
    Formula,
    ModelData,
    Node,
    PartitionedData,
    Variable,
    columns_in,
    evaluate,
    model_data,
    read_outcome,
)
from covstats.formula.bases import is_curve
from covstats.formula.learning import learns
from covstats.formula.model_data import OutcomeReader
from covstats.formula.partitioned import Reading
from covstats.prose import (
    band_in_words,
    capitalised,
    in_sentence,
    listing,
    name_and_unit,
    spelt,
    uncapitalised,
)
from covstats.result import Exclusion, Fact, Method, Sample, Sentence

ModelFrame = ModelData | PartitionedData
Frame = TypeVar("Frame", bound=ModelFrame)


def model_frame(
    formula: Formula,
    cohort: Cohort,
    read: OutcomeReader = read_outcome,
    *,
    categorical: bool = False,
    repeat: bool = False,
    keep_gaps: bool = False,
    needed: Mapping[str, str] = {},
) -> ModelFrame:
    """The complete rows. With `repeat`, frequencies are written out, a row for each patient.

    `needed` gives, by what a note calls them, any further columns that a row must have.
    """
    study = cohort.study
    if study.scheme and formula.outcome:
        study.scheme.check_outcome(formula.outcome, cohort)
    if study.frequencies:
        cohort = _counted(
            cohort, repeat or cohort.has_repeats or _learns_from_rows(formula, cohort)
        )
    gaps = _gaps(cohort, needed)
    data: ModelFrame
    if cohort.partitioned:
        data = partitioned_frame(formula, cohort, read, categorical, gaps)
    else:
        masks = {label: gap.of(cohort) for label, gap in gaps.items()}
        data = model_data(
            formula, cohort, read, gaps=masks, categorical=categorical, keep_gaps=keep_gaps
        )
        refuse_copied(data.outcome, cohort, data.rows)
        data = replace(data, sampling=cohort.sampling(data.rows))
    sampling, note = data.sampling, study.scheme.note if study.scheme else ""
    names = in_words(study.weights, cohort.labels), in_words(study.frequencies, cohort.labels)
    data = replace(data, weighting=Weighting(*names, robust=True, scheme=note))
    if sampling.is_survey:
        data = _in_units(data)
        if data.sampling.cluster_count == 1:
            raise DataError(
                "The rows lie in one sampling unit of the survey, so nothing shows how estimates "
                "vary between units. Analyse a wider domain."
            )
        return data
    if study.cluster:
        return _named(_in_units(data), in_words(study.cluster, cohort.labels))
    if sampling.is_weighted:  # robust errors add up each patient's episodes
        refuse_nameless_episodes(data)
    if sampling.has_repeats and (sampling.is_weighted or not data.parts.total(_is_cut_up, min)):
        return _named(_in_units(data), in_words(cohort.id, cohort.labels))
    return clustered(data, None)


def _counted(cohort: Cohort, repeat: bool) -> Cohort:
    """With its frequencies written out, or else without the rows that stand for nobody."""
    if repeat:
        return cohort.repeated()
    if not cohort.partitioned:
        return (
            cohort
            if (counts := np.asarray(cohort.frequencies())).all()
            else cohort.take(counts > 0)
        )
    node = cohort.learnt(str(cohort.study.frequencies))
    return cohort.without("No patients", columns_in(node), lambda part: weights_in(part, node) == 0)


def _gaps(cohort: Cohort, needed: Mapping[str, str]) -> dict[str, Reading]:
    """By what they lack, the rows that are of no use even if the formula's variables are known."""
    study, gaps = cohort.study, {}

    def reading(expression: str, lacks: Callable[[Cohort, Node], Any]) -> Reading:
        node = cohort.learnt(expression)
        return Reading(columns_in(node), lambda part: np.asarray(lacks(part, node)))

    for label, column in needed.items():
        gaps[label] = reading(column, lambda part, node: evaluate(node, part).missing)
    if written := study.weights:
        gaps["a positive weight"] = reading(
            written, lambda part, x: ~(weights_in(part, x, written) > 0)
        )
    if study.cluster:
        gaps["the cluster"] = reading(study.cluster, lambda *own: pd.isna(key_column(*own)))
    return gaps


def _in_units(data: ModelFrame) -> ModelFrame:
    """With a survey's units, or else the declared clusters, or else the patients, as clusters."""
    return in_units(data) if isinstance(data, PartitionedData) else data


def _is_cut_up(data: ModelData) -> bool:
    return data.sampling.patients is None or data.outcome.is_cut_up(data.sampling.patients)


def clustered(data: Frame, codes: Array | None, name: str = "") -> Frame:
    """The rows with these clusters, or with none."""
    if isinstance(data, PartitionedData):
        return _named(without_clusters(data), name)  # type: ignore[return-value]
    sampling = replace(data.sampling, clusters=None if codes is None else dense_rank(codes)[0])
    return _named(replace(data, sampling=sampling), name)


def unweighted(data: ModelFrame) -> ModelFrame:
    """The same rows, each counting once. Episodes then need no clusters, unless some are named."""
    named = data.cohort.study.cluster or data.sampling.is_survey
    if not named and data.sampling.has_repeats and data.parts.total(_is_cut_up, min):
        data = clustered(data, None)
    data = replace(data, weighting=replace(data.weighting, weights="", scheme=""))
    if isinstance(data, ModelData):
        return replace(data, sampling=replace(data.sampling, weights=None, whole=None))
    return without_weights(data)


def _named(data: Frame, name: str) -> Frame:
    if (count := data.sampling.cluster_count) == 1:
        raise DataError(f"{name} has one value, so it gives no clusters.")
    weighting = replace(
        data.weighting, cluster=name, clusters=count or 0, robust=data.sampling.robust
    )
    return replace(data, weighting=weighting)


def refuse_nameless_episodes(data: ModelFrame) -> None:
    """Without an id: nearly every row that starts late could continue one that was censored."""
    if data.outcome.entry is None or data.cohort.id or data.cohort.tabulated.id:
        return
    rows = data.follow_up
    entry, outcome = np.asarray(rows.outcome.entry), rows.outcome
    copies = pd.Series(rows.sampling.copies(rows.n) if rows.cohort.partitioned else np.ones(rows.n))
    late, censored = entry > entry.min(), outcome.value == 0
    starts = copies[late].groupby(entry[late]).sum()
    stops = copies[censored].groupby(outcome.times[censored]).sum().reindex(starts.index)
    if len(starts) and np.minimum(starts, stops.fillna(0)).sum() >= 0.9 * starts.sum():
        raise DataError(
            "Many rows start just where another stops, so they look like episodes of the same "
            "patients. Declare the patients' id with identify(), even if each has one row."
        )


def tally(data: ModelData, codes: Array, size: int) -> Array:
    """Under each code: the patients, and their events. Episodes of one follow-up count once."""
    frequencies, patients = data.sampling.frequencies, data.sampling.patients
    events = data.outcome.events if data.outcome.are_counts else data.outcome.had_event
    events = totals(codes, events if frequencies is None else events * frequencies, size)
    if patients is not None and data.outcome.entry is not None:
        codes = codes[first_of_each(patients * size + codes.astype(np.intp))]
    return np.array([totals(codes, frequencies, size), events])


def totals(codes: Array, counts: Array | None, size: int) -> Array:
    """Under each code: the rows, or the sum of their `counts`."""
    if size > 2:
        if counts is not None and counts.dtype == bool:
            codes, counts = codes.take(np.flatnonzero(counts)), None
        return np.bincount(codes.astype(np.intp, copy=False), counts, size).astype(float)
    # Most variables are yes/no, and bincount is at its slowest with two bins.
    whole: Any
    second: Any
    if counts is None:
        whole, second = len(codes), np.count_nonzero(codes != 0)
    elif counts.dtype == bool:
        whole, second = np.count_nonzero(counts), np.count_nonzero(counts & (codes != 0))
    else:
        whole, second = counts.sum(), codes @ counts
    return np.array([whole - second, second][:size], float)


def sample_of(title: str, data: ModelFrame, has_events: bool = True) -> Sample:
    """The patients used. With frequencies the flow starts afresh, from their total."""
    cohort, counts = data.cohort, data.counts
    everyone = cohort.sample().n
    if cohort.study.frequencies:
        each: Any = cohort.counted_parts(())
        everyone = int(each.total(lambda part: part.frequencies().sum()))
    lost = Exclusion("Missing values", everyone - int(counts.size))
    if cohort.has_repeats and not cohort.study.resampled:
        lost = replace(lost, patients=cohort.headcount - counts.patients)
    name = f"{title} of {in_sentence(data.outcome.label)}"
    sample = cohort.sample(name, lost, events=int(counts.events) if has_events else None)
    return replace(sample, loaded=everyone, exclusions=()) if cohort.study.frequencies else sample


def missing_values(title: str, data: ModelFrame) -> MissingValues:
    analysis = f"{title} of {in_sentence(data.outcome.label)}"
    rows, lacking = data.total - data.n, tuple(data.missing.items())
    return MissingValues(analysis, rows, lacking, noun=row_noun(data) if rows else "record")


def row_noun(data: ModelFrame) -> str:
    """What the methods call a row."""
    grouped = data.cohort.study.frequencies or data.outcome.entry is not None
    return "record" if grouped or data.cohort.has_repeats else "patient"


def facts_of(title: str, data: ModelFrame, is_event: bool = True) -> tuple[Fact, ...]:
    """The outcome and the missing values, which models of the same rows share."""
    outcome = data.outcome
    event = outcome.definition if is_event else ""
    return (
        OutcomeDefinition(outcome.label, event, outcome.time_label, _enters_late(data)),
        missing_values(title, data),
    )


@dataclass(frozen=True)
class Predictors(Fact):
    """The terms of a regression, and the form in which each variable entered it."""

    analysis: str
    terms: tuple[str, ...]  # their labels
    variables: tuple[Variable, ...]
    exposure: tuple[str, ...] = ()  # the names of the variables that hold it
    matched: bool = False

    @property
    def exposure_labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(v.label for v in self.variables if v.name in self.exposure))

    @property
    def adjustments(self) -> list[str]:
        """The terms besides the exposure itself, as they read within a sentence."""
        # A number's unit is left to the tables, unless its name alone could be another's.
        names = {v.label: name_and_unit(v.label)[0] for v in self.variables}
        short = {
            v.label: names[v.label]
            for v in self.variables
            if not (v.levels or v.binary) and [*names.values()].count(names[v.label]) == 1
        }
        parts = (
            [in_sentence(short.get(label, label)) for label in term.split(" × ")]
            for term in self.terms
            if term not in self.exposure_labels
        )
        return [f"the interaction of {listing(own)}" if own[1:] else own[0] for own in parts]

    def sentences(self) -> Iterator[Sentence]:
        if not self.exposure:
            yield "predictors", f"The model included {listing(self.adjustments) or 'no predictor'}."
        else:
            yield "exposure", f"The exposure was {listing(map(in_sentence, self.exposure_labels))}."
            adjusted = self.adjustments and f"adjusted for {listing(self.adjustments)}"
            yield "predictors", f"The model {adjusted or 'had no adjustments'}."
        yield from (("predictor_forms", text) for text in self.forms(self.of_note))

    @property
    def of_note(self) -> list[Variable]:
        """All but the adjustments that have two levels, whose reference changes no finding."""
        return [
            v
            for v in self.variables
            if len(v.levels) != 2 or not self.exposure or v.name in self.exposure
        ]

    @staticmethod
    def offered(design: Design) -> Method:
        """For a model that may make no use of some of its terms."""
        labels = [in_sentence(name_and_unit(term.label)[0]) for term in design.terms]
        count = f"{spelt(len(labels))} predictor{'' if len(labels) == 1 else 's'}"
        named = f": {listing(labels)}" if 0 < len(labels) <= 60 else ""
        return Method("predictors", f"The model considered {count}{named}.")

    @classmethod
    def categories(cls, variables: Sequence[Variable]) -> list[Method]:
        """For a model of any kind, the variables that entered it in categories or as curves."""
        shaped = [variable for variable in variables if variable.levels[2:] or variable.quartiles]
        return [Method("predictor_forms", text) for text in cls.forms(shaped)]

    @staticmethod
    def forms(variables: Sequence[Variable]) -> Iterator[str]:
        if linear := [v.label for v in variables if not (v.levels or v.binary or v.quartiles)]:
            names = listing(in_sentence(name_and_unit(label)[0]) for label in linear)
            yield capitalised(
                f"{names} entered as {'linear terms' if linear[1:] else 'a linear term'}."
            )
        for variable in variables:
            name = capitalised(in_sentence(variable.label))
            quantity, unit = name_and_unit(variable.label)
            if variable.quartiles:
                form = uncapitalised(variable.form)
                if unit and re.search(r"knots at [^a-z]+ and [^a-z]+$", form):
                    name, form = capitalised(in_sentence(quantity)), f"{form} {unit}"
                yield f"{name} was modelled as {form}."
            elif variable.levels[2:]:
                levels = [*map(band_in_words, variable.levels)]
                if unit and len(levels) <= 8 and all(re.search(r"\d", x) for x in levels):
                    name, levels[-1] = capitalised(in_sentence(quantity)), f"{levels[-1]} {unit}"
                named = f" ({listing(levels)})" if len(levels) <= 8 else ""
                reference = f"with {levels[0]} as the reference"
                yield f"{name} had {spelt(len(levels))} categories{named}, {reference}."
        pairs = [v for v in variables if len(v.levels) == 2 and not v.yes_no]
        if told := listing(
            f"“{band_in_words(v.levels[0])}” for {in_sentence(v.label)}" for v in pairs
        ):
            yield f"The reference category was {told}."


def curve_note(variable: Variable) -> str:
    return f"{variable.form} was used for {in_sentence(variable.label)}."


def _enters_late(data: ModelFrame) -> bool:
    """Episodes that start after 0 may only be continuing a patient's follow-up."""
    if data.outcome.entry is None or not data.sampling.has_repeats:
        return data.outcome.entry is not None
    return data.counts.from_start < data.counts.patients


def _learns_from_rows(formula: Formula, cohort: Cohort) -> bool:
    """Means, knots and quartiles are those of the patients, not of the table's rows."""
    nodes = [*formula.variables, *formula.strata, *formula.offsets, formula.outcome]
    return any(is_curve(n) or learns(n, cohort) for n in filter(None, nodes))
