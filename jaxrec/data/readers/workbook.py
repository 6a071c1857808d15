"""Reads the sheets of an Excel or OpenDocument workbook, with fastexcel."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxrec.data.files import read_bytes
from jaxrec.data.options import TABLE_COLUMNS
from jaxrec.data.readers.headers import (
    MAX_LINES_ABOVE_HEADER,
    drop_repeated_headers,
    require_header,
)
from jaxrec.data.schema import Schema
from jaxrec.data.table import RawTable
from jaxrec.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@contextlib.contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    import fastexcel  # Only this format needs it.

    try:
        yield fastexcel.read_excel(read_bytes(path))
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot read the workbook {path}: {cause}") from error


def list_sheet_kinds(path: Path) -> set[str]:
    """The kinds of table, such as "items", after which a sheet is named."""
    with _open_workbook(path) as workbook:
        return {name.strip().lower() for name in workbook.sheet_names} & TABLE_COLUMNS.keys()


def read_workbook(path: Path, schema: Schema) -> list[RawTable]:
    """The sheet that is named after the table, or else each sheet that has its columns."""
    with _open_workbook(path) as workbook:
        named = [name for name in workbook.sheet_names if name.strip().lower() == schema.kind]
        sheets = {
            f"{path}, sheet {name!r}": pa.table(
                workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string", eager=True)
            )
            for name in named or workbook.sheet_names
        }
    tables = [_find_table(source, cells, schema) for source, cells in sheets.items()]
    if not any(tables):
        source, cells = max(sheets.items(), key=lambda sheet: len(sheet[1]))
        rows = [row for row in _list_first_rows(cells) if any(row)] + [[], []]
        require_header(source, schema, rows[0], rows[1])
    return [table for table in tables if table]


def _list_first_rows(cells: pa.Table) -> list[list[str]]:
    rows = cells.slice(0, MAX_LINES_ABOVE_HEADER).to_pylist()
    return [[value or "" for value in row.values()] for row in rows]


def _find_table(source: str, cells: pa.Table, schema: Schema) -> RawTable | None:
    rows, names = _list_first_rows(cells), list(schema.options.column_names)
    line = next((number for number, row in enumerate(rows) if schema.is_header(row)), -1)
    if len(names) != cells.num_columns if names else line < 0:
        return None
    body = cells.slice(line + 1).rename_columns(names or rows[line])
    numbers = np.arange(line + 2, len(cells) + 1)
    return drop_repeated_headers(
        RawTable(source, body, numbers, {"above the header": max(line, 0)})
    )
