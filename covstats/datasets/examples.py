"""Small cohorts to try things on."""

import io
from importlib.metadata import distribution

import numpy as np
import pandas as pd

from covstats.cohort.cohort import Cohort
from covstats.datasets.simulation import Simulation, identifiers
from covstats.result import Method

_INPATIENT_LABELS = {
    "site": "Hospital",
    "admitted": "Date of admission",
    "age": "Age, years",
    "bmi": "Body mass index, kg/m²",
    "crp": "C-reactive protein, mg/L",
    "urea": "Urea, mmol/L",
    "spo2": "Oxygen saturation, %",
    "days": "Follow-up, days",
    "status": "Status at last contact",
}
_TRIAL_COLUMNS = {
    "tamoxifen": "Tamoxifen",
    "age": "Age, years",
    "menopause": "Menopausal status",
    "size": "Tumour size, mm",
    "grade": "Tumour grade",
    "nodes": "Positive lymph nodes",
    "progesterone": "Progesterone receptor, fmol",
    "oestrogen": "Oestrogen receptor, fmol",
    "days": "Follow-up, days",
    "event": "Recurrence or death",
}
_TRIAL_CREDIT = (
    "The data are from the German Breast Cancer Study Group 2 trial (Schumacher et al., J Clin "
    "Oncol 1994;12:2086-93), as distributed with scikit-survival."
)


def inpatients(n: int = 600, seed: int = 1) -> Cohort:
    """Simulated admissions to four hospitals, followed until death, discharge or last contact.

    Sicker patients are treated more often, so the crude effect of `treated` is confounded: its true
    hazard ratio for death is 0.6.

    Args:
        n, seed: the number of patients, and the seed of the simulation.

    >>> cs.datasets.inpatients(2000)
    """
    draw = Simulation(n, seed)
    ageing = draw.normal()
    illness = draw.normal(ageing, 0.25)
    age = np.clip(62 + 15 * ageing, 18, 99).astype(int)
    male = draw.chance(0.54)
    bmi = 27 * np.exp(0.16 * draw.normal().astype(float))
    diabetes = draw.event(-1.4 + 0.4 * ageing + 0.1 * (bmi - 27))
    hypertension = draw.event(-0.7 + 0.8 * ageing + 0.7 * diabetes)
    smoking = draw.category({"Never": 0.55, "Former": 0.3, "Current": 0.15})
    site = draw.category({"Central": 0.35, "East": 0.25, "North": 0.22, "West": 0.18})
    crp = 50 * np.exp(0.85 * draw.normal(illness, 0.7).astype(float))
    urea = 6 * np.exp(0.35 * draw.normal(illness, 0.5).astype(float) + 0.15 * ageing)
    spo2 = np.clip(100 - 6 * np.exp(0.5 * draw.normal(illness, 0.65)), 60, 100).round()
    treated = draw.event(-0.4 + 0.8 * np.log(crp / 50) - 0.15 * (spo2 - 94) + 0.3 * diabetes)

    risk = 0.04 * (age - 62) + 0.35 * male + 0.4 * diabetes + np.log(0.6) * treated
    risk += 0.5 * np.log(crp / 50) + 0.07 * (urea - 6) - 0.07 * (spo2 - 94)
    risk += np.array([0, 0.15, 0.4])[smoking.codes] + np.array([0, 0.2, -0.2, 0.1])[site.codes]
    ends = np.array([draw.time(risk - 4.9), draw.rng.gamma(3, 9, n), draw.rng.uniform(30, 60, n)])
    ending = ends.argmin(axis=0)
    columns = {
        "patient": identifiers(n),
        "site": np.asarray(site),
        "admitted": draw.dates("2020-03-01", 365),
        "age": age,
        "sex": np.where(male, "Male", "Female"),
        "smoking": smoking,
        "diabetes": diabetes,
        "hypertension": hypertension,
        "bmi": draw.partly_missing(bmi.round(1), 0.12),
        "crp": draw.partly_missing(crp.round(1), np.where(spo2 > 94, 0.1, 0.04)),
        "urea": urea.round(1),
        "spo2": spo2.astype(int),
        "treated": treated,
        "days": np.ceil(ends.min(axis=0)).astype(int),
        "death": (ending == 0).astype(int),
        "status": np.array(["Died", "Discharged", "In hospital"])[ending],
    }
    return draw.cohort(columns, _INPATIENT_LABELS)


def stays(n: int = 600, seed: int = 1) -> Cohort:
    """Simulated stays on a ward, which may lead to intensive care, and end in death or at home.

    Each move has a constant hazard. Intensive care multiplies that of death by 3.

    Args:
        n, seed: as in `inpatients`.

    >>> cs.datasets.stays()
    """
    draw = Simulation(n, seed)
    age, male = np.clip(62 + 15 * draw.normal(), 18, 99).astype(int), draw.chance(0.54)
    risk = 0.04 * (age - 62) + 0.35 * male
    icu, death, home = draw.time(risk / 2 - 3.4), draw.time(risk - 4.4), draw.time(-risk / 2 - 2.5)
    moved = icu < np.minimum(death, home)
    death = np.where(moved, icu + draw.time(risk - 4.4) / 3, death)
    home = np.where(moved, icu + draw.time(-risk / 2 - 3), home)
    days = np.minimum(np.minimum(death, home), draw.rng.uniform(20, 60, n))
    times = {"icu_day": icu + np.where(moved, 0, np.inf), "death_day": death, "home_day": home}
    columns = {
        "patient": identifiers(n),
        "admitted": draw.dates("2020-03-01", 365),
        "age": age,
        "sex": np.where(male, "Male", "Female"),
        **{name: np.where(time <= days, time, np.nan) for name, time in times.items()},
        "days": days,
        "death": (death == days).astype(int),
    }
    labels = {name: _INPATIENT_LABELS[name] for name in ("admitted", "age", "days")}
    return draw.cohort(columns, {**labels, "icu_day": "Day of transfer to intensive care"})


def breast_cancer() -> Cohort:
    """686 women with node-positive breast cancer: the real GBSG2 trial (Schumacher et al. 1994).

    >>> cs.datasets.breast_cancer()
    """
    # Importing scikit-survival for its loader would take seconds, so read its file.
    path = distribution("scikit-survival").locate_file("sksurv/datasets/data/GBSG2.arff")
    rows = [line for line in path.read_text().splitlines() if line[:1] not in ("", "%", "@")]
    frame = pd.read_csv(io.StringIO("\n".join(rows)), names=list(_TRIAL_COLUMNS), quotechar="'")
    frame["tamoxifen"] = frame["tamoxifen"] == "yes"
    frame["menopause"] = pd.Categorical(frame["menopause"], ["Pre", "Post"])
    return Cohort(frame).label(_TRIAL_COLUMNS).noting(Method("setting", _TRIAL_CREDIT))
