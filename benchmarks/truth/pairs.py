"""Post-hoc comparisons, partial correlations, agreement between raters, and sample sizes."""

from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import covstats as cs
from truth.simulated import Design
from truth.trial import misses, rejects, rows, study

SMALL = {"independent": Design(patients=100)}


@study(SMALL)
def post_hoc(trial):
    """Three groups of 20, 30 and 50 with one mean. Any pair that differs is a fault."""
    group, noise = np.repeat([*"abc"], [20, 30, 50]), trial.random.normal(size=100)
    frame = pd.DataFrame({"group": group, "x": noise, "uneven": noise * (1 + 2 * (group == "a"))})
    for method, x in (("tukey", "x"), ("games-howell", "uneven"), ("wilcoxon", "x")):
        # The intervals are slow, and miss just when these tests reject.
        with mock.patch("covstats.describe.group_pairs._simultaneous", lambda *_: np.nan):
            found = cs.post_hoc(f"{x} ~ group", frame, method=method).tidy()
        yield f"{method}, any pair", rejects(found["p_adjusted"].min())


@study(SMALL)
def partial_correlations(trial):
    """Given z, x and y correlate by 0.5, and x and w not at all."""
    z, shared, a, b, c = trial.random.normal(size=(5, 100))
    frame = pd.DataFrame({"z": z, "x": z + shared + a, "y": z + shared + b, "w": z + c})
    related, apart = rows(cs.partial_correlations("x ~ y + w", frame, "z", method="pearson"))
    yield "pearson", misses(related, 0.5)
    yield "pearson, test", rejects(apart["p_value"])
    (ranked,) = rows(cs.partial_correlations("x ~ w", frame, "z"))
    yield "spearman, test", rejects(ranked["p_value"])


@study(SMALL)
def measurements(trial):
    """Patients have a variance of 4, raters of 0.25, and errors of 1."""
    patient, rater = trial.random.normal(0, 2, (100, 1)), trial.random.normal(0, 0.5, 4)
    x = pd.DataFrame(patient + rater + trial.random.normal(size=(100, 4)), columns=[*"abcd"])
    found = rows(cs.icc("a + b + c + d", x), "form")
    yield "ICC, absolute agreement", misses(found["ICC(A,1)"], 4 / 5.25)
    yield "ICC, consistency", misses(found["ICC(C,1)"], 4 / 5)
    (bias, _, upper), gap = rows(cs.bland_altman("a + b", x)), rater[0] - rater[1]
    yield "bias", misses(bias, gap)
    yield "limit of agreement", misses(upper, gap + stats.norm.ppf(0.975) * np.sqrt(2))


@study(SMALL)
def kappa(trial):
    """A rater sees the true grade with a chance of 0.8, or else guesses, so every kappa is 0.64."""
    grades = trial.random.choice(3, (100, 4), p=[0.5, 0.3, 0.2])
    seen = np.where(trial.random.random((100, 3)) < 0.8, grades[:, :1], grades[:, 1:])
    frame = pd.DataFrame(seen, columns=[*"abc"])
    for weighting in (None, "linear", "quadratic"):
        found = rows(cs.kappa("a + b", frame, weighting=weighting))[0]
        yield f"Cohen's, {weighting or 'no'} weights", misses(found, 0.64)
    yield "Fleiss's", misses(rows(cs.kappa("a + b + c", frame))[0], 0.64)


@study(SMALL)
def study_sizes(trial):
    """A study that is planned for 95% power misses the effect one time in twenty."""
    for name, size, corrected in (
        ("cohort", cs.sample_size_cohort(0.1, 2, unexposed_per_exposed=2, power=0.95), False),
        ("case-control", cs.sample_size_case_control(0.2, 2, power=0.95, continuity=True), True),
    ):
        n, share = size.tidy()[["n", "share"]].to_numpy().T
        hits = trial.random.binomial(n.astype(int), share)
        yield name, 1 - rejects(stats.chi2_contingency([hits, n - hits], corrected).pvalue)
