"""Lists of constants, such as c(1, 2) and 0:4. Functions receive them as tuples."""

from collections.abc import Callable

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import FormulaError
from covstats.formula.values import Values, constant

MAX_ITEMS = 10_000

Constants = tuple[Values, ...]
TRUE, FALSE = constant(True), constant(False)


def combine(*items: Constants | Values) -> Constants:
    return tuple(v for item in items for v in (item if isinstance(item, tuple) else [item]))


def constant_numbers(items: Constants | Values) -> Array:
    items = combine(items)
    if column := next((item for item in items if item.data.ndim), None):
        raise FormulaError(f"A fixed number is needed in place of {column.name}.")
    return np.array([item.numbers() for item in items], float)


def constant_texts(items: Constants | Values) -> list[str]:
    items = combine(items)
    if bad := next((item for item in items if item.data.ndim or item.missing), None):
        raise FormulaError(f"Quoted text is needed in place of {bad.name}.")
    return [item.as_text().levels[int(item.as_text().data)] for item in items]


def is_set(option: Values) -> bool:
    return bool(constant_numbers(option)[0])


def finite(item: Values) -> float:
    (number,) = constant_numbers(item)
    if not np.isfinite(number):
        raise FormulaError(f"A finite number is needed in place of {item.name}.")
    return float(number)


def elementwise(operation: Callable[..., Values], *operands: Constants | Values) -> Constants:
    """Arithmetic on lists, as in 0:4 / 4."""
    each = [constant_numbers(operand) for operand in operands]
    if len({len(numbers) for numbers in each} - {1}) > 1:
        raise FormulaError("Arithmetic on two lists needs them to be of one length.")
    return _of(operation(*(Values("number", numbers, "the list") for numbers in each)).data)


def span(first: Values, last: Values) -> Constants:
    if first.data.ndim or last.data.ndim:
        raise FormulaError(
            "Only a formula's terms can be joined by ':'. To multiply, write *; to cross "
            "categories, interaction(a, b)."
        )
    return seq(first, last)


def seq(
    from_: Values, to: Values, by: Values | None = None, length_out: Values | None = None
) -> Constants:
    first, last = finite(from_), finite(to)
    if length_out and by:
        raise FormulaError("seq() takes by or length.out, not both.")
    step = finite(by) if by else 1.0 if first <= last else -1.0
    # R's allowance, so that seq(0, 0.3, 0.1) reaches its end.
    count = finite(length_out) if length_out else 1 + (last - first) / (step or np.nan) + 1e-10
    if not 1 <= count < MAX_ITEMS + 1:
        raise FormulaError(
            f"The steps from {first:g} must reach {last:g}, in at most {MAX_ITEMS:,} numbers."
        )
    if length_out:
        return _of(np.linspace(first, last, int(count)))
    return _of(np.clip(first + step * np.arange(int(count)), min(first, last), max(first, last)))


def _of(numbers: Array) -> Constants:
    return tuple(constant(number, f"{number:g}") for number in numbers.tolist())
