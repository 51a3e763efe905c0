"""Restricted mean survival time: the area under each curve, compared with the first group's."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.engine.jackknife import HazardSum
from covstats.errors import OptionError
from covstats.models.effects import inference
from covstats.render import REFERENCE, Cell, Column, Estimate, PValue, Row, Table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.models.survival.kaplan_meier import SurvivalCurves


def restricted_mean(fit: SurvivalCurves, time: float) -> Summary:
    spec, groups = fit.specification, fit.groups
    _check_horizon(fit, time)
    means = np.array([curve.area_after(np.zeros(1), time)[0] for curve in fit.curves])
    variance, shared = _variances(fit, time)

    def compared(estimate: Array, first: float, own: Array | float) -> pd.DataFrame:
        """Inference on a contrast that moves by `own` with a mean, and against the first."""
        spread = own**2 * variance + first**2 * variance[0] - 2 * own * first * shared
        return pd.DataFrame(inference.wald(estimate, np.sqrt(spread.clip(0)), spec.confidence))

    with np.errstate(divide="ignore", invalid="ignore"):
        mean = compared(means, 0, 1).assign(statistic=np.nan, p_value=np.nan)
        difference = compared(means - means[0], 1, 1)[1:]
        ratio = compared(np.log(means / means[0]), 1 / means[0], 1 / means)[1:].copy()
    ratio[inference.INTERVAL] = np.exp(ratio[inference.INTERVAL])
    numbers = pd.concat([mean, difference, ratio], keys=["mean", "difference", "ratio"])
    numbers.insert(0, "measure", numbers.index.get_level_values(0))
    numbers.insert(0, "group", np.take(groups.names, numbers.index.get_level_values(1)))

    def cell(table: pd.DataFrame, group: int) -> Estimate:
        return Estimate(*table.loc[group, inference.INTERVAL])

    headers, rows = [groups.title, f"Restricted mean {spec.interval}"], []
    if len(means) > 1:
        headers += [f"Difference {spec.interval}", "P value", f"Ratio {spec.interval}"]
    for k, label in enumerate(groups.labels):
        against: list[Cell] = [REFERENCE, "", REFERENCE] * (len(means) > 1)
        if k:
            against = [cell(difference, k), PValue(difference["p_value"][k]), cell(ratio, k)]
        rows.append(Row([label, cell(mean, k), *against]))
    text = (
        "Restricted mean survival time was estimated as the area under the Kaplan-Meier curve "
        f"up to time {time:g}."
    )
    notes = [f"{text} Time: {groups.data.outcome.time_label}.", *groups.notes()]
    title = f"Restricted mean time to {groups.event}"
    table = Table(title, [Column(header) for header in headers], rows, notes)
    record = fit.record() + Record((Method("model", text),))
    return Summary(numbers.reset_index(drop=True), table, record, ("absolute_risk",))


def _check_horizon(fit: SurvivalCurves, time: float) -> None:
    if not (pd.api.types.is_number(time) and 0 < time < np.inf):
        raise OptionError(f"A restricted mean needs one positive time, such as 30, not {time!r}.")
    pairs = zip(fit.curves, fit.groups.names, strict=True)
    open_ended = [(curve.time[-1], name) for curve, name in pairs if curve.survival[-1] > 0]
    end, name = min(open_ended, default=(np.inf, ""))
    if time > end:
        raise OptionError(
            f"Follow-up of the group {name!r} ends at {end:g}, so its mean up to {time:g} is "
            f"unknown. Choose a time of at most {end:g}."
        )


def _variances(fit: SurvivalCurves, time: float) -> tuple[Array, Array]:
    """Each mean's variance, and its covariance with the first, which clusters bring about."""
    groups, clusters = fit.groups, fit.groups.sampling.clusters
    variance, shared = np.zeros((2, len(fit.curves)))
    for k, (curve, members) in enumerate(zip(fit.curves, groups.members(), strict=True)):
        after = curve.area_after(curve.time, time)
        if not groups.sampling.robust:
            variance[k] = after**2 @ (curve.per_survivor * curve.hazard)
            continue
        rows = members.jackknife()
        area = HazardSum.of(after * curve.per_survivor, curve.hazard, rows.exits, members.event)
        influence = rows.influence(area)
        if clusters is not None:
            influence = np.bincount(clusters[members.rows], influence, clusters.max() + 1)
            if k == 0:
                first = influence
            shared[k] = influence @ first
        variance[k] = influence @ influence
    return variance, shared
