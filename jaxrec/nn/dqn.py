"""The pieces of a dueling double DQN whose actions are items."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrec.nn.dropout import hashed_bits
from jaxrec.nn.selection import argmax


def match(
    queries: Float[Array, "*batch width"], keys: Float[Array, "*#batch items width"]
) -> Float[Array, "*batch items"]:
    """Each query's dot products with its own keys, or with keys that all share."""
    if keys.size == keys.shape[-2] * keys.shape[-1]:
        return queries @ keys.reshape(keys.shape[-2:]).T
    return jnp.einsum("...w,...iw->...i", queries, keys)


def silent_mlp(hidden: int, outputs: int) -> nn.Module:
    """One hidden layer, and an output that is 0 until it is trained."""
    return nn.Sequential(
        [nn.Dense(hidden), nn.relu, nn.Dense(outputs, kernel_init=nn.initializers.zeros)]
    )


class Dueling(nn.Module):
    """Q(s, i) = V(i) + A(i, s). What depends on the item alone can be computed once.

    Attributes:
        advantage: "dot" for query(s) · key(i), or "mlp" for w · ReLU(query(s) + key(i)).
    """

    width: int
    advantage: str = "dot"

    def setup(self) -> None:
        if self.advantage not in ("dot", "mlp"):
            raise ValueError(f"advantage must be 'dot' or 'mlp', not {self.advantage!r}")
        zeros = nn.initializers.zeros  # So that Q starts at 0.
        self.value = silent_mlp(self.width, 1)
        self.key = nn.Dense(self.width)
        if self.advantage == "dot":
            self.query = nn.Dense(self.width, kernel_init=zeros)
        else:
            self.query, self.out = nn.Dense(self.width), self.param("out", zeros, (self.width,))

    def __call__(
        self, states: Float[Array, "*batch state"], items: Float[Array, "*#batch items item"]
    ) -> Float[Array, "*batch items"]:
        values, keys = self.encode(items)
        return values + self.advantages(states, keys)

    def encode(
        self, items: Float[Array, "*shape item"]
    ) -> tuple[Float[Array, " *shape"], Float[Array, "*shape width"]]:
        """V(i), and the keys."""
        return self.value(items)[..., 0], self.key(items)

    def advantages(
        self, states: Float[Array, "*batch state"], keys: Float[Array, "*#batch items width"]
    ) -> Float[Array, "*batch items"]:
        queries = self.query(states)
        if self.advantage == "dot":
            return match(queries, keys) * self.width**-0.5
        hidden = nn.relu(queries[..., None, :] + keys)
        return (hidden * jnp.broadcast_to(self.out, hidden.shape)).sum(axis=-1)


def double_q_target(
    rewards: Float[Array, " *batch"],
    last: Bool[Array, " *batch"],
    discount: float,
    online: Float[Array, "*batch actions"],
    target: Float[Array, "*batch actions"],
) -> Float[Array, " *batch"]:
    """r + γ Q_target(s′, argmax Q_online(s′)), or r alone on a `last` step. It has no gradient.

    `online` and `target` are the two networks' values in the next state. They may hold any of
    its actions, so long as the online network's best is among them.
    """
    ahead = jnp.take_along_axis(target, online.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
    return jax.lax.stop_gradient(rewards + jnp.where(last, 0, discount * ahead))


def epsilon_greedy(
    key: PRNGKeyArray, values: Float[Array, "batch actions"], epsilon: float | Float[Array, ""]
) -> Int[Array, " batch"]:
    """The best action, or with chance `epsilon` a uniform one. None worth -inf is ever taken."""
    bits = hashed_bits(key, values.size + len(values)).reshape(len(values), -1)
    uniform = (bits >> 8).astype(jnp.float32) / 2**24
    exploring = (uniform[:, :1] < epsilon) & (values > -jnp.inf)
    return argmax(jnp.where(exploring, uniform[:, 1:], values))


def soft_update(target: Any, online: Any, rate: float | Float[Array, ""]) -> Any:
    """θ′ ← τ θ + (1 − τ) θ′."""
    return optax.incremental_update(online, target, rate)
