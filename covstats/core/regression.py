"""Fitting any family to one set of rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.analysis import Analysis
from covstats.core.baseline import BaselineHazard
from covstats.core.causes_together import first_cause_risks
from covstats.core.crude import crude_fits
from covstats.core.exposure import variables_named
from covstats.core.family import Family, likelihood_of
from covstats.core.mixed_fit import profiled_variations, with_random_effects
from covstats.core.model import NO_ROWS, times_of
from covstats.core.model_frame import ModelFrame, sample_of
from covstats.core.parameters import Label, Parameters, correction_note
from covstats.core.predictor import LinearPredictor, Response
from covstats.core.random_effects import NO_SANDWICH, few_groups_note, structure_of
from covstats.core.regression_account import account_of
from covstats.core.regression_model import RegressionModel, estimate_cautions
from covstats.engine.blocks import Array
from covstats.engine.firth import Firth
from covstats.engine.matrix import DesignMatrix
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.scattered import summed_equations
from covstats.engine.newton import Likelihood, NoConvergence
from covstats.engine.profile_likelihood import profile_limits
from covstats.errors import DataError, FitError, OptionError, examples, suggestion
from covstats.formula import (
    Design,
    DesignRows,
    Formula,
    ModelData,
    Node,
    Outcome,
    OutcomeKind,
    replay,
)
from covstats.formula.terms import bars_in
from covstats.prose import in_sentence
from covstats.result import Record

MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Regression(Analysis):
    family: Family

    def __post_init__(self) -> None:
        if not isinstance(self.exposure, str | None):
            raise OptionError(f"exposure names one column or term, not {self.exposure!r}.")
        if self.study.weights or self.study.cluster or not self.family.true_likelihood:
            self.family.check_robust("This model or its weights or clusters need robust errors")
        if bars := bars_in(self.formula):
            self.family.check_random(bars)
            if self.study.weights or self.study.cluster:
                raise OptionError(NO_SANDWICH)
            if self.plan.balance:
                raise OptionError(
                    "balance() copies or invents patients, which would distort the variances of "
                    "random effects. Leave it out."
                )

    @property
    def takes_random(self) -> bool:
        return True

    @property
    def kind(self) -> OutcomeKind:
        return self.family.kind

    def apart(self, cohort: Cohort) -> list[str]:
        return [*super().apart(cohort), *self.family.reserved]

    def read_outcome(self, node: Node, cohort: Cohort) -> Outcome:
        return self.family.read_outcome(node, cohort)

    def estimate(self, formula: Formula, cohort: Cohort) -> RegressionModel:
        return fit_regression(self, self.family, self.checked(self.family.rows(formula, cohort)))

    def checked(self, data: ModelFrame) -> ModelFrame:
        if self.exposure is not None and not variables_named(data.design, self.exposure):
            names = [variable.name for variable in data.design.variables]
            raise OptionError(
                f"The exposure {self.exposure!r} is not among the model's predictors. "
                f"{suggestion(self.exposure, names)} A selection keeps it only if it is in keep=."
            )
        return data


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SingleRegression(RegressionModel):
    centres: Array  # subtracted from the design's columns, for accuracy
    maximum: Maximum  # in terms of the centred columns
    df: float = np.inf
    surveyed: bool = False
    data: ModelFrame | None = None
    # What would need the rows, in a model that no longer has them.
    kept_baseline: BaselineHazard | None = None
    kept_coefficients: pd.DataFrame | None = None
    kept_rivals: tuple[SingleRegression, ...] | None = None
    kept_limits: Array | None = None  # of `variance_limits`

    @functools.cached_property
    def parameters(self) -> Parameters:
        labels = parameter_labels(self.family, self.design, self.categories)
        found = self.maximum.transformed(self.uncentring)
        return Parameters(
            found.beta,
            found.covariance,
            self.df,
            labels,
            found.aliased,
            found.unbounded,
            leverage=found.leverage,
            surveyed=self.surveyed,
            satterthwaite=found.satterthwaite,
        )

    @property
    def uncentring(self) -> Array:
        shape = self.design.intercept, len(self.equations), len(self.maximum.beta)
        return self.family.uncentring(self.centres, *shape)

    @functools.cached_property
    def linear(self) -> LinearPredictor:
        return linear_predictor_of(self, self.maximum.beta, self.centres)

    @functools.cached_property
    def response(self) -> Response:
        if self.family.scale == "hazard" and not self.has_rivals:
            return self.averaged(self.baseline)
        ancillary = self.maximum.beta[self.linear.beta.size :]
        return self.averaged(self.family.response(ancillary, self.categories))

    @functools.cached_property
    def variance_limits(self) -> Array:
        """Profile limits for each of the model's `variations`."""
        if self.kept_limits is not None:
            return self.kept_limits
        likelihood, _ = likelihood_of(self.family, self.frame, self.centres)
        return profiled_variations(self.family, self.frame, likelihood)

    @functools.cached_property
    def baseline(self) -> BaselineHazard:
        if self.kept_baseline:
            return self.kept_baseline
        return BaselineHazard.of(self.likelihood(), self.maximum.beta, self.frame.follow_up)

    @functools.cached_property
    def baseline_slopes(self) -> Array:
        """Sums over small risk sets would give patients away, so no model file holds them."""
        slopes = self.likelihood().baseline_slopes(self.maximum.beta)
        return np.pad(slopes, [(0, 1), (0, len(self.averaged(self.baseline).ancillary))])

    @functools.cached_property
    def rival_fits(self) -> tuple[SingleRegression, ...]:
        """Fitted on request, since crude and subgroup models never need them."""
        if self.kept_rivals is not None or not self.has_rivals:
            return self.kept_rivals or ()
        others = self.family.rivals(self.rows)
        return tuple(replace(fit_regression(self.analysis, *own), kept_rivals=()) for own in others)

    @functools.cached_property
    def rivals(self) -> tuple[SingleRegression, ...]:
        fits = (replace(self, kept_rivals=()), *self.rival_fits) if self.rival_fits else ()
        analysis: Any = self.analysis  # a `Regression`
        return tuple(
            replace(
                replace(fit, learnt=()).after(self.learnt),
                analysis=replace(analysis, family=fit.family),
                cohort=self.cohort,
                preparation=self.preparation,
                kept_ranges=self.kept_ranges,
                kept_rivals=tuple(other for other in fits if other is not fit),
            )
            for fit in fits[1:]
        )

    def cause_predictors(self, rows: DesignRows) -> Array:
        """Rows by causes: the model's own linear predictor, and then those of its rivals."""
        return np.hstack([fit.linear.at(rows) for fit in (self, *self.rival_fits)])

    def output(self, cohort: Cohort, time: float | None) -> Array:
        if not self.has_rivals:
            return super().output(cohort, time)
        rows = replay(self.design, cohort)
        baselines = [fit.baseline for fit in (self, *self.rival_fits)]
        target, *_ = (own.target(rows, times_of(time)) for own in baselines)
        risks = first_cause_risks(baselines, self.cause_predictors(rows), target)
        return rows.spread(self.bounded(risks[:, 0]))

    @property
    def each(self) -> Sequence[SingleRegression]:
        return (self,)

    def pooled(self, estimate: Callable[[SingleRegression], Parameters]) -> Parameters:
        return estimate(self)

    def refitted(self, change: Callable[[SingleRegression], ModelFrame]) -> SingleRegression:
        return fit_regression(self.analysis, self.family, change(self))

    @functools.cached_property
    def crude(self) -> list[SingleRegression]:
        fit = functools.partial(fit_regression, self.analysis, self.family)
        return crude_fits(fit, self.frame, self.family.takes_frequencies)

    @property
    def frame(self) -> ModelFrame:
        if self.data is None:
            raise OptionError(NO_ROWS)
        return self.data

    @property
    def rows(self) -> ModelData:
        return self.frame.in_memory()

    @property
    def true_likelihood(self) -> bool:
        """Whether likelihood ratios mean anything: not with weights, clusters or random effects."""
        return not self.maximum.robust and self.maximum.random is None

    @property
    def rank(self) -> int:
        """The parameters that were estimated."""
        return int((~self.maximum.aliased).sum())

    def likelihood(self) -> Any:
        """Rebuilt on request, so that a model keeps no design matrix. Random effects are held."""
        found: Any = likelihood_of(self.family, self.frame, self.centres)[0].at(self.maximum)
        if self.maximum.random is None:
            return found
        effects = self.maximum.random.effects
        added = None if self.frame.cohort.partitioned else structure_of(self.rows).added(effects)

        def held(part: Any) -> Any:
            own = effects[part.sampling.clusters] if added is None else added
            return replace(part, offset=own if part.offset is None else part.offset + own)

        return found.changed(held)

    def fitted_predictor(self) -> Array:
        """In the fitted rows, the linear predictor of the centred columns and random effects."""
        likelihood = self.likelihood()
        return self.linear.of(likelihood.x, likelihood.offset)[:, 0]

    def objective(self) -> Likelihood:
        """What was maximised."""
        return Firth(self.likelihood()) if self.family.firth else self.likelihood()

    def absorbed(self, likelihood: Any) -> Array:
        """How far each random effect gives way as each coefficient rises."""
        variances = self.components / (self.components[-1] if self.kind == "number" else 1)
        structure, beta = structure_of(self.frame), self.maximum.beta
        if self.frame.cohort.partitioned:
            parts = likelihood.parts.map(
                lambda own: (own.sampling.clusters, own.matrix, own.row_information(beta), own.y)
            )
            sums = summed_equations(structure, parts)
            return structure.absorbed(sums.grams, sums.products[:, :-1], variances)
        x, weights = likelihood.matrix, likelihood.row_information(beta)
        return structure.absorbed(
            structure.grams(weights), structure.products(x, weights), variances
        )

    def responsive(self) -> Any:
        """The likelihood whose scores allow for random effects that give way to a row."""
        found = self.likelihood()
        if not self.design.varying or self.family.scale == "hazard":
            return found
        shared = structure_of(self.rows).added(self.absorbed(found))
        offset = found.offset + shared @ self.maximum.beta[: self.design.width]
        return replace(found, x=DesignMatrix(found.matrix.dense() - shared), offset=offset)

    def influence(self) -> Array:
        """To first order, how far each row moves each parameter of the centred columns."""
        scores = self.responsive().scores(self.maximum.beta)
        return (self.maximum.inverse_information @ scores.T).T  # column-major, like the design

    def tidy(self) -> pd.DataFrame:
        return self._coefficients.copy()

    @functools.cached_property
    def _coefficients(self) -> pd.DataFrame:
        if self.kept_coefficients is not None:
            return self.kept_coefficients
        table, family = super().tidy(), self.family
        if not family.profiled:
            return table
        found = self.objective(), self.maximum, self.uncentring
        limits = pd.DataFrame(profile_limits(*found, family.confidence, tests=family.firth))
        table.loc[limits.index, limits.columns] = limits
        return table

    def without_rows(self) -> Self:
        baseline = self.baseline if self.family.scale == "hazard" else None
        coefficients = self._coefficients if self.family.profiled else None
        rivals = tuple(fit.without_rows() for fit in self.rival_fits) if self.has_rivals else None
        return replace(
            self,
            cohort=None,
            data=None,
            kept_baseline=baseline,
            kept_coefficients=coefficients,
            kept_rivals=rivals,
            kept_limits=self.variance_limits if self.design.varying else None,
        )


def fit_regression(analysis: Analysis, family: Family, data: ModelFrame) -> SingleRegression:
    """Fit to rows that are already chosen and coded."""
    check_width(data)
    design, outcome = data.design, data.outcome
    if family.has_events and not data.events:
        raise FitError(f"None of the {data.n:,} rows has the event ({outcome.definition}).")
    if family.kind == "binary" and data.events == data.n:
        raise FitError(f"All {data.n:,} rows have the event ({outcome.definition}).")
    family = family.learnt(data)
    (likelihood, centres), random = likelihood_of(family, data), None
    try:
        maximum = family.solve(data, likelihood)
        if design.varying:
            maximum, random = with_random_effects(family, data, likelihood, maximum)
    except NoConvergence as error:
        names = examples(design.columns[j].name for j in error.suspects if j < design.width)
        raise FitError(f"{error} Look at {names}." if names else str(error)) from None
    exposure = variables_named(design, analysis.exposure)
    correction = correction_note(maximum.leverage) or few_groups_note(maximum)
    facts, notes = account_of(family, data, maximum, exposure, random, correction)
    sample = sample_of(family.title, data, family.has_events)
    model = SingleRegression(
        analysis=analysis,
        formula=data.formula,
        sample=sample,
        history=data.cohort.record(sample) + Record(facts, libraries=family.libraries(data)),
        outcome=in_sentence(outcome.label),
        cautions=tuple(family.cautions(data)),
        notes=notes,
        cohort=data.cohort,
        family=family,
        design=design,
        exposure=exposure,
        definition=outcome.definition,
        missing=dict(data.missing),
        categories=outcome.levels if family.kind == "category" else (),
        centres=centres,
        maximum=maximum,
        df=data.sampling.df if data.sampling.is_survey else family.residual_df(data, maximum),
        surveyed=data.sampling.is_survey,
        data=data,
    )
    if maximum.estimable.all() and not correction:
        return model
    return replace(model, cautions=estimate_cautions(model.parameters) + model.cautions)


def parameter_labels(
    family: Family, design: Design, categories: tuple[str, ...]
) -> tuple[Label, ...]:
    coefficients = (
        Label(column.name, column.term, column.level, "coefficient", equation)
        for equation in family.equations(categories)
        for column in design.columns
    )
    return (*coefficients, *family.ancillary(categories))


def linear_predictor_of(model: RegressionModel, values: Array, centres: Array) -> LinearPredictor:
    """From the `values` of a regression's parameters, for the columns less their `centres`."""
    design, family = model.design, model.family
    infinite = np.asarray(model.parameters.unbounded)
    terms = design.terms if infinite.any() else ()
    return LinearPredictor(
        design,
        values[: len(model.equations) * design.width].reshape(len(model.equations), design.width),
        centres,
        # A mean over random effects is not the link's inverse of this.
        "other" if design.varying and family.scale in ("logit", "log") else family.scale,
        family.ratio,
        tuple(term.name for term in terms if infinite[model.positions(term.name)].any()),
        family.direction,
    )


def check_width(data: ModelFrame, equations: int = 1) -> None:
    if (width := data.design.width * equations) > MAX_COLUMNS:
        raise DataError(
            f"The design has {width:,} columns, over the limit of "
            f"{MAX_COLUMNS:,} for a regression. Pool rare levels, or use cs.lasso."
        )
