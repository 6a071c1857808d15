"""Runs each contender of a benchmark in its own process, and if necessary its own environment.

A contender is a module that builds its jobs and passes them to `serve`. Only the standard library
is used here, since a peer's environment may not have jaxrec.
"""

import contextlib
import json
import multiprocessing
import os
import platform
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

Job = Callable[..., Any]
CHECKOUT = Path(__file__).parent.parent
# `jaxrec.configure_process` tunes glibc's allocator in this way, so peers get the same settings.
_KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(2**62),
    "MALLOC_TOP_PAD_": str(2**26),
    "MALLOC_MMAP_MAX_": "0",
}
_LIBRARIES = ("jax", "rectools", "transformers", "torch_geometric", "torch")
_SHARE_THE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class Response(NamedTuple):
    """A job's return value, its duration from `start` (`time.monotonic`), and the peak so far."""

    value: Any
    start: float
    seconds: float
    peak_bytes: int


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` in a new process, as later children would inherit its peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _describe_versions() -> str:
    used = [f"{name} {sys.modules[name].__version__}" for name in _LIBRARIES if name in sys.modules]
    return ", ".join([*used, f"Python {platform.python_version()}"])


def get_peak_host_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def serve(jobs: Mapping[str, Job], get_peak_bytes: Callable[[], int] = get_peak_host_bytes) -> None:
    """Answers each `Contender.run` on standard input. A job must wait for its device."""
    jobs = {"versions": _describe_versions, **jobs}
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        with contextlib.redirect_stdout(sys.stderr):
            start = time.monotonic()
            value = jobs[job](*arguments)
            seconds = time.monotonic() - start
        print(json.dumps(Response(value, start, seconds, get_peak_bytes())), flush=True)


class Contender:
    """A running module that has called `serve`. Threads may share it."""

    def __init__(
        self,
        name: str,
        module: str,
        *arguments: str,
        python: str = sys.executable,
        stderr: IO[str] | None = None,
    ) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [python, "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=os.environ | _KEEP_FREED_MEMORY | _SHARE_THE_GPU,
            cwd=CHECKOUT,
        )
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        if exception_type:
            self._process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.communicate()

    def run(self, job: str, *arguments: Any) -> Response:
        """Runs `job` on `arguments`, which must be JSON values, and waits for it."""
        assert self._process.stdin and self._process.stdout
        with self._lock, contextlib.suppress(BrokenPipeError):
            print(json.dumps([job, *arguments]), file=self._process.stdin, flush=True)
            if line := self._process.stdout.readline():
                return Response(*json.loads(line))
        raise RuntimeError(f"{self.name} exited with status {self._process.wait()} during {job!r}")
