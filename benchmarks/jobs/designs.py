"""Surveys and matching."""

import numpy as np
from cohorts import FLAGS, NUMBERS, surveyed, treated

import covstats as cs
from jobs.job import Job, estimates


def matching(frame):
    balance = cs.covariate_balance(cs.propensity("treated ~ .").fit(frame).matched(caliper=0.2))
    balance.table()
    return [*balance.tidy()["smd_after"][:5], *balance.sizes()["n_after"]]


SURVEYED = [*FLAGS[:15], "days", *NUMBERS]


def survey_logistic(frame):
    survey = cs.Cohort(frame).survey(weights="weight", strata="stratum", psu="site")
    return estimates(cs.logistic(f"death ~ {' + '.join(SURVEYED)}").fit(survey))


def svy_logistic(frame):
    import polars
    import svy

    design = svy.Design(stratum="stratum", psu="site", wgt="weight")
    fit = svy.Sample(polars.from_pandas(frame), design).glm.fit(
        "death", x=SURVEYED, family="binomial"
    )
    return np.transpose([(own.est, own.se) for own in fit.coefs[-4:]])


JOBS = {
    "survey": Job(
        "Logistic in a survey", 200_000, "2x",
        survey_logistic, {"svy": svy_logistic}, "R svyglm", surveyed,
    ),
    "matching": Job(
        "Caliper matching with its balance table", 200_000, "5x",
        matching, r_peer="R MatchIt", data=treated,
    ),
}  # fmt: skip
