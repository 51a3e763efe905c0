"""The terms that a study is about, crude and adjusted. The model's other terms are adjustments."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from covstats.core.coefficient_table import Line, ModelColumns, lay_out, stacked
from covstats.core.model_frame import tally
from covstats.core.support import levels_of
from covstats.engine.blocks import Array
from covstats.errors import FormulaError, OptionError, suggestion
from covstats.formula import Design, DesignTerm, ModelData, Variable, columns_in, is_call, parse
from covstats.prose import capitalised, in_sentence, listing, unit_of_time
from covstats.render import REFERENCE, Cell, Count, Events, Number, Table
from covstats.render.withholding import complemented

Only = str | Sequence[str] | None


class Group(NamedTuple):
    """The patients at one level of an exposure, unweighted, on average over any imputations."""

    level: str
    patients: float
    events: float
    time: float  # at risk; 0 if the model knows of none


def variables_named(design: Design, name: str | None) -> tuple[str, ...]:
    """The variable that is written so, or else all that read a column of that name."""
    if name is None:
        return ()
    try:
        written = str(parse(name))
    except FormulaError:  # a column's plain name
        written = name
    reading = [v.name for v in design.variables if name in columns_in(v.expression)]
    return tuple(reading or [v.name for v in design.variables if v.name == written])


@dataclass(frozen=True, eq=False)
class Focus:
    model: Any  # a RegressionModel
    names: tuple[str, ...]  # of variables

    @classmethod
    def of(cls, model: Any, only: Only) -> Focus | None:
        if only is None:
            return cls(model, model.exposure) if model.exposure else None
        given = list(only) if isinstance(only, list | tuple) else [only]
        if not given or not all(isinstance(name, str) for name in given):
            raise OptionError(f'only names columns or terms, as in only="smoking", not {only!r}.')
        if given == ["."]:
            return None
        found = {str(name): variables_named(model.design, str(name)) for name in given}
        for name in (name for name, variables in found.items() if not variables):
            known = [variable.name for variable in model.design.variables]
            raise OptionError(f"{name!r} is not in the model. {suggestion(name, known)}")
        return cls(model, tuple(dict.fromkeys(name for own in found.values() for name in own)))

    @functools.cached_property
    def design(self) -> Design:
        """Its own terms, and its interactions."""
        design = self.model.design
        terms = (t for t in design.terms if any(v.name in self.names for v in t.variables))
        return replace(design, terms=tuple(terms))

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable in self.design.variables if variable.name in self.names]

    @property
    def others(self) -> list[DesignTerm]:
        return [term for term in self.model.design.terms if term not in self.design.terms]

    @property
    def label(self) -> str:
        return listing(dict.fromkeys(in_sentence(variable.label) for variable in self.variables))

    @property
    def adjustment(self) -> str:
        return f"Adjusted for {listing(in_sentence(term.label) for term in self.others)}."

    @property
    def is_rate(self) -> bool:
        """Whether the outcome counts events in person-time."""
        offsets = [is_call(variable.expression, "log") for variable in self.design.offsets]
        return self.model.kind == "count" and offsets == [True]

    @functools.cached_property
    def crude(self) -> Focus:
        """The same rows without the adjustments. Modifiers stay, so that estimates correspond."""
        own = set(self.design.variables)
        terms = [term.name for term in self.model.design.terms if set(term.variables) <= own]
        return Focus(self.model.refitted(lambda one: one.frame.with_terms(terms)), self.names)

    def groups(self, variable: Variable) -> list[Group]:
        levels, is_rate, name = levels_of(variable) or ("",), self.is_rate, variable.name

        def totals(part: ModelData) -> Array:
            codes = part.values[name].data[part.rows] if levels[1:] else np.zeros(part.n)
            time, outcome, counts = np.zeros(part.n), part.outcome, part.sampling.frequencies
            if outcome.time is not None:
                time = outcome.time - (0 if outcome.entry is None else outcome.entry)
            elif is_rate:
                time = np.exp(np.asarray(part.offset()))
            time = time if counts is None else time * counts
            at_risk = np.bincount(codes.astype(np.intp), time, len(levels))
            return np.vstack([tally(part, codes, len(levels)), at_risk])

        patients, events, time = np.mean([f.frame.parts.total(totals) for f in self.model.each], 0)
        return [*map(Group, levels, patients.round(), events.round(), time)]

    @property
    def clock(self) -> str:
        """The label of the time at risk."""
        if self.is_rate:
            return self.design.offsets[0].label
        return self.model.each[0].frame.outcome.time_label if self.model.is_timed else ""

    def blocks(self, heading: str = "", counted: bool = True) -> list[ModelColumns]:
        found: list[ModelColumns] = []
        for block in self.model.blocks(heading, counted=False):
            lines = [own for line in block.lines for own in self._lines(line)]
            block = replace(block, lines=lines)
            found.append(self._counted(block) if counted and self.model.has_rows else block)
        return found

    def table(self, crude: bool) -> Table:
        model = self.model
        title = f"{model.family.measure.name}s for {model.outcome}, by {self.label}"
        notes = model.footnotes(self)
        if not (crude and (model.design.terms[1:] or model.is_weighted)):
            return lay_out(title, self.blocks(), notes)
        columns = {frozenset(columns_in(variable.expression)) for variable in self.variables}
        groups = [(name,) for name in self.names] if len(columns) > 1 else [self.names]
        (others, own), blocks = model.less_adjusted, []
        for heading, other in others.items():
            foci = (self if (other, g) == (model, self.names) else Focus(other, g) for g in groups)
            blocks += stacked(focus.crude.blocks(heading, counted=False) for focus in foci)
        same = "patients and strata" if self.design.strata else "patients"
        notes.insert(
            1, f"{capitalised(listing(others).lower())} estimates are from the same {same}."
        )
        return lay_out(title, blocks + self.blocks(own), notes)

    def _lines(self, line: Line) -> Iterator[Line]:
        """A yes/no variable gets a line for each group."""
        variable, *partners = line.term.variables
        if line.term not in self.design.terms:
            return
        if partners or line.level is not None or line.estimate == "" or not variable.yes_no:
            yield line
            return
        no, yes = levels_of(variable)
        yield from (Line(line.term), Line(line.term, no, REFERENCE), replace(line, level=yes))

    def _counted(self, block: ModelColumns) -> ModelColumns:
        has_events = self.model.family.has_events or self.is_rate
        groups = {
            (variable.name, group.level or None): (group, patients, fewest)
            for variable in self.variables
            for whose in [self.model.support.patients(variable)]
            for group, patients, fewest in zip(
                self.groups(variable), whose, complemented(whose), strict=True
            )
        }

        def counted(line: Line) -> Line:
            if line.key not in groups:
                return line
            group, whose, fewest = groups[line.key]
            size: Cell = Count(group.patients, patients=whose)
            if has_events:
                size = Events(group.events, group.patients, whose)
            return replace(line, counts=size, time=Number(group.time, 0, fewest=fewest))

        header = "Cases/n" if self.model.kind == "matched" else "Events/n" if has_events else "n"
        unit = unit_of_time(self.clock)
        time = (f"Person-{unit}s" if unit else "Person-time") if self.clock else ""
        lines = [*map(counted, block.lines)]
        return replace(block, lines=lines, counts_header=header, time_header=time)
