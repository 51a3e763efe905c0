"""How many patients and events stand behind each part of a model, for when few are hidden."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from covstats.core.model_frame import ModelFrame, totals
from covstats.engine.blocks import Array, share_out
from covstats.engine.ranks import first_of_each
from covstats.engine.tally import widest
from covstats.formula import Design, DesignTerm, ModelData, OutcomeKind, Variable, columns_in

_MOST_CELLS = 1_000_000  # an interaction with more has small ones


def patients_under(data: ModelData, codes: Array, size: int, events: Array | None = None) -> Array:
    """Under each code: the patients, and those of them who have one of the `events`.

    Weights do not count, and frequencies do. Without `events`, both are the patients.
    """
    frequencies, patients = data.sampling.frequencies, data.sampling.patients

    def count(chosen: Array | None) -> Array:
        if patients is not None:  # each patient's first such row under each code
            rows = np.arange(len(codes)) if chosen is None else np.flatnonzero(chosen)
            keys = patients[rows] * size + codes[rows].astype(np.intp)
            chosen = np.zeros(len(codes), bool)
            chosen[rows[first_of_each(keys)]] = True
        if frequencies is not None:
            chosen = frequencies if chosen is None else frequencies * chosen
        return totals(codes, chosen, size)

    everyone = count(None)
    return np.array(
        [everyone, everyone if events is None else count(events.astype(bool, copy=False))]
    )


def patients_behind(data: ModelData, codes: Array, size: int, kind: OutcomeKind) -> Array:
    """Under each code: the patients, those with an event, and those without a yes/no outcome's."""
    events = None if kind in ("number", "category") else data.outcome.had_event
    everyone, with_event = patients_under(data, codes, size, events)
    without = everyone
    if data.outcome.unordered:  # each category is an event of its own
        count = len(data.outcome.levels)
        cells = patients_under(
            data, codes.astype(np.intp) * count + data.outcome.value.astype(np.intp), size * count
        )
        with_event = cells[0].reshape(size, count).min(axis=1)
    if kind in ("binary", "matched"):
        without = everyone - with_event
        if data.sampling.patients is not None:  # one patient may have rows of both kinds
            without = patients_under(data, codes, size, ~data.outcome.had_event)[1]
    return np.array([everyone, with_event, without])


@dataclass(frozen=True, eq=False)
class Support:
    """Each method gives the smallest count that something rests on.

    A model file holds no counts by level, so there they are taken to be too small.
    """

    overall: float
    variables: tuple[Variable, ...] = ()
    # By factor and level, its `patients_behind`.
    levels: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    # An interaction's smallest, and a number's `_varying`.
    cells: Mapping[str, float] = field(default_factory=dict)
    categories: float = math.inf  # the rarest of the outcome's
    everyone: float = math.inf  # the patients

    @classmethod
    def of(cls, frames: Sequence[ModelFrame], kind: OutcomeKind) -> Support:
        """From one set of rows, or the least of several imputations."""
        design, categories = frames[0].design, len(frames[0].outcome.levels)
        variables = (*design.variables, *design.strata)
        factors = {v.name: (v,) for v in variables if levels_of(v)}
        numbers = [v.name for v in design.variables if not levels_of(v)]
        crossed = {t.name: tuple(filter(levels_of, t.variables)) for t in design.terms}
        crossed = {name: own for name, own in crossed.items() if len(own) > 1}
        grouped = factors | crossed
        names = [*grouped, *numbers]

        def counts(ends: Mapping[str, Array], data: ModelData) -> dict[str, Array]:
            def count(name: str) -> Array:
                if name in grouped:
                    return _by_cell(data, grouped[name], kind)
                return _varying(data, data.values[name].data[data.rows], ends.get(name))

            found = {"": patients_behind(data, np.zeros(data.n, np.int8), 1, kind)}
            found |= zip(names, share_out(count, names, data.n), strict=True)
            if kind == "category":
                found["~"] = patients_under(data, data.outcome.value, categories)
            return found

        each = [f.parts.total(partial(counts, _ends(f, numbers))) for f in frames]
        found = {name: reduce(np.minimum, (own[name] for own in each)) for name in each[0]}
        return cls(
            found[""].min(),
            variables,
            {
                name: dict(zip(levels_of(variable), found[name].T.tolist(), strict=True))
                for name, (variable,) in factors.items()
            },
            {name: found[name].min() for name in (*crossed, *numbers)},
            found["~"].min() if "~" in found else math.inf,
            found[""][0, 0],
        )

    @property
    def least(self) -> float:
        """Behind any part of the model."""
        return min([self.overall, self.categories, *map(self.of_variable, self.variables)])

    def patients(self, variable: Variable) -> list[float]:
        """At each level of a factor, whatever their events. For a number there is one."""
        known = self.levels.get(variable.name, {})
        return [known[x][0] if x in known else 0 for x in levels_of(variable)] or [self.everyone]

    def by_level(self, variable: Variable) -> Array:
        """For a number there is one."""
        known = self.levels.get(variable.name, {})
        found = [min(known[level]) if level in known else 0 for level in levels_of(variable)]
        return np.minimum(found or [self.cells.get(variable.name, math.inf)], self.overall)

    def of_variable(self, variable: Variable) -> float:
        return self.by_level(variable).min()

    def of_columns(self, names: Collection[str], design: Design | None = None) -> float:
        """Behind the variables that read these columns, and their interactions in a `design`."""
        own = [v for v in self.variables if set(names) & set(columns_in(v.expression))]
        counts = [self.overall, *map(self.of_variable, own)]
        if design is not None:
            counts += [self._of_cells(t) for t in design.terms if set(own) & set(t.variables)]
        return min(counts)

    def of_baseline(self, design: Design) -> float:
        """Behind an intercept, thresholds or a baseline hazard."""
        references = (self.by_level(variable)[0] for variable in design.variables)
        crossed = (self._of_cells(term) for term in design.terms if term.variables[1:])
        strata = map(self.of_variable, design.strata)
        return min(self.overall, self.categories, *references, *crossed, *strata)

    def of_coefficients(self, design: Design) -> Array:
        """For each column of a design."""
        found = np.full(design.width, self.of_baseline(design), float)
        interactions = [term for term in design.terms if term.variables[1:]]
        for term in design.terms:
            span, variable = design.spans[term.name], term.variables[0]
            own = self.by_level(variable)
            if within := [t for t in interactions if set(term.variables) <= set(t.variables)]:
                found[span] = min(map(self._of_cells, within))
            elif not variable.levels or (variable.polynomial and not term.every_level[0]):
                found[span] = min(own)
            elif term.every_level[0]:  # each is the level's own, at the others' references
                others = (self.by_level(v)[0] for v in design.variables if v != variable)
                found[span] = np.minimum(own, min(others, default=math.inf))
            else:
                found[span] = np.minimum(own[1:], own[0])
        return found

    def of_terms(self, design: Design) -> dict[str, float]:
        found = self.of_coefficients(design)
        return {name: found[span].min(initial=math.inf) for name, span in design.spans.items()}

    def _of_cells(self, term: DesignTerm) -> float:
        return min(self.cells.get(term.name, math.inf), *map(self.of_variable, term.variables))


def _by_cell(data: ModelData, factors: Sequence[Variable], kind: OutcomeKind) -> Array:
    shape = [len(levels_of(variable)) for variable in factors]
    if (size := math.prod(shape)) > _MOST_CELLS:
        return np.zeros((3, 1))
    codes = [data.values[variable.name].data[data.rows] for variable in factors]
    if factors[1:]:
        codes = [np.asarray(np.ravel_multi_index(tuple(np.array(codes, np.intp)), shape))]
    return patients_behind(data, codes[0], size, kind)


def _ends(frame: ModelFrame, names: Sequence[str]) -> dict[str, Array]:
    """Each number's least and greatest value, where no partition would know them."""
    if isinstance(frame, ModelData) or not names:
        return {}

    def own(data: ModelData) -> Array:
        numbers = (data.values[name].data[data.rows] for name in names)
        return np.array([(x.min(), x.max()) for x in numbers], float).T

    return dict(zip(names, frame.parts.total(own, widest).T, strict=True))


def _varying(data: ModelData, x: Array, ends: Array | None) -> Array:
    """The patients above a number's least value, and below its greatest.

    If all but a few have the same dose, its coefficient describes those few.
    """
    least, greatest = (x.min(), x.max()) if ends is None else ends
    sides = x > least, x < greatest
    if data.sampling.patients is None and data.sampling.frequencies is None:
        return np.array([*map(np.count_nonzero, sides)])
    return np.array([patients_under(data, side, 2)[0, 1] for side in sides])


def levels_of(variable: Variable) -> tuple[str, ...]:
    """A number that is always 0 or 1 has two, and any other none."""
    return variable.levels or (("No", "Yes") if variable.binary else ())
