"""Holds back Ctrl-C and SIGTERM until the training state is whole, and has been saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self

from jaxrec.training import hosts


class Signals:
    """On leaving, a signal that was `received` goes on to the handler that it was meant for."""

    def __init__(self) -> None:
        self.received = 0
        self._at_once = False
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self.received:
            signal.raise_signal(self.received)

    def _receive(self, number: int, _: object) -> None:
        self.received = number
        self._interrupt()

    def _interrupt(self) -> None:
        if self._at_once and self.received:
            self._at_once = False
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that changes no state. Several processes can only stop at a step."""
        self._at_once = not hosts.several()
        try:
            self._interrupt()
            yield
        finally:
            self._at_once = False
