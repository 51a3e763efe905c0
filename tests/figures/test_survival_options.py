"""Survival plots as incidence, within limits, at chosen breaks, and with counts beneath."""

import numpy as np
import pandas as pd
import pytest

import covstats as cs

from . import artists as see
from .artists import same
from .test_survival_curves import check_steps

ALL = ["at_risk", "events", "censored"]
HEADINGS = ["Number at risk", "Cumulative events", "Cumulative censored"]
BY_SEX = cs.kaplan_meier("Surv(days, death) ~ sex")


def beneath(figure):
    """By heading and label, the text under each tick."""
    axes, below = figure.axes
    assert below.get_xlim() == axes.get_xlim()
    found = {}
    for place, label in see.ticks(below.yaxis).items():
        row = [text for text in below.texts if text.get_position()[1] == place]
        if not row:
            block = found[label] = {}
            continue
        same([text.get_position()[0] for text in row], axes.get_xticks())
        block[label] = [text.get_text() for text in row]
    return found


def counted(groups, times, event, censored):
    rules = "days >= {}", f"{event} and days <= {{}}", f"{censored} and days <= {{}}"
    return {
        heading: {
            name: [str(len(own.query(rule.format(t)))) for t in times] for name, own in groups
        }
        for heading, rule in zip(HEADINGS, rules, strict=True)
    }


def test_incidence_is_one_minus_survival(cohort):
    curves = BY_SEX.fit(cohort)
    numbers = curves.tidy().eval("risk = 1 - survival")
    numbers[["conf_low", "conf_high"]] = 1 - numbers[["conf_high", "conf_low"]].to_numpy()
    figure = curves.plot(incidence=True)
    check_steps(figure, numbers, "group", "risk", "Cumulative incidence of death")
    assert "one minus Kaplan-Meier" in figure.caption


@pytest.mark.parametrize("weights", [None, "1 + diabetes"])
def test_counts_beneath_are_of_patients(cohort, frame, weights):
    curves = cs.kaplan_meier("Surv(days, death) ~ sex", weights=weights).fit(cohort)
    figure = curves.plot(xlim=(0, 30), breaks=7, beneath=ALL)
    groups = frame.groupby("sex", observed=True)
    assert beneath(figure) == counted(groups, [0, 7, 14, 21, 28], "death == 1", "death == 0")


def test_counts_beneath_know_episodes_and_frequencies(frame):
    rows, options = frame[["days", "death", "sex"]], {"breaks": [5, 10, 20], "beneath": ALL}
    expected = beneath(BY_SEX.fit(rows).plot(**options))
    table = rows.value_counts().reset_index()
    counts = cs.kaplan_meier("Surv(days, death) ~ sex", frequencies="count").fit(table)
    assert beneath(counts.plot(**options)) == expected
    rows = rows.assign(id=np.arange(len(rows)), half=rows["days"] / 2)
    halves = rows.assign(start=0, days=rows["half"], death=0), rows.assign(start=rows["half"])
    cut = cs.kaplan_meier("Surv(start, days, death) ~ sex").fit(
        cs.Cohort(pd.concat(halves), id="id")
    )
    assert beneath(cut.plot(**options)) == expected


def test_competing_causes_count_their_own_events(cohort, frame):
    options = {"breaks": [0, 10, 25], "beneath": ALL, "ylim": (0, 0.8)}
    censored = "status == 'In hospital'"
    figure = (
        cs.competing_risks("Surv(days, status) ~ sex", censored="In hospital")
        .fit(cohort)
        .plot("Discharged", **options)
    )
    groups = frame.groupby("sex", observed=True)
    assert beneath(figure) == counted(groups, [0, 10, 25], "status == 'Discharged'", censored)
    same(figure.axes[0].get_ylim(), [0, 0.816])

    together = cs.competing_risks("Surv(days, status) ~ 1", censored="In hospital").fit(cohort)
    expected = counted([("All", frame)], [0, 10, 25], "death == 1", censored)
    causes = [(cause, frame[frame["status"] == cause]) for cause in together.causes]
    expected[HEADINGS[1]] = counted(causes, [0, 10, 25], "days >= 0", censored)[HEADINGS[1]]
    assert beneath(together.plot(**options)) == expected


@pytest.mark.parametrize("style", ["lancet", cs.Style(suppress_below=5)])
def test_curves_stop_at_the_limit_in_any_style(cohort, style):
    curves = cs.kaplan_meier("Surv(days, death) ~ 1").fit(cohort)
    (axes,) = curves.plot(xlim=(5, 20.5), ylim=(0.5, 1), beneath=[]).styled(style).axes
    x, y = see.xy(*see.curves(axes))
    assert x[-1] == 20.5
    same(y[:-1], curves.tidy(x[:-1])["survival"])
    same([axes.get_xlim(), axes.get_ylim()], [(4.845, 20.81), (0.5, 1.01)])
    assert all(5 <= time <= 20.5 for time in [*axes.get_xticks(), *see.xy(*see.dots(axes))[0]])


def test_limits_leave_the_test_alone_and_say_so(cohort):
    curves = BY_SEX.fit(cohort)
    figure = curves.plot(xlim=(0, 5))
    see.prints_p(figure.axes[0].get_title("right"), curves.logrank().tidy()["p_value"][0])
    assert "The test uses all of follow-up." in figure.notes


def test_breaks_at_fractions_count_those_who_leave_there():
    frame = pd.DataFrame({"years": [0.1, 0.2, 0.3, 0.4], "death": 1})
    figure = cs.kaplan_meier("Surv(years, death) ~ 1").fit(frame).plot(breaks=0.1, beneath=ALL)
    assert [block["All"] for block in beneath(figure).values()] == [
        [*"44321"],
        [*"01234"],
        [*"00000"],
    ]


def test_many_events_of_one_patient_stay_hidden():
    stops = np.arange(1, 9)
    theirs = pd.DataFrame({"id": 0, "start": stops - 1, "stop": stops, "event": 1})
    others = pd.DataFrame({"id": np.arange(1, 24), "start": 0, "stop": 20, "event": 1})
    cohort = cs.Cohort(pd.concat([theirs, others]), id="id")
    figure = (
        cs.kaplan_meier("Surv(start, stop, event) ~ 1")
        .fit(cohort)
        .plot(breaks=10, beneath="events")
    )
    assert beneath(figure) == {HEADINGS[1]: {"All": ["0", "8", "31"]}}
    hidden = figure.styled(cs.Style(suppress_below=5))
    assert beneath(hidden) == {HEADINGS[1]: {"All": ["<5", "<5", "30"]}}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("xlim", [30, (30, 0), (-1, 5), (0, np.inf), ("a", "b"), (0, None), (0, (1, 2))]),
        ("ylim", [(0, 40), (0.5, 0.5)]),
        ("breaks", [0, -7, 1e-9, [], "7", [1, np.nan], range(99)]),
        ("beneath", ["risk", ["events", 3], True]),
    ],
)
def test_bad_options_are_named(cohort, name, values):
    curves = BY_SEX.fit(cohort)
    for value in values:
        with pytest.raises(cs.OptionError, match=name):
            curves.plot(**{name: value})
