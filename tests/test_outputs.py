"""An output replaces only an earlier output, and only once it is complete."""

import json
import os
import resource
import shutil
import stat

import pytest

import jaxrec
from jaxrec.cli.cases_file import is_cases_file
from jaxrec.cli.main import run
from jaxrec.outputs import write_outputs

EVENTS = "user,item\n" + "".join(f"{user},{item}\n" for user in "uv" for item in "abcd")
COMMANDS = {
    "cases.jsonl": "evaluate --run=run --cases=",
    "report.html": "report --run=run --out=",
    "report.md": "report --run=run --out=",
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text(EVENTS)
    jaxrec.train("popular", "events.csv", "run")


def run_command(command):
    return run(command.split())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    "content", ["# jaxrec report\n\nNotes\n", '{"user": "u", "item": "a", "reward": 1}\n']
)
def test_a_users_file_needs_overwrite_and_an_earlier_output_does_not(
    tmp_path, monkeypatch, capsys, name, content
):
    (path := tmp_path / name).write_text(content)
    with monkeypatch.context() as patch:
        patch.setattr(jaxrec.Model, "evaluate", lambda *_: pytest.fail("it was checked late"))
        assert run_command(COMMANDS[name] + name) == 2
    assert "--overwrite" in capsys.readouterr().err and path.read_text() == content
    assert run_command(f"{COMMANDS[name]}{name} --overwrite") == 0
    written, inode = path.read_text(), path.stat().st_ino
    assert written != content
    path.chmod(0o640)
    assert run_command(COMMANDS[name] + name) == 0
    assert path.read_text() == written and path.stat().st_ino != inode
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_markdown_report_does_not_replace_a_users_image(tmp_path):
    (tmp_path / "report-1.svg").write_text("<svg/>")
    before = read_files(tmp_path)
    assert run_command("report --run=run --out=report.md") == 2
    assert read_files(tmp_path) == before


def test_the_demo_checks_its_report_before_it_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxrec.cli.demo._DEMOS", {"popular": ("Title", {}, lambda model: "")})
    monkeypatch.setattr("jaxrec.training.devices.on_cpu", lambda: False)
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    (tmp_path / "report.html").write_text("<!doctype html>\n<p>Notes")
    assert run_command("demo --out=.") == 2
    assert "--overwrite" in capsys.readouterr().err and not (tmp_path / "popular").exists()
    assert [run_command("demo --out=. --overwrite"), run_command("demo --out=.")] == [0, 0]
    assert "jaxrec report" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        "--cases=run/metrics.json",
        "--cases=run/checkpoints/new.jsonl",
        "--cases=other/assets/text.json",
        "--cases=symlink.jsonl",
        "--cases=events.csv --data=events.csv",
        "--cases=hard_link.csv --data=events.csv",
        "--cases=events.csv --data=other --tables=interactions:events.csv",
    ],
)
def test_overwrite_never_replaces_part_of_a_run_or_of_the_data(tmp_path, capsys, flags):
    shutil.copytree("run", "other")
    (tmp_path / "symlink.jsonl").symlink_to("run/history.jsonl")
    (tmp_path / "hard_link.csv").hardlink_to("events.csv")
    before = read_files(tmp_path)
    assert run_command(f"evaluate --run=run --overwrite {flags}") == 2
    assert "part of a run or of the data" in capsys.readouterr().err
    assert read_files(tmp_path) == before


@pytest.mark.parametrize(
    ("path", "cause"), [("run", "not a regular file"), ("events.csv/a", "not a writable directory")]
)
def test_a_path_that_cannot_be_a_file_is_refused(capsys, path, cause):
    assert run_command(f"evaluate --run=run --overwrite --cases={path}") == 2
    assert cause in capsys.readouterr().err


def test_a_full_disk_leaves_every_file_as_it_was(tmp_path):
    page, plot = tmp_path / "page.md", tmp_path / "plot.svg"
    write_outputs({page: "old", plot: "old"})
    before, limits = read_files(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*plot\.svg"):
            write_outputs({page: "new", plot: "new" * 100})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_files(tmp_path) == before


def test_a_symlink_is_kept_and_its_target_is_written(tmp_path):
    (link := tmp_path / "link.jsonl").symlink_to("results/cases.jsonl")
    for _ in range(2):
        assert run_command("evaluate --run=run --cases=link.jsonl") == 0
    assert link.is_symlink() and len(link.resolve().read_text().splitlines()) == 2


def test_a_pipe_and_redirected_standard_output_are_written_in_order(capfd):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert run_command("evaluate --run=run --cases=pipe") == 0
        cases = pipe.read().splitlines()
    assert [json.loads(line)["user"] for line in cases] == ["u", "v"]
    capfd.readouterr()
    assert run_command("evaluate --run=run --cases=/dev/stdout --json") == 0
    *lines, metrics = capfd.readouterr().out.splitlines()
    assert lines == cases and json.loads(metrics)["cases"] == 2


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("dialogue turn item recall@1 recall@10 recall@50", True),
        ("user item rating prediction mse mae mse_minus_bias", True),
        ("user reward precision@4 recall@4 gap_closed", True),
        ("query custom_metric", True),
        ("user item rating prediction", False),
        ("user item reward", False),
    ],
)
def test_the_cases_of_each_task_are_told_from_a_log(tmp_path, columns, expected):
    line = json.dumps(dict.fromkeys(columns.split(), 0)) + "\n"
    (path := tmp_path / "file.jsonl").write_text(line * 2)
    assert is_cases_file(path, ["custom_metric"]) == expected
    path.write_text(line + '{"note": "mine"}\n')
    assert not is_cases_file(path, ["custom_metric"])
