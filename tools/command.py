"""The flags and the output that the commands of the four benchmarks share."""

import sys
from pathlib import Path

from absl import flags, logging

from jaxrec.report.document import Table
from tools.page import show
from tools.runner import Comparison, Runner
from tools.tables import describe_limits, make_comparison_table

_DATA = flags.DEFINE_string("data", "sample", "As for `jaxrec train`, or generated:NAME.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "How many calls are timed.", lower_bound=1)
_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "A Python with the `peers` extra.")
PEER_MODES = flags.DEFINE_list(
    "peers",
    ["eager", "compiled"],
    "Modes of the PyTorch peer: eager; graphed (CUDA graphs); or compiled (torch.compile, with "
    "CUDA graphs on a GPU), which needs a C++ compiler.",
)


def get_data_source() -> str:
    """--data, as contenders need it: they run in the checkout."""
    path = Path(_DATA.value)
    return str(path.resolve()) if path.exists() else _DATA.value


def make_runner(benchmark: str) -> Runner:
    """It shows each result in the table named `benchmark`, with the versions and the device."""

    def show_comparison(comparison: Comparison) -> None:
        show(benchmark, make_comparison_table([comparison]))
        versions = comparison.ours.versions, comparison.peer.versions
        row = [benchmark, *versions, describe_limits(runner.measure_limits())]
        if row not in shown_rows:
            shown_rows.append(row)
            show("set-up", Table(["Benchmark", "jaxrec", "Peer", "Device and limits"], [row]))

    logging.set_verbosity(logging.WARNING)
    shown_rows: list[list[str]] = []
    runner = Runner(_ROUNDS.value, show_comparison, str(Path(_PYTHON.value).absolute()))
    return runner
