"""The weights that a log-rank test gives to early and late events."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from covstats.engine.blocks import Array
from covstats.engine.kaplan_meier import pooled_survival
from covstats.engine.risk_sets import RiskSets
from covstats.errors import FitError, OptionError

TimeWeights = Literal["gehan", "peto"] | tuple[float, float] | None

_HIGHEST_POWER = 10


@dataclass(frozen=True)
class Emphasis:
    name: str = ""  # empty if all times count alike
    rho: float = 0
    gamma: float = 0
    by_size: bool = False

    @classmethod
    def of(cls, weighting: Any) -> Emphasis:
        match weighting:
            case None:
                return cls()
            case str("gehan"):
                return cls("Gehan's weights", by_size=True)
            case str("peto"):
                return cls("Peto and Peto's weights", rho=1)
            case (rho, gamma) if _is_power(rho) and _is_power(gamma):
                name = f"Fleming-Harrington weights (rho = {rho:g}, gamma = {gamma:g})"
                return cls(name, rho, gamma)
        raise OptionError(
            f'weighting cannot be {weighting!r}. Use "gehan", "peto", or Fleming and Harrington\'s '
            f"(rho, gamma), each from 0 to {_HIGHEST_POWER}, such as (0, 1)."
        )

    def at_slots(self, sets: RiskSets, mass: Array) -> Array | None:
        """From all the groups together, in each stratum."""
        if not self.name:
            return None
        at_risk = sets.at_risk(mass)
        if self.by_size:
            return at_risk
        survival = pooled_survival(sets, at_risk)
        if not survival[sets.event_slots].all():
            raise FitError(
                f"{self.name} follow the pooled survival curve, which here reaches zero before "
                'some patients enter. Use weighting="gehan", or none.'
            )
        return survival**self.rho * (1 - survival) ** self.gamma


def _is_power(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= _HIGHEST_POWER
