"""What every study is written with."""

import inspect
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import covstats as cs
from truth import simulated
from truth.simulated import DESIGNS, Design

STUDIES = {}
SEED = 2  # changed after a method is tuned, so that the record is of cohorts that it has not met
PLAIN = ["independent"]
SAMPLED = [*PLAIN, "10 clusters", "weighted"]
CLUSTERED = [*PLAIN, "60 clusters", "10 clusters"]
EVERY = [*CLUSTERED, "weighted", "imputed"]
COMBINED = ["20 clusters, weighted", "20 clusters, imputed"]
SURVIVAL, CAUSES = "Surv(time, died)", "Surv(first, cause)"
EXACT = " (exact)"  # ends the name of a method that may err on the safe side


@dataclass
class Trial:
    design: Design
    frame: pd.DataFrame  # a study may change or replace it
    random: np.random.Generator

    @property
    def cohort(self):
        """For calls that learn of clusters from the id."""
        return cs.Cohort(self.frame).identify("site") if self.design.clusters else self.frame

    def fit(self, model, formula, gaps_by="", **options):
        spec = model(formula, **self.design.options, **options)
        if not self.design.imputed:
            return spec.fit(self.frame)
        spec = spec.impute_multiple(5, iterations=2, seed=int(self.random.integers(1e9)))
        gaps_by = gaps_by or formula.split()[0]
        return spec.fit(simulated.with_gaps(self.frame, gaps_by, self.random))


@dataclass(frozen=True)
class Study:
    name: str
    function: Callable
    designs: dict[str, Design]
    table: Path

    def simulate(self, design, runs):
        random, found = seeded(f"{self.name} {design}"), defaultdict(list)
        patients, own = seeded(design), self.designs[design]
        for _ in range(runs):
            trial = Trial(own, simulated.cohort(own, patients), random)
            for statistic, wrong in self.function(trial):
                found[statistic].append(wrong)
        return pd.DataFrame(
            {"study": self.name, "statistic": statistic, "design": design, "runs": runs}
            | {"given": np.isfinite(wrong).sum(), "wrong": int(np.nansum(wrong))}
            for statistic, wrong in found.items()
        )


def seeded(name):
    return np.random.default_rng([SEED, zlib.crc32(name.encode())])


def study(designs, name=""):
    if not isinstance(designs, dict):
        designs = {label: DESIGNS[label] for label in designs}

    def register(function):
        own, table = name or function.__name__, Path(inspect.getfile(function)).with_suffix(".csv")
        if own in STUDIES:
            raise ValueError(f"Two studies are called {own}.")
        STUDIES[own] = Study(own, function, designs, table)
        return function

    return register


def misses(row, value, low="conf_low", high="conf_high"):
    """Missing if the interval was withheld."""
    return np.nan if np.isnan(row[low]) else float(row[low] > value or row[high] < value)


def rejects(p_value):
    return np.nan if np.isnan(p_value) else float(p_value < 0.05)


def rows(result, *keys):
    """The rows of a tidy frame, as a list or by the columns named."""
    frame = result if isinstance(result, pd.DataFrame) else result.tidy()
    records = [dict(zip(frame, row, strict=True)) for row in frame.to_numpy(object)]
    return {" ".join(str(r[key]) for key in keys): r for r in records} if keys else records
