"""How often each test rejects a true hypothesis, and each 95% interval misses the truth.

From the project's root, this rewrites the chosen rows of known_truth.csv:

    python benchmarks/known_truth.py [STUDY ...] [--designs weighted imputed] [--runs 1000]

To add rows, write a function under `@study`. It takes a `Trial`, and yields a name with
`misses(...)` or `rejects(...)` for each statistic.
"""

import argparse
import functools
import sys
import time
import warnings
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import simulated as truth
from scipy import integrate, optimize, special, stats
from simulated import ARM, DESIGNS, HORIZON, Design, X, averaged

import covstats as cs

TABLE = Path(__file__).with_suffix(".csv")
STUDIES = {}
PLAIN = ["independent"]
SAMPLED = [*PLAIN, "10 clusters", "weighted"]
CLUSTERED = [*PLAIN, "60 clusters", "10 clusters"]
SURVIVAL, CAUSES = "Surv(time, died)", "Surv(first, cause)"
PATIENT = pd.DataFrame({"arm": [1], "x": [0.5], "stage": ["I"]})
EXACT = " (exact)"  # ends the name of a method that may err on the safe side


@dataclass
class Trial:
    design: Design
    frame: pd.DataFrame  # a study may change or replace it
    random: np.random.Generator

    @property
    def cohort(self):
        """For calls that learn of clusters from the id."""
        return cs.Cohort(self.frame).identify("site") if self.design.clusters else self.frame

    def fit(self, model, formula, gaps_by="", **options):
        spec = model(formula, **self.design.options, **options)
        if not self.design.imputed:
            return spec.fit(self.frame)
        spec = spec.impute_multiple(5, iterations=2, seed=int(self.random.integers(1e9)))
        gaps_by = gaps_by or formula.split()[0]
        return spec.fit(truth.with_gaps(self.frame, gaps_by, self.random))


def study(designs):
    def register(function):
        STUDIES[function.__name__] = function, designs
        return function

    return register


def misses(row, value, low="conf_low", high="conf_high"):
    """Missing if the interval was withheld."""
    return np.nan if np.isnan(row[low]) else float(row[low] > value or row[high] < value)


def rejects(p_value):
    return np.nan if np.isnan(p_value) else float(p_value < 0.05)


def rows(result, *keys):
    """The rows of a tidy frame, as a list or by the columns named."""
    frame = result if isinstance(result, pd.DataFrame) else result.tidy()
    records = [dict(zip(frame, row, strict=True)) for row in frame.to_numpy(object)]
    return {" ".join(str(r[key]) for key in keys): r for r in records} if keys else records


def coefficients(fit, sign=1):
    found = rows(fit, "term")
    yield "coefficient of arm", misses(found["arm"], sign * ARM)
    yield "coefficient of x", misses(found["x"], sign * X)


def regression(trial, model, outcome, sign=1, **options):
    fit = trial.fit(model, f"{outcome} ~ arm + x + stage", **options)
    yield from coefficients(fit, sign)
    yield "term test", rejects(rows(fit.term_tests())[-1]["p_value"])
    return fit


def standardised(fit, function, **options):
    (_, treated, difference, *ratio), (a, b) = (
        rows(fit.standardise("arm", **options)),
        (averaged(function, arm) for arm in (0, 1)),
    )
    yield "standardised value", misses(treated, b)
    yield "standardised difference", misses(difference, b - a)
    for row in ratio:
        yield "standardised ratio", misses(row, b / a)
    predicted = rows(fit.predict_interval(PATIENT, **options))[0]
    yield "predict_interval", misses(predicted, function(1, 0.5))


# Regressions


@study(DESIGNS)
def logistic(trial):
    fit = yield from regression(trial, cs.logistic, "ill")
    yield from standardised(fit, truth.risk)
    contrast = fit.contrast({"arm": 1, "x": -1})
    yield "contrast", misses(rows(contrast)[0], np.exp(ARM - X))


@study([*SAMPLED, "imputed"])
def effects(trial):
    fit = trial.fit(cs.logistic, "ill ~ arm + rcs(noise, 4) + x + stage")
    yield "trend", rejects(rows(fit.trend("stage"))[0]["p_value"])
    curve = fit.dose_response("noise", 0, at=[1])
    yield "dose_response", misses(rows(curve)[0], 1)
    yield "test of non-linearity", rejects(rows(curve.tests())[1]["p_value"])
    subgroup = rows(fit.subgroups("arm", "sex"))[1]
    yield "effect in a subgroup", misses(subgroup, np.exp(ARM))
    yield "test of interaction", rejects(subgroup["p_interaction"])


@study(DESIGNS)
def cox(trial):
    fit = yield from regression(trial, cs.cox, SURVIVAL, gaps_by="died")
    yield from standardised(fit, lambda arm, x: 1 - truth.survival(arm, x), time=HORIZON)
    first, *_, overall = rows(fit.proportional_hazards())
    yield "proportional hazards of arm", rejects(first["p_value"])
    yield "proportional hazards of all", rejects(overall["p_value"])


@study(DESIGNS)
def linear(trial):
    fit = yield from regression(trial, cs.linear, "number")
    yield from standardised(fit, truth.predictor)


@study(SAMPLED)
def risk_ratio(trial):
    yield from regression(trial, cs.risk_ratio, "rare")


@study(SAMPLED)
def poisson(trial):
    yield from regression(trial, cs.poisson, "count")


@study(SAMPLED)
def ordinal(trial):
    yield from regression(trial, cs.ordinal, "grade")


@study(SAMPLED)
def weibull(trial):
    yield from regression(trial, cs.parametric, SURVIVAL, -1)


@study(SAMPLED)
def log_normal(trial):
    outcome = "Surv(log_normal, ended)"
    yield from regression(trial, cs.parametric, outcome, -1, distribution="lognormal")


@study(SAMPLED)
def fine_gray(trial):
    yield from regression(trial, cs.fine_gray, CAUSES)


@study(SAMPLED)
def conditional_logistic(trial):
    """Sets of one case and three controls. Clusters differ in who is exposed."""
    design, random, sets = trial.design, trial.random, np.arange(600) // 4
    site = sets % (design.clusters or 150)
    arm = random.random(600) < random.uniform(0.3, 0.7, 150)[site]
    frame = pd.DataFrame({"set": sets, "site": site, "arm": 1 * arm, "x": random.normal(size=600)})
    utility = truth.predictor(frame["arm"], frame["x"]) + random.gumbel(size=600)
    frame["case"] = utility == utility.groupby(sets).transform("max")
    trial.frame = frame.assign(w=random.uniform(1, 5, 150)[sets])
    yield from coefficients(trial.fit(cs.conditional_logistic, "case ~ arm + x + strata(set)"))


@study(PLAIN)
def likelihoods(trial):
    small, large = (trial.fit(cs.logistic, f"ill ~ arm + x{more}") for more in ("", " + stage"))
    yield "likelihood_ratio", rejects(rows(cs.likelihood_ratio(small, large))[0]["p_value"])
    robust = trial.fit(cs.poisson, "overdispersed ~ arm + x", robust=True)
    yield "overdispersed Poisson", misses(rows(robust)[2], X)
    trial.frame = trial.frame[:80]
    for name, options in {"profile": {"intervals": "profile"}, "Firth": {"firth": True}}.items():
        fit = trial.fit(cs.logistic, "ill ~ arm + x", **options)
        yield f"{name}, 80 patients", misses(rows(fit)[1], ARM)


@study(["10 clusters"])
def sites(trial):
    """The arm varies within sites, whose own hazards differ."""
    frame, random = trial.frame, trial.random
    frame["arm"] = random.integers(2, size=len(frame))
    eta = truth.predictor(frame["arm"], frame["x"]) + random.normal(0, 0.4, 10)[frame["site"]]
    end = random.exponential(np.exp(-eta))
    trial.frame = frame = frame.assign(time=end.clip(max=1), died=end < 1)
    frailty = cs.cox(f"{SURVIVAL} ~ arm + x", frailty="site").fit(frame)
    yield "arm, with a frailty", misses(rows(frailty)[0], ARM)
    for term in ("strata(site)", "factor(site)"):
        fit = trial.fit(cs.cox, f"{SURVIVAL} ~ arm + x + {term}")
        yield f"arm, with {term}", misses(rows(fit)[0], ARM)


@study(PLAIN)
def rare_levels(trial):
    """With so few patients, a yes/no outcome leaves only a handful of possible results."""
    for size in (2, 5, 20):
        formula = f"~ x + I(site < {size})"
        fit = trial.fit(cs.risk_ratio, f"ill {formula}")
        yield f"risk ratio, level of {size}{EXACT}", misses(rows(fit)[-1], 0)


# Curves


@functools.cache
def survival_summaries():
    def curve(time, arm=1):
        return averaged(truth.survival, arm, time)

    areas = [integrate.quad(curve, 0, HORIZON, (arm,))[0] for arm in (0, 1)]
    return curve(HORIZON), optimize.brentq(lambda t: curve(t) - 0.5, 0, 9), *areas


@study([*SAMPLED, "60 clusters"])
def kaplan_meier(trial):
    fit = trial.fit(cs.kaplan_meier, f"{SURVIVAL} ~ arm")
    survival, median, control, treated = survival_summaries()
    yield "band", misses(rows(fit.tidy([HORIZON]))[1], survival)
    yield "median", misses(rows(fit.medians())[1], median)
    _, mean, difference, ratio = rows(fit.restricted_mean(HORIZON))
    yield "restricted mean", misses(mean, treated)
    yield "its difference", misses(difference, treated - control)
    yield "its ratio", misses(ratio, treated / control)
    fit = trial.fit(cs.kaplan_meier, f"{SURVIVAL} ~ stage")
    yield "log-rank test", rejects(rows(fit.logrank())[0]["p_value"])
    # Undoing the arm's effect leaves groups of whole clusters that do not differ.
    frame = trial.frame
    trial.frame = frame.assign(time=frame["time"] * np.exp(ARM * frame["arm"]))
    fit = trial.fit(cs.kaplan_meier, f"{SURVIVAL} ~ arm")
    yield "log-rank test of arm", rejects(rows(fit.logrank())[0]["p_value"])


@study([*SAMPLED, "60 clusters"])
def logrank_variants(trial):
    fit = trial.fit(cs.kaplan_meier, f"{SURVIVAL} ~ stage")
    late = {} if trial.design.options else {"late": (0, 1)}  # which robust tests refuse
    for name, weighting in {"Gehan": "gehan", "Peto-Peto": "peto", **late}.items():
        yield f"{name} weights", rejects(rows(fit.logrank(weighting))[0]["p_value"])
    yield "trend", rejects(rows(fit.trend(fit.groups.names))[0]["p_value"])
    pairs = fit.pairwise().tidy()
    yield "one pair", rejects(pairs["p_value"][0])
    yield f"any pair, after Holm's method{EXACT}", rejects(pairs["p_adjusted"].min())


@study(SAMPLED)
def competing_risks(trial):
    fit = trial.fit(cs.competing_risks, f"{CAUSES} ~ arm")
    yield "band", misses(rows(fit.tidy([HORIZON]))[1], averaged(truth.incidence, 1))
    if not trial.design.options:
        fit = trial.fit(cs.competing_risks, f"{CAUSES} ~ stage")
        yield "Gray's test", rejects(rows(fit.gray())[0]["p_value"])


# Descriptions


@study(CLUSTERED)
def rates(trial):
    """Each cluster is a patient with recurrent events, at a rate of their own."""
    frame, random, clusters = trial.frame, trial.random, trial.design.clusters
    frailty = random.gamma(8, 1 / 8, clusters)[frame["site"]] if clusters else 1
    rate = 0.5 * np.exp(ARM * frame["arm"]) * frailty
    trial.frame = frame.assign(time=1.0, died=random.random(len(frame)) < rate / 3)
    if not clusters:
        end = random.exponential(1 / rate)
        trial.frame = frame.assign(time=end.clip(max=1), died=end < 1)
    treated = rows(cs.rates(f"{SURVIVAL} ~ arm", trial.cohort, per=3 if clusters else 1))[-1]
    exact = "" if clusters else EXACT
    yield f"rate{exact}", misses(treated, 0.5 * np.exp(ARM))
    yield f"ratio{exact}", misses(treated, np.exp(ARM), "ratio_low", "ratio_high")


@study(PLAIN)
def two_by_two(trial):
    found = rows(cs.two_by_two("ill ~ arm + strata(stage)", trial.frame), "analysis", "measure")
    a, b = (averaged(truth.risk, arm) for arm in (0, 1))
    odds_ratio = np.exp(special.logit(b) - special.logit(a))
    values = {"risk_ratio": b / a, "risk_difference": b - a, "odds_ratio": odds_ratio}
    for analysis in ("Crude", "Mantel-Haenszel"):
        for measure, value in values.items():
            yield f"{analysis} {measure}", misses(found[f"{analysis} {measure}"], value)
    yield "Breslow-Day test", rejects(found["Breslow-Day odds_ratio"]["p_value"])
    null = rows(cs.two_by_two("ill ~ sex + strata(stage)", trial.frame))
    yield f"Mantel-Haenszel test{EXACT}", rejects(null[3]["p_value"])


def tests_of(result, labels):
    found = rows(result, "variable")
    for variable, label in labels.items():
        yield label, rejects(found[variable]["p_value"])


NULL = {"noise": "number", "sex": f"yes/no{EXACT}", "stage": "categories"}


@study([*PLAIN, "weighted"])
def table_one(trial):
    options = trial.design.options
    yield from tests_of(cs.table_one("noise + sex + stage", trial.frame, "ill", **options), NULL)
    for by, mean in (("ill", True), ("grade", True), ("grade", False)):
        table = cs.table_one("noise", trial.frame, by, mean=mean, **options)
        yield from tests_of(table, {"noise": f"{'means' if mean else 'ranks'} by {by}"})


@study(CLUSTERED)
def screen(trial):
    yield from tests_of(cs.screen("ill ~ noise + sex + stage", trial.cohort), NULL)


@study(PLAIN)
def correlations(trial):
    for method in ("spearman", "pearson"):
        found = cs.correlations("noise + overdispersed", trial.frame, method=method)
        yield method, rejects(rows(found)[0]["p_value"])


# Performance. The truth is the same metric in 400,000 patients.

MODELS = {
    "binary": (cs.logistic, "ill", {"threshold": 0.4}),
    "survival": (cs.cox, SURVIVAL, {"time": HORIZON}),
    "competing": (cs.fine_gray, CAUSES, {"time": HORIZON}),
    "number": (cs.linear, "number", {}),
    "count": (cs.poisson, "overdispersed", {}),
    "ordinal": (cs.ordinal, "grade", {}),
}


@functools.cache
def population():
    return truth.cohort(Design(400_000), np.random.default_rng(0))


@functools.cache
def trained(kind, weighted):
    """A model from a small cohort, and its true performance."""
    model, outcome, options = MODELS[kind]
    spec = model(f"{outcome} ~ arm + x", weights="w" if weighted else None)
    fit = spec.fit(population()[:150].assign(w=1.0))
    found = fit.evaluate(population()[150:].assign(w=1.0), **options).tidy().dropna()
    return fit, dict(zip(found["metric"], found["estimate"], strict=True))


def performance(trial, kind):
    fit, values = trained(kind, trial.design.weighted)
    for row in rows(fit.evaluate(trial.cohort, metrics=list(values), **MODELS[kind][2])):
        is_share = row["metric"] in ("accuracy", "sensitivity", "specificity", "ppv", "npv")
        yield row["metric"] + (EXACT if is_share else ""), misses(row, values[row["metric"]])


for name in MODELS:
    STUDIES[f"evaluate_{name}"] = (
        functools.partial(performance, kind=name),
        [*SAMPLED, "60 clusters"],
    )


@study(CLUSTERED)
def differences(trial):
    """Two scores that are equally good."""
    errors = trial.random.normal(size=(2, len(trial.frame)))
    a, b = (truth.risk(trial.frame["arm"], trial.frame["x"] + error) for error in errors)
    trial.frame = trial.frame.assign(a=a, b=b)
    found = cs.evaluate("ill ~ a + b", trial.cohort, metrics=["auc", "brier"])
    for metric in ("auc", "brier"):
        yield metric, rejects(rows(found.differences(metric))[0]["p_value"])


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


@functools.lru_cache(1)
def cohorts(design, runs):
    random = seeded(design)
    return [truth.cohort(DESIGNS[design], random) for _ in range(runs)]


def simulate(name, design, runs):
    random, found = seeded(f"{name} {design}"), defaultdict(list)
    for frame in cohorts(design, runs):
        for statistic, wrong in STUDIES[name][0](Trial(DESIGNS[design], frame.copy(), random)):
            found[statistic].append(wrong)
    return pd.DataFrame(
        {"study": name, "statistic": statistic, "design": design, "runs": runs}
        | {"given": np.isfinite(wrong).sum(), "wrong": int(np.nansum(wrong))}
        for statistic, wrong in found.items()
    )


def judged(table):
    """A cell fails if chance would give any so far from 5% in under one table of twenty."""
    tail = 0.025 / len(table)
    low, high = (stats.binom.ppf(share, table["given"], 0.05) for share in (tail, 1 - tail))
    safe = (table["wrong"] >= low) | table["statistic"].str.endswith(EXACT)
    percent = (100 * table["wrong"] / table["given"]).round(1)
    return table.assign(percent=percent, passes=safe & (table["wrong"] <= high))


def summary(table):
    """For the manual: the range in each study and design, of the methods that are not exact."""
    plain = table[~table["statistic"].str.endswith(EXACT)]
    cells = plain.groupby(["study", "design"])["percent"].agg(
        lambda own: " to ".join(dict.fromkeys(f"{end:.1f}" for end in (own.min(), own.max())))
    )
    cells = cells.unstack().reindex(index=[*STUDIES], columns=[*DESIGNS]).dropna(how="all")
    lines = [["Study", *DESIGNS], ["---"] * (1 + len(DESIGNS))]
    lines += [[f"`{name}`", *row] for name, row in cells.fillna("").iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cs.CovstatsWarning)
    for design in options.designs:
        for name in (own for own in options.studies or STUDIES if design in STUDIES[own][1]):
            start = time.process_time()
            table = simulate(name, design, options.runs)
            if options.table.exists():
                old = pd.read_csv(options.table)
                table = pd.concat([old[(old["study"] != name) | (old["design"] != design)], table])
            table = judged(table).sort_values(["study", "statistic", "design"])
            table.to_csv(options.table, index=False)
            print(f"{name}, {design}: {time.process_time() - start:.1f} s", flush=True)
    table = pd.read_csv(options.table)
    failed = table[~table["passes"]]
    print(summary(table), f"{len(failed)} of {len(table)} cells fail.", sep="\n\n")
    if len(failed):
        sys.exit(failed.to_string(index=False))


if __name__ == "__main__":
    main()
