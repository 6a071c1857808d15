"""Uvicorn's HTTP/1.1 protocol, with limits on what a slow or stalled client can hold.

Uvicorn has no timeout for reading a request or writing a response, and with httptools no limit on
headers. Its `limit_concurrency` lets stalled clients lock out the others, so at a limit this
protocol drops the connection that has stalled longest instead.
"""

import asyncio
import collections
import json
from collections.abc import Iterable
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

# A client must send or read PROGRESS_BYTES, or finish, within CLIENT_TIMEOUT_SECONDS.
CLIENT_TIMEOUT_SECONDS = 10.0
PROGRESS_BYTES = 2**16
SHUTDOWN_TIMEOUT_SECONDS = 5
MAX_HEADER_BYTES = 2**16
MAX_CONNECTIONS = 900  # Below the usual limit of 1,024 open files.
MAX_BUFFERED_BYTES = 2**26  # Of all request bodies and unsent responses.
MAX_PIPELINED_REQUESTS = 16


class LimitedProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._pending: collections.deque[RequestResponseCycle] = collections.deque()
        self._header_bytes = self._body_bytes = self._unsent_bytes = 0
        self._ignores_input = self._dropped = False
        self._record_progress()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS / 10, self._check_timeout)
        if len(self.connections) > MAX_CONNECTIONS:
            connections = self._list_connections()
            if len(connections) > MAX_CONNECTIONS:
                _sort_stalled(connections)[0]._drop(503, "too many connections are open")

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._disconnect_requests()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._ignores_input:
            return
        # The parser's callbacks reset this count, so it covers unfinished headers and trailers.
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self._reject_headers()
        elif self._body_bytes > PROGRESS_BYTES:
            self._limit_buffered_bytes(self._list_connections())

    def on_headers_complete(self) -> None:
        if len(self._pending) >= MAX_PIPELINED_REQUESTS:
            # The connection closes after the last response, and the client resends the rest.
            self._ignores_input, self.cycle.keep_alive = True, False
        if self._ignores_input:
            return
        header_bytes = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
        if header_bytes > MAX_HEADER_BYTES:
            return self._reject_headers()
        super().on_headers_complete()
        self._pending.append(self.cycle)
        self._header_bytes = 0
        self._record_progress()

    def on_body(self, body: bytes) -> None:
        if self._ignores_input:
            return
        self._header_bytes = 0
        if self._pending:  # Otherwise the response has been sent, and Uvicorn discards the body.
            self._body_bytes += len(body)
        self._count_progress(len(body))
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._ignores_input:
            self._header_bytes = 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._pending.popleft()
        self._body_bytes = sum(len(cycle.body) for cycle in self._pending)
        self._unsent_bytes = self.transport.get_write_buffer_size()
        self._record_progress()
        super().on_response_complete()
        if self._unsent_bytes > PROGRESS_BYTES:  # A single response may exceed the limit.
            self._limit_buffered_bytes([c for c in self._list_connections() if c is not self])

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(SHUTDOWN_TIMEOUT_SECONDS, self._drop, 503, "the server is stopping")

    def _record_progress(self) -> None:
        self._progress_time, self._progress_bytes = self.loop.time(), 0

    def _count_progress(self, byte_count: int) -> None:
        self._progress_bytes += byte_count
        if self._progress_bytes >= PROGRESS_BYTES:
            self._record_progress()

    def _is_waiting_for_client(self) -> bool:
        is_computing = bool(self._pending) and not self._pending[0].more_body
        return not is_computing or self.transport.get_write_buffer_size() > 0

    def _check_timeout(self) -> None:
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS / 10, self._check_timeout)
        unsent_bytes = self.transport.get_write_buffer_size()
        self._count_progress(max(self._unsent_bytes - unsent_bytes, 0))
        self._unsent_bytes = unsent_bytes
        if not self._is_waiting_for_client():
            self._record_progress()
        elif self.loop.time() - self._progress_time > CLIENT_TIMEOUT_SECONDS:
            self._drop(408, f"the request stalled for {CLIENT_TIMEOUT_SECONDS:g} seconds")

    def _list_connections(self) -> list["LimitedProtocol"]:
        connections = cast(set[LimitedProtocol], self.connections)
        return [connection for connection in connections if not connection._dropped]

    def _get_buffered_bytes(self) -> int:
        return self._body_bytes + self.transport.get_write_buffer_size()

    def _limit_buffered_bytes(self, connections: list["LimitedProtocol"]) -> None:
        """Connections that hold little are exempt: MAX_CONNECTIONS bounds their total."""
        sizes = {c: size for c in connections if (size := c._get_buffered_bytes()) > PROGRESS_BYTES}
        excess_bytes = sum(sizes.values()) - MAX_BUFFERED_BYTES
        for connection in _sort_stalled(sizes):
            if excess_bytes <= 0:
                break
            excess_bytes -= sizes[connection]
            connection._drop(503, "too many large requests are in progress")

    def _reject_headers(self) -> None:
        self._drop(431, f"the headers are over the limit of {MAX_HEADER_BYTES:,} bytes")

    def _drop(self, status: int, message: str) -> None:
        """Closes the connection, with an error response unless another is being sent."""
        is_sending = bool(self._pending) and self._pending[0].response_started
        self._ignores_input = self._dropped = True
        self._disconnect_requests()
        if is_sending or self.transport.is_closing() or self.transport.get_write_buffer_size():
            return self.transport.abort()  # `close` would wait for the client to read.
        body = json.dumps({"error": message})
        headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        headers += "retry-after: 1\r\n" if status == 503 else ""
        response = f"{headers}connection: close\r\n\r\n{body}"
        self.transport.write(STATUS_LINE[status] + response.encode())
        self.transport.close()

    def _disconnect_requests(self) -> None:
        """Uvicorn notifies only the last of several pipelined requests."""
        for cycle in self._pending:
            cycle.disconnected = True
            cycle.message_event.set()


def _sort_stalled(connections: Iterable[LimitedProtocol]) -> list[LimitedProtocol]:
    """Those that wait for their client, least recent progress first."""
    stalled = filter(LimitedProtocol._is_waiting_for_client, connections)
    return sorted(stalled, key=lambda connection: connection._progress_time)
