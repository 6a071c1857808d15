"""Times Q-learning against a PyTorch version: the same agent, users and updates."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.runner import Quality, Runner


def compare_with_pytorch(runner: Runner, data: str, modes: Sequence[str], **settings: int) -> None:
    """`settings` replace the defaults of `KGQRConfig`."""
    with (
        tempfile.TemporaryDirectory() as directory,
        runner.start_ours("tools.kgqr.ours", data, directory, json.dumps(settings)) as ours,
    ):
        title = f"KGQR, {ours.run('export').value:,} interactions, {Path(data).name}"
        with runner.start_peers("PyTorch", modes, "tools.kgqr.peer", directory) as peers:
            runner.compare(title, "epoch", ours, peers, Quality("validation reward", 0.1))
