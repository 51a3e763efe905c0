"""How a whole sample was drawn or weighted, which a cohort remembers as its rows are taken."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from covstats.engine.blocks import Array
from covstats.engine.whole_sample import SamplePart, WholeSample
from covstats.errors import OptionError
from covstats.formula import Formula, Node
from covstats.result import Fact


@dataclass(frozen=True, eq=False)
class Remaking:
    """How to repeat, in each imputation, a design that was estimated from incomplete columns."""

    source: Any  # the cohort before the design
    terms: tuple[tuple[Node, ...], ...]  # that the design reads
    apply: Callable[[Any], Any]  # from a completed source to its cohort under the design
    words: str


class ScatteredSample(ABC):
    """A whole sample whose rows lie in partitions, where hidden columns give their places."""

    is_survey: bool
    columns: tuple[str, ...]  # the hidden ones that `of_part` reads
    units: tuple[Node, ...]  # whose values name a row's unit; without any, each row is one

    @abstractmethod
    def of_part(self, part: Any, rows: Array | slice, units: Array) -> SamplePart:
        """For some rows of a partition, from the numbers of their units."""

    @abstractmethod
    def collected(self, frame: Any) -> WholeSample:
        """For the rows in hand, once they and their hidden columns are in one frame."""


@dataclass(frozen=True, eq=False)
class Scheme(ABC):
    """The part of a study design that belongs to the sample as it was when this was declared.

    A survey is one case, and weights from an estimated score are another. A case supplies:

    - `whole`, with a row for each of the cohort's. For a score it is
      `WholeSample.independent(cohort.units()).estimated(...)`; on a cohort that has a
      scheme already, start from that one's `whole`. It also gives the degrees of freedom.
    - `facts` for the Methods, each with a tag in `saving/tags.py`, and a `note` for tables' feet.
    - `refusal`, and `clustered` if a model's `cluster=` can be followed.

    The weights themselves are an ordinary column: `cohort.with_study(weights=name, scheme=case)`.
    Every analysis then gets both from `cohort.sampling(rows)`.
    """

    whole: Any  # a `WholeSample`; in a partitioned cohort, a `ScatteredSample`
    columns: tuple[str, ...]  # those that it was read from, which `.` leaves out

    @property
    def treatment(self) -> str:
        """The variable whose groups it was made to balance, if any."""
        return ""

    @property
    def heading(self) -> str:
        """For estimates that it alone adjusts for confounding, and that are therefore not crude."""
        return ""

    @property
    @abstractmethod
    def facts(self) -> tuple[Fact, ...]: ...

    @property
    @abstractmethod
    def note(self) -> str:
        """How rows were weighted and errors found, in a sentence or two."""

    @abstractmethod
    def refusal(self, option: str) -> OptionError:
        """Why an analysis cannot have its own "weights", "frequencies" or "cluster"."""

    def clustered(self, cluster: str) -> Self:
        """For an analysis that has its own `cluster=`."""
        raise self.refusal("cluster")

    def check_outcome(self, outcome: Node, cohort: Any) -> None:  # noqa: B027
        """Refuse an outcome that the design itself was made from."""

    def check_change(self, column: str, design: Collection[str]) -> None:  # noqa: B027
        """Refuse to change a column, if the `design`'s weights and clusters are its own work."""

    def remaking(self, cohort: Any, formula: Formula) -> Remaking | None:
        """For a model of `formula`. None if no imputed value could change the design."""
        return None

    def take(self, rows: Array) -> Self:
        return replace(self, whole=self.whole.take(rows))

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, columns=tuple(names[name] for name in self.columns if name in names))
