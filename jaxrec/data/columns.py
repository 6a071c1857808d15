"""Arrow columns: from any frame, with plain types and one kind of empty cell."""

import contextlib
import re
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from jaxrec.errors import InputError

TEXT = pa.large_string()
# What databases and spreadsheets write for no value.
NULL_MARKERS = ("NULL", "\\N", "#N/A")
_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)
_SAMPLE_SIZE = 100


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), TEXT, pa.string_view(), pa.null())


def is_list(cells: pa.Array) -> bool:
    return pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")


def to_mask(condition: pa.Array) -> Bool[np.ndarray, " rows"]:
    return np.asarray(condition.fill_null(False))


def match_cells(cells: pa.Array, pattern: str) -> Bool[np.ndarray, " rows"]:
    return to_mask(pc.match_substring_regex(cells, pattern))


def join_cells(parts: list[Any], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, TEXT))


def sample_values(cells: pa.Array | pa.ChunkedArray) -> list[str]:
    """The first few values that are not empty, as text."""
    with contextlib.suppress(pa.ArrowException):
        values = cells[: 100 * _SAMPLE_SIZE].drop_null().cast(TEXT).to_pylist()
        return [value for value in map(str.strip, values) if value][:_SAMPLE_SIZE]
    return []


def holds_objects(cells: pa.Array) -> bool:
    """Structs or maps, alone or in lists, or the JSON text of them."""
    kind = cells.type
    while pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        kind = kind.value_type
    if is_text(cells):
        start = pc.utf8_slice_codeunits(cells[: 100 * _SAMPLE_SIZE].cast(TEXT), 0, 200)
        objects = match_cells(start, r"""^\[?\s*\{\s*u?["'][^"']*["']\s*:""")
        return bool(2 * objects.sum() > match_cells(start, r"[^\[\]{}\s]").sum())
    return pa.types.is_nested(kind)


def convert_frame(frame: Any, source: str) -> pa.Table:
    """From a pandas, Polars or Arrow frame, or a dict of columns."""
    try:
        # Polars would export the addresses of the Python objects in an Object column.
        if "Object" not in map(str, getattr(frame, "dtypes", ())):
            with contextlib.suppress(*_CONVERSION_ERRORS):
                return pa.table(frame)
        if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
            raise TypeError(f"expected a frame or a dict of columns, not a {type(frame).__name__}")
        names = list(frame if isinstance(frame, Mapping) else frame.columns)
        return pa.table([_convert_values(frame[name]) for name in names], list(map(str, names)))
    except _CONVERSION_ERRORS as error:
        raise InputError(f"{source} cannot be read as a table: {error}") from error


def _convert_values(column: Any) -> pa.Array:
    """A column may mix numbers and text, as codes such as 85123 and 85123A come to."""
    if isinstance(column, str):
        raise TypeError(f"expected a list of values for each column, not {column[:80]!r}")
    values = list(column)
    with contextlib.suppress(*_CONVERSION_ERRORS):
        return pa.array(values, from_pandas=True)
    texts = (str(value) for value in values)
    return pa.array([None if text in ("None", "nan", "<NA>", "NaT") else text for text in texts])


def tidy_column(column: pa.ChunkedArray, null_markers: tuple[str, ...] = ()) -> pa.Array:
    """Plain types, no spaces around text, and null for every kind of empty cell."""
    cells = column.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        return tidy_column(pa.chunked_array([cells.dictionary]), null_markers).take(cells.indices)
    if cells.type in (pa.uuid(), pa.binary(16)):
        raw = getattr(cells, "storage", cells).to_pylist()
        if not all(re.fullmatch(rb"[ -~]*", value or b"") for value in raw):  # Or it is text.
            return pa.array([value and str(uuid.UUID(bytes=value)) for value in raw], TEXT)
    if isinstance(cells, pa.ExtensionArray):
        return tidy_column(pa.chunked_array([cells.storage]), null_markers)
    if "binary" in str(cells.type) and not pa.types.is_nested(cells.type):
        try:
            cells = cells.cast(TEXT)
        except pa.ArrowInvalid:  # Such as a hash.
            cells = pa.array([value and value.hex() for value in cells.to_pylist()], TEXT)
    if is_text(cells):
        cells = pc.utf8_trim_whitespace(cells.cast(TEXT))
        lengths = np.asarray(pc.binary_length(cells).fill_null(0))
        empty = (lengths == 0) | to_mask(pc.equal(cells, "-"))  # As in a row of units.
        if null_markers and (short := (lengths > 1) & (lengths < 5)).any():
            empty[short] = to_mask(pc.is_in(cells.filter(short), pa.array(null_markers, TEXT)))
        return pc.if_else(empty, None, cells) if empty.any() else cells
    if is_list(cells) and "string_view" in str(cells.type) and not holds_objects(cells):
        # Polars' strings, which Arrow cannot take rows of.
        return pc.split_pattern(join_lists(cells), "|")
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float32()) if cells.type == pa.float16() else cells
        return pc.if_else(pc.is_nan(cells), None, cells)
    return cells


def join_lists(cells: pa.Array) -> pa.Array:
    """Each list's values, at any depth, joined by `|`."""
    if not is_list(cells):
        return cells.cast(TEXT)
    lists = cells.cast(pa.large_list(cells.type.value_type))
    values = join_lists(lists.values).fill_null("")  # Or one null would void its whole list.
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays(lists.offsets, values), pa.scalar("|", TEXT)
    )
    return pc.if_else(cells.is_valid(), joined, None)


def split_lists(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The values that `cells` join by `|`, each with the index of its row."""
    lists = pc.split_pattern(cells, "|")
    values = pc.utf8_trim_whitespace(lists.flatten())
    filled = pc.not_equal(values, "")
    return np.asarray(pc.list_parent_indices(lists).filter(filled)), values.filter(filled)
