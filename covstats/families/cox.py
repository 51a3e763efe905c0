"""Cox's proportional-hazards regression, with or without a Gaussian frailty for each site."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from covstats.cohort import Cohort
from covstats.cohort.study import check_repeats, node_of
from covstats.core.family import Family
from covstats.core.measure import HAZARD_RATIO
from covstats.core.model_frame import ModelFrame
from covstats.core.random_effects import NO_SANDWICH
from covstats.engine.blocks import Array
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.frailty import PenalisedCox
from covstats.engine.mixed.structure import Structure
from covstats.engine.partial_likelihood import PartialLikelihood
from covstats.engine.partitioned_likelihood import PartitionedCox, check_score_columns
from covstats.engine.risk_sets import RiskSets
from covstats.errors import DataError, FormulaError, OptionError, check_choice
from covstats.formula import Formula, ModelData, OutcomeKind, PartitionedData, RandomTerm
from covstats.formula.partitioned import follow_up_keys
from covstats.prose import in_sentence, listing

Ties = Literal["efron", "breslow"]
MAX_SLOT_CELLS = 10_000_000  # what each partition sends back: 80 MB


@dataclass(frozen=True, kw_only=True)
class Cox(Family):
    ties: Ties = "efron"

    name, title = "cox", "Cox regression"
    kind: ClassVar[OutcomeKind] = "survival"
    measure, scale = HAZARD_RATIO, "hazard"
    has_intercept, takes_strata = False, True
    scales_sandwich = False  # as in coxph
    refits_by_weights = takes_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, ("efron", "breslow"))

    def likelihood(self, data: ModelData, x: Any) -> PartialLikelihood:
        outcome, sampling, efron = data.outcome, data.sampling, self.ties == "efron"
        strata = data.strata.codes if data.design.strata else None
        if sampling.frequencies is not None and efron:
            check_repeats(sampling.frequencies * outcome.value)
        rows = outcome.times, outcome.value, outcome.entry, strata, sampling.mass, data.offset()
        return PartialLikelihood(x, *rows, efron, repeats=sampling.frequencies is not None)

    def rows(self, formula: Formula, cohort: Cohort) -> ModelFrame:
        if formula.random[1:] or any(term.slopes for term in formula.random):
            raise FormulaError(
                "Cox regression takes one random intercept, as in (1 | site). Put any other "
                "grouping in strata() or factor()."
            )
        return super().rows(formula, cohort)

    def mixed(
        self, data: ModelFrame, structure: Structure, likelihood: Any, plain: Maximum
    ) -> PenalisedCox:
        return PenalisedCox(structure, likelihood, plain)

    def partitioned(self, data: PartitionedData, centres: Array) -> PartitionedCox:
        """The risk sets come from counts by distinct follow-up, and the partitions share them."""
        (distinct, table), factors = data.distinct_follow_ups, data.design.strata
        outcome, strata = distinct.outcome, distinct.strata.codes if factors else None
        copies, efron = distinct.sampling.copies(distinct.n), self.ties == "efron"
        if data.sampling.has_frequencies and efron:
            check_repeats(copies * outcome.value)
        if data.sampling.has_scheme:
            check_score_columns(
                data.design.width, "Under a survey or estimated weights, a Cox model"
            )
        rows = outcome.times, outcome.value, outcome.entry, strata, distinct.mass
        sets = RiskSets(*rows, efron=efron, counts=copies)
        slots = sets.without_steps()
        if slots.size * data.design.width > MAX_SLOT_CELLS:
            raise DataError(
                f"{len(slots.event_slots):,} distinct event times and {data.design.width:,} "
                "columns are too many for a partitioned cohort. Round the times, as in "
                "ceiling(days)."
            )

        def own(part: ModelData) -> PartialLikelihood:
            x, time, event = part.centred(centres), part.outcome.times, part.outcome.value
            mass, alike = part.sampling.mass, table.find(follow_up_keys(part, factors))
            shared = slots.shared_with(alike, event if mass is None else event * mass)
            rows = None, None if strata is None else strata[alike], mass, part.offset()
            return PartialLikelihood(x, time, event, *rows, shared=shared, sampling=part.sampling)

        shape = data.n, data.design.width
        return PartitionedCox(data.in_units.parts.map(own), shape, sets, of=own)

    def describe(self, data: ModelFrame) -> str:
        strata = listing(in_sentence(variable.label) for variable in data.design.strata)
        return (
            f"Hazard ratios were estimated by Cox regression, with {self.ties.title()}'s method "
            f"for tied times{f' and stratification by {strata}' if strata else ''}."
        )


@dataclass(frozen=True, kw_only=True)
class Frailty(Cox):
    """`frailty="site"`, which is (1 | site)."""

    frailty: str

    name = "frailty cox"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.frailty, str):
            raise OptionError('frailty takes the name of a column, as in frailty="site".')
        self.check_random([])

    @property
    def reserved(self) -> list[str]:
        return [self.frailty]

    def check_robust(self, reason: str) -> None:
        raise OptionError(NO_SANDWICH)

    def rows(self, formula: Formula, cohort: Cohort) -> ModelFrame:
        own = RandomTerm((node_of(self.frailty, cohort.columns),))
        random = tuple(dict.fromkeys([*formula.random, own]))
        return super().rows(replace(formula, random=random), cohort)
