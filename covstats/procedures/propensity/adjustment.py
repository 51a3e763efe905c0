"""What a weighted or matched cohort remembers of its propensity score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from covstats.cohort import Cohort, preparation
from covstats.cohort.scheme import Remaking, Scheme
from covstats.cohort.study import key_column, read_clusters
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank
from covstats.errors import DataError, OptionError
from covstats.formula import Formula, Node, columns_in
from covstats.formula.model_data import outcome_of
from covstats.procedures.propensity.estimands import Estimand
from covstats.procedures.propensity.score_estimation import Scores
from covstats.result import Fact

WEIGHT, MATCHED_SET = "propensity_weight", "matched_set"
NEGLIGIBLE = 0.1  # by convention, a standardised difference below this is no imbalance


class Adjuster(ABC):
    """A way from scores to a cohort. It holds no data, so that each imputation can repeat it."""

    noun: ClassVar[str]
    heading: ClassVar[str]
    estimand: Estimand

    @abstractmethod
    def apply(self, scores: Scores) -> Cohort: ...

    def terms(self, scores: Scores) -> tuple[tuple[Node, ...], ...]:
        """Those of its own models, and the variables that it reads."""
        return ()


@dataclass(frozen=True, eq=False)
class Adjustment(Scheme):
    """The rows of its `whole` are the patients of `scores.cohort`."""

    scores: Scores
    adjuster: Adjuster
    account: Fact
    footnote: str
    size: int  # of the cohort as it was made
    cluster: str = ""  # an analysis's own
    new_name: str = ""  # the treatment's, if it has been renamed

    @property
    def treatment(self) -> str:
        return self.new_name or self.scores.treatment.name

    @property
    def heading(self) -> str:
        return self.adjuster.heading

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(super().renamed(names), new_name=names.get(self.treatment, self.treatment))

    def check_change(self, column: str, design: Collection[str]) -> None:
        if column in design:
            raise OptionError(
                f"{column} comes from propensity-score {self.adjuster.noun}, which the errors and "
                "the Methods follow, so it cannot be changed. Use the options of .weighted() or "
                ".matched(), such as truncate=, or give the new column another name."
            )

    @property
    def facts(self) -> tuple[Fact, ...]:
        return (*self.scores.facts, self.account)

    @property
    def note(self) -> str:
        clustering = f" They also allow for clustering by {self.cluster}." if self.cluster else ""
        return self.footnote + clustering

    def refusal(self, option: str) -> OptionError:
        return OptionError(
            f"The cohort comes from propensity-score {self.adjuster.noun}, which settles how its "
            f"rows count. Leave out {option}=. Declare any sampling weights and units before the "
            "score is fitted, with survey()."
        )

    def clustered(self, cluster: str) -> Self:
        whole = self.whole
        if whole.is_survey:
            raise self.refusal("cluster")
        cohort, node = self.scores.cohort, self.scores.cohort.learnt(cluster)
        if cohort.parts(columns_in(node)).total(lambda part: pd.isna(key_column(part, node)).any()):
            raise DataError(
                f"{cluster} is missing for some patients. Exclude them before the score."
            )
        if cohort.partitioned:
            return replace(self, whole=whole.clustered(cohort, node), cluster=cluster)
        codes, home = read_clusters(cohort, cluster), np.zeros(len(whole.scales), np.intp)
        home[whole.every_unit] = codes
        if (home[whole.every_unit] != codes).any():
            raise OptionError(
                f"Matched sets span several values of {cluster}, so those are not independent. "
                f"Match within them, with matched(exact={cluster!r})."
            )
        return replace(self, whole=whole.grouped(dense_rank(home)[0]), cluster=cluster)

    def check_outcome(self, outcome: Node, cohort: Any) -> None:
        self.scores.check_outcome(outcome, cohort)

    def remaking(self, cohort: Any, formula: Formula) -> Remaking | None:
        scores = self.scores
        source = scores.with_known_treatment
        if len(source) == len(scores.before.cohort):
            return None  # no imputation would change the score
        if len(cohort) != self.size:
            raise OptionError(
                "Each imputation has its own score, and so its own patients, whose rows cannot be "
                "chosen or split afterwards. Use include() and exclude() before cs.propensity is "
                "fitted, and leave follow-up whole."
            )
        source = preparation.replay(cohort.preparation, source)
        if later := [name for name in formula.columns if name not in source.columns]:
            raise OptionError(
                f"Each imputation has its own score, so the model cannot use {later[0]}, which "
                "came after the score. Its weights and matched sets are allowed for without it."
            )
        return Remaking(
            source.evolve(labels=cohort.labels, references=cohort.references),
            ((outcome_of(scores.formula),), *scores.formula.terms, *self.adjuster.terms(scores)),
            # A model's own cluster= is laid over the design afterwards, as without imputation.
            lambda rows: self.adjuster.apply(scores.scoring.fit(rows.evolve(study=source.study))),
            f"The propensity score and the {self.adjuster.noun} were repeated within each "
            "imputation. The flow of patients is that of the first.",
        )


def with_design_columns(cohort: Cohort, columns: dict[str, Array]) -> Cohort:
    for name, values in columns.items():
        cohort = with_design_column(cohort, name, (), lambda _, own=values: own)
    return cohort


def with_design_column(
    cohort: Cohort, name: str, reads: Collection[str], read: Callable[..., Array]
) -> Cohort:
    """`read` gives its values in a cohort in memory that has the columns `reads`."""
    if name in cohort.columns:
        raise OptionError(f"The cohort has a column {name} already. Drop it, or rename it.")
    labels = {WEIGHT: "Propensity-score weight", MATCHED_SET: "Matched set"}
    added = cohort.computing(name, reads, lambda part: part.with_columns({name: read(part)}))
    return added.labelled({name: labels[name]})
