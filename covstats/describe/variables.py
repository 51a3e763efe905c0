"""The variables that a description covers, and the rows that have them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort.cohort import Cohort, as_cohort
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError
from covstats.formula import (
    Columns,
    Formula,
    Name,
    Node,
    Values,
    Variable,
    columns_in,
    is_call,
    is_curve,
    parse_formula,
    read_variable,
    sides,
)
from covstats.formula.factors import MAKERS
from covstats.formula.values import LOGICAL_LEVELS, YES_NO
from covstats.prose import in_sentence, listing
from covstats.result import Exclusion

Reader = Callable[[Node, Cohort, bool], tuple[Variable, Values]]

Gap = tuple[str, Array]  # a label, which several variables may share, and the rows that lack it
MOST_LEVELS = 60
MOST_FACTOR_LEVELS = 500  # where factor() says that the values are categories


@dataclass(frozen=True, eq=False)
class Observed:
    """One variable in some rows: numbers, or codes into its levels."""

    name: str
    label: str
    values: Values

    @property
    def data(self) -> Array:
        return self.values.data

    @property
    def levels(self) -> tuple[str, ...]:
        return self.values.levels

    @property
    def numeric(self) -> bool:
        return self.values.kind != "text"

    @property
    def yes_no(self) -> bool:
        return self.levels == LOGICAL_LEVELS

    @property
    def gap(self) -> Gap:
        return self.label, self.values.missing

    def take(self, rows: Array | slice) -> Observed:
        return replace(self, values=replace(self.values, data=self.data[rows]))


@dataclass(frozen=True, eq=False)
class Variables:
    """A formula that only lists variables, with a note of any that its `.` passed over."""

    formula: Formula
    variables: list[Observed]
    notes: list[str]


class Unlistable(DataError):
    """A date, an identifier or free text: refused by name, and passed over by `.`."""


def described(data: Any) -> Cohort:
    """The data as a cohort, which must have rows, with any frequencies written out."""
    cohort = as_cohort(data).repeated()
    if not len(cohort):
        raise DataError("The cohort has no rows to describe. Check its include() and exclude().")
    return cohort


def listed(text: str, cohort: Cohort, apart: Collection[str] = (), strata: bool = False) -> Formula:
    """A formula whose terms are single variables."""
    formula = parse_formula(text, cohort, [*apart, *cohort.study.columns(cohort)])
    special = formula.offsets or formula.cluster or formula.frailty
    if special or (formula.strata and not strata) or any(t[1:] for t in formula.terms):
        raise FormulaError(
            f"Only variables joined by + can be described, not {text[:100]!r}. Put arithmetic "
            "inside I()."
        )
    return formula


def read_variables(
    text: str, cohort: Cohort, apart: Collection[str] = (), read: Reader = read_variable
) -> Variables:
    formula = listed(text, cohort, apart)
    written = set(columns_in(Columns(cohort.columns).resolve(sides(text)[1])))
    variables, skipped = [], []
    for node in formula.variables:
        try:
            variables.append(observe(node, cohort, read=read))
        except Unlistable:
            if not isinstance(node, Name) or node.name in written:
                raise
            skipped.append(node.name)
    if not variables:
        raise FormulaError(f"{text[:100]!r} names no variable that can be described.")
    note = f"Left out as dates, identifiers or free text: {', '.join(skipped)}."
    return Variables(formula, variables, [note] if skipped else [])


def node_of(text: str, cohort: Cohort) -> Node:
    """An option's value: a column's plain name, or an expression."""
    return Columns(cohort.columns).parse(text)


def observe(
    node: Node, cohort: Cohort, categorical: bool = False, read: Reader = read_variable
) -> Observed:
    """A variable as models read it, but with every spelling of yes and no as No and Yes."""
    if columns_in(node) == [cohort.id]:
        raise Unlistable(f"{cohort.id} identifies patients, so it cannot be described.")
    if is_call(node, "Surv") or is_curve(node):
        raise FormulaError(f"{node} belongs in a model. Here, name one of its columns instead.")
    try:
        variable, values = read(node, cohort, categorical)
    except DataError as error:
        if isinstance(node, Name) and cohort.specimen(node, False).kind == "date":
            raise Unlistable(f"{node} holds dates. {_REMEDY}") from error
        raise
    answers = [YES_NO.get(level.strip().lower()) for level in variable.levels]
    turned_round = answers[:1] == [1] and variable.name in cohort.references
    if variable.binary and not values.missing.all():
        values = replace(values, kind="logical").as_text()
    elif answers and None not in answers and not turned_round:
        if values.levels != LOGICAL_LEVELS:
            values = Values("logical", values.logicals(), values.name).as_text()
    elif values.kind == "text" and identifies(values, is_call(node, *MAKERS)):
        raise Unlistable(
            f"{variable.name} has {len(values.levels):,} different values, so it looks like an "
            f"identifier, a measurement or free text, not like categories. {_REMEDY}"
        )
    elif values.kind != "text":
        values = replace(values, data=values.numbers())
    return Observed(variable.name, variable.label, values)


_REMEDY = (
    "Leave it out, make groups of it with cut(), year() or .pool(), or write factor() around it "
    f"to list up to {MOST_FACTOR_LEVELS} levels."
)


def identifies(text: Values, declared: bool = False) -> bool:
    """Whether listing the levels could list patients, or what was written about them."""
    counts = np.bincount(text.data.astype(np.intp) + 1)[1:]
    levels, lone = int((counts > 0).sum()), int((counts == 1).sum())
    if declared:
        return levels > MOST_FACTOR_LEVELS or lone == levels > 10
    all_differ = lone == levels > 0 and len(text.data) > 3
    return levels > MOST_LEVELS or all_differ or lone > max(10, 0.7 * levels)


def gaps(column: str, cohort: Cohort) -> Array:
    """Where a column is empty, even if a fault keeps it from any other use."""
    return cohort.unchecked(column).isna().to_numpy()


def rows_with(cohort: Cohort, *missing: Gap) -> tuple[Array | slice, list[Exclusion]]:
    """The rows that have any weight, and every variable."""
    if (weights := cohort.weights()) is not None:
        missing += (("weight (or weight of zero)", ~(weights > 0)),)
    lacking = [(label, mask) for label, mask in missing if mask.any()]
    if not lacking:
        return slice(None), []
    labels, masks = zip(*lacking, strict=True)
    lost = functools.reduce(np.logical_or, masks)
    names = listing(map(in_sentence, dict.fromkeys(labels)), "or")
    if lost.all():
        raise DataError(f"Every row lacks {names}.")
    return np.flatnonzero(~lost), cohort.losing({f"Missing {names}": lost})
