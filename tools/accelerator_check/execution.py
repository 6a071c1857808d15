"""Runs parts concurrently, in order of priority, until all finish or the timeout expires."""

import concurrent.futures
import contextlib
import functools
import threading
import traceback
from collections.abc import Mapping

import psutil

from tools.accelerator_check.parts import Part
from tools.accelerator_check.report import FAILED, PASSED, UNFINISHED, Report
from tools.exclusive import find_descendants
from tools.runner import Runner

_KILL_INTERVAL_SECONDS = 0.1


def run_parts(
    parts: Mapping[str, Part], runner: Runner, report: Report, parallelism: int, timeout: float
) -> None:
    """After `timeout` seconds, or on an exception such as Ctrl-C, kills all child processes."""
    cancelled = threading.Event()

    def run_part(name: str, part: Part) -> None:
        try:
            summary = part(runner.with_callback(functools.partial(report.add_comparison, name)))
        except Exception as error:  # The other parts go on.
            if cancelled.is_set():
                report.add_outcome(name, UNFINISHED, "timed out or interrupted")
            else:
                traceback.print_exc(file=runner.stderr)
                report.add_outcome(name, FAILED, str(error))
        else:
            report.add_outcome(name, PASSED, summary or "")

    with concurrent.futures.ThreadPoolExecutor(parallelism) as pool:
        futures = [pool.submit(run_part, name, part) for name, part in parts.items()]
        try:
            concurrent.futures.wait(futures, timeout)
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)
            # A part's thread ends when its processes die, but may first start another.
            while pending := [future for future in futures if not future.done()]:
                for process in find_descendants():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
                concurrent.futures.wait(pending, _KILL_INTERVAL_SECONDS)
