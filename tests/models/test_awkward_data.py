"""Data on which a number could go wrong unnoticed. Most came from benchmarks/random_cases.py."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs

pytestmark = pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")


@pytest.mark.parametrize("seed", range(10))
def test_complete_separation_among_nearly_collinear_columns(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(100, size=10), "b": rng.lognormal(size=10)})
    score = (frame["a"] - 100) * (1 + frame["b"]) + frame["b"]
    fit = cs.logistic("y ~ a * b").fit(frame.assign(y=score > score.median()))
    assert fit.tidy()["estimate"].isna().all()


def test_robust_errors_beside_an_infinite_estimate(traps):
    """A stage with no events says nothing about the others, so their errors are as without it."""
    frame = traps.assign(y=traps["y"].where(traps["stage"] != "A", 0))
    spec = cs.poisson("y ~ age + I(age * (stage != 'A')) + trt", weights="w")
    whole, rest = (spec.fit(rows).tidy() for rows in (frame, frame[frame["stage"] != "A"]))
    errors = (t.set_index("term").loc[["(Intercept)", "trt"], "std_error"] for t in (whole, rest))
    assert_allclose(*errors, rtol=1e-6)


@pytest.mark.parametrize("rows", range(101, 109))
def test_equal_patients_get_equal_risks_wherever_they_stand(traps, rows):
    fit = cs.logistic("y ~ age + bmi + w + trt + stage + site").fit(traps)
    for patient in range(5):
        assert fit.predict(traps.iloc[[patient] * rows]).nunique() == 1


@pytest.fixture
def padded(traps):
    return traps.assign(code=traps["site"].map("{:02}".format))


@pytest.mark.parametrize(
    "spec",
    [cs.logistic("y ~ code"), cs.lasso("y ~ age + code"), cs.cox("Surv(t, e) ~ code").impute()],
)
def test_digits_padded_with_zeros_are_not_guessed_at(padded, spec):
    with pytest.raises(cs.DataError, match=r"number\(code\).*factor\(code\)"):
        spec.fit(padded)


@pytest.mark.parametrize(
    ("written", "meant"),
    [("number(code)", "site"), ("factor(code)", "factor(site)"), ("strata(code)", "strata(site)")],
)
def test_padded_digits_once_explained(padded, written, meant):
    fits = (cs.cox(f"Surv(t, e) ~ age + {term}").fit(padded) for term in (written, meant))
    assert_allclose(*(fit.tidy()["estimate"] for fit in fits))


def test_padded_codes_serve_as_groups(padded):
    assert cs.kaplan_meier("Surv(t, e) ~ code").fit(padded).n == len(padded)
    assert "01" in set(cs.linear("age ~ trt").fit(padded).subgroups("trt", "code").tidy()["level"])


def test_serial_numbers_are_not_dates():
    cohort = cs.Cohort(pd.DataFrame({"x": [43892, 43893]}))
    with pytest.raises(cs.DataError, match=r'date\("1899-12-30"\) \+ x'):
        cohort.derive(day="date(x)")
    assert cohort.derive(day='date("1899-12-30") + x').frame["day"][0] == pd.Timestamp("2020-03-02")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (cs.logistic("y ~ x + id").impute("forest"), "identifier"),
        (cs.logistic("y ~ x + factor(number)").impute("forest"), "identifier"),
        (cs.logistic("y ~ f * g").select("auc"), "over the limit of 5,000"),
        (cs.logistic("y ~ f * g * factor(number %% 99)").balance("smote"), "1,500,000,000 cells"),
    ],
)
def test_limits_are_met_before_a_step_does_its_work(spec, message):
    rows = np.arange(3_000)
    frame = pd.DataFrame({"y": rows % 2, "x": np.where(rows % 9, rows, np.nan), "number": rows})
    text = {"id": rows, "f": rows % 100, "g": rows % 61}
    with pytest.raises(cs.DataError, match=message):
        spec.fit(frame.assign(**{name: [f"p{v}" for v in own] for name, own in text.items()}))


def test_a_variance_that_falls_on_the_way_to_infinity():
    """Each set is ranked perfectly, and the last step happens to shrink the first variance."""
    a = [100.24383561, 98.17756615, 100.08406107, 100.43965388, 99.99259963, 100.2301568]
    a += [99.56860059, 102.23532018, 99.49046296, 99.98869698, 101.38163948, 101.28455539]
    frame = pd.DataFrame({"a": [*a, 101.5145476], "sex": list("FMFFFFMMMFFFM")})
    frame = frame.assign(y=frame.index.isin([4, 7, 12]), set=np.repeat([0, 1, 2], [5, 6, 2]))
    with pytest.warns(cs.CovstatsWarning, match="separate"):
        fit = cs.conditional_logistic("y ~ a * sex + strata(set)").fit(frame)
    assert fit.tidy()["estimate"].isna().all()
    assert fit.model.maximum.growth[0, 0] < 0
