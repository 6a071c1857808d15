"""The usual state and step: descend a loss, and keep a running average of the weights."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.nn.losses import deal
from jaxrec.training.stage import Batch, Fixed, Scalars, Weights

# Of the weights, what is fixed, a batch and a key.
Loss = Callable[..., tuple[Float[Array, ""], Scalars]]


def adamw(
    learning_rate: optax.ScalarOrSchedule, weight_decay: float, epsilon: float = 1e-8
) -> optax.GradientTransformation:
    """AdamW that decays matrices and embeddings, but no norm's scale and no kind of bias.

    Nor an `IdEmbedding`'s table, whose rarely used rows it would wipe out.
    """

    def decays(path: tuple[Any, ...], weight: Array) -> bool:
        name = jax.tree_util.keystr(path[-1:])
        return weight.ndim > 1 and "bias" not in name and "id_table" not in name

    mask = functools.partial(jax.tree.map_with_path, decays)
    return optax.adamw(learning_rate, eps=epsilon, weight_decay=weight_decay, mask=mask)


class TrainState(NamedTuple):
    params: Weights
    average: Weights
    optimiser: optax.OptState
    steps: Int[Array, ""]


class Supervised(NamedTuple):
    """A loss and an optimiser, as a stage's `step` and `weights`.

    Attributes:
        loss: Gives the number to minimise, and other scalars to log.
        optimiser: Any Optax optimiser.
        averaging: The decay of the weights' running average; 0 keeps the latest weights.
        parts: Accumulate the gradient over this many parts of a batch, one at a time. If over 1,
            `loss` also gets the `whole` batch, and must give the part's share of its mean.
    """

    loss: Loss
    optimiser: optax.GradientTransformation
    averaging: float = 0.0
    parts: int = 1

    def start(self, params: Weights) -> TrainState:
        average = jax.tree.map(jnp.copy, params)  # A buffer cannot be donated twice.
        return TrainState(params, average, self.optimiser.init(params), jnp.zeros((), jnp.int32))

    def step(
        self, state: TrainState, fixed: Fixed, batch: Batch, key: PRNGKeyArray
    ) -> tuple[TrainState, Scalars]:
        (loss, scalars), gradients = self._differentiate(state.params, fixed, batch, key)
        updates, optimiser = self.optimiser.update(gradients, state.optimiser, state.params)
        params = optax.apply_updates(state.params, updates)
        average = optax.incremental_update(params, state.average, 1 - self.decay(state.steps))
        return TrainState(params, average, optimiser, state.steps + 1), {"loss": loss, **scalars}

    def weights(self, state: TrainState) -> Weights:
        return state.average

    def decay(self, steps: Int[Array, ""]) -> Float[Array, ""]:
        """A shorter memory at first, so that the average soon forgets the initial weights."""
        return jnp.minimum(self.averaging, steps / (steps + 9))

    def _differentiate(self, params: Weights, fixed: Fixed, batch: Batch, key: PRNGKeyArray) -> Any:
        differentiate = jax.value_and_grad(self.loss, has_aux=True)
        if self.parts == 1:
            return differentiate(params, fixed, batch, key)

        def add(gradients: Weights, part: tuple[Batch, PRNGKeyArray]) -> Any:
            values, more = differentiate(params, fixed, *part, whole=batch)
            return jax.tree.map(jnp.add, gradients, more), values

        parts = deal(batch, self.parts), jax.random.split(key, self.parts)
        gradients, values = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), parts)
        return jax.tree.map(jnp.sum, values), gradients
