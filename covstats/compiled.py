"""Loops that NumPy cannot vectorise, compiled by numba when they are first called."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# As in NumPy, dividing by zero gives infinity or NaN, and a sum may be added in any fixed order.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """Make a kernel of a function of arrays and numbers. It runs without Python's lock.

    Each new mix of types and memory layouts is compiled anew, so callers should keep to one. A
    kernel may call those of its own file: the cache on disk sees no change in any other.
    """
    return cast(Function, functools.update_wrapper(_Kernel(function), function))


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    def __reduce__(self) -> str:
        return self._function.__qualname__  # by name, as a function is

    @property
    def _numba_type_(self) -> Any:
        """What numba asks of a name that it meets in another kernel."""
        return self._dispatcher._numba_type_

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **_OPTIONS)(self._function)
        except RuntimeError:  # neither the install nor the user's cache folder can be written
            return numba.njit(**_OPTIONS)(self._function)
