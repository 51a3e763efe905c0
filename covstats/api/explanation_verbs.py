"""The verbs that explain a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from covstats.api.prediction_verbs import PredictionVerbs
from covstats.core.model import Model
from covstats.errors import FitError, check_count, check_seed
from covstats.result import Summary

if TYPE_CHECKING:
    from covstats.explanation.equation import Equation
    from covstats.explanation.importance import Importance
    from covstats.explanation.shap_result import Explanation


MOST_EXPLAINED = 1_000_000


class ExplanationVerbs(PredictionVerbs):
    def explain(
        self,
        data: Any = None,
        *,
        by: str | None = None,
        time: float | None = None,
        rows: int | None = None,
        seed: int = 1,
    ) -> Explanation:
        """SHAP values for each variable: exact for regressions and trees, and otherwise sampled.

        Args:
            data: by default, the training rows.
            by: a variable whose subgroups are shown apart.
            time: for a survival model, explain the risk by then.
            rows, seed: the most rows to explain, and the seed of their sample.

        >>> fit.explain(test, by="sex")
        """
        from covstats.explanation.shap_values import explain

        return explain(self._explainable(rows, seed), self._or_training(data), by, time, rows, seed)

    def importance(
        self,
        data: Any = None,
        *,
        method: str | None = None,
        time: float | None = None,
        rows: int | None = None,
        seed: int = 1,
    ) -> Importance:
        """The variables in order of importance.

        Args:
            method: "ratio", "gain", "permutation", "auc" or "shap". By default, the first of those
                that the model has.
            data, time, rows, seed: as in `explain`.

        >>> fit.importance(test, method="permutation")
        """
        from covstats.explanation.measures import importance

        cohort = None if data is None else self._or_training(data)
        return importance(self._explainable(rows, seed), cohort, method, time, rows, seed)

    def equation(self, times: Sequence[float] | float | None = None) -> Equation:
        """A regression in full, with its splines written out.

        Args:
            times: for a survival model, when baseline survival is given.

        >>> hazard.equation(times=[7, 14])
        """
        from covstats.explanation.equation import equation

        return equation(self._explainable(), times)

    def nomogram(
        self, data: Any = None, *, times: Sequence[float] | float | None = None
    ) -> Summary:
        """A regression's points. Its `.plot()` is the nomogram.

        Args:
            data: the patients whose values the lines span; by default, the training rows.
            times: for a survival model, the horizons of the risks.

        >>> hazard.nomogram(times=[7, 14])
        """
        from covstats.explanation.nomogram import nomogram

        return nomogram(self._explainable(), self._or_training(data), times)

    def _explainable(self, rows: int | None = None, seed: int = 1) -> Model:
        if rows is not None:
            check_count("rows", rows, 1, MOST_EXPLAINED)
        check_seed(seed)
        if not self.formula.terms:
            raise FitError("The model has no predictors, so there is nothing to explain.")
        return self.model
