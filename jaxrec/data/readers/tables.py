"""Reads one file or many, in any format, into one `Table`."""

import collections
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data.columns import TEXT, match_cells, tidy_column, to_mask
from jaxrec.data.files import read_bytes, read_text, split_name
from jaxrec.data.readers import workbook
from jaxrec.data.readers.delimited import read_delimited
from jaxrec.data.readers.records import read_records
from jaxrec.data.schema import HeaderError, Schema, normalize_header
from jaxrec.data.table import RawTable, Table
from jaxrec.errors import InputError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARTITION = re.compile(r"(\w+)=(.*)")


def read_table(files: Path | Sequence[Path], schema: Schema) -> Table:
    """Several `files` must have the same columns, in any order."""
    paths = [files] if isinstance(files, Path) else files
    parts = [part for path in paths for part in _read_parts(path, schema, len(paths) > 1)]
    return Table.from_raw(parts[0] if len(parts) == 1 else _concatenate(parts), schema)


def _read_parts(path: Path, schema: Schema, among_others: bool) -> Iterator[RawTable]:
    suffix = split_name(path)[1]
    if suffix in (".zip", ".tar", ".tgz", ".7z"):
        raise InputError(f"{path} is an archive: unpack it, and give the file or the directory")
    if schema.options.column_names and suffix in (".parquet", *JSON_SUFFIXES):
        raise InputError(f"{path} names its own columns: use --columns, not --column_names")
    if suffix in workbook.SUFFIXES:
        yield from workbook.read_workbook(path, schema)
    elif suffix == ".parquet":
        yield _add_partitions(_read_parquet(path), path)
    else:
        raw = (read_records if suffix in JSON_SUFFIXES else read_delimited)(path, schema)
        yield _add_partitions(raw, path) if among_others else raw


def _read_parquet(path: Path) -> RawTable:
    from pyarrow import parquet  # Slow to import, and only this format needs it.

    try:
        cells = parquet.read_table(pa.BufferReader(read_bytes(path)))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from error
    return RawTable(str(path), cells, np.arange(1, len(cells) + 1))


def _add_partitions(raw: RawTable, path: Path) -> RawTable:
    """Spark and pandas keep a partition's column in its directory's name, as date=2024-01-31."""
    cells = raw.cells
    for directory in path.parents:
        if not (match := PARTITION.fullmatch(directory.name)):
            break
        if match[1] not in cells.column_names:
            value = urllib.parse.unquote(match[2]).replace("__HIVE_DEFAULT_PARTITION__", "")
            cells = cells.append_column(match[1], pa.repeat(pa.scalar(value, TEXT), len(cells)))
    return RawTable(raw.source, cells, raw.rows, raw.set_aside)


def _concatenate(parts: Sequence[RawTable]) -> RawTable:
    first = parts[0]
    tables = [_align_columns(part, first) for part in parts]
    _refuse_copies(parts, tables)
    columns = []
    for chunks in zip(*(table.columns for table in tables), strict=True):
        if len({chunk.type for chunk in chunks}) > 1:
            chunks = tuple(_unify_types([tidy_column(chunk) for chunk in chunks], first.source))
        columns.append(pa.chunked_array(chunks))
    offsets = np.cumsum([0, *(int(part.rows.max(initial=0)) for part in parts[:-1])]).tolist()
    return RawTable(
        f"{first.source} and {len(parts) - 1:,} more",
        pa.table(columns, first.cells.column_names),
        np.concatenate([part.rows + offset for part, offset in zip(parts, offsets, strict=True)]),
        sum((collections.Counter(part.set_aside) for part in parts), collections.Counter()),
        [(offset, part.source) for part, offset in zip(parts, offsets, strict=True)],
    )


def _align_columns(part: RawTable, first: RawTable) -> pa.Table:
    expected, found = ([*map(normalize_header, one.cells.column_names)] for one in (first, part))
    if sorted(found) != sorted(expected):
        raise HeaderError(
            f"{part.source} and {first.source} are not parts of one table, as their columns "
            f"differ in {sorted(set(found) ^ set(expected)) or 'number'}"[:1000]
        )
    ranks = np.argsort(np.argsort(expected, kind="stable"))
    return part.cells.select(np.argsort(found, kind="stable")[ranks].tolist())


def _refuse_copies(parts: Sequence[RawTable], tables: Sequence[pa.Table]) -> None:
    """A copy of a file would double its events."""
    seen: dict[str, list[tuple[str, pa.Table]]] = collections.defaultdict(list)
    for part, table in zip(parts, tables, strict=True):
        similar = seen[f"{len(table)} {[column[:1].to_pylist() for column in table.columns]}"]
        for source, other in similar if len(table) else ():
            if table.columns == other.columns:
                raise InputError(f"{part.source} has the same rows as {source}: keep one")
        similar.append((part.source, table))


def _unify_types(chunks: Sequence[pa.Array], source: str) -> list[pa.Array]:
    """Files may hold one column as integers, floats, text or nothing at all."""
    kinds = {chunk.type for chunk in chunks if chunk.null_count < len(chunk)}
    kind = kinds.pop() if len(kinds) == 1 else TEXT
    try:
        return [
            chunk.cast(kind) if chunk.null_count < len(chunk) else pa.nulls(len(chunk), kind)
            for chunk in chunks
        ]
    except pa.ArrowException as error:
        raise InputError(f"{source} and the files beside it differ in types: {error}") from error


def read_columns(path: Path, schema: Schema, names: Sequence[str]) -> Table:
    """A published table with no header, of whole numbers and, between them, names."""
    lines = pa.array(read_text(path, schema.options.encoding).split("\n"), TEXT)
    lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, '[,;"]', " "))
    filled = to_mask(pc.not_equal(lines, ""))
    shape = r"^\d+\s+" + r"(\d+|\pL\S*)\s+" * (len(names) - 2) + r"\d+$"
    if (bad := filled & ~match_cells(lines, shape)).any():
        raise InputError(
            f"{path}, line {bad.argmax() + 1}: expected {len(names)} columns ({', '.join(names)}) "
            f"of whole numbers, not {lines[bad.argmax()].as_py()[:80]!r}"
        )
    cells = pc.utf8_split_whitespace(lines.filter(filled))
    columns = {name: pc.list_element(cells, index) for index, name in enumerate(names)}
    raw = RawTable(str(path), pa.table(columns), np.flatnonzero(filled) + 1)
    return Table.from_raw(raw, schema)
