"""Work on every core without oversubscribing them, with results in a fixed order."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from covstats.quiet import filters_restored, silenced

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_FEW_CELLS = 400_000  # tasks on a smaller matrix only queue for Python's lock

_worker = threading.local()
_blas_lock = threading.RLock()


def cores() -> int:
    """The cores that the calling code may use: one inside a worker, otherwise all."""
    return 1 if getattr(_worker, "busy", False) else _core_count()


def on_threads(task: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
    """Run short NumPy tasks, such as blocks of rows, on a standing pool of threads."""
    if len(items) < 2 or cores() == 1:
        yield from map(task, items)
        return
    with single_threaded_blas(), filters_restored():
        yield from _pool(os.getpid()).map(functools.partial(as_worker, task), items)


def run_jobs(
    task: Callable[[Item], Answer], items: Sequence[Item], title: str, cells: float = math.inf
) -> list[Answer]:
    """Run long tasks, such as resamples, through joblib with a progress bar.

    Threads are the default; `joblib.parallel_config` selects processes or a cluster. `cells` is
    the size of the matrix that each task works on, where NumPy does the work.
    """
    if len(items) < 2 or getattr(_worker, "busy", False):  # a lone task keeps every core
        return [task(item) for item in items]
    jobs = (joblib.delayed(as_worker)(task, item) for item in items)
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    workers = 1 if cells < _FEW_CELLS and getattr(backend, "uses_threads", False) else cores()
    run = joblib.Parallel(workers, prefer="threads", return_as="generator")
    with single_threaded_blas(), filters_restored():
        return list(progress(run(jobs), title, len(items)))


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar if they take a while and a terminal or a notebook is watching."""
    if getattr(_worker, "busy", False):
        return items
    with silenced():  # of a notebook without ipywidgets
        from tqdm.auto import tqdm

    return tqdm(items, title, total, leave=False, delay=1, disable=None)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: our own threads already fill the cores."""
    if getattr(_worker, "busy", False):
        yield
        return
    with _blas_lock, _blas().limit(limits=1, user_api="blas"):
        yield


def as_worker(task: Callable[[Item], Answer], item: Item) -> Answer:
    """Run a task that has one core to itself, and so starts no threads of its own."""
    before, _worker.busy = getattr(_worker, "busy", False), True
    try:
        return task(item)
    finally:
        _worker.busy = before


@functools.cache
def _core_count() -> int:
    return joblib.cpu_count()


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which must be loaded to be found.

    return ThreadpoolController()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(_core_count(), thread_name_prefix="covstats")
