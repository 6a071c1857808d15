"""Gives some child processes the machine to themselves, by suspending all other descendants.

A lock around compilation would make every timed round wait for the slowest compiler. A suspended
process launches no kernel and uses no core, and loses none of its work.
"""

import contextlib
import threading
import time
from collections.abc import Collection, Iterator

import psutil

# Kernels that a process queued before its suspension still run.
_DRAIN_SECONDS = 0.3


def find_descendants(spared_pids: Collection[int] = ()) -> set[psutil.Process]:
    """Of this process, except those in `spared_pids` and their own descendants."""
    found = set()
    for child in psutil.Process().children():
        if child.pid not in spared_pids:
            with contextlib.suppress(psutil.NoSuchProcess):
                found |= {child, *child.children(recursive=True)}
    return found


class Scheduler:
    """Hold `lock` to start a process, so that none starts during `run_exclusively`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._suspensions: list[tuple[float, float]] = []

    @contextlib.contextmanager
    def run_exclusively(self, pids: Collection[int]) -> Iterator[None]:
        with self.lock:
            start = time.monotonic()
            suspended: set[psutil.Process] = set()
            try:
                # A process may fork between the listing and its suspension.
                while running := find_descendants(pids) - suspended:
                    suspended |= running
                    for process in running:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            process.suspend()
                if suspended:
                    time.sleep(_DRAIN_SECONDS)
                yield
            finally:
                self._suspensions.append((start, time.monotonic()))
                for process in suspended:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.resume()

    def compute_suspended_seconds(self, start: float, end: float) -> float:
        """Between these values of `time.monotonic`."""
        return sum(max(min(end, last) - max(start, first), 0) for first, last in self._suspensions)
