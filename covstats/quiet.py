"""Keeping libraries' warnings from the analyst, on any number of threads.

Warning filters belong to the process, so two threads in `warnings.catch_warnings` can each put back
what the other set. Nothing else in covstats touches the filters.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

Listener = Callable[[Warning], object]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_lock = threading.Lock()
_callers = 0
_saved = ExitStack()


class _WhileListening(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _listener.get() is not None


class _Diverted(Warning, metaclass=_WhileListening):
    """To a filter, every warning on a thread that has a listener, and none on any other thread."""


def silenced() -> AbstractContextManager[None]:
    """Drop this thread's warnings. Other threads' are untouched."""
    return diverted(lambda warning: None)


@contextmanager
def diverted(listener: Listener) -> Iterator[None]:
    """Hand each of this thread's warnings to `listener`, which may pass it on by warning again."""
    outer = _listener.get()

    def hear(warning: Warning) -> None:
        with _listening(outer):
            listener(warning)

    with filters_restored(), _listening(hear):
        with _lock:
            if warnings.filters[:1] != [("always", None, _Diverted, None, 0)]:
                warnings.simplefilter("always", _Diverted)
        yield


@contextmanager
def filters_restored() -> Iterator[None]:
    """The first thread in saves the filters, and the last one out puts them back.

    This also undoes what libraries leave behind by calling `catch_warnings` on our threads.
    """
    global _callers
    with _lock:
        if not _callers:
            _saved.enter_context(warnings.catch_warnings())
            warnings.showwarning = partial(_show, warnings.showwarning)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _saved.close()


@contextmanager
def _listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _show(as_usual: Callable[..., None], warning: Any, *where: Any) -> None:
    if listener := _listener.get():
        listener(warning)
    else:
        as_usual(warning, *where)
