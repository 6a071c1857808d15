"""Candidate selection on the device, from a padded table of each item's neighbourhood."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxrec.nn.bounds import check_bounds


def select_candidates(
    nearby: Int[Array, "items nearest"],
    liked: Int[Array, "batch length"],
    count: Int[Array, " batch"],
    places: int,
) -> Int[Array, "batch places"]:
    """The liked items take turns, the latest first, each giving the next item of its row.

    An item may come twice, and a turn whose row has run out gives -1. As integers have no
    NaN, so does a turn whose traced `count` or `liked` item is out of range.

    Args:
        nearby: Each item's neighbourhood, nearest first, then -1.
        liked: Oldest first.
        count: How much of each row of `liked` is in use.
        places: How many turns there are.
    """
    rank, turn = jnp.divmod(jnp.arange(places)[None], jnp.maximum(count, 1)[:, None])
    source = jnp.take_along_axis(liked, jnp.maximum(count[:, None] - 1 - turn, 0), axis=1)
    check_bounds("count", count, liked.shape[1] + 1)
    in_use = jnp.arange(liked.shape[1])[None] < count[:, None]
    check_bounds("liked", jnp.where(in_use, liked, 0), len(nearby))
    found = nearby.at[source, rank].get(mode="fill", fill_value=-1, wrap_negative_indices=False)
    return jnp.where(((count > 0) & (count <= liked.shape[1]))[:, None], found, -1)
