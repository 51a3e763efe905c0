"""Choosing whole variables. The methods that fit a model are in procedures/selectors.py."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.engine.multiplicity import ADJUSTMENTS
from covstats.errors import DataError, OptionError, check_count, check_share, suggestion
from covstats.formula import (
    Formula,
    Node,
    columns_in,
    evaluate,
    inner_of,
    is_call,
    label_of,
    learn,
    term_name,
)
from covstats.formula.outcome import spelt_out
from covstats.formula.syntax import Call
from covstats.parallel import run_jobs
from covstats.prose import in_sentence, in_set, listing, name_and_unit, phrase, spelt
from covstats.result import Method
from covstats.steps.step import Learnt, Stage, Step

IGNORES_SELECTION = (
    "The variables were selected on these rows. P values and intervals ignore the selection, so "
    "they overstate the evidence."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection(Learnt):
    terms: tuple[str, ...]

    def narrow(self, formula: Formula) -> Formula:
        return replace(formula, terms=tuple(t for t in formula.terms if term_name(t) in self.terms))


@dataclass(frozen=True)
class DropMissing(Step):
    above: float

    stage = Stage.DROP

    def __post_init__(self) -> None:
        if self.above != 0:
            check_share("above", self.above)

    def learn(self, formula: Formula, cohort: Cohort) -> tuple[Selection, Cohort]:
        shares = {node: _missing(node, cohort).mean() for node in formula.variables}
        kept = {str(node) for node, share in shares.items() if share <= self.above}
        if shares and not kept:
            raise DataError(
                f"Every predictor is missing in more than {self.above:.0%} of the rows; the "
                f"fullest lacks {min(shares.values()):.1%}. Raise the share in drop_missing()."
            )
        dropped = [node for node in shares if str(node) not in kept]
        gaps = f"missing in more than {100 * self.above:g}% of the patients"
        text = f"Predictors {gaps} were to be left out, but there were none."
        if dropped:
            text = (
                f"We left out {spelt(len(dropped))} further candidate "
                f"{'predictors that were' if dropped[1:] else 'predictor that was'} {gaps}"
                f"{in_set(cohort.name)}{_named(dropped, cohort)}."
            )
        selection = Selection(method=Method("missing_data", text), terms=terms_of(formula, kept))
        return selection, cohort


@dataclass(frozen=True, kw_only=True)
class Selector(Step):
    keep: tuple[str, ...] = ()

    sees_outcome = True

    @abstractmethod
    def choose(self, formula: Formula, cohort: Cohort, kept: set[str]) -> tuple[set[str], str]:
        """The names of the chosen terms, and the words that follow "selected by"."""

    def learn(self, formula: Formula, cohort: Cohort) -> tuple[Selection, Cohort]:
        return self.by_majority(formula, [cohort]), cohort

    def by_majority(self, formula: Formula, cohorts: Sequence[Cohort]) -> Selection:
        """The terms that are chosen in at least half of the imputed versions of a cohort."""
        kept, cohort = kept_terms(formula, self.keep), cohorts[0]
        if len(cohorts) == 1:
            chosen, how = self.choose(formula, cohort, kept)
        else:
            each = run_jobs(lambda one: self.choose(formula, one, kept), cohorts, "Selecting")
            votes = Counter(name for names, _ in each for name in names)
            chosen = {name for name, count in votes.items() if 2 * count >= len(cohorts)}
            how = each[0][1] + (
                " in the first imputation and likewise in the others, keeping those chosen in at "
                "least half"
            )
        # An interaction brings its main effects with it.
        picked = [set(term) for term in formula.terms if term_name(term) in chosen | kept]
        terms = [term for term in formula.terms if any(set(term) <= whole for whole in picked)]
        variables = replace(formula, terms=tuple(terms)).variables
        always = _labels([node for node in variables if str(node) in kept], cohort)
        text = phrase("Variables were selected by {}", how) + (
            f"{always and f' (always kept: {always})'}, which left "
            f"{len(variables):,} of {len(formula.variables):,}{_named(variables, cohort)}."
        )
        method, names = Method("selection", text), tuple(map(term_name, terms))
        return Selection(method=method, note=IGNORES_SELECTION, terms=names)


@dataclass(frozen=True, kw_only=True)
class Screen(Selector):
    top: int | None = None
    p: float | None = 0.05
    missing: float | None = None
    adjust: str = "holm"
    test: str | Sequence[str] = ()
    seed: int = 1

    stage = Stage.SCREEN

    def __post_init__(self) -> None:
        if self.top is not None:
            check_count("top", self.top, 1)
        for option in ("p", "missing"):
            if getattr(self, option) is not None:
                check_share(option, getattr(self, option))

    def choose(self, formula: Formula, cohort: Cohort, kept: set[str]) -> tuple[set[str], str]:
        strata = [str(node) for node in formula.variables if is_call(node, "strata")]
        tested = [node for node in formula.variables if str(node) not in strata]
        if not tested:
            return set(), "univariable tests"
        found, tests = self.ranking(formula, cohort, tested)
        if self.p:
            found = found[found["p_adjusted"] < self.p]
        if self.missing:
            found = found[found["missing_share"] < self.missing]
        found = found.dropna(subset="p_adjusted")
        best = [name for name in found["variable"] if name not in kept][: self.top]
        rules = [f"the {self.top:,} smallest P values"] if self.top else []
        if self.p:
            how = ADJUSTMENTS.get(self.adjust)
            rules.append(f"P < {self.p:g} {f'adjusted by {how}' if how else 'unadjusted'}")
        if self.missing:
            rules.append(f"under {100 * self.missing:g}% missing")
        tests = f"weighted {tests}" if cohort.study.weights else tests
        how = f"{tests} on observed values ({', '.join(rules) or 'no limit'})"
        return set(terms_of(formula, {*best, *kept, *strata})), how

    def ranking(
        self, formula: Formula, cohort: Cohort, tested: Sequence[Node]
    ) -> tuple[pd.DataFrame, str]:
        """`variable, p_adjusted, missing_share`, the strongest first; and the tests in words."""
        from covstats.describe.screening import screen

        names: dict[str, list[str]] = {}  # rcs(age, 3) and age share one test
        for node in tested:
            names.setdefault(str(inner_of(node)), []).append(str(node))
        event, against = formula.outcome, "the outcome"
        if isinstance(event, Call) and event.function == "Surv":
            event = spelt_out(event).args[-1]
            against = "the event, whenever it happened,"
        text = f"{event} ~ {' + '.join(names)}"
        found = screen(text, cohort, test=self.test, adjust=self.adjust, seed=self.seed).tidy()
        found["variable"] = [names[inner] for inner in found["variable"]]
        return found.explode("variable"), f"univariable tests against {against}"


def kept_terms(formula: Formula, keep: Sequence[str]) -> set[str]:
    """The terms that `keep` names, as the formula writes them or by their one column."""
    kept = set()
    for name in keep:
        found = {term_name(t) for t in formula.terms if name == term_name(t)}
        found |= {term_name(t) for t in formula.terms if columns_in(*t) == [name]}
        if not found:
            raise OptionError(
                f"keep names {name!r}, which is not in the formula, or which an earlier step "
                f"left out. {suggestion(name, map(term_name, formula.terms))}"
            )
        kept |= found
    return kept


def terms_of(formula: Formula, variables: Collection[str]) -> tuple[str, ...]:
    """The terms that are made of these variables alone."""
    return tuple(term_name(t) for t in formula.terms if all(str(v) in variables for v in t))


def _missing(node: Node, cohort: Cohort) -> np.ndarray:
    return evaluate(learn(inner_of(node), cohort), cohort).missing


def _named(nodes: Sequence[Node], cohort: Cohort) -> str:
    return f": {_labels(nodes, cohort)}" if 0 < len(nodes) <= 25 else ""


def _labels(nodes: Sequence[Node], cohort: Cohort) -> str:
    return listing(in_sentence(name_and_unit(label_of(node, cohort))[0]) for node in nodes)
