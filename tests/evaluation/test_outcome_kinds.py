"""Predictions of a number, a count, ordered categories and a competing cause."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special

import covstats as cs
from covstats.evaluation import calibration
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance import Performance
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.scores import beside_outcome
from covstats.formula import Outcome
from covstats.result import Record

KINDS = ["number", "count", "category", "competing"]


def predictions(kind, rows, times="t"):
    """As in outcome_kinds.R."""
    age, trt, risk, t = (rows[name].to_numpy(float) for name in ("age", "trt", "risk", times))
    if kind == "number":
        outcome, score = Outcome("BMI", "", rows["bmi"].to_numpy()), 22 + age / 15 - trt
    elif kind == "count":
        outcome, score = Outcome("Days", "", t), np.exp(2.5 - age / 70 + trt / 4)
    elif kind == "category":
        outcome = Outcome("Grade", "", np.digitize(t, [3, 6, 10]) * 1.0, levels=(*"ABCD",))
        above = special.expit(-special.logit(risk)[:, None] + [np.inf, 0, -1.5, -2.5, -np.inf])
        score = -np.diff(above)
    else:
        cause = rows["cause"].to_numpy()
        outcome, score = Outcome("Death", "", 1.0 * (cause == 1), t, competing=cause == 2), risk
    return beside_outcome(outcome, score, 4.5 if kind == "competing" else None, None, kind)


def evaluated(kind, rows, study=None, **options):
    cohort = cs.Cohort(rows).with_study(**study or {})
    return Performance.of(
        [ScoredCohort.of("Model", cohort, predictions(kind, rows))], Record(), **options
    )


def agrees(p, name, expected, rel=1e-6):
    estimate, *_, error = METRICS[name].finding(p)
    assert estimate == approx(np.ravel(expected)[0], abs=1e-7), name
    assert np.ndim(expected) == 0 or error == approx(expected[1], rel=rel), name


@pytest.mark.parametrize("kind", KINDS[:3])
def test_metrics_agree_with_r(scored, from_r, kind):
    expected = from_r("outcome_kinds")[kind]
    for name in expected.keys() & METRICS.keys():
        agrees(predictions(kind, scored), name, expected[name])


@pytest.mark.parametrize("times", ["t", "u"])
def test_competing_risks_agree_with_riskregression_pec_and_cmprsk(scored, from_r, times):
    for name, expected in from_r("outcome_kinds")["competing"][times].items():
        # riskRegression's variances have other small-sample factors, such as n / (n - 1).
        rel = 0.02 if name in ("auc", "brier") else 1e-6
        agrees(predictions("competing", scored, times), name, expected, rel)


@pytest.mark.usefixtures("plain_sandwich")
def test_weights_and_clusters_agree_with_sandwich(scored, from_r):
    performance = evaluated("number", scored, {"weights": "w", "cluster": "site"})
    expected = from_r("outcome_kinds")["number"]["clustered"]
    agrees(performance.parts[0].predictions, "calibration_slope", expected)
    row = performance.tidy().iloc[-1]
    t = special.stdtrit(scored["site"].nunique() - 1, 0.975)
    assert row["conf_high"] - row["estimate"] == approx(t * expected[1])


def test_the_calibration_of_a_number_agrees_with_r(scored, from_r):
    expected, p = from_r("outcome_kinds")["number"], predictions("number", scored)
    assert calibration.smooth(p).to_numpy()[[0, -1], 1:] == approx(np.array(expected["smooth"]))
    lower = evaluated("number", scored).calibration(2).tidy().iloc[0]
    assert list(lower[["observed", "conf_low", "conf_high"]]) == approx(expected["lower_half"])


def test_a_bin_of_counts_has_exact_poisson_limits():
    p = beside_outcome(
        Outcome("", "", np.r_[np.zeros(27), 1, 1, 1]),
        np.repeat([0.1, 0.2], [20, 10]),
        None,
        None,
        "count",
    )
    limits = calibration.binned(p, 2, "width")[["conf_low", "conf_high"]].to_numpy()
    assert limits == approx(np.array([[0, 3.6889 / 20], [0.6187 / 10, 8.7673 / 10]]), rel=1e-4)


def test_competing_risks_are_calibrated_against_aalen_johansen(scored, from_r):
    bins = evaluated("competing", scored).calibration(2).tidy()
    assert list(bins["observed"]) == approx(from_r("outcome_kinds")["competing"]["halves"])


def test_a_competing_event_is_a_false_positive_in_net_benefit():
    # The patient censored at 2 leaves a weight of 4/3 to each of the three who were followed on.
    cause, times = np.array([2, 0, 1, 2, 0]), np.array([1.0, 2, 3, 4, 9])
    outcome = Outcome("", "", 1.0 * (cause == 1), times, competing=cause == 2)
    p = beside_outcome(outcome, np.array([0.5, 0.5, 0.5, 0.1, 0.1]), 5, None, "competing")
    scored = ScoredCohort.of("Model", cs.Cohort(pd.DataFrame({"t": times})), p)
    benefit = Performance.of([scored], Record()).decision_curve([0.2]).tidy().iloc[0]
    assert list(benefit) == approx([0.2, (4 / 3 - 1 / 4) / 5, (4 / 3 - (1 + 8 / 3) / 4) / 5])


def test_two_categories_are_a_yes_or_no(scored):
    y, risk = scored["y"].to_numpy(float), scored["risk"].to_numpy()
    binary = beside_outcome(Outcome("", "", y), risk, None, None)
    outcome = Outcome("", "", y, levels=("No", "Yes"))
    ordinal = beside_outcome(outcome, np.c_[1 - risk, risk], None, None, "category")
    assert METRICS["c_index"].value(ordinal) == approx(METRICS["auc"].value(binary))
    assert METRICS["rps"].finding(ordinal) == approx(METRICS["brier"].finding(binary))
    for name in ("calibration_intercept", "calibration_slope"):
        assert METRICS[name].finding(ordinal) == approx(METRICS[name].finding(binary))


@pytest.mark.parametrize("kind", KINDS)
def test_weights_and_resamples_count_as_repeated_rows(scored, kind):
    scored["w"] *= scored["t"] < 10  # which empties a category
    repeated = evaluated(kind, scored.loc[scored.index.repeat(scored["w"])]).tidy()
    weighted = evaluated(kind, scored, {"weights": "w"}).tidy()
    drawn = predictions(kind, scored).resampled(scored["w"].to_numpy())
    assert list(weighted["estimate"]) == approx(list(repeated["estimate"]))
    values = [METRICS[name].value(drawn) for name in repeated["metric"]]
    assert values == approx(list(repeated["estimate"]))


@pytest.mark.parametrize("kind", KINDS)
def test_weighted_errors_are_the_infinitesimal_jackknifes(scored, kind):
    weights = scored["w"].to_numpy() / scored["w"].mean()
    p = replace(predictions(kind, scored, "u" if kind == "competing" else "t"), sampling=weights)
    # The AUC has DeLong's factor, and Uno's C takes its weights as known.
    for name in {*evaluated(kind, scored).metrics} - {"auc", "uno_c", "average_precision", "ece"}:
        influence = METRICS[name].measured(p).influence()
        for row in (3, 50, 100):
            up, down = (
                METRICS[name].value(
                    replace(p, sampling=weights * (1 + step * (scored.index == row)))
                )
                for step in (1e-3, -1e-3)
            )
            assert influence[row] == approx((up - down) / 2e-3, rel=0.02, abs=1e-4), name


@pytest.mark.parametrize("kind", KINDS)
def test_copies_of_a_patient_do_not_narrow_intervals(scored, kind):
    def widths(performance):
        found = pd.concat([performance.tidy().dropna(), performance.calibration(2).tidy()])
        return list(found["conf_high"] - found["conf_low"])

    thrice = pd.concat([scored] * 3).reset_index(names="patient")
    once = widths(evaluated(kind, scored))
    assert widths(evaluated(kind, thrice, {"id": "patient"})) == approx(once, rel=0.15)


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_the_unit_of_a_number_changes_no_verdict(scored, size):
    p = predictions("number", scored)
    outcome = replace(p.outcome, value=size * (p.outcome.value + 1e4))
    scaled = replace(p, outcome=outcome, score=size * (p.score + 1e4))
    for name in ("r_squared", "calibration_slope"):
        assert METRICS[name].finding(scaled) == approx(METRICS[name].finding(p))
    assert METRICS["rmse"].value(scaled) == approx(size * METRICS["rmse"].value(p))


@pytest.mark.parametrize("kind", KINDS)
def test_subgroups_and_the_bootstrap(scored, kind):
    whole = evaluated(kind, scored, by="trt").tidy()
    treated = evaluated(kind, scored[scored["trt"] == 1]).tidy()
    assert list(whole.query("level == '1'")["estimate"]) == approx(list(treated["estimate"]))
    first, drawn = whole.iloc[0], evaluated(kind, scored, names=whole["metric"][0], bootstrap=200)
    limits = ["conf_low", "conf_high"]
    margin = np.ptp(first[limits].to_numpy()) / 4
    assert list(drawn.tidy().iloc[0][limits]) == approx(list(first[limits]), abs=margin)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [slice(None), slice(3, 4), slice(3, 6)])
def test_any_number_of_rows_gives_tables_and_figures(scored, kind, rows):
    performance = evaluated(kind, scored.assign(t=scored["t"].mask(scored.index == 3, 5))[rows])
    assert performance.table().texts() and performance.calibration().table().texts()
    assert performance.plot().to_bytes(dpi=20)


def test_figures_draw_outcomes_against_predictions(scored):
    for kind in ("number", "count", "category"):
        result = evaluated(kind, scored).calibration(4)
        axes = result.plot().axes[0]
        points = np.vstack([line.get_xydata() for line in axes.lines if line.get_ls() == "None"])
        assert points == approx(result.tidy()[["predicted", "observed"]].to_numpy())
        assert axes.get_xlabel().startswith("Predicted")


def test_a_few_patients_numbers_are_withheld(scored):
    performance = evaluated("number", scored.assign(few=scored.index < 3), by="few")
    rows = performance.table().styled(cs.Style(suppress_below=5)).texts()
    assert rows[-1][1:] == ["<5", "Withheld", "Withheld", "Withheld"]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_what_needs_an_event_is_refused(scored, kind):
    performance, p = evaluated(kind, scored), predictions(kind, scored)
    for verb in ("roc", "precision_recall", "decision_curve", "confusion"):
        with pytest.raises(cs.OptionError, match="with and without an event"):
            getattr(performance, verb)()
    with pytest.raises(cs.OptionError, match="A threshold needs"):
        beside_outcome(p.outcome, p.score, None, 0.5, kind)
    with pytest.raises(cs.OptionError, match="have no auc"):
        performance.table("auc")
