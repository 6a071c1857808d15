"""Reads CSV, TSV and their relatives with Arrow."""

import csv
import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxrec import limits
from jaxrec.data.columns import TEXT
from jaxrec.data.files import read_text, split_name
from jaxrec.data.readers import user_lists
from jaxrec.data.readers.headers import (
    MAX_LINES_ABOVE_HEADER,
    drop_repeated_headers,
    require_header,
)
from jaxrec.data.schema import HeaderError, Schema
from jaxrec.data.table import RawTable
from jaxrec.errors import InputError

# The last two are tried only if the others fit no line. Arrow takes one character as a
# separator, so they are replaced by `_PLACEHOLDER`.
_SEPARATORS = ((",", "\t", ";", "|"), ("::",), (" ",))
_PLACEHOLDER = "\x01"
_SAMPLE_CHARACTERS = 2**17 - 1


class _Header(NamedTuple):
    """A row that may be the header: its first line from 0, its line count, and the row below."""

    line: int
    line_count: int
    separator: str
    cells: list[str]
    below: list[str]


def read_delimited(path: Path, schema: Schema) -> RawTable:
    text, source = read_text(path, schema.options.encoding), str(path)
    text += "" if text.endswith("\n") else "\n"
    header = _find_header(text[:_SAMPLE_CHARACTERS], schema)
    if schema.options.column_names:
        header = _apply_column_names(text[:_SAMPLE_CHARACTERS], source, schema, header)
    elif not schema.is_header(header.cells):
        if "timestamp" in schema.optional and user_lists.is_user_lists(text):
            return user_lists.parse_user_lists(text, source)
        require_header(source, schema, header.cells, header.below)
    if len(header.cells) == 1 and split_name(path)[1] == ".tsv":  # One name shows no separator.
        header = header._replace(separator="\t")
    body, separator = _replace_separator(text.split("\n", header.line)[-1], header.separator)
    del text  # It may be large.
    header = header._replace(separator=separator)
    body, quoted = _prepare_quotes(body, header, source)
    content = body.encode()
    del body
    raw = _parse_rows(content, header, quoted, source)
    if quoted and content.count(b"\n") > len(raw.rows) + header.line_count:
        _refuse_swallowed_rows(raw, separator)
    return drop_repeated_headers(raw)


def _replace_separator(text: str, separator: str) -> tuple[str, str]:
    if separator == "::":
        return text.replace("::", _PLACEHOLDER), _PLACEHOLDER
    if separator != " ":
        return text, separator
    text = re.sub(r"(?m)^[ \t]+|(?<![ \t])[ \t]++$", "", text)
    if '"' not in text:
        return re.sub(r"[ \t]+", _PLACEHOLDER, text), _PLACEHOLDER
    return re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or _PLACEHOLDER, text), _PLACEHOLDER


def _read_first_rows(lines: list[str], line: int, separator: str) -> _Header:
    rest = (
        _replace_separator(one, separator)[0] + "\n" for one in itertools.islice(lines, line, None)
    )
    rows = csv.reader(rest, delimiter=_replace_separator("", separator)[1], skipinitialspace=True)
    cells = next(rows)
    return _Header(line, rows.line_num, separator, cells, next(filter(any, rows), []))


def _count_filled(cells: list[str]) -> int:
    """The number of cells before those that trailing separators leave empty."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _find_header(sample: str, schema: Schema) -> _Header:
    """The first line that names the required columns above a row as wide; else the likeliest.

    Knowing the names settles what a sniffer has to guess: whether a line is a title, and whether
    `|` separates the columns or an item's attributes.
    """
    lines, candidates = sample.split("\n"), []
    numbers = range(min(len(lines), MAX_LINES_ABOVE_HEADER))
    for separators in _SEPARATORS:
        for line, separator in itertools.product(numbers, separators):
            header = _read_first_rows(lines, line, separator)
            cells, below = header.cells, header.below
            fits = _count_filled(cells) <= len(below) and _count_filled(below) <= len(cells)
            if fits and len(cells) > 1 and schema.is_header(cells):
                return header
            if separators is _SEPARATORS[0] or (len(cells) == len(below) and line == 0):
                match_count = len(schema.find_candidates(cells))
                score = match_count, any(cells), -line, len(cells) > 1, separator != " ", len(cells)
                candidates.append((score, header))
        if schema.is_header((best := max(candidates)[1]).cells):
            break
    return best


def _apply_column_names(sample: str, source: str, schema: Schema, found: _Header) -> _Header:
    """The given names stand in for a header, or replace one that is recognised as such."""
    names, lines = list(schema.options.column_names), sample.split("\n")
    schema.match(names, "--column_names")
    if schema.is_header(found.cells) and _count_filled(found.cells) == len(names):
        return found._replace(cells=names)
    filled = [number for number, text in enumerate(lines[:MAX_LINES_ABOVE_HEADER]) if text.strip()]
    for separator in itertools.chain(*_SEPARATORS):
        rows = (_read_first_rows(lines, line, separator) for line in filled)
        first = next((row for row in rows if len(row.cells) > 1 or len(names) == 1), None)
        if first and all(
            _count_filled(cells) <= len(names) <= len(cells)
            for cells in (first.cells, first.below or first.cells)
        ):
            return _Header(first.line, 0, separator, names, first.cells)
    raise HeaderError(
        f"{source} does not have the {len(names)} columns of --column_names in its first rows: "
        f"{sample[:80]!r}"
    )


def _prepare_quotes(body: str, header: _Header, source: str) -> tuple[str, bool]:
    """`body` with standard quoting, and whether it is quoted at all."""
    if '"' not in body:
        return body, False
    separator = header.separator
    standard, broken = _find_broken_quote(body, separator)
    if separator in ("\t", _PLACEHOLDER) and body[0] != '"':  # These seldom quote their cells.
        lines = [line for line in body.split("\n") if line.strip()]
        whole = all(line.count(separator) == len(header.cells) - 1 for line in lines)
        if broken or (whole and any(line.count('"') % 2 for line in lines)):
            return body, False
    if broken and '\\"' in body:
        doubled = re.sub(r'\\(["\\])', lambda match: match[1].replace('"', '""'), body)
        standard, broken = _find_broken_quote(doubled, separator)
    if broken:
        raise InputError(
            f"{source}, line {header.line + broken}: a quote opens a cell and does not end it"
        )
    return standard, True


def _find_broken_quote(body: str, separator: str) -> tuple[str, int | None]:
    """Arrow keeps a quote that follows a space, and lets one that never ends swallow rows.

    Returns:
        `body` without those spaces, and the line of the first quoted cell that does not end well.
    """
    end, quoted = re.escape(separator) + "\n", '"(?:[^"]++|"")*+"'
    if ' "' in body:
        body = re.sub(f"(?<![^{end}]) *+({quoted})", r"\1", body)
    last = body.index("\n", body.rindex('"')) + 1
    sound = re.compile(f'(?:(?:{quoted} *+|(?!")[^{end}]*+)[{end}])*+').match(body, 0, last)
    assert sound is not None
    return body, None if sound.end() == last else body.count("\n", 0, sound.end()) + 1


def _parse_rows(content: bytes, header: _Header, quoted: bool, source: str) -> RawTable:
    """Every row may end in more or fewer separators than the header does."""
    try:
        return _parse_rows_of_width(content, header, quoted, source, len(header.cells))
    except InputError as error:
        named, width = _count_filled(header.cells), len(header.below)
        if width == len(header.cells) or not _count_filled(header.below) <= named <= width:
            raise
        raw = _parse_rows_of_width(content, header, quoted, source, width)
        for cells in raw.cells.columns[named:]:
            if pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py():
                raise error from None
        return raw


def _parse_rows_of_width(
    content: bytes, header: _Header, quoted: bool, source: str, width: int
) -> RawTable:
    names, separator = [str(index) for index in range(width)], header.separator
    start, skipped = 0, []
    for _ in range(header.line_count):
        start = content.index(b"\n", start) + 1
    quoted = quoted and content.find(b'"', start) >= 0  # Often only the header is.

    def skip_if_blank(row: Any) -> str:
        skipped.append(row)
        return "error" if row.text.strip(separator + " \t") else "skip"

    def parse(handler: Any) -> pa.Table:
        """Arrow numbers the rows, for a `handler` of uneven ones, only on one thread."""
        if start == len(content):
            return pa.table(dict.fromkeys(names, pa.array([], TEXT)))
        return pyarrow.csv.read_csv(
            pa.BufferReader(memoryview(content)[start:]),
            pyarrow.csv.ReadOptions(
                use_threads=not handler, block_size=2 * limits.LINE_BYTES, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )

    offset = header.line + bool(header.line_count)
    try:
        try:
            table = parse(None)
        except pa.ArrowInvalid:
            table = parse(skip_if_blank)
    except pa.ArrowInvalid as error:
        if not skipped:
            raise InputError(f"cannot read {source}: {error}") from error
        row = skipped[-1]
        raise InputError(
            f"{source}, row {offset + row.number}: expected {width} columns, found "
            f"{row.actual_columns}, in {row.text.replace(_PLACEHOLDER, ' ')[:80]!r}"
        ) from error
    rows = np.arange(offset + 1, offset + len(table) + len(skipped) + 1, dtype=np.int32)
    rows = np.delete(rows, [row.number - 1 for row in skipped])
    counts = {"above the header": header.line, "blank": len(skipped)}
    return RawTable(
        source, table.rename_columns((header.cells + [""] * width)[:width]), rows, counts
    )


def _refuse_swallowed_rows(raw: RawTable, separator: str) -> None:
    """Two stray quotes make one cell of lines that are each a whole row already."""
    last = raw.cells.num_columns - 1
    between_cells = re.compile(re.escape(separator) + "(?! )")  # In prose, a space follows.

    def has_whole_rows(cell: str, index: int) -> bool:
        first, *middle, end = (len(between_cells.findall(line)) for line in cell.split("\n"))
        return (first, end) == (last - index, index) and all(count == last for count in middle)

    for index, column in enumerate(raw.cells.columns if last else ()):
        multiline = np.flatnonzero(pc.match_substring(column, "\n"))
        if len(multiline) and all(has_whole_rows(column[i].as_py(), index) for i in multiline):
            raise InputError(
                f"{raw.source}, row {raw.rows[multiline[0]]}: stray quotes join several rows into "
                f"one cell with a line break, {column[multiline[0]].as_py()[:80]!r}: remove them, "
                'or quote the whole cell and write each as ""'
            )
