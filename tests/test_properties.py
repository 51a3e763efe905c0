"""What must change no result: row order, dtypes, the index, names, units, tallies and workers.

Folds, splits, forests, SMOTE and imputations are drawn by position, so a seeded result may change
with the order of rows. Those calls, in BY_POSITION, are spared that one property.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats import parallel
from covstats.learners.logistic import LogisticClassifier

RIGHT = "{age} + {bm} + {stage} * {trt}"
RISK, SURVIVAL = "{y} ~ " + RIGHT, "Surv({t}, {e}) ~ " + RIGHT
COLUMNS = ["y", "t", "e", "entry", "cause", "age", "bm", "stage", "trt", "site", "w", "k"]


class Study:
    """The same patients, however their frame is laid out or named."""

    def __init__(self, frame, names=COLUMNS, **options):
        self.names, self.options = dict(zip(COLUMNS, names, strict=True)), options
        self.frame = frame.rename(columns=self.names)

    def __call__(self, formula):
        return formula.format(**{old: f"`{new}`" for old, new in self.names.items()})

    def fit(self, model, formula, **columns):
        options = {option: self.names[column] for option, column in columns.items()}
        return model(self(formula), **options, **self.options).fit(self.frame)

    def risks(self, spec, *time):
        """In order of size, which is the same for any order of rows."""
        return spec.fit(self.frame).predict(self.frame, *time).sort_values()

    def describe(self, call, formula, **columns):
        options = {option: self.names[column] for option, column in columns.items()}
        return call(self(formula), self.frame, **options).tidy()


def z(fit):
    return fit.tidy()["statistic"]


TALLIED = {  # these take frequencies=
    "logistic": lambda s: z(s.fit(cs.logistic, RISK, cluster="site")),
    "linear": lambda s: s.fit(cs.linear, "{t} ~ " + RIGHT).term_tests().tidy(),
    "poisson": lambda s: z(s.fit(cs.poisson, "{cause} ~ offset(log({t})) + " + RIGHT)),
    "ordinal": lambda s: z(s.fit(cs.ordinal, "{cause} ~ " + RIGHT)),
    "matched": lambda s: z(s.fit(cs.conditional_logistic, RISK + " + strata({site})")),
    "spline": lambda s: z(s.fit(cs.cox, "Surv({entry}, {t}, {e}) ~ rcs({bm}, 3) + {trt}")),
    "zph": lambda s: s.fit(cs.cox, SURVIVAL).proportional_hazards().tidy(),
    "fine_gray": lambda s: z(s.fit(cs.fine_gray, "Surv({t}, {cause}) ~ " + RIGHT)),
    "curves": lambda s: s.fit(cs.kaplan_meier, "Surv({t}, {e}) ~ {stage}").tidy(),
    "gray": lambda s: s.fit(cs.competing_risks, "Surv({t}, {cause}) ~ {stage}").gray().tidy(),
    "evaluate": lambda s: s.fit(cs.logistic, RISK).evaluate(s.frame).tidy(),
    "evaluate_cox": lambda s: s.fit(cs.cox, SURVIVAL).evaluate(s.frame, time=4).tidy(),
    "standardise": lambda s: s.fit(cs.logistic, RISK).standardise(s.names["trt"]).tidy(),
    "adjusted": lambda s: s.fit(cs.cox, SURVIVAL).standardise(s.names["trt"], time=4).tidy(),
    "subgroups": lambda s: (
        s.fit(cs.cox, "Surv({t}, {e}) ~ {age} + {trt}")
        .subgroups(s.names["trt"], [s("{stage}"), s("{age} > median({age})")])
        .tidy()
    ),
}
EXACT = TALLIED | {
    "weighted": lambda s: z(s.fit(cs.cox, SURVIVAL, weights="w")),
    "frailty": lambda s: z(s.fit(cs.cox, SURVIVAL, frailty="site")),
    "firth": lambda s: cs.logistic(s(RISK), firth=True).fit(s.frame).tidy()["p_value"],
    "lasso": lambda s: s.risks(cs.lasso(s(SURVIVAL), penalty=0.03), 4),
    "steps": lambda s: s.risks(cs.logistic(s(RISK)).impute().transform("scale").select("aic")),
    # Uncalibrated, since random folds depend on the order of the rows.
    "learner": lambda s: s.risks(cs.model(s(RISK), cs.Learner("logistic", LogisticClassifier()))),
    "sites": lambda s: cs.logistic(s(RISK)).validate(s.frame, site=s.names["site"]).tidy(),
    "score": lambda s: s.describe(cs.evaluate, "{y} ~ I({t} / 100)"),
    "table_one": lambda s: s.describe(cs.table_one, "{age} + {bm} + {stage}", by="y")["p_value"],
    "screen": lambda s: s.describe(cs.screen, "{y} ~ {age} + {bm} + {stage} + {trt}")["p_value"],
    "correlations": lambda s: s.describe(cs.correlations, "{age} + {bm} + {t}"),
    "missingness": lambda s: s.describe(cs.missingness, "{age} + {bm} + {stage}"),
    "overlap": lambda s: s.describe(cs.overlap, "{y} + {e} + {trt}"),
    "two_by_two": lambda s: s.describe(cs.two_by_two, "{y} ~ {trt} + strata({stage})"),
    "rates": lambda s: s.describe(cs.rates, "Surv({t}, {e}) ~ {stage}"),
}
BY_POSITION = {
    "folds": lambda s: cs.cox(s(SURVIVAL)).validate(s.frame, folds=3).tidy(),
    "cv_lasso": lambda s: s.risks(cs.lasso(s("{y} ~ {age} + {trt}"), penalty="min", folds=3)),
    "smote": lambda s: s.risks(cs.logistic(s("{y} ~ {age} + {trt}")).balance("smote")),
    "trees": lambda s: s.risks(cs.model(s(RISK), "xgboost", n_estimators=5)),
    "pooled": lambda s: z(cs.logistic(s(RISK)).impute_multiple(2, iterations=2).fit(s.frame)),
}
CALLS = EXACT | BY_POSITION

CHANGES = {
    "row order": lambda f: Study(f.sample(frac=1, random_state=1)),
    "index": lambda f: Study(f.set_index([f["stage"], f["y"]])),
    "nullable": lambda f: Study(f.convert_dtypes()),
    "arrow": lambda f: Study(f.convert_dtypes(dtype_backend="pyarrow")),
    "objects": lambda f: Study(f.astype(object)),
    "narrow": lambda f: Study(f.astype(dict.fromkeys(["y", "t", "cause", "trt", "site"], "uint8"))),
    "units": lambda f: Study(f.assign(age=f["age"] * 1e9, bm=f["bm"] * 1e-6)),
    "odd names": lambda f: Study(
        f,
        ["died?", "días", "死亡", "a b", "a:b", "âge, y", "µg/L", "стадия", "1", "x~y", "w+", "k"],
    ),
    "our names": lambda f: Study(
        f,
        [
            *("risk", "time", "event", "start", "weight", "estimate"),
            *("term", "group", "level", "index", "p_value", "n"),
        ],
    ),
}


@pytest.fixture(scope="module")
def frame():
    traps = pd.read_csv(Path(__file__).parent / "data" / "traps.csv")
    return traps.assign(k=1 + np.arange(len(traps)) % 3)[COLUMNS]


@pytest.fixture(scope="module", params=CALLS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def usual(name, frame):
    return numbers(name, Study(frame))


def numbers(name, study):
    found = pd.DataFrame(CALLS[name](study)).select_dtypes("number").to_numpy(float)
    assert np.isfinite(found).any()
    return found


@pytest.mark.parametrize("change", CHANGES)
def test_the_layout_changes_nothing(name, usual, frame, change):
    if change == "row order" and name in BY_POSITION:
        pytest.skip("drawn by position")
    assert_allclose(numbers(name, CHANGES[change](frame)), usual, rtol=1e-6, atol=1e-8)


def test_workers_change_nothing(name, usual, frame, monkeypatch):
    workers = 3 if parallel.cores() == 1 else 1
    monkeypatch.setattr(parallel, "_core_count", lambda: workers)
    assert_allclose(numbers(name, Study(frame)), usual, rtol=0)


@pytest.mark.parametrize("tallied", TALLIED)
def test_frequencies_equal_repeated_rows(tallied, frame):
    repeated = Study(frame.loc[frame.index.repeat(frame["k"])])
    counted = Study(frame, frequencies="k")
    assert_allclose(numbers(tallied, counted), numbers(tallied, repeated), rtol=1e-6, atol=1e-8)
