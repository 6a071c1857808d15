"""A run that is extended with more epochs has the baselines of a run that is trained at once."""

import json
import shutil
from pathlib import Path

import pytest

import jaxrec
from jaxrec.training.trainer import Trainer

FORMAT_1 = Path(__file__).parents[1] / "released" / "format1"


def read_history(model):
    return list(map(json.loads, (model.path / "history.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("name", "baselines"), [("daml", {"mf", "deepconn"}), ("kgqr", {"gru4rec"})]
)
def test_more_epochs_extend_the_baselines(name, baselines, tmp_path, monkeypatch):
    settings = json.loads((FORMAT_1 / f"{name}.json").read_text())["settings"]

    def train(directory_name, epochs):
        output_directory = tmp_path / directory_name
        return jaxrec.train(
            name, FORMAT_1 / "data", output_directory, **settings | {"epochs": epochs}
        )

    expected = train("at_once", epochs=3)
    assert {one["stage"] for one in read_history(expected) if one["epoch"] == 3} > baselines

    # Format 1 has no state of its baselines, which stopped after 2 epochs.
    shutil.unpack_archive(FORMAT_1 / f"{name}.tar.xz", tmp_path / "format_1", filter="data")
    retrained = train("format_1", epochs=3)
    assert {one["stage"] for one in read_history(retrained) if one["epoch"] == 3} > baselines
    for baseline in baselines:
        metrics = expected.metrics["baselines"][baseline]
        assert retrained.metrics["baselines"][baseline] == pytest.approx(metrics, abs=2e-3)

    train("extended", epochs=2)
    ended_epochs, end_epoch = [], Trainer.end_epoch

    def record_epoch(trainer):
        end_epoch(trainer)
        ended_epochs.append(trainer.progress.epochs)

    monkeypatch.setattr(Trainer, "end_epoch", record_epoch)
    extended = train("extended", epochs=3)
    assert ended_epochs == [3] * (len(baselines) + 1)
    assert read_history(extended) == read_history(expected)
    for part in ("test", "baselines"):
        assert extended.metrics[part] == expected.metrics[part]
