"""Times Q-learning against a PyTorch version: the same agent, users and updates.

python -m tools.kgqr --data=DATA --peer_python=PYTHON_WITH_THE_PEERS_EXTRA
"""

from collections.abc import Sequence

from absl import app

from tools.command import PEER_MODES, get_data_source, make_runner
from tools.kgqr.benchmark import compare_with_pytorch


def main(_: Sequence[str]) -> None:
    compare_with_pytorch(make_runner("kgqr"), get_data_source(), PEER_MODES.value)


if __name__ == "__main__":
    app.run(main)
