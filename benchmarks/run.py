"""Time covstats beside its peers, each in a process of its own, and check that answers agree.

    python benchmarks/run.py                 # every job, at full size and at 600 rows
    python benchmarks/run.py logistic cox    # some of them

Each contender starts from a frame with text categories. It runs once on 600 rows, so that imports
are not timed, and then up to three times (20 at 600 rows); the best time counts. R's peers run if
Rscript is on PATH.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import registry
from jobs import JOBS
from jobs.job import DEATH
from watch import watched

import covstats as cs

HERE = Path(__file__).parent
SMALL = 600
ENOUGH = 8  # seconds: a contender that has used this long is not run again


def measure(contender, folder, given):
    """The best time, the memory that the first run added, and the answer."""
    contender(given(pd.read_parquet(folder / "warm.parquet")))
    frame = pd.read_parquet(folder / "data.parquet")
    start_from = given(frame)
    first = watched(contender, start_from)
    times = [first.seconds]  # the others are not watched, which takes about a millisecond
    while len(times) < (3 if len(frame) > SMALL else 20) and sum(times) < ENOUGH:
        times.append(timeit.timeit(lambda: contender(start_from), "gc.enable()", number=1))
    answer = np.ravel(first.answer).astype(float).tolist()
    return {"seconds": min(times), "bytes": first.bytes, "answer": answer}


def in_own_process(job, name, folder):
    command = [sys.executable, __file__, job, "--contender", name, "--folder", folder]
    if name.startswith("R "):
        command = ["Rscript", HERE / "peers.R", job, folder / "data.csv"]
    output = subprocess.run(command, capture_output=True, text=True)
    if output.returncode:
        sys.exit(f"{name} failed on {job}:\n{output.stderr}")
    return json.loads(output.stdout.splitlines()[-1])


def compare(name, job, rows):
    """One line of the table, and whether the answers agreed."""
    peers = [*job.peers, *([job.r_peer] if job.r_peer and shutil.which("Rscript") else [])]
    with tempfile.TemporaryDirectory() as temporary:
        folder, frame = Path(temporary), job.data(rows)
        job.data(SMALL).to_parquet(folder / "warm.parquet")
        frame.to_parquet(folder / "data.parquet")
        if job.r_peer in peers:
            frame.to_csv(folder / "data.csv", index=False)
        ours, *theirs = (in_own_process(name, who, folder) for who in ["covstats", *peers])
    gaps = [job.gap(np.array(ours["answer"]), np.array(peer["answer"])) for peer in theirs]
    times = [f"{who} {peer['seconds']:.3g} s" for who, peer in zip(peers, theirs, strict=True)]
    fastest = min((peer["seconds"] for peer in theirs), default=np.nan)
    cells = [
        job.title,
        f"{rows:,}",
        f"{ours['seconds']:.3g} s",
        f"{ours['bytes'] / 1e6:,.0f} MB",
        ", ".join(times) or "needs R",
        f"{fastest / ours['seconds']:.2f}x" + (f" ({job.target})" if rows != SMALL else ""),
        f"{max(gaps, default=np.nan):.0e}",
    ]
    return f"| {' | '.join(cells)} |", rows == SMALL or all(gap <= job.tolerance for gap in gaps)


def overheads():
    """The cost of importing covstats, and of scoring one patient."""

    def start(code):
        return min(timeit.repeat(lambda: subprocess.run([sys.executable, "-c", code]), number=1))

    pandas, ready = start("import pandas"), start("import covstats; covstats.logistic")
    print(f"\nimport pandas: {pandas:.2f} s; import covstats: {start('import covstats'):.2f} s")
    print(f"With everything that cs.logistic needs: {ready:.2f} s")
    frame = registry(SMALL)
    fit, patient = cs.logistic(DEATH).fit(frame), frame[:1]
    seconds = min(timeit.repeat(lambda: fit.predict(patient), number=1))
    print(f"One patient's risk from 51 predictors: {1000 * seconds:.1f} ms")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--size", choices=["full", "small"], help="only this size")
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.contender:
        job = JOBS[args.jobs[0]]
        print(json.dumps(measure(job.peers.get(args.contender, job.ours), args.folder, job.given)))
        return
    print("| Job | Rows | covstats | Memory added | Peers | Ratio (target) | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    disagreeing = []
    for size in [args.size] if args.size else ["full", "small"]:
        for name in args.jobs or JOBS:
            line, agreed = compare(name, JOBS[name], JOBS[name].rows if size == "full" else SMALL)
            print(line, flush=True)
            disagreeing += [] if agreed else [name]
    if not args.jobs:
        overheads()
    if disagreeing:
        sys.exit(f"Answers disagree in: {', '.join(disagreeing)}")


if __name__ == "__main__":
    main()
