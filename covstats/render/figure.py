"""The matplotlib figure that every plot is drawn on, in the house style and without pyplot."""

from __future__ import annotations

import base64
import copy
import functools
import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib.axes
import matplotlib.figure
from matplotlib import font_manager, rcsetup, ticker
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from wcwidth import wcswidth

from covstats import atomic
from covstats.errors import FileError, examples, warn
from covstats.quiet import diverted, silenced
from covstats.render.style import Style, printable, under_quarto
from covstats.render.withholding import TOO_FEW

# Okabe and Ito's palette, which stays distinct with colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6B6B6B"
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "soD^vP"

# The first installed font that has a letter draws it. DejaVu comes with matplotlib.
_FONTS = (
    ("Arial", "Liberation Sans"),
    ("DejaVu Sans",),
    ("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "Hiragino Sans GB"),
    ("Arial Unicode MS", "Malgun Gothic"),
    ("Noto Sans Devanagari", "Nirmala UI"),
    ("Noto Sans Thai", "Leelawadee UI"),
)
# Without dates, saving the same figure twice gives the same file.
_METADATA: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_UNNAMED = re.compile(r"_(no_?legend_?|(child|container|line|collection)\d+)?")
_INVISIBLE = "\N{ZERO WIDTH SPACE}"

Arguments = ParamSpec("Arguments")


@functools.cache
def _settings() -> dict[Any, Any]:
    installed = set(font_manager.fontManager.get_font_names())
    choices = ([name for name in names if name in installed] for names in _FONTS)
    return {
        "font.family": [names[0] for names in choices if names],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.prop_cycle": rcsetup.cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.7,
        "axes.titlesize": 9.5,
        "axes.titleweight": "bold",
        "axes.formatter.useoffset": False,
        "axes.formatter.limits": (-6, 9),
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "xtick.labelsize": 8.5,
        "ytick.labelsize": 8.5,
        "svg.fonttype": "none",
        "svg.hashsalt": "covstats",
        "pdf.fonttype": 42,
    }


def _in_house_style(method: Callable[..., Any]) -> Any:
    """Artists read matplotlib's settings as they are made, so lend ours for that long."""

    @functools.wraps(method)
    def styled(*args: Any, **options: Any) -> Any:
        with matplotlib.rc_context(_settings()):
            return method(*args, **options)

    return styled


def _keeping_underscores(make_legend: Callable[..., Legend]) -> Any:
    """matplotlib leaves a label that starts with `_` out of a legend; a user's level must stay."""

    @functools.wraps(make_legend)
    def legend(owner: Any, *args: Any, **options: Any) -> Legend:
        for axes in owner.axes if isinstance(owner, Figure) else [owner]:
            for artist in [*axes.get_children(), *axes.containers]:
                label = artist.get_label()
                if isinstance(label, str) and label[:1] == "_" and not _UNNAMED.fullmatch(label):
                    artist.set_label(_INVISIBLE + label)
        built = make_legend(owner, *args, **options)
        for text in built.get_texts():
            text.set_text(text.get_text().removeprefix(_INVISIBLE))
        return built

    return _in_house_style(legend)


class Axes(matplotlib.axes.Axes):
    """Axes whose titles, annotations and legends take the house style."""

    clear = _in_house_style(matplotlib.axes.Axes.clear)
    text = _in_house_style(matplotlib.axes.Axes.text)
    annotate = _in_house_style(matplotlib.axes.Axes.annotate)
    set_title = _in_house_style(matplotlib.axes.Axes.set_title)
    legend = _keeping_underscores(matplotlib.axes.Axes.legend)


class Figure(matplotlib.figure.Figure):
    """A figure with the caption and notes that a report prints beneath it.

    >>> figure = fit.forest()
    """

    caption: str = ""
    notes: Sequence[str] = ()
    redraw: Callable[[Style], Figure] | None = None  # set by figures that print numbers
    split: Callable[[], list[Figure]] | None = None  # set by figures too tall for one page
    prints_table: bool = False  # it holds all that the table which it was drawn from does
    fewest: float = math.inf  # the smallest count that it rests on: 1 with a mark for each patient
    _suppressed_below = 0
    _unstyled: Mapping[str, str] = {}  # by a caption or note as it reads, the one with its counts

    text = _in_house_style(matplotlib.figure.Figure.text)
    colorbar = _in_house_style(matplotlib.figure.Figure.colorbar)
    supxlabel = _in_house_style(matplotlib.figure.Figure.supxlabel)
    supylabel = _in_house_style(matplotlib.figure.Figure.supylabel)
    legend = _keeping_underscores(matplotlib.figure.Figure.legend)

    def styled(self, style: Style | str) -> Figure:
        """The figure with its printed numbers in another style.

        Args:
            style: a `Style`, "lancet", "jama" or "nejm".

        >>> figure.styled("lancet")
        """
        chosen = Style.of(style).hiding(self._suppressed_below)
        if chosen.hides(self.fewest):
            figure = _withheld()
        elif self.redraw:
            figure = self.redraw(chosen)
            figure.redraw = self.redraw
        else:
            figure = _copy(self)
        texts = [self._unstyled.get(text, text) for text in (self.caption, *figure.notes)]
        figure._unstyled = {chosen.prose(text): text for text in texts}
        figure.caption, *notes = map(chosen.prose, texts)
        figure.notes, figure._suppressed_below = [*filter(None, notes)], chosen.suppress_below
        return figure.resting_on(self.fewest)

    def resting_on(self, fewest: float) -> Figure:
        """Say that all of the figure rests on at most so many patients or events."""
        self.fewest = min(self.fewest, fewest)
        return self

    def pages(self) -> list[Figure]:
        """The figure in parts that stay legible on a printed page. Most need only one."""
        pages = self.split() if self.split else [self]
        for page in pages:
            page.caption, page.notes = self.caption, self.notes
        return pages

    def save(self, path: str | Path, dpi: int = 300) -> Path:
        """Write the figure, and return its path.

        Args:
            path: a .png, .svg or .pdf file.
            dpi: a PNG's dots per inch.

        >>> figure.save("odds.svg")
        """
        atomic.check(path)
        kind = Path(path).suffix.lower()[1:]
        if kind not in _METADATA:
            raise FileError(f"Cannot save a figure as {str(path)!r}. Use .png, .svg or .pdf.")
        return atomic.write(path, self.to_bytes(kind, dpi))

    def to_bytes(self, kind: str = "png", dpi: int = 200) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format=kind, dpi=dpi, metadata=_METADATA[kind])
        return content.getvalue()

    @_in_house_style
    def add_subplot(self, *args: Any, **options: Any) -> Any:
        if not {"projection", "polar", "axes_class"} & options.keys():
            options["axes_class"] = Axes
        return super().add_subplot(*args, **options)

    @_in_house_style
    def savefig(self, *args: Any, **options: Any) -> None:
        with _in_our_words():
            super().savefig(*args, **options)

    @_in_house_style
    def draw(self, renderer: Any) -> None:
        # matplotlib makes text in many ways, so all of it is put right here.
        for axis in self.findobj(matplotlib.axis.Axis):
            if isinstance(axis.get_major_formatter(), ticker.LogFormatterMathtext):
                axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            if isinstance(axis.get_minor_formatter(), ticker.LogFormatterMathtext):
                axis.set_minor_formatter(_MinorLogLabels())
        for text in self.findobj(Text):
            text.set_parse_math(False)
            text.set_fontfamily(_settings()["font.family"])
        with _in_our_words():
            super().draw(renderer)

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        scale = 96 * min(1, 6 / self.get_figwidth()) if under_quarto() else 96  # to fit Word's page
        width, height = (round(scale * inches) for inches in self.get_size_inches())
        image = base64.b64encode(self.to_bytes()).decode()
        return (
            {"image/png": image, "text/plain": f"<Figure: {self.caption}>"},
            {"image/png": {"width": width, "height": height}},
        )


class _MinorLogLabels(ticker.LogFormatter):
    """Plain numbers at the minor ticks that matplotlib would label on a short log axis."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _copy(original: Figure) -> Figure:
    # A categorical axis's units hold an itertools.count, which Python 3.12 and later will not copy.
    shared = {id(axis.units): axis.units for axis in original.findobj(matplotlib.axis.Axis)}
    return copy.deepcopy(original, shared)


def _withheld() -> Figure:
    figure = new_figure("", height=0.6)
    blank_page(figure).text(0.5, 0.5, f"Figure withheld: {TOO_FEW}", ha="center", va="center")
    return figure


@contextmanager
def _in_our_words() -> Iterator[None]:
    """Gather matplotlib's warnings, one for each letter and pass, into one of ours."""
    caught: list[Warning] = []
    with diverted(caught.append):
        yield
    messages = dict.fromkeys(str(warning) for warning in caught if isinstance(warning, UserWarning))
    letters = [chr(int(found[1])) for m in messages if (found := re.match(r"Glyph (\d+)", m))]
    if letters:
        warn(
            f"No installed font has {examples(letters)}, so the figure shows boxes for them. "
            "Install the Noto Sans font for that script, or change the labels with .label()."
        )
    for message in messages:
        if not message.startswith(("Glyph", "Matplotlib currently does not support")):
            warn(message)


def new_figure(
    caption: str, width: float = 6.5, height: float = 4.0, notes: Sequence[str] = ()
) -> Figure:
    """An empty figure, sized in inches. Add axes with `.subplots()`."""
    figure = Figure(figsize=(width, height), layout="constrained", facecolor="white")
    figure.caption, figure.notes = caption, notes
    return figure


def restylable(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """For a plot with the keyword `style`: its figure's `styled` draws it again in another."""

    @functools.wraps(draw)
    def drawn(*args: Any, **options: Any) -> Figure:
        figure = draw(*args, **options)
        figure.redraw = lambda style: drawn(*args, **{**options, "style": style})
        return figure

    return drawn


def in_style(draw: Callable[[Style], Figure], style: Style | None) -> Figure:
    """The figure that `draw` makes, which `styled` has it make again."""
    figure = draw(Style())
    figure.redraw = draw
    return figure if style is None else figure.styled(style)


def panel_grid(panels: int) -> tuple[int, int]:
    """The rows and columns for so many small panels."""
    across = 2 if panels == 4 else min(panels, 3)
    return math.ceil(panels / across), across


def blank_page(figure: Figure) -> Axes:
    """Bare axes over the whole figure, for a drawing that is laid out by hand."""
    figure.set_layout_engine("none")
    page = figure.add_subplot(position=(0, 0, 1, 1), xticks=[], yticks=[])
    page.set_axis_off()
    return page


def series_style(index: int, marker: bool = False) -> dict[str, Any]:
    """A line's colour and dashes, and marker if asked: distinct for 28 groups."""
    lap, colour = divmod(index, len(PALETTE))
    look = {"color": PALETTE[colour], "linestyle": _DASHES[lap % len(_DASHES)]}
    return look | {"marker": _MARKERS[index % len(_MARKERS)]} if marker else look


def wrap(label: object, width: int = 30) -> str:
    """A label on lines of about `width` letters, of which Chinese and the like count double."""
    text = " ".join(printable(label).split())
    return textwrap.fill(text, max(1, width * len(text) // max(1, wcswidth(text))))


def text_width(text: str, size: float = 9, bold: bool = False) -> float:
    """The inches that the longest line of a text takes."""
    font = font_manager.FontProperties(
        family=_settings()["font.family"], size=size, weight="bold" if bold else "normal"
    )
    with silenced():  # drawing the text will name missing letters
        measure = text_to_path.get_text_width_height_descent
        return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72
