"""A graph convolution on Jraph's graphs that knows no relations."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from jaxrec.nn.bounds import check_bounds, fill_invalid


def neighbour_mean(graph: jraph.GraphsTuple, outputs: int) -> Float[Array, "outputs width"]:
    """For each of the first `outputs` nodes, the mean of its senders; 0 if it has none."""
    nodes: Any = graph.nodes
    receivers: Any = graph.receivers
    totals = jraph.segment_sum(nodes[graph.senders], receivers, outputs)
    counts = jraph.segment_sum(jnp.ones(len(receivers), nodes.dtype), receivers, outputs)
    return totals / jnp.maximum(counts, 1)[:, None]


class GCN(nn.Module):
    """Layers of e ← ReLU(W · mean of the senders' e + B · e), from the vectors in `graph.nodes`.

    Attributes:
        in_use: To skip what no output needs: for each layer, how many of the first nodes it
            computes, and how many of the first edges hold all that enter those.
    """

    width: int
    layers: int = 2
    in_use: tuple[tuple[int, int], ...] = ()

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> Float[Array, "outputs width"]:
        whole: Any = graph
        vectors, start = whole.nodes, nn.initializers.he_normal()
        if self.in_use and len(self.in_use) != self.layers:
            raise ValueError(f"in_use must have {self.layers} pairs, one per layer: {self.in_use}")
        for layer in range(self.layers):
            nodes, edges = self.in_use[layer] if self.in_use else (len(vectors), None)
            senders, receivers = whole.senders[:edges], whole.receivers[:edges]
            check_bounds(f"the node count of in_use[{layer}]", nodes, len(vectors) + 1)
            valid = check_bounds("senders", senders, len(vectors))
            valid &= check_bounds("receivers", receivers, len(whole.nodes))
            part = graph._replace(nodes=vectors, senders=senders, receivers=receivers)
            both = jnp.concatenate([neighbour_mean(part, nodes), vectors[:nodes]], axis=1)
            kernel = self.param(f"kernel_{layer}", start, (both.shape[1], self.width))  # [W; B]
            widened = jnp.pad(kernel, [(0, 0), (0, -self.width % 32)])  # 64 is faster than 50.
            widened = fill_invalid(widened, valid)
            vectors = nn.relu((both @ widened)[:, : self.width])
        return vectors
