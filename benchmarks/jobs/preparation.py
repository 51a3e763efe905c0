"""Describing a cohort, and filling its gaps."""

import numpy as np
from cohorts import FACTORS, FLAGS, NUMBERS, PREDICTORS, with_gaps

import covstats as cs
from jobs.job import COLUMNS, Job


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
    "table": Job("Table 1 with tests", 100_000, "50x", table_one, {"tableone": tableone_table}),
    "imputation": Job(
        "Forest imputation", 2_160, "3x",
        imputation_error, r_peer="R missForest", data=with_gaps,
        gap=lambda ours, theirs: (ours - theirs).item(), tolerance=0,  # our error is no larger
    ),
}  # fmt: skip
