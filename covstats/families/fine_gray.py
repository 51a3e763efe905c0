"""Fine and Gray's regression for the cumulative incidence of one of several competing causes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.core.family import Family
from covstats.core.measure import Measure
from covstats.core.model_frame import ModelFrame
from covstats.engine.subdistribution import SubdistributionLikelihood
from covstats.errors import FormulaError
from covstats.formula import Formula, ModelData, Node, Outcome
from covstats.formula.causes import cause_code, read_causes
from covstats.partitions import refuse
from covstats.prose import listing


@dataclass(frozen=True, kw_only=True)
class FineGray(Family):
    cause: str
    censored: tuple[str, ...] | None = None

    name, title = "fine-gray", "Fine-Gray regression"
    kind, measure, scale = "competing", Measure("Subdistribution hazard ratio", "sHR"), "hazard"
    has_intercept = False
    takes_strata = True  # so that `rows` can give its own reason
    scales_sandwich = False  # as in crr

    @property
    def true_likelihood(self) -> bool:
        return False

    def read_outcome(self, node: Node, cohort: Cohort) -> Outcome:
        """The outcome is the one cause, and the others are set beside it."""
        causes = read_causes(node, cohort, self.censored)
        event, definition = (
            causes.value == cause_code(causes, self.cause),
            f"{causes.label} = {self.cause}",
        )
        others = [level for level in causes.levels[1:] if level != self.cause]
        return replace(
            causes,
            label=definition,
            definition=definition,
            value=np.where(np.isnan(causes.value), np.nan, event),
            levels=(),
            competing=(causes.value > 0) & ~event,
            competing_label=f"{causes.label} = {listing(others, 'or')}" if others else "",
        )

    def rows(self, formula: Formula, cohort: Cohort) -> ModelFrame:
        if cohort.partitioned:
            refuse("This model")
        data = super().rows(formula, cohort)
        if formula.strata or data.outcome.entry is not None:
            raise FormulaError(
                "cs.fine_gray needs Surv(time, cause) and no strata(). For delayed entry or "
                "strata, use cs.cox with Surv(start, stop, cause == 1)."
            )
        return data

    def likelihood(self, data: ModelData, x: Any) -> SubdistributionLikelihood:
        outcome = data.outcome
        assert outcome.competing is not None
        return SubdistributionLikelihood(
            x,
            outcome.times,
            outcome.value,
            weights=data.sampling.mass,
            offset=data.offset(),
            efron=False,
            competing=outcome.competing,
        )

    def describe(self, data: ModelFrame) -> str:
        others = data.outcome.competing_label
        return (
            "Subdistribution hazard ratios were estimated by Fine and Gray's method, "
            f"{f'with {others} as the competing event, ' if others else ''}"
            "assuming that censoring did not depend on the predictors."
        )
