"""Which column is the time, and the order that it gives."""

import datetime
import zoneinfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrec import Dataset, InputError
from jaxrec.data import needs
from tests.data.events import list_events

FILE_ORDER = "No timestamp was found, so file order is taken for time order"


def order_items(columns, /, **options):
    """The order of one user's items a, b, c, … as their rows are given."""
    count = len(next(iter(columns.values())))
    data = Dataset.from_tables(
        {"user": ["u"] * count, "item": list("abcdefgh"[:count])} | columns, **options
    )
    return "".join(data.items.names[item] for item in data.interactions.item)


@pytest.mark.parametrize(
    "times",
    [
        ["20240310T013000Z", "20240309T235959Z"],
        ["20240310T0130Z", "20240310T0200+0100"],
        ["2024-03-10 01:00:00.000 -0500", "2024-03-10 05:59:59.999 +0000"],
        ["2024-03-10 01:00:00,5 +05:30", "2024-03-10 01:00:00,25 +05:30"],
        ["13 Sept 2024", "2 September 2024"],
        ["Sept. 13th, 2024 at 1:05 p.m.", "Sept. 13th, 2024 at 12:30 p.m."],
        ["3/13/2024, 1:05\u202fPM", "3/13/2024, 11:05\u202fAM"],
        ["3/13/2024 1:05 AM", "3/13/2024 12:05 AM"],
        ["2024-03-31 03:00:00 BST", "2024-03-31 00:30:00 GMT"],
        ["2024-10-27 01:10:00 GMT", "2024-10-27 01:50:00 BST"],
        ["2024-11-03 01:10 CST", "2024-11-03 01:50 CDT"],
        ["2024-01-02 10:00 IST", "2024-01-02 09:00 IST"],
        ["2024-07-01 12:00 Europe/London", "2024-07-01 12:30 Europe/Paris"],
        ["Sun Mar 10 2024 01:00:00 GMT-0500 (EST)", "Sun Mar 10 2024 05:00:00 GMT+0000 (GMT)"],
        ["2024-01-02 00:01", "2024-01-02"],
    ],
)
def test_the_first_time_is_the_later(times):
    assert order_items({"timestamp": times}) == "ba"


@given(
    st.lists(st.integers(10**9, 2 * 10**9), min_size=2, max_size=8, unique=True),
    st.sampled_from(["%a, %d %b %Y %H:%M:%S %z", "%B %d, %Y %I:%M:%S %p %Z", "%Y%m%dT%H%M%S%z"]),
    st.sampled_from(["Europe/Berlin", "America/New_York", "America/Chicago"]),
)
def test_local_times_are_ordered_as_their_instants(seconds, spelling, zone):
    moments = (datetime.datetime.fromtimestamp(one, zoneinfo.ZoneInfo(zone)) for one in seconds)
    expected = "".join(item for _, item in sorted(zip(seconds, "abcdefgh", strict=False)))
    assert order_items({"timestamp": [one.strftime(spelling) for one in moments]}) == expected


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["010124", "123123"], "mdy"),
        ([10124, 311223], "dmy"),
        (["01012024", "31122023"], "dmy"),
        (["010120240930", "123120230930"], "mdy"),
        (["240101", "231231"], "ymd"),
    ],
)
def test_a_date_written_as_one_number_needs_its_order(times, order):
    with pytest.raises(InputError, match="--dates="):
        order_items({"timestamp": times})
    assert order_items({"timestamp": times}, dates=order) == "ba"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"timestamp": ["2024-01-01 10:00 IST", "2024-01-01 10:00 EST"]}, "unknown or ambiguous"),
        ({"timestamp": ["2024-02-30", "2024-02-01"]}, "row 1.* is not a time"),
        ({"timestamp": ["1.70001E+12", "1.7E+12"]}, "rounded by a spreadsheet"),
        ({"seen_at": ["2024-01-01", "2024-01-02"], "time": [90, 45]}, "timestamp:seen_at"),
        ({"date": ["2024-01-01", "2024-01-02"], "time": [10, 5]}, "timestamp:date"),
        (dict.fromkeys(["paid", "sent"], ("2024-01-01", "2024-01-02")), "timestamp:paid"),
    ],
)
def test_an_order_that_could_be_wrong_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        order_items(columns)


@pytest.mark.parametrize(
    "columns",
    [
        {"InvoiceDate": ["2023-11-17 22:13", "2023-11-16 22:13"]},
        {"when": ["13/02/2024", "12/02/2024"]},
        {"seen": [datetime.date(2024, 1, 2), datetime.date(2024, 1, 1)]},
        {"added": ["Wed Aug 30 00:00:00 -0700 2017", "Wed Aug 30 06:00:00 +0000 2017"]},
        {"reviewTime": ["09 13, 2009", "10 14, 2008"]},
        {"order_date": ["2024-01-01"] * 2, "order_time": ["10:00", "9:00"]},
        {"InvoiceDate": [45365.5, 45347.25]},
        {"played_at": [1700000002, 1700000001]},
        {"day": ["2024-01-01"] * 2, "time": ["10:00", "9:00"]},
        {"SaleDate": ["2024-01-01"] * 2, "SaleTime": ["10:00", "9:00"]},
        {"bought": ["2024-01-02", "2024-01-01"], "returned": [None, "2024-01-03"]},
    ],
)
def test_the_only_column_of_dates_is_the_timestamp(columns):
    assert order_items(columns) == "ba"
    assert order_items(columns, columns={"timestamp": ""}) == "ab"


def test_other_columns_leave_file_order_and_that_is_said():
    log = {"user": list("uuvv"), "item": list("baba"), "phone": [1700000004, 1700000003] * 2}
    log |= {"premiere": ["2001-01-01", "1999-01-01"] * 2, "version": ["1.2.10", "1.2.9"] * 2}
    log["release_date"] = ["2004-01-01", "2003-01-01", "2002-01-01", "2001-01-01"]
    log["arrived"] = ["1990-01-01"] * 2 + ["1980-01-01"] * 2
    for columns in (log, {name: log[name] for name in ("user", "item")}):
        data = Dataset.from_tables(columns)
        assert list_events(data) == ["u:b", "u:a", "v:b", "v:a"] and FILE_ORDER in data.notes()


def test_sessions_of_one_day_are_refused_with_a_flag_that_works():
    log = {"user": ["s"] * 3, "item": list("abc"), "date": ["2024-01-01"] * 3}
    with pytest.raises(InputError, match=r"--columns=timestamp:$"):
        needs.sequence(Dataset.from_tables(log))
    needs.sequence(Dataset.from_tables(log, columns={"timestamp": ""}))
