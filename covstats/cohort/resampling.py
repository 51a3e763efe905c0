"""The one resampling engine: folds, bootstrap draws and left-out sites, and work run over them.

A resample says how often each row is trained on. The rows that it leaves out are its test rows.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from covstats.cohort import positions
from covstats.cohort.cohort import Cohort
from covstats.cohort.patients import check_grouping
from covstats.engine.blocks import Array
from covstats.errors import CovstatsError, DataError, FitError, check_count, check_seed
from covstats.formula import Formula, Node, Values, columns_in, evaluate, learn
from covstats.formula.bases import is_curve
from covstats.formula.specimen import merged, specimen
from covstats.formula.variable import describe, is_categorical, typed
from covstats.parallel import progress, run_jobs

Answer = TypeVar("Answer")

MAX_RESAMPLES = 10_000
_PATIENT = "(patient)"


@dataclass(frozen=True, eq=False)
class Resample:
    label: str
    counts: Callable[[], Array]  # made on request, so that hundreds of resamples take no memory
    repeat: int = 0

    @property
    def train(self) -> Array:
        counts = self.counts()
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def test(self) -> Array:
        return np.flatnonzero(self.counts() == 0)

    def training(self, cohort: Cohort) -> Cohort:
        """The rows to fit to. Copies of a row share an id, so inner folds keep them together."""
        if cohort.partitioned:  # whose resamples are folds
            return positions.taken(cohort, self.counts())
        rows = self.train
        sample = cohort.take(rows)
        if np.diff(rows).all():
            return sample
        if cohort.id is None:
            sample = sample.with_columns({_PATIENT: rows}).with_study(id=_PATIENT)
        return sample.with_study(resampled=True)

    def testing(self, cohort: Cohort) -> Cohort:
        return cohort.take(self.test)


@dataclass(frozen=True, eq=False)
class Runs(Generic[Answer]):
    """The resamples that gave an answer, in order, and why the others did not."""

    resamples: list[Resample]
    answers: list[Answer]
    failures: Counter[str]  # by message

    @property
    def failed(self) -> int:
        return self.failures.total()


def folds(
    patients: Array, strata: Array | None, count: int, repeats: int = 1, seed: int = 1
) -> list[Resample]:
    """`count` folds, `repeats` times over. A patient counts under their highest stratum."""
    check_count("folds", count, 2)
    check_count("repeats", repeats, 1, MAX_RESAMPLES // count)
    check_seed(seed)
    stratum = np.full(patients.max(initial=-1) + 1, -1.0)
    if len(stratum) < count:
        raise DataError(f"{len(stratum):,} patients cannot be divided into {count:,} folds.")
    if strata is not None:
        np.fmax.at(stratum, patients, strata)
    random, made = np.random.default_rng(seed), []
    for repeat in range(repeats):
        fold = np.empty(len(stratum), np.int16)
        fold[np.lexsort((random.random(len(fold)), stratum))] = np.arange(len(fold)) % count
        names = [f"{k + 1}" if repeats == 1 else f"{repeat + 1}.{k + 1}" for k in range(count)]
        made += _leaving_out(fold[patients], [f"Fold {name}" for name in names], repeat)
    return made


def stratified_folds(
    cohort: Cohort, strata: Array | None, count: int, repeats: int = 1, seed: int = 1
) -> list[Resample]:
    """Folds of a cohort's independent units. Too few clusters to fill them give way to patients."""
    return folds(positions.design_of(cohort).units(fewest=count), strata, count, repeats, seed)


def bootstraps(patients: Array, count: int, seed: int = 1) -> list[Resample]:
    """`count` draws of as many patients as there are, with replacement."""
    check_count("bootstrap", count, 2)
    check_seed(seed)
    return [
        Resample(f"Resample {k + 1}", functools.partial(_draw, patients, seed, k))
        for k in range(count)
    ]


def sites(cohort: Cohort, column: str) -> list[Resample]:
    """One resample for each site, which it leaves out."""
    site = cohort.values(column).as_text().without_empty_levels()
    check_grouping(cohort, column, site.data)
    if absent := site.missing.sum():
        raise DataError(f"{column} is missing in {absent:,} rows. Exclude them, or name a site.")
    if not 2 <= len(site.levels) <= 500:
        raise DataError(f"{column} must have 2 to 500 sites, but has {len(site.levels):,}.")
    patients = cohort.patients()
    home = np.empty(patients.max() + 1, np.intp)
    home[patients] = site.data
    if moved := len(np.unique(patients[home[patients] != site.data])):
        raise DataError(
            f"{moved:,} patients have rows at several levels of {column}, so they would be both "
            "trained and tested on. Keep each patient's rows from one site."
        )
    return _leaving_out(site.data, site.levels)


def with_fixed_levels(cohort: Cohort, formula: Formula) -> Cohort:
    """The cohort with its factors' levels settled, so that a rare one is new to no resample."""
    nodes = (*formula.variables, *formula.strata)
    # Levels that are learnt, such as quantile groups, must be learnt again.
    grouped = {
        node: is_categorical(node, cohort, node in formula.strata)
        for node in nodes
        if str(node) not in cohort.fixed_levels and not is_curve(node)
        if learn(node, cohort) == node
    }

    def values_in(part: Cohort) -> dict[Node, Values]:
        values = ((node, evaluate(node, part)) for node in grouped)
        return {n: specimen(own, grouped[n]) if is_partitioned else own for n, own in values}

    is_partitioned = cohort.partitioned
    found = cohort.parts(columns_in(*grouped)).total(values_in, merged)
    variables = (describe(n, n, typed(n, found[n], grouped[n]), cohort)[0] for n in grouped)
    levels = {variable.name: variable.levels for variable in variables if variable.levels}
    return cohort.evolve(fixed_levels={**cohort.fixed_levels, **levels})


def run(
    task: Callable[[Resample], Answer],
    resamples: Sequence[Resample],
    title: str = "Resampling",
    cells: float = np.inf,
    in_turn: bool = False,
) -> Runs[Answer]:
    """Run `task` on each resample, in parallel. It is an error only if every one of them fails.

    They run `in_turn` where each keeps the workers busy with partitions.
    """
    attempt = functools.partial(_attempt, task)
    if in_turn:
        outcomes = [attempt(resample) for resample in progress(resamples, title)]
    else:
        outcomes = run_jobs(attempt, resamples, title, cells)
    failures = Counter(str(found) for found in outcomes if isinstance(found, CovstatsError))
    done = [
        (resample, found)
        for resample, found in zip(resamples, outcomes, strict=True)
        if not isinstance(found, CovstatsError)
    ]
    if not done:
        raise FitError(f"All {len(resamples):,} resamples failed. {failures.most_common(1)[0][0]}")
    return Runs([resample for resample, _ in done], [answer for _, answer in done], failures)


def out_of_fold(
    predict: Callable[[Cohort, Cohort], Array], cohort: Cohort, resamples: Sequence[Resample]
) -> Array:
    """Each row's `predict(training, testing)` from the fold that left it out; NaN if it failed."""
    runs = run(lambda fold: predict(fold.training(cohort), fold.testing(cohort)), resamples)
    predictions = np.full((len(cohort), *np.shape(runs.answers[0])[1:]), np.nan)
    for fold, answer in zip(runs.resamples, runs.answers, strict=True):
        predictions[fold.test] = answer
    return predictions


def _leaving_out(groups: Array, labels: Sequence[str], repeat: int = 0) -> list[Resample]:
    return [
        Resample(label, functools.partial(np.not_equal, groups, code), repeat)
        for code, label in enumerate(labels)
    ]


def _draw(patients: Array, seed: int, number: int) -> Array:
    size = patients.max() + 1
    drawn = np.random.default_rng([seed, number]).integers(size, size=size)
    return np.bincount(drawn, minlength=size)[patients]


def _attempt(task: Callable[[Resample], Answer], resample: Resample) -> Answer | CovstatsError:
    try:
        return task(resample)
    except CovstatsError as error:
        return CovstatsError(str(error))  # without the traceback, which holds the resample's rows
