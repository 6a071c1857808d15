"""Weights over a sequence of vectors, such as the entities that a conversation has mentioned."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxrec.nn.transformer import MASKED


def _masked_softmax(logits: Array, mask: Array) -> Array:
    return jnp.where(mask, jax.nn.softmax(jnp.where(mask, logits, MASKED)), 0)


def time_aware_weights(
    mask: Bool[Array, "*batch length"], recency: float | Float[Array, ""] = 1.5
) -> Float[Array, "*batch length"]:
    """w_i ∝ λ^i for the i-th element that `mask` keeps, oldest first; all 0 if it keeps none.

    As a softmax of i log λ, it cannot overflow.
    """
    return _masked_softmax(jnp.cumsum(mask, axis=-1) * jnp.log(recency), mask)


class SelfAttentionWeights(nn.Module):
    """w = softmax(a · tanh(W h_i)), which knows nothing of order: KBRD's pooling."""

    @nn.compact
    def __call__(
        self, vectors: Float[Array, "*batch length width"], mask: Bool[Array, "*batch length"]
    ) -> Float[Array, "*batch length"]:
        hidden = jnp.tanh(nn.Dense(vectors.shape[-1], use_bias=False, name="hidden")(vectors))
        return _masked_softmax(nn.Dense(1, use_bias=False, name="score")(hidden)[..., 0], mask)
