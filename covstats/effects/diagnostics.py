"""Checks of any regression: collinearity, influential rows and residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.core.coefficient_table import column_labels
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.engine.blocks import Array, quadratic_form
from covstats.engine.intervals import critical_value
from covstats.errors import FitError, OptionError
from covstats.formula import Name, label_of, parse, splines
from covstats.prose import in_sentence, percent
from covstats.render import Column, Count, Estimate, Number, Row, Table
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_PANELS = 8
_LARGE_SHIFT = 0.2  # standard errors: rms's cut-off for an influential row


def estimable_columns(model: RegressionModel) -> dict[str, Array]:
    """By term, the coefficients that have an estimate."""
    estimable = model.parameters.estimable
    spans = {name: model.positions(name) for name in model.design.spans}
    found = {name: kept for name, own in spans.items() if len(kept := own[estimable[own]])}
    if not found:
        raise FitError("The model has no estimated coefficient to check.")
    return found


def smoother(x: Array, weights: Array) -> tuple[Array, Array, Array]:
    """A grid, a spline's basis on it, and the matrix that turns values at `x` into its fit."""
    distinct = np.unique(x)
    grid, knots = np.linspace(x.min(), x.max(), 100), np.quantile(distinct, np.linspace(0, 1, 4))
    basis, along = np.ones((len(x), 1)), np.ones((len(grid), 1))
    if bends := min(len(distinct) - 1, 3):
        basis, along = (
            np.column_stack(
                [ones, (splines.basis(v, knots) - [x.min(), 0, 0])[:, :bends] / np.ptp(x)]
            )
            for ones, v in ((basis, x), (along, grid))
        )
    root = np.sqrt(weights)
    return grid, along, np.linalg.pinv(basis * root[:, None]) * root


def vif(model: RegressionModel) -> Summary:
    terms = estimable_columns(model)
    every = np.sort(np.concatenate([*terms.values()]))
    inverses = [one.maximum.inverse_information[np.ix_(every, every)] for one in model.each]
    covariance = np.mean(inverses, axis=0)
    correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    both = np.array([correlation, np.linalg.inv(correlation)])
    places = [np.searchsorted(every, own) for own in terms.values()]
    factors = np.array([np.linalg.det(both[:, own][..., own]).prod() for own in places])
    dfs = np.array([len(own) for own in places])
    numbers = pd.DataFrame(
        {"term": list(terms), "gvif": factors, "df": dfs, "error_ratio": factors ** (0.5 / dfs)}
    )
    labels = {term.name: term.label for term in model.design.terms}
    text = "Collinearity was assessed by generalised variance inflation factors (GVIF)."
    key = (
        "For a term with one coefficient, GVIF is the usual factor. The last column, "
        "GVIF^(1/(2 df)), is how many times wider the other terms make this one's intervals."
    )
    table = Table(
        f"Variance inflation in the model for {model.outcome}",
        [Column(header) for header in ("Term", "GVIF", "df", "Inflation of errors")],
        [
            Row([labels[row.term], Number(row.gvif), Number(row.df, 0), Number(row.error_ratio)])
            for row in numbers.itertuples()
        ],
        [model.sample_note, key, *model.cautions],
    )
    return Summary(numbers, table, model.telling(Method("diagnostics", text)), ("diagnostics",))


def influence(model: RegressionModel) -> Summary:
    model = _single(model, "A row's influence")
    data, maximum, likelihood = model.rows, model.maximum, model.responsive()
    shown = np.sort(np.concatenate([*estimable_columns(model).values()]))
    copies = data.sampling.copies(data.n)
    divisor, columns = copies, {}
    if (leverage := likelihood.leverage(maximum.beta, maximum.inverse_information)) is not None:
        columns["leverage"] = leverage = leverage / copies
        # A row that alone determines a coefficient cannot be left out.
        divisor = copies * np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
    errors = np.where(maximum.estimable, np.sqrt(np.diag(maximum.covariance).clip(0)), np.inf)
    shifts = model.influence()
    shifts /= divisor[:, None]
    shifts /= errors
    precision = np.linalg.pinv(maximum.covariance / errors / errors[:, None], hermitian=True)
    columns["cooks_distance"] = distance = (
        quadratic_form(shifts, precision) / maximum.estimable.sum()
    )
    columns |= {f"dfbetas_{model.parameters.labels[j].name}": shifts[:, j] for j in shown}

    names = column_labels(model.design)
    labels = [f"{name} ({k})" if k else name for k in model.equations for name in names]
    largest = {j: np.nanmax(np.abs(shifts[:, j])) for j in shown}
    text = (
        "Influence was assessed by Cook's distance, and by the approximate change in each "
        "coefficient on leaving out each row."
    )
    table = Table(
        f"Influence of single rows on the model for {model.outcome}",
        [
            Column("Coefficient"),
            Column("Largest change, SE"),
            Column(f"Rows over {_LARGE_SHIFT} SE"),
        ],
        [
            Row(
                [
                    labels[j],
                    Number(size, fewest=1),
                    Count(copies[np.abs(shifts[:, j]) > _LARGE_SHIFT].sum()),
                ]
            )
            for j, size in largest.items()
        ],
        [model.sample_note, f"{text} SE, standard errors."],
    )

    def draw() -> Figure:
        from covstats.render.effect_plots import spike_plot

        worst = sorted(sorted(largest, key=largest.__getitem__)[-_MOST_PANELS:])
        panels = [(labels[j], shifts[:, j]) for j in worst]
        notes = [f"{text} Changes are in standard errors."]
        if len(shown) > _MOST_PANELS:
            notes.append(f"The {_MOST_PANELS} coefficients that change most are shown.")
        return spike_plot([("Cook's distance", distance), *panels], table.title, notes)

    numbers = pd.DataFrame(columns, data.cohort.index[data.rows], copy=False)
    return Summary(
        numbers, table, model.telling(Method("diagnostics", text)), ("diagnostics",), draw
    )


def residuals(model: RegressionModel, against: str | None) -> Summary:
    model = _single(model, "A residual")
    if model.equations[1:]:
        raise OptionError(
            "Residuals follow one linear predictor, and this model has several. Use .checks(), or "
            ".evaluate(data).calibration()."
        )
    data, sampling, mass = model.rows, model.rows.sampling, model.rows.mass
    residual = model.likelihood().residuals(model.maximum.beta) / mass
    x, cohort = model.linear_predictor(data.cohort)[data.rows], data.cohort
    label, numbers = "Linear predictor", {"linear_predictor": x, "residual": residual}
    if against is not None:
        x = cohort.values(against).numbers()[data.rows]
        label = label_of(Name(against) if against in cohort.columns else parse(against), cohort)
        numbers["against"] = x
    known = np.isfinite(x)
    if not known.any():
        raise FitError(f"{against} is missing in all the rows that were fitted.")
    grid, along, inverse = smoother(x[known], mass[known])
    parts = np.zeros((data.n, len(inverse)))
    parts[known] = (inverse * residual[known]).T
    trend = along @ parts.sum(axis=0)
    margin = np.sqrt(quadratic_form(along, sampling.spread(parts)).clip(0))
    margin *= critical_value(model.confidence)

    kind = "Martingale residual" if model.is_timed else "Residual"
    if model.family.direction < 0:  # a model of log time, whose residuals are of that
        kind = "Score residual"
    title = f"{kind}s of the model for {model.outcome}"
    partner = "the linear predictor" if against is None else in_sentence(label)
    text = f"The model's form was checked by smoothing its {kind.lower()}s against {partner}."
    key = (
        "Residuals are observed less expected. Where the model is right, their trend stays near 0."
    )
    table = Table(
        title,
        [Column(label), Column(f"Smoothed residual ({percent(model.confidence)} CI)")],
        [
            Row([Number(grid[i]), Estimate(trend[i], trend[i] - margin[i], trend[i] + margin[i])])
            for i in (10, 30, 50, 70, 90)
        ],
        [model.sample_note, key],
        fewest=1,  # its range, and the trend near either end, are single patients'
    )

    def draw() -> Figure:
        from covstats.render.effect_plots import round_ticks
        from covstats.render.residual_plot import ResidualPanel, residual_plot

        return residual_plot(
            x[known],
            grid,
            [ResidualPanel("", residual[known], trend, margin, 0)],
            ticks=round_ticks(grid[0], grid[-1]),
            caption=title,
            x_label=label,
            y_label=kind,
            notes=[key],
        )

    frame = pd.DataFrame(numbers, cohort.index[data.rows])
    return Summary(frame, table, model.telling(Method("diagnostics", text)), ("diagnostics",), draw)


def _single(model: RegressionModel, what: str) -> SingleRegression:
    if model.each[1:]:
        raise OptionError(
            f"{what} belongs to one set of rows, and a pooled fit has one for each imputation. Ask "
            "it of each of its .fits, or of the complete-case fit."
        )
    return model.each[0]
