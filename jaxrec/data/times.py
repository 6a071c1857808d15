"""Turns a column of times, however they are spelled, into their order."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxrec.data.columns import is_text, match_cells
from jaxrec.data.dates import parse_dates
from jaxrec.data.table import Table
from jaxrec.errors import InputError

_AMBIGUOUS = "could have its day, month or year first: give --dates=dmy, mdy or ymd"
# A date with its year last, written as one number: its digits in the year and in the clock.
_PACKED_DATES = ((2, 0), (4, 0), (4, 4), (4, 6))


def compute_time_order(table: Table) -> Int[np.ndarray, " rows"]:
    """A number for each row that orders it in time. Models need the order and no more."""
    cells = table.get_required("timestamp")
    if pa.types.is_nested(cells.type):
        raise InputError(f"{table.source}, column 'timestamp' holds {cells.type}: give it as text")
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _order_numbers(table, cells)
    if not is_text(cells):
        return _rank_values(cells)
    if (times := _try_cast(cells, pa.int64())) is not None:
        return _order_numbers(table, times)
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):  # ISO 8601 is quick.
        if (times := _try_cast(cells, kind)) is not None:
            return np.asarray(times.cast(pa.int64()))
    if match_cells(cells[:1000], r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$").mean() > 0.5:
        numbers = table.get_numbers("timestamp")
        table.refuse(np.isnan(numbers), "timestamp", "is not a time")
        if match_cells(cells, r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$").all():
            table.refuse(numbers > 0, "timestamp", "has its month first: write it as 2024-01-31")
        rounded = match_cells(cells, r"^\d([.,]\d{1,5})?E\+\d\d$")
        table.refuse(rounded, "timestamp", "has been rounded by a spreadsheet: export it as text")
        order = _order_numbers(table, pa.array(numbers))
        if np.abs(numbers).max() < 1e8:  # Exact as floats, and perhaps dates such as 31012024.0.
            return order
        exact = _try_cast(pc.replace_substring(cells, ",", "."), pa.decimal128(38, 12))
        return order if exact is None else _rank_values(exact)
    return _choose_reading(table, parse_dates(table))


def _try_cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with contextlib.suppress(pa.ArrowInvalid):
        cells[:1].cast(kind)  # Arrow reads on to the end after a failure.
        return cells.cast(kind)
    return None


def _rank_values(values: pa.Array) -> Int[np.ndarray, " rows"]:
    return np.asarray(pc.rank(values, tiebreaker="dense")).astype(np.int64) - 1


def _choose_reading(
    table: Table, readings: list[Int[np.ndarray, " rows"]]
) -> Int[np.ndarray, " rows"]:
    """The first, unless another one orders the rows differently."""
    first, *others = readings
    for other in others:
        differs = first != other
        if differs.any() and (_rank_values(pa.array(first)) != _rank_values(pa.array(other))).any():
            table.refuse(differs, "timestamp", _AMBIGUOUS)
    return first


def _order_numbers(table: Table, cells: pa.Array) -> Int[np.ndarray, " rows"]:
    """Refuses the numbers whose order might not be that of their times."""
    times = np.asarray(cells)
    low, high = float(times.min(where=times > 0, initial=times.max())), float(times.max())
    # From 1980 to 2128, in seconds, milliseconds, microseconds or nanoseconds.
    units = [n for n in range(4) for end in (low, high) if 3e8 < end / 1000**n < 5e9]
    if len(set(units)) > 1:
        table.refuse(times > 100 * low, "timestamp", "is in a finer unit than others: use one unit")
    if high >= 2**63 or (times.dtype.kind == "f" and (times != np.floor(times)).any()):
        return _rank_values(cells)
    times, order = times.astype(np.int64), table.schema.options.dates
    readings = [
        dates
        for name in ("dmy", "mdy")
        if order in (None, name) and _unpack_dates(times[:100], name) is not None
        if (dates := _unpack_dates(times, name)) is not None
    ]
    return readings[0] if order and readings else _choose_reading(table, [times, *readings])


def _unpack_dates(times: Int[np.ndarray, " rows"], order: str) -> Int[np.ndarray, " rows"] | None:
    """From ddmmyy, mmddyyyy and the like to yyyymmdd, if every number is such a date."""
    for year_digits, clock_digits in _PACKED_DATES:
        date, clock = np.divmod(times, 10**clock_digits)
        rest, year = np.divmod(date, 10**year_digits)
        day, month = np.divmod(rest, 100)[:: 1 if order == "dmy" else -1]
        if year_digits == 2:
            year = year + np.where(year < 69, 2000, 1900)  # As strptime has it.
        limits = ((day, 1, 31), (month, 1, 12), (year, 1900, 2099))
        if all(low <= part.min() and part.max() <= high for part, low, high in limits):
            return ((year * 100 + month) * 100 + day) * 10**clock_digits + clock
    return None
