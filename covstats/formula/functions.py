"""Every function that an expression may call, once its constants have been learnt."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.formula import date_functions, factors, lists, operators, text_functions
from covstats.formula.lists import FALSE, constant_numbers, is_set
from covstats.formula.operators import alike, arithmetic, compare
from covstats.formula.values import DAY, Values, parse_numbers


def choose(conditions: list[Array], branches: list[Values]) -> Values:
    """In each row, the first branch whose condition holds; missing where none does."""
    if {branch.kind for branch in branches} == {"text", "number"}:
        branches = [branch.as_text() for branch in branches]
    branches = alike(*branches)
    missing = -1 if branches[0].kind == "text" else np.nan
    data = np.select(conditions, [branch.data for branch in branches], missing)
    return replace(branches[0], data=data, ordered=False)


def coalesce(x: Values, *others: Values) -> Values:
    return choose([~branch.missing for branch in (x, *others)], [x, *others])


def extreme(pick: np.ufunc, skip: np.ufunc, x: Values, *others: Values, na_rm: Values) -> Values:
    operands = alike(x, *others)
    data = [v.data if v.kind == "date" else v.numbers() for v in operands]
    result = functools.reduce(skip if is_set(na_rm) else pick, data)
    return (
        replace(operands[0], data=result)
        if operands[0].kind == "date"
        else Values("number", result)
    )


def number(x: Values) -> Values:
    """Numbers from text. Text that is no number becomes missing."""
    return Values(
        "number", x.per_level(parse_numbers(x.levels)) if x.kind == "text" else x.numbers()
    )


def log(x: Values, base: Values | None = None) -> Values:
    return arithmetic(np.log, x) if base is None else arithmetic(_logarithm, x, base)


def _logarithm(x: Array, base: Array) -> Array:
    """A ratio of logarithms would put log(1000, 10) just under 3."""
    return np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base))


def _round(x: Values, digits: Values = FALSE) -> Values:
    places = int(np.clip(np.nan_to_num(constant_numbers(digits)[0]), -300, 300))
    return arithmetic(functools.partial(_nearest, 10.0**places), x)


def _nearest(scale: float, x: Array) -> Array:
    """R's rule: the nearer of the two candidates as they are stored, or else the even one."""
    size = np.abs(x)
    steps = np.floor(size * scale)
    down, up = steps / scale, np.ceil(size * scale) / scale
    lower = (size - down < up - size) | ((size - down == up - size) & (steps % 2 == 0))
    return np.where(steps < 1e15, np.copysign(np.where(lower, down, up), x), x)


def _unary(operation: Callable[[Array], Array]) -> Callable[[Values], Values]:
    return lambda x: arithmetic(operation, x)


ARITHMETIC: dict[str, Callable[..., Values]] = {
    "+": lambda x, *more: functools.reduce(operators.add, more, x),
    "-": lambda x, *more: (
        functools.reduce(operators.subtract, more, x) if more else arithmetic(np.negative, x)
    ),
    "*": functools.partial(arithmetic, np.multiply),
    "/": functools.partial(arithmetic, np.divide),
    "%%": functools.partial(arithmetic, np.mod),
    "%/%": functools.partial(arithmetic, np.floor_divide),
    "^": operators.power,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    "(": lambda x: x,
    "I": lambda x: x,
    "==": functools.partial(compare, np.equal),
    "!=": functools.partial(compare, np.not_equal),
    "<": functools.partial(compare, np.less),
    "<=": functools.partial(compare, np.less_equal),
    ">": functools.partial(compare, np.greater),
    ">=": functools.partial(compare, np.greater_equal),
    "&": lambda *operands: functools.reduce(operators.both, operands),
    "|": lambda *operands: functools.reduce(operators.either, operands),
    "!": operators.negate,
    "%in%": operators.is_in,
    "not in": lambda x, choices: operators.negate(operators.is_in(x, choices)),
    "c": lists.combine,
    ":": lists.span,
    "seq": lists.seq,
    "abs": _unary(np.abs),
    "ceiling": _unary(np.ceil),
    "cos": _unary(np.cos),
    "exp": _unary(np.exp),
    "floor": _unary(np.floor),
    "log": log,
    "log10": _unary(np.log10),
    "log1p": _unary(np.log1p),
    "log2": _unary(np.log2),
    "plogis": _unary(special.expit),
    "qlogis": _unary(special.logit),
    "pnorm": _unary(special.ndtr),
    "qnorm": _unary(special.ndtri),
    "round": _round,
    "sign": _unary(np.sign),
    "sin": _unary(np.sin),
    "sqrt": _unary(np.sqrt),
    "trunc": _unary(np.trunc),
    "scale": lambda x, center, scale: arithmetic(lambda a, m, s: (a - m) / s, x, center, scale),
    "pmin": lambda x, *more, na_rm=FALSE: extreme(np.minimum, np.fmin, x, *more, na_rm=na_rm),
    "pmax": lambda x, *more, na_rm=FALSE: extreme(np.maximum, np.fmax, x, *more, na_rm=na_rm),
    "between": lambda x, low, high: operators.both(
        compare(np.greater_equal, x, low), compare(np.less_equal, x, high)
    ),
    "is_na": lambda x: Values("logical", x.missing),
    "coalesce": coalesce,
    "number": number,
    "as.logical": lambda x: Values("logical", x.logicals()),
    "as.integer": factors.position,  # `learn` leaves it only around a factor with its levels
    "cut": factors.cut,
    "factor": factors.factor,
    "findInterval": factors.find_interval,
    "interaction": factors.interaction,
    "ordered": factors.ordered,
    "relevel": factors.relevel,
    "strata": factors.strata,
    "as.character": text_functions.as_character,
    "endswith": text_functions.endswith,
    "grepl": text_functions.grepl,
    "nchar": text_functions.nchar,
    "paste": text_functions.paste,
    "paste0": text_functions.paste0,
    "startswith": text_functions.startswith,
    "substr": text_functions.substr,
    "tolower": functools.partial(text_functions.rewritten, str.lower),
    "toupper": functools.partial(text_functions.rewritten, str.upper),
    "trimws": functools.partial(text_functions.rewritten, str.strip),
    "date": date_functions.date,
    "as.Date": date_functions.day,
    "difftime": date_functions.difftime,
    "days": lambda start, end: date_functions.elapsed(start, end, DAY),
    "hours": lambda start, end: date_functions.elapsed(start, end, DAY / 24),
    "years": lambda start, end: date_functions.elapsed(start, end, DAY * 365.25),
    "year": lambda x: date_functions.calendar(x, "year"),
    "month": lambda x: date_functions.calendar(x, "month"),
}
R_SPELLINGS = {
    "is.na": "is_na",
    "as.factor": "factor",
    "as.numeric": "number",
    "as.ordered": "ordered",
    "endsWith": "endswith",
    "startsWith": "startswith",
}
FUNCTIONS |= {spelling: FUNCTIONS[name] for spelling, name in R_SPELLINGS.items()}

# The parameters that take a list, by position and by name.
LIST_PARAMETERS: dict[str, tuple[int | str, ...]] = {
    "%in%": (1,),
    "not in": (1,),
    "cut": (1, 2, "breaks", "labels"),
    "endswith": (1, "suffix"),
    "factor": (1, 2, "levels", "labels"),
    "findInterval": (1, "vec"),
    "ordered": (1, 2, "levels", "labels"),
    "startswith": (1, "prefix"),
}
