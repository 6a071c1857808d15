"""Chooses a log's timestamp column by its values, where the headers do not settle it."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data.columns import NULL_MARKERS, sample_values, tidy_column
from jaxrec.data.schema import make_ambiguity_error, normalize_header

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"([a-z]+,? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    rf"|\d\d\.\d\d\.\d\d|\d\d?[a-z]{{0,2}}[- ]{_MONTH}[-., ]+\d+"
    rf"|{_MONTH}\.? \d\d?[a-z]{{0,2}},? \d+"
    rf"|{_MONTH} +\d\d?(?= \d\d:.* \d{{4}}$)|\d\d? \d\d?, \d{{4}}"
    r"|\d{8}(?=T))([T, ]+(at )?\d.{0,60})?",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"\d\d?:\d\d.{0,30}")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
# A Unix time since 1979 in any unit, or yyyymmdd with or without a clock.
_TIME_NUMBER = re.compile(
    r"([3-9]\d{8}|[12]\d{9})(\d{3}){0,3}(\.\d+)?|(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"
)
_SERIAL_DATE = re.compile(r"[3-5]\d{4}([.,]\d+)?")  # A spreadsheet's, from 1982 to 2064.
_TIME_HEADER = re.compile(r"time|date|(^|_)(ts|epoch)|_(at|on)$|ed(at|on)$", re.IGNORECASE)
_PROPERTY_HEADER = re.compile(
    r"(?i)release|publi[sc]|launch|expir|birth|born|dob\b|sign.?up|regist|join|since"
)
_MIN_FILLED_SHARE = 0.9


def choose_time_columns(table: pa.Table, matched: dict[str, list[int]], source: str) -> list[int]:
    """The index of the timestamp, or those of a date and its clock, or none.

    Args:
        table: With the file's own headers.
        matched: The indices of the columns that were found by name.
        source: For error messages.
    """
    header, named = table.column_names, matched.get("timestamp", [])
    if named and normalize_header(header[named[0]]) == "timestamp":
        return named
    last = table.column(named[-1]) if named else pa.chunked_array([[]], pa.null())
    is_clock = _matches(_CLOCK, last)
    is_duration = _matches(_NUMBER, last) and not _matches(_TIME_NUMBER, last)
    if len(named) == 2 and is_duration:
        raise make_ambiguity_error(source, "timestamp", [header[index] for index in named])
    if len(named) == 2:
        return named
    taken = {index for indices in matched.values() for index in indices}
    free = [index for index in range(len(header)) if index not in taken]
    keys = [matched[column][0] for column in ("user", "item")]
    if sample_values(last) and not (is_clock or is_duration):
        dates = named
    elif not (dates := [index for index in free if _holds_event_dates(table, index, keys)]):
        return named
    if len(dates) > 1 or is_duration:
        rivals = dates + named * is_duration
        raise make_ambiguity_error(source, "timestamp", [header[index] for index in rivals])
    stem = normalize_header(header[dates[0]]).replace("date", "time")
    clocks = named if is_clock else [i for i in free if normalize_header(header[i]) == stem]
    is_day = all(
        re.fullmatch(r"[^:]*\D[^:]*", one) for one in sample_values(table.column(dates[0]))
    )
    return dates + [index for index in clocks if is_day and _matches(_CLOCK, table.column(index))]


def _matches(pattern: re.Pattern[str], column: pa.ChunkedArray) -> bool:
    """Nearly all of a sample, as a repeated header or a total may be among the values."""
    values = [value for value in sample_values(column) if value not in NULL_MARKERS]
    return sum(pattern.fullmatch(value) is not None for value in values) > 0.7 * len(values)


def _holds_event_dates(table: pa.Table, index: int, keys: list[int]) -> bool:
    """A date of birth or of release belongs to a user or an item, not to an event."""
    column, has_time_name = table.column(index), _TIME_HEADER.search(table.column_names[index])
    if _PROPERTY_HEADER.search(table.column_names[index]):
        return False
    is_serial = "date" in table.column_names[index].lower() and _matches(_SERIAL_DATE, column)
    is_number = is_serial or (has_time_name and _matches(_TIME_NUMBER, column))
    if not (is_number or _matches(_DATE, column)):
        return False
    dates = tidy_column(column, NULL_MARKERS)
    users = tidy_column(table.column(keys[0]))
    if pc.count(dates).as_py() < _MIN_FILLED_SHARE * pc.count(users).as_py():
        return False
    if len(dates.unique()) == 1:  # One day's export, if there is a clock beside it.
        return any(_matches(_CLOCK, other) for other in table.columns)
    return not any(_is_function_of(dates, tidy_column(table.column(key))) for key in keys)


def _is_function_of(values: pa.Array, keys: pa.Array) -> bool:
    """Whether several keys repeat, and each always has the same value."""
    if pa.types.is_nested(keys.type):
        return False
    pairs = pa.table({"key": keys, "value": values}).drop_null()
    for rows in (pairs.slice(0, 10_000), pairs):  # The first rows usually disprove it.
        key_count = len(rows.group_by("key").aggregate([]))
        if len(rows.group_by(["key", "value"]).aggregate([])) > key_count:
            return False
    return len(pairs) - key_count >= min(3, len(pairs) / 3)
