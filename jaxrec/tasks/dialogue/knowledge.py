"""The knowledge graph as dialogues use it. Its nodes are the items, then the entities."""

import collections
import dataclasses
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrec.data.ids import Ids
from jaxrec.data.ragged import Ragged
from jaxrec.data.walks import largest, over_items
from jaxrec.tasks.dialogue import names as spelling

if TYPE_CHECKING:
    from jaxrec.data.dataset import Graph

NEAREST = 48
_ITEMS_OF_A_KNOWN_WORD = 3
_CELLS_AT_ONCE = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Knowledge:
    """The graph with each item in place of its entity.

    Attributes:
        entities: Those of the graph, in the order of their nodes.
        entity_node: An entity's own node, or its item's.
        neighbours: Each node's, by edges both ways.
        relations: The relation of each of `neighbours.values`.
    """

    entities: Ids
    entity_node: Int[np.ndarray, " entities"]
    neighbours: Ragged
    relations: Int[np.ndarray, " edges"]

    @property
    def items(self) -> int:
        return len(self.neighbours) - len(self.entities)

    @classmethod
    def create(cls, graph: "Graph", least_edges: int) -> "Knowledge":
        items, entities = len(graph.item_entity), len(graph.entities)
        triples = graph.triples[graph.triples[:, 0] != graph.triples[:, 2]]
        common = 2 * np.bincount(triples[:, 1])[triples[:, 1]] >= least_edges
        edges, entity_node = over_items(graph, triples[common])
        edges = np.concatenate([edges, edges[:, ::-1]])
        receiver, relation, sender = np.unique(edges, axis=0).astype(np.int32).T
        degree = np.bincount(receiver, minlength=items + entities)
        relation = np.unique(relation, return_inverse=True)[1].astype(np.int32)
        return cls(graph.entities, entity_node, Ragged.from_lengths(sender, degree), relation)

    def items_linked(self) -> Int[np.ndarray, " nodes"]:
        """How many edges each node has to items."""
        node, cell = self.neighbours.cells()
        to_item = self.neighbours.values[cell] < self.items
        return np.bincount(node[to_item], minlength=len(self.neighbours))

    def label(self, node: int) -> str:
        return spelling.label(self.entities.names[node - self.items]).partition(" (")[0]

    def bridge(self, node: int, item: int, known: Bool[np.ndarray, " nodes"]) -> int | None:
        """`node` if it is next to `item`; or else their rarest neighbour, `known` if any is."""
        around = self.neighbours.row(item)
        if node in around:
            return node
        shared = np.intersect1d(self.neighbours.row(node), around)
        shared = shared[shared >= self.items]
        shared = shared[known[shared]] if known[shared].any() else shared
        return int(shared[self.neighbours.take(shared).lengths.argmin()]) if len(shared) else None

    def spoken_names(self) -> dict[str, tuple[int, bool]]:
        """For the linker: the entities next to items, and genres. Namesakes yield to the larger."""
        linked = self.items_linked().tolist()
        options = collections.defaultdict(list)
        for node, entity in enumerate(self.entities.names, self.items):
            if self.entity_node[node - self.items] != node:
                continue
            genres = spelling.genre_names(entity)
            for name in [*genres, *([spelling.entity_name(entity)] if linked[node] else [])]:
                if len(name) < 3 or spelling.EVERYDAY.issuperset(name.split()):
                    continue
                # One word may be an everyday one, surely so if the graph has to say which it means.
                common = linked[node] >= _ITEMS_OF_A_KNOWN_WORD and "(" not in entity
                known = bool(genres) or common
                options[name].append((known, linked[node], node, not (known or " " in name)))
                for other in spelling.other_forms(name) if known else ():
                    options[other].append((False, linked[node], node, False))
        return {name: max(found)[2:] for name, found in options.items()}


@dataclasses.dataclass(frozen=True, eq=False)
class Subgraph:
    """What the R-GCN needs: the edges into the items, and into the entities that training mentions.

    Its nodes are those, in that order, then the others that send them two edges or more. One
    that sent a single edge would only be a second root weight of its neighbour.

    Attributes:
        row: Each node's place among the `outputs`, or -1.
    """

    senders: Int[np.ndarray, " edges"]
    receivers: Int[np.ndarray, " edges"]
    relations: Int[np.ndarray, " edges"]
    row: Int[np.ndarray, " nodes"]
    outputs: int
    nodes: int

    @classmethod
    def create(cls, knowledge: Knowledge, mentioned: Collection[int]) -> "Subgraph":
        neighbours = knowledge.neighbours
        outputs = np.union1d(np.arange(knowledge.items), np.array(mentioned, np.int64))
        receivers, cells = neighbours.take(outputs).cells()
        senders = neighbours.values[cells]
        others = np.setdiff1d(np.flatnonzero(np.bincount(senders) > 1), outputs)
        row = np.full(len(neighbours), -1, np.int32)
        row[np.concatenate([outputs, others])] = np.arange(len(outputs) + len(others))
        kept = row[senders] >= 0
        edges = (
            row[senders[kept]],
            receivers[kept].astype(np.int32),
            knowledge.relations[cells[kept]],
        )
        row[others] = -1
        return cls(*edges, row, len(outputs), len(outputs) + len(others))


@dataclasses.dataclass(frozen=True, eq=False)
class Paths:
    """For each node, the items that a walk of one or two edges from it most likely ends on."""

    items: Ragged
    chances: Float[np.ndarray, " cells"]

    @classmethod
    def create(cls, knowledge: Knowledge, counts: Int[np.ndarray, " items"]) -> "Paths":
        """Of items that are equally likely, those with the higher `counts` are kept."""
        from scipy import sparse  # Answering a request needs none.

        neighbours, items = knowledge.neighbours, knowledge.items
        node, cell = neighbours.cells()
        shape = len(neighbours), len(neighbours)
        edges = sparse.csr_array((np.ones(len(node)), (node, neighbours.values[cell])), shape)
        to_items = edges[:, :items].sign()
        linked = np.maximum(to_items.sum(axis=1), 1)
        # Cutting each entity's items first keeps a hub from making the product quadratic.
        direct = largest(sparse.csr_array(to_items / linked[:, None]), 8 * NEAREST, counts)
        around = edges[:items].sign() @ sparse.diags_array((linked > 1).astype(float))
        parts, step = [], max(_CELLS_AT_ONCE // items, 1)
        for first in range(0, items, step):
            near = around[first : first + step]
            chances = near @ direct / np.maximum(near.sum(axis=1), 1)[:, None]
            own = chances.multiply(sparse.eye_array(*chances.shape, k=first))
            parts.append(largest(sparse.csr_array(chances - own), NEAREST, counts))
        table = sparse.vstack([*parts, largest(direct[items:], NEAREST, counts)], format="csr")
        lists = Ragged.from_lengths(table.indices.astype(np.int32), np.diff(table.indptr))
        return cls(lists, table.data.astype(np.float32))
