"""Step curves, with their bands, censoring marks and numbers at risk."""

import numpy as np
import pytest

import covstats as cs

from . import artists as see
from .artists import same


def check_steps(figure, numbers, by, value, y_label, names=None):
    """Just after each time, a group's curve and band are at its numbers."""
    axes, groups = figure.axes[0], numbers.groupby(by, observed=True, sort=False)
    lines = see.curves(axes)
    key = see.key(figure.legends[0]) if len(groups) > 1 else None
    assert len(lines) == len(groups)
    for name, own in groups:
        line = see.coloured(lines, key[names[name] if names else name]) if key else lines[0]
        x, y = see.xy(line)
        assert line.get_drawstyle() == "steps-post"
        assert (np.diff(x) >= 0).all()
        assert (x[0], y[0], x[-1]) == (0, value == "survival", own["time"].max())
        same(y[x.searchsorted(own["time"], "right") - 1], own[value])

        paths = see.coloured(see.areas(axes), see.colour(line)).get_paths()
        steps = own[:-1].query("conf_high - conf_low > 1e-4")
        assert len(steps) > 5
        for time, low, high in steps[["time", "conf_low", "conf_high"]].to_numpy():
            probes = [(time + 0.01, y) for y in (low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6)]
            inside = np.any([path.contains_points(probes) for path in paths], axis=0)
            assert list(inside) == [False, True, True, False]
    see.measures(axes.xaxis, "Days", numbers["time"])
    see.measures(axes.yaxis, y_label, numbers[value])


def check_patients(figure, groups, censored):
    """Censoring marks and numbers at risk, counted from each group's rows."""
    axes, below = figure.axes
    key = see.key(figure.legends[0])
    assert below.get_xlim() == axes.get_xlim()
    for name, own in groups:
        x, y = see.xy(see.coloured(see.curves(axes), key[name]))
        times, heights = see.xy(see.coloured(see.dots(axes), key[name]))
        same(times, np.unique(own.query(censored)["days"]))
        same(heights, y[x.searchsorted(times, "right") - 1])
        counts = {
            text.get_position()[0]: int(text.get_text())
            for text in below.texts
            if see.label_at(below.yaxis, text.get_position()[1]) == name
        }
        assert counts == {time: (own["days"] >= time).sum() for time in axes.get_xticks()}


@pytest.mark.parametrize("options", [{}, {"weights": "1 + diabetes"}])
def test_kaplan_meier(options, cohort, frame):
    curves = cs.kaplan_meier("Surv(days, death) ~ smoking", **options).fit(cohort)
    figure = curves.plot()
    check_steps(figure, curves.tidy(), "group", "survival", "Survival")
    check_patients(figure, frame.groupby("smoking", observed=True), "death == 0")
    see.prints_p(figure.axes[0].get_title("right"), curves.logrank().tidy()["p_value"][0])


@pytest.mark.parametrize("cause", [None, "Died", "Discharged"])
def test_incidence_of_one_cause(cause, cohort, frame):
    curves = cs.competing_risks("Surv(days, status) ~ sex", censored="In hospital").fit(cohort)
    figure, shown = curves.plot(cause), cause or "Died"
    check_steps(figure, curves.tidy().query("cause == @shown"), "group", "incidence", shown)
    check_patients(figure, frame.groupby("sex", observed=True), "status == 'In hospital'")
    test = curves.gray().tidy().set_index("cause")
    see.prints_p(figure.axes[0].get_title("right"), test["p_value"][shown])


def test_incidence_of_every_cause(cohort):
    curves = cs.competing_risks("Surv(days, status) ~ 1", censored="In hospital").fit(cohort)
    check_steps(curves.plot(), curves.tidy(), "cause", "incidence", "Cumulative incidence")


def test_adjusted_survival(hazard):
    curves, names = hazard.adjusted_survival("sex"), {"Female": "Sex: Female", "Male": "Sex: Male"}
    check_steps(curves.plot(), curves.tidy(), "group", "survival", "Survival", names)


def test_predicted_survival(hazard, frame):
    curves, names = hazard.survival(frame.loc[[7, 3]]), {7: "Profile 1", 3: "Profile 2"}
    check_steps(curves.plot(), curves.tidy(), "row", "survival", "Survival", names)


def test_risk_groups(cohort, frame):
    groups = cs.risk_groups("Surv(days, death) ~ risk", cohort, threshold=0.3)
    split = frame.assign(group=np.where(frame["risk"] >= 0.3, "High risk", "Low risk"))
    curves = cs.kaplan_meier("Surv(days, death) ~ group").fit(split)
    figure, high = groups.plot(), groups.tidy().iloc[1]
    check_steps(figure, curves.tidy(), "group", "survival", "Survival")
    check_patients(figure, split.groupby("group"), "death == 0")
    ratio, test = figure.axes[0].get_title("right").split(";")
    see.printed_as(ratio.replace("95%", ""), list(high[["hazard_ratio", "conf_low", "conf_high"]]))
    see.prints_p(test, high["p_value"])


def test_a_curve_that_hides_small_counts_keeps_true_steps(cohort):
    curves = cs.kaplan_meier("Surv(days, death) ~ 1").fit(cohort)
    (line,) = see.curves(curves.plot().styled(cs.Style(suppress_below=5)).axes[0])
    x, y = see.xy(line)
    assert len(x) > 5
    same(y[1:], curves.tidy().set_index("time")["survival"][x[1:]])
