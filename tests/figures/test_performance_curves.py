"""ROC, precision-recall, calibration and decision curves, against counts made from the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

import covstats as cs

from . import artists as see
from .artists import INTERVAL, same


@pytest.fixture(scope="module")
def performance(cohort):
    return cs.evaluate("death ~ risk", cohort)


@pytest.fixture(scope="module")
def both(cohort):
    return cs.evaluate("death ~ risk + guess", cohort)


def keyed(figure, name, panel=0):
    """The curve that a panel's legend gives this name, and the rest of the legend's line."""
    key = see.key(figure.axes[2 * panel + 1].get_legend())
    (label,) = (label for label in key if label.startswith(name))
    return see.coloured(see.curves(figure.axes[2 * panel]), key[label]), label.removeprefix(name)


def check_roc(figure, name, event, risk, panel=0):
    axes, (line, label) = figure.axes[2 * panel], keyed(figure, name, panel)
    false, true, _ = metrics.roc_curve(event, risk, drop_intermediate=False)
    same(sorted(zip(*see.xy(line), strict=True)), np.column_stack([false, true]))
    same(abs(np.trapezoid(*see.xy(line)[::-1])), metrics.roc_auc_score(event, risk))
    same(see.numbers_in(label)[0], metrics.roc_auc_score(event, risk), 1e-3)
    same(see.xy(see.curves(axes)[-1]), [[0, 1], [0, 1]])
    see.measures(axes.xaxis, "1 − specificity", [0, 1])
    see.measures(axes.yaxis, "Sensitivity", [0, 1])


def binned(frame, risk, bins):
    groups = frame.groupby(bins, observed=True)
    events, n = groups["death"].sum(), groups.size()
    limits = [stats.binomtest(*pair).proportion_ci() for pair in zip(events, n, strict=True)]
    return np.array([groups[risk].mean(), events / n, *np.transpose(limits)])


def check_calibration(figure, frame, bins, panel=0):
    axes, expected = figure.axes[2 * panel], binned(frame, "risk", bins)
    same(see.xy(*see.dots(axes)), expected[:2])
    same(see.uprights(*see.strokes(axes)), expected[[0, 2, 3]])
    see.measures(axes.xaxis, "Predicted", expected[0])
    see.measures(axes.yaxis, "Observed", expected[1:])

    line, label = keyed(figure, "risk", panel)
    x, y = see.xy(line)
    rows = frame.assign(logit=special.logit(frame["risk"]))
    spline = cs.logistic("death ~ rcs(logit, 4)").fit(rows)
    smooth = spline.predict_interval(pd.DataFrame({"logit": special.logit(x)})).to_numpy().T
    same(y, smooth[0], 1e-5)
    same(see.band(*see.areas(axes)), [x, *smooth[1:]], 1e-5)
    see.printed_as(label, cs.logistic("death ~ logit").fit(rows).tidy()[INTERVAL].to_numpy()[1])
    same(*see.xy(see.curves(axes)[-1]))

    for stairs in axes.patches:
        heights, edges, base = stairs.get_data()
        died = int((heights > base).any())
        counts, _ = np.histogram(frame["risk"][frame["death"] == died], edges)
        same(abs(heights - base) / abs(heights - base).max(), counts / counts.max())
    assert len({(p.get_data().values > p.get_data().baseline).any() for p in axes.patches}) == 2


def test_the_overview_is_roc_beside_calibration(performance, frame):
    figure = performance.plot()
    check_roc(figure, "risk", frame["death"], frame["risk"])
    see.printed_as(keyed(figure, "risk")[1], performance.tidy()[INTERVAL].to_numpy()[0])
    check_calibration(figure, frame, pd.qcut(frame["risk"], 10), panel=1)


def test_calibration_in_bins_of_equal_width(performance, frame):
    figure = performance.calibration(bins=5, equal="width").plot()
    check_calibration(figure, frame, pd.cut(frame["risk"], np.linspace(0, 1, 6)))


def test_each_model_has_its_own_curves(both, frame):
    roc, calibration = both.roc().plot(), both.calibration(bins=4)
    figure, numbers = calibration.plot(), calibration.tidy()
    for name in ("risk", "guess"):
        check_roc(roc, name, frame["death"], frame[name])
        points = see.coloured(see.dots(figure.axes[0]), see.colour(keyed(figure, name)[0]))
        same(points.get_xydata(), numbers.query("model == @name")[["predicted", "observed"]])


def test_each_subgroup_has_its_own_curve(cohort, frame):
    figure = cs.evaluate("death ~ risk", cohort, by="sex").subgroups("sex").roc().plot()
    for sex, own in frame.groupby("sex", observed=True):
        check_roc(figure, f"Sex: {sex}", own["death"], own["risk"])


def test_each_cohort_has_its_own_panel(odds, cohort):
    fits = {"Full": odds, "Basic": cs.logistic("death ~ urea").fit(cohort)}
    cohorts = {name: cs.datasets.inpatients(150, seed) for name, seed in (("P", 7), ("Q", 8))}
    figure = cs.compare(fits, cohorts).roc().plot()
    assert [axes.get_title() for axes in figure.axes[::2]] == list(cohorts)
    for panel, own in enumerate(cohorts.values()):
        for name, fit in fits.items():
            check_roc(figure, name, own.frame["death"], fit.predict(own), panel)


def test_a_long_curve_is_thinned_to_its_own_points():
    rng = np.random.default_rng(1)
    risk = rng.uniform(size=9000)
    rows = pd.DataFrame({"risk": risk, "death": rng.uniform(size=9000) < risk})
    x, y = see.xy(keyed(cs.evaluate("death ~ risk", rows).roc().plot(), "risk")[0])
    same(abs(np.trapezoid(y, x)), metrics.roc_auc_score(rows["death"], risk), 1e-3)


def test_curves_at_a_horizon(cohort):
    performance = cs.evaluate("Surv(days, death) ~ risk", cohort, time=14)
    figure, roc = performance.plot(), performance.roc().tidy()
    same(see.xy(keyed(figure, "risk")[0]), [1 - roc["specificity"], roc["sensitivity"]])
    bins = performance.calibration().tidy()
    same(see.xy(*see.dots(figure.axes[2])), [bins["predicted"], bins["observed"]])


def test_violins_beside_the_roc_curve(performance, frame):
    figure = performance.roc(beside="crp + urea").plot()
    check_roc(figure, "risk", frame["death"], frame["risk"])
    for axes, name in zip(figure.axes[2:], ("crp", "urea"), strict=True):
        assert (axes.get_title().lower(), axes.get_xlabel()) == (name, "Death")
        for died, label in enumerate(("No", "Yes")):
            own = frame[name][frame["death"] == died].dropna()
            same(see.boxes(axes)[label], see.box_of(own))
            same(see.violins(axes)[label], [own.min(), own.max()])


def test_variables_that_share_a_label_each_have_a_violin(frame):
    cohort = cs.Cohort(frame).label(crp="Test", urea="Test")
    figure = cs.evaluate("death ~ risk", cohort).roc(beside="crp + urea").plot()
    assert [axes.get_title() for axes in figure.axes[2:]] == ["Test (crp)", "Test (urea)"]


def test_precision_against_recall(both, frame):
    figure = both.precision_recall().plot()
    axes = figure.axes[0]
    for name in ("risk", "guess"):
        precision, recall, _ = metrics.precision_recall_curve(frame["death"], frame[name])
        line, label = keyed(figure, name)
        same(see.xy(line)[:, :-1], [recall[:-1], precision[:-1]])
        assert line.get_drawstyle() == "steps-post"
        see.printed_as(label, [metrics.average_precision_score(frame["death"], frame[name])])
    same(see.xy(see.curves(axes)[-1])[1], frame["death"].mean())
    see.measures(axes.xaxis, "recall", [0, 1])
    see.measures(axes.yaxis, "precision", [0, 1])


def test_decision_curves(both, frame):
    grid = np.array([0.05, 0.1, 0.2, 0.25])
    figure = both.decision_curve(grid).plot()
    axes = figure.axes[0]
    for name, risk in {"risk": frame["risk"], "guess": frame["guess"], "Treat all": 1}.items():
        gains = [np.where(frame["death"], 1, -t / (1 - t)) * (risk >= t) for t in grid]
        same(see.xy(keyed(figure, name)[0]), [grid, np.mean(gains, axis=1)])
        see.measures(axes.yaxis, "Net benefit", np.mean(gains, axis=1).clip(0))
    nobody = see.coloured(axes.lines, see.key(figure.axes[1].get_legend())["Treat none"])
    same(nobody.get_ydata(), 0)
    see.measures(axes.xaxis, "Threshold", grid)


def test_cross_validation_draws_the_held_out_predictions(cohort):
    validation = cs.logistic("death ~ age + spo2").validate(cohort, folds=3)
    roc = validation.held_out().roc().tidy()
    line = see.curves(validation.plot().axes[0])[0]
    same(see.xy(line), [1 - roc["specificity"], roc["sensitivity"]])


def test_stability_spans_each_patient_s_risks(cohort):
    spec = cs.logistic("death ~ age + spo2")
    validation = spec.validate(cohort, bootstrap=20)
    (axes,), numbers = validation.plot().axes, validation.stability().tidy()
    drawn = see.uprights(*see.strokes(axes))
    same(drawn.T, numbers[["risk", "low", "high"]])
    same(np.sort(drawn[0]), np.sort(spec.fit(cohort).predict(cohort)))
    same(*see.xy(*see.curves(axes)))
    see.measures(axes.xaxis, "final model", drawn[0])
    see.measures(axes.yaxis, "resampled", drawn[1:])
