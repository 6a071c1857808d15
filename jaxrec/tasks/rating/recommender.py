"""Answers requests and predicts ratings in the user's own ids."""

import functools
from collections.abc import Sequence

import numpy as np

from jaxrec.data.ids import Ids
from jaxrec.errors import InputError
from jaxrec.evaluation.chunks import FEW
from jaxrec.requests import COMMON_FIELDS, Answer, Names, Predictions, Request
from jaxrec.tasks.answering import Finder, Query, filters_of, queries_of, select_user_rows
from jaxrec.tasks.rating.config import DAMLConfig
from jaxrec.tasks.rating.predictor import Predictor
from jaxrec.tasks.rating.reasons import Attention, attend, reasons


class Recommender(Predictor):
    """See `jaxrec.tasks.task.Recommender` and `RatingRecommender`."""

    task = "rating"
    request_fields = (*COMMON_FIELDS, "user")

    def check(self, request: Request) -> None:
        """It has no limits."""

    def names(self) -> Names:
        users = self.assets.users.names
        return {"items": (self.assets.items.names, self.assets.titles), "users": (users, users)}

    def warm_up(self) -> None:
        user, item, _ = self.assets.training
        for count in (1, 2, FEW + 1):
            self.estimate(user[:1].repeat(count), item[:1].repeat(count))
        reasons(self, user[0], item[:1].tolist())
        self.warm_up_catalogue(user[0])

    def recommend(self, requests: Sequence[Request]) -> list[Answer]:
        return list(map(self._answer, queries_of(requests, self.assets.items, self.assets.titles)))

    def _answer(self, query: Query) -> Answer:
        assets, user = self.assets, query.user(self.assets.users)
        met = select_user_rows(assets.met, np.array([user]))
        items = np.flatnonzero(filters_of([query], met).allowed(slice(0, 1), len(assets.items)))
        if 2 * len(items) < len(assets.items):
            estimates = self.estimate(np.full_like(items, user), items)
        else:
            estimates = self.catalogue(user)[items]
        best = np.argsort(-estimates, kind="stable")
        scores = estimates[best].clip(assets.biases.low, assets.biases.high)
        return query.answer(scores, items[best], functools.partial(reasons, self, user))

    def rate(self, users: Sequence[str], items: Sequence[str]) -> Predictions:
        sides = {"user": (self.assets.users, users), "item": (self.assets.items, items)}
        find, indices = Finder(), []
        for field, (ids, names) in sides.items():
            find(field, ids, names)
            distinct = Ids(sorted(set(names)))
            indices.append(distinct.within(ids)[[distinct.index[name] for name in names]])
        return Predictions(self.predict(*indices).tolist(), find.unknown)

    def attention(self, user: str, item: str) -> Attention:
        if not isinstance(self.config, DAMLConfig):
            raise InputError("this model has no attention: only daml has")

        def find_index(kind: str, ids: Ids, name: str) -> int:
            if not (known := ids.find([name])[0]):
                raise InputError(f"unknown {kind} {name!r}")
            return known[0]

        users, items = self.assets.users, self.assets.items
        return attend(self, find_index("user", users, user), find_index("item", items, item))
