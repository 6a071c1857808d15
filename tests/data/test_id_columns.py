"""One id in several spellings, damaged ids, and markers for a missing one."""

import decimal
import io
import unicodedata
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jaxrec
from jaxrec import Dataset, InputError
from jaxrec.data.ids import Ids
from jaxrec.requests import decode_request, parse_pairs
from tests.data.events import list_events

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
UUIDS = [uuid.UUID(int=2**100 + n) for n in (1, 2)]


def read_users(users, **options):
    return Dataset.from_tables({"user": users, "item": ["a"] * len(users)}, **options).users.names


def test_spellings_of_one_id_merge_and_other_ids_stay_apart():
    assert read_users(["1.0", "1", "2.00", COMPOSED, DECOMPOSED]) == ["1", "2", COMPOSED]
    distinct = ["007", "1.1", "1.10", "2.0", "7"]
    assert read_users(distinct) == distinct
    assert read_users(["１２", "12", "３"]) == ["12", "３"] and Ids(["３"]).get_index("3") == 0
    assert read_users(["1.1", "2.0", "2"]) == ["1.1", "2"]


@pytest.mark.parametrize("stored", [["1", COMPOSED], ["1.0", DECOMPOSED]])
def test_an_id_is_found_by_either_spelling(stored):
    asked = ["1", "1.0", COMPOSED, DECOMPOSED, "01", "1.5"]
    assert Ids(stored).find(asked) == ([0, 0, 1, 1], ["01", "1.5"])
    assert Ids(asked).within(Ids(stored)).tolist() == [0, 0, 1, 1, -1, -1]


def test_tables_and_dialogues_share_an_id_across_spellings():
    data = Dataset.from_tables(
        {"user": ["u"], "item": ["7.0"]},
        {"item": [7], "title": ["Seven"]},
        {"head": ["1.0"], "relation": ["by"], "tail": ["x"]},
        {"item": ["7.0"], "entity": ["1"]},
        [{"turns": [{"role": "user", "text": "", "items": ["7.0"]}]}],
    )
    assert (data.titles, data.graph.item_entity.tolist()) == (["Seven"], [0])
    assert data.dialogues[0].turns[0].items == ("7",)


def test_a_request_may_spell_a_user_either_way(tmp_path):
    log = {"user": ["1.0"] * 3 + ["2.0"] * 3, "item": list("abcbcd")}
    model = jaxrec.train("popular", Dataset.from_tables(log), tmp_path)
    for user in ("1", "1.0", 1, 1.0, np.float32(1)):
        answer = model.recommend(user=user)
        assert ([item.id for item in answer.items], answer.unknown) == (["d"], {})
    with pytest.raises(InputError, match="must be text"):
        model.recommend(user=1e18)


@pytest.mark.parametrize("marker", ["NULL", "\\N", "nan", "None", "NA", "#N/A", "guest"])
def test_a_marker_among_ids_of_another_pattern_is_a_missing_id(marker):
    with pytest.raises(InputError, match=r"row 3, column 'user'.*--skip_incomplete"):
        read_users(["u1", "u2", marker])
    assert read_users(["u1", "u2", marker], skip_incomplete=True) == ["u1", "u2"]


def test_a_word_among_words_is_an_id():
    for users in (["NA", "ann", "bo7", "nan", "null"], ["ACME", "NULL"]):
        assert read_users(users) == users
    assert read_users(["ann", "bob", "NULL"], skip_incomplete=True) == ["ann", "bob"]


def test_an_address_is_no_word_and_sixteen_bytes_may_be_text():
    assert read_users(["a@x.org", "b@x.org", "nan"], skip_incomplete=True) == ["a@x.org", "b@x.org"]
    assert read_users(pa.array([b"customer-0000001"], pa.binary(16))) == ["customer-0000001"]


def test_a_marker_is_no_title_attribute_or_time(read_files):
    files = {"items.csv": "item,title,brand\na,NULL,\\N\nb,Bee,x\n"}
    files["interactions.csv"] = "user,item,time\nu,a,1\nu,b,NULL\n"
    data = read_files(files, skip_incomplete=True)
    assert (data.titles, data.attributes.names, list_events(data)) == (["a", "Bee"], ["x"], ["u:a"])


def test_a_shops_guests_are_set_aside_and_counted(read_files):
    data = read_files("customer,sku,quantity\n1,a,2\n,b,1\nNULL,c,1\n")
    assert list_events(data) == ["1:a"] and data.items.names == ["a"]
    assert "Set aside in interactions, no user: 2" in data.notes()


@pytest.mark.parametrize(
    ("log", "listed", "message"),
    [
        (["9.78031E+12"], ["9780306406157"], "a spreadsheet has rounded"),
        (["a"], ["a", "9,78E+12"], "a spreadsheet has rounded"),
        (["two\nlines"], [], "line break"),
        (["001", "002", "100", "101", "102"], ["1", "2", "100", "101", "102"], "leading zeros"),
        (["1", "2", "100"], ["001", "002", "100"], "leading zeros"),
        (["11", "12", *"abcdef"], ["011", "012", *"aghijkl"], "leading zeros"),
        (["ab1", "ab2", "3"], ["AB1", "AB2", "3"], "letter case"),
        ([f"{n}" * 17 for n in (1, 2)], [f"{n}" * 15 + "00" for n in (1, 2)], "past the 15th"),
        ([*map(str, range(30))], ["0", *(f"p{n}" for n in range(30))], "lists only 1 of the items"),
    ],
)
def test_damaged_or_mismatched_ids_are_refused(log, listed, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_tables({"user": ["u"] * len(log), "item": log}, {"item": listed})


def test_a_row_of_dashes_is_blank_and_a_graph_cannot_have_rounded_ids(read_files):
    assert list_events(read_files("user,item,rating\n-,-,-\nu,a,4\n")) == ["u:a"]
    with pytest.raises(InputError, match=r"column 'head'.* a spreadsheet has rounded"):
        Dataset.from_tables(graph={"head": ["1.1E+01"], "relation": ["by"], "tail": ["x"]})


def test_ids_that_differ_in_zeros_on_purpose_are_kept():
    log = {"user": ["u"] * 4, "item": ["007", "7", "008", "8"]}
    assert len(Dataset.from_tables(log, {"item": ["7", "8", "9"]}).items) == 5


@pytest.mark.parametrize(
    ("frame", "values"),
    [
        *((frame, UUIDS) for frame in (dict, pd.DataFrame, pl.DataFrame)),
        *((frame, [85123, "85123A"]) for frame in (dict, pd.DataFrame)),
        *((frame, [1, 2**70]) for frame in (dict, pd.DataFrame)),
        (dict, [decimal.Decimal(1), decimal.Decimal(2)]),
        (dict, np.array([1, 2], np.uint8)),
        (dict, np.array(["a", "b"])),
        (pd.DataFrame, pd.array([1, 2], "Int64")),
        (pd.DataFrame, pd.Categorical([1, "a"])),
        (pl.DataFrame, pl.Series([1, 2**70], dtype=pl.Int128)),
        (pl.DataFrame, pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"]))),
    ],
)
def test_an_id_column_may_have_any_type(frame, values):
    data = Dataset.from_tables(frame({"user": ["u", "u"], "item": values}))
    assert list_events(data) == [f"u:{value}" for value in values]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_parquet_with_uuids(read_files, kind):
    content = io.BytesIO()
    items = pa.array([one.bytes for one in UUIDS], kind)
    pq.write_table(pa.table({"user": [b"u", b"u"], "item": items}), content)
    assert list_events(read_files({"a.parquet": content.getvalue()})) == [f"u:{i}" for i in UUIDS]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_pairs_may_be_a_frame(frame):
    columns = {"Product": ["b", "a"], "other": [0, 0], "user_id": [2.0, 1.0]}
    assert parse_pairs(frame(columns)) == (["2", "1"], ["b", "a"])
    with pytest.raises(InputError, match="row 2"):  # Or the ratings would shift by a row.
        parse_pairs(frame({"user": ["u", None, "v"], "item": ["a", None, "b"]}))


def test_a_request_cannot_have_a_key_twice():
    with pytest.raises(InputError, match="the key 'exclude' more than once"):
        decode_request(b'{"exclude": ["a"], "k": 1, "exclude": ["b"]}')
