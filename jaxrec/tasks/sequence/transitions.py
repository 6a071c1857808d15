"""Which items followed which in training: sharp evidence that 64 numbers an item blur."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrec.data.ragged import Ragged

REACH = 8
FOLLOWERS = 32
_PRIOR_EVENTS = 20
_POWER = 0.75


@dataclasses.dataclass(frozen=True, eq=False)
class Transitions:
    """Each item's strongest followers. A strength of 0 is padding."""

    followers: Int[np.ndarray, "items followers"]
    strengths: Float[np.ndarray, "items followers"]


def no_transitions(items: int) -> Transitions:
    return Transitions(np.zeros((items, 0), np.int32), np.zeros((items, 0), np.float32))


def count_transitions(
    histories: Ragged, basket: Int[np.ndarray, " events"], items: int
) -> Transitions:
    """The strength of i → j is (c / √((n_i + 20)(n_j + 20))) ** 0.75.

    n counts an item's events, and c adds 1 / d each time that i was d ≤ `REACH` items before the
    basket of j.
    """
    user, events = histories.cells()
    item = histories.values[events].astype(np.int64)
    pairs, weights = [], []
    for distance in range(1, REACH + 1):
        earlier = basket[events] - distance
        inside = earlier >= histories.starts[user]
        pairs.append(histories.values[earlier[inside]].astype(np.int64) * items + item[inside])
        weights.append(np.full(inside.sum(), 1 / distance, np.float32))
    distinct, pair = np.unique(np.concatenate(pairs), return_inverse=True)
    before, after = np.divmod(distinct, items)
    scale = (np.bincount(item, minlength=items) + _PRIOR_EVENTS) ** -0.5
    strength = (np.bincount(pair, np.concatenate(weights)) * scale[before] * scale[after]) ** _POWER

    order = np.lexsort((-strength, before))
    rank = np.arange(len(order)) - np.searchsorted(before, before)
    order, rank = order[rank < FOLLOWERS], rank[rank < FOLLOWERS]
    followers = np.zeros((items, FOLLOWERS), np.int32)
    strengths = np.zeros((items, FOLLOWERS), np.float32)
    followers[before[order], rank] = after[order]
    strengths[before[order], rank] = strength[order]
    return Transitions(followers, strengths)


def latest_items(histories: Ragged) -> Int[np.ndarray, "queries latest"]:
    """The last `REACH` items of each history, the latest first, then -1."""
    total = len(histories.values)
    starts = total - histories.ends
    ends = starts + np.minimum(histories.lengths, REACH)
    return Ragged(histories.values[::-1], starts, ends).padded(REACH)


def add_transitions(
    scores: Float[Array, "queries items"],
    followers: Int[Array, "items followers"],
    strengths: Float[Array, "items followers"],
    latest: Int[Array, "queries latest"],
    weight: float,
) -> Float[Array, "queries items"]:
    """Adds the mean strength from the latest items, the d-th latest weighing 1 / d."""
    recency = (latest >= 0) / np.arange(1, latest.shape[1] + 1, dtype=np.float32)[None]
    recency *= weight / jnp.maximum(recency.sum(axis=1, keepdims=True), 1)
    query = jnp.arange(len(scores))[:, None, None]
    return scores.at[query, followers[latest]].add(recency[..., None] * strengths[latest])
