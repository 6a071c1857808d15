"""A real `jaxrec serve`, for as long as a `with` lasts."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Server(NamedTuple):
    url: str
    process: subprocess.Popen[str]


@contextlib.contextmanager
def serving(*runs: str | Path, flags: tuple[str, ...] = (), **options: Any) -> Iterator[Server]:
    """`options` are `Popen`'s. What it prints once it has started is in `process.stderr`."""
    command = [sys.executable, "-m", "jaxrec", "serve", "--port=0", *flags]
    command += [f"--run={run}" for run in runs]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = ""
            while not (found := re.search(r"Serving at (\S+)/ ", said)):
                assert process.stderr
                said += (line := process.stderr.readline())
                if not line:
                    raise RuntimeError(f"the server did not start:\n{said}")
            yield Server(found[1], process)
        finally:
            process.terminate()
