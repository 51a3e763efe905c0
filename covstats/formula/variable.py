"""One variable of a formula: what is learnt about it, as plain data, and how it is read again."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from covstats.engine.blocks import Array
from covstats.engine.matrix import BYTES
from covstats.engine.tally import Numbers
from covstats.errors import DataError, FormulaError, examples, suggestion
from covstats.formula.bases import curve_of, inner_of, is_curve, orthogonal
from covstats.formula.basis_functions import Curve, Pieces, RestrictedCubic
from covstats.formula.expression import Source, evaluate
from covstats.formula.factors import MAKERS
from covstats.formula.learning import learn
from covstats.formula.rescaling import on_own_scale, rounded
from covstats.formula.syntax import TRUE, Call, Constant, Name, Node, columns_in, is_call, renamed
from covstats.formula.values import YES_NO, Values, settled
from covstats.partitions import Whole
from covstats.prose import unit_in_brackets

MAX_ORDERED = 20

Rows = Array | slice
_TRENDS = {1: ".L", 2: ".Q", 3: ".C"}
_RESCALINGS = ("log", "log2", "log10", "log1p", "sqrt", "scale")
_SCALES = {"log(x)": "log scale", "sqrt(x)": "square-root scale"}
_SIGNS = {">=": "≥", "<=": "≤", ">": ">", "<": "<"}
_FACTORS = ("factor", "as.factor")


@dataclass(frozen=True)
class Variable:
    name: str  # as the formula wrote it
    label: str
    expression: Node  # with means and knots written in
    levels: tuple[str, ...] = ()  # a factor's, the reference first
    binary: bool = False  # a number that was 0 or 1 in every row
    quartiles: tuple[float, ...] = ()  # a curve's, rounded: where tables read off its effect

    @functools.cached_property
    def curve(self) -> Curve:
        if curve := curve_of(self.expression):
            return curve
        raise FormulaError(f"{self.name} is not a spline or a polynomial.")

    @property
    def knots(self) -> Array | None:
        """Those of a restricted cubic spline."""
        curve = curve_of(self.expression)
        return curve.knots if isinstance(curve, RestrictedCubic) else None

    @property
    def inner(self) -> Node:
        """The expression under a curve, whose values `basis` takes."""
        return inner_of(self.expression)

    @property
    def shown_at(self) -> tuple[float, ...]:
        """How a table labels the `quartiles`, which is on the scale that `label` names.

        For a monotone expression of one column, as in rcs(log(urea)), that is the column's own.
        """
        return self._in_column or self.quartiles

    @functools.cached_property
    def _in_column(self) -> tuple[float, ...]:
        """The round values of the column that the quartiles were put at, if they were."""
        found = on_own_scale(self.inner, np.array(self.quartiles)) if self.quartiles else None
        if found is None or len(found[0]) != len(self.quartiles):
            return ()
        return tuple(found[0].tolist()) if np.allclose(found[1], self.quartiles, 1e-12, 0) else ()

    @property
    def form(self) -> str:
        """A curve in words, for a sentence that names it by its `label`."""
        if not self._in_column:
            return self.curve.form
        scale = str(renamed(self.inner, lambda _: "x"))
        if is_call(self.inner, "scale"):
            return f"{self.curve.form} on the standardised scale"
        return f"{self.curve.form} on the {_SCALES.get(scale, f'scale of {scale}')}"

    def basis(self, x: ArrayLike) -> Array:
        """A curve's design columns, with a row for each value of `inner`."""
        return self.curve.basis(np.asarray(x, float))

    def pieces(self, inner: str) -> list[Pieces]:
        """Each of a curve's design columns as a weighted sum of expressions.

        The columns share these expressions, so an equation can give each one coefficient. A
        polynomial's include the constant "1", which adds to the model's own.
        """
        return self.curve.pieces(inner)

    @property
    def yes_no(self) -> bool:
        """Whether the variable only says that a patient has something, or has not."""
        if self.polynomial:
            return False
        return self.binary or [YES_NO.get(level.lower()) for level in self.levels] == [0, 1]

    @property
    def is_stratum(self) -> bool:
        """Whether it is the strata(g) of x:strata(g)."""
        return is_call(self.expression, "strata")

    @property
    def polynomial(self) -> bool:
        """Whether it is an ordered factor, whose coefficients are trends: linear, quadratic..."""
        call = self.expression
        if not (self.levels[1:] and isinstance(call, Call)):
            return False
        asked = (value for key, value in call.keywords if key in ("ordered", "ordered_result"))
        return is_call(call, "ordered", "as.ordered") or TRUE in asked

    def contrasts(self, every_level: bool) -> Array:
        """A factor's design columns, with a row for each level."""
        count = len(self.levels)
        if every_level or not self.polynomial:
            return np.eye(count)[:, not every_level :]
        if count > MAX_ORDERED:
            raise DataError(
                f"{self.name} has {count:,} levels, and an ordered factor at most {MAX_ORDERED}. "
                "Write factor() in its place."
            )
        places = np.arange(float(count))
        return orthogonal(Numbers(Whole([places]), self.name), count - 1).basis(places)

    def read(self, source: Source) -> Values:
        """The variable in new rows, coded as it was when it was learnt."""
        values = raw_values(self.expression, source)
        if not self.levels:
            if self.binary and values.kind == "text":
                values = replace(values, kind="logical", data=values.logicals())
            return _numeric(values)
        text = values.as_text()
        if self.yes_no and all(level.lower() in YES_NO for level in text.levels):
            yes_no = Values("logical", values.logicals(), values.name).as_text()
            return replace(yes_no, levels=self.levels)
        text.refuse_levels(
            np.array([level not in self.levels for level in text.levels], bool),
            f"the model has not seen. Its levels are {examples(self.levels, 10)}",
        )
        return text.recoded(self.levels)

    def coded(self, source: Source) -> Values:
        """The variable in some of the rows that it was learnt from, complete or not."""
        if not self.levels:
            return self.read(source)
        return raw_values(self.expression, source).as_text().recoded(self.levels)

    def design_columns(self, values: Values, rows: Rows, every_level: bool) -> list[Array]:
        data = values.data[rows]
        if self.polynomial:
            return list(self.contrasts(every_level)[data].T)
        if self.levels:
            return [data == code for code in range(not every_level, len(self.levels))]
        return list(self.basis(data).T) if is_curve(self.expression) else [data]

    def column_levels(self, every_level: bool) -> list[str]:
        """What tells the variable's design columns apart: levels, or R's suffixes for a curve."""
        if self.polynomial and not every_level:
            return [_TRENDS.get(degree, f"^{degree}") for degree in range(1, len(self.levels))]
        if self.levels:
            return list(self.levels[not every_level :])
        if is_call(self.expression, "rcs"):
            return [columns_in(self.inner)[0] + "'" * bend for bend in range(self.curve.width)]
        if is_curve(self.expression) and self.curve.width > 1:
            return [str(k + 1) for k in range(self.curve.width)]
        return [""]


def observe(node: Node, source: Source, categorical: bool = False) -> tuple[Node, Values]:
    """The learnt expression and its values: text for a factor, numbers for anything else."""
    expression = learn(node, source)
    categorical = is_categorical(node, source, categorical)
    return expression, typed(node, raw_values(expression, source), categorical)


def is_categorical(node: Node, source: Source, asked: bool) -> bool:
    return asked or _column(node) in source.references


def typed(node: Node, values: Values, categorical: bool) -> Values:
    if categorical and is_curve(node):
        raise FormulaError(f"{node} is a curve, and gives no groups. Make some with cut().")
    if categorical or values.kind == "logical":
        return values.as_text()
    values = settled(values) if isinstance(node, Name) else values
    return values if values.kind == "text" and not is_curve(node) else _numeric(values)


def describe(
    node: Node, expression: Node, values: Values, source: Source, rows: Rows = slice(None)
) -> tuple[Variable, Values]:
    """Settle an observed variable's levels on `rows`: empty ones go, the reference comes first."""
    name, label = str(node), label_of(node, source)
    if is_curve(expression):
        x = values.data[source.observations(columns_in(node), rows)]
        return _curve(Variable(name, label, expression), x, source), values
    if values.kind != "text":
        binary = not is_call(node, "scale") and is_binary(values.data)
        if binary and values.data.dtype.kind in "iu":  # every later pass then reads an eighth
            values = replace(values, data=values.data.astype(BYTES, copy=False))
        return Variable(name, label, expression, binary=binary), values
    levels = source.fixed_levels.get(name)
    if levels is None:
        levels = replace(values, data=values.data[rows]).without_empty_levels().levels
        reference = source.references.get(_column(node) or "")
        if reference is not None:
            if reference not in levels:
                raise DataError(
                    f"No row that the analysis uses has the reference level {reference!r} of "
                    f"{name}. {suggestion(reference, levels)}"
                )
            levels = (reference, *(level for level in levels if level != reference))
    if levels != values.levels:
        values = values.recoded(levels)
    return Variable(name, label, expression, levels), values


def _curve(variable: Variable, x: Array, source: Source) -> Variable:
    quartiles = np.unique(np.nanquantile(x, [0.25, 0.5, 0.75]))
    if found := on_own_scale(variable.inner, quartiles):
        label = label_of(Name(columns_in(variable.inner)[0]), source)
        in_column = replace(variable, label=label, quartiles=tuple(found[1].tolist()))
        if in_column._in_column:
            return in_column
    return replace(variable, quartiles=tuple(rounded(quartiles).tolist()))


def read_variable(node: Node, source: Source, categorical: bool = False) -> tuple[Variable, Values]:
    """A variable and its values in every row, missing ones included."""
    return describe(node, *observe(node, source, categorical), source)


def ordered_levels(node: Node, source: Source) -> tuple[str, ...] | None:
    """The levels from lowest to highest, whichever is the reference.

    None for plain text, whose alphabetical order would put "high" before "low".
    """
    values = settled(source.specimen(learn(node, source)))
    stated = values.kind != "text" or values.ordered or is_call(node, "cut")
    if isinstance(node, Call) and node.function in _FACTORS and not stated:
        stated = len(node.children) > 1 or ordered_levels(node.children[0], source) is not None
    return values.as_text().levels if stated else None


def label_of(node: Node, source: Source) -> str:
    """The column's label, or the expression with labels in place of names."""
    if isinstance(node, Name):
        return source.labels.get(node.name, node.name)
    if not isinstance(node, Call):
        return str(node)
    if is_curve(node) and node.children:
        return label_of(inner_of(node), source)
    if is_call(node, "interaction", "strata"):
        return " and ".join(unit_in_brackets(label_of(arg, source)) for arg in node.args)
    if node.function in (*MAKERS, "I") and node.args:
        return label_of(node.args[0], source)
    if node.function == "scale" and len(node.children) == 1:
        return f"{label_of(node.children[0], source)}, per SD"
    match node:
        case Call("(", (Constant(float(learnt)),)) if learnt >= 0:
            return f"{learnt:.6g}"
        case Call("scale", (inner, Constant(float()), Constant(float(step)))):
            return f"{label_of(inner, source)}, per {step:.3g}"
        case Call("/", (Name(name), Constant(float(step)))) if name in source.labels and step > 0:
            quantity, _, unit = source.labels[name].partition(", ")
            return f"{quantity}, per {step:,.15g} {unit or 'units'}"
        case Call(sign, (Name(name), Constant(float(limit)))) if (
            sign in _SIGNS and name in source.labels
        ):
            quantity, _, unit = source.labels[name].partition(", ")
            return f"{quantity} {_SIGNS[sign]}{limit:.15g} {unit}".strip()
    labels = (label_of(arg, source) for arg in node.args)
    if not node.function[0].isalpha():  # beside an operator, "Age, years > 70" would misread
        labels = (unit_in_brackets(label) for label in labels)
    return str(replace(node, args=tuple(map(_Label, labels))))


def labels_apart(nodes: Iterable[Node], source: Source) -> dict[Node, str]:
    """Their labels. Any that share one also have their names, so that a label can be a key."""
    labels = {node: label_of(node, source) for node in nodes}
    uses = Counter(labels.values())
    return {node: f"{x} ({node})" if uses[x] > 1 else x for node, x in labels.items()}


def labels_of_gaps(nodes: Iterable[Node], source: Source) -> dict[Node, str]:
    """What a row lacks where each variable is missing: the column, rather than its logarithm."""
    cores = {node: _unscaled(node) for node in nodes}
    labels = labels_apart(cores.values(), source)
    return {node: labels[core] for node, core in cores.items()}


def _unscaled(node: Node) -> Node:
    while isinstance(node, Call) and node.function in _RESCALINGS and len(node.children) == 1:
        node = node.children[0]
    return node


class _Label(Name):
    def __str__(self) -> str:
        return self.name


def _column(node: Node) -> str | None:
    """The column whose declared reference level applies."""
    if isinstance(node, Call) and node.function in _FACTORS and node.args:
        node = node.args[0]
    return node.name if isinstance(node, Name) else None


def raw_values(expression: Node, source: Source) -> Values:
    return evaluate(inner_of(expression), source)


def _numeric(values: Values) -> Values:
    if values.kind != "number":
        values = Values("number", values.numbers(), values.name)
    if values.data.dtype.kind == "f" and np.isinf(values.data).any():
        raise DataError(
            f"{values.name} is infinite in {np.isinf(values.data).sum():,} rows. Exclude them, or "
            "declare the values missing."
        )
    return values


def is_binary(data: Array) -> bool:
    if data.dtype.kind in "iu":
        return bool(len(data) and np.bitwise_or.reduce(data) in (0, 1))
    if len(data) and 0 < abs(data.item(0)) != 1:  # most measurements show it at once
        return False
    return bool(((data == 0) | (data == 1) | np.isnan(data)).all())
