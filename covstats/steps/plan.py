"""Everything that a specification does besides estimating its model."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from covstats.steps.step import Stage, Step

if TYPE_CHECKING:
    from covstats.learners.tuning import Search
    from covstats.steps.balance import Balance
    from covstats.steps.calibrators import Calibrate
    from covstats.steps.threshold import Threshold


@dataclass(frozen=True)
class Plan:
    """The parts run in the order of these fields. An empty plan is false."""

    preparation: tuple[Step, ...] = ()
    balance: Balance | None = None
    search: Search | None = None
    calibrate: Calibrate | None = None
    threshold: Threshold | None = None

    def __bool__(self) -> bool:
        return self != Plan()

    def adding(self, step: Step) -> Plan:
        """A second imputer takes the place of the first, which would leave it nothing to do."""
        earlier = [s for s in self.preparation if not s.stage == step.stage == Stage.IMPUTE]
        return replace(self, preparation=tuple(sorted([*earlier, step], key=lambda s: s.stage)))

    @property
    def blind(self) -> tuple[Step, ...]:
        """The leading steps that never see the outcome, which inner folds can therefore share."""
        return tuple(itertools.takewhile(lambda step: not step.sees_outcome, self.preparation))

    def without_blind(self) -> Plan:
        return replace(self, preparation=self.preparation[len(self.blind) :])
