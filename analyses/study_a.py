"""Study A: severe outcomes from early laboratory values, after the design of Wendland et al."""

import joblib
from cohorts.hospitals import hospitals
from running import model, options, save, terms

import covstats as cs

TREES = {"Random forest": ("random_forest", {"n_estimators": 100}), "XGBoost": ("xgboost", {})}
METRICS = ["auc", "brier", "ece", "ppv", "npv", "f1", "accuracy", "balanced_accuracy"]


def prepare(hospital):
    """Steps 1, 2 and 5: split first, average within the window, and flag what is out of range."""
    train, test = hospital.patients.split(test=0.2, stratify="death")
    if hospital.results:
        window = {"time": "time", "start": "admitted", "end": "discharged"}
        train = train.window(hospital.results, hours=48, **window)
        test = test.window(hospital.results, hours=24, **window)
    ranges = hospital.ranges.query("test != 'glucose'")
    return train.flag(ranges), test.flag(ranges)


def contest(endpoint, tests, always, coding, train, quick):
    """Steps 3 and 4: screen, select and tune, and choose by the mean AUC of 5 folds."""
    formula, folds = f"{endpoint} ~ {terms(always + tests)}", 2 if quick else 5

    def screened(spec):
        return spec.select("screen", top=10, p=0.05, missing=0.1, keep=always).impute()

    stepwise = screened(cs.logistic(formula)).select("aic")
    specs = {f"Logistic regression ({coding})": stepwise}
    spare = [] if stepwise.fit(train).selected else always  # if the steps leave the trees nothing
    for name, (learner, settings) in TREES.items():
        trees = screened(model(formula, learner, quick, **settings))
        for way, selected in {
            "by importance": trees.select("importance", learner=trees.analysis.learner),
            "the logistic model's": trees.select("aic", keep=spare),
        }.items():
            search = selected.tune(trials=1 if quick else 12, folds=folds)
            specs[f"{name} ({coding}, {way})"] = search.fit(train).tuned

    plain = cs.compare(specs, train, folds=folds, metrics="auc")
    rivals = {plain.best: plain.best_specification}
    rivals[f"{plain.best} with SMOTE"] = plain.best_specification.balance("smote")
    return plain, cs.compare(rivals, train, folds=folds, metrics="auc")


def analyse(hospital, endpoint, train, test, quick):
    flags = [column for column in train.columns if column.endswith(("_low", "_high"))]
    title = f"{train.labels[endpoint]} from early laboratory values ({hospital.name})"
    report = cs.Report(title, guideline="strobe+minimar", notice=hospital.notice)
    report = report.add(hospital.about, section="Methods")
    if len(hospital.endpoints) > 1:
        report = report.add(cs.overlap(terms(hospital.endpoints), hospital.patients))

    ranking = cs.screen(f"{endpoint} ~ {terms(hospital.tests)}", train)
    strongest = ranking.top(10, p=0.05, missing=0.1)
    baseline = cs.table_one(terms(["age", "sex", *strongest]), train, by=endpoint)
    report = report.add(baseline).add(ranking, section="Supplement")
    if hospital.diagnoses:
        codes = cs.screen(f"{endpoint} ~ {terms(hospital.diagnoses)}", train, test="fisher")
        report = report.add(codes, section="Supplement")

    winners = {}
    for coding, tests, age in [("values", hospital.tests, "age"), ("yes/no", flags, "older")]:
        plain, smote = contest(endpoint, tests, [age, *hospital.beside_age], coding, train, quick)
        winners[smote.best] = best = smote.best_specification.threshold("f1").fit(train)
        report = report.add(plain, section="Development")
        report = report.add(smote, best.named(smote.best), section="Supplement")

    # Step 6: the test set is used here, once.
    at_best_f1 = cs.compare(winners, test, metrics=METRICS)
    at_half = cs.compare(winners, test, metrics=METRICS[3:], threshold=0.5)
    numbers = [name for name in next(iter(winners.values())).columns if name in hospital.tests]
    return (
        report.add(at_best_f1, section="Test set")  # with calibration in 10 bins of equal count
        .add(at_half.table(), caption="Classification at a risk of 0.5", section="Supplement")
        .add(at_best_f1.roc(beside=numbers), show="figure", section="Supplement")
        .add(at_best_f1.calibration(5), section="Supplement")
        .add(at_best_f1.calibration(10, "width"), show="figure", section="Supplement")
    )


def main(arguments=None):
    run = options(__doc__, arguments)
    for hospital in hospitals(run):
        train, test = prepare(hospital)
        for endpoint in hospital.endpoints[: 1 if run.quick else None]:
            # Small forests spend their time in Python, where threads would wait for each other.
            with joblib.parallel_config("threading" if run.quick else "loky"):
                report = analyse(hospital, endpoint, train, test, run.quick)
            save(report, run, f"a-{hospital.name}-{endpoint}")


if __name__ == "__main__":
    main()
