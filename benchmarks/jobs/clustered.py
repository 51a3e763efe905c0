"""Patients in clusters: GEE, random effects and frailties."""

import pandas as pd
from cohorts import hospitals, visits

import covstats as cs
from jobs.job import Job, estimates, last_slope

WITHIN = [*(f"flag{k}" for k in range(15)), *(f"lab{k}" for k in range(5))]


def mixed(model, outcome):
    def fit(frame):
        found = model(f"{outcome} ~ {' + '.join(WITHIN)} + (1 | site)").fit(frame)
        return [*estimates(found, 1).ravel(), found.variance]

    return fit


def gpboost_mixed(likelihood, outcome):
    def fit(frame):
        from gpboost import GPModel

        x = pd.get_dummies(frame[WITHIN], drop_first=True, dtype=float).assign(constant=1.0)
        model = GPModel(group_data=pd.factorize(frame["site"])[0], likelihood=likelihood)
        model.fit(frame[outcome], x)
        return [*model.get_coef(std_err=True)["lab4"], model.get_cov_pars().iloc[0, -1]]

    return fit


JOBS = {
    "gee": Job(
        "Exchangeable GEE, 5 rows a cluster", 200_000, "15x",
        last_slope(cs.logistic, "fever", cluster="id", correlation="exchangeable"),
        r_peer="R geepack", data=visits,
    ),
    # GPBoost uses Laplace's approximation and maximum likelihood, and coxph a diagonal information.
    "mixed_logistic": Job(
        "Logistic with a random intercept", 200_000, "4x", mixed(cs.logistic, "fever"),
        {"GPBoost": gpboost_mixed("bernoulli_logit", "fever")}, data=hospitals, tolerance=2e-3,
    ),
    "mixed_linear": Job(
        "Linear with a random intercept", 200_000, "3x", mixed(cs.linear, "level"),
        {"GPBoost": gpboost_mixed("gaussian", "level")}, "R lmer", hospitals, tolerance=2e-3,
    ),
    "frailty": Job(
        "Cox with a frailty", 200_000, "10x", mixed(cs.cox, "Surv(days, death)"),
        r_peer="R coxph", data=hospitals, tolerance=2e-3,
    ),
}  # fmt: skip
