"""What was done to a cohort, kept as data and told as a few sentences of the methods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from covstats.cohort.operations import Definition
from covstats.engine.blocks import Array
from covstats.prose import in_sentence, in_set
from covstats.result import Exclusion, Method

Verb = Literal["included", "excluded"]


@dataclass(frozen=True)
class Criterion:
    verb: Verb
    condition: str
    label: str | None
    failed: int  # the rows that it removed
    unknown: int
    among: str = ""  # the cohort's name at the time

    @staticmethod
    def counts(verb: str, met: Array) -> tuple[int, int]:
        """`failed` and `unknown`, from whether each row meets the condition."""
        return int((met == (verb == "excluded")).sum()), int(np.isnan(met).sum())

    def keeps(self, met: Array) -> Array:
        return met == 1 if self.verb == "included" else met != 1

    @property
    def exclusions(self) -> list[Exclusion]:
        name = self.label or self.condition
        if self.verb == "included":
            failed = Exclusion(f'Not meeting "{name}"', self.failed)
            unknown = Exclusion(f'Unknown whether meeting "{name}"', self.unknown)
        else:
            failed = Exclusion(name, self.failed)
            unknown = Exclusion(f'Unknown whether "{name}"', self.unknown, left=False)
        return [failed, unknown] if self.unknown else [failed]

    def __str__(self) -> str:
        return f'"{self.label}" ({self.condition})' if self.label else self.condition


Entry = Method | Criterion | Definition


def sentences(steps: Sequence[Entry], labels: Mapping[str, str]) -> tuple[Method, ...]:
    """One sentence for the inclusions, one for the exclusions and one for the definitions."""
    methods = []
    rules = [step for step in steps if isinstance(step, Criterion)]
    kinds = (("included", "all", "left out"), ("excluded", "any", "kept"))
    for among, (verb, needed, fate) in product(dict.fromkeys(r.among for r in rules), kinds):
        if criteria := [rule for rule in rules if (rule.among, rule.verb) == (among, verb)]:
            which = "the criterion" if len(criteria) == 1 else f"{needed} of these criteria:"
            text = f"Patients{in_set(among)} were {verb} if they met {which} "
            text += f"{'; '.join(map(str, criteria))}."
            if any(criterion.unknown for criterion in criteria):
                text += f" Those for whom this was unknown were {fate}."
            methods.append(Method("eligibility", text))
    definitions = [
        f"{in_sentence(labels.get(step.column, step.column))} as {step.expression}"
        for step in steps
        if isinstance(step, Definition) and not step.is_declaration
    ]
    if definitions:
        methods.append(Method("preparation", f"We defined {'; '.join(definitions)}."))
    others = [step for step in steps if isinstance(step, Method)]
    sources = [method for method in others if method.topic == "source"]
    return tuple(dict.fromkeys([*sources, *methods, *others]))
