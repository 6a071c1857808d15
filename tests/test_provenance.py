"""A run that is unfinished, or was copied over another, never answers with the wrong weights."""

import json
import shutil
import signal

import pytest

import jaxrec
from jaxrec import Dataset, InputError
from jaxrec.cli.main import run
from jaxrec.folder import RunFolder
from jaxrec.training.checkpoint_files import write_checksums
from jaxrec.training.trainer import Trainer

PAIRS = [("u1", "i2"), ("u5", "i3")]
VERSIONS = [(2, 2), (2, 1), (1, 2), (1, 1)]


def make_data(offset):
    """The same shapes for each `offset`, so that weights fit the wrong run without an error."""
    rows = [(f"u{u}", f"i{i}", 1 + (u * i + offset) % 5) for u in range(8) for i in range(6)]
    user, item, rating = map(list, zip(*rows, strict=True))
    return Dataset.from_tables({"user": user, "item": item, "rating": rating})


def train(directory, offset=0, epochs=2, **options):
    settings = dict(latent=2, batch_size=16, patience=9, learning_rate=0.1, averaging=0.0)
    return jaxrec.train("mf", make_data(offset), directory, epochs=epochs, **settings, **options)


def train_until_interrupted(directory, completed_epochs, **options):
    take_step = Trainer.step

    def interrupt_and_step(trainer, batch):
        if trainer.progress.epochs == completed_epochs:
            signal.raise_signal(signal.SIGINT)
        take_step(trainer, batch)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupt_and_step)
        train(directory, **options)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The `live` runs have other data, and higher checkpoint numbers, than the others."""
    directory = tmp_path_factory.mktemp("provenance")
    train(directory / "new")
    train(directory / "live", offset=1, checkpoint_seconds=0)
    train_until_interrupted(directory / "unfinished", 1)
    train_until_interrupted(directory / "untrained", 0)
    train_until_interrupted(directory / "unfinished live", 1, offset=1, checkpoint_seconds=0)
    return directory


def copy_run(source, target, format_version=2):
    """Format 1 is format 2 without the training ids and run.json's checksums."""
    shutil.copytree(source, target)
    if format_version == 1:
        description = json.loads((target / "run.json").read_text())
        del description["training_ids"], description["checksums"]
        (target / "run.json").write_text(json.dumps(description | {"format_version": 1}))
        for path in target.glob("checkpoints/*/*/progress.json"):
            progress = json.loads(path.read_text())
            del progress["training_id"]
            path.write_text(json.dumps(progress))
            path.with_name("checksums.json").unlink()
            write_checksums(path.parent)
    return target


def mix_runs(new, live, directory, versions):
    """As `cp -r NEW/. LIVE/`."""
    new = copy_run(new, directory / "new", versions[0])
    return shutil.copytree(new, copy_run(live, directory / "live", versions[1]), dirs_exist_ok=True)


@pytest.mark.parametrize("versions", VERSIONS, ids=str)
@pytest.mark.parametrize("live", ["live", "unfinished live"])
def test_a_run_copied_over_another_gives_its_own_results(runs, tmp_path, live, versions):
    expected = jaxrec.load(runs / "new")
    model = jaxrec.load(mix_runs(runs / "new", runs / live, tmp_path, versions))
    assert model.predict(PAIRS) == expected.predict(PAIRS)
    assert model.metrics == expected.metrics
    assert model.evaluate().metrics["test"] == expected.metrics["test"]


@pytest.mark.parametrize("versions", VERSIONS, ids=str)
def test_an_unfinished_run_does_not_take_the_results_that_it_was_copied_over(
    runs, tmp_path, versions, capsys
):
    directory = mix_runs(runs / "unfinished", runs / "live", tmp_path, versions)
    assert run(["evaluate", f"--run={directory}"]) == 2
    assert "has not finished" in capsys.readouterr().err
    expected = jaxrec.load(runs / "unfinished", allow_unfinished=True)
    assert jaxrec.load(directory, allow_unfinished=True).predict(PAIRS) == expected.predict(PAIRS)
    assert train(directory).predict(PAIRS) == jaxrec.load(runs / "new").predict(PAIRS)
    assert "belongs to another run" in capsys.readouterr().err
    assert RunFolder(directory).description()["format_version"] == versions[0]


@pytest.mark.parametrize("versions", VERSIONS, ids=str)
@pytest.mark.parametrize("live", ["live", "unfinished live"])
def test_a_run_with_no_epoch_does_not_take_the_weights_that_it_was_copied_over(
    runs, tmp_path, live, versions
):
    directory = mix_runs(runs / "untrained", runs / live, tmp_path, versions)
    with pytest.raises(InputError, match=r"no usable weights|mixes the files of two runs"):
        jaxrec.load(directory, allow_unfinished=True)


@pytest.mark.parametrize("version", [1, 2])
def test_a_backup_restores_a_run_that_has_been_extended_and_can_be_extended_again(
    runs, tmp_path, version
):
    backup = copy_run(runs / "new", tmp_path / "backup", version)
    directory = shutil.copytree(backup, tmp_path / "run")
    extended = train(directory, epochs=6, checkpoint_seconds=0).path / "history.jsonl"
    history = extended.read_text()
    shutil.copytree(backup, directory, dirs_exist_ok=True)
    assert len(RunFolder(directory).check_provenance().foreign_checkpoints) == 2
    assert jaxrec.load(directory).predict(PAIRS) == jaxrec.load(backup).predict(PAIRS)
    train(directory, epochs=6)
    assert extended.read_text() == history


@pytest.mark.parametrize(
    "name", ["assets/arrays.npz", "metrics.json", "cases.npz", "history.jsonl"]
)
def test_one_file_of_another_run_is_refused_until_overwrite(runs, tmp_path, name):
    directory = copy_run(runs / "new", tmp_path / "run")
    shutil.copy(runs / "live" / name, directory / name)
    with pytest.raises(InputError, match=f"{name} does not match run.json.*--overwrite"):
        jaxrec.load(directory), RunFolder(directory).cases(), RunFolder(directory).history()
    assert train(directory, overwrite=True).predict(PAIRS) == jaxrec.load(runs / "new").predict(
        PAIRS
    )


@pytest.mark.parametrize(
    "command",
    ["recommend", "predict --pairs=pairs.csv", "evaluate", "evaluate --cases=cases.jsonl", "chat"],
)
def test_each_command_refuses_an_unfinished_run_unless_allowed(
    runs, tmp_path, monkeypatch, capsys, command
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxrec.cli.commands.converse", lambda model, k: print(model.name))
    (tmp_path / "pairs.csv").write_text("user,item\nu1,i2\n")
    arguments = [*command.split(), f"--run={runs / 'unfinished'}"]
    assert run(arguments) == 2
    printed = capsys.readouterr()
    assert "Repeat the train command" in printed.err and "--allow_unfinished" in printed.err
    assert not printed.out
    assert run([*arguments, "--allow_unfinished"]) == 0
    assert capsys.readouterr().out


def test_an_interrupted_extension_is_unfinished_until_train_is_repeated(runs, tmp_path):
    directory = copy_run(runs / "new", tmp_path / "run")
    train_until_interrupted(directory, 2, epochs=4)
    with pytest.raises(InputError, match="allow_unfinished=True"):
        jaxrec.load(directory)
    with pytest.raises(InputError, match="no stored metrics"):
        _ = jaxrec.load(directory, allow_unfinished=True).metrics
    train(directory, epochs=2)
    assert jaxrec.load(directory).metrics["test"] == jaxrec.load(runs / "new").metrics["test"]
