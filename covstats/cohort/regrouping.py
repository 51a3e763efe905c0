"""Groups of rows that lie in several partitions, such as patients or clusters.

A few groups are listed, so that every partition can number them alike and send back a sum for
each. Many are brought together instead: the rows are dealt into buckets in a temporary folder.
"""

from __future__ import annotations

import functools
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.study import key_column
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank
from covstats.errors import DataError, FileError
from covstats.formula import Node, columns_in
from covstats.formula.specimen import MOST_LEVELS, merged_categories
from covstats.partitions import Partitions, load_dask

GROUP = "(group)"  # a hidden column that numbers a partition's groups; NaN where a row has none
BUCKET_ROWS = 200_000
MOST_BUCKET_ROWS = 1_500_000
_INDEX = "(index)"
_MIXED = "{} has values of several types, such as numbers and text. Give it one type."
_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}

# From the names of the columns that are wanted, to cohorts in memory that hold at least those.
Loader = Callable[[set[str]], Partitions[Any]]


def keys_of(nodes: Sequence[Node], part: Any) -> pd.MultiIndex:
    """Each row's values of some learnt expressions, which together name its group."""
    pairs = [pd.factorize(key_column(part, node)) for node in nodes]
    levels = [pd.Index(plain(values)) for _, values in pairs]
    return pd.MultiIndex(levels, [codes for codes, _ in pairs], verify_integrity=False)


def plain(column: Any) -> Any:
    """Categories as their values, since each partition may have its own."""
    values = pd.Series(column).array
    if not isinstance(values, pd.Categorical):
        return values
    return pd.api.extensions.take(values.categories.values, values.codes, allow_fill=True)


def numbered(keys: pd.MultiIndex) -> Array:
    """The groups from 0, and -1 where a value is missing."""
    codes, known = np.zeros(len(keys), np.intp), np.min(keys.codes, axis=0) >= 0
    for own, level in zip(keys.codes, keys.levels, strict=True):
        if known.any():
            codes[known] = dense_rank(codes[known] * len(level) + own[known])[0]
    return np.where(known, codes, -1)


def listed(parts: Partitions[pd.MultiIndex], most: int) -> pd.MultiIndex | None:
    """The distinct keys, unless there are more than `most`."""

    def distinct(keys: pd.MultiIndex) -> pd.DataFrame:
        return keys.unique()[: most + 1].to_frame(index=False)

    def union(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
        if len({tuple(x.kind in "iufb" for x in own.dtypes) for own in (first, second)}) > 1:
            raise DataError(_MIXED.format("A column of groups"))
        return pd.concat([first, second]).drop_duplicates()[: most + 1]

    found = parts.total(distinct, union)
    return pd.MultiIndex.from_frame(found) if len(found) <= most else None


def groups_in(nodes: Sequence[Node], part: Any) -> Array:
    """The column `GROUP`."""
    return _with_gaps(numbered(keys_of(nodes, part)))


def census(part: Any) -> tuple[int, int]:
    """Its groups, and its rows that have none."""
    groups = part.column(GROUP)
    return int(np.nan_to_num(groups.max() + 1)), int(groups.isna().sum())


def by_hash(nodes: Sequence[Node], buckets: int, part: Any) -> Array:
    """Each row's bucket, which is the same for equal keys, however they are stored."""
    keys, lots = keys_of(nodes, part), np.zeros(len(part), np.uint64)
    for codes, level in zip(keys.codes, keys.levels, strict=True):
        values = level.to_numpy(float) + 0.0 if level.dtype.kind in "iufb" else level.astype(str)
        own = pd.util.hash_array(np.asarray(values), categorize=False)
        lots = pd.util.hash_array(lots + np.append(own, np.uint64(0))[codes])
    anywhere = np.min(keys.codes, axis=0) < 0
    lots[anywhere] = np.arange(anywhere.sum())
    return (lots % np.uint64(buckets)).astype(np.intp)


class Buckets:
    """Partitions that hold whole groups. A column is dealt out once, when it is first wanted."""

    def __init__(
        self,
        load: Loader,
        nodes: Sequence[Node],
        bucket_of: Callable[[Any], Array],
        to_cohort: Callable[[pd.DataFrame], Any],
    ) -> None:
        self.source, self.nodes, self.bucket_of, self.to_cohort = load, nodes, bucket_of, to_cohort
        where = load_dask().config.get("temporary-directory", None)
        self.folder = _Folder(Path(tempfile.mkdtemp(prefix="covstats-", dir=where)))
        self.files: dict[str, str] = {}  # by column, how the names of its files start
        self.filled: list[int] = []

        def keys(part: Any) -> dict[str, Any]:
            found = keys_of(nodes, part).to_frame(index=False)
            return {_INDEX: part.index} | {str(k): found[k] for k in found}

        self._deal([_INDEX, GROUP], [], keys, _with_numbers)

    def load(self, wanted: set[str]) -> Partitions[Any]:
        if new := sorted(wanted - self.files.keys()):
            self._deal(new, new, lambda part: {name: part.unchecked(name) for name in new})
        files = {name: self.files[name] for name in (_INDEX, *sorted(wanted))}
        read = functools.partial(_read, self.folder, files)
        return Partitions(self.filled).map(read).map(self.to_cohort)

    def _deal(
        self,
        names: Sequence[str],
        reads: Sequence[str],
        columns: Callable[[Any], dict[str, Any]],
        finish: Callable[[pa.Table], pa.Table] = lambda table: table,
    ) -> None:
        """Each partition writes its rows by bucket, and then each bucket collects its own."""
        folder, bucket_of, prefix = self.folder, self.bucket_of, uuid.uuid4().hex
        parts = self.source({*reads, *columns_in(*self.nodes)}).map(lambda p: p if len(p) else None)
        dealt = parts.each(lambda part: _deal(folder, _table(columns(part)), bucket_of(part)))
        sizes = np.zeros(max((len(edges) - 1 for _, edges in dealt), default=0), int)
        for _, edges in dealt:
            sizes[: len(edges) - 1] += np.diff(edges)
        if sizes.max(initial=0) > MOST_BUCKET_ROWS:
            raise DataError(
                f"Rows with the same {' and '.join(map(str, self.nodes))} have to be brought "
                f"together, which puts {sizes.max():,} in one partition. The limit is "
                f"{MOST_BUCKET_ROWS:,}. If one value stands for unknown, declare it missing."
            )
        self.filled = np.flatnonzero(sizes).tolist()

        def collect(bucket: int) -> None:
            folder.write(f"{prefix}-{bucket}", finish(_collected(folder, dealt, bucket)))

        if dealt:
            Partitions(self.filled).total(collect)
        for name, _ in dealt:
            (folder.path / name).unlink()
        self.files |= dict.fromkeys(names, prefix)


class _Folder:
    """Only its owner can read it, and it goes with the last cohort or fit that uses it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    def write(self, name: str, table: pa.Table) -> None:
        try:
            with pa.ipc.new_file(str(self.path / name), table.schema) as file:
                file.write_table(table)
        except OSError as error:
            raise self._unusable(error) from None

    def read(self, name: str) -> pa.Table:
        """Mapped into memory, so that only the rows and columns that are used are read."""
        try:
            return pa.ipc.open_file(pa.memory_map(str(self.path / name))).read_all()
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> FileError:
        return FileError(
            f"Patients or clusters are brought together in {self.path}, which failed: {error}. "
            "Name a folder that has room and that all workers share, with "
            'dask.config.set({"temporary-directory": ...}).'
        )


def _table(columns: dict[str, Any]) -> pa.Table:
    def array(name: str) -> pa.Array:
        try:
            found = pa.array(columns[name], from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise DataError(_MIXED.format(name)) from None
        if pa.types.is_dictionary(kind := found.type):  # with room for other partitions' levels
            found = found.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
        # A column with no values has no type of its own.
        return pa.nulls(len(found)) if found.null_count == len(found) else found

    return pa.table({name: array(name) for name in columns})


def _deal(folder: _Folder, table: pa.Table, buckets: Array) -> tuple[str, Array]:
    name = uuid.uuid4().hex
    folder.write(name, table.take(np.argsort(buckets, kind="stable")).combine_chunks())
    return name, np.append(0, np.bincount(buckets).cumsum())


def _collected(folder: _Folder, dealt: Sequence[tuple[str, Array]], bucket: int) -> pa.Table:
    pieces = [
        _own_copy(folder.read(name), edges[bucket], edges[bucket + 1])
        for name, edges in dealt
        if bucket + 1 < len(edges)
    ]
    try:
        whole = pa.concat_tables(pieces, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(f"{_MIXED.format('A column')} {error}") from None
    return pa.table([_joined(column) for column in whole.columns], whole.column_names)


def _joined(column: pa.ChunkedArray) -> pa.Array:
    """Arrow lists levels as it meets them, which would change a factor's reference."""
    whole = column.combine_chunks()
    if not pa.types.is_dictionary(whole.type) or len(whole.dictionary) > MOST_LEVELS:
        return whole
    each = [chunk.dictionary for chunk in column.chunks]
    if whole.dictionary.equals(each[0]):
        return whole
    levels = pa.array(merged_categories(own.to_pylist() for own in each), whole.type.value_type)
    codes = pc.index_in(whole.dictionary, levels).take(whole.indices)
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=whole.type.ordered)


def _own_copy(table: pa.Table, start: int, stop: int) -> pa.Table:
    """A slice would keep each partition's file mapped until the last was read."""
    return table.take(np.arange(start, stop))


def _with_numbers(table: pa.Table) -> pa.Table:
    keys = pd.MultiIndex.from_frame(_to_pandas(table.drop_columns(_INDEX)))
    return pa.table({_INDEX: table[_INDEX], GROUP: _with_gaps(numbered(keys))})


def _with_gaps(codes: Array) -> Array:
    return np.where(codes < 0, np.nan, codes)


def _read(folder: _Folder, files: dict[str, str], bucket: int) -> pd.DataFrame:
    tables = {prefix: folder.read(f"{prefix}-{bucket}") for prefix in set(files.values())}
    table = pa.table({name: tables[prefix][name] for name, prefix in files.items()})
    return _to_pandas(table).set_index(_INDEX).rename_axis(None)


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    def column(values: pa.ChunkedArray) -> Any:
        if pa.types.is_null(values.type):
            return np.full(len(values), np.nan)
        if pa.types.is_floating(values.type) or (
            pa.types.is_integer(values.type) and not values.null_count
        ):
            return values.to_numpy()
        return values.to_pandas(types_mapper=_NULLABLE.get if values.null_count else None)

    return pd.DataFrame({name: column(table[name]) for name in table.column_names}, copy=False)
