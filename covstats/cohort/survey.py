"""A sample survey: its weights, strata, sampling units and finite populations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort import study
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.regrouping import GROUP, keys_of, listed, numbered, plain
from covstats.cohort.scheme import ScatteredSample, Scheme
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank
from covstats.engine.tally import extremes_by, widest
from covstats.engine.whole_sample import SamplePart, WholeSample
from covstats.errors import DataError, OptionError, examples, warn
from covstats.formula import Name, Node, columns_in, evaluate
from covstats.partitions import Partitions, Whole
from covstats.prose import Passage, listing, phrase
from covstats.result import Fact, Sentence

WEIGHT = "survey_weight"
STRATUM, _UNIT = "(stratum)", "(unit)"  # hidden columns of a partitioned cohort
MOST_STRATA = 10_000


@dataclass(frozen=True)
class SurveyDesign(Fact):
    """How a survey was drawn. The texts are the labels of its columns."""

    weights: str
    strata: str
    psu: str
    fpc: str
    stratum_count: int
    psu_count: int
    lonely: int  # the strata that have one unit, and were not taken whole

    def sentences(self) -> Iterator[Sentence]:
        parts = [f"weights ({self.weights})"] if self.weights else []
        if self.strata:
            parts.append(f"{_strata(self.stratum_count)} ({self.strata})")
        if self.psu:
            # Units may be patients, whose exact number would undo the rounding of others.
            count = Passage(f"{self.psu_count:,} ", 0, "")
            parts.append(phrase("{}primary sampling units ({})", count, self.psu))
        if self.fpc:
            parts.append(f"a finite population correction ({self.fpc})")
        yield "sampling", phrase("Analyses followed the survey's design, with {}.", listing(parts))
        yield (
            "sampling",
            "Standard errors were found by Taylor linearisation, and intervals and tests had the "
            "design's degrees of freedom, with adjusted Wald tests for several coefficients. "
            "Subgroups and complete cases were analysed as domains of that sample. Counts were "
            "not weighted.",
        )
        if self.lonely:
            yield (
                "sampling",
                f"In {_strata(self.lonely)} with a single sampling unit, that unit was compared "
                "with the overall mean, which is conservative.",
            )


@dataclass(frozen=True, eq=False)
class Survey(Scheme):
    design: SurveyDesign

    @property
    def facts(self) -> tuple[Fact, ...]:
        return (self.design,)

    @property
    def note(self) -> str:
        return "Estimates and their errors follow the survey's design; counts are unweighted."

    def refusal(self, option: str) -> OptionError:
        return OptionError(
            f"The cohort is a survey, whose design gives the weights and sampling units. Leave out "
            f"{option}=, or change the call of survey()."
        )


@dataclass(frozen=True, eq=False)
class ScatteredSurvey(ScatteredSample):
    sizes: Array  # by stratum
    fractions: Array
    units: tuple[Node, ...]

    is_survey, columns = True, (STRATUM,)

    def of_part(self, part: Any, rows: Array | slice, units: Array) -> SamplePart:
        return SamplePart.of_survey(units, _strata_in(part)[rows], self.sizes, self.fractions)

    def collected(self, frame: Any) -> WholeSample:
        strata, units = frame[STRATUM].to_numpy(np.intp), np.arange(len(frame))
        if self.units:
            units = numbered(pd.MultiIndex.from_frame(frame[[STRATUM, _UNIT]]))
        return self.in_hand(strata, units)

    def in_hand(self, strata: Array, units: Array) -> WholeSample:
        """From each row's stratum and unit. The units that have no rows are numbered last."""
        present = strata[np.unique(units, return_index=True)[1]]
        absent = self.sizes - np.bincount(present, minlength=len(self.sizes))
        every = np.append(present, np.arange(len(absent)).repeat(absent))
        others = np.arange(len(present), len(every))
        whole = WholeSample.stratified(np.append(units, others), every, self.fractions)
        return whole.take(slice(len(units)))


class _Layout(NamedTuple):
    """A cohort's strata and units, before the sampling fractions are known."""

    cohort: Any
    sizes: Array  # the units in each stratum
    reads: tuple[str, ...]
    strata_of: Callable[[Any], Array]  # each row's, in a partition that has those columns
    whole: Callable[[Array], Any]  # from the fractions


def survey(
    cohort: C, weights: str | None, strata: str | None, psu: str | None, fpc: str | None
) -> C:
    given = {"weights": weights, "strata": strata, "psu": psu, "fpc": fpc}
    _check(cohort, given)
    for expression, noun in ((strata, "stratum"), (psu, "sampling unit")):
        if expression:
            _check_known(cohort, expression, noun)
    layout = (_in_partitions if cohort.partitioned else _in_memory)(cohort, strata, psu)
    cohort, sizes, reads, strata_of, whole = layout
    if sizes.max() < 2:
        raise DataError(
            "No stratum has two sampling units, so nothing shows how estimates vary. Check "
            "strata= and psu=."
        )
    fractions = _fractions(layout, fpc) if fpc else np.zeros(len(sizes))
    labels: Any = {option: study.in_words(text, cohort.labels) for option, text in given.items()}
    lonely = int(((sizes == 1) & (fractions < 1)).sum())
    if lonely and any(step.left and step.rows for step in cohort.exclusions):
        warn(
            "Rows were left out before survey(), and some strata have a single sampling unit. If "
            "those rows were sampled, declare the survey first: include() then keeps the design."
        )
    units = int(sizes.sum())
    design = SurveyDesign(**labels, stratum_count=len(sizes), psu_count=units, lonely=lonely)
    read = columns_in(*(study.node_of(x, cohort.columns) for x in (strata, psu, fpc) if x))
    if weights is None:
        weights, own = WEIGHT, 1 / fractions if fpc else np.ones(len(sizes))
        cohort = cohort.computing(
            WEIGHT, reads, lambda p: p.with_columns({WEIGHT: own[strata_of(p)]})
        )
    cohort = cohort.with_study(
        weights=weights, scheme=Survey(whole(fractions), tuple(read), design)
    )
    node = cohort.learnt(weights)
    # Those who stand for nobody are outside every domain, and none of their values is missing.
    cohort = cohort.without(
        "No survey weight", columns_in(node), lambda p: ~(study.weights_in(p, node) > 0)
    )
    if not len(cohort):
        raise DataError(f"{weights} is zero or missing in every row.")
    return cohort


def _in_memory(cohort: BaseCohort, strata: str | None, psu: str | None) -> _Layout:
    stratum = study.read_clusters(cohort, strata) if strata else np.zeros(len(cohort), np.intp)
    units = study.read_clusters(cohort, psu) if psu else cohort.patients()
    units = dense_rank(stratum * (units.max() + 1) + units)[0]  # each stratum may number from 1
    study.check_within_units(cohort, (), lambda _: units)
    of_unit = np.empty(units.max() + 1, np.intp)
    of_unit[units] = stratum
    whole = functools.partial(WholeSample.stratified, units, of_unit)
    return _Layout(cohort, np.bincount(of_unit), (), lambda _: stratum, whole)


def _in_partitions(cohort: Any, strata: str | None, psu: str | None) -> _Layout:
    """Hidden columns keep each row's stratum and unit as they were declared."""
    node = cohort.learnt(strata or "1")
    keys = functools.partial(keys_of, [node])
    names = listed(cohort.parts(columns_in(node)).map(keys), MOST_STRATA)
    if names is None:
        raise DataError(f"{strata} has over {MOST_STRATA:,} strata, the limit in partitions.")
    cohort = cohort.hiding(STRATUM, columns_in(node), lambda part: names.get_indexer(keys(part)))
    if not psu and cohort.id:
        study.check_identified(cohort, cohort.patient_groups.ungrouped)
    units: tuple[Node, ...] = ()
    each = cohort.parts([STRATUM]).map(_strata_in)  # the stratum of each unit
    if psu or cohort.has_repeats:
        own, units = cohort.learnt(psu or cohort.id), (Name(STRATUM), Name(_UNIT))
        cohort = cohort.hiding(_UNIT, columns_in(own), lambda p: plain(study.key_column(p, own)))
        study.check_within_units(cohort, [STRATUM, _UNIT], lambda p: numbered(keys_of(units, p)))
        each = _strata_of_units(cohort, units)
    sizes = each.total(lambda codes: np.bincount(codes, minlength=len(names)))
    return _Layout(
        cohort, sizes, (STRATUM,), _strata_in, lambda f: ScatteredSurvey(sizes, f, units)
    )


def _strata_of_units(cohort: Any, units: tuple[Node, ...]) -> Partitions[Array]:
    keys = functools.partial(keys_of, units)
    if (few := listed(cohort.parts([STRATUM, _UNIT]).map(keys), MOST_STRATA)) is not None:
        return Whole([few.get_level_values(0).to_numpy(np.intp)])
    parts = cohort.by_group(units).parts([STRATUM, GROUP])
    return parts.map(lambda part: _strata_in(part)[~part.column(GROUP).duplicated().to_numpy()])


def _strata_in(part: Any) -> Array:
    return part.column(STRATUM).to_numpy(np.intp)


def _strata(count: int) -> str:
    return "1 stratum" if count == 1 else f"{count:,} strata"


def _check(cohort: BaseCohort, given: dict[str, str | None]) -> None:
    for option, text in given.items():
        if not isinstance(text, str | None):
            raise OptionError(
                f'{option} takes the name of a column, as in {option}="x", not a '
                f"{type(text).__name__}."
            )
    if not any(given.values()):
        raise OptionError('Describe the design, as in survey(weights="w", strata="s", psu="p").')
    if cohort.study.scheme or cohort.study.sampling:
        raise OptionError(
            "The cohort has weights, matched sets or a survey's design already. Declare the survey "
            "once, straight after reading the file."
        )
    if not given["weights"] and WEIGHT in cohort.columns:
        raise OptionError(f"There is a column {WEIGHT}. Give weights={WEIGHT!r}, or rename it.")
    if not len(cohort):
        raise DataError("The cohort has no rows. Declare the survey before include().")


def _check_known(cohort: BaseCohort, expression: str, noun: str) -> None:
    node = cohort.learnt(expression)
    parts = cohort.parts(columns_in(node))
    if absent := parts.total(lambda part: pd.isna(study.key_column(part, node)).sum()):
        raise DataError(
            f"{expression} is missing in {absent:,} rows, and everyone in a survey has a {noun}. "
            "If those rows are no part of the sample, exclude them before survey()."
        )


def _fractions(layout: _Layout, fpc: str) -> Array:
    """The share of each stratum's units that were drawn."""
    cohort, sizes, reads, strata_of, _ = layout
    node, count = cohort.learnt(fpc), len(sizes)

    def extremes(part: BaseCohort) -> Array:
        return extremes_by(strata_of(part), np.nan_to_num(evaluate(node, part).numbers()), count)

    least, own = cohort.parts([*reads, *columns_in(node)]).total(extremes, widest)
    if not (least > 0).all() or not np.allclose(least, own):
        raise DataError(
            f"{fpc} must be one positive number throughout each stratum: how many sampling units "
            "its population has, or the share of them that was drawn."
        )
    if (own <= 1).all():
        return own
    if (short := own < sizes).any():
        raise DataError(
            f"{fpc} gives populations of {examples(own[short])} units to strata from which "
            f"{examples(sizes[short])} were drawn. Give each stratum's number of sampling units, "
            "or the share that was drawn, in every row alike."
        )
    return sizes / own
