"""The fewest patients with which to develop a prediction model, by Riley's criteria."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from covstats.errors import OptionError, check_count, check_share
from covstats.prose import listing, percent
from covstats.render import Column, Number, Row, Table
from covstats.result import Method, Record, Result

_MARGIN = 0.05  # for the optimism in Nagelkerke's R², and for the error in the overall risk
_USUAL_NAGELKERKE = 0.15


def sample_size(
    parameters: int,
    *,
    prevalence: float | None = None,
    rate: float | None = None,
    follow_up: float | None = None,
    r_squared: float | None = None,
    auc: float | None = None,
    shrinkage: float = 0.9,
) -> SampleSize:
    """The minimum sample size for a risk model, by Riley's criteria. R's pmsampsize.

    Args:
        parameters: the candidates: a factor with 4 levels has 3.
        prevalence: for a yes/no outcome, the share of patients who have it.
        rate, follow_up: for survival, the events for each unit of time, and the mean follow-up.
        r_squared: the expected Cox-Snell R². By default, 15% of the largest possible.
        auc: the expected AUC, in place of that, for a yes/no outcome.
        shrinkage: the least shrinkage factor.

    >>> cs.sample_size(24, prevalence=0.174, r_squared=0.288)
    """
    check_count("parameters", parameters, 1, 1_000_000)
    check_share("shrinkage", shrinkage)
    risk, null_loglik, assumed = _outcome(prevalence, rate, follow_up)
    most = -math.expm1(2 * null_loglik)
    if auc is not None:
        check_share("auc", auc)
        if r_squared is not None or prevalence is None or auc <= 0.5:
            raise OptionError("auc must be above 0.5, with a prevalence and without r_squared.")
        r_squared = _r_squared(auc, prevalence, null_loglik)
        assumed.append(f"an AUC of {auc:g}")
    elif r_squared is None:
        r_squared = _USUAL_NAGELKERKE * most
    check_share("r_squared", r_squared)
    if r_squared >= (limit := min((1 - _MARGIN) * most, shrinkage)):
        raise OptionError(f"For this outcome R² must be under {limit:.3f}, not {r_squared:.3g}.")
    assumed.append(f"a Cox-Snell R² of {r_squared:.3g}")

    def needed(factor: float) -> int:
        return math.ceil(parameters / ((factor - 1) * math.log1p(-r_squared / factor)))

    sizes = {
        "shrinkage": needed(shrinkage),
        "optimism": needed(r_squared / (r_squared + _MARGIN * most)),
    }
    if prevalence is not None:
        sizes["overall_risk"] = math.ceil((1.96 / _MARGIN) ** 2 * prevalence * (1 - prevalence))
    return SampleSize(sizes, parameters, risk, shrinkage, listing(assumed))


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize(Result):
    """The patients and events that each criterion needs.

    >>> size = cs.sample_size(24, prevalence=0.174)
    """

    sizes: dict[str, int]  # by criterion
    parameters: int
    risk: float  # the events expected for each patient
    shrinkage: float
    assumed: str

    @property
    def n(self) -> int:
        """The patients needed to meet every criterion."""
        return max(self.sizes.values())

    @property
    def events(self) -> int:
        return math.ceil(round(self.n * self.risk, 9))

    def tidy(self) -> pd.DataFrame:
        """`criterion, n, events, events_per_parameter`. The last row, "minimum", meets them all.

        >>> size.tidy()
        """
        table = pd.DataFrame([*self.sizes.items(), ("minimum", self.n)], columns=["criterion", "n"])
        events = table["n"] * self.risk
        return table.assign(events=events, events_per_parameter=events / self.parameters)

    def table(self) -> Table:
        labels = {
            "shrinkage": f"Shrinkage factor of at least {self.shrinkage:g}",
            "optimism": f"Optimism in Nagelkerke's R² of at most {_MARGIN}",
            "overall_risk": f"Overall risk to within {_MARGIN}",
            "minimum": "Minimum sample size",
        }
        rows = [
            Row([labels[name], Number(n, 0), Number(events, 1), Number(each, 1)])
            for name, n, events, each in self.tidy().itertuples(index=False)
        ]
        columns = [*map(Column, ("Criterion", "Patients", "Events", "Events per parameter"))]
        title = f"Sample size for a model with {self.parameters:,} candidate parameters"
        return Table(title, columns, rows, [f"By Riley's criteria, assuming {self.assumed}."])

    def record(self) -> Record:
        text = (
            f"By the criteria of Riley and colleagues, {self.parameters:,} candidate parameters "
            f"need a sample size of at least {self.n:,}, assuming {self.assumed}."
        )
        return Record((Method("sample_size", text),))


def _outcome(
    prevalence: float | None, rate: float | None, follow_up: float | None
) -> tuple[float, float, list[str]]:
    """For each patient, the events and the null model's log-likelihood; and the assumptions."""
    if prevalence is not None and rate is None and follow_up is None:
        check_share("prevalence", prevalence)
        loglik = -float(special.entr(prevalence) + special.entr(1 - prevalence))
        return prevalence, loglik, [f"a prevalence of {percent(round(prevalence, 5))}"]
    positive = all(isinstance(x, int | float) and 0 < x < math.inf for x in (rate, follow_up))
    if prevalence is not None or not (rate and follow_up and positive) or rate * follow_up > 1:
        raise OptionError(
            "Give either prevalence=, or both rate= and follow_up=: positive numbers in one unit "
            "of time, whose product is the share of patients with the event."
        )
    risk = math.ceil(rate * (follow_up * 10_000)) / 10_000  # pmsampsize's whole events in 10,000
    assumed = [f"an event rate of {rate:g}", f"a mean follow-up of {follow_up:g}"]
    return rate * follow_up, risk * math.log(risk) - risk, assumed


def _r_squared(auc: float, prevalence: float, null_loglik: float) -> float:
    """Cox and Snell's R² for normal scores with this AUC, which pmsampsize simulates."""
    gap = math.sqrt(2) * special.ndtri(auc)
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    loglik = sum(
        share * special.log_expit(special.logit(share) + gap * nodes + gap**2 / 2) @ weights
        for share in (prevalence, 1 - prevalence)
    )
    return -math.expm1(2 * (null_loglik - loglik / weights.sum()))
