"""The plain data of a flow diagram, which can be built without importing matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FlowBox:
    """A box of the diagram, the patients who left on the way to it, and the boxes that follow."""

    label: str
    n: int
    events: int | None = None
    excluded: Sequence[tuple[str, int]] = ()
    kept: Sequence[tuple[str, int]] = ()  # stayed, although a condition was unknown
    then: Sequence[FlowBox] = ()
