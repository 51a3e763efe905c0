"""Freezing what an expression learns from the data, so that prediction can replay it."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covstats.errors import DataError, FormulaError, examples, suggestion
from covstats.formula import bases, factors
from covstats.formula.expression import (
    Source,
    check_arguments,
    evaluate,
    fixed,
    observed,
    python_name,
    single,
    whole,
)
from covstats.formula.syntax import (
    TRUE,
    Call,
    Constant,
    Name,
    Node,
    columns_in,
    is_call,
    listed,
    walk,
)
from covstats.formula.values import level_name, parse_numbers

_SUMMARIES = ("mean", "median", "min", "max", "sd")
_QUARTILES, _R_DEFAULT_TYPE = listed([0, 0.25, 0.5, 0.75, 1]), Constant(7.0)
_MOST_GROUPS = 100


def learn(node: Node, source: Source) -> Node:
    """The expression with its means, quantiles and knots written in as constants.

    The result gives the same value for a patient whichever other rows come with them.
    """
    if not isinstance(node, Call):
        return node
    learnt = replace(
        node,
        args=tuple(learn(arg, source) for arg in node.args),
        keywords=tuple((key, learn(value, source)) for key, value in node.keywords),
        own=source.functions.get(node.function),
    )
    if learnt.own:
        return learnt
    if is_call(node, "==", "!=", "%in%", "not in"):
        _refuse_wrong_case(learnt, source)
    if node.function == "cut":
        return _cut(learnt, source, from_data=bool(columns_in(*node.children[1:])))
    if node.function not in _LEARNERS:
        return learnt
    keywords = {python_name(key): v for key, v in learnt.keywords if python_name(key) != "na_rm"}
    learner = functools.partial(_LEARNERS[node.function], source)
    check_arguments(node, learner, learnt.args, keywords)
    return learner(*learnt.args, **keywords)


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


def _range(source: Source, x: Node) -> Node:
    numbers = observed(x, source)
    return listed([numbers.min(), numbers.max()])


def _interquartile_range(source: Source, x: Node) -> Node:
    return listed(np.diff(observed(x, source).tally().quantile([0.25, 0.75])))


def _quantile(
    source: Source,
    x: Node,
    probs: Node = _QUARTILES,
    *,
    names: Node = TRUE,
    type: Node = _R_DEFAULT_TYPE,
) -> Node:
    if type != _R_DEFAULT_TYPE:
        raise FormulaError("Quantiles are of R's default type, 7. Leave the type out.")
    shares = fixed(probs)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise FormulaError(f"Quantiles lie between 0 and 1, unlike {probs}.")
    return Call("(", (listed(observed(x, source).tally().quantile(shares)),))


def _scale(source: Source, x: Node, center: Node = TRUE, scale: Node = TRUE) -> Node:
    numbers = observed(x, source)
    if isinstance(center, Constant) and center.value is True:
        center = Constant(float(numbers.mean()))
    if isinstance(scale, Constant) and isinstance(scale.value, bool):
        spread = numbers.sd(about=single(center))
        scale = Constant(float(spread) if scale.value and spread else 1.0)
    return Call("scale", (x, center, scale))


def _cut(call: Call, source: Source, from_data: bool) -> Node:
    """A count of bins becomes R's edges. Edges that come from the data are named to 3 digits."""
    keywords = dict(call.keywords)
    if not call.args or len(call.args[1:2]) + ("breaks" in keywords) != 1:
        return call  # which evaluation refuses
    x, *args = call.args
    breaks = args.pop(0) if args else keywords.pop("breaks")
    if len(fixed(breaks)) == 1:
        numbers, count = observed(x, source), whole(breaks, "A count of bins", 2, _MOST_GROUPS)
        edges = np.linspace(numbers.min(), numbers.max(), count + 1)
        edges[[0, -1]] += np.ptp(edges) / np.array([-1000, 1000])
        breaks = listed(edges)
    elif not from_data:
        return call
    return Call("cut", (x, breaks, *args), tuple({"dig.lab": Constant(3.0), **keywords}.items()))


def _ntile(source: Source, x: Node, n: Node) -> Node:
    """Groups of equal size, the larger first, parted midway between neighbouring patients."""
    count, tally = whole(n, "A count of groups", 2, _MOST_GROUPS), observed(x, source).tally()
    if len(tally) < count:
        raise DataError(f"{x} has {len(tally)} values, which is too few for {count} groups.")
    sizes = len(tally) // count + (np.arange(count) < len(tally) % count)
    firsts = np.cumsum(sizes)[:-1]
    below, above = tally.at(firsts - 1), tally.at(firsts)
    # A resample's ties are copies of one patient, who stay together.
    if (below == above).any() and not source.study.resampled:
        raise DataError(
            f"ntile would put patients whose {x} is {below[below == above][0]:g} in different "
            f"groups, by the order of their rows. Write cut({x}, quantile({x}, 0:{count}/{count}), "
            "include.lowest = TRUE), and add labels = FALSE for the groups' numbers."
        )
    passed = Call("findInterval", (x, listed((below + above) / 2)))
    return Call("(", (Call("+", (passed, Constant(1.0))),))


def _as_numeric(source: Source, x: Node) -> Node:
    """R numbers a factor's levels from 1, and reads any other text as numbers."""
    values = source.specimen(x)
    if values.kind != "text":
        return Call("as.numeric", (x,))
    levels, numbers = values.levels, parse_numbers(values.levels)
    is_number, remedy = ~np.isnan(numbers), f"as.numeric(factor({x}, levels = c(...)))"
    if not values.declared:
        if levels and not is_number.any():
            raise DataError(
                f"{x} holds {examples(levels)}, and no numbers. To number them, write {remedy}."
            )
        return Call("as.numeric", (x,))
    differ = is_number & (numbers != np.arange(1, len(levels) + 1))
    if not is_call(x, *factors.MAKERS) and is_number.any() and (differ | ~is_number).any():
        raise DataError(
            f"{x} holds the categories {examples(levels)}. Write number({x}) for the numbers that "
            f"they spell, or {remedy} for their places."
        )
    if len(levels) > _MOST_GROUPS or source.id in columns_in(x):  # they would be in the model file
        raise DataError(f"{x} has too many levels to be numbered. Use it as categories.")
    return Call("as.integer", (Call("factor", (x, listed(levels))),))


def _as_integer(source: Source, x: Node) -> Node:
    numeric = _as_numeric(source, x)
    return numeric if is_call(numeric, "as.integer") else Call("trunc", (numeric,))


def _relevel(source: Source, x: Node, ref: Node) -> Node:
    text = source.specimen(x).as_text()
    if isinstance(ref, Constant) and isinstance(ref.value, float):
        if not is_call(x, *factors.MAKERS) and level_name(ref.value) in text.levels:
            raise FormulaError(f'To name a level of {x}, put it in quotes: ref = "{ref}".')
        ref = Constant(text.levels[whole(ref, "The place of a level", 1, len(text.levels)) - 1])
    level = text.spelling(level_name(ref.value)) if isinstance(ref, Constant) else None
    if level and level not in text.levels and not source.study.resampled:
        raise DataError(f"{x} has no level {ref}. {suggestion(level, text.levels)}")
    return Call("relevel", (x,), (("ref", ref),))


def _strata(source: Source, x: Node, *more: Node, shortlabel: Node | None = None) -> Node:
    """R names a stratum by its level alone if every column is text."""
    short = shortlabel or Constant(all(source.specimen(v).kind == "text" for v in (x, *more)))
    return Call("strata", (x, *more), (("shortlabel", short),))


_LEARNERS: dict[str, Callable[..., Node]] = {
    **{name: functools.partial(_summary, name) for name in _SUMMARIES},
    **bases.LEARNERS,
    "IQR": _interquartile_range,
    "as.integer": _as_integer,
    "as.numeric": _as_numeric,
    "ntile": _ntile,
    "quantile": _quantile,
    "range": _range,
    "relevel": _relevel,
    "strata": _strata,
    "scale": _scale,
}


def depends_on_rows(node: Node) -> bool:
    """Whether it calls anything that may learn a mean, a quantile or a knot."""
    return any(is_call(part, "cut", *_LEARNERS) for part in walk(node))


def learns(node: Node, source: Source) -> bool:
    """Whether it does so from these rows, as `cut` with given edges does not."""
    return depends_on_rows(node) and str(learn(node, source)) != str(node)
