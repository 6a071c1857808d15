"""Users' and items' documents, which are put together on the device from the training reviews."""

from typing import Any

import flax.struct
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxrec.data.ragged import Ragged


@flax.struct.dataclass
class Shelf:
    """The reviews of all users, or of all items: each owner's in a row.

    Attributes:
        words: Numbered from 1.
        bounds: Where each owner's start, and where the last one's end.
        spans: For each training rating, counted from 1, where its review starts and ends.
    """

    words: Int[Any, " words"]
    bounds: Int[Any, " owners+1"]
    spans: Int[Any, "ratings+1 2"]

    @classmethod
    def create(
        cls, reviews: Ragged, review: Int[np.ndarray, " ratings"], owner: np.ndarray, owners: int
    ) -> "Shelf":
        """The highest-numbered `review` comes first, and once, however many ratings have it."""
        key = owner.astype(np.int64) * len(reviews) + (len(reviews) - 1 - review)
        entries, place = np.unique(key, return_inverse=True)
        shelved = reviews.take(len(reviews) - 1 - entries % len(reviews)).packed()
        edges = np.concatenate([[0], shelved.ends])
        bounds = edges[(entries // len(reviews)).searchsorted(np.arange(owners + 1))]
        spans = np.pad(np.stack([edges[place], edges[place + 1]], axis=1), [(1, 0), (0, 0)])
        return cls(
            *(x.astype(np.int32) for x in (np.pad(shelved.values + 1, (0, 1)), bounds, spans))
        )

    def documents(
        self, owner: Int[Array, " batch"], own: Int[Array, " batch"], length: int
    ) -> Int[Array, "batch length"]:
        """Each owner's words, then zeros, without the review of the training rating `own`.

        An `own` of 0 leaves out nothing, and the owner -1 has no words.
        """
        start, end = jnp.split(self.spans[own], 2, axis=1)
        places = self.bounds[owner, None] + jnp.arange(length)[None]
        places += jnp.where(places >= start, end - start, 0)
        return jnp.where(places < self.bounds[owner + 1, None], self.words[places], 0)
