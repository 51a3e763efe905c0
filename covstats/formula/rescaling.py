"""Undoing an expression such as log(urea + 1), so that tables can speak of urea itself."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.formula.expression import at_values, fixed
from covstats.formula.syntax import Call, Name, Node, columns_in

# By function and the place of the column among its arguments: the column, from the result and
# the other arguments.
_INVERSES: dict[tuple[str, int], Callable[..., Array]] = {
    ("(", 0): lambda y: y,
    ("I", 0): lambda y: y,
    ("log", 0): lambda y, *base: base[0] ** y if base else np.exp(y),
    ("log2", 0): np.exp2,
    ("log10", 0): lambda y: 10**y,
    ("log1p", 0): np.expm1,
    ("exp", 0): np.log,
    ("sqrt", 0): np.square,
    ("qlogis", 0): expit,
    ("plogis", 0): logit,
    ("scale", 0): lambda y, centre, scale: y * scale + centre,
    ("+", 0): lambda y, *others: y - sum(others),
    ("+", 1): lambda y, *others: y - sum(others),
    ("-", 0): lambda y, *others: y + sum(others) if others else -y,
    ("-", 1): lambda y, first, *others: first - sum(others) - y,
    ("*", 0): np.divide,
    ("*", 1): np.divide,
    ("/", 0): np.multiply,
    ("/", 1): lambda y, numerator: numerator / y,
    ("^", 0): lambda y, power: y ** (1 / power) if power % 2 else y * np.nan,
}


def rounded(values: Array) -> Array:
    """To three digits of their range, in rising order and each once."""
    return np.unique(values.round(_places(np.ptp(values) or 1)))


def on_own_scale(node: Node, values: Array) -> tuple[Array, Array] | None:
    """Round values of a column at which a monotone expression of it is nearly `values`, and what
    the expression is there. None for any other expression, or for the column as it is."""
    if isinstance(node, Name):
        return None
    with np.errstate(all="ignore"):
        own = _undone(node, values)
    if own is None or not np.isfinite(own).all():
        return None
    spread = np.ptp(own) or 1
    # A skewed column's lower quartile may be tiny beside its range, and keeps two digits.
    sizes = np.where(np.abs(own) > 1e-9 * spread, np.minimum(10 * np.abs(own), spread), spread)
    own = np.unique([round(x, _places(size)) + 0.0 for x, size in zip(own, sizes, strict=True)])
    try:
        return own, at_values(node, own)
    except DataError:  # rounded to where the expression is undefined
        return None


def _places(size: float) -> int:
    return min(2 - int(np.log10(size) // 1), 15)


def _undone(node: Node, values: Array) -> Array | None:
    while isinstance(node, Call):
        varying = [k for k, child in enumerate(node.children) if columns_in(child)]
        if node.own or len(varying) != 1 or (node.function, varying[0]) not in _INVERSES:
            return None
        others = [fixed(child)[0] for child in node.children if not columns_in(child)]
        values = _INVERSES[node.function, varying[0]](values, *others)
        node = node.children[varying[0]]
    return values
