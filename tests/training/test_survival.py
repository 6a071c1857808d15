"""Signals, damage, a full disk and rival processes, on the toy stages' loop and on real runs."""

import dataclasses
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import jaxrec
from jaxrec import InputError
from jaxrec.folder import RunFolder
from jaxrec.training.trainer import Trainer
from tools import small as smallest
from tools.small import outcome
from tools.timings.phases import COMPILED, epoch_under_way


@pytest.fixture(scope="module")
def train(sample, small):
    return lambda out, **more: jaxrec.train("sasrec", sample, out, **small | {"epochs": 2} | more)


@pytest.fixture(scope="module")
def straight(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("straight"))


@pytest.fixture
def before_step(monkeypatch):
    """Calls a function of the trainer before each step, and gives the list of steps taken."""

    def install(function):
        taken, step = [], Trainer.step

        def spying(trainer, batch):
            function(trainer)
            taken.append((trainer.stage.name, trainer.progress.steps))
            step(trainer, batch)

        monkeypatch.setattr(Trainer, "step", spying)
        return taken

    return install


@pytest.fixture
def compiled_in_epochs():
    """The epochs, of any stage, in which a program has been compiled."""
    epochs = set()

    def hear(event, *_, **__):
        if event == COMPILED and (epoch := epoch_under_way()):
            epochs.add(epoch)

    jax.monitoring.register_event_duration_secs_listener(hear)
    yield epochs
    jax.monitoring.unregister_event_duration_listener(hear)


def interrupt_once_in_each_stage(step=1):
    seen = set()

    def interrupt(trainer):
        if trainer.progress.steps == step and trainer.stage.name not in seen:
            seen.add(trainer.stage.name)
            signal.raise_signal(signal.SIGINT)

    return interrupt


@pytest.mark.parametrize(
    "model, more, stages",
    [("precrs", {"sampled_softmax": 32}, 3), ("ctacrs", {}, 2), ("kgqr", {}, 3), ("daml", {}, 1)],
)
def test_ctrl_c_in_every_stage_loses_no_step_and_no_second_epoch_compiles(
    sample, tmp_path, before_step, compiled_in_epochs, model, more, stages
):
    data = dataclasses.replace(sample, dialogues=sample.dialogues[:300])
    settings = smallest.settings(model) | more | dict(epochs=2, validation_only=True)
    jaxrec.train(model, data, tmp_path / "calm", **settings)
    assert compiled_in_epochs == {1}
    taken = before_step(interrupt_once_in_each_stage(step=0))
    for _ in range(stages):
        with pytest.raises(KeyboardInterrupt):
            jaxrec.train(model, data, tmp_path / "run", **settings)
    jaxrec.train(model, data, tmp_path / "run", **settings)
    assert len(set(taken)) == len(taken)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "calm")


def test_ctrl_c_during_validation_keeps_the_epochs_steps(
    train, straight, tmp_path, before_step, monkeypatch
):
    taken = before_step(lambda trainer: None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "jaxrec.tasks.sequence.ranker.Ranker.read",
            lambda *_: signal.raise_signal(signal.SIGINT),
        )
        train(tmp_path)
    with pytest.raises(InputError, match="no usable weights"):  # Not the untrained ones.
        jaxrec.load(tmp_path, allow_unfinished=True)
    assert outcome(train(tmp_path).path) == outcome(straight.path)
    assert len(set(taken)) == len(taken) > 0


def test_sigterm_saves_and_a_kill_frees_the_lock(train, small, straight, tmp_path):
    command = [sys.executable, "-m", "jaxrec", "train", "--model=sasrec", "--data=sample"]
    command += [f"--out={tmp_path}", "--checkpoint_seconds=0", "--epochs=2"]
    command += [f"--{name}={value}" for name, value in small.items()]
    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 143)):
        before = set(tmp_path.glob("checkpoints/sasrec/[0-9]*"))
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None and set(tmp_path.glob("*/sasrec/[0-9]*")) <= before:
                time.sleep(0.002)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(InputError, match="being trained by another process"):
                train(tmp_path, overwrite=True)
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            said = process.communicate()[1]
        assert process.returncode == status and "Traceback" not in said
    assert "Saved at step" in said
    assert outcome(train(tmp_path).path) == outcome(straight.path)


def flip_a_bit(path):
    largest = max((one for one in path.rglob("*") if one.is_file()), key=os.path.getsize)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)


def empty_every_file(path):
    for file in filter(os.path.isfile, path.rglob("*")):
        file.write_bytes(b"")


def newest(run):
    return max(run.glob("checkpoints/sasrec/[0-9]*"), key=lambda path: int(path.name))


@pytest.mark.parametrize("damage", [flip_a_bit, empty_every_file, shutil.rmtree])
def test_a_finished_run_loses_nothing_with_its_newest_checkpoint(straight, tmp_path, damage):
    run = shutil.copytree(straight.path, tmp_path / "run")
    damage(newest(run) / "best")
    assert jaxrec.load(run).recommend(user="u001") == straight.recommend(user="u001")


def test_training_goes_on_from_the_last_good_checkpoint(
    train, straight, tmp_path, before_step, capsys
):
    taken = before_step(interrupt_once_in_each_stage())
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, checkpoint_seconds=0)
    flip_a_bit(newest(tmp_path) / "state")
    assert outcome(train(tmp_path).path) == outcome(straight.path)
    assert "is damaged" in capsys.readouterr().err and len(taken) == len(set(taken)) + 1


def test_a_full_disk_keeps_the_last_checkpoint(train, straight, tmp_path, before_step):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(trainer):
        if len(taken) == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))

    taken = before_step(fill)
    try:
        with pytest.raises(OSError, match=r"cannot save a checkpoint.*File too large"):
            train(tmp_path, checkpoint_seconds=0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome(train(tmp_path).path) == outcome(straight.path)
    assert len(taken) == len(set(taken)) + 1


def test_a_failed_write_is_told_in_one_line(small, straight, tmp_path):
    shutil.copytree(straight.path, tmp_path, dirs_exist_ok=True)
    command = f"ulimit -f 40; {sys.executable} -m jaxrec train --model=sasrec --data=sample"
    command += "".join(f" --{name}={value}" for name, value in small.items())
    done = subprocess.run(
        f"{command} --epochs=3 --out=.", shell=True, cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 2 and b"Traceback" not in done.stderr
    assert b"cannot save a checkpoint" in done.stderr.splitlines()[-1]


def test_a_loss_that_is_not_finite_keeps_the_best_weights(train, straight, tmp_path, before_step):
    def poison(trainer):
        if trainer.progress.epochs == 2:
            spoiled = jax.tree.map(lambda weight: weight * np.nan, trainer.state.params)
            trainer.state = trainer.state._replace(params=spoiled)

    before_step(poison)
    step = json.loads((straight.path / "history.jsonl").read_text().splitlines()[-1])["step"]
    with pytest.raises(InputError, match=f"loss is nan at step {step + 1} of sasrec"):
        train(tmp_path, epochs=3)
    with pytest.raises(InputError, match="if it diverged"):
        jaxrec.load(tmp_path)
    model = jaxrec.load(tmp_path, allow_unfinished=True)
    assert model.recommend(user="u001") == straight.recommend(user="u001")


def test_an_interrupted_overwrite_keeps_the_old_run_and_goes_on(
    train, sample, straight, tmp_path, before_step
):
    jaxrec.train("popular", sample, tmp_path)
    taken = before_step(interrupt_once_in_each_stage())
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, overwrite=True, checkpoint_seconds=0)
    assert jaxrec.load(tmp_path).metrics["model"] == "popular"
    flip_a_bit(newest(RunFolder(tmp_path).draft.path))
    assert outcome(train(tmp_path, overwrite=True).path) == outcome(straight.path)
    assert len(taken) == len(set(taken)) + 1 and not RunFolder(tmp_path).draft.path.exists()
