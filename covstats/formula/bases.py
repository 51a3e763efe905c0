"""The calls that make curves: how each learns its constants, and the curve that those give."""

import functools
from collections.abc import Callable

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.tally import Numbers
from covstats.errors import DataError, FormulaError, examples
from covstats.formula import splines
from covstats.formula.basis_functions import (
    BSpline,
    Curve,
    NaturalSpline,
    Polynomial,
    RawPolynomial,
    RestrictedCubic,
)
from covstats.formula.expression import Source, fixed, flag, observed, whole
from covstats.formula.syntax import FALSE, Call, Constant, Node, listed

MAX_DEGREE = 10

_ONE, _THREE, _FIVE = Constant(1.0), Constant(3.0), Constant(5.0)


def is_curve(node: Node) -> bool:
    return isinstance(node, Call) and node.function in LEARNERS and not node.own


def inner_of(node: Node) -> Node:
    """The number under a curve; any other expression as it is."""
    if isinstance(node, Call) and is_curve(node) and node.children:
        return dict(node.keywords).get("x") or node.children[0]
    return node


def curve_of(learnt: Node) -> Curve | None:
    if not (isinstance(learnt, Call) and is_curve(learnt)):
        return None
    if learnt.function == "rcs":
        return RestrictedCubic(fixed(learnt.args[1]))
    given = {key: fixed(value) for key, value in learnt.keywords}
    if learnt.function == "ns":
        return NaturalSpline(given["knots"], given["Boundary.knots"])
    if learnt.function == "bs":
        return BSpline(given["knots"], given["Boundary.knots"], int(given["degree"][0]))
    if "raw" in given:
        return RawPolynomial(int(given["degree"][0]))
    return Polynomial(given["centres"], given["norms"])


def _rcs(source: Source, x: Node, knots: Node = _FIVE, *, parms: Node | None = None) -> Node:
    knots = parms or knots
    given = np.unique(fixed(knots))
    count = given[0] if len(given) == 1 else len(given)
    if count not in range(3, splines.MAX_KNOTS + 1) or not np.isfinite(given).all():
        raise FormulaError(
            f"A spline has 3 to {splines.MAX_KNOTS} knots, unlike rcs({x}, {knots})."
        )
    if len(given) == 1:
        given = splines.place_knots(observed(x, source).tally(), int(count), str(x))
    return Call("rcs", (x, listed(given)))


def _ns(
    source: Source,
    x: Node,
    df: Node = _ONE,
    knots: Node | None = None,
    intercept: Node = FALSE,
    boundary_knots: Node | None = None,
) -> Node:
    _refuse_intercept(intercept)
    count = whole(df, "df", 1, splines.MAX_KNOTS - 1) - 1
    return Call("ns", (x,), _knots(observed(x, source), count, knots, boundary_knots, 3))


def _bs(
    source: Source,
    x: Node,
    df: Node | None = None,
    knots: Node | None = None,
    degree: Node = _THREE,
    intercept: Node = FALSE,
    boundary_knots: Node | None = None,
) -> Node:
    _refuse_intercept(intercept)
    power = whole(degree, "degree", 1, MAX_DEGREE)
    count = whole(df or degree, "df", power, power + splines.MAX_KNOTS - 2) - power
    placed = _knots(observed(x, source), count, knots, boundary_knots, power)
    return Call("bs", (x,), (*placed, ("degree", Constant(float(power)))))


def _refuse_intercept(intercept: Node) -> None:
    if flag(intercept):
        raise FormulaError("Leave out intercept = TRUE: the model's own constant gives that curve.")


def _knots(
    x: Numbers, count: int, knots: Node | None, boundary: Node | None, degree: int
) -> tuple[tuple[str, Node], ...]:
    ends = np.sort(fixed(boundary)) if boundary else np.array([x.min(), x.max()])
    if boundary and not (len(ends) == 2 and np.isfinite(ends).all() and ends[0] < ends[1]):
        raise FormulaError(f"Boundary.knots are two different numbers, unlike {boundary}.")
    inner = np.sort(fixed(knots)) if knots else _quantile_knots(x, count, ends)
    if len(inner) > splines.MAX_KNOTS - 2:
        raise FormulaError(f"A spline has at most {splines.MAX_KNOTS} knots, with its boundary's.")
    inside = ((inner > ends[0]) & (inner < ends[1])).all()
    if knots and not inside:
        raise DataError(
            f"The knots of {x.name} must lie between {ends[0]:g} and {ends[1]:g}, unlike "
            f"{examples(inner)}. Move them, or give wider Boundary.knots."
        )
    if not inside or ends[0] == ends[1] or (inner[degree:] == inner[:-degree]).any():
        raise DataError(
            f"{x.name} has too few distinct values for these knots. Use it as it is, as "
            f"factor({x.name}), or give other knots, as in knots = c(1, 2)."
        )
    return ("knots", listed(inner)), ("Boundary.knots", listed(ends))


def _quantile_knots(x: Numbers, count: int, ends: Array) -> Array:
    """Evenly spaced quantiles. As in R, those on the boundary move an eighth of the way inward."""
    if not count:
        return np.empty(0)
    within = x.parts.map(lambda values: values[(values >= ends[0]) & (values <= ends[1])])
    knots = Numbers(within, x.name).tally().quantile(np.linspace(0, 1, count + 2)[1:-1])
    for end in ends:
        if len(others := knots[knots != end]):
            knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return knots


def _poly(
    source: Source,
    x: Node,
    degree: Node = _ONE,
    *,
    raw: Node = FALSE,
    centres: Node | None = None,
    norms: Node | None = None,
) -> Node:
    power = whole(degree, "degree", 1, MAX_DEGREE)
    if flag(raw):
        return Call("poly", (x,), (("degree", Constant(float(power))), ("raw", raw)))
    if centres and norms:
        curve = Polynomial(fixed(centres), fixed(norms))
        if not (0 < curve.width == len(curve.norms) - 1 and (curve.norms > 0).all()):
            raise FormulaError(f"These are no polynomial's constants. Write poly({x}, 2).")
    else:
        curve = orthogonal(observed(x, source), power)
    return Call("poly", (x,), (("centres", listed(curve.centres)), ("norms", listed(curve.norms))))


def orthogonal(x: Numbers, degree: int) -> Polynomial:
    """Stieltjes's procedure, which takes one pass for each degree and so suits partitions."""
    if len(x.tally().values) <= degree:
        raise DataError(
            f"A polynomial of degree {degree} needs {degree + 1} distinct values, and {x.name} "
            f"has fewer. Lower the degree, or write factor({x.name})."
        )
    centres, norms = np.empty(0), np.empty(0)
    for _ in range(degree + 1):
        norm, moment = x.parts.total(functools.partial(_moments, Polynomial(centres, norms)))
        if not (0 < norm < np.inf and np.isfinite(moment)):
            raise DataError(f"{x.name} is too large or too small for these powers. Rescale it.")
        centres, norms = np.append(centres, moment / norm), np.append(norms, norm)
    return Polynomial(centres[:-1], norms)


def _moments(so_far: Polynomial, x: Array) -> Array:
    with np.errstate(all="ignore"):
        squares = np.square(so_far.monic(x)[:, -1])
        return np.array([squares.sum(), squares @ x])


LEARNERS: dict[str, Callable[..., Node]] = {"rcs": _rcs, "ns": _ns, "bs": _bs, "poly": _poly}
