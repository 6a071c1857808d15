"""A relational graph convolution on Jraph's graphs."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxrec.nn.bounds import check_bounds, fill_invalid
from jaxrec.nn.transformer import small_normal

_MESSAGES_AT_ONCE, _EDGES_AT_ONCE = 1024, 12288


def relational_graph(
    senders: Int[ArrayLike, " edges"],
    receivers: Int[ArrayLike, " edges"],
    relations: Int[ArrayLike, " edges"],
    nodes: int,
) -> jraph.GraphsTuple:
    """A graph for `RGCN`, made once on the host. Put any input features in its `nodes`.

    An edge has its "relation", and its "share" of the receiver's mean over that relation. Neither
    refers to another node or edge, so Jraph can batch, pad and unbatch such graphs.
    """
    check_bounds("senders", senders, nodes)
    check_bounds("receivers", receivers, nodes)
    check_bounds("relations", relations, 2**31)
    heard = np.stack([receivers, relations])
    _, group, sizes = np.unique(heard, axis=1, return_inverse=True, return_counts=True)
    return jraph.GraphsTuple(
        nodes=None,
        edges={"relation": jnp.asarray(relations), "share": jnp.asarray(1 / sizes[group], float)},
        senders=jnp.asarray(senders),
        receivers=jnp.asarray(receivers),
        globals=None,
        n_node=jnp.array([nodes]),
        n_edge=jnp.array([len(group)]),
    )


def deduplicate_messages(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Lets `RGCN` compute one message per sender and relation, not one per edge. Runs on the host.

    For one fixed graph from `relational_graph`. The messages are listed in `globals`, whose shape
    then depends on the edges, so `jraph.batch` cannot join the result to other graphs.
    """
    edges: Any = graph.edges
    pairs = np.stack([np.asarray(graph.senders), edges["relation"]])
    sent, message = np.unique(pairs, axis=1, return_inverse=True)
    return graph._replace(
        edges=edges | {"message": jnp.asarray(message)},
        globals={"sender": jnp.asarray(sent[:1]), "relation": jnp.asarray(sent[1:])},
    )


class RGCN(nn.Module):
    """One layer of Schlichtkrull et al. (2018), with no activation:

    h_i = x_i W_0 + b + Σ_r mean over senders j of x_j W_r, where W_r = Σ_b a_rb V_b.

    Without features in `graph.nodes`, x is one-hot, so V and W_0 hold a row for each node. No W_r
    is ever formed: a message mixes its sender's bases.

    With features, the output has a row for each node of a batch. Without, every graph of a batch
    numbers its nodes from 0 and gets its own block of `outputs` rows, padding graphs included.

    Attributes:
        nodes: How many a graph has. Only a layer without features needs to be told.
        outputs: Compute only this many of the first nodes, if no edge enters the others.
    """

    width: int
    relations: int
    bases: int = 8
    nodes: int | None = None
    outputs: int | None = None
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> Float[Array, "outputs width"]:
        features: Any = graph.nodes
        edges: Any = graph.edges
        node_count = self.nodes if features is None else len(features)
        if node_count is None:
            raise ValueError("an RGCN without input features needs its number of nodes")
        outputs = self.outputs or node_count
        check_bounds("outputs", outputs, node_count + 1)
        inputs = node_count if features is None else features.shape[1]
        start = small_normal if features is None else nn.initializers.lecun_normal(0, -1)
        bases = self.param("bases", start, (inputs, self.bases, self.width))
        root = self.param("root", start, (outputs if features is None else inputs, self.width))
        mixing = self.param(
            "mixing", nn.initializers.normal(self.bases**-0.5), (self.relations, self.bases)
        )
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        senders, relations, message = _list_messages(graph)
        receivers: Any = graph.receivers
        is_one_hot_batch = features is None and len(graph.n_node) > 1
        if is_one_hot_batch:
            graph_index = jnp.repeat(
                jnp.arange(len(graph.n_node)), graph.n_edge, total_repeat_length=len(senders)
            )
            offsets = (jnp.cumsum(graph.n_node) - graph.n_node)[graph_index]
            senders, receivers = senders - offsets, receivers - offsets
        valid = (
            check_bounds("senders", senders, node_count)
            & check_bounds("receivers", receivers, node_count)
            & check_bounds("relations", relations, self.relations)
        )
        if is_one_hot_batch:
            receivers = jnp.where(receivers < outputs, graph_index * outputs + receivers, -1)
            root = jnp.tile(root, (len(graph.n_node), 1))
        if features is not None:
            x = features.astype(self.dtype)
            bases = jnp.einsum("ni,ibw->nbw", x, bases.astype(self.dtype))
            root = x[:outputs] @ root.astype(self.dtype)
        messages = _mix(bases.astype(jnp.float32), mixing[relations], jnp.asarray(senders))
        totals = (root + fill_invalid(bias, valid)[None]).astype(jnp.float32)
        return _receive(totals, messages, message, edges["share"], receivers).astype(self.dtype)


def _list_messages(graph: Any) -> tuple[Any, Any, Any]:
    """The sender and the relation of each message, and the message of each edge."""
    # Batching and padding do not offset the indices that `deduplicate_messages` stores.
    if "message" in graph.edges and len(graph.n_node) == 1:
        return graph.globals["sender"][0], graph.globals["relation"][0], graph.edges["message"]
    return graph.senders, graph.edges["relation"], jnp.arange(len(graph.senders))


def _in_chunks(size: int, *arrays: Any) -> list[Array]:
    """Of `size` rows on a CPU, where fresh memory is slow; whole elsewhere. Padding is 0."""
    rows = len(arrays[0])
    size = max(min(rows, size) if jax.default_backend() == "cpu" else rows, 1)
    padded = (jnp.pad(x, [(0, -rows % size)] + [(0, 0)] * (x.ndim - 1)) for x in arrays)
    return [x.reshape(len(x) // size, size, *x.shape[1:]) for x in padded]


def _receive(totals: Array, messages: Array, message: Any, share: Any, receivers: Any) -> Array:
    def add(totals: Array, chunk: list[Array]) -> tuple[Array, None]:
        message, share, receivers = chunk
        heard = jraph.segment_sum(messages[message] * share[:, None], receivers, len(totals))
        return totals + heard, None

    chunks = _in_chunks(_EDGES_AT_ONCE, message, share, receivers)
    return jax.lax.scan(add, totals, chunks)[0] if len(messages) else totals


@jax.custom_vjp
def _mix(bases: Array, weights: Array, senders: Array) -> Array:
    """Σ_b weights[m, b] bases[senders[m], b]. Neither pass holds messages × bases × width."""
    terms = (bases[senders, b] * weights[:, b, None] for b in range(bases.shape[1]))
    return functools.reduce(jnp.add, terms)


def _mix_backward(saved: tuple[Array, ...], slope: Array) -> tuple[Array, Array, None]:
    bases, weights, senders = saved

    def add(to_bases: Array, chunk: list[Array]) -> tuple[Array, Array]:
        weights, senders, slope = chunk
        # Fused with the sum, the slope would first be written out for each basis.
        to_weights = jax.lax.optimization_barrier(bases[senders] * slope[:, None]).sum(axis=2)
        return to_bases.at[senders].add(weights[..., None] * slope[:, None]), to_weights

    chunks = _in_chunks(_MESSAGES_AT_ONCE, weights, senders, slope)
    to_bases, to_weights = jax.lax.scan(add, jnp.zeros_like(bases), chunks)
    return to_bases, to_weights.reshape(-1, bases.shape[1])[: len(senders)], None


_mix.defvjp(lambda *inputs: (_mix(*inputs), inputs), _mix_backward)
