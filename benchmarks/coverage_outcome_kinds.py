"""Coverage of the 95% intervals for a number, a count, ordered categories and a competing cause.

From the project's root: python benchmarks/coverage_outcome_kinds.py [--cohorts 1000]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from covstats.evaluation.metrics import METRICS, available, values
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scores import beside_outcome
from covstats.formula import Outcome

ROWS, POPULATION, CLUSTER = 400, 1_000_000, 4


def simulated(kind: str, n: int, design: str, random: np.random.Generator) -> Predictions:
    """Predictions that are too extreme. No design changes the population that they stand for."""
    x, noise = random.normal(size=(2, n))
    study = {}
    if design == "clustered":
        study["patients"] = patients = np.arange(n) // CLUSTER
        x, noise = (np.array([x, noise]) + random.normal(size=(2, n))[:, patients]) / np.sqrt(2)
    if design == "weighted":  # high values of x are oversampled
        x = np.abs(x) * np.where(random.random(n) < 2 / 3, 1, -1)
        study["sampling"] = np.where(x > 0, 0.75, 1.5)
    chance, time = special.ndtr(noise), None
    if kind == "number":  # with a variance that rises with the mean
        outcome, score = Outcome("y", "", 0.8 * x + noise * np.exp(x / 5)), x
    elif kind == "count":  # overdispersed
        counts = random.poisson(np.exp(0.5 + 0.4 * x + noise / 2))
        outcome, score = Outcome("y", "", counts.astype(float)), np.exp(0.5 + 0.5 * x)
    elif kind == "category":
        codes = np.digitize(0.8 * x + special.logit(chance), [-1, 0.5, 2]).astype(float)
        outcome = Outcome("y", "", codes, levels=(*"ABCD",))
        score = -np.diff(special.expit(x[:, None] - [-np.inf, -1, 0.5, 2, np.inf]))
    else:  # Fine and Gray's model, with independent censoring
        share = -np.expm1(np.log1p(-chance) / np.exp(0.6 * x)) / 0.4
        own, censored_at = share < 1, random.exponential(3, n)
        ends = np.where(own, -np.log1p(-share * own), random.exponential(1, n))
        seen, time = ends < censored_at, 1.5
        follow_up = np.minimum(ends, censored_at)
        outcome = Outcome("y", "", 1.0 * (own & seen), follow_up, competing=seen & ~own)
        score = 1 - 0.7 ** np.exp(0.75 * x)
    return replace(beside_outcome(outcome, score, time, None, kind), **study)


def coverage(kind: str, cohorts: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    population = simulated(kind, POPULATION, "independent", random)
    names = [name for name in available(population) if name not in ("average_precision", "ece")]
    truth, shares = values(names, population), {}
    for design in ("independent", "clustered", "weighted"):
        samples = (simulated(kind, ROWS, design, random) for _ in range(cohorts))
        found = np.array([[METRICS[name].finding(p) for name in names] for p in samples])
        shares[design] = ((found[..., 1] <= truth) & (truth <= found[..., 2])).mean(axis=0)
    return pd.DataFrame({"kind": kind, "metric": names, "truth": truth, **shares})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=1000)
    cohorts = parser.parse_args().cohorts
    tables = [coverage(kind, cohorts) for kind in ("number", "count", "category", "competing")]
    print(pd.concat(tables).round(3).to_string(index=False))
    print(f"Monte Carlo error of each share: {np.sqrt(0.95 * 0.05 / cohorts):.3f}")
