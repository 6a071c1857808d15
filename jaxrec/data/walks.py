"""What it takes to walk a graph from item to item."""

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from jaxrec.data.ragged import Ragged

if TYPE_CHECKING:
    from scipy import sparse

    from jaxrec.data.dataset import Graph


def over_items(
    graph: "Graph", triples: Int[np.ndarray, "triples 3"]
) -> tuple[Int[np.ndarray, "edges 3"], Int[np.ndarray, " entities"]]:
    """Numbers the nodes as the items and then the entities, with each item in place of its entity.

    Returns:
        Those of `triples` that are no loops, between nodes, and each entity's node.
    """
    items, entities = len(graph.item_entity), len(graph.entities)
    linked = np.flatnonzero(graph.item_entity >= 0)
    plain = np.setdiff1d(np.arange(entities), graph.item_entity)
    # Several items may share an entity, and then each has its edges.
    entity = np.concatenate([graph.item_entity[linked], plain])
    nodes = np.concatenate([linked, items + plain])[np.argsort(entity, kind="stable")]
    nodes_of = Ragged.from_lengths(nodes, np.bincount(entity, minlength=entities))
    edges = triples[triples[:, 0] != triples[:, 2]].astype(np.int64)
    for end in (0, 2):
        edge, cell = nodes_of.take(edges[:, end]).cells()
        edges = edges[edge]
        edges[:, end] = nodes[cell]
    return edges, nodes[nodes_of.starts].astype(np.int32)


def largest(table: "sparse.csr_array", count: int, ties: np.ndarray) -> "sparse.csr_array":
    """`table` with only the `count` largest values of each row; of equals, the highest `ties`."""
    row = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
    order = np.lexsort((-ties[table.indices], -table.data.astype(np.float32), row))
    table.data[order[np.arange(len(row)) - table.indptr[row] >= count]] = 0
    table.eliminate_zeros()
    return table
