"""What the options of a description ask for each of its variables."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from covstats.describe.variables import Observed
from covstats.errors import OptionError, check_choice, check_seed, suggestion

Names = bool | str | Sequence[str]  # some of the numbers, or all or none
Tests = str | Sequence[str] | Mapping[str, str]
Percent = Literal["column", "row"]

FOR_NUMBERS, FOR_CATEGORIES = ("rank-sum", "t"), ("chi-squared", "fisher")


class Choice(NamedTuple):
    """How one variable is summed up and tested. Without a `test`, the usual one is used."""

    by_mean: bool
    ranged: bool
    test: str
    seed: int

    @property
    def ranks(self) -> bool:
        return self.test == "rank-sum" if self.test else not self.by_mean

    @property
    def exact(self) -> bool | None:
        return self.test == "fisher" if self.test else None


@dataclass(frozen=True)
class Choices:
    mean: Names = False
    ranges: Names = False
    percent: Percent = "column"
    test: Tests = ()
    seed: int = 1

    def __post_init__(self) -> None:
        check_choice("percent", self.percent, get_args(Percent))
        check_seed(self.seed)

    def each(self, variables: Sequence[Observed]) -> dict[str, Choice]:
        """By the variable's name."""
        numbers = [variable for variable in variables if variable.numeric]
        means, ranges = _chosen("mean", self.mean, numbers), _chosen("ranges", self.ranges, numbers)
        tests = self._tests(variables)
        return {
            v.name: Choice(v.name in means, v.name in ranges, tests.get(v.name, ""), self.seed)
            for v in variables
        }

    def _tests(self, variables: Sequence[Observed]) -> dict[str, str]:
        suited = {v.name: FOR_NUMBERS if v.numeric else FOR_CATEGORIES for v in variables}
        if not isinstance(self.test, Mapping):
            tests = general_tests(self.test)
            return {name: test for name in suited for test in suited[name] if test in tests}
        names = _known("test", self.test, variables, "variable")
        for name, test in zip(names, self.test.values(), strict=True):
            check_choice(f"The test of {name}", test, suited[name])
        return dict(zip(names, self.test.values(), strict=True))


def general_tests(test: str | Sequence[str]) -> set[str]:
    """The tests that are named for all variables of their kind."""
    names = _listed(test or ())
    for name in names:
        check_choice("test", name, FOR_NUMBERS + FOR_CATEGORIES)
    if {*names} >= {*FOR_NUMBERS} or {*names} >= {*FOR_CATEGORIES}:
        raise OptionError("test takes at most one test for numbers and one for categories.")
    return {*names}


def _listed(names: str | Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) or not isinstance(names, Collection) else [*names]


def _chosen(option: str, names: Names, numbers: Sequence[Observed]) -> list[str]:
    if isinstance(names, bool | None):
        return [variable.name for variable in numbers] if names else []
    return _known(option, _listed(names), numbers, "numeric variable")


def _known(option: str, names: Collection[str], among: Sequence[Observed], kind: str) -> list[str]:
    known = {name: v.name for v in among for name in (v.name, v.name.strip("`"))}
    if unknown := [name for name in names if name not in known]:
        raise OptionError(
            f"{option} names {unknown[0]!r}, which is not a {kind} of the formula. "
            f"{suggestion(unknown[0], known)}"
        )
    return [known[name] for name in names]
