"""Linear, Poisson, matched, ordinal and Firth's models against tests/reference/inference.R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import covstats as cs

PAIR, LIMITS = ["estimate", "std_error"], ["conf_low", "conf_high"]
RATE = "cause ~ age + trt + stage + offset(log(t))"
GRADE = "grade ~ age + trt + stage"


@pytest.fixture
def r(from_r):
    return from_r("inference")


@pytest.fixture
def data(traps):
    row = np.arange(1, 121)
    never, sets = (traps["e"] == 0) & (row % 4 == 0), (row - 1) // 4
    grade, first = traps["t"].clip(upper=4), row % 4 == 1
    return traps.assign(grade=grade, set=sets, set_weight=1 + sets % 3, never=never, first=first)


def test_linear(data, r):
    fit = cs.linear("bmi ~ age + trt + stage").fit(data)
    assert_allclose(fit.tidy()[PAIR], r["generalised"]["linear"]["plain"], 1e-6)
    assert_allclose(fit.aic, r["generalised"]["linear"]["aic"], 1e-6)
    assert_allclose(fit.tidy()["p_value"], r["linear"]["p"], 1e-6)
    assert_allclose(fit.tidy()[LIMITS], r["linear"]["limits"], 1e-6)
    assert_allclose(fit.term_tests().tidy()[["statistic", "p_value"]], r["linear"]["f"], 1e-6)
    assert_allclose(fit.predict_interval(data.head(3)), r["linear"]["prediction"], 1e-6)
    assert (fit.events, fit.predict(data).name) == (None, "mean")
    assert [column.header for column in fit.table().columns][1:3] == ["n", "MD (95% CI)"]
    assert fit.forest().axes[-1].get_xscale() == "linear"


@pytest.mark.parametrize("outcome", ["bmi * 1e12", "bmi / 1e12", "bmi + 1e8"])
def test_linear_in_any_units(data, outcome):
    plain, other = (cs.linear(f"I({y}) ~ age + trt").fit(data).tidy() for y in ("bmi", outcome))
    assert_allclose(other["statistic"][1:], plain["statistic"][1:], 1e-6)


def test_poisson(data, r):
    fit, expected = cs.poisson(RATE).fit(data), r["generalised"]["poisson"]
    assert_allclose(fit.tidy()[PAIR], expected["plain"], 1e-6)
    assert_allclose(fit.aic, expected["aic"], 1e-6)
    assert_allclose(cs.poisson(RATE, robust=True).fit(data).tidy()[PAIR], expected["robust"], 1e-6)
    assert fit.events == data["cause"].sum() == pytest.approx(fit.predict(data).sum())


def test_poisson_takes_yes_and_no(data):
    spec, words = cs.poisson("e ~ trt + offset(log(t))"), data["e"].map({0: "no", 1: "YES"})
    assert_frame_equal(spec.fit(data.assign(e=words)).tidy(), spec.fit(data).tidy())


def test_risk_ratio(data, r):
    fit = cs.risk_ratio("y ~ age + trt + stage").fit(data)
    assert_allclose(fit.tidy()[PAIR], r["generalised"]["risk_ratio"]["robust"], 1e-6)
    assert fit.predict(data.assign(age=200)).max() == 1


def test_firth(data, r):
    for formula, expected in r["firth"].items():
        table = cs.logistic(formula, firth=True).fit(data).tidy()
        assert_allclose(table[[*PAIR, "p_value", *LIMITS]], expected, 1e-6)


def test_firth_gives_a_separated_variable_its_known_interval(data):
    row = cs.logistic("y ~ age + rare", firth=True).fit(data).tidy(exponentiate=True).iloc[2]
    assert_allclose(row[["estimate", *LIMITS]].astype(float), [21.926, 2.1125, 3011.9], 3e-5)


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_firth_adds_a_half_to_each_cell():
    cells = pd.DataFrame({"y": [1, 1, 0], "x": [1, 0, 0], "k": [1, 3, 40]})
    fit = cs.logistic("y ~ x + I(2 * x)", firth=True, frequencies="k").fit(cs.Cohort(cells))
    assert_allclose(fit.tidy()["estimate"][1:], [np.log(1.5 * 40.5 / 0.5 / 3.5), np.nan])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_firth_cox(data, r, ties):
    formula = "Surv(entry, t, e) ~ trt + never + strata(stage)"
    table = cs.cox(formula, ties=ties, firth=True).fit(data).tidy()
    found = [*table["estimate"], *table.loc[1, ["p_value", *LIMITS]]]
    assert_allclose(found, r["firth_cox"][ties], 1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_firth_is_finite_in_tiny_separated_samples(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(14, 3)), columns=["a", "b", "c"])
    frame = frame.assign(y=frame["a"] > frame["a"].median(), t=frame["a"].rank(ascending=False))
    for spec in (
        cs.logistic("y ~ a + b + c", firth=True),
        cs.cox("Surv(t, y) ~ a + b", firth=True),
    ):
        table = spec.fit(frame).tidy()
        assert (table["conf_low"] < table["estimate"]).all()
        assert (table["estimate"] < table["conf_high"]).all()


def test_matched_sets_with_several_cases(data, r):
    for formula, expected in r["matched"].items():
        fit = cs.conditional_logistic(formula).fit(data)
        assert_allclose(fit.tidy()[PAIR], expected["pair"], 1e-6)
        assert_allclose(fit.aic, expected["aic"], 1e-6)


@pytest.mark.usefixtures("plain_sandwich")
def test_weighted_sets(data, r):
    fit = cs.conditional_logistic("first ~ age + trt + strata(set)", weights="set_weight").fit(data)
    assert_allclose(fit.tidy()[PAIR], r["weighted_sets"], 1e-6)


def test_a_matching_factor_is_named_and_left_out(data):
    with pytest.warns(cs.CovstatsWarning, match=r"constant.*sqrt\(site\)"):
        cs.conditional_logistic("y ~ age + sqrt(site) + strata(site)").fit(data)


@pytest.mark.parametrize(
    "spec",
    [
        cs.poisson("e ~ age + never"),
        cs.ordinal("cause ~ age + never"),
        cs.conditional_logistic("e ~ age + never + strata(site)"),
    ],
    ids=lambda spec: spec.analysis.family.title,
)
def test_separation_is_named(data, spec):
    with pytest.warns(cs.CovstatsWarning, match="infinite: neverYes"):
        table = spec.fit(data).tidy()
    assert list(table.loc[table["estimate"].isna(), "term"]) == ["neverYes"]


def test_many_pairs_give_the_ratio_of_discordant_pairs():
    x = np.random.default_rng(0).random((25_000, 2)) < [0.4, 0.3]
    pairs = pd.DataFrame({"x": x.ravel(), "y": [1, 0] * len(x), "pair": np.arange(x.size) // 2})
    ratio = cs.conditional_logistic("y ~ x + strata(pair)").fit(pairs).tidy(True)["estimate"]
    assert_allclose(ratio, (x[:, 0] > x[:, 1]).sum() / (x[:, 0] < x[:, 1]).sum())


def test_ordinal(data, r):
    fit, expected = cs.ordinal(GRADE).fit(data), r["ordinal"]
    assert list(fit.tidy()["term"][-3:]) == ["1|2", "2|3", "3|4"]
    assert_allclose(fit.tidy()[PAIR], expected["plain"], 1e-6)
    assert_allclose(fit.tidy()["estimate"], expected["polr"], 1e-6)
    assert_allclose(fit.aic, expected["aic"], 1e-6)
    assert_allclose(fit.probabilities(data.head(3)), expected["probabilities"], 1e-6)
    for option, column in (("weights", "w"), ("cluster", "site")):
        robust = cs.ordinal(GRADE, **{option: column}).fit(data)
        assert_allclose(robust.tidy()[PAIR], expected[option], 1e-6)


def test_two_ordered_categories_are_logistic(data):
    ours, theirs = (
        m("y ~ age + trt", intervals="profile").fit(data) for m in (cs.ordinal, cs.logistic)
    )
    assert_allclose(ours.tidy()[LIMITS][:2], theirs.tidy()[LIMITS][1:], 1e-6)
    assert_allclose(ours.tidy()[LIMITS][2:], -theirs.tidy()[LIMITS[::-1]][:1], 1e-6)


def test_a_reference_level_does_not_reorder_an_ordinal_outcome(data):
    spec = cs.ordinal(GRADE)
    assert_frame_equal(spec.fit(cs.Cohort(data).reference(grade=3)).tidy(), spec.fit(data).tidy())
    stated = cs.ordinal("factor(stage, levels = c('C', 'A', 'B')) ~ age").fit(data)
    assert stated.model.categories == ("C", "A", "B")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (cs.linear("I(2 * age) ~ age"), "exactly"),
        (cs.poisson("bmi ~ age"), "must be a count"),
        (cs.risk_ratio("cause ~ age"), "cause == 2"),
        (cs.ordinal("stage ~ age"), "no stated order"),
        (cs.ordinal("bmi ~ age"), "2 to 50 categories"),
        (cs.conditional_logistic("y ~ age"), "Name the matched sets"),
        (cs.conditional_logistic("y ~ age + strata(y)"), "both a case and a control"),
        (cs.conditional_logistic("y ~ age + strata(set)", weights="w"), "differs within"),
    ],
)
def test_refusals(data, spec, message):
    with pytest.raises(cs.CovstatsError, match=message):
        spec.fit(data)
