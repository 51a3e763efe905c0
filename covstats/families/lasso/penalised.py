"""Penalised regression of a binary, continuous or survival outcome."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.analysis import Analysis
from covstats.core.baseline import BaselineHazard
from covstats.core.coefficient_table import column_labels
from covstats.core.family import Family
from covstats.core.model import Model
from covstats.core.predictor import LinearPredictor, Response
from covstats.core.support import Support
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.families.lasso import displays
from covstats.families.lasso.problem import LassoOptions, LassoProblem, PenaltyPath
from covstats.formula import Design, Formula, Node, Outcome, OutcomeKind
from covstats.parallel import single_threaded_blas
from covstats.prose import in_sentence, listing
from covstats.render import Column, Number, Row, Table
from covstats.render.cells import significant
from covstats.render.withholding import resting
from covstats.result import Exhibit, Record, Summary
from covstats.steps.step import prepare

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_BALANCED_PATH = "After balance(), only a cross-validated fit has a path."
_MOST_BARS = 40


@dataclass(frozen=True)
class Lasso(Analysis):
    options: LassoOptions

    def read_outcome(self, node: Node, cohort: Cohort) -> Outcome:
        return self.options.family(Formula(node, ()), cohort).read_outcome(node, cohort)

    def problem(self, formula: Formula, cohort: Cohort) -> LassoProblem:
        return LassoProblem(self.options, formula, cohort)

    def after_steps(self, cohort: Cohort) -> LassoProblem:
        own = self.arranged(cohort)
        formula, cohort, _ = prepare(own.plan.preparation, self.parse(cohort), cohort)
        return own.problem(formula, cohort)

    def path(self, cohort: Cohort) -> Summary:
        if self.plan.balance:
            raise OptionError(_BALANCED_PATH)
        cohort = self.sampled(cohort)
        with single_threaded_blas():
            problem = self.after_steps(cohort)
            search = problem.search()
        return displays.path(
            search,
            problem.data.design,
            problem.record(),
            None,
            Support.of([problem.data], self.kind),
        )

    def estimate(self, formula: Formula, cohort: Cohort) -> LassoModel:
        with single_threaded_blas():
            problem = self.problem(formula, cohort)
        return self.solved(problem, formula, cohort)

    def solved(self, problem: LassoProblem, formula: Formula, cohort: Cohort) -> LassoModel:
        options = self.options
        with single_threaded_blas():
            if isinstance(options.penalty, str):
                search = problem.search(cross_validate=True)
                chosen = search.chosen(options.penalty)
                penalty, beta = float(search.penalties[chosen]), search.betas[chosen]
            else:
                search, penalty = None, float(options.penalty)
                beta = problem.in_design(problem.net.at(penalty))
        return LassoModel(
            analysis=self,
            formula=formula,
            outcome=in_sentence(problem.data.outcome.label),
            sample=problem.sample,
            history=problem.record() + Record(displays.tuning(options, penalty, self.kind)),
            cautions=problem.cautions(),
            notes=problem.footnotes(),
            cohort=cohort,
            family=problem.family,
            design=problem.data.design,
            definition=problem.data.outcome.definition,
            penalty=penalty,
            beta=beta,
            centres=problem.centres,
            scales=problem.scales(),
            search=search,
            baseline=problem.baseline(beta),
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LassoModel(Model):
    analysis: Lasso
    family: Family
    design: Design
    definition: str  # what counts as the event, or the outcome's label
    penalty: float
    beta: Array  # of the design's own columns
    centres: Array  # a middle value of each, at which the baseline hazard holds
    scales: Array  # their standard deviations
    search: PenaltyPath | None  # None where the penalty was given
    baseline: BaselineHazard | None

    without_covariance = "Shrunken estimates have no valid errors: fit a regression instead."

    @property
    def title(self) -> str:
        return f"penalised {in_sentence(self.family.title)}"

    @property
    def kind(self) -> OutcomeKind:
        return self.family.kind

    @property
    def ratio(self) -> str:
        return self.family.ratio

    @property
    def selected(self) -> tuple[str, ...]:
        return tuple(name for name, span in self.design.spans.items() if self.beta[span].any())

    @functools.cached_property
    def linear(self) -> LinearPredictor:
        centres = self.centres if self.baseline else np.zeros(len(self.beta))
        return LinearPredictor(
            self.design, self.beta[None], centres, self.family.scale, self.family.ratio
        )

    @property
    def response(self) -> Response:
        return self.baseline or self.family.response(np.empty(0), ())

    def read_outcome(self, cohort: Cohort) -> Outcome:
        assert self.formula.outcome is not None
        return self.family.read_outcome(self.formula.outcome, cohort)

    def tidy(self) -> pd.DataFrame:
        named = [(column.name, column.term, column.level) for column in self.design.columns]
        unknown = dict.fromkeys(
            ["std_error", "statistic", "p_value", "conf_low", "conf_high"], np.nan
        )
        return pd.DataFrame(named, columns=["term", "variable", "level"]).assign(
            estimate=self.beta, **unknown
        )

    def table(self) -> Table:
        design, labels, ratio = self.design, column_labels(self.design), self.family.ratio
        rows, fewest = [], self.support.of_coefficients(design)
        for j in np.flatnonzero(self.beta):
            cells = [significant(self.beta[j])]
            if ratio and j >= design.intercept:
                cells.append(Number(np.exp(self.beta[j]), 3))
            rows.append(Row([labels[j], *(resting(cell, fewest[j]) for cell in cells)]))
        size = self.size(self.definition)
        notes = [
            f"Penalised {in_sentence(self.family.title)}; " + size + ". At a penalty of "
            f"{self.penalty:.3g}, {len(self.selected):,} of {len(design.terms):,} predictors "
            "stayed; the coefficients that are not shown are zero.",
            "Estimates are per unit and shrunk towards zero, so they have no intervals or P "
            "values.",
        ]
        if references := listing(
            f"{v.levels[0]} for {in_sentence(v.label)}"
            for term in design.terms
            for v in term.variables
            if term.name in self.selected and len(term.variables) == 1 and v.levels and not v.yes_no
        ):
            notes.append(f"The reference is {references}.")
        columns = [Column(header) for header in ("Variable", "Coefficient", ratio) if header]
        title = f"Penalised coefficients for {self.outcome}"
        if any(step.fills_gaps for step in self.learnt):
            notes.append("Missing predictors were imputed.")
        of_intervals = {step.note for step in self.learnt}  # and it has none
        notes += (note for note in self.notes if note not in of_intervals)
        return Table(title, columns, rows, [*notes, *self.cautions])

    def plot(self) -> Figure:
        from covstats.render.importance_plots import bar_plot

        first = self.design.intercept
        effects, labels = (self.beta * self.scales)[first:], column_labels(self.design)[first:]
        count = int(np.count_nonzero(effects))
        largest = np.argsort(-np.abs(effects), kind="stable")[: min(count, _MOST_BARS)]
        shown = largest[np.argsort(-effects[largest], kind="stable")]
        notes = [f"At a penalty of {self.penalty:.3g}, {count:,} coefficients were not zero."]
        if count > _MOST_BARS:
            notes.append(f"The {_MOST_BARS} largest are shown.")
        return bar_plot(
            [labels[j] for j in shown],
            effects[shown],
            self.support.of_coefficients(self.design)[first:][shown],
            caption=f"Penalised coefficients for {self.outcome}",
            axis_label="Coefficient per standard deviation",
            notes=notes,
        )

    def path(self) -> Summary:
        return displays.path(
            self._whole_path, self.design, self.record(), self.penalty, self.support
        )

    def cross_validation(self) -> Summary:
        if self.search is None:
            raise OptionError("The penalty was given. Leave out penalty= to cross-validate it.")
        folds = self.analysis.options.folds
        return displays.cross_validation(self.search, self.design, self.record(), self.kind, folds)

    def exhibits(self) -> list[Exhibit]:
        bars = [Exhibit(self.plot(), repeats=True)] if self.selected else []
        search = [self.path().plot(), self.cross_validation().plot()] if self.search else []
        traces = [Exhibit(figure, supplementary=True) for figure in search]
        return [Exhibit(self.table(), ("adjusted_estimates",)), *bars, *traces]

    @functools.cached_property
    def _whole_path(self) -> PenaltyPath:
        if self.search:
            return self.search
        if self.analysis.plan.balance:
            raise OptionError(_BALANCED_PATH)
        with single_threaded_blas():
            return self.analysis.after_steps(self.training).search()
