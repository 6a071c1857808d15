"""The rating as a mean plus a user's and an item's bias, each shrunk towards 0."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

_PENALTIES = (1.0, 2.0, 4.0, 7.0, 12.0, 20.0, 50.0)
_ROUNDS = 12


class Ratings(NamedTuple):
    user: Int[np.ndarray, " ratings"]
    item: Int[np.ndarray, " ratings"]
    rating: Float[np.ndarray, " ratings"]

    def take(self, rows: np.ndarray) -> "Ratings":
        return Ratings(self.user[rows], self.item[rows], self.rating[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class Biases:
    """The last of `users` and of `items` is 0, for the unknown id -1.

    Attributes:
        spread: The standard deviation of the training ratings, which networks work in units of.
        low: The lowest of them, and `high` the highest.
    """

    mean: float
    spread: float
    low: float
    high: float
    users: Float[np.ndarray, " users+1"]
    items: Float[np.ndarray, " items+1"]

    @classmethod
    def fit(cls, train: Ratings, users: int, items: int, penalties: tuple[float, ...]) -> "Biases":
        """Minimises the squared errors plus each side's penalty times its squared biases."""
        user, item, rating = train
        by_user, by_item = np.zeros(users + 1), np.zeros(items + 1)
        user_weight = np.bincount(user, minlength=users + 1) + penalties[0]
        item_weight = np.bincount(item, minlength=items + 1) + penalties[1]
        centred = rating - rating.mean()
        for _ in range(_ROUNDS):
            by_item = np.bincount(item, centred - by_user[user], items + 1) / item_weight
            by_user = np.bincount(user, centred - by_item[item], users + 1) / user_weight
        mean, spread, low, high = map(
            float, (rating.mean(), rating.std(), rating.min(), rating.max())
        )
        return cls(mean, spread or 1.0, low, high, by_user, by_item)

    @classmethod
    def tuned(cls, train: Ratings, validation: Ratings, users: int, items: int) -> "Biases":
        def error(one: Biases) -> float:
            return ((one.predict(validation.user, validation.item) - validation.rating) ** 2).mean()

        pairs = itertools.product(_PENALTIES, repeat=2)
        return min((cls.fit(train, users, items, pair) for pair in pairs), key=error)

    def flat(self) -> "Biases":
        """The mean alone."""
        return dataclasses.replace(self, users=0 * self.users, items=0 * self.items)

    def estimate(
        self, user: Int[np.ndarray, " pairs"], item: Int[np.ndarray, " pairs"]
    ) -> Float[np.ndarray, " pairs"]:
        return self.mean + self.users[user] + self.items[item]

    def predict(
        self, user: Int[np.ndarray, " pairs"], item: Int[np.ndarray, " pairs"]
    ) -> Float[np.ndarray, " pairs"]:
        return self.estimate(user, item).clip(self.low, self.high)
