"""A run, and an output with users' ids, is no more readable than the data."""

import os
import stat

import pytest

import jaxrec
from jaxrec.cli.main import run
from jaxrec.storage.permissions import compute_umask
from jaxrec.training import checkpoints

SETTINGS = dict(latent=2, batch_size=16, patience=9)


@pytest.fixture(autouse=True)
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def data_file(tmp_path):
    (path := tmp_path / "data/ratings.csv").parent.mkdir()
    rows = [f"u{user},i{item},{1 + user * item % 5}\n" for user in range(8) for item in range(6)]
    path.write_text("user,item,rating\n" + "".join(rows))
    return path


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def list_exposed_files(directory):
    """The non-empty files that others can reach from `directory`, and read."""
    exposed = []
    for path in directory.iterdir():
        if path.is_dir():
            exposed += list_exposed_files(path) if get_mode(path) & stat.S_IXOTH else []
        elif get_mode(path) & stat.S_IROTH and path.stat().st_size:
            exposed.append(path)
    return exposed


@pytest.mark.parametrize(
    ("file_mode", "directory_mode", "same_group", "expected"),
    [
        (0o644, 0o755, False, 0),
        (0o644, 0o711, False, 0),
        (0o600, 0o755, True, 0o077),
        (0o640, 0o755, True, 0o007),
        (0o640, 0o755, False, 0o077),
        (0o604, 0o755, False, 0o077),
        (0o644, 0o700, True, 0o077),
        (0o644, 0o750, True, 0o007),
        (0o644, 0o750, False, 0o077),
    ],
)
def test_the_umask_follows_the_file_its_parents_and_its_group(
    data_file, tmp_path, file_mode, directory_mode, same_group, expected
):
    data_file.chmod(file_mode)
    data_file.parent.chmod(directory_mode)
    (link := tmp_path / "link.csv").symlink_to(data_file)
    group_id = None if same_group else data_file.stat().st_gid + 1
    for source in (data_file, link):
        assert compute_umask([source], tmp_path / "new/run", group_id) == expected


def test_a_private_parent_of_both_restricts_nothing_and_a_missing_file_is_private(data_file):
    data_file.parent.chmod(0o700)
    assert compute_umask([data_file], data_file.with_name("run")) == 0
    assert compute_umask([data_file.with_name("deleted.csv")], data_file.with_name("run")) == 0o077


def test_the_mask_of_an_acl_is_not_taken_for_the_groups_permissions(
    data_file, tmp_path, monkeypatch
):
    data_file.chmod(0o640)
    monkeypatch.setattr(os, "listxattr", lambda _: ["system.posix_acl_access"], raising=False)
    assert compute_umask([data_file], tmp_path / "run") == 0o077


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_every_file_of_a_run_has_the_datas_mode(data_file, tmp_path, mode):
    data_file.chmod(mode)
    directory = jaxrec.train("mf", data_file, tmp_path / "run", epochs=1, **SETTINGS).path
    paths = [directory, *directory.rglob("*")]
    assert {get_mode(path) for path in paths if path.is_file()} == {mode}
    assert {get_mode(path) & 0o066 for path in paths if path.is_dir()} == {mode & 0o066}


@pytest.mark.parametrize("overwrite", [False, True], ids=["resume", "overwrite"])
def test_nothing_is_exposed_while_a_public_run_is_trained_on_private_data(
    data_file, tmp_path, monkeypatch, overwrite
):
    directory = jaxrec.train("mf", data_file, tmp_path / "run", epochs=1, **SETTINGS).path
    old_files = set(list_exposed_files(directory)) if overwrite else set()
    data_file.chmod(0o600)
    snapshots = []

    def record_after(function):
        def record(*arguments):
            function(*arguments)
            snapshots.append(set(list_exposed_files(directory)) - old_files)

        return record

    monkeypatch.setattr(checkpoints, "save_tree", record_after(checkpoints.save_tree))
    monkeypatch.setattr(os, "fsync", record_after(os.fsync))
    jaxrec.train("mf", data_file, directory, overwrite=overwrite, epochs=2, **SETTINGS)
    assert len(snapshots) > 10 and not any(snapshots)
    assert list_exposed_files(directory) == []


@pytest.mark.parametrize("overwrite", [False, True], ids=["resume", "overwrite"])
def test_a_run_that_was_made_private_stays_private(data_file, tmp_path, overwrite):
    directory = jaxrec.train("mf", data_file, tmp_path / "run", epochs=1, **SETTINGS).path
    for path in directory.rglob("*"):
        path.chmod(get_mode(path) & 0o700)
    jaxrec.train("mf", data_file, directory, overwrite=overwrite, epochs=2, **SETTINGS)
    assert list_exposed_files(directory) == []


def test_cases_are_no_more_readable_than_the_run_or_the_data(data_file, tmp_path):
    def write_cases(name, directory, *flags):
        assert run(["evaluate", f"--run={directory}", f"--cases={tmp_path / name}", *flags]) == 0
        return get_mode(tmp_path / name)

    public = jaxrec.train("popular", data_file, tmp_path / "public").path
    data_file.chmod(0o600)
    private = jaxrec.train("popular", data_file, tmp_path / "private").path
    assert write_cases("replaced.jsonl", public) == 0o644
    assert write_cases("replaced.jsonl", private) == 0o600
    assert write_cases("replaced.jsonl", public) == 0o600
    assert write_cases("of_run.jsonl", private) == 0o600
    assert write_cases("of_data.jsonl", public, f"--data={data_file}") == 0o600
