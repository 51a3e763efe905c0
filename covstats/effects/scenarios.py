"""The fitted patients as they would be with other values: what effects are read from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort import Cohort, preparation
from covstats.cohort.operations import under_later_names
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import levels_of
from covstats.engine.blocks import Array
from covstats.errors import FitError, OptionError, examples, suggestion
from covstats.formula import (
    Columns,
    Design,
    DesignRows,
    ModelData,
    Name,
    Variable,
    columns_in,
    level_name,
    replay,
)
from covstats.partitions import Partitions
from covstats.prose import listing
from covstats.steps.step import replay_steps

MAX_LEVELS = 50
Changes = Mapping[str, Sequence[Any] | Array]  # by column, on the analyst's scale


def check_describes_cohort(model: RegressionModel) -> None:
    if model.analysis.plan.balance:
        raise OptionError("A balanced fit does not describe the cohort. Fit without balance().")


def column_named(model: RegressionModel, name: str) -> str:
    """A column that the model rests on, which may be asked for in another letter case."""
    sources = (source for step in model.preparation for source in step.sources)
    return Columns([*model.columns, *sources]).find(name)


def made_from(model: RegressionModel, column: str) -> set[str]:
    """A column, and those that were derived from it before the model was fitted."""
    return {column, *preparation.dependents(model.preparation, column)}


def variables_of(model: RegressionModel, column: str, strata: bool = False) -> list[Variable]:
    """The model's variables that follow a column."""
    every = [*model.design.variables, *(model.design.strata if strata else ())]
    names = made_from(model, column)
    found = [variable for variable in every if names & set(columns_in(variable.expression))]
    if not found:
        known = columns_in(*(variable.expression for variable in every))
        raise OptionError(
            f"The model does not use a column {column!r}. {suggestion(column, known)}"
        )
    return found


def variable_named(model: RegressionModel, name: str) -> Variable:
    """A variable that is a term of its own and in no other, by its name or its column's."""
    return variables_alone(model, name)[0]


def variables_alone(model: RegressionModel, *names: str) -> list[Variable]:
    """Variables that are terms of their own, and in no other but their products."""
    found = []
    for name in names:
        named = [variable for variable in model.design.variables if variable.name == name]
        variable, *others = named or variables_of(model, column_named(model, name))
        if isinstance(variable.expression, Name):
            others += variables_of(model, variable.expression.name)
        found.append((variable, {variable, *others}))
    chosen = [variable for variable, _ in found]
    for name, (variable, related) in zip(names, found, strict=True):
        terms = [term for term in model.design.terms if related & set(term.variables)]
        apart = [t.name for t in terms if not (t.variables[1:] and set(t.variables) <= set(chosen))]
        if apart != [variable.name]:
            raise OptionError(
                f"{name} must enter the model as one term, but is in {examples(apart)}."
            )
    return chosen


def label_of_column(model: RegressionModel, column: str) -> str:
    return model.labels.get(column_named(model, column), column)


def described(model: RegressionModel, values: Mapping[str, Any]) -> str:
    return listing(f"{label_of_column(model, k)} {level_name(v)}" for k, v in values.items())


def differences(model: RegressionModel, changes: Changes, remedy: str) -> Array:
    """The design's row for a patient with each set of values but the first, less the first."""
    changes = {column_named(model, name): values for name, values in changes.items()}
    varied = [name for name in changes if variables_of(model, name) and len(set(changes[name])) > 1]
    moved = {name for column in varied for name in made_from(model, column)}
    terms, size = [], len(next(iter(changes.values())))
    for term in model.design.terms:
        used = columns_in(*(variable.expression for variable in term.variables))
        if moved & set(used):
            terms.append(term)
            if unset := sorted(_unset(model, used, set(changes))):
                raise OptionError(
                    f"Through {term.name}, the effect depends on {unset[0]}. {remedy}"
                )
    patient = Cohort(pd.DataFrame(index=range(size))).evolve(preparation=model.preparation)
    if model.cohort is not None and not model.cohort.partitioned:  # steps may read other columns
        patient = model.cohort.take(np.zeros(size, np.intp))
    design = Design(tuple(terms), intercept=False)
    rows = replay(design, replay_steps(model.learnt, preparation.assign(patient, changes)))
    if rows.n < size:
        raise OptionError(f"The values of {examples(changes)} cannot be missing.")
    x, weights = rows.matrix(), np.zeros((size - 1, model.design.width))
    for name, span in design.spans.items():
        weights[:, model.design.spans[name]] = x[1:, span] - x[0, span]
    return weights


def fewest(model: RegressionModel, weights: Array) -> Array:
    """The smallest count behind each combination of the coefficients."""
    behind = np.where(weights != 0, model.support.of_coefficients(model.design), np.inf)
    return behind.min(axis=1, initial=model.support.overall)


def _unset(model: RegressionModel, columns: Sequence[str], given: set[str]) -> set[str]:
    """The columns whose values a term still needs, once those `given` are followed through."""
    follow = {name for column in given for name in made_from(model, column)} - given
    needed = set(columns)
    for step in reversed(model.preparation):
        if step.column in needed & follow:
            needed |= set(step.sources)
    return needed - follow - given


class Scenarios(NamedTuple):
    """Some of the fitted rows, as they were and as they would be."""

    actual: ModelData
    changed: list[DesignRows]
    among: Array | bool = True  # those who are averaged over


@dataclass(frozen=True, eq=False)
class Exposure:
    """The values of one column, each of which everyone is given in turn."""

    column: str
    label: str
    levels: list[str]
    values: list[Any]

    @classmethod
    def of(cls, model: RegressionModel, column: str, at: Sequence[Any] | None) -> Exposure:
        check_describes_cohort(model)
        column = column_named(model, column)
        variables = variables_of(model, column, strata=True)
        for term in model.design.terms:
            known = model.parameters.estimable[model.positions(term.name)].all()
            if not known and set(term.variables) & set(variables):
                raise FitError(f"{term.name} has coefficients that could not be estimated.")
        if at is None:
            levels, values = _own_levels(model.each[0], column, variables)
        elif not pd.api.types.is_list_like(at) or not len(at) or pd.isna(list(at)).any():
            raise OptionError(f"at must list values of {column}, as in at=[50, 70], not {at!r}.")
        else:
            levels, values = [*map(level_name, at)], list(at)
        if not 2 <= len(levels) <= MAX_LEVELS:
            raise OptionError(f"Compare 2 to {MAX_LEVELS} values of {column}, not {len(levels):,}.")
        return cls(column, label_of_column(model, column), levels, values)

    def fewest(self, model: RegressionModel) -> Array:
        """The smallest count behind each value."""
        support, (variable, *others) = model.support, variables_of(model, self.column, strata=True)
        known = dict(zip(levels_of(variable), support.by_level(variable), strict=False))
        crossed = any(t.variables[1:] and variable in t.variables for t in model.design.terms)
        if others or crossed or not set(self.levels) <= set(known):
            columns = made_from(model, self.column)
            known = dict.fromkeys(self.levels, support.of_columns(columns, model.design))
        return np.minimum([known[level] for level in self.levels], support.categories)

    def scenarios(self, model: SingleRegression) -> Partitions[Scenarios]:
        """The fitted rows, with everyone at each value."""
        variables, learnt = variables_of(model, self.column, strata=True), model.learnt
        column, values, training = self.column, self.values, model.training if learnt else None

        def scenario(data: ModelData, value: Any) -> DesignRows:
            before_steps = data.cohort if training is None else training
            everyone = {column: pd.Series([value]).repeat(len(before_steps)).array}
            changed = replay_steps(learnt, preparation.assign(before_steps, everyone))
            read = {variable.name: variable.read(changed) for variable in variables}
            return replace(data, values={**data.values, **read})

        design, followers = model.design, made_from(model, column)
        steps = (s for s in under_later_names(model.preparation) if s.column in followers)
        sources = {name for step in steps for name in step.sources} & {*model.frame.cohort.columns}
        frame = model.frame
        if model.robust:
            if frame.sampling.has_repeats and frame.outcome.entry is not None:
                # A partition holds whole patients, or knows its clusters, but not both.
                frame.in_memory("With robust errors and episodes of follow-up, standardisation")
            frame = frame.in_units
        parts = frame.parts_with([*design.variables, *design.offsets], sorted(sources))
        return parts.map(lambda data: Scenarios(data, [scenario(data, value) for value in values]))


def _own_levels(
    model: SingleRegression, column: str, variables: list[Variable]
) -> tuple[list[str], list[Any]]:
    """A factor's levels, and for each a value of the column that gives it."""
    own = [v for v in variables if columns_in(v.expression) == [column]]
    if len(own) != 1 or not (own[0].levels or own[0].binary):
        raise OptionError(f"Say which values of {column} to compare, as in at=[50, 70].")
    (variable,) = own

    def first_values(data: ModelData) -> dict[float, Any]:
        codes, first = np.unique(data.values[variable.name].data[data.rows], return_index=True)
        values = data.cohort.column(column).iloc[np.arange(data.total)[data.rows][first]]
        return dict(zip(codes.tolist(), values.tolist(), strict=True))

    found = model.frame.parts_with(own).total(first_values, lambda first, later: later | first)
    levels, codes = variable.levels or ("No", "Yes"), sorted(found)
    return [levels[int(code)] for code in codes], [found[code] for code in codes]
