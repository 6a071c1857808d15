"""GRU4Rec (Hidasi et al., 2016): a GRU over the liked items, trained to name the next like."""

import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.data.ragged import Ragged
from jaxrec.nn import Dropout, MaskedGRU, softmax_loss
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.evaluation import ComputeReward
from jaxrec.tasks.interactive.examples import TRAIN, Assets, Cases
from jaxrec.tasks.interactive.stepwise import Scores, Stepwise
from jaxrec.training.devices import jit_once
from jaxrec.training.packing import in_batches
from jaxrec.training.stage import Stage, Weights
from jaxrec.training.supervised import Supervised, adamw

NAME = "gru4rec"
_WINDOW, _WINDOWS_A_STEP, _NEGATIVES = 16, 64, 512


class GRU4Rec(nn.Module):
    """Item i scores log popularity(i) + e_i · W h."""

    items: int
    width: int

    def setup(self) -> None:
        self.vectors = self.param("vectors", nn.initializers.normal(0.05), (self.items, self.width))
        self.gru, self.out, self.dropout = MaskedGRU(self.width), nn.Dense(self.width), Dropout(0.3)

    def __call__(
        self, windows: Int[Array, "batch length"], negatives: Int[Array, " negatives"]
    ) -> Float[Array, ""]:
        """The loss on likes numbered from 1. `negatives` are drawn by popularity, which cancels."""
        vectors, real = self.vectors[windows - 1], windows > 0
        queries = self.out(self.dropout(self.gru(self.dropout(vectors, True), real)[:, :-1], True))
        positive = (queries * vectors).sum(axis=2)
        scores = jnp.concatenate([positive[..., None], queries @ self.vectors[negatives].T], axis=2)
        return jnp.mean(softmax_loss(scores, positive), where=real)

    def observe(self, hidden: Array, item: Array, liked: Array) -> tuple[Array, Scores]:
        hidden = self.gru.step(hidden, self.vectors[item], liked)
        return hidden, self.out(hidden) @ self.vectors.T


def _popularity(assets: Assets) -> Float[np.ndarray, " items"]:
    return ((assets.likes + 0.3) / (assets.likes + 0.3).sum()).astype(np.float32)


class Player(Stepwise):
    def __init__(self, config: KGQRConfig, assets: Assets, weights: Weights) -> None:
        super().__init__(config, assets)
        self._model = GRU4Rec(len(assets.items), config.width)
        self._fixed = jax.device_put((weights, np.log(_popularity(assets))))

    def start(self, batch: int) -> Array:
        return jnp.zeros((batch, self.config.width))

    def observe(self, memory: Array, step: int, item: Array, liked: Array) -> tuple[Any, Scores]:
        return _observe(self._model, *self._fixed, memory, item, liked)


@functools.partial(jax.jit, static_argnums=0)
def _observe(model: GRU4Rec, params: Weights, bias: Array, *inputs: Array) -> tuple[Array, Scores]:
    found: Any = model.apply({"params": params}, *inputs, method="observe")
    return found[0], found[1] + bias


def stage(
    config: KGQRConfig, assets: Assets, validation: Cases, compute_reward: ComputeReward
) -> Stage:
    model, population = GRU4Rec(len(assets.items), config.width), assets.population
    likes = population.feedback.likes.take(population.members(TRAIN))
    user, cell = likes.cells()
    first = ((cell - likes.starts[user]) % _WINDOW == 0) & (likes.ends[user] - cell > 1)
    first[0] = True  # Lest there be nothing to train on.
    windows = Ragged(likes.values, cell[first], likes.ends[user[first]]).head(_WINDOW)
    rows = windows.padded(_WINDOW) + 1

    def loss(params: Weights, cumulative: Array, batch: Array, key: PRNGKeyArray) -> Any:
        dropout_key, key = jax.random.split(key)
        negatives = cumulative.searchsorted(jax.random.uniform(key, (_NEGATIVES,)))
        return model.apply({"params": params}, batch, negatives, rngs={"dropout": dropout_key}), {}

    learner = Supervised(loss, adamw(1e-2, 0.1), averaging=0.95)

    def init(key: PRNGKeyArray, earlier: Mapping[str, Weights]) -> tuple[Any, Any]:
        start = jit_once(lambda key, row: learner.start(model.init(key, row[None], row)["params"]))
        cumulative = np.cumsum(_popularity(assets), dtype=float)[:-1]
        return start(key, rows[0]), cumulative.astype(np.float32)

    def batches(seed: int, epoch: int) -> list[Any]:
        return in_batches(np.random.default_rng([seed, epoch]).permutation(rows), _WINDOWS_A_STEP)

    def validate(weights: Weights, fixed: Any) -> dict[str, float]:
        return {"reward": compute_reward(Player(config, assets, weights), validation.sample(512))}

    steps = learner.step, learner.weights, validate
    return Stage(
        NAME, init, batches, *steps, monitor="reward", patience=2, epochs=20, is_baseline=True
    )
