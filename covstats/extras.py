"""Libraries that are imported on first use, of which some come only with an extra."""

import functools
import importlib
from typing import Any

from covstats.errors import OptionError
from covstats.quiet import silenced


@functools.cache
def library(module: str) -> Any:
    """Import a module without its warnings, or the filters that it would leave behind."""
    with silenced():
        return importlib.import_module(module)


def from_extra(module: str, extra: str, purpose: str) -> Any:
    """A module that only the `extra` installs, which `purpose` needs."""
    try:
        return library(module)
    except ImportError as error:
        raise OptionError(
            f'{purpose} needs the {extra} extra: pip install ".[{extra}]" in a clone.'
        ) from error
