"""A column of text, held as its distinct values, so that each is looked at only once.

A column that has few repeats may keep them until `distinct`, since plain numbers never need it.
"""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.engine.blocks import Array
from covstats.errors import DataError, examples

_TIDY = bytes(range(ord("#"), ord("~") + 1))  # neither spaces nor quotation marks


@dataclass(frozen=True)
class Cells:
    name: str
    texts: pa.Array
    codes: Array  # each row's place in `texts`, or -1 where it is missing
    place: Callable[[int], str] | None = None  # where a row is in the file
    declared: Sequence[Any] = ()  # the codes that were declared missing
    stored: bool = False  # the file says that the column is text

    @classmethod
    def of(cls, name: str, column: pa.Array) -> Cells:
        """The cells of an Arrow column, without stray spaces or invisible characters."""
        column = column.dictionary_encode()
        codes = np.asarray(column.indices.fill_null(-1) if column.null_count else column.indices)
        cells = cls(name, column.dictionary.cast(pa.string()), codes)
        return cells.respelt(tidy(cells.texts))

    @functools.cached_property
    def counts(self) -> Array:
        """The number of rows that hold each text."""
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    def match(self, pattern: str) -> Array:
        return np.asarray(pc.match_substring_regex(self.texts, f"^(?:{pattern})$"))

    def among(self, texts: Any) -> Array:
        return np.asarray(pc.is_in(self.texts, pa.array(list(texts), pa.string())))

    def respelt(self, texts: pa.Array) -> Cells:
        """With a new spelling for each text. Equal ones merge, and a null makes it missing."""
        return self if texts.equals(self.texts) else self._merged(texts)

    def distinct(self) -> Cells:
        return self if self.stored else self._merged(self.texts)

    def _merged(self, texts: pa.Array) -> Cells:
        merged = texts.dictionary_encode()
        if len(merged.dictionary) == len(texts):
            return replace(self, texts=texts)
        codes = np.append(merged.indices.fill_null(-1), np.int32(-1))[self.codes]
        return replace(self, texts=merged.dictionary, codes=codes)

    def without(self, absent: Array) -> Cells:
        if not absent.any():
            return self
        places = np.where(np.append(absent, True), -1, np.cumsum(np.append(~absent, False)) - 1)
        codes = places.astype(np.int32)[self.codes]
        return replace(self, texts=self.texts.filter(~absent), codes=codes)

    def spread(self, answers: Any) -> Any:
        """One answer for each text, over the rows."""
        if self.codes.min(initial=0) == 0:
            return answers.take(self.codes)
        return pd.api.extensions.take(answers, self.codes, allow_fill=True)

    def as_missing(self, chosen: Array) -> str:
        """The option that makes these texts missing too, or the first ten of them."""
        codes = [*self.declared, *self.texts.filter(chosen)[:10].to_pylist()]
        return f"missing={{{self.name!r}: {codes!r}}}"

    def fault(self, at_fault: Array, complaint: str) -> DataError:
        first = int(np.argmax(np.append(at_fault, False)[self.codes]))
        where = f" (first in {self.place(first)})" if self.place else ""
        shown = examples(self.texts.filter(at_fault)[:6].to_pylist())
        return DataError(f"{self.name} holds {shown}{where}, {complaint}.")


def made_of(texts: pa.Array, characters: bytes) -> bool:
    """Whether they have only these characters: a quick look at all the bytes."""
    return not bytes(texts.buffers()[2] or b"").translate(None, characters)


def tidy(texts: pa.Array) -> pa.Array:
    """One spelling for texts that look the same."""
    if made_of(texts, _TIDY):
        return texts
    if not pc.any(pc.match_substring_regex(texts, r'[^ -~]|^ | $|  |^="')).as_py():
        return texts
    import ftfy  # a file that was pasted together can spell one word in two encodings

    accented = pc.invert(pc.string_is_ascii(texts))
    mended = [  # older pyarrows' own NFC parts letters from their accents
        unicodedata.normalize("NFC", ftfy.fix_encoding(text))
        for text in texts.filter(accented).to_pylist()
    ]
    texts = pc.replace_with_mask(texts, accented, pa.array(mended, pa.string()))
    texts = pc.replace_substring_regex(texts, r"[\x00\x{ad}\x{200b}\x{feff}]|\x1b\[[\d;]*m", "")
    texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")  # ="007" keeps Excel off it
    texts = pc.replace_substring_regex(texts, r"[\s\p{Z}]+", " ")
    return pc.utf8_trim_whitespace(texts)
