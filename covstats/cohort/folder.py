"""A folder of Parquet files as a partitioned cohort, read a few row groups at a time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from covstats import atomic
from covstats.cohort.cohort import Cohort, PartitionedCohort
from covstats.cohort.files.kinds import identifiers, interpret_alone, is_text_type
from covstats.cohort.files.options import Options
from covstats.cohort.files.typed import NOT_TEXT, as_written, is_bytes, named_index
from covstats.cohort.lazy import LazyRows
from covstats.cohort.recoding import missing_codes
from covstats.errors import FileError, OptionError, examples
from covstats.formula.specimen import merged_levels
from covstats.formula.values import level_name
from covstats.partitions import Partitions, load_dask
from covstats.result import Method

PARTITION_ROWS = 200_000  # smaller row groups of a file are read together
MOST_TEXTS = 100_000

_IDENTIFIERS = "too many different texts to judge together"
_SUFFIXES = (".parquet", ".parq", ".pq")
_FOR_ONE_FILE = ("sheet", "header", "skip", "pad", "separator", "encoding")


@dataclass(frozen=True, eq=False)
class Piece:
    """Some row groups of one file, whose rows are numbered from `start`."""

    fragment: Any
    groups: list[int]
    start: int
    rows: int
    index: Mapping[str, range]  # columns that the file holds only as a range

    def read(self, schema: pa.Schema, names: list[str]) -> pa.Table:
        try:
            groups = self.fragment.subset(row_group_ids=self.groups)
            table = groups.to_table(schema, names, batch_size=self.rows, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise FileError(f"Cannot read {Path(self.fragment.path).name}: {error}") from None
        for name in self.index.keys() & names:
            table = table.set_column(names.index(name), name, [np.asarray(self.index[name])])
        return table


def read_folder(folder: Path, options: Options, name: str) -> Cohort:
    load_dask()
    if given := [option for option in _FOR_ONE_FILE if getattr(options, option)]:
        raise OptionError(f"{given[0]} does not apply to a folder of Parquet files.")
    schema, pieces, keys = _survey(folder)
    names = [n for n in schema.names if not n.startswith(("__index_level", "__null_dask"))]
    options = options.for_columns(names)
    meanings, faults = _meanings(schema, pieces, names, keys, options)

    def load(wanted: set[str]) -> Partitions[Cohort]:
        own = {n: meanings.get(n) for n in names if n in wanted}
        return Partitions(pieces).map(functools.partial(_cohort, schema, own, options))

    rows = sum(piece.rows for piece in pieces)
    lazy = LazyRows(load, tuple(names), lambda: rows, folder.resolve())
    cohort = PartitionedCohort(lazy, id=options.id, name=name)
    source = Method("source", f"The data were read from the Parquet files in {folder.name}.")
    codes = missing_codes(names, options)
    return cohort.evolve(faults=faults).noting(source, *(x.method for x in codes)).having(*codes)


def _survey(folder: Path) -> tuple[pa.Schema, list[Piece], list[str]]:
    """The columns, the pieces, and the columns that subfolders give, from the footers alone."""
    natural = load_dask().utils.natural_sort_key  # part.2 comes before part.10
    files = [
        str(file.absolute())
        for file in sorted(folder.rglob("*"), key=lambda file: natural(str(file)))
        if file.suffix.lower() in _SUFFIXES and file.is_file()
        if not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    for file in files:
        atomic.protect(Path(file))
    if not files:
        raise FileError(
            f"{str(folder)!r} is a folder with no Parquet files. Name a file in it, or several "
            f"by a pattern such as {str(folder / '*.csv')!r}."
        )
    try:
        open_all = functools.partial(ds.dataset, files, partition_base_dir=str(folder.absolute()))
        # Arrow would take state=01 for the number 1, so subfolders' values are read as text.
        own, guessed = ds.dataset(files[0]).schema, open_all(partitioning="hive").schema
        keys = [name for name in guessed.names if name not in own.names]
        as_text = pa.schema(dict.fromkeys(keys, pa.string()))
        whole = open_all(partitioning=ds.partitioning(as_text, flavor="hive"))
        fragments = list(whole.get_fragments())
        schemas = [fragment.physical_schema for fragment in fragments]
        pieces = list(_pieces(fragments))
        index = pa.schema({name: pa.int64() for piece in pieces for name in piece.index})
        schema = pa.unify_schemas([index, whole.schema, *schemas], promote_options="permissive")
    except (OSError, pa.ArrowException) as error:
        raise FileError(f"Cannot read the files in {folder.name}: {error}") from None
    for fragment, its in zip(fragments, schemas, strict=True):
        if odd := sorted(set(its.names) ^ set(schemas[0].names)):
            first, other = (Path(f.path).name for f in (fragments[0], fragment))
            raise FileError(f"Only one of {first} and {other} has the columns {examples(odd)}.")
    if not any(piece.rows for piece in pieces):
        raise FileError(f"The files in {folder.name} have no rows of data.")
    return schema.remove_metadata(), pieces, keys


def _pieces(fragments: list[Any]) -> Iterator[Piece]:
    start = 0
    for fragment in fragments:
        groups, rows, last = list[int](), 0, fragment.num_row_groups - 1
        index = named_index(fragment.physical_schema, fragment.metadata.num_rows)
        for group in fragment.row_groups:
            groups, rows = [*groups, group.id], rows + group.num_rows
            if rows and (rows >= PARTITION_ROWS or group.id == last):
                yield Piece(fragment, groups, start, rows, {k: v[:rows] for k, v in index.items()})
                index = {k: v[rows:] for k, v in index.items()}
                groups, rows, start = [], 0, start + rows


def _meanings(
    schema: pa.Schema,
    pieces: list[Piece],
    names: list[str],
    keys: Collection[str],
    options: Options,
) -> tuple[dict[str, Any], dict[str, str]]:
    """What each text stands for, judged once from a column's distinct texts in all files."""
    kinds = {name: schema.field(name).type for name in names}
    texts = [n for n, k in kinds.items() if is_text_type(k) or is_bytes(k) or n in options.text]
    if not texts:
        return {}, {}

    def distinct(piece: Piece) -> dict[str, list[str]]:
        table, found = piece.read(schema, texts), {}
        for name in texts:
            with contextlib.suppress(pa.ArrowInvalid):  # bytes that are not text
                found[name] = _encoded(table[name])[0]
        return found

    def union(first: Mapping[str, list[str]], second: Mapping[str, list[str]]) -> dict[str, Any]:
        return {name: joined(own, second[name]) for name, own in first.items() if name in second}

    def joined(first: list[str], second: list[str]) -> list[str]:
        both = list(dict.fromkeys(first + second))
        return both[: MOST_TEXTS + 1] if len(both) > MOST_TEXTS else merged_levels(first, second)

    meanings, faults = dict[str, Any](), {name: NOT_TEXT.format(name) for name in texts}
    for name, levels in Partitions(pieces).total(distinct, union).items():
        if len(levels) > MOST_TEXTS:
            meanings[name], faults[name] = _IDENTIFIERS, ""
            continue
        declared = pa.types.is_dictionary(schema.field(name).type)
        column = pd.Categorical(levels, levels) if declared else pa.array(levels, pa.string())
        if declared and schema.field(name).type.ordered:
            column = column.as_ordered()
        values, faults[name] = interpret_alone(name, column, name not in keys, options)
        meanings[name] = pd.Index(levels), values
    return meanings, {name: fault for name, fault in faults.items() if fault}


def _encoded(column: pa.ChunkedArray) -> tuple[list[str], Any]:
    """The distinct texts, to one past the limit, and each row's place there; -1 if missing."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.large_string()).dictionary_encode()
    whole = column.unify_dictionaries().combine_chunks()
    texts = whole.dictionary[: MOST_TEXTS + 1].to_pylist()
    texts = texts if is_text_type(whole.dictionary.type) else list(map(level_name, texts))
    return texts, np.asarray(pc.fill_null(whole.indices.cast(pa.int32()), -1))


def _cohort(
    schema: pa.Schema, meanings: Mapping[str, Any], options: Options, piece: Piece
) -> Cohort:
    table, columns = piece.read(schema, list(meanings)), {}
    for name, meaning in meanings.items():
        if meaning is None:
            chunks = table[name]
            column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
            column = column if is_bytes(column.type) else as_written(column)
            columns[name] = interpret_alone(name, column, True, options)[0]
            continue
        if meaning == _IDENTIFIERS:
            columns[name] = identifiers(name, table[name].combine_chunks(), options)
            continue
        (known, values), (texts, codes) = meaning, _encoded(table[name])
        places = np.append(known.get_indexer(texts), -1)[codes]
        values = pd.array(values) if values.dtype == bool and places.min() < 0 else values
        columns[name] = pd.api.extensions.take(values, places, allow_fill=True)
    index = pd.RangeIndex(piece.start, piece.start + piece.rows)
    return Cohort(pd.DataFrame(columns, index, copy=False))
