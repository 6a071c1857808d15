"""The parts of the check, most important first."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tools.ctacrs import benchmark as ctacrs
from tools.daml import benchmark as daml
from tools.harness import CHECKOUT
from tools.kgqr import benchmark as kgqr
from tools.runner import Runner
from tools.sasrec import benchmark as sasrec

NAMES = ("tests", "sasrec", "generation", "tuning", "kgqr", "daml", "rgcn")
_CTACRS_NAMES = {"generation", "tuning", "rgcn"}
_CORES_PER_TEST_WORKER = 3

# It may return a summary, and raises an exception if it fails.
Part = Callable[[Runner], str | None]


class Workload(NamedTuple):
    """`scale` multiplies the datasets' sizes. `peer_modes` are those of tools/torch_device.py."""

    scale: float
    bart: str
    reply_count: int
    kgqr_settings: dict[str, Any]
    daml_sizes: dict[str, Any]
    rounds: int
    peer_modes: tuple[str, ...]


FULL = Workload(
    scale=1,
    bart="random:base",
    reply_count=3072,
    kgqr_settings={},
    daml_sizes={"step_count": 16},
    rounds=5,
    peer_modes=("graphed", "compiled"),
)
TINY = Workload(
    scale=0.04,
    bart="random:tiny",
    reply_count=96,
    kgqr_settings={"steps": 8, "episodes": 128, "transe_epochs": 1, "width": 8, "candidates": 128},
    daml_sizes={"step_count": 2, "word_count": 32},
    rounds=1,
    peer_modes=("eager",),
)


def run_gpu_tests(runner: Runner, log_file: Path) -> str:
    """Writes each test's outcome to `log_file` as it finishes, and returns pytest's summary."""
    # The other tests' conftest.py turns XLA's optimizations off.
    command = [sys.executable, "-m", "pytest", "tests/gpu", "--confcutdir=tests/gpu", "--verbose"]
    command += ["--tb=short", "--durations=10", "-p", "no:cacheprovider"]
    worker_count = (os.cpu_count() or 1) // _CORES_PER_TEST_WORKER
    if worker_count > 1:
        command += [f"--numprocesses={worker_count}", "--maxschedchunk=1"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with log_file.open("w") as log:
        with runner.scheduler.lock:
            process = subprocess.Popen(
                command, stdout=log, stderr=subprocess.STDOUT, cwd=CHECKOUT, env=environment
            )
        process.wait()
    summary = log_file.read_text().strip().rpartition("\n")[2].strip("= ")
    if process.returncode:
        raise RuntimeError(f"{summary}: see {log_file.name}")
    return summary


@contextlib.contextmanager
def open_parts(
    names: Collection[str], runner: Runner, workload: Workload, output_directory: Path
) -> Iterator[dict[str, Part]]:
    def get_source(name: str) -> str:
        return f"generated:{name}" + ("" if workload.scale == 1 else f":{workload.scale}")

    modes = workload.peer_modes
    parts: dict[str, Part] = {
        "tests": functools.partial(run_gpu_tests, log_file=output_directory / "tests.log"),
        "sasrec": functools.partial(
            sasrec.compare_with_pytorch, data=get_source("beauty"), modes=modes
        ),
        "kgqr": functools.partial(
            kgqr.compare_with_pytorch,
            data=get_source("book-crossing"),
            modes=modes,
            **workload.kgqr_settings,
        ),
        "daml": functools.partial(
            daml.compare_with_pytorch,
            data=get_source("amazon-instruments"),
            modes=modes,
            **workload.daml_sizes,
        ),
    }
    with contextlib.ExitStack() as stack:
        if _CTACRS_NAMES.intersection(names):
            arguments = get_source("redial"), workload.bart, workload.reply_count
            inputs = stack.enter_context(ctacrs.open_inputs(runner, *arguments))
            # Fine-tuning's batches differ in shape, so it has no CUDA graphs.
            tuning_modes = ["eager" if mode == "graphed" else mode for mode in modes]
            parts |= {
                "generation": functools.partial(ctacrs.compare_generation, inputs=inputs),
                "tuning": functools.partial(
                    ctacrs.compare_fine_tuning, inputs=inputs, modes=tuning_modes
                ),
                "rgcn": functools.partial(ctacrs.compare_rgcn, inputs=inputs, modes=modes),
            }
        yield {name: parts[name] for name in NAMES if name in names}
