"""Calls into the learners' libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from covstats.errors import FitError
from covstats.quiet import silenced


@contextmanager
def quietly(what: str) -> Iterator[None]:
    """Silence the libraries, and turn their refusals into ours."""
    try:
        with silenced():
            yield
    except (ValueError, ArithmeticError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise FitError(f"{what} failed: {reason}") from error
