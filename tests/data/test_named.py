"""Datasets by name, from a server on loopback."""

import contextlib
import csv
import datetime
import functools
import gzip
import hashlib
import http.server
import json
import pickle
import signal
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest

from jaxrec import InputError, load_data
from jaxrec.data import kgsf, transfer
from jaxrec.data.downloads import fetch
from jaxrec.data.sources import SOURCES, File, Source


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def start_mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXREC_DATASETS", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def start(handler):
        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        monkeypatch.setenv("JAXREC_MIRROR", f"http://127.0.0.1:{server.server_port}")

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def served(tmp_path, start_mirror):
    """The directory that the mirror serves."""
    (root := tmp_path / "served").mkdir()
    start_mirror(functools.partial(Quiet, directory=root))
    return root


def publish(name, real_data, served, monkeypatch):
    """A zip has to be made anew, and so has another checksum than the original."""
    (folder := served / name).mkdir()
    files = []
    for file in SOURCES[name].files:
        path = folder / file.name
        if file.members:
            with zipfile.ZipFile(path, "w") as archive:
                for member in file.members:
                    archive.write(real_data / name / member, f"inner/{member}")
            file = file._replace(sha256=hashlib.sha256(path.read_bytes()).hexdigest())
        elif path.suffix == ".npy":
            np.save(path, np.loadtxt(real_data / name / f"{path.stem}.txt", np.int32))
        else:
            path.write_bytes(next((real_data / name).rglob(file.name)).read_bytes())
        files.append(file)
    monkeypatch.setitem(SOURCES, name, SOURCES[name]._replace(files=tuple(files)))


@pytest.mark.parametrize(
    "name",
    [
        "beauty",
        "lastfm",
        "redial",
        "book-crossing",
        "hetrec-lastfm",
        "movielens-small",
        "amazon-instruments",
    ],
)
def test_a_name_gives_what_its_path_does(name, real_data, served, monkeypatch, capsys):
    publish(name, real_data, served, monkeypatch)
    assert load_data(name).fingerprint() == load_data(real_data / name).fingerprint()
    printed = capsys.readouterr()
    assert SOURCES[name].citation in printed.err and SOURCES[name].licence in printed.err
    assert not printed.out


def test_a_dead_link_says_which_file_to_put_where_and_the_cache_needs_no_server(served, tmp_path):
    name, downloads = (
        "reviews_Office_Products_5.json.gz",
        tmp_path / "cache/amazon-office/downloads",
    )
    with pytest.raises(InputError, match=f"404.* get {name} elsewhere, put it in {downloads}"):
        load_data("amazon-office")
    (served / "amazon-office").mkdir()
    (served / "amazon-office" / name).write_text("<html>This domain is for sale</html>")
    with pytest.raises(InputError, match=f"is a web page, not the data: get {name}"):
        load_data("amazon-office")
    review = {"reviewerID": "u", "asin": "a", "overall": 4.0}
    (downloads / name).write_bytes(gzip.compress(json.dumps(review).encode()))
    assert load_data("amazon-office").items.names == ["a"]
    (downloads / name).unlink()
    assert load_data("amazon-office").items.names == ["a"]


def test_a_wrong_checksum_stops_before_any_pickle_is_read(real_data, served, monkeypatch, tmp_path):
    publish("redial", real_data, served, monkeypatch)
    (served / "redial/id2entity.pkl").write_bytes(pickle.dumps({}))
    monkeypatch.setattr(kgsf, "read_pickle", None)
    with pytest.raises(InputError, match=r"id2entity.pkl has the checksum .* get id2entity.pkl"):
        load_data("redial")
    assert [path.name for path in (tmp_path / "cache/redial").iterdir()] == ["downloads"]
    (tmp_path / "cache/redial/downloads/id2entity.pkl").write_bytes(b"")
    with pytest.raises(InputError, match="delete it to download it again"):
        load_data("redial")


def test_a_pickle_may_hold_only_plain_containers(tmp_path):
    (tmp_path / "date.pkl").write_bytes(pickle.dumps(datetime.date(2024, 1, 1)))
    with pytest.raises(InputError, match=r"only plain containers, not datetime\.date"):
        kgsf.read_pickle(tmp_path / "date.pkl")


def test_opendialkg_in_its_published_format_and_through_tfds(served, tmp_path):
    def chat(sender, message):
        return {"type": "chat", "sender": sender, "message": message}

    path = [0, [["Ann Lee", "~starred_actors", "Up (Film)"]], "..."]
    walk = {"type": "action", "sender": "assistant", "metadata": {"path": path}}
    aside = {"type": "action", "sender": "user", "metadata": {"text": "hello?"}}
    actions = [chat("user", "I like Ann Lee"), aside, walk, chat("assistant", "Try Up.")]
    (folder := served / "opendialkg").mkdir()
    with (folder / "opendialkg.csv").open("w", newline="") as file:
        rows = [["Messages", "User Rating"], [json.dumps([*actions, chat("user", "Super")]), ""]]
        csv.writer(file).writerows(rows)
    triples = ["Up (Film)\tstarred_actors\tAnn Lee", "Ann Lee\t~starred_actors\tUp (Film)"]
    (folder / "opendialkg_triples.txt").write_text("\n".join([*triples, "Emma\twritten_by\tJane"]))
    data = load_data("opendialkg")
    assert [turn.items for turn in data.dialogues[0].turns] == [(), ("Up (Film)",), ()]
    assert (data.items.names, len(data.graph.triples)) == (["Up (Film)"], 1)

    (record,) = records("jaxrec_opendialkg", tmp_path)
    assert [text.decode() for text in record["text"]] == ["I like Ann Lee", "Try Up.", "Super"]
    assert list(record["mentions"]["turn"]) == [1]


def records(name, tmp_path, **options):
    import tensorflow_datasets as tfds

    import jaxrec.data.builders  # noqa: F401

    return list(tfds.data_source(name, split="train", data_dir=tmp_path / "tfds", **options))


@pytest.fixture
def sports_reviews(served):
    lines = (json.dumps({"reviewerID": "u", "asin": item, "overall": 4}) for item in "ab")
    (served / "amazon-sports").mkdir()
    path = served / "amazon-sports" / SOURCES["amazon-sports"].files[0].name
    path.write_bytes(gzip.compress("\n".join(lines).encode()))


def read_sports_events(tmp_path, **options):
    events = records("jaxrec_amazon_sports", tmp_path, **options)
    return sorted((event["moment"], event["item"], event["rating"]) for event in events)


def test_events_through_tfds(sports_reviews, tmp_path):
    assert read_sports_events(tmp_path) == [(0, b"a", 4), (1, b"b", 4)]


def test_without_array_record_the_error_suggests_parquet(sports_reviews, tmp_path, monkeypatch):
    for module in ("array_record", "array_record.python"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"needs the array_record .*'file_format': 'parquet'"):
        read_sports_events(tmp_path)
    events = read_sports_events(tmp_path, builder_kwargs={"file_format": "parquet"})
    assert events == [(0, b"a", 4), (1, b"b", 4)]


def test_without_tfds_only_the_builders_fail(sports_reviews, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    monkeypatch.delitem(sys.modules, "jaxrec.data.builders", raising=False)
    assert load_data("amazon-sports").items.names == ["a", "b"]
    with pytest.raises(ImportError, match=r"needs tensorflow-datasets.* Python 3\.14"):
        import jaxrec.data.builders  # noqa: F401


TEXT = "".join(f"{index},{index**2}\n" for index in range(2000)).encode()
GZIP = gzip.compress(TEXT)
ENCODED = {"Content-Encoding": "gzip"}


@pytest.fixture
def serve_response(start_mirror, monkeypatch):
    """Registers the dataset "test", with one file. Returns an event that is set after the body."""

    def serve(file_name, headers, body, expected=None, stall=False):
        body_sent = threading.Event()

        class Handler(Quiet):
            def do_GET(self):
                self.send_response(200)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)
                body_sent.set()
                if stall:
                    self.rfile.read()

        file = File(f"/{file_name}", expected and hashlib.sha256(expected).hexdigest())
        monkeypatch.setitem(SOURCES, "test", Source((file,), "", ""))
        start_mirror(Handler)
        return body_sent

    return serve


def list_cached_files(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("has_checksum", [False, True])
@pytest.mark.parametrize(
    "file_name, body, expected",
    [
        ("a.csv", GZIP, TEXT),
        ("a.csv", TEXT, TEXT),
        ("a.csv.gz", GZIP, GZIP),
        ("a.csv.gz", gzip.compress(GZIP), GZIP),
    ],
    ids=["compressed", "only labelled", "gz only labelled", "gz compressed again"],
)
def test_gzip_encoding_gives_the_original(serve_response, file_name, body, expected, has_checksum):
    headers = ENCODED | {"Content-Length": len(body)}
    serve_response(file_name, headers, body, expected if has_checksum else None)
    assert (fetch("test") / file_name).read_bytes() == expected


@pytest.mark.parametrize(
    "file_name, headers, body, message",
    [
        ("a.csv", {"Content-Length": len(TEXT)}, TEXT[:999], "IncompleteRead"),
        ("a.csv", {"Transfer-Encoding": "chunked"}, b"4\r\n0,0\n\r\n", "ended prematurely"),
        ("a.csv", {}, TEXT[:999], "may be truncated"),
        ("a.csv", {"Content-Length": 0}, b"", "is empty"),
        ("a.csv", ENCODED, GZIP[:999], "end-of-stream"),
        ("a.csv.gz", {"Content-Length": 999}, GZIP[:999], "end-of-stream"),
        ("a.csv.gz", ENCODED, gzip.compress(GZIP[:999]), "not a valid gzip file"),
    ],
    ids=["length", "chunked", "undelimited", "empty", "encoded", "gz", "encoded gz"],
)
def test_a_truncated_file_is_not_cached(
    serve_response, tmp_path, file_name, headers, body, message
):
    serve_response(file_name, headers, body)
    with pytest.raises(InputError, match=f"{message}.* get {file_name} elsewhere"):
        fetch("test")
    assert list_cached_files(tmp_path) == []


def test_a_checksum_decides_for_a_response_without_a_length(serve_response):
    serve_response("a.csv", {}, TEXT[:999], TEXT)
    with pytest.raises(InputError, match="has the checksum"):
        fetch("test")
    serve_response("a.csv", {}, TEXT, TEXT)
    assert (fetch("test") / "a.csv").read_bytes() == TEXT


def test_a_stalled_download_times_out(serve_response, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.2)
    serve_response("a.csv", {"Content-Length": len(TEXT)}, TEXT[:999], stall=True)
    with pytest.raises(InputError, match="timed out"):
        fetch("test")
    assert list_cached_files(tmp_path) == []


def test_ctrl_c_interrupts_a_stalled_download(serve_response, tmp_path, monkeypatch, request):
    body_sent = serve_response("a.csv", {"Content-Length": len(TEXT)}, TEXT[:999], stall=True)
    command = [sys.executable, "-m", "jaxrec", "inspect", "--data=beauty"]
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert body_sent.wait(120)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("jaxrec: interrupted\n")
    assert process.returncode == 130 and list_cached_files(tmp_path) == []


def test_a_file_url_is_a_mirror(sports_reviews, served, monkeypatch):
    monkeypatch.setenv("JAXREC_MIRROR", served.rename(served.with_name("a mirror")).as_uri())
    assert load_data("amazon-sports").items.names == ["a", "b"]
    with pytest.raises(InputError, match=r"cannot download file://.*No such file"):
        load_data("amazon-office")
