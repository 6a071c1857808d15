"""Answers requests in the user's own ids."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError
from jaxrec.evaluation.ranking import list_lengths
from jaxrec.requests import COMMON_FIELDS, Answer, Names, Request
from jaxrec.tasks.answering import (
    Query,
    filters_of,
    queries_of,
    recommend_in_groups,
    select_user_rows,
)
from jaxrec.tasks.sequence.ranker import Ranker
from jaxrec.tasks.sequence.reasons import get_context_length, reasons


class Recommender(Ranker):
    """See `jaxrec.tasks.task.Recommender`."""

    task = "sequence"
    request_fields = (*COMMON_FIELDS, "user", "items", "attributes", "repeats")

    def check(self, request: Request) -> None:
        if len(set(request.attributes)) > self.config.max_attributes:
            raise InputError(
                f"a request may want {self.config.max_attributes} attributes at most "
                f"(the run's max_attributes), not {len(set(request.attributes))}"
            )

    def names(self) -> Names:
        assets = self.assets
        plain = {"users": assets.users.names, "attributes": assets.attributes.names}
        return {"items": (assets.items.names, assets.titles)} | {
            k: (v, v) for k, v in plain.items()
        }

    def warm_up(self) -> None:
        for wanted in ((), self.assets.attributes.names[:1]):
            self.recommend([Request(attributes=wanted, explain=True)])
            for k, count in itertools.product(list_lengths(len(self.assets.items)), (1, 2)):
                self.recommend([Request(k, attributes=wanted, candidates=())] * count)

    def recommend(self, requests: Sequence[Request]) -> list[Answer]:
        return recommend_in_groups(self._recommend_group, requests, len(self.assets.items))

    def _recommend_group(self, requests: Sequence[Request]) -> list[Answer]:
        assets, config = self.assets, self.config
        queries = queries_of(requests, assets.items, assets.titles)
        users = np.array([query.user(assets.users) for query in queries])
        attributes = [self._find_attributes(query) for query in queries]
        stored = select_user_rows(assets.histories, users)
        given = Ragged.from_lists([query.numbers("items") for query in queries])
        filters_seen = [not (config.repeats if r.repeats is None else r.repeats) for r in requests]
        negative = select_user_rows(assets.negatives.items, users)
        seen = [lists.head(lists.lengths * filters_seen) for lists in (stored, negative, given)]
        histories = Ragged.join(stored.tail(get_context_length(config)), given)
        k = max(request.k for request in requests)
        scores, items = self.top_k(
            self.read(histories), self.padded(attributes), filters_of(queries, *seen), k
        )

        def explain(row: int, chosen: list[int]) -> list[list[str]]:
            return reasons(self, histories.row(row).tolist(), attributes[row], chosen)

        return [
            query.answer(scores[row], items[row], functools.partial(explain, row))
            for row, query in enumerate(queries)
        ]

    def _find_attributes(self, query: Query) -> list[int]:
        found = query.find("attributes", self.assets.attributes, query.request.attributes)
        return list(dict.fromkeys(found))
