"""Times to an event."""

import pandas as pd
from cohorts import NUMBERS, competing

import covstats as cs
from jobs.job import COLUMNS, SURVIVAL, Job, estimates


def dummies(frame):
    return pd.get_dummies(frame[COLUMNS], drop_first=True)


def lifelines_cox(frame):
    from lifelines import CoxPHFitter

    fit = CoxPHFitter().fit(dummies(frame).join(frame[["days", "death"]]), "days", "death")
    return fit.summary.loc[NUMBERS, ["coef", "se(coef)"]].T


def curves(frame):
    fit = cs.kaplan_meier("Surv(days, death) ~ region").fit(frame)
    fit.table()
    return [*fit.tidy(times=[14])["survival"], *fit.logrank().tidy()["statistic"]]


def lifelines_curves(frame):
    from lifelines import KaplanMeierFitter
    from lifelines.statistics import multivariate_logrank_test

    groups = frame[["days", "death"]].groupby(frame["region"])
    fits = [KaplanMeierFitter().fit(group["days"], group["death"]) for _, group in groups]
    test = multivariate_logrank_test(frame["days"], frame["region"], frame["death"])
    return [*(fit.predict(14) for fit in fits), test.test_statistic]


def fine_gray(frame):
    return estimates(cs.fine_gray("Surv(time, cause) ~ .", cause=1).fit(frame), 10)


def stays(n):
    return cs.datasets.stays(n).frame


def state_probabilities(frame):
    events = {"ICU": "icu_day", "Dead": "death_day", "Home": "home_day"}
    fit = cs.multistate("~ 1", events=events, end="days").fit(frame)
    return fit.tidy([7])[["probability", "std_error"]].T


JOBS = {
    "cox": Job(
        "Cox (Efron)", 800_000, "15x",
        lambda frame: estimates(cs.cox(SURVIVAL).fit(frame)),
        {"lifelines": lifelines_cox}, "R coxph",
    ),
    "curves": Job(
        "Kaplan-Meier with log-rank", 800_000, "3x",
        curves, {"lifelines": lifelines_curves}, "R survfit",
    ),
    "hazards": Job(
        "Proportional-hazards test", 800_000, "5x",
        lambda fit: fit.proportional_hazards().tidy()["statistic"], r_peer="R cox.zph",
        given=lambda frame: cs.cox(SURVIVAL).fit(frame),
    ),
    "states": Job(
        "State probabilities with errors, continuous times", 20_000, "10x",
        state_probabilities, r_peer="R survfit", data=stays,
    ),
    "fine_gray": Job("Fine-Gray", 5_000, "5x", fine_gray, r_peer="R cmprsk", data=competing),
}  # fmt: skip
