"""Sort keys for levels."""

import re
import unicodedata

_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe"})
_NUMBER = r"[$£€]?[-−]?(?:\d+(?:[.,]\d+)*|inf)"
_BAND = re.compile(
    rf"""(?P<title>[^\d<>≤≥(\[]*?[\s:])??\s*
    (?: (?P<below><=?|=<|≤|under|below|less\ than|fewer\ than|up\ to)
      | (?P<above>>=?|=>|≥|over|above|more\ than|greater\ than|at\ least) )?\s*
    (?: [(\[](?P<edge>-?(?:[\d.e+]+|inf)),[^,]+[)\]]
      | (?P<size>{_NUMBER})
        (?P<reach>\s*(?:[-–—]|to)\s*<?\s*{_NUMBER}|\s*\+|\D*\b(?:or|and)\ \w+)? \D* )""",
    re.VERBOSE,
)
_LONGEST_BAND = 60


def by_spelling(level: str) -> tuple[str, ...]:
    """As R sorts in an English locale: accents, and then letter case, only break ties."""
    lower = level.casefold()
    if lower.isascii():
        return lower, lower, level.swapcase()
    parts = unicodedata.normalize("NFKD", lower).translate(_LETTERS)
    return "".join(c for c in parts if not unicodedata.combining(c)), lower, level.swapcase()


def is_band(level: str) -> bool:
    """Whether the level is a stretch of numbers, such as <65, 65-74, 75+ or (0,10]."""
    band = _match(level)
    return bool(band and any(band.group("below", "above", "edge", "reach")))


def by_size(level: str) -> tuple[object, ...]:
    """Bands and numbers by where they start, after any words that they share, as in "Age <65"."""
    band = _match(level)
    if band is None:
        return by_spelling(level)[0], 0, 0, by_spelling(level)
    side = -1 if band["below"] else 1 if band["above"] else 0
    size = _number(band["edge"] or band["size"])
    return by_spelling(band["title"] or "")[0], size, side, by_spelling(level)


def _match(level: str) -> re.Match[str] | None:
    return _BAND.fullmatch(level.casefold()) if len(level) <= _LONGEST_BAND else None


def _number(text: str) -> float:
    plain = re.sub(r"[$£€]|,(?=\d{3}(?!\d))", "", text).replace(",", ".").replace("−", "-")
    try:
        return float(plain)
    except ValueError:  # a code such as 1.2.3
        return float("inf")
