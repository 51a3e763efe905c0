"""Categories from text: yes and no however they are spelt, and one level for each word."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.files.text_column import Cells
from covstats.formula.values import YES_NO, alphabetical

_SORTED_IN_PYTHON = 10_000


def yes_no(cells: Cells) -> Any:
    """The rows as booleans, or None if the column holds anything else."""
    if not 0 < len(cells.texts) <= 30:
        return None
    words = [_plain(text).lower() for text in cells.texts.to_pylist()]
    meanings = {"t": 1.0, "f": 0.0} if set(words) == {"t", "f"} else YES_NO
    if not set(words) <= meanings.keys() or set(words) <= {"0", "1"}:
        return None
    answers = pd.array([bool(meanings[word]) for word in words], "boolean")
    rows = cells.spread(answers)
    return rows if rows.isna().any() else rows.to_numpy(bool)


def categories(cells: Cells) -> pd.Categorical:
    """The texts as they are, in R's order."""
    if len(cells.texts) <= _SORTED_IN_PYTHON:
        ordered = pa.array(alphabetical(cells.texts.to_pylist()), pa.string())
        order = np.asarray(pc.index_in(ordered, cells.texts))
    else:  # ids and free text
        order = np.asarray(pc.sort_indices(pc.utf8_lower(cells.texts)))
    places = np.full(len(order) + 1, -1, np.int32)
    places[order] = np.arange(len(order))
    texts, codes = cells.texts.take(order), places[cells.codes]
    return pd.Categorical.from_codes(codes, pd.Index(texts.to_pandas()), validate=False)


def one_spelling(cells: Cells) -> Cells:
    """Male, male and MALE under whichever is commonest. Genotypes Aa and AA are refused."""
    plain = pc.utf8_rtrim(pc.utf8_normalize(cells.texts, "NFKC"), ".")
    words = np.asarray(pc.utf8_lower(plain).dictionary_encode().indices)
    varied = np.flatnonzero(np.bincount(words)[words] > 1)
    if not len(varied):
        return cells
    groups: dict[int, list[int]] = {}
    shouted = np.asarray(pc.utf8_is_upper(cells.texts))
    for place in varied[np.lexsort((shouted[varied], -cells.counts[varied]))]:
        groups.setdefault(words[place], []).append(place)
    texts = cells.texts.to_pylist()
    answers = {YES_NO.get(text.lower()) for text in texts[:30]} >= {0, 1}  # Y, y, N and U
    for places in groups.values():
        spellings = {_plain(texts[place]) for place in places}
        word = min(spellings).lower()
        usual = spellings <= {word, word.upper(), word.title(), word.capitalize()}
        if not (usual and (re.search(r"[^\W\d]{3}", word) or (answers and word in YES_NO))):
            raise cells.fault(
                np.isin(np.arange(len(texts)), places),
                "which differ only in letter case or form, and may or may not mean the same. Read "
                f"with text=[{cells.name!r}] to keep them apart, or recode() them to one spelling",
            )
        for place in places:
            texts[place] = texts[places[0]]
    return cells.respelt(pa.array(texts, pa.string()))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).rstrip(".")
