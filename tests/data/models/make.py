"""Write one model file of each kind, from simulated patients, and record their predictions.

Run from the project's root: python tests/data/models/make.py
The files stand for what users have saved, so one that exists is never written again.
"""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

import covstats as cs
from covstats.saving.envelope import VERSION

FOLDER = Path(__file__).parent
BINARY, SURVIVAL = "death ~ age + sex + diabetes", "Surv(days, death) ~ age + sex + diabetes"
GAPS = "death ~ age + sex + crp + urea"
FEW = {"n_estimators": 3}
WITHIN_SITES = {"cluster": "site", "correlation": "exchangeable"}


def patients(n=211, seed=1):
    cohort = cs.Cohort(cs.datasets.inpatients(n, seed).frame, id="patient")
    return cohort.derive(days="pmax(days, 0.5)")


def learner(name, formula=BINARY, **parameters):
    return cs.model(formula, name, **parameters).fit


def recalibrated(spec):
    return lambda data: spec.fit(data).recalibrate(patients(seed=3), "slope")


def scored(data):
    return cs.propensity("treated ~ age + sex").fit(data)


def replayed(data):
    """Each kind of preparation, all of which a loaded model repeats on raw rows."""
    with tempfile.TemporaryDirectory() as folder:
        data.frame.to_csv(file := Path(folder, "patients.csv"), index=False)
        cohort = cs.read(file, id="patient", missing={"spo2": 0})
    cohort = (
        cohort.rename(spo2="oxygen")
        .derive(older="age > median(age)")
        .recode(sex={"Female": "F", "Male": "M"})
        .pool("site", below=40)
        .band("oxygen", [94], into="hypoxia")
        .exclude("patient == 'P0007'", "Withdrew")
    )
    return cs.logistic("death ~ older + sex + site + hypoxia").fit(cohort)


def corrected(data):
    """Steps that are told and not repeated: one patient's correction, and recoded ids."""
    cohort = data.derive(age="ifelse(patient == 'P0007', NA, age)").recode(
        patient={"P0001": "P1001"}
    )
    return cs.logistic(BINARY, cluster="patient").fit(cohort)


KINDS = {
    "logistic": cs.logistic("death ~ rcs(age, 3) + sex * diabetes + scale(log(crp))").fit,
    "firth": cs.logistic(BINARY, firth=True).threshold(0.3).fit,
    "linear": cs.linear("spo2 ~ age + sex", cluster="site").fit,
    "poisson": cs.poisson("death ~ age + offset(log(days))").fit,
    "risk_ratio": cs.risk_ratio("death ~ sex").fit,
    "ordinal": cs.ordinal("cut(spo2, c(0, 90, 95, 100)) ~ age + sex").fit,
    "conditional": cs.conditional_logistic(f"{BINARY} + strata(site)").fit,
    "cox": cs.cox(f"{SURVIVAL} + strata(site)").fit,
    "frailty": cs.cox(SURVIVAL, frailty="site").fit,
    "fine_gray": cs.fine_gray("Surv(days, death + 2 * (!death & treated)) ~ age + sex").fit,
    "weibull": cs.parametric(SURVIVAL).fit,
    "lognormal": cs.parametric(SURVIVAL, "lognormal").fit,
    "pooled": cs.cox("Surv(days, death) ~ age + crp").impute_multiple(2, iterations=2).fit,
    "lasso": cs.lasso(BINARY, penalty="min", folds=3).fit,
    "lasso_cox": cs.lasso(SURVIVAL, penalty=0.01).fit,
    "steps": cs.logistic(GAPS)
    .drop_missing(0.9)
    .select("screen", top=3, p=None)
    .impute()
    .transform("yeo-johnson", "scale")
    .select("aic")
    .balance("weights")
    .threshold("youden")
    .fit,
    "selectors": cs.logistic(BINARY)
    .select("importance", top=3, learner=cs.model(BINARY, "adaboost", **FEW).analysis.learner)
    .select("lasso", penalty=0.001)
    .select("auc", folds=2)
    .fit,
    "forest_imputer": lambda _: cs.logistic("death ~ age + crp").impute("forest").fit(patients(60)),
    "prepared": lambda data: cs.logistic(BINARY).fit(
        data.derive(age="pmin(age, 90)").band("age", [40], into="band").exclude("band == '<40'")
    ),
    "easy_ensemble": cs.logistic(BINARY).balance("easy_ensemble", bags=2).fit,
    "ensemble": cs.ensemble([cs.cox(SURVIVAL), cs.lasso(SURVIVAL, penalty=0.02)], [2, 1]).fit,
    "recalibrated": recalibrated(cs.logistic(BINARY)),
    "recalibrated_cox": recalibrated(cs.cox(SURVIVAL)),
    "tuned": cs.model(BINARY, "bayes_logistic").tune(2, folds=2).calibrate("isotonic").fit,
    "lda": learner("lda"),
    "naive_bayes": learner("naive_bayes"),
    "knn": learner("knn"),
    "svm": learner("svm"),
    "linear_svm": learner("linear_svm"),
    "neural_network": learner("neural_network", networks=2),
    "random_forest": learner("random_forest", **FEW),
    "adaboost": learner("adaboost", **FEW),
    "gradient_boosting": learner("gradient_boosting", max_iter=3),
    "xgboost": learner("xgboost", **FEW),
    "survival_forest": learner("survival_forest", SURVIVAL, **FEW),
    "survival_boosting": learner("survival_boosting", SURVIVAL, **FEW),
    # From version 2
    "curves": cs.logistic(
        "death ~ ns(age, 2) + bs(bmi, Boundary.knots = c(10, 60)) + poly(spo2, 2)"
    ).fit,
    "factors": cs.logistic(
        "death ~ ordered(cut(age, c(0, 55, 70, Inf))) + interaction(sex, diabetes)"
    ).fit,
    "counts": lambda data: cs.logistic("cbind(death, 2 - death) ~ age", exposure="age").fit(data),
    "weighted": cs.cox(SURVIVAL, weights="1 + diabetes").fit,
    "exact_cox": cs.cox(f"{SURVIVAL} + strata(treated)").fit,
    "screened_cox": cs.cox(SURVIVAL).select("screen", top=2, p=None).fit,
    "replayed": replayed,
    "corrected": corrected,
    "box_cox": cs.logistic("death ~ age + crp").impute().transform("box-cox", "centre").fit,
    "lasso_linear": cs.lasso("spo2 ~ age + sex", penalty=0.01).fit,
    "pooled_logistic": cs.logistic(GAPS).impute_multiple(2, iterations=2).fit,
    "pooled_weibull": cs.parametric("Surv(days, death) ~ age + crp").impute_multiple(2).fit,
    "exact_causes": cs.cause_specific(
        "Surv(days, status) ~ age", "Died", censored="In hospital"
    ).fit,
    "landmark": cs.landmark(cs.cox(SURVIVAL), [0, 3], 10).fit,
    "negative_binomial": cs.negative_binomial("round(days) ~ age + sex").fit,
    "multinomial": cs.multinomial("cut(spo2, c(0, 90, 95, 100)) ~ age + sex").fit,
    "logistic_gee": cs.logistic(BINARY, **WITHIN_SITES).fit,
    "risk_ratio_gee": cs.risk_ratio("death ~ sex", **WITHIN_SITES).fit,
    "poisson_gee": cs.poisson("death ~ age", **WITHIN_SITES).fit,
    "linear_gee": cs.linear("spo2 ~ age", **WITHIN_SITES).fit,
    "mixed": cs.logistic(f"{BINARY} + (1 | site)").fit,
    "mixed_linear": cs.linear("spo2 ~ age + (1 | site)").fit,
    "survey": lambda data: cs.logistic(BINARY).fit(data.survey(weights="1 + diabetes")),
    "score_weighted": lambda data: cs.logistic("death ~ treated").fit(scored(data).weighted()),
    "score_matched": lambda data: cs.logistic("death ~ treated").fit(scored(data).matched(0.05)),
    "imputed_lasso": cs.lasso(GAPS, penalty=0.01).impute_multiple(2, iterations=2).fit,
    "published": lambda _: cs.published("death", {"Intercept": -4, "age": 0.05}),
    "points": lambda data: cs.logistic(BINARY).fit(data).points(),
}
if find_spec("lifelines"):
    KINDS["lifelines_gamma"] = cs.parametric(SURVIVAL, "gengamma").fit
    KINDS["lifelines_spline"] = cs.royston_parmar(SURVIVAL, knots=[1, 7, 20]).fit
KEEP_ROWS = ("knn", "svm", "exact_cox", "exact_causes")


def predictions(name, fit, data):
    if name in ("ordinal", "conditional"):
        return fit.linear_predictor(data)
    if name == "multinomial":
        return fit.probabilities(data).iloc[:, 0]
    if name == "landmark":
        return fit.predict(data)["risk"]
    return fit.predict(data, time=10 if fit.is_survival else None)


if __name__ == "__main__":
    folder, rows = FOLDER / f"version{VERSION}", FOLDER / "rows.csv"
    if not rows.exists():
        patients(seed=2).frame.head(12).to_csv(rows, index=False)
    folder.mkdir(exist_ok=True)
    recorded = folder / "predictions.json"
    answers = json.loads(recorded.read_text()) if recorded.exists() else {}
    for name in KINDS.keys() - answers.keys():
        fit = KINDS[name](patients())
        times = 10 if fit.is_survival else None
        fit.save(folder / f"{name}.covstats", times=times, keep_rows=name in KEEP_ROWS)
        answers[name] = list(map(str, predictions(name, fit, pd.read_csv(rows))))
    lines = (f"{json.dumps(name)}: {json.dumps(answers[name])}" for name in sorted(answers))
    recorded.write_text("{\n" + ",\n".join(lines) + "\n}\n")
