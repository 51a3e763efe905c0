"""What to tell someone whose new rows cannot be prepared as a model's own were."""

from __future__ import annotations

import json
import keyword
import math
import shlex
from collections.abc import Sequence

from covstats.cohort.base import BaseCohort
from covstats.cohort.operations import (
    Banding,
    Definition,
    MissingCodes,
    Operation,
    Preparation,
    Recoding,
    Renaming,
    behind,
)
from covstats.formula import Name
from covstats.formula.syntax import Call, Constant, Node
from covstats.formula.values import parse_numbers
from covstats.prose import listing


def refusal(plan: Preparation, columns: Sequence[str], cohort: BaseCohort) -> str:
    """Both ways forward, for raw and for prepared rows, in Python and on the command line."""
    readers = [step.column for step in plan if not set(step.sources).isdisjoint(columns)]
    steps = behind(plan, [*columns, *readers])
    text = (
        f"The model was fitted to prepared values of {listing(columns)}, and these rows may not "
        f"hold them. {' '.join(step.sentence for step in steps)} "
    )
    declarations = [Definition(name, str(Name(name))) for name in columns]
    declare = f"{_python(declarations)}; on the command line, {_command(declarations)}."
    if not all(name in cohort.columns for name in columns):
        return f"{text}That cannot be repeated here{_why(steps, cohort)}. Add {listing(columns)}."
    if all(map(_can_be_spelt, steps)) and not _why(steps, cohort):
        # The command's --recode takes one value at a time, so it derives, and then says so.
        own = [Definition(s.column, str(Name(s.column))) for s in steps if isinstance(s, Recoding)]
        command = "" if any(isinstance(s, Banding) for s in steps) else _command([*steps, *own])
        text += f"If they are raw, repeat that on the raw file: {_python(steps)}"
        text += f"; on the command line, {command}. " if command else ". "
    else:
        text += f"That cannot be repeated here{_why(steps, cohort)}, so do it to raw rows first. "
    return f"{text}If they are prepared, say so: {declare}"


def _why(steps: Sequence[Operation], cohort: BaseCohort) -> str:
    for step in steps:
        if isinstance(step, Definition) and step.withheld:
            return ", because it names patients"
        if isinstance(step, Definition) and not step.repeatable(cohort.functions):
            return f", because it calls your function {step.functions[0]}(), which define() gives"
    return ""


def _can_be_spelt(step: Operation) -> bool:
    return isinstance(step, MissingCodes | Definition | Recoding | Banding | Renaming)


def _python(steps: Sequence[Operation]) -> str:
    codes = {step.column: list(step.codes) for step in steps if isinstance(step, MissingCodes)}
    calls = [f"read(path, missing={_literal(codes)})"] if codes else []
    for step in steps:
        match step:
            case Definition():
                calls.append(f"derive({_keyword(step.column, _literal(str(step.node)))})")
            case Recoding():
                calls.append(f"recode({_keyword(step.column, repr(dict(step.values)))})")
            case Banding():
                source, into = _literal(step.source), _literal(step.column)
                calls.append(f"band({source}, {list(step.edges)}, {into})")
            case Renaming():
                calls.append(f"rename({_keyword(step.source, _literal(step.column))})")
    return ".".join(calls)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _keyword(name: str, value: str) -> str:
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={value}" if is_plain else f"{{{_literal(name)}: {value}}}"


def _command(steps: Sequence[Operation]) -> str:
    words: list[str] = []
    for step in steps:
        match step:
            case MissingCodes():
                words += [w for code in step.codes for w in ("--missing", f"{step.column}={code}")]
            case Definition():
                words += ["--derive", f"{step.column}={step.node}"]
            case Recoding():
                words += ["--derive", f"{step.column}={_as_expression(step)}"]
            case Renaming():
                words += ["--rename", f"{step.source}={step.column}"]
    return shlex.join(words)


def _as_expression(step: Recoding) -> Node:
    column, olds = Name(step.column), [old for old, _ in step.values]
    numbers = parse_numbers(olds)
    from_numbers = not any(map(math.isnan, numbers))
    args: list[Node] = []
    for (old, new), number in zip(step.values, numbers, strict=True):
        args.append(Call("==", (column, Constant(float(number) if from_numbers else old))))
        args.append(Constant(math.nan if new is None else new))
    to_numbers = not any(isinstance(new, str | bool) for _, new in step.values)
    return Call("case_when", (*args, column) if from_numbers == to_numbers else tuple(args))
