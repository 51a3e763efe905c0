"""Dividing a cohort into training and test patients, with no patient on both sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covstats.cohort import positions
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.expression_words import in_words
from covstats.cohort.identifiers import without_ids
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, check_seed, check_share
from covstats.formula import Node, columns_in, evaluate
from covstats.formula.specimen import MOST_LEVELS
from covstats.prose import in_sentence, in_set, the_set
from covstats.result import Exclusion, Method


def split(
    cohort: C, test: float | str, stratify: str | None, seed: int, names: Sequence[str]
) -> tuple[C, C]:
    if isinstance(names, str) or len(names) != 2 or len(set(names)) != 2:
        raise OptionError(f"names must be two, as in ('Development', 'Validation'), not {names!r}.")
    first, second = map(the_set, names)
    among, exact = in_set(cohort.name), ""
    if isinstance(test, str):
        if stratify is not None:
            raise OptionError("stratify applies only to a random split, such as test=0.2.")
        exact = without_ids(test, cohort)
        words = in_words(exact, cohort.labels)
        who = f"with {words}" if words else "who met a set condition"
        text = f"Patients{among} {who} formed {second}"
    else:
        check_share("test", test)
        within = (
            f", stratified by {in_sentence(cohort.labels.get(stratify, stratify))},"
            if stratify
            else ""
        )
        text = (
            f"A random {100 * test:.4g}% of patients{among}{within} formed {second} (seed {seed})"
        )
    train, rest, tested = _sides(cohort, test, stratify, seed)
    if tested in (0, len(cohort)):
        side = "training" if tested else "test"
        raise DataError(f"test={test!r} leaves none of the {len(cohort):,} rows in the {side} set.")
    method = Method(
        "partition", f"{text}; the others formed {first}.", detail=exact and f"{names[1]}: {exact}"
    )

    patients = cohort.sample().patients

    def named(side: C, name: str, gone: Exclusion) -> C:
        if patients is not None:
            left = side.evolve(exclusions=(*cohort.exclusions, gone)).headcount
            gone = replace(gone, patients=patients - left)
        return side.noting(method).evolve(name=name, exclusions=(*cohort.exclusions, gone))

    return (
        named(train, names[0], Exclusion(f"Assigned to {second}", tested)),
        named(rest, names[1], Exclusion(f"Assigned to {first}", len(cohort) - tested)),
    )


def _sides(cohort: C, test: float | str, stratify: str | None, seed: int) -> tuple[C, C, int]:
    """The training and test rows, and the test's count."""
    rule = test, stratify, seed, cohort.id, cohort.preparation  # all that decides the sides
    if isinstance(test, str):
        node = cohort.learnt(test)

        def in_test(part: BaseCohort) -> Array:
            return _by_condition(evaluate(node, part).logicals(), test, part.patients())

        return cohort.divided(columns_in(node), in_test, rule)
    levels = None if stratify is None else _levels(cohort, cohort.learnt(stratify))
    chosen = at_random(levels, test, seed, _whole(positions.design_of(cohort)))
    train, rest = cohort.marked(~chosen, (rule, False)), cohort.marked(chosen, (rule, True))
    return train, rest, int(chosen.sum())


def _levels(cohort: BaseCohort, node: Node) -> Array:
    levels = cohort.specimen(node).as_text().levels
    if cohort.partitioned and len(levels) >= MOST_LEVELS:
        raise DataError(f"{node} has too many levels. The limit is {MOST_LEVELS - 1:,}.")
    return positions.per_row(
        cohort, columns_in(node), lambda part: evaluate(node, part).as_text().recoded(levels).data
    )


def _whole(cohort: BaseCohort) -> Array:
    """What a random split never parts: a patient, or a set that was matched on a score."""
    return cohort.units() if cohort.study.balanced and cohort.study.cluster else cohort.patients()


def _by_condition(met: Array, condition: str, patients: Array) -> Array:
    if unknown := np.isnan(met).sum():
        raise DataError(
            f"Whether {condition} is unknown in {unknown:,} rows, which belong to neither set. "
            "Exclude them first."
        )
    held_out = met == 1
    if both := np.count_nonzero(
        (np.bincount(patients, met) > 0) & (np.bincount(patients, 1 - met) > 0)
    ):
        raise DataError(
            f"{both:,} patients have rows on both sides of {condition}. Keep one row for each "
            "with one_per_patient(), or split by something that is the same in all their rows."
        )
    return held_out


def at_random(levels: Array | None, share: float, seed: int, patients: Array) -> Array:
    check_seed(seed)
    strata = np.full(patients.max(initial=-1) + 1, -1)
    if levels is not None:  # a patient with several rows counts under the highest level: any event
        np.maximum.at(strata, patients, levels)
    # An even spacing through the shuffled strata gives each its share, to within one patient.
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    chosen = np.empty(len(strata), bool)
    chosen[order] = np.diff(np.floor(np.arange(len(strata) + 1) * share + 0.5)) > 0
    return chosen[patients]
