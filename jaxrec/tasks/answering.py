"""What all recommenders do around their scores: from a request's ids to numbers, and back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxrec.data.ids import Ids
from jaxrec.data.ragged import Ragged
from jaxrec.evaluation.chunks import FEW, Filters
from jaxrec.evaluation.ranking import list_length
from jaxrec.requests import Answer, Item, Request

# From the items of an answer, the reasons for each.
Explain = Callable[[list[int]], list[list[str]]]

_MAX_RESULTS_PER_GROUP = 2**20
_MAX_SHORT_LIST_LENGTH = 1024


class Finder:
    """Looks up ids, and keeps those that are unknown by field."""

    def __init__(self) -> None:
        self.unknown: dict[str, list[str]] = {}

    def __call__(self, field: str, ids: Ids, names: Sequence[str] | None) -> list[int]:
        if not names:
            return []
        known, missing = ids.find(names)
        if missing:
            self.unknown[field] = missing
        return known


class Query(NamedTuple):
    """One request to a catalogue of `items`."""

    request: Request
    items: Ids
    titles: Sequence[str]
    find: Finder

    def user(self, users: Ids) -> int:
        """-1 if there is none, or an unknown one."""
        found = self.find("user", users, None if self.request.user is None else [self.request.user])
        return found[0] if found else -1

    def numbers(self, field: str) -> list[int]:
        """Of the known items in that field of the request."""
        return self.find(field, self.items, getattr(self.request, field))

    def answer(
        self, scores: Float[np.ndarray, " most"], best: Int[np.ndarray, " most"], explain: Explain
    ) -> Answer:
        """From items, best first, whose scores are -inf once the allowed ones have run out."""
        ids, titles, k = self.items.names, self.titles, self.request.k
        listed = scores[:k].tolist()
        while listed and listed[-1] == -np.inf:
            listed.pop()
        chosen = best[: len(listed)].tolist()
        reasons = explain(chosen) if self.request.explain else [None] * len(chosen)
        rows = zip(chosen, listed, reasons, strict=True)
        return Answer([Item(ids[i], titles[i], s, why) for i, s, why in rows], self.find.unknown)


def queries_of(requests: Sequence[Request], items: Ids, titles: Sequence[str]) -> list[Query]:
    return [Query(request, items, titles, Finder()) for request in requests]


def filters_of(queries: Sequence[Query], *seen: Ragged) -> Filters:
    """Each request's `candidates`, less its `exclude` and its row of each of `seen`."""
    excluded, candidates = (
        Ragged.from_lists([query.numbers(field) for query in queries])
        for field in ("exclude", "candidates")
    )
    restricted = np.array([query.request.candidates is not None for query in queries])
    return Filters([*seen, excluded], candidates, restricted)


def select_user_rows(by_user: Ragged, users: Int[np.ndarray, " queries"]) -> Ragged:
    """A view of each user's row of `by_user`, with no copy. The row of user -1 is empty."""
    rows = by_user.take(users)
    return rows.head(rows.lengths * (users >= 0))


def recommend_in_groups(
    recommend_group: Callable[[Sequence[Request]], list[Answer]],
    requests: Sequence[Request],
    item_count: int,
) -> list[Answer]:
    """Answers `requests` in order, calling `recommend_group` on groups of similar `k`.

    A group is ranked to its largest `k`, so one large `k` must not share a group with many small
    ones. At most `FEW` requests are always one group.
    """
    lengths = {k: list_length(k, item_count) for k in {request.k for request in requests}}
    order = sorted(range(len(requests)), key=lambda index: -lengths[requests[index].k])
    answers: dict[int, Answer] = {}
    while (start := len(answers)) < len(order):
        length = lengths[requests[order[start]].k]
        # A group of more than FEW is padded to a whole chunk, which is costly for long lists.
        size = FEW if length > _MAX_SHORT_LIST_LENGTH else _MAX_RESULTS_PER_GROUP // length
        group = sorted(order[start : start + size])
        answers.update(zip(group, recommend_group([requests[i] for i in group]), strict=True))
    return [answers[index] for index in range(len(requests))]
