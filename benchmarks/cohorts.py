"""The simulated cohort that the benchmarks time."""

import numpy as np
import pandas as pd

FACTORS = ["band", "sex", "region"]
FLAGS = [f"flag{i}" for i in range(44)]
NUMBERS = [f"lab{i}" for i in range(4)]
PREDICTORS = " + ".join(FACTORS + FLAGS + NUMBERS)


def registry(n: int, seed: int = 0) -> pd.DataFrame:
    """Three text factors, 44 yes/no and 4 continuous columns: 60 design columns, 31% events."""
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=n)
    levels = {
        "band": ["0-19", "20-39", "40-59", "60-79", "80+"],
        "sex": ["Female", "Male"],
        "region": [f"Region {letter}" for letter in "ABCDEFGH"],
    }
    columns, eta = {}, np.zeros(n)
    for name, names in levels.items():
        codes = rng.integers(len(names), size=n)
        columns[name] = np.array(names, object)[codes]
        eta += np.linspace(-0.4, 0.4, len(names))[codes]
    for name in FLAGS:
        columns[name] = (0.4 * frailty + rng.normal(size=n) > rng.uniform(0.3, 1.5)).astype(int)
        eta += rng.normal(0, 0.15) * columns[name]
    for name in NUMBERS:
        columns[name] = 50 + 10 * (0.3 * frailty + rng.normal(size=n))
        eta += rng.normal(0, 0.02) * columns[name]
    death = rng.exponential(np.exp(eta.mean() - eta))
    discharge = rng.exponential(size=n)
    discharge *= np.quantile(death / discharge, 0.31)
    columns["exact_days"] = 40 * np.minimum(death, discharge)
    columns["days"] = np.ceil(columns["exact_days"]).clip(max=200)
    columns["death"] = (death < discharge).astype(int)
    return pd.DataFrame(columns)


def surveyed(n: int) -> pd.DataFrame:
    """Five numbers and 15 yes/no columns, from 50 strata of up to 10 units, with uneven weights."""
    frame, rng = registry(n)[[*FLAGS[:15], "days", *NUMBERS, "death"]], np.random.default_rng(4)
    site = rng.integers(min(500, n // 4), size=n)
    return frame.assign(stratum=site % 50, site=site, weight=rng.lognormal(size=n) * 100)


def scored(n: int) -> pd.DataFrame:
    """Outcomes beside a continuous risk score."""
    frame = registry(n)[["days", "death"]]
    noise = np.random.default_rng(1).normal(size=n)
    return frame.assign(risk=1 / (1 + np.exp(1.2 - frame["death"] - noise)))


def visits(n: int) -> pd.DataFrame:
    """Five visits a patient, 5 numbers and 15 yes/no columns of text, and three outcomes."""
    rng, patient = np.random.default_rng(5), np.arange(n) // 5
    numbers, flags = rng.normal(size=(n, 5)), rng.random((n, 15)) < np.linspace(0.1, 0.5, 15)
    eta = numbers @ np.linspace(-0.3, 0.3, 5) + flags @ np.linspace(0.4, -0.3, 15)
    utility = np.outer(eta, [0, 1, -1, 0.5]) + rng.gumbel([0, -1, -0.5, -2], size=(n, 4))
    frame = pd.DataFrame(np.where(flags, "Yes", "No")).add_prefix("flag")
    return frame.join(pd.DataFrame(numbers).add_prefix("lab")).assign(
        id=patient,
        fever=1 * (rng.logistic(size=n) < eta - 1 + rng.normal(size=n)[patient]),
        calls=rng.poisson(np.exp(eta + 0.5) * rng.gamma(2, 0.5, n)),
        fate=np.take(["Care", "Died", "Home", "Moved"], utility.argmax(axis=1)),
    )


def hospitals(n: int) -> pd.DataFrame:
    """The predictors of `visits`, in up to 500 sites of unequal size, with three outcomes."""
    frame, rng, count = (
        visits(n).filter(regex="flag|lab"),
        np.random.default_rng(6),
        min(500, n // 20),
    )
    site = rng.choice(count, n, p=rng.dirichlet(np.full(count, 4)))
    eta = frame["lab4"] / 3 + 0.4 * (frame["flag0"] == "Yes") + rng.normal(0, 0.5, count)[site]
    end, last = rng.exponential(100 * np.exp(-eta)), rng.uniform(0, 50, n)
    return frame.assign(
        site=np.char.add("H", site.astype(str)),
        fever=1 * (rng.logistic(size=n) < eta - 1.5),
        level=rng.normal(eta),
        days=np.minimum(end, last),
        death=1 * (end < last),
    )


def unequal_hospitals(n: int) -> pd.DataFrame:
    """Up to 900 sites of log-normal size. The largest has thousands, and many have no events."""
    frame, rng, count = (
        visits(n).filter(regex="flag|lab"),
        np.random.default_rng(7),
        min(900, n // 20),
    )
    sizes = rng.lognormal(0, 2, count)
    site = rng.choice(count, n, p=sizes / sizes.sum())
    eta = frame["lab4"] / 3 + 0.4 * (frame["flag0"] == "Yes") + rng.normal(0, 0.5, count)[site]
    fever = 1 * (rng.logistic(size=n) < eta - 2)
    return frame.assign(site=np.char.add("H", site.astype(str)), fever=fever)


def with_gaps(n: int) -> pd.DataFrame:
    """24 correlated numbers and 10 yes/no columns, 4% missing; `true_` columns hold the numbers."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(n, 5)) @ rng.normal(size=(5, 34)) / 2 + rng.normal(size=(n, 34))
    numbers = pd.DataFrame(x[:, :24]).add_prefix("x")
    flags = pd.DataFrame(np.where(x[:, 24:] > 0.5, "Present", "Absent")).add_prefix("xf")
    observed = numbers.join(flags).mask(rng.random((n, 34)) < 0.04)
    return observed.join(numbers.add_prefix("true_")).assign(death=rng.integers(2, size=n))


def competing(n: int) -> pd.DataFrame:
    """Ten numbers, continuous times, two causes and censoring (cause 0)."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=(n, 10))
    effects = np.column_stack([np.zeros(10), rng.normal(0, 0.2, (10, 2))])
    times = rng.exponential(np.exp(-x @ effects))
    return (
        pd.DataFrame(x).add_prefix("x").assign(time=times.min(axis=1), cause=times.argmin(axis=1))
    )


def treated(n: int) -> pd.DataFrame:
    """5 numbers and 15 yes/no columns of text, which all sway who is treated: about 30%."""
    rng = np.random.default_rng(4)
    numbers, flags = rng.normal(size=(n, 5)), rng.random((n, 15)) < np.linspace(0.1, 0.5, 15)
    eta = numbers @ np.linspace(-0.4, 0.4, 5) + flags @ np.linspace(0.5, -0.3, 15) - 1.1
    frame = pd.DataFrame(numbers).add_prefix("lab")
    frame = frame.join(pd.DataFrame(np.where(flags, "Yes", "No")).add_prefix("flag"))
    return frame.assign(treated=1 * (rng.logistic(size=n) < eta))
