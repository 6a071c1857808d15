"""Writes what every contender gets, as plain arrays.

Its arguments are the data, the BART, the output directory and the number of replies to train on.
"""

import dataclasses
import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np

from jaxrec.data.ragged import Ragged
from jaxrec.folder import RunFolder
from jaxrec.nn.bart_checkpoint import find_checkpoint
from jaxrec.tasks.dialogue import examples, generator
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.knowledge import Knowledge, Subgraph
from jaxrec.tasks.dialogue.passages import Passages
from jaxrec.tasks.dialogue.stages import replying
from jaxrec.tasks.dialogue.stages.shared import Training
from jaxrec.tasks.dialogue.task import DialogueTask
from tools.ctacrs import random_bart
from tools.ctacrs.sizes import PROMPT_COUNT
from tools.generated import load_dataset
from tools.harness import Job
from tools.ours import serve

TASK = DialogueTask()
_HELD_OUT = 64
_PAPER_GRAPH = dict(least_edges=1001, bases=8, width=128)


def open_training(folder: Path, turns: int) -> Training:
    """The default's, on the first turns of the training and validation parts."""
    assets = RunFolder(folder).assets(examples.Assets)
    config = TASK.choose(CTACRSConfig(bart=str(folder / "bart")), assets)
    whole = examples.split(config, assets)
    training = dataclasses.replace(whole.training, turns=whole.training.replies[:turns])
    validation = dataclasses.replace(whole.validation, turns=whole.validation.replies[:_HELD_OUT])
    return Training(config, assets, examples.Examples(validation, None, {}, training))


def make_jobs(data: str, bart: str, directory: Path, reply_count: int) -> dict[str, Job]:
    dataset, run = load_dataset(data), RunFolder(directory)
    if bart in random_bart.NAMES:
        texts = (turn.text for dialogue in dataset.dialogues for turn in dialogue.turns)
        random_bart.write_random_bart(bart, texts, directory / "bart")
    else:
        (directory / "bart").symlink_to(find_checkpoint(bart).resolve())
    run.start_draft({}, examples.prepare(CTACRSConfig(bart=str(directory / "bart")), dataset))
    run.adopt_draft()
    training = open_training(directory, reply_count)

    def write_prompts() -> None:
        """Long contexts, the longest first."""
        turns = training.examples.training.turns
        spans = replying.Epochs(training, turns).passages.spans()
        chosen = np.resize(np.argsort(-spans.lengths, kind="stable")[::8], PROMPT_COUNT)
        np.save(directory / "prompts.npy", _table(spans.take(chosen)))

    @functools.cache
    def write_turns() -> int:
        np.savez(directory / "tuning.npz", **_turns(training))
        return len(training.examples.training.turns)

    def write_graph() -> int:
        knowledge = Knowledge.create(dataset.knowledge(), _PAPER_GRAPH["least_edges"])
        graph = _graph(training.assets, knowledge)
        np.savez(directory / "rgcn.npz", **graph)
        return len(graph["senders"])

    return {"generation": write_prompts, "tuning": write_turns, "rgcn": write_graph}


def _table(lists: Ragged) -> np.ndarray:
    return lists.padded(lists.lengths.max())


def _turns(training: Training) -> dict[str, Any]:
    """Tables are padded with -1. The first `tuned` rows are trained on, and the rest held out."""
    config, assets, parts = training.config, training.assets, training.examples
    turns = np.concatenate([parts.training.turns, parts.validation.turns])
    ours, order = replying.Epochs(training, np.sort(turns)), np.argsort(np.argsort(turns))
    spans, tokens = ours.passages.spans().take(order), ours.passages.tokens
    cells = _table(Ragged(np.arange(len(tokens.values)), spans.starts, spans.ends))
    joined = dataclasses.replace(config, reading="joined", titles=False, context_tokens=256)
    said = Ragged.join(
        assets.transcripts.tokens.take(turns), Ragged.constant([assets.shape.end], len(turns))
    )
    _, decoder = generator.decoder_of(
        config, assets.shape, training.frozen, replying.initial_weights(training)
    )
    return {
        "tuned": len(parts.training.turns),
        "precision": config.precision,
        "batch_size": config.generator_batch_size,
        "learning_rate": config.generator_learning_rate,
        "states": np.asarray(ours.states(), np.float32),
        "cells": cells,
        "ages": ours.passages.last[order, None] - np.searchsorted(tokens.ends, cells, "right"),
        "targets": _table(ours.replies.take(order)),
        **{
            name: np.asarray(decoder[name], np.float32) for name in ("words", "added", "logit_bias")
        },
        "joined": _table(Passages.create(joined, assets, assets.transcripts, turns).spans()),
        "replies": _table(said.head(config.reply_tokens)),
    }


def _graph(assets: examples.Assets, knowledge: Knowledge) -> dict[str, Any]:
    """The paper's graph, less what no loss reads; starting weights; and one batch."""
    graph = Subgraph.create(knowledge, np.flatnonzero(assets.subgraph.row >= 0).tolist())
    rng, bases, width = np.random.default_rng(0), _PAPER_GRAPH["bases"], _PAPER_GRAPH["width"]
    shapes = {
        "bases": (graph.nodes, bases, width),
        "root": (graph.outputs, width),
        "mixing": (graph.relations.max() + 1, bases),
    }
    return {
        **{name: getattr(graph, name) for name in ("senders", "receivers", "relations")},
        **{name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()},
        "items": assets.items,
        "mentions": rng.integers(graph.outputs, size=(128, 8)),
        "targets": rng.integers(assets.items, size=128),
    }


if __name__ == "__main__":
    serve(lambda: make_jobs(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])))
