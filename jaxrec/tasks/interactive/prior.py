"""What the training users say of a new one: a linear model of ratings and likes, given a taste."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import flax.struct
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxrec.data.directions import main_directions
from jaxrec.nn import Belief
from jaxrec.tasks.interactive.factorisation import Factors

if TYPE_CHECKING:
    from scipy import sparse

_CELLS_AT_ONCE = 2**22
Tastes = Float[np.ndarray, "users rank"]


@flax.struct.dataclass
class Prior:
    """For a taste z ~ N(0, I), an item's rating, from 0 to 1, is about mean + factors · z.

    Whether it is liked is about chance + loadings · z, with an error of variance `noise`.
    """

    mean: Float[Any, " items"]
    factors: Float[Any, "items rank"]
    chance: Float[Any, " items"]
    loadings: Float[Any, "items rank"]
    noise: Float[Any, " items"]

    def update(
        self, belief: Belief, step: Any, item: Int[Array, " batch"], liked: Bool[Array, " batch"]
    ) -> Belief:
        """An item of -1 tells nothing."""
        loadings = self.loadings[item] * (item >= 0)[:, None]
        return belief.observe(step, loadings, liked - self.chance[item], self.noise[item])


def from_likes(likes: "sparse.csr_array", rank: int, noise: float) -> tuple[Prior, Tastes]:
    """Tastes are the main directions of the likes, with busy users and popular items damped."""
    from scipy import sparse

    by_user, by_item = (likes.sum(axis=1) + 5) ** -0.5, (likes.sum(axis=0) + 5) ** -0.25
    damped = sparse.diags_array(by_user) @ likes @ sparse.diags_array(by_item)
    tastes = _whitened(main_directions(damped, rank) / by_user[:, None], rank)
    return _regress([(likes, likes)], tastes, noise), tastes


def from_factors(model: Factors, threshold: float, rank: int, noise: float) -> tuple[Prior, Tastes]:
    """Tastes are the users' vectors in the agent's own `model` of the ratings."""
    tastes = _whitened(model.users, min(rank, model.users.shape[1]))
    parts = np.array_split(model.items, len(tastes) * len(model.items) // _CELLS_AT_ONCE + 1)
    blocks = (np.clip(model.users @ items.T, -1, 1) for items in parts)
    pairs = (((block + 1) / 2, (block >= threshold).astype(np.float32)) for block in blocks)
    return _regress(pairs, tastes, noise), tastes


def _whitened(vectors: Float[np.ndarray, "users width"], rank: int) -> Tastes:
    """Uncorrelated, with mean 0 and variance 1; or all 0, in directions that the users lack."""
    directions, sizes, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    kept = directions[:, sizes > 1e-4 * np.linalg.norm(vectors)][:, :rank] * len(vectors) ** 0.5
    return np.pad(kept, [(0, 0), (0, rank - kept.shape[1])]).astype(np.float32)


def _regress(blocks: Iterable[tuple[Any, Any]], tastes: Tastes, noise: float) -> Prior:
    """`blocks` are the ratings and the likes, users by items, of one range of items at a time."""
    inputs = np.insert(tastes, 0, 1, axis=1) / len(tastes)
    fits = [(ratings.T @ inputs, likes.T @ inputs) for ratings, likes in blocks]
    rated, liked = (np.concatenate(parts).astype(np.float32) for parts in zip(*fits, strict=True))
    chance, loadings = liked[:, 0], liked[:, 1:]
    left = np.maximum(chance * (1 - chance) - (loadings**2).sum(axis=1), 0)
    return Prior(rated[:, 0], rated[:, 1:], chance, loadings, left + noise * head_variance(chance))


def head_variance(chance: Float[np.ndarray, " items"]) -> float:
    """Of a like, for the 32 items that divide users most: the unit that noise is set in."""
    return float(np.sort(chance * (1 - chance))[-32:].mean()) + 1e-5
