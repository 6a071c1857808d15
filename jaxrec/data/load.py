"""Decides what a name or a path is, and reads it."""

import collections
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxrec import memory
from jaxrec.data import (
    amazon,
    hetrec,
    movielens,
    movielens_classic,
    opendialkg,
    paths,
    redial,
    ripplenet,
    s3rec,
)
from jaxrec.data.dataset import Dataset, build_dataset
from jaxrec.data.dialogues import parse_dialogues
from jaxrec.data.downloads import fetch
from jaxrec.data.files import read_json_records, split_name
from jaxrec.data.options import TABLE_COLUMNS, Columns, ReadOptions
from jaxrec.data.paths import FilePath, TableFiles
from jaxrec.data.readers import workbook
from jaxrec.data.readers.tables import read_table
from jaxrec.data.sample import sample_world
from jaxrec.data.schema import HeaderError, Schema, create_schemas
from jaxrec.data.sources import SOURCES
from jaxrec.data.table import Contents, Table
from jaxrec.errors import InputError

DataSource = Dataset | FilePath
_LAYOUTS = (ripplenet, movielens, movielens_classic, hetrec, redial, opendialkg)
_LOGS = {"interactions", "dialogues"}
_NAME_THE_LOG = "name yours, as in --tables=interactions:orders.csv"


@memory.all_kept()
def load_data(
    data: DataSource,
    columns: Columns | None = None,
    tables: Mapping[str, FilePath | Sequence[FilePath]] | None = None,
    dates: str | None = None,
    skip_incomplete: bool = False,
    column_names: Sequence[str] | None = None,
    encoding: str | None = None,
    positive_threshold: float | None = None,
) -> Dataset:
    """Reads `"sample"`, a dataset by name, a file, a directory or a glob pattern.

    Args:
        data: A path comes before a dataset of the same name.
        columns: Headers that are not the usual ones, as in `{"user": "buyer"}`.
        tables: Files that are not named after their tables, as in `{"items": "products.csv"}`.
        dates: "dmy", "mdy" or "ymd", if dates such as 01/02/24 could be read several ways.
        skip_incomplete: Set aside the rows that lack an id or their time, in place of an error.
        column_names: The columns, in order, of a file that has no header.
        encoding: Of text files, such as "cp1252"; UTF-8 by default.
        positive_threshold: A rating below this is negative feedback; by default the midpoint of
            the scale.
    """
    options = ReadOptions.create(
        columns, dates, skip_incomplete, column_names, encoding, positive_threshold
    )
    if not isinstance(data, Dataset | str | os.PathLike):
        kind = type(data).__name__
        raise InputError(f"data must be a path or a Dataset, not a {kind}: see Dataset.from_tables")
    if isinstance(data, Dataset) or data == "sample":
        options.require_only(["positive_threshold"], "data that is no file")
        if tables:
            raise InputError("data that is no file takes no tables")
        dataset = data if isinstance(data, Dataset) else sample_world()
    else:
        dataset = _read_path(data, tables or {}, options)
    return dataset.with_positive_threshold(options.positive_threshold)


def load_pairs(pairs: Any, **keywords: Any) -> list[tuple[str, str]]:
    """The user and the item of each row of a file or a frame, in order."""
    schema = Schema(("user", "item"), options=ReadOptions.create(**keywords))
    if not isinstance(pairs, str):
        table = Table.from_frame(pairs, schema, "pairs", keep_blank_rows=True)
    elif files := paths.expand_path(Path(os.path.expanduser(pairs))):
        table = read_table(files, schema)
    else:
        raise InputError(f"there is no file {pairs!r}")
    users, items = (table.get_ids(column).to_pylist() for column in schema.required)
    return list(zip(users, items, strict=True))


def _read_path(data: FilePath, tables: Mapping[str, Any], options: ReadOptions) -> Dataset:
    path = Path(os.path.expanduser(data))
    if data in SOURCES and not path.exists():
        path = fetch(str(data))
    given = [] if path.is_dir() else paths.expand_path(path)
    if not data or not (given or path.is_dir()):
        names = ", ".join(["sample", *SOURCES])
        raise InputError(
            f"there is no file or folder {str(data)!r}: give a path, or one of {names}"
        )
    named = paths.find_named_files(path, tables)
    if path.exists() and not named.keys() & _LOGS and (pair := s3rec.find(path)):
        options.require_only(["encoding"], "S3-Rec's layout")
        return _read_files(named, options, (s3rec.read(*pair, options), ()), pair)
    if path.is_dir():
        return _read_directory(path, named, options)
    claimed = {file for files in named.values() for file in files}
    if given := [file for file in given if file not in claimed]:
        kind = paths.guess_kind(given[0])
        if kind in named:
            raise InputError(f"both {path} and {named[kind][0]} are given as the {kind}")
        named[kind] = given
        if len(given) == 1 and split_name(given[0])[1] in workbook.SUFFIXES:
            named = dict.fromkeys(workbook.list_sheet_kinds(given[0]), given) | named
    return _read_files(named, options)


def _read_directory(directory: Path, named: TableFiles, options: ReadOptions) -> Dataset:
    files, found = paths.find_table_files(directory, named), {}
    contents: Contents = ({}, ())
    for layout in () if named.keys() & _LOGS else _LAYOUTS:
        if found := layout.find(directory):
            subject = f"the layout of {directory}, unless --tables names its files,"
            options.require_only(["encoding", "positive_threshold"], subject)
            contents = layout.read(found, options)
            break
    if "graph" not in files and "links" not in named:  # MovieLens has a links.csv, to other sites.
        files.pop("links", None)
    files = {kind: some for kind, some in files.items() if not set(some) & set(found.values())}
    if found and (rivals := files.keys() & (contents[0].keys() | {"dialogues"})):
        names = f"{min(found.values()).name} and {files[min(rivals)][0].name}"
        raise InputError(f"{directory} has both {names}, of different layouts: keep one")
    parts = [] if found or files.keys() & _LOGS else _find_unnamed_log(directory, files)
    try:
        log = {paths.guess_kind(parts[0]): parts} if parts else {}
        dataset = _read_files(files | log, options, contents, list(found.values()))
    except HeaderError as error:
        if len(parts) < 2:
            raise
        raise InputError(f"{error}. If only one file is the log, {_NAME_THE_LOG}") from error
    others = paths.list_unread_files(directory.absolute(), dataset.files)
    not_read = dataset.not_read | ({"the folder": others} if others else {})
    return dataclasses.replace(dataset, not_read=not_read)


def _find_unnamed_log(directory: Path, files: TableFiles) -> list[Path]:
    """All the data files that are no other table."""
    if reviews := amazon.find(directory):
        return [reviews]
    claimed = {file for some in files.values() for file in some}
    entries = (one for one in directory.iterdir() if split_name(one)[0] not in paths.KINDS)
    if not (parts := paths.list_parts(entry for entry in entries if entry not in claimed)):
        raise InputError(
            f"{directory} has no interactions file (interactions.csv, .tsv, .jsonl or .parquet) "
            f"and no dialogues.jsonl: {_NAME_THE_LOG}"
        )
    return parts


def _read_files(
    files: TableFiles,
    options: ReadOptions,
    layout: Contents = ({}, ()),
    layout_files: Sequence[Path] = (),
) -> Dataset:
    """Reads `files`, and adds their tables to those of a published `layout`."""
    schemas = create_schemas([kind for kind in files if kind in TABLE_COLUMNS], options)
    tables = layout[0] | {kind: read_table(files[kind], one) for kind, one in schemas.items()}
    dialogues, left_out = layout[1], collections.Counter[str]()
    for file in files.get("dialogues", ()):
        records = read_json_records(file, options.encoding)
        dialogues += parse_dialogues(records, f"{file}, line", left_out)
    read = [*layout_files, *(file for some in files.values() for file in some)]
    return dataclasses.replace(
        build_dataset(tables, dialogues, options, left_out),
        files=tuple(dict.fromkeys(map(Path.absolute, read))),
    )
