import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.calibration import calibration_curve

import covstats as cs
from covstats.evaluation import calibration


def test_lost_rows_reach_the_footnote_and_the_flow(scored):
    gaps = scored.assign(
        risk=scored["risk"].mask(scored.index < 7), y=scored["y"].mask(scored.index > 116)
    )
    performance = cs.evaluate("y ~ risk", gaps)
    assert "3 rows with no outcome and 7 rows with no prediction" in performance.table().notes[0]
    (sample,) = performance.record().samples
    assert (sample.n, [step.rows for step in sample.lost]) == (110, [3, 7])


def test_cohorts_and_subgroups_equal_separate_evaluations(scored):
    cohorts = {"Early": scored[:60], "Late": scored[60:]}
    numbers = cs.evaluate("y ~ risk", cohorts, by=["trt", "I(bm > 26)"], metrics="auc").tidy()
    assert list(numbers)[:4] == ["cohort", "variable", "level", "metric"]
    numbers = numbers.set_index(["cohort", "variable", "level"])["estimate"]
    late = cohorts["Late"]
    for key, rows in {
        ("", ""): late,
        ("trt", "1"): late[late["trt"] == 1],
        ("I(bm > 26)", "Missing"): late[late["bm"].isna()],
    }.items():
        assert numbers["Late", *key] == cs.evaluate("y ~ risk", rows).tidy()["estimate"][0]


def test_a_subgroup_that_was_not_followed_to_the_horizon_is_undefined(scored):
    short = scored.assign(brief=scored["t"] < 3, e=scored["e"].mask(scored["t"] == 2, 0))
    numbers = cs.evaluate("Surv(t, e) ~ risk", short, time=5, by="brief", metrics="brier").tidy()
    assert list(numbers["estimate"].isna()) == [False, False, True]


@pytest.mark.parametrize(("equal", "strategy"), [("count", "quantile"), ("width", "uniform")])
def test_calibration_bins_agree_with_scikit_learn(scored, equal, strategy):
    bins = cs.evaluate("y ~ risk", scored).calibration(5, equal).tidy()
    observed, predicted = calibration_curve(
        scored["y"], scored["risk"], n_bins=5, strategy=strategy
    )
    assert list(bins["observed"]) == approx(observed)
    assert list(bins["predicted"]) == approx(predicted)


def test_the_smooth_calibration_curve_agrees_with_rms(scored, from_r):
    curve = calibration.smooth(cs.evaluate("y ~ risk", scored).parts[0].predictions)
    expected = np.array(from_r("performance")["binary"]["smooth"])
    assert curve.to_numpy()[[0, -1], 1:] == approx(expected, abs=1e-6)


def test_survival_is_calibrated_against_each_bins_kaplan_meier(scored):
    bins = cs.evaluate("Surv(t, e) ~ risk", scored, time=4).calibration(2).tidy()
    curves = cs.kaplan_meier("Surv(t, e) ~ I(risk > median(risk))").fit(scored)
    assert list(bins["observed"]) == approx(list(1 - curves.tidy([4])["survival"]))


def test_net_benefit_and_the_confusion_matrix_on_paper():
    rows = pd.DataFrame({"y": [1, 1, 0, 0, 0], "risk": [0.9, 0.1, 0.2, 0.6, 0.1]})
    performance = cs.evaluate("y ~ risk", rows, threshold=0.2)
    assert performance.confusion().tidy().to_dict("records") == [
        {"tp": 1, "fp": 2, "fn": 1, "tn": 1}
    ]
    benefit = performance.decision_curve([0.2]).tidy().iloc[0]
    assert list(benefit) == approx([0.2, (1 - 2 / 4) / 5, (2 - 3 / 4) / 5])


def test_the_roc_curve_encloses_the_auc(scored):
    performance = cs.evaluate("y ~ age", scored)
    curve = performance.roc().tidy()
    area = np.trapezoid(curve["sensitivity"], curve["specificity"])
    assert area == approx(performance.tidy()["estimate"][0])


def test_figures_are_drawn_in_any_style(scored):
    both = cs.evaluate("y ~ risk + I(risk / 2)", scored, by="stage")
    single = cs.evaluate("Surv(t, e) ~ risk", scored, time=4)
    figures = [
        both.plot(),
        both.subgroups("stage").decision_curve().plot(),
        both.forest("observed_expected"),
        single.roc(beside="age + bm").plot(),
        single.precision_recall().plot(),
        single.calibration(3, "width").plot().styled(cs.Style(suppress_below=5)),
    ]
    assert all(figure.to_bytes(dpi=20) for figure in figures)
    legend = both.plot().styled("lancet").axes[1].get_legend()
    assert legend.get_texts()[0].get_text().startswith("risk: AUC 0·7")


@pytest.mark.parametrize("risk", [0.3, 0, "trt"])
@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(1, 3)])
def test_degenerate_risks_still_give_tables_and_figures(scored, risk, rows):
    performance = cs.evaluate("y ~ risk", scored.assign(risk=scored.get(risk, risk))[rows])
    assert performance.table().texts() and performance.plot().axes


def test_sample_sizes_equal_pmsampsize(from_r):
    for case in from_r("performance")["sizes"]:
        size = cs.sample_size(**case["options"])
        sizes = list(size.tidy()["n"])[:-1]
        assert (sizes, size.n) == (case["n"][: len(sizes)], case["n"][-1])
    simulated = from_r("performance")["from_auc"]  # pmsampsize finds R² from a million draws
    assert cs.sample_size(**simulated["options"]).n == approx(simulated["n"][-1], rel=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prevalence": 17},
        {"prevalence": 0.01, "r_squared": 0.5},
        {"rate": 0.1},
        {"prevalence": 0.2, "auc": 0.4},
    ],
)
def test_impossible_sample_sizes_are_refused(options):
    with pytest.raises(cs.OptionError):
        cs.sample_size(10, **options)


def test_shares_that_would_give_away_a_small_count_are_withheld():
    rows = pd.DataFrame({"y": [1] * 20 + [0] * 20, "risk": [0.9] * 18 + [0.1] * 12 + [0.8] * 10})
    table = cs.evaluate("y ~ risk", rows).table().styled(cs.Style(suppress_below=5))
    cells = dict(table.texts())
    assert cells["Sensitivity"] == cells["F1"] == "Withheld" != cells["AUC"]


def test_the_expected_calibration_error_is_the_same_in_every_table(scored):
    performance = cs.evaluate("y ~ risk", scored)
    shown = dict(performance.table().texts())["Expected calibration error"]
    for bins, equal in ((10, "count"), (3, "width")):
        assert performance.calibration(bins, equal).table().texts()[-1][-1] == shown


def test_a_column_of_risks_follows_the_cohorts_study_design(scored):
    cohort, repeated = cs.Cohort(scored), scored.loc[scored.index.repeat(scored["w"])]
    expected = cs.evaluate("y ~ risk", repeated).tidy()
    counted = cs.evaluate("y ~ risk", cohort.with_study(frequencies="w")).tidy()
    pd.testing.assert_frame_equal(counted, expected)
    weighted = cs.evaluate("y ~ risk", cohort.with_study(weights="w")).tidy()
    assert list(weighted["estimate"]) == approx(list(expected["estimate"]))
    clustered = cs.evaluate("y ~ risk", cohort.with_study(cluster="site")).tidy()
    pd.testing.assert_frame_equal(
        clustered, cs.evaluate("y ~ risk", cohort.identify("site")).tidy()
    )


def test_within_one_cluster_its_patients_are_the_units(scored):
    clustered = cs.Cohort(scored).with_study(cluster="trt")
    inside = cs.evaluate("y ~ risk", clustered, by="trt").subgroups("trt").tidy()
    plain = cs.evaluate("y ~ risk", scored, by="trt").subgroups("trt").tidy()
    pd.testing.assert_frame_equal(inside, plain)
