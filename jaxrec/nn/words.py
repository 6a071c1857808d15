"""Layers over a document's words. `mask` is true for its words, and padding changes nothing.

They use tanh. With ReLU, the mean over a document is mostly a constant that all documents share,
and training seldom finds what sets them apart.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxrec.nn.products import Dense


def _shifts(x: Array, window: int) -> list[Array]:
    """`x` as each place of a window sees it, from positions by features; zeros past its ends."""
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(window // 2, (window - 1) // 2), (0, 0)])
    return [padded[..., place : place + x.shape[-2], :] for place in range(window)]


def _diagonal_sum(taps: Array, window: int) -> Array:
    """Finishes a convolution whose products, one for each place of its window, came first."""
    parts = (_shifts(part, window)[place] for place, part in enumerate(jnp.split(taps, window, -1)))
    return functools.reduce(jnp.add, parts)


class LocalAttention(nn.Module):
    """A weight for each word: s_j = σ(Σ_k w_k · x_{j+k} + b), over a window around it."""

    window: int = 3

    @nn.compact
    def __call__(
        self, words: Float[Array, "*batch length width"], mask: Bool[Array, "*batch length"]
    ) -> Float[Array, "*batch length"]:
        start = nn.initializers.normal(0.01)
        taps = nn.Dense(self.window, False, kernel_init=start, name="taps")(words * mask[..., None])
        bias = self.param("bias", nn.initializers.zeros, ())
        return nn.sigmoid(_diagonal_sum(taps, self.window)[..., 0] + bias) * mask


class WordConvolution(nn.Module):
    """c_j = tanh(Σ_k W_k x_{j+k} + b), over a window around each word; 0 for padding."""

    filters: int = 100
    window: int = 3
    dtype: Any = jnp.float32
    activation: Callable[[Array], Array] = jnp.tanh

    @nn.compact
    def __call__(
        self, words: Float[Array, "*batch length width"], mask: Bool[Array, "*batch length"]
    ) -> Float[Array, "*batch length filters"]:
        windows = jnp.concatenate(_shifts(words * mask[..., None], self.window), axis=-1)
        layer = Dense(self.filters, nn.initializers.lecun_normal(), self.dtype, name="windows")
        return self.activation(layer(windows)) * mask[..., None]


class WeightedPooling(nn.Module):
    """t_j = Σ_k g_{j+k} c_{j+k} over a window, then the mean of tanh(Σ_k W_k t_{j+k} + b).

    The weights g are scalars, so the products with W can come first: `project` a document once,
    and `pool` it under any number of weightings.
    """

    filters: int = 100
    window: int = 3
    dtype: Any = jnp.float32

    def setup(self) -> None:
        start = nn.initializers.variance_scaling(self.window**-2, "fan_in", "normal")
        self.taps = Dense(self.window * self.filters, start, self.dtype, use_bias=False)
        self.bias = self.param("bias", nn.initializers.zeros, (self.filters,))

    def __call__(
        self,
        features: Float[Array, "*batch length width"],
        weights: Float[Array, "*batch length"],
        mask: Bool[Array, "*batch length"],
    ) -> Float[Array, "*batch filters"]:
        return self.pool(self.project(features), weights, mask)

    def project(
        self, features: Float[Array, "*batch length width"]
    ) -> Float[Array, "*batch length taps"]:
        return self.taps(features)

    def pool(
        self,
        projected: Float[Array, "*#batch length taps"],
        weights: Float[Array, "*batch length"],
        mask: Bool[Array, "*#batch length"],
    ) -> Float[Array, "*batch filters"]:
        margins = [(0, 0)] * (weights.ndim - 1) + [(self.window, self.window), (0, 0)]
        weighted = jnp.pad(projected * (weights * mask)[..., None], margins)
        convolved = jax.lax.optimization_barrier(_diagonal_sum(weighted, self.window))
        total = functools.reduce(jnp.add, _shifts(convolved, self.window))
        total = total[..., self.window : -self.window, :] + jax.lax.broadcast_to_rank(
            self.bias, total.ndim
        )
        shares = mask / jnp.maximum(mask.sum(axis=-1, keepdims=True), 1)
        # Or XLA on a CPU fuses the sum into the next product, and takes ten times as long.
        return jax.lax.optimization_barrier((jnp.tanh(total) * shares[..., None]).sum(axis=-2))
