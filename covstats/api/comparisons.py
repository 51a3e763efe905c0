"""The calls that take several models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

from covstats.api.fluent import Fit, Specification
from covstats.api.landmarking import LandmarkFit, LandmarkSpecification
from covstats.api.regression_verbs import as_regression
from covstats.cohort import as_cohort
from covstats.effects import term_tests
from covstats.effects.side_by_side import SideBySide
from covstats.errors import OptionError
from covstats.evaluation.aims import Times, aims
from covstats.evaluation.performance import Performance
from covstats.evaluation.thresholds import Thresholds, at_each
from covstats.explanation.importance import Importance, Importances
from covstats.formula.causes import Cause, Censored
from covstats.procedures import comparison, existing_scores
from covstats.procedures.over_time import OverTime, gathered
from covstats.procedures.validating import ResamplePlan
from covstats.result import Result, Summary


@overload
def compare(
    models: Mapping[str, Specification | str],
    data: Any,
    *,
    folds: int | None = None,
    repeats: int = 1,
    bootstrap: int | None = None,
    site: str | None = None,
    time: float | None = None,
    cause: Cause | None = None,
    censored: Censored = None,
    metrics: str | Sequence[str] | None = None,
    seed: int = 1,
) -> comparison.Contest: ...


@overload
def compare(
    models: Mapping[str, Specification | str], data: Any, *, time: Sequence[float], **options: Any
) -> OverTime: ...


@overload
def compare(
    models: Mapping[str, Fit | str],
    data: Any,
    *,
    bootstrap: int | None = None,
    threshold: Thresholds = None,
    time: Times = None,
    cause: Cause | None = None,
    censored: Censored = None,
    by: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    seed: int = 1,
) -> Performance: ...


def compare(  # type: ignore[misc]
    models: Mapping[str, Any],
    data: Any,
    *,
    folds: int | None = None,
    repeats: int = 1,
    bootstrap: int | None = None,
    site: str | None = None,
    threshold: Thresholds = None,
    time: Times = None,
    cause: Cause | None = None,
    censored: Censored = None,
    by: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    seed: int = 1,
) -> Result:
    """Compare named models on the same rows.

    Fits are evaluated together. Specifications are validated on the same resamples.

    Args:
        models: fits or specifications by name. An existing score joins either by its column.
        data: a cohort; for fits, also a dictionary of them by name.
        folds, repeats, site: for specifications, as in `Specification.validate`.
        threshold, by: for fits, as in `Fit.evaluate`.
        bootstrap, time, cause, censored, seed: as in whichever of those applies.
        metrics: those to compute. Among specifications, the first picks the best.

    >>> cs.compare({"New": spec.fit(train), "Urea": "urea"}, test).differences()
    """
    if not isinstance(models, Mapping) or not models:
        raise OptionError(
            "Name the models, as in cs.compare({'Small': small, 'Full': full}, data)."
        )
    models = {str(name): model for name, model in models.items()}
    scheme, wanted = (
        ResamplePlan(folds, repeats, bootstrap, site, seed),
        aims(time, cause, censored),
    )
    if any(isinstance(model, LandmarkSpecification | LandmarkFit) for model in models.values()):
        raise OptionError(
            "Landmark models each stack their own rows. Validate or evaluate each: with the same "
            "landmarks, outcome and seed, they get the same folds."
        )
    columns = {name: text for name, text in models.items() if isinstance(text, str)}
    others = [model for name, model in models.items() if name not in columns]
    if not others:
        raise OptionError("For columns alone, write cs.evaluate('death ~ sofa + apache', data).")
    if all(isinstance(model, Specification) for model in others):
        if threshold is not None or by is not None:
            raise OptionError("threshold= and by= are for fits. A specification has .threshold().")
        data = existing_scores.with_scores(as_cohort(data), columns)
        analyses = {
            name: existing_scores.as_analysis(spec, data, others[0].analysis)
            if name in columns
            else spec.analysis
            for name, spec in models.items()
        }
        found = comparison.contests(analyses, data, scheme, wanted, metrics)
        fits = {name: Fit(model) for name, model in found[0].fits.items()}
        return gathered([replace(own, fits=fits) for own in found], metrics is not None)
    if not all(isinstance(model, Fit) for model in others):
        raise OptionError("The models must be all specifications, or all fits, beside any columns.")
    if (folds, repeats, site) != (None, 1, None):
        raise OptionError("Only specifications, before .fit(), can be refitted in folds or sites.")
    options = {"by": by, "names": metrics, "bootstrap": bootstrap, "seed": seed}
    fitted = {name: fit if name in columns else fit.model for name, fit in models.items()}
    return at_each(
        threshold, lambda cut: comparison.compare_fits(fitted, data, wanted, cut, **options)
    )


def side_by_side(fits: Mapping[str, Fit] | Sequence[Fit]) -> SideBySide:
    """Regressions side by side. Each keeps its own rows.

    Args:
        fits: a dictionary of them by name, or a list, which is numbered.

    >>> cs.side_by_side({"Crude": cs.logistic("death ~ treated").fit(cohort), "Adjusted": fit})
    """
    if isinstance(fits, Sequence):
        fits = {f"Model {number}": fit for number, fit in enumerate(fits, 1)}
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise OptionError('Give fitted regressions, as in side_by_side({"Age": a, "Full": b}).')
    return SideBySide(
        {name: as_regression(fit.model, "side_by_side()") for name, fit in fits.items()}
    )


def likelihood_ratio(first: Fit, second: Fit) -> Summary:
    """Test a regression against one that is nested in it and was fitted on the same rows.

    Args:
        first, second: the two fits, in either order.

    >>> cs.likelihood_ratio(cs.logistic("death ~ age + sex").fit(cohort), fit)
    """
    if not (isinstance(first, Fit) and isinstance(second, Fit)):
        raise OptionError("Give two fitted regressions, as in likelihood_ratio(basic, full).")
    one, other = (as_regression(fit.model, "likelihood_ratio()") for fit in (first, second))
    return term_tests.likelihood_ratio(one, other)


def importance(
    models: Mapping[str, Fit | Importance], data: Any = None, *, time: float | None = None
) -> Importances:
    """The leading predictors of several models in one table, and a bubble plot from `.plot()`.

    Args:
        models: by name, each fit, or its `.explain()` or `.importance()`.
        data, time: for the fits, which are measured in their default way, as in `Fit.importance`.

    >>> cs.importance({"Logistic": fit, "Cox": hazard})
    """
    given = list(models.values()) if isinstance(models, Mapping) else []
    if not given or not all(isinstance(one, Fit | Importance) for one in given):
        raise OptionError('Name fits or their explanations, as in cs.importance({"LASSO": fit}).')

    def ranking(one: Fit | Importance) -> Importance:
        if isinstance(one, Importance):
            return one
        return one.importance(data, time=time if one.is_survival else None)

    return Importances({str(name): ranking(one) for name, one in models.items()})
