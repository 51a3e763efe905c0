"""Regressions of independent patients."""

import warnings

import pandas as pd
from cohorts import FACTORS, FLAGS, NUMBERS, hospitals, unequal_hospitals, visits

import covstats as cs
from jobs.job import COLUMNS, DEATH, TWENTY, Job, estimates, last_slope


def glum_estimates(frame, outcome, columns, factors):
    """Its errors carry a small-sample factor that R's do not."""
    from glum import GeneralizedLinearRegressor

    x = frame[columns].astype(dict.fromkeys(factors, "category"))
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, robust=False)
    return model.fit(x, frame[outcome], store_covariance_matrix=True).coef_table()["coef"]


def glum_logistic(frame):
    return glum_estimates(frame, "death", COLUMNS, FACTORS)[NUMBERS]


def statsmodels_logistic(frame):
    from statsmodels.formula.api import logit

    fit = logit(DEATH, frame).fit(disp=0)
    return [fit.params[NUMBERS], fit.bse[NUMBERS]]


def with_constant(frame):
    """For statsmodels, whose formulas take several times longer than its fits."""
    x = pd.get_dummies(frame[TWENTY.split(" + ")], drop_first=True, dtype=float)
    return x.assign(constant=1.0)


def statsmodels_counts(frame):
    """Its errors are from the observed information, unlike R's."""
    from statsmodels.api import NegativeBinomial

    return NegativeBinomial(frame["calls"], with_constant(frame)).fit(disp=0).params["lab4"]


def statsmodels_categories(frame):
    from statsmodels.api import MNLogit

    fit = MNLogit(pd.factorize(frame["fate"], sort=True)[0], with_constant(frame)).fit(disp=0)
    return [fit.params.loc["lab4"].iloc[-1], fit.bse.loc["lab4"].iloc[-1]]


def by_site(frame):
    with warnings.catch_warnings(action="ignore"):  # of sites with no events
        return estimates(cs.logistic(f"fever ~ site + {TWENTY}").fit(frame), 1)


def pyfixest_by_site(frame):
    """It leaves out sites with no events, and gives no estimate for any site."""
    from pyfixest import feglm

    fit = feglm(f"fever ~ {TWENTY} | site", frame, "logit", vcov="iid")
    return fit.tidy().loc["lab4", "Estimate"]


def glum_by_site(frame):
    return glum_estimates(frame, "fever", ["site", *TWENTY.split(" + ")], ["site", *FLAGS[:15]])[
        "lab4"
    ]


JOBS = {
    "logistic": Job(
        "Logistic with standard errors", 800_000, "10x",
        lambda frame: estimates(cs.logistic(DEATH).fit(frame)),
        {"glum": glum_logistic, "statsmodels": statsmodels_logistic}, "R glm",
        tolerance=1e-4,  # glum's own default for convergence
    ),
    "sites": Job(
        "Logistic with 500 sites as a factor", 200_000, "3x", by_site,
        {"pyfixest": pyfixest_by_site, "glum": glum_by_site}, data=hospitals, tolerance=1e-4,
    ),
    "unequal_sites": Job(
        "The same, with up to 900 very unequal sites", 200_000, "3x", by_site,
        {"pyfixest": pyfixest_by_site}, data=unequal_hospitals,
    ),
    "negative_binomial": Job(
        "Negative binomial", 200_000, "3x", last_slope(cs.negative_binomial, "calls"),
        {"statsmodels": statsmodels_counts}, "R glm.nb", visits, tolerance=1e-4,  # its BFGS
    ),
    "multinomial": Job(
        "Multinomial, 4 categories", 200_000, "3x", last_slope(cs.multinomial, "fate"),
        {"statsmodels": statsmodels_categories}, data=visits,
    ),
}  # fmt: skip
