"""What jaxrec's contenders share: their process, and the least time that a job could take."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

import jaxrec
from jaxrec import memory
from jaxrec.training.devices import fastest_precision, full_float32
from tools import harness

_limits: dict[str, Any] = {}  # From tools/limits.py, through the job "set limits".


def least_seconds(fast: float = 0, exact: float = 0, traffic: float = 0) -> float:
    """At the device's limits, for a job's matrix products or for the bytes that it has to move.

    Args:
        fast: Operations in the device's fastest precision.
        exact: Those in float32.
        traffic: Bytes to and from memory.
    """
    flops = _limits["flops"]
    compute_seconds = fast / flops[fastest_precision()] + exact / flops["float32"]
    return max(compute_seconds, traffic / _limits["bandwidth"])


def _get_peak_bytes() -> int:
    statistics = jax.local_devices()[0].memory_stats()
    return statistics["peak_bytes_in_use"] if statistics else harness.get_peak_host_bytes()


def serve(make_jobs: Callable[[], Mapping[str, harness.Job]]) -> None:
    """As in training. For each job that is timed, there is one named "least" and its name."""
    jaxrec.configure_process()
    with full_float32():
        jobs: dict[str, harness.Job] = {"set limits": _limits.update, **make_jobs()}
        with memory.all_kept():
            harness.serve(jobs, _get_peak_bytes)
