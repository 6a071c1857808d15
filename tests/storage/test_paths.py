"""Any local path holds a run, and a URL is refused."""

import tempfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxrec
from jaxrec import InputError
from jaxrec.cli.main import run
from jaxrec.storage.paths import parse_local_path
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.tree_io import is_literal_path

NAMES = [
    *("lr=[1,2]", "a\\b", "a*b?", "{a,b}", "50%20", "a#b", "a|b", "a:b", "a@b&c;d", "'a' \"b\""),
    *("a\nb", "caf\udce9", "a.__lock", "é 映画 .", "a.orbax-checkpoint-tmp", "gs/s3", "gs:/a"),
]


def assert_round_trip(directory):
    state = {"step": jnp.array(3)}
    Checkpoints(directory).save("stage", state, {"w": np.arange(3.0)}, Progress(steps=3))
    assert Checkpoints(directory)["stage"]["w"].tolist() == [0, 1, 2]
    assert Checkpoints(directory).state("stage", like={"step": jnp.array(0)}) == state


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_checkpoints_stay_in_a_directory_of_any_name(tmp_path, name):
    assert_round_trip(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name.split("/")[0]]


def test_a_temporary_directory_with_brackets_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "job[1]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "job[1]"))
    assert_round_trip(tmp_path / "lr=[1,2]")


def test_orbax_never_gets_a_local_path_that_it_maps_to_a_bucket():
    assert not any(is_literal_path(Path(f"/{name}/user/run")) for name in ("gs", "s3", "az", "gcs"))
    assert is_literal_path(Path("/home/gs/run")) and is_literal_path(Path("/gsfs/my run"))


def test_a_relative_path_does_not_follow_the_working_directory(
    sample, small, tmp_path, monkeypatch
):
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path)

    def load_and_change_directory(data):
        monkeypatch.chdir(tmp_path / "other")
        return data

    with monkeypatch.context() as patch:
        patch.setattr("jaxrec.fit.load_data", load_and_change_directory)
        trained = jaxrec.train("sasrec", sample, "lr=[1,2]", epochs=1, **small)
    monkeypatch.chdir(tmp_path)
    loaded = jaxrec.load("lr=[1,2]")
    monkeypatch.chdir(tmp_path / "other")
    assert loaded.evaluate().metrics["test"] == loaded.metrics["test"] == trained.metrics["test"]
    assert loaded.path == tmp_path / "lr=[1,2]" and not any(Path().iterdir())


@pytest.mark.parametrize("url", ["gs://bucket/run", Path("s3://bucket/run"), "oss://bucket/run"])
def test_a_url_is_refused_before_the_data_is_read(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="is a URL"):
        jaxrec.train("popular", "absent.csv", url)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    ["train --model=popular --data=absent.csv --out=", "recommend --run=", "demo --out="],
)
def test_each_command_refuses_a_url(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxrec.cli.commands.show_demo", lambda *_: pytest.fail("it started"))
    assert run(f"{command}gs://bucket/run".split()) == 2
    assert "gs://bucket/run is a URL" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["/gs/bucket/run", "./gs://bucket", "exp:/run", "a:b"])
def test_a_path_that_resembles_a_url_is_local(path):
    assert parse_local_path(path) == Path.cwd() / path
