"""Every kind of result, as a table of names and calls on simulated patients.

A name is `file.case`, where `file` is the JSON file that holds its numbers. Only public calls
belong here, so that the cases outlive any change inside the package.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import covstats as cs

MODELS = Path(__file__).parents[1] / "data" / "models"

X = "age + sex + smoking + treated"
DEATH, SURV = f"death ~ {X}", f"Surv(days, death) ~ {X}"
CAUSES, STAYING = "Surv(days, status)", {"censored": "In hospital"}
LABS = "age + sex + smoking + diabetes + bmi + crp + urea + spo2"
GAPS = "age + sex + log(crp) + bmi"
FEW = {"n_estimators": 5}


def simulated(n, seed):
    rng, frame = np.random.default_rng(seed), cs.datasets.inpatients(n, seed).frame
    frame = frame.assign(
        w=rng.uniform(0.5, 3, n).round(2),
        f=rng.integers(1, 4, n),
        ward=rng.integers(0, 25, n),
        trio=np.arange(n) // 3,
        visits=rng.poisson(np.exp(0.01 * frame["age"].to_numpy(float))),
        oxygen=pd.cut(frame["spo2"], [0, 90, 94, 100], labels=["Low", "Fair", "Good"]),
        # Rounded, or the processor's last bit would decide which patients are tied.
        risk=expit(0.05 * frame["age"] + 0.25 * frame["urea"].astype(float) - 6).round(8),
    )
    return cs.Cohort(frame, id="patient").label(age="Age, years", crp="CRP, mg/L")


def in_episodes(frame):
    """Each stay of over 5 days in two rows, with treatment only from day 5."""
    long = frame["days"] > 5
    first = frame.assign(start=0, stop=frame["days"].clip(upper=5), treated=False)
    first = first.assign(death=first["death"].mask(long, 0))
    second = frame[long].assign(start=5, stop=frame["days"])
    return cs.Cohort(pd.concat([first, second], ignore_index=True), id="patient")


COHORT, OTHER = simulated(300, 1), simulated(200, 2)
EPISODES = in_episodes(COHORT.frame)
NEW = OTHER.frame.head(8)


@cache
def partitioned():
    import dask.dataframe as dd

    return cs.Cohort(dd.from_pandas(COHORT.frame, npartitions=2))


# Each fit is a case, and is made once for all the cases that ask something of it.
FITS = {}


@cache
def fit(name):
    return FITS[name]()


FAMILIES = {
    "logistic": lambda x, **o: cs.logistic(f"death ~ {x}", **o),
    "linear": lambda x, **o: cs.linear(f"spo2 ~ {x}", **o),
    "poisson": lambda x, **o: cs.poisson(f"visits ~ {x} + offset(log(days))", **o),
    "risk_ratio": lambda x, **o: cs.risk_ratio(f"death ~ {x}", **o),
    "ordinal": lambda x, **o: cs.ordinal(f"oxygen ~ {x}", **o),
    "conditional": lambda x, **o: cs.conditional_logistic(f"death ~ {x} + strata(trio)", **o),
    "cox": lambda x, **o: cs.cox(f"Surv(days, death) ~ {x}", **o),
    "fine_gray": lambda x, **o: cs.fine_gray(f"{CAUSES} ~ {x}", "Died", **STAYING, **o),
    "weibull": lambda x, **o: cs.parametric(f"Surv(days, death) ~ {x}", **o),
}
SAMPLING = {
    "": {},
    "_weights": {"weights": "w"},
    "_frequencies": {"frequencies": "f"},
    "_cluster": {"cluster": "ward"},
    "_weights_cluster": {"weights": "w", "cluster": "ward"},
}
# The rows of a matched set share their weight and their cluster.
BY_SET = COHORT.derive(w="1 + trio %% 3 / 2", f="1 + trio %% 2", ward="trio %% 25")

for family, spec in FAMILIES.items():
    data = BY_SET if family == "conditional" else COHORT
    for suffix, options in SAMPLING.items():
        FITS[family + suffix] = lambda s=spec, o=options, d=data: s(X, **o).fit(d)
    FITS[f"{family}_spline"] = lambda s=spec: s("rcs(age, 3) + sex * treated").fit(COHORT)
    FITS[f"{family}_pooled"] = lambda s=spec: s(GAPS).impute_multiple(3, iterations=2).fit(COHORT)
for family in ("logistic", "poisson", "ordinal", "conditional", "cox"):
    FITS[f"{family}_profile"] = lambda s=FAMILIES[family]: s(X, intervals="profile").fit(COHORT)


def labs():
    return cs.logistic(f"death ~ {LABS}").impute()


def survival_labs():
    return cs.cox(f"Surv(days, death) ~ {LABS}").impute()


def learner(name, formula=DEATH, **parameters):
    return cs.model(formula, name, **parameters)


SPECIFICATIONS = {
    "logistic_firth": lambda: cs.logistic(f"{DEATH} + I(spo2 < 80)", firth=True),
    "logistic_firth_wald": lambda: cs.logistic(DEATH, firth=True, intervals="wald"),
    "logistic_90": lambda: cs.logistic(DEATH, confidence=0.9),
    "logistic_gaps": lambda: cs.logistic(f"death ~ {GAPS}"),
    "logistic_aliased": lambda: cs.logistic("death ~ age + I(2 * age) + sex"),
    "logistic_forms": lambda: cs.logistic("death ~ scale(age) * smoking + I(urea^2) + site"),
    "logistic_pooled_cluster": lambda: cs.logistic(
        f"death ~ {GAPS}", weights="w", cluster="ward"
    ).impute_multiple(2, auxiliary=["urea"], iterations=2),
    "linear_origin": lambda: cs.linear("log(urea) ~ 0 + sex + age"),
    "poisson_robust": lambda: cs.poisson(f"visits ~ {X}", robust=True),
    "cox_breslow": lambda: cs.cox(SURV, ties="breslow"),
    "cox_strata": lambda: cs.cox(f"{SURV} + strata(site)"),
    "cox_offset": lambda: cs.cox(f"{SURV} + offset(urea / 10)"),
    "cox_firth": lambda: cs.cox(SURV, firth=True),
    "cox_frailty": lambda: cs.cox(SURV, frailty="ward"),
    "cox_frailty_sites": lambda: cs.cox("Surv(days, death) ~ age + sex", frailty="oxygen"),
    "lognormal": lambda: cs.parametric(SURV, "lognormal"),
    "lasso": lambda: cs.lasso(f"death ~ {LABS}", folds=3).impute(),
    "lasso_elastic": lambda: cs.lasso(DEATH, penalty=0.02, alpha=0.5, keep=["sex"], weights="w"),
    "lasso_linear": lambda: cs.lasso(f"spo2 ~ {X}", penalty="min", folds=3),
    "lasso_cox": lambda: cs.lasso(SURV, penalty="min", folds=3),
    "impute": labs,
    "drop_missing": lambda: labs().drop_missing(0.1),
    "transform": lambda: labs().transform("box-cox", "centre", "scale"),
    "transform_yeo": lambda: labs().transform("yeo-johnson"),
    "select_screen": lambda: labs().select("screen", top=3),
    "select_aic": lambda: labs().select("aic", keep=["sex"]),
    "select_auc": lambda: cs.logistic(DEATH).select("auc", folds=2),
    "select_lasso": lambda: labs().select("lasso", folds=3),
    "select_aic_cox": lambda: survival_labs().select("aic"),
    "balance_weights": lambda: cs.logistic(DEATH).balance("weights"),
    "balance_undersample": lambda: cs.logistic(DEATH).balance("undersample"),
    "balance_smote": lambda: cs.logistic(DEATH).balance("smote"),
    "balance_easy_ensemble": lambda: cs.logistic(DEATH).balance("easy_ensemble", bags=2),
    "calibrate": lambda: cs.logistic(DEATH).calibrate(folds=3),
    "calibrate_isotonic": lambda: cs.logistic(DEATH).calibrate("isotonic", folds=3),
    "threshold_f1": lambda: cs.logistic(DEATH).threshold("f1"),
    "threshold_youden": lambda: cs.logistic(DEATH).threshold("youden"),
    "threshold_sensitivity": lambda: cs.logistic(DEATH).threshold(sensitivity=0.9),
    "ensemble": lambda: cs.ensemble([cs.logistic(DEATH), cs.lasso(DEATH, penalty=0.02)], [2, 1]),
    "ensemble_cox": lambda: cs.ensemble([cs.cox(SURV), cs.lasso(SURV, penalty=0.02)]),
    "model": lambda: cs.model(DEATH),
    "bayes_logistic": lambda: learner("bayes_logistic"),
    "lda": lambda: learner("lda"),
    "naive_bayes": lambda: learner("naive_bayes"),
}
# These rest on another library's random numbers or optimiser, which may change with its version.
LEARNERS = {
    "knn": lambda: learner("knn", "death ~ age + urea + risk"),
    "svm": lambda: learner("svm"),
    "linear_svm": lambda: learner("linear_svm"),
    "random_forest": lambda: learner("random_forest", **FEW),
    "adaboost": lambda: learner("adaboost", **FEW),
    "gradient_boosting": lambda: learner("gradient_boosting", max_iter=5),
    "xgboost": lambda: learner("xgboost", **FEW, subsample=1),  # its draws change with its version
    "survival_forest": lambda: learner("survival_forest", SURV, **FEW),
    "survival_boosting": lambda: learner("survival_boosting", SURV, **FEW),
    "tuned": lambda: learner("bayes_logistic").tune(3, folds=2),
    "select_importance": lambda: labs().select("importance", top=3, learner="xgboost"),
}
FITS |= {name: lambda s=s: s().fit(COHORT) for name, s in (SPECIFICATIONS | LEARNERS).items()}
FITS |= {
    "cox_episodes": lambda: cs.cox(f"Surv(start, stop, death) ~ {X}").fit(EPISODES),
    "cox_episodes_weights": lambda: cs.cox(f"Surv(start, stop, death) ~ {X}", weights="w").fit(
        EPISODES
    ),
    "logistic_repeated": lambda: cs.logistic(DEATH).fit(EPISODES),
    "poisson_episodes": lambda: cs.poisson(f"{DEATH} + offset(log(stop - start))").fit(EPISODES),
    "logistic_prepared": lambda: cs.logistic("death ~ capped + sex + smoking").fit(
        COHORT.include("age >= 40").derive(capped="pmin(age, 85)").reference(sex="Male")
    ),
    "logistic_partitioned": lambda: cs.logistic(DEATH).fit(partitioned()),
    "cox_partitioned": lambda: cs.cox(f"{SURV} + strata(site)").fit(partitioned()),
    "recalibrated": lambda: fit("logistic").recalibrate(OTHER),
    "recalibrated_slope": lambda: fit("logistic").recalibrate(OTHER, "slope"),
    "recalibrated_cox": lambda: fit("cox").recalibrate(OTHER, "slope"),
}


def predictions(name, model, rows):
    if name.startswith("ordinal") and name != "ordinal_pooled":
        return model.probabilities(rows)
    if name.startswith(("conditional", "ordinal")):
        return model.linear_predictor(rows)
    return model.predict(rows, time=10 if model.is_survival else None)


def rows_for(name):
    extra = {"start": 0, "stop": NEW["days"], "capped": NEW["age"].clip(upper=85)}
    return NEW.assign(**extra) if "episodes" in name or "prepared" in name else NEW


CASES = {}
for name in FITS:
    file = "learners" if name in LEARNERS else "fits"
    CASES[f"{file}.{name}"] = lambda n=name: fit(n)
    CASES[f"{file}.{name}.predict"] = lambda n=name: predictions(n, fit(n), rows_for(n))


def ask(file, verb, call, names):
    """One case for each of the fits named."""
    for name in names.split():
        CASES[f"{file}.{verb}.{name}"] = lambda n=name: call(fit(n))


def each(suffixes, families=FAMILIES):
    return " ".join(family + suffix for family in families for suffix in suffixes)


GLMS = ["logistic", "linear", "poisson", "risk_ratio"]
PLAIN, SPLINES, POOLED = each([""]), each(["_spline"]), each(["_pooled"])
SAMPLED = each(["_weights", "_frequencies", "_cluster"], ["logistic", "linear", "cox"])
COXES = f"{each([*SAMPLING, '_spline'], ['cox'])} cox_strata cox_breslow"
TIMED = f"{COXES} weibull lognormal cox_firth cox_episodes"
UNTIMED = f"{each([*SAMPLING, '_spline'], GLMS)} logistic_firth_wald"
SMOKING = ["Never", "Former", "Current"]
OLD, YOUNG = {"age": 70, "treated": True}, {"age": 50, "treated": False}


def crude(model):
    """Crude estimates are only in the table, so this takes the numbers from its text."""
    text = str(model.table(crude=True).styled(cs.Style(decimals=5)))
    return "\n".join(re.findall(r"\S+ \(\S+ to \S+\)", text))


ask("effects", "exponentiate", lambda f: f.tidy(exponentiate=True), "logistic cox weibull lasso")
ask("effects", "crude", crude, f"{PLAIN} {SAMPLED} logistic_pooled")
ask("effects", "inline", lambda f: f.inline("treated"), PLAIN)
ask("effects", "aic", lambda f: f.aic, "logistic linear poisson ordinal conditional cox weibull")
ask("effects", "term_tests", lambda f: f.term_tests(), f"{SPLINES} {SAMPLED} {POOLED} cox_firth")
ask("effects", "contrast", lambda f: f.contrast(OLD, YOUNG), f"{PLAIN} {SAMPLED} logistic_firth")
ask("effects", "contrast_age", lambda f: f.contrast({"age": 70}, {"age": 50}), POOLED)
ask("effects", "sum", lambda f: f.contrast({"smokingCurrent": 1, "smokingFormer": -1}), "logistic")
ask("effects", "trend", lambda f: f.trend("smoking", SMOKING), f"{PLAIN} {SAMPLED}")
ask(
    "effects",
    "scores",
    lambda f: f.trend("smoking", {"Never": 0, "Former": 1, "Current": 3}),
    "cox",
)
ask("effects", "dose_response", lambda f: f.dose_response("age", 60, at=[40, 75]), SPLINES)
ask("effects", "dose_grid", lambda f: f.dose_response("age"), "logistic_spline")
ask("effects", "dose_tests", lambda f: f.dose_response("age").tests(), SPLINES)
ask("effects", "subgroups", lambda f: f.subgroups("treated", ["sex", "age >= 65"]), PLAIN)
ask("effects", "subgroups", lambda f: f.subgroups("treated", ["sex"]), SAMPLED)
ask("effects", "subgroups_factor", lambda f: f.subgroups("smoking", ["sex"]), "logistic")
ask("effects", "standardise", lambda f: f.standardise("treated"), UNTIMED)
ask("effects", "standardise", lambda f: f.standardise("treated", time=14), COXES)
ask("effects", "standardise_at", lambda f: f.standardise("age", at=[50, 70]), "logistic_spline")
ask("effects", "standardise_factor", lambda f: f.standardise("smoking"), "logistic")
ask("effects", "adjusted_survival", lambda f: f.adjusted_survival("treated", times=[7, 21]), COXES)
ask("effects", "interval", lambda f: f.predict_interval(NEW[:3]), UNTIMED)
ask("effects", "interval", lambda f: f.predict_interval(NEW[:3], time=14), TIMED)
ask("effects", "survival", lambda f: f.survival(NEW[:2], times=[7, 21]), COXES)
ask("effects", "linear_predictor", lambda f: f.linear_predictor(NEW), f"{PLAIN} lasso recalibrated")

ask("checks", "vif", lambda f: f.vif(), f"{PLAIN} logistic_weights")
ask("checks", "influence", lambda f: f.influence(), f"{PLAIN} {SAMPLED}")
ask("checks", "residuals", lambda f: f.residuals(), "logistic linear poisson cox cox_weights")
ask("checks", "residuals_crp", lambda f: f.residuals("crp"), "logistic cox")
ask("checks", "concordance", lambda f: f.concordance(), f"{COXES} cox_episodes")
ask("checks", "proportional_hazards", lambda f: f.proportional_hazards(), f"{COXES} cox_episodes")
ask("checks", "proportional_hazards_rank", lambda f: f.proportional_hazards("rank"), "cox")
ask("checks", "sites", lambda f: f.sites(), "cox_frailty_sites")
ask("checks", "variance", lambda f: f.variance, "cox_frailty cox_frailty_sites")
ask("checks", "scale", lambda f: f.scale, "weibull lognormal")
ask("checks", "imputation", lambda f: f.imputation(), "impute logistic_pooled")
ask("checks", "completed", lambda f: f.completed()[-1][["crp", "bmi"]], "cox_pooled")
ask("checks", "prepare", lambda f: f.prepare(NEW).frame[["age", "crp", "bmi"]], "transform")
ask("checks", "threshold", lambda f: f.threshold, "threshold_f1 threshold_youden")
ask("checks", "threshold", lambda f: f.threshold, "threshold_sensitivity")
ask("checks", "score", lambda f: f.score(NEW), "balance_weights balance_smote calibrate")
ask("checks", "path", lambda f: f.path(), "lasso lasso_cox")
ask("checks", "cross_validation", lambda f: f.cross_validation(), "lasso lasso_linear lasso_cox")
ask("learners", "tuning", lambda f: f.tuning, "tuned")

EXPLAINED = "logistic logistic_spline linear poisson cox_spline lasso transform"
ask("explanation", "equation", lambda f: f.equation(), each(["_spline"], GLMS))
ask("explanation", "equation", lambda f: f.equation(), "cox_spline fine_gray lasso transform")
ask("explanation", "equation", lambda f: f.equation(), "recalibrated logistic_pooled")
ask("explanation", "equation_times", lambda f: f.equation([7, 14]), "cox cox_strata fine_gray")
ask("explanation", "nomogram", lambda f: f.nomogram(), "logistic logistic_spline lasso")
ask("explanation", "nomogram_times", lambda f: f.nomogram(times=[7, 14]), "cox")
ask("explanation", "explain", lambda f: f.explain(OTHER), EXPLAINED)
ask("explanation", "explain_few", lambda f: f.explain(OTHER, rows=10), "lda ensemble")
ask("explanation", "shap", lambda f: f.explain(OTHER).values, "logistic_spline cox")
ask("explanation", "explain_by", lambda f: f.explain(OTHER, by="sex"), "logistic")
ask("explanation", "importance", lambda f: f.importance(), "logistic cox lasso logistic_weights")
for method in ("permutation", "auc", "shap"):
    ask("explanation", method, lambda f, m=method: f.importance(OTHER, method=m), "logistic")
ask("explanation", "permutation", lambda f: f.importance(OTHER, method="permutation"), "cox")
ask("learners", "explain", lambda f: f.explain(OTHER), "xgboost")
ask("learners", "importance", lambda f: f.importance(), "xgboost random_forest")

RISKS = "logistic logistic_weights logistic_frequencies logistic_cluster logistic_pooled lasso"
RISKS += " threshold_youden ensemble recalibrated balance_weights"
HAZARDS = "cox cox_weights cox_strata cox_pooled weibull lasso_cox recalibrated_cox"
ask("evaluation", "evaluate", lambda f: f.evaluate(OTHER), f"{RISKS} {HAZARDS}")
ask("evaluation", "evaluate_time", lambda f: f.evaluate(OTHER, time=14), HAZARDS)
ask("evaluation", "apparent", lambda f: f.evaluate(COHORT), "logistic cox")
ask("evaluation", "repeated", lambda f: f.evaluate(EPISODES), "logistic_repeated")
ask("evaluation", "bootstrap", lambda f: f.evaluate(OTHER, bootstrap=50), "logistic")
ask("evaluation", "by", lambda f: f.evaluate({"A": COHORT, "B": OTHER}, by="sex"), "logistic")
ask("evaluation", "partitioned", lambda f: f.evaluate(partitioned()), "logistic")
ask("evaluation", "groups", lambda f: f.risk_groups(OTHER, time=14, threshold=0.2), "cox")
ask(
    "evaluation",
    "groups",
    lambda f: f.risk_groups(OTHER, "Surv(days, death)", threshold=0.3),
    "logistic",
)


def basic():
    return cs.logistic("death ~ age + sex")


def hazard():
    return cs.cox("Surv(days, death) ~ age + sex")


def curves(right="smoking", **options):
    return cs.kaplan_meier(f"Surv(days, death) ~ {right}", **options).fit(COHORT)


def stay():
    events = {"ICU": "icu_day", "Home": "home_day", "Dead": "death_day"}
    return cs.multistate("~ sex", events=events, end="days").fit(cs.datasets.stays(200))


def causes(right="sex", **options):
    return cs.competing_risks(f"{CAUSES} ~ {right}", **STAYING, **options).fit(COHORT)


FEW_METRICS = {"metrics": ["auc", "brier", "calibration_slope"]}
# Results that several cases ask something of, like the fits.
SHARED = {
    "evaluation.binary": lambda: fit("logistic").evaluate(OTHER, threshold=0.3),
    "evaluation.timed": lambda: fit("cox").evaluate(OTHER, time=14, threshold=0.2),
    "evaluation.weighted": lambda: fit("logistic_weights").evaluate(OTHER, threshold=0.3),
    "evaluation.columns": lambda: cs.evaluate("death ~ risk + age", OTHER),
    "evaluation.compare": lambda: cs.compare({"A": fit("logistic"), "B": fit("lasso")}, OTHER),
    "validation.folds": lambda: labs().select("aic").validate(COHORT, folds=3),
    "validation.bootstrap": lambda: basic().validate(COHORT, bootstrap=20),
    "validation.sites": lambda: basic().validate(COHORT, site="site"),
    "validation.contest": lambda: cs.compare({"Basic": basic(), "Labs": labs()}, COHORT, folds=3),
}
for suffix, options in SAMPLING.items():
    SHARED[f"curves.survival{suffix}"] = lambda o=options: curves(**o)
    SHARED[f"curves.incidence{suffix}"] = lambda o=options: causes(**o)
SHARED["curves.episodes"] = lambda: cs.kaplan_meier("Surv(start, stop, death) ~ sex").fit(EPISODES)
SHARED["curves.strata"] = lambda: curves("sex + strata(site)")
FITS |= SHARED
CASES |= {name: lambda n=name: fit(n) for name in SHARED}


def follow(names, **verbs):
    for name in names.split():
        for verb, call in verbs.items():
            CASES[f"{name}.{verb}"] = lambda n=name, c=call: c(fit(n))


follow(
    "evaluation.binary evaluation.timed evaluation.weighted",
    roc=lambda p: p.roc(),
    precision_recall=lambda p: p.precision_recall(),
    calibration=lambda p: p.calibration(bins=4),
    calibration_width=lambda p: p.calibration(bins=4, equal="width"),
    decision_curve=lambda p: p.decision_curve([0.1, 0.2, 0.3]),
    confusion=lambda p: p.confusion(),
)
follow("evaluation.columns evaluation.compare", differences=lambda p: p.differences())
follow("evaluation.compare", brier=lambda p: p.differences("brier"), roc=lambda p: p.roc())
follow("validation.folds validation.sites", by_fold=lambda v: v.by_fold())
follow("validation.folds validation.contest", held_out=lambda v: v.held_out())
follow("validation.folds", selection=lambda v: v.selection())
follow("validation.folds validation.bootstrap", stability=lambda v: v.stability())
follow("validation.sites", sites=lambda v: v.sites())
follow("validation.contest", best=lambda v: v.best)
follow(
    each(SAMPLING, ["curves.survival"]) + " curves.episodes curves.strata",
    at=lambda c: c.tidy([7, 30]),
    medians=lambda c: c.medians(),
    logrank=lambda c: c.logrank(),
    restricted_mean=lambda c: c.restricted_mean(21),
    follow_up=lambda c: c.follow_up(),
)
follow(each(SAMPLING, ["curves.incidence"]), at=lambda c: c.tidy([7, 30]))
follow("curves.incidence curves.incidence_frequencies", gray=lambda c: c.gray())

TABLE = "age + sex + smoking + diabetes + bmi + crp"
CASES |= {
    "learners.impute_forest": lambda: (
        cs.logistic("death ~ age + crp").impute("forest").fit(COHORT.frame[:60])
    ),
    "checks.side_by_side": lambda: cs.side_by_side({"A": fit("cox"), "B": fit("fine_gray")}),
    "checks.likelihood_ratio": lambda: cs.likelihood_ratio(basic().fit(COHORT), fit("logistic")),
    "checks.likelihood_ratio_cox": lambda: cs.likelihood_ratio(hazard().fit(COHORT), fit("cox")),
    "checks.path_alone": lambda: cs.lasso(DEATH, alpha=0.5).path(COHORT),
    "explanation.importances": lambda: cs.importance({"A": fit("logistic"), "B": fit("cox")}),
    "evaluation.column_timed": lambda: cs.evaluate("Surv(days, death) ~ risk", OTHER, time=14),
    "evaluation.column_groups": lambda: cs.risk_groups(
        "Surv(days, death) ~ risk", OTHER, threshold=0.3
    ),
    "evaluation.sample_size": lambda: cs.sample_size(24, prevalence=0.174, r_squared=0.288),
    "evaluation.sample_size_auc": lambda: cs.sample_size(24, prevalence=0.174, auc=0.89),
    "evaluation.sample_size_rate": lambda: cs.sample_size(
        30, rate=0.065, follow_up=2.07, r_squared=0.051
    ),
    "validation.repeats": lambda: basic().validate(COHORT, folds=2, repeats=2, **FEW_METRICS),
    "validation.patients": lambda: basic().validate(EPISODES, folds=3, **FEW_METRICS),
    "validation.weights": lambda: cs.logistic(DEATH, weights="w").validate(COHORT, folds=3),
    "validation.frequencies": lambda: cs.logistic(DEATH, frequencies="f").validate(COHORT, folds=3),
    "validation.cluster": lambda: cs.logistic(DEATH, cluster="ward").validate(COHORT, folds=3),
    "validation.threshold": lambda: basic().threshold("youden").validate(COHORT, folds=3),
    "validation.cox": lambda: hazard().validate(COHORT, folds=3, time=14),
    "validation.cox_bootstrap": lambda: hazard().validate(COHORT, bootstrap=20),
    "curves.overall": lambda: curves("1", band="log-log", confidence=0.9),
    "curves.incidence_overall": lambda: causes("1"),
    "curves.states": stay,
    "curves.states_time": lambda: stay().expected_time(20),
    "curves.states_cox": lambda: stay().cox("age"),
    "curves.partitioned": lambda: cs.kaplan_meier("Surv(days, death) ~ sex").fit(partitioned()),
    "describe.table_one": lambda: cs.table_one(TABLE, COHORT),
    "describe.table_one_by": lambda: cs.table_one(TABLE, COHORT, by="death", mean="bmi"),
    "describe.table_one_sites": lambda: cs.table_one(TABLE, COHORT, by="site"),
    "describe.table_one_weights": lambda: cs.table_one(TABLE, COHORT, by="treated", weights="w"),
    "describe.table_one_partitioned": lambda: cs.table_one("age + sex", partitioned(), by="death"),
    "describe.screen": lambda: cs.screen(f"death ~ {LABS}", COHORT),
    "describe.distributions": lambda: cs.distributions("death ~ age + log(crp)", COHORT),
    "describe.correlations": lambda: cs.correlations("age + bmi + crp + spo2", COHORT),
    "describe.correlations_outcomes": lambda: cs.correlations(
        "death + treated ~ age + smoking + crp", COHORT, method="pearson"
    ),
    "describe.missingness": lambda: cs.missingness(TABLE, COHORT, by="site"),
    "describe.overlap": lambda: cs.overlap("death + treated + I(spo2 < 90)", COHORT),
    "describe.two_by_two": lambda: cs.two_by_two("death ~ treated", COHORT),
    "describe.two_by_two_strata": lambda: cs.two_by_two("death ~ treated + strata(site)", COHORT),
    "describe.rates": lambda: cs.rates("Surv(days, death) ~ sex + smoking", COHORT, per=100),
    "describe.rates_episodes": lambda: cs.rates("Surv(start, stop, death) ~ treated", EPISODES),
    "describe.dictionary": lambda: cs.dictionary(f"{TABLE} + admitted", COHORT),
    "describe.flow": lambda: COHORT.include("age >= 40", "Aged 40").exclude("crp > 200").flow(),
    "describe.split": lambda: COHORT.split(0.3, stratify="death")[1].frame[["patient", "age"]],
    "describe.checklist": lambda: (
        cs.Report("A", "strobe").add(fit("cox")).checklist().tidy()[["item", "status"]]
    ),
    "describe.checklist_tripod": lambda: (
        cs.Report("A", "tripod").add(fit("select_aic"), fit("validation.folds")).checklist().tidy()
    )[["item", "status"]],
}


@cache
def loaded(name):
    return cs.load(MODELS / "version1" / f"{name}.covstats")


def methods(result):
    """The sentences that a report gives a result, short of the versions of the software."""
    text = str(cs.Report("Study").add(result).methods()).split("Analyses used")[0]
    return " ".join(re.sub(r"\n-+\n", ". ", text).split()).replace(". ", ".\n")


ROWS = pd.read_csv(MODELS / "rows.csv")
for path in sorted((MODELS / "version1").glob("*.covstats")):
    name = path.stem
    CASES[f"files.{name}"] = lambda n=name: loaded(n)
    CASES[f"files.{name}.predict"] = lambda n=name: predictions(n, loaded(n), ROWS)
    CASES[f"files.{name}.table"] = lambda n=name: str(loaded(n).table())
    CASES[f"files.{name}.methods"] = lambda n=name: methods(loaded(n))
