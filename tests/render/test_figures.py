import itertools
import math

import matplotlib
import numpy as np
import pytest

from covstats import CovstatsWarning, FileError
from covstats.render import REFERENCE, Column, Estimate, Row, Table
from covstats.render.figure import new_figure, series_style
from covstats.render.forest import forest_plot
from covstats.render.step_plot import StepCurve, curve_plot


def forest(rows, columns=("Variable", "OR")):
    return forest_plot(Table("Odds", [*map(Column, columns)], rows), axis_label="Odds ratio")


def markers(figure, shape):
    lines = [line for line in figure.axes[1].lines if line.get_marker() == shape]
    return [x for line in lines for x in line.get_xdata()]


def test_labels_stay_text_and_settings_stay_the_users():
    before = dict(matplotlib.rcParams)
    figure = new_figure("Caption")
    axes = figure.subplots()
    axes.plot([1, 100], label="_first")
    axes.plot([1, 10])
    axes.set(yscale="log", xlabel=r"$\broken^$ Женщины")
    axes.legend()
    svg = figure.to_bytes("svg").decode()
    assert all(f">{text}<" in svg for text in ("_first", r"$\broken^$ Женщины", "100"))
    assert "_child" not in svg
    assert "mathdefault" not in svg
    assert dict(matplotlib.rcParams) == before


def test_a_letter_that_no_font_has_gives_one_warning_of_ours():
    figure = new_figure("Caption")
    figure.subplots().set_title("\U00013000\U00013001")  # hieroglyphs
    with pytest.warns(CovstatsWarning, match="No installed font") as caught:
        figure.to_bytes(dpi=30)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("suffix", "start"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_saving(suffix, start, tmp_path):
    figure = forest([Row(["Age", Estimate(2, 1, 4)])])
    content = figure.save(tmp_path / f"figure.{suffix}", dpi=40).read_bytes()
    assert content.startswith(start)
    assert figure.to_bytes(suffix.lower(), dpi=40) == content
    with pytest.raises(FileError, match=r"\.png"):
        figure.save(tmp_path / "figure.jpg")


def test_many_groups_look_different():
    assert len({tuple(series_style(index).values()) for index in range(28)}) == 28


def test_forest_draws_each_row_on_a_log_axis():
    figure = forest(
        [
            Row(["Yes", Estimate(2, 1.5, 3)]),
            Row(["Yes", Estimate(0.5, 1e-9, 1e9)]),
            Row(["Unknown", Estimate(math.nan, math.nan, math.nan)]),
            Row(["No", REFERENCE]),
        ]
    )
    axes = figure.axes[1]
    assert axes.get_xscale() == "log"
    assert list(axes.lines[0].get_xdata()) == [1, 1]
    assert markers(figure, "s") == [2, 0.5, 1]
    assert (*markers(figure, "<"), *markers(figure, ">")) == axes.get_xlim()
    assert axes.get_xlim()[1] < 100


@pytest.mark.parametrize("rows", [[], [Row(["Age", "Not estimable"])]])
def test_forest_with_nothing_to_draw(rows):
    assert forest(rows).to_bytes(dpi=30)


def test_a_long_forest_continues_on_one_axis_and_no_text_collides():
    label = "C-reactive protein, highest value in the first 48 hours of the stay"
    rows = [Row([label, Estimate(i, i / 2, 2 * i), Estimate(1, 0.5, 2)]) for i in range(1, 61)]
    pages = forest(rows, ("Variable", "Crude", "Adjusted")).pages()
    assert len(pages) > 1
    assert [x for page in pages for x in markers(page, "s")] == list(range(1, 61))
    assert len({page.axes[1].get_xlim() for page in pages}) == 1
    page = pages[0]
    assert [text.get_text() for text in page.legends[0].get_texts()] == ["Crude", "Adjusted"]
    page.draw_without_rendering()
    texts = [*page.axes[0].texts, *page.axes[1].get_xticklabels()]
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(page.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_curves_of_many_patients_are_thinned_and_counted_under_the_ticks():
    time = np.linspace(0, 60, 400_001)
    value = np.exp(-time / 50)
    figure = curve_plot(
        [StepCurve("All", time, value, 0.9 * value, value, time)],
        caption="Survival",
        x_label="Days",
        y_label="Survival",
        beneath={"Number at risk": lambda ticks: np.array([6000 - 100 * ticks])},
    )
    plot, table = figure.axes
    steps, marks = plot.lines
    assert len(steps.get_xdata()) < 2100
    assert len(marks.get_xdata()) < 130
    np.testing.assert_allclose(steps.get_ydata(), np.exp(-steps.get_xdata() / 50))
    figure.draw_without_rendering()
    assert plot.get_position().intervalx == pytest.approx(table.get_position().intervalx)
    assert plot.get_xlim() == table.get_xlim()
    assert [(text.get_position()[0], text.get_text()) for text in table.texts] == [
        (tick, f"{6000 - 100 * tick:,.0f}") for tick in plot.get_xticks()
    ]


def test_competing_causes_share_one_row_of_numbers_at_risk():
    curves = [StepCurve(cause, np.arange(3.0), np.arange(3) / 9) for cause in ("Died", "Went home")]
    figure = curve_plot(
        curves, caption="", x_label="", y_label="", beneath={"Number at risk": lambda t: 9 - t}
    )
    assert [x.get_text() for x in figure.axes[1].get_yticklabels()] == ["Number at risk", "All"]
