"""Real processes on loopback, each with virtual CPU devices."""

import json
import os
import subprocess
import sys

import pytest

import jaxrec
from jaxrec.training import hosts
from tools import agreement


def test_two_processes_of_four_devices_train_all_models_as_one_device_does():
    command = [sys.executable, "-m", "tools.agreement", "--layouts=2x4", "--steps=3"]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    gaps = dict(line.strip("| ").split(" | ") for line in table.splitlines()[2:])
    assert len(gaps) == 13 and max(map(float, gaps.values())) <= 1e-4, table


@pytest.fixture
def start(small, tmp_path):
    """Two processes, of which the second cannot see the first's folder."""
    started = []

    def two(*seconds_own, epochs=500):
        command = [sys.executable, "-m", "jaxrec", "train", "--model=sasrec", "--data=sample"]
        command += [f"--coordinator={agreement.free_address()}", "--processes=2", "--json"]
        command += [f"--{name}={value}" for name, value in small.items()]
        command += [f"--epochs={epochs}", "--patience=500"]
        started.extend(
            subprocess.Popen(
                [*command, f"--process_id={number}", f"--out={tmp_path}/{number}", *own],
                env=os.environ | {"JAX_PLATFORMS": "cpu"},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for number, own in enumerate([(), seconds_own])
        )
        return started[-2:]

    yield two
    for process in started:
        process.kill()


def wait_for_an_epoch(process):
    assert any("epoch" in line for line in process.stderr)


def test_a_signal_to_one_saves_for_all_and_a_death_stops_the_rest(start, sample, small, tmp_path):
    first, second = start()
    wait_for_an_epoch(first)
    second.terminate()
    assert "Saved at step" in first.communicate()[1]
    assert (first.returncode, second.wait()) == (130, 143)

    first, second = start()
    wait_for_an_epoch(first)
    second.kill()
    printed, said = first.communicate(timeout=300)
    assert "another process has stopped" in said and "Traceback" not in said
    assert first.returncode == 1 and not printed

    assert not (tmp_path / "1").exists()
    epochs = len((tmp_path / "0/history.jsonl").read_text().splitlines()) + 1
    alone = jaxrec.train("sasrec", sample, tmp_path / "0", epochs=epochs, patience=500, **small)
    history = map(json.loads, (alone.path / "history.jsonl").read_text().splitlines())
    assert [line["epoch"] for line in history] == list(range(1, epochs + 1))


def test_processes_that_differ_are_refused(start):
    for process in start("--seed=1"):
        assert "the processes differ" in process.communicate()[1] and process.returncode == 2


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("127.0.0.1:1", 2, None), "together"),
        (("127.0.0.1", 2, 0), "HOST:PORT"),
        (("127.0.0.1:1", 2, 2), "from 0 to"),
    ],
)
def test_wrong_addresses_are_refused(arguments, message):
    with pytest.raises(jaxrec.InputError, match=message):
        hosts.join(*arguments)
