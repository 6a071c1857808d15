"""A model of one's own, from jaxrec's R-GCN and time-aware attention.

jaxrec train --model=experiments.own_model:GraphRecency --data=sample --out=runs/own --recency=2
"""

import dataclasses

import flax.linen as nn
from jaxtyping import Array, Bool, Float

import jaxrec
from jaxrec.nn import RGCN, time_aware_weights
from jaxrec.tasks.sequence.catalogue import ItemGraph
from jaxrec.tasks.sequence.config import NextItemConfig


@dataclasses.dataclass(frozen=True)
class Config(NextItemConfig):
    recency: float = 1.5  # How many times more an item weighs than the one before.


class GraphRecency(jaxrec.SequenceModel):
    config_type = Config

    @nn.compact
    def item_vectors(self, graph: ItemGraph) -> Float[Array, "items width"]:
        layer = RGCN(self.config.width, graph.relations, bases=2, nodes=graph.nodes)
        return layer(graph.edges)[: graph.items]

    def states(
        self,
        vectors: Float[Array, "rows length width"],
        visible: Bool[Array, "rows length length"],
        train: bool,
    ) -> Float[Array, "rows length width"]:
        return 8 * time_aware_weights(visible, self.config.recency) @ vectors
