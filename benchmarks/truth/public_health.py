"""Additive interaction and attributable fractions."""

import numpy as np
import pandas as pd
from scipy import special

import covstats as cs
from truth import simulated
from truth.simulated import ARM, HORIZON, averaged
from truth.trial import EVERY, PLAIN, SURVIVAL, misses, rows, study


def fractions(unexposed, exposed):
    """Of the mean risks, where half are exposed."""
    return {
        "population": 1 - 2 * unexposed / (unexposed + exposed),
        "exposed": 1 - unexposed / exposed,
    }


@study(EVERY)
def public_health(trial):
    fit = trial.fit(cs.logistic, "ill ~ arm + sex + x")
    found = rows(fit.attributable_fraction("arm"), "among")
    for among, value in fractions(*(averaged(simulated.risk, arm) for arm in (0, 1))).items():
        yield f"attributable fraction, {among}", misses(found[among], value)
    if not trial.frame.groupby(["arm", "sex"])["ill"].any().all():
        yield "RERI of risks", np.nan  # refused, as a combination has no event
        return
    yield "RERI of risks", misses(rows(fit.interaction("arm", "sex"), "measure")["reri"], 0)


@study(PLAIN)
def public_health_over_time(trial):
    fit = trial.fit(cs.cox, f"{SURVIVAL} ~ arm + sex + x")
    found = rows(fit.attributable_fraction("arm", time=HORIZON), "among")
    for among, value in fractions(*(1 - averaged(simulated.survival, a) for a in (0, 1))).items():
        yield f"attributable fraction, {among}", misses(found[among], value)
    yield "RERI of hazards", misses(rows(fit.interaction("arm", "sex"), "measure")["reri"], 0)


@study(PLAIN)
def public_health_of_cases(trial):
    """200 cases and their controls, of a rare disease with two causes that multiply."""
    random, odds = trial.random, np.exp([2 * ARM, 0.7])
    among_controls = np.array([0.3, 0.5])
    among_cases = special.expit(special.logit(among_controls) + np.log(odds))
    case = np.arange(400) % 2
    a, b = (random.random((400, 2)) < np.where(case[:, None], among_cases, among_controls)).T
    frame = pd.DataFrame({"case": case, "a": a, "b": b, "pair": np.arange(400) // 2})
    fits = {
        "unmatched": cs.logistic("case ~ a + b").fit(frame),
        "matched": cs.conditional_logistic("case ~ a + b + strata(pair)").fit(frame),
    }
    excess = np.prod(odds - 1)
    for name, fit in fits.items():
        (row, _) = rows(fit.attributable_fraction("a", case_control=True))
        yield f"attributable fraction, {name}", misses(row, among_cases[0] * (1 - 1 / odds[0]))
        found = rows(fit.interaction("a", "b", rare=True), "measure")
        yield f"RERI, {name}", misses(found["reri"], excess)
        if share := found.get("attributable_proportion"):
            yield f"attributable proportion, {name}", misses(share, excess / odds.prod())
