"""Arithmetic, comparison and logic. Missing in gives missing out, unless logic decides."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import DataError, examples
from covstats.formula import date_functions
from covstats.formula.values import DAY, Values, alphabetical


def arithmetic(operation: Callable[..., Array], *operands: Values) -> Values:
    """Apply a NumPy function, refusing results such as log(0), which would pass for missing."""
    numbers = [operand.numbers() for operand in operands]
    with np.errstate(all="ignore"):
        result = np.asarray(operation(*numbers))
    if np.isfinite(result).all():
        return Values("number", result)
    undefined = ~np.isfinite(result) & functools.reduce(np.logical_and, map(np.isfinite, numbers))
    if undefined.any():
        causes = [
            f"{operand.name} is {examples(np.unique(np.broadcast_to(x, result.shape)[undefined]))}"
            for operand, x in zip(operands, numbers, strict=True)
            if x.ndim or not result.ndim
        ]
        raise DataError(
            f"The result is infinite or undefined in {undefined.sum():,} rows, where "
            f"{' and '.join(causes)}. Exclude those rows, or declare the values missing."
        )
    return Values("number", result)


def add(a: Values, b: Values) -> Values:
    if b.kind == "date":
        a, b = b, a
    return date_functions.shifted(a, b.numbers()) if a.kind == "date" else arithmetic(np.add, a, b)


def subtract(a: Values, b: Values) -> Values:
    if a.kind == "date" and b.kind == "number":
        return date_functions.shifted(a, -b.numbers())
    if "date" in (a.kind, b.kind):
        return date_functions.elapsed(b, a, DAY)
    return arithmetic(np.subtract, a, b)


def power(a: Values, b: Values) -> Values:
    # NumPy has NaN ** 0 and 1 ** NaN equal to 1.
    return arithmetic(np.power, a, b).only(~(a.missing | b.missing))


def compare(test: Callable[..., Array], a: Values, b: Values) -> Values:
    if test not in (np.equal, np.not_equal) and {a.kind, b.kind} <= {"text", "number"}:
        left, right = _ranks(a, b)
    else:
        a, b = alike(a, b)
        left, right = a.data, b.data
    return Values("logical", np.where(a.missing | b.missing, np.nan, test(left, right)))


def is_in(x: Values, choices: tuple[Values, ...] | Values) -> Values:
    x, *options = alike(x, *(choices if isinstance(choices, tuple) else (choices,)))
    if any(option.data.ndim for option in options):
        raise DataError(f"%in% takes a list of constants, as in {x.name} %in% c(1, 2).")
    found = np.isin(x.data, [option.data for option in options])
    return Values("logical", np.where(x.missing, np.nan, found))


def negate(x: Values) -> Values:
    return Values("logical", 1 - x.logicals())


def both(a: Values, b: Values) -> Values:
    left, right = a.logicals(), b.logicals()
    return Values("logical", np.where((left == 0) | (right == 0), 0.0, left * right))


def either(a: Values, b: Values) -> Values:
    return negate(both(negate(a), negate(b)))


def alike(*operands: Values) -> list[Values]:
    """The operands as one kind, text under one list of levels, so that their data can be mixed."""
    typed = [v for v in operands if v.kind != "number" or not v.missing.all()]  # NA suits any kind
    kinds = {v.kind for v in typed}
    if "date" in kinds:
        return date_functions.on_one_clock(*operands)
    if kinds and kinds <= {"logical", "text"} and "logical" in kinds:
        return [Values("logical", v.logicals(), v.name) for v in operands]
    if "text" not in kinds or ("number" in kinds and not _names_levels(typed)):
        return [Values("number", v.numbers(), v.name) for v in operands]
    texts = [v.as_text() for v in operands]
    if column := next((v for v in texts if v.data.ndim and v.declared), None):
        texts = [
            v if v.data.ndim else replace(v, levels=tuple(map(column.spelling, v.levels)))
            for v in texts
        ]
    declared = [level for v in texts if v.declared for level in v.levels]
    others = alphabetical([level for v in texts if not v.declared for level in v.levels])
    levels = list(dict.fromkeys(declared + others))
    return [replace(v.recoded(levels), declared=bool(declared)) for v in texts]


def _names_levels(operands: list[Values]) -> bool:
    """Whether the numbers are constants that spell levels, as 1 does among "1", "2a" and "2b"."""
    levels = {level for v in operands if v.declared for level in v.levels}
    numbers = [v for v in operands if v.kind != "text"]
    return all(not v.data.ndim and v.as_text().levels[0] in levels for v in numbers)


def _ranks(a: Values, b: Values) -> tuple[Array, Array]:
    """What `<` compares: text only as ordered levels, dates or numbers, never by its spelling."""
    order = next((v.levels for v in (a, b) if v.ordered), None)
    if order and a.kind == b.kind:
        for v in (a, b):
            unknown = np.array([level not in order for level in v.levels])
            v.refuse_levels(unknown, f"is not among the levels {examples(order)}")
        return a.recoded(order).data, b.recoded(order).data
    starts = [level for v in (a, b) for level in v.levels[:1]]
    if starts and all(level[:4].isdecimal() and level[4:5] == "-" for level in starts):
        a, b = date_functions.on_one_clock(a, b)
        return a.data, b.data
    return a.numbers(), b.numbers()
