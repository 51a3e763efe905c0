import numpy as np
import pytest

import covstats as cs


@pytest.fixture(scope="package")
def cohort():
    """Simulated patients, whose labels differ from their columns' names."""
    frame = cs.datasets.inpatients(400, seed=4).frame
    frame = frame.astype(dict.fromkeys(["age", "bmi", "crp", "urea", "spo2", "days"], float))
    frame["risk"] = 1 / (1 + np.exp(6 - 0.05 * frame["age"] - 0.25 * frame["urea"]))
    frame["guess"] = 1 / (1 + np.exp(0.1 * frame["spo2"] - 8))
    return cs.Cohort(frame).label(
        age="Age", sex="Sex", smoking="Smoking", treated="Treated", diabetes="Diabetes",
        bmi="BMI", crp="CRP", urea="Urea", spo2="Oxygen", days="Days", death="Death",
    )  # fmt: skip


@pytest.fixture(scope="package")
def frame(cohort):
    return cohort.frame


@pytest.fixture(scope="package")
def odds(cohort):
    return cs.logistic("death ~ age + sex + smoking + spo2").fit(cohort)


@pytest.fixture(scope="package")
def hazard(cohort):
    return cs.cox("Surv(days, death) ~ age + sex + spo2", ties="breslow").fit(cohort)
