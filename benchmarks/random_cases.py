"""Seeded random analyses, in covstats and in R: each must agree, or be refused for a true reason.

From the project's root: python benchmarks/random_cases.py [--cases 1200] [--first 0]

Rscript must be on the path, with survival, sandwich, rms, logistf, cmprsk, glmnet, dplyr,
geepack, lme4 and jsonlite.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.special import expit

import covstats as cs
from covstats.engine import leverage

MODELS = (
    *("logistic", "cox", "kaplan_meier", "linear", "poisson", "firth"),
    *("conditional_logistic", "fine_gray", "lasso", "logistic", "cox"),
    *("negative_binomial", "multinomial", "gee", "mixed"),
)
TERMS = (
    *("a", "b", "c", "sex", "stage", "flag", "dose", "factor(dose)", "I(dose > 1)", "scale(c)"),
    *("a * sex", "sex * stage", "a * b", "stage / b", "rcs(b, 3)", "rcs(c, 4)", "rare", "twin"),
    *("ns(b, 2)", "ns(c, df = 3)", "bs(c, df = 4)", "poly(a, 2)", "poly(c, 2) * sex"),
    *("ordered(stage)", "relevel(factor(stage), ref = 'II')", "interaction(sex, flag)"),
    *("cut(c, 3)", "cut(b, quantile(b, 0:2/2), include.lowest = TRUE)", "ntile(b, 3)"),
    *("I(dose %/% 2)", "I(site %in% 1:2)", "paste(sex, centre)", "grepl('^n', centre)"),
    "case_when(site == 1 ~ 0, flag ~ 1, TRUE ~ 3)",
)
TOLERANCES = {"lasso": 1e-4, "mixed": 2e-3}  # glmer differentiates numerically; all else is 1e-6
MIXED = {"level": "linear", "y": "logistic", "count": "poisson"}

Answer = dict[str, Any]  # from R: every value is a list, or None

# The start of a refusal, and what R must have found for it to be true.
REASONS = {
    "no events": (
        r"None of the \d+ rows has the event|'1' is not a cause|y is 0 in all",
        lambda r: r["events"] == [0],
    ),
    "only events": (r"All \d+ rows have the event", lambda r: r["events"] == r["n"]),
    "no informative set": (r"None of the \d+ sets", lambda r: r["useful_sets"] == [0]),
    "ntile parts equal values": ("ntile would put", lambda r: r["parted_ties"] == [True]),
    "no such level": (
        r"factor\(stage\) has no level",
        lambda r: "level" in r.get("error", [""])[0],
    ),
    "one category": ("This model needs an outcome with 2", lambda r: r["categories"] == [1]),
    "no solution": ("The estimating equations did not", lambda r: "error" in r),
    "an exact fit": ("The model fits .* exactly", lambda r: r.get("exact") == [True]),
}


@dataclass(frozen=True)
class Case:
    seed: int
    model: str
    formula: str
    options: dict[str, Any]
    frame: pd.DataFrame
    units: dict[str, float]  # what each continuous column was multiplied by
    time: float  # for predictions

    def specification(self) -> Any:
        if self.model == "mixed":
            return getattr(cs, MIXED[self.formula.split()[0]])(self.formula, **self.options)
        call = cs.logistic if self.model in ("firth", "gee") else getattr(cs, self.model)
        return call(self.formula, **self.options)

    def for_r(self, rescaled: bool) -> str:
        frame = self.frame.assign(
            **{c: self.frame[c] / u for c, u in self.units.items() if rescaled}
        )
        survival, options = self.formula.startswith("Surv"), self.options
        event = self.formula.split(" ~")[0].strip(")").split()[-1]
        case = {
            "model": self.model,
            "formula": self.formula,
            "time": self.time,
            "event": event,
            "family": "cox" if survival else "binomial" if event == "y" else "gaussian",
            "weighted": "weights" in options,
            "clustered": "cluster" in options,
            "repeated": "frequencies" in options,
            "data": frame.astype(object).where(frame.notna(), None).to_dict("list"),
        }
        return json.dumps({"ties": "breslow"} | options | case)

    def unit_of(self, term: str) -> float:
        """What rescaling the columns multiplies a coefficient by."""
        parts = (re.sub(r"rcs\((\w+).*", r"\1", part) for part in term.split(":"))
        return float(np.prod([self.units.get(part, 1) for part in parts]))


def patients(rng: np.random.Generator) -> pd.DataFrame:
    n = rng.choice([10, 16, 25, 40, 80, 150, 400], p=[0.05, 0.08, 0.12, 0.2, 0.25, 0.2, 0.1])
    a, b, c = rng.normal(size=n) + rng.choice([0, 5, 100]), rng.lognormal(size=n), rng.random(n)
    sex, stage = rng.choice(["F", "M"], n), rng.choice(["I", "II", "III"], n, p=[0.5, 0.35, 0.15])
    eta = rng.choice([0.3, 1, 2]) * (a - a.mean() + (sex == "M") - (stage == "II") + c - 0.5) / 2
    onset, end = rng.exponential(np.exp(-eta)), rng.exponential(rng.choice([0.4, 2, 20]), n)
    grid = rng.choice([1e6, 10, 2])  # the coarser, the more ties
    t, e = np.ceil(np.minimum(onset, end) * grid), onset < end
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "c": c,
            "twin": 2 * a - b,
            "sex": sex,
            "stage": stage,
            "flag": rng.random(n) < 0.4,
            "dose": rng.integers(4, size=n),
            "rare": rng.permutation(n) // 2 == 0,
            "centre": rng.choice(["north", "south"], n),
            "site": rng.permutation(n) % max(n // 5, 5),
            "set": np.arange(n) // rng.choice([2, 4, 7]),
            "w": rng.lognormal(size=n) * rng.choice([0.01, 1, 500]),
            "k": rng.integers(1, 4, n),
            "shift": rng.normal(size=n) / 2 + rng.choice([0, 1]),
            "y": (rng.random(n) < expit(eta + rng.choice([0, -1, -3]))).astype(int),
            "count": rng.poisson(np.exp(eta + rng.choice([-2, 0, 4]))),
            "level": eta + rng.normal(size=n) + rng.choice([0, 1000]),
            "entry": np.floor(t * rng.random(n) * (rng.random(n) < 0.5)),
            "t": t,
            "e": e.astype(int),
            "cause": e * rng.choice([1, 1, 2], n),
        }
    )


def draw(seed: int) -> Case:
    rng, model = np.random.default_rng(seed), MODELS[seed % len(MODELS)]

    def sometimes(share: float = 0.25) -> bool:
        return bool(rng.random() < share)

    frame = patients(rng)
    frame["burst"] = frame["count"] * frame["dose"]  # overdispersed
    frame["visit"] = frame.groupby("site").cumcount()
    units = {
        name: 10.0 ** rng.integers(-6, 10) for name in ("a", "b", "c", "twin") if sometimes(0.5)
    }
    frame = frame.assign(**{name: frame[name] * unit for name, unit in units.items()})
    for name in ("a", "c", "stage", "dose"):
        if sometimes():
            frame[name] = frame[name].mask(rng.random(len(frame)) < 0.12)

    count = rng.integers(1, 3 if len(frame) < 25 else 5) + (model == "lasso")
    terms = [str(term) for term in rng.choice(TERMS, count, replace=False)]
    if "twin" in terms:
        terms = ["a", "b", *terms]
    follow_up = "Surv(entry, t, e)" if sometimes() else "Surv(t, e)"
    outcomes = {"linear": "level", "poisson": "count", "fine_gray": "Surv(t, cause)"}
    outcomes |= {"negative_binomial": "burst", "multinomial": "cause"}
    outcome = (outcomes | {"cox": follow_up, "kaplan_meier": follow_up}).get(model, "y")
    options: dict[str, Any] = {}
    if model == "kaplan_meier":
        terms = [rng.choice(["sex", "stage", "dose", "rare"])]
    elif model not in ("fine_gray", "multinomial") and sometimes():
        terms.append("offset(shift)")
    if model in ("cox", "kaplan_meier") and sometimes():
        terms.append("strata(centre)")
        if model == "cox" and sometimes():
            terms.append("shift:strata(centre)")
    if model in ("logistic", "cox", "kaplan_meier", "linear", "poisson", "negative_binomial"):
        options |= {"weights": "w"} if sometimes() else {}
        options |= {"cluster": "site"} if sometimes() else {}
    if (
        model not in ("lasso", "conditional_logistic", "gee")
        and "weights" not in options
        and sometimes(0.15)
    ):
        options["frequencies"] = "k"
    if model == "cox":
        options["ties"] = rng.choice(["efron", "breslow"])
    if model == "gee":
        options = {"cluster": "site", "correlation": "exchangeable"}
        options |= {"correlation": "ar1", "order": "visit"} if sometimes(0.5) else {}
    if model == "firth":
        options["firth"] = True
    if model == "conditional_logistic":
        terms.append("strata(set)")
    if model == "lasso":
        outcome = rng.choice(["y", "level", follow_up])
        options = {"penalty": rng.choice([0.01, 0.03, 0.1]), "alpha": rng.choice([1, 1, 0.5])}
        options |= {"weights": "w"} if sometimes() else {}
    if model == "mixed":
        outcome, effects = rng.choice([*MIXED]), rng.normal(size=len(frame))[frame["site"]]
        frame["level"] += rng.choice([0, 1, 5]) * effects
        random = [
            "(1 | site)",
            "(1 | site/sex)",
            "(1 | site) + (1 | set)",
            "shift + (shift | site)",
        ]
        terms.append(rng.choice(random if outcome == "level" and len(frame) > 40 else random[:1]))
    formula = f"{outcome} ~ {' + '.join(terms)}"
    return Case(
        seed, model, formula, options, frame, units, frame["t"].quantile(0.3, "lower") + 0.5
    )


def ask_r(cases: list[Case], rescaled: bool = False) -> list[Answer]:
    if not cases:
        return []
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "cases"), Path(folder, "answers")
        asked.write_text("".join(case.for_r(rescaled) + "\n" for case in cases))
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), asked, answered], check=True)
        return [json.loads(line) for line in answered.read_text().splitlines()]


def coefficients(fit: Any) -> pd.DataFrame:
    return fit.tidy().query("term != '(Dispersion)'")


def finite_in(r: Answer) -> Any:
    return ~(np.array(r["aliased"], bool) | np.array(r["infinite"], bool))


def has_finite_estimate(case: Case) -> Any:
    """By definition: no direction in which the likelihood never falls moves the coefficient."""
    spec, cohort = case.specification(), cs.Cohort(case.frame)
    cohort = spec.analysis.sampled(cohort) if case.model == "gee" else cohort
    rows = spec.analysis.family.rows(spec.analysis.parse(cohort), cohort)
    x, outcome = np.asarray(rows.matrix()), rows.outcome
    event = outcome.value > 0
    if case.model in ("logistic", "gee", "poisson", "negative_binomial", "mixed"):
        gains = np.vstack([x[event], -x[~event | (spec.analysis.kind == "count")]])
    elif case.model == "multinomial":
        units = np.eye(len(outcome.levels))[:, 1:]
        leads = units[outcome.value.astype(int), None] - units
        gains = x = (leads[..., None] * x[:, None, None]).reshape(-1, units.shape[1] * x.shape[1])
    else:
        rivals = rows.strata.codes[event, None] == rows.strata.codes
        if case.model == "conditional_logistic":
            rivals &= ~event
        else:
            cause = cohort.frame["cause"].to_numpy()[rows.rows]
            stays = (cause == 2) & (case.model == "fine_gray")
            rivals &= (outcome.times[event, None] <= outcome.times) | stays
            rivals &= outcome.entry is None or outcome.times[event, None] > outcome.entry
        gains = (x[event, None] - x)[rivals]
    gains = np.unique(gains / np.abs(gains).max(axis=0, initial=1e-300), axis=0)
    ranks = [np.linalg.matrix_rank(gains[:, : j + 1], 1e-9) for j in range(x.shape[1])]
    finite = np.diff(ranks, prepend=0) > 0
    free, zero = gains[:, finite], np.zeros(len(gains))
    finite[finite.copy()] = [
        all(linprog(way, -free, zero, bounds=(-1, 1)).fun > -1e-7 for way in (axis, -axis))
        for axis in np.eye(free.shape[1])
    ]
    return finite


def pairs(case: Case, fit: Any, r: Answer) -> Iterator[tuple[str, Any, Any, Any]]:
    """What is compared: its name, ours, R's, and the least size that a difference is judged by."""
    if case.model == "kaplan_meier":
        curves = fit.tidy([case.time])[["survival", "conf_low", "conf_high"]]
        yield "n", fit.medians().tidy()["n"].sum(), r["n"], 0
        yield "curves", curves.to_numpy().ravel(), r["curves"], 1
        yield "medians", fit.medians().tidy()["median"], r["medians"], 0
        if r["logrank"] and r["events"] != [0] and len(curves) > 1:
            yield "log-rank", fit.logrank().tidy()["statistic"], r["logrank"], 1
        return
    tidy = coefficients(fit)
    used = case.frame.dropna(subset=list(set(re.findall(r"\w+", case.formula)) & set(case.frame)))
    if "frequencies" in case.options:
        used = used.loc[used.index.repeat(used["k"])]
    units = np.array([case.unit_of(term) for term in tidy["term"]])
    yield "n", fit.n, r["n"], 0
    yield "columns", len(tidy), len(r["term"]), 0
    if case.model == "lasso":
        if r["per_sd"]:
            slopes = (tidy["estimate"] * units).tail(len(r["sd"]))
            yield "coefficients", slopes * r["sd"], r["per_sd"], 1
        ours, theirs = fit.linear_predictor(used), np.array(r["linear_predictor"])
        level = 0 if "Surv" in case.formula else 1  # a Cox model has none
        yield "intercept", level * ours.mean(), level * theirs.mean(), 1
        yield "predictions", ours - ours.mean(), theirs - theirs.mean(), 1
        return
    finite = finite_in(r)
    theirs, errors = (np.array(r[part], float)[finite] for part in ("estimate", "std_error"))
    yield "which are estimable", tidy["estimate"].notna(), finite, 1
    yield "coefficients", (tidy["estimate"] * units)[finite], theirs, errors
    yield "errors", (tidy["std_error"] * units)[finite], errors, np.abs(theirs) / 100  # can be zero
    if r.get("prediction"):
        timed = "Surv" in case.formula
        ours = fit.predict(used[:3], case.time) if timed else fit.predict(used)
        yield "predictions", ours, r["prediction"], 1
    if r.get("variances"):  # in order of size, and beside any residual one
        ours = np.sort(fit.variances().tidy()["variance"])
        yield "variances", ours, r["variances"], max(r["variances"][-1], 0.1)
    if r.get("dispersion"):
        yield "dispersion", fit.tidy()["estimate"].iloc[-1], r["dispersion"], 1
    if r.get("working"):
        yield "working correlation", fit.correlation, r["working"], 1
    if r.get("concordance"):
        ours = fit.concordance().tidy()[["estimate", "std_error"]].iloc[0]
        yield "concordance", ours, r["concordance"], 1
    if r.get("proportional_hazards"):
        ours = fit.proportional_hazards().tidy()["statistic"]
        yield "proportional hazards", ours, r["proportional_hazards"], 1


def judge(case: Case, r: Answer) -> tuple[str, str]:
    """The verdict, and its reason."""
    try:
        fit = case.specification().fit(case.frame)
        if case.model not in ("kaplan_meier", "lasso", "firth") and case.formula[:5] != "level":
            known = coefficients(fit)["estimate"].notna()
            disputed = not known.all() and ("error" in r or list(known) != list(finite_in(r)))
            if disputed and (known == has_finite_estimate(case)).all():
                return "marked", "R breaks down, and a linear programme proves the marks right"
        if "error" in r:
            return "R has no answer", r["error"][0].split("\n")[0][:60]
        if "peak" in r:  # the penalty depends on the units
            shift = np.log([case.unit_of(term) for term in fit.tidy().dropna()["term"]]).sum()
            if fit.loglik - shift > r["peak"][0] + 1e-6:
                return "R has no answer", "logistf stops at a lower penalised likelihood"
        if "loglik" in r and fit.loglik > r["loglik"][0] + 1e-4:
            return "R has no answer", "lme4 stops at a lower likelihood"
        tolerance = TOLERANCES.get(case.model, 1e-6)
        for name, *numbers, size in pairs(case, fit, r):
            ours, theirs = (np.array(side, float).ravel() for side in numbers)
            close = np.abs(ours - theirs) <= tolerance * np.maximum(np.abs(theirs), size)
            if not (same := close | (np.isnan(ours) & np.isnan(theirs))).all():
                return "DISAGREE", f"{name}: {ours[~same][:3]} against R's {theirs[~same][:3]}"
    except cs.CovstatsError as error:
        for reason, (start, is_true) in REASONS.items():
            if re.match(start, str(error)) and is_true(r):
                return "refused", reason
        if "did not converge" in str(error) and case.model == "mixed" and r["events"] == [1]:
            return "refused", "one event, which leaves the variance free to grow"
        if "did not converge" in str(error) and not has_finite_estimate(case).any():
            return "refused", "no coefficient is finite"
        if "did not converge" in str(error) and "error" in r and case.model == "multinomial":
            return "refused", "the categories are separated, and R has no answer either"
        return "DISAGREE", f"refused: {error}"
    marked = [kind for kind in ("aliased", "infinite") if any(r.get(kind, []))]
    return "agree", f"with {' and '.join(marked)} coefficients marked" if marked else "in full"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1200)
    parser.add_argument("--model", choices=MODELS, help="only the cases of this model")
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    given = parser.parse_args()
    warnings.simplefilter("error")  # so that a library's warning cannot pass unseen
    warnings.simplefilter("ignore", cs.CovstatsWarning)
    leverage.MANY = leverage.MANY_PATIENTS = 0  # R makes no correction for few clusters

    seeds = range(given.first, given.first + given.cases)
    cases = [draw(seed) for seed in seeds if given.model in (None, MODELS[seed % len(MODELS)])]
    verdicts = {
        case.seed: judge(replace(case, units={}), r)
        for case, r in zip(cases, ask_r(cases), strict=True)
    }
    # R loses digits on extreme scales. It gets a second try in plain units; covstats does not.
    again = [
        c for c in cases if c.units and verdicts[c.seed][0] not in ("agree", "refused", "marked")
    ]
    for case, r in zip(again, ask_r(again, rescaled=True), strict=True):
        verdict, reason = judge(case, r)
        verdicts[case.seed] = verdict, "once R's copy is rescaled" if verdict == "agree" else reason

    wrong = [case for case in cases if verdicts[case.seed][0] == "DISAGREE"]
    for case in wrong:
        print(case.seed, case.model, case.formula, case.options, verdicts[case.seed][1])
    print(f"{len(cases):5} cases")
    for (verdict, reason), count in sorted(Counter(verdicts.values()).items()):
        if verdict != "DISAGREE":
            print(f"{count:5} {verdict}: {reason}")
    print(f"{len(wrong):5} disagreements")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
