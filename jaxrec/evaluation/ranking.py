"""Ranks one chunk of queries against the whole catalogue. A barred item scores minus infinity."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrec.training.devices import on_cpu


def chunk_size(items: int, budget: int, most: int = 1024) -> int:
    """The largest power of two of queries, from 8, whose scores fit `budget`; `most` at most."""
    return min(max(1 << (budget // items).bit_length() >> 1, 8), most)


def list_lengths(items: int) -> list[int]:
    """The few lengths of a top-k list, as each is compiled."""
    return [*(one for one in (10, 32, 128, 2**10, 2**13, 2**16) if one < items), items]


def list_length(k: int, items: int) -> int:
    """At least `k`, if there are so many items."""
    return next((one for one in list_lengths(items) if one >= k), items)


def bar(
    scores: Float[Array, "queries items"], allowed: Bool[Array, "queries items"]
) -> Float[Array, "queries items"]:
    """Bars the items not allowed. A score that is not finite goes to the top, to be noticed."""
    return jnp.where(allowed, jnp.where(jnp.isfinite(scores), scores, jnp.inf), -jnp.inf)


def place(
    scores: Float[Array, "queries items"], targets: Int[Array, " queries"]
) -> tuple[Int[Array, " queries"], Int[Array, " queries"], Float[Array, " queries"]]:
    """How many items outscore each target, how many have its score, and the top score."""
    if not on_cpu():  # Computed twice, in two kernels, a score might not tie with itself.
        scores = jax.lax.optimization_barrier(scores)
    target = jnp.take_along_axis(scores, targets[:, None], axis=1)
    # One reduction of three values reads the scores once; three apart take thrice as long.
    return jax.lax.reduce(
        ((scores > target).astype(jnp.int32), (scores == target).astype(jnp.int32), scores),
        (jnp.int32(0), jnp.int32(0), jnp.array(-jnp.inf, scores.dtype)),
        lambda one, other: (one[0] + other[0], one[1] + other[1], jnp.maximum(one[2], other[2])),
        dimensions=(1,),
    )
