"""Checks, effects and validation do not depend on how a cohort's rows are divided."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import covstats as cs

N = 400
COX = "Surv(days, death) ~ age + sex * treated"


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(2)
    age, treated = random.normal(60, 15, N), random.integers(2, size=N)
    time = random.weibull(1 + treated) * 20 * np.exp(-(age - 60) / 30)
    censoring = random.uniform(1, 30, N)
    days = np.ceil(np.minimum(time, censoring))
    return pd.DataFrame(
        {
            "age": np.where(random.random(N) < 0.03, np.nan, age),
            "sex": random.choice(["Female", "Male"], N),
            "site": np.repeat(["c", "b", "a"], [150, 150, N - 300]),  # no partition has them all
            "treated": treated,
            "days": days,
            "entry": np.floor(days * random.random(N) / 2),
            "death": (time < censoring).astype(int),
            "status": np.where(time < censoring, 1, 2 * random.integers(2, size=N)),
            "calls": random.poisson(days / 5),
        }
    )


def divided(frame, edges):
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise([0, *edges, len(frame)])]
    return cs.Cohort(dd.from_delayed(parts, meta=frame.iloc[:0]))


def agree(whole, parted):
    options = {"check_dtype": False, "rtol": 1e-8, "atol": 1e-8}
    pd.testing.assert_frame_equal(whole.tidy(), parted.tidy(), **options)
    assert whole.record() == parted.record()
    assert repr(whole) == repr(parted)
    hidden = (repr(own.table().styled(cs.Style(suppress_below=80))) for own in (whole, parted))
    assert len({*hidden}) == 1


def derived(cohort):
    return cohort.derive(dose="treated * age / 10").include("days > 1")


VERBS = {
    "hazards": lambda c: cs.cox(COX, exposure="treated").fit(c).proportional_hazards(),
    "hazards by rank": lambda c: (
        cs.cox("Surv(entry, days, death) ~ age + strata(site)").fit(c).proportional_hazards("rank")
    ),
    "risks": lambda c: cs.logistic("death ~ age + site + sex").fit(c).standardise("site"),
    "derived": lambda c: cs.linear("days ~ dose").fit(derived(c)).standardise("treated", [0, 1]),
    "rates": lambda c: (
        cs.poisson("calls ~ treated + offset(log(days))").fit(c).standardise("treated")
    ),
    "survival": lambda c: (
        cs.cox("Surv(days, status == 1) ~ age + treated + strata(site)")
        .fit(c)
        .standardise("treated", time=10)
    ),
    "risk ratio": lambda c: cs.risk_ratio("death ~ age + sex").fit(c).standardise("sex"),
    "clusters": lambda c: (
        cs.cox(f"{COX} + strata(site)", cluster="calls", weights="1 + treated")
        .fit(c)
        .standardise("sex", time=10)
    ),
    "survey": lambda c: (
        cs.logistic("death ~ age + sex")
        .fit(c.survey(weights="days", strata="site", psu="calls"))
        .standardise("sex")
    ),
    "mixed": lambda c: cs.logistic("death ~ sex + (1 | calls)").fit(c).standardise("sex"),
    "curves": lambda c: cs.cox(COX).fit(c).adjusted_survival("sex", times=[5, 10]),
}


@pytest.mark.parametrize(("name", "edges"), [*zip(VERBS, itertools.cycle([[170], [1, 290]]))])
def test_verbs_agree_with_memory(frame, name, edges):
    whole, parted = VERBS[name](cs.Cohort(frame)), VERBS[name](divided(frame, edges))
    agree(whole, parted)
    if whole.says:
        assert whole.says(cs.Style()) == parted.says(cs.Style())


def test_the_trends_of_the_residuals_agree(frame):
    fits = [cs.cox(COX).fit(data) for data in (frame, divided(frame, [170]))]
    whole, parted = (fit.proportional_hazards().plot().axes[0].lines for fit in fits)
    for own, other in zip(whole, parted, strict=True):
        np.testing.assert_allclose(own.get_xydata(), other.get_xydata(), 1e-8)


def test_a_table_of_counts_is_known_in_partitions():
    cells = pd.DataFrame(itertools.product("abc", "xy"), columns=["band", "sex"])
    cells = cells.assign(deaths=[3, 9, 7, 15, 20, 31], years=[90, 80, 70, 85, 60, 50])
    spec = cs.poisson("deaths ~ band + sex + offset(log(years))")
    whole, parted = (spec.fit(data).standardise("sex") for data in (cells, divided(cells, [3])))
    agree(whole, parted)
    assert "cells as given" in repr(parted)


@pytest.mark.parametrize(
    ("spec", "most"),
    [(cs.logistic("death ~ age + site"), 5), (cs.cox("Surv(days, death) ~ age + site"), 10)],
    ids=["logistic", "cox"],
)
def test_a_large_fit_takes_few_passes_however_the_rows_are_sorted(frame, spec, most):
    rows = frame.sample(42_000, replace=True, random_state=0).sort_values(["death", "site"])
    reads = []

    def read(first):
        reads.append(first)
        return rows.iloc[first : first + 21_000]

    parts = [dask.delayed(read)(first) for first in (0, 21_000)]
    cohort = cs.Cohort(dd.from_delayed(parts, meta=rows.iloc[:0]))
    assert len(cohort) == len(rows)
    reads.clear()
    pd.testing.assert_frame_equal(spec.fit(cohort).tidy(), spec.fit(rows).tidy(), rtol=1e-8)
    assert reads.count(0) <= most


def test_a_split_is_the_same_whichever_columns_are_read(frame, tmp_path):
    dd.from_pandas(frame.assign(row=np.arange(N)), 4).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    test = cs.Cohort(stored[stored["days"] > 1]).split(0.3)[1]
    assert [*test.keep("row").collect().frame["row"]] == [*test.collect().frame["row"]]


@pytest.mark.parametrize(
    ("spec", "options", "edges"),
    [
        (cs.logistic("death ~ age + site"), {"folds": 2, "repeats": 2}, [170]),
        (cs.cox("Surv(days, death) ~ age + treated"), {"folds": 2, "time": 10}, [1, 290]),
    ],
    ids=["logistic", "cox"],
)
def test_cross_validation_agrees_with_memory(frame, spec, options, edges):
    whole, parted = (spec.validate(data, **options) for data in (frame, divided(frame, edges)))
    agree(whole, parted)
    agree(whole.stability(), parted.stability())
    agree(whole.calibration(), parted.calibration())
    pd.testing.assert_frame_equal(whole.by_fold(), parted.by_fold(), rtol=1e-8)


@pytest.mark.parametrize("id", [None, "patient"])
def test_a_random_split_picks_the_patients_that_it_would_in_memory(frame, id):
    rows = frame.assign(patient=[f"P{k % 150}" for k in range(N)])
    cohorts = cs.Cohort(rows), divided(rows, [170, 170])
    if id:
        cohorts = [cohort.identify(id) for cohort in cohorts]
    whole, parted = (own.include("days > 2").split(0.3, stratify="site")[1] for own in cohorts)
    assert [*whole.index] == [*parted.collect().index]
    assert whole.record() == parted.record()


def test_folds_with_too_many_predictions_are_rounded_and_say_so(frame, monkeypatch):
    monkeypatch.setattr("covstats.engine.tally.MOST_VALUES", 150)
    spec = cs.logistic("death ~ age")
    whole, parted = (spec.validate(data, folds=2) for data in (frame, divided(frame, [170])))
    assert "approximate" in repr(parted)
    assert "approximate" in str(parted.record().methods)
    np.testing.assert_allclose(parted.tidy()["estimate"], whole.tidy()["estimate"], atol=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda c: cs.logistic("death ~ age", cluster="site").validate(c),
        lambda c: cs.logistic("death ~ age").validate(c, site="site"),
        lambda c: cs.linear("days ~ age").validate(c),
        lambda c: cs.compare({"Age": cs.logistic("death ~ age")}, c, folds=2),
    ],
)
def test_validations_that_counts_cannot_give_are_refused(frame, call):
    with pytest.raises(cs.OptionError, match="partitioned cohort"):
        call(divided(frame, []))


def test_an_evaluation_is_reported_and_drawn_as_in_memory(frame):
    frame = frame.assign(risk=0.2 + 0.3 * frame["treated"] + 0.1 * (frame["age"] > 70))
    fit = cs.logistic("death ~ risk").fit(frame)
    found = []
    for data in (frame, dd.from_pandas(frame, 2)):
        column = cs.evaluate("death ~ risk", data)
        bars = [x.get_data().values.tolist() for x in column.calibration().plot().axes[0].patches]
        found.append((bars, column.reported.metrics, fit.evaluate(data).reported.metrics))
    assert found[0] == found[1]


def test_a_fold_may_select_what_the_whole_cohort_does_not(frame):
    rows = frame.assign(noise=np.random.default_rng(0).normal(size=N))
    spec = cs.logistic("I(days > median(days)) ~ age + noise").select("aic")
    whole, parted = (spec.validate(data, folds=2) for data in (rows, divided(rows, [170])))
    assert spec.fit(rows).selected == ("age",) and "noise" in whole.runs.answers[1].selected
    agree(whole, parted)
    assert f"days > {rows['days'].median():g}" in parted.held_out().table().title


def test_variables_that_share_a_label_each_count_their_own_gaps(frame):
    rows = frame.assign(calls=frame["calls"].where(frame.index >= 7))
    for data in (cs.Cohort(rows), divided(rows, [170])):
        cohort = data.label(age="Test", calls="Test")
        missing = (
            cs.logistic("death ~ age + log(age) + calls").fit(cohort).model.each[0].frame.missing
        )
        assert missing == {"Test (age)": rows["age"].isna().sum(), "Test (calls)": 7}
