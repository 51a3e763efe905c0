"""Weighted, pairwise and trend log-rank tests."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.errors import DataError, FitError, OptionError

BY_STAGE = "Surv(t, e) ~ stage"
LINE = {"A": 0, "B": 1, "C": 4}
WEIGHTINGS = {"gehan": "gehan", "peto": "peto", "late": (0, 1)}
DESIGNS = {
    "zero | t | one | one | row": cs.kaplan_meier(BY_STAGE),
    "entry | t | trt | one | row": cs.kaplan_meier("Surv(entry, t, e) ~ stage + strata(trt)"),
    "zero | t | one | p | row": cs.kaplan_meier(BY_STAGE, weights="p"),
    "entry | t | trt | p | row": cs.kaplan_meier(
        "Surv(entry, t, e) ~ stage + strata(trt)", weights="p"
    ),
    "zero | t | one | p | site": cs.kaplan_meier(BY_STAGE, weights="p", cluster="site"),
}


@pytest.fixture
def frame(traps):
    """With the columns that tests/reference/logrank.R adds."""
    u, p = (
        traps["t"] + traps["bmi"] / 100 + traps["age"] / 10000,
        traps["w"] / 3 + traps["bmi"] / 100,
    )
    return traps.assign(u=u, p=p, id=np.arange(120))


def statistics(curves, weighting):
    """Of all groups, of the trend, and of each pair."""
    options = {"weighting": weighting}
    found = curves.logrank(**options), curves.trend(LINE, **options), curves.pairwise(**options)
    return np.concatenate([result.tidy()["statistic"] for result in found])


def same(first, second):
    for weighting in (None, "gehan", (2, 0)):
        assert_allclose(statistics(first, weighting), statistics(second, weighting), 1e-9)


@pytest.mark.parametrize("formula", [BY_STAGE, "Surv(u, e) ~ stage", f"{BY_STAGE} + strata(trt)"])
def test_variants_agree_with_survdiff(frame, from_r, formula):
    curves = cs.kaplan_meier(formula).fit(frame)
    for r in from_r("logrank")["plain"][formula]:
        assert_allclose(
            statistics(curves, r["weighting"]), [r["all"], r["trend"], *r["pairs"]], 1e-8
        )
        pairs = curves.pairwise(weighting=r["weighting"]).tidy()
        assert_allclose(pairs["p_adjusted"], r["holm"], 1e-8)
    assert list(pairs["group"] + pairs["versus"]) == ["BA", "CA", "CB"]


@pytest.mark.parametrize("case", DESIGNS)
@pytest.mark.usefixtures("plain_sandwich")
def test_variants_agree_with_cox_score_tests(frame, from_r, case):
    curves = DESIGNS[case].fit(frame)
    for name, r in from_r("logrank")["designs"][case].items():
        assert_allclose(
            statistics(curves, WEIGHTINGS[name]), [r["all"], r["trend"], *r["pairs"]], 1e-8
        )


def test_frequencies_are_repeated_rows(frame):
    repeated = frame.loc[frame.index.repeat(frame["w"])]
    same(
        cs.kaplan_meier(BY_STAGE, frequencies="w").fit(frame),
        cs.kaplan_meier(BY_STAGE).fit(repeated),
    )


@pytest.mark.parametrize("weights", [None, "p"])
def test_episodes_change_nothing(frame, weights):
    early, late = frame.assign(start=0, t=frame["t"] / 2, e=0), frame.assign(start=frame["t"] / 2)
    episodes = cs.Cohort(pd.concat([early, late]), id="id")
    cut = cs.kaplan_meier("Surv(start, t, e) ~ stage", weights=weights).fit(episodes)
    same(cut, cs.kaplan_meier(BY_STAGE, weights=weights).fit(frame))


def test_partitions_change_nothing(frame):
    parted = dd.from_pandas(frame, npartitions=3)
    same(*map(DESIGNS["entry | t | trt | one | row"].fit, (frame, parted)))
    banded = cs.kaplan_meier("Surv(t, e) ~ cut(age, c(0, 60, 70, Inf))")
    assert repr(banded.fit(parted).trend()) == repr(banded.fit(frame).trend())


def test_a_pair_with_few_clusters_is_the_test_of_its_own_patients(frame):
    frame.loc[:5, "t"] = np.nan
    spec = cs.kaplan_meier(BY_STAGE, weights="p", cluster="site")
    alone = spec.fit(frame.query("stage != 'B'"))
    expected = alone.logrank("peto").tidy()["p_value"][0]
    assert spec.fit(frame).pairwise(weighting="peto").tidy()["p_value"][1] == pytest.approx(
        expected
    )
    assert alone.trend(LINE, weighting="peto").tidy()["p_value"][0] == pytest.approx(expected)


def test_a_pair_without_events_is_no_test(frame):
    curves = cs.kaplan_meier("Surv(t, e == 1 & stage == 'C') ~ stage").fit(frame)
    pairs = curves.pairwise("bonferroni")
    assert_allclose(pairs.tidy()["p_adjusted"], [np.nan, *2 * pairs.tidy()["p_value"][1:]])
    assert "has no test" in repr(pairs)


def test_a_trend_follows_the_order_of_the_levels_and_not_the_reference(frame):
    expected = cs.kaplan_meier("Surv(t, e) ~ w").fit(frame).trend([1, 2, 3]).tidy()
    moved = cs.kaplan_meier("Surv(t, e) ~ w").fit(cs.Cohort(frame).reference(w=2))
    pd.testing.assert_frame_equal(moved.trend().tidy(), expected)


def test_the_methods_name_the_test_that_was_made(frame):
    curves = cs.kaplan_meier(BY_STAGE).fit(frame)
    for result, words in [
        (curves.logrank((0, 1)), "Fleming-Harrington weights (rho = 0, gamma = 1)"),
        (curves.trend(LINE), "for trend (scores A: 0, B: 1, C: 4)"),
        (curves.pairwise(), "adjusted by Holm's method"),
    ]:
        (said,) = (x.text for x in result.record().methods if "log-rank" in x.text)
        assert words in said
        assert words in " ".join(result.table().notes)


@pytest.mark.parametrize(
    ("right", "call", "error", "message"),
    [
        ("stage", lambda c: c.logrank("wilcoxon"), OptionError, "gehan"),
        ("stage", lambda c: c.logrank((-1, 0)), OptionError, "from 0 to 10"),
        ("stage", lambda c: c.logrank((np.nan, 0)), OptionError, "from 0 to 10"),
        ("stage", lambda c: c.logrank(1), OptionError, "rho, gamma"),
        ("stage", lambda c: c.pairwise("tukey"), OptionError, "holm"),
        ("stage", lambda c: c.trend(), DataError, "no stated order"),
        ("stage", lambda c: c.trend(["A", "B"]), OptionError, "a number for each"),
        ("stage", lambda c: c.trend(dict.fromkeys("ABC", 1)), OptionError, "differ"),
        ("stage", lambda c: c.trend(3), OptionError, "list of the levels"),
        ("stage + trt", lambda c: c.trend(), OptionError, "one variable"),
        ("stage + site", lambda c: c.pairwise(), FitError, "up to 20"),
        ("1", lambda c: c.pairwise(), FitError, "two groups"),
        ("1", lambda c: c.trend(), FitError, "two groups"),
    ],
)
def test_refusals(frame, right, call, error, message):
    with pytest.raises(error, match=message):
        call(cs.kaplan_meier(f"Surv(t, e) ~ {right}").fit(frame))


@pytest.mark.parametrize("options", [{"weights": "p"}, {"cluster": "site"}])
def test_late_events_are_not_stressed_with_a_robust_variance(frame, options):
    with pytest.raises(FitError, match="rejects too often"):
        cs.kaplan_meier(BY_STAGE, **options).fit(frame).pairwise(weighting=(0, 1))


def test_weights_from_a_curve_that_reaches_zero_too_soon_are_refused(frame):
    frame.loc[0, ["entry", "t", "e"]] = -2, -1, 1
    curves = cs.kaplan_meier("Surv(entry + 2, t + 2, e) ~ stage").fit(frame)
    with pytest.raises(FitError, match="reaches zero"):
        curves.logrank("peto")
    assert 0 < curves.logrank("gehan").tidy()["p_value"][0] < 1
