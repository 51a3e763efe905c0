"""One model's predictions for one cohort: which rows were used, and whether it had seen them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort, as_cohort
from covstats.cohort.patients import check_grouping
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError
from covstats.evaluation.aims import Moment
from covstats.evaluation.overlap import rows_of_seen_patients, seen_rows
from covstats.evaluation.predictions import Predictions
from covstats.formula import Name, Node, parse_formula, read_variable
from covstats.prose import (
    counted,
    in_sentence,
    in_set,
    listing,
    moment,
    phrase,
    the_model,
    the_score,
)
from covstats.result import Exclusion, Sample

MAX_SUBGROUPS = 200
UNNAMED = "Model"


@dataclass(frozen=True, eq=False)
class ScoredCohort:
    model: str
    cohort: Cohort
    rows: Array  # those with both a prediction and an outcome
    predictions: Predictions
    lost: tuple[Exclusion, ...] = ()
    fitted_to: tuple[Cohort, ...] = ()
    columns: tuple[str, ...] = ()  # those that the model reads
    own_threshold: bool = False  # it is the model's own, which the model's record states
    chosen_threshold: bool = True  # by the analyst, rather than the usual 0.5
    held_out: bool = False  # the predictions are those of a cross-validation
    notes: tuple[str, ...] = ()
    moment: Moment | None = None
    whole: ScoredCohort | None = None  # the rows of all the landmarks, of which this is one
    is_column: bool = False  # a score as it stands in the data, and so not to be called a model
    rounded_to: int = 0  # how many values tallied predictions kept, if not all
    singled: ScoredCohort | None = None  # a few of the rows that were tallied, one by one

    @classmethod
    def of(cls, model: str, cohort: Cohort, everyone: Predictions, **origin: Any) -> ScoredCohort:
        """From predictions for every row of the cohort, some of which may be missing."""
        everyone = with_patients(everyone, cohort)
        unknown, rows = int(everyone.unknown.sum()), np.flatnonzero(everyone.complete)
        unscored = len(cohort) - len(rows) - unknown
        if not len(rows):
            raise DataError(
                f"None of the {len(cohort):,} rows can be evaluated: {unknown:,} lack the outcome "
                f"and {unscored:,} a prediction."
            )
        p = everyone.take(rows) if len(rows) < len(cohort) else everyone
        lost = {"Missing outcome": everyone.unknown, "No prediction": ~everyone.complete}
        return cls(model, cohort, rows, p, tuple(cohort.losing(lost)), **origin).checked()

    def at(self, landmark: Moment, chosen: Array) -> ScoredCohort:
        """Those of the stacked rows, `chosen` among the cohort's, that are at one landmark."""
        own = np.flatnonzero(chosen[self.rows])
        p = replace(self.predictions.take(own), patients=None)  # each has one row here
        return replace(self, rows=self.rows[own], predictions=p, moment=landmark, whole=self)

    def checked(self) -> ScoredCohort:
        p, name = self.predictions, self.cohort.name
        if p.horizon is not None and p.horizon > (end := p.outcome.times.max()):
            where = f" in {name}" if name else ""
            remedy = " Choose earlier landmarks, or a shorter horizon." if p.after_landmark else ""
            if p.after_landmark and self.moment:
                where += f" from the landmark {self.moment.value:g}"
            raise OptionError(
                f"Follow-up{where} ends at {end:g}, so outcomes by {p.horizon:g} are unknown."
                + remedy
            )
        return self

    @functools.cached_property
    def seen(self) -> int:
        """The rows that the model was fitted to."""
        if self.whole and self.whole.seen in (0, len(self.whole.rows)):
            return min(self.whole.seen, len(self.rows))
        found = (seen_rows(old, self.cohort, self.columns, self.rows) for old in self.fitted_to)
        return min(sum(found), len(self.rows))

    @functools.cached_property
    def related(self) -> int:
        """The other rows of patients whom the model was fitted to."""
        if self.apparent or (self.whole and not self.whole.mark):
            return 0
        found = (
            rows_of_seen_patients(old, self.cohort, self.columns, self.rows)
            for old in self.fitted_to
        )
        return max(min(sum(found), len(self.rows)) - self.seen, 0)

    @property
    def apparent(self) -> bool:
        return self.seen == len(self.rows)

    @property
    def mark(self) -> str:
        """Why the performance is optimistic, if it is."""
        if self.seen:
            return "apparent" if self.apparent else "partly apparent"
        return "not independent" if self.related else ""

    @property
    def when(self) -> str:
        """Such as "By 30 days", where there are several horizons or landmarks."""
        if not self.moment:
            return ""
        column, value, clock = self.moment
        time = moment(value, clock or self.predictions.outcome.time_label)
        return f"{'By' if column == 'time' else 'At'} {time}"

    @property
    def called(self) -> str:
        """Its model or score, within a sentence."""
        return the_score(self.model) if self.is_column else the_model(self.model)

    def leading(self, names: Sequence[str], asked: bool) -> str:
        """The metric to show alone. Harrell's C would be the same at every horizon."""
        return "auc" if self.moment and "auc" in names and not asked else names[0]

    def marked(self, label: str) -> str:
        return f"{label} ({self.mark})" if label and self.mark else label or self.mark.capitalize()

    @property
    def sample(self) -> Sample:
        if self.whole:
            return self.whole.sample
        name = f"Evaluation for {in_sentence(self.predictions.outcome.label)}"
        return self.cohort.sample(name, *self.lost, events=self.predictions.events)

    def loss(self) -> str:
        """A sentence on the rows that were left out, if any were."""
        kinds = ("no outcome", "no prediction")
        parts = [
            counted(step.rows, "row") + f" with {kind}"
            for step, kind in zip(self.lost, kinds, strict=True)
            if step.rows
        ]
        where = in_set(self.cohort.name)
        return phrase("The evaluation{} left out {}.", where, listing(parts)) if parts else ""

    def parts(self, by: str | Sequence[str] | None = None) -> Iterator[Part]:
        """Everyone, and then each subgroup. Rows that lack a value form one of their own."""
        yield Part(self, self.predictions)
        for node in variables_in(by, self.cohort):
            variable, values = read_variable(node, self.cohort, categorical=True)
            check_grouping(self.cohort, str(node), values.data)
            if len(variable.levels) > MAX_SUBGROUPS:
                raise DataError(
                    f"{node} has {len(variable.levels):,} values, over the limit of "
                    f"{MAX_SUBGROUPS} subgroups. Band it with cut(), or pool its levels."
                )
            codes = values.data[self.rows] % (len(variable.levels) + 1)
            for code, level in enumerate([*variable.levels, "Missing"]):
                if len(members := np.flatnonzero(codes == code)):
                    yield Part(
                        self, self.predictions.take(members), str(node), variable.label, level
                    )


@dataclass(frozen=True, eq=False)
class Part:
    """A scored cohort's patients, or a subgroup of them."""

    scored: ScoredCohort
    predictions: Predictions
    variable: str = ""
    label: str = ""
    level: str = ""

    @property
    def keys(self) -> dict[str, str]:
        names = {"model": self.scored.model, "cohort": self.scored.cohort.name}
        return names | {"when": self.scored.when, "variable": self.variable, "level": self.level}


def study_arrays(cohort: Cohort) -> dict[str, Any]:
    """The fields of `Predictions` that the cohort's study design settles, for all of its rows."""
    arrays: dict[str, Any] = {}
    if cohort.id is not None and (patients := cohort.patients()).max(initial=0) < len(cohort) - 1:
        arrays["patients"] = patients
    if scheme := cohort.study.scheme:
        arrays |= {"whole": scheme.whole, "places": scheme.whole.places}
    if cohort.clusters() is not None:
        arrays["clusters"] = cohort.units()
    if (weights := cohort.weights()) is not None:
        arrays["sampling"] = weights / (weights[weights > 0].mean() if (weights > 0).any() else 1)
    return arrays


def with_patients(p: Predictions, cohort: Cohort) -> Predictions:
    """Predictions for all rows of a cohort, under its study design."""
    return replace(p, **study_arrays(cohort))


def named_cohorts(data: Any) -> list[Cohort]:
    """One cohort or frame, a list of them, or a dictionary of them by name."""
    if isinstance(data, Mapping):
        cohorts = [as_cohort(rows).evolve(name=str(name)) for name, rows in data.items()]
    elif isinstance(data, list | tuple):
        cohorts = [as_cohort(rows) for rows in data]
        if len({cohort.name for cohort in cohorts} - {""}) < len(cohorts):
            cohorts = [c.evolve(name=f"Cohort {k}") for k, c in enumerate(cohorts, 1)]
    else:
        cohorts = [as_cohort(data)]
    if not cohorts:
        raise OptionError("Give at least one cohort, as in {'Test': test}.")
    return cohorts


def variables_in(by: str | Sequence[str] | None, cohort: Cohort) -> Iterator[Node]:
    for text in [] if by is None else by if isinstance(by, list | tuple) else [by]:
        if not isinstance(text, str):
            raise OptionError(f"by must name columns, as in by='sex + site', not {text!r}.")
        yield from [Name(text)] if text in cohort.columns else parse_formula(text, cohort).variables
