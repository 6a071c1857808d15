"""Times an epoch, and the top 10 for every user, against PyTorch and optionally RecTools.

python -m tools.sasrec --data=DATA [--rectools_python=.venv-rectools/bin/python]
"""

from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from tools.command import PEER_MODES, get_data_source, make_runner
from tools.sasrec.benchmark import compare_with_pytorch, compare_with_rectools

_RECTOOLS_PYTHON = flags.DEFINE_string("rectools_python", None, "A Python that has RecTools.")
_LOSSES = flags.DEFINE_list(
    "peer_losses",
    ["sampled_softmax:256", "BCE:1"],
    "RecTools' losses, each with its number of negatives.",
)
flags.FLAGS.set_default("rounds", 2)


def main(_: Sequence[str]) -> None:
    runner = make_runner("sasrec")
    if PEER_MODES.value:
        compare_with_pytorch(runner, get_data_source(), PEER_MODES.value)
    if _RECTOOLS_PYTHON.value:
        runner.peer_python = str(Path(_RECTOOLS_PYTHON.value).absolute())
        compare_with_rectools(runner, get_data_source(), _LOSSES.value)


if __name__ == "__main__":
    app.run(main)
