"""Evaluating an expression on a cohort."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.engine.tally import Numbers
from covstats.errors import DataError, FormulaError, suggestion
from covstats.formula.functions import (
    FUNCTIONS,
    LIST_PARAMETERS,
    R_SPELLINGS,
    choose,
    constant_numbers,
)
from covstats.formula.syntax import TRUE, Call, Constant, Name, Node, columns_in
from covstats.formula.values import Values, constant, from_pandas
from covstats.partitions import Partitions

Lookup = Callable[[str], Values]

_CONDITIONALS = ("ifelse", "if_else", "case_when")
_MISPLACED = {
    ":": "Only a formula's terms can be joined by ':'. To multiply, write *.",
    "~": "'~' belongs once in a formula, between the outcome and the predictors.",
    "Surv": "Surv() belongs on the left of '~', in a survival model.",
    **{
        name: f"{name}() must be a term of a formula, added with +."
        for name in ("strata", "offset", "rcs", "ns", "bs", "poly")
    },
}


class Source(Protocol):
    """What formulas need of a cohort."""

    @property
    def columns(self) -> Sequence[str]: ...
    @property
    def id(self) -> str | None: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def references(self) -> Mapping[str, str]: ...
    @property
    def fixed_levels(self) -> Mapping[str, tuple[str, ...]]: ...
    @property
    def functions(self) -> Mapping[str, Callable[..., Any]]: ...
    def column(self, name: str) -> pd.Series: ...
    def parts(self, columns: Collection[str]) -> Partitions[Any]: ...
    def __len__(self) -> int: ...


def evaluate(node: Node, source: Source) -> Values:
    """One value for each row, from an expression that `learn` has returned."""
    values = _one(node, _lookup(source))
    if values.data.ndim:
        return values
    return replace(values, data=np.full(len(source), values.data))


def at_values(node: Node, column: Array) -> Array:
    """A learnt expression of one column, where that column has these values."""
    return _one(node, lambda name: Values("number", column, name)).numbers()


def fixed(node: Node) -> Array:
    """The numbers of an expression in which no column may appear."""
    return constant_numbers(_evaluate(node, lambda name: Values("number", np.empty(0), name)))


def whole(node: Node, what: str, least: int, most: int) -> int:
    numbers = fixed(node)
    if len(numbers) != 1 or not least <= numbers[0] <= most or numbers[0] % 1:
        raise FormulaError(f"{what} is a whole number from {least} to {most:,}, unlike {node}.")
    return int(numbers[0])


def flag(node: Node) -> bool:
    if not (isinstance(node, Constant) and node.value in (True, False)):
        raise FormulaError(f"TRUE or FALSE is needed in place of {node}.")
    return bool(node.value)


def observed(x: Node, source: Source) -> Numbers:
    def of(part: Source) -> Array:
        numbers = np.atleast_1d(_one(x, _lookup(part)).numbers())
        return numbers[~np.isnan(numbers)]

    return Numbers(source.parts(columns_in(x)).map(of), str(x))


def _lookup(source: Source) -> Lookup:
    return functools.cache(lambda name: from_pandas(source.column(name), str(Name(name))))


def _one(node: Node, lookup: Lookup) -> Values:
    values = _evaluate(node, lookup)
    if isinstance(values, tuple):
        raise FormulaError(f"A column or a single value is needed in place of the list {node}.")
    return values


def _evaluate(node: Node, lookup: Lookup) -> Values | tuple[Values, ...]:
    if isinstance(node, Name):
        return lookup(node.name)
    if isinstance(node, Constant):
        return constant(node.value, str(node))
    if node.own:
        result = _call_own(node, node.own, lookup)
    elif node.function in _CONDITIONALS:
        result = _conditional(node, lookup)
    else:
        result = _call(node, lookup)
    return result if isinstance(result, tuple) else replace(result, name=str(node))


def _call(node: Call, lookup: Lookup) -> Any:
    if node.function not in FUNCTIONS:
        known = [name for name in (*FUNCTIONS, *_CONDITIONALS) if name[0].isalpha()]
        raise FormulaError(
            _MISPLACED.get(node.function)
            or f"There is no function {node.function}(). {suggestion(node.function, known)} "
            "Python code is never run; pass your own functions with cohort.define()."
        )
    takes_list = LIST_PARAMETERS.get(R_SPELLINGS.get(node.function, node.function), ())

    def argument(parameter: int | str, child: Node) -> Any:
        may_be_list = parameter in takes_list or node.function in ("c", "(")
        return _evaluate(child, lookup) if may_be_list else _one(child, lookup)

    args = [argument(i, child) for i, child in enumerate(node.args)]
    keywords = {python_name(key): argument(key, child) for key, child in node.keywords}
    function = FUNCTIONS[node.function]
    if node.function[0].isalpha() or keywords:
        check_arguments(node, function, args, keywords)
    return function(*args, **keywords)


def _conditional(node: Call, lookup: Lookup) -> Values:
    """Each branch sees only its own rows, so ifelse(x > 0, log(x), 0) never meets log(0)."""
    if (
        node.keywords
        or len(node.args) < 2
        or (node.function != "case_when" and len(node.args) != 3)
    ):
        raise FormulaError(
            f"Cannot use {node}. Write ifelse(condition, yes, no), or "
            "case_when(condition, value, condition, value, ..., otherwise)."
        )
    args = node.args
    if len(args) % 2:
        args = (*args[:-1], TRUE, args[-1])
    undecided, chosen, branches = np.array(True), [], []
    for condition, branch in zip(args[::2], args[1::2], strict=True):
        holds = _one(condition, _within(lookup, undecided)).logicals()
        chosen.append(undecided & (holds == 1))
        branches.append(_one(branch, _within(lookup, chosen[-1])))
        undecided = undecided & (holds == 0)
    return choose(chosen, branches)


def _within(lookup: Lookup, rows: Array) -> Lookup:
    return lambda name: lookup(name).only(rows)


def _call_own(node: Call, function: Callable[..., Any], lookup: Lookup) -> Values:
    def to_python(child: Node) -> Any:
        values = _one(child, lookup)
        column = pd.Series(replace(values, data=np.atleast_1d(values.data)).to_pandas())
        return column if values.data.ndim else column.iloc[0]

    args = [to_python(child) for child in node.args]
    keywords = {key: to_python(child) for key, child in node.keywords}
    result = pd.Series(function(*args, **keywords))
    rows = {len(arg) for arg in (*args, *keywords.values()) if isinstance(arg, pd.Series)}
    if rows != {len(result)} or not result.index.equals(pd.RangeIndex(len(result))):
        raise DataError(f"{node} must take a column and return one value for each row, in order.")
    return from_pandas(result, str(node))


def python_name(keyword: str) -> str:
    return keyword.replace(".", "_").lower()


def check_arguments(
    node: Call, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        hint = f" To compare columns, use p{node.function}()." * (node.function in ("min", "max"))
        raise FormulaError(f"Cannot use {node}: {error}.{hint}") from None
