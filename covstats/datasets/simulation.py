"""The draws that the simulated cohorts share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.errors import check_count, check_seed
from covstats.result import Method

Effects = Mapping[str, float | Mapping[str, float]]  # a slope, or an effect for some levels

MAX_PATIENTS = 5_000_000


class Simulation:
    """Draws for `n` patients from one seeded generator."""

    def __init__(self, n: int, seed: int, fewest: int = 1, most: int = MAX_PATIENTS) -> None:
        check_count("n", n, fewest, most)
        check_seed(seed)
        self.n, self.seed, self.rng = int(n), seed, np.random.default_rng(seed)

    def normal(self, cause: Array | float = 0.0, r: float = 0.0) -> Array:
        """Standard normal values that have correlation `r` with a standard normal `cause`."""
        return r * cause + (1 - r**2) ** 0.5 * self.rng.standard_normal(self.n, np.float32)

    def chance(self, share: Array | float) -> Array:
        return self.rng.random(self.n, np.float32) < share

    def event(self, log_odds: Array) -> Array:
        return self.chance(1 / (1 + np.exp(-log_odds)))

    def category(self, shares: Mapping[str, float]) -> pd.Categorical:
        weights = np.array(list(shares.values()))
        codes = self.rng.choice(len(weights), self.n, p=weights / weights.sum())
        return pd.Categorical.from_codes(codes, pd.Index(shares))

    def allot(self, shares: Mapping[str, float]) -> pd.Categorical:
        """Categories in exactly these proportions, in random order."""
        edges = np.cumsum([0, *shares.values()])
        counts = np.diff(np.round(edges / edges[-1] * self.n).astype(int))
        codes = np.repeat(np.arange(len(shares), dtype=np.int8), counts)
        return pd.Categorical.from_codes(self.rng.permutation(codes), pd.Index(shares))

    def luck(self, cause: Array | float = 0.0, r: float = 0.0) -> Array:
        """Logistic noise: added to log odds, it gives the score that `highest` takes."""
        z = self.normal(cause, r).astype(float)
        return special.log_ndtr(z) - special.log_ndtr(-z)

    def time(self, log_hazard: Array) -> Array:
        """Times to an event whose hazard is constant, and so proportional."""
        return self.rng.exponential(np.exp(-log_hazard), self.n)

    def dates(self, first: str, days: int) -> pd.DatetimeIndex:
        return pd.Timestamp(first) + pd.to_timedelta(self.rng.integers(days, size=self.n), "D")

    def partly_missing(self, values: Array, share: Array | float) -> Array:
        return np.where(self.chance(share), np.nan, values)

    def cohort(self, columns: Mapping[str, Any], labels: Mapping[str, str]) -> Cohort:
        """The columns as a cohort that says, in every report, that it is simulated."""
        source = f"The data are simulated (seed {self.seed}) and describe no real person."
        cohort = Cohort(pd.DataFrame(columns), id="patient")
        plain = {name: name.replace("_", " ").capitalize() for name in columns}
        return cohort.label({**plain, **labels}).noting(Method("setting", source))


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A simulated cohort, and the effects that it was drawn from.

    In `effects`, `estimate` is the true log odds ratio or log hazard ratio of `term`, in the
    `model` ("logistic" or "cox") with that `formula`.
    """

    cohort: Cohort
    effects: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Simulated study of {len(self.cohort):,} patients: {', '.join(vars(self))}>"


def linear(effects: Effects, columns: Mapping[str, Any]) -> Array:
    """The linear predictor, without an intercept."""
    cohort = Cohort(pd.DataFrame(columns))
    total = np.zeros(len(cohort))
    for variable, effect in effects.items():
        values = cohort.values(variable)
        if isinstance(effect, Mapping):
            text = values.as_text()
            total += text.per_level([effect.get(level, 0.0) for level in text.levels])
        else:
            total += effect * values.numbers()
    return total


def truth(model: str, outcome: str, effects: Effects) -> pd.DataFrame:
    terms = {
        variable + level: estimate
        for variable, effect in effects.items()
        for level, estimate in (effect if isinstance(effect, Mapping) else {"": effect}).items()
    }
    formula = f"{outcome} ~ {' + '.join(effects)}"
    numbers = {"term": list(terms), "estimate": list(terms.values())}
    return pd.DataFrame({"model": model, "formula": formula, **numbers})


def if_yes(**effects: float) -> Effects:
    return {variable: {"Yes": effect} for variable, effect in effects.items()}


def highest(score: Array, share: float, among: Array) -> Array:
    """The top share of some patients. This sets a model's intercept and leaves its effects."""
    count = round(share * among.sum())
    return among & (score > np.sort(score[among])[-count - 1]) if among.any() else among


def identifiers(n: int) -> Sequence[str]:
    return [f"P{number:0{max(4, len(str(n)))}}" for number in range(1, n + 1)]
