import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import covstats as cs

RIGHT = "age + trt + stage + bmi"
WIDE = " + ".join(f"x{j}" for j in range(1, 301))
FITS = {
    "logistic": (f"y ~ {RIGHT}", {"penalty": 0.02}),
    "elastic": (f"y ~ {RIGHT}", {"penalty": 0.05, "alpha": 0.4}),
    "ridge": (f"y ~ {RIGHT}", {"penalty": 0.2, "alpha": 0}),
    "kept": (f"y ~ {RIGHT}", {"penalty": 0.05, "keep": "stage"}),
    "offset": (f"y ~ {RIGHT} + offset(w / 4)", {"penalty": 0.02}),
    "weighted": (f"y ~ {RIGHT}", {"penalty": 0.02, "weights": "w"}),
    "linear": ("age ~ trt + stage + bmi", {"penalty": 0.3}),
    "linear_elastic": ("age ~ trt + stage + bmi", {"penalty": 0.8, "alpha": 0.3}),
    "cox": (f"Surv(t, e) ~ {RIGHT}", {"penalty": 0.03}),
    "efron": (f"Surv(t, e) ~ {RIGHT}", {"penalty": 0.03, "ties": "efron"}),
    "cox_elastic": (f"Surv(t, e) ~ {RIGHT}", {"penalty": 0.03, "alpha": 0.5, "keep": ["age"]}),
    "strata": (f"Surv(t, e) ~ {RIGHT} + strata(site)", {"penalty": 0.03}),
    "entry": (f"Surv(entry, t, e) ~ {RIGHT}", {"penalty": 0.03}),
    "wide": (f"y ~ {WIDE}", {"penalty": 0.02}),
    "wide_elastic": (f"age ~ {WIDE}", {"penalty": 1.5, "alpha": 0.5}),
    "wide_cox": (f"Surv(t, e) ~ {WIDE}", {"penalty": 0.08}),
}


@pytest.fixture
def wide(traps):
    i, j = np.ogrid[1:121, 1:301]
    x = np.sin(i * j * 0.37 + j**2) + (j <= 5) * traps[["y"]].to_numpy() / 2
    return traps.join(pd.DataFrame(x, columns=WIDE.split(" + ")))


@pytest.mark.parametrize("case", FITS)
def test_coefficients_equal_glmnet(case, wide, from_r):
    formula, options = FITS[case]
    found, expected = cs.lasso(formula, **options).fit(wide).tidy(), from_r("lasso")["fits"][case]
    assert_allclose(found["estimate"], expected, atol=2e-5)
    assert list(found["estimate"] == 0) == [value == 0 for value in expected]


@pytest.mark.parametrize("case", ["logistic", "linear", "cox", "wide"])
def test_path_and_cross_validation_equal_glmnet(case, wide, from_r):
    expected = from_r("lasso")["validated"][case]
    fit = cs.lasso(FITS[case][0], seed=0).fit(wide)  # the folds that R was given
    errors = fit.cross_validation().tidy()
    assert len(errors) == expected["steps"]
    for column in ("penalty", "error", "std_error"):
        found = errors[column][: expected["steps"] : 8]
        assert_allclose(found, expected[column][: len(found)], rtol=1e-4)
    betas = fit.path().tidy()["estimate"].to_numpy().reshape(len(errors), -1)[::8, :4]
    assert_allclose(betas[: len(found)], expected["betas"][: len(found)], atol=1e-4)
    assert fit.penalty == pytest.approx(expected["1se"])
    assert errors["penalty"][errors["error"].idxmin()] == pytest.approx(expected["min"])


def test_the_minimum_rule(traps, from_r):
    fit = cs.lasso(f"y ~ {RIGHT}", penalty="min", seed=0).fit(traps)
    assert fit.penalty == pytest.approx(from_r("lasso")["validated"]["logistic"]["min"])
    fixed = cs.lasso(f"y ~ {RIGHT}", penalty=fit.penalty).fit(traps)
    assert_allclose(fit.model.beta, fixed.model.beta, atol=1e-6)


def test_tidy_has_the_fixed_columns_and_invents_nothing(traps):
    fit = cs.lasso("y ~ age + trt + bmi", penalty=0.05).fit(traps)
    tidy = fit.tidy()
    assert list(tidy) == list(cs.logistic("y ~ age").fit(traps).tidy())
    assert_allclose(tidy["estimate"], [-3.824289, 0.038202, 0.380113, 0.016174], atol=2e-6)
    assert tidy.loc[:, "std_error":].isna().all(axis=None)
    assert cs.lasso("y ~ age + trt + bmi", penalty=0.1).fit(traps).selected == ("age",)


def test_predictions(traps, from_r):
    hazard = cs.lasso(f"Surv(t, e) ~ {RIGHT}", penalty=0.03).fit(traps)
    assert_allclose(1 - hazard.predict(traps[:3], time=4), from_r("lasso")["survival"], atol=1e-5)
    risk = cs.lasso("y ~ age + bm", penalty=0.01).fit(traps).predict(traps)
    assert risk.isna().equals(traps["bm"].isna())
    assert risk.mean() == pytest.approx(traps["y"][risk.notna()].mean())
    mean = cs.lasso("age ~ trt + bmi", penalty=0.1).fit(traps).predict(traps).mean()
    assert mean == pytest.approx(traps["age"].mean())


def assert_optimal(x, y, path, alpha=1):
    """Each column's slope is what its penalty allows, at every penalty."""
    penalties = path["penalty"].unique()[:, None]
    betas = path["estimate"].to_numpy().reshape(len(penalties), -1)
    intercepts, betas = betas[:, :1], betas[:, 1:]
    pull = (y - special.expit(intercepts + betas @ x.T)) @ (x - x.mean(0)) / x.std(0) / len(x)
    pull -= penalties * (1 - alpha) * betas * x.std(0)
    assert (np.abs(pull) < alpha * penalties + 1e-6).all()
    assert_allclose(pull * np.sign(betas), alpha * penalties * (betas != 0), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_every_fit_on_an_awkward_path_meets_the_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    n = (80, 300, 3000, 9000)[seed]
    x = random.normal(size=(n, 12)) + 3 * random.normal(size=(n, 1))
    x[:, 0], x[:, 1], x[:, 2] = np.arange(n) < 6, np.exp(x[:, 1]), 1e-7 * x[:, 2]
    x[:, 3] = x[:, 4] + x[:, 5]
    y = random.random(n) < special.expit(9 * x[:, 0] + x[:, 4] - x[:, 6] - 4)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    assert_optimal(x, y, cs.lasso("y ~ .").path(frame).tidy())


@pytest.mark.parametrize(("rows", "columns"), [(60, 300), (70, 70), (100, 40)])
@pytest.mark.parametrize("alpha", [1, 0.3])
def test_so_does_every_fit_to_many_correlated_or_yes_no_columns(rows, columns, alpha):
    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, columns)) + 4 * random.normal(size=(rows, 1))
    x[:, :20] = x[:, :20] > np.linspace(-3, 3, 20) + random.normal(0, 4, (rows, 20))
    x[:, 20], x[:, 21] = x[:, 22] + 1e-3 * x[:, 20], 1e12 * x[:, 21]
    y = random.random(rows) < special.expit(x[:, 22] - x[:, 23] + 2 * x[:, 0])
    path = cs.lasso("y ~ .", alpha=alpha).path(pd.DataFrame(x).add_prefix("x").assign(y=y)).tidy()
    assert_optimal(x, y, path, alpha)
    fall = path["penalty"].unique()[1] / path["penalty"].max()
    assert fall**99 == pytest.approx(1e-2 if rows < columns else 1e-4)


def test_ridge_regression_on_thousands_of_columns_solves_its_normal_equations():
    random = np.random.default_rng(1)
    x, y = random.normal(size=(20, 3_100)), random.normal(size=20)
    x, y = (x - x.mean(0)) / x.std(0), (y - y.mean()) / y.std()
    fit = cs.lasso("y ~ .", alpha=0, penalty=50).fit(pd.DataFrame(x).add_prefix("x").assign(y=y))
    expected = x.T @ np.linalg.solve(x @ x.T + 20 * 50 * np.eye(20), y)
    assert_allclose(fit.tidy()["estimate"][1:], expected, atol=1e-8)


def test_a_fold_learns_nothing_of_a_level_that_only_its_held_out_patient_has():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"x": random.normal(size=400), "rare": np.arange(400) == 0})
    frame["y"] = frame["x"] + random.normal(size=400) + 100 * frame["rare"]
    errors = cs.lasso("y ~ x + rare").fit(frame).cross_validation().tidy()["error"]
    assert errors.min() > 95**2 / 400


def test_a_fold_that_can_order_its_deaths_perfectly_keeps_its_last_fit():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(120, 75))).add_prefix("x")
    frame = frame.assign(t=random.exponential(np.exp(-frame["x0"])), e=1)
    fit = cs.lasso("Surv(t, e) ~ .", folds=3).fit(frame)
    errors = fit.cross_validation().tidy()["error"]
    assert errors.min() < errors.iloc[-1] < np.inf
    assert "x0" in fit.selected


@pytest.mark.parametrize("outcome", ["y + 1", "cause", "stage"])
def test_codes_are_not_taken_for_measurements(outcome, traps):
    cohort = cs.Cohort(traps).derive(status=outcome)
    with pytest.raises(cs.DataError, match="status == "):
        cs.lasso("status ~ age + bmi", penalty=0.01).fit(cohort)


def test_number_marks_a_measurement(traps):
    assert cs.lasso("number(cause) ~ age + bmi", penalty=0.01).fit(traps).model.kind == "number"


def test_a_copy_or_a_constant_is_named_and_takes_no_share(traps):
    frame = traps.assign(months=12 * traps["age"] + 6, one=1.0)
    with pytest.warns(cs.CovstatsWarning, match="'months', 'one'"):
        fit = cs.lasso("y ~ age + months + one + trt", penalty=0.02).fit(frame)
    alone = cs.lasso("y ~ age + trt", penalty=0.02).fit(frame)
    assert_allclose(fit.model.beta, np.insert(alone.model.beta, 2, [0, 0]), atol=1e-7)


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_a_level_that_a_resample_lacks_can_still_be_predicted(traps):
    cohort = cs.Cohort(traps[traps["stage"] != "C"]).evolve(fixed_levels={"stage": tuple("ABC")})
    fit = cs.lasso("y ~ age + stage").fit(cohort)
    assert fit.predict(traps).notna().all()


def test_a_patients_rows_share_a_fold(traps):
    twice = pd.concat([traps.assign(patient=range(120))] * 2)
    once, doubled = (
        cs.lasso(f"y ~ {RIGHT}").fit(data).cross_validation().tidy()
        for data in (traps, cs.Cohort(twice, id="patient"))
    )
    assert_allclose(once, doubled, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ age", {"penalty": -1}, "penalty must be"),
        ("y ~ age", {"penalty": "best"}, "'1se', 'min'"),
        ("y ~ age", {"alpha": 2}, "alpha must be"),
        ("y ~ age + bmi", {"keep": "agee"}, "Did you mean 'age'"),
        ("y ~ age", {"keep": "age"}, "left to penalise"),
        ("y ~ age + rare", {"keep": "rare"}, "separate the outcomes on 'rare'"),
        ("y ~ age + rare", {"penalty": 0}, "separate the outcomes on 'rare'"),
        ("y ~ age + strata(site)", {}, "no strata"),
        ("age > 200 ~ bmi", {}, "in all 120 rows"),
        ("bmi == max(bmi) ~ age", {}, "Give the penalty"),
    ],
)
def test_refusals(formula, options, message, traps):
    with pytest.raises(cs.CovstatsError, match=message):
        cs.lasso(formula, **options).fit(traps)


def test_steps_are_replayed(traps):
    spec = cs.lasso("y ~ age + trt + bm", penalty=0.01).impute().transform("scale")
    fit = spec.fit(traps)
    assert_allclose(special.expit(fit.linear_predictor(traps)), fit.predict(traps))
    assert_allclose(fit.path().tidy()["estimate"], spec.path(traps).tidy()["estimate"])
    balanced = spec.balance("weights").fit(traps).predict(traps)
    assert balanced.mean() == pytest.approx(traps["y"].mean(), abs=0.02)


def test_a_report_gets_a_table_three_figures_and_the_methods(traps):
    fit = cs.lasso(f"y ~ {RIGHT}", penalty="min").fit(cs.Cohort(traps).label(age="Age, years"))
    table, *figures = (exhibit.content for exhibit in fit.exhibits())
    assert "Age, years" in [row[0] for row in table.texts()]
    assert [len(figure.to_bytes("svg")) > 0 for figure in figures] == [True] * 3
    assert any("10-fold" in method.text for method in fit.record().methods)
