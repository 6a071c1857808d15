"""Any scorer of dialogues over the whole catalogue, in chunks of a few shapes."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxrec.data.ids import pair_keys
from jaxrec.data.ragged import Ragged
from jaxrec.evaluation import ranking
from jaxrec.evaluation.chunks import Filters, fetched, require_finite
from jaxrec.tasks.dialogue.examples import Assets
from jaxrec.tasks.dialogue.transcripts import Transcripts
from jaxrec.training import mesh
from jaxrec.training.devices import scores_at_once


class Ranker:
    """A model or a baseline gives `scores`."""

    def __init__(self, assets: Assets) -> None:
        self.assets = assets
        self.chunk = mesh.evenly(ranking.chunk_size(assets.items, scores_at_once()))

    def scores(
        self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]
    ) -> Float[Any, "cases items"]:
        """For each of at most `self.chunk` turns, from the turns before it."""
        raise NotImplementedError

    def mentioned(self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]) -> Ragged:
        """The items named before each turn, with their twins."""
        return self._expand_twins(
            transcripts, turns, transcripts.mentions.values < self.assets.items
        )

    def find_barred_items(
        self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]
    ) -> Ragged:
        """`mentioned` with each item once, so that mentions of many twins do not multiply."""
        nodes = transcripts.mentions.values
        turn, index = transcripts.mentions.cells()
        turn, index = (
            turn[nodes[index] < self.assets.items],
            index[nodes[index] < self.assets.items],
        )
        keys = pair_keys(transcripts.dialogue[turn], self.assets.reader.twins.starts[nodes[index]])
        is_first = np.zeros(len(nodes), bool)
        is_first[index[np.unique(keys, return_index=True)[1]]] = True
        return self._expand_twins(transcripts, turns, is_first)

    def _expand_twins(
        self,
        transcripts: Transcripts,
        turns: Int[np.ndarray, " cases"],
        keep: Bool[np.ndarray, " mentions"],
    ) -> Ragged:
        items = transcripts.mentions.where(keep)
        return transcripts.before(items.expand(self.assets.reader.twins.take(items.values)), turns)

    def places(
        self,
        transcripts: Transcripts,
        turns: Int[np.ndarray, " cases"],
        targets: Int[np.ndarray, " cases"],
    ) -> Int[np.ndarray, "2 2 cases"]:
        """How many items outscore each target and how many tie: among all, and among new ones."""
        filters = Filters([self.find_barred_items(transcripts, turns)])

        def place(chunk: tuple[slice, np.ndarray, Any]) -> Array:
            part, rows, scores = chunk
            return _places(
                scores, filters.allowed(part, self.assets.items)[rows], targets[part][rows]
            )

        found = np.concatenate(list(fetched(place, self._chunks(transcripts, turns))), axis=2)
        found = found[:, :, : len(turns)]
        require_finite(found[0, 2])
        return found[:, :2].astype(np.int64)

    def target_scores(
        self,
        transcripts: Transcripts,
        turns: Int[np.ndarray, " cases"],
        targets: Int[np.ndarray, " cases"],
    ) -> Float[np.ndarray, " cases"]:
        chunks = self._chunks(transcripts, turns)
        found = [mesh.to_host(scores)[rows, targets[part][rows]] for part, rows, scores in chunks]
        return np.concatenate(found)[: len(turns)]

    def _chunks(
        self, transcripts: Transcripts, turns: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, Any]]:
        for part, rows in filled_chunks(len(turns), self.chunk):
            yield part, rows, self.scores(*transcripts.excerpt(turns[part][rows]))


def filled_chunks(cases: int, size: int) -> Iterator[tuple[slice, Int[np.ndarray, " size"]]]:
    """Each chunk, and its rows filled up with the last, so that all have one shape."""
    for start in range(0, cases, size):
        stop = min(start + size, cases)
        yield slice(start, stop), np.minimum(np.arange(size), stop - start - 1)


@jax.jit
def _places(scores: Array, allowed: Array, targets: Array) -> Float[Array, "2 3 cases"]:
    masks = allowed | True, allowed
    return jnp.array([ranking.place(ranking.bar(scores, mask), targets) for mask in masks])
