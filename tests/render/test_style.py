import math

import pytest

from covstats import OptionError, Style
from covstats.render import Count, Estimate, Number, PValue

RATIO = Estimate(1.3214, 1.2301, 1.4187)


@pytest.mark.parametrize(
    ("name", "cell", "inline", "p_values", "counts"),
    [
        (
            None,
            "1.32 (1.23 to 1.42)",
            "OR 1.32 (95% CI 1.23 to 1.42)",
            "0.432 0.047 0.004 <0.001 >0.999",
            ["1,234", "12,345"],
        ),
        (
            "lancet",
            "1·32 (1·23–1·42)",
            "OR 1·32 (95% CI 1·23–1·42)",
            "0·43 0·047 0·0042 0·0003 >0·99",
            ["1234", "12\u202f345"],
        ),
        (
            "JAMA",
            "1.32 (1.23-1.42)",
            "OR, 1.32 (95% CI, 1.23-1.42)",
            ".43 .047 .004 <.001 >.99",
            ["1234", "12\u202f345"],
        ),
        (
            "nejm",
            "1.32 (1.23 to 1.42)",
            "OR, 1.32 (95% CI, 1.23 to 1.42)",
            "0.43 0.047 0.004 <0.001 >0.99",
            ["1234", "12,345"],
        ),
    ],
)
def test_journals(name, cell, inline, p_values, counts):
    style = Style.of(name)
    assert RATIO.text(style) == cell
    assert style.inline("OR", RATIO) == inline
    assert " ".join(PValue(p).text(style) for p in (0.432, 0.047, 0.0042, 0.0003, 1)) == p_values
    assert [style.count(n) for n in (1234, 12345)] == counts


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (Estimate(1.0031, 1.0022, 1.0040), "1.003 (1.002 to 1.004)"),
        (Estimate(0.0031, 0.00002, 0.5), "0.0031 (2.0×10⁻⁵ to 0.50)"),
        (Estimate(21.926, 2.1125, 3011.9), "21.93 (2.11 to 3,012)"),
        (Estimate(3e7, 0, math.inf), "3.0×10⁷ (0.00 to ∞)"),
        (Estimate(5, 4, math.nan, 1, missing="not reached"), "5.0 (4.0 to not reached)"),
        (Estimate(math.nan, math.nan, math.nan), "–"),
        (Estimate(0.573, 0.464, 0.677, percent=True), "57.3% (46.4% to 67.7%)"),
        (Number(-0.001), "0.00"),
        (Number(math.nan, percent=True), "–"),
        (PValue(math.nan), "–"),
        (Count(3, of=800_000), "3 (<0.1%)"),
        (Count(0, of=0), "0"),
    ],
)
def test_extreme_numbers_stay_readable(cell, text):
    assert cell.text(Style()) == text


def test_a_dash_never_stands_beside_a_minus():
    assert Estimate(-0.5, -1, 0.25).text(Style.journal("jama")) == "−0.50 (−1.00 to 0.25)"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Style.of("bmj"),
        lambda: Style(decimals=-1),
        lambda: Style(suppress_below=True),
        lambda: Style(suppress_below=1),
        lambda: Style().inline("OR", RATIO, 95),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(OptionError):
        make()


def test_the_lancet_writes_p_in_lower_case_to_two_figures():
    written = map(Style.journal("lancet").p_text, [0.0996, 0.00996, 0.18, 1e-5])
    assert [*written] == ["p=0·10", "p=0·010", "p=0·18", "p<0·0001"]
