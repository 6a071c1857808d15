"""Queues in front of a model. Each has a thread of its own, so none waits on another."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

Gone = Callable[[], Awaitable[bool]]


class Overloaded(Exception):
    pass


class Lane:
    """Passes `work` whatever has arrived, up to `at_once` inputs. It gives a result for each.

    Only the event loop's thread touches the queue.
    """

    def __init__(
        self, work: Callable[[list[Any]], Sequence[Any]], at_once: int, most_waiting: int
    ) -> None:
        self._work, self._at_once, self._most_waiting = work, at_once, most_waiting
        self._waiting: list[tuple[Any, asyncio.Future[Any], Gone | None]] = []
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, given: Any, gone: Gone | None = None) -> Any:
        """If the client is `gone` when its turn comes, the work is left undone."""
        if len(self._waiting) >= self._most_waiting:
            raise Overloaded
        result = asyncio.get_running_loop().create_future()
        self._waiting.append((given, result, gone))
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        outcome = await result
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            _, first, gone = self._waiting[0]
            if gone and await gone():
                del self._waiting[0]
                if not first.cancelled():
                    first.set_result(Overloaded())
                continue
            inputs, results, _ = zip(*self._waiting[: self._at_once], strict=True)
            del self._waiting[: self._at_once]
            done = self._thread.submit(self._outcomes, list(inputs))
            for result, outcome in zip(results, await asyncio.wrap_future(done), strict=True):
                if not result.cancelled():
                    result.set_result(outcome)

    def _outcomes(self, inputs: list[Any]) -> Sequence[Any]:
        """One input's error is not the others'."""
        try:
            return self._work(inputs)
        except Exception as error:
            return [error] if len(inputs) == 1 else [self._outcomes([one])[0] for one in inputs]
