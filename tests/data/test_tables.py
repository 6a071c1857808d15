import csv
import datetime
import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrec import Dataset, InputError, load_data

CLEAN = "user,item,timestamp,rating\n007,b,20,4.5\n007,a,10,3\n7,a,30,1\n7,c,30,2\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_data(path)

    return read


def history(data):
    return [data.items.names[item] for item in data.interactions.item]


def test_ids_stay_text_and_events_are_in_time_order(read):
    data = read(CLEAN)
    assert data.users.names == ["007", "7"]
    assert history(data) == ["a", "b", "a", "c"]
    assert data.interactions.moment.tolist() == [0, 1, 2, 2]
    assert data.interactions.rating.tolist() == [3, 4.5, 1, 2]


def test_without_timestamps_file_order_is_time_order(read):
    data = read("user,item\nu,z\nv,m\nu,a\n")
    assert history(data) == ["z", "a", "m"]
    assert data.interactions.moment.tolist() == [0, 1, 2]


SAME_AS_CLEAN = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Orders by user, 2024\n\n" + CLEAN,
    "padded title": "Orders,,,\n,,,\n" + CLEAN,
    "usual names": CLEAN.replace("user,item,timestamp,rating", "User ID,SKU,Date,STARS"),
    "extra column": CLEAN.replace("\n", ",x\n"),
    "joined exports": CLEAN.replace("7,a,30", "\ufeffuser,item,timestamp,rating\n7,a,30"),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "quoted after spaces": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_equals_the_clean_one(read, form):
    assert read(SAME_AS_CLEAN[form]).fingerprint() == read(CLEAN).fingerprint()


def test_every_format_and_frame_gives_the_same_dataset(read):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"user": str})
    parquet = io.BytesIO()
    pq.write_table(pa.table(frame), parquet)
    datasets = [
        read(gzip.compress(CLEAN.encode()), "LOG.CSV.GZ"),
        read(frame.to_json(orient="records", lines=True), "log.jsonl"),
        read(parquet.getvalue(), "log.parquet"),
        Dataset.from_tables(frame),
        Dataset.from_tables(frame.iloc[[2, 0, 3, 1]]),
        Dataset.from_tables(frame.astype({"item": "category"})),
        Dataset.from_tables(frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s"))),
        Dataset.from_tables(pl.from_pandas(frame)),
        Dataset.from_tables(pa.table(frame)),
    ]
    assert {data.fingerprint() for data in datasets} == {read(CLEAN).fingerprint()}


ids = st.one_of(
    st.sampled_from(["007", "7", "1e5", "#1", "a,b", 'a, "b"', "é", "a;b|c"]),
    st.text("ab ,;\"'", min_size=1, max_size=4).filter(lambda text: text == text.strip()),
)


@given(st.lists(st.tuples(ids, ids), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_awkward_ids_come_back_as_they_went_in(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("ids") / "log.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("user", "item"), *rows])
    data = load_data(path)
    users = [data.users.names[user] for user in data.interactions.user]
    assert list(zip(users, history(data), strict=True)) == sorted(rows, key=lambda row: row[0])


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S+02:00",
        "%Y/%m/%d %H:%M",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%y",
        "%d %B %Y",
        "%b %d, %Y",
        "%A, %B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_dates_are_ordered_however_they_are_spelled(spelling):
    days = [(2024, 2, 1), (2023, 12, 25), (2024, 1, 13), (2024, 1, 2)]
    times = [datetime.datetime(*day, 15, 30).strftime(spelling) for day in days]
    data = Dataset.from_tables({"user": ["u"] * 4, "item": list("dacb"), "timestamp": times})
    assert history(data) == list("abcd")


@pytest.mark.parametrize(
    "times",
    [
        ["1700000000000000002", "1700000000000000001"],
        ["10.5", "9,75"],
        ["2024-01-01T09:00:00Z", "2024-01-01T10:00:00+02:00"],
        ["01/02/2024", "01/01/2024"],  # Day or month first, the order is the same.
    ],
)
def test_close_times_keep_their_order(times):
    data = Dataset.from_tables({"user": ["u", "u"], "item": ["b", "a"], "timestamp": times})
    assert history(data) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,thing\nu,a\n", "no 'item' column: its header is 'user', 'thing'"),
        ("", "no 'user' and no 'item' column"),
        ("user_id,customer_id,item\nu,v,a\n", "'user_id' and 'customer_id' could each be the user"),
        ("Title\nuser,item\n\n \nu,a\nu,\n", "row 6, column 'item': the cell is empty"),
        ("user,item\nu,a\nu,b,c\n", "row 3: expected 2 columns, found 3"),
        ('user,item\nu,a\nu,"b\nu,c\n', "line 3: a quote opens a cell"),
        ("user,item,rating\nu,a,good\n", "row 2, column 'rating': 'good' is not a number"),
        ("user,item,time\nu,a,1\nu,b,\n", "row 3, column 'timestamp': the cell is empty"),
        ("user,item,time\nu,a,1\nu,b,2\nu,c,NA\n", "row 4, column 'timestamp': 'NA' is not"),
        ("user,item,date\nu,a,2024-01-01\nu,b,soon\n", "row 3, .* 'soon' is not a time"),
        ("user,item,date\nu,a,01/02/2024\nu,b,02/01/2024\n", "day, month or year first"),
        ("user,item,date\nu,a,24-01-31\nu,b,24-02-01\n", "day, month or year first"),
        ("user,item\nu,a\nitem,user\nb,u\n", "row 3 is the header again, in another order"),
        ("user,item,date\nu,a,13/02/2024\nu,b,02/13/2024\n", "not a time in the column's format"),
        ("user,item\nu,café\n".encode("latin-1"), "line 2 is not UTF-8"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_float_ids_are_whole_or_refused():
    assert Dataset.from_tables({"user": [1e15], "item": [7.0]}).users.names == ["1" + "0" * 15]
    with pytest.raises(InputError, match="may have lost digits"):
        Dataset.from_tables({"user": [1e18], "item": [7]})


def test_a_folder_joins_its_tables(tmp_path):
    turn = {"role": "user", "text": "Like e?", "items": ["e"]}
    (tmp_path / "Interactions.csv").write_text(CLEAN)
    (tmp_path / "items.csv").write_text("item,title,attributes\na,Ant,x| y|x\nd,,y\na,,z\n")
    (tmp_path / "graph.tsv").write_text('head\trelation\ttail\nA\tby\t"Al" Y\n')
    (tmp_path / "links.csv").write_text("item,entity\na,A\n")
    (tmp_path / "dialogues.jsonl").write_text(json.dumps({"id": 1, "turns": [turn]}))
    data = load_data(tmp_path)
    assert data.items.names == list("abcde")
    assert data.titles == ["Ant", *"bcde"]
    assert data.attributes.names == list("xyz")
    assert [data.item_attributes.row(i).tolist() for i in range(4)] == [[0, 1, 2], [], [], [1]]
    assert data.graph.entities.names == ['"Al" Y', "A"]
    np.testing.assert_array_equal(data.graph.item_entity, [1, -1, -1, -1, -1])
    assert (data.summary()["dialogues"], data.summary()["triples"]) == (1, 1)


def test_two_files_for_one_table_are_refused(tmp_path):
    for name in ("interactions.csv", "interactions.tsv"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match="keep one"):
        load_data(tmp_path)


def test_stray_quotes_in_a_tsv_lose_no_row(read):
    data = read('user\titem\treview\nu\ta\t"Great\nu\tb\tok\nu\tc\tfits a 12"\n')
    assert data.interactions.review == ['"Great', "ok", 'fits a 12"']


def test_json_lines_take_one_user_a_row_and_survive_half_an_emoji(read):
    with pytest.raises(InputError, match="column 'user' holds lists or objects"):
        read('{"user": [1, 2], "item": "a"}', "log.jsonl")
    data = read(r'{"user": 1.50, "item": "a", "review": "ok \ud83d", "more": {}}', "log.jsonl")
    assert (data.users.names, data.interactions.review) == (["1.50"], [r"ok \ud83d"])


def test_what_was_not_read_is_named(tmp_path):
    (tmp_path / "interactions.csv").write_text("user,item,time,city\nu,a,,Rome\n")
    (tmp_path / "stock.xlsx").touch()
    expected = {"interactions": ("time", "city"), "the folder": ("stock.xlsx",)}
    assert load_data(tmp_path).summary()["not_read"] == expected


def test_a_tsv_of_one_column_keeps_its_commas(tmp_path):
    (tmp_path / "interactions.csv").write_text("user,item\nu,a\n")
    (tmp_path / "items.tsv").write_text("item\nBilly Budd, Sailor\n")
    assert load_data(tmp_path).items.names == ["Billy Budd, Sailor", "a"]
