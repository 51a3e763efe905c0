"""Filling in missing predictors, without ever seeing the outcome."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.derived import ABOUT_GAPS, derived_again, derived_among
from covstats.cohort.identifiers import GROUP
from covstats.describe.per_patient import Patients
from covstats.engine.blocks import Array, share_out
from covstats.errors import DataError, FormulaError, OptionError, check_choice, check_seed, examples
from covstats.formula import Formula, Name, Node, columns_in, is_call
from covstats.formula.syntax import Call, walk
from covstats.prose import Passage, capitalised, counted, in_set, name_and_unit, phrase, several
from covstats.result import Method
from covstats.steps.joint_normal import JointNormal
from covstats.steps.predictor_column import PredictorColumn, matrix_of, predictor_columns
from covstats.steps.step import Learnt, Stage, Step

if TYPE_CHECKING:
    from covstats.steps.forest_imputer import ForestImputer

REFIT_FROM = 50  # a smaller cohort cannot teach an imputer, so it takes the training set's
ELSEWHERE = "any other cohort"  # which a report names, if it has any
FEWEST_GAPS = 10  # an indicator of fewer would often separate the outcomes

_METHODS = {
    "median": "the median or the commonest category",
    "forest": "iterated random forests on the other predictors (missForest)",
}
_FOR_NEW_PATIENTS = Method(
    "missing_data",
    "For prediction, a missing value was replaced by its conditional mean, or likeliest category, "
    "given the patient's other predictors and never the outcome.",
)


@dataclass(frozen=True)
class Impute(Step):
    method: str
    refit: bool
    seed: int
    indicators: bool = False

    stage = Stage.IMPUTE

    def __post_init__(self) -> None:
        if self.method in ("mice", "multiple", "chained"):
            raise OptionError("For multiple imputation, write .impute_multiple() on a regression.")
        check_choice("method", self.method, _METHODS)
        check_seed(self.seed)

    def adding_columns(self, formula: Formula, cohort: Cohort) -> tuple[Formula, Cohort]:
        """Predictors that are missing in the same rows share one indicator."""
        patterns = set()
        for column in predictor_columns(formula, cohort) if self.indicators else ():
            gaps, name = column.missing(cohort), f"{column.name}_missing"
            if min(gaps.sum(), (~gaps).sum()) < FEWEST_GAPS or gaps.tobytes() in patterns:
                continue
            patterns.add(gaps.tobytes())
            if name not in cohort.columns:
                label = f"{name_and_unit(column.label)[0]} missing"
                cohort = cohort.derive({name: f"is_na({Name(column.name)})"}).label({name: label})
            elif dict(cohort.definitions).get(name) != Call("is_na", (Name(column.name),)):
                raise DataError(f"The indicator {name} would replace a column. Rename that one.")
            formula = replace(formula, terms=tuple(dict.fromkeys([*formula.terms, (Name(name),)])))
        return formula, cohort

    def learn(self, formula: Formula, cohort: Cohort) -> tuple[Imputer, Cohort]:
        _refuse_hidden_gaps(formula)
        columns = predictor_columns(formula, cohort)
        if empty := [column.name for column in columns if column.missing(cohort).all()]:
            raise DataError(
                f"{examples(empty)} cannot be imputed, having no value in any of the "
                f"{len(cohort):,} rows. Leave it out, or add .drop_missing(0.5)."
            )
        derived = dict(_following(columns, cohort))
        own = tuple(column for column in columns if column.name not in derived)
        imputer, completed = self.learn_columns(own, cohort)
        imputer = replace(imputer, derived=tuple(derived.items()))
        gaps = {column.name: mask for column in columns if (mask := column.missing(cohort)).any()}
        return imputer, imputer.follow(completed).evolve(filled=gaps)

    def learn_columns(
        self, columns: tuple[PredictorColumn, ...], cohort: Cohort
    ) -> tuple[Imputer, Cohort]:
        columns = tuple(_without_rare_choices(column, cohort) for column in columns)
        typical = tuple(_typical(column, column.observed(cohort)) for column in columns)
        forest = filled = None
        if self._grows_forests(columns):
            from covstats.steps.forest_imputer import ForestImputer

            categorical = np.array([column.categorical for column in columns])
            values, patients = matrix_of(columns, cohort), cohort.repeating_patients
            forest, filled = ForestImputer.learn(values, categorical, self.seed, patients)
        imputer = Imputer(
            method=Method("missing_data", self._sentence(columns, cohort)),
            note="Missing predictors were imputed once; intervals do not allow for this.",
            step=self,
            columns=columns,
            typical=typical,
            filler=forest,
        )
        return imputer, imputer.write(cohort, filled)

    def _grows_forests(self, columns: Sequence[PredictorColumn]) -> bool:
        """A lone predictor has no others to be predicted from."""
        return self.method == "forest" and len(columns) > 1

    def _sentence(self, columns: tuple[PredictorColumn, ...], cohort: Cohort) -> str:
        gaps = [(column, int(column.missing(cohort).sum())) for column in columns]
        count, where = sum(n for _, n in gaps), in_set(cohort.name) or " in the training data"
        how, same = f"imputed by {_METHODS['forest']}, without the outcome", "forests"
        if not self._grows_forests(columns):
            how, same = "replaced by each predictor's median", "medians"
            if any(column.categorical and (n or not count) for column, n in gaps):
                how, same = f"replaced by {_METHODS['median']}", "values"
        elsewhere = f"The same {same} were used to impute missing values in {ELSEWHERE}"
        if self.refit:
            elsewhere = f"Each other cohort of {REFIT_FROM} or more was imputed from its own rows"
        if not count:
            return f"Any missing predictor values{where} were to be {how}. {elsewhere}."
        incomplete = int(np.any([column.missing(cohort) for column in columns], axis=0).sum())
        predictors = several(len(columns), "predictor")
        share = Passage(
            f" ({count / len(cohort) / len(columns):.1%} of all predictor values)", 0, ""
        )
        return phrase(
            "{}, {} lacked {}. Missing values{} were {}. {}.",
            capitalised(where.strip()),
            counted(incomplete, "patient" if cohort.repeating_patients is None else "record"),
            f"at least one of the {predictors}" if columns[1:] else "the predictor",
            share,
            how,
            elsewhere,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputer(Learnt):
    step: Impute
    columns: tuple[PredictorColumn, ...]
    typical: tuple[float, ...]  # each column's median or mode
    filler: ForestImputer | JointNormal | None  # predicts each column from the others
    derived: tuple[tuple[str, tuple[str, ...]], ...] = ()  # columns, with the ones that they follow

    fills_gaps = True

    @property
    def needs_whole_cohort(self) -> bool:
        return self.step.refit

    def needs(self, inputs: Sequence[str]) -> list[str]:
        sources = [source for name, own in self.derived if name in inputs for source in own]
        return [column.name for column in self.columns if self.filler] + sources

    def imputes(self, column: str) -> bool:
        return any(own.name == column for own in self.columns)

    def replay(self, cohort: Cohort) -> Cohort:
        return self.follow(self._filled(cohort))

    def follow(self, cohort: Cohort) -> Cohort:
        """With the derived columns that have gaps worked out from the imputed ones."""
        present = set(cohort.columns)
        for name, sources in self.derived:
            if {name, *sources} <= present and cohort.values(name).missing.any():
                cohort = derived_again(cohort, [name], sources)
        return cohort

    def _filled(self, cohort: Cohort) -> Cohort:
        if self.step.refit and len(cohort) >= REFIT_FROM:
            # A column that this cohort never measured still takes the training set's imputer.
            present = (column for column in self.columns if column.name in cohort.columns)
            measured = tuple(c for c in present if not np.isnan(c.read(cohort)).all())
            cohort = self.step.learn_columns(measured, cohort)[1]
        if self.filler is None:
            return self.write(cohort, None)
        values = matrix_of(self.columns, cohort)
        return self.write(cohort, self.filler.fill(values)) if np.isnan(values).any() else cohort

    def write(self, cohort: Cohort, filled: Array | None) -> Cohort:
        """The cohort with its gaps taken from `filled`, or else from the typical values."""
        changed, present = {}, set(cohort.columns)
        for j, column in enumerate(self.columns):
            # A column that selection later dropped need not be there.
            if column.name in present and (gaps := column.missing(cohort)).any():
                numbers = np.array([self.typical[j]]) if filled is None else filled[gaps, j]
                changed[column.name] = column.written(cohort, gaps, numbers)
        return cohort.with_columns(changed) if changed else cohort


def after_multiple(
    formula: Formula, cohort: Cohort, completed: Sequence[Cohort]
) -> tuple[Imputer, ...]:
    """What fills the gaps of new patients, who have no outcome to impute from and no donors."""
    nodes = (*formula.variables, *formula.strata)
    hidden = set(columns_in(*filter(_hides_gaps, nodes)))
    terms = [(node,) for node in formula.variables]
    terms += [(Call("factor", (node,)),) for node in formula.strata if isinstance(node, Name)]
    terms = [term for term in terms if hidden.isdisjoint(columns_in(*term))]
    imputer, _ = Impute("median", False, 1).learn(replace(formula, terms=tuple(terms)), cohort)
    if not (columns := imputer.columns):
        return ()
    levels = np.array([len(c.levels or c.choices) if c.categorical else 0 for c in columns])
    each = share_out(lambda one: matrix_of(columns, one), completed, len(cohort))
    filler = JointNormal.learn(each, levels, completed[0].repeating_patients)
    return (replace(imputer, method=_FOR_NEW_PATIENTS, note="", filler=filler),)


def _following(
    columns: Sequence[PredictorColumn], cohort: Cohort
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The derived columns that need no imputing of their own, each with its sources."""
    named = {column.name: column for column in columns}
    for name, node in derived_among(cohort.preparation, named).items():
        sources = tuple(columns_in(node))
        try:
            gaps = named[name].missing(derived_again(cohort, [name], sources))
        except DataError:  # a source was changed afterwards
            continue
        lacking = np.logical_or.reduce([named[source].missing(cohort) for source in sources])
        if not ((gaps | named[name].missing(cohort)) & ~lacking).any():
            yield name, sources


def _without_rare_choices(column: PredictorColumn, cohort: Cohort) -> PredictorColumn:
    """A count's rare values are single patients', and are not imputed."""
    if column.categorical or not column.choices:
        return column
    values, patients = column.read(cohort), Patients.of(cohort.repeating_patients, len(cohort))
    common = (choice for choice in column.choices if patients.among(values == choice) >= GROUP)
    return replace(column, choices=tuple(common))


def _typical(column: PredictorColumn, seen: Array) -> float:
    if not column.categorical:
        return float(np.median(seen))
    if len(column.levels or column.choices) == 2:  # where bincount is at its slowest
        return float(seen.mean() > 0.5)
    return float(np.bincount(seen.astype(int)).argmax())


def _hides_gaps(node: Node) -> bool:
    return any(is_call(part, *ABOUT_GAPS) for part in walk(node))


def _refuse_hidden_gaps(formula: Formula) -> None:
    """Columns are imputed, so a term must not look for their gaps, or make gaps of its own."""
    for variable in formula.variables:
        if _hides_gaps(variable):
            raise FormulaError(
                f"impute() fills in columns, which would change what {variable} means. Make it a "
                f"column first, as in cohort.derive(name={str(variable)!r})."
            )
