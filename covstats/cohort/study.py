"""The study design: who is one patient, which rows are independent, and what each stands for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort.scheme import Scheme
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, examples
from covstats.formula import (
    Columns,
    Name,
    Node,
    Source,
    columns_in,
    evaluate,
    learn,
    parse,
    take_option,
)
from covstats.formula.syntax import renamed
from covstats.prose import in_sentence

MAX_REPEATS = 20_000_000
_SAMPLING = ("weights", "frequencies", "cluster")


@dataclass(frozen=True)
class StudyDesign:
    """How rows stand for patients. The id is a column; the next three may also be expressions."""

    id: str | None = None
    weights: str | None = None
    frequencies: str | None = None
    cluster: str | None = None
    resampled: bool = False  # repeated ids are a bootstrap's copies
    scheme: Scheme | None = None  # of a survey, or of estimated weights

    def __post_init__(self) -> None:
        for option in _SAMPLING:
            if not isinstance(given := getattr(self, option), str | None):
                raise OptionError(
                    f'{option} takes the name of a column, as in {option}="w", not a '
                    f"{type(given).__name__}."
                )
        if self.weights and self.frequencies:
            raise OptionError("Give weights or frequencies, not both.")

    @property
    def sampling(self) -> dict[str, str]:
        """Those of the weights, frequencies and cluster that are given."""
        return {option: given for option in _SAMPLING if (given := getattr(self, option))}

    @property
    def balanced(self) -> str:
        """The treatment whose groups were made alike by weighting or matching, if any."""
        return self.scheme.treatment if self.scheme else ""

    def columns(self, cohort: Source) -> list[str]:
        """The columns that the weights, frequencies, cluster and scheme read."""
        own = columns_in(*(node_of(given, cohort.columns) for given in self.sampling.values()))
        return [*own, *self.scheme.columns] if self.scheme else own

    def take(self, rows: Array) -> StudyDesign:
        return replace(self, scheme=self.scheme.take(rows)) if self.scheme else self

    def under(self, options: StudyDesign, only: Collection[str] | None = None) -> StudyDesign:
        """This design with the given options laid over it, or those that read `only` columns."""
        given: dict[str, Any] = {
            option: text
            for option, text in options.sampling.items()
            if only is None or all(name in only for name in columns_in(node_of(text, only)))
        }
        if self.scheme and only is not None:  # new patients' own design stands
            given = {}
        if scheme := self.scheme:
            for option in [
                option for option, text in given.items() if text != getattr(self, option)
            ]:
                if option != "cluster":
                    raise scheme.refusal(option)
                given["scheme"] = scheme.clustered(given[option])
        if options.id is not None and (only is None or options.id in only):
            given["id"] = options.id
        return replace(self, **given, resampled=self.resampled or options.resampled)

    def renamed(self, names: Mapping[str, str]) -> StudyDesign:
        """The design of a cohort whose columns are the keys of `names`, under their new names."""
        given: dict[str, Any] = {
            option: names[text] if text in names else str(renamed(parse(text), names.__getitem__))
            for option, text in self.sampling.items()
        }
        given["scheme"] = self.scheme and self.scheme.renamed(names)
        return replace(self, **given, id=None if self.id is None else names.get(self.id))


def study_of(
    formula: str,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
) -> tuple[str, StudyDesign]:
    """A model's options, with any cluster() moved there from its formula."""
    formula, cluster = take_option(formula, "cluster", cluster)
    return formula, StudyDesign(None, weights, frequencies, cluster)


def node_of(expression: str, columns: Collection[str]) -> Node:
    """An expression, or a column's plain name, which need not parse."""
    return Columns(columns).parse(expression)


def in_words(option: str | None, labels: Mapping[str, str]) -> str:
    """An option's column by its label, as it reads within a sentence."""
    return in_sentence(labels[option]) if option and option in labels else option or ""


def patient_numbers(cohort: Source) -> Array:
    if cohort.id is None:
        return np.arange(len(cohort))
    patients = pd.factorize(cohort.column(cohort.id), sort=True)[0]
    check_identified(cohort, (patients < 0).sum())
    return patients


def check_identified(cohort: Source, absent: int) -> None:
    if absent:
        raise DataError(
            f"{cohort.id} is missing in {absent:,} rows, which could be anyone's. Exclude them, "
            f"or use fill_down({cohort.id!r}) if only a patient's first row holds the id."
        )


def read_weights(cohort: Source, expression: str) -> Array:
    return weights_in(cohort, learn(node_of(expression, cohort.columns), cohort), expression)


def weights_in(cohort: Source, node: Node, expression: str = "") -> Array:
    """From a learnt node, and how that was written."""
    weights = evaluate(node, cohort).numbers()
    if (bad := (weights < 0) | (weights > 1e100)).any():
        raise DataError(
            f"Weights cannot be negative or infinite, but {expression or node} is "
            f"{examples(np.unique(weights[bad]))} in {bad.sum():,} rows."
        )
    return weights


def read_frequencies(cohort: Source, expression: str) -> Array:
    counts = read_weights(cohort, expression)
    if (bad := counts % 1 != 0).any():
        raise DataError(
            f"Frequencies must be known whole numbers, but {expression} holds "
            f"{examples(np.unique(counts[bad]))}. For sampling or inverse-probability weights, "
            f"write weights={expression!r}."
        )
    return counts


def read_clusters(cohort: Source, expression: str) -> Array:
    node = learn(node_of(expression, cohort.columns), cohort)
    return pd.factorize(key_column(cohort, node), sort=True)[0]


def key_column(cohort: Source, node: Node) -> Any:
    """The values of a learnt expression that names groups."""
    if isinstance(node, Name):  # read as it is, so that long identifiers keep every digit
        return cohort.column(node.name)
    return evaluate(node, cohort).to_pandas()


def check_within_units(cohort: Any, reads: Collection[str], units_of: Callable[..., Array]) -> None:
    """Refuse a survey's or a score's units, one for each row, if they part a patient's rows."""

    def parted_in(part: Any) -> int:
        if (patients := part.repeating_patients) is None:
            return 0
        home, units = np.empty(patients.max() + 1, np.intp), units_of(part)
        home[patients] = units
        return len(np.unique(patients[home[patients] != units]))

    if cohort.has_repeats and (parted := cohort.patient_parts(reads).total(parted_in)):
        raise DataError(
            f"{parted:,} values of {cohort.id} have rows in several sampling units or strata, or "
            "with scores of their own. Declare the id before survey() or cs.propensity, and give "
            "each patient one stratum and unit."
        )


def check_repeats(counts: Array) -> None:
    if counts.sum() > MAX_REPEATS:
        raise DataError(
            f"The frequencies add up to {counts.sum():,.0f}. This analysis has to count them one "
            f"by one, which is limited to {MAX_REPEATS:,}."
        )


def independent_units(patients: Array, clusters: Array | None, fewest: int) -> Array:
    """Rows that share a patient or a cluster, directly or through other rows, share a unit."""
    if clusters is None or not (known := clusters >= 0).any():
        return patients
    from scipy.sparse import coo_array, csgraph

    # A graph whose nodes are the clusters and then the patients, with an edge for each row.
    first = clusters.max() + 1
    size = first + patients.max() + 1
    edges = (clusters[known], first + patients[known])
    graph = coo_array((np.ones(known.sum(), bool), edges), shape=(size, size))
    component = csgraph.connected_components(graph, directed=False)[1]
    if len(np.unique(component[:first])) < fewest:
        return patients
    return component[first + patients].astype(np.intp)
