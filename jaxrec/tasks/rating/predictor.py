"""Runs a trained network on pairs, or on one user and the catalogue, in chunks of one shape."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrec.evaluation.chunks import fetched, in_chunks, require_finite
from jaxrec.tasks.rating.biases import Biases
from jaxrec.tasks.rating.config import MFConfig
from jaxrec.tasks.rating.daml import ITEM, USER
from jaxrec.tasks.rating.examples import Assets
from jaxrec.tasks.rating.rater import Library, Rater
from jaxrec.training import mesh
from jaxrec.training.packing import in_batches
from jaxrec.training.stage import Weights

Numbers = Int[np.ndarray, " pairs"]
_BYTES_KEPT = 2**30  # Of the items' encoded documents.
_LENGTH_STEP = 128  # A user's document is cut to a multiple, as each length is compiled.


def baseline_of(config: MFConfig, assets: Assets) -> Biases:
    """What a network's output is added to."""
    return assets.biases if config.residual else assets.biases.flat()


class Predictor:
    """A user or an item with no training rating, or numbered -1, gets the tuned biases alone."""

    def __init__(self, config: MFConfig, assets: Assets, weights: Weights) -> None:
        self.config, self.assets, self.rater = config, assets, Rater.create(config, assets)
        self.weights, self.library = mesh.replicate(weights), Library.create(assets)
        self._baseline = baseline_of(config, assets)
        self.fixed = self.rater, self.weights, self.library  # What its jitted functions start with.
        self._items_at_once = 2 * self.rater.pairs_at_once  # With no gradient, more fit.
        self._kept: dict[int, Any] = {}

    def predict(self, user: Numbers, item: Numbers) -> Float[np.ndarray, " pairs"]:
        return self.estimate(user, item).clip(self.assets.biases.low, self.assets.biases.high)

    def estimate(self, user: Numbers, item: Numbers) -> Float[np.ndarray, " pairs"]:
        """Not cut to the scale. A pair that was trained on is rated without its own review."""

        def rate(user: Numbers, item: Numbers) -> np.ndarray:
            pairs, size = (user, item, self.assets.own(user, item)), self.rater.pairs_at_once
            return in_chunks(functools.partial(_of_pairs, *self.fixed), pairs, size)

        return self._added(user, item, rate)

    def catalogue(self, user: int) -> Float[np.ndarray, " items"]:
        """`estimate` for each item that the user has not rated, with no document encoded twice."""

        words = max(np.diff(self.assets.by_user.bounds[user : user + 2]).sum(), 1)
        items = np.arange(len(self.assets.items))
        rate = functools.partial(self._against_items, int(words + -words % _LENGTH_STEP))
        return self._added(np.full_like(items, user), items, rate)

    def warm_up_catalogue(self, user: int) -> None:
        """Encodes the items, and compiles for each length that a user's document may have."""
        self.catalogue(user)
        first = np.flatnonzero(self.assets.trained[ITEM])[: self._items_at_once].astype(np.int32)
        for length in range(_LENGTH_STEP, self.rater.words + _LENGTH_STEP, _LENGTH_STEP):
            self._against_items(length, np.full_like(first, user), first)

    def _against_items(self, length: int, users: Numbers, items: Numbers) -> np.ndarray:
        own = _encode(*self.fixed, USER, min(length, self.rater.words), users[:1])
        chunks = in_batches(items, self._items_at_once)

        def rate(number: int) -> Array:
            sides = [own, self._encoded_items(number, chunks[number])]
            return _of_encoded(self.rater, self.weights, sides, users[:1], chunks[number])

        return np.concatenate(list(fetched(rate, range(len(chunks)))))[: len(items)]

    def _encoded_items(self, number: int, chunk: Numbers) -> Any:
        if number in self._kept:
            return self._kept[number]
        encoded = _encode(*self.fixed, ITEM, self.rater.words, chunk)
        if (number + 1) * sum(leaf.nbytes for leaf in jax.tree.leaves(encoded)) <= _BYTES_KEPT:
            self._kept[number] = encoded
        return encoded

    def _added(self, user: Numbers, item: Numbers, rate: Callable[..., np.ndarray]) -> np.ndarray:
        """The baseline plus the network's part, which `rate` gives for the pairs that it knows."""
        biases = self.assets.biases
        estimates, known = biases.estimate(user, item), self.assets.warm(user, item)
        if known.any():
            user, item = user[known].astype(np.int32), item[known].astype(np.int32)
            added = rate(user, item)
            require_finite(np.where(np.isfinite(added), 0, np.inf))
            estimates[known] = self._baseline.estimate(user, item) + biases.spread * added
        return estimates


@functools.partial(jax.jit, static_argnums=0)
def _of_pairs(
    rater: Rater, weights: Weights, library: Library, user: Array, item: Array, own: Array
) -> Array:
    params, documents = weights["network"], rater.documents(library, user, item, own)
    sides = [rater.encode(params, library.vectors, *one) for one in enumerate(documents)]
    return _of_encoded(rater, weights, sides, user, item)


@functools.partial(jax.jit, static_argnums=(0, 3, 4))
def _encode(
    rater: Rater, weights: Weights, library: Library, side: int, length: int, owners: Array
) -> Any:
    tokens = library.shelves[side].documents(owners, jnp.zeros_like(owners), length)
    return rater.encode(weights["network"], library.vectors, side, tokens)


@functools.partial(jax.jit, static_argnums=0)
def _of_encoded(
    rater: Rater, weights: Weights, sides: list[Any], user: Array, item: Array
) -> Array:
    return rater.rate(weights["network"], sides, rater.ids(weights, user, item))
