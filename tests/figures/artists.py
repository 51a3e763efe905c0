"""Read a figure as its reader would: what stands where, on which axis, beside which label."""

import re

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.patches import Patch

INTERVAL = ["estimate", "conf_low", "conf_high"]


def same(drawn, expected, tolerance=1e-6):
    drawn, expected = np.asarray(drawn, float), np.asarray(expected, float)
    assert drawn.size, "nothing is drawn"
    np.testing.assert_allclose(drawn, expected, tolerance, 1e-9, strict=bool(expected.ndim))


def words(text):
    return " ".join(text.get_text().split())


def numbers_in(text):
    found = re.findall(r"([-+]?\d[\d,]*\.?\d*)(%?)", text.replace("−", "-"))
    return [float(digits.replace(",", "")) / (100 if share else 1) for digits, share in found]


def printed_as(text, expected):
    """The text's numbers are the expected ones, to the decimals that it shows."""
    forms = re.findall(r"\d[\d,]*\.?(\d*)(%?)", text)
    slack = [0.501 * 10.0 ** -(len(decimals) + 2 * len(share)) for decimals, share in forms]
    assert len(forms) == len(expected), (text, expected)
    assert (abs(np.subtract(numbers_in(text), expected)) <= slack).all(), (text, expected)


def prints_p(text, p_value):
    shown = re.search(r"P ?[=<] ?[\d.]+", text, re.IGNORECASE)[0]
    if "<" in shown:
        assert p_value < numbers_in(shown)[0]
    else:
        printed_as(shown, [p_value])


def measures(axis, label, values=(), scale="linear"):
    """The axis has this label, rises, shows the values, and has ticks that tell the truth."""
    assert label.lower() in words(axis.label).lower()
    assert axis.get_scale() == scale
    low, high = axis.get_view_interval()
    assert low < high
    assert not (np.less(values, low - 1e-9) | np.greater(values, high + 1e-9)).any()
    for place, text in ticks(axis).items():
        if low <= place <= high and text and "$" not in text:
            printed_as(text, [place])


def ticks(axis):
    return dict(zip(axis.get_ticklocs(), map(words, axis.get_ticklabels()), strict=False))


def label_at(axis, place):
    found = ticks(axis)
    nearest = min(found, key=lambda tick: abs(tick - place))
    assert abs(nearest - place) < 0.45
    assert min(axis.get_view_interval()) < place < max(axis.get_view_interval())
    return found[nearest]


def top_down(axes):
    found = ticks(axes.yaxis)
    return [found[place] for place in sorted(found, reverse=not axes.yaxis_inverted())]


def _lines(axes, transform):
    return [line for line in axes.lines if line.get_transform() is transform]


def curves(axes):
    return [line for line in _lines(axes, axes.transData) if line.get_linestyle() != "None"]


def dots(axes):
    return [line for line in _lines(axes, axes.transData) if line.get_linestyle() == "None"]


def horizontals(axes):
    return [line.get_ydata()[0] for line in _lines(axes, axes.get_yaxis_transform())]


def verticals(axes):
    return [line.get_xdata()[0] for line in _lines(axes, axes.get_xaxis_transform())]


def xy(line):
    return line.get_xydata().T


def strokes(axes):
    return [found for found in axes.collections if isinstance(found, LineCollection)]


def uprights(collection):
    """The x, bottom and top of each vertical stroke."""
    (x, bottom), (other, top) = np.transpose(collection.get_segments(), (1, 2, 0))
    same(x, other)
    return np.array([x, bottom, top])


def areas(axes):
    return [found for found in axes.collections if isinstance(found, PolyCollection)]


def band(area):
    """The x, and the lower and upper edge, of a smooth band."""
    corners = np.concatenate([path.vertices for path in area.get_paths()])
    places = np.unique(corners[:, 0])
    heights = [corners[corners[:, 0] == x, 1] for x in places]
    return np.array([places, [y.min() for y in heights], [y.max() for y in heights]])


def colour(artist):
    if isinstance(artist, Patch):
        return to_hex(artist.get_facecolor())
    if isinstance(artist, PolyCollection):
        return to_hex(artist.get_facecolor()[0])
    return to_hex(
        artist.get_color()[0] if isinstance(artist, LineCollection) else artist.get_color()
    )


def key(legend):
    """Each label's colour."""
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {words(text): colour(handle) for text, handle in pairs}


def coloured(artists, wanted):
    """The one artist of a colour."""
    (found,) = (artist for artist in artists if colour(artist) == wanted)
    return found


def bars(axes):
    """Each horizontal bar by the label beside it."""
    return {label_at(axes.yaxis, bar.get_center()[1]): bar for bar in axes.patches}


def ends(bar):
    return bar.get_x(), bar.get_x() + bar.get_width()


def boxes(axes):
    """By tick label: the lower whisker, the quartiles with the median, and the upper whisker."""
    found = {}
    for box in axes.patches:
        (left, first), (right, third) = box.get_path().get_extents().get_points()
        middle = (left + right) / 2
        own = [xy(line) for line in curves(axes) if abs(xy(line)[0].mean() - middle) < 1e-9]
        (median,) = (y[0] for x, y in own if np.ptp(x))
        reach = np.concatenate([y for _, y in own])
        found[label_at(axes.xaxis, middle)] = [reach.min(), first, median, third, reach.max()]
    return found


def box_of(values):
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
    near = values[values.between(2.5 * first - 1.5 * third, 2.5 * third - 1.5 * first)]
    return [near.min(), first, median, third, near.max()]


def violins(axes):
    """By tick label: the lowest and highest value."""
    extents = (area.get_paths()[0].get_extents() for area in areas(axes))
    return {label_at(axes.xaxis, e.intervalx.mean()): e.intervaly for e in extents}
