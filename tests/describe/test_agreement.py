"""Post-hoc comparisons, partial correlations, pair plots, agreement and sample sizes."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covstats as cs
from covstats.extras import from_extra, library
from covstats.report.findings import findings
from covstats.report.voice import Voice

LIMITS = ["estimate", "conf_low", "conf_high"]
BANDS = "age_band + second_band"


@pytest.fixture
def r(from_r):
    return from_r("agreement")


@pytest.fixture
def rated(traps):
    frame = traps.assign(
        second=traps["age"] + 2 + 9 * np.sin(np.arange(1, len(traps) + 1)),
        third=traps["age"] * 0.9 + traps["t"] + 7 * np.cos(np.arange(1, len(traps) + 1)),
    )
    for name in ("age", "second", "third"):
        frame[f"{name}_band"] = np.digitize(frame[name], [50, 62, 74])
    return frame.assign(gappy=frame["third"].where(frame["bm"].notna()))


def test_differences_in_means(traps, r):
    tukey = cs.post_hoc("bm ~ stage", traps, method="tukey").tidy()
    assert list(tukey["group"] + tukey["versus"]) == ["BA", "CA", "CB"]
    assert_allclose(tukey[[*LIMITS, "p_adjusted"]], r["tukey"], atol=1e-6)
    games = cs.post_hoc("bm ~ stage", traps, confidence=0.9).tidy()
    assert_allclose(games[[*LIMITS, "df"]], r["games_howell"], atol=1e-6)
    assert_allclose(games["p_adjusted"], r["games_howell_p"], atol=1e-6)


def test_pairwise_ranks_and_proportions(traps, r):
    ranks = cs.post_hoc("bm ~ stage", traps, method="wilcoxon").tidy()
    assert_allclose(ranks["p_adjusted"], r["wilcoxon"])
    shares = cs.post_hoc("y ~ stage", traps, adjust="fdr").tidy()
    assert_allclose(shares["p_adjusted"], r["proportions"])


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_partial_correlations(method, traps, r):
    """Neither a tiny unit nor a redundant adjustment changes them."""
    for held in ("age + stage", "I(age / 1e12) + stage + I(stage == 'B')"):
        found = cs.partial_correlations("I(bm / 1e12) ~ t", traps, held, method=method).tidy()
        assert_allclose(found[["n", *LIMITS, "p_value"]].iloc[0], r[method], atol=1e-6)


def test_a_variable_that_the_adjustments_determine_has_no_partial_correlation(traps):
    found = cs.partial_correlations("I(2 * age) + t + bm", traps, "age").tidy()
    assert list(found["estimate"].isna()) == [True, True, False]


def test_a_partial_correlation_names_its_level_and_is_not_adjusted_for_itself(traps):
    frame = traps[["bm", "age"]].assign(arm=np.where(traps["y"] == 1, "Late", "Early"))
    found = cs.partial_correlations("bm + arm", frame, ".")
    assert "arm (Late versus Early)" in str(found.table())
    expected = cs.partial_correlations("bm + y", traps, "age").tidy()
    assert_allclose(found.tidy()[LIMITS], expected[LIMITS])


def test_intraclass_correlations_whatever_pingouin_is_told_to_round(rated, r, monkeypatch):
    options = library("pingouin").options
    monkeypatch.setitem(options, "round", 1)
    before = dict(options)
    found = cs.icc("age + second + gappy", rated).tidy()
    assert_allclose(found[[*LIMITS, "statistic"]], r["icc"])
    assert options == before


@pytest.mark.parametrize("weighting", [None, "linear", "quadratic"])
def test_cohens_kappa(weighting, rated, r):
    names = np.array(["None", "Mild", "Bad", "Worst"])
    words = rated[BANDS.split(" + ")].apply(lambda x: pd.Categorical(names[x], names, True))
    for data in (rated, words):
        found = cs.kappa(BANDS, data, weighting=weighting).tidy().iloc[0]
        assert_allclose([found["estimate"], found["std_error"] ** 2], r[weighting or "kappa"])
    low, high = np.arctanh(found[["conf_low", "conf_high"]].astype(float))
    assert (low + high) / 2 == pytest.approx(np.arctanh(found["estimate"]))
    error = (high - low) / 2 * (1 - found["estimate"] ** 2) / stats.t.ppf(0.975, len(rated) - 1)
    assert error == pytest.approx(found["std_error"])


def test_raters_share_a_coding_whatever_each_of_them_used():
    """They agree in 3 of 6, and would by chance in 1/2 * 1/3 + 1/2 * 1/3."""
    frame = pd.DataFrame({"a": [0, 0, 0, 1, 1, 1], "b": [0, 0, 1, 1, 2, 2]})
    words = frame.map(lambda x: "zyx"[x])
    for data in (frame, words, words.assign(b=words["b"].str.upper())):
        assert cs.kappa("a + b", data).tidy()["estimate"][0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: cs.kappa("a + b", data),
        lambda data: cs.overlap("a + b", data),
        lambda data: cs.prevalence("a ~ b", data),
        lambda data: cs.table_one("age", data, by=["a", "b"]),
    ],
)
def test_variables_that_share_a_label_each_lose_their_own_gaps(call, traps):
    cohort = cs.Cohort(traps.assign(a=traps["y"].where(traps.index % 5 > 0), b=traps["age"] > 60))
    found, expected = (call(x).tidy() for x in (cohort.label(a="Scan", b="Scan"), cohort))
    assert_allclose(found.select_dtypes("number"), expected.select_dtypes("number"))


def test_the_mean_of_ratings_has_no_limit_beyond_its_pole():
    frame = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [4, 1, 5, 2, 3]})
    estimate, low, high = cs.icc("a + b", frame).tidy()[LIMITS].to_numpy().T
    assert (low < estimate).all() and (estimate < high).all() and low[4] == -np.inf


def test_fleisss_kappa_with_the_variance_of_each_patients_influence(rated, r):
    found = cs.kappa(f"{BANDS} + third_band", rated).tidy().iloc[0]
    assert found["estimate"] == pytest.approx(r["fleiss"])
    raters = library("statsmodels.stats.inter_rater")
    votes = raters.aggregate_raters(rated.filter(like="_band"))[0]
    many = np.tile(votes, (50, 1))
    influence = [
        raters.fleiss_kappa(np.vstack([many, row])) - raters.fleiss_kappa(np.delete(many, k, 0))
        for k, row in enumerate(votes)
    ]
    error = np.std(influence, ddof=1) * len(many) / 2 / np.sqrt(len(votes))
    assert found["std_error"] == pytest.approx(error, rel=1e-5)


def test_perfect_agreement_has_no_interval(rated):
    found = cs.kappa("age_band + I(age_band)", rated).tidy().iloc[0]
    assert found["estimate"] == 1 and np.isnan(found["conf_low"])


def test_limits_of_agreement_and_their_figure(rated, r):
    result = cs.bland_altman("second + age", rated)
    bias, lower, upper = result.tidy()[LIMITS].to_numpy()
    assert_allclose([bias, upper], [r["bias"], r["upper_limit"]], rtol=1e-6)
    assert_allclose(lower, 2 * bias[0] - upper[[0, 2, 1]])
    _, points, *lines = result.plot().axes[0].lines
    assert_allclose([line.get_ydata()[0] for line in lines], [bias[0], lower[0], upper[0]])
    x, y = points.get_data()
    assert_allclose(np.sort(x + y / 2), np.sort(rated["second"]))


def test_pair_plot(rated, r):
    result = cs.pair_plot("second + third", rated)
    pd.testing.assert_frame_equal(result.tidy(), cs.correlations("second + third", rated).tidy())
    _, axes, _ = result.plot().axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("second", "third")
    assert_allclose(axes.lines[0].get_data(), r["lowess"])
    points = cs.pair_plot("second + third", rated, by="y").plot().axes[1].collections[0]
    colours = pd.Series(map(str, points.get_facecolors()), points.get_offsets()[:, 0])
    assert pd.crosstab(colours[rated["second"]].to_numpy(), rated["y"]).gt(0).sum().sum() == 2
    assert not library("matplotlib.pyplot").get_fignums()


def test_sample_sizes(r):
    found = {
        "cohort": cs.sample_size_cohort(0.1, 2),
        "unequal": cs.sample_size_cohort(0.06, 0.5, unexposed_per_exposed=4, power=0.9, alpha=0.01),
        "cases": cs.sample_size_case_control(0.2, 2, controls_per_case=3, power=0.9),
        "corrected": cs.sample_size_case_control(
            0.2, 2, controls_per_case=3, power=0.9, continuity=True
        ),
    }
    for (name, size), ratio in zip(found.items(), (1, 4, 3, 3), strict=True):
        assert list(size.tidy()["n"]) == [math.ceil(r[name]), ratio * math.ceil(r[name])]
    sizes, powers = found["cohort"].plot().axes[0].lines[1].get_data()
    assert np.interp(0.8, powers, sizes) == pytest.approx(2 * r["cohort"], rel=1e-3)


CALLS = {
    "post_hoc": lambda data: cs.post_hoc("third ~ I(age > 60)", data, method="tukey"),
    "partial": lambda data: cs.partial_correlations("bm + t", data, "age"),
    "icc": lambda data: cs.icc("age + second", data),
    "kappa": lambda data: cs.kappa(BANDS, data),
    "bland_altman": lambda data: cs.bland_altman("age + second", data),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_design_is_honoured_or_refused(call, rated):
    told = int(call is CALLS["icc"])
    rated = rated.assign(id=range(len(rated)))
    once = call(rated)
    copies = cs.Cohort(pd.concat([rated, rated], ignore_index=True), id="id")
    pd.testing.assert_frame_equal(call(copies).tidy(), once.tidy())
    said = findings(once, Voice(cs.Style(), "cohort", (), ()))
    assert cs.Style().number(once.tidy()["estimate"].iloc[told]) in said
    with pytest.raises(cs.DataError, match="no weights, clusters"):
        call(cs.Cohort(rated).survey(weights="w"))
    with pytest.raises(cs.DataError, match="differ within patients"):
        call(cs.Cohort(rated.assign(id=rated["id"] // 2), id="id"))
    with pytest.raises(cs.DataError, match="at least 3"):
        call(rated[:2])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda d: cs.post_hoc("bm ~ stage + trt", d), "one grouping"),
        (lambda d: cs.post_hoc("bm ~ stage", d, adjust="fdr"), "Leave out adjust"),
        (lambda d: cs.post_hoc("y ~ stage", d, method="tukey"), "holds categories"),
        (lambda d: cs.post_hoc("I(0 * bm + 2) ~ stage", d), "varies too little"),
        (lambda d: cs.partial_correlations("bm + stage", d, "age"), "without an order"),
        (lambda d: cs.pair_plot("bm + stage", d), "all numbers"),
        (lambda d: cs.icc("age + I(age + 0.1)", d), "not copies"),
        (lambda d: cs.icc("age ~ stage", d), "a column for each"),
        (lambda d: cs.kappa("age + second", d), "For measurements"),
        (lambda d: cs.kappa("stage + I(stage)", d, weighting="linear"), "declared order"),
        (lambda d: cs.kappa("stage + trt", d), "Recode them alike"),
        (lambda d: cs.bland_altman("age + second + third", d), "two columns"),
        (lambda d: cs.sample_size_cohort(0.6, 2), "under 1.67"),
        (lambda d: cs.sample_size_case_control(0.2, 1), "ratio of 1"),
        (lambda d: from_extra("absent", "tables", "This"), r'pip install ".\[tables\]"'),
    ],
)
def test_refusals(call, reason, rated):
    with pytest.raises(cs.CovstatsError, match=reason):
        call(rated)


def test_importing_a_library_leaves_no_warning_filter(tmp_path, monkeypatch):
    (tmp_path / "meddling.py").write_text("import warnings; warnings.simplefilter('ignore')")
    monkeypatch.syspath_prepend(tmp_path)
    before = list(warnings.filters)
    assert library("meddling").warnings.filters == before
