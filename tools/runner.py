"""Starts contenders, and times a job of jaxrec's against each peer's."""

import concurrent.futures
import contextlib
import copy
import dataclasses
import math
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from tools.exclusive import Scheduler
from tools.harness import Contender, Response


def _run_quality_job(contender: Contender) -> float:
    return contender.run("quality").value


class Quality(NamedTuple):
    """How to check that two contenders do equally good work.

    Attributes:
        metric: Its name.
        tolerance: The largest relative difference; None if the contenders' algorithms differ.
        measure: Gives a contender's value.
    """

    metric: str
    tolerance: float | None
    measure: Callable[[Contender], float] = _run_quality_job


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One contender's. `first_seconds` includes compilation, and is not among `round_seconds`."""

    name: str
    versions: str
    quality: float
    first_seconds: float
    peak_bytes: int
    round_seconds: Sequence[float] = ()

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.round_seconds)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`least_seconds` is for jaxrec's job at the device's limits."""

    title: str
    metric: str
    tolerance: float | None
    least_seconds: float
    ours: Measurement
    peer: Measurement

    @property
    def has_acceptable_quality(self) -> bool:
        if self.tolerance is None:
            return math.isfinite(self.ours.quality + self.peer.quality)
        return math.isclose(self.ours.quality, self.peer.quality, rel_tol=self.tolerance)


@dataclasses.dataclass
class Runner:
    """Threads may share one.

    Attributes:
        rounds: How many calls of a job are timed.
        on_comparison: Receives each result as soon as it is measured.
        peer_python: The interpreter of the peers.
        overlap: Warm contenders up concurrently. Timed rounds never overlap with anything.
        settling_seconds: The wait before a timed call. OpenMP's threads may go on spinning after
            a job, which would slow the next contender on a CPU.
        stderr: For the contenders' messages; by default this process's.
    """

    rounds: int
    on_comparison: Callable[[Comparison], None] = print
    peer_python: str = sys.executable
    overlap: bool = False
    settling_seconds: float = 0.3
    stderr: IO[str] | None = None

    def __post_init__(self) -> None:
        self.scheduler = Scheduler()
        self._limits: dict[str, Any] = {}
        self._limits_lock = threading.Lock()

    def with_callback(self, on_comparison: Callable[[Comparison], None]) -> "Runner":
        """A copy that shares this one's scheduler and limits."""
        runner = copy.copy(self)
        runner.on_comparison = on_comparison
        return runner

    def start_ours(self, module: str, *arguments: str, name: str = "jaxrec") -> Contender:
        with self.scheduler.lock:
            return Contender(name, module, *arguments, stderr=self.stderr)

    def start_peer(self, name: str, module: str, *arguments: str) -> Contender:
        with self.scheduler.lock:
            return Contender(name, module, *arguments, python=self.peer_python, stderr=self.stderr)

    @contextlib.contextmanager
    def start_peers(
        self, library: str, modes: Sequence[str], module: str, *arguments: str
    ) -> Iterator[list[Contender]]:
        """One for each of `modes`, which is `module`'s last argument."""
        with contextlib.ExitStack() as stack:
            yield [
                stack.enter_context(self.start_peer(f"{library}, {mode}", module, *arguments, mode))
                for mode in modes
            ]

    def measure_limits(self) -> dict[str, Any]:
        """The result of tools/limits.py, with JAX's `platform`. Only the first call measures."""
        with self._limits_lock:
            if not self._limits:
                with self.start_ours("tools.limits") as contender:
                    platform = contender.run("platform").value
                    with self.scheduler.run_exclusively([contender.pid]):
                        self._limits.update(contender.run("measure").value, platform=platform)
            return self._limits

    def compare(
        self, title: str, job: str, ours: Contender, peers: Sequence[Contender], quality: Quality
    ) -> None:
        """Alternates `job` between `ours` and each peer, as soon as both are warmed up.

        A peer that fails does not keep the others from being timed: its error is raised last.
        """

        def warm_up_ours() -> tuple[Measurement, float]:
            measurement = self._warm_up(ours, job, quality)
            ours.run("set limits", self.measure_limits())
            return measurement, ours.run(f"least {job}").value

        def compare_with(peer: Contender) -> None:
            peer_measurement = self._warm_up(peer, job, quality)
            our_measurement, least_seconds = our_warm_up.result()
            with self.scheduler.run_exclusively([ours.pid, peer.pid]):
                rounds = [
                    [self._time_job(contender, job) for contender in (ours, peer)]
                    for _ in range(self.rounds)
                ]
            measurements = map(
                _add_rounds, (our_measurement, peer_measurement), zip(*rounds, strict=True)
            )
            self.on_comparison(
                Comparison(title, quality.metric, quality.tolerance, least_seconds, *measurements)
            )

        thread_count = 1 + len(peers) if self.overlap else 1
        with concurrent.futures.ThreadPoolExecutor(thread_count) as pool:
            our_warm_up = pool.submit(warm_up_ours)
            futures = [pool.submit(compare_with, peer) for peer in peers]
        for future in futures:
            future.result()

    def _warm_up(self, contender: Contender, job: str, quality: Quality) -> Measurement:
        """Measures quality after the same number of calls on every side, as a job may train."""
        first, *_, last = (contender.run(job) for _ in range(1 + self.rounds))
        end = first.start + first.seconds
        return Measurement(
            name=contender.name,
            versions=contender.run("versions").value,
            quality=quality.measure(contender),
            first_seconds=first.seconds
            - self.scheduler.compute_suspended_seconds(first.start, end),
            peak_bytes=last.peak_bytes,
        )

    def _time_job(self, contender: Contender, job: str) -> Response:
        time.sleep(self.settling_seconds)
        return contender.run(job)


def _add_rounds(measurement: Measurement, responses: Sequence[Response]) -> Measurement:
    return dataclasses.replace(measurement, round_seconds=[one.seconds for one in responses])
