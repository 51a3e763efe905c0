"""Weights, frequencies and clusters, against tests/reference/inference.R and repeated rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import covstats as cs

PAIR = ["estimate", "std_error"]
OPTIONS = {
    "weights": {"weights": "w"},
    "cluster": {"cluster": "site"},
    "both": {"weights": "w", "cluster": "site"},
}
FORMULAS = {
    "logistic": "y ~ age + trt + stage",
    "poisson": "cause ~ age + trt + stage + offset(log(t))",
    "risk_ratio": "y ~ age + trt + stage",
    "linear": "bmi ~ age + trt + stage",
}
HAZARD = "Surv(t, e) ~ age + trt"
LATE = "Surv(entry, t, e) ~ age + trt + strata(stage)"


@pytest.fixture
def r(from_r):
    return from_r("inference")


@pytest.fixture
def repeated(traps):
    return traps.loc[traps.index.repeat(traps["w"])]


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("model", FORMULAS)
@pytest.mark.usefixtures("plain_sandwich")
def test_sandwich(traps, r, model, case):
    fit = getattr(cs, model)(FORMULAS[model], **OPTIONS[case]).fit(traps)
    assert_allclose(fit.tidy()[PAIR], r["generalised"][model][case], 1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("formula", [HAZARD, LATE])
def test_cox(traps, r, formula, ties):
    for case, options in OPTIONS.items():
        fit = cs.cox(formula, ties=ties, **options).fit(traps)
        assert_allclose(fit.tidy()[PAIR], r["cox"][ties][formula][case], 1e-6)
    found = fit.concordance().tidy().loc[0, PAIR].astype(float)
    assert_allclose(found, r["cox"][ties][formula]["concordance"], 1e-6)


def test_known_values(traps):
    def trt(spec):
        return spec.fit(traps.assign(id=range(120))).tidy().set_index("term").loc["trt"]

    assert round(trt(cs.logistic("y ~ age + trt", weights="w"))["estimate"], 6) == 0.937303
    assert round(trt(cs.cox(HAZARD, cluster="site"))["std_error"], 6) == 0.188230
    late = trt(cs.cox("Surv(entry, t, e) ~ age + trt", cluster="id"))
    assert_allclose(late[PAIR].astype(float), [1.073025, 0.194321], atol=5e-7)


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        *((model, formula, {}) for model, formula in FORMULAS.items()),
        ("logistic", "y ~ rcs(age, 4) + scale(bm)", {}),
        ("logistic", "y ~ bm + rare", {"firth": True}),
        ("linear", "bmi ~ age + trt", {"cluster": "site"}),
        ("ordinal", "cause ~ age + trt", {}),
        ("conditional_logistic", "y ~ age + trt + strata(site)", {}),
        ("cox", LATE, {}),
        ("cox", HAZARD, {"cluster": "site"}),
        ("cox", HAZARD, {"firth": True}),
    ],
)
def test_frequencies_equal_repeated_rows(traps, repeated, model, formula, options):
    ours = getattr(cs, model)(formula, frequencies="w", **options).fit(traps)
    theirs = getattr(cs, model)(formula, **options).fit(repeated)
    assert_frame_equal(ours.tidy(), theirs.tidy(), rtol=1e-7)
    assert (ours.n, ours.events) == (theirs.n, theirs.events)
    assert ours.loglik == pytest.approx(theirs.loglik)
    assert ours.table(crude=True).texts() == theirs.table(crude=True).texts()


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_frequencies_in_what_follows_a_cox_fit(traps, repeated, options):
    ours = cs.cox(LATE, frequencies="w", **options).fit(traps)
    theirs = cs.cox(LATE, **options).fit(repeated)
    for ask in (
        lambda fit: fit.concordance().tidy(),
        lambda fit: fit.proportional_hazards().tidy(),
        lambda fit: fit.proportional_hazards("rank").tidy(),
        lambda fit: fit.predict_interval(traps, time=3),
        lambda fit: fit.standardise("trt", time=3).tidy(),
        lambda fit: fit.subgroups("trt", "bmi > 27").tidy(),
    ):
        assert_frame_equal(ask(ours), ask(theirs), rtol=1e-7)


def test_a_table_of_a_billion_patients():
    cells = pd.DataFrame({"y": [1, 0, 1, 0, 1], "x": [1, 1, 0, 0, 1], "k": [2e8, 3e8, 1e8, 4e8, 0]})
    fit = cs.logistic("y ~ x", frequencies="k").fit(cells)
    error = np.sqrt((1 / cells["k"][:4]).sum())
    assert_allclose(fit.tidy().loc[1, PAIR].astype(float), [np.log(8 / 3), error])
    assert (fit.n, fit.events, fit.missing) == (10**9, 3 * 10**8, {})


@pytest.mark.parametrize(
    "spec",
    [
        cs.linear("t ~ stage + trt"),
        cs.risk_ratio("y ~ I(bm > 27) + trt"),
        cs.ordinal("cause ~ stage + age"),
        cs.logistic("y ~ trt + stage + (1 | site)"),
        cs.cox("Surv(entry, t, e) ~ I(bm > 27) + trt + strata(stage)"),
    ],
    ids=lambda spec: spec.analysis.family.title,
)
def test_crude_fits_of_a_large_cohort_are_those_of_its_rows(traps, spec):
    fit = spec.fit(traps.sample(13_000, replace=True, random_state=0))
    assert fit.model.crude[0].rows.n < 500
    for term, crude in zip(fit.selected, fit.model.crude, strict=True):
        direct = fit.model.refitted(lambda one, term=term: one.rows.with_terms([term]))
        assert_frame_equal(crude.tidy(), direct.tidy(), rtol=1e-7)


def test_the_scale_of_weights_does_not_matter(traps):
    one, other = (cs.cox(HAZARD, weights=w).fit(traps) for w in ("w", "w * 1e6"))
    assert_frame_equal(one.tidy(), other.tidy())
    assert_frame_equal(one.predict_interval(traps, 3), other.predict_interval(traps, 3))
    assert_frame_equal(one.proportional_hazards().tidy(), other.proportional_hazards().tidy())


def test_weights_and_clusters_stay_out_of_the_dot(traps):
    fit = cs.logistic("y ~ .", weights="1 / w", cluster="site").fit(
        traps[["y", "w", "site", "age"]]
    )
    assert list(fit.tidy()["term"]) == ["(Intercept)", "age"]


def test_rows_without_a_weight_or_cluster_are_counted(traps):
    traps.loc[:1, "w"], traps["site"] = 0, traps["site"].mask(traps.index == 5)
    fit = cs.logistic("y ~ age", weights="w", cluster="site").fit(traps)
    assert (fit.n, fit.missing) == (117, {"a positive weight": 2, "the cluster": 1})


def test_copies_of_a_patient_add_nothing(traps):
    once = traps.assign(id=range(120))
    thrice = cs.Cohort(pd.concat([once] * 3), id="id")
    for model, formula in ((cs.logistic, "y ~ age + trt"), (cs.poisson, "e ~ age")):
        fit = model(formula).fit(thrice)
        assert_frame_equal(fit.tidy(), model(formula, cluster="id").fit(once).tidy())
        assert "clustering by id (120 clusters)" in " ".join(fit.table().notes)
    assert cs.cox(LATE).fit(thrice).robust
    with pytest.raises(cs.OptionError, match="several rows"):
        cs.logistic("y ~ age", firth=True).fit(thrice)


def test_episodes_of_one_follow_up_need_no_clusters(traps):
    traps = traps.assign(id=range(120))
    episodes = pd.concat([traps.assign(a=0, t=0.5, e=0), traps.assign(a=0.5)])
    fit = cs.cox("Surv(a, t, e) ~ age + trt").fit(cs.Cohort(episodes, id="id"))
    whole = cs.cox(HAZARD).fit(traps)
    assert_frame_equal(fit.tidy(), whole.tidy())
    assert_frame_equal(fit.concordance().tidy(), whole.concordance().tidy())
    assert_frame_equal(*(one.standardise("trt", time=3).tidy() for one in (fit, whole)))


@pytest.mark.usefixtures("plain_sandwich")
def test_robust_fits_use_wald_tests_and_refuse_likelihood_ratios(traps, r):
    large, small = (cs.logistic(f, weights="w").fit(traps) for f in (FORMULAS["logistic"], "y ~ 1"))
    assert_allclose(large.term_tests().tidy()["statistic"], r["robust_terms"], 1e-6)
    for invalid in (lambda: large.aic, lambda: cs.likelihood_ratio(small, large)):
        with pytest.raises(cs.OptionError, match="not valid"):
            invalid()


def test_separation_is_still_named_with_robust_errors(traps):
    with pytest.warns(cs.CovstatsWarning, match="rare"):
        fit = cs.logistic("y ~ age + rare", weights="w").fit(traps)
    assert list(fit.tidy()["std_error"].isna()) == [False, False, True]


def test_more_coefficients_than_clusters_have_no_joint_test(traps):
    fit = cs.logistic("y ~ rcs(age, 5)", cluster="stage").fit(traps)
    assert fit.term_tests().tidy()["p_value"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w - 2"}, "negative"),
        ({"weights": np.ones(120)}, "name of a column"),
        ({"frequencies": "bmi"}, "whole numbers"),
        ({"weights": "w", "frequencies": "w"}, "not both"),
        ({"cluster": "sight"}, "Did you mean 'site'"),
        ({"cluster": "one"}, "one value"),
        ({"weights": "w", "intervals": "profile"}, "no profile"),
        ({"cluster": "site", "firth": True}, "far too small"),
    ],
)
def test_refusals(traps, options, message):
    with pytest.raises(cs.CovstatsError, match=message):
        cs.logistic("y ~ age", **options).fit(traps.assign(one=1))


def test_the_frequencies_may_be_a_predictor_too(traps, repeated):
    formula = "y ~ rcs(age, 3) + w"
    fit, expected = cs.logistic(formula, frequencies="w"), cs.logistic(formula)
    assert_frame_equal(fit.fit(traps).tidy(), expected.fit(repeated).tidy())
    assert_frame_equal(
        fit.validate(traps, folds=2).tidy(), expected.validate(repeated, folds=2).tidy()
    )


def test_importance_by_auc_follows_the_frequencies():
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [86, 14, 14, 86]})
    fit = cs.logistic("y ~ x", frequencies="n").fit(cells)
    assert fit.importance(method="auc").tidy()["estimate"][0] == pytest.approx(0.86)


@pytest.mark.parametrize("method", ["screen", "auc", "lasso"])
def test_selection_follows_the_weights(method):
    """x tells of y only once the rows are weighted."""
    x, y = np.arange(400) % 2, np.arange(400) // 200
    rows = pd.DataFrame({"x": x, "y": y, "w": np.where(x == y, 6.0, 1)})
    rows.loc[:5, "w"] = [0, 0, 0, np.nan, np.nan, np.nan]
    assert not cs.logistic("y ~ x").select(method).fit(rows).selected
    assert cs.logistic("y ~ x", weights="w").select(method).fit(rows).selected == ("x",)


@pytest.mark.parametrize("options", [{}, {"exposure": "trt"}, {"cluster": "site"}])
@pytest.mark.parametrize(("call", "outcome"), [(cs.logistic, "y"), (cs.cox, "Surv(t, e)")])
def test_the_crude_estimate_beside_weighted_ones_has_no_weights(traps, call, outcome, options):
    def table(terms, crude, **more):
        found = call(f"{outcome} ~ {terms}", **options, **more).fit(traps).table(crude)
        headings = [column.group for column in found.columns if column.header == "P value"]
        return headings, found.texts()[-1]

    headings, row = table("age + trt", True, weights="w")
    assert headings == ["Crude (unweighted)", "Weighted", "Weighted and adjusted"]
    assert row[-6:-4] == table("trt", False)[1][-2:]
    assert table("trt", True, weights="w") == (headings[:2], row[:-2])


def test_repeated_measurements_are_told_as_rows_from_patients(traps):
    fit = cs.logistic("y ~ age").fit(cs.Cohort(traps.assign(pair=traps.index // 2), id="pair"))
    assert fit.n == 120 and "n = 120 rows from 60 patients" in fit.table().notes[0]
