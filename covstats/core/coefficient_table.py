"""A regression's coefficients, laid out by variable and level for a table or a forest plot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.core.family import Family
from covstats.core.model_frame import curve_note
from covstats.core.parameters import Parameters
from covstats.engine.blocks import Array
from covstats.formula import Design, DesignTerm
from covstats.prose import band_in_words
from covstats.render import REFERENCE, Cell, Column, PValue, Row, Table

Counts = Mapping[str, Sequence[Cell]]  # by variable: a cell for each level, or one for a number


@dataclass(frozen=True)
class Line:
    term: DesignTerm
    level: str | None = None  # None for the line that names the term
    estimate: Cell = ""
    p_value: Cell = ""
    counts: Cell = ""
    time: Cell = ""  # at risk

    @property
    def key(self) -> tuple[str, str | None]:
        return self.term.name, self.level


@dataclass(frozen=True)
class ModelColumns:
    """The columns that one equation, or one set of crude models, adds to a table."""

    heading: str
    family: Family
    lines: Sequence[Line]
    counts_header: str = ""  # empty if its lines have no counts
    time_header: str = ""
    section: str = ""  # in a model with several equations, what this one compares

    def tallies(self, heading: str) -> list[tuple[Column, str]]:
        """Its columns of counts, each with the field of a line that fills it."""
        headers = {"counts": self.counts_header, "time": self.time_header}
        return [(Column(header, heading), field) for field, header in headers.items() if header]


def stacked(models: Iterable[Sequence[ModelColumns]]) -> list[ModelColumns]:
    """For each equation, several models' lines beneath one another."""
    each = zip(*models, strict=True)
    return [replace(own[0], lines=[line for block in own for line in block.lines]) for own in each]


def lay_out(title: str, blocks: Sequence[ModelColumns], notes: Sequence[str]) -> Table:
    """Blocks side by side. If only one has counts, they come first and stand for all."""
    if any(block.section for block in blocks):
        return _in_sections(title, blocks, notes)
    found = [{line.key: line for line in block.lines} for block in blocks]
    counted = [lines for block, lines in zip(blocks, found, strict=True) if block.counts_header]
    fields: list[tuple[Column, Mapping[Any, Line], str]] = []
    if len(counted) == 1:
        fields += [(column, counted[0], field) for b in blocks for column, field in b.tallies("")]
    for block, lines in zip(blocks, found, strict=True):
        if len(counted) > 1:
            fields += [(column, lines, field) for column, field in block.tallies(block.heading)]
        header = block.family.measure.header(block.family.confidence)
        fields.append((Column(header, block.heading), lines, "estimate"))
        fields.append((Column("P value", block.heading), lines, "p_value"))
    by_term: dict[str, dict[Any, Line]] = {}
    for lines in (*counted, *found):
        for key, line in lines.items():
            by_term.setdefault(line.term.name, {}).setdefault(key, line)
    rows = [
        Row(
            [
                line.term.label if line.level is None else band_in_words(line.level),
                *(getattr(lines[key], field) if key in lines else "" for _, lines, field in fields),
            ],
            indent=line.level is not None,
            heading=line.level is None and len(group) > 1,
        )
        for group in by_term.values()
        for key, line in sorted(group.items(), key=lambda item: item[1].level is not None)
    ]
    columns = [Column("Variable"), *(column for column, _, _ in fields)]
    return Table(title, columns, rows, list(dict.fromkeys(notes)))


def _in_sections(title: str, blocks: Sequence[ModelColumns], notes: Sequence[str]) -> Table:
    """Equations beneath one another, if every model has the same; otherwise beside each other."""
    sections: dict[str, list[ModelColumns]] = {}
    for block in blocks:
        sections.setdefault(block.section, []).append(replace(block, section=""))
    if "" in sections or len({tuple(b.heading for b in own) for own in sections.values()}) > 1:
        names = (": ".join(filter(None, [block.heading, block.section])) for block in blocks)
        named = [replace(b, heading=n, section="") for b, n in zip(blocks, names, strict=True)]
        return lay_out(title, named, notes)
    rows: list[Row] = []
    for section, own in sections.items():
        table = lay_out(title, own, notes)
        rows += [
            Row([section], heading=True),
            *(replace(r, indent=r.indent + 1) for r in table.rows),
        ]
    return replace(table, rows=rows)


def lines_of(
    family: Family,
    design: Design,
    parameters: Parameters,
    tidy: pd.DataFrame,
    counts: Counts,
    fewest: Array,
) -> list[Line]:
    """Of one equation, whose `parameters` and rows of `tidy` are in the order of the design."""
    cells = family.measure.cells(
        {name: tidy[name] for name in tidy.select_dtypes("number")}, fewest
    )
    lines: list[Line] = []
    for term in design.terms:
        span = design.spans[term.name]
        own = counts.get(term.name, ())
        if term.width == 1 and _needs_no_level(term):
            estimate, p_value = cells[span.start]
            lines.append(Line(term, None, estimate, p_value, own[-1] if own else ""))
        else:
            lines += _term_lines(
                family,
                term,
                parameters.take(span),
                cells[span],
                own,
                fewest[span].min(initial=np.inf),
            )
    return lines


def reading_guide(design: Design, both_groups: bool = False) -> list[str]:
    """The footnotes that say how to read the lines."""
    variables = design.variables
    guide = {
        "Estimates for continuous variables are per unit.": any(
            not (v.levels or v.binary or v.quartiles or ", per " in v.label) for v in variables
        ),
        "For a yes/no variable, no is the reference, and the counts are for yes.": any(
            v.yes_no and not both_groups for v in variables
        ),
        "A P value beside a heading tests the whole term.": any(t.width > 1 for t in design.terms),
        "A variable that is also in an interaction is shown where its partner is at zero or at "
        "its reference level.": any(len(term.variables) > 1 for term in design.terms),
    }
    curves = (
        f"{curve_note(v)} Its effect is shown at its quartiles, with Wald intervals."
        for v in variables
        if v.quartiles
    )
    return [*filter(None, [" ".join(text for text, needed in guide.items() if needed)]), *curves]


def column_labels(design: Design) -> list[str]:
    """A name in words for each column of the design."""
    labels = ["Intercept"] if design.intercept else []
    for term in design.terms:
        for levels in term.levels():
            parts = (
                f"{v.label}: {level}" if level and not (v.yes_no and not every) else v.label
                for v, level, every in zip(term.variables, levels, term.every_level, strict=True)
            )
            labels.append(" × ".join(parts))
    return labels


def _needs_no_level(term: DesignTerm) -> bool:
    codings = zip(term.variables, term.every_level, strict=True)
    return all(not v.levels or (v.yes_no and not every) for v, every in codings)


def _term_lines(
    family: Family,
    term: DesignTerm,
    parameters: Parameters,
    cells: Sequence[tuple[Cell, Cell]],
    counts: Sequence[Cell],
    fewest: float,
) -> Iterator[Line]:
    variable, alone = term.variables[0], len(term.variables) == 1
    overall = parameters.test().p_value if term.width > 1 else np.nan
    total = counts[0] if counts and not variable.levels else ""
    yield Line(term, None, "", "" if np.isnan(overall) else PValue(overall, fewest), total)
    if alone and variable.quartiles:  # the median and upper quartile against the lower
        basis = variable.basis(variable.quartiles)
        effects = parameters.combine(basis[1:] - basis[0]).wald(family.confidence)
        first, *others = (f"At {value:,.15g}" for value in variable.shown_at)
        yield Line(term, first, REFERENCE)
        for label, pair in zip(others, family.measure.cells(effects, fewest), strict=True):
            yield Line(term, label, *pair)
    elif alone and variable.polynomial and not term.every_level[0]:  # levels, rather than trends
        contrasts = variable.contrasts(every_level=False)
        effects = parameters.combine(contrasts[1:] - contrasts[0]).wald(family.confidence)
        pairs = [(REFERENCE, ""), *family.measure.cells(effects, fewest)]
        for code, (level, pair) in enumerate(zip(variable.levels, pairs, strict=True)):
            yield Line(term, level, *pair, counts[code] if counts else "")
    elif not any(v.quartiles for v in term.variables):  # a curve's own coefficients say nothing
        skipped = int(alone and not term.every_level[0])
        if skipped:
            yield Line(term, variable.levels[0], REFERENCE, "", counts[0] if counts else "")
        for code, (levels, pair) in enumerate(zip(term.levels(), cells, strict=True), skipped):
            label = " × ".join(filter(None, levels))
            yield Line(term, label, *pair, counts[code] if counts else "")
