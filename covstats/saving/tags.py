"""The only classes that a model file can name, each under its tag, and the fields that it holds.

`name=attribute` ties a field to an attribute of another name, and a class also has the fields of
its listed bases. A field that is added later needs a default. Any other change raises the format's
version, with an upgrade of each tag that it touches.
"""

from __future__ import annotations

import functools

from covstats.cohort import operations
from covstats.cohort.history import Criterion
from covstats.cohort.landmarks import Landmarks
from covstats.cohort.plausible import UsualRange
from covstats.cohort.result_summaries import Summaries
from covstats.cohort.study import StudyDesign
from covstats.cohort.survey import SurveyDesign
from covstats.core.analysis import Analysis
from covstats.core.baseline import BaselineHazard, Headcount
from covstats.core.model import Model
from covstats.core.model_frame import Predictors
from covstats.core.random_effects import RandomTerms
from covstats.core.regression import Regression, SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.engine.leverage import Leverage
from covstats.engine.maximum import Maximum, RandomEffects
from covstats.engine.satterthwaite import Satterthwaite
from covstats.engine.trees import Trees
from covstats.facts import MissingValues, OutcomeDefinition, Weighting
from covstats.families.lasso.penalised import Lasso, LassoModel
from covstats.families.lasso.problem import LassoOptions, PenaltyPath
from covstats.families.machine_learning import LearnerModel, Learning
from covstats.formula import Design, DesignTerm, Formula, RandomTerm, Variable
from covstats.formula.syntax import Call, Constant, Name
from covstats.learners import extraction, forms, tuning
from covstats.learners.learner import Learner
from covstats.learners.recipe import Recipe
from covstats.learners.survival import Curves
from covstats.learners.training import Trained
from covstats.procedures import selectors
from covstats.procedures.ensemble import Ensemble
from covstats.procedures.imputed import ChainedImputation, Imputed, Imputing
from covstats.procedures.imputed_lasso import ImputedLasso
from covstats.procedures.points.score_items import ScoreItem
from covstats.procedures.points.score_model import ScoreCard, Scoring
from covstats.procedures.pooling import PooledRegression
from covstats.procedures.propensity.matching import ScoreMatching
from covstats.procedures.propensity.score_estimation import ScoreModel
from covstats.procedures.propensity.weighting import ScoreWeights
from covstats.procedures.published import Published, PublishedModel
from covstats.procedures.recalibration import Recalibrated
from covstats.procedures.vote import Vote
from covstats.prose import Passage
from covstats.result import Exclusion, Fact, Method, Record, Sample
from covstats.steps.balance import Balance
from covstats.steps.calibrators import Calibrate, IsotonicCalibration, LogisticCalibration
from covstats.steps.forest_imputer import Forest, ForestImputer
from covstats.steps.imputation import Impute, Imputer
from covstats.steps.joint_normal import JointNormal
from covstats.steps.plan import Plan
from covstats.steps.predictor_column import PredictorColumn
from covstats.steps.selection import DropMissing, Screen, Selection, Selector
from covstats.steps.step import Learnt
from covstats.steps.threshold import Threshold
from covstats.steps.transformation import Transform, Transformation, Transformer

MAX_COLUMNS = 1_000_000

_BASES: dict[type, str] = {
    Model: "formula outcome threshold analysis sample record=history cautions notes categories "
    "preparation steps=learnt tuning calibration discloses ranges=kept_ranges",
    RegressionModel: "family definition design missing exposure",
    Analysis: "formula exposure name study plan",
    Imputing: "imputations auxiliary iterations seed selectors",
    Selector: "keep",
    selectors.Stepwise: "family start",
    Learnt: "method note",
    Fact: "model",
    Trees: "roots column right number",
    operations.Operation: "column replaces harmless",
}

KINDS: dict[str, tuple[type, str]] = {
    "regression fit": (
        SingleRegression,
        "coefficients=kept_coefficients centres maximum df surveyed baseline=kept_baseline "
        "rivals=kept_rivals variance_limits=kept_limits",
    ),
    "pooled fit": (PooledRegression, "complete_df fits"),
    "lasso fit": (
        LassoModel,
        "family definition penalty design beta centres scales path=search baseline",
    ),
    "learner fit": (LearnerModel, "design trained curves"),
    "ensemble fit": (Vote, "weights members=voters"),
    "recalibrated fit": (Recalibrated, "update original shrinkage"),
    "published fit": (PublishedModel, "constant slopes times survival"),
    "points score": (ScoreCard, "items update retained times chosen"),
    # Their estimates
    "score item": (ScoreItem, "variable points"),
    "maximum": (
        Maximum,
        "beta covariance loglik aliased growth naive robust random leverage correlation gap "
        "satterthwaite",
    ),
    "leverage": (Leverage, "forms of_mean units many factor floored about_zero"),
    "baseline hazard": (
        BaselineHazard,
        "strata starts follow_up time hazard variance shift patients exact_at whole_times",
    ),
    "range": (UsualRange, "column low high floor ceiling"),
    "headcount": (Headcount, "events at_risk to_end"),
    "frailties": (RandomEffects, "variance effects errors components uncertainty level"),
    "satterthwaite": (Satterthwaite, "forms many"),
    "lasso path": (PenaltyPath, "penalties betas scales error std_error"),
    "trained learner": (Trained, "learner centres scales output form curves"),
    "survival curves": (Curves, "link"),
    # Learners' forms
    "line": (forms.LinearScore, "constant slopes link"),
    "gaussians": (forms.Gaussians, "priors means variances"),
    "networks": (forms.Networks, "weights biases activation"),
    "kernel": (forms.Kernel, "vectors weights constant kernel gamma shift degree"),
    "neighbours": (forms.Neighbours, "points patients events neighbours power by_distance"),
    "tree sum": (
        forms.TreeSum,
        "constant divisor link single_inputs single_sums missing missing_right gains cover",
    ),
    "survival forest": (forms.SurvivalForest, ""),
    "time curves": (forms.TimeCurves, "time values exact_at"),
    # Analyses
    "regression": (Regression, "family"),
    "imputed regression": (Imputed, ""),
    "lasso": (Lasso, "options"),
    "imputed lasso": (ImputedLasso, ""),
    "lasso options": (LassoOptions, "penalty alpha keep folds seed ties"),
    "model": (Learning, "learner parameters seed searched"),
    "ensemble": (Ensemble, "members=analyses weights=shares"),
    "published": (Published, ""),
    "scoring": (Scoring, "source most bands times"),
    "study design": (StudyDesign, "weights frequencies cluster"),
    "learner": (
        Learner,
        "title library space scaled gives_risks keeps_rows slow_above rounds subsample sparse "
        "estimator when_ample takes_gaps",
    ),
    "recipe": (Recipe, "path settings"),
    # Steps, as they were asked for
    "plan": (Plan, "preparation balance tune=search calibrate threshold"),
    "drop missing": (DropMissing, "above"),
    "impute": (Impute, "method refit seed indicators"),
    "transform": (Transform, "methods"),
    "select by screen": (Screen, "top p missing adjust test seed"),
    "select by cox screen": (selectors.CoxScreen, "top p missing adjust test seed"),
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
    "imputer": (Imputer, "step columns typical forests=filler derived"),
    "joint normal": (JointNormal, "levels limits logged means covariance"),
    "imputing forests": (ForestImputer, "guesses order forests"),
    "imputing forest": (Forest, "target levels slopes"),
    "transformer": (Transformer, "curves"),
    "transformation": (Transformation, "column label family power unit least centre scale"),
    "predictor column": (PredictorColumn, "name label kind categorical levels choices"),
    "tuning": (tuning.Tuning, "parameters score metric trials method"),
    "logistic calibration": (LogisticCalibration, "margin intercept slope"),
    "isotonic calibration": (IsotonicCalibration, "scores risks"),
    # Formulas
    "formula": (Formula, "outcome terms intercept strata offsets random"),
    "design": (Design, "terms intercept strata offsets random gaps"),
    "random term": (RandomTerm, "groups intercept slopes label"),
    "term": (DesignTerm, "variables every_level"),
    "variable": (Variable, "name label expression levels binary quartiles"),
    "column": (Name, "name"),
    "constant": (Constant, "value"),
    "call": (Call, "function args keywords"),
    # The cohort's preparation
    "missing codes": (operations.MissingCodes, "codes"),
    "definition": (operations.Definition, "expression learnt functions withheld outlying"),
    "recoding": (operations.Recoding, "values"),
    "pooling": (operations.Pooling, "below into levels"),
    "banding": (operations.Banding, "source edges label"),
    "renaming": (operations.Renaming, "source"),
    "described step": (operations.Described, "text reads topic"),
    # The record
    "record": (Record, "facts samples libraries"),
    "method": (Method, "topic text detail"),
    "passage": (Passage, "text fewest instead"),
    "change": (operations.Change, "column source cohort label words"),
    "criterion": (Criterion, "verb condition label failed unknown among words"),
    "outcome": (OutcomeDefinition, "label event clock late_entry"),
    "missing values": (MissingValues, "analysis rows lacking imputed noun"),
    "weighting": (Weighting, "weights frequencies cluster clusters robust scheme"),
    "survey": (SurveyDesign, "weights strata psu fpc stratum_count psu_count lonely"),
    "propensity score": (ScoreModel, "treatment levels terms learner folds incomplete trim curves"),
    "propensity weights": (ScoreWeights, "estimand stabilised truncate loss estimated"),
    "propensity matching": (ScoreMatching, "caliper ratio exact scale complete weighted"),
    "predictors": (Predictors, "analysis terms variables exposure matched"),
    "random terms": (RandomTerms, "terms method"),
    "chained imputation": (
        ChainedImputation,
        "values rows imputations iterations auxiliary survival noun stacked",
    ),
    "landmarks": (
        Landmarks,
        "at horizon end status kind unit time start summaries tests test value lookback zone id "
        "levels by_date prepared summarised stacks_new_rows",
    ),
    "summaries": (Summaries, "of_all by_test"),
    "sample": (Sample, "analysis loaded exclusions lost events cohort patients"),
    "exclusion": (Exclusion, "reason rows left patients"),
}
# Written so that a person can read the coefficients, and worked out again on loading.
WITH_COEFFICIENTS = (PooledRegression, LassoModel)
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
    """Refuse what would make a prediction run for ever, or read astray."""
    if isinstance(value, Design) and value.width > MAX_COLUMNS:
        raise ValueError(f"its design has over {MAX_COLUMNS:,} columns")
    if isinstance(value, Trees):
        value.check_trees()
    if isinstance(value, Recipe) and value.path not in extraction.KNOWN:
        raise ValueError(f"it asks for {value.path[:100]!r}, which is no learner's estimator")
    if isinstance(value, LearnerModel):
        value.trained.check(value.design.width)
    if isinstance(value, Curves) and value.link:
        value.link.check(1)
    if isinstance(value, Forest) and not 0 <= value.levels <= MAX_COLUMNS:
        raise ValueError("an imputer's column has too many levels")
