"""The options `weights`, `frequencies` and `cluster`: how rows stand for patients."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.study import read_weights
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank
from covstats.engine.sandwich import Sampling
from covstats.errors import DataError, OptionError, examples
from covstats.formula import (
    Coding,
    Formula,
    ModelData,
    Values,
    columns_in,
    is_call,
    learn,
    model_data,
    parse,
    partitioned_data,
)
from covstats.partitions import refuse
from covstats.prose import in_sentence

MAX_REPEATS = 20_000_000
FEW_CLUSTERS = 30

# Keys of `ModelData.extras`, worded to follow "rows that lack".
WEIGHT, FREQUENCY, CLUSTER = "a positive weight", "the frequency", "the cluster"
COMPETING = "a competing event"


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """What every specification says of its rows. Its public call offers the options that apply."""

    weights: str | None = None
    frequencies: str | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        for option in ("weights", "frequencies", "cluster"):
            if not isinstance(given := getattr(self, option), str | None):
                raise OptionError(
                    f'{option} takes the name of a column, as in {option}="w", not a '
                    f"{type(given).__name__}."
                )
        if self.weights and self.frequencies:
            raise OptionError("Give weights or frequencies, not both.")

    def apart(self, cohort: Cohort) -> Collection[str]:
        """The columns that `.` leaves out."""
        given = filter(None, (self.weights, self.frequencies, self.cluster))
        return [c for g in given for c in ([g] if g in cohort.columns else columns_in(parse(g)))]

    def with_clusters_as_patients(self, cohort: Cohort, fewest: int = 0) -> Cohort:
        """The cohort with the clusters as its id, so that no resample parts a cluster's rows."""
        if cohort.id is not None or not self.cluster or self.cluster not in cohort.columns:
            return cohort
        clusters = cohort.column(self.cluster)
        usable = clusters.notna().all() and clusters.nunique() >= fewest
        return cohort.with_study(id=self.cluster) if usable else cohort

    def sampled_rows(
        self,
        formula: Formula,
        cohort: Cohort,
        coding: Coding = "event",
        *,
        categorical: bool = False,
        repeat: bool = False,
    ) -> tuple[ModelData, Cohort]:
        """The complete rows with their weights and clusters, and the cohort that they index.

        With `repeat`, frequencies are written out as rows, for models that cannot weight them.
        """
        if cohort.partitioned:
            for option in ("weights", "frequencies", "cluster", "firth", "frailty"):
                if getattr(self, option, None):
                    refuse(f"A model with {option}=")
            if coding == "category" or repeat:
                refuse("This model")
            return partitioned_data(formula, cohort, coding, categorical), cohort
        extras = {}
        if self.frequencies:
            cohort = counted_rows(
                cohort, self.frequencies, repeat or _learns_from_rows(formula, cohort)
            )
            extras[FREQUENCY] = Values(
                "number", read_weights(cohort, self.frequencies), self.frequencies
            )
        if self.weights:
            weights = read_weights(cohort, self.weights)
            extras[WEIGHT] = Values(
                "number", np.where(weights > 0, weights, np.nan), _named(self.weights, cohort)
            )
        if self.cluster:
            codes = pd.factorize(cohort.column(self.cluster))[0]
            extras[CLUSTER] = Values(
                "number", np.where(codes < 0, np.nan, codes), _named(self.cluster, cohort)
            )
        data = model_data(formula, cohort, coding, extras=extras, categorical=categorical)
        if not self.cluster and (patients := _dependent_patients(data, cohort)) is not None:
            data = clustered(data, patients, _named(str(cohort.id), cohort))
        if sampling_of(data).cluster_count == 1:
            raise DataError(f"{data.extras[CLUSTER].name} has one value, so it gives no clusters.")
        return data, cohort


def sampling_of(data: ModelData) -> Sampling:
    weights, frequencies, clusters = (
        data.extras[key].data if key in data.extras else None
        for key in (WEIGHT, FREQUENCY, CLUSTER)
    )
    return Sampling(
        None if weights is None else weights / weights.mean(),  # their scale means nothing
        frequencies,
        None if clusters is None else dense_rank(clusters)[0],
    )


def mass_of(data: ModelData) -> Array:
    """Each row's weight or frequency, which is 1 if it has neither."""
    mass = sampling_of(data).mass
    return np.ones(data.n) if mass is None else mass


def clustered(data: ModelData, codes: Array, name: str) -> ModelData:
    return replace(data, extras={**data.extras, CLUSTER: Values("number", codes, name)})


def weighting_note(data: ModelData) -> str:
    weights = data.extras.get(WEIGHT)
    return f"Rows were weighted by {weights.name}; counts are unweighted." if weights else ""


def sampling_note(data: ModelData, robust: bool) -> str:
    """How rows were weighted and errors estimated, for footnotes and methods. Often empty."""
    extras, told = data.extras, []
    if FREQUENCY in extras and extras[FREQUENCY].name:
        told.append(f"Each row counted as often as {extras[FREQUENCY].name} says.")
    if weighted := weighting_note(data):
        told.append(weighted)
    if count := sampling_of(data).cluster_count:
        told.append(
            f"Standard errors were robust (sandwich) estimates that allow for clustering by "
            f"{extras[CLUSTER].name} ({count:,} clusters)."
        )
        told += ["With so few clusters, intervals may be too narrow."] * (count < FEW_CLUSTERS)
    elif robust:
        told.append("Standard errors were robust (sandwich) estimates.")
    return " ".join(told)


def counted_rows(cohort: Cohort, column: str, repeat: bool) -> Cohort:
    """The rows that stand for someone; with `repeat`, one row for each patient."""
    cohort.column(column)
    counts = read_weights(cohort, column)
    if (bad := counts % 1 != 0).any():
        raise DataError(
            f"Frequencies must be known whole numbers, but {column} holds "
            f"{examples(np.unique(counts[bad]))}. For sampling or inverse-probability weights, "
            f"write weights={column!r}."
        )
    if not repeat:
        return cohort if counts.all() else cohort.take(counts > 0)
    check_repeats(counts)
    if cohort.id is not None and cohort.column(cohort.id).is_unique:
        cohort = cohort.with_study(id=None)  # the copies of a row are different patients
    cohort = cohort.take(np.repeat(np.arange(len(cohort)), counts.astype(np.intp)))
    return cohort.with_columns({column: np.ones(len(cohort))})


def _named(column: str, cohort: Cohort) -> str:
    return in_sentence(cohort.labels[column]) if column in cohort.labels else column


def _learns_from_rows(formula: Formula, cohort: Cohort) -> bool:
    """Means, knots and quartiles are those of the patients, not of the table's rows."""
    nodes = [
        *formula.variables,
        *formula.strata,
        *formula.offsets,
        *filter(None, [formula.outcome]),
    ]
    return any(is_call(node, "rcs") or str(learn(node, cohort)) != str(node) for node in nodes)


def check_repeats(counts: Array) -> None:
    if counts.sum() > MAX_REPEATS:
        raise DataError(
            f"The frequencies add up to {counts.sum():,.0f}. This analysis has to count them one "
            f"by one, which is limited to {MAX_REPEATS:,}."
        )


def patients_with_several_rows(data: ModelData, cohort: Cohort) -> Array | None:
    """Each row's patient, if the declared id repeats among the rows."""
    if cohort.id is None or cohort.study.resampled or cohort.column(cohort.id).is_unique:
        return None
    patients = cohort.patients()[data.rows]
    return patients if np.bincount(patients).max() > 1 else None


def _dependent_patients(data: ModelData, cohort: Cohort) -> Array | None:
    """Each row's patient, unless the likelihood may treat the rows as independent."""
    patients, outcome = patients_with_several_rows(data, cohort), data.outcome
    if patients is None or outcome.entry is None:
        return patients
    # One follow-up cut into episodes, with at most its last ending in an event, is one patient's.
    order = np.lexsort((outcome.entry, patients))
    first, second = order[:-1], order[1:]
    clash = (outcome.entry[second] < outcome.times[first]) | (outcome.value[first] != 0)
    return patients if (clash & (patients[first] == patients[second])).any() else None
