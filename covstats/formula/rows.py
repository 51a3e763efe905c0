"""A design applied to rows: their matrix, offset and strata."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from covstats.engine.blocks import BLOCK_ROWS, Array, share_out
from covstats.engine.matrix import BYTES, DesignMatrix, check_cells
from covstats.formula.design import Design, DesignTerm
from covstats.formula.expression import Source
from covstats.formula.terms import Formula
from covstats.formula.values import Values
from covstats.formula.variable import Rows, Variable, is_binary, read_variable

# A term is kept as codes if its factors have so many cells, and it would fill so much when dense.
_CODED_CELLS, _CODED_SIZE = 16, 100_000
_MOST_CODED = 10_000  # columns in a term: any solver holds their square


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some factors' levels that occur."""

    codes: Array
    levels: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, eq=False)
class DesignRows:
    design: Design
    values: Mapping[str, Values]  # by variable, for every row of the cohort
    rows: Rows  # the complete ones; a slice if that is all, which spares copies
    total: int
    among: int = field(default=0, kw_only=True)  # in a partition, the complete rows of all

    @property
    def n(self) -> int:
        return self.total if isinstance(self.rows, slice) else len(self.rows)

    def matrix(self) -> Array:
        """A new column-major design matrix of the complete rows, all of it dense."""
        return self._panels(self.design, compactly=False)[0]

    def design_matrix(self) -> DesignMatrix:
        """A new design matrix of the complete rows, with large factors kept as codes."""
        design = self.design
        coded = [term for term in design.terms if _worth_coding(term, self.among or self.n)]
        others = tuple(term for term in design.terms if term not in coded)
        dense = replace(design, terms=others) if coded else design
        panels = self._panels(dense, compactly=self.n > BLOCK_ROWS)
        if not coded:
            return DesignMatrix(panels)
        is_coded = np.zeros(design.width, bool)
        for term in coded:
            is_coded[design.spans[term.name]] = True
        blocks = [term.coded(self.values, self.rows, self.n) for term in coded]
        return DesignMatrix(panels, sparse.hstack(blocks, format="csr"), is_coded)

    def centred(self, centres: Array) -> DesignMatrix:
        """The design matrix, less a value for each column."""
        return self.design_matrix().centred(centres)

    def _panels(self, design: Design, compactly: bool) -> tuple[Array, ...]:
        """The columns as one array of floats, or with each run of yes/no terms as bytes."""
        check_cells(self.n, design.width)
        terms = [DesignTerm((), ()), *design.terms] if design.intercept else design.terms
        panels, targets = [], []
        for is_yes_no, run in itertools.groupby(terms, lambda t: compactly and self._is_yes_no(t)):
            own = [*run]
            edges = [0, *itertools.accumulate(term.width for term in own)]
            panels.append(np.empty((self.n, edges[-1]), BYTES if is_yes_no else float, "F"))
            spans = itertools.starmap(slice, itertools.pairwise(edges))
            targets += [(term, panels[-1][:, span]) for term, span in zip(own, spans, strict=True)]

        def fill(target: tuple[DesignTerm, Array]) -> None:
            term, own = target
            term.fill(own, self.values, self.rows)
            for name in (v.name for v in term.variables if v.name in design.gaps):
                own[self.values[name].missing[self.rows]] = np.nan

        share_out(fill, targets, self.n)
        return tuple(panels) or (np.empty((self.n, 0)),)

    def _is_yes_no(self, term: DesignTerm) -> bool:
        """New rows may hold any number where those that were learnt from had only 0 and 1."""
        return all(
            v.name not in self.design.gaps
            and (not v.polynomial if v.levels else v.binary and is_binary(self.values[v.name].data))
            for v in term.variables
        )

    def offset(self) -> Array | None:
        parts = [self.values[variable.name].data[self.rows] for variable in self.design.offsets]
        return np.sum(parts, axis=0, dtype=float) if parts else None

    @functools.cached_property
    def strata(self) -> Groups:
        return self.groups(self.design.strata)

    def groups(self, factors: Sequence[Variable]) -> Groups:
        codes = np.zeros(self.n, np.intp)
        levels: list[tuple[str, ...]] = [()]
        for factor in factors:
            count, own = len(factor.levels), self.values[factor.name].data[self.rows]
            codes, found = pd.factorize(codes * count + own, sort=True)
            levels = [(*levels[code // count], factor.levels[code % count]) for code in found]
        return Groups(codes, tuple(levels))

    def spread(self, answers: Array) -> Array:
        """Answers for the complete rows, put back among all rows with NaN for the others."""
        everyone = np.full((self.total, *answers.shape[1:]), np.nan)
        everyone[self.rows] = answers
        return everyone


def replay(design: Design, source: Source, strata: bool = True) -> DesignRows:
    """Apply a learnt design to new rows. Without `strata`, their columns are not needed."""
    needed = (*design.variables, *design.offsets, *(design.strata if strata else ()))
    values = {variable.name: variable.read(source) for variable in needed}
    masks = lacking({name: own for name, own in values.items() if name not in design.gaps})
    return DesignRows(design, values, complete_rows(masks), len(source))


def check_interactions(formula: Formula, source: Source) -> None:
    """Refuse products of large factors before any work is spent on the rows."""
    products = [term for term in formula.terms if len(term) > 1]
    nodes = {node: None for term in products for node in term}
    levels = {node: read_variable(node, source)[0].levels for node in nodes}
    widths = (math.prod(max(len(levels[node]) - 1, 1) for node in term) for term in products)
    check_cells(len(source), sum(w for w in widths if not _CODED_CELLS <= w <= _MOST_CODED))


def _worth_coding(term: DesignTerm, rows: int) -> bool:
    large = rows * term.width >= _CODED_SIZE and term.cells >= _CODED_CELLS
    return large and term.width <= _MOST_CODED


def lacking(values: Mapping[str, Values]) -> dict[str, Array]:
    """The mask of missing rows, for each variable that has any."""
    masks = (
        (k, v.missing) for k, v in values.items() if v.kind == "text" or v.data.dtype.kind == "f"
    )
    return {name: mask for name, mask in masks if mask.any()}


def complete_rows(masks: Mapping[str, Array]) -> Rows:
    return (
        np.flatnonzero(~functools.reduce(np.logical_or, masks.values())) if masks else slice(None)
    )
