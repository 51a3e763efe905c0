"""Mixed models against lme4, lmerTest and glmmTMB, and against values worked out by other means."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import covstats as cs
from covstats.engine.mixed import frailty, integrated
from covstats.engine.newton import NoConvergence

TESTS = Path(__file__).parents[1]
R = json.loads((TESTS / "reference" / "mixed.json").read_text())
D = pd.read_csv(TESTS / "data" / "mixed.csv")
ESTIMATES = ["estimate", "std_error"]
CASES = [(c, f) for c in ("linear", "logistic", "poisson", "negative_binomial") for f in R[c]]


@pytest.mark.parametrize(("call", "formula"), CASES)
def test_estimates_agree_with_r(call, formula):
    fit, expected = getattr(cs, call)(formula).fit(D), R[call][formula]
    table, known = fit.tidy(), np.array(expected["coefficients"])
    assert_allclose(
        table["estimate"][: len(known)] / known[:, 1], known[:, 0] / known[:, 1], 0, 5e-4
    )
    assert_allclose(table["std_error"][: len(known)], known[:, 1], 5e-4)
    for variance in expected["variances"].values():
        assert np.isclose(fit.model.components, variance, 1e-4, 1e-7).any()
    if expected["loglik"]:
        assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-4)
    if expected.get("aic"):
        assert fit.aic == pytest.approx(expected["aic"], abs=1e-4)
    if expected.get("dispersion"):
        assert table["estimate"].iloc[-1] == pytest.approx(expected["dispersion"], 1e-4)
    if "effects" in expected:
        random = fit.model.maximum.random
        assert_allclose(np.c_[random.effects, random.errors], expected["effects"], atol=1e-4)
    if call == "linear":
        assert_allclose(table[["df", "p_value"]], known[:, [2, 4]], 1e-3)
        assert_allclose(fit.term_tests().tidy()["p_value"], expected["tests"], 1e-4)


@pytest.mark.parametrize("formula", [*R["linear"]][2:5])
def test_variances_have_lme4s_names(formula):
    found = cs.linear(formula).fit(D).variances().tidy()
    names = (found["group"] + " " + found["term"]).str.strip()
    assert dict(zip(names, found["variance"], strict=True)) == pytest.approx(
        R["linear"][formula]["variances"], 1e-5
    )


def test_intervals_are_profile_likelihood_ones(monkeypatch):
    monkeypatch.setattr(integrated, "MANY", 0)  # R makes no adjustment for few groups
    found = cs.logistic("event ~ visit + (1 | id) + (1 | rater)").fit(D).variances().tidy()
    (low, high), (_, upper) = R["limits"]  # R finds no limit where ours is zero
    assert_allclose(found[["conf_low", "conf_high"]], [[low, high], [0, upper]], 1e-3)
    assert_allclose(found["icc"], found["variance"] / (found["variance"].sum() + np.pi**2 / 3))
    assert_allclose(found["median_ratio"], np.exp(0.95387 * np.sqrt(found["variance"])), 1e-5)
    found = cs.linear("score ~ visit + (1 | site)").fit(D).variances().tidy()
    assert_allclose(found.loc[0, ["icc_low", "icc_high"]].astype(float), R["icc_limits"], 1e-3)


def test_with_few_sites_a_variances_interval_is_that_of_reml():
    """Sites so large that their log rates are known are a normal sample."""
    logs = np.array([-0.6, -0.1, 0, 0.3, 0.9])
    frame = pd.DataFrame({"site": range(5), "count": np.round(1e5 * np.exp(logs))})
    found = cs.poisson("count ~ 1 + (1 | site)").fit(frame).variances().tidy()
    ratios = logs.var(ddof=1) / found.loc[0, ["conf_low", "conf_high"]].astype(float)
    assert_allclose(4 * (ratios - 1 - np.log(ratios)), stats.chi2.ppf(0.95, 1), 1e-2)


def test_an_adjustment_with_no_maximum_leaves_the_plain_profile(monkeypatch):
    def limits():
        return cs.logistic("y ~ x + (1 | site)").fit(frame).variances().tidy()

    random, site = np.random.default_rng(0), np.arange(120) % 12
    y = random.normal(size=120) + random.normal(size=12)[site] > 0
    frame = pd.DataFrame({"site": site, "x": random.normal(size=120), "y": y})
    monkeypatch.setattr(integrated._Adjusted, "search", mock.Mock(side_effect=NoConvergence))
    found = limits()
    monkeypatch.setattr(integrated, "MANY", 1)
    pd.testing.assert_frame_equal(found, limits())


def test_negative_binomial_quadrature_maximises_the_exact_likelihood():
    fit = cs.negative_binomial("visits ~ visit + (1 | id)").fit(D)
    grid = np.linspace(-6, 6, 121)

    def loglik(at):
        mean = np.exp(at[0] + at[1] * D[["visit"]].to_numpy() + np.sqrt(at[3]) * grid)
        rows = stats.nbinom.logpmf(D[["visits"]], 1 / at[2], 1 / (1 + at[2] * mean))
        groups = pd.DataFrame(rows).groupby(D["id"]).sum() + stats.norm.logpdf(grid)
        return (special.logsumexp(groups, axis=1) + np.log(0.1)).sum()

    at, moves = np.append(fit.tidy()["estimate"], fit.variance), 1e-4 * np.eye(4)
    assert fit.loglik == pytest.approx(loglik(at), abs=1e-4)
    assert_allclose([loglik(at + h) - loglik(at - h) for h in moves], 0, atol=1e-6)
    bends = [
        [sum(a * b * loglik(at + a * g + b * h) for a in (1, -1) for b in (1, -1)) for g in moves]
        for h in moves
    ]
    errors = np.sqrt(np.linalg.inv(-np.array(bends) / 4e-8).diagonal())
    assert_allclose(fit.tidy()["std_error"], errors[:3], 1e-3)


@pytest.mark.parametrize(
    ("call", "left"),
    [
        (cs.logistic, "event"),
        (cs.poisson, "visits"),
        (cs.linear, "score"),
        (cs.cox, "Surv(years, event)"),
    ],
)
def test_a_variance_of_zero_is_a_result(call, left):
    alike = pd.concat([D[:60].assign(site=k) for k in range(4)], ignore_index=True)
    fit, plain = (call(f"{left} ~ visit{more}").fit(alike) for more in (" + (1 | site)", ""))
    assert_allclose(fit.tidy()[ESTIMATES], plain.tidy()[ESTIMATES], 1e-4)
    found = fit.variances().tidy().iloc[0]
    assert found["variance"] == found["conf_low"] == 0 < found["conf_high"] < 1
    assert "no more than by chance" in str(fit.variances())


def test_predictions_are_means_over_new_groups():
    fit = cs.logistic("event ~ visit + (1 + visit | id) + (1 | rater)").fit(D)
    (a, b), (v0, c, v1, rater) = fit.tidy()["estimate"], fit.model.components
    sd = np.sqrt(v0 + 2 * 3 * c + 9 * v1 + rater)
    risk = integrate.quad(lambda u: special.expit(a + 3 * b + sd * u) * stats.norm.pdf(u), -9, 9)[0]
    assert fit.predict(pd.DataFrame({"visit": [3]}))[0] == pytest.approx(risk, 1e-7)
    assert fit.standardise("visit", [0, 3]).tidy()["estimate"][1] == pytest.approx(risk, 1e-7)
    with pytest.raises(cs.CovstatsError, match="no rule"):
        fit.equation()
    fit = cs.poisson("visits ~ visit + (1 | site)").fit(D)
    assert_allclose(fit.predict(D), np.exp(fit.linear_predictor(D) + fit.variance / 2), 1e-7)


@pytest.mark.parametrize("call", [cs.logistic, cs.poisson])
def test_the_equation_gives_the_predictions(call):
    fit = call("event ~ visit + (1 | id)").fit(D)
    equation = fit.equation()
    by_hand = cs.Cohort(D).derive(LP=equation.expression).derive(risk=equation.rule)
    assert_allclose(by_hand.frame["risk"], fit.predict(D), 1e-4)


def test_recalibration_starts_from_the_averaged_risks():
    fit = cs.logistic("event ~ visit + (1 | id)").fit(D)
    own = D.assign(index=special.logit(fit.predict(D)))
    again = cs.logistic("event ~ offset(index)").fit(own)
    assert_allclose(fit.recalibrate(D, "intercept").predict(D), again.predict(own), 1e-6)


def test_a_trait_of_the_sites_may_be_worked_out_from_their_column():
    fit = cs.linear("score ~ I(site %% 2) + (1 | site)").fit(D)
    assert fit.variance == pytest.approx(cs.linear("score ~ teaching + (1 | site)").fit(D).variance)
    with pytest.raises(cs.FormulaError, match="leave it out"):
        cs.linear("score ~ factor(site) + (1 | site)").fit(D)


def test_counts_of_cases_are_their_patients():
    table = D.groupby(["site", "stage"])["event"].agg(["sum", "size"]).reset_index()
    fit = cs.logistic("cbind(sum, size - sum) ~ stage + (1 | site)").fit(table)
    assert_allclose(
        fit.tidy()[ESTIMATES],
        cs.logistic("event ~ stage + (1 | site)").fit(D).tidy()[ESTIMATES],
        1e-4,
    )


def test_a_slopes_unit_and_origin_change_nothing():
    fit = cs.linear("score ~ visit + (visit | id)").fit(D)
    moved = cs.linear("score ~ visit + (visit | id)").fit(D.assign(visit=D["visit"] * 365 + 2e4))
    assert moved.tidy()["p_value"][1] == pytest.approx(fit.tidy()["p_value"][1], 1e-4)
    assert moved.model.components[2] * 365**2 == pytest.approx(fit.model.components[2], 1e-5)


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
@pytest.mark.parametrize("random", ["(1 | id)", "(1 | site/id)"])
def test_aliased_and_infinite_coefficients_spare_the_others(random):
    frame = D.assign(safe=(D["event"] == 0) & (D.index % 20 == 0))
    fit = cs.logistic(f"event ~ visit + I(2 * visit) + safe + {random}").fit(frame).tidy()
    rest = cs.logistic(f"event ~ visit + {random}").fit(frame[~frame["safe"]]).tidy()
    assert fit["estimate"].isna().tolist() == [False, False, True, True]
    assert_allclose(fit["estimate"][:2], rest["estimate"], 1e-3)


def test_few_sites_widen_only_what_is_compared_between_them():
    found = cs.logistic("event ~ visit + teaching + (1 | site)").fit(D).tidy()
    _, within, between = (found["conf_high"] - found["estimate"]) / found["std_error"]
    assert within == pytest.approx(1.959964)
    assert between == pytest.approx(stats.t.ppf(0.975, 10) * np.sqrt(12 / 10), 0.05)  # if balanced


def test_influence_is_near_that_of_leaving_a_row_out():
    spec = cs.linear("score ~ visit + teaching + (1 | site)")
    fit = spec.fit(D)
    shifts = fit.influence().tidy()["dfbetas_visit"]
    row, (estimate, error) = shifts.abs().idxmax(), fit.tidy().loc[1, ESTIMATES]
    without = spec.fit(D.drop(row)).tidy()["estimate"][1]
    assert shifts[row] == pytest.approx((estimate - without) / error, 0.05)


def test_likelihood_ratios_need_the_same_random_effects():
    small, large, other = (
        cs.logistic(f"event ~ visit + {rest}").fit(D)
        for rest in ("(1 | id)", "stage + (1 | id)", "stage + (1 | site)")
    )
    found = cs.likelihood_ratio(small, large).tidy()
    assert found.loc[0, "statistic"] == pytest.approx(2 * (large.loglik - small.loglik))
    with pytest.raises(cs.FormulaError, match="differ in their random effects"):
        cs.likelihood_ratio(small, other)


@pytest.mark.parametrize(
    "formula", ["Surv(years, event) ~ age", "Surv(years / 3, years, event) ~ age + strata(stage)"]
)
def test_a_frailty_in_periods_is_near_the_exact_one(formula, monkeypatch):
    exact = cs.cox(formula, frailty="id").fit(D)
    monkeypatch.setattr(frailty, "_EXACT_SITES", 0)
    fit = cs.cox(f"{formula} + (1 | id)").fit(D)
    assert_allclose(fit.tidy()[ESTIMATES], exact.tidy()[ESTIMATES], 2e-3)
    assert fit.variance == pytest.approx(exact.variance, 0.01)


def test_a_strong_frailty_for_each_of_many_patients_converges():
    random, patient = np.random.default_rng(0), np.arange(1_500).repeat(3)
    x = random.normal(size=len(patient))
    time = random.exponential(np.exp(-0.5 * x - random.normal(0, 2, 1_500)[patient]))
    frame = pd.DataFrame({"patient": patient, "x": x, "time": time.clip(0, 2), "event": time < 2})
    fit = cs.cox("Surv(time, event) ~ x + (1 | patient)").fit(frame)
    assert fit.tidy()["estimate"][0] == pytest.approx(0.5, abs=0.08)
    assert np.sqrt(fit.variance) == pytest.approx(2, abs=0.3)
    assert fit.predict(frame, time=2).mean() == pytest.approx(frame["event"].mean(), abs=0.03)


def test_imputations_pool_their_variances():
    gaps = D.assign(age=D["age"].mask(D.index % 4 == 0))
    fit = cs.linear("score ~ age + (1 | site)").impute_multiple(3, iterations=1).fit(gaps)
    each = pd.concat(one.variances().tidy() for one in fit.fits).groupby(level=0)
    found = fit.variances().tidy()
    assert_allclose(found["variance"], each["variance"].mean())
    assert (found["conf_high"] > each["conf_high"].min()).all()


def test_a_file_holds_the_variances_and_no_groups(tmp_path):
    frame = D.assign(site=D["site"].map("Hospital {}".format))
    fit = cs.logistic("event ~ visit + (1 | site/id)").fit(frame)
    text, loaded = (path := fit.save(tmp_path / "m.covstats")).read_text(), cs.load(path)
    assert "Hospital" not in text and not loaded.model.maximum.random.effects.size
    pd.testing.assert_frame_equal(loaded.variances().tidy(), fit.variances().tidy())
    pd.testing.assert_frame_equal(loaded.predict_interval(D[:3]), fit.predict_interval(D[:3]))
    lone = cs.linear("score ~ visit + (1 | site)").fit(D.assign(site=D.index == 0))
    with pytest.raises(cs.FileError, match="outside one site"):
        lone.save(path)


def test_a_funnel_compares_sites_with_a_typical_one():
    fit = cs.logistic("event ~ visit + (1 | site)").fit(D)
    found, typical = fit.funnel().tidy(), special.expit(fit.linear_predictor(D))
    assert_allclose(found["observed"], D.groupby("site")["event"].sum())
    assert_allclose(found["expected"], typical.groupby(D["site"]).sum())
    points = np.vstack([line.get_xydata() for line in fit.funnel().plot().axes[0].lines[:2]])
    assert_allclose(np.sort(points, axis=0), np.sort(found[["expected", "ratio"]], axis=0))


def test_a_site_without_events_is_judged_by_its_exact_chance():
    frame = D.assign(event=D["event"] * (D["site"] > 1) * (D.index % 5 == 0))
    first = cs.poisson("event ~ 1 + (1 | site)").fit(frame).funnel().tidy().iloc[0]
    assert first["z"] == pytest.approx(stats.norm.ppf(np.exp(-first["expected"])))


def test_a_large_site_is_no_better_known_than_the_typical_one():
    fit = cs.linear("score ~ 1 + (1 | site)").fit(D)
    between, within = fit.model.components
    shrink = between / (between + within / D.groupby("site").size())
    variances = between * (1 - shrink) + shrink**2 * fit.tidy()["std_error"][0] ** 2
    assert_allclose(fit.sites().tidy()["std_error"], np.sqrt(variances))


@pytest.mark.parametrize("call", [cs.poisson, cs.linear])
def test_two_sites_give_a_very_wide_interval(call):
    found = call("visits ~ visit + (1 | site)").fit(D.assign(site=D["site"] % 2)).variances()
    assert found.tidy()["conf_high"][0] > 10 * found.tidy()["variance"][0]
    assert found.tidy().loc[0].notna().all()


@pytest.mark.parametrize(("confounding", "verdict"), [(0, "pass"), (3, "fail")])
def test_a_predictor_that_follows_the_groups_effects_fails_its_check(confounding, verdict):
    random, patient = np.random.default_rng(0), D["id"].to_numpy()
    usual = random.normal(size=121)[patient]
    x = usual + random.normal(size=len(D))
    y = random.normal(confounding * usual + random.normal(size=121)[patient])
    found = cs.linear("y ~ x + age + (1 | id)").fit(D.assign(x=x, y=y)).checks().tidy()
    found = found.set_index("check")
    assert found.loc["confounding by group", ["term", "verdict"]].tolist() == ["x", verdict]
    assert found.loc["number of groups", "value"] == 120


def test_many_sites_are_drawn_in_order_without_the_small():
    frame = D.assign(site=np.minimum(D.index // 12, 45) + (D.index == D.index[-1]))
    sites = cs.linear("score ~ visit + (1 | site)").fit(frame).sites()
    assert_allclose(sites.plot().axes[0].lines[0].get_ydata(), np.sort(sites.tidy()["estimate"]))
    hidden = sites.plot().redraw(cs.Style(suppress_below=5))
    assert len(hidden.axes[0].lines[0].get_ydata()) == 46


VISITS = cs.Cohort(D, id="id")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: cs.ordinal("visits ~ age + (1 | site)"), "are for cs.logistic"),
        (lambda: cs.lasso("event ~ age + (1 | site)").fit(D), "are for cs.logistic"),
        (lambda: cs.logistic("event ~ age + (1 | site)", weights="years"), "cannot go with"),
        (lambda: cs.logistic("event ~ age + (1 | site)", cluster="id"), "cannot go with"),
        (lambda: cs.logistic("event ~ age + (1 | site)", firth=True), "cannot go with"),
        (lambda: cs.poisson("visits ~ age + (1 | site)", robust=True), "cannot go with"),
        (
            lambda: cs.logistic("event ~ age + (1 | site)").balance("undersample"),
            "copies or invents",
        ),
        (lambda: cs.logistic("event ~ age + (1 | site)").fit(VISITS), r"Use \(1 \| id\)"),
        (lambda: cs.logistic("event ~ age + (1 | id)").fit(VISITS).sites(), "patients' own"),
        (lambda: cs.logistic("event ~ age + (1 | id)").fit(D).funnel(), "patients' own"),
        (lambda: cs.logistic("event ~ age + (1 | site)").fit(D).sites("ward"), "by group and term"),
        (lambda: cs.linear("score ~ age + 1 | site").fit(D), "in brackets"),
        (lambda: cs.linear("score ~ age + (visit | id)").fit(D), "varies about its mean"),
        (lambda: cs.logistic("I(age > 60) ~ visit + (1 | id)").fit(D), "never varies within"),
        (lambda: cs.linear("age ~ visit + (1 | id)").fit(D), "never varies within"),
        (lambda: cs.logistic("event ~ age + (1 | site)").fit(D).shrink(0.9), "a mean over the"),
        (lambda: cs.linear("score ~ age + (age | id)").fit(D), "does not vary within"),
        (lambda: cs.linear("score ~ visit + (1 | id) + (visit | id)").fit(D), "repeats"),
        (lambda: cs.linear("score ~ age + (1 | id + rater)").fit(D), "For crossed groups"),
        (lambda: cs.linear("score ~ age + (1 | id:visit)").fit(D), "a value for each row"),
        (lambda: cs.linear("score ~ age + (1 | site)").fit(D[:9]), "one value"),
        (lambda: cs.linear("score ~ age + (1 | site)").fit(D).aic, "REML"),
        (lambda: cs.linear("score ~ age + (1 | site/id)").fit(D).variance, "several"),
        (lambda: cs.cox("Surv(years, event) ~ (1 | site/id)").fit(D), "one random intercept"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cs.CovstatsError, match=message):
        attempt()


def test_groups_are_clusters_when_a_model_is_judged():
    mixed, plain = cs.linear("score ~ visit + (1 | id)"), cs.linear("score ~ visit", cluster="id")
    found = cs.compare({"Mixed": mixed, "Plain": plain}, D, folds=3, metrics="rmse").tidy()
    alone = mixed.validate(D, folds=3, metrics="rmse").tidy()
    limits = ["estimate", "conf_low", "conf_high"]
    assert_allclose(alone[limits], found[limits][:1])
    assert_allclose(alone[limits], found[limits][1:], 0.01)

    derived = cs.linear("score ~ visit + (1 | who)").fit(cs.Cohort(D).derive(who="id"))
    judged = [fit.evaluate(D, metrics="rmse").tidy()[limits] for fit in (derived, mixed.fit(D))]
    assert_allclose(*judged)


def test_a_difference_allows_for_the_groups_of_either_model():
    fits = [cs.logistic(f"event ~ {terms}").fit(D) for terms in ("age + (1 | id)", "visit")]
    one, other = (
        cs.compare(dict(zip("ab", own, strict=True)), D).differences().tidy()["p_value"]
        for own in (fits, fits[::-1])
    )
    assert_allclose(one, other)


def test_the_order_of_sites_does_not_give_a_withheld_effect_away():
    sites = cs.logistic("event ~ age + (1 | site)").fit(D).sites()
    assert [row.cells[0] for row in sites.table().rows] == list(sites.tidy()["site"])


@pytest.mark.parametrize("seed", [0, 3])
def test_a_slope_that_varies_without_its_intercept_takes_few_steps(seed):
    rng, site = np.random.default_rng(seed), np.arange(3000) // 150
    x = rng.normal(size=3000)
    _, slopes = rng.normal(0, 0.25, (2, 20))
    y = 1 * (rng.logistic(size=3000) < (0.3 + slopes[site]) * x - 0.5)
    frame, laplace = pd.DataFrame({"y": y, "x": x, "site": site}), integrated.Laplace
    with mock.patch.object(laplace, "sums", autospec=True, side_effect=laplace.sums) as sums:
        cs.logistic("y ~ x + (x | site)").fit(frame)
    assert sums.call_count < 10


def test_rows_in_blocks_give_the_same_fit(monkeypatch):
    formula = next(formula for formula in R["poisson"] if "(1 |" in formula)
    whole = cs.poisson(formula).fit(D).tidy()
    monkeypatch.setattr(integrated, "BLOCK_ROWS", 50)
    assert_allclose(cs.poisson(formula).fit(D).tidy()[ESTIMATES], whole[ESTIMATES], 1e-9)
