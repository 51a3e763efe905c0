"""The errors and the warning that covstats raises, and the phrases that their messages share."""

import difflib
import itertools
import numbers
import warnings
from collections.abc import Collection, Iterable
from inspect import currentframe
from traceback import walk_stack


class CovstatsError(Exception):
    """Base of every error that covstats raises on purpose."""


class FormulaError(CovstatsError):
    """A formula or expression cannot be understood."""


class DataError(CovstatsError):
    """The values in a column do not allow what was asked."""


class FitError(CovstatsError):
    """A model cannot be estimated from these rows."""


class FileError(CovstatsError):
    """A file cannot be read or written."""


class OptionError(CovstatsError, ValueError):
    """An option has a value that it cannot take."""


class CovstatsWarning(UserWarning):
    """The result stands, but part of it needs the analyst's attention."""


def warn(message: str) -> None:
    """Warn at the user's own line, not at one of ours."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    ours = itertools.takewhile(lambda name: name.partition(".")[0] == "covstats", modules)
    warnings.warn(message, CovstatsWarning, stacklevel=len(list(ours)) + 1)


def examples(values: Iterable[object], limit: int = 5) -> str:
    """The first few values, for a message: `'a', 'b', ...`."""
    first = list(itertools.islice(values, limit + 1))
    shown = [repr(str(v)[:60]) if isinstance(v, str) else str(v) for v in first[:limit]]
    return ", ".join([*shown, "..."] if len(first) > limit else shown)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one."""
    spellings = {str(candidate).lower(): str(candidate) for candidate in known}
    nearest = difflib.get_close_matches(str(name).lower(), spellings, n=3, cutoff=0.5)
    if nearest:
        return f"Did you mean {' or '.join(repr(spellings[match]) for match in nearest)}?"
    choices = examples(spellings.values(), limit=10)
    return f"The choices are {choices}." if choices else "There are none to choose from."


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{option} cannot be {value!r}. Use one of {examples(choices, 30)}.")


def check_share(option: str, value: object) -> None:
    """Refuse anything but a float, of any precision, strictly between 0 and 1."""
    is_float = isinstance(value, numbers.Real) and not isinstance(value, numbers.Rational)
    if not (is_float and 0 < value < 1):  # type: ignore[operator]
        raise OptionError(f"{option} must be a number between 0 and 1, not {value!r}.")


def check_count(option: str, value: object, least: int, most: int = 10_000) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and least <= value <= most):  # type: ignore[operator]
        raise OptionError(
            f"{option} must be a whole number from {least:,} to {most:,}, not {value!r}."
        )


def check_seed(seed: object) -> None:
    check_count("seed", seed, 0, 2**32 - 1)
