import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import covstats as cs
from covstats import parallel
from covstats.quiet import diverted, silenced


def state():
    return list(warnings.filters), warnings.showwarning


def crossing(block):
    """Two tasks, of which the first to enter the block is also the first to leave it."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        with block():
            first_in.set()
            assert second_in.wait(30)
        first_out.set()

    def second():
        assert first_in.wait(30)
        with block():
            second_in.set()
            assert first_out.wait(30)

    return [first, second]


def test_threads_that_cross_leave_the_filters_as_they_were():
    before = state()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda task: task(), crossing(silenced)))
    assert state() == before


def test_a_library_on_our_threads_leaves_the_filters_as_they_were(monkeypatch):
    monkeypatch.setattr(parallel, "_core_count", lambda: 2)
    before, tasks = state(), crossing(lambda: warnings.catch_warnings(action="ignore"))
    parallel.run_jobs(lambda task: task(), tasks, "Tasks")
    assert state() == before


def test_only_the_calling_thread_is_silenced():
    with silenced(), ThreadPoolExecutor(1) as pool:
        warnings.warn("a library's", stacklevel=1)
        with pytest.raises(UserWarning, match="the analyst's"):
            pool.submit(warnings.warn, "the analyst's").result()


def test_silence_holds_while_scikit_learn_has_emptied_the_filters(recwarn):
    with silenced():
        warnings.resetwarnings()
        warnings.warn("a library's", stacklevel=1)
    assert not recwarn


def test_a_listener_can_pass_a_warning_on():
    heard = []
    with diverted(heard.append), diverted(lambda w: warnings.warn(f"{w}!", stacklevel=1)):
        for _ in range(2):
            warnings.warn("again", stacklevel=1)
    assert [str(warning) for warning in heard] == ["again!", "again!"]


def test_no_other_module_touches_the_filters():
    package = Path(cs.__file__).parent
    touches = re.compile("catch_warnings|simplefilter|filterwarnings|showwarning")
    found = [path for path in package.rglob("*.py") if touches.search(path.read_text("utf-8"))]
    assert found == [package / "quiet.py"]
