"""The assets that the recommender reads, on the device, and the graph's paths among them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrec.nn import deduplicate_messages, relational_graph
from jaxrec.tasks.dialogue.examples import Assets
from jaxrec.tasks.dialogue.knowledge import NEAREST
from jaxrec.training import mesh


class World(NamedTuple):
    """See `Subgraph`, `Paths` and `Features`."""

    graph: jraph.GraphsTuple
    row: Int[Array, " nodes"]
    path_starts: Int[Array, " nodes"]
    path_lengths: Int[Array, " nodes"]
    path_items: Int[Array, " cells"]
    path_chances: Float[Array, " cells"]
    rarity: Float[Array, " heard"]
    word_vectors: Float[Array, "heard features"]
    title_vectors: Float[Array, "items features"]
    popularity: Float[Array, " items"]

    @classmethod
    def create(cls, assets: Assets) -> "World":
        sub, paths, features = assets.subgraph, assets.paths, assets.features
        graph = relational_graph(sub.senders, sub.receivers, sub.relations, sub.nodes)
        world = (
            deduplicate_messages(graph),
            sub.row,
            paths.items.starts,
            paths.items.lengths,
            np.pad(paths.items.values, (0, 1)),  # So that there is something to index.
            np.pad(paths.chances, (0, 1)),
            features.rarity,
            features.word_vectors,
            features.title_vectors,
            np.log(features.counts + 0.5),
        )
        return cls._make(mesh.replicate(world))


def path_scores(
    world: World,
    nodes: Int[Array, "cases mentions"],
    attention: Float[Array, "cases mentions"],
) -> Float[Array, "cases items"]:
    """From the chance that a short walk from a mention, drawn by `attention`, ends on the item."""
    rank = jnp.arange(NEAREST)[None, None]
    cells = world.path_starts[nodes][..., None] + rank
    chances = jnp.where(rank < world.path_lengths[nodes][..., None], world.path_chances[cells], 0)
    chances *= attention[..., None]
    total = jnp.zeros((len(nodes), len(world.popularity)))
    case = jnp.arange(len(nodes))[:, None, None]
    return path_feature(total.at[case, world.path_items[cells]].add(chances))


def path_feature(chances: Float[Any, " *shape"]) -> Float[Any, " *shape"]:
    """With NumPy for its arrays, as JAX would compile for each of their lengths."""
    return chances.__array_namespace__().log1p(100 * chances)
