"""A family of regressions: a likelihood, a response, and the few facts that verbs ask of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.measure import Measure
from covstats.core.model_frame import ModelFrame, model_frame
from covstats.core.parameters import Label
from covstats.core.predictor import Response, Scale
from covstats.core.random_effects import NO_SANDWICH, with_sites
from covstats.engine.blocks import Array
from covstats.engine.firth import Firth
from covstats.engine.leverage import Leverage, StandIn, leverage_of, within_strata
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.criterion import MixedLikelihood
from covstats.engine.mixed.integrated import Laplace, Observations, Terms
from covstats.engine.mixed.quadrature import Quadrature
from covstats.engine.mixed.scattered import ScatteredQuadrature, ScatteredRows
from covstats.engine.mixed.structure import Structure
from covstats.engine.newton import Likelihood, maximise
from covstats.engine.partitioned_likelihood import Partitioned
from covstats.errors import FormulaError, OptionError, check_choice, check_share
from covstats.formula import (
    Formula,
    ModelData,
    Node,
    Outcome,
    OutcomeKind,
    PartitionedData,
    read_outcome,
)
from covstats.formula.outcome import Coding
from covstats.formula.syntax import Call
from covstats.formula.terms import NO_RANDOM
from covstats.formula.variable import labels_apart
from covstats.partitions import refuse
from covstats.prose import in_sentence

Intervals = Literal["wald", "profile"]
FAMILIES: dict[str, type[Family]] = {}  # by `name`, for model files
_CODINGS: dict[OutcomeKind, Coding] = {
    "category": "category",
    "count": "number",
    "number": "number",
}


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """Subclass this to add a kind of regression. Its fields are the options of the estimation.

    The parameters are the design's coefficients, for one equation after another, and then any
    ancillary ones, such as thresholds or a scale.
    """

    firth: bool = False
    intervals: Intervals | None = None  # by default Wald's, and profile intervals with `firth`
    confidence: float = 0.95

    name: ClassVar[str]  # in a model file
    title: ClassVar[str]
    measure: ClassVar[Measure]
    kind: ClassVar[OutcomeKind]
    scale: ClassVar[Scale] = "other"  # "hazard" has the baseline hazard as its response
    direction: ClassVar[int] = 1  # -1 if a higher linear predictor means a later event
    has_intercept: ClassVar[bool] = True  # or thresholds, sets or a baseline hazard take its place
    takes_strata: ClassVar[bool] = False
    takes_random: ClassVar[bool] = False  # it gives a `density`, or a `mixed` of its own
    latent_variance: ClassVar[float | None] = None  # of a yes/no outcome, on the link's scale
    takes_frequencies: ClassVar[bool] = True  # the likelihood itself can weight rows by them
    scales_sandwich: ClassVar[bool] = True  # for the number of clusters
    refits_by_weights: ClassVar[bool] = False  # in resamples: see `Reweighting`
    has_rivals: ClassVar[bool] = False  # risks also rest on models of the competing causes
    proportional_odds: ClassVar[bool] = False  # one odds ratio holds at every cut of the outcome
    profiled_parameters: ClassVar[int] = 0  # estimated outside the solver, and counted by the AIC

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __post_init__(self) -> None:
        if not isinstance(self.firth, bool):
            raise OptionError(f"firth must be True or False, not {self.firth!r}.")
        if self.intervals is not None:
            check_choice("intervals", self.intervals, ("wald", "profile"))
        check_share("confidence", self.confidence)

    @abstractmethod
    def likelihood(self, data: ModelData, x: Any) -> Likelihood:
        """The likelihood of rows in memory, whose centred design matrix is `x`."""

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> Response:
        """What turns the linear predictor into predictions, given the ancillary estimates."""
        raise OptionError(f"{self.title} gives no predictions. Use .linear_predictor(data).")

    def learnt(self, data: ModelFrame) -> Family:
        """With any option that it takes from the rows, such as knots, written in."""
        return self

    def disclosures(self, data: ModelFrame) -> list[str]:
        """Why what it `learnt` would give a patient away in a model file, with the remedy."""
        return []

    def rivals(self, data: ModelData) -> Iterable[tuple[Family, ModelData]]:
        """The family and rows of each competing cause's model."""
        return ()

    def for_cause(self, cause: str) -> Family:
        """The same family for another of the competing causes."""
        return self

    def density(self, eta: Array, y: Array, ancillary: Array) -> Terms:
        """Each row's log-likelihood, its slope in `eta`, and minus its second derivative.

        Any ancillary parameters are variances or dispersions, which are not negative.
        """
        raise FormulaError(NO_RANDOM)

    def mixed(
        self, data: ModelFrame, structure: Structure, likelihood: Any, plain: Maximum
    ) -> MixedLikelihood:
        """What is maximised with random effects, starting from the `plain` fit without them."""
        if isinstance(data, PartitionedData):
            rows = ScatteredRows.of(likelihood, self.density)
            return ScatteredQuadrature(structure, rows, plain, data.site_sizes)
        outcome = data.outcome.value, data.sampling.frequencies, data.offset()
        method = Quadrature if structure.is_one_intercept else Laplace
        return method(structure, Observations(self.density, likelihood.matrix, *outcome), plain)

    def check_random(self, bars: list[Call]) -> None:
        """Refuse random effects that it cannot have, before any data are seen."""
        if not self.takes_random:
            raise FormulaError(f"{NO_RANDOM} For a condition, write I({bars[0]}).")
        if self.firth or self.profiled or not self.true_likelihood:
            raise OptionError(NO_SANDWICH)

    def equations(self, categories: tuple[str, ...]) -> tuple[str, ...]:
        """The names of the linear predictors, if there are several."""
        return ("",)

    def ancillary(self, categories: tuple[str, ...]) -> list[Label]:
        return []

    def describe(self, data: ModelFrame) -> str:
        """The model in a sentence or two, for the methods."""
        return f"{self.measure.name}s were estimated by {in_sentence(self.title)}."

    def notes(self, data: ModelFrame, maximum: Maximum) -> list[str]:
        """For the foot of its tables."""
        return []

    def estimate_notes(self, table: pd.DataFrame, maxima: Sequence[Maximum]) -> list[str]:
        """Notes that quote estimates: from `tidy`, or from the maximum of each imputation."""
        return []

    def libraries(self, data: ModelFrame) -> tuple[str, ...]:
        """Those that a report names for it."""
        return ()

    def cautions(self, data: ModelFrame) -> list[str]:
        return []

    @property
    def true_likelihood(self) -> bool:
        """If not, errors are robust and tests are Wald's."""
        return True

    @property
    def profiled(self) -> bool:
        return self.intervals == "profile" or (self.firth and self.intervals is None)

    @property
    def has_events(self) -> bool:
        return self.kind not in ("category", "number")

    @property
    def ratio(self) -> str:
        """What the exponential of a coefficient is called, if anything."""
        return self.measure.name if self.measure.is_ratio else ""

    @property
    def reserved(self) -> list[str]:
        """The columns that its options name, which `.` leaves out."""
        return []

    def read_outcome(self, node: Node, cohort: Cohort) -> Outcome:
        """The outcome in every row, complete or not."""
        return read_outcome(node, cohort, _CODINGS.get(self.kind, "event"))

    def rows(self, formula: Formula, cohort: Cohort) -> ModelFrame:
        """The rows to fit, with their design."""
        if formula.strata and not self.takes_strata:
            raise FormulaError("strata() needs cs.cox or cs.conditional_logistic. Use factor().")
        if not (formula.intercept or self.has_intercept or self.scale == "hazard"):
            raise FormulaError("This model has no intercept to remove. Leave out the 0 or the - 1.")
        groups = dict.fromkeys(node for term in formula.random for node in term.groups)
        if groups and cohort.partitioned:
            self._check_scattered(formula)
        needed = {label: str(node) for node, label in labels_apart(groups, cohort).items()}
        repeat = not self.takes_frequencies
        data = model_frame(formula, cohort, self.read_outcome, repeat=repeat, needed=needed)
        if groups:
            fixed_variance = self.kind not in ("binary", "number") and not self.ancillary(())
            data = with_sites(data, one_row_each=fixed_variance, whole_sites=self.kind != "number")
        intercept = formula.intercept and self.has_intercept
        if intercept == data.design.intercept:
            return data
        return replace(data, design=replace(data.design, intercept=intercept))

    def _check_scattered(self, formula: Formula) -> None:
        (term, *others) = formula.random
        if self.scale == "hazard":
            refuse("A Cox model with random effects")
        if others or term.slopes or term.groups[1:]:
            refuse("A model with more random effects than one intercept, as in (1 | site),")

    def partitioned(self, data: PartitionedData, centres: Array) -> Partitioned:
        """The likelihood of rows that lie in partitions."""
        refuse("This model")

    def solve(self, data: ModelFrame, likelihood: Likelihood) -> Maximum:
        """The estimates, with the covariance that the study design needs.

        To save memory, the likelihood's design matrix may be overwritten.
        """
        if self.true_likelihood and not data.sampling.robust:
            return Firth(likelihood).maximum() if self.firth else self.maximise(likelihood)
        why = (
            "The cohort's design"
            if data.sampling.has_scheme
            else "Patients have several rows, which"
        )
        self.check_robust(f"{why} needs robust errors")
        maximum, sampling = self.maximise(likelihood), data.sampling
        beta, bread, likelihood = maximum.beta, maximum.inverse_information, likelihood.at(maximum)
        likelihood = likelihood.held_at(beta)
        factor = self.sandwich_factor(data, maximum)
        leverage = self._leverage(data, likelihood, maximum, factor)
        spread = likelihood.robust_covariance(beta, bread, sampling)  # type: ignore[arg-type]
        return maximum.sandwiched(spread * factor, leverage)

    def _leverage(
        self, data: ModelFrame, likelihood: Likelihood, maximum: Maximum, factor: float
    ) -> Leverage | None:
        """That of the design for each equation, and that of a mean for each other parameter."""
        width, beta = data.design.width, maximum.beta
        stratified, whole = bool(data.design.strata), data if isinstance(data, ModelData) else None

        def stand_in(part: Any) -> StandIn:
            """A partition's likelihood knows the sampling and strata of its own rows."""
            (x, information), own = part.linearised(beta), (whole or part).sampling
            if information is None:
                information = np.ones(len(x)) if own.mass is None else own.mass
            strata = (whole.strata.codes if whole else part.strata) if stratified else None
            return StandIn(x, information, own, strata)

        rows = likelihood.parts.map(stand_in).kept()
        if stratified:
            rows = within_strata(rows, data.n * width)
        if not self.has_intercept:
            rows = rows.map(
                lambda own: own._replace(x=own.x.with_columns(np.ones((len(own.x), 1))))
            )
        found = leverage_of(rows, data.sampling, data.design.intercept)
        if not found:
            return None
        equations = len(self.equations(data.outcome.levels if self.kind == "category" else ()))
        variances = maximum.inverse_information.diagonal()
        forms, span = np.zeros((3, len(beta), len(beta))), width * equations
        own = found.forms[:, :width, :width]
        for at in (slice(k * width, (k + 1) * width) for k in range(equations)):
            forms[:, at, at], finite = own, maximum.estimable[at] & (own[0].diagonal() > 0)
            if finite.any():  # to the scale of the likelihood, which the stand-in need not have
                forms[:, at, at] *= np.median(variances[at][finite] / own[0].diagonal()[finite])
        others = np.diag(variances * (np.arange(len(beta)) >= span))
        found = replace(found, forms=forms, factor=factor, floored=self.kind != "number")
        return found.plus_mean(others)

    def maximise(self, likelihood: Likelihood) -> Maximum:
        return maximise(likelihood)

    def sandwich_factor(self, data: ModelFrame, maximum: Maximum) -> float:
        """A survey's variance has its factors already."""
        return 1 if data.sampling.is_survey else self.small_sample_factor(data, maximum)

    def small_sample_factor(self, data: ModelFrame, maximum: Maximum) -> float:
        """What a robust variance is multiplied by: G / (G - 1) for G clusters, as in `vcovCL`."""
        count = data.sampling.cluster_count
        return count / (count - 1) if count and self.scales_sandwich else 1

    def residual_df(self, data: ModelFrame, maximum: Maximum) -> float:
        """Of Student's t, for tests and intervals; infinite for the normal."""
        return np.inf

    def uncentring(self, centres: Array, intercept: bool, equations: int, size: int) -> Array:
        """The matrix that turns the `size` parameters for centred columns into the design's."""
        matrix, width = np.eye(size), len(centres)
        for first in range(0, width * equations, width) if intercept else ():
            matrix[first, first : first + width] -= centres
        return matrix

    def check_robust(self, reason: str) -> None:
        if self.firth:
            raise OptionError(
                f"{reason}, and those are far too small in the sparse data that firth=True is "
                "for. Pool rare levels instead, or fit one row for each patient."
            )
        if self.profiled:
            raise OptionError(f'{reason}, which give no profile intervals. Use intervals="wald".')

    @property
    def interval_kind(self) -> str:
        if self.profiled:
            return "penalised profile-likelihood" if self.firth else "profile-likelihood"
        return "t-based" if self.kind == "number" else "Wald"


def likelihood_of(
    family: Family, data: ModelFrame, centres: Array | None = None
) -> tuple[Likelihood, Array]:
    """The likelihood of the centred columns, and their centres, which are found if not given."""
    if isinstance(data, PartitionedData):
        middle = data.centres() if centres is None else centres
        sample = data.sample.map(lambda own: family.likelihood(own, own.centred(middle)))
        return replace(family.partitioned(data, middle), sample=sample), middle
    x, centres = data.centre() if centres is None else (data.centred(centres), centres)
    return family.likelihood(data, x), centres
