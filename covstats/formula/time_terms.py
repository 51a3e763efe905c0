"""Refusing a predictor that is made from the end of follow-up, and so knows the future."""

from collections.abc import Sequence

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import FormulaError
from covstats.formula.advice import TIME_VARYING
from covstats.formula.expression import Source, evaluate
from covstats.formula.learning import learn
from covstats.formula.outcome import is_interval
from covstats.formula.syntax import TRUE, Call, Name, Node, columns_in, is_call
from covstats.formula.values import YES_NO

_END_FIRST = ("(", "I", "as.numeric", "difftime", "/", "-")


def refuse_own_time(outcome: Node | None, terms: Sequence[Sequence[Node]], source: Source) -> None:
    if not (isinstance(outcome, Call) and outcome.function == "Surv"):
        return
    if is_interval(outcome):
        for end in outcome.children:
            refuse_own_time(Call("Surv", (end, TRUE)), terms, source)
        return
    *start, stop, _ = outcome.args
    term = _first_to_know(start, stop, terms, source)
    if term is None or (start and _split_at_every_event(outcome, source)):
        return
    derived = [name for name, _ in source.definitions]
    x = next((Name(c) for c in columns_in(*term) if c not in (*columns_in(stop), *derived)), "x")
    raise FormulaError(
        f"{':'.join(map(str, term))} uses {end_of(stop)}, the end of each patient's own follow-up, "
        f"which is not known while they are at risk. Leave it out. {TIME_VARYING.format(x=x)}"
    )


def _first_to_know(
    start: Sequence[Node], stop: Node, terms: Sequence[Sequence[Node]], source: Source
) -> Sequence[Node] | None:
    """A term that holds the time, as written or with derived columns traced to their sources."""
    starts, ends = set(columns_in(*start)), set(columns_in(end_of(stop)))
    held = [_held(*term) for term in terms]
    for name, node in [("", stop), *reversed(source.definitions)]:
        traced = [(starts, columns_in(node)), (ends, columns_in(end_of(node)))]
        for columns, sources in [*traced, *((own, _held(node)) for own in held if name in own)]:
            if name in columns:
                columns.remove(name)
                columns.update(sources)
        for term, own in zip(terms, held, strict=True):
            if ends - starts and ends - starts <= own:
                return term
    return None


def _held(*nodes: Node) -> set[str]:
    """The columns that expressions tell of. Age at death less follow-up is only age at entry."""
    held = {node.name for node in nodes if isinstance(node, Name)}
    for call in (node for node in nodes if isinstance(node, Call)):
        counts_back = call.function == "-" and len(call.args) == 2 and columns_in(call.args[0])
        held |= _held(*(call.args[:1] if counts_back else call.children))
    return held


def end_of(time: Node) -> Node:
    """Of a time such as `left - admitted`, the part that is not known at the start."""
    while isinstance(time, Call) and time.args:
        if is_call(time, "days", "hours", "years"):
            time = time.args[-1]
        elif is_call(time, *_END_FIRST) and columns_in(time.args[0]):
            time = time.args[0]
        else:
            break
    return time


def _split_at_every_event(outcome: Call, source: Source) -> bool:
    """Then all the rows at risk of an event stop at its time, so `stop` is the current time."""
    start, stop, event = (learn(arg, source) for arg in outcome.args)
    parts = source.parts(columns_in(outcome))

    def event_times(part: Source) -> Array:
        status = evaluate(event, part).as_text()
        happened = [YES_NO.get(level.lower()) != 0 for level in status.levels]
        return np.unique(evaluate(stop, part).numbers()[status.per_level(happened, 0) == 1])

    times = parts.total(event_times, np.union1d)

    def rows_spanning_one(part: Source) -> int:
        first, last = (evaluate(node, part).numbers() for node in (start, stop))
        spans = times.searchsorted(first, "right") < times.searchsorted(last, "left")
        return int((spans & ~np.isnan(last)).sum())

    return not parts.total(rows_spanning_one)
