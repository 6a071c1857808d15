"""Opens the port, loads the runs, and serves them until it is stopped."""

import gc
import ipaddress
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from typing import Any

import uvicorn

import jaxrec
from jaxrec.errors import InputError
from jaxrec.folder import RunFolder
from jaxrec.server.app import create_app
from jaxrec.server.protocol import SHUTDOWN_TIMEOUT_SECONDS, LimitedProtocol
from jaxrec.terminal import print_message

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def listen(
    run: Sequence[str],
    model: Sequence[str] = (),
    host: str = "127.0.0.1",
    port: int = 8000,
    names: Sequence[str] = (),
    open: bool = False,
    allow_unfinished: bool = False,
) -> None:
    """The arguments are the flags of `jaxrec serve`."""
    folders = {one.absolute.name: one for one in map(RunFolder, run)}
    if len(folders) < len(run):
        raise InputError("two runs have the same base name, by which requests choose: rename one")
    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if ":" in address else address
        if (private := ipaddress.ip_address(address).is_loopback) or names:
            names = [*names, *_LOOPBACK_NAMES, host, shown]
        print_message(f"Loading and compiling {', '.join(folders)}")
        models = {
            name: jaxrec.load(one.path, _model(one, model), allow_unfinished=allow_unfinished)
            for name, one in folders.items()
        }
        app = create_app(models, names)
        gc.freeze()  # Or each full collection would walk all that has been loaded.
        if not private:
            print(
                f"Listening on {host}, not only on this machine. There is no password: anyone who "
                "can reach the port can list the users and see what is recommended to each.",
                file=sys.stderr,
            )
        listener.listen(2048)
        print(
            f"Serving at {(url := f'http://{shown}:{port}/')} until Ctrl-C",
            file=sys.stderr,
            flush=True,
        )
        if open:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        create_server(app).run([listener])


def create_server(app: Callable[..., Any]) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=LimitedProtocol,
        ws="none",  # An upgraded connection would escape the protocol's limits.
        # The protocol closes the connections first, so Uvicorn rarely has a task to cancel.
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS + 3,
        log_config=None,  # The default replaces the process's logging handlers.
        log_level="warning",
        access_log=False,
        server_header=False,
    )
    return uvicorn.Server(config)


def _model(folder: RunFolder, own: Sequence[str]) -> str | None:
    """The very one that the run names, or else the only one of that class's name."""
    name = folder.description()["model"]
    namesakes = [one for one in own if one.partition(":")[2] == name.partition(":")[2]]
    return name if name in namesakes else namesakes[0] if len(namesakes) == 1 else None


def _bound(host: str, port: int) -> socket.socket:
    """Not listening yet: a port that is taken shows at once, but no client is kept waiting."""
    if not host:  # To a socket, that would mean every address.
        raise InputError("--host is empty: leave it out, or name an address")
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise InputError(f"cannot listen on --host={host} --port={port}: {error}") from error
    return listener
