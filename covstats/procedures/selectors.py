"""Selecting variables by fitting a model: stepwise, LASSO and tree importance."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.resampling import Resample, folds
from covstats.core.analysis import Analysis
from covstats.core.family import Family
from covstats.core.model_frame import ModelFrame
from covstats.core.regression import Regression, SingleRegression, check_width, fit_regression
from covstats.effects.term_tests import aic, tests_of_terms
from covstats.engine.blocks import linear_predictor
from covstats.engine.multiplicity import ADJUSTMENTS, adjusted
from covstats.engine.newton import maximise
from covstats.engine.profile_likelihood import Profile
from covstats.errors import DataError, FitError, OptionError, check_choice, check_count, suggestion
from covstats.evaluation.inner_score import discrimination, outcome_in
from covstats.families.cox import Cox
from covstats.families.glm import Logistic
from covstats.families.lasso.penalised import Lasso
from covstats.families.lasso.problem import LassoOptions
from covstats.families.machine_learning import Learning
from covstats.formula import Design, Formula, ModelData, Node, is_call, sides, term_name
from covstats.formula.design import DesignTerm
from covstats.formula.outcome import is_interval
from covstats.learners.catalogue import find_learner
from covstats.parallel import progress, run_jobs
from covstats.prose import in_sentence, phrase
from covstats.steps.selection import Screen, Selector

Terms = frozenset[str]
Together = Callable[[list[Terms]], Mapping[Terms, float]]


def _one_by_one(models: list[Terms]) -> Mapping[Terms, float]:
    return {}


def selector(
    analysis: Analysis, method: str, keep: Sequence[str], options: Mapping[str, Any]
) -> Selector:
    kinds: dict[str, Any] = {
        "screen": CoxScreen if analysis.kind == "survival" and "test" not in options else Screen,
        "aic": ByAIC,
        "auc": ByAUC,
        "lasso": ByLasso,
        "importance": ByImportance,
    }
    check_choice("method", method, kinds)
    own = {field.name for field in dataclasses.fields(kinds[method])} - {"family"}
    if unknown := sorted(options.keys() - own):
        remedy = suggestion(unknown[0], sorted(own))
        raise OptionError(f"select({method!r}) has no option {unknown[0]!r}. {remedy}")
    # Any regression has an AIC. The other methods judge the variables as predictors of a risk.
    if method != "aic" and not (method == "lasso" and analysis.kind == "number"):
        analysis.check_risk(f"Unlike select('aic'), select({method!r})")
    if method != "aic" and is_interval(sides(analysis.formula)[0]):
        raise OptionError(
            f"select({method!r}) needs the time of each event. With intervals, use select('aic')."
        )
    if issubclass(kinds[method], Stepwise):
        family: Family = Cox() if analysis.kind == "survival" else Logistic()
        # For an AUC, a higher linear predictor must mean a higher risk.
        if isinstance(analysis, Regression) and (
            method == "aic" or analysis.family.scale == family.scale
        ):
            family = analysis.family
        options = {**options, "family": family}
    return kinds[method](keep=(keep,) if isinstance(keep, str) else tuple(keep), **options)


@dataclass(frozen=True, kw_only=True)
class CoxScreen(Screen):
    """Whether the event came at all depends on the length of follow-up, so the time counts too."""

    def ranking(
        self, formula: Formula, cohort: Cohort, tested: Sequence[Node]
    ) -> tuple[pd.DataFrame, str]:
        check_choice("adjust", self.adjust, [*ADJUSTMENTS, "none"])
        family, failures = Cox(), []
        analysis = Regression(str(formula), family)

        def alone(node: Node) -> tuple[float, float, float]:
            try:
                data = family.rows(replace(formula, terms=((node,),), random=()), cohort)
                (test,) = tests_of_terms(fit_regression(analysis, family, data))[1]
            except (DataError, FitError) as error:  # as for a variable that is wholly missing
                failures.append(error)
                return np.nan, np.nan, np.nan
            return test.p_value, -test.statistic, 1 - data.n / data.total

        p, statistic, missing = np.array([*map(alone, progress(tested, "Screening"))]).T
        if len(failures) == len(tested):
            raise failures[0]
        found = {"p_adjusted": adjusted(p, self.adjust), "missing_share": missing}
        ranked = pd.DataFrame({"variable": [*map(str, tested)], **found})
        return ranked.iloc[np.lexsort((statistic, p))], "univariable Cox regressions"


@dataclass(frozen=True, kw_only=True)
class Stepwise(Selector):
    family: Family
    start: str

    def __post_init__(self) -> None:
        check_choice("start", self.start, ("empty", "full"))

    def walk(
        self,
        formula: Formula,
        kept: set[str],
        loss: Callable[[Terms], float],
        toll: float = 0.0,
        savings: Callable[[Terms, Terms], float] = lambda larger, smaller: np.inf,
        together: Together = _one_by_one,
    ) -> set[str]:
        """Add or drop the one term that lowers the loss most, until none does.

        Each term costs `toll`. As in R's `step`, an interaction needs its main effects.
        `savings` is the most by which a model can cost less than a larger one that holds it, so
        that moves which cannot win are never fitted. `together` gives the losses of any models
        that can share their passes over the rows.
        """
        parts = {term_name(term): set(term) for term in formula.terms}
        costs: dict[Terms, float] = {}
        last: dict[str, Terms] = {}

        def cost(terms: Terms) -> float:
            try:
                return loss(terms) + toll * len(terms)
            except FitError:
                return np.inf

        def floor(name: str) -> float:
            """Of a move, from the present model and the one that this move last gave."""
            move, known = terms ^ {name}, (terms, last.get(name, terms))
            larger = (own for own in known if move <= own and costs[own] < np.inf)
            return max((costs[own] - savings(own, move) for own in larger), default=-np.inf)

        def try_out(models: list[Terms]) -> None:
            with contextlib.suppress(FitError):  # and then each is fitted alone
                shared = together([terms for terms in models if terms not in costs])
                costs.update({terms: own + toll * len(terms) for terms, own in shared.items()})
            new = [terms for terms in models if terms not in costs]
            costs.update(zip(new, run_jobs(cost, new, "Selecting"), strict=True))

        def may_change(name: str, terms: Terms) -> bool:
            if name in terms:
                return name not in kept and not any(parts[name] < parts[other] for other in terms)
            return all(other in terms for other in parts if parts[other] < parts[name])

        required = (name for name in parts if any(parts[name] <= parts[own] for own in kept))
        terms = frozenset(parts if self.start == "full" else required)
        try_out([terms])
        for _ in progress(itertools.count(), "Stepping"):
            if not (floors := {name: floor(name) for name in parts if may_change(name, terms)}):
                break
            moves = {name: terms ^ {name} for name in floors}
            try_out([likeliest := moves[min(floors, key=floors.__getitem__)]])
            to_beat = min(costs[terms], costs[likeliest]) + 1e-3  # more than any rounding
            try_out([moves[name] for name in moves if floors[name] < to_beat])
            tried = {name: move for name, move in moves.items() if move in costs}
            best = min(tried, key=lambda name: costs[tried[name]])
            if not costs[tried[best]] < costs[terms] - 1e-9:
                break
            last |= tried | {best: terms}
            terms = tried[best]
        if costs[terms] == np.inf:
            loss(terms)  # no model could be fitted, and this says why
        return set(terms)

    @property
    def way(self) -> str:
        title = in_sentence(self.family.title)
        return f"forward and backward steps from the {self.start} {title} model"


@dataclass(frozen=True, kw_only=True)
class ByAIC(Stepwise):
    start: str = "full"

    def choose(self, formula: Formula, cohort: Cohort, kept: set[str]) -> tuple[set[str], str]:
        data = self.family.rows(formula, cohort)
        check_width(data)
        analysis = Regression(str(formula), self.family)
        words = f"{self.way} for the lowest AIC" + _on(data)

        @functools.lru_cache(1)
        def fitted(terms: Terms) -> SingleRegression:
            return fit_regression(analysis, self.family, data.with_terms(list(terms)))

        def cost(terms: Terms) -> float:
            fit = fitted(terms)
            try:
                return aic(fit)
            except OptionError:
                raise OptionError(
                    "select('aic') needs a plain likelihood, which weights, clusters, repeated "
                    "patients, robust errors, REML, a frailty and firth=True rule out. A risk "
                    "model can use select('auc')."
                ) from None

        equations = len(self.family.equations(data.outcome.levels))
        widths = {term.name: term.width * equations for term in data.design.terms}
        if not _keeps_its_columns(data):
            return self.walk(formula, kept, cost), words

        def savings(larger: Terms, smaller: Terms) -> float:
            return 2 * sum(widths[name] for name in larger - smaller)  # fewer never fit better

        together: Together = _one_by_one
        if self.start == "full":
            with contextlib.suppress(FitError):  # a smaller model may yet be fitted
                together = _within(cost(frozenset(widths)), fitted(frozenset(widths)))
        return self.walk(formula, kept, cost, savings=savings, together=together), words


def _keeps_its_columns(data: ModelFrame) -> bool:
    """Whether each term is coded alike in every model: as it is beside its own parts alone."""
    terms = data.design.terms
    parts = {term.name: {variable.name for variable in term.variables} for term in terms}

    def alone(term: DesignTerm) -> Design:
        return data.with_terms([name for name in parts if parts[name] <= parts[term.name]]).design

    return all(term in alone(term).terms for term in terms if any(v.levels for v in term.variables))


def _within(full_aic: float, full: SingleRegression) -> Together:
    """The AICs of smaller models, as the full one with some coefficients held at zero."""
    regular = full.maximum.estimable.all() and not full.maximum.is_ill_conditioned
    if not (regular and full.true_likelihood) or full.family.profiled_parameters:
        return _one_by_one
    profile = Profile(full.likelihood(), full.maximum)
    positions = {name: full.positions(name) for name in full.design.spans}

    def aics(models: list[Terms]) -> dict[Terms, float]:
        dropped = np.zeros((len(models), len(full.maximum.beta)), bool)
        for mask, terms in zip(dropped, models, strict=True):
            for name in positions.keys() - terms:
                mask[positions[name]] = True
        lost = profile.at_maximum.loglik - profile.logliks_without(dropped, "Selecting")
        return dict(zip(models, full_aic + 2 * (lost - dropped.sum(axis=1)), strict=True))

    return aics


@dataclass(frozen=True, kw_only=True)
class ByAUC(Stepwise):
    start: str = "empty"
    gain: float = 0.001
    folds: int = 5
    seed: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("folds", self.folds, 2)
        if not (isinstance(self.gain, int | float) and 0 <= self.gain < 0.5):
            raise OptionError(
                f"gain must be a small rise in AUC, such as 0.001, not {self.gain!r}."
            )

    def choose(self, formula: Formula, cohort: Cohort, kept: set[str]) -> tuple[set[str], str]:
        data = self.family.rows(formula, cohort).in_memory("Selection by AUC")
        check_width(data)
        inner = folds(
            data.cohort.units(fewest=self.folds)[data.rows],
            data.outcome.value,
            self.folds,
            seed=self.seed,
        )
        chosen = self.walk(
            formula, kept, lambda terms: -self._auc(data.with_terms(list(terms)), inner), self.gain
        )
        metric = "AUC" if data.outcome.time is None else "C-index"
        return chosen, (
            f"{self.way} for the highest mean {metric} in stratified {self.folds}-fold "
            f"cross-validation, each term having to add {self.gain:g}"
        ) + _on(data)

    def _auc(self, data: ModelData, inner: Sequence[Resample]) -> float:
        if not data.design.terms:
            return 0.5
        x, offset = data.centre()[0], data.offset()
        likelihood, scores, start = self.family.likelihood(data, x), [], None
        for fold in inner:
            test = fold.test
            found = maximise(likelihood.take(fold.train), start)
            beta, start = found.beta[: x.shape[1]], found.beta if found.estimable.all() else None
            eta = linear_predictor(x[test], beta, None if offset is None else offset[test])
            outcome, strata = data.outcome.take(test), data.strata.codes[test]
            scores.append(discrimination(outcome, eta, strata, data.sampling.take(test).mass))
        return float(np.mean(scores))


@dataclass(frozen=True, kw_only=True)
class ByLasso(Selector):
    penalty: float | str | None = None
    alpha: float = 1.0
    folds: int = 10
    seed: int = 1

    def choose(self, formula: Formula, cohort: Cohort, kept: set[str]) -> tuple[set[str], str]:
        penalty: Any = "1se" if self.penalty is None else self.penalty
        options = LassoOptions(penalty, self.alpha, tuple(sorted(kept)), self.folds, self.seed)
        fit = Lasso(str(formula), options).estimate(formula, cohort)
        how = f"penalty {fit.penalty:.3g}"
        if not isinstance(self.penalty, float | int):
            rule = "the least error" if self.penalty == "min" else "the one-standard-error rule"
            how += f", by {rule} in {self.folds}-fold cross-validation"
        name = "the LASSO" if self.alpha == 1 else f"an elastic net with alpha {self.alpha:g}"
        return set(fit.selected), f"{name} ({how})"


@dataclass(frozen=True, kw_only=True)
class ByImportance(Selector):
    top: int | None = None
    learner: Any = None
    seed: int = 1

    def __post_init__(self) -> None:
        if self.top is not None:
            check_count("top", self.top, 1)

    def choose(self, formula: Formula, cohort: Cohort, kept: set[str]) -> tuple[set[str], str]:
        if outcome_in(formula, cohort).entry is not None:
            raise OptionError("Trees take no (start, stop] rows. Use select('lasso').")
        default = "survival_boosting" if is_call(formula.outcome, "Surv") else "random_forest"
        learner = default if self.learner is None else self.learner
        formula = replace(formula, strata=(), offsets=())
        learner = find_learner(learner, survival=is_call(formula.outcome, "Surv"))
        fit = Learning(str(formula), learner, {}, self.seed).estimate(formula, cohort)
        try:
            by_column = fit.trained.learner.estimator.feature_importances_
        except (AttributeError, NotImplementedError):
            raise OptionError(
                f"There is no tree importance for {fit.title}. Use learner={default!r}."
            ) from None
        spans = fit.design.spans
        importance = np.array([by_column[span].sum() for span in spans.values()])
        count = self.top or int((importance >= importance.mean()).sum())
        best = [list(spans)[j] for j in np.argsort(-importance, kind="stable")[:count]]
        rule = f"the top {self.top:,}" if self.top else "those at or above the mean"
        return set(best), f"their importance in {fit.title} ({rule})"


def _on(data: ModelFrame) -> str:
    return (
        phrase(", on the {} rows that had every candidate", data.n) if data.n < data.total else ""
    )
