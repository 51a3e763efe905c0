"""Regressions of independent patients."""

import pandas as pd
from cohorts import FACTORS, NUMBERS, visits

import covstats as cs
from jobs.job import COLUMNS, DEATH, TWENTY, Job, estimates, last_slope


def glum_logistic(frame):
    from glum import GeneralizedLinearRegressor

    x = frame[COLUMNS].astype(dict.fromkeys(FACTORS, "category"))
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, robust=False)
    table = model.fit(x, frame["death"], store_covariance_matrix=True).coef_table()
    return table.loc[NUMBERS, "coef"]  # its errors carry a small-sample factor that R's do not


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


JOBS = {
    "logistic": Job(
        "Logistic with standard errors", 800_000, "4x",
        lambda frame: estimates(cs.logistic(DEATH).fit(frame)),
        {"glum": glum_logistic, "statsmodels": statsmodels_logistic}, "R glm",
        tolerance=1e-4,  # glum's own default for convergence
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
