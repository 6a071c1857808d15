"""Slow and stalled clients, against a real server on loopback with a stand-in application."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
import time

import pytest

from jaxrec.server import protocol
from jaxrec.server.listen import create_server

LARGE_RESPONSE_BYTES = 2**25  # More than the kernel's socket buffers hold.


async def count_body_bytes(scope, receive, send):
    if scope["type"] != "http":
        return
    byte_count, message = 0, {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        byte_count += len(message.get("body", b""))
    if scope["path"] == "/slow":
        await asyncio.sleep(2 * protocol.CLIENT_TIMEOUT_SECONDS)
    body = bytes(LARGE_RESPONSE_BYTES) if scope["path"] == "/large" else b"%d" % byte_count
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


@pytest.fixture
def server(monkeypatch, caplog):
    monkeypatch.setattr(protocol, "CLIENT_TIMEOUT_SECONDS", 600)
    server = create_server(count_body_bytes)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.address = listener.getsockname()
        server.thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        server.thread.start()
        yield server
        server.should_exit = True
        server.thread.join()
    assert caplog.get_records("call") + caplog.records == []


@pytest.fixture
def connect(server):
    def connect_and_send(data):
        client = stack.enter_context(socket.create_connection(server.address, timeout=60))
        client.sendall(data)
        return client

    with contextlib.ExitStack() as stack:
        yield connect_and_send


@pytest.fixture
def short_timeout(server, monkeypatch):
    monkeypatch.setattr(protocol, "CLIENT_TIMEOUT_SECONDS", 0.5)


def make_request(path="/", length=0, headers=""):
    return f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n{headers}\r\n".encode()


def read_response(client):
    with http.client.HTTPResponse(client) as response:
        response.begin()
        return response.status, json.loads(response.read())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def get_buffered_bytes(server):
    return sum(connection._body_bytes for connection in list(server.server_state.connections))


@pytest.mark.parametrize(
    "data",
    [b"", make_request()[:-2], make_request(length=9) + b"part"],
    ids=["nothing", "partial headers", "partial body"],
)
def test_a_stalled_request_times_out(short_timeout, connect, data):
    client = connect(data)
    assert read_response(client) == (408, {"error": "the request stalled for 0.5 seconds"})
    assert client.recv(1) == b""


@pytest.mark.parametrize("prefix", [b"GET /", make_request(length=10**6)], ids=["headers", "body"])
def test_a_trickle_does_not_extend_the_timeout(short_timeout, connect, prefix):
    client = connect(prefix)
    with pytest.raises(ConnectionError):
        for _ in range(3000):
            client.sendall(b"a")
            time.sleep(0.02)


def test_slow_computation_is_not_a_stall(short_timeout, connect):
    assert read_response(connect(make_request("/slow"))) == (200, 0)


def test_a_client_that_never_reads_is_dropped(short_timeout, connect, server):
    client = connect(make_request("/large") * 3)
    assert client.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: not server.server_state.connections and not server.server_state.tasks)


def test_headers_are_limited(connect):
    def make_headers(byte_count):
        return f"Cookie: {'a' * byte_count}\r\n"

    assert read_response(connect(make_request(headers=make_headers(65_000)))) == (200, 0)
    status, body = read_response(connect(make_request(headers=make_headers(66_000))))
    assert (status, body) == (431, {"error": "the headers are over the limit of 65,536 bytes"})


@pytest.mark.parametrize(
    "prefix, unit",
    [
        (b"GET /", b"aaaaaa"),
        (make_request()[:-2] + b"Cookie: ", b"aaaaaa"),
        (make_request()[:-2], b"a: b\r\n"),
        (b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"a: b\r\n"),
    ],
    ids=["URL", "one header", "many headers", "trailers"],
)
def test_endless_headers_are_cut_off(connect, prefix, unit):
    client = connect(prefix)
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.sendall(unit * 2**14)
    assert read_response(client)[0] == 431


def test_at_the_connection_limit_the_longest_stalled_is_dropped(connect, server, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_CONNECTIONS", 3)
    clients = []
    for _ in range(3):
        clients.append(connect(make_request(length=2) + b"a"))
        wait_until(lambda: get_buffered_bytes(server) == len(clients))
        time.sleep(0.01)  # The event loop's clock may count whole milliseconds.
    assert read_response(connect(make_request())) == (200, 0)
    assert read_response(clients[0]) == (503, {"error": "too many connections are open"})
    clients[1].sendall(b"a")
    assert read_response(clients[1]) == (200, 2)


def test_partial_bodies_share_a_memory_limit(connect, server, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_BUFFERED_BYTES", 2_500_000)
    clients = []
    for _ in range(2):
        clients.append(connect(make_request(length=10**6 + 1) + bytes(10**6)))
        wait_until(lambda: get_buffered_bytes(server) == len(clients) * 10**6)
        time.sleep(0.01)
    assert read_response(connect(make_request(length=10**6) + bytes(10**6))) == (200, 10**6)
    assert read_response(clients[0]) == (503, {"error": "too many large requests are in progress"})
    clients[1].sendall(b"a")
    assert read_response(clients[1]) == (200, 10**6 + 1)


def test_unread_responses_share_the_memory_limit(connect, server, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_BUFFERED_BYTES", 2**20)
    byte_counts, clients = [], []
    for _ in range(2):
        clients.append(connect(make_request("/large", headers="Connection: close\r\n")))
        wait_until(lambda: server.server_state.total_requests == len(clients))
    for client in reversed(clients):
        with client.makefile("rb") as stream:
            byte_counts.append(len(stream.read()))
    assert byte_counts[0] > LARGE_RESPONSE_BYTES > byte_counts[1]


def test_pipelined_requests_are_answered_up_to_a_limit(connect):
    with connect((make_request(length=1) + b"a") * 100).makefile("rb") as stream:
        responses = stream.read().split(b"HTTP/1.1 200 OK")[1:]
    assert [response[-1:] for response in responses] == [b"1"] * protocol.MAX_PIPELINED_REQUESTS
    assert b"connection: close" in responses[-1]


def test_shutdown_finishes_requests_and_drops_stalled_clients(connect, server, monkeypatch):
    monkeypatch.setattr(protocol, "SHUTDOWN_TIMEOUT_SECONDS", 2)
    stalled, finishing = (connect(make_request(length=2) + b"a") for _ in range(2))
    connect(make_request("/large")).recv(1)
    wait_until(lambda: get_buffered_bytes(server) == 2)
    server.should_exit = True
    wait_until(lambda: not server.servers[0].is_serving())
    finishing.sendall(b"a")
    assert read_response(finishing) == (200, 2)
    assert read_response(stalled) == (503, {"error": "the server is stopping"})
    server.thread.join(60)
    assert not server.thread.is_alive()
