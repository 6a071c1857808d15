"""Runs the GPU tests, and each benchmark against its peer, offline on generated data.

python -m tools.accelerator_check [--output_directory=DIRECTORY] [--tiny]

It writes each result as soon as it has it. The exit status is 0 only if every part passes.
"""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from tools.accelerator_check import parts
from tools.accelerator_check.execution import run_parts
from tools.accelerator_check.report import Report
from tools.runner import Runner

_OUTPUT_DIRECTORY = flags.DEFINE_string(
    "output_directory",
    "runs/accelerator-check",
    "For report.md, results.jsonl, tests.log and benchmarks.log, which it replaces.",
)
_TINY = flags.DEFINE_bool("tiny", False, "Use tiny sizes, which need no GPU and time nothing real.")
_PARTS = flags.DEFINE_list("parts", list(parts.NAMES), "What to run.")
_TIMEOUT = flags.DEFINE_float("timeout", 520, "Seconds after which to stop.", lower_bound=0)
_PARALLELISM = flags.DEFINE_integer(
    "parallelism",
    max((os.cpu_count() or 1) // 2, 2),
    "How many parts may prepare and compile at once.",
    lower_bound=1,
)
flags.register_validator(
    _PARTS,
    lambda names: names and set(names) <= set(parts.NAMES),
    f"expected some of {','.join(parts.NAMES)}",
)


def _configure_children(scratch_directory: str) -> None:
    """Offline, and with empty compilation caches, so that each first call compiles."""
    os.environ |= {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "TMPDIR": scratch_directory,
        "XDG_CACHE_HOME": scratch_directory,
        "TRITON_CACHE_DIR": f"{scratch_directory}/triton",
        "TORCHINDUCTOR_COMPILE_THREADS": "4",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    if _TINY.value:
        os.environ |= {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "OMP_NUM_THREADS": "1"}


def main(_: Sequence[str]) -> None:
    deadline = time.monotonic() + _TIMEOUT.value
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workload = parts.TINY if _TINY.value else parts.FULL
    output_directory = Path(_OUTPUT_DIRECTORY.value).resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    report = Report(output_directory, [name for name in parts.NAMES if name in _PARTS.value])
    log_file = output_directory / "benchmarks.log"
    log_file.write_text("")
    with tempfile.TemporaryDirectory() as scratch_directory, log_file.open("a", 1) as log:
        _configure_children(scratch_directory)
        runner = Runner(workload.rounds, overlap=True, settling_seconds=0.02, stderr=log)
        with parts.open_parts(_PARTS.value, runner, workload, output_directory) as selected:
            limits = runner.measure_limits()
            if limits["platform"] != "gpu" and not _TINY.value:
                sys.exit("JAX finds no GPU: install jax[cuda13], or pass --tiny to run on a CPU")
            report.add_limits(limits)
            run_parts(selected, runner, report, _PARALLELISM.value, deadline - time.monotonic())
    print(f"\n{report.format_markdown()}\nResults and logs are in {output_directory}")
    sys.exit(0 if report.has_passed else 1)


if __name__ == "__main__":
    app.run(main)
