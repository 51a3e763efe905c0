"""The one thing that a plug-in provides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from covstats.errors import OptionError, suggestion
from covstats.learners.recipe import Recipe


@dataclass(frozen=True)
class Learner:
    """An unfitted scikit-learn or scikit-survival estimator, and how to treat it.

    Args:
        title: completes "The model used ..." in the methods.
        estimator: it is cloned, and never changed.
        space: for tuning, a range `(low, high)` or a list of choices for each parameter.
        scaled: it needs its columns centred and scaled.
        gives_risks: if not, its scores are calibrated out of fold.
        keeps_rows: the fitted estimator holds patients' rows.
        slow_above: the rows from which the analyst is warned of a wait.
        rounds: the parameter that counts boosting rounds, which folds choose if it is None.
        subsample: the parameter that limits each tree's rows in a large cohort.
        sparse: it is fitted faster to a sparse matrix, if most cells are zero.
        library: the distribution that a report cites.
        when_ample: the parameters of bolder boosting, for many events.
        takes_gaps: its trees learn which way to send a missing value.

    >>> from sklearn.naive_bayes import BernoulliNB
    >>> cs.model("death ~ sex + diabetes", cs.Learner("Bernoulli naive Bayes", BernoulliNB()))
    """

    title: str
    estimator: Any = field(repr=False)
    _: KW_ONLY
    space: Mapping[str, Any] = field(default_factory=dict)
    scaled: bool = False
    gives_risks: bool = True
    keeps_rows: bool = False
    slow_above: int | None = None
    rounds: str = ""
    subsample: str = ""
    sparse: bool = False
    library: str = "scikit-learn"
    when_ample: Mapping[str, Any] = field(default_factory=dict)
    takes_gaps: bool = False

    @property
    def keeps_gaps(self) -> bool:
        """XGBoost can also boost a line, which has no trees."""
        return self.takes_gaps and self.estimator.get_params().get("booster") != "gblinear"

    @property
    def is_survival(self) -> bool:
        if isinstance(self.estimator, Recipe):
            return self.estimator.path.startswith("sksurv")
        return any(base.__module__.startswith("sksurv") for base in type(self.estimator).__mro__)

    @property
    def chooses_rounds(self) -> bool:
        """Whether the number of rounds is left open, for folds to choose."""
        return bool(self.rounds) and self.estimator.get_params().get(self.rounds) is None

    @property
    def objective(self) -> str:
        """XGBoost's, whose `predict_proba` gives probabilities only if it is logistic."""
        named = (v for k, v in self.estimator.get_params().items() if k.endswith("objective"))
        return next((v for v in named if isinstance(v, str) and ":" in v), "binary:logistic")

    @property
    def needs_calibration(self) -> bool:
        """For a yes/no outcome. A survival learner's `Curves` see to their own."""
        estimator = self.having({}).estimator
        settings = estimator.get_params()
        weighted = any(
            name.endswith(("class_weight", "scale_pos_weight", "priors")) and value is not None
            for name, value in settings.items()
        )
        logistic = self.objective.endswith((":logistic", ":logitraw"))
        honest = self.gives_risks and hasattr(estimator, "predict_proba") and logistic
        return not ((honest and not weighted) or self.is_survival)

    def tuned(self, parameters: Mapping[str, Any]) -> Learner:
        """With a search's parameters, which were chosen for their ranking and not their risks."""
        return replace(self.having(parameters), gives_risks=False)

    def having(self, parameters: Mapping[str, Any]) -> Learner:
        """The learner with a fresh copy of its estimator that has these parameters."""
        from sklearn.base import clone

        if parameters:
            self.check_names(parameters)
        left = {name: value for name, value in self.when_ample.items() if name not in parameters}
        estimator = clone(self.estimator).set_params(**parameters)
        return replace(self, estimator=estimator, when_ample=left)

    def check_names(self, parameters: Mapping[str, Any]) -> None:
        from sklearn.base import clone

        known = (estimator := clone(self.estimator)).get_params()
        for name in parameters:
            if name not in known:
                raise OptionError(
                    f"{type(estimator).__name__} has no parameter {name!r}. "
                    f"{suggestion(name, known)}"
                )
