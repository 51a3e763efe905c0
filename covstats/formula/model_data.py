"""A formula met with a cohort: the learnt design, the complete rows and their outcome."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from covstats.engine.blocks import Array, share_out
from covstats.engine.matrix import DesignMatrix
from covstats.engine.newton import middle_values
from covstats.engine.sandwich import Sampling
from covstats.errors import DataError, FormulaError, examples
from covstats.facts import Weighting
from covstats.formula.design import Design, code_terms
from covstats.formula.expression import Source
from covstats.formula.outcome import Outcome, read_outcome
from covstats.formula.rows import DesignRows, complete_rows, lacking
from covstats.formula.syntax import Name, Node, is_call
from covstats.formula.terms import Formula
from covstats.formula.values import Values
from covstats.formula.variable import Variable, describe, labels_of_gaps, observe
from covstats.parallel import Answer
from covstats.partitions import Partitions, Whole

MAX_LEVELS = 2_000
OutcomeReader = Callable[[Node, Any], Outcome]


class RowCounts(NamedTuple):
    """Of the complete rows."""

    size: float  # each counted as often as its frequency,
    events: float  # and their events likewise
    patients: int  # the rows, less any further ones of the same patient
    from_start: int  # those that are followed from time 0


@dataclass(frozen=True, eq=False)
class ModelData(DesignRows):
    formula: Formula
    outcome: Outcome  # of the complete rows
    missing: Mapping[str, int]  # by label, the rows that lack it
    cohort: Any  # what `rows` index
    sampling: Sampling = field(default_factory=Sampling)  # of the complete rows
    weighting: Weighting = field(default_factory=Weighting)
    # By the name of each grouping that has random effects, the groups of the complete rows.
    sites: Mapping[str, Values] = field(default_factory=dict)

    @property
    def mass(self) -> Array:
        """Each row's weight or frequency, which is 1 if it has neither."""
        return np.ones(self.n) if self.sampling.mass is None else self.sampling.mass

    @property
    def first_episodes(self) -> Array:
        """Of a patient's rows of follow-up, the earliest; and every row of any other data."""
        return self._one_each(1)

    @property
    def last_episodes(self) -> Array:
        return self._one_each(-1)

    @property
    def shares(self) -> Array:
        """Each episode's share of its patient's follow-up; and 1 for any other row."""
        if (patients := self.sampling.patients) is None or self.outcome.entry is None:
            return np.ones(self.n)
        spans = self.outcome.times - self.outcome.entry
        return spans / np.bincount(patients, spans)[patients]

    @property
    def follow_up(self) -> ModelData:
        """Rows that have every time, event and stratum."""
        return self

    def in_memory(self, purpose: str = "") -> ModelData:
        return self

    @property
    def events(self) -> float:
        """The events of any cause, or the sum of the counts."""
        return float(self.outcome.events.sum())

    @property
    def counts(self) -> RowCounts:
        copies, patients, entry = (
            self.sampling.frequencies,
            self.sampling.patients,
            self.outcome.entry,
        )
        return RowCounts(
            self.n if copies is None else float(copies.sum()),
            self.events if copies is None else float(self.outcome.events @ copies),
            self.n if patients is None else int(np.count_nonzero(np.bincount(patients))),
            self.n if entry is None else int(np.count_nonzero(entry == 0)),
        )

    @property
    def parts(self) -> Partitions[ModelData]:
        """The data that hold the rows: in memory, just these."""
        return Whole([self])

    @property
    def in_units(self) -> ModelData:
        """The data whose parts know their clusters, as those in memory always do."""
        return self

    def parts_with(
        self, variables: Sequence[Variable], columns: Sequence[str] = ()
    ) -> Partitions[ModelData]:
        """The `parts`, for a pass that needs only these variables, and these `columns` besides."""
        return self.parts

    def centre(self) -> tuple[DesignMatrix, Array]:
        """The matrix less a middle value of each column, and those values. It needs a constant."""
        x, first = self.design_matrix(), self.design.intercept
        centres = np.zeros(x.shape[1])
        if self.formula.intercept or self.outcome.time is not None:
            centres[first:] = middle_values(x)[first:]
        return x.centred(centres), centres

    def with_terms(self, names: Sequence[str]) -> ModelData:
        return narrowed(self, names)

    def _one_each(self, order: int) -> Array:
        patients, chosen = self.sampling.patients, np.zeros(self.n, bool)
        if patients is None or self.outcome.entry is None:
            return ~chosen
        rows = np.argsort(order * self.outcome.entry, kind="stable")
        chosen[rows[np.unique(patients[rows], return_index=True)[1]]] = True
        return chosen


def narrowed(data: Any, names: Sequence[str]) -> Any:
    """The data of a smaller model on the same rows, with the same levels and knots."""
    pairs = zip(data.formula.terms, data.design.terms, strict=True)
    kept = [(nodes, term.variables) for nodes, term in pairs if term.name in names]
    has_constant = data.formula.intercept or data.outcome.time is not None
    terms = code_terms([variables for _, variables in kept], has_constant)
    formula = replace(data.formula, terms=tuple(nodes for nodes, _ in kept))
    return replace(data, formula=formula, design=replace(data.design, terms=terms))


def model_data(
    formula: Formula,
    source: Source,
    read: OutcomeReader = read_outcome,
    *,
    gaps: Mapping[str, Array] | None = None,
    categorical: bool = False,
    keep_gaps: bool = False,
) -> ModelData:
    """Learn the design, and keep the rows that have the outcome and every variable.

    As in R, means and knots come from all observed values, and levels from the complete rows.
    `gaps` marks further rows to leave out, by what they lack. With `categorical`, numbers are
    taken as groups, as survival curves need. With `keep_gaps`, rows may lack predictors.
    """
    outcome = read(outcome_of(formula), source)
    observed = _each(lambda node: observe(node, source, categorical), formula.variables, source)
    observed |= {node: observe(node, source, categorical=True) for node in formula.strata}
    observed |= {node: _observe_offset(node, source) for node in formula.offsets}

    masks = lacking({str(node): values for node, (_, values) in observed.items()})
    allowed = {name: masks.pop(name) for name in [*masks] if keep_gaps and not masks[name].all()}
    masks |= {label: mask for label, mask in (gaps or {}).items() if mask.any()}
    labels = {str(node): label for node, label in labels_of_gaps(observed, source).items()}
    missing = {labels.get(name, name): int(mask.sum()) for name, mask in masks.items()}
    if (unknown := outcome.missing).any():
        masks["~"], missing = unknown, {"the outcome": int(unknown.sum()), **missing}
    rows = complete_rows(masks)
    outcome = outcome.take(rows)
    if not len(outcome.value):
        refuse_incomplete(missing, len(source))

    described = _each(lambda node: describe(node, *observed[node], source, rows), observed, source)
    variables = {node: variable for node, (variable, _) in described.items()}
    design = design_of(formula, variables, source, len(outcome.value), categorical)
    design = replace(design, gaps=tuple(name for name in allowed if allowed[name][rows].any()))
    by_name = {variable.name: values for variable, values in described.values()}
    return ModelData(design, by_name, rows, len(source), formula, outcome, missing, source)


def _each(
    task: Callable[[Node], Answer], nodes: Collection[Node], source: Source
) -> dict[Node, Answer]:
    """On threads, unless the user's own functions, which may not bear that, could be called."""
    rows = 0 if source.functions else len(source)
    return dict(zip(nodes, share_out(task, [*nodes], rows), strict=True))


def outcome_of(formula: Formula) -> Node:
    """The outcome of a formula that can be fitted."""
    if formula.outcome is None:
        raise FormulaError(f"The formula needs an outcome, as in 'death ~ {str(formula)[:60]}'.")
    # A model that takes these has moved them to its options by now.
    if formula.frailty:
        raise FormulaError(f"frailty() is for cs.cox. Here, write cluster({formula.frailty}).")
    if formula.cluster:
        raise FormulaError(f"Take cluster({formula.cluster}) out of this formula.")
    if both := set(formula.strata) & {*formula.variables, *formula.offsets}:
        raise FormulaError(f"{both.pop()} cannot be both a predictor and in strata().")
    return formula.outcome


def refuse_incomplete(missing: Mapping[str, int], total: int) -> NoReturn:
    worst = sorted(missing, key=missing.__getitem__, reverse=True)[:5]
    counts = "".join(f" {missing[label]:,} lack {label}." for label in worst)
    raise DataError(f"None of the {total:,} rows is complete.{counts}")


def design_of(
    formula: Formula, variables: Mapping[Node, Variable], source: Source, n: int, categorical: bool
) -> Design:
    for node in formula.variables:
        refuse_identifier(variables[node].name, len(variables[node].levels), n)
        if isinstance(node, Name) and not categorical and node.name not in source.references:
            _refuse_padded(variables[node])
    # In a survival model the baseline hazard takes the intercept's place.
    survival = is_call(formula.outcome, "Surv")
    return Design(
        code_terms(
            [[variables[v] for v in term] for term in formula.terms], formula.intercept or survival
        ),
        formula.intercept and not survival,
        tuple(variables[node] for node in formula.strata),
        tuple(variables[node] for node in formula.offsets),
    )


def _observe_offset(node: Node, source: Source) -> tuple[Node, Values]:
    expression, values = observe(node, source)
    return expression, Values("number", values.numbers(), values.name)


def _refuse_padded(variable: Variable) -> None:
    """Ages written 07 and 45 look the same as codes for states."""
    name, levels = variable.name, variable.levels
    if all(map(str.isdigit, levels)) and any(len(x) > 1 and x[0] == "0" for x in levels):
        raise DataError(
            f"{name} holds {examples(levels)}, which may be codes or measurements. Write "
            f"number({name}) for a measurement. For categories, write factor({name}), or declare "
            "a level with cohort.reference()."
        )


def refuse_identifier(name: str, count: int, n: int) -> None:
    if count > MAX_LEVELS or count > max(n / 2, 30):
        raise DataError(
            f"{name} has {count:,} levels in {n:,} rows, so it looks like an identifier "
            f"or free text. Leave it out of the formula, or pool its levels to under half the "
            f"rows and at most {MAX_LEVELS:,}."
        )
