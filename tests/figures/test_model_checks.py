"""Dose-response curves, residuals, influence, imputed values and the LASSO's figures."""

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, stats

import covstats as cs

from . import artists as see
from .artists import INTERVAL, same

Z = stats.norm.ppf(0.975)


@pytest.mark.parametrize(
    "spec, measure, null",
    [
        (cs.logistic("death ~ rcs(age, 4) + sex"), "Odds ratio", 1),
        (cs.cox("Surv(days, death) ~ rcs(age, 4) + sex"), "Hazard ratio", 1),
        (cs.linear("spo2 ~ rcs(age, 4) + sex"), "Mean difference", 0),
    ],
)
def test_dose_response(spec, measure, null, cohort, frame):
    fit = spec.fit(cohort)
    found = fit.dose_response("age", reference=55)
    axes, below = found.plot().axes
    x, y = see.xy(*see.curves(axes))
    same(x[[0, -1]], frame["age"].quantile([0.01, 0.99]))
    expected = fit.dose_response("age", reference=55, at=x).tidy()[INTERVAL].to_numpy().T
    same(y, expected[0])
    same(see.band(*see.areas(axes))[:, x != 55], np.array([x, *expected[1:]])[:, x != 55])
    same(see.xy(*see.dots(axes)), [[55], [null]])
    assert see.horizontals(axes) == [null]
    see.measures(axes.yaxis, measure, y, "log" if null else "linear")
    see.measures(below.xaxis, "Age", x)
    assert axes.get_xlim() == below.get_xlim()

    counts, edges, _ = below.patches[0].get_data()
    same(counts, np.histogram(frame["age"], edges)[0])
    overall, bent = axes.get_title("right").split(";")
    assert "non-linear" in bent
    for text, p_value in zip((overall, bent), found.tests()["p_value"], strict=True):
        see.prints_p(text, p_value)


def smoothing(x, grid):
    """The matrix that takes values at `x` to their least-squares natural spline on the grid."""
    knots = np.quantile(np.unique(x), np.linspace(0, 1, 4))
    basis = interpolate.CubicSpline(knots, np.eye(4), bc_type="natural")
    return basis(grid) @ np.linalg.pinv(basis(x))


def check_residuals(axes, x, residuals, variances, reference):
    points = np.array(sorted(see.dots(axes)[0].get_xydata().round(8).tolist()))
    same(points, sorted(np.column_stack([x, residuals]).round(8).tolist()), 1e-5)
    grid, trend = see.xy(*see.curves(axes))
    weights = smoothing(x, grid)
    margin = Z * np.sqrt(weights**2 @ variances)
    same(grid[[0, -1]], [x.min(), x.max()])
    same(trend, weights @ residuals, 1e-4)
    same(see.band(*see.areas(axes)), [grid, trend - margin, trend + margin], 1e-4)
    same(see.horizontals(axes), [reference])
    see.measures(axes.yaxis, "", residuals)
    assert not axes.xaxis_inverted()


@pytest.mark.parametrize("against, label", [(None, "Linear predictor"), ("urea", "Urea")])
def test_residuals(against, label, odds, frame):
    figure = odds.residuals(against).plot()
    x = (frame[against] if against else odds.linear_predictor(frame)).to_numpy()
    residuals = (frame["death"] - odds.predict(frame)).to_numpy()
    check_residuals(figure.axes[0], x, residuals, residuals**2, 0)
    see.measures(figure.axes[0].xaxis, "", x)
    assert (figure.get_supxlabel(), figure.get_supylabel()) == (label, "Residual")


def test_martingale_residuals(hazard, frame):
    found = hazard.residuals("urea")
    figure, residuals = found.plot(), found.tidy()["residual"].to_numpy()
    check_residuals(figure.axes[0], frame["urea"].to_numpy(), residuals, residuals**2, 0)
    assert figure.get_supylabel() == "Martingale residual"


@pytest.mark.parametrize("transform", ["km", "identity", "log"])
def test_schoenfeld_residuals(transform, hazard, frame):
    x = np.column_stack([frame["age"], frame["sex"] == "Male", frame["spo2"]])
    days, died = frame["days"].to_numpy(), frame["death"].to_numpy() == 1
    beta, errors = hazard.tidy()[["estimate", "std_error"]].to_numpy().T
    shares = (days >= days[died, None]) * np.exp(x @ beta)
    shares /= shares.sum(axis=1, keepdims=True)
    means = shares @ x
    information = x.T * shares.sum(axis=0) @ x - means.T @ means
    scaled = beta + died.sum() * (x[died] - means) @ np.linalg.inv(information)
    times = np.unique(days[died])
    surviving = np.cumprod([1, *(1 - (days[died] == t).sum() / (days >= t).sum() for t in times)])
    clock = {"km": 1 - surviving[:-1], "identity": times, "log": np.log(times)}[transform]
    at = clock[times.searchsorted(days[died])]

    figure = hazard.proportional_hazards(transform).plot()
    for j, (axes, title) in enumerate(zip(figure.axes, ("Age", "Male", "Oxygen"), strict=True)):
        assert title in axes.get_title()
        variances = np.full(died.sum(), died.sum() * errors[j] ** 2)
        check_residuals(axes, at, scaled[:, j], variances, beta[j])
        for place, text in see.ticks(axes.xaxis).items():
            assert clock[times <= float(text)][-1] <= place <= clock[times >= float(text)][0]
    assert figure.get_supxlabel().startswith("Days")
    assert figure.get_supylabel() == "Log hazard ratio"


def test_influence(odds):
    found = odds.influence()
    numbers, figure = found.tidy().loc[:, "cooks_distance":], found.plot()
    titles = ["Cook's", "Age", "Male", "Former", "Current", "Oxygen"]
    for axes, title, column in zip(figure.axes, titles, numbers, strict=True):
        rows, bottom, top = see.uprights(*see.strokes(axes))
        assert title in axes.get_title()
        same(np.sort(rows), np.arange(len(numbers)) + 1)
        same(bottom, 0)
        same(top[np.argsort(rows)], numbers[column])
        see.measures(axes.yaxis, "", top)


def test_observed_and_imputed_values(cohort, frame):
    gaps = frame.assign(smoking=frame["smoking"].mask(frame.index % 5 == 0))
    fit = cs.logistic("death ~ age + smoking + crp").impute_multiple(2, iterations=2).fit(gaps)
    figure, filled = fit.imputation().plot(), fit.completed()[0]
    panels = {axes.get_title(): axes for axes in figure.axes}
    assert list(panels) == ["smoking", "crp"]
    for side, colour in see.key(figure.legends[0]).items():
        own = {x: filled[x][gaps[x].isna() == (side == "Imputed")] for x in panels}
        axes = panels["crp"]
        (box,) = (p for p in axes.patches if see.to_hex(p.get_edgecolor()) == colour)
        whisker, median = (
            s.get_segments()[0] for s in see.strokes(axes) if see.colour(s) == colour
        )
        drawn = [whisker[0, 1], box.get_y(), median[0, 1], box.get_y() + box.get_height()]
        same([*drawn, whisker[1, 1]], own["crp"].quantile([0.05, 0.25, 0.5, 0.75, 0.95]))

        axes = panels["smoking"]
        bars = [bar for bar in axes.patches if see.colour(bar) == colour]
        shares = {see.label_at(axes.yaxis, b.get_center()[1]): b.get_width() for b in bars}
        assert shares == pytest.approx(own["smoking"].value_counts(normalize=True).to_dict())
        see.measures(axes.xaxis, "", [0, 1])


LABELS = {"age": "Age", "urea": "Urea", "spo2": "Oxygen", "diabetesYes": "Diabetes"}


@pytest.fixture(scope="module")
def lasso(cohort):
    return cs.lasso("death ~ diabetes + spo2 + age + urea", penalty="min", folds=3).fit(cohort)


@pytest.fixture(scope="module")
def spreads(frame):
    columns = frame[["age", "urea", "spo2", "diabetes"]].astype(float)
    return pd.Series(columns.std(ddof=0).to_numpy(), list(LABELS))


def check_penalties(axes, numbers, marks):
    """The axis of penalties, the sizes above it, and the lines at the chosen ones."""
    see.measures(axes.xaxis, "Penalty", numbers["penalty"], "log")
    same(see.verticals(axes), marks)
    (top,) = axes.child_axes
    sizes = see.ticks(top.xaxis)
    same([int(size) for size in sizes.values()], numbers.set_index("penalty")["size"][list(sizes)])


def test_lasso_coefficients(lasso, spreads):
    (axes,) = lasso.plot().axes
    effects = (lasso.tidy().set_index("term")["estimate"] * spreads).dropna().rename(LABELS)
    effects = effects[effects != 0].sort_values(ascending=False)
    assert effects.min() < 0 < effects.max()
    assert see.top_down(axes) == list(effects.index)
    same([see.ends(see.bars(axes)[k]) for k in effects.index], [(0, x) for x in effects])
    see.measures(axes.xaxis, "per standard deviation", effects)


def test_lasso_trace(lasso, spreads):
    figure, numbers = lasso.path().plot(), lasso.path().tidy()
    axes, key = figure.axes[0], see.key(figure.legends[0])
    for term, label in LABELS.items():
        own = numbers[numbers["term"] == term]
        expected = [own["penalty"], own["estimate"] * spreads[term]]
        same(see.xy(see.coloured(see.curves(axes), key[label])), expected)
        see.measures(axes.yaxis, "per standard deviation", expected[1])
    check_penalties(axes, lasso.cross_validation().tidy(), [lasso.penalty])


def test_lasso_cross_validation(lasso):
    figure, numbers = lasso.cross_validation().plot(), lasso.cross_validation().tidy()
    axes, (penalty, error, margin) = (
        figure.axes[0],
        numbers[["penalty", "error", "std_error"]].T.to_numpy(),
    )
    same(see.xy(*see.dots(axes)), [penalty, error])
    same(see.uprights(*see.strokes(axes)), [penalty, error - margin, error + margin])
    see.measures(axes.yaxis, "deviance", error)
    best = error.argmin()
    check_penalties(axes, numbers, [penalty[best], penalty[error <= (error + margin)[best]].max()])
    for line in axes.lines[-2:]:
        kind = {"--": "dashed", ":": "dotted"}[line.get_linestyle()]
        (note,) = (note for note in figure.notes if kind in note)
        assert ("standard error" in note) == (line.get_xdata()[0] != penalty[best])


def test_ticks_on_a_log_scale_stand_at_their_times(traps):
    axes = cs.cox("Surv(t, e) ~ age").fit(traps).proportional_hazards("log").plot().axes[0]
    times = [float(label.get_text()) for label in axes.get_xticklabels()]
    assert len(times) > 2 and axes.get_xticks() == pytest.approx(np.log(times))
