import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.procedures import selectors

FULL = "y ~ age * trt + bmi + stage + site"


@pytest.fixture(scope="module")
def signal():
    """Three predictors that matter, one of them a factor, and five that do not."""
    random, n = np.random.default_rng(3), 1500
    data = pd.DataFrame(random.normal(size=(n, 7)), columns=["a", "b", *"pqrst"])
    data["group"] = random.choice(["x", "y", "z"], n)
    eta = 1.5 * data.a - 1.5 * data.b + 3 * (data.group == "z") - 1.5
    return data.assign(y=eta > random.logistic(size=n))


def test_aic_steps_are_rs(traps, from_r):
    r = from_r("risk_models")
    assert list(cs.logistic(FULL).select("aic").fit(traps).selected) == r["aic_full"]
    assert (
        list(cs.logistic(FULL).select("aic", start="empty").fit(traps).selected) == r["aic_empty"]
    )
    cox = cs.cox("Surv(t, e) ~ age + trt + bmi + stage + site").select("aic").fit(traps)
    assert list(cox.selected) == r["aic_cox"]


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("y ~ 0 + stage + trt + age"),  # without stage, trt gains a column
        cs.logistic("y ~ age:stage + age:trt + bmi"),
        cs.multinomial("stage ~ age * trt + bmi + y"),
        cs.ordinal("ceiling(w) ~ age + trt + bmi + y"),
        cs.negative_binomial("ceiling(t) ~ age + trt + bmi + stage"),
        cs.parametric("Surv(t, e) ~ age + trt + bmi + stage"),
    ],
)
def test_shared_passes_choose_as_fitting_every_model_does(traps, monkeypatch, spec):
    shared = spec.select("aic").fit(traps).selected
    monkeypatch.setattr(selectors, "_keeps_its_columns", lambda data: False)
    assert spec.select("aic").fit(traps).selected == shared


@pytest.mark.parametrize(
    ("method", "options"),
    [("screen", {}), ("auc", {"gain": 0.005}), ("lasso", {}), ("importance", {"top": 3})],
)
def test_whole_variables_that_matter_are_chosen(signal, method, options):
    fit = cs.model("y ~ .").select(method, **options).fit(signal)
    assert fit.selected == ("a", "b", "group")
    assert list(fit.tidy().term) == ["a", "b", "groupy", "groupz"]
    assert fit.predict(signal[fit.columns]).notna().all()


@pytest.mark.parametrize("method", ["screen", "aic", "auc", "lasso"])
def test_kept_variables_stay(signal, method):
    assert "p" in cs.logistic("y ~ a + p").select(method, keep=["p"]).fit(signal).selected


def test_screen_uses_observed_values_even_after_impute(signal):
    data = signal.assign(a=signal.a.mask(signal.index % 5 == 0))
    spec = cs.logistic("y ~ rcs(b, 3) + a + p").impute().select("screen", top=1, missing=0.1)
    assert spec.fit(data).selected == ("rcs(b, 3)",)


def test_kept_variables_take_no_place_in_the_top(signal):
    (strongest,) = cs.logistic("y ~ a + b").select("screen", top=1).fit(signal).selected
    spec = cs.logistic("y ~ a + b").select("screen", top=1, keep=[strongest])
    assert spec.fit(signal).selected == ("a", "b")


def test_steps_by_auc_know_which_way_risk_runs(traps):
    """A longer time is a lower risk, so a parametric model's own scores run the other way."""
    assert "trt" in cs.parametric("Surv(t, e) ~ trt + bmi").select("auc").fit(traps).selected


def test_the_table_says_that_p_values_ignore_the_selection(traps):
    table = cs.logistic(FULL).select("aic").fit(traps).table()
    assert any("ignore the selection" in note for note in table.notes)


def test_inner_folds_repeat_the_selection():
    """Picking the best of 300 noise columns once would make the risks look far apart."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(200, 300))).add_prefix("x").assign(y=np.arange(200) % 2)
    fit = cs.model("y ~ .").select("screen", top=10, p=None).calibrate().fit(data)
    assert fit.predict(data).std() < 0.3 * fit.score(data).std()


def test_mistakes_are_named(traps):
    spec = cs.logistic(FULL)
    with pytest.raises(cs.OptionError, match="'top'"):
        spec.select("screen", tops=3)
    with pytest.raises(cs.OptionError, match="Did you mean 'age'"):
        spec.select("aic", keep=["aeg"]).fit(traps)


def test_the_screen_takes_an_effect_by_stratum(signal):
    data = signal.assign(t=np.arange(1, len(signal) + 1))
    fit = cs.cox("Surv(t, y) ~ a:strata(group) + p:strata(group)").select("screen").fit(data)
    assert fit.selected == ("a:strata(group)",)


def test_a_screen_for_survival_follows_the_hazard_and_not_the_length_of_follow_up(tmp_path):
    random = np.random.default_rng(0)
    risk, stay = random.normal(size=(2, 300))
    onset, end = random.exponential(np.exp(-risk / 2)), np.exp(2 * stay)
    data = pd.DataFrame({"t": np.minimum(onset, end), "e": onset < end, "risk": risk, "stay": stay})
    spec = cs.cox("Surv(t, e) ~ risk + stay + same")
    fit = spec.select("screen").fit(data := data.assign(same=1))
    assert fit.selected == ("risk",)
    assert cs.load(fit.save(tmp_path / "fit")).specification.fit(data).selected == ("risk",)
    assert "stay" in spec.select("screen", test="rank-sum").fit(data).selected


def test_the_screen_keeps_every_form_of_a_column(signal):
    fit = cs.logistic("y ~ rcs(a, 3) + b + a:b").select("screen").fit(signal)
    assert len(fit.selected) == 3
