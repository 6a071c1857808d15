"""Times an epoch, and the top 10 for every user."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.harness import Contender
from tools.runner import Quality, Runner


@contextlib.contextmanager
def _start_ours(runner: Runner, data: str, loss: str) -> Iterator[tuple[Contender, str]]:
    """Our contender, and the file of inputs that it has written for the peers."""
    with (
        tempfile.TemporaryDirectory() as directory,
        runner.start_ours("tools.sasrec.ours", data, loss) as ours,
    ):
        inputs_file = str(Path(directory, "inputs.json"))
        ours.run("export", inputs_file)
        yield ours, inputs_file


def _compare_jobs(
    runner: Runner, ours: Contender, peers: Sequence[Contender], tolerance: float | None
) -> None:
    # Measured once, since the timed epochs go on training, and ours has some against each peer.
    measure = functools.cache(lambda contender: contender.run("quality").value)
    quality = Quality("validation ndcg@10", tolerance, measure)
    runner.compare("SASRec epoch", "epoch", ours, peers, quality)
    runner.compare("SASRec top 10 for all", "top10", ours, peers[:1], quality)


def compare_with_pytorch(runner: Runner, data: str, modes: Sequence[str]) -> None:
    with (
        _start_ours(runner, data, "softmax") as (ours, inputs_file),
        runner.start_peers("PyTorch", modes, "tools.sasrec.peer", inputs_file) as peers,
    ):
        _compare_jobs(runner, ours, peers, tolerance=0.1)


def compare_with_rectools(runner: Runner, data: str, losses: Sequence[str]) -> None:
    """`losses` are RecTools', each with its number of negatives. Quality differs by design."""
    module = "tools.sasrec.rectools_peer"
    with (
        _start_ours(runner, data, "softmax") as (ours, inputs_file),
        runner.start_peers("RecTools", losses, module, inputs_file) as peers,
    ):
        _compare_jobs(runner, ours, peers, tolerance=None)
    with (
        _start_ours(runner, data, "pairwise") as (ours, inputs_file),
        runner.start_peers("RecTools", ["BCE:1"], module, inputs_file) as peers,
    ):
        quality = Quality("validation ndcg@10", tolerance=None)
        runner.compare("SASRec epoch with --loss=pairwise", "epoch", ours, peers, quality)
