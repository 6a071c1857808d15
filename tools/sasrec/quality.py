"""The one measure that every contender's lists get."""

import math
from collections.abc import Mapping, Sequence


def ndcg(lists: Mapping[int, Sequence[int]], targets: Sequence[Sequence[int]]) -> float:
    """The mean over (user, item) targets, given each user's ranked items."""
    gains = (
        1 / math.log2(lists[user].index(item) + 2)
        for user, item in targets
        if item in lists.get(user, ())
    )
    return sum(gains) / len(targets)
