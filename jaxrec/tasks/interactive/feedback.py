"""The log as likes and dislikes."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError

if TYPE_CHECKING:
    from scipy import sparse

    from jaxrec.data.dataset import Dataset


# Just above the middle, where a factorisation puts the items that nobody has rated.
ABOVE_THE_MIDDLE = 1e-6
_FEWEST_LIKES = 0.01


@dataclasses.dataclass(frozen=True)
class Scale:
    """The lowest and highest ratings, and the lowest that is a like."""

    low: float
    high: float
    liked_from: float

    @classmethod
    def create(
        cls, ratings: Float[np.ndarray, " events"] | None, liked_from: float | None
    ) -> "Scale":
        """By default the top 30% are likes or, of labels such as 0 and 1, the top half."""
        given = np.zeros(0) if ratings is None else ratings[~np.isnan(ratings)]
        # A scale starts at 1 or lower, even if an export has kept only the good ratings.
        low, high = float(given.min(initial=1)), float(given.max(initial=1))
        if liked_from is not None:
            return cls(low, high, liked_from)
        if high == 1 and np.isin(given, (low, high)).all():
            return cls(low, high, high - (high - low) * (1 - ABOVE_THE_MIDDLE) / 2)
        liked_from = round(low + 0.7 * (high - low), 9)
        if (likes := (given >= liked_from).sum()) < _FEWEST_LIKES * len(given):
            raise InputError(
                f"the ratings run from {low:g} to {high:g}, and only {likes:,} of {len(given):,} "
                "are in the top 30% of that range: mend any stray ones, or set --liked_from"
            )
        return cls(low, high, liked_from)

    def scaled(self, ratings: Float[np.ndarray, " *shape"]) -> Float[np.ndarray, " *shape"]:
        """From -1 to 1."""
        return (1 + 2 * (ratings - self.high) / (self.high - self.low or 1)).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Feedback:
    """Each user's items, oldest first, each once with its latest rating or negative event.

    Attributes:
        rating: Scaled to [-1, 1]; NaN where there is none.
        threshold: A scaled rating from here up is a like.
        negative: The dislikes that have no rating, such as returns. None means that there are none.
    """

    histories: Ragged
    rating: Float[np.ndarray, " events"]
    threshold: float
    negative: Bool[np.ndarray, " events"] | None = None

    @classmethod
    def create(cls, data: "Dataset", scale: Scale) -> "Feedback":
        events = data.interactions
        rating = np.full(len(events.item), np.nan) if events.rating is None else events.rating
        negative = events.negative & np.isnan(rating)
        # Like a rating, it is explicit feedback, which a later event without any does not undo.
        latest = dataclasses.replace(events, rating=np.where(negative, 0, rating)).latest()
        lengths = np.bincount(events.user[latest], minlength=len(data.users))
        histories = Ragged.from_lengths(events.item[latest], lengths)
        threshold = float(scale.scaled(np.array(scale.liked_from)))
        return cls(histories, scale.scaled(rating[latest]), threshold, negative[latest])

    def renumber(self, new_indices: Int[np.ndarray, " items"]) -> "Feedback":
        """With `new_indices[item]` for each item, and without the items for which that is -1."""
        items = new_indices[self.histories.values]
        known = items >= 0
        histories = dataclasses.replace(self.histories, values=items).where(known)
        negative = None if self.negative is None else self.negative[known]
        return Feedback(histories, self.rating[known], self.threshold, negative)

    @functools.cached_property
    def liked(self) -> Bool[np.ndarray, " events"]:
        """An event without a rating is a like, unless it is negative."""
        liked = ~(self.rating < self.threshold)
        return liked if self.negative is None else liked & ~self.negative

    @functools.cached_property
    def likes(self) -> Ragged:
        return self.histories.where(self.liked)

    @functools.cached_property
    def dislikes(self) -> Ragged:
        return self.histories.where(~self.liked)

    def matrix(self, users: Int[np.ndarray, " users"], items: int) -> "sparse.csr_array":
        """Those users by all items, with 1 for a like."""
        from scipy import sparse  # Answering a request needs none.

        likes = self.likes.take(users)
        rows, cells = likes.cells()
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_array((ones, (rows, likes.values[cells])), (len(users), items))
