"""Numbers from text, with a decimal point or comma, refusing any that could be misread."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.files.text_column import Cells, made_of
from covstats.engine.blocks import Array

_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"[-+−]?(?:(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+(?:[{mark}]\d*)?"
    rf"|\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    for mark, other in _OTHER_MARK.items()
}
_ANY = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
_BOUND = r"(?:[<>≤≥~]=? ?)"
_UNIT = r"(?: ?[%°$€£]\S*| \pL[^ ]*|[mµkdn]?[gLlm](?:/\S+)?)"
_THOUSANDS_OR_DECIMALS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_R_WHOLE = re.compile(r"[1-9](?:\.\d{1,4})?e\+(?:0[5-9]|1[0-4])")
_MOST_CODES = 20
_GLANCE = 1000  # distinct values are enough to show a column's decimal mark


def usual_mark(columns: Iterable[Cells], separator: str) -> str | None:
    """The decimal mark that the file's columns show, or None where it is open."""
    shown = {".": 0, ",": 0}
    for cells in columns:
        some = Cells(cells.name, cells.texts[: 20 * _GLANCE].unique()[:_GLANCE], cells.codes)
        if some.match(r"[-+−\d '’]*[.,]\d.*").any():
            point, comma = some.match(_NUMBER["."]), some.match(_NUMBER[","])
            if 2 * (point | comma).sum() >= len(point):
                shown["."] += bool((point & ~comma).any())
                shown[","] += bool((comma & ~point).any())
    if shown[","] and shown[","] >= shown["."] + (separator == ","):
        return ","
    return "." if shown["."] or separator != ";" else None


def simple_numbers(cells: Cells, mark: str | None) -> Array | None:
    """The number for each text, if all are written in the usual way. Most columns are."""
    texts = cells.texts
    if not made_of(texts, b"0123456789.-+e"):
        return None
    for kind in (pa.int64(), pa.float64()) if mark == "." else (pa.int64(),):
        with contextlib.suppress(pa.ArrowInvalid):
            texts[:_GLANCE].cast(kind)  # fails sooner
            numbers = np.asarray(texts.cast(kind))
            large = texts.filter((numbers >= 1e15) | (numbers <= -1e15))
            long = pc.any(pc.match_substring_regex(large, r"^[-+]?\d{16}")).as_py()
            return None if long or _any_padded(texts) else numbers  # those would lose digits
    return None


def _any_padded(texts: pa.Array) -> bool:
    """Whether any starts, after its sign, with a zero and another digit."""
    edges = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    written, starts = np.frombuffer(texts.buffers()[2], np.uint8), edges[:-1]
    firsts = written.take(starts)
    starts = starts + ((firsts == ord("-")) | (firsts == ord("+")))
    first, second = (written.take(starts + k, mode="clip") for k in (0, 1))
    is_digit = (second >= ord("0")) & (second <= ord("9")) & (starts + 1 < edges[1:])
    return bool(((first == ord("0")) & is_digit).any())


def parse_numbers(cells: Cells, decimal: str | None, usual: str | None) -> Array | None:
    """The number for each text, or None if the column is not one of numbers."""
    plain = cells.match(_ANY)
    padded = plain & cells.match(r"0\d.*|\+?\d{16,}")  # these would lose digits
    if padded.any() and _are_codes(cells, plain):
        return None
    name = repr(cells.name)
    if not plain.all():
        if not _meant_as_numbers(cells, plain):
            return None
        raise cells.fault(
            ~plain,
            f"among what seem to be numbers. Read with {cells.as_missing(~plain)} to treat such "
            f"values as missing, numbers=[{name}] to take the number in each cell ('<0.5' as "
            f"0.5, words as missing), text=[{name}] for categories, or skip= to leave out a row "
            "that is not a patient's; or recode() them",
        )
    if padded.any():
        raise cells.fault(
            padded, f"which may be codes. Read with text=[{name}], or with numbers=[{name}]"
        )
    return _convert(cells, decimal, usual)


def extract_numbers(cells: Cells, decimal: str | None, usual: str | None) -> Array:
    """The number in each row, whatever surrounds it; missing if it holds none, or a range."""
    pattern = rf"^[^\d.,]*?(?:\. )?(?P<number>{_ANY})(?:{_UNIT}|\D*)$"
    texts = pc.replace_substring_regex(pc.utf8_normalize(cells.texts, "NFKC"), r"^\D*$", "")
    found = cells.respelt(pc.struct_field(pc.extract_regex(texts, pattern), "number"))
    return found.spread(_convert(found, decimal, usual))


def refuse_measurements(cells: Cells) -> None:
    """Ages that a file stores as text must not pass for a factor with a level for each year."""
    measured = cells.match(rf"{_BOUND}?-?\d{{1,4}}(?:[.,]\d+)?")
    if measured.sum() > max(_MOST_CODES, len(measured) / 2) and not cells.match(r"0\d.*").any():
        raise cells.fault(
            measured,
            f"as text. Read with numbers=[{cells.name!r}] if they are measurements, or with "
            f"text=[{cells.name!r}] if they are codes",
        )


def in_full(key: str) -> str:
    """R writes the id 100000 as 1e+05. Six digits or a capital E are a spreadsheet's rounding."""
    return f"{float(key):.0f}" if _R_WHOLE.fullmatch(key) and float(key) % 1 == 0 else key


def _are_codes(cells: Cells, plain: Array) -> bool:
    """Codes are whole, and padded to a width. One 045 among ages is a slip."""
    lengths = np.asarray(pc.utf8_length(cells.texts))
    padded = lengths[plain & cells.match(r"0\d.*")]
    whole = not (plain & cells.match(r".*[.,].*")).any()
    return whole and not (len(padded) and lengths[plain].min() < padded.min())


def _meant_as_numbers(cells: Cells, plain: Array) -> bool:
    """Whether to refuse a column that is partly numbers, rather than take it for categories."""
    rows, distinct = cells.counts.sum(), len(plain)
    if not plain.any() and not cells.match(r"\W*\d.*").any():
        return False
    if cells.match(r"\d+ ?(?:[-–]|to) ?\d+").any() and plain.sum() <= 3:
        return 2 * plain.sum() > distinct + 1  # bands: "0", "1-2", ">2"
    measured = cells.match(f"{_BOUND}?[$€£]?{_ANY}{_UNIT}?")
    if 2 * cells.counts[measured].sum() > rows and measured.sum() > np.clip(rows / 2, 2, 5):
        return True  # too varied for groups such as "10 mg" and "20 mg"
    most = 2 * measured.sum() >= distinct or (
        plain.sum() > 1 and 2 * cells.counts[plain].sum() > rows
    )
    return bool(plain.any() and most) or plain.sum() > max(5, distinct / 4)


def _convert(cells: Cells, decimal: str | None, usual: str | None) -> Array:
    fits = {mark: cells.match(pattern) for mark, pattern in _NUMBER.items()}
    marks = [mark for mark in fits if fits[mark].all()]
    if not marks:
        rarer = min((~fit for fit in fits.values()), key=np.sum)
        raise cells.fault(
            rarer, "whose decimal mark differs from the other values'. Correct or recode() them"
        )
    mark = decimal if decimal in marks else usual if usual in marks else marks[0]
    unsure = cells.match(_THOUSANDS_OR_DECIMALS)
    if marks == [","] and usual == "." and decimal != ",":
        raise cells.fault(
            ~fits["."],
            "although other columns have decimal points. Read with decimal=',' if these are "
            f"numbers, or with text=[{cells.name!r}] if they are lists",
        )
    if decimal != mark and unsure.any():
        # Taking a mark for thousands needs proof, from a value such as 1,234.5.
        grouped = cells.match(rf".*[{_OTHER_MARK[mark]}].*")
        unproven = (grouped & unsure).any() and not (grouped & ~unsure).any()
        if unproven or (len(marks) == 2 and usual is None):
            raise cells.fault(
                unsure & grouped if unproven else unsure,
                "where the mark could set off thousands or decimals. Say which is the decimal "
                "mark, by reading with decimal='.' or decimal=','",
            )
    texts = pc.replace_substring_regex(cells.texts, rf"[{_OTHER_MARK[mark]} '’]|^\+", "")
    texts = pc.replace_substring(pc.replace_substring(texts, mark, "."), "−", "-")
    return np.asarray(texts.cast(pa.float64()))
