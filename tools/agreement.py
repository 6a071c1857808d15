"""Compares each step's loss, and the final figures, on several devices and hosts with one device's.

python -m tools.agreement [--layouts=1x8,2x1] [--steps=20]

A layout of 2x4 is two processes on loopback, with four virtual CPU devices each.
"""

import collections
import dataclasses
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from absl import app, flags, logging

from tools import small

_MODELS = flags.DEFINE_list("models", list(small.SETTINGS), "What to train.")
_LAYOUTS = flags.DEFINE_list("layouts", ["1x8", "2x1"], "Processes x devices in each.")
_STEPS = flags.DEFINE_integer("steps", 20, "Of each stage.")
_WORK = flags.DEFINE_string("work", None, "Internal: the arguments of one process, as JSON.")


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def work(out: str, **hosts: Any) -> None:
    """Trains each model by the real `train`, with epochs cut or stretched to `--steps`."""
    import jaxrec
    from jaxrec.training.trainer import Trainer

    jaxrec.configure_process()
    losses: dict[str, list[float]] = collections.defaultdict(list)

    class Recording(Trainer):
        def batches(self) -> list[Any]:
            every = super().batches()
            return [every[number % len(every)] for number in range(_STEPS.value)]

        def step(self, batch: Any) -> None:
            before = self.progress.totals.get("loss", 0.0)
            super().step(batch)
            self.collect()
            losses[f"{model}, {self.stage.name}"].append(self.progress.totals["loss"] - before)

    data = jaxrec.load_data("sample")
    data = dataclasses.replace(data, dialogues=data.dialogues[:300])
    with mock.patch("jaxrec.training.loop.Trainer", Recording):
        for model in _MODELS.value:
            settings = small.settings(model) | hosts
            run = jaxrec.train(
                model, data, Path(out) / model, epochs=1, validation_only=True, **settings
            )
            if not hosts["process_id"]:
                losses[f"{model}, validation figures"] = list(run.metrics["validation"].values())
    (Path(out) / f"{hosts['process_id']}.json").write_text(json.dumps(losses))


def run_layout(layout: str) -> dict[str, list[float]]:
    processes, devices = map(int, layout.split("x"))
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", "tools.agreement", _MODELS.serialize(), _STEPS.serialize()]
    with tempfile.TemporaryDirectory() as out:
        shared = dict(out=out, coordinator=free_address(), processes=processes)
        workers = [
            subprocess.Popen(
                [*command, f"--work={json.dumps(shared | {'process_id': number})}"],
                env=environment,
                stdout=sys.stderr,
            )
            for number in range(processes)
        ]
        if any([worker.wait() for worker in workers]):
            raise RuntimeError(f"a process of the layout {layout} failed")
        return json.loads((Path(out) / "0.json").read_text())


def main(_: Sequence[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    if _WORK.value:
        return work(**json.loads(_WORK.value))
    one, *others = map(run_layout, ["1x1", *_LAYOUTS.value])
    print(f"| Largest difference from one device | {' | '.join(_LAYOUTS.value)} |")
    print("| --- " * (1 + len(others)) + "|")
    for name, values in one.items():
        gaps = (np.abs(np.subtract(values, other[name])).max() for other in others)
        print(f"| {name} | {' | '.join(f'{gap:.0e}' for gap in gaps)} |")


if __name__ == "__main__":
    app.run(main)
