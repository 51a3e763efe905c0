import itertools

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats import Style
from covstats.prose import Passage, Text, counted, listing, phrase
from covstats.render import REFERENCE, Column, Count, Estimate, Events, Number, PValue, Row, Table
from covstats.render.figure import new_figure
from covstats.render.step_plot import StepCurve, curve_plot
from covstats.render.withholding import complemented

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


def test_a_new_look_keeps_counts_hidden():
    assert table([Row(["Rare", Count(3)])]).styled("lancet").texts() == [["Rare", "<5"]]


def test_a_curve_does_not_show_single_events():
    time = np.arange(13.0)
    curve = StepCurve("All", time, 1 - time / 103, censored_times=np.array([2.5]))
    figure = curve_plot(
        [curve],
        caption="",
        x_label="",
        y_label="",
        beneath={"Number at risk": lambda t: np.array([103 - t])},
    ).styled(HIDING)
    steps, marks = figure.axes[0].lines
    assert np.unique(steps.get_xdata()).tolist() == [0, 5, 10]
    assert len(marks.get_xdata()) == 0
    assert {text.get_text() for text in figure.styled("jama").axes[1].texts} == {"100", "95", "90"}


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


def test_statistics_are_withheld_by_the_counts_that_they_state():
    rows = [
        Row(["Few events", Events(3, 80), Estimate(2, 1, 4, fewest=3), PValue(0.04, 3)]),
        Row(["One patient's rows", Events(6, 10, patients=1), Number(2, fewest=1), REFERENCE]),
        Row(["Few missing", Count(1), Number(2, fewest=5), Estimate(2, 1, 4, extremes=True)]),
    ]
    assert [line[1:] for line in table(rows).texts()] == [
        ["<5/80", "Withheld", "Withheld"],
        ["<5/<5", "Withheld", REFERENCE],
        ["<5", "2.00", "2.00"],
    ]
    assert table(rows).resting_on(4).texts()[2][1:] == ["<5", "Withheld", "Withheld"]


@pytest.mark.parametrize(
    ("text", "plain", "published"),
    [
        (phrase("{} (n = {})", "2 cases", 1233), "2 cases (n = 1,233)", "2 cases (n = 1,230)"),
        ("Left: " + listing([counted(1, "row"), "x"]), "Left: 1 row and x", "Left: <5 rows and x"),
        (Text("Age ", Passage("61", 1), ", n = ", 1), "Age 61, n = 1", "Age withheld, n <5"),
        ("3 of 122 patients (n = 2)", "3 of 122 patients (n = 2)", "3 of 122 patients (n = 2)"),
    ],
)
def test_counts_in_prose(text, plain, published):
    assert text == Style().prose(text) == plain
    assert HIDING.prose(text) == published


def test_withheld_groups_are_never_few_together():
    for counts in itertools.product(range(1, 8), repeat=3):
        withheld = np.array(counts)[complemented(counts) < 5]
        assert (min(counts) < 5) == bool(len(withheld))
        assert len(withheld) in (0, 3) or (len(withheld) == 2 and withheld.sum() >= 5)


def test_a_figure_keeps_its_counts_through_any_number_of_styles():
    figure = new_figure("Ages of " + counted(12_347, "patient"), notes=[phrase("n = {}", 3)])
    figure.subplots().bar(["2 patients", "n = 3"], [70, 60])
    hidden = figure.styled("lancet").styled(HIDING)
    assert (hidden.caption, hidden.notes) == ("Ages of 12,345 patients", ["n <5"])
    assert [x.get_text() for x in hidden.axes[0].get_xticklabels()] == ["2 patients", "n = 3"]
    assert figure.caption == "Ages of 12,347 patients"
    assert not figure.resting_on(1).styled("jama").styled(HIDING).axes[0].patches
