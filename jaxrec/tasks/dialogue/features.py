"""What BART's word vectors say of each item's title, and of the words that training has heard."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from jaxrec.data.ragged import Ragged

_WIDTH = 256
_LEAST_USES = 3


def title_means(
    words: Float[np.ndarray, "words width"], titles: Ragged
) -> Float[np.ndarray, "items width"]:
    return np.add.reduceat(words[titles.values], titles.starts) / titles.lengths[:, None]


def _principal(vectors: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows fewer"]:
    """The main components, scaled to a mean length of 1."""
    centred = vectors - vectors.mean(axis=0)
    main = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -_WIDTH:]
    return (main / np.sqrt((main**2).sum(axis=1).mean() + 1e-12)).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """Fixed inputs of the recommender.

    Attributes:
        heard: The tokens that it has a vector for, in order.
        rarity: The weight of each in a context.
        counts: How often training names each item.
    """

    heard: Int[np.ndarray, " heard"]
    rarity: Float[np.ndarray, " heard"]
    word_vectors: Float[np.ndarray, "heard width"]
    title_vectors: Float[np.ndarray, "items width"]
    counts: Int[np.ndarray, " items"]

    @classmethod
    def create(
        cls, words: Float[np.ndarray, "words width"], titles: Ragged, turns: Ragged, listed: Ragged
    ) -> "Features":
        """From the tokens of the training `turns`, and the items that they list."""
        uses = np.bincount(turns.packed().values, minlength=len(words))[: len(words)]
        heard = np.flatnonzero(uses >= min(_LEAST_USES, int(uses.max())))
        return cls(
            heard=heard.astype(np.int32),
            rarity=np.log(len(turns) / (uses[heard] + 10)).clip(0.1).astype(np.float32),
            word_vectors=_principal(words[heard]),
            title_vectors=_principal(title_means(words, titles)),
            counts=np.bincount(listed.packed().values, minlength=len(titles)),
        )
