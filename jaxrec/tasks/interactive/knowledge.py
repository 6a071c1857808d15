"""The graph as the agent uses it: its edges, each item's neighbourhood, and paths between items."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.data.walks import largest, over_items

if TYPE_CHECKING:
    from jaxrec.data.dataset import Graph

_CELLS_AT_ONCE = 2**22


@dataclasses.dataclass(frozen=True, eq=False)
class Knowledge:
    """Its nodes are the items, then the `entities` that have two neighbours or more.

    An entity with one lies on no path, and tells nothing that another item could share. Those
    next to an item come first.
    """

    items: int
    entities: list[str]
    relations: list[str]
    triples: Int[np.ndarray, "triples 3"]

    @classmethod
    def create(cls, graph: "Graph", allowed: Bool[np.ndarray, " triples"]) -> "Knowledge":
        items = len(graph.item_entity)
        triples = np.unique(over_items(graph, graph.triples[allowed])[0], axis=0)
        ends = np.unique(np.sort(triples[:, ::2], axis=1), axis=0)
        kept = np.bincount(ends.ravel(), minlength=items) > 1
        kept[:items] = True
        triples = triples[kept[triples[:, ::2]].all(axis=1)]
        beside_items = np.isin(np.arange(len(kept)), ends[ends[:, 0] < items])
        order = np.flatnonzero(kept)[items:]
        order = order[np.argsort(~beside_items[order], kind="stable")]
        node = np.arange(len(kept))
        node[order] = items + np.arange(len(order))
        triples[:, ::2] = node[triples[:, ::2]]
        used, triples[:, 1] = np.unique(triples[:, 1], return_inverse=True)
        entities = [graph.entities.names[one] for one in (order - items).tolist()]
        relations = [graph.relations.names[one] for one in used.tolist()]
        return cls(items, entities, relations, triples.astype(np.int32))

    @property
    def nodes(self) -> int:
        return self.items + len(self.entities)

    @functools.cached_property
    def _edges(self) -> tuple[Ragged, Int[np.ndarray, " edges"]]:
        both = np.concatenate([self.triples, self.triples[:, ::-1]]).astype(np.int64)
        _, triple = np.unique(both[:, 0] * self.nodes + both[:, 2], return_index=True)
        degrees = np.bincount(both[triple, 0], minlength=self.nodes)
        return Ragged.from_lengths(both[triple, 2].astype(np.int32), degrees), triple

    @property
    def neighbours(self) -> Ragged:
        """Each node's, in order, by edges both ways."""
        return self._edges[0]

    def in_use(self, layers: int) -> tuple[tuple[int, int], ...]:
        """For a `GCN` whose outputs are the items."""
        neighbours, nodes, found = self.neighbours, self.items, []
        for _ in range(layers):
            found.append((nodes, edges := int(neighbours.ends[nodes - 1])))
            nodes = int(neighbours.values[:edges].max(initial=nodes - 1)) + 1
        return tuple(reversed(found))

    def relation(self, node: int, other: int) -> tuple[str, bool]:
        """Of an edge between two neighbours, and whether `node` is its head."""
        neighbours, triples = self._edges
        triple = triples[neighbours.starts[node] + neighbours.row(node).searchsorted(other)]
        return self.relations[self.triples[triple % len(self.triples), 1]], triple < len(
            self.triples
        )

    def path(self, start: int, end: int, hops: int) -> list[int]:
        """The nodes of a shortest path, by the rarest nodes; none if it is over `hops` long."""
        neighbours, rings = self.neighbours, [np.array([start])]
        while not np.isin(neighbours.row(end), rings[-1]).any():
            if len(rings) == hops:
                return []
            rings.append(np.unique(neighbours.take(rings[-1]).packed().values))
        path = [end]
        for ring in reversed(rings):
            options = np.intersect1d(neighbours.row(path[0]), ring, assume_unique=True)
            path.insert(0, int(options[neighbours.take(options).lengths.argmin()]))
        return path


@dataclasses.dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """For each item, the nearest others, then -1.

    Attributes:
        strengths: The chance that a random walk from the item is at each, summed over its hops.
    """

    nearby: Int[np.ndarray, "items nearest"]
    strengths: Float[np.ndarray, "items nearest"]

    @classmethod
    def create(
        cls, knowledge: Knowledge, hops: int, most: int, likes: Int[np.ndarray, " items"]
    ) -> "Neighbourhoods":
        """All items within `hops`, if no node has over `most` others that near.

        Else every node keeps its strongest after each hop, so that a hub costs no more than its
        edges. Of equally strong items, those with more `likes` are kept.
        """
        from scipy import sparse  # Answering a request needs none.

        neighbours, items, nodes = knowledge.neighbours, knowledge.items, knowledge.nodes
        node, _ = neighbours.cells()
        chances = 1 / neighbours.lengths[node].astype(np.float32)
        walk = sparse.csr_array((chances, (node, neighbours.values)), (nodes, nodes))
        at_start = sparse.eye_array(nodes, items, dtype=np.float32, format="csr")
        reached = 0 * at_start
        for hop in range(hops):
            rows, ahead, parts = nodes if hop < hops - 1 else items, at_start + reached, []
            cost = np.cumsum(walk[:rows].sign() @ np.diff(ahead.indptr)) // _CELLS_AT_ONCE
            bounds = [0, *(np.flatnonzero(np.diff(cost)) + 1), rows]
            for part in map(slice, bounds, bounds[1:]):
                found = walk[part] @ ahead
                parts.append(largest(found - found.multiply(at_start[part]), most, likes))
            reached = sparse.vstack(parts, format="csr")
        lengths = np.diff(reached.indptr)
        row = np.repeat(np.arange(items), lengths)
        order = np.lexsort((-likes[reached.indices], -reached.data, row))
        cells = Ragged.from_lengths(order, lengths).padded(lengths.max(initial=1))
        nearby = np.pad(reached.indices, (0, 1), constant_values=-1)
        strengths = np.pad(reached.data, (0, 1))
        return cls(nearby[cells].astype(np.int32), strengths[cells].astype(np.float32))
