"""Times ranking the catalogue for a user, and training, against a PyTorch version with cdist."""

import tempfile
from collections.abc import Sequence

from tools.runner import Quality, Runner

_METRIC = "validation mse over the ratings' variance"


def compare_with_pytorch(
    runner: Runner, data: str, modes: Sequence[str], step_count: int, word_count: int = 500
) -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        runner.start_ours(
            "tools.daml.ours", data, directory, str(step_count), str(word_count)
        ) as ours,
    ):
        pair_count, item_count = ours.run("export").value
        with runner.start_peers("PyTorch", modes, "tools.daml.peer", directory) as peers:
            # Ranking comes first, while all have the same weights. It uses no CUDA graph.
            ranking_peers = [peer for peer in peers if not peer.name.endswith("graphed")]
            title = f"DAML ranking {item_count:,} items"
            runner.compare(title, "rank", ours, ranking_peers, Quality(_METRIC, 0.005))
            title = f"DAML training on {pair_count:,} pairs"
            runner.compare(title, "train", ours, peers, Quality(_METRIC, 0.1))
