"""Keeping patients' identifiers out of the expressions that reports and model files show."""

from __future__ import annotations

from dataclasses import replace

from covstats.formula import Columns, Source
from covstats.formula.syntax import Call, Constant, Node, columns_in, is_call


def without_ids(expression: str, cohort: Source) -> str:
    """An expression as a report may show it: `patient == "P07"` loses the identifier."""

    def masked(node: Node) -> Node:
        if not isinstance(node, Call):
            return node
        if is_call(node, "==", "!=", "%in%", "not in") and cohort.id in columns_in(node):
            sides = (side if columns_in(side) else Constant("not shown") for side in node.args)
            return replace(node, args=tuple(map(masked, sides)))
        keywords = tuple((key, masked(value)) for key, value in node.keywords)
        return replace(node, args=tuple(map(masked, node.args)), keywords=keywords)

    if cohort.id is None:
        return expression
    written = Columns(cohort.columns).parse(expression)
    shown = masked(written)
    # Compared as text, because NA does not equal itself.
    return expression if str(shown) == str(written) else str(shown)
