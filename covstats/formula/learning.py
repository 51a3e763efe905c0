"""Freezing what an expression learns from the data, so that prediction can replay it."""

import functools
import operator
from collections.abc import Callable

from covstats.errors import DataError, FormulaError
from covstats.formula import bases
from covstats.formula.expression import (
    Source,
    check_arguments,
    evaluate,
    fixed,
    observed,
    python_name,
)
from covstats.formula.syntax import TRUE, Call, Constant, Name, Node, is_call, listed, walk

_SUMMARIES = ("mean", "median", "min", "max", "sd")


def learn(node: Node, source: Source) -> Node:
    """The expression with its means, quantiles and knots written in as constants.

    The result gives the same value for a patient whichever other rows come with them.
    """
    if not isinstance(node, Call):
        return node
    node = Call(
        node.function,
        tuple(learn(arg, source) for arg in node.args),
        tuple((key, learn(value, source)) for key, value in node.keywords),
        source.functions.get(node.function),
    )
    if node.own:
        return node
    if is_call(node, "==", "!=", "%in%", "not in"):
        _refuse_wrong_case(node, source)
    if node.function not in _LEARNERS:
        return node
    keywords = {python_name(key): v for key, v in node.keywords if python_name(key) != "na_rm"}
    learner = functools.partial(_LEARNERS[node.function], source)
    check_arguments(node, learner, node.args, keywords)
    return learner(*node.args, **keywords)


def _refuse_wrong_case(test: Call, source: Source) -> None:
    """`sex == "female"` would quietly match nobody in a column of "Female"."""
    typed = [c.value for c in walk(test.args[1]) if isinstance(c, Constant)]
    words = [word for word in typed if isinstance(word, str) and len(word) > 2]
    if words and isinstance(test.args[0], Name):
        each = source.parts([test.args[0].name]).map(functools.partial(evaluate, test.args[0]))
        levels = each.total(lambda values: dict.fromkeys(values.levels), operator.or_) or ()
        spellings = {level.strip().casefold(): level for level in levels}
        for word in words:
            if word not in levels and (near := spellings.get(word.strip().casefold())):
                raise DataError(f"{test.args[0]} has no value {word!r}. Did you mean {near!r}?")


def _summary(name: str, source: Source, x: Node) -> Node:
    # Brackets keep a negative mean whole when the expression is written out, as in (-2)^2.
    return Call("(", (Constant(float(getattr(observed(x, source), name)())),))


def _quantile(source: Source, x: Node, probs: Node) -> Node:
    shares = fixed(probs)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise FormulaError(f"Quantiles lie between 0 and 1, unlike {probs}.")
    return Call("(", (listed(observed(x, source).tally().quantile(shares)),))


def _scale(source: Source, x: Node, center: Node = TRUE, scale: Node = TRUE) -> Node:
    numbers = observed(x, source)
    if isinstance(center, Constant) and center.value is True:
        center = Constant(float(numbers.mean()))
    if isinstance(scale, Constant) and isinstance(scale.value, bool):
        spread = numbers.sd(about=fixed(center)[0])
        scale = Constant(float(spread) if scale.value and spread else 1.0)
    return Call("scale", (x, center, scale))


_LEARNERS: dict[str, Callable[..., Node]] = {
    **{name: functools.partial(_summary, name) for name in _SUMMARIES},
    **bases.LEARNERS,
    "quantile": _quantile,
    "scale": _scale,
}
