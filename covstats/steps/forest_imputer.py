"""missForest on arrays: each column is predicted from the others by a forest, over and over.

The forests are of extremely randomised trees, which grow several times faster than Breiman's. They
may also split on a ridge regression's prediction, since trees alone are poor at adding up many weak
hints. They are kept as plain arrays, and hold no patient's values: a cut is a random number, a leaf
is a rounded summary of several patients, and the most extreme values are drawn in first.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from covstats.cohort.extremes import outermost
from covstats.cohort.identifiers import GROUP
from covstats.engine.blocks import BLOCK_ROWS, Array
from covstats.engine.trees import Trees
from covstats.parallel import on_threads, run_jobs

MIN_LEAF = 5
_TREES = 40
_DRAFT_TREES = 8  # while the forests only fill gaps in each other's predictors
_MAX_SWEEPS = 5
_SETTLED = 0.02  # mean squared change in a sweep, in variances, over all cells
_MAX_ROWS = 5_000  # for one forest, each of which draws its own
_MAX_LEAVES = 500  # roughly, for one tree


@dataclass(frozen=True, eq=False)
class Forest(Trees):
    target: int  # the column that is predicted; in its place the trees see `rows @ slopes`
    slopes: Array
    levels: int  # of a category; 0 for a number

    def predict(self, rows: Array) -> Array:
        starts = range(0, len(rows), BLOCK_ROWS)
        parts = on_threads(lambda start: self._predict(rows[start : start + BLOCK_ROWS]), starts)
        return np.concatenate(list(parts))

    def _predict(self, rows: Array) -> Array:
        x = rows.copy()
        x[:, self.target] = (rows * self.slopes).sum(axis=1)
        answers = self.number[np.column_stack(list(self.leaves(x)))]
        if self.levels <= 2:
            return answers.mean(axis=1).round() if self.levels else answers.mean(axis=1)
        votes = np.zeros((len(rows), self.levels), np.intp)
        np.add.at(votes, (np.arange(len(rows))[:, None], answers.astype(np.intp)), 1)
        return votes.argmax(axis=1)


@dataclass(frozen=True, eq=False)
class ForestImputer:
    """Values are floats with NaN where missing. Categories are the codes 0, 1, 2 and so on."""

    guesses: Array  # each column's mean or commonest code, from which the sweeps start
    forests: tuple[Forest, ...]
    order: Array  # of the columns in a sweep: the most complete first

    @classmethod
    def learn(
        cls, values: Array, categorical: Array, seed: int = 1, patients: Array | None = None
    ) -> tuple[ForestImputer, Array]:
        """The imputer, and `values` as it fills them. Every column needs an observed value."""
        gaps = np.isnan(values)
        if gaps.all(axis=0).any():
            raise ValueError("A column has no observed value.")
        training = _Training(values, np.asarray(categorical, bool), seed, patients)
        order = np.argsort(gaps.sum(axis=0), kind="stable")
        incomplete = order[gaps.sum(axis=0)[order] > 0]
        for _ in range(_MAX_SWEEPS if len(incomplete) else 0):
            if training.sweep(incomplete) < _SETTLED:
                break
        grow = functools.partial(training.grow, trees=_TREES)
        forests = run_jobs(grow, range(len(order)), "Imputing")
        imputer = cls(training.guesses, tuple(forests), order)
        return imputer, imputer.fill(values)

    def fill(self, values: Array) -> Array:
        """A copy without gaps. No row's answer depends on the other rows that come with it."""
        gaps = np.isnan(values)
        filled = np.ascontiguousarray(np.where(gaps, self.guesses, values))
        several = gaps.sum(axis=1) > 1  # a lone gap is settled by the first sweep
        for sweep in range(3):
            for column in self.order[gaps.sum(axis=0)[self.order] > 0]:
                if len(rows := np.flatnonzero(gaps[:, column] & (several | (sweep == 0)))):
                    filled[rows, column] = self.forests[column].predict(filled[rows])
        return filled


class _Training:
    """The training rows with their gaps filled so far."""

    def __init__(
        self, values: Array, categorical: Array, seed: int, patients: Array | None
    ) -> None:
        self.patients = patients  # given only if some have several rows
        pairs = zip(values.T, categorical, strict=True)
        values = np.array([own if coded else _drawn_in(own, patients) for own, coded in pairs]).T
        self.gaps, self.categorical, self.seed = np.isnan(values), categorical, seed
        observed = [column[~np.isnan(column)] for column in values.T]
        self.guesses = np.array(
            [
                np.bincount(column.astype(np.intp)).argmax() if coded else column.mean()
                for column, coded in zip(observed, categorical, strict=True)
            ],
            float,
        )
        self.filled = np.ascontiguousarray(np.where(self.gaps, self.guesses, values))
        self.grids = [_grid(column) for column in observed]
        self.ranks = np.array(list(map(_ranks, self.filled.T, self.grids)), np.float32).T

    def sweep(self, columns: Array) -> float:
        """Fill the gaps anew, and say how much that changed the table."""
        grow, change = functools.partial(self.grow, trees=_DRAFT_TREES), 0.0
        for column, forest in zip(columns, run_jobs(grow, list(columns), "Imputing"), strict=True):
            rows, own = self.gaps[:, column], self.filled[:, column]
            answers = forest.predict(self.filled[rows])
            if self.categorical[column]:
                change += np.count_nonzero(answers != own[rows])
            else:
                change += np.square(answers - own[rows]).sum() / (own.var() or 1)
            own[rows] = answers
            self.ranks[rows, column] = _ranks(answers, self.grids[column])
        return change / self.filled.size

    def grow(self, column: int, trees: int) -> Forest:
        import sklearn
        from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

        random = np.random.default_rng([self.seed, column])
        rows = np.flatnonzero(~self.gaps[:, column])
        if len(rows) > _MAX_ROWS:
            rows = random.choice(rows, _MAX_ROWS, replace=False)
        x, y = np.asfortranarray(self.ranks[rows]), self.filled[rows, column]
        slopes, hints = _ridge(self.filled[rows], column)
        grids = [*self.grids[:column], _grid(hints), *self.grids[column + 1 :]]
        x[:, column] = _ranks(hints, grids[column])
        levels = int(y.max()) + 1 if self.categorical[column] else 0
        centre, spread = y.mean(), y.std() or 1
        tree = (ExtraTreeClassifier if levels > 2 else ExtraTreeRegressor)(
            min_samples_leaf=max(MIN_LEAF * (2 if levels else 1), len(rows) // _MAX_LEAVES),
            max_features=min(max(x.shape[1] // 2, 5), 30, x.shape[1]),
            random_state=np.random.RandomState(random.integers(2**32)),
        )
        target = y if levels > 2 else (y - centre) / spread

        def fitted() -> Any:
            own = slice(None) if self.patients is None else _one_each(self.patients[rows], random)
            return tree.fit(x[own], target[own], check_input=False).tree_

        with sklearn.config_context(skip_parameter_validation=True):
            grown = [fitted() for _ in range(trees)]

        sizes = [own.node_count for own in grown]
        roots = np.cumsum([0, *sizes[:-1]])
        split, right, cut, value = (
            np.concatenate([getattr(own, part) for own in grown])
            for part in ("feature", "children_right", "threshold", "value")
        )
        if levels > 2:
            number = tree.classes_[value[:, 0].argmax(axis=1)]
        else:
            number = _rounded(centre + spread * value[:, 0, 0], y)
        for other in np.unique(split[split >= 0]):
            nodes, grid = np.flatnonzero(split == other), grids[other]
            number[nodes] = np.interp(cut[nodes], np.arange(len(grid)), grid)
        right = np.where(split < 0, np.arange(len(right)), right + roots.repeat(sizes))
        links = split.clip(0).astype(np.int32), right.astype(np.int32)
        return Forest(roots, *links, number, int(column), slopes, levels)


def _drawn_in(values: Array, patients: Array | None) -> Array:
    """No value is beyond that of the third patient from either end."""
    return values.clip(*np.sort(outermost(values, patients, GROUP)[:, -1]))


def _rounded(means: Array, y: Array) -> Array:
    """Unrounded, two leaves that differ by one patient would give that patient's value.

    A mean is rounded to a quarter of an SD or finer, and keeps its size and the range of `y`.
    """
    kept, coarsest = means.clip(y.min(), y.max()), -int(np.floor(np.log10((y.std() or 1) / 4)))
    for places in range(coarsest + 3, coarsest - 1, -1):
        near = means.round(places)
        fits = (near >= y.min()) & (near <= y.max()) & (abs(near - means) <= abs(means) / 4)
        kept = np.where(fits, near, kept)
    return kept


def _one_each(patients: Array, random: np.random.Generator) -> Array:
    """A random row of each patient, so that a leaf's rows are as many patients."""
    order = random.permutation(len(patients))
    return order[np.unique(patients[order], return_index=True)[1]]


def _grid(values: Array) -> Array:
    return np.unique(np.quantile(values, np.linspace(0, 1, 33)))


def _ranks(values: Array, grid: Array) -> Array:
    """Random cuts are drawn among ranks, so that a skewed column's tail does not get them all."""
    return np.interp(values, grid, np.arange(len(grid)))


def _ridge(rows: Array, target: int) -> tuple[Array, Array]:
    """The slopes that predict one column, and each row's prediction were that row left out."""
    means, spreads = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), np.inf)
    y, spreads[target] = rows[:, target] - means[target], np.inf
    z = (rows - means) / spreads
    projected = z @ np.linalg.inv(z.T @ z + len(means) * np.eye(len(means)))
    beta, leverage = y @ projected, (projected * z).sum(axis=1)
    slopes = beta / spreads
    return slopes, (z @ beta - leverage * y) / (1 - leverage) + means @ slopes
