"""Parses dates and clocks that are written as text, in any form but strict ISO 8601."""

import contextlib
import datetime
import functools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxrec.data.columns import TEXT, join_cells, match_cells, to_mask
from jaxrec.data.options import DATE_ORDERS
from jaxrec.data.table import Table

_HOUR = 3600 * 10**6  # Times are in microseconds.
_UNAMBIGUOUS_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%Y %b %d", "%Y %B %d"),
    *(f"{day} {year}" for year in ("%Y", "%y") for day in ("%d %b", "%d %B", "%b %d", "%B %d")),
)
_FORMATS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
_DATE_AND_HOUR = re.compile(r"(.*?)(?:(?:t|[, ]+(?:at )?)(\d\d?):| ?(?:gmt|utc|z))?", re.DOTALL)
_AFTER_HOUR = (
    r"(?i)^(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?[\s\pZ]*"
    r"(?:(?P<half>[ap])\.?\s?m\b\.?)?[\s\pZ]*(?P<zone>.*?)\n?$"
)
_BASIC_ISO = r"^(\d{8})T(\d\d)(\d\d)(\d\d)?"
# As in "Wed Aug 30 00:00:00 -0700 2017".
_YEAR_AFTER_CLOCK = r"^(\pL+ \pL+ +\d\d?) (\d\d?:.*) (\d{4})$"
_OFFSET = re.compile(r"(?:gmt|utc)? ?([-+−])(\d\d?):?(\d\d)?(?: ?\(.*\)|\[.*\]| [a-z]+)?")
_ZONE_HOURS = {
    **dict.fromkeys(("", "z", "utc", "gmt", "wet"), 0),
    **dict(west=1, cet=1, cest=2, eet=2, eest=3, jst=9, aest=10, aedt=11, nzst=12, nzdt=13),
    **dict(est=-5, edt=-4, mst=-7, mdt=-6, pst=-8, pdt=-7, akst=-9, akdt=-8, hst=-10),
}
# Several countries use these. Each is known only beside the other half of its year.
_PAIRED_ZONE_HOURS = {"bst": ("gmt", 1), "ist": ("gmt", 1), "cst": ("cdt", -6), "cdt": ("cst", -5)}
_UNREADABLE = (
    "is not a time in the column's format: write times as 2024-01-31 or 2024-01-31 18:30:00, or "
    "use file order with --columns=timestamp:"
)


def parse_dates(table: Table) -> list[Int[np.ndarray, " rows"]]:
    """Microseconds in UTC, under each order of day, month and year that fits every row.

    A cell is split at its first colon. Either half has far fewer distinct values than the whole.
    """
    cells = table.columns["timestamp"]
    if match_cells(cells[:1], _BASIC_ISO).all():
        cells = pc.replace_substring_regex(cells, _BASIC_ISO, r"\1 \2:\3:\4")
        cells = pc.replace_substring_regex(cells, r":(\D|$)", r"\1")
    if match_cells(cells[:1], _YEAR_AFTER_CLOCK).all():
        cells = pc.replace_substring_regex(cells, _YEAR_AFTER_CLOCK, r"\1 \3 \2")
    marked = pc.replace_substring(cells, ":", ":\n", max_replacements=1)
    halves = pc.split_pattern(join_cells([marked, pa.scalar("", TEXT)], "\n"), "\n", max_splits=1)
    heads, tails = (pc.list_element(halves, index).dictionary_encode() for index in (0, 1))
    head_index, tail_index = np.asarray(heads.indices), np.asarray(tails.indices)
    days, hours = _parse_heads(table, heads.dictionary.to_pylist(), head_index)

    texts = pc.if_else(pc.equal(tails.dictionary, ""), pa.scalar("00", TEXT), tails.dictionary)
    fields = pc.extract_regex(texts, _AFTER_HOUR)
    table.refuse(to_mask(fields.is_null())[tail_index], "timestamp", _UNREADABLE)
    seconds = pc.replace_substring(pc.utf8_lpad(fields.field("second"), 1, "0"), ",", ".")
    seconds = np.asarray(seconds.cast(pa.float64()))
    seconds = seconds + 60 * np.asarray(fields.field("minute").cast(pa.int64()))
    half, hour = pc.ascii_lower(fields.field("half")), hours[head_index]
    morning, afternoon = (to_mask(pc.equal(half, name))[tail_index] for name in "ap")
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    clock = hour * _HOUR + np.round(seconds * 10**6).astype(np.int64)[tail_index]
    zones = fields.field("zone").dictionary_encode().take(tail_index)
    return [_convert_to_utc(table, day[head_index] * 24 * _HOUR + clock, zones) for day in days]


def _parse_heads(
    table: Table, heads: list[str], head_index: Int[np.ndarray, " rows"]
) -> tuple[list[Int[np.ndarray, " heads"]], Int[np.ndarray, " heads"]]:
    """The days since 1970 under each order that fits all of `heads`, and their hours."""
    given, hours = table.schema.options.dates, []
    days: dict[str, list[int]] = {order: [] for order in DATE_ORDERS if given in (None, order)}
    parse_day = functools.cache(_parse_day)
    for index, head in enumerate(heads):
        match = _DATE_AND_HOUR.fullmatch(unicodedata.normalize("NFKC", head[:100]).lower())
        assert match  # Its first group matches any text.
        hours.append(int(match[2] or 0))
        for order in list(days):
            if hours[-1] > 24 or (day := parse_day(match[1], order)) is None:
                del days[order]
            else:
                days[order].append(day)
        if not days:
            table.refuse(head_index == index, "timestamp", _UNREADABLE)
    return [np.array(values) for values in dict.fromkeys(map(tuple, days.values()))], np.array(
        hours
    )


def _parse_day(text: str, order: str) -> int | None:
    text = " ".join(re.split(r"[-/., ]+", _NOISE.sub("", text))).strip()
    for pattern in (*_FORMATS[order], *_UNAMBIGUOUS_FORMATS):
        with contextlib.suppress(ValueError):
            return (datetime.datetime.strptime(text, pattern) - datetime.datetime(1970, 1, 1)).days
    return None


def _convert_to_utc(
    table: Table, local: Int[np.ndarray, " rows"], zones: pa.DictionaryArray
) -> Int[np.ndarray, " rows"]:
    names, indices = zones.dictionary.to_pylist(), np.asarray(zones.indices)
    lower, offsets = [name.lower() for name in names], np.zeros(len(names), np.int64)
    for index, name in enumerate(lower):
        partner, paired_hours = _PAIRED_ZONE_HOURS.get(name, (None, 0))
        if match := _OFFSET.fullmatch(name):
            minutes = 60 * int(match[2]) + int(match[3] or 0)
            offsets[index] = (minutes if match[1] == "+" else -minutes) * _HOUR // 60
        elif name in _ZONE_HOURS or partner in lower:
            offsets[index] = _ZONE_HOURS.get(name, paired_hours) * _HOUR
        elif not (len(names) == 1 and name.isalpha()):  # One zone for all rows changes no order.
            rows = indices == index
            try:
                naive = pa.array(local[rows], pa.timestamp("us"))
                aware = pc.assume_timezone(
                    naive, names[index], ambiguous="earliest", nonexistent="earliest"
                )
            except pa.ArrowInvalid:
                problem = "has a time zone that is unknown or ambiguous: write it as +01:00"
                table.refuse(rows, "timestamp", problem)
            local[rows] = np.asarray(aware.cast(pa.int64()))
    return local - offsets[indices]
