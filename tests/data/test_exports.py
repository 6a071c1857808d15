"""Exports as people make them: other names, other forms, and input past the limits."""

import csv
import datetime
import gzip
import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxrec import Dataset, InputError, limits, load_data
from jaxrec.cli.main import run
from jaxrec.data.nesting import require_shallow
from jaxrec.inspection import inspect
from jaxrec.requests import parse_request


def folder(path, **files):
    for name, text in files.items():
        (path / name.replace("_", ".")).write_text(text, "utf-8")
    return path


IDS = st.sampled_from(["007", "7", "1e5", "a,b", "a;b", 'say "x"', "é", "=1+1"])
REVIEWS = st.sampled_from(["fine", "one,\ntwo", '"So"; good', "很好"])
ROWS = st.tuples(IDS, IDS, st.integers(0, 4), st.sampled_from([1.0, 3.5, 5.0]), REVIEWS)
TIMES = [
    lambda moment: int(moment.timestamp()),
    lambda moment: int(moment.timestamp() * 1000),
    lambda moment: moment.isoformat(),
    lambda moment: moment.strftime("%d %b %Y %H:%M:%S"),
]


@settings(max_examples=25)
@given(st.lists(ROWS, min_size=1, max_size=8), st.sampled_from(TIMES), st.data())
def test_a_random_table_reads_the_same_in_every_form(tmp_path_factory, rows, spell, data):
    names, path = (
        ["user", "item", "timestamp", "rating", "review"],
        tmp_path_factory.mktemp("forms"),
    )
    clean = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    start = datetime.datetime(2023, 12, 20, tzinfo=datetime.UTC)
    times = [spell(start + datetime.timedelta(days=9 * n, seconds=n)) for n in clean["timestamp"]]
    renamed = zip(["User ID", "SKU", "Date", "stars", "Review"], clean.values(), strict=True)
    export = dict(renamed) | {"Date": times, "till": ["x"] * len(rows)}
    export = {name: export[name] for name in data.draw(st.permutations(list(export)))}
    separator, end = (
        data.draw(st.sampled_from(",;\t")),
        data.draw(st.sampled_from(["\n", "\r\n", "\r"])),
    )
    stars = [str(one).replace(".", "," if separator == ";" else ".") for one in export["stars"]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows([["Sales report"], [], [f" {name} " for name in export]])
    for row in zip(*(export | {"stars": stars}).values(), strict=True):
        writer.writerows([row, []])
    lines = (
        json.dumps(dict(zip(export, row, strict=True)))
        for row in zip(*export.values(), strict=True)
    )
    files = {"a.csv": text.getvalue().replace("\n", end), "a.jsonl": end.join(lines)}
    for name, content in files.items():
        (path / name).write_bytes(content.encode("utf-8-sig"))
        (path / f"{name}.gz").write_bytes(gzip.compress(content.encode()))
    pq.write_table(pa.table(export), path / "a.parquet")
    forms = [load_data(file) for file in path.iterdir()]
    forms += [
        Dataset.from_tables(frame(export)) for frame in (pd.DataFrame, pl.DataFrame, pa.table)
    ]
    assert {one.fingerprint() for one in forms} == {Dataset.from_tables(clean).fingerprint()}


def test_ties_keep_file_order_and_huge_times_their_precision():
    times = [2**62 + 1, 2**62, -(2**62), 2**62]
    events = Dataset.from_tables(dict(user=["u"] * 4, item=list("adcb"), time=times)).interactions
    assert (events.item.tolist(), events.moment.tolist()) == ([2, 3, 1, 0], [0, 1, 1, 2])


def test_named_columns_and_tables_win_and_may_differ_between_tables(tmp_path):
    orders = "user,Buyer,Ref,date,when\nx,ann,a,1,2\nx,ann,b,2,1\n"
    products = "Code,Label,shade,size\na,Ant,red,S\n"
    folder(tmp_path, orders_csv=orders, products_csv=products, items_csv="item\nz\n")
    columns = dict(user="buyer", item=["Ref", "Code"], timestamp="when", title="Label")
    tables = dict(interactions="orders.csv", items=tmp_path / "products.csv")
    data = load_data(tmp_path, columns | dict(attributes="shade"), tables)
    assert (data.users.names, data.titles, data.attributes.names) == (
        ["ann"],
        ["Ant", "b"],
        ["red"],
    )
    assert data.interactions.item.tolist() == [1, 0]
    unread = load_data(tmp_path / "orders.csv", dict(item="Ref", timestamp=""))
    assert unread.not_read == {"interactions": ("Buyer", "date", "when")}


def test_several_attribute_columns_stay_apart():
    items = dict(item=["a", "b"], Genre=["x | y", None], city=["x", "z"], attributes=["w", ""])
    data = Dataset.from_tables(items=items | dict(price=[1, 2]))
    assert data.attributes.names == ["city=x", "city=z", "genre=x", "genre=y", "w"]
    assert data.item_attributes.row(1).tolist() == [1] and data.not_read == {"items": ("price",)}


def test_one_export_may_hold_the_items_columns_too(tmp_path):
    folder(tmp_path, log_csv="user,item,what,brand,city\nu,a,Ant,Acme,Rome\nv,a,Ant,Acme,Oslo\n")
    data = load_data(tmp_path / "log.csv", dict(title="what", attributes="brand"))
    assert (data.titles, data.attributes.names) == (["Ant"], ["Acme"])
    assert data.not_read["interactions"] == ("city",)


def test_recboles_atomic_files(tmp_path):
    files = dict(
        x_inter="user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t2\t4\t9\n",
        x_item="item_id:token\tmovie_title:token_seq\tclass:token_seq\n2\tA Film\tWar Drama\n",
        x_kg="head_id:token\trelation_id:token\ttail_id:token\nm.1\tby\tm.2\n",
        x_link="item_id:token\tentity_id:token\n2\tm.1\n",
    )
    data = load_data(folder(tmp_path, **files))
    assert (data.titles, data.attributes.names) == (["A Film"], ["Drama", "War"])
    assert (data.interactions.rating.tolist(), data.graph.item_entity.tolist()) == ([4], [0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tables=interactions:o.csv", "no 'user' column: .* give --columns=user:NAME"),
        ("--tables=interactions:p.csv", "there is no file .*p.csv for the interactions"),
        ("--tables=order:o.csv", "unknown table 'order'"),
        ("--tables=o.csv", "write each part of --tables as OURS:YOURS"),
        ("--tables=interactions:o.csv --columns=users:who", "did you mean 'user'"),
        ("--tables=interactions:o.csv --columns=user:who,timestamp:,rating:x", "values under 'x'"),
        ("--tables=interactions:o.csv --columns=user:who", "row 3.* in a finer unit than others"),
    ],
)
def test_a_mistake_in_naming_gives_the_way_out(tmp_path, capsys, flags, message):
    folder(tmp_path, o_csv="who,item,time\nu,a,1700000001\nu,b,1700000000000\n")
    assert run(["inspect", f"--data={tmp_path}", *flags.split()]) == 2
    with pytest.raises(InputError, match=message):
        raise InputError(capsys.readouterr().err)


@pytest.mark.parametrize(
    ("text", "hints", "history"),
    [
        ("user,item,Time,Date\nu,a,10:00,2024-01-02\nu,b,09:00,2024-01-02\n", {}, "ba"),
        ("user,item,date\nu,a,01/02/24\nu,b,02/01/24\n", dict(dates="dmy"), "ba"),
        ("user,item,date\nu,a,01/02/24\nu,b,02/01/24\n", dict(dates="mdy"), "ab"),
        ("user,item,time\nu,a,1700000000.000000002\nu,b,1700000000.000000001\n", {}, "ba"),
        ('user,item,"Order\nDate"\nu,a,2\nu,b,1\n', {}, "ba"),
        ("user,item\nu,a\nUser, Item\nu,b\n", {}, "ab"),
        ("user,item,x\nu,a,1\nuser,item,time\n", dict(columns=dict(timestamp="")), "a"),
        ("id,user,ref\n1,u,a\n", dict(columns=dict(item=["ref"])), "a"),
        ("user,item,time\nu,a,1\n,b,2\nu,c,\n", dict(skip_incomplete=True), "a"),
    ],
)
def test_histories_from_awkward_exports(tmp_path, text, hints, history):
    data = load_data(folder(tmp_path, log_csv=text) / "log.csv", **hints)
    own = data.interactions.item[data.interactions.user == 0]
    assert "".join(data.items.names[item] for item in own) == history


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (dict(interactions_csv="User,User ID,item\nAnn,1,a\n"), "could each be the user"),
        (dict(interactions_csv="user,item\n,a\n"), "--skip_incomplete"),
        (dict(interactions_csv="user,item,date\nu,a,31012024\nu,b,01022024\n"), "--dates=dmy"),
        (dict(interactions_csv="user,item,date\nu,a,01.2024\n"), "has its month first"),
        (dict(interactions_csv="user,item,ts\nu,a,0\nu,a,1.7e12\nu,a,1.7e15\n"), "finer unit"),
        (dict(interactions_tsv='"user"\t"item"\n"u"\t"a "b"\n'), "line 2: a quote opens"),
        (
            dict(interactions_csv="user,item\n", links_csv="item,entity\na,x\na,y")
            | dict(graph_csv="head,relation,tail"),
            "earlier entity",
        ),
        (
            dict(interactions_csv="user,item\n" + "\n".join(f"u,{n}" for n in range(5)))
            | dict(items_csv="id\n" + "\n".join(f"x{n}" for n in range(5))),
            "lists no item of the interactions under 'id'",
        ),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_data(folder(tmp_path, **files))


def test_frames_and_json_with_awkward_cells(tmp_path):
    frame = pd.DataFrame(dict(user=pd.Categorical([12345678901.0] * 2), item=[85123, "85123A"]))
    data = Dataset.from_tables(frame.assign(label=[True, False], note=[1, "x"]))
    assert (data.users.names, data.items.names) == (["12345678901"], ["85123", "85123A"])
    assert data.interactions.rating.tolist() == [1, 0]
    items = pl.DataFrame(dict(item=["a", "b"], tags=[["x", None], None]))
    assert Dataset.from_tables(items=items).attributes.names == ["x"]
    folder(tmp_path, interactions_csv="user,item\n", a_csv="item,tag,tag\na,x,y\n")
    folder(tmp_path, a_jsonl='{"item": "a", "categories": [["x", "y"]]}')
    found = [
        load_data(tmp_path, tables={"items": name}).attributes.names
        for name in ("a.csv", "a.jsonl")
    ]
    assert found == [["tag=x", "tag=y"], ["x", "y"]]


def test_inspect_says_what_was_understood(tmp_path, capsys):
    log = "Report\nCustomer,SKU,till\nu,a,1\n\nu,a,1\n \nu,b,1\nv,a,1\n,,4\nCustomer,SKU,till\n"
    found = inspect(load_data(folder(tmp_path, interactions_csv=log, items_csv="item,tags\na,x\n")))
    reading = found["tables"]["interactions"]
    assert (reading["columns"], reading["rows"]) == ({"user": ["Customer"], "item": ["SKU"]}, 4)
    assert sum(reading["set_aside"].values()) == log.count("\n") - 1 - 4
    assert found["history_lengths"] == {"least": 1, "median": 2, "mean": 2, "most": 3}
    assert (found["repeat_share"], found["graph_coverage"]) == (0.25, 0.5)
    assert found["models"] == ["precrs", "sasrec", "popular"]
    assert run(["inspect", f"--data={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert "from Customer" in printed and "daml, deepconn, mf: the data has no ratings" in printed


def test_input_past_a_limit_is_refused(tmp_path):
    # What follows the long line is not gzip, so this passes only if reading stops there.
    long = gzip.compress(b"user,item\nu,a\n" + b"x" * 3 * limits.LINE_BYTES, 1)
    (tmp_path / "long.csv.gz").write_bytes(long + b"damage")
    with pytest.raises(InputError, match="line 3 is over the limit of 16,777,216 bytes"):
        load_data(tmp_path / "long.csv.gz")
    with pytest.raises(InputError, match=r"row 2, column 'item'.* over the limit of 1,000,000"):
        Dataset.from_tables(dict(user=["u", "v"], item=["é" * 10**6, "a" * (10**6 + 1)]))
    folder(tmp_path, deep_jsonl='{"user": "u", "item": "a", "x": ' + "[" * 10**5)
    with pytest.raises(InputError, match="line 1 is nested over the limit of 64"):
        load_data(tmp_path / "deep.jsonl")
    require_shallow(json.dumps(['\\"[{' * 99, *[[]] * 99]), "brackets in text, and side by side")
    endless = {"items": iter(str, None), "turns": iter(dict, None)}
    for field, value in endless.items():
        with pytest.raises(InputError, match=f"{field} has over the limit"):
            parse_request({field: value}, [field])
