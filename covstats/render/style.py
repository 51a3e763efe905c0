"""How numbers look: one style serves every table, figure and sentence of a report."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, replace
from typing import Any, Protocol

from covstats.errors import OptionError, check_choice, check_count, check_share
from covstats.prose import Passage, Text

_NARROW_SPACE = "\N{NARROW NO-BREAK SPACE}"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


class WithLimits(Protocol):
    """An `Estimate`, as a sentence needs it."""

    @property
    def missing(self) -> str: ...

    @property
    def fewest(self) -> float: ...

    def parts(self, style: Style) -> list[str]: ...


@dataclass(frozen=True)
class Style:
    """How numbers look. A style never changes a statistic.

    Args:
        decimals: those of an estimate.
        interval: what stands between limits. A dash gives way to " to " beside a negative one.
        decimal_mark, thousands: the marks within numbers.
        group_from: the smallest number that gets a thousands mark.
        p_decimals: those of large P values, and of the smallest shown.
        p_digits: the significant digits that a P value keeps between those two.
        p_leading_zero: whether to write 0.04, and not .04.
        sentence, p_sentence: the forms of an estimate and of a P value in running text. The first
            letter of the second also heads P values' columns.
        suppress_below: counts under this are hidden, and all others rounded down to a multiple of
            it, so that no hidden count follows from a total.
        missing, empty: what stands for a number that is not known, and in a cell that has nothing
            to hold.

    >>> fit.table().styled(cs.Style(decimals=1, suppress_below=5))
    """

    decimals: int = 2
    interval: str = " to "
    decimal_mark: str = "."
    thousands: str = ","
    group_from: int = 1000
    p_decimals: tuple[int, int] = (3, 3)
    p_digits: int = 1
    p_leading_zero: bool = True
    sentence: str = "{measure} {value} ({level}% CI {limits})"
    suppress_below: int = 0
    p_sentence: str = "P {relation} {value}"
    missing: str = "–"
    empty: str = ""

    def __post_init__(self) -> None:
        check_count("decimals", self.decimals, 0, 12)
        if not isinstance(self.p_decimals, tuple | list) or len(self.p_decimals) != 2:
            raise OptionError(
                f"p_decimals takes two numbers, as in (2, 3), not {self.p_decimals!r}."
            )
        check_count("p_digits", self.p_digits, 1, 12)
        check_count("suppress_below", self.suppress_below, 0, 1000)
        if self.suppress_below in (1, 2):
            raise OptionError("suppress_below must be 3 or more to hide anything. 5 is usual.")

    @classmethod
    def journal(cls, name: str, **changes: Any) -> Style:
        """A journal's conventions.

        Args:
            name: "lancet", "jama" or "nejm".
            changes: any parameters of `Style`.

        >>> cs.Style.journal("jama", decimals=3)
        """
        check_choice("style", name.lower() if isinstance(name, str) else name, _JOURNALS)
        return replace(_JOURNALS[name.lower()], **changes)

    @classmethod
    def of(cls, style: Style | str | None) -> Style:
        """What a `style=` option means: a style, a journal's name, or the default."""
        if style is None:
            return cls()
        return style if isinstance(style, Style) else cls.journal(style)

    def hiding(self, below: int) -> Style:
        """This style, hiding at least the counts under `below`. Restyling never shows more."""
        return replace(self, suppress_below=max(self.suppress_below, below))

    def number(self, value: float, decimals: int | None = None) -> str:
        if math.isnan(value):
            return self.missing
        decimals = self.decimals if decimals is None else decimals
        grouping = "," if abs(value) >= self.group_from else ""
        marks = {".": self.decimal_mark, ",": self.thousands, "-": "−"}
        text = f"{value:z{grouping}.{decimals}f}".replace("inf", "∞")
        return "".join(marks.get(character, character) for character in text)

    def readable(self, value: float, decimals: int | None = None) -> str:
        """A number of unknown size, never rounded to zero and never a long run of digits."""
        decimals = self.decimals if decimals is None else decimals
        size = abs(value)
        if size == 0 or not math.isfinite(size):
            return self.number(value, decimals)
        if not 1e-4 <= size < 1e6:
            digits, power = f"{value:.1e}".split("e")
            return f"{self.number(float(digits), 1)}×10{str(int(power)).translate(_SUPERSCRIPTS)}"
        if size < 10**-decimals:
            decimals = _decimals_for(size, digits=2)
        return self.number(value, 0 if size >= 1000 else decimals)

    def percent(self, value: float, decimals: int | None = None) -> str:
        if math.isnan(value):
            return self.missing
        return self.number(100 * value, 1 if decimals is None else decimals) + "%"

    def limits(self, low: str, high: str) -> str:
        plain = low[:1].isdigit() and high[:1].isdigit()
        dash = self.interval.strip() in ("-", "–")
        return f"{low}{' to ' if dash and not plain else self.interval}{high}"

    def p_value(self, p: float) -> str:
        if math.isnan(p):
            return self.missing
        fewest, most = self.p_decimals
        if p < 10**-most:
            text = "<" + self.number(10**-most, most)
        elif p > 1 - 10**-fewest:
            text = ">" + self.number(1 - 10**-fewest, fewest)
        else:
            rounded = float(f"{p:.{self.p_digits}g}")  # 0.0996 has the digits of 0.10
            decimals = min(max(fewest, _decimals_for(rounded, self.p_digits)), most)
            # Rounding should not carry a p-value up to 0.05.
            text = self.number(p, most if p < 0.05 <= round(p, decimals) else decimals)
        return text if self.p_leading_zero else text.replace("0", "", 1)

    def p_text(self, p: float) -> str:
        """A p-value in a sentence or figure: "P = 0.032" or "P < 0.001"."""
        text = self.p_value(p)
        relation, value = (text[0], text[1:]) if text[0] in "<>" else ("=", text)
        return self.p_sentence.format(relation=relation, value=value)

    def header(self, text: str) -> str:
        """A column's header, with the style's own letter in "P value" and "P for trend"."""
        return re.sub(r"^P(?= value| for )", self.p_sentence[0], self.prose(text))

    def tick(self, value: float, position: int | None = None) -> str:
        """A round number on an axis. This serves as a formatter for matplotlib."""
        return f"{value:zg}".replace(".", self.decimal_mark).replace("-", "−")

    def hides(self, count: float) -> bool:
        return bool(0 <= count < self.suppress_below)

    def rounded(self, count: float) -> float:
        """A count as it may be published."""
        return count - count % self.suppress_below if self.suppress_below else count

    def count(self, count: float, patients: float = math.inf) -> str:
        """A number of patients, or of the rows or weights of so many `patients`."""
        if self.hides(min(count, patients)):
            return f"<{self.suppress_below}"
        return self.number(self.rounded(count), 0)

    def suppression_note(self) -> str:
        k = self.suppress_below
        return (
            f"Counts from 0 to {k - 1} are shown as <{k}, and statistics that rest on them, or "
            "that would give them away, are withheld. "
            f"Other counts are rounded down to a multiple of {k}, so they may not add up to their "
            "totals; their percentages, unless weighted, are of the rounded counts."
        )

    def prose(self, text: str) -> str:
        """A sentence or header, with the counts that it knows of (see `Text`) in this style."""
        if not isinstance(text, Text):
            return text
        words = ""
        for part in text.parts:
            if isinstance(part, str):
                words += part
            elif isinstance(part, Passage):
                words += self.prose(part.instead if self.hides(part.fewest) else part.text)
            else:  # "n = 12", but "n <5"
                words = (words.removesuffix("= ") if self.hides(part) else words) + self.count(part)
        return words

    def inline(self, measure: str, estimate: WithLimits, confidence: float = 0.95) -> str:
        """An estimate for running text: "OR 1.32 (95% CI 1.23 to 1.42)"."""
        check_share("confidence", confidence)
        if self.hides(estimate.fewest):
            return f"{measure} withheld".strip()
        value, low, high = estimate.parts(self)
        if low == high == (estimate.missing or self.missing):
            return f"{measure} {value}".strip()
        level = f"{100 * confidence:g}".replace(".", self.decimal_mark)
        return self.sentence.format(
            measure=measure, value=value, level=level, limits=self.limits(low, high)
        ).lstrip(", ")


def printable(text: object) -> str:
    """One line without control codes, which XML forbids and terminals obey."""
    return _UNPRINTABLE.sub(" ", str(text))


def _decimals_for(size: float, digits: int) -> int:
    """The decimals that show so many significant digits."""
    return digits - 1 - math.floor(math.log10(size))


_JOURNALS = {
    "lancet": Style(
        interval="–",
        decimal_mark="·",
        thousands=_NARROW_SPACE,
        group_from=10_000,
        p_decimals=(2, 4),
        p_digits=2,
        p_sentence="p{relation}{value}",
        missing="··",
        empty="··",
    ),
    "jama": Style(
        interval="-",
        thousands=_NARROW_SPACE,
        group_from=10_000,
        p_decimals=(2, 3),
        p_leading_zero=False,
        sentence="{measure}, {value} ({level}% CI, {limits})",
    ),
    "nejm": Style(
        group_from=10_000,
        p_decimals=(2, 3),
        sentence="{measure}, {value} ({level}% CI, {limits})",
    ),
}


def under_quarto() -> bool:
    """Quarto sets this variable for the kernels that it starts."""
    return "QUARTO_FIG_FORMAT" in os.environ
