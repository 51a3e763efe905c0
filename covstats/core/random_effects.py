"""From a formula's random terms to their groups, their estimates and their account."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.core.model_frame import ModelFrame, clustered
from covstats.core.partitioned_frame import in_sites
from covstats.engine.blocks import Array
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.scattered import intercepts
from covstats.engine.mixed.structure import Structure
from covstats.engine.ranks import dense_rank
from covstats.engine.tally import extremes_by, widest
from covstats.errors import DataError, FormulaError, OptionError
from covstats.formula import (
    Design,
    ModelData,
    Node,
    PartitionedData,
    RandomTerm,
    Variable,
    columns_in,
    label_of,
)
from covstats.formula.values import Values
from covstats.prose import in_sentence, listing, unit_in_brackets
from covstats.result import Fact, Sentence

NO_SANDWICH = (
    "Random effects cannot go with weights, a survey design, cluster, correlation, robust, firth "
    "or profile intervals. To allow for sites with those, take the random effects out and use "
    "cluster=, or the survey's own sampling units."
)


def with_sites(data: Any, one_row_each: bool, whole_sites: bool = True) -> Any:
    """The rows with their groups. Only with `one_row_each` may every group be a single row.

    With `whole_sites`, the likelihood needs all of a group's rows in one partition.
    """
    cohort, sampling, terms = data.cohort, data.sampling, []
    if sampling.is_weighted or sampling.is_survey or cohort.study.cluster:
        raise OptionError(NO_SANDWICH)
    data = clustered(data, None)
    for term in data.formula.random:
        labels = [unit_in_brackets(label_of(node, cohort)) for node in term.groups]
        label = " within ".join([labels[0], *map(in_sentence, labels[1:])])
        terms.append(replace(term, label=label))
        if isinstance(data, PartitionedData):
            data = in_sites(data, term, label, whole_sites)
        elif term.name not in data.sites:
            groups = replace(_groups(data, term), name=label)
            data = replace(data, sites={**data.sites, term.name: groups})
        if (count := len(data.sites[term.name].levels)) < 2:
            raise DataError(f"{term.name} has one value, so it has no variance. Take out {term}.")
        if any(_is_the_grouping(own.variables, term, count) for own in data.design.terms):
            raise FormulaError(f"{term.name} has random effects, so leave it out of the formula.")
        if count == data.counts.size and not one_row_each:
            raise DataError(
                f"{term.name} has a value for each row, so its variance cannot be told from the "
                f"outcome's own. Take out {term}."
            )
        if not one_row_each and _is_constant_within(data, term.name):
            raise DataError(
                f"{data.outcome.label} never varies within {term.name}, so the variance between "
                f"its groups cannot be estimated. Take out {term}, and analyse one row for each."
            )
    if sampling.cluster_count and not any(_are_patients(data, name) for name in data.sites):
        raise DataError(
            f"Patients have several events or rows, which random effects for {listing(data.sites)} "
            f"do not allow for. Use (1 | {cohort.id}), or cluster= in place of random effects."
        )
    design = replace(data.design, random=tuple(terms))
    return replace(data, design=design)


def structure_of(data: ModelFrame) -> Structure:
    if isinstance(data, PartitionedData):  # with a row for each group
        return intercepts(np.arange(len(data.site_sizes)))
    terms = []
    for term, design in data.design.varying:
        codes, z = data.sites[term.name].data, replace(data, design=design).matrix()
        if design.terms:
            _check_slopes(term, codes, z)
        terms.append((codes, z))
    return Structure(terms)


def _is_the_grouping(variables: tuple[Variable, ...], term: RandomTerm, groups: int) -> bool:
    """Unlike a trait of the groups, such as I(site %in% 1:2), it leaves them no variance."""
    own, *others = variables
    if others or columns_in(own.expression) != columns_in(*term.groups):
        return False
    return (own.expression,) == term.groups or len(own.levels) == groups


def _is_constant_within(data: ModelFrame, name: str) -> bool:
    """Whether the outcome varies, but never within a group."""
    count = len(data.sites[name].levels)

    def extremes(part: ModelData) -> Array:
        return extremes_by(part.sites[name].data, part.outcome.value, count)

    least, greatest = data.parts_with([]).total(extremes, widest)
    return bool(np.ptp(least) and (least == greatest).all())


def _check_slopes(term: RandomTerm, codes: Array, z: Array) -> None:
    firsts = np.empty((codes.max() + 1, z.shape[1]))
    firsts[codes] = z
    sizes = np.abs(z).max(axis=0).clip(1e-300)
    constant = term.intercept and (firsts[codes] == z).all(axis=0)[1:].any()
    if constant or np.linalg.matrix_rank(z / sizes) < z.shape[1]:
        raise DataError(
            f"A slope in {term} does not vary within {term.name}, or repeats another, so it has "
            "no variance to estimate. Take it out of the brackets."
        )


def _groups(data: ModelData, term: RandomTerm) -> Values:
    def read(node: Node) -> Values:
        values = data.cohort.values(str(node))
        return replace(values, data=values.data[data.rows]).as_text().without_empty_levels()

    found, *others = map(read, term.groups)
    codes, levels = found.data.astype(np.intp), found.levels
    for other in others:
        size = len(other.levels)
        codes, pairs = dense_rank(codes * size + other.data)
        levels = tuple(f"{levels[k // size]}:{other.levels[k % size]}" for k in pairs.tolist())
    return replace(found, data=codes, levels=levels)


def _are_patients(data: ModelFrame, name: str) -> bool:
    count = len(data.sites[name].levels)

    def pairs(part: ModelData) -> int:
        patients = np.arange(part.n) if part.sampling.patients is None else part.sampling.patients
        return len(np.unique(patients * count + part.sites[name].data))

    return count == data.counts.patients == data.parts_with([]).total(pairs)


def few_groups_note(maximum: Maximum) -> str:
    """For a model whose intervals are otherwise from the normal, if any is not."""
    own = maximum.satterthwaite
    if not own or np.isinf(own.many):
        return ""
    if np.isinf(own.corrected(maximum.covariance.diagonal(), np.inf)[1]).all():
        return ""
    return (
        "Where an estimate rested on few groups, its interval and P value allowed for the "
        "uncertainty in their variance, by Student's t with Satterthwaite's degrees of freedom."
    )


@dataclass(frozen=True)
class RandomTerms(Fact):
    """What varied between which groups, and how that was estimated."""

    terms: tuple[str, ...]
    method: str

    @classmethod
    def of(cls, design: Design, method: str) -> RandomTerms:
        def told(term: RandomTerm, own: Design) -> str:
            slopes = listing(in_sentence(one.label) for one in own.terms)
            group = in_sentence(term.label)
            if not slopes:
                return f"a random intercept for {group}"
            if own.intercept:
                return f"a correlated random intercept and slope of {slopes} for {group}"
            return f"an independent random slope of {slopes} for {group}"

        return cls(tuple(told(*pair) for pair in design.varying), method)

    def sentences(self) -> Iterator[Sentence]:
        yield "model", f"The model had {listing(self.terms)}, and was fitted by {self.method}."
        yield "clusters", "Random effects were assumed to be normally distributed."
