"""Finds the files of each table: by name, in a directory of parts, or by a glob pattern."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxrec.data.files import read_bytes, split_name
from jaxrec.data.options import TABLE_COLUMNS
from jaxrec.data.readers import workbook
from jaxrec.data.readers.tables import JSON_SUFFIXES, PARTITION
from jaxrec.errors import InputError, unknown

FilePath = str | os.PathLike[str]
TableFiles = dict[str, list[Path]]  # By kind of table.
KINDS = (*TABLE_COLUMNS, "dialogues")
_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet")
# Often the source of an export that lies beside them, so they count only without one.
_SECONDARY_SUFFIXES = (".json", ".dat", *workbook.SUFFIXES)
_RECBOLE = {".inter": "interactions", ".item": "items", ".kg": "graph", ".link": "links"}
_NOT_DATA = re.compile(r"[._]|~\$|(readme|licen[cs]e|notes?)(\.txt|\.md)?$", re.IGNORECASE)
_SPLIT_NAME = re.compile(r"(?<![a-z])(train(ing)?|test|val(id(ation)?)?|dev)(?![a-z])")
_CHAT_LOG = re.compile(rb'"(turns|messages)"\s*:\s*\[\s*\{', re.IGNORECASE)


def find_named_files(path: Path, tables: Mapping[str, FilePath | Sequence[FilePath]]) -> TableFiles:
    """Each name is looked for in the data's directory, and then from the working directory."""
    files: TableFiles = {}
    for kind, names in tables.items():
        if kind not in KINDS:
            raise unknown("table", str(kind), KINDS)
        for name in [names] if isinstance(names, str | os.PathLike) else names:
            given, base = Path(os.path.expanduser(name)), path if path.is_dir() else path.parent
            if not (found := expand_path(given, base) or expand_path(given)):
                raise InputError(f"there is no file {base / given} for the {kind} table")
            files.setdefault(kind, []).extend(found)
    return files


def expand_path(path: Path, base: Path = Path()) -> list[Path]:
    """The file itself, or the data files of a directory or a pattern, in order of name."""
    if (base / path).is_file():
        return [base / path]
    if (base / path).is_dir():
        return list_parts((base / path).iterdir())
    matches = [base / name for name in glob.glob(str(path), root_dir=base, recursive=True)]  # noqa: PTH207
    return list_parts(matches, any_suffix=True)


def list_parts(entries: Iterable[Path], any_suffix: bool = False) -> list[Path]:
    """The data files among `entries` and in their partitions, with part-2 before part-10."""

    def walk(paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if path.is_dir() and (
                PARTITION.fullmatch(path.name) or re.fullmatch(r"[\d-]+", path.name)
            ):
                yield from walk(path.iterdir())
            elif path.is_file() and not _NOT_DATA.match(path.name) and path.stat().st_size:
                yield path

    def get_sort_key(path: Path) -> list[str | int]:
        pieces = re.split(r"([0-9]+)", path.as_posix().lower())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    files = sorted(set(walk(entries)), key=lambda path: (get_sort_key(path), path))
    if not any_suffix:
        primary = [file for file in files if split_name(file)[1] in _SUFFIXES]
        files = primary or [file for file in files if split_name(file)[1] in _SECONDARY_SUFFIXES]
    by_stem: dict[tuple[Path, str], Path] = {}
    for file in files if len(files) > 1 else ():
        stem, suffix = split_name(file)
        is_format = suffix in (*_SUFFIXES, *_SECONDARY_SUFFIXES)
        if is_format and by_stem.setdefault((file.parent, stem), file) != file:
            raise InputError(
                f"{file} and {by_stem[file.parent, stem]} are one table twice: keep one"
            )
    splits = {match[1] for file in files if (match := _SPLIT_NAME.search(file.stem.lower()))}
    if len(splits) > 1:
        raise InputError(
            f"{files[0].parent} holds the files of a split ({', '.join(sorted(splits))}). Read as "
            "one table, its test rows would be trained on: give the path of one file"
        )
    return files


def find_table_files(directory: Path, named: TableFiles) -> TableFiles:
    """The entries that are named after their tables, and those in `named`."""
    entries: dict[str, list[Path]] = {}
    taken = {file for files in named.values() for file in files}
    for suffixes in ((*_SUFFIXES, *_RECBOLE), _SECONDARY_SUFFIXES, ("",)):
        settled = {*entries, *named}
        for entry in sorted(directory.iterdir()):
            stem, suffix = split_name(entry)
            kind = _RECBOLE.get(suffix, stem)
            if suffix in suffixes and kind in KINDS and kind not in settled and entry not in taken:
                entries.setdefault(kind, []).append(entry)
    for kind, (first, *others) in entries.items():
        if others:
            raise InputError(
                f"{directory} has both {first.name} and {others[0].name}: keep one, or choose it "
                f"with --tables={kind}:{others[0].name}"
            )
    files = {kind: found for kind, (entry,) in entries.items() if (found := expand_path(entry))}
    return files | named


def list_unread_files(directory: Path, read: Iterable[Path]) -> tuple[str, ...]:
    used = {entry for file in read for entry in (file, *file.parents)}
    suffixes = {*_SUFFIXES, *_SECONDARY_SUFFIXES, ".user"} - {".txt"}
    return tuple(
        entry.name
        for entry in sorted(directory.iterdir())
        if split_name(entry)[1] in suffixes or entry.name.lower().startswith(KINDS)
        if entry not in used
    )


def guess_kind(file: Path) -> str:
    """Whether a file that is given alone holds "dialogues" or "interactions"."""
    stem, suffix = split_name(file)
    is_chat = suffix in JSON_SUFFIXES and _CHAT_LOG.search(read_bytes(file, 2**16))
    return "dialogues" if stem == "dialogues" or is_chat else "interactions"
