"""Answers requests in the user's own ids: a ranking, its reasons, and a reply."""

import collections
import copy
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrec.data.dialogues import Turn
from jaxrec.errors import InputError
from jaxrec.evaluation.chunks import Filters, require_finite
from jaxrec.evaluation.ranking import bar, list_length, list_lengths
from jaxrec.nn import top_k
from jaxrec.requests import COMMON_FIELDS, Answer, Names, Request
from jaxrec.tasks.answering import Explain, Query, filters_of, queries_of
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.contexts import Contexts, contexts_of
from jaxrec.tasks.dialogue.ctacrs import CTACRS, Prediction, Tables
from jaxrec.tasks.dialogue.encoder import Encoder
from jaxrec.tasks.dialogue.examples import Assets
from jaxrec.tasks.dialogue.passages import Passages
from jaxrec.tasks.dialogue.ranker import Ranker, filled_chunks
from jaxrec.tasks.dialogue.reasons import reasons
from jaxrec.tasks.dialogue.speaker import Reply, Speaker
from jaxrec.tasks.dialogue.transcripts import Transcripts
from jaxrec.tasks.dialogue.world import World
from jaxrec.training import mesh
from jaxrec.training.stage import Weights

_RESPONSES_AT_ONCE = 16


class Response(NamedTuple):
    """What `Query.answer` takes, and the reply."""

    scores: Float[np.ndarray, " most"]
    items: Int[np.ndarray, " most"]
    explain: Explain
    reply: Reply | None


class Wish(NamedTuple):
    """What a request wants of its response."""

    k: int
    reply: bool


@functools.partial(jax.jit, static_argnums=0)
def _tables(model: CTACRS, params: Weights, world: World) -> Tables:
    return cast(Tables, model.apply({"params": params}, world, method="tables"))


@functools.partial(jax.jit, static_argnums=0)
def _predict(
    model: CTACRS, params: Weights, world: World, tables: Tables, contexts: Contexts, mixture: float
) -> tuple[Array, Prediction]:
    prediction: Any = model.apply({"params": params}, world, tables, contexts, method="predict")
    return prediction.ranking(mixture), prediction._replace(entities=None, context=None)


@functools.partial(jax.jit, static_argnums=2)
def _best(scores: Array, allowed: Array, k: int) -> tuple[Array, Array]:
    return top_k(bar(scores, allowed), k)


class Recommender(Ranker):
    """See `jaxrec.tasks.task.Recommender`. Without a `speaker` it has no reply."""

    task = "dialogue"
    request_fields = (*COMMON_FIELDS, "turns", "reply", "repeats")

    def __init__(
        self,
        config: CTACRSConfig,
        assets: Assets,
        params: Weights,
        encoder: Encoder,
        speaker: Speaker | None = None,
    ) -> None:
        super().__init__(assets)
        self.config, self.speaker, self._encoder = config, speaker, encoder
        model, world = CTACRS.create(config, assets), World.create(assets)
        params = dict(mesh.replicate(params))
        fitted = float(params.pop("mixture", 0.5))
        self.mixture = fitted if config.mixture is None else config.mixture
        self._tables = _tables(model, params, world)
        self._model, self._params, self._world = model, params, world

    def _predict(self, contexts: Contexts, mixture: float) -> tuple[Array, Prediction]:
        return _predict(self._model, self._params, self._world, self._tables, contexts, mixture)

    def mixed(self, mixture: float) -> "Recommender":
        other = copy.copy(self)
        other.mixture = mixture
        return other

    def check(self, request: Request) -> None:
        if request.reply and not self.speaker:
            raise InputError("this run was trained with --nogenerator, so it cannot reply")

    def names(self) -> Names:
        return {"items": (self.assets.reader.items.names, self.assets.reader.titles)}

    def warm_up(self) -> None:
        turns = [Turn("user", self.assets.reader.titles[0], (self.assets.reader.items.names[0],))]
        self.recommend([Request(turns=turns, explain=True)])
        for k in list_lengths(self.assets.items):
            self.recommend([Request(k, candidates=(), reply=False)])

    def mentions(self, turns: Sequence[Turn]) -> dict[str, Any]:
        """The weights are the attention's, which does not depend on the encoder's states."""
        reader, means = self.assets.reader, np.zeros((1, self.assets.shape.width), np.float32)
        read = reader.read([turns or [Turn("user", "")]]).continued()
        contexts = contexts_of(self.config, self.assets, *read, means)
        attention = np.asarray(self._predict(contexts, self.mixture)[1].attention)[0]
        weights: dict[int, float] = collections.defaultdict(float)
        for node, weight in zip(contexts.mentions[0].tolist(), attention.tolist(), strict=True):
            weights[node - 1] += weight
        return {
            "spans": [
                [dict(start=start, end=end, name=reader.name(node)) for start, end, node in spans]
                for spans in map(reader.spans, turns)
            ],
            "weights": [dict(name=reader.name(n), weight=w) for n, w in weights.items() if n >= 0],
        }

    def scores(
        self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]
    ) -> Float[Array, "cases items"]:
        contexts = self._encoder.contexts(self.config, self.assets, transcripts, turns)
        return self._predict(mesh.split(contexts), self.mixture)[0]

    def respond(
        self,
        transcripts: Transcripts,
        turns: Int[np.ndarray, " cases"],
        filters: Filters,
        wishes: Sequence[Wish],
    ) -> Iterator[Response]:
        size = mesh.evenly(_RESPONSES_AT_ONCE) if len(turns) > 2 else 1
        for part, rows in filled_chunks(len(turns), size):
            allowed = filters.allowed(part, self.assets.items)[rows]
            yield from self._respond(*transcripts.excerpt(turns[part][rows]), allowed, wishes[part])

    def _respond(
        self,
        transcripts: Transcripts,
        turns: np.ndarray,
        allowed: np.ndarray,
        wishes: Sequence[Wish],
    ) -> Iterator[Response]:
        config, assets, bart = self.config, self.assets, self._encoder.bart
        passages = Passages.create(config, assets, transcripts, turns)
        states = np.empty((len(passages.tokens.values), bart.shape.width), bart.dtype)
        means = passages.means(self._encoder.read(passages.tokens, states), config.turn_decay)
        contexts = contexts_of(config, assets, transcripts, turns, means)
        ranking, prediction = self._predict(mesh.split(contexts), self.mixture)
        most = list_length(max(wish.k for wish in wishes), self.assets.items)
        scores, items = mesh.to_host(_best(ranking, allowed, most))
        require_finite(scores[:, 0])
        replies = None
        if self.speaker and any(wish.reply for wish in wishes):
            replies = self.speaker.reply(passages, states, mesh.to_host(ranking), allowed)
        whole = mesh.to_host((contexts, prediction))

        def explain(row: int, chosen: list[int]) -> list[list[str]]:
            context, own = jax.tree.map(lambda x: x[row] if x.ndim else x, whole)
            text = assets.reader.write(passages.spans().row(row).tolist())
            return reasons(config, assets, self._tables, context, own, text, chosen)

        for row, wish in enumerate(wishes):
            reply = replies[row] if replies and wish.reply else None
            yield Response(scores[row], items[row], functools.partial(explain, row), reply)

    def recommend(self, requests: Sequence[Request]) -> list[Answer]:
        reader = self.assets.reader
        queries = queries_of(requests, reader.items, reader.titles)
        # With nothing said, the context is one empty message.
        transcripts = reader.read(one.turns or [Turn("user", "")] for one in requests)
        transcripts, turns = transcripts.continued()
        met = self.find_barred_items(transcripts, turns)
        filters = filters_of(queries, met.head(met.lengths * [not one.repeats for one in requests]))
        wishes = [Wish(one.k, one.reply is not False) for one in requests]
        return list(map(self._answer, queries, self.respond(transcripts, turns, filters, wishes)))

    def _answer(self, query: Query, found: Response) -> Answer:
        reader, turns = self.assets.reader, query.request.turns
        for field, ids in (("items", reader.items), ("entities", reader.knowledge.entities)):
            query.find(field, ids, [one for turn in turns for one in getattr(turn, field)])
        answer = query.answer(found.scores, found.items, found.explain)
        if not found.reply:
            return answer
        named = [reader.items.names[item] for item in found.reply.items]
        return dataclasses.replace(answer, reply=found.reply.text, named=named)
