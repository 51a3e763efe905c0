"""How many patients a cohort or case-control study needs in order to detect an association."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import OptionError, check_share
from covstats.extras import library
from covstats.prose import percent
from covstats.render import Column, Number, Row, Table
from covstats.render.cells import significant
from covstats.result import Method, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


def sample_size_cohort(
    risk: float,
    risk_ratio: float,
    *,
    unexposed_per_exposed: float = 1,
    power: float = 0.8,
    alpha: float = 0.05,
    continuity: bool = False,
) -> StudySize:
    """The patients whom a cohort study needs to detect a risk ratio. R's `power.prop.test`.

    Args:
        risk: of the outcome, in the unexposed.
        risk_ratio: the smallest that matters.
        unexposed_per_exposed: the ratio of the groups' sizes.
        power, alpha: of the two-sided chi-squared test.
        continuity: whether to add Fleiss's correction, for a corrected test or Fisher's.

    >>> cs.sample_size_cohort(risk=0.1, risk_ratio=2, unexposed_per_exposed=3).n
    """
    check_share("risk", risk)
    _check_positive(risk_ratio=risk_ratio, unexposed_per_exposed=unexposed_per_exposed)
    if risk * risk_ratio >= 1:
        raise OptionError(f"With a risk of {risk:g}, risk_ratio must be under {1 / risk:.3g}.")
    aim = f"a risk ratio of {risk_ratio:g}, with a risk of {percent(risk)} in the unexposed"
    groups, shares = ("exposed patients", "unexposed patients"), (risk * risk_ratio, risk)
    return StudySize(aim, groups, "Risk", shares, unexposed_per_exposed, power, alpha, continuity)


def sample_size_case_control(
    exposed: float,
    odds_ratio: float,
    *,
    controls_per_case: float = 1,
    power: float = 0.8,
    alpha: float = 0.05,
    continuity: bool = False,
) -> StudySize:
    """The cases and unmatched controls that a study needs to detect an odds ratio.

    Args:
        exposed: the share of controls who are.
        odds_ratio: the smallest that matters.
        controls_per_case: the ratio of the groups' sizes.
        power, alpha, continuity: as in `sample_size_cohort`.

    >>> cs.sample_size_case_control(exposed=0.2, odds_ratio=2, controls_per_case=2)
    """
    check_share("exposed", exposed)
    _check_positive(odds_ratio=odds_ratio, controls_per_case=controls_per_case)
    aim = f"an odds ratio of {odds_ratio:g}, with {percent(exposed)} of controls exposed"
    shares = exposed * odds_ratio / (1 + exposed * (odds_ratio - 1)), exposed
    groups = "cases", "controls"
    return StudySize(aim, groups, "Exposed", shares, controls_per_case, power, alpha, continuity)


def _check_positive(**options: Any) -> None:
    for name, value in options.items():
        if not isinstance(value, numbers.Real) or not 1e-6 <= float(value) <= 1e6:
            raise OptionError(f"{name} must be a number from 1e-6 to 1e6, not {value!r}.")


@dataclass(frozen=True, eq=False, repr=False)
class StudySize(Result):
    """The two groups of a planned study. `plot` draws its power against its size."""

    _aim: str
    _groups: tuple[str, str]
    _measure: str
    _shares: tuple[float, float]
    _ratio: float  # the size of the second group over that of the first
    _power: float
    _alpha: float
    _continuity: bool

    def __post_init__(self) -> None:
        check_share("power", self._power)
        check_share("alpha", self._alpha)
        if not isinstance(self._continuity, bool):
            raise OptionError(f"continuity must be True or False, not {self._continuity!r}.")
        if abs(self._shares[0] - self._shares[1]) < 1e-12:
            raise OptionError("No study can detect a ratio of 1. Give the smallest that matters.")
        if self._power < 0.5 or self._alpha > 0.5:
            raise OptionError("power must be at least 0.5, and alpha at most 0.5.")

    @property
    def n(self) -> int:
        """The patients needed in both groups together."""
        return sum(self._sizes)

    def tidy(self) -> pd.DataFrame:
        """For each `group`, its `n` and the `share` with the outcome, or with the exposure."""
        return pd.DataFrame({"group": self._groups, "n": self._sizes, "share": self._shares})

    def table(self) -> Table:
        decimals = significant(100 * min(*self._shares, 0.01), 2).decimals  # for a rare outcome
        rows = [
            Row([group.capitalize(), Number(n, 0), Number(share, decimals, percent=True)])
            for group, n, share in self.tidy().itertuples(index=False)
        ]
        columns = [*map(Column, ["Group", "Patients", self._measure])]
        rows.append(Row(["Total", Number(self.n, 0)]))
        return Table("Sample size", columns, rows, [self._sentence])

    def plot(self) -> Figure:
        from covstats.render.power_plot import power_plot

        powers = np.linspace(0.3, max(0.99, self._power), 100)
        totals = self._first(powers) * (1 + self._ratio)
        return power_plot(totals, powers, (self.n, self._power), [self._sentence])

    def record(self) -> Record:
        return Record((Method("sample_size", self._sentence),), libraries=("statsmodels",))

    def _first(self, power: Array | float) -> Any:
        """The size of the first group, before rounding."""
        size = library("statsmodels.stats.proportion").samplesize_proportions_2indep_onetail
        (first, second), ratio = self._shares, self._ratio
        n = size(first - second, second, power, ratio, self._alpha)
        correction = 2 * (ratio + 1) / (ratio * abs(first - second)) if self._continuity else 0
        return (np.sqrt(n) + np.sqrt(n + correction)) ** 2 / 4

    @property
    def _sizes(self) -> tuple[int, int]:
        first = math.ceil(round(self._first(self._power), 9))
        return first, math.ceil(round(first * self._ratio, 9))

    @property
    def _sentence(self) -> str:
        first, second = (f"{n:,} {who}" for n, who in zip(self._sizes, self._groups, strict=True))
        return (
            f"To detect {self._aim}, {first} and {second} give {percent(self._power)} power in a "
            f"two-sided chi-squared test at the {percent(self._alpha)} level, "
            f"{'with' if self._continuity else 'without'} continuity correction."
        )
