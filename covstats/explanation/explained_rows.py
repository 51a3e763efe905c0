"""The rows and the variables that an explanation is about."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.derived import derived_again, derived_among
from covstats.cohort.operations import dependents
from covstats.core.model import Model
from covstats.core.predictor import LinearPredictor
from covstats.describe.per_patient import Patients
from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.explanation.shapley import Predict
from covstats.formula import Design, Name, Node, columns_in
from covstats.formula.values import settled
from covstats.prose import counted, phrase
from covstats.steps.step import replay_steps


@dataclass(frozen=True, eq=False)
class ExplainedRows:
    """Rows that have a prediction; a seeded sample of them, in a large cohort."""

    given: Cohort
    prepared: Cohort  # by the fit's steps
    description: str

    @property
    def weights(self) -> Array:
        weights = self.given.weights()
        return np.ones(len(self.given)) if weights is None else np.nan_to_num(weights)

    def patients(self, rows: Array) -> int:
        """Those with any of the rows under a mask."""
        return self._patients.among(rows)

    @functools.cached_property
    def _patients(self) -> Patients:
        return Patients.of(self.given.repeating_patients, len(self.given))

    @classmethod
    def of(
        cls,
        model: Model,
        data: Cohort,
        most: int,
        seed: int,
        predict: Predict,
        labelled: bool = False,
    ) -> ExplainedRows:
        """With `labelled`, rows need an outcome too, and a sample favours a rare one."""
        data = data.repeated()
        if model.takes_episodes and not labelled and data.repeating_patients is not None:
            # A further episode with the same predictors is no further patient to explain.
            read = [data.column(name) for name in model.inputs if name in data.columns]
            data = data.take(~pd.MultiIndex.from_arrays([data.patients(), *read]).duplicated())
        order, how = np.random.default_rng(seed).permutation(len(data)), "a random sample"
        if labelled:
            outcome = model.read_outcome(data)
            order = order[~outcome.missing[order]]
            if outcome.time is None and not predicts_number(model):  # prevalence changes no AUC
                event = outcome.value[order] == 1
                turns = np.where(event, np.cumsum(event), np.cumsum(~event))
                order, how = order[np.argsort(turns, kind="stable")], "an outcome-balanced sample"
        size = most
        while True:
            drawn = np.sort(order[:size])
            given = data.take(drawn)
            prepared = model.prepare(given)
            complete = np.flatnonzero(~np.isnan(predict(prepared)))
            if len(complete) >= most / 2 or size >= len(order):
                break
            size *= 2
        if not len(complete):
            raise DataError(
                f"None of the {len(data):,} rows is complete, so none has a prediction."
            )
        description = counted(len(complete), "row")
        if len(drawn) < len(order):
            description = phrase(
                "{} of {} of {} rows (seed {})", how, len(complete), len(data), str(seed)
            )
        elif lost := len(data) - len(complete):
            description += phrase(" ({} with missing values left out)", counted(lost, "row"))
        return cls(given.take(complete), prepared.take(complete), description)


@dataclass(frozen=True, eq=False)
class OwnVariables:
    """A model's columns, of which any that was derived from the others only follows them."""

    model: Model

    @functools.cached_property
    def derived(self) -> dict[str, Node]:
        """One that was imputed on its own no longer follows."""
        found = derived_among(self.model.preparation, self.model.formula.columns)
        steps = self.model.learnt
        return {k: node for k, node in found.items() if not any(s.imputes(k) for s in steps)}

    def behind(self, columns: Iterable[str]) -> list[str]:
        return columns_in(*(self.derived.get(name, Name(name)) for name in columns))

    def to_mix(self, rows: ExplainedRows) -> Cohort:
        """The rows whose values can be exchanged: imputed, and as yet in their sources' units."""
        if not self.derived:
            return rows.prepared
        given = self.model.as_trained(rows.given).evolve(preparation=self.model.preparation)
        return replay_steps([step for step in self.model.learnt if step.fills_gaps], given)

    def reading(self, predict: Predict, columns: Sequence[str]) -> Predict:
        """For a function of prepared `columns`, the same function of mixed rows."""
        if not self.derived:
            return predict
        derived = [name for name in columns if name in self.derived]
        later = [step for step in self.model.learnt if not step.fills_gaps]

        def of_mixed(rows: Cohort) -> Array:
            rows = rows.evolve(preparation=self.model.preparation)
            return predict(replay_steps(later, derived_again(rows, derived, self.behind(derived))))

        return of_mixed

    def summed(self, amounts: pd.DataFrame) -> pd.DataFrame:
        """A derived column's amounts are shared equally among its sources."""
        totals = pd.DataFrame(0.0, amounts.index, self.behind(amounts))
        for name in amounts:
            for source in (sources := self.behind([name])):
                totals[source] += amounts[name] / len(sources)
        return totals


def fewest_behind(
    model: Model, names: Iterable[str], rows: ExplainedRows | None = None
) -> dict[str, float]:
    """For each column: the smallest count among the training patients, and among any `rows`."""
    design, found = model.linear.design if model.linear else None, {}
    for name in names:
        found[name] = model.support.of_columns([name, *dependents(model.preparation, name)], design)
        if rows is not None and name in rows.given.columns:
            values = settled(rows.given.values(name))
            known = values.data[~values.missing]
            is_factor = values.kind != "number" or np.isin(known, (0, 1)).all()
            groups = (
                (values.data == x for x in np.unique(known)) if is_factor else [~values.missing]
            )
            found[name] = min([found[name], *map(rows.patients, groups)])
    return found


def sample(count: int, most: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def columns_of(design: Design) -> list[str]:
    """The cohort's columns that a linear predictor reads."""
    return columns_in(*(variable.expression for variable in (*design.variables, *design.offsets)))


def one_line(model: Model) -> LinearPredictor | None:
    """The model's linear predictor, if it has just one."""
    return model.linear if model.linear and len(model.linear.beta) == 1 else None


def labels_of(model: Model, data: Cohort | None, names: Iterable[str]) -> dict[str, str]:
    """Labels from the cohort in hand, or else the model's own."""
    known = {**model.labels, **({} if data is None else data.labels)}
    return {name: known.get(name, name) for name in names}


def predicts_number(model: Model) -> bool:
    """Whether the outcome is a measurement, a count or a rank, rather than an event."""
    return model.kind in ("number", "count", "category")


def is_unordered(model: Model) -> bool:
    """Whether it predicts categories that have no rank to stand for them."""
    if model.votes:
        return any(is_unordered(voter) for voter, _ in model.votes)
    return model.kind == "category" and not one_line(model)


def one_output(model: Model, time: float | None) -> Predict:
    """The model's score for prepared rows. Of categories, that is the expected rank."""
    if model.kind != "category":
        return lambda cohort: model.output(cohort, time)
    return lambda cohort: (chances := model.output(cohort, time)) @ np.arange(chances.shape[1])
