"""Times reading a CSV, and building each task's batches, at one size and at ten times that.

python -m tools.scaling [--rows=1000000] [--task_rows=100000]

Each job has a process of its own. It first runs on a hundredth of the rows, so that imports and
compilation count in neither its time nor its memory.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
from absl import app, flags

import jaxrec
from jaxrec.inspection import inspect
from jaxrec.models import MODELS
from jaxrec.report.document import Table
from tools import made_up
from tools.harness import apart
from tools.page import show

_ROWS = flags.DEFINE_integer("rows", 1_000_000, "The smaller CSV's rows.")
_TASK_ROWS = flags.DEFINE_integer("task_rows", 100_000, "Likewise, for the tasks.")
_MODELS = flags.DEFINE_list("models", ["precrs", "ctacrs", "kgqr", "daml"], "One for each task.")
_SETTINGS: dict[str, dict[str, Any]] = {"ctacrs": {"bart": "tiny"}}


def _job(name: str, folder: Path) -> Callable[[], object]:
    if name == "reading":
        return lambda: inspect(jaxrec.load_data(folder))
    data, entry = jaxrec.load_data(folder), MODELS[name]

    def build() -> None:
        config, task = entry.config.create(_SETTINGS.get(name, {})), entry.task()
        assets = task.prepare(config, data)
        earlier: dict[str, Any] = {}
        for stage in task.stages(task.choose(config, assets), assets, task.split(config, assets)):
            if name == "ctacrs":  # Its batches hold an encoder's states.
                earlier[stage.name] = stage.weights(stage.init(jax.random.key(0), earlier)[0])
            for _ in stage.batches(0, 0):
                pass

    return build


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _measure(name: str, warm_up: Path, folder: Path) -> tuple[float, float]:
    jaxrec.configure_process()
    _job(name, warm_up)()
    before, job = _peak(), _job(name, folder)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start, _peak() - before


def _whole_command(folder: Path) -> float:
    start, command = time.perf_counter(), [sys.executable, "-m", "jaxrec", "inspect"]
    subprocess.run([*command, f"--data={folder}"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def _cells(small: float, large: float) -> list[str]:
    return [f"{small:.2f}", f"{large:.1f}, {large / max(small, 1e-3):.0f}×"]


def main(_: Sequence[str]) -> None:
    header, lines = ["Job", "Rows", "Seconds", "At ten times", "GB", "At ten times"], []
    with tempfile.TemporaryDirectory() as scratch:
        for names, rows in ((_MODELS.value, _TASK_ROWS.value), (["reading"], _ROWS.value)):
            sizes = max(rows // 100, 2000), rows, 10 * rows
            tiny, *folders = (
                apart(made_up.uniform, Path(scratch), n, names != ["reading"]) for n in sizes
            )
            for name in names:
                found = zip(*(apart(_measure, name, tiny, one) for one in folders), strict=True)
                lines.append([name, f"{rows:,}", *(one for pair in found for one in _cells(*pair))])
        seconds = map(_whole_command, folders)
        lines.append(["jaxrec inspect", f"{rows:,}", *_cells(*seconds), "", ""])
    show("scaling", Table(header, lines))


if __name__ == "__main__":
    app.run(main)
