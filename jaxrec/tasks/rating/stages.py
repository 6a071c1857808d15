"""Trains any of the networks on the ratings."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.nn import sum_in_chunks
from jaxrec.tasks.rating.config import MFConfig
from jaxrec.tasks.rating.examples import Assets
from jaxrec.tasks.rating.predictor import baseline_of
from jaxrec.tasks.rating.rater import Library, Rater
from jaxrec.training.devices import jit_once
from jaxrec.training.packing import in_batches
from jaxrec.training.stage import Stage, Weights
from jaxrec.training.supervised import Supervised, adamw


class Batch(NamedTuple):
    """Training ratings, which `own` numbers from 1."""

    user: Int[Any, " batch"]
    item: Int[Any, " batch"]
    own: Int[Any, " batch"]
    target: Float[Any, " batch"]


def rating_stage(
    name: str, config: MFConfig, assets: Assets, compute_mse: Callable[[Weights], float]
) -> Stage:
    """`compute_mse` gives the validation error of this stage's weights."""
    rater, (user, item, rating) = Rater.create(config, assets, training=True), assets.training
    targets = (rating - baseline_of(config, assets).estimate(user, item)) / assets.biases.spread
    own = np.arange(1, len(user) + 1, dtype=np.int32)
    ratings = Batch(user, item, own, targets.astype(np.float32))
    optimiser = adamw(config.learning_rate, config.weight_decay)
    learner = Supervised(lambda *inputs: (loss(rater, *inputs), {}), optimiser, config.averaging)

    def init(key: PRNGKeyArray, earlier: Mapping[str, Weights]) -> tuple[Any, Library]:
        library = Library.create(assets)
        return jit_once(lambda *inputs: learner.start(rater.init(*inputs)))(key, library), library

    def batches(seed: int, epoch: int) -> list[Batch]:
        order = np.random.default_rng([seed, epoch]).permutation(len(user))
        return in_batches(Batch(*(column[order] for column in ratings)), config.batch_size or 1)

    def validate(weights: Weights, library: Library) -> dict[str, float]:
        return {"mse": compute_mse(weights)}

    parts = init, batches, learner.step, learner.weights, validate
    return Stage(name, *parts, monitor="mse", minimise=True, patience=config.patience)


def loss(
    rater: Rater, weights: Weights, library: Library, batch: Batch, key: PRNGKeyArray
) -> Float[Array, ""]:
    """The mean squared error and the ids' penalty, with a few pairs' documents held at a time."""

    def of_chunk(params: Weights, ids: list[Array], labels: Any) -> Array:
        words, masks, keys, targets, real = labels
        sides = [rater.call(params, "encode", side, words[side], masks[side]) for side in range(2)]
        ratings = rater.rate(params, sides, ids, jax.random.wrap_key_data(keys[0]))
        penalty = rater.config.id_penalty * sum((one**2).sum(axis=1) for one in ids)
        return jnp.sum((ratings - targets) ** 2 + penalty, where=real)

    documents = rater.documents(library, batch.user, batch.item, batch.own)
    real, keys = batch.own > 0, jax.random.key_data(jax.random.split(key, len(batch.own)))
    words, masks = [library.vectors[one - 1] for one in documents], [one > 0 for one in documents]
    inputs = rater.ids(weights, batch.user, batch.item), (words, masks, keys, batch.target, real)
    # Not from the padded batch, or the devices' number would change each pair's dropout.
    chunks = -(-(rater.config.batch_size or len(real)) // rater.pairs_at_once)
    return sum_in_chunks(of_chunk, weights["network"], *inputs, chunks) / real.sum()
