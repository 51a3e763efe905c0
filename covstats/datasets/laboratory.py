"""A simulated hospital's export: admissions, time-stamped tests, diagnoses and procedures."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.datasets.panel import draw_tests, read_panel, reference_ranges, reported
from covstats.datasets.simulation import (
    Effects,
    Simulation,
    Study,
    highest,
    identifiers,
    linear,
    truth,
)
from covstats.engine.blocks import Array

_MOST_PATIENTS = 50_000  # each has about 250 results
_EFFECTS: dict[str, Effects] = {
    "death": {
        "age": 0.05,
        "sex": {"Male": 0.3},
        "log(crp)": 0.7,
        "log(urea)": 1.6,
        "log(glucose)": 1.2,
    },
    "icu": {"sex": {"Male": 0.5}, "log(crp)": 0.6, "log(ldh)": 2.0, "log(lymphocytes)": -0.6},
    "ventilation": {"sex": {"Male": 0.5}, "log(crp)": 0.4, "log(ldh)": 1.8},
}
_SHARES = {"death": 87 / 520, "icu": 89 / 520, "ventilation": 59 / 520}
# ICD-10 codes: their log odds, and the change in those for one SD of age and of illness.
_DIAGNOSES = {
    "U07.1": (9, 0, 0), "J12.8": (0.4, 0.2, 0.9), "J96.00": (-0.9, 0.2, 1.1),
    "I10.00": (-0.5, 0.9, 0), "E11.90": (-1.5, 0.5, 0.3), "I48.1": (-2.3, 1, 0.2),
    "I50.13": (-2.6, 0.9, 0.4), "I25.10": (-2.2, 0.8, 0), "N17.9": (-2.4, 0.4, 1),
    "N18.3": (-2.5, 0.9, 0.3), "J44.99": (-2.7, 0.5, 0.1), "J45.9": (-3, -0.2, 0),
    "E66.00": (-2.3, -0.2, 0.2), "E78.0": (-2, 0.4, 0), "E03.9": (-2.2, 0.2, 0),
    "E86": (-2.1, 0.6, 0.3), "E87.6": (-1.8, 0, 0.1), "F03": (-3.4, 1.4, 0),
    "F32.9": (-3, 0, 0), "N39.0": (-2.5, 0.5, 0), "D64.9": (-2.8, 0.3, 0.3),
    "C34.9": (-4.2, 0.4, 0.2), "K21.9": (-3.2, 0, 0), "M54.5": (-3.8, 0, 0),
    "I26.9": (-4, 0, 0.6), "A41.9": (-4, 0.1, 1.3), "G20.90": (-4.8, 0.8, 0),
}  # fmt: skip
# German OPS codes. Only those that start with 8-71 are ventilation.
_PROCEDURES = {"3-200": 0.1, "3-222": 0.25, "1-620.0": 0.04, "8-720": 0.15, "8-930": 0.35}
_VENTILATION = ["8-713.0", "8-714.00", "8-718.7"]
_LABELS = {
    "admitted": "Admission",
    "discharged": "Discharge or death",
    "age": "Age, years",
    "icu": "Intensive care",
}


@dataclass(frozen=True, eq=False, repr=False)
class LaboratoryStudy(Study):
    results: pd.DataFrame  # patient, time, test, value
    diagnoses: pd.DataFrame  # patient, code
    procedures: pd.DataFrame  # patient, code
    ranges: pd.DataFrame  # test, sex, low, high, unit, label


def laboratory_study(n: int = 532, seed: int = 1) -> LaboratoryStudy:
    """Simulated inpatients with 90 time-stamped tests, diagnosis codes and procedure codes.

    Of the 520 adults, 87 die, 89 need intensive care and 59 have a ventilation code (8-71...). The
    true effects are those of each test's first result.

    Args:
        n, seed: as in `inpatients`.

    >>> cs.datasets.laboratory_study(100).results
    """
    draw = Simulation(n, seed, fewest=50, most=_MOST_PATIENTS)
    adult = draw.allot({"adult": 520, "child": 12}) == "adult"
    sex = draw.allot({"Female": 48, "Male": 52})
    ageing = draw.normal()
    adult_age = np.clip(60.5 + 18 * ageing, 18, 99)
    age = np.where(adult, adult_age, draw.rng.uniform(1, 18, n)).astype(int)
    illness, panel = draw.normal(ageing, 0.35), read_panel()
    first = draw_tests(draw, panel, illness, sex == "Female")

    causes = {"age": age, "sex": sex, **first}
    frailty = draw.normal()  # makes the endpoints overlap
    outcomes = {
        name: highest(linear(effects, causes) + draw.luck(frailty, 0.8), _SHARES[name], adult)
        for name, effects in _EFFECTS.items()
    }
    hours = 8 + draw.rng.gamma(2, np.where(outcomes["icu"], 200, 100))
    admitted = draw.dates("2020-03-01", 400) + _minutes(draw.rng.uniform(0, 24, n))
    patients = pd.Index(identifiers(n))
    columns = {
        "patient": patients,
        "admitted": admitted,
        "discharged": admitted + _minutes(hours),
        "age": age,
        "sex": sex,
        "death": outcomes["death"],
        "icu": outcomes["icu"],
    }

    who, when, results = _results(draw, panel, first, hours, outcomes["death"])
    results.insert(0, "time", admitted[who] + _minutes(when))
    results.insert(0, "patient", pd.Categorical.from_codes(who, patients))
    diagnoses = {
        code: draw.event(base + by_age * ageing + by_illness * illness)
        for code, (base, by_age, by_illness) in _DIAGNOSES.items()
    }
    mode = draw.rng.choice(_VENTILATION, n)
    procedures = {code: draw.chance(share) for code, share in _PROCEDURES.items()}
    procedures |= {code: outcomes["ventilation"] & (mode == code) for code in _VENTILATION}
    effects = [truth("logistic", name, found) for name, found in _EFFECTS.items()]
    return LaboratoryStudy(
        draw.cohort(columns, _LABELS),
        pd.concat(effects, ignore_index=True),
        results.sort_values(["patient", "time", "test"], ignore_index=True),
        _codes(patients, diagnoses),
        _codes(patients, procedures),
        reference_ranges(panel),
    )


def _results(
    draw: Simulation, panel: pd.DataFrame, first: dict[str, Array], stay: Array, died: Array
) -> tuple[Array, Array, pd.DataFrame]:
    """Each result's patient, hours from admission, and test and value.

    After two days, results worsen in those who will die, so a long window sees the future.
    """
    rounds = np.array([0, 14, 34, 60, 110, 180, 300])
    hours = rounds + draw.rng.uniform(0.2, 7, (draw.n, len(rounds)))
    course = np.where(died, 1.0, -1.0)[:, None] * np.log(np.maximum(hours / 48, 1))
    parts = []
    for code, (name, test) in enumerate(panel.to_dict("index").items()):
        repeated = draw.rng.random(hours.shape) < 0.8 * (1 - test["missing"])
        taken = ~draw.chance(test["missing"])[:, None] & ((rounds == 0) | repeated)
        who, visit = np.nonzero(taken & (hours < stay[:, None]))
        drift = 0.3 * draw.rng.standard_normal(len(who)) + 0.35 * test["shift"] * course[who, visit]
        value = reported(first[str(name)][who] * np.exp(test["spread"] * drift * (visit > 0)))
        parts.append((who, hours[who, visit], np.full(len(who), code), value))
    who, when, codes, values = map(np.concatenate, zip(*parts, strict=True))
    tests = pd.Categorical.from_codes(codes, pd.Index(list(panel.index)))
    return who, when, pd.DataFrame({"test": tests, "value": values})


def _codes(patients: pd.Index, given: dict[str, Array]) -> pd.DataFrame:
    who, which = np.nonzero(np.column_stack(list(given.values())))
    return pd.DataFrame({"patient": patients[who], "code": pd.Index(given)[which]})


def _minutes(hours: Array) -> pd.TimedeltaIndex:
    return pd.to_timedelta((60 * hours).astype(int), "min")
