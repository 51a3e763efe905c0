"""`stack`: several cohorts, one above the other."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort.cohort import Cohort, as_cohort
from covstats.cohort.columns import shared_steps
from covstats.cohort.study import StudyDesign
from covstats.errors import DataError, OptionError, examples
from covstats.formula.values import Values, alphabetical, from_pandas
from covstats.prose import listing, the_set
from covstats.result import Exclusion, Method

_KINDS = {"number": "numbers", "logical": "yes/no", "date": "dates", "text": "categories"}


def stack(
    cohorts: Mapping[str, Any] | None = None,
    /,
    *,
    column: str = "cohort",
    shared_ids: bool | None = None,
    **named: Any,
) -> Cohort:
    """One cohort from several. Columns are matched by name.

    Args:
        cohorts, named: the cohorts, in a dictionary by name or as keywords.
        column: the new column, which holds those names.
        shared_ids: whether an id that occurs in two files is the same patient in both.

    >>> cs.stack(Training=train, Test=test)
    """
    if not isinstance(cohorts, Mapping | None) or not (cohorts or named):
        raise OptionError("Name the cohorts, as in cs.stack(Wuhan=first, Milan=second).")
    parts = {str(name): as_cohort(data) for name, data in {**(cohorts or {}), **named}.items()}
    names = list(dict.fromkeys(name for part in parts.values() for name in part.columns))
    if column in names:
        raise DataError(f"There is already a column {column!r}. Choose another with column=.")
    ids = {part.id for part in parts.values()} - {None}
    if len(ids) > 1:
        raise DataError(f"The ids are named {examples(ids)}. Give them one name with rename().")
    origin = np.repeat(np.arange(len(parts)), [len(part) for part in parts.values()])
    columns, faults = {column: pd.Categorical.from_codes(origin, pd.Index(parts))}, {}
    for name in names:
        columns[name], fault = _stacked(name, parts)
        if fault:
            faults[name] = fault
    facts: dict[str, Any] = {
        kind: {k: v for part in reversed(parts.values()) for k, v in getattr(part, kind).items()}
        for kind in ("labels", "references", "functions", "faults", "known_at")
    }
    facts["faults"] = faults | facts["faults"]
    facts["labels"] |= {"cohort": "Cohort"} if column == "cohort" else {}
    history = dict.fromkeys(fact for part in parts.values() for fact in part.facts)
    stacked = Cohort(pd.DataFrame(columns)).evolve(
        study=replace(_shared_scheme(list(parts.values())), id=next(iter(ids), None)),
        history=(*history, combining(parts)),
        **facts,
        **_flow(parts),
    )
    stacked = stacked.having(*shared_steps(list(parts.values())))
    files = pd.factorize(np.array([id(part.origin) for part in parts.values()]))[0]
    return stacked if shared_ids else with_own_ids(stacked, column, files[origin], shared_ids)


def _shared_scheme(parts: Sequence[Cohort]) -> StudyDesign:
    """Domains of one whole sample keep its design. Different ones have none in common."""
    studies = [part.study for part in parts]
    wholes = [study.scheme.whole for study in studies if study.scheme]
    if not wholes:
        return StudyDesign()
    first = studies[0]
    if (
        first.scheme is None
        or len(wholes) < len(parts)
        or any(study.sampling != first.sampling for study in studies)
        or any(w.scales is not wholes[0].scales or w.models is not wholes[0].models for w in wholes)
    ):
        raise DataError(
            "These cohorts do not share one survey or one set of estimated weights, so together "
            "they would have no design. Stack the files first, and then call survey(), with "
            "strata that differ between the files."
        )
    whole = replace(wholes[0], places=np.concatenate([own.places for own in wholes]))
    return replace(first, scheme=replace(first.scheme, whole=whole))


def combining(names: Iterable[str]) -> Method:
    return Method("setting", f"We combined {listing(map(the_set, names))}.")


def _stacked(name: str, parts: Mapping[str, Cohort]) -> tuple[Any, str]:
    """A column through all the parts, and its fault if they hold different kinds of value."""
    present = {key: part.unchecked(name) for key, part in parts.items() if name in part.columns}
    dtypes = {column.dtype for column in present.values()}
    if len(present) == len(parts) and len(dtypes) == 1 and dtypes.pop().kind != "O":
        return pd.concat(present.values()).array, ""
    values = {key: from_pandas(column, name) for key, column in present.items()}
    values = {key: v for key, v in values.items() if not v.missing.all()}
    kinds = {v.kind for v in values.values()} or {"number"}
    flags = [v for v in values.values() if v.kind == "number"]
    if kinds == {"logical", "number"} and all(
        np.isin(v.data[~v.missing], (0, 1)).all() for v in flags
    ):
        kinds = {"logical"}
    fault = ""
    if len(kinds) > 1 or len({v.zone is None for v in values.values()}) > 1:
        held = ", ".join(
            f"{_KINDS[v.kind]}{' with a time zone' if v.zone else ''} in {key}"
            for key, v in values.items()
        )
        fault = f"{name} holds {held}. Make them alike with recode() or derive() before stacking."
    whole = Values("text" if fault else kinds.pop(), np.empty(0))
    if whole.kind == "text":
        texts = [v.as_text() for v in values.values()]
        levels = _merged([text.levels for text in texts])
        values = {key: text.recoded(levels) for key, text in zip(values, texts, strict=True)}
        whole = replace(whole, levels=tuple(levels))
        fault = fault or _case_fault(name, texts)
    absent = -1 if whole.kind == "text" else np.nan
    data = [values[k].data if k in values else np.full(len(p), absent) for k, p in parts.items()]
    if values and all(present[key].dtype.kind == "m" for key in values):
        return pd.to_timedelta(np.concatenate(data), "D").round("ms").array, ""
    zone = next((v.zone for v in values.values()), None)
    return replace(whole, data=np.concatenate(data), zone=zone).to_pandas(), fault


def _merged(orders: Sequence[Sequence[str]]) -> list[str]:
    levels = list(dict.fromkeys(itertools.chain(*orders)))
    return alphabetical(levels) if all(list(o) == alphabetical(o) for o in orders) else levels


def _case_fault(name: str, texts: Sequence[Values]) -> str:
    for first, second in itertools.combinations([set(text.levels) for text in texts], 2):
        spellings = {level.casefold(): level for level in first - second}
        for level in sorted(second - first):
            if other := spellings.get(level.casefold()):
                return f"{name} has {other!r} in one cohort and {level!r} in another. recode() one."
    return ""


def _flow(parts: Mapping[str, Cohort]) -> dict[str, Any]:
    """Parts of one file, such as the two sides of a split, count its rows once."""
    files: dict[int, dict[str, Cohort]] = {}
    for name, part in parts.items():
        files.setdefault(id(part.origin), {})[name] = part
    loaded, steps = 0, []
    for members in files.values():
        first, *_ = members.values()
        paths = zip(*(part.exclusions for part in members.values()), strict=False)
        common = [step[0] for step in itertools.takewhile(lambda s: len(set(s)) == 1, paths)]
        rest = replace(first.sample(), exclusions=tuple(common)).n - sum(map(len, members.values()))
        own = [*common, Exclusion("In none of the combined cohorts", rest)] if rest > 0 else common
        prefix = f"{' and '.join(members)}: " if len(files) > 1 else ""
        steps += [replace(s, reason=prefix + s.reason, patients=None) if prefix else s for s in own]
        loaded += first.loaded + max(-rest, 0)  # parts that overlap repeat some rows
    return {"loaded": loaded, "exclusions": tuple(steps)}


def with_own_ids(stacked: Cohort, column: str, files: Any, shared_ids: bool | None) -> Cohort:
    if stacked.id is None:
        return stacked
    ids = stacked.unchecked(stacked.id)
    if shared_ids is False:
        text = pd.Series(from_pandas(ids, stacked.id).as_text().to_pandas())
        own = stacked.column(column).astype(object) + ":" + text.astype(object)
        return stacked.with_columns({stacked.id: pd.Categorical(own)})
    seen = pd.DataFrame({"id": ids, "file": files}).dropna().drop_duplicates()["id"]
    if not seen.duplicated().any():
        return stacked
    fault = (
        f"{stacked.id} is {examples(seen[seen.duplicated()])} in more than one {column}. Use "
        "shared_ids=True if these are the same patients, or shared_ids=False if they are not."
    )
    return stacked.evolve(faults={**stacked.faults, stacked.id: fault})
