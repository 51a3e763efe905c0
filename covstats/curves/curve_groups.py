"""The groups that the right of a formula names, each of which gets a curve."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort.patients import check_grouping
from covstats.core.comparison_words import having, patients_having, shown_levels
from covstats.core.model_frame import missing_values, tally
from covstats.core.parameters import Parameters, correction_note
from covstats.core.support import patients_under
from covstats.engine.aalen_johansen import Incidence
from covstats.engine.blocks import Array
from covstats.engine.jackknife import Jackknife
from covstats.engine.kaplan_meier import ProductLimit, product_limit
from covstats.engine.leverage import Leverage, StandIn, leverage_of
from covstats.engine.matrix import DesignMatrix
from covstats.engine.ranks import dense_rank, rank_times
from covstats.engine.sandwich import Sampling
from covstats.errors import DataError, FormulaError
from covstats.formula import ModelData, Outcome, Variable
from covstats.partitions import Whole
from covstats.prose import band_in_words, capitalised, in_sentence, listing

MAX_GROUPS = 500
_FEW_GROUPS = 8  # whose indicators are quicker dense
MAX_COMPARED = 60  # by the tests whose cost grows with rows times groups


def _told(factor: Variable, level: str) -> str:
    """The level "Male" speaks for itself; "1" and "Yes" do not."""
    is_worded = factor.label != factor.name and factor.label.replace(" ", "").isalpha()
    if is_worded and level in ("No", "Yes"):
        return capitalised(having(factor.label, level))
    return f"{factor.label}: {level}" if factor.yes_no or not level[:1].isalpha() else level


@dataclass(frozen=True, eq=False)
class CurveGroups:
    data: ModelData
    codes: Array
    names: tuple[str, ...]  # for tidy(): the level, or "sex = Male, stage = II"
    labels: tuple[str, ...]  # for readers

    @classmethod
    def of(cls, data: ModelData) -> CurveGroups:
        factors = data.design.variables
        if data.design.offsets:
            raise FormulaError("A curve takes no offset().")
        for factor in () if data.cohort.partitioned else factors:
            check_grouping(data.cohort, factor.name, data.values[factor.name].data)
        groups = data.groups(factors)
        if len(groups.levels) > MAX_GROUPS:
            raise DataError(
                f"{data.formula} gives {len(groups.levels):,} curves, over the limit of "
                f"{MAX_GROUPS}. Band numbers with cut()."
            )
        names, labels = [], []
        for levels in groups.levels:
            pairs = list(zip(factors, levels, strict=True))
            named = ", ".join(f"{factor.name} = {level}" for factor, level in pairs)
            names.append(levels[0] if len(levels) == 1 else named or "All")
            labels.append(", ".join(_told(factor, level) for factor, level in pairs) or "All")
        return cls(data, groups.codes, tuple(names), tuple(labels))

    @property
    def title(self) -> str:
        return ", ".join(factor.label for factor in self.data.design.variables) or "Group"

    @property
    def event(self) -> str:
        return in_sentence(self.data.outcome.label)

    @property
    def by(self) -> str:
        factors = listing(in_sentence(factor.label) for factor in self.data.design.variables)
        return f", by {factors}" if factors else ""

    @property
    def within(self) -> str:
        """What follows the name of a test that has strata."""
        strata = listing(in_sentence(variable.label) for variable in self.data.design.strata)
        return f", stratified by {strata}" if strata else ""

    @property
    def sampling(self) -> Sampling:
        return self.data.sampling

    @property
    def everyone(self) -> Members:
        data = self.data
        return Members(np.arange(data.n), data.outcome, self.sampling, data.last_episodes)

    def among(self, chosen: Sequence[int]) -> CurveGroups:
        """Some of the groups, as if the others' patients had never been there."""
        data, own = self.data, np.flatnonzero(np.isin(self.codes, chosen))
        sampling = self.sampling.take(own)
        if sampling.clusters is not None:
            sampling = replace(sampling, clusters=dense_rank(sampling.clusters)[0])
        rows, outcome = np.arange(data.total)[data.rows][own], data.outcome.take(own)
        data = replace(data, rows=rows, outcome=outcome, sampling=sampling)
        names, labels = (tuple(x[k] for k in sorted(chosen)) for x in (self.names, self.labels))
        return CurveGroups(data, dense_rank(self.codes[own])[0], names, labels)

    def members(self) -> list[Members]:
        """The rows of each group."""
        return list(map(self.everyone.take, positions(self.codes)))

    @functools.cached_property
    def patients(self) -> Array:
        """In each group."""
        return tally(self.data, self.codes, len(self.names))[0].astype(int)

    @functools.cached_property
    def whose(self) -> Array:
        """In each group, the distinct patients, however their rows were counted."""
        return patients_under(self.data, self.codes, len(self.names))[0]

    @functools.cached_property
    def leverage(self) -> Leverage | None:
        """That of the groups' means, for robust errors. A patient counts once in each group."""
        sampling, count, weights = self.sampling, len(self.names), self.data.mass
        if not sampling.robust:
            return None
        if sampling.patients is not None and self.data.outcome.entry is not None:
            first = np.unique(sampling.patients * count + self.codes, return_index=True)[1]
            weights = np.bincount(first, weights[first], self.data.n)
        x = DesignMatrix(np.ones((self.data.n, 1))).with_factor(self.codes - 1, count - 1)
        x = DesignMatrix(x.dense()) if count <= _FEW_GROUPS else x
        found = leverage_of(Whole([StandIn(x, weights, sampling)]), sampling, intercept=True)
        return found and found.combine(np.c_[np.ones(count), np.eye(count)[:, 1:]])

    def critical_values(self, confidence: float) -> Array:
        """For each group, how many of its standard errors an interval reaches to either side."""
        count = len(self.names)
        leverage = self.leverage and self.leverage.as_levels()
        df: Any = np.inf
        if self.sampling.is_survey:
            df = np.array([members.sampling.df for members in self.members()])
        means = Parameters(np.zeros(count), np.eye(count), df, leverage=leverage)
        return means.wald(confidence)["conf_high"]

    def count(self, chosen: Array) -> Array:
        """In each group, the `chosen` rows, such as those with an event."""
        return np.bincount(self.codes, chosen * self.sampling.copies(self.data.n)).astype(int)

    @property
    def in_words(self) -> list[str]:
        """Each group after its estimate, as in "in patients with diabetes"."""
        variable, *others = self.data.design.variables
        levels = shown_levels(variable)
        if others or len(levels) != len(self.labels):
            return [f"for {band_in_words(label)}" for label in self.labels]
        return [f"in {patients_having(variable.label, level)}" for level in levels]

    def fewest(self, chosen: Array | None = None) -> Array:
        """In each group, the patients with an event, or with one of the `chosen` rows."""
        events = self.data.outcome.value != 0 if chosen is None else chosen
        return patients_under(self.data, self.codes, len(self.names), events)[1]

    def notes(self) -> list[str]:
        notes = missing_values("", self.data).note, self.data.weighting.note
        found = [note for note in (*notes, correction_note(self.leverage)) if note]
        if self.leverage and self.leverage.withholds.any():
            found.append("A group that rests on a single patient or cluster has no intervals.")
        return found


@dataclass(frozen=True, eq=False)
class Members:
    """Some of the rows, with what a curve needs of them."""

    rows: Array
    outcome: Outcome
    sampling: Sampling
    last: Array  # whether the patient has no later episode

    @property
    def event(self) -> Array:
        """Whether follow-up ended in an event of any cause."""
        return self.outcome.value != 0

    def take(self, rows: Array) -> Members:
        outcome, sampling = self.outcome.take(rows), self.sampling.take(rows)
        return Members(self.rows[rows], outcome, sampling, self.last[rows])

    def curve(self, event: Array | None = None, weighted: bool = True) -> ProductLimit:
        mass = self.sampling.mass if weighted else self.sampling.frequencies
        event = self.event if event is None else event
        times, entry = self.outcome.times, self.outcome.entry
        curve = product_limit(times, event, entry, mass)
        if self.last.all():
            return curve
        # The end of an episode is no censoring.
        return replace(curve, censored=product_limit(times, self.last & ~event, entry, mass).events)

    def incidences(self) -> list[Incidence]:
        """One for each competing cause."""
        curve, cause = self.curve(), self.outcome.value
        codes = range(1, len(self.outcome.levels))
        return [Incidence(curve, self.curve(cause == code).events) for code in codes]

    def jackknife(self) -> Jackknife:
        exits, entries, _ = rank_times(self.outcome.times, self.outcome.entry)
        mass, clusters = self.sampling.mass, self.sampling.clusters
        clusters = self.sampling.patients if clusters is None else clusters
        scale = np.ones(len(exits)) if mass is None else mass
        # Repeated rows are independent, so it is their squared influences that add up.
        scale = scale / self.sampling.copies(len(exits)) ** 0.5 if clusters is None else scale
        return Jackknife(exits, entries, scale, clusters, self.sampling.whole)


def positions(codes: Array) -> list[Array]:
    """Where each code that occurs is found, in the order of the codes."""
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")  # by radix
    sizes = np.bincount(codes)
    return np.split(order, np.cumsum(sizes[sizes > 0])[:-1])
