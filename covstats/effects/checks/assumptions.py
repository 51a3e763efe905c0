"""Whether the model's form suits the data: linearity, dispersion and proportionality."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from covstats.cohort.preparation import origins
from covstats.core.parameters import Parameters
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.effects import hazard_checks
from covstats.effects.checks.verdicts import Evidence, departure
from covstats.effects.diagnostics import estimable_columns
from covstats.engine.blocks import Array, group_totals
from covstats.engine.brant import binary_fits
from covstats.errors import DataError
from covstats.formula import DesignTerm, ModelData, Variable, columns_in, splines
from covstats.formula.advice import TIME_VARYING
from covstats.formula.syntax import Constant
from covstats.formula.values import Values

LARGEST_BEND, MOST_DISPERSION, LARGEST_CHANGE = 0.1, 1.25, 1.5
LARGEST_MIXING, _GROUPS_PER_MEAN = 1, 5
_MUNDLAK = "Add the mean of {} in each {} as a term, so that its own effect is that within groups."
_KNOTS, _FEWEST_VALUES = 4, 5
_MOST_CUTS, _FEWEST_AT_CUT = 5, 20


def linearity(model: RegressionModel) -> Iterator[Evidence]:
    """One refit gives every straight line the bends of a spline."""
    knots = dict(_straight_lines(model))
    if not knots:
        return
    refit = model.refitted(functools.partial(_with_bends, knots))
    data = model.each[0].rows
    root = np.sqrt(data.mass * data.shares)
    unit, scale = 1.0, "on the scale of the linear predictor"
    if model.family.scale == "identity":
        unit, scale = _residual_sd(refit.each[0]), "in residual standard deviations"
    for name, at in knots.items():
        added = np.concatenate([refit.positions(_bend(name, k)) for k in range(len(at) - 2)])
        bends, x = refit.parameters.take(added), data.values[name].data[data.rows].astype(float)
        curves = splines.basis(x, at)[:, 1:] @ bends.values.reshape(len(at) - 2, -1)
        gaps = (own - np.polynomial.Polynomial.fit(x, own, 1, w=root)(x) for own in curves.T)
        size = max(np.linalg.norm(root * gap) for gap in gaps) / np.linalg.norm(root) / unit
        remedy = f"Write rcs({name}, {_KNOTS}) in place of {name}."
        found = departure(name, size, LARGEST_BEND, bends.test().p_value, len(knots), remedy)
        yield replace(
            found,
            measure=f"root mean square distance of a spline from a straight line, {scale}",
        )


def dispersion(model: RegressionModel) -> Iterator[Evidence]:
    """Pearson's ratio gives the size. Dean's score test gives P, since it holds for small means."""
    # Robust errors allow for any variance, and an ancillary parameter may be one.
    if model.kind != "count" or model.robust or len(model.parameters) > model.design.width:
        return
    ratio, z = np.mean([_dispersion(one) for one in model.each], axis=0)
    other = "" if model.design.varying else ", or keep this model with robust=True"
    remedy = f"Fit cs.negative_binomial{other}."
    yield departure("", ratio, MOST_DISPERSION, special.ndtr(-z), 1, remedy)


def between_and_within(model: RegressionModel) -> Iterator[Evidence]:
    """Mundlak's test: a random intercept must be unrelated to the predictors' group means.

    If it is not, an estimate mixes the effect within groups with that between them.
    """
    for group in dict.fromkeys(term.name for term, own in model.design.varying if own.intercept):
        data, before = model.each[0].rows, model.parameters
        codes = data.sites[group].data
        sizes = np.bincount(codes, data.mass)
        terms = [name for name in model.design.spans if _varies_both_ways(model, name, codes)]
        if not terms or len(sizes) < _GROUPS_PER_MEAN * sum(len(model.positions(t)) for t in terms):
            continue
        refit = model.refitted(functools.partial(_with_means, group, terms))
        errors = before.wald(model.confidence)["std_error"]
        for name in terms:
            own = model.positions(name)
            added = [refit.positions(_mean(name, k))[0] for k in range(len(own))]
            shifts = np.abs(refit.parameters.values[own] - before.values[own]) / errors[own]
            test, remedy = (
                refit.parameters.take(np.array(added)).test(),
                _MUNDLAK.format(name, group),
            )
            yield departure(name, shifts.max(), LARGEST_MIXING, test.p_value, len(terms), remedy)


def proportional_hazards(model: RegressionModel) -> Iterator[Evidence]:
    if model.family.scale != "hazard" or not model.design.terms:
        return
    tests = hazard_checks.proportional_hazards(model, "km").tidy()["p_value"]
    groups, x = estimable_columns(model), model.each[0].rows.design_matrix()
    changes = np.mean([hazard_checks.changes(one, groups) for one in model.each], axis=0)
    for (name, own), p_value in zip(groups.items(), tests, strict=False):
        size = _ratio_between_patients(model, x @ _only(changes, own))
        yield departure(name, size, LARGEST_CHANGE, p_value, len(groups), _over_time(model, name))


def proportional_odds(model: RegressionModel) -> Iterator[Evidence]:
    """Brant's test: whether logistic regressions at each cut share their coefficients."""
    if not (model.family.proportional_odds and model.design.terms and model.categories[2:]):
        return
    data, groups, width = model.each[0].rows, estimable_columns(model), model.design.width
    cuts, x = _cuts(data), data.design_matrix()

    def at_cuts(one: SingleRegression) -> Parameters:
        rows, centred = one.rows, one.rows.centred(one.centres)
        found = binary_fits(centred, rows.outcome.value, rows.offset(), cuts, rows.sampling)
        estimates = Parameters(found.beta, found.covariance, one.df, unbounded=~found.estimable)
        return replace(estimates, surveyed=one.surveyed)

    fits = model.pooled(at_cuts)
    units, betas = np.eye(len(fits)).reshape(len(cuts), width, -1), fits.values.reshape(-1, width)
    higher = ", ".join(str(Constant(level)) for level in model.categories[cuts[0] + 1 :])
    remedy = (
        "Fit cs.multinomial, or cs.logistic at each cut, with outcomes such as "
        f"{model.formula.outcome} %in% c({higher})."
    )
    for name, own in groups.items():
        test = fits.combine(np.vstack(units[1:, own] - units[0, own])).test()
        gaps = (_only(a - b, own) for a, b in itertools.combinations(betas, 2))
        size = max(_ratio_between_patients(model, x @ gap) for gap in gaps)
        yield departure(name, size, LARGEST_CHANGE, test.p_value, len(groups), remedy)


def _straight_lines(model: RegressionModel) -> Iterator[tuple[str, Array]]:
    """The numbers that have one slope and no other main term, with knots for them."""
    alone = [term.variables[0] for term in model.design.terms if not term.variables[1:]]
    columns = [origins(model.preparation, columns_in(variable.expression)) for variable in alone]
    for variable, own in zip(alone, columns, strict=True):
        plain = not (variable.levels or variable.binary or variable.quartiles)
        if not plain or columns.count(own) > 1:
            continue
        data = model.each[0].rows
        x = data.values[variable.name].data[data.rows].astype(float)
        estimated = model.parameters.estimable[model.positions(variable.name)].all()
        if estimated and len(np.unique(x)) >= _FEWEST_VALUES:
            patients = x.repeat(
                (data.sampling.copies(data.n) * data.first_episodes).astype(np.intp)
            )
            yield variable.name, splines.place_knots(patients, _KNOTS, variable.name)


def _bend(name: str, number: int) -> str:
    return f"bend {number + 1} of {name}"


def _with_bends(knots: dict[str, Array], model: SingleRegression) -> ModelData:
    bends = {
        _bend(name, k): column
        for name, at in knots.items()
        for k, column in enumerate(
            splines.basis(model.rows.values[name].data.astype(float), at).T[1:]
        )
    }
    return _with_columns(model.rows, bends)


def _varies_both_ways(model: RegressionModel, term: str, codes: Array) -> bool:
    """Within groups and between them, in every column."""
    x = model.each[0].rows.with_terms([term]).matrix()[:, model.design.intercept :]
    means = _group_means(x, codes, model.each[0].rows.mass)
    parts = np.array([means.std(axis=0), (x - means).std(axis=0)])
    estimated = model.parameters.estimable[model.positions(term)].all()
    return bool(estimated and (parts > 1e-6 * x.std(axis=0)).all())


def _group_means(x: Array, codes: Array, mass: Array) -> Array:
    return (group_totals(x, codes, mass).dense() / np.bincount(codes, mass)[:, None])[codes]


def _mean(name: str, number: int) -> str:
    return f"group mean {number + 1} of {name}"


def _with_means(group: str, names: list[str], model: SingleRegression) -> ModelData:
    data, spans = model.rows, model.design.spans
    means = data.spread(_group_means(data.matrix(), data.sites[group].data, data.mass))
    return _with_columns(
        data, {_mean(t, k): own for t in names for k, own in enumerate(means[:, spans[t]].T)}
    )


def _with_columns(data: ModelData, columns: dict[str, Array]) -> ModelData:
    values = {name: Values("number", column, name) for name, column in columns.items()}
    terms = (DesignTerm((Variable(name, name, Constant(name)),), (False,)) for name in columns)
    design = replace(data.design, terms=(*data.design.terms, *terms))
    return replace(data, values={**data.values, **values}, design=design)


def _residual_sd(model: SingleRegression) -> float:
    errors = model.rows.outcome.value - model.fitted_predictor()
    return float(np.sqrt(np.average(errors**2, weights=model.rows.mass)))


def _dispersion(model: SingleRegression) -> tuple[float, float]:
    y, mass = model.rows.outcome.value, model.rows.mass
    mean = model.response.conditional.link.mean(model.fitted_predictor())
    squares = (y - mean) ** 2
    ratio = mass @ (squares / mean) / max(mass.sum() - model.rank, 1)
    return ratio, mass @ (squares - y) / np.sqrt(2 * mass @ mean**2)


def _only(values: Array, columns: Array) -> Array:
    return np.where(np.isin(np.arange(len(values)), columns), values, 0)


def _ratio_between_patients(model: RegressionModel, effects: Array) -> float:
    """From each row's log ratio, the typical ratio between two patients who differ in it.

    That is the ratio itself for a yes/no term, and about that between a number's quartiles.
    """
    distinct, codes = np.unique(effects, return_inverse=True)
    mass = model.each[0].rows.mass * model.each[0].rows.shares
    shares = np.bincount(codes, mass / mass.sum())
    variance, differing = shares @ (distinct - shares @ distinct) ** 2, 1 - shares @ shares
    return float(np.exp(min(np.sqrt(2 * variance / differing), 700))) if distinct[1:].size else 1.0


def _over_time(model: RegressionModel, name: str) -> str:
    if model.kind == "competing" and not model.family.has_rivals:
        return "Report it as an average over follow-up, with fit.proportional_hazards().plot()."
    groups = [v.name for v in model.design.variables if v.levels or v.binary]
    remedy = TIME_VARYING.format(x=name.replace("'", r"\'"))
    if name in groups and name not in model.exposure:
        return f"Write strata({name}) in place of {name}, unless its ratio is wanted. {remedy}"
    return remedy


def _cuts(data: ModelData) -> Array:
    """The categories to cut above: those with enough patients on each side, evenly thinned."""
    below = np.bincount(data.outcome.value.astype(np.intp), data.sampling.copies(data.n)).cumsum()
    cuts = np.flatnonzero(np.minimum(below, below[-1] - below) >= _FEWEST_AT_CUT)
    if len(cuts) < 2:
        raise DataError(f"It needs two cuts that each have {_FEWEST_AT_CUT} or more on both sides.")
    return cuts[np.linspace(0, len(cuts) - 1, min(len(cuts), _MOST_CUTS)).round().astype(int)]
