"""Lists that are written in one cell."""

import json

import polars as pl
import pytest

from jaxrec import Dataset, InputError
from tests.data.events import list_events

GENRES = [["Noir"], ["Jazz", "Noir", "Folk"], ["Noir", "Jazz"], ["Kid's", "Folk"], []]


def list_attributes(header, cells):
    data = Dataset.from_tables(items={"item": list(range(len(cells))), header: cells})
    rows = map(data.item_attributes.row, range(len(cells)))
    return [[data.attributes.names[index] for index in row] for row in rows]


@pytest.mark.parametrize("header", ["genre", "genres"])
@pytest.mark.parametrize(
    "spell",
    [
        ", ".join,
        ",".join,
        "; ".join,
        "|".join,
        list,
        str,
        json.dumps,
        lambda values: str(tuple(values)),
        lambda values: str([values]),
        lambda values: "[" + " ".join(map(repr, values)) + "]",
        lambda values: "{" + ",".join(values) + "}",
        lambda values: ", ".join(map(repr, values)),
    ],
)
def test_every_spelling_of_a_list_gives_its_values(header, spell):
    assert list_attributes(header, [spell(one) for one in GENRES]) == list(map(sorted, GENRES))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("brand", ["Acme", "Smith, Jr.", "Smith", "Bolt, Inc."]),
        ("authors", ["Ann Lee", "Smith, Jr.", "Bo Chan"]),
        ("authors", ["Lee, Ann", "Chan, Ann", "Lee, Bo", "Marsh, Cy"]),
        ("artists", ["Blur", "Earth, Wind & Fire", "Oasis"]),
        ("city", ["Lyon, France", "Nice, France", "Rome, Italy"]),
        ("sizes", ["1,000 ml", "2,000 ml", "Set (red, blue)", "Set (blue, red)"]),
        ("size", ["5", "5,5", "6", "6,5", "7"]),
        ("categories", ["Clothing, Shoes & Jewelry", "Books", "Patio, Lawn & Garden"]),
        ("city", ["Seattle, Washington", "Washington, DC", "Austin, Texas"]),
        ("authors", ["King, Stephen", "Austen, Jane", "Homer"]),
        ("tags", ["[REC]", "found footage"]),
    ],
)
def test_a_name_with_a_comma_stays_whole(header, cells):
    assert list_attributes(header, cells) == [[cell] for cell in cells]


@pytest.mark.parametrize("spell", ["|".join, list, str, "; ".join])
def test_a_value_of_a_list_keeps_its_own_commas(spell):
    lists = [["Pots, Pans", "Home"], ["Home", "Pans, Pots"]]
    assert list_attributes("categories", [spell(one) for one in lists]) == list(map(sorted, lists))


def test_co_authors_are_a_list_although_none_comes_twice():
    cells = ["Ann Lee", "Bo Chan, Cy Marsh", "Di Ito, Ed Roy, Flo Park"]
    assert list(map(len, list_attributes("authors", cells))) == [1, 2, 3]


def test_json_escapes_in_a_list_are_decoded():
    cell = json.dumps(["é 🎵", 'a "b"']).replace('"b', '"b\\/c')
    assert list_attributes("tags", [cell]) == [['a "b/c"', "é 🎵"]]


def test_a_column_of_objects_is_listed_as_unread(read_files):
    line = {"item": "a", "attributes": {"Parking": True}, "style": [{"x": 1}], "tags": ["x"]}
    data = read_files({"interactions.csv": "user,item\nu,a\n", "items.jsonl": json.dumps(line)})
    assert (data.attributes.names, data.not_read) == (["x"], {"items": ("attributes", "style")})
    for cells in ([{"id": 1}, None, None], ["[]", "[]", "[{'id': 1, 'name': 'Noir'}]"]):
        data = Dataset.from_tables(items={"item": list("abc"), "genres": cells})
        assert (data.attributes.names, data.not_read) == ([], {"items": ("genres",)})


@pytest.mark.parametrize(
    "files",
    [
        {"a.inter": "user_id:token\titem_id:token_seq\n1\t30 10 20\n2\t10\n"},
        {"a.csv": 'user,item\n1,"[30, 10, 20]"\n2,[10]\n3,[]\n'},
        {"a.csv": "user,item\n1,\"['30', '10', '20']\"\n2,['10']\n"},
        {"a.csv": "user,items\n1,30|10|20\n2,10\n"},
        {"a.csv": "user,item_ids\n1,30 10 20\n2,10\n"},
        {"a.jsonl": '{"user": 1, "items": [30, 10, 20]}\n{"user": 2, "items": 10}'},
        {"a.txt": "1 30 10 20\n\n2 10\n3\n"},
        {"a.inter": "user\titem:token_seq\ttimestamp:float_seq\n1\t10 20 30\t2 3 1\n2\t10\t1"},
    ],
)
def test_a_history_in_one_cell_is_an_event_for_each_item(read_files, files):
    assert list_events(read_files(files)) == ["1:30", "1:10", "1:20", "2:10"]


def test_ids_with_spaces_or_thousands_are_no_lists(read_files):
    assert list_events(read_files("user,items\nu,red mug\n")) == ["u:red mug"]
    for id in ("1,234,567", "4 006381 333931", "{6F9619FF-8B86}"):
        assert list_events(read_files(f'user,item\nu,"{id}"\nu,"{id}"\n')) == [f"u:{id}"] * 2


@pytest.mark.parametrize("separator", ",| ")
def test_a_baskets_other_columns_may_be_lists_or_one_value(read_files, separator):
    rows = 'u,"a1,b1","5,1","1,-1",2024-01-02 10:00\nu,"c1,d1","4,3","1,1",2024-01-01 10:00\n'
    rows = rows.replace('",', '";').replace("u,", "u;").replace(",", separator)
    events = read_files("user;items;ratings;quantity;date\n" + rows).interactions
    assert (events.rating.tolist(), events.moment.tolist()) == ([4, 3, 5, 1], [0, 0, 1, 1])
    assert events.marked_negative.tolist() == [False, False, False, True]


def test_polars_lists_of_text():
    log = pl.DataFrame({"user": ["a", "b"], "item": [["x", "y"], ["z"]]})
    assert list_events(Dataset.from_tables(log)) == ["a:x", "a:y", "b:z"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": '{"user": {"0": "u"}, "item": {"0": "a"}}'},
        {"a.json": '{"user": "u", "items": [{"id": "10"}]}'},
        {"a.csv": "user,items\nu,\"[{'id': 'a', 'qty': 1}]\"\n"},
    ],
)
def test_objects_are_no_ids(read_files, files):
    with pytest.raises(InputError, match="holds lists or objects"):
        read_files(files)


def test_parallel_lists_must_be_as_long(read_files):
    with pytest.raises(InputError, match=r"row 2, column 'rating'.* one value for each"):
        read_files({"a.inter": "user:token\titem:token_seq\trating:float_seq\n1\t10 20\t5\n"})
