"""Negative feedback, which is left out of the histories and only counts as seen."""

import dataclasses
from typing import TYPE_CHECKING, Self

import numpy as np
from jaxtyping import Int

from jaxrec.data.ragged import Ragged

if TYPE_CHECKING:
    from jaxrec.data.dataset import Interactions


@dataclasses.dataclass(frozen=True, eq=False)
class NegativeEvents:
    """Each user's negative events, oldest first.

    Attributes:
        next_positive: For each, the index among all users' positive events of the first that is
            later. It is the end of the user's history if that has no later one.
    """

    items: Ragged
    next_positive: Int[np.ndarray, " events"]

    @classmethod
    def create(cls, events: "Interactions", user_count: int) -> Self:
        negative = events.negative
        lengths = np.bincount(events.user[negative], minlength=user_count)
        next_positive = events.moment[~negative].searchsorted(events.moment[negative], "right")
        return cls(Ragged.from_lengths(events.item[negative], lengths), next_positive)

    @classmethod
    def create_empty(cls, user_count: int) -> Self:
        return cls(Ragged.constant([], user_count), np.zeros(0, np.int64))

    def select_before(self, basket_starts: Int[np.ndarray, " users"]) -> Ragged:
        """Each user's items from before the basket that starts at that positive event."""
        ends = self.next_positive.searchsorted(basket_starts, "right")
        return dataclasses.replace(self.items, ends=ends.clip(self.items.starts, self.items.ends))
