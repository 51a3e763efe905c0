"""A simulated international registry of admissions, with yes/no symptoms and comorbidities."""

import numpy as np
import pandas as pd
from scipy.special import logit

from covstats.datasets.simulation import Effects, Simulation, Study, highest, if_yes, linear, truth

_PATIENTS, _EMBOLISM_STUDY = 800_459, 269_373
_LARGE = {"South Africa": 0.54, "United Kingdom": 0.34, "Spain": 0.018}
_REGIONS = {
    "Africa": "South Africa, Malawi, Ghana, Uganda, Gambia, Sudan, Cameroon, Kenya",
    "Asia and Pacific": "Malaysia, Pakistan, India, Nepal, Indonesia, Japan, Australia, "
    "Philippines, New Zealand, South Korea, Thailand, Vietnam, Laos",
    "Europe": "United Kingdom, Spain, Norway, France, Italy, Netherlands, Ireland, Portugal, "
    "Belgium, Romania, Poland, Germany, Austria, Estonia, Greece, Czechia, Ukraine, Croatia",
    "Latin America": "Brazil, Peru, Colombia, Argentina, Chile, Mexico, Ecuador",
    "Middle East": "Kuwait, Qatar, Israel, Saudi Arabia, Jordan",
    "North America": "Canada, United States",
}
_SYMPTOMS = {
    "cough": 0.55, "fever": 0.5, "breathlessness": 0.52, "fatigue": 0.33, "confusion": 0.14,
    "myalgia": 0.16, "headache": 0.11, "vomiting": 0.14, "diarrhoea": 0.13, "chest_pain": 0.12,
    "sore_throat": 0.08, "loss_of_smell": 0.07, "loss_of_taste": 0.08, "abdominal_pain": 0.07,
    "wheezing": 0.06, "joint_pain": 0.05, "runny_nose": 0.04, "sputum": 0.17, "haemoptysis": 0.02,
    "bleeding": 0.015, "seizures": 0.01, "rash": 0.015, "conjunctivitis": 0.005, "ear_pain": 0.004,
    "lymphadenopathy": 0.005, "inability_to_walk": 0.03, "anorexia": 0.09, "dehydration": 0.08,
}  # fmt: skip
# Prevalence at the mean age, and the log odds ratio for one SD of age.
_COMORBIDITIES = {
    "hypertension": (0.35, 0.9), "diabetes": (0.23, 0.5), "heart_disease": (0.11, 1.1),
    "lung_disease": (0.07, 0.7), "asthma": (0.09, -0.1), "kidney_disease": (0.06, 0.9),
    "obesity": (0.14, -0.1), "dementia": (0.02, 1.6), "cancer": (0.04, 0.7),
    "neurological_disease": (0.05, 0.5), "liver_disease": (0.02, 0.1), "hiv": (0.04, -0.6),
    "tuberculosis": (0.02, -0.4), "rheumatic_disease": (0.05, 0.6), "blood_disorder": (0.02, 0.3),
    "malnutrition": (0.012, 0.4), "smoking": (0.2, 0.1), "immunosuppression": (0.025, 0),
    "transplant": (0.005, -0.2), "stroke": (0.03, 0.9),
}  # fmt: skip
_MISSING = {
    "obesity": 0.04, "smoking": 0.06, "malnutrition": 0.02, "loss_of_smell": 0.02,
    "loss_of_taste": 0.02, "hiv": 0.01,
}  # fmt: skip
_DEATH: Effects = {
    "age": 0.03,
    "sex": {"Male": 0.2},
    "region": dict(zip(list(_REGIONS)[1:], [-0.3, -0.2, 0.2, -0.25, -0.35], strict=True)),
    **if_yes(alpha=0.12, breathlessness=0.35, confusion=0.45, cough=-0.08, headache=-0.25),
    **if_yes(loss_of_smell=-0.3, diabetes=0.2, obesity=0.12, heart_disease=0.15, lung_disease=0.2),
    **if_yes(kidney_disease=0.3, dementia=0.25, cancer=0.3, liver_disease=0.35, hiv=0.3),
}
_EMBOLISM: Effects = {
    "age": 0.004,
    "sex": {"Male": 0.3},
    **if_yes(alpha=0.5, breathlessness=0.8, chest_pain=0.6, haemoptysis=0.7, cough=0.2),
    **if_yes(obesity=0.25, cancer=0.25, heart_disease=-0.35, diabetes=-0.25, dementia=-0.5),
}
_LABELS = {
    "age": "Age, years",
    "admitted": "Date of admission",
    "alpha": "Alpha-variant period",
    "hiv": "HIV",
    "days": "Time to death or discharge, days",
    "embolism": "Pulmonary embolism",
}


def international_study(n: int = _PATIENTS, seed: int = 1) -> Study:
    """Simulated admissions in 53 countries: 20.4% die, and 0.7% have a pulmonary embolism.

    Embolism is known for 269,373 patients of the United Kingdom and Spain, and its true effects are
    for them. A few `days` are entry errors, below 0 or above 200.

    Args:
        n, seed: as in `inpatients`.

    >>> cs.datasets.international_study(4_000).cohort
    """
    draw = Simulation(n, seed, fewest=1000)
    region_of = {c: region for region, names in _REGIONS.items() for c in names.split(", ")}
    country = draw.allot(_country_shares()).remove_unused_categories()
    region = pd.Categorical(country.categories.map(region_of), list(_REGIONS))[country.codes]
    sex = draw.allot({"Female": 514, "Male": 486})
    age = (105 * draw.rng.beta(2.86, 2.42, n)).astype(np.int8)
    admitted = draw.dates("2020-02-01", 700)
    columns = {
        "patient": np.arange(1, n + 1, dtype=np.int32),
        "country": country,
        "region": region,
        "admitted": admitted,
        "alpha": (admitted >= "2020-12-01") & (admitted < "2021-06-01"),
        "age": age,
        "sex": sex,
    }
    ageing, burden, frailty = (age - np.float32(56.4)) / 20.9, draw.normal(), draw.normal()
    clusters = [draw.normal(burden, 0.6) for _ in range(4)]
    for place, (name, share) in enumerate(_SYMPTOMS.items()):
        columns[name] = draw.event(float(logit(share)) + 0.8 * clusters[place % 4])
    for name, (share, by_age) in _COMORBIDITIES.items():
        columns[name] = draw.event(float(logit(share)) + by_age * ageing + 0.6 * frailty)

    # The baseline hazard is the one at which the published share die before they are discharged.
    stay = np.ceil(draw.rng.gamma(1.6, 8, n))
    lifetime = draw.time(linear(_DEATH, columns))
    death = highest(stay / lifetime, 0.204, np.ones(n, bool))
    days = np.minimum(np.ceil(lifetime * (stay / lifetime)[death].min()), stay)
    days += draw.rng.choice([0, -365, 365], n, p=[0.998, 0.001, 0.001])  # a mistyped year

    studied = country.isin(["United Kingdom", "Spain"])
    known = highest(draw.normal(), _EMBOLISM_STUDY / _PATIENTS * n / studied.sum(), studied)
    score = linear(_EMBOLISM, columns) + draw.luck()
    embolism = highest(score, 0.017, known) | highest(score, 0.002, ~studied)
    columns |= {"days": days.astype(np.int16), "death": death}
    columns["embolism"] = pd.arrays.BooleanArray(embolism, studied & ~known)
    for name, share in _MISSING.items():
        columns[name] = pd.arrays.BooleanArray(columns[name], draw.chance(share))

    effects = [truth("cox", "Surv(days, death)", _DEATH), truth("logistic", "embolism", _EMBOLISM)]
    return Study(draw.cohort(columns, _LABELS), pd.concat(effects, ignore_index=True))


def _country_shares() -> dict[str, float]:
    """Beside the three large countries, sizes fall away to a dozen patients or so."""
    lists = [names.split(", ") for names in _REGIONS.values()]
    places = {name: place / len(names) for names in lists for place, name in enumerate(names)}
    others = sorted(places.keys() - _LARGE.keys(), key=lambda name: (places[name], name))
    shares = 0.88 ** np.arange(len(others))
    shares *= (1 - sum(_LARGE.values())) / shares.sum()
    return dict(sorted((_LARGE | dict(zip(others, shares, strict=True))).items()))
