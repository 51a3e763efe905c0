"""Reading a cohort, describing it, and filling its gaps."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import FACTORS, FLAGS, NUMBERS, PREDICTORS, with_gaps

import covstats as cs
from jobs.job import COLUMNS, Job

_FOLDER = tempfile.TemporaryDirectory()


def as_csv(frame):
    frame.to_csv(path := Path(_FOLDER.name) / "patients.csv", index=False)
    return path


def some_means(frame):
    return frame[[*NUMBERS, "death"]].mean()


def table_one(frame):
    table = cs.table_one(PREDICTORS, frame, by="death", mean=NUMBERS)
    table.table()
    return table.tidy().groupby("variable")["p_value"].first()[["sex", "flag0", "flag1"]]


def tableone_table(frame):
    from tableone import TableOne

    table = TableOne(frame, COLUMNS, FACTORS + FLAGS, groupby="death", pval=True)
    return table.htest_table.loc[["sex", "flag0", "flag1"], "P-Value"].astype(float)


def imputation_error(frame):
    """The root mean squared error of the imputed numbers."""
    names = [name for name in frame if name.startswith("x")]
    fit = cs.logistic("death ~ " + " + ".join(names)).impute("forest").fit(frame)
    errors = (
        fit.model.rows.cohort.frame[names[:24]].to_numpy() - frame.filter(like="true_").to_numpy()
    )
    return np.sqrt(np.mean(errors[frame[names[:24]].isna()] ** 2))


JOBS = {
    "csv": Job(
        "Reading a 46 MB CSV file", 223_000, "0.5x", lambda path: some_means(cs.read(path).frame),
        {"pandas with pyarrow": lambda path: some_means(pd.read_csv(path, engine="pyarrow"))},
        given=as_csv,
    ),
    "table": Job("Table 1 with tests", 100_000, "50x", table_one, {"tableone": tableone_table}),
    "imputation": Job(
        "Forest imputation", 2_160, "3x",
        imputation_error, r_peer="R missForest", data=with_gaps,
        gap=lambda ours, theirs: (ours - theirs).item(), tolerance=0,  # our error is no larger
    ),
}  # fmt: skip
