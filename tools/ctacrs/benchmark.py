"""Times generation, fine-tuning and R-GCN steps against transformers and PyTorch Geometric."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.ctacrs.sizes import GENERATION_BATCH_SIZES, PROMPT_COUNT, RGCN_STEPS
from tools.harness import Contender
from tools.runner import Quality, Runner

_OURS, _PEER = "tools.ctacrs.ours", "tools.ctacrs.peer"


class Inputs(NamedTuple):
    """`writer` writes a job's inputs into `directory` when it is first asked for them."""

    writer: Contender
    directory: str


@contextlib.contextmanager
def open_inputs(runner: Runner, data: str, bart: str, reply_count: int) -> Iterator[Inputs]:
    with tempfile.TemporaryDirectory() as directory:
        arguments = data, bart, directory, str(reply_count)
        with runner.start_ours("tools.ctacrs.inputs", *arguments, name="inputs") as writer:
            yield Inputs(writer, directory)


def compare_generation(runner: Runner, inputs: Inputs) -> None:
    inputs.writer.run("generation")
    arguments, precisions = ("generation", inputs.directory), ["bfloat16", "float32"]
    with (
        runner.start_ours(_OURS, *arguments) as ours,
        runner.start_peers("transformers", precisions, _PEER, *arguments) as peers,
    ):

        def compute_likelihood_ratio(batch_size: int, contender: Contender) -> float:
            """Over all prompts: rounding flips near ties, and can move one output's by a tenth."""
            starts = range(0, PROMPT_COUNT, batch_size)
            batches = [contender.run("generate", batch_size, start).value for start in starts]
            tokens = [row for batch in batches for row in batch]
            return math.exp(peers[-1].run("log likelihood ratio", tokens).value)

        metric = "likelihood per token, over that of transformers' float32 output"
        for size in GENERATION_BATCH_SIZES:
            quality = Quality(metric, 0.05, functools.partial(compute_likelihood_ratio, size))
            runner.compare(f"Generation, batch {size}", f"batch {size}", ours, peers, quality)


def compare_fine_tuning(runner: Runner, inputs: Inputs, modes: Sequence[str]) -> None:
    title = f"Fine-tuning on {inputs.writer.run('tuning').value:,} replies"
    library = "transformers, the same layers"
    with (
        runner.start_ours(_OURS, "tuning", inputs.directory) as ours,
        runner.start_peers(library, modes, _PEER, "tuning", inputs.directory, "decoder") as peers,
    ):
        runner.compare(title, "tune", ours, peers, Quality("held-out loss", 0.05))


def compare_paper_recipe(runner: Runner, inputs: Inputs) -> None:
    """The two sides do different work, over different vocabularies."""
    title = f"An epoch of {inputs.writer.run('tuning').value:,} replies"
    name, arguments = "transformers, the paper's recipe", ("tuning", inputs.directory)
    with (
        runner.start_ours(_OURS, *arguments) as ours,
        runner.start_peer(name, _PEER, *arguments, "recipe", "eager") as peer,
    ):
        runner.compare(title, "epoch", ours, [peer], Quality("held-out loss", tolerance=None))


def compare_rgcn(runner: Runner, inputs: Inputs, modes: Sequence[str]) -> None:
    """The peer is FastRGCNConv. RGCNConv loops over relations, and is several times slower."""
    title = f"{RGCN_STEPS} R-GCN steps, {inputs.writer.run('rgcn').value:,} edges"
    with (
        runner.start_ours(_OURS, "rgcn", inputs.directory) as ours,
        runner.start_peers("FastRGCNConv", modes, _PEER, "rgcn", inputs.directory) as peers,
    ):
        runner.compare(title, "steps", ours, peers, Quality("training loss", 0.02))
