"""Robust errors that rest on few clusters or patients are corrected, or withheld."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import covstats as cs

ALONE = "single patient or cluster"


def clustered(sites, size=10, seed=1):
    random, site = np.random.default_rng(seed), np.arange(sites * size) // size
    x, noise = random.normal(size=(2, len(site)))
    noise += random.normal(size=sites)[site] / 2
    columns = {"site": site, "arm": site % 2, "x": x, "y": noise, "ill": noise > 0.3}
    return pd.DataFrame(columns | {"t": np.exp(-noise), "e": random.random(len(site)) < 0.8})


def margin(row):
    return row["conf_high"] - row["estimate"]


def test_a_balanced_design_has_cr2_and_its_degrees_of_freedom(traps, from_r):
    r, frame = from_r("few_clusters")["balanced"], traps.assign(ward=traps.index // 15)
    row = cs.linear("age ~ I(ward %% 2)", cluster="ward").fit(frame).tidy().iloc[1]
    assert margin(row) == approx(r["cr2"] * stats.t.ppf(0.975, r["cr2_df"]))
    assert row["p_value"] == approx(2 * stats.t.sf(abs(row["estimate"]) / r["cr2"], r["cr2_df"]))


@pytest.mark.parametrize(
    ("model", "formula"),
    [("linear", "age ~ trt + y"), ("logistic", "y ~ trt + age"), ("poisson", "w ~ trt + age")],
)
def test_unequal_clusters_follow_the_hat_matrix(traps, from_r, model, formula):
    r = from_r("few_clusters")[model]
    row = getattr(cs, model)(formula, cluster="site").fit(traps).tidy().iloc[1]
    assert margin(row) == approx(r["std_error"] * stats.t.ppf(0.975, r["df"]))
    assert margin(row) == approx(r["cr2"] * stats.t.ppf(0.975, r["cr2_df"]), 0.03)


def test_a_term_test_is_hotellings_test_of_the_clusters():
    """Each of 8 sites has the same three levels, so it gives one pair of differences."""
    frame = clustered(8, 9).assign(level=list("abc") * 24)
    means = frame.groupby(["site", "level"])["y"].mean().unstack()
    pairs = means[["b", "c"]].sub(means["a"], axis=0)
    squared = 8 * pairs.mean() @ np.linalg.solve(pairs.cov(), pairs.mean())
    found = cs.linear("y ~ level", cluster="site").fit(frame).term_tests().tidy()
    assert found["p_value"][0] == approx(stats.f.sf(squared * 6 / 14, 2, 6))


def test_the_correction_fades_out_without_a_jump():
    def widening(sites):
        fit = cs.logistic("ill ~ arm", cluster="site").fit(clustered(sites))
        row = fit.tidy().iloc[1]
        return margin(row) / row["std_error"] / stats.norm.ppf(0.975)

    found = np.array([widening(sites) for sites in range(24, 60, 2)])
    assert found[0] > 1.07
    assert found[-1] == approx(1, abs=1e-12)
    assert np.abs(np.diff(found)).max() < 0.015


@pytest.mark.parametrize("reference", [False, True])
def test_a_level_of_one_patient_has_no_interval(reference):
    frame = clustered(30)
    frame["rare"] = (frame.index == frame["ill"].idxmax()) != reference
    with pytest.warns(cs.CovstatsWarning, match=ALONE):
        fit = cs.risk_ratio("ill ~ x + rare").fit(frame)
    x, rare = fit.tidy().iloc[1], fit.tidy().iloc[2]
    assert x["conf_low":].notna().all() and np.isfinite(rare["estimate"])
    assert rare["std_error":].isna().all()
    assert fit.term_tests().tidy()["p_value"].isna().tolist() == [False, True]
    assert fit.standardise("rare").tidy()["conf_low"][2:].isna().all()
    assert fit.contrast({"rareYes": 1}).tidy()["conf_low"].isna().all()
    assert fit.predict_interval(frame)["conf_low"].isna().sum() == 1
    assert ALONE in " ".join(fit.table().notes)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_few_patients_who_all_have_the_event_prove_little(size):
    """Their residuals are zero, yet a risk of 0.7 would give the same data one time in six."""
    frame = clustered(100)
    frame["rare"] = frame["ill"] & (frame["ill"].cumsum() <= size)
    low = cs.risk_ratio("ill ~ rare").fit(frame).tidy(exponentiate=True)["conf_low"][1]
    assert low * frame["ill"].mean() < 0.6


@pytest.mark.parametrize(
    ("model", "outcome"), [(cs.logistic, "ill"), (cs.linear, "y"), (cs.cox, "Surv(t, e)")]
)
def test_sites_have_no_intervals_when_they_are_the_clusters(model, outcome, tmp_path):
    frame = clustered(8, 40).assign(high=lambda rows: rows["x"] > 0)
    with pytest.warns(cs.CovstatsWarning, match=ALONE):
        fit = model(f"{outcome} ~ high + factor(site)", cluster="site").fit(frame)
    assert fit.tidy()["p_value"].notna().tolist()[-8:] == [True] + [False] * 7
    assert fit.term_tests().tidy()["p_value"].isna().tolist() == [False, True]
    average = fit.standardise("high", time=1 if model is cs.cox else None).tidy()
    reach = (average["conf_high"] - average["conf_low"])[:3] / 2 / average["std_error"][:3]
    assert reach.between(2, 3.5).all()
    fit.save(tmp_path / "fit.model")
    pd.testing.assert_frame_equal(cs.load(tmp_path / "fit.model").tidy(), fit.tidy())


def test_imputation_keeps_the_correction():
    frame = clustered(8, 30)
    spec = cs.logistic("ill ~ arm + x", cluster="site")
    gapped = frame.assign(x=frame["x"].mask(frame.index == 0))
    whole, pooled = spec.fit(frame).tidy(), spec.impute_multiple(3).fit(gapped).tidy()
    assert pooled["std_error"][1] == approx(whole["std_error"][1], 0.01)
    assert 4 < pooled["df"][1] < 6


def test_curves_with_few_clusters():
    """Without censoring, survival is the mean of the sites' own, which has Student's interval."""
    frame = clustered(8).assign(e=True)
    shares = (frame["t"] > 1).groupby(frame["site"]).mean()
    fit = cs.kaplan_meier("Surv(t, e) ~ 1", cluster="site", band="plain").fit(frame)
    limits = stats.t.interval(0.95, 7, shares.mean(), shares.sem())
    assert fit.tidy([1])[["conf_low", "conf_high"]].iloc[0].tolist() == approx(limits)

    areas = frame["t"].clip(upper=1).groupby(frame["site"]).mean()
    means = cs.kaplan_meier("Surv(t, e) ~ arm", cluster="site").fit(frame).restricted_mean(1)
    assert means.tidy()["p_value"][2] == approx(stats.ttest_ind(areas[::2], areas[1::2]).pvalue)

    alone = cs.kaplan_meier("Surv(t, e) ~ I(site == 0)", cluster="site").fit(frame)
    assert alone.tidy([0.7])["conf_low"].isna().tolist() == [False, True]
    assert alone.logrank().tidy()["p_value"].isna().all()


def test_rmse_has_the_degrees_of_freedom_of_its_largest_errors():
    """Four of 100 errors make up nearly all the variance of the mean squared error."""
    fit = cs.linear("y ~ 1").fit(pd.DataFrame({"y": [-1.0, 1.0]}))
    errors = np.repeat([1.0, 5.0], [96, 4])
    found = fit.evaluate(pd.DataFrame({"y": errors}), metrics="rmse").tidy().iloc[0]
    parts = (errors**2 / np.mean(errors**2) - 1) ** 2
    reach = stats.t.ppf(0.975, parts.sum() ** 2 / (parts @ parts)) * np.sqrt(parts.sum()) / 200
    assert found["conf_high"] == approx(1.4 * np.exp(reach))
