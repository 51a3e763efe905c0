"""The verbs that add a step to a specification."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from covstats.core.analysis import Analysis
from covstats.core.regression import Regression
from covstats.errors import OptionError
from covstats.families.lasso.penalised import Lasso
from covstats.learners.tuning import Search
from covstats.procedures.imputed import Imputed
from covstats.procedures.imputed_lasso import ImputedLasso
from covstats.steps.balance import Balance
from covstats.steps.calibrators import Calibrate
from covstats.steps.imputation import Impute
from covstats.steps.selection import DropMissing
from covstats.steps.step import Step
from covstats.steps.threshold import Threshold
from covstats.steps.transformation import Transform


@dataclass(frozen=True)
class StepVerbs:
    analysis: Analysis

    def drop_missing(self, above: float) -> Self:
        """Leave out the predictors that are often missing.

        Args:
            above: the share of the rows that may lack one.

        >>> spec.drop_missing(0.05)
        """
        return self.step(DropMissing(above))

    def impute(
        self,
        method: str = "median",
        *,
        refit: bool = False,
        indicators: bool = False,
        seed: int = 1,
    ) -> Self:
        """Fill in missing predictors, once and without the outcome.

        Args:
            method: "median" (the mode, for categories), or "forest" for missForest.
            refit: impute each new cohort from its own rows.
            indicators: make whether each value was missing a predictor too, as `bmi_missing`.
            seed: of the forests.

        >>> spec.impute("forest")
        """
        return self.step(Impute(method, refit, seed, indicators))

    def impute_multiple(
        self,
        imputations: int = 20,
        *,
        auxiliary: Sequence[str] = (),
        iterations: int = 10,
        seed: int = 1,
    ) -> Self:
        """Impute missing predictors by chained equations, and pool by Rubin's rules. R's `mice`.

        A LASSO is fitted to the stacked imputations. The fit predicts for new patients who have
        gaps.

        Args:
            imputations: at least as many as the percentage of incomplete rows.
            auxiliary: further columns that help to impute, but stay out of the model.
            iterations: the passes over the incomplete columns in each imputation.
            seed: of the draws.

        >>> spec.impute_multiple(20, auxiliary=["spo2"])
        """
        plain: Any = self.analysis
        if not isinstance(plain, Regression | Lasso):
            raise OptionError(
                "Rubin's rules pool a regression's estimates. For this model, use .impute()."
            )
        options = {field.name: getattr(plain, field.name) for field in fields(plain)}
        options |= {"imputations": imputations, "iterations": iterations}
        options |= {"auxiliary": as_names(auxiliary), "seed": seed}
        return type(self)((ImputedLasso if isinstance(plain, Lasso) else Imputed)(**options))

    def transform(self, *methods: str) -> Self:
        """Transform the continuous predictors.

        Args:
            methods: any of "box-cox" or "yeo-johnson", "centre" and "scale", which run in that
                order.

        >>> spec.transform("box-cox", "centre", "scale")
        """
        return self.step(Transform(methods))

    def select(self, method: str, *, keep: Sequence[str] = (), **options: Any) -> Self:
        """Choose whole variables.

        Args:
            method: "screen" for one test a variable, "aic" or "auc" for forward and backward steps,
                "lasso" for non-zero coefficients, or "importance" for a tree learner's.
            keep: the variables that always stay.
            options: for "screen", `top`, `p`, `missing`, `adjust` and `test`; for "aic", `start`;
                for "auc", `start`, `gain` and `folds`; for "lasso", `penalty`, `alpha` and `folds`;
                for "importance", `top` and `learner`. All but "aic" take a `seed`.

        >>> spec.select("aic", keep=["sex"])
        """
        from covstats.procedures.selectors import selector

        return self._amended(lambda own: own.with_step(selector(own, method, keep, options)))

    def step(self, step: Step) -> Self:
        """Add a step of your own. Like the others, it is learnt again in every resample.

        Args:
            step: an instance of a subclass of `cs.Step`.

        >>> class Nothing(cs.Step):
        ...     def learn(self, formula, cohort):
        ...         return cs.Learnt(method=cs.Method("preparation", "Nothing changed.")), cohort
        >>> spec.step(Nothing())
        """
        if not isinstance(step, Step):
            raise OptionError(f"step() takes an instance of cs.Step, not {type(step).__name__}.")
        return self._amended(lambda own: own.with_step(step))

    def balance(
        self, method: str, *, ratio: float = 1, bags: int | None = None, seed: int = 1
    ) -> Self:
        """Train as if the outcome were commoner.

        Risks are brought back to the cohort's prevalence; `fit.score` gives the model's own output.

        Args:
            method: "weights", "undersample", "smote" or "easy_ensemble".
            ratio: the commoner outcome's size for each one of the rarer.
            bags: for "easy_ensemble", the undersamples whose models are averaged; 10 by default.
            seed: of the samples.

        >>> spec.balance("undersample", ratio=2)
        """
        self.analysis.check_risk("balance", ["binary"])
        return self._amended(lambda own: own.planning(balance=Balance(method, ratio, bags, seed)))

    def tune(
        self,
        trials: int = 50,
        *,
        folds: int = 5,
        rows: int = 10_000,
        space: Mapping[str, Any] | None = None,
        seed: int = 1,
    ) -> Self:
        """Search for the learner's best parameters, by cross-validated AUC or C-index.

        Args:
            trials, folds: how many sets of parameters are tried, and in how many folds.
            rows: the most rows that the search uses. The final model uses all.
            space: for each parameter, a range `(low, high)` or a list of choices. By default, the
                learner's own.
            seed: of the search.

        >>> cs.model("death ~ age + urea", "knn").tune(20, space={"n_neighbors": (5, 60)})
        """
        if not (analysis := self.analysis.searching(Search(trials, folds, rows, space, seed))):
            raise OptionError(
                "This model has no parameters to tune: a regression has none, and cs.lasso chooses "
                "its own penalty. Use cs.model(formula, learner=...).tune()."
            )
        return type(self)(analysis)

    def calibrate(self, method: str = "logistic", *, folds: int = 5, seed: int = 1) -> Self:
        """Map scores to risks, by a fit to out-of-fold predictions.

        Args:
            method: "logistic", or "isotonic", which needs hundreds of events.
            folds, seed: the folds that give those predictions, and their seed.

        >>> cs.model("death ~ age + urea", "random_forest").calibrate()
        """
        self.analysis.check_risk("calibrate", ["binary"])
        return type(self)(self.analysis.planning(calibrate=Calibrate(method, folds, seed)))

    def threshold(
        self,
        rule: float | str | None = None,
        *,
        sensitivity: float | None = None,
        cost: float | None = None,
        score: float | None = None,
    ) -> Self:
        """Set the risk from which a patient is flagged. Give one of the four.

        Args:
            rule: a risk, or "f1" or "youden" for the one that is best out of fold.
            sensitivity: the sensitivity to reach.
            cost: that of a missed event, in false alarms.
            score: a cut in the model's own output, such as 0.5 after balancing.

        >>> spec.threshold(sensitivity=0.9)
        """
        self.analysis.check_risk("threshold")
        threshold = Threshold.of(rule, sensitivity, cost, score)
        if threshold.is_learnt:
            self.analysis.check_risk("A learnt threshold", ["binary"])
        return type(self)(self.analysis.planning(threshold=threshold))

    def _amended(self, change: Callable[[Analysis], Analysis]) -> Self:
        return type(self)(self.analysis.amended(change))


def as_names(given: Sequence[str] | str | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
