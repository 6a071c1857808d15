"""The one Transformer block. Positions and masks reach it as an additive attention bias."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrec.nn.bounds import check_bounds, fill_invalid
from jaxrec.nn.dropout import Dropout
from jaxrec.nn.products import Dense, affine

# Finite, so that a softmax over nothing but masked keys is not NaN.
MASKED = -1e9

Kernel = Literal["cudnn", "xla"] | None
MAX_CUDNN_HEAD_WIDTH = 128

small_normal = nn.initializers.normal(0.02)


def near_identity(
    key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any = jnp.float32
) -> Float[Array, "inputs outputs"]:
    """A kernel that starts by passing its first inputs through."""
    return jnp.eye(shape[0], shape[1], dtype=dtype) + small_normal(key, shape, dtype)


class Cache(NamedTuple):
    """The keys and values of the first `length` positions, for decoding step by step."""

    keys: Float[Array, "batch heads head_width capacity"]
    values: Float[Array, "batch heads capacity head_width"]
    length: Int[Array, ""]


def _by_head(states: Array, heads: int) -> Array:
    return states.reshape(*states.shape[:2], heads, -1).swapaxes(1, 2)


def _attend_with_cudnn(
    queries: Float[Array, "batch queries heads head_width"],
    keys: Float[Array, "batch keys heads head_width"],
    values: Float[Array, "batch keys heads head_width"],
    bias: Float[Array, "batch #heads queries keys"],
) -> Float[Array, "batch queries heads head_width"]:
    """Pads to what cuDNN needs: even lengths under a bias, and a head width divisible by 8."""
    (_, query_count, _, head_width), key_count = queries.shape, keys.shape[1]
    queries, keys, values = (
        jnp.pad(one, ((0, 0), (0, one.shape[1] % 2), (0, 0), (0, -head_width % 8)))
        for one in (queries, keys, values)
    )
    bias = jnp.pad(bias, ((0, 0), (0, 0), (0, query_count % 2), (0, 0)))
    bias = jnp.pad(bias, ((0, 0), (0, 0), (0, 0), (0, key_count % 2)), constant_values=4 * MASKED)
    mixed = jax.nn.dot_product_attention(
        queries, keys, values, bias, scale=head_width**-0.5, implementation="cudnn"
    )
    return mixed[:, :query_count, :, :head_width]


class Attention(nn.Module):
    """softmax(Q Kᵀ / √d + bias) V, with queries from `x` and keys and values from `source`.

    With a cache, `source` is appended to it, and `bias` spans the cache's whole capacity and
    must mask what is not yet written. `source` may be what `remember` made of it.

    A `kernel` of "cudnn" or "xla" takes whole sequences through `jax.nn.dot_product_attention`,
    in `dtype`, unless there is dropout on the weights. "cudnn" needs a GPU, 16 bits, and heads
    of width `MAX_CUDNN_HEAD_WIDTH` at most (twice that from Hopper on).
    """

    heads: int
    dropout: float = 0.0
    value_init: Callable[..., Array] = small_normal
    dtype: Any = jnp.float32
    kernel: Kernel = None

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch queries width"],
        source: Float[Array, "batch sources source_width"] | Cache,
        bias: Float[Array, "#batch #heads #queries keys"],
        cache: Cache | None = None,
        train: bool = False,
    ) -> tuple[Float[Array, "batch queries width"], Cache | None]:
        if self.heads < 1 or x.shape[-1] % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide the width ({x.shape[-1]})")
        dense = functools.partial(Dense, x.shape[-1], dtype=self.dtype)
        queries = _by_head(dense(kernel_init=small_normal, name="query")(x), self.heads)
        if isinstance(source, Cache):
            keys, values, _ = source
        else:
            keys = _by_head(dense(kernel_init=small_normal, name="key")(source), self.heads).mT
            values = _by_head(dense(kernel_init=self.value_init, name="value")(source), self.heads)
        if cache is not None:

            def append(old: Array, new: Array, axis: int) -> Array:
                return jax.lax.dynamic_update_slice_in_dim(old, new.astype(old.dtype), start, axis)

            start, added = cache.length, values.shape[2]
            last_start = cache.values.shape[2] - added
            queries = fill_invalid(queries, check_bounds("cache.length", start, last_start + 1))
            keys, values = append(cache.keys, keys, 3), append(cache.values, values, 2)
            cache = Cache(keys, values, start + added)
        if self.kernel and not (cache or isinstance(source, Cache) or (train and self.dropout)):
            q, k, v = (one.swapaxes(1, 2).astype(self.dtype) for one in (queries, keys.mT, values))
            shape = len(x), bias.shape[1], x.shape[1], values.shape[2]
            bias = jnp.broadcast_to(bias, shape).astype(self.dtype)
            if self.kernel == "cudnn":
                mixed = _attend_with_cudnn(q, k, v, bias)
            else:
                mixed = jax.nn.dot_product_attention(q, k, v, bias, implementation=self.kernel)
        else:
            logits = (queries * queries.shape[-1] ** -0.5).astype(keys.dtype) @ keys
            weights = jax.nn.softmax(logits.astype(jnp.float32) + bias.astype(jnp.float32))
            weights = Dropout(self.dropout)(weights.astype(values.dtype), train)
            mixed = (weights @ values).swapaxes(1, 2)
        return dense(kernel_init=self.value_init, name="output")(mixed.reshape(x.shape)), cache


def remember(
    params: Mapping[str, Any], source: Float[Array, "batch sources source_width"], heads: int
) -> Cache:
    """The keys and values that the `Attention` with `params` takes from `source`, to use again."""

    def project(name: str) -> Array:
        return _by_head(affine(source, **params[name], dtype=source.dtype), heads)

    return Cache(project("key").mT, project("value"), jnp.array(source.shape[1]))


class Block(nn.Module):
    """Self-attention, attention to `memory` if there is one, then a feed-forward layer.

    Each has a residual connection and a layer norm: after the sum, or with `norm_first` on the
    layer's input.
    """

    heads: int
    hidden: int
    dropout: float = 0.0
    attention_dropout: float = 0.0
    norm_first: bool = False
    activation: Callable[[Array], Array] = nn.relu
    value_init: Callable[..., Array] = small_normal
    dtype: Any = jnp.float32
    kernel: Kernel = None

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch length width"],
        bias: Float[Array, "#batch #heads #length keys"],
        memory: Float[Array, "batch memories memory_width"] | Cache | None = None,
        memory_bias: Float[Array, "#batch #heads #length memories"] | None = None,
        cache: Cache | None = None,
        train: bool = False,
    ) -> tuple[Float[Array, "batch length width"], Cache | None]:
        attention = functools.partial(
            Attention, self.heads, self.attention_dropout, self.value_init, self.dtype, self.kernel
        )
        dense = functools.partial(Dense, kernel_init=small_normal, dtype=self.dtype)

        def norm(states: Array, name: str, first: bool) -> Array:
            if first != self.norm_first:
                return states
            return nn.LayerNorm(epsilon=1e-5, dtype=self.dtype, name=f"{name}_norm")(states)

        def add(states: Array, update: Array, name: str) -> Array:
            return norm(states + Dropout(self.dropout)(update, train), name, first=False)

        inputs = norm(x, "attention", first=True)
        update, cache = attention(name="attention")(inputs, inputs, bias, cache, train)
        x = add(x, update, "attention")
        if memory is not None:
            if memory_bias is None:
                memory_bias = jnp.zeros((1, 1, 1, 1))
            inputs = norm(x, "memory", first=True)
            update, _ = attention(name="memory")(inputs, memory, memory_bias, train=train)
            x = add(x, update, "memory")
        hidden = dense(self.hidden, name="expand")(norm(x, "feed_forward", first=True))
        update = dense(x.shape[-1], name="contract")(self.activation(hidden))
        return add(x, update, "feed_forward").astype(self.dtype), cache


def same_sequence(
    positions: Int[Array, "rows length"], causal: bool
) -> Bool[Array, "rows length length"]:
    """Which keys each query may see, in rows of packed sequences whose `positions` count from 0."""
    columns = jnp.arange(positions.shape[1])
    first = columns[None] - positions
    visible = first[:, :, None] == first[:, None, :]
    return visible & (columns[:, None] >= columns[None])[None] if causal else visible
