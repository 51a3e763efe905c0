"""Simulated admissions to three hospitals, for developing a model in one and testing it in two."""

import numpy as np

from covstats.datasets.panel import draw_tests, read_panel
from covstats.datasets.simulation import (
    Effects,
    Simulation,
    Study,
    highest,
    identifiers,
    if_yes,
    linear,
    truth,
)

_EXCLUDED = {"Diagnosis not met": 72, "Transferred": 217, "Died within 24 h": 33, "Other": 38}
# Eligible patients, their deaths, and how much sicker they are on arrival.
_HOSPITALS = {"A": (1243, 175, 0.0), "B": (801, 60, -0.3), "C": (116, 19, 0.15)}
_TESTS = 31  # the first 12 of the panel are nearly complete, and the next 19 are not
# Log odds, and their change for one SD of age and of illness.
_FINDINGS = {
    "hypertension": (-0.7, 0.8, 0), "diabetes": (-1.7, 0.4, 0.2), "heart_disease": (-2.5, 0.9, 0.1),
    "lung_disease": (-3.2, 0.6, 0.2), "kidney_disease": (-3.6, 0.4, 0.5), "cancer": (-3.4, 0.3, 0),
    "stroke": (-3.4, 0.9, 0), "liver_disease": (-3.7, 0, 0), "fever": (1.2, 0, 0.4),
    "cough": (0.8, 0, 0.1), "sputum": (-0.5, 0.1, 0.2), "breathlessness": (-0.3, 0.1, 0.8),
    "fatigue": (-0.5, 0.1, 0.2), "diarrhoea": (-1.3, 0, 0), "myalgia": (-1.5, -0.2, 0),
    "headache": (-2.2, -0.2, 0), "confusion": (-3.6, 0.5, 0.9),
}  # fmt: skip
_DEATH: Effects = {
    "age": 0.04, "sex": {"Male": 0.45}, "spo2": -0.1, "respiratory_rate": 0.07,
    **if_yes(kidney_disease=0.6, breathlessness=0.4, confusion=1.0),
    "log(crp)": 0.35, "log(urea)": 1.2, "log(lymphocytes)": -0.7, "log(d_dimer)": 0.45,
    "log(albumin)": -2.0, "log(platelets)": -0.7,
    "hospital": {},  # each has its own intercept, which gives its number of deaths
}  # fmt: skip
_LABELS = {
    "excluded": "Reason for exclusion",
    "age": "Age, years",
    "spo2": "Oxygen saturation, %",
    "respiratory_rate": "Respiratory rate, /min",
    "temperature": "Temperature, °C",
    "days": "Follow-up, days",
}


def three_hospital_study(n: int = 2520, seed: int = 1) -> Study:
    """Simulated inpatients with 53 features, of which 19 are missing in 5% or more.

    `excluded` gives one of four reasons for 360 of them, and "No" for the others, to whom the true
    effects apply: 1,243 in hospital A (175 deaths), 801 in B (60) and 116 in C (19).

    Args:
        n, seed: as in `inpatients`.

    >>> cs.datasets.three_hospital_study().effects
    """
    draw = Simulation(n, seed, fewest=200)
    sizes = {name: size for name, (size, _, _) in _HOSPITALS.items()}
    fate = np.asarray(draw.allot(sizes | _EXCLUDED))
    eligible = np.isin(fate, list(sizes))
    hospital = np.where(eligible, fate, np.asarray(draw.category(sizes)))
    sex = draw.category({"Female": 0.5, "Male": 0.5})
    ageing = draw.normal()
    illness = draw.normal(ageing, 0.3)
    for name, (_, _, sicker) in _HOSPITALS.items():
        illness[hospital == name] += sicker

    panel = read_panel()[:_TESTS]
    tests = draw_tests(draw, panel, illness, sex == "Female")
    vitals = {
        "spo2": np.clip(100 - 4.5 * np.exp(0.6 * draw.normal(illness, 0.6)), 55, 100).round(),
        "respiratory_rate": (21 * np.exp(0.17 * draw.normal(illness, 0.5))).round(),
        "temperature": (37.2 + 0.7 * draw.normal(illness, 0.3).astype(float)).round(1),
    }
    features = {"age": np.clip(62.5 + 14 * ageing, 18, 98).astype(int), "sex": sex} | {
        name: draw.event(base + by_age * ageing + by_illness * illness)
        for name, (base, by_age, by_illness) in _FINDINGS.items()
    }
    score = linear(_DEATH, features | vitals | tests | {"hospital": hospital}) + draw.luck()
    early = fate == "Died within 24 h"
    death = early.copy()
    for name, (size, deaths, _) in _HOSPITALS.items():
        death |= highest(score, deaths / size, fate == name)
    days = 2 + np.where(death, draw.rng.gamma(2, 5, n), draw.rng.gamma(4, 5.5, n)).astype(int)

    columns = {
        "patient": identifiers(n),
        "hospital": hospital,
        "excluded": np.where(eligible, "No", fate),
        **features,
        **{name: draw.partly_missing(x.astype(float), 0.015) for name, x in vitals.items()},
        **{name: draw.partly_missing(tests[name], panel["missing"][name]) for name in tests},
        "days": np.where(early, 0, days),
        "death": death,
    }
    effects = truth("logistic", "death", _DEATH)
    return Study(draw.cohort(columns, _LABELS | dict(panel["label"])), effects)
