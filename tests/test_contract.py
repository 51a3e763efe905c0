"""Every family, under every study design, through every verb.

A cell either gives finite numbers and a table, or is refused for the reason that `refusal` expects.
"""

import functools
import importlib.util
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.core.model import NO_ROWS

RIGHT = "arm + stage + rcs(age, 3) + marker"
TIME = 4.0


def manuals_family():
    manual = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
    (code,) = (b for b in re.findall(r"```python\n(.*?)```", manual, re.S) if "class Probit(" in b)
    exec(code, names := {"__name__": __name__})
    return names["Probit"]


def own(family):
    return partial(cs.regression, family=family())


def vote(formula, **options):
    return cs.ensemble([cs.logistic(formula, **options), cs.risk_ratio(formula, **options)])


# By name: the call, the left of its formula and any more of the right, and its traits. "own" is a
# scale of its own, from which no risk ratio follows.
FAMILIES = {
    "logistic": (cs.logistic, "event", "", ""),
    "risk ratio": (cs.risk_ratio, "event", "", "robust ratio"),
    "gee": (
        partial(cs.logistic, cluster="ward", correlation="exchangeable"),
        "event",
        "",
        "robust",
    ),
    "probit": (own(manuals_family()), "event", "", "own"),
    "poisson": (cs.poisson, "visits", " + offset(log(time))", "number"),
    "negative binomial": (cs.negative_binomial, "relapses", " + offset(log(time))", "number"),
    "linear": (cs.linear, "score", "", "number measured"),
    "ordinal": (cs.ordinal, "grade", "", "categories"),
    "multinomial": (cs.multinomial, "grade", "", "categories equations"),
    "conditional": (cs.conditional_logistic, "event", " + strata(set)", "matched"),
    "cox": (cs.cox, "Surv(time, event)", "", "timed hazard"),
    "stratified": (cs.cox, "Surv(time, event)", " + strata(sex)", "timed hazard"),
    "frailty": (partial(cs.cox, frailty="site"), "Surv(time, event)", "", "timed hazard mixed"),
    "mixed logistic": (cs.logistic, "event", " + (1 | site)", "mixed"),
    "mixed linear": (cs.linear, "score", " + (marker || site)", "number measured mixed slope"),
    "fine-gray": (cs.fine_gray, "Surv(time, cause)", "", "timed hazard competing robust"),
    "cause-specific": (
        cs.cause_specific,
        "Surv(time, cause)",
        " + strata(sex)",
        "timed hazard competing rivals",
    ),
    "weibull": (cs.parametric, "Surv(time, event)", "", "timed own"),
    "lognormal": (
        partial(cs.parametric, distribution="lognormal"),
        "Surv(time, event)",
        "",
        "timed own",
    ),
    "lasso": (partial(cs.lasso, penalty=0.01), "event", "", "predictive"),
    "linear lasso": (partial(cs.lasso, penalty=0.01), "score", "", "predictive number"),
    "cox lasso": (
        partial(cs.lasso, penalty=0.01),
        "Surv(time, event)",
        "",
        "predictive timed hazard",
    ),
    "learner": (partial(cs.model, learner="naive_bayes"), "event", "", "predictive opaque"),
    "ensemble": (vote, "event", "", "predictive opaque"),
}
if importlib.util.find_spec("lifelines"):  # `-k lifelines` finds them by these names
    ENDS = "ifelse(event, floor(time), time), ifelse(event, ceiling(time), NA)"
    FAMILIES |= {
        "lifelines spline": (cs.royston_parmar, "Surv(time, event)", "", "timed spline"),
        "lifelines gamma": (
            partial(cs.parametric, distribution="gengamma"),
            "Surv(time, event)",
            "",
            "timed own unwritten",
        ),
        "lifelines interval": (
            cs.parametric,
            f"Surv({ENDS}, type = 'interval2')",
            "",
            "timed own interval",
        ),
    }
DESIGNS = {"plain": {}, "weighted": {"weights": "w"}, "clustered": {"cluster": "ward"}}
DESIGNS |= {"imputed": {}, "loaded": {}, "surveyed": {}}
# These share the survey's machinery, so two families stand for all.
BY_SCORE = {"score-weighted": lambda s: s.weighted(), "score-matched": lambda s: s.matched(0.05)}
MIXED = {name for name, (*_, traits) in FAMILIES.items() if "mixed" in traits}
# The options that a call does not offer, or that it refuses.
NOT_OFFERED = {
    "weighted": {"learner", *MIXED},
    "clustered": {"learner", *MIXED, "lasso", "linear lasso", "cox lasso"},
    "surveyed": {*MIXED, "gee"},
    "imputed": {"learner", "ensemble"},
}
# It is slow, and shares its likelihood's code with the spline, which goes through every design.
LEFT_OUT = {("lifelines gamma", d) for d in ("weighted", "clustered", "imputed", "surveyed")}

# Each takes the fit, some new rows, and `time=` if the fit needs one.
VERBS = {
    "tidy": lambda fit, new, at: fit,
    "crude": lambda fit, new, at: fit.table(crude=True),
    "inline": lambda fit, new, at: fit.inline("marker"),
    "term_tests": lambda fit, new, at: fit.term_tests(),
    "aic": lambda fit, new, at: fit.aic,
    "predict": lambda fit, new, at: fit.predict(new, **at),
    "probabilities": lambda fit, new, at: fit.probabilities(new),
    "linear_predictor": lambda fit, new, at: fit.linear_predictor(new),
    "predict_interval": lambda fit, new, at: fit.predict_interval(new, **at),
    "standardise": lambda fit, new, at: fit.standardise("arm", **at),
    "contrast": lambda fit, new, at: fit.contrast({"age": 70}, versus={"age": 50}),
    "subgroups": lambda fit, new, at: fit.subgroups("arm", "marker > 0"),
    "trend": lambda fit, new, at: fit.trend("stage", ["I", "II", "III"]),
    "dose_response": lambda fit, new, at: fit.dose_response("age", 60, at=[50, 70]),
    "e_value": lambda fit, new, at: fit.e_value("arm"),
    "interaction": lambda fit, new, at: fit.interaction("arm", "stage"),
    "attributable_fraction": lambda fit, new, at: fit.attributable_fraction("arm", **at),
    "survival": lambda fit, new, at: fit.survival(cohort(2)[:2], [TIME]),
    "adjusted_survival": lambda fit, new, at: fit.adjusted_survival("arm", times=[TIME]),
    "incidence": lambda fit, new, at: fit.incidence(cohort(2)[:2], [TIME]),
    "adjusted_incidence": lambda fit, new, at: fit.adjusted_incidence("arm", times=[TIME]),
    "concordance": lambda fit, new, at: fit.concordance(),
    "proportional_hazards": lambda fit, new, at: fit.proportional_hazards(),
    "by_period": lambda fit, new, at: fit.by_period("arm", [TIME]),
    "over_time": lambda fit, new, at: fit.over_time("marker", [TIME], knots=3),
    "sites": lambda fit, new, at: fit.sites(),
    "variances": lambda fit, new, at: fit.variances(),
    "funnel": lambda fit, new, at: fit.funnel(),
    "checks": lambda fit, new, at: fit.checks(),
    "vif": lambda fit, new, at: fit.vif(),
    "influence": lambda fit, new, at: fit.influence(),
    "residuals": lambda fit, new, at: fit.residuals(),
    "equation": lambda fit, new, at: fit.equation(*at.values()),
    "nomogram": lambda fit, new, at: fit.nomogram(new, times=at.get("time")),
    "points": lambda fit, new, at: fit.points(times=at.get("time")),
    "explain": lambda fit, new, at: fit.explain(new, rows=5),
    "importance": lambda fit, new, at: fit.importance(new, rows=60),
    "evaluate": lambda fit, new, at: fit.evaluate(new, **at),
    "recalibrate": lambda fit, new, at: fit.recalibrate(new),
    "shrink": lambda fit, new, at: fit.shrink(0.9),
    "validate": lambda fit, new, at: fit.specification.validate(cohort(1), folds=2, **at),
}
INFERENCE = {
    "crude", "inline", "term_tests", "aic", "predict_interval", "standardise", "contrast",
    "subgroups", "trend", "dose_response", "survival", "adjusted_survival", "concordance",
    "proportional_hazards", "sites", "vif", "influence", "residuals", "checks", "incidence",
    "adjusted_incidence", "by_period", "over_time", "variances", "funnel",
}  # fmt: skip
NEED_ROWS = {
    "crude", "standardise", "subgroups", "trend", "dose_response", "survival", "adjusted_survival",
    "concordance", "proportional_hazards", "sites", "influence", "residuals", "incidence",
    "adjusted_incidence", "by_period", "over_time", "funnel",
}  # fmt: skip
ONE_EQUATION = {
    "inline", "linear_predictor", "contrast", "subgroups", "trend", "dose_response",
    "residuals", "equation", "nomogram", "explain",
}  # fmt: skip
OF_EVENTS = {"interaction", "attributable_fraction"}
INFERENCE |= {*OF_EVENTS, "e_value"}
NEED_ROWS |= OF_EVENTS
ONE_EQUATION |= {"e_value"}
ABSOLUTE = {
    "predict",
    "predict_interval",
    "standardise",
    "equation",
    "nomogram",
    "evaluate",
    "validate",
}


def refusal(traits, design, verb):
    """The true reasons for refusing this cell, any of which will do. None if it must work."""
    has = set(traits.split()).__contains__
    robust = has("robust") or design in ("weighted", "clustered", "surveyed", *BY_SCORE)
    restricted = has("mixed") and (has("slope") or has("timed"))
    curves = verb in ("survival", "adjusted_survival")
    needs_rows = verb in NEED_ROWS or (verb == "predict_interval" and has("hazard"))
    needs_rows |= verb == "term_tests" and not (robust or has("mixed") or has("measured"))
    needs_rows |= verb == "e_value" and has("measured")
    needs_rows |= verb in ("shrink", "points")
    others = "number", "categories", "matched", "competing", "own", "opaque", "ratio", "spline"
    shrinks = not any(map(has, others)) and (has("timed") or not has("mixed"))
    reasons = {
        "a logistic or Cox model": verb == "points" and any(map(has, others)),
        "an outcome of events": verb in OF_EVENTS and (has("measured") or has("categories")),
        "E-value needs a risk ratio": verb == "e_value" and (has("categories") or has("own")),
        "risk by one time": verb == "interaction" and has("own") and has("timed"),
        "seem to be exposed": verb == "attributable_fraction" and design in BY_SCORE,
        "needs a regression's coefficients": has("predictive") and verb in INFERENCE,
        "one regression|no one linear predictor": has("opaque")
        and verb in ("equation", "nomogram", "linear_predictor"),
        "one linear predictor|one for each category": has("equations") and verb in ONE_EQUATION,
        "a model file does not hold": design == "loaded" and needs_rows,
        "gives no rule": has("unwritten") and verb in ("equation", "nomogram"),
        "not only an interval": has("interval") and verb in ("concordance", "evaluate", "validate"),
        "one set of rows": design == "imputed" and verb in ("influence", "residuals"),
        "AIC is not valid": verb == "aic" and (robust or restricted or design == "imputed"),
        "no absolute risks": has("matched") and verb in ABSOLUTE,
        "no single risk": has("categories") and verb == "predict",
        "no categories": not has("categories") and verb == "probabilities",
        "no random effects": not has("mixed") and verb in ("sites", "variances", "funnel"),
        "need an outcome with follow-up": curves and not has("timed"),
        "a model of competing causes": verb.endswith("incidence") and not has("competing"),
        "not follow from one equation": has("rivals") and verb in ("equation", "nomogram"),
        "With competing events": curves and has("competing"),
        "one kind of event": verb == "concordance" and (has("competing") or not has("timed")),
        "for Cox and Fine-Gray": verb == "proportional_hazards" and not has("hazard"),
        "are for Cox models": verb in ("by_period", "over_time")
        and ((has("competing") and not has("rivals")) or not has("hazard")),
        "needs a risk model": verb == "recalibrate"
        and any(map(has, ("number", "categories", "matched", "competing"))),
        "Shrinkage needs": verb == "shrink" and not shrinks,
        "only cs.cox and cs.lasso": verb == "recalibrate" and has("timed") and not has("hazard"),
    }
    return "|".join(reason for reason, applies in reasons.items() if applies) or None


@functools.cache
def cohort(seed, gaps=False, n=240):
    random = np.random.default_rng(seed)
    arm, stage = random.random(n) < 0.5, random.integers(3, size=n)
    age, marker, sets = random.normal(60, 10, n), random.normal(size=n), np.arange(n) // 4
    eta = 0.5 * arm + 0.3 * stage + 0.03 * (age - 60) + 0.4 * marker + 0.5 * np.sin(sets // 6)
    time, end = random.exponential(12 * np.exp(-eta)), random.uniform(2, 12, n)
    return pd.DataFrame(
        {
            "arm": arm,
            "stage": np.take(["I", "II", "III"], stage),
            "sex": random.choice(["Female", "Male"], n),
            "age": age,
            "marker": np.where(gaps & (random.random(n) < 0.15), np.nan, marker),
            "time": np.minimum(time, end),
            "event": time < end,
            "cause": (time < end) * random.choice([1, 2], n, p=[0.7, 0.3]),
            "visits": random.poisson(np.minimum(time, end) * np.exp(eta) / 4),
            "score": eta + random.normal(size=n),
            "grade": np.digitize(eta + random.logistic(size=n), [0, 1.5]),
            "set": sets,
            "ward": sets,
            "site": sets // 6,
            "w": 1 + sets % 3,
            "relapses": random.negative_binomial(2, 2 / (2 + np.minimum(time, end) * np.exp(eta))),
        }
    )


@pytest.mark.parametrize(
    ("family", "design"),
    [
        (f, d)
        for f in FAMILIES
        for d in DESIGNS
        if f not in NOT_OFFERED.get(d, ()) and (f, d) not in LEFT_OUT
    ]
    + [(f, d) for f in ("logistic", "cox") for d in BY_SCORE],
)
def test_each_verb_works_or_gives_a_true_reason(family, design, tmp_path):
    call, left, more, traits = FAMILIES[family]
    spec = call(f"{left} ~ {RIGHT}{more}", **DESIGNS.get(design, {}))
    if design == "imputed":
        spec = spec.impute_multiple(2, iterations=1)
    data, new = cohort(1, gaps=design == "imputed"), cohort(2)
    if design == "surveyed":
        data, new = (
            cs.Cohort(x).survey(weights="w", strata="site", psu="ward") for x in (data, new)
        )
    if design in BY_SCORE:
        data = BY_SCORE[design](cs.propensity("arm ~ age + sex").fit(data))
    fit = spec.fit(data)
    if design == "loaded":
        fit = cs.load(fit.save(tmp_path / "model.covstats"))
    at = {"time": TIME} if "timed" in traits else {}
    for verb, ask in VERBS.items():
        reason = refusal(traits, design, verb)
        if "offset" in more and (design, verb) == ("loaded", "term_tests"):
            reason = "a model file does not hold"
        with warnings.catch_warnings(action="ignore", category=cs.CovstatsWarning):
            try:
                found = ask(fit, new, at)
            except cs.CovstatsError as error:
                assert reason and re.search(reason, str(error)), f"{verb}: {error}"
                continue
        assert not reason, f"{verb} should be refused: {reason}"
        check(verb, found)
        if verb == "checks":
            reasons = set(found.tidy().query("verdict == 'not checked'")["remedy"])
            assert reasons == ({NO_ROWS} if design == "loaded" else set())


def check(verb, found):
    if isinstance(found, float | pd.Series | pd.DataFrame):
        assert np.isfinite(
            pd.DataFrame([found] if np.isscalar(found) else found).select_dtypes("number")
        ).all(axis=None), verb
    elif verb in ("crude", "inline"):
        assert "estimable" not in str(found) and "nan" not in str(found), verb
    else:
        numbers = found.tidy()
        assert (len(numbers) or verb == "recalibrate") and "nan" not in repr(
            found.table()
        ).split(), verb
        assert np.isfinite(numbers[:5].get("estimate", 0)).all(), verb
        assert found.record().methods, verb


def test_the_manuals_family_is_probit_regression():
    from statsmodels.formula.api import probit

    frame = cohort(1).astype({"arm": float, "event": float})
    fit, peer = (
        FAMILIES["probit"][0]("event ~ arm + age").fit(frame),
        probit("event ~ arm + age", frame).fit(disp=0),
    )
    np.testing.assert_allclose(
        fit.tidy()[["estimate", "std_error"]], np.c_[peer.params, peer.bse], rtol=1e-6
    )
