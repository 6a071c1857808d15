"""jaxrec as a contender. Its arguments are the kind of job and the folder of inputs."""

import functools
import sys
import timeit
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrec.nn import (
    RGCN,
    BartShape,
    Search,
    deduplicate_messages,
    generate,
    load_bart,
    relational_graph,
)
from jaxrec.tasks.dialogue.generator import token_losses
from jaxrec.tasks.dialogue.stages import replying
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.devices import fastest_precision
from jaxrec.training.trainer import Trainer
from tools.ctacrs.inputs import open_training
from tools.ctacrs.sizes import BEAMS, GENERATION_BATCH_SIZES, NEW_TOKENS, NO_REPEAT, RGCN_STEPS
from tools.harness import Job
from tools.ours import least_seconds, serve


def _weights(shape: BartShape, vocabulary: int) -> tuple[int, int, int]:
    """Those that a token meets: in the encoder, in the decoder, and as the decoder's memory."""
    block, projections = shape.width * (4 * shape.width + 2 * shape.hidden), 2 * shape.width**2
    decoder = shape.decoder_layers * (block + projections) + vocabulary * shape.width
    return shape.encoder_layers * block, decoder, shape.decoder_layers * projections


def generation(folder: Path) -> dict[str, Job]:
    bart, params = load_bart(folder / "bart", jnp.dtype(fastest_precision()))
    prompts = np.load(folder / "prompts.npy")
    search = Search(NEW_TOKENS, NEW_TOKENS + 1, BEAMS, no_repeat=NO_REPEAT, first=bart.shape.begin)

    def generate_batch(batch_size: int, start: int = 0) -> list[list[int]]:
        tokens = jnp.asarray(prompts[start : start + batch_size])
        sequences = generate(bart, params, tokens.clip(0), tokens >= 0, search)
        return np.asarray(sequences.tokens)[:, 0].tolist()

    def least(batch: int) -> float:
        """The context is encoded, and then each step reads the decoder's weights."""
        encoder, step, keys = _weights(bart.shape, bart.shape.vocabulary)
        tokens, size = (prompts[:batch] >= 0).sum(), params["words"].dtype.itemsize
        first = least_seconds(2.0 * tokens * (encoder + keys))
        return first + NEW_TOKENS * least_seconds(2.0 * batch * BEAMS * step, traffic=size * step)

    jobs: dict[str, Job] = {"generate": generate_batch}
    for size in GENERATION_BATCH_SIZES:
        jobs[f"batch {size}"] = functools.partial(generate_batch, size)
        jobs[f"least batch {size}"] = functools.partial(least, size)
    return jobs


def tuning(folder: Path) -> dict[str, Job]:
    training = open_training(folder, int(np.load(folder / "tuning.npz")["tuned"]))
    stage = replying.generator_stage(training)
    trainer = Trainer(stage, Checkpoints(folder / "none"), Progress(), seed=0)

    def steps(batches: Any) -> None:
        for batch in batches:
            trainer.step(batch)
        trainer.collect()

    def epoch() -> None:
        training.states = None  # So that the turns are encoded anew.
        steps(trainer.batches())

    def quality() -> float:
        """As the peer's is taken: from the latest weights, with the rare words as one token."""
        score = jax.jit(functools.partial(token_losses, training.config, training.assets.shape))
        training_states, training.states = training.states, None
        held_out = replying.Epochs(training, training.examples.validation.turns)
        batches = held_out.batches(0, 0)
        training.states = training_states  # The timed rounds come next, and need the cache.
        losses = (score(training.frozen, trainer.state.params, rows) for rows in batches)
        return float(sum(one.target.sum() for one in losses) / held_out.replies.lengths.sum())

    def least(encoding: bool) -> float:
        assets, epochs = (
            training.assets,
            replying.Epochs(training, training.examples.training.turns),
        )
        encoder, decoder, keys = _weights(assets.shape, len(assets.spoken) + assets.items)
        read, said = len(epochs.passages.tokens.values), epochs.replies.lengths.sum()
        return least_seconds(6.0 * said * decoder + read * (4.0 * keys + 2.0 * encoder * encoding))

    return {
        "tune": lambda: steps(trainer.batches()),
        "least tune": lambda: least(encoding=False),
        "epoch": epoch,
        "least epoch": lambda: least(encoding=True),
        "quality": quality,
    }


def rgcn(folder: Path) -> dict[str, Job]:
    given = dict(np.load(folder / "rgcn.npz"))
    (nodes, bases, width), items = given["bases"].shape, int(given["items"])
    graph = relational_graph(given["senders"], given["receivers"], given["relations"], nodes)
    graph = deduplicate_messages(graph)
    layer = RGCN(width, len(given["mixing"]), bases, nodes, len(given["root"]))
    params = {name: jnp.asarray(given[name]) for name in ("bases", "root", "mixing")} | {
        "bias": jnp.zeros(width)
    }
    optimiser = optax.adam(3e-3)

    def loss(params: Any, graph: Any, mentions: jax.Array, targets: jax.Array) -> jax.Array:
        vectors: Any = layer.apply({"params": params}, graph)
        logits = jax.lax.optimization_barrier(vectors[mentions].mean(axis=1) @ vectors[:items].T)
        return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def update(params: Any, state: Any, *batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(params, *batch)
        updates, state = optimiser.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    held = [params, optimiser.init(params), None]
    batch = jax.device_put((given["mentions"], given["targets"]))

    def step() -> None:
        held[:] = update(*held[:2], graph, *batch)

    def steps() -> None:
        timeit.timeit(step, number=RGCN_STEPS)
        jax.block_until_ready(held)

    # The weights are read, the gradient written, and Adam reads four such arrays and writes three.
    traffic = 9 * RGCN_STEPS * sum(one.nbytes for one in params.values())
    return {
        "steps": steps,
        "least steps": lambda: least_seconds(traffic=traffic),
        "quality": lambda: float(np.asarray(held[2])),
    }


if __name__ == "__main__":
    jobs = {"generation": generation, "tuning": tuning, "rgcn": rgcn}[sys.argv[1]]
    serve(lambda: jobs(Path(sys.argv[2])))
