"""Times training, and ranking the catalogue for a user, against a PyTorch version with cdist.

python -m tools.daml --data=DATA --peer_python=PYTHON_WITH_THE_PEERS_EXTRA
"""

from collections.abc import Sequence

from absl import app, flags

from tools.command import PEER_MODES, get_data_source, make_runner
from tools.daml.benchmark import compare_with_pytorch

_STEPS = flags.DEFINE_integer("steps", 16, "Training steps a round.", lower_bound=1)


def main(_: Sequence[str]) -> None:
    compare_with_pytorch(make_runner("daml"), get_data_source(), PEER_MODES.value, _STEPS.value)


if __name__ == "__main__":
    app.run(main)
