"""How long patients were followed."""

import numpy as np
import pandas as pd

from covstats.engine.kaplan_meier import product_limit
from covstats.errors import DataError
from covstats.formula import ModelData, Outcome
from covstats.render import Column, Estimate, Number, Row, Table
from covstats.result import Method, Record, Summary

NOT_REACHED = "not reached"


def follow_up(data: ModelData, record: Record) -> Summary:
    """Time on study: a patient's clock starts at entry, whatever the scale of the analysis."""
    outcome, counts, patients = data.outcome, data.sampling.frequencies, data.sampling.patients
    spans, lost = outcome.times, outcome.value == 0
    if outcome.entry is not None:
        spans = outcome.times - outcome.entry
        if patients is not None:
            last = data.last_episodes
            spans, lost = np.bincount(patients, spans)[patients[last]], lost[last]
        elif data.cohort.id is None and _look_like_episodes(outcome):
            raise DataError(
                "Many rows start just where another stops, so they look like episodes of the same "
                "patients. Declare the patients' id with identify(), even if each has one row."
            )
    reverse = product_limit(spans, lost, None, counts)
    median, lower, upper = (reverse.crossing(reverse.survival, s) for s in (0.5, 0.75, 0.25))
    total = float(np.sum(spans if counts is None else spans * counts))
    columns = ["median", "lower_quartile", "upper_quartile", "person_time"]
    text = "Median follow-up was estimated by the reverse Kaplan-Meier method."
    rows = [
        Row(["Median (IQR)", Estimate(median, lower, upper, 1, missing=NOT_REACHED)]),
        Row(["Total over all patients", Number(total, 1)]),
    ]
    return Summary(
        pd.DataFrame([[median, lower, upper, total]], columns=columns),
        Table("Length of follow-up", [Column("Measure"), Column(outcome.time_label)], rows, [text]),
        record + Record((Method("description", text),)),
        ("follow_up",),
    )


def _look_like_episodes(outcome: Outcome) -> bool:
    """Whether every row that starts after the first time could continue one that was censored."""
    assert outcome.entry is not None
    starts = pd.Series(outcome.entry[outcome.entry > outcome.entry.min()]).value_counts()
    stops = pd.Series(outcome.times[outcome.value == 0]).value_counts().reindex(starts.index)
    return bool(len(starts) and np.minimum(starts, stops.fillna(0)).sum() >= 0.9 * starts.sum())
