"""Time each public feature at 600, 80,000 and 800,000 rows, on shapes that strain it.

    python benchmarks/features.py               # everything
    python benchmarks/features.py cox report    # features whose names hold one of these words

Each runs in a fresh process: once on 600 rows, so that imports are not timed, then once at each size.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import NUMBERS, PREDICTORS, registry
from watch import Cost, watched

import covstats as cs

SIZES = [600, 80_000, 800_000]
DEATH, SURVIVAL = f"death ~ {PREDICTORS}", f"Surv(days, death) ~ {PREDICTORS}"
FEW = " + ".join(["band", "sex", "flag0", "flag1", *NUMBERS])
GAPS = "death ~ band + sex + flag0 + lab0 + lab1 + gap0 + gap1"


def awkward(n):
    """The benchmark cohort with many levels, strata, clusters, weights, late entry and gaps."""
    frame, rng = registry(n), np.random.default_rng(1)
    return frame.assign(
        district=pd.Categorical(rng.integers(min(300, n // 40), size=n)),
        ward=rng.integers(min(5_000, n // 20), size=n),
        hospital=np.arange(n) % min(100, n // 40),
        pair=np.arange(n) // 4,
        weight=rng.uniform(0.5, 3, n),
        entry=frame["exact_days"] * rng.uniform(0, 0.5, n),
        cause=frame["death"] * rng.integers(1, 3, n),
        gap0=frame["lab2"].mask(rng.random(n) < 0.1),
        gap1=frame["flag2"].mask(rng.random(n) < 0.1),
    )


def wide(least):
    """2,000 columns on a fortieth of the rows, or None where that is too few."""

    def prepare(frame):
        rng, death = np.random.default_rng(2), frame["death"][: max(len(frame) // 40, 600)]
        if len(death) < least:
            return None
        x = rng.normal(size=(len(death), 2_000))
        x[:, :10] += 0.3 * death.to_numpy()[:, None]
        return pd.DataFrame(x).add_prefix("x").assign(death=death)

    return prepare


def survey(frame, psu="ward"):
    return cs.Cohort(frame).survey(weights="weight", strata="ward %% 15", psu=psu)


def results(frame):
    """Ten time-stamped results for each patient, whose id is text."""
    rng, n = np.random.default_rng(3), len(frame)
    start = pd.Timestamp("2020-03-01")
    ids = pd.Series(range(n)).map("P{:07}".format)
    long = pd.DataFrame({"id": ids.array.take(rng.integers(n, size=10 * n))})
    long["value"] = rng.normal(size=10 * n)
    long["test"] = pd.Categorical.from_codes(rng.integers(5, size=10 * n), list("abcde"))
    long["taken"] = start + pd.to_timedelta(rng.integers(6_000, size=10 * n), "min")
    return cs.Cohort(frame[["days", "death"]].assign(id=ids.array, admitted=start), id="id"), long


def stays(frame):
    return cs.datasets.stays(len(frame)).frame


def written(frame, name="patients.csv"):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    return name


def command(*words):
    subprocess.run([sys.executable, "-m", "covstats", *words], check=True, capture_output=True)


def scorable(frame):
    cs.logistic(DEATH).fit(frame).save("model.json")
    return written(frame)


def table(spec):
    return same, lambda frame: spec.fit(frame).table()


def of(spec, verb):
    """A verb of a fit, which is made beforehand. The verb also gets the frame."""
    return lambda frame: (spec.fit(frame), frame), lambda made: verb(*made)


def png(result):
    return result.plot().to_bytes()


def same(frame):
    return frame


ODDS, HAZARD = cs.logistic(DEATH), cs.cox(SURVIVAL)
SCORE = cs.propensity(f"flag43 ~ {FEW}")
CAUSES = cs.cause_specific(f"Surv(days, cause) ~ {FEW}")
DAILY = cs.landmark(
    cs.cox("Surv(days, death) ~ a + b + c + d + e").impute(), range(5), 7,
    time="taken", start="admitted", test="test", value="value",
)  # fmt: skip
TREES = cs.model(DEATH, "xgboost")
EXACT = f"Surv(exact_days, death) ~ {PREDICTORS}"
SPLINES = "death ~ rcs(lab0, 5) * band + rcs(lab1, 4) * sex + rcs(lab2, 4)"
MOVES = {"ICU": "icu_day", "Home": "home_day", "Dead": "death_day"}
STATES = cs.multistate("~ sex", events=MOVES, end="days", absorbing=["Home", "Dead"])

FEATURES = {
    "Read CSV": (written, cs.read),
    "Read Parquet": (lambda frame: written(frame, "patients.parquet"), cs.read),
    "Include, derive, split": (same, lambda d: cs.Cohort(d).include("lab0 > 30").derive(b="cut(lab1, [-Inf, 50, Inf])").split(test=0.2, stratify="death")),
    "Window, 10 results a patient": (results, lambda made: made[0].window(made[1], time="taken", start="admitted", hours=48, test="test", value="value")),
    "Landmarks, 10 results a patient": (results, lambda made: DAILY.fit(*made).table()),
    "Table 1": (same, lambda d: cs.table_one(PREDICTORS, d, by="death").table(smd=True)),
    "Screen": (same, lambda d: png(cs.screen(DEATH, d))),
    "Correlation heat map": (same, lambda d: png(cs.correlations(" + ".join([*NUMBERS, "flag0"]), d))),
    "Post-hoc comparisons": (same, lambda d: cs.post_hoc("lab0 ~ band", d).table()),
    "Partial correlations": (same, lambda d: cs.partial_correlations("lab0 + lab1 + lab2", d, "flag0 + flag1").table()),
    "Intraclass correlation": (same, lambda d: cs.icc("lab0 + lab1 + lab2", d).table()),
    "Fleiss's kappa": (same, lambda d: cs.kappa("flag0 + flag1 + flag2", d).table()),
    "Pair plot": (same, lambda d: png(cs.pair_plot(" + ".join(NUMBERS), d, by="death"))),
    "Violin plots": (same, lambda d: png(cs.distributions("death ~ " + " + ".join(NUMBERS), d))),
    "Missingness plot": (same, lambda d: png(cs.missingness(".", d))),
    "Logistic, 300-level factor": table(cs.logistic(f"death ~ {FEW} + district")),
    "Logistic, splines with interactions": table(cs.logistic(SPLINES)),
    "Logistic, weights and clusters": table(cs.logistic(DEATH, weights="weight", cluster="ward")),
    "Logistic, profile intervals": table(cs.logistic(DEATH, intervals="profile")),
    "Logistic, Firth, 12 columns": table(cs.logistic(f"death ~ {FEW}", firth=True)),
    "Logistic, 2,000 columns, rows / 40": (wide(10_000), lambda d: cs.logistic("death ~ .").fit(d).table()),
    "Logistic, crude and adjusted": of(ODDS, lambda fit, d: fit.table(crude=True)),
    "Logistic, term tests": of(ODDS, lambda fit, d: fit.term_tests()),
    "Logistic, standardised risks": of(ODDS, lambda fit, d: fit.standardise("sex")),
    "Logistic, subgroups": of(ODDS, lambda fit, d: fit.subgroups("flag0", by=["sex", "band"]).table()),
    "Logistic, forest plot": of(ODDS, lambda fit, d: png(fit)),
    "Logistic, predict with intervals": of(ODDS, lambda fit, d: fit.predict_interval(d)),
    "Poisson": table(cs.poisson(f"{DEATH} + offset(log(days))")),
    "Linear": table(cs.linear(f"days ~ {PREDICTORS}")),
    "Ordinal": table(cs.ordinal(f"cause ~ {PREDICTORS}")),
    "Negative binomial": table(cs.negative_binomial(f"days ~ {PREDICTORS}")),
    "Multinomial": table(cs.multinomial(f"cause ~ {PREDICTORS}")),
    "GEE, exchangeable": table(cs.logistic(DEATH, cluster="ward", correlation="exchangeable")),
    "GEE, autoregressive": table(cs.logistic(DEATH, cluster="ward", correlation="ar1", order="lab0")),
    "Standardised rates": (same, lambda d: cs.standardised_rates("Surv(days, death) ~ region", d, d["sex"].value_counts()).table()),
    "Conditional logistic, sets of 4": table(cs.conditional_logistic(f"death ~ {FEW} + strata(pair)")),
    "Cox, continuous times": table(cs.cox(EXACT)),
    "Cox, 5,000 strata": table(cs.cox(f"{SURVIVAL} + strata(ward)")),
    "Cox, (start, stop] rows": table(cs.cox(f"Surv(entry, exact_days, death) ~ {PREDICTORS}")),
    "Cox, 300-level factor": table(cs.cox(f"Surv(days, death) ~ {FEW} + district")),
    "Cox, weights and clusters": table(cs.cox(SURVIVAL, weights="weight", cluster="ward")),
    "Logistic, 5,000 random intercepts": table(cs.logistic(f"{DEATH} + (1 | ward)")),
    "Logistic, random slopes": table(cs.logistic(f"death ~ {FEW} + (lab0 | hospital)")),
    "Linear, nested intercepts": table(cs.linear(f"days ~ {FEW} + (1 | hospital/ward)")),
    "Cox, frailty for 5,000 sites": table(cs.cox(f"Surv(exact_days, death) ~ {FEW} + (1 | ward)")),
    "Cox, frailty for 100 sites": table(cs.cox(f"Surv(days, death) ~ {FEW}", frailty="hospital")),
    "Cox, crude and adjusted": of(HAZARD, lambda fit, d: fit.table(crude=True)),
    "Cox, Schoenfeld plots": of(HAZARD, lambda fit, d: png(fit.proportional_hazards())),
    "Cox, adjusted curves": of(HAZARD, lambda fit, d: png(fit.adjusted_survival("sex"))),
    "Kaplan-Meier plot, continuous times": (same, lambda d: png(cs.kaplan_meier("Surv(exact_days, death) ~ band").fit(d))),
    "Competing risks, Gray's test": (same, lambda d: cs.competing_risks("Surv(exact_days, cause) ~ band").fit(d).gray()),
    "Cox, hazard ratios by period": of(HAZARD, lambda fit, d: fit.by_period("sex")),
    "Cox, hazard ratio over time": of(HAZARD, lambda fit, d: png(fit.over_time("sex"))),
    "Split follow-up at 3 times": (same, lambda d: cs.Cohort(d).split_time("Surv(days, death)", [7, 14, 28])),
    "Carry forward 10 results a patient": (results, lambda made: made[0].derive(days="4", death="0").carry_forward("Surv(days, death)", made[1], time="taken", start="admitted", test="test", value="value")),
    "Multi-state table and plot, continuous times": (stays, lambda d: ((fit := STATES.fit(d)).table([7, 14, 28]), png(fit))),
    "Multi-state Cox models, with a prediction": (stays, lambda d: STATES.fit(d).cox("age + sex").predict(d[:1], [28])),
    "Fine-Gray": table(cs.fine_gray(f"Surv(exact_days, cause) ~ {FEW}", cause=1)),
    "Survey, logistic": (survey, lambda d: ODDS.fit(d).table()),
    "Survey of single patients, Cox": (lambda d: survey(d, None), lambda d: HAZARD.fit(d).table()),
    "Survey, Table 1": (survey, lambda d: cs.table_one(PREDICTORS, d, by="death").table()),
    "Survey, prevalences": (survey, lambda d: cs.prevalence("death ~ band + region", d).table()),
    "Survey, curves": (survey, lambda d: cs.kaplan_meier("Surv(exact_days, death) ~ band").fit(d).logrank()),
    "Cause-specific risks": (same, lambda d: CAUSES.fit(d).predict(d, 14)),
    "Adjusted cumulative incidence": of(CAUSES, lambda fit, d: fit.adjusted_incidence("sex", times=[7, 14])),
    "Weibull, interval-censored": table(cs.parametric(f'Surv(ceiling(exact_days) - 1, ifelse(death, ceiling(exact_days), NA), type = "interval2") ~ {FEW}')),
    "Generalised gamma": table(cs.parametric(f"Surv(exact_days, death) ~ {FEW}", "gengamma")),
    "Royston-Parmar": table(cs.royston_parmar(f"Surv(exact_days, death) ~ {FEW}")),
    "Weibull": table(cs.parametric(f"Surv(exact_days, death) ~ {FEW}")),
    "Propensity score, matching and balance": (same, lambda d: cs.covariate_balance(SCORE.fit(d).matched()).table()),
    "Propensity score, weighted Cox": (same, lambda d: cs.cox("Surv(days, death) ~ flag43").fit(SCORE.fit(d).weighted()).table()),
    "Propensity score, doubly robust survival": (same, lambda d: SCORE.fit(d).doubly_robust(f"Surv(days, death) ~ {FEW}", time=14).table()),
    "Multiple imputation, 20 sets": table(cs.logistic(GAPS).impute_multiple(20)),
    "Predict with gaps after multiple imputation": of(cs.logistic(GAPS).impute_multiple(2), lambda fit, d: fit.predict(d)),
    "Forest imputation": table(cs.logistic(GAPS).impute("forest")),
    "Stepwise by AIC": table(ODDS.select("aic")),
    "Stepwise by AUC, 8 terms": table(cs.logistic(f"death ~ {FEW}").select("auc")),
    "LASSO, 10-fold, 2,000 columns, rows / 40": (wide(0), cs.lasso("death ~ .").fit),
    "LASSO for Cox, 10-fold": table(cs.lasso(SURVIVAL)),
    "XGBoost": (same, TREES.fit),
    "SHAP plot of XGBoost": of(TREES, lambda fit, d: png(fit.explain(d))),
    "Points score": of(ODDS, lambda fit, d: fit.points().table()),
    "Calculator for XGBoost": of(TREES, lambda fit, d: fit.calculator("risk.html")),
    "Evaluate, with plots": of(ODDS, lambda fit, d: ((found := fit.evaluate(d)).table(), png(found))),
    "Evaluate survival at a horizon": of(HAZARD, lambda fit, d: fit.evaluate(d, time=14).table()),
    "Validate, 10-fold": (same, lambda d: ODDS.validate(d).table()),
    "Save a Word report": of(ODDS, lambda fit, d: cs.Report("Death", "strobe").add(fit).save("r.docx")),
    "`covstats report`, logistic": (written, lambda file: command("report", file, DEATH, "-o", "r.html")),
    "`covstats report`, Cox": (written, lambda file: command("report", file, SURVIVAL, "-o", "r.html")),
    "`covstats predict`": (scorable, lambda file: command("predict", "model.json", file, "-o", "risks.csv")),
}  # fmt: skip


def time_feature(name, sizes):
    prepare, run = FEATURES[name]
    warnings.simplefilter("ignore", cs.CovstatsWarning)

    def cost(rows):
        made = prepare(awkward(rows))
        return Cost(np.nan, np.nan, None) if made is None else watched(run, made)

    _, *costs = map(cost, [600, *sizes])
    growth = costs[-1].seconds / costs[-2].seconds if len(costs) > 1 else np.nan
    cells = [f"{cost.seconds:.2g}" for cost in costs]
    cells += [f"{growth:.0f}x", f"{costs[-1].bytes / 1e6:,.0f}"]
    print(
        f"| {name} | {' | '.join('–' if 'nan' in cell else cell for cell in cells)} |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--feature", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.feature:
        return time_feature(args.feature, args.rows)
    print(
        f"| Feature | {' | '.join(f'{rows:,} rows, s' for rows in args.rows)} | Growth | MB added |"
    )
    print("|---" * (len(args.rows) + 3) + "|", flush=True)
    failed = []
    for name in FEATURES:
        if any(word.lower() in name.lower() for word in args.words):
            with tempfile.TemporaryDirectory() as folder:
                own = [sys.executable, Path(__file__).resolve(), "--feature", name]
                if subprocess.run([*own, "--rows", *map(str, args.rows)], cwd=folder).returncode:
                    failed.append(name)
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")
    return None


if __name__ == "__main__":
    main()
