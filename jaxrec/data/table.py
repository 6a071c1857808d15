"""A table whose columns have been matched to the names that we know, and its typed cells."""

import bisect
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from jaxrec import limits
from jaxrec.data.cell_lists import normalize_attribute_lists
from jaxrec.data.columns import (
    NULL_MARKERS,
    TEXT,
    convert_frame,
    holds_objects,
    is_text,
    join_cells,
    join_lists,
    match_cells,
    tidy_column,
    to_mask,
)
from jaxrec.data.dialogues import Dialogue
from jaxrec.data.schema import Schema, normalize_header, strip_type
from jaxrec.data.time_columns import choose_time_columns
from jaxrec.errors import InputError


class Reading(NamedTuple):
    """How a table was understood: the headers that became each column, and rows left by reason."""

    source: str
    columns: dict[str, list[str]]
    rows: int
    set_aside: dict[str, int]


@dataclasses.dataclass(frozen=True, eq=False)
class RawTable:
    """Cells under the headers that a file gives them.

    Attributes:
        rows: Each row's number in its file, plus that file's offset in `parts`.
        set_aside: The number of rows that the reader left out, by reason.
        parts: For a table in several files, each one's row offset and name.
    """

    source: str
    cells: pa.Table
    rows: Int[np.ndarray, " rows"]
    set_aside: Mapping[str, int] = dataclasses.field(default_factory=dict)
    parts: Sequence[tuple[int, str]] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Columns under our names. `source`, `rows` and `parts` let an error point at a cell."""

    source: str
    schema: Schema
    columns: dict[str, pa.Array]
    headers: dict[str, list[str]]
    ignored: tuple[str, ...]
    rows: Int[np.ndarray, " rows"]
    set_aside: Mapping[str, int]
    parts: Sequence[tuple[int, str]]

    @classmethod
    def from_frame(
        cls, frame: Any, kind: str | Schema, source: str, keep_blank_rows: bool = False
    ) -> Self:
        """From a frame or a dict of columns. `kind` may name a table of the default schema."""
        cells = convert_frame(frame, source)
        return cls.from_raw(
            RawTable(source, cells, np.arange(1, len(cells) + 1)), kind, keep_blank_rows
        )

    @classmethod
    def from_raw(cls, raw: RawTable, kind: str | Schema, keep_blank_rows: bool = False) -> Self:
        """Matches the columns, and sets the blank rows aside."""
        schema = Schema.create(kind) if isinstance(kind, str) else kind
        header, given = raw.cells.column_names, schema.options.columns
        matched = schema.match(header, raw.source)
        if "timestamp" in schema.optional and "timestamp" not in given:
            matched["timestamp"] = choose_time_columns(raw.cells, matched, raw.source)
        table = cls(raw.source, schema, {}, {}, (), raw.rows, raw.set_aside, raw.parts)
        for name, indices in matched.items():
            required = name in schema.required
            markers = () if required else NULL_MARKERS
            parts = [(header[i], tidy_column(raw.cells.column(i), markers)) for i in indices]
            if required and holds_objects(parts[0][1]) and name in ("user", "item"):
                raise InputError(
                    f"{raw.source}, column {parts[0][0]!r} holds lists or objects: give one record "
                    "a row, with a plain id"
                )
            parts = [
                (title, cells)
                for title, cells in parts
                if required or (cells.null_count < len(cells) and not holds_objects(cells))
            ]
            if parts:
                table.headers[name] = [title for title, _ in parts]
                table.columns[name] = table._combine_parts(name, parts)
        read = {title for titles in table.headers.values() for title in titles}
        filled = np.logical_or.reduce([to_mask(one.is_valid()) for one in table.columns.values()])
        ignored = tuple(title for title in header if title not in read and filled.any())
        table = dataclasses.replace(table, ignored=tuple(filter(str.strip, ignored)))
        return table.drop_rows(~(filled | keep_blank_rows), "no value in any column that is read")

    def _combine_parts(self, name: str, parts: list[tuple[str, pa.Array]]) -> pa.Array:
        """Several attribute columns stay apart, as genre=x. A date is joined to its clock."""
        texts = []
        for header, cells in parts:
            alone, limit = self.with_columns({header: cells}), limits.CELL_CHARACTERS
            if is_text(cells) and (pc.max(pc.binary_length(cells)).as_py() or 0) > limit:
                too_long = to_mask(pc.greater(pc.utf8_length(cells), limit))
                alone.refuse(too_long, header, f"is over the limit of {limit:,} characters")
            if name != "attributes":
                if len(parts) == 1:
                    return cells
                texts.append(alone.get_text(header))
                continue
            text = normalize_attribute_lists(header, cells)
            if len(parts) > 1 and normalize_header(header) != "attributes":
                prefix = strip_type(header).replace("\\", "/").replace("|", "/")
                text = pc.replace_substring_regex(text, r"\s*([^|\s][^|]*)", rf"{prefix}=\1")
            texts.append(text.fill_null(""))
        joined = join_cells(texts, "|" if name == "attributes" else " ")
        return pc.if_else(match_cells(joined, r"^\|*$"), None, joined)

    def get_reading(self) -> Reading:
        columns = {name: some for name, some in self.headers.items() if name in self.columns}
        set_aside = {reason: count for reason, count in self.set_aside.items() if count}
        return Reading(self.source, columns, len(self.rows), set_aside)

    def with_columns(self, columns: Mapping[str, pa.Array]) -> Self:
        return dataclasses.replace(self, columns=self.columns | dict(columns))

    def take_rows(self, indices: Int[np.ndarray, " taken"], columns: Sequence[str] = ()) -> Self:
        """Those rows of the given `columns`, or of all."""
        taken = {name: self.columns[name].take(indices) for name in columns or self.columns}
        return dataclasses.replace(self, columns=taken, rows=self.rows[indices])

    def drop_rows(self, drop: Bool[np.ndarray, " rows"], reason: str) -> Self:
        """Without those rows, which are counted under `reason`."""
        if not drop.any():
            return self
        counts = {**self.set_aside, reason: self.set_aside.get(reason, 0) + int(drop.sum())}
        return dataclasses.replace(self.take_rows(np.flatnonzero(~drop)), set_aside=counts)

    def drop_incomplete_rows(self) -> Self:
        """Under `skip_incomplete`, without the rows that lack an id or their time."""
        table = self
        for name in (*self.schema.required, "timestamp"):
            if self.schema.options.skip_incomplete and table.has(name):
                table = table.drop_rows(table.find_empty(name), f"no {name}")
        return table

    def has(self, column: str) -> bool:
        """Whether the column is there with at least one value."""
        return column in self.columns and self.columns[column].null_count < len(self.rows)

    def find_empty(self, column: str) -> Bool[np.ndarray, " rows"]:
        if column not in self.columns:
            return np.ones(len(self.rows), bool)
        return to_mask(self.columns[column].is_null())

    def refuse(self, bad: Bool[np.ndarray, " rows"], column: str, problem: str) -> None:
        """Raises an error that names the first `bad` cell of `column`, if there is one."""
        if not bad.any():
            return
        first, count = int(bad.argmax()), int(bad.sum())
        value, row = self.columns[column][first].as_py(), int(self.rows[first])
        parts = self.parts or [(0, self.source)]
        offset, source = parts[bisect.bisect_left(parts, row, key=lambda part: part[0]) - 1]
        cell = "the cell" if value is None else repr(value)[:80]
        more = f" ({count:,} rows in all)" if count > 1 else ""
        raise InputError(f"{source}, row {row - offset}, column {column!r}: {cell} {problem}{more}")

    def get_required(self, column: str) -> pa.Array:
        """A column in which every row needs a value."""
        problem = (
            "is empty, or a marker such as NULL: fill it, or set such rows aside with "
            "--skip_incomplete"
        )
        if self.columns[column].null_count:
            self.refuse(self.find_empty(column), column, problem)
        return self.columns[column]

    def get_text(self, column: str) -> pa.Array:
        """A column as text, null where it is empty."""
        try:
            return join_lists(self.columns[column])
        except pa.ArrowException as error:
            raise InputError(f"{self.source}, column {column!r} is not text: {error}") from error

    def get_id_text(self, column: str) -> pa.Array:
        """A column of ids as text, null where it is empty. A whole float loses its `.0`."""
        cells = self.columns[column]
        if pa.types.is_nested(cells.type):
            raise InputError(
                f"{self.source}, column {column!r} holds lists or objects: give one id a row"
            )
        if pa.types.is_floating(cells.type):
            values = np.asarray(cells.fill_null(0))
            inexact = (values != np.floor(values)) | ~(np.spacing(np.abs(values)) <= 1)
            self.refuse(inexact, column, "is a float that may have lost digits: give ids as text")
            return cells.cast(pa.int64()).cast(TEXT)
        return self.get_text(column)

    def get_ids(self, column: str) -> pa.Array:
        """As `get_id_text`, where every row needs an id."""
        self.get_required(column)
        return self.get_id_text(column)

    def get_numbers(self, column: str) -> Float[np.ndarray, " rows"]:
        """A column of numbers written with a decimal point or comma, NaN where it is empty."""
        if self.columns[column].type in (pa.bool_(), pa.float64()):
            numbers = np.asarray(self.columns[column].cast(pa.float64()).fill_null(np.nan))
            self.refuse(np.isinf(numbers), column, "is not a number")
            return numbers
        encoded = self.get_text(column).dictionary_encode()  # A scale has few values.
        text = pc.replace_substring(pc.replace_substring(encoded.dictionary, ",", "."), "−", "-")
        text = pc.if_else(match_cells(text, "(?i)^(nan|<?n/?a>?|null|none)$"), None, text)
        number = pc.match_substring_regex(text, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$")
        self.refuse(to_mask(pc.invert(number).take(encoded.indices)), column, "is not a number")
        return np.asarray(text.cast(pa.float64()).take(encoded.indices).fill_null(np.nan))


Contents = tuple[dict[str, Table], tuple[Dialogue, ...]]  # What a layout's files hold.
