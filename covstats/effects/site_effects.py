"""The sites' own effects in a model with a frailty."""

from __future__ import annotations

import numpy as np
import pandas as pd

from covstats.cohort.patients import check_grouping
from covstats.core.measure import forest
from covstats.core.model_frame import tally
from covstats.core.parameters import Parameters
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import patients_behind
from covstats.errors import OptionError
from covstats.prose import in_sentence
from covstats.render import Column, Row, Table
from covstats.result import Summary


def variance(model: RegressionModel) -> float:
    """After imputation, the mean of the imputations' estimates."""
    if model.each[0].maximum.random is None:
        raise OptionError('The model has no random effects. Use cs.cox(..., frailty="site").')
    return float(np.mean([one.maximum.random.variance for one in model.each]))


def sites(model: RegressionModel) -> Summary:
    variance(model)
    measure, sites = model.family.measure, model.each[0].rows.sites
    if model.training.id in model.family.reserved:
        raise OptionError("The frailties are patients' own, and no table lists patients.")
    check_grouping(model.each[0].rows.cohort, sites.name, sites.data, model.each[0].rows.rows)
    found = model.pooled(_effects).wald(model.confidence)
    behind = patients_behind(model.each[0].rows, sites.data, len(sites.levels), model.kind)
    tallies = [tally(one.rows, sites.data, len(sites.levels)) for one in model.each]
    counts, cells = (
        model.count_cells(tallies, behind[0].tolist()),
        measure.cells(found, behind.min(axis=0)),
    )
    rows = [
        Row([sites.levels[k], counts[k], cells[k][0]])
        for k in np.argsort(found["estimate"], kind="stable").tolist()
    ]
    headers = sites.name, "Events/n", measure.header(model.confidence)
    title = f"{measure.name}s by {in_sentence(sites.name)}, against a typical one"
    table = Table(title, [*map(Column, headers)], rows, model.notes)
    numbers = pd.DataFrame({"site": sites.levels, **found}).drop(columns=["statistic", "p_value"])
    return Summary(numbers, table, model.record(), draw=lambda: forest(table, [measure]))


def _effects(model: SingleRegression) -> Parameters:
    random = model.maximum.random
    assert random is not None
    return Parameters(random.effects, np.diag(random.errors**2))
