import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import covstats as cs
from covstats import Style
from covstats.render import REFERENCE, Column, Count, Estimate, Events, Number, PValue, Row, Table
from covstats.render.figure import new_figure
from covstats.render.step_plot import StepCurve, curve_plot

HIDING = Style(suppress_below=5)


def table(rows, style=HIDING):
    return Table("Title", [Column(str(i)) for i in range(len(rows[-1].cells))], rows, style=style)


@pytest.mark.parametrize("levels", [2, 3])
def test_no_small_count_follows_from_the_total_and_percentages(levels):
    """Every published table is also what some other value of the small count would give."""
    candidates = {}
    for counts in itertools.product(range(15), repeat=levels):
        cells = [Count(count, of=sum(counts)) for count in counts] + [Count(sum(counts))]
        published = tuple(cell.text(HIDING) for cell in cells)
        candidates.setdefault(published, set()).add(counts[0])
    hidden = [found for published, found in candidates.items() if published[0] == "<5"]
    assert hidden
    assert min(map(len, hidden)) > 1


def test_statistics_that_rest_on_a_small_count_are_withheld():
    ratio = [Estimate(2, 1, 4), PValue(0.04)]
    rows = [
        Row(["Few events", Events(3, 80), *ratio]),
        Row(["Few survivors", Events(78, 80), *ratio]),
        Row(["Stage"], heading=True),
        Row(["A", Events(2, 50), REFERENCE], indent=1),
        Row(["B", Events(22, 53), *ratio], indent=1),
        Row(["Enough", Events(22, 53), *ratio]),
    ]
    assert [line[1:3] for line in table(rows).texts()] == [
        ["<5/80", "Withheld"],
        ["75/80", "Withheld"],
        ["", ""],
        ["<5/50", REFERENCE],
        ["20/50", "Withheld"],
        ["20/50", "2.00 (1.00 to 4.00)"],
    ]


@pytest.mark.parametrize(
    ("text", "published"),
    [
        ("Died (n = 1,233)", "Died (n = 1,230)"),
        ("3 of 122 patients (2.5%) left.", "<5 of 120 patients left."),
        ("Missing values left out 1 row.", "Missing values left out <5 row."),
        ("Stage 3 patients with COVID-19, aged 18, in 2 folds, seed 1.", None),
    ],
)
def test_counts_in_prose(text, published):
    assert HIDING.prose(text) == (published or text)
    assert Style().prose(text) == text


@pytest.mark.parametrize("style", [Style(), Style.journal("lancet")])
def test_counts_that_are_already_rounded_stay_as_they_are(style):
    once = style.hiding(7).prose("n = 12,345, of whom 12,001 patients lived and 3 patients died")
    assert style.hiding(7).prose(once) == once


def test_a_small_level_cannot_be_found_from_the_rates_of_the_others():
    rows = [
        Row(["Age"], heading=True),
        Row(["Young", Count(31), Number(3044), Estimate(10.18, 6.92, 14.46)], indent=1),
        Row(["Old", Count(1), Number(21), Estimate(47.6, 1.2, 265)], indent=1),
    ]
    assert table(rows).texts()[1] == ["Young", "30", "Withheld", "Withheld"]


def test_a_small_group_loses_its_statistics_but_few_missing_values_cost_nothing():
    columns = [*map(Column, ["Variable", "Missing", "Died (n = 2)", "Lived (n = 98)"])]
    rows = [Row(["Age", Count(1), Number(71), Number(60)])]
    assert Table("", columns, rows, style=HIDING).texts() == [["Age", "<5", "Withheld", "60.00"]]


def test_measures_beneath_few_events_or_built_on_a_small_cell_are_withheld():
    rows = [
        Row(["Events/n", Events(3, 90), Events(42, 90)]),
        Row(["AUC", Number(0.8), Number(0.7)]),
        Row(["Sensitivity", Number(1, percent=True), Number(40 / 42, percent=True, fewest=2)]),
    ]
    assert [line[1:] for line in table(rows).texts()] == [
        ["<5/90", "40/90"],
        ["Withheld", "0.70"],
        ["Withheld", "Withheld"],
    ]


def test_a_new_look_keeps_counts_hidden():
    assert table([Row(["Rare", Count(3)])]).styled("lancet").texts() == [["Rare", "<5"]]


def test_a_curve_does_not_show_single_events():
    time = np.arange(13.0)
    curve = StepCurve("All", time, 1 - time / 103, censored_times=np.array([2.5]))
    figure = curve_plot(
        [curve], caption="", x_label="", y_label="", at_risk=lambda t: np.array([103 - t])
    ).styled(HIDING)
    steps, marks = figure.axes[0].lines
    assert np.unique(steps.get_xdata()).tolist() == [0, 5, 10]
    assert len(marks.get_xdata()) == 0
    assert {text.get_text() for text in figure.styled("jama").axes[1].texts} == {"100", "95", "90"}


def test_counts_in_any_figure_are_hidden_in_a_copy():
    figure = new_figure("Ages of 123 patients")
    axes = figure.subplots()
    axes.bar(["Died\n(n = 3)", "Lived\n(n = 121)"], [70, 60])
    hidden = figure.styled(HIDING)
    hidden.to_bytes(dpi=30)
    texts = {text.get_text() for text in hidden.findobj(Text)}
    assert {"Died\n(n <5)", "Lived\n(n = 120)"} <= texts
    assert hidden.caption == "Ages of 120 patients"
    assert axes.get_xticklabels()[0].get_text() == "Died\n(n = 3)"


def test_descriptions_withhold_what_rests_on_a_small_cell():
    group = np.repeat([0, 1], 50)
    data = pd.DataFrame({"y": group, "x": np.arange(100) % 2})
    data["nearly_all"] = (np.arange(100) % 50 > 0) & (np.arange(100) != 51)
    data["stage"] = np.where(np.arange(100) % 40 == 0, "Rare", "Common")
    data["seldom"] = np.where(np.arange(100) <= 50, np.arange(100.0), np.nan)

    def lines(result):
        return {line[0].split(",")[0]: line for line in result.table().styled(HIDING).texts()}

    baseline = lines(cs.table_one("y ~ .", data))
    assert [baseline[name][-1] for name in ("nearly_all", "stage", "seldom")] == ["Withheld"] * 3
    assert baseline["seldom"][2:4] == ["24 (12 to 37)", "Withheld"]
    assert baseline["x"][-1] == ">0.999"
    screened = lines(cs.screen("y ~ .", data))
    assert screened["nearly_all"][-3:] == ["Withheld"] * 3
    assert "Withheld" not in screened["x"]
    assert lines(cs.two_by_two("nearly_all ~ y", data))["Crude"][-4:] == ["Withheld"] * 4


def test_weighted_percentages_are_not_distorted_by_rounding():
    data = pd.DataFrame({"sex": ["F"] * 9 + ["M"] * 8, "w": [3] * 9 + [1] * 8})
    data["rare"] = data.index < 15
    lines = cs.table_one("sex + rare", data, weights="w").table().styled(HIDING).texts()
    assert [line[1] for line in lines] == ["", "5 (77.1%)", "5 (22.9%)", "15"]
