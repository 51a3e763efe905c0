"""Evaluating an expression on a cohort."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.engine.tally import Numbers
from covstats.errors import DataError, FormulaError
from covstats.formula.advice import instead_of
from covstats.formula.functions import (
    ARITHMETIC,
    FUNCTIONS,
    LIST_PARAMETERS,
    R_SPELLINGS,
    choose,
)
from covstats.formula.lists import constant_numbers, elementwise, finite
from covstats.formula.names import Columns
from covstats.formula.syntax import TRUE, Call, Constant, Name, Node, columns_in
from covstats.formula.values import Values, constant, from_pandas
from covstats.partitions import Partitions

Lookup = Callable[[str], Values]

_CONDITIONALS = ("ifelse", "if_else", "case_when")
_LEARNT = ("mean", "median", "min", "max", "sd", "IQR", "range", "quantile", "ntile", "poly")


class Resampling(Protocol):
    @property
    def resampled(self) -> bool: ...


class Source(Protocol):
    """What formulas need of a cohort."""

    @property
    def columns(self) -> Sequence[str]: ...
    @property
    def id(self) -> str | None: ...
    @property
    def partitioned(self) -> bool: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def references(self) -> Mapping[str, str]: ...
    @property
    def fixed_levels(self) -> Mapping[str, tuple[str, ...]]: ...
    @property
    def functions(self) -> Mapping[str, Callable[..., Any]]: ...
    @property
    def study(self) -> Resampling: ...
    @property
    def definitions(self) -> Sequence[tuple[str, Node]]: ...
    def observations(
        self, columns: Collection[str], among: Array | slice = ...
    ) -> Array | slice: ...
    @property
    def has_repeats(self) -> bool: ...
    def patient_parts(self, columns: Collection[str]) -> Partitions[Any]: ...
    def specimen(self, node: Node) -> Values: ...
    def column(self, name: str) -> pd.Series: ...
    def column_values(self, name: str) -> Values: ...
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
    return constant_numbers(_evaluate(node, _no_column))


def single(node: Node) -> float:
    return finite(_one(node, _no_column))


def whole(node: Node, what: str, least: int, most: int) -> int:
    number = single(node)
    if not least <= number <= most or number % 1:
        raise FormulaError(f"{what} is a whole number from {least} to {most:,}, unlike {node}.")
    return int(number)


def flag(node: Node) -> bool:
    if not (isinstance(node, Constant) and node.value in (True, False)):
        raise FormulaError(f"TRUE or FALSE is needed in place of {node}.")
    return bool(node.value)


def observed(x: Node, source: Source) -> Numbers:
    def read(part: Source) -> tuple[Array, slice]:
        return np.atleast_1d(_one(x, _lookup(part)).numbers()), slice(None)

    return observations_of(source, columns_in(x), read, x)


def observations_of(
    source: Source, needs: Sequence[str], read: Callable[[Any], tuple[Array, Any]], x: Node
) -> Numbers:
    """The numbers to learn from. Of a partition, `read` gives those of `x` and the rows to use."""
    columns, parts = columns_in(x), source.patient_parts(needs)

    def of(part: Source) -> Array:
        numbers, among = read(part)
        numbers = numbers[part.observations(columns, among)]
        return numbers[~np.isnan(numbers)]

    def changes(part: Any) -> bool:
        """Whether a patient has several observations."""
        patients, rows = part.repeating_patients, part.observations(columns, read(part)[1])
        return patients is not None and pd.Index(patients[rows]).has_duplicates

    if source.partitioned and source.has_repeats and parts.total(changes):
        parts = source.parts(needs)  # these know no patients, so that every row counts
    return Numbers(parts.map(of), str(x))


def _no_column(name: str) -> Values:
    return Values("number", np.empty(0), name)


def _lookup(source: Source) -> Lookup:
    def values_of(name: str) -> Values:
        try:
            return source.column_values(name)
        except FormulaError:  # new rows may spell it in another letter case
            values = source.column_values(Columns(source.columns).find(name))
            return replace(values, name=str(Name(name)))

    return values_of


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
        raise FormulaError(instead_of(node, [*FUNCTIONS, *_CONDITIONALS, *_LEARNT]))
    takes_list = LIST_PARAMETERS.get(R_SPELLINGS.get(node.function, node.function), ())
    on_lists = node.function in ARITHMETIC and not columns_in(node)

    def argument(parameter: int | str, child: Node) -> Any:
        may_be_list = parameter in takes_list or node.function in ("c", "(") or on_lists
        return _evaluate(child, lookup) if may_be_list else _one(child, lookup)

    args = [argument(i, child) for i, child in enumerate(node.args)]
    keywords = {python_name(key): argument(key, child) for key, child in node.keywords}
    function = FUNCTIONS[node.function]
    if on_lists and any(isinstance(arg, tuple) for arg in args):
        return elementwise(function, *args)
    if node.function[0].isalpha() or keywords:
        check_arguments(node, function, args, keywords)
    return function(*args, **keywords)


def _conditional(node: Call, lookup: Lookup) -> Values:
    """Each branch sees only its own rows, so ifelse(x > 0, log(x), 0) never meets log(0)."""
    args, (key, default) = node.args, next(iter(node.keywords), ("", None))
    pairs = [arg.args for arg in args if isinstance(arg, Call) and arg.function == "~"]
    if [len(pair) for pair in pairs] == [2] * len(args):
        args = tuple(side for pair in pairs for side in pair)
    if default and len(node.keywords) == 1 and key == ".default" and not len(args) % 2:
        args += (default,)
    elif node.keywords:
        args = ()
    if len(args) < 2 or (node.function != "case_when" and len(args) != 3):
        raise FormulaError(
            f"Cannot use {node}. Write ifelse(condition, yes, no), or "
            "case_when(condition ~ value, condition ~ value, ..., TRUE ~ otherwise)."
        )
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
    return {"from": "from_", "length": "length_out"}.get(keyword, keyword.replace(".", "_").lower())


def check_arguments(
    node: Call, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        is_extreme = node.function in ("min", "max")
        hint = f" To compare columns, use p{node.function}()." if is_extreme else ""
        raise FormulaError(f"Cannot use {node}: {error}.{hint}") from None
