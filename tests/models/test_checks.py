"""`fit.checks()`: right models pass, wrong ones fail, and following a remedy mends the failure."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covstats as cs

pytestmark = pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")

RIGHT = "arm + stage + age + marker"
MODELS = {
    "logistic": (cs.logistic, "event"),
    "linear": (cs.linear, "score"),
    "poisson": (cs.poisson, "visits"),
    "ordinal": (cs.ordinal, "grade"),
    "cox": (cs.cox, "Surv(time, died)"),
}


def patients(n, seed=1, bend=0.0, spread=0.0, late=0.0, upper=0.0):
    """Every model is right until age bends, rates vary, or arm's effect is other late or high."""
    random = np.random.default_rng(seed)
    arm, stage = random.random(n) < 0.5, random.integers(3, size=n)
    z, marker = random.normal(size=(2, n))
    eta = 0.5 * arm + 0.3 * stage + 0.4 * z + 0.3 * marker - 0.6 + bend * (z**2 - 1)
    time = random.exponential(np.exp(-eta))
    time = np.where(time < 0.5, time, 0.5 + (time - 0.5) * np.exp(-late * arm))
    latent, end = eta + random.logistic(size=n), random.uniform(0.5, 4, n)
    frailty = random.gamma(1 / spread, spread, n) if spread else 1
    return pd.DataFrame(
        {
            "arm": arm,
            "stage": np.take(["I", "II", "III"], stage),
            "age": 60 + 10 * z,
            "marker": marker,
            "event": latent > 0,
            "score": eta + random.normal(size=n),
            "visits": random.poisson(2 * np.exp(eta) * frailty),
            "grade": 0 + (latent > -1) + (latent > 0) + (latent > 1 + upper * arm),
            "time": np.minimum(time, end),
            "died": time < end,
            "w": random.uniform(1, 3, n),
            "ward": np.arange(n) // 5,
        }
    )


def fit(family, frame, right=RIGHT, **options):
    call, left = MODELS[family]
    return call(f"{left} ~ {right}", **options).fit(frame)


def rows(model, check):
    return model.checks().tidy().query("check == @check").set_index("term")


def failed(model):
    found = model.checks().tidy().query("verdict == 'fail'")
    return {(row.check, row.term): row.remedy for row in found.itertuples()}


def rewritten(remedy):
    new, old = re.match(r"Write (.+) in place of (\w+)", remedy).groups()
    return re.sub(rf"\b{old}\b", new, RIGHT)


@pytest.mark.parametrize("family", MODELS)
def test_a_right_model_passes(family):
    assert sum(bool(failed(fit(family, patients(300, seed)))) for seed in range(6)) <= 1
    assert set(fit(family, patients(20_000)).checks().tidy()["verdict"]) == {"pass"}


@pytest.mark.parametrize(
    ("family", "check", "term", "truth"),
    [
        ("linear", "linearity", "age", {"bend": 0.04}),
        ("poisson", "overdispersion", "", {"spread": 0.04}),
        ("cox", "proportional hazards", "arm", {"late": 0.15}),
        ("ordinal", "proportional odds", "arm", {"upper": 0.2}),
    ],
)
def test_a_large_cohort_is_judged_by_size(family, check, term, truth):
    found = rows(fit(family, patients(30_000, **truth)), check).loc[term]
    assert found["p_value"] < 0.001 and found["verdict"] == "pass"


def test_sizes_are_those_of_the_truth():
    # The standard deviation of z² is √2, of which a spline's straight tails miss a little.
    bent = rows(fit("linear", patients(20_000, bend=0.2)), "linearity")["value"]["age"]
    assert bent == pytest.approx(0.2 * np.sqrt(2), rel=0.08)
    odds = rows(fit("ordinal", patients(20_000, upper=0.7), "arm"), "proportional odds")
    assert odds["value"]["arm"] == pytest.approx(np.exp(0.7), rel=0.08)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "ward"}])
def test_a_bend_is_mended_by_the_spline(family, options):
    frame = patients(1000, bend=-0.4)
    remedy = failed(fit(family, frame, **options))["linearity", "age"]
    assert not failed(fit(family, frame, rewritten(remedy), **options))


def test_overdispersion_is_mended_by_robust_errors():
    frame = patients(300, spread=0.5)
    assert "robust=True" in failed(fit("poisson", frame))["overdispersion", ""]
    assert ("overdispersion", "") not in failed(fit("poisson", frame, robust=True))


def test_changing_hazards_are_mended_by_strata_or_periods():
    frame, key = patients(1000, late=-1.2), ("proportional hazards", "arm")
    assert not failed(fit("cox", frame, rewritten(failed(fit("cox", frame))[key])))
    assert "fit.by_period('arm')" in failed(fit("cox", frame, exposure="arm"))[key]
    episodes = cs.Cohort(frame).split_time("Surv(time, died)", at=[0.5])
    formula = "Surv(start, stop, died) ~ arm:strata(period) + stage + age + marker"
    assert set(cs.cox(formula).fit(episodes).checks().tidy()["verdict"]) <= {"pass", "inconclusive"}


def test_unequal_odds_are_mended_by_a_model_for_each_cut():
    frame = patients(1000, upper=1.2)
    remedy = failed(fit("ordinal", frame))["proportional odds", "arm"]
    outcome = re.search(r"such as (.*)\.", remedy)[1]
    model = cs.logistic(f"{outcome} ~ {RIGHT}").fit(frame)
    assert model.events == (frame.grade > 0).sum() and not failed(model)


@pytest.mark.parametrize("family", ["logistic", "cox"])
def test_few_events_and_sparse_cells_are_mended(family):
    frame = patients(40)
    assert "firth=True" in failed(fit(family, frame))["events per parameter", ""]
    assert ("events per parameter", "") not in failed(fit(family, frame, firth=True))
    assert ("events per parameter", "") not in failed(fit(family, frame, "age"))
    assert "firth" not in failed(fit(family, frame, weights="w"))["events per parameter", ""]

    frame = patients(400)
    frame.loc[:3, "stage"] = "IV"
    assert "cohort.recode()" in failed(fit(family, frame))["sparse cells", "stage"]
    assert not failed(fit(family, cs.Cohort(frame).recode(stage={"IV": "III"})))


def test_a_number_that_separates_the_outcomes_fails():
    frame = patients(200).eval("dose = event * arm * w")
    assert "separates" in failed(fit("logistic", frame, "age + dose"))["sparse cells", "dose"]


def test_missing_predictors_are_mended_by_imputation():
    frame = patients(300)
    frame.loc[:59, "marker"] = np.nan
    model = fit("logistic", frame)
    assert rows(model, "missing data")["value"].item() == 0.2
    assert ".impute_multiple()" in failed(model)["missing data", ""]
    assert not failed(model.specification.impute_multiple(3, iterations=1).fit(frame))


def test_collinearity_is_mended_and_powers_are_not_blamed():
    frame = patients(400).eval("twin = age + marker / 2").eval("months = 12 * age")
    assert ("collinearity", "twin") in failed(fit("linear", frame, "arm + age + twin"))
    assert ("collinearity", "months") in failed(fit("linear", frame, "arm + age + months"))
    assert not failed(fit("linear", frame, "arm * age + I(age^2) + marker + stage"))


@pytest.mark.parametrize("family", MODELS)
def test_a_mistyped_value_is_found(family):
    frame = patients(400)
    row = frame.query("not event and visits < 2 and time > 1").index[0]
    frame.loc[row, "age"] = 999
    model = fit(family, frame)
    assert "fit.influence()" in failed(model)["influence", "age"]
    assert model.influence().tidy()["dfbetas_age"].abs().idxmax() == row
    without = fit(family, frame.drop(row))
    before, after = (one.tidy().set_index("term").loc["age"] for one in (model, without))
    shift = abs(before["estimate"] - after["estimate"]) / after["std_error"]
    assert rows(model, "influence")["value"]["age"] == pytest.approx(shift)
    assert rows(without, "influence")["verdict"].item() == "pass"


@pytest.mark.parametrize("family", MODELS)
def test_frequencies_give_the_checks_of_the_rows_written_out(family):
    frame = patients(150).assign(k=np.arange(150) % 3 + 1)
    counted, written = fit(family, frame, frequencies="k"), frame.loc[frame.index.repeat(frame.k)]
    whole = fit(family, written.reset_index(drop=True))
    pd.testing.assert_frame_equal(counted.checks().tidy(), whole.checks().tidy(), rtol=1e-5)


def test_statistics_agree_with_r(from_r):
    r, frame = from_r("checks"), pd.read_csv(Path(__file__).parents[1] / "data" / "checks.csv")
    brant = rows(fit("ordinal", frame, "arm + age + marker"), "proportional odds")
    np.testing.assert_allclose(brant["p_value"], r["brant"], rtol=1e-5)
    found = rows(fit("poisson", frame), "overdispersion").loc["", ["value", "p_value"]]
    np.testing.assert_allclose(found.astype(float), [r["pearson"], r["dean"]], rtol=1e-5)
    np.testing.assert_allclose(rows(fit("logistic", frame), "linearity").p_value, r["bends"], 1e-5)


def test_the_table_hides_small_counts_and_rounds_the_rest():
    frame = patients(203)
    frame.loc[:2, "marker"], frame.loc[3:5, "stage"] = np.nan, "IV"
    table = fit("cox", frame).checks().table().styled(cs.Style(suppress_below=5))
    values = {row[0].partition(":")[0]: row[2] for row in table.texts()}
    events = frame.died[3:].sum()
    assert events % 5 and values["Events per parameter"] == f"{events // 5 * 5}/6"
    assert values["Sparse cells"] == values["Missing data"] == "<5"
