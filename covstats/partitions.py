"""Rows that are never in one process: lazy partitions, and ordered sums of their summaries.

Nothing is kept between passes. Memory therefore holds one partition for each thread, and the work
of a lost worker is simply done again.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import os
import platform
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from covstats.errors import CovstatsError, OptionError
from covstats.extras import from_extra, library
from covstats.parallel import as_worker, progress, single_threaded_blas
from covstats.quiet import diverted

Item = TypeVar("Item", covariant=True)
Answer = TypeVar("Answer")

NEEDS_ALL_ROWS = "This needs all the rows in memory, so it"
_MERGED_AT_ONCE = 8


def add(first: Any, second: Any) -> Any:
    """Tuples and dictionaries item by item; anything else by +, so that lists are joined."""
    if isinstance(first, dict):
        return {key: add(value, second[key]) for key, value in first.items()}
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


@dataclass(frozen=True, eq=False)
class Partitions(Generic[Item]):
    """Each item is made from its source by the `steps`. A step that gives None drops the item."""

    sources: Sequence[Any]  # plain values, or Dask's delayed ones
    steps: tuple[Callable[[Any], Any], ...] = ()

    def map(self, step: Callable[[Item], Answer | None]) -> Partitions[Answer]:
        return type(self)(self.sources, (*self.steps, step))  # type: ignore[return-value]

    def total(self, summarise: Callable[[Item], Any], merge: Callable[..., Any] = add) -> Any:
        """One pass. Summaries are merged in an order that the workers cannot change."""
        dask = load_dask()
        answers = each = self._delayed(functools.partial(_attempt, (*self.steps, summarise)))
        merged = dask.delayed(functools.partial(_merged, merge), name="merge")
        while len(answers) > 1:
            starts = range(0, len(answers), _MERGED_AT_ONCE)
            answers = [merged(*answers[k : k + _MERGED_AT_ONCE]) for k in starts]
        with single_threaded_blas(), diverted(_unless_of_size):
            answer = _computed(answers[0], each)
        if isinstance(answer, CovstatsError):
            raise answer
        return answer

    def kept(self) -> Partitions[Item]:
        """For several passes. Only rows in memory can keep what the steps made."""
        return self

    def each(self, summarise: Callable[[Item], Answer]) -> list[Answer]:
        """One pass, for summaries that are small enough to be listed."""
        return self.total(lambda item: [summarise(item)]) or []

    def sizes(self, size: Callable[[Item], int]) -> list[int]:
        """One pass, for the size of each source's item: 0 if it was dropped."""
        made = functools.partial(_made, (*self.steps, size))
        return type(self)(self.sources).each(lambda source: made(source) or 0)

    def beside(self, values: Sequence[Answer]) -> Partitions[tuple[Item, Answer]]:
        """Each item with the value that is given for its source."""
        pairs: Partitions[Any] = type(self)(list(zip(self.sources, values, strict=True)))
        return pairs.map(functools.partial(_beside, self.steps))

    def lazily(self, meta: Any, divisions: tuple[Any, ...] | None) -> Any:
        """Items that are pandas objects like `meta`, as a Dask one."""
        items = self._delayed(functools.partial(as_worker, functools.partial(_made, self.steps)))
        return load_dask().dataframe.from_delayed(items, meta, divisions, verify_meta=False)

    def _delayed(self, task: Callable[[Any], Any]) -> list[Any]:
        dask = load_dask()
        shared = dask.delayed(task, pure=False)  # sent once, not with each partition
        call = dask.delayed(_call, pure=False)
        return [call(shared, source) for source in self.sources]


class Whole(Partitions[Item]):
    """Rows in memory, as a single partition that needs no Dask."""

    def total(self, summarise: Callable[[Item], Any], merge: Callable[..., Any] = add) -> Any:
        return _made((*self.steps, summarise), self.sources[0])

    def kept(self) -> Partitions[Item]:
        return Whole([_made(self.steps, self.sources[0])])


def refuse(what: str = NEEDS_ALL_ROWS, then: str = "and then call collect() on it") -> NoReturn:
    raise OptionError(
        f"{what} does not run on a partitioned cohort. Narrow the cohort with include() and "
        f"keep() until it fits in memory, {then}."
    )


def load_dask() -> Any:
    from_extra("dask.dataframe", "dask", "A partitioned cohort")
    return library("dask")


def _computed(answer: Any, each: Sequence[Any]) -> Any:
    """A delayed answer, with a bar that follows the partitions' own."""
    dask, title = load_dask(), "Reading partitions"
    if inspect.ismethod(scheduler := dask.base.get_scheduler(collections=[answer])):
        from distributed import as_completed

        # A summary that was waited for would stay in a worker's memory, so a token stands for it.
        tokens = map(dask.delayed(_forget, pure=False), each)
        future, *done = scheduler.__self__.compute([answer, *tokens])  # type: ignore[attr-defined]
        for _ in progress(as_completed(done), title, len(done)):
            pass
        return future.result()
    keys, bar = {own.key for own in each}, iter(progress(each, title))

    def finished(key: Any, *_: Any) -> None:
        if key in keys:
            next(bar, None)

    next(bar)
    return answer.compute(callbacks=[(None, None, None, finished, None)])


def _forget(summary: Any) -> None:
    return None


def _call(task: Callable[[Any], Any], source: Any) -> Any:
    return task(source)


def _made(steps: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    for step in steps:
        if (item := step(item)) is None:
            break
    return item


def _beside(steps: Sequence[Callable[[Any], Any]], pair: tuple[Any, Any]) -> Any:
    return None if (item := _made(steps, pair[0])) is None else (item, pair[1])


def _attempt(steps: Sequence[Callable[[Any], Any]], source: Any) -> Any:
    """Our errors travel as answers: the first in order is raised, and no worker logs it."""
    _keep_freed_memory()
    try:
        return as_worker(functools.partial(_made, steps), source)
    except CovstatsError as error:
        counted = " rows" in str(error) and type(error) is not OptionError
        return type(error)(f"{error} Rows are counted in one partition.") if counted else error


@functools.cache
def _keep_freed_memory() -> None:
    """Dask's workers hand each freed block back to the system, which doubles the time of a pass.

    A threshold other than Dask's own is the user's choice, and stays.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(-1, 256 << 20)  # M_TRIM_THRESHOLD
        mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD


def _merged(merge: Callable[..., Any], *answers: Any) -> Any:
    given = [answer for answer in answers if answer is not None]
    if failure := next((answer for answer in given if isinstance(answer, CovstatsError)), None):
        return failure
    try:
        return functools.reduce(merge, given) if given else None
    except CovstatsError as error:
        return error


def _unless_of_size(warning: Warning) -> None:
    if not str(warning).startswith("Sending large graph"):
        warnings.warn(warning, stacklevel=1)
