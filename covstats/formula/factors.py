"""Functions that make categories."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError, examples
from covstats.formula.lists import (
    FALSE,
    TRUE,
    Constants,
    constant_numbers,
    constant_texts,
    finite,
    is_set,
)
from covstats.formula.text_functions import as_character, combinations
from covstats.formula.values import Values, constant, level_name, with_levels

# The functions whose result is a factor in R.
MAKERS = ("factor", "as.factor", "ordered", "as.ordered", "relevel", "interaction", "strata", "cut")

_DOT = constant(".")


def factor(
    x: Values,
    levels: Constants | None = None,
    labels: Constants | None = None,
    *,
    ordered: Values = FALSE,
) -> Values:
    text = replace(x.as_text(), declared=True, ordered=x.ordered or is_set(ordered))
    if levels is None:
        if labels is not None:
            raise FormulaError("Give the levels with the labels: factor(x, c(1, 2), c('a', 'b')).")
        return text
    names = [text.spelling(name) for name in constant_texts(levels)]
    unlisted = np.array([level not in names for level in text.levels], bool)
    text.refuse_levels(unlisted, f"is not among the levels {examples(names)}")
    return _labelled(text.recoded(list(dict.fromkeys(names))), labels)


def ordered(x: Values, levels: Constants | None = None, labels: Constants | None = None) -> Values:
    return factor(x, levels, labels, ordered=TRUE)


def relevel(x: Values, ref: Values) -> Values:
    """`ref` comes first even where no row has it, so that any rows agree on the order."""
    text = replace(x.as_text(), declared=True, ordered=False)
    first = text.spelling(*constant_texts(ref))
    return text.recoded(list(dict.fromkeys([first, *text.levels])))


def interaction(x: Values, *more: Values, sep: Values = _DOT, drop: Values = FALSE) -> Values:
    """The first factor changes fastest. Combinations that no row has are always dropped."""
    codes, found = combinations([as_character(each) for each in (x, *more)][::-1])
    (mark,) = constant_texts(sep)
    return with_levels(codes, tuple(mark.join(parts[::-1]) for parts in found), "", declared=True)


def strata(x: Values, *more: Values, shortlabel: Values = FALSE) -> Values:
    """The groups of `x:strata(g)`, under the names that R gives them."""
    codes, found = combinations([as_character(each) for each in (x, *more)])
    prefixes = ["" if is_set(shortlabel) else f"{each.name}=" for each in (x, *more)]
    levels = tuple(", ".join(map(str.__add__, prefixes, parts)) for parts in found)
    return with_levels(codes, levels, "", declared=True)


def cut(
    x: Values,
    breaks: Constants,
    labels: Constants | Values | None = None,
    right: Values = TRUE,
    include_lowest: Values = FALSE,
    *,
    dig_lab: Values | None = None,
    ordered_result: Values = FALSE,
) -> Values:
    edges, numbers = constant_numbers(breaks), x.numbers()
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise FormulaError(f"cut needs rising edges, as in c(0, 40, Inf), not {examples(edges)}.")
    closed_right, names = is_set(right), _edge_names(edges, dig_lab)
    levels = [f"({a},{b}]" if closed_right else f"[{a},{b})" for a, b in itertools.pairwise(names)]
    codes = np.searchsorted(edges, numbers, "left" if closed_right else "right") - 1
    on_open_edge = numbers == edges[0 if closed_right else -1]
    if is_set(include_lowest):
        end = 0 if closed_right else len(levels) - 1
        codes = np.where(on_open_edge, end, codes)
        levels[end] = f"[{levels[end][1:-1]}]"
    outside = ((codes < 0) | (codes >= len(levels))) & ~x.missing
    if outside.any():
        remedy = "Widen the edges (-Inf and Inf are allowed)"
        if on_open_edge[outside].all():
            remedy = "Add include.lowest = TRUE"
        raise DataError(
            f"{x.name} is {examples(np.unique(numbers[outside]))} in {outside.sum():,} rows, "
            f"outside every bin from {levels[0]} to {levels[-1]}. {remedy}, or exclude those "
            "rows first."
        )
    if isinstance(labels, Values) and labels.kind == "logical" and not is_set(labels):
        return Values("number", np.where(x.missing, np.nan, codes + 1))
    codes = np.where(x.missing, -1, codes)
    return _labelled(Values("text", codes, "", tuple(levels), declared=True, ordered=True), labels)


def find_interval(x: Values, vec: Constants) -> Values:
    """How many of the edges each number has reached."""
    edges, numbers = constant_numbers(vec), x.numbers()
    if np.isnan(edges).any() or (edges[1:] < edges[:-1]).any():
        raise FormulaError(f"findInterval needs rising edges, not {examples(edges)}.")
    return Values("number", np.where(x.missing, np.nan, edges.searchsorted(numbers, "right")))


def position(x: Values) -> Values:
    """Each row's level, counted from 1."""
    text = x.as_text()
    return Values("number", text.per_level(np.arange(1.0, len(text.levels) + 1)))


def _edge_names(edges: Array, digits: Values | None) -> Sequence[str]:
    """In full, or as R: to the fewest digits, from `digits` on, that tell the edges apart."""
    names = [level_name(edge) for edge in edges]
    for count in range(max(int(finite(digits)), 1), 15) if digits else ():
        if len(short := dict.fromkeys(f"{edge + 0.0:.{count}g}" for edge in edges)) == len(edges):
            names = list(short)
            break
    return [name.replace("inf", "Inf") for name in names]


def _labelled(x: Values, labels: Constants | Values | None) -> Values:
    if labels is None:
        return x
    names = constant_texts(labels)
    if len(names) != len(x.levels):
        raise FormulaError(f"{len(x.levels)} labels are needed, not {len(names)}.")
    return replace(x, levels=tuple(names)).recoded(list(dict.fromkeys(names)))
