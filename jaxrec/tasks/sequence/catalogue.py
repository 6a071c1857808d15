"""The catalogue as arrays on the device, and how well each item fits the wanted attributes."""

import functools
from typing import NamedTuple

import flax.struct
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jaxrec.nn import deduplicate_messages, relational_graph
from jaxrec.tasks.sequence.examples import Assets
from jaxrec.training import mesh


class ItemGraph(flax.struct.PyTreeNode):
    """The data's graph, or else that of the attributes, as `RGCN` takes it.

    Its first nodes are the items. Each edge is there both ways, under two relations.
    """

    edges: jraph.GraphsTuple
    items: int = flax.struct.field(pytree_node=False)
    nodes: int = flax.struct.field(pytree_node=False)
    relations: int = flax.struct.field(pytree_node=False)

    @classmethod
    def create(cls, triples: Int[np.ndarray, "triples 3"], items: int) -> "ItemGraph":
        used, relations = np.unique(triples[:, 1], return_inverse=True)
        nodes, ends = np.unique(np.append(range(items), triples[:, ::2]), return_inverse=True)
        heads, tails = ends[items:].reshape(-1, 2).T
        both = np.append(heads, tails), np.append(tails, heads)
        edges = relational_graph(*both, np.append(relations, relations + len(used)), len(nodes))
        return cls(deduplicate_messages(edges), items, len(nodes), max(2 * len(used), 1))


class Catalogue(NamedTuple):
    """Item `owners[p]` has attribute `attributes[p]`, numbered from 1; `owners` is sorted."""

    events: Int[Array, " items"]
    sizes: Int[Array, " items"]
    owners: Int[Array, " pairs"]
    attributes: Int[Array, " pairs"]
    attribute_sizes: Int[Array, " attributes"]
    followers: Int[Array, "items followers"]
    strengths: Float[Array, "items followers"]
    graph: ItemGraph | None = None

    @classmethod
    def create(cls, assets: Assets) -> "Catalogue":
        """Counts training events alone."""
        owners, pairs = assets.item_attributes.cells()
        attributes = assets.item_attributes.values[pairs] + 1
        arrays = (
            assets.training_counts(),
            assets.item_attributes.lengths,
            owners,
            attributes,
            np.bincount(attributes, minlength=len(assets.attributes) + 1),
            assets.transitions.followers,
        )
        whole_numbers = [array.astype(np.int32, copy=False) for array in arrays]
        triples = assets.triples
        graph = None if triples is None else ItemGraph.create(triples, len(assets.items))
        return cls._make(mesh.replicate([*whole_numbers, assets.transitions.strengths, graph]))


def count_matches(
    catalogue: Catalogue, wanted: Int[Array, "queries wanted"]
) -> UInt8[Array, "queries items"]:
    """How many of each query's distinct attributes each item has.

    It marks the owners of the attributes in use, so no table of all attributes by all items
    is ever made.
    """
    attributes = len(catalogue.attribute_sizes)
    if wanted.size < attributes:
        lines = wanted.size
        line = jnp.full(attributes, lines).at[wanted.ravel()].set(jnp.arange(lines))
    else:
        lines, line = attributes, jnp.arange(attributes)
    owned = jnp.zeros((lines, len(catalogue.sizes)), jnp.uint8)
    owned = owned.at[line[catalogue.attributes], catalogue.owners].set(1, mode="drop")
    return functools.reduce(jnp.add, [owned[line[column]] for column in wanted.T])


def most_matches_first(
    scores: Float[Array, "queries items"],
    catalogue: Catalogue,
    wanted: Int[Array, "queries wanted"],
) -> Float[Array, "queries items"]:
    """The baselines' filter: each missing attribute costs more than the scores' whole range."""
    if not wanted.size:
        return scores
    missing = (wanted > 0).sum(axis=1, keepdims=True) - count_matches(catalogue, wanted)
    return scores - missing * (jnp.ptp(scores, axis=1, keepdims=True) + 1)
