"""The design: which columns a formula gives, as plain data that prediction replays."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from covstats.engine.blocks import Array
from covstats.formula.random_terms import RandomTerm
from covstats.formula.terms import term_name
from covstats.formula.values import Values
from covstats.formula.variable import Rows, Variable

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class DesignTerm:
    variables: tuple[Variable, ...]
    every_level: tuple[bool, ...]  # for each factor: no level is left out as the reference

    @functools.cached_property
    def name(self) -> str:
        return term_name([variable.name for variable in self.variables])

    @property
    def label(self) -> str:
        return " × ".join(variable.label for variable in self.variables)

    @functools.cached_property
    def parts(self) -> list[list[str]]:
        return [
            v.column_levels(every)
            for v, every in zip(self.variables, self.every_level, strict=True)
        ]

    @functools.cached_property
    def width(self) -> int:
        return math.prod(map(len, self.parts))

    @property
    def cells(self) -> int:
        """The combinations of its factors' levels that have columns. A row lies in one at most."""
        pairs = zip(self.variables, self.parts, strict=True)
        return math.prod(len(part) for v, part in pairs if v.levels and not v.polynomial)

    def levels(self) -> list[tuple[str, ...]]:
        """For each column, the level of each variable. The first variable changes fastest."""
        return [levels[::-1] for levels in itertools.product(*self.parts[::-1])]

    def fill(self, target: Array, values: Mapping[str, Values], rows: Rows) -> None:
        blocks = [
            variable.design_columns(values[variable.name], rows, every)
            for variable, every in zip(self.variables, self.every_level, strict=True)
        ]
        for column, factors in zip(target.T, itertools.product(*blocks[::-1]), strict=True):
            column[:] = factors[0] if factors else 1  # the intercept is a term of no variables
            for other in factors[1:]:
                column *= other.astype(column.dtype, copy=False)

    def coded(self, values: Mapping[str, Values], rows: Rows, n: int) -> Any:
        """The same columns as a sparse matrix, which holds only those of each row's own cell."""
        columns, entries, stride = np.zeros((n, 1), np.int32), np.ones((n, 1)), 1
        present = np.ones(n, bool)
        for variable, part, every in zip(self.variables, self.parts, self.every_level, strict=True):
            if variable.levels and not variable.polynomial:
                codes = values[variable.name].data[rows].astype(np.int32)
                codes -= len(variable.levels) - len(part)  # the reference may have no column
                present &= codes >= 0
                columns += stride * codes[:, None]
            else:
                numbers = variable.design_columns(values[variable.name], rows, every)
                columns = np.hstack([columns + stride * k for k in range(len(part))])
                entries = np.hstack([entries * number[:, None] for number in numbers])
            stride *= len(part)
        starts = np.append(0, np.cumsum(present * columns.shape[1]))
        found = entries[present].ravel(), columns[present].ravel(), starts
        return sparse.csr_array(found, (n, self.width))


@dataclass(frozen=True)
class DesignColumn:
    name: str  # R's name for the coefficient
    term: str
    level: str


@dataclass(frozen=True)
class Design:
    terms: tuple[DesignTerm, ...]
    intercept: bool
    strata: tuple[Variable, ...] = ()
    offsets: tuple[Variable, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    gaps: tuple[str, ...] = ()  # the variables that a row may lack, whose columns are then NaN

    @functools.cached_property
    def varying(self) -> tuple[tuple[RandomTerm, Design], ...]:
        """Each random term with the design of its columns. A slope goes when its term does."""
        variables, found = {term.name: term.variables for term in self.terms}, []
        for term in self.random:
            slopes = [variables[name] for name in term.slopes if name in variables]
            constant = any(one.intercept for one in self.random if one.groups == term.groups)
            found.append((term, Design(code_terms(slopes, constant), term.intercept)))
        return tuple(pair for pair in found if pair[1].width)

    @functools.cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The predictors, each once."""
        return tuple({v.name: v for term in self.terms for v in term.variables}.values())

    @functools.cached_property
    def columns(self) -> tuple[DesignColumn, ...]:
        columns = [DesignColumn(INTERCEPT, INTERCEPT, "")] if self.intercept else []
        for term in self.terms:
            for levels in term.levels():
                names = [v.name + level for v, level in zip(term.variables, levels, strict=True)]
                columns.append(
                    DesignColumn(term_name(names), term.name, ":".join(filter(None, levels)))
                )
        return tuple(columns)

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        """The columns of each term."""
        edges = itertools.accumulate(
            (term.width for term in self.terms), initial=int(self.intercept)
        )
        return {
            t.name: slice(*span)
            for t, span in zip(self.terms, itertools.pairwise(edges), strict=True)
        }

    @functools.cached_property
    def width(self) -> int:
        return self.intercept + sum(term.width for term in self.terms)


def code_terms(terms: Sequence[Sequence[Variable]], has_constant: bool) -> tuple[DesignTerm, ...]:
    """R's rule: a factor loses its reference level if the rest of its term came earlier.

    `has_constant` is true where an intercept or a baseline hazard stands for the reference.
    """
    earlier: set[frozenset[str]] = {frozenset()}
    # Strata have their own baselines, which stand for their main effects.
    earlier |= {frozenset([v.name]) for term in terms for v in term if v.is_stratum}
    coded = []
    for variables in terms:
        names = frozenset(variable.name for variable in variables)
        every_level = []
        for variable in variables:
            rest = names - {variable.name}
            every = (
                bool(variable.levels) and rest not in earlier and not any(rest < e for e in earlier)
            )
            if variable.levels and not every and not has_constant:
                every = has_constant = True
            # A lone level keeps its column, so that it is named as a constant.
            every_level.append(every or len(variable.levels) == 1)
        earlier.add(names)
        coded.append(DesignTerm(tuple(variables), tuple(every_level)))
    return tuple(coded)
