"""The trained policy: it plays whole episodes, and answers requests from the same scores."""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError
from jaxrec.evaluation import ranking
from jaxrec.evaluation.chunks import in_chunks, require_finite
from jaxrec.nn import top_k
from jaxrec.requests import COMMON_FIELDS, Answer, Names, Request
from jaxrec.tasks.answering import (
    Query,
    filters_of,
    queries_of,
    recommend_in_groups,
    select_user_rows,
)
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import Assets
from jaxrec.tasks.interactive.policy import Memory, Policy
from jaxrec.tasks.interactive.reasons import reasons
from jaxrec.tasks.interactive.simulators import Episodes, Session, Simulator
from jaxrec.training import mesh
from jaxrec.training.devices import scores_at_once

MOST_READ = 128  # Of the latest likes, and as many dislikes.


class Recommender:
    """See `jaxrec.tasks.task.Recommender` and `evaluation.Player`."""

    task = "interactive"
    request_fields = (*COMMON_FIELDS, "user", "items", "disliked")

    def __init__(self, config: KGQRConfig, assets: Assets, policy: Policy) -> None:
        self.config, self.assets, self.policy = config, assets, policy

    def play(
        self, simulator: Simulator, session: Session
    ) -> tuple[Episodes, Float[Array, "batch items"]]:
        return _play(self.policy, simulator, mesh.split(session))

    def check(self, request: Request) -> None:
        items = self.assets.items
        if both := set(items.find(request.items)[0]) & set(items.find(request.disliked)[0]):
            name = items.names[min(both)]
            raise InputError(f"{name!r} is in both items and disliked: keep it in one")

    def names(self) -> Names:
        users = self.assets.population.users.names
        return {"items": (self.assets.items.names, self.assets.titles), "users": (users, users)}

    def warm_up(self) -> None:
        self.recommend([Request(items=self.assets.items.names[:1], explain=True)])
        for k, count in itertools.product(ranking.list_lengths(len(self.assets.items)), (1, 2)):
            self.recommend([Request(k, candidates=())] * count)

    def recommend(self, requests: Sequence[Request]) -> list[Answer]:
        return recommend_in_groups(self._recommend_group, requests, len(self.assets.items))

    def _recommend_group(self, requests: Sequence[Request]) -> list[Answer]:
        assets, items, population = self.assets, len(self.assets.items), self.assets.population
        queries = queries_of(requests, assets.items, assets.titles)
        users = np.array([query.user(population.users) for query in queries])
        feedback = zip(*map(self._collect_feedback, queries, users.tolist()), strict=True)
        liked, disliked = map(Ragged.from_lists, feedback)
        stored = select_user_rows(population.feedback.histories, users)
        filters = filters_of(queries, stored, liked, disliked)
        liked, disliked = liked.tail(MOST_READ), disliked.tail(MOST_READ)
        met = Ragged.join(liked, disliked).padded(2 * MOST_READ) + 1
        k = ranking.list_length(max(request.k for request in requests), items)
        scores, best = in_chunks(
            functools.partial(_rank, k, self.policy),
            (met, liked.lengths, filters.restricted),
            ranking.chunk_size(items, scores_at_once(), most=32),
            functools.partial(filters.allowed, items=items),
        )
        require_finite(scores[:, 0])
        explain = functools.partial(reasons, assets, self.config.hops)
        return [
            query.answer(scores[row], best[row], functools.partial(explain, liked.row(row)))
            for row, query in enumerate(queries)
        ]

    def _collect_feedback(self, query: Query, user: int) -> tuple[list[int], list[int]]:
        """The likes and the dislikes: the latest of `user`, then all of the request's.

        An item's latest verdict counts.
        """
        met = []
        if user >= 0:
            stored = self.assets.population.feedback
            # Each of the request's items may replace one stored verdict.
            count = MOST_READ + len(query.request.items) + len(query.request.disliked)
            met += [(item, True) for item in stored.likes.row(user)[-count:].tolist()]
            met += [(item, False) for item in stored.dislikes.row(user)[-count:].tolist()]
        met += [(item, True) for item in query.numbers("items")]
        met += [(item, False) for item in query.numbers("disliked")]
        latest = {item: place for place, (item, _) in enumerate(met)}
        met = [met[place] for place in sorted(latest.values())]
        return [item for item, liked in met if liked], [item for item, liked in met if not liked]


@jax.jit
def _play(policy: Policy, simulator: Simulator, session: Session) -> tuple[Episodes, Array]:
    episodes, memory = policy.play(simulator, session)
    return episodes, policy.scores(memory)


@functools.partial(jax.jit, static_argnums=0)
def _rank(
    k: int,
    policy: Policy,
    met: Int[Array, "batch length"],
    likes: Int[Array, " batch"],
    restricted: Bool[Array, " batch"],
    allowed: Bool[Array, "batch items"],
) -> tuple[Float[Array, "batch k"], Int[Array, "batch k"]]:
    """`met` has the likes, then the dislikes, numbered from 1. The candidate set ranks first."""

    def observe(step: Array, memory: Memory) -> Memory:
        return policy.observe(memory, met[:, step] - 1, step < likes)

    memory = jax.lax.fori_loop(0, (met > 0).sum(axis=1).max(), observe, policy.start(*met.shape))
    scores, world = ranking.bar(policy.scores(memory), allowed), policy.world
    options = jnp.zeros_like(allowed).at[:, world.popular].set(True)
    rows, near = jnp.arange(len(met))[:, None], policy.candidates(memory)
    options = options.at[rows, near].max(near >= 0) | restricted[:, None]
    finite = jnp.isfinite(scores)
    high = scores.max(axis=1, keepdims=True, where=finite, initial=0)
    low = scores.min(axis=1, keepdims=True, where=finite, initial=0)
    scores = jnp.where(options, scores, scores - (high - low + 1))
    opens = (
        (met[:, :1] == 0) & ~restricted[:, None] & (jnp.arange(scores.shape[1]) == world.opening)
    )
    return top_k(jnp.where(opens & finite, high * 1.001 + 1e-6, scores), k)
