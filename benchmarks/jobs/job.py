"""What a job is, and what the topics share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from cohorts import FACTORS, FLAGS, NUMBERS, PREDICTORS, registry

COLUMNS = FACTORS + FLAGS + NUMBERS
DEATH, SURVIVAL = f"death ~ {PREDICTORS}", f"Surv(days, death) ~ {PREDICTORS}"
TWENTY = " + ".join([*FLAGS[:15], *NUMBERS, "lab4"])


def largest_difference(ours, theirs):
    """A peer that gives fewer numbers, such as no standard error, is checked on those it gives."""
    return np.abs(ours[: len(theirs)] - theirs).max()


@dataclass(frozen=True)
class Job:
    title: str
    rows: int
    target: str
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    r_peer: str = ""
    data: Callable = registry
    given: Callable = lambda frame: frame  # untimed: what `ours` starts from
    gap: Callable = largest_difference
    tolerance: float = 1e-6


def columns_of(table, *names):
    """As arrays: at 600 rows, choosing them as a frame would take as long as some jobs."""
    return np.array([table[name].to_numpy() for name in names])


def estimates(fit, count=4):
    fit.table()
    return columns_of(fit.tidy(), "estimate", "std_error")[:, -count:]


def last_slope(call, outcome, **options):
    def run(frame):
        fit = call(f"{outcome} ~ {TWENTY}", **options).fit(frame)
        fit.table()
        table = fit.tidy()
        return columns_of(table, "estimate", "std_error")[:, table["term"] == "lab4"][:, -1]

    return run
