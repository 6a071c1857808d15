"""The header of a table of text cells: where it is, what to say without one, and its repeats."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxrec.data.columns import TEXT
from jaxrec.data.schema import HeaderError, Schema
from jaxrec.data.table import RawTable
from jaxrec.errors import InputError

MAX_LINES_ABOVE_HEADER = 50


def require_header(
    source: str, schema: Schema, first: Sequence[str], second: Sequence[str]
) -> None:
    """Raises the error for a table whose `first` row lacks a required column."""

    def get_shape(cell: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+([.,]\d+)?", "0", cell.strip()))

    alike = (
        "0" in get_shape(one) and get_shape(one) == get_shape(other)
        for one, other in zip(first, second or first, strict=False)
    )
    numbered = list(first) == [str(index) for index in range(len(first))]  # As pandas writes.
    if schema.find_candidates(first) or len(first) < len(schema.required):
        schema.match(first, source)
    flag = f"--column_names={','.join(_guess_column_names(schema, first))}"
    if any(alike) and not numbered:
        raise HeaderError(
            f"{source} has no header, as its first row is {', '.join(first)[:200]!r}: name its "
            f"columns in order. Check this guess: {flag}"
        )
    try:
        schema.match(first, source)
    except HeaderError as error:
        raise HeaderError(f"{error}; or if it has no header, {flag}") from None


def _guess_column_names(schema: Schema, cells: Sequence[str]) -> list[str]:
    patterns = {"rating": r"-?\d\d?([.,]\d+)?", "timestamp": r"\d{8,}(\.\d+)?|\d+[-/.]\w+[-/.].*"}
    patterns |= {"title": r".*[^\W\d].*", "attributes": r".*[^\W\d].*"}
    names = list(schema.required)
    optional = [name for name in patterns if name in schema.optional]
    for cell in cells[len(names) :]:
        fitting = (name for name in optional if re.fullmatch(patterns[name], cell.strip()))
        usable = (name for name in fitting if name not in names and schema.finds_by_name(name))
        names.append(next(usable, "other"))
    return names


def drop_repeated_headers(raw: RawTable) -> RawTable:
    """Without the header where it comes again, in any case, as when two exports were joined."""

    def fold(cells: pa.Array) -> pa.Array:
        return pc.ascii_lower(pc.ascii_trim_whitespace(cells.cast(TEXT))).fill_null("")

    header, table = fold(pa.array(raw.cells.column_names, TEXT)), raw.cells
    suspects: Int[np.ndarray, " suspects"] = np.flatnonzero(pc.is_in(fold(table.column(0)), header))
    for cells in table.columns[1:] if len(suspects) else ():
        suspects = suspects[np.asarray(pc.is_in(fold(cells.take(suspects)), header))]
    if not len(suspects):
        return raw
    names, keep = header.to_pylist(), np.ones(len(table), bool)
    rows = zip(*(fold(cells).to_pylist() for cells in table.take(suspects).columns), strict=True)
    for index, row in zip(suspects, rows, strict=True):
        keep[index] = list(row) != names
        if keep[index] and sorted(row) == sorted(names):
            raise InputError(
                f"{raw.source}, row {raw.rows[index]} is the header again, in another order"
            )
    counts = {**raw.set_aside, "the header again": int((~keep).sum())}
    return RawTable(raw.source, table.filter(keep), raw.rows[keep], counts)
