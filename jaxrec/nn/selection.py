"""Picks from many items by blocks: the best few, or a random one."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.nn.bounds import check_bounds
from jaxrec.nn.transformer import MASKED

_BLOCK = 32


def sample_logits(key: PRNGKeyArray, logits: Float[Array, "cases items"]) -> Int[Array, " cases"]:
    """Distributed as `jax.random.categorical`, which draws a number for every item.

    This picks a block of about √items by its total probability, then an item inside it.
    """
    cases, items = logits.shape
    size = 1 << math.isqrt(items).bit_length()
    padded = jnp.pad(logits, ((0, 0), (0, -items % size)), constant_values=2 * MASKED)
    blocks = padded.reshape(cases, -1, size)
    block_key, item_key = jax.random.split(key)
    block = jax.random.categorical(block_key, jax.nn.logsumexp(blocks, axis=2))
    return block * size + jax.random.categorical(item_key, blocks[jnp.arange(cases), block])


def argmax(scores: Float[Array, "queries items"]) -> Int[Array, " queries"]:
    """`scores.argmax(axis=1)`, as two plain reductions, which a CPU does three times faster."""
    if scores.shape[1] > 2**24:  # Past the whole numbers of float32.
        return scores.argmax(axis=1)
    places = jnp.arange(scores.shape[1], dtype=jnp.float32)[None]
    is_best = ~(scores < scores.max(axis=1, keepdims=True))
    return jnp.where(is_best, places, jnp.inf).min(axis=1).astype(jnp.int32)


def top_k(
    scores: Float[Array, "queries items"], k: int
) -> tuple[Float[Array, "queries k"], Int[Array, "queries k"]]:
    """`jax.lax.top_k`, ties included, looking only inside the k blocks with the highest maxima."""
    queries, items = scores.shape
    check_bounds("k", k, items + 1)
    if k == 0 or items < 4 * k * _BLOCK:
        values, indices = jax.lax.top_k(scores, k)
        return values, indices
    padded = jnp.pad(scores, ((0, 0), (0, -items % _BLOCK)), constant_values=-jnp.inf)
    blocks = jax.lax.optimization_barrier(padded.reshape(queries, -1, _BLOCK))  # Built once.
    chosen = jnp.sort(jax.lax.top_k(blocks.max(axis=2), k)[1], axis=1)
    inside = jnp.take_along_axis(blocks, chosen[:, :, None], axis=1)
    values, found = jax.lax.top_k(inside.reshape(queries, -1), k)
    return values, jnp.take_along_axis(chosen, found // _BLOCK, axis=1) * _BLOCK + found % _BLOCK
