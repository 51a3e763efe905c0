"""The shape that every result shares, and the record from which a report is written."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from covstats.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd

    from covstats.render import Style, Table
    from covstats.render.figure import Figure

# What a sentence of the methods is about, in the order in which a report tells it.
MethodTopic = Literal[
    "source",
    "setting",
    "sampling",
    "eligibility",
    "measurement",
    "preparation",
    "missing_codes",
    "exposure",
    "outcome",
    "predictors",
    "predictor_forms",
    "sample_size",
    "description",
    "missing_data",
    "partition",
    "selection",
    "imbalance",
    "confounding",
    "model",
    "weights",
    "clusters",
    "tuning",
    "threshold",
    "prediction",
    "refinement",  # of a fitted model into another, as by shrinkage or into points
    "inference",
    "subgroups",
    "sensitivity",
    "diagnostics",
    "validation",
    "external_validation",
    "performance",
    "updating",
    "explanation",
]

# Those that are about the patients and their data, whichever model is then fitted.
COHORT_TOPICS: set[MethodTopic] = {
    "source",
    "setting",
    "sampling",
    "eligibility",
    "measurement",
    "preparation",
    "missing_codes",
    "partition",
}

# What a table or figure gives the reader. Checklists are filled from these and nothing else.
Finding = Literal[
    "flow",
    "characteristics",
    "characteristics_by_cohort",
    "age",
    "sex",
    "missingness",
    "follow_up",
    "events",
    "crude_estimates",
    "adjusted_estimates",
    "absolute_risk",
    "subgroup_estimates",
    "sensitivity_analysis",
    "diagnostics",
    "full_model",
    "performance",
    "subgroup_performance",
    "cluster_performance",
    "updating",
    "importance",
]


Sentence = tuple[MethodTopic, str]


@dataclass(frozen=True)
class Fact(ABC):
    """One thing that was done, as plain data. It is put into words only on request."""

    model: str = field(default="", kw_only=True)  # its model's name, in a comparison of several

    @abstractmethod
    def sentences(self) -> Iterable[Sentence]: ...

    @property
    def topics(self) -> set[MethodTopic]:
        return {topic for topic, _ in self.sentences()}


@dataclass(frozen=True)
class Method(Fact):
    """A sentence or two of the methods section: plain prose, in the past tense.

    Args:
        topic: what it is about, such as "predictor_forms" or "missing_data". That sets its place.
        text: the sentences.
        model: its model's name, in a comparison of several.
        detail: its exact code or settings, for a supplement.

    >>> cs.Method("predictor_forms", "Urea was capped at 30 mmol/L.")
    """

    topic: MethodTopic
    text: str
    detail: str = field(default="", kw_only=True)

    def sentences(self) -> Iterable[Sentence]:
        return [(self.topic, self.text)]


@dataclass(frozen=True)
class Exclusion:
    """One line of the flow of patients."""

    reason: str
    rows: int  # negative where follow-up was split into further rows
    left: bool = True  # False for rows that stayed although their condition was unknown
    patients: int | None = None  # where an id repeats: those whom it concerns in all their rows


@dataclass(frozen=True)
class Sample:
    """The rows that one analysis used, traced back to the file."""

    analysis: str
    loaded: int
    exclusions: tuple[Exclusion, ...] = ()  # the cohort's, shared by all its analyses
    lost: tuple[Exclusion, ...] = ()  # this analysis's own, such as missing values
    events: int | None = None
    cohort: str = ""  # the cohort's name, where a study has several
    patients: int | None = None  # where an id repeats: the cohort's, before the analysis lost any

    @property
    def n(self) -> int:
        return self.loaded - sum(step.rows for step in self.exclusions + self.lost if step.left)

    @property
    def people(self) -> int:
        """The patients who have those `n` rows."""
        lost = [step.patients for step in self.lost if step.left]
        if self.patients is None or None in lost:
            return self.n
        return self.patients - sum(filter(None, lost))

    @property
    def fewest(self) -> int:
        """The smallest count that all of the analysis rests on: of patients or of events."""
        return self.people if self.events is None else min(self.people, self.events)


@dataclass(frozen=True)
class Record:
    """How a result was made."""

    facts: tuple[Fact, ...] = ()
    samples: tuple[Sample, ...] = ()
    libraries: tuple[str, ...] = ()  # distributions, besides covstats, that gave its numbers

    def __add__(self, other: Record) -> Record:
        return Record(
            tuple(dict.fromkeys(self.facts + other.facts)),
            tuple(dict.fromkeys(self.samples + other.samples)),
            tuple(dict.fromkeys(self.libraries + other.libraries)),
        )

    @property
    def fewest(self) -> float:
        """The smallest count of patients or events in any of its samples."""
        return min((sample.fewest for sample in self.samples), default=math.inf)

    @property
    def methods(self) -> tuple[Method, ...]:
        """The facts in words."""
        said = (Method(*one, model=fact.model) for fact in self.facts for one in fact.sentences())
        return tuple(dict.fromkeys(said))

    def of_model(self, name: str) -> Record:
        """The record of one model among several, so that a report can say whose each step was."""
        named = (f if f.topics <= COHORT_TOPICS else replace(f, model=name) for f in self.facts)
        return replace(self, facts=tuple(named))

    def without(self, *topics: MethodTopic) -> Record:
        """The record less the facts that are only about these topics."""
        return replace(self, facts=tuple(f for f in self.facts if not f.topics <= {*topics}))


@dataclass(frozen=True)
class Exhibit:
    """A table or figure for a report, with what it shows."""

    content: Table | Figure
    shows: tuple[Finding, ...] = ()
    repeats: bool = False  # it only says again what another of the result's exhibits does
    supplementary: bool = False


class Result(ABC):
    """Numbers (`tidy`), a publication table (`table`), a figure (`plot`) and their `record`.

    Subclasses are dataclasses with `frozen=True, eq=False, repr=False`. Their tables and figures
    say how many patients they rest on: see `render.withholding`.

    >>> result = cs.distributions("death ~ urea", cohort)
    """

    @abstractmethod
    def tidy(self) -> pd.DataFrame:
        """The plain numbers.

        >>> result.tidy()
        """

    @abstractmethod
    def table(self) -> Table:
        """The numbers laid out for a paper.

        >>> result.table()
        """

    @abstractmethod
    def record(self) -> Record:
        """How the result was made.

        >>> result.record()
        """

    def records(self) -> list[Record]:
        """A record for each model, where a result sets several side by side."""
        return [self.record()]

    def plot(self) -> Figure:
        """The result's figure, if it has one.

        >>> result.plot()
        """
        raise OptionError("This result has no figure. Use .table() or .tidy().")

    def exhibits(self) -> list[Exhibit]:
        """The tables and figures that a report shows for this result."""
        return [Exhibit(self.table())]

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.table()._repr_mimebundle_(**options)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    """A result with nothing more to ask of it, such as a test: its parts are made once."""

    numbers: pd.DataFrame
    layout: Table
    history: Record
    shows: tuple[Finding, ...] = ()
    draw: Callable[[], Figure] | None = None
    says: Callable[[Style], str] | None = None  # its finding, as a clause for a report's results
    reported: Record | None = None  # what a report takes, if not all of its history

    def tidy(self) -> pd.DataFrame:
        return self.numbers.copy()

    def table(self) -> Table:
        return self.layout.resting_on(self.history.fewest)

    def record(self) -> Record:
        return self.history

    def records(self) -> list[Record]:
        return [self.reported or self.history]

    def plot(self) -> Figure:
        return self.draw().resting_on(self.history.fewest) if self.draw else super().plot()

    def exhibits(self) -> list[Exhibit]:
        if not self.draw:
            return [Exhibit(self.table(), self.shows)]
        figure = self.plot()
        return [Exhibit(self.table(), self.shows), Exhibit(figure, self.shows, figure.prints_table)]
