"""What a run keeps of the data, and its split into training, validation and test ratings."""

import dataclasses
import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Int

from jaxrec.data import needs
from jaxrec.data.ids import Ids, pair_keys
from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError
from jaxrec.tasks.rating.biases import Biases, Ratings
from jaxrec.tasks.rating.config import DeepCoNNConfig, MFConfig
from jaxrec.tasks.rating.documents import Shelf
from jaxrec.tasks.rating.text import Vocabulary, numbered, words_of
from jaxrec.tasks.split import TEST, TRAIN, VALIDATION, Split

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset

SET_ASIDE = TEST + 1
_SHORT_REVIEW = 40  # Characters.


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """The latest rating of each pair of a user and an item, by user and then by time."""

    user: Int[np.ndarray, " ratings"]
    item: Int[np.ndarray, " ratings"]
    rating: np.ndarray
    part: Int[np.ndarray, " ratings"]

    def ratings(self, part: int) -> Ratings:
        return Ratings(self.user, self.item, self.rating).take(self.part == part)


@dataclasses.dataclass(frozen=True, eq=False)
class Assets:
    """No word of a held-out review is in it.

    Attributes:
        met: Each user's items, rated or not.
        left_out: How many events are not in `log`, by reason.
    """

    users: Ids
    items: Ids
    titles: list[str]
    met: Ragged
    log: Log
    left_out: dict[str, int]
    biases: Biases
    vocabulary: Vocabulary
    by_user: Shelf
    by_item: Shelf

    @functools.cached_property
    def training(self) -> Ratings:
        return self.log.ratings(TRAIN)

    @functools.cached_property
    def trained(self) -> tuple[Bool[np.ndarray, " users+1"], Bool[np.ndarray, " items+1"]]:
        """Which users, and which items, have a training rating. The last, for -1, has none."""
        user, item, _ = self.training
        users, items = len(self.users) + 1, len(self.items) + 1
        return np.bincount(user, minlength=users) > 0, np.bincount(item, minlength=items) > 0

    def warm(self, user: Any, item: Any) -> Any:
        """Of a pair, or arrays of them: whether the user and the item were both trained on."""
        users, items = self.trained
        return users[user] & items[item]

    def own(
        self, user: Int[np.ndarray, " pairs"], item: Int[np.ndarray, " pairs"]
    ) -> Int[np.ndarray, " pairs"]:
        """Each pair's number among the training ratings, from 1; or 0."""
        keys, order = self._sorted_pairs
        place = keys.searchsorted(asked := pair_keys(user, item)).clip(max=len(keys) - 1)
        return np.where(keys[place] == asked, order[place] + 1, 0).astype(np.int32)

    @functools.cached_property
    def _sorted_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        keys = pair_keys(self.training.user, self.training.item)
        return np.sort(keys), np.argsort(keys)


@dataclasses.dataclass(frozen=True, eq=False)
class Cases:
    """Held-out `ratings`, in the run's numbering, and the same pairs as `named` by their data."""

    ratings: Ratings
    named: Ratings
    users: Ids
    items: Ids
    unscored: dict[str, int]

    def __len__(self) -> int:
        return len(self.ratings.rating)

    def sample(self, most: int) -> "Cases":
        """At most `most` of them, always the same ones."""
        rows = np.random.default_rng(0).permutation(len(self))[:most]
        return dataclasses.replace(
            self, ratings=self.ratings.take(rows), named=self.named.take(rows)
        )


Examples = Split[Cases]


def prepare(config: MFConfig, data: "Dataset") -> Assets:
    log, texts, text, left_out = _log(config, data)
    train, users, items = log.ratings(TRAIN), len(data.users), len(data.items)
    if not (log.part == VALIDATION).any():
        raise InputError(
            "no rating is left to validate on: each has a copy among the training ones"
        )
    used, review = np.unique(text[log.part == TRAIN], return_inverse=True)
    vocabulary, reviews = Vocabulary.create([], ""), Ragged.constant([], len(used))
    if isinstance(config, DeepCoNNConfig):
        worded = [words_of(texts[one]) for one in used.tolist()]
        vocabulary = Vocabulary.create(worded, config.word_vectors)
        reviews = numbered(vocabulary.words, [one[: config.review_words] for one in worded])
        _report_coverage(reviews)
    # A user's document starts with their latest review. An item's has no order to follow.
    events, shuffled = data.interactions, np.random.default_rng(0).permutation(len(review))
    return Assets(
        data.users,
        data.items,
        data.titles,
        Ragged.from_lengths(events.item, np.bincount(events.user, minlength=users)),
        log,
        left_out,
        Biases.tuned(train, log.ratings(VALIDATION), users, items),
        vocabulary,
        Shelf.create(reviews, review, train.user, users),
        Shelf.create(reviews.take(review[np.argsort(shuffled)]), shuffled, train.item, items),
    )


def _report_coverage(reviews: Ragged) -> None:
    known, words = np.count_nonzero(reviews.values), len(reviews.values)
    if known <= words / 2:
        print(f"Of the training reviews' {words:,} words, {known:,} have a vector", file=sys.stderr)


def split(config: MFConfig, assets: Assets) -> Examples:
    *sizes, copies = np.bincount(assets.log.part, minlength=4).tolist()
    unscored = assets.left_out | {"copies of a validation review": copies}
    validation, test = (
        Cases(ratings, ratings, assets.users, assets.items, unscored)
        for ratings in map(assets.log.ratings, (VALIDATION, TEST))
    )
    return Examples(validation, test or None, dict(zip(("train", "validation", "test"), sizes)))  # noqa: B905


def test_cases(config: MFConfig, assets: Assets, data: "Dataset") -> Cases:
    """The test part of `data`, less the pairs that the run was trained or validated on."""
    log, _, _, left_out = _log(dataclasses.replace(config, train_on_all=False), data)
    named, run = log.ratings(TEST), assets.log
    user, item = (
        data.users.within(assets.users)[named.user],
        data.items.within(assets.items)[named.item],
    )
    fresh = ~np.isin(pair_keys(user, item), pair_keys(run.user, run.item)[run.part < TEST])
    if not fresh.any():
        raise InputError(f"no test rating can be scored (used in training: {len(fresh):,})")
    unscored = left_out | {"used in training": int((~fresh).sum())}
    ratings = Ratings(user, item, named.rating).take(fresh)
    return Cases(ratings, named.take(fresh), data.users, data.items, unscored)


def _log(config: MFConfig, data: "Dataset") -> tuple[Log, list[str], np.ndarray, dict[str, int]]:
    """A tenth of the ratings test and a tenth validate, with all the copies of a review together.

    Returns:
        The log; the reviews, less their copies; which of them each rating has;
        and the counts of the events that are left out.
    """
    events = data.interactions
    needs.rating(data)
    assert events.rating is not None
    rated, rows = ~np.isnan(events.rating), events.latest()
    rows = rows[rated[rows]]
    tenth = np.random.default_rng(config.split_seed).permutation(len(rows)) // (len(rows) // 10)
    part = np.select([tenth == 1, (tenth == 0) & (not config.train_on_all)], [VALIDATION, TEST])
    written = [events.review[row] or "" if events.review else "" for row in rows.tolist()]
    # A shop may show one review under each variant of a product. A short one may simply recur.
    moment = np.where([len(one) < _SHORT_REVIEW for one in written], events.moment[rows], -1)
    moment = np.where([not one for one in written], np.arange(len(rows)), moment)
    keys = zip(events.user[rows].tolist(), moment.tolist(), written, strict=True)
    numbers: dict[tuple[int, int, str], int] = {}
    text = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    # Copies follow the first of them, but no held-out review's words can change what validates.
    first = part[np.unique(text, return_index=True)[1]][text]
    part = np.where((first == TRAIN) | (part == TRAIN), first, part)
    part[np.isin(text, text[part == VALIDATION]) & (part == TEST)] = SET_ASIDE
    left_out = {
        "events without a rating": int((~rated).sum()),
        "earlier ratings of the same item": int(rated.sum()) - len(rows),
    }
    log = Log(events.user[rows], events.item[rows], events.rating[rows], part)
    return log, [review for *_, review in numbers], text, left_out
