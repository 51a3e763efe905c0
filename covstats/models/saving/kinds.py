"""Format version 1: the only classes that a model file can name, and the fields that it holds.

Tags and field names belong to the format, and never change. A class may move or be renamed, and
`name=attribute` ties a field to an attribute of another name. A class also has the fields of its
listed bases. A field that is added later needs a default, for the files that lack it.
"""

from __future__ import annotations

import functools

import numpy as np

from covstats.cohort.operations import Change, Definition
from covstats.engine.frailty import Frailties
from covstats.engine.newton import Maximum
from covstats.engine.rubin import Pooled
from covstats.formula import Design, DesignTerm, Formula, Variable
from covstats.formula.syntax import Call, Constant, Name
from covstats.learners import tuning
from covstats.learners.learner import Learner
from covstats.learners.survival import Curves
from covstats.learners.training import Trained
from covstats.models.assessment.recalibration import RecalibratedFit
from covstats.models.base.fit import Fit
from covstats.models.base.sampling import Sampled
from covstats.models.base.specification import Specification
from covstats.models.regressions.conditional_logistic import ConditionalFit, ConditionalLogistic
from covstats.models.regressions.glm import GeneralisedFit
from covstats.models.regressions.linear import Linear, LinearFit
from covstats.models.regressions.logistic import Logistic, LogisticFit
from covstats.models.regressions.ordinal import Ordinal, OrdinalFit
from covstats.models.regressions.poisson import Poisson, RiskRatio, RobustPoisson
from covstats.models.regressions.pooled import PooledFit
from covstats.models.regressions.regression import Regression
from covstats.models.regressions.regression_fit import RegressionFit
from covstats.models.risk import lasso_problem, selectors
from covstats.models.risk.ensemble import Ensemble, EnsembleFit
from covstats.models.risk.lasso import Lasso, LassoFit
from covstats.models.risk.model import Model, ModelFit
from covstats.models.survival.baseline import BaselineHazard
from covstats.models.survival.cox import Cox, CoxFit
from covstats.models.survival.fine_gray import FineGray, FineGrayFit
from covstats.models.survival.frailty import FrailtyCox, FrailtyFit
from covstats.models.survival.parametric import LogNormal, ParametricFit, Weibull
from covstats.result import Exclusion, Method, Record, Sample
from covstats.steps.balance import Balance
from covstats.steps.calibration import Calibrate, IsotonicCalibration, LogisticCalibration
from covstats.steps.columns import Column
from covstats.steps.forest_imputer import Forest, ForestImputer
from covstats.steps.imputation import Impute, Imputer
from covstats.steps.plan import Plan
from covstats.steps.selection import DropMissing, Screen, Selection, Selector
from covstats.steps.step import Learnt
from covstats.steps.threshold import Threshold
from covstats.steps.transformation import Curve, Transform, Transformer

MAX_COLUMNS = 1_000_000

_BASES: dict[type, str] = {
    Fit: "formula outcome threshold specification sample record=made cautions notes preparation "
    "steps=learnt tuning calibration",
    RegressionFit: "definition coefficients=_coefficients design missing centres maximum df",
    Specification: "formula plan=steps",
    Sampled: "weights frequencies cluster",
    Regression: "firth intervals confidence",
    Selector: "keep weights",
    selectors.Stepwise: "model start",
    Learnt: "method note",
}

KINDS: dict[str, tuple[type, str]] = {
    "logistic fit": (LogisticFit, ""),
    "linear fit": (LinearFit, ""),
    "glm fit": (GeneralisedFit, ""),
    "ordinal fit": (OrdinalFit, "categories"),
    "conditional logistic fit": (ConditionalFit, ""),
    "cox fit": (CoxFit, "baseline"),
    "frailty fit": (FrailtyFit, "frailties"),
    "fine-gray fit": (FineGrayFit, "baseline"),
    "parametric fit": (ParametricFit, ""),
    "pooled fit": (PooledFit, "pooled fits"),
    "lasso fit": (
        LassoFit,
        "kind definition penalty coefficients=_coefficients design footnotes beta centres scales "
        "path=search baseline",
    ),
    "learner fit": (ModelFit, "design trained curves"),
    "ensemble fit": (EnsembleFit, "weights members=voters"),
    "recalibrated fit": (RecalibratedFit, "update original"),
    # Their estimates
    "maximum": (Maximum, "beta covariance loglik aliased growth naive robust"),
    "baseline hazard": (BaselineHazard, "strata starts follow_up time hazard variance shift"),
    "frailties": (Frailties, "variance effects errors"),
    "pooled estimates": (Pooled, "beta within between imputations complete_df"),
    "lasso path": (lasso_problem.PenaltyPath, "penalties betas scales error std_error"),
    "trained learner": (Trained, "learner centres scales"),
    "survival curves": (Curves, "link"),
    # Specifications
    "logistic": (Logistic, ""),
    "linear": (Linear, ""),
    "poisson": (Poisson, ""),
    "robust poisson": (RobustPoisson, ""),
    "risk ratio": (RiskRatio, ""),
    "ordinal": (Ordinal, ""),
    "conditional logistic": (ConditionalLogistic, ""),
    "cox": (Cox, "ties"),
    "frailty cox": (FrailtyCox, "frailty"),
    "fine-gray": (FineGray, "cause censored"),
    "weibull": (Weibull, ""),
    "lognormal": (LogNormal, ""),
    "lasso": (Lasso, "penalty alpha keep folds seed ties"),
    "model": (Model, "learner parameters seed searched"),
    "ensemble": (Ensemble, "members weights=shares sampling_weights=weights"),
    "learner": (
        Learner,
        "title library space scaled gives_risks keeps_rows slow_above rounds subsample sparse "
        "estimator",
    ),
    # Steps, as they were asked for
    "plan": (Plan, "preparation balance tune=search calibrate threshold"),
    "drop missing": (DropMissing, "above"),
    "impute": (Impute, "method refit seed"),
    "transform": (Transform, "methods"),
    "select by screen": (Screen, "top p missing adjust test seed"),
    "select by aic": (selectors.ByAIC, ""),
    "select by auc": (selectors.ByAUC, "gain folds seed"),
    "select by lasso": (selectors.ByLasso, "penalty alpha folds seed"),
    "select by importance": (selectors.ByImportance, "top learner seed"),
    "balance": (Balance, "method ratio bags seed"),
    "tune": (tuning.Search, "trials folds rows space seed"),
    "calibrate": (Calibrate, "method folds seed"),
    "threshold": (Threshold, "rule value"),
    # Steps, as they were learnt
    "selection": (Selection, "terms"),
    "imputer": (Imputer, "step columns typical forests=forest"),
    "imputing forests": (ForestImputer, "guesses order forests"),
    "imputing forest": (Forest, "target levels slopes roots column right number"),
    "transformer": (Transformer, "curves"),
    "transformation": (Curve, "column label family power unit least centre scale"),
    "predictor column": (Column, "name label kind categorical levels choices"),
    "tuning": (tuning.Tuning, "parameters score metric trials method"),
    "logistic calibration": (LogisticCalibration, "margin intercept slope"),
    "isotonic calibration": (IsotonicCalibration, "scores risks"),
    # Formulas
    "formula": (Formula, "outcome terms intercept strata offsets"),
    "design": (Design, "terms intercept strata offsets"),
    "term": (DesignTerm, "variables every_level"),
    "variable": (Variable, "name label expression levels binary quartiles"),
    "column": (Name, "name"),
    "constant": (Constant, "value"),
    "call": (Call, "function args keywords"),
    # The record
    "record": (Record, "methods samples libraries"),
    "method": (Method, "topic text model"),
    "sample": (Sample, "analysis loaded exclusions lost events cohort patients"),
    "exclusion": (Exclusion, "reason rows left patients"),
    "definition": (Definition, "column expression learnt functions withheld replaces harmless"),
    "change": (Change, "column source"),
}
TAGS = {kind: tag for tag, (kind, _) in KINDS.items()}


@functools.cache
def fields_of(kind: type) -> dict[str, str]:
    """Each field's attribute. A subclass's come first, so that coefficients open the file."""
    listed = _BASES | dict(KINDS.values())
    fields = " ".join(listed.get(base, "") for base in kind.__mro__).split()
    attributes: dict[str, str] = {}
    for field in fields:  # a subclass may have taken a name that its base uses
        attributes.setdefault(field.partition("=")[0], field.rpartition("=")[2])
    return attributes


def check(value: object) -> None:
    """Refuse what would make a prediction run for ever."""
    if isinstance(value, Design) and value.width > MAX_COLUMNS:
        raise ValueError(f"its design has over {MAX_COLUMNS:,} columns")
    if isinstance(value, Forest) and (value.right < np.arange(len(value.right))).any():
        raise ValueError("an imputer's tree has a loop")
    if isinstance(value, Forest) and not 0 <= value.levels <= MAX_COLUMNS:
        raise ValueError("an imputer's column has too many levels")
