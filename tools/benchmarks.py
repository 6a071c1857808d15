"""Runs every benchmark against its peer, on whatever device is there.

python -m tools.benchmarks [--rectools_python=PYTHON] [--datasets=FOLDER] [--page=docs/speed.md]
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from tools.page import PAGE

_DATA = {
    "sasrec": "beauty",
    "ctacrs": "redial",
    "kgqr": "book-crossing",
    "daml": "amazon-instruments",
}
_FOLDER = flags.DEFINE_string("datasets", None, "Holds them by name; by default they are fetched.")
_RECTOOLS = flags.DEFINE_string("rectools_python", None, "A Python that has RecTools.")
_PEER = flags.DEFINE_string("peer_python", sys.executable, "A Python with the `peers` extra.")


def main(_: Sequence[str]) -> None:
    failed = []
    for model, name in _DATA.items():
        print(f"\n## {model}, on {name}\n", flush=True)
        data = Path(_FOLDER.value, name).resolve() if _FOLDER.value else name
        command = [sys.executable, "-m", f"tools.{model}", f"--data={data}", PAGE.serialize()]
        command += [_PEER.serialize(), _RECTOOLS.serialize() if model == "sasrec" else ""]
        if subprocess.run(list(filter(None, command))).returncode:
            failed.append(model)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    app.run(main)
