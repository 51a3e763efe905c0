"""Everything public is in the API reference, explains its parameters and shows a call that runs."""

import doctest
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import covstats as cs
from covstats.api.fluent import Fit, Specification

API = Path(__file__).parents[1] / "docs" / "api"
PAGES = sorted(API.glob("*.rst"))


def listed(page):
    """Each function, class and member on a page: its name, and whether users call it."""
    entry = r"auto(\w+):: ([\w.]+)(\(\))?\n((?:   .*\n)*)"
    for kind, name, not_built, members in re.findall(entry, page.read_text(encoding="utf-8")):
        yield name, kind != "exception" and not not_built
        yield from ((f"{name}.{member}", True) for member in re.findall(r"\w+(?=[,\n])", members))


def examples(thing):
    return [example.source for example in doctest.DocTestParser().get_examples(thing.__doc__)]


def lacks(name, is_called):
    thing = pkgutil.resolve_name(name)
    if not thing.__doc__:
        return ["a docstring"]
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return []
    if not examples(thing):
        return ["an example"]
    if not is_called:
        return []
    described = re.findall(r"^    ([\w, \n]+):|`(\w+)`", inspect.getdoc(thing), re.M)
    explained = {"self", *re.findall(r"\w+", " ".join(map("".join, described)))}
    parameters = [one for one in inspect.signature(thing).parameters if not one.startswith("_")]
    found = [one for one in parameters if one not in explained]
    shown = re.search(rf"\.{name.rpartition('.')[2]}\b", "".join(examples(thing)))
    return found if shown else [*found, "a call of itself"]


def test_every_public_name_is_in_the_reference():
    names = {name for page in PAGES for name, _ in listed(page)}
    public = {f"covstats.{name}" for name in cs.__all__ if name != "datasets"}
    for kind in (Fit, Specification):
        verbs = {name for name in dir(kind) if not name.startswith("_")}
        verbs -= {"record", "records", "exhibits"}  # which reports call
        public |= {f"{kind.__module__}.{kind.__name__}.{verb}" for verb in verbs}
    assert public - names == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_docstrings_explain_their_parameters_and_show_a_call(page):
    assert {name: found for name, called in listed(page) if (found := lacks(name, called))} == {}


def test_the_calls_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {}
    exec(re.search(r"```python\n(.*?)```", (API / "index.md").read_text("utf-8"), re.S)[1], given)
    for page in PAGES:
        names = dict(given)
        for name, _ in listed(page):
            exec(compile("".join(examples(pkgutil.resolve_name(name))), name, "exec"), names)
