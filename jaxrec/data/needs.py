"""What each task needs of a dataset, whatever its settings. `inspect` and `train` both ask here."""

from typing import TYPE_CHECKING

import numpy as np

from jaxrec.errors import InputError

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset

_FEWEST_USERS = _FEWEST_RATINGS = 10


def sequence(data: "Dataset") -> None:
    events = data.interactions

    def has_three_baskets(kept: slice | np.ndarray) -> bool:
        opens_basket = np.diff(events.moment[kept], prepend=-1) > 0
        return bool((np.bincount(events.user[kept][opens_basket]) >= 3).any())

    if has_three_baskets(~events.negative if events.negative.any() else slice(None)):
        return
    if has_three_baskets(slice(None)):
        raise InputError(
            f"{events.negative.sum():,} of the {len(events.item):,} events are negative feedback, "
            "and no user has positive events at three different times (to train, to validate and "
            "to test). Set a lower --positive_threshold to make more ratings positive, or leave a "
            "column unread with --columns=quantity: or --columns=event:"
        )
    advice = ". If its times are too coarse, use file order with --columns=timestamp:"
    raise InputError(
        f"the data is too small to split: of its {len(data.users):,} users, none has events at "
        "three different times (to train, to validate and to test)"
        + (advice if (np.bincount(events.user) >= 3).any() else "")
    )


def dialogue(data: "Dataset") -> None:
    if not data.dialogues:
        raise InputError("ctacrs needs dialogues, and this data has no dialogues.jsonl")
    if not len(data.items):
        raise InputError("the dialogues list no 'items', and there is no items table of titles")


def interactive(data: "Dataset") -> None:
    if len(data.users) < _FEWEST_USERS:
        raise InputError(
            f"the data is too small to split: it has {len(data.users)} users with interactions, "
            f"and kgqr needs {_FEWEST_USERS}"
        )


def rating(data: "Dataset") -> None:
    events = data.interactions
    if events.rating is None or not (rated := ~np.isnan(events.rating)).any():
        raise InputError("the data has no ratings: its interactions need a 'rating' column")
    if distinct(events.user[rated][:: max(len(rated) // 1000, 1)]) >= _FEWEST_RATINGS:
        return  # Enough users in a sample spare the sort of all pairs.
    if (pairs := distinct(events.pairs()[rated])) < _FEWEST_RATINGS:
        raise InputError(
            f"the data is too small to split: it has {pairs} ratings, and needs {_FEWEST_RATINGS}"
        )


def distinct(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(values)))) + (len(values) > 0)
