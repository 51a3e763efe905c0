"""Power transformations, centring and scaling of continuous predictors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.identifiers import GROUP
from covstats.engine.blocks import Array
from covstats.engine.coarsening import to_digits
from covstats.errors import OptionError, check_choice
from covstats.formula import Formula, Name, columns_in
from covstats.prose import in_sentence, listing
from covstats.result import Method
from covstats.steps.predictor_column import PredictorColumn, predictor_columns
from covstats.steps.step import Learnt, Step

_POWERS = {"box-cox": "Box-Cox", "yeo-johnson": "Yeo-Johnson"}
_MOST_ROWS = 20_000  # enough to settle one exponent
_POWER_LIMITS = (-2, 2)  # as in R's caret: beyond these, a new extreme value would swamp the model


@dataclass(frozen=True)
class Transform(Step):
    methods: tuple[str, ...]

    def __post_init__(self) -> None:
        for method in self.methods or [None]:
            check_choice("transform", method, [*_POWERS, "centre", "center", "scale"])
        if set(self.methods) >= set(_POWERS):
            raise OptionError("Choose one of 'box-cox' and 'yeo-johnson'.")

    @property
    def centres(self) -> bool:
        return bool({"centre", "center"} & set(self.methods))

    def learn(self, formula: Formula, cohort: Cohort) -> tuple[Transformer, Cohort]:
        # An expression such as I(age > 60) or log(crp) must go on seeing the original units.
        written = [node for node in formula.variables if not isinstance(node, Name)]
        spoken_for = columns_in(*written, *formula.strata)
        found = predictor_columns(formula, cohort, without=spoken_for)
        columns = [column for column in found if column.kind == "number" and not column.categorical]
        curves = tuple(self._curve(column, column.observed(cohort)) for column in columns)
        transformer = Transformer(
            method=Method("predictor_forms", self._sentence(curves)), curves=curves
        )
        return transformer, transformer.replay(cohort)

    def _curve(self, column: PredictorColumn, values: Array) -> Transformation:
        curve = Transformation(column, column.label)
        family = next((method for method in self.methods if method in _POWERS), "")
        if family == "yeo-johnson" or (family and values.min() > 0):
            curve = _most_normal(column, family, values)
        values = curve.of(values)
        if self.centres:
            curve = replace(curve, centre=float(values.mean()))
        if "scale" in self.methods and (spread := float(values.std(ddof=1))):
            curve = replace(curve, scale=spread, label=f"{curve.label}, per SD")
        return curve

    def _sentence(self, curves: tuple[Transformation, ...]) -> str:
        done = [f"{name} transformed" for key, name in _POWERS.items() if key in self.methods]
        if self.centres:
            done.append("centred")
        if "scale" in self.methods:
            done.append("scaled to unit SD")
        text = (
            f"Continuous predictors ({len(curves):,}) were {', then '.join(done)}, with constants "
            "estimated from the training data."
        )
        if "box-cox" in self.methods and (
            left := [in_sentence(c.column.label) for c in curves if not c.family]
        ):
            text += f" Box-Cox was not applied where values were not all positive: {listing(left)}."
        return text


@dataclass(frozen=True)
class Transformation:
    """One column's transformation."""

    column: PredictorColumn
    label: str
    family: str = ""
    power: float = 1.0
    unit: float = 1.0
    least: float = 0.0  # stands for a new value of zero or less, which Box-Cox cannot take
    centre: float = 0.0
    scale: float = 1.0

    def of(self, values: Array) -> Array:
        from scipy import special

        if self.family == "box-cox":
            values = special.boxcox(
                np.where(values <= 0, self.least, values) / self.unit, self.power
            )
        elif self.family:
            powers = np.where(values < 0, 2 - self.power, self.power)
            values = np.sign(values) * special.boxcox1p(np.abs(values) / self.unit, powers)
        return (values - self.centre) / self.scale


def _most_normal(column: PredictorColumn, family: str, values: Array) -> Transformation:
    """The power with the highest likelihood.

    A negative power would squeeze large values into their last digits, so such a column is first
    divided by its typical size.
    """
    from scipy import optimize, stats

    loglik = _box_cox_loglik if family == "box-cox" else stats.yeojohnson_llf
    label = f"{_POWERS[family]} transformed {in_sentence(column.label)}"
    sample = np.sort(values)[:: -(-len(values) // _MOST_ROWS)]
    least = to_digits(sample[:GROUP][-1], 1) if family == "box-cox" else 0.0  # no patient's own
    for unit in (1.0, float(np.abs(sample).mean())):
        best = optimize.minimize_scalar(
            lambda power, x: -loglik(power, x), args=(sample / unit,), bounds=_POWER_LIMITS
        )
        curve = Transformation(column, label, family, float(best.x), unit, least)
        if (after := curve.of(sample)).std() > 1e-4 * abs(after.mean()):
            break
    return curve


def _box_cox_loglik(power: float, x: Array) -> float:
    """Up to a constant: values with a geometric mean of 1 need no Jacobian.

    SciPy's takes a millisecond a call, which was a third of the time of some validations.
    """
    from scipy import special

    logs = np.log(x)
    with np.errstate(all="ignore"):
        return -np.log(special.boxcox(np.exp(logs - logs.mean()), power).var()) * len(x) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Transformer(Learnt):
    curves: tuple[Transformation, ...]

    def replay(self, cohort: Cohort) -> Cohort:
        present = set(cohort.columns)
        curves = {c.column.name: c for c in self.curves if c.column.name in present}
        columns = {name: curve.of(curve.column.read(cohort)) for name, curve in curves.items()}
        cohort = cohort.evolve(history=cohort.facts)  # definitions are of the original columns
        return cohort.with_columns(columns).label({k: curve.label for k, curve in curves.items()})
