"""Analyses of a simulated registry that is read from Parquet by partition.

    python benchmarks/out_of_core.py [NAME ...] [--rows 20000000] [--workers 2] [--folder DIR]
    python benchmarks/out_of_core.py --check

Prints each analysis's wall time, from reading the folder to the result, and the peak memory of all
processes together. With `--workers 0`, Dask's local scheduler takes the cluster's place. `--check`
uses 50,000 rows, and gives the largest difference from the same analysis in memory.
The exit status is 1 above 4 GB, or with a difference above 1e-8.
"""

import argparse
import contextlib
import functools
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from cohorts import FACTORS, FLAGS, NUMBERS, PREDICTORS, registry
from distributed import Client, LocalCluster

import covstats as cs

LIMIT, TOLERANCE = 4e9, 1e-8
FILE_ROWS, SITES = 200_000, 500
COMPACT = {
    **dict.fromkeys(FACTORS, "category"),
    **dict.fromkeys([*FLAGS, "death"], "int8"),
    **dict.fromkeys(NUMBERS, "float32"),
    "days": "int16",
}
FEWER = " + ".join(["sex", *FLAGS[:15], *NUMBERS])  # 20 design columns; `PREDICTORS` give 60
ODDS, HAZARD = cs.logistic(f"death ~ {PREDICTORS}"), cs.cox(f"Surv(days, death) ~ {PREDICTORS}")
SMALL = f"death ~ {FEWER}"
ANALYSES = {
    "logistic": ODDS.fit,
    "cox": HAZARD.fit,
    "ids": lambda data: cs.logistic(SMALL).fit(data.identify("patient")),
    "text-ids": lambda data: HAZARD.fit(data.identify("record")),
    "weights": cs.logistic(SMALL, weights="weight").fit,
    "frequencies": cs.logistic(SMALL, frequencies="copies").fit,
    "clusters": cs.cox(f"Surv(days, death) ~ {FEWER}", cluster="site").fit,
    "survey": lambda data: cs.logistic(SMALL).fit(
        data.survey(weights="weight", strata="stratum", psu="site")
    ),
    "random-intercept": cs.logistic(f"{SMALL} + (1 | site)").fit,
    "many-levels": cs.logistic(f"{SMALL} + site").fit,
    "2000-levels": cs.logistic(f"{SMALL} + practice").fit,
    "proportional-hazards": lambda data: HAZARD.fit(data).proportional_hazards(),
    "standardised-risk": lambda data: ODDS.fit(data).standardise("sex"),
    "standardised-survival": lambda data: HAZARD.fit(data).standardise("sex", time=30),
    "propensity": lambda data: cs.logistic("death ~ flag43").fit(
        cs.propensity(f"flag43 ~ {FEWER}").fit(data).weighted("ATE")
    ),
    "covariate-balance": lambda data: cs.covariate_balance(
        cs.propensity(f"flag43 ~ {FEWER}").fit(data).weighted("ATT")
    ),
    "cross-validation": functools.partial(cs.logistic(SMALL).validate, folds=5),
}


def write(folder: Path, rows: int) -> None:
    """Each file is a draw, with replacement, from one simulated population.

    A patient has two rows on average, which may lie in any file. Sites differ in size and in risk.
    """
    population = registry(min(2 * FILE_ROWS, 2 * rows))[list(COMPACT)].astype(COMPACT)
    random, size = np.random.default_rng(0), min(FILE_ROWS, -(-rows // 4))
    shares = random.dirichlet(np.full(SITES, 4)) * np.exp([[0], [0.3]] * random.normal(size=SITES))
    names = [f"H{k:03}" for k in range(SITES)]
    practices = [f"{name}-{k}" for name in names for k in range(4)]
    for number, start in enumerate(range(0, rows, size)):
        part = population.iloc[random.integers(len(population), size=min(size, rows - start))]
        if_alive, if_dead = (random.choice(SITES, len(part), p=p / p.sum()) for p in shares)
        site = np.where(part["death"], if_dead, if_alive)
        patient = random.integers(rows // 2, size=len(part))
        part.assign(
            patient=patient,
            record=np.char.add("R", patient.astype(str)),
            copies=patient % 3 + 1,
            practice=pd.Categorical.from_codes(4 * site + patient % 4, practices),
            site=pd.Categorical.from_codes(site, names),
            stratum=site % 50,
            weight=random.lognormal(size=len(part)),
        ).to_parquet(folder / f"part.{number}.parquet", index=False)


def difference(first: pd.DataFrame, second: pd.DataFrame) -> float:
    """The largest, relative to any number above 1. A gap on one side only is infinite."""
    a, b = (table.select_dtypes("number").to_numpy(float) for table in (first, second))
    apart = np.where(np.isnan(a) != np.isnan(b), np.inf, abs(a - b) / np.fmax(abs(a), 1))
    return float(np.nanmax(apart))


class PeakMemory(threading.Thread):
    """The largest total resident memory of this process and its children, 20 times a second."""

    peak = 0

    def run(self) -> None:
        own = psutil.Process()
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = [own, *own.children(recursive=True)]
                self.peak = max(self.peak, sum(p.memory_info().rss for p in processes))
            time.sleep(0.05)


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(ANALYSES)}; by default all")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="keeps the data for later runs")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ANALYSES):
        parser.error(f"There is no analysis {unknown.pop()!r}.")
    options.rows = options.rows or (50_000 if options.check else 20_000_000)
    return options


def main() -> int:
    options, failed = parsed(), False
    with contextlib.ExitStack() as stack:
        root = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (folder := root / f"{options.rows}-rows").exists():
            (unfinished := root / "unfinished").mkdir(parents=True)
            write(unfinished, options.rows)
            unfinished.rename(folder)
        size = sum(file.stat().st_size for file in folder.iterdir())
        print(f"{options.rows:,} rows in {size / 1e9:.2f} GB of Parquet; {options.workers} workers")
        if options.workers:
            loopback = "127.0.0.1:0"
            cluster = LocalCluster(
                n_workers=options.workers, threads_per_worker=1, host="127.0.0.1",
                dashboard_address=loopback, worker_dashboard_address=loopback,
            )  # fmt: skip
            stack.enter_context(Client(stack.enter_context(cluster)))
        whole = cs.read(folder).collect() if options.check else None
        memory = PeakMemory(daemon=True)
        memory.start()
        for name in options.names or ANALYSES:
            memory.peak, start = 0, time.perf_counter()
            numbers = ANALYSES[name](cs.read(folder)).tidy()
            seconds, peak = time.perf_counter() - start, memory.peak
            line, failed = (
                f"{name:22} {seconds:6.1f} s {peak / 1e9:5.2f} GB",
                failed or peak > LIMIT,
            )
            if whole is not None:
                apart = difference(ANALYSES[name](whole).tidy(), numbers)
                line, failed = f"{line}  differs by {apart:.0e}", failed or apart > TOLERANCE
            print(line, flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
