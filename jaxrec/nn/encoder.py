"""A Transformer encoder over rows that each hold several sequences."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrec.nn.bounds import check_bounds, fill_invalid
from jaxrec.nn.dropout import Dropout
from jaxrec.nn.transformer import MASKED, Block, near_identity, same_sequence, small_normal


class SequenceEncoder(nn.Module):
    """Encodes packed sequences, each exactly as if it were alone in its row.

    Attributes:
        max_length: No sequence is longer.
        by_distance: Learn an attention bias for each head and distance, which starts by
            favouring near keys, in place of a vector for each position.
        shortcut: Mix the last block's output with a mean of the inputs, weighted by distance.
    """

    layers: int
    heads: int
    hidden: int
    max_length: int
    by_distance: bool = True
    shortcut: bool = False
    dropout: float = 0.0
    attention_dropout: float = 0.0
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows length width"],
        positions: Int[Array, "rows length"],
        causal: bool,
        train: bool = False,
    ) -> Float[Array, "rows length width"]:
        """`positions` count from 0 in each sequence. Padding is 0 too: a sequence of one."""
        x = fill_invalid(x, check_bounds("positions", positions, self.max_length, axis=()))
        distance = np.arange(x.shape[1])[:, None] - np.arange(x.shape[1])
        visible = same_sequence(positions, causal)

        def distance_bias(name: str, powers: np.ndarray) -> Array:
            """For each power, learned log-weights that start as 1 / (1 + distance) ** power."""
            reach = self.max_length - 1
            start = -powers[:, None] * np.log1p(np.abs(np.arange(-reach, reach + 1)))
            table = self.param(name, lambda _: jnp.asarray(start, jnp.float32))
            return table[None, :, np.clip(distance, -reach, reach) + reach]

        if self.by_distance:
            bias = distance_bias("distance_bias", np.linspace(0.5, 1.5, self.heads))
        else:
            bias = jnp.zeros(())
            x += self.param("positions", small_normal, (self.max_length, x.shape[-1]))[positions]
        bias = jnp.where(visible[:, None], bias, MASKED)
        x = Dropout(self.dropout)(nn.LayerNorm(dtype=self.dtype, name="input_norm")(x), train)
        inputs = x
        for layer in range(self.layers):
            block = Block(
                self.heads,
                self.hidden,
                self.dropout,
                self.attention_dropout,
                # Attention then starts as an average of its inputs, already a fair recommender.
                value_init=near_identity,
                dtype=self.dtype,
                name=f"block_{layer}",
            )
            x, _ = block(x, bias, train=train)
        if self.shortcut:
            bias = jnp.where(visible, distance_bias("shortcut_bias", np.ones(1))[:, 0], MASKED)
            x = 0.5 * x + 0.7 * jax.nn.softmax(bias).astype(self.dtype) @ inputs
        return x
