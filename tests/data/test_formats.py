"""Files with no header, in parts, in other encodings and in other containers."""

import datetime
import io
import json
import re
import shlex

import pandas as pd
import pytest
import xlsxwriter

from jaxrec import InputError, load_data
from jaxrec.cli.main import run
from tests.data.events import list_events

HEADER = ["user", "item", "rating", "timestamp"]
ROWS = [[1, 20, 4, 1700000002], [1, 10, 5, 1700000001], [2, 10, 3, 1700000003]]
EVENTS = ["1:10", "1:20", "2:10"]


def join_rows(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def write_workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


@pytest.mark.parametrize("separator", [",", "\t", ";", "::", " ", "   "])
def test_the_flag_suggested_for_no_header_reads_every_row(read_files, tmp_path, capsys, separator):
    expected = read_files(join_rows([HEADER, *ROWS], separator))
    assert list_events(expected) == EVENTS
    with pytest.raises(InputError, match="has no header") as refusal:
        read_files(join_rows(ROWS, separator))
    (flag,) = re.findall(r"--\S+", str(refusal.value))
    assert run(["inspect", f"--data={tmp_path / 'log.csv'}", *shlex.split(flag), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ratings"] == {"count": 3, "least": 3, "most": 5}
    for rows in (ROWS, [HEADER, *ROWS]):
        data = read_files(join_rows(rows, separator), column_names=HEADER)
        assert data.fingerprint() == expected.fingerprint()


def test_column_names_with_a_title_and_commas_in_the_first_row(read_files):
    data = read_files("# Exported today\n\na,b\tx\nc\ty\n", column_names=["user", "item"])
    assert list_events(data) == ["a,b:x", "c:y"]


def test_column_names_are_for_the_table_that_they_describe(read_files):
    files = {"interactions.csv": "user,item\nu,a\n", "items.csv": "a,Ant\n"}
    assert read_files(files, column_names=["item", "title"]).titles == ["Ant"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (join_rows(ROWS), dict(column_names=HEADER[:3]), "does not have the 3 columns"),
        (join_rows(ROWS), dict(column_names=list("abcd")), "--column_names has no 'user'"),
        (join_rows([ROWS[0], ROWS[2]], " "), {}, "has no header"),
        ("ann,tea\nbob,mug\n", {}, "--columns=user:NAME,item:NAME; or .*--column_names=user,item"),
        ("user,item\nu,a,\nu,b,c\n", {}, "row 2: expected 2 columns, found 3"),
        ('user,item\nu,"12 inch\nu,b\nv,pizza 12"\n', {}, "row 2: stray quotes"),
        ('user,item,review\nu,a,"Great\nu,b,fits a 12"\n', {}, "row 2: stray quotes"),
        ("user,item\nu,é\n".encode("cp1252"), {}, "--encoding=cp1252"),
        ("user,item\n", dict(encoding="klingon"), "unknown encoding 'klingon'"),
    ],
)
def test_a_refusal_names_the_cause(read_files, text, options, message):
    with pytest.raises(InputError, match=message):
        read_files(text, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf-16", "utf-8"])
def test_a_named_encoding(read_files, encoding):
    files = {
        "interactions.csv": "user,item\nu,é\n",
        "items.json": '[{"item": "é", "title": "Café"}]',
    }
    data = read_files(
        {name: text.encode(encoding) for name, text in files.items()}, encoding=encoding
    )
    assert data.titles == ["Café"]


@pytest.mark.parametrize(
    "text",
    [
        join_rows([HEADER]) + join_rows(ROWS, end=",\n"),
        join_rows([HEADER], end=",,\n") + join_rows(ROWS),
        join_rows([HEADER, *ROWS], end=",\n"),
    ],
)
def test_trailing_separators(read_files, text):
    data = read_files(text)
    assert (list_events(data), data.not_read) == (EVENTS, {})


def test_quotes_inside_cells(read_files):
    data = read_files('"user";"item";"review"\n"u";"a";"A \\"B\\"; C:\\\\"\n"u";"b";"x\\y"\n')
    assert data.interactions.review == ['A "B"; C:\\', "x\\y"]
    data = read_files('user,item,review\nu,a,"C:\\"\nu,b,"Great\nsoft, warm, cheap"\n')
    assert data.interactions.review == ["C:\\", "Great\nsoft, warm, cheap"]


@pytest.mark.parametrize("directory", ["", "interactions/", "interactions.csv/"])
def test_parts_are_one_table_in_order_of_name(read_files, directory):
    parts = {"part-10.csv": "Item,User\nc,u\n", "part-2.tsv": "user\titem\nu\tb\n"}
    parts |= {"part-1.csv": "user,item\nu,a\n", "part-3.csv": "user,item\n", "part-4.csv": ""}
    parts |= {"_SUCCESS": "", ".part-1.csv": "x", "README.txt": "About"}
    files = {directory + name: text for name, text in parts.items()}
    data = read_files(files | {"items.csv": "item,title\na,Ant\n"})
    assert (list_events(data), data.titles[0]) == (["u:a", "u:b", "u:c"], "Ant")


def test_a_pattern_or_a_list_names_the_parts(read_files, tmp_path):
    read_files({f"{name}.csv": f"user,item\nu,{name}\n" for name in ("d1", "d2", "x")})
    for data in (
        load_data(tmp_path / "d*.csv"),
        load_data(tmp_path, tables={"interactions": "d?.csv"}),
        load_data(tmp_path, tables={"interactions": ["d1.csv", "d2.csv"]}),
    ):
        assert list_events(data) == ["u:d1", "u:d2"] and len(data.files) == 2
    assert list_events(read_files({"[1].csv": "user,item\nu,a\n"})) == ["u:a"]


def test_partitioned_parquet_keeps_its_partition_column(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_parquet(tmp_path / "log", partition_cols=["user"])
    assert list_events(load_data(tmp_path / "log")) == EVENTS
    frame[:1].to_parquet(tmp_path / "a.parquet")
    frame[1:].astype({"user": float, "item": str}).to_parquet(tmp_path / "b.parquet")
    assert list_events(load_data(tmp_path / "*.parquet")) == EVENTS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.csv": "user,item,time\nu,b,1\n"}, r"differ in \['time'\].*--tables=interactions:"),
        ({"b.csv": "item,title\na,Ant\n"}, "--tables=interactions:"),
        ({"b.csv": "user,item\nu,b\n,c\n"}, r"b\.csv, row 3, column 'user'"),
        ({"a copy.csv": "user,item\nu,a\n"}, "has the same rows as"),
        ({"a.tsv": "user\titem\nu\tb\n"}, "one table twice"),
        (dict.fromkeys(["train.csv", "test.csv"], "user,item\n"), "test rows would be trained on"),
    ],
)
def test_files_that_are_not_parts_of_one_table_are_refused(read_files, files, message):
    with pytest.raises(InputError, match=message):
        read_files({"a.csv": "user,item\nu,a\n"} | files)


def test_a_json_array_is_a_table(read_files):
    records = [dict(zip(["user", "item", "rating", "seen_at"], row, strict=True)) for row in ROWS]
    assert list_events(read_files({"log.json": json.dumps(records, indent=1)})) == EVENTS


def test_a_workbook(read_files):
    start = datetime.datetime(2024, 1, 2)
    rows = [[*row[:3], start + datetime.timedelta(minutes=row[3] % 10)] for row in ROWS]
    sheets = {
        "About": [["Sales"]],
        "2023": [["Report"], [], HEADER, *rows[:2]],
        "2024": [HEADER, rows[2]],
    }
    sheets["Items"] = [["item", "title"], [10, "Ten"], [9780306406157, "Book"]]
    data = read_files({"shop.xlsx": write_workbook(sheets)})
    assert (list_events(data), data.interactions.rating.tolist()) == (EVENTS, [5, 4, 3])
    assert (data.items.names[-1], data.titles) == ("9780306406157", ["Ten", "20", "Book"])
    headless = {"a.xlsx": write_workbook({"a": ROWS})}
    assert list_events(read_files(headless, column_names=HEADER)) == EVENTS
    for content, message in [
        (headless["a.xlsx"], "has no header"),
        (write_workbook({"a": []}), "has no 'user'"),
        (write_workbook({"a": [[], HEADER, ROWS[0], [None, 10, 4, 5]]}), "sheet 'a', row 4"),
        (b"not a workbook", "cannot read the workbook"),
    ]:
        with pytest.raises(InputError, match=message):
            read_files({"a.xlsx": content})


def test_an_export_comes_before_the_workbook_beside_it(read_files):
    files = {"interactions.csv": "user,item\nu,a\n", "interactions.xlsx": b"unread"}
    assert read_files(files).not_read == {"the folder": ("interactions.xlsx",)}


def test_plural_and_prefixed_headers(read_files):
    files = {"interactions.csv": "User-ID,ISBN,Book-Rating\n1,x,7\n"}
    files["items.csv"] = "ISBN,Book-Title,authors,Publisher\nx,Dune,Herbert,Ace\n"
    data = read_files(files)
    assert (data.titles, data.attributes.names) == (["Dune"], ["Herbert"])
    assert data.interactions.rating.tolist() == [7]


def test_a_renamed_product_has_its_commonest_title(read_files):
    names = [("a", "Old"), ("a", "Mug"), ("a", "Mug"), ("a", "?"), ("b", "Pot"), ("b", "Teapot")]
    rows = [["u", *pair] for pair in [*names, ("c", "Jug"), ("c", "")]]
    data = read_files(join_rows([["CustomerID", "StockCode", "Description"], *rows]))
    assert data.titles == ["Mug", "Teapot", "Jug"]
    assert "Items with several titles, given their commonest: 2" in data.notes()


@pytest.mark.parametrize("header", ["description", "title", "name"])
def test_text_about_an_event_is_no_title(read_files, header):
    data = read_files(
        join_rows([["user", "item", header], *(["u", "a", f"note {n}"] for n in range(4))])
    )
    assert (data.titles, data.not_read) == (["a"], {"interactions": (header,)})


def test_online_retail(real_data):
    data = load_data(real_data / "online-retail/days")
    reading = data.readings["interactions"]
    assert (reading.rows, reading.set_aside) == (541_909 - 135_080, {"no user": 135_080})
    assert reading.columns["timestamp"] == ["InvoiceDate"] and "17850" in data.users.names
    assert data.titles[data.items.get_index("71053")] == "WHITE METAL LANTERN"
    assert data.interactions.negative.sum() == 8_905
