"""How often `fit.checks()` fails right and wrong models.

Run from the project's root: PYTHONPATH=tests/models python benchmarks/check_rates.py
"""

import collections
import warnings

from test_checks import MODELS, failed, fit, patients

DESIGNS = {"plain": {}, "weights and clusters": {"weights": "w", "cluster": "ward"}}
WRONG = [
    *((family, "linearity", "age", {"bend": -0.4}) for family in MODELS),
    ("poisson", "overdispersion", "", {"spread": 0.3}),
    ("cox", "proportional hazards", "arm", {"late": -1.2}),
    ("ordinal", "proportional odds", "arm", {"upper": 1.0}),
]


def main() -> None:
    warnings.simplefilter("ignore")
    for n, runs in ((300, 200), (50_000, 10)):
        for design, options in DESIGNS.items():
            for family in MODELS:
                each = [failed(fit(family, patients(n, s), **options)) for s in range(runs)]
                checks = collections.Counter(check for found in each for check, _ in found)
                print(n, design, family, f"right: {sum(map(bool, each))}/{runs}", dict(checks))
        for family, check, term, truth in WRONG:
            each = [failed(fit(family, patients(n, s, **truth))) for s in range(runs)]
            print(n, family, check, f"wrong: {sum((check, term) in f for f in each)}/{runs}")


if __name__ == "__main__":
    main()
