"""Times generation, fine-tuning, an epoch and an R-GCN step against their PyTorch peers.

python -m tools.ctacrs --data=REDIAL --peer_python=PYTHON_WITH_THE_PEERS_EXTRA
"""

from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from tools.command import PEER_MODES, get_data_source, make_runner
from tools.ctacrs import benchmark

_JOBS = ("generation", "tuning", "epoch", "rgcn")
_BART = flags.DEFINE_string("bart", "facebook/bart-base", "A name, a directory, or random:base.")
_TURNS = flags.DEFINE_integer("turns", 384, "Assistant turns to train on.", lower_bound=1)
_SELECTED_JOBS = flags.DEFINE_multi_enum("job", list(_JOBS), _JOBS, "What to time.")
flags.FLAGS.set_default("rounds", 3)


def main(_: Sequence[str]) -> None:
    runner, modes = make_runner("ctacrs"), PEER_MODES.value
    bart = str(Path(_BART.value).resolve()) if Path(_BART.value).exists() else _BART.value
    with benchmark.open_inputs(runner, get_data_source(), bart, _TURNS.value) as inputs:
        if "generation" in _SELECTED_JOBS.value:
            benchmark.compare_generation(runner, inputs)
        if "tuning" in _SELECTED_JOBS.value:
            benchmark.compare_fine_tuning(runner, inputs, modes)
        if "epoch" in _SELECTED_JOBS.value:
            benchmark.compare_paper_recipe(runner, inputs)
        if "rgcn" in _SELECTED_JOBS.value:
            benchmark.compare_rgcn(runner, inputs, modes)


if __name__ == "__main__":
    app.run(main)
