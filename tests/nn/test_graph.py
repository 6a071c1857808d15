import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from jaxrec.nn import (
    GCN,
    RGCN,
    SelfAttentionWeights,
    deduplicate_messages,
    relational_graph,
    time_aware_weights,
)

# Node 0 hears 1 and 2 by relation 0, and 2 by relation 1. Node 1 hears 0. Node 2 hears nobody.
GRAPH = relational_graph(np.array([1, 2, 2, 0]), np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), 3)
PARAMS = {
    "bases": jnp.array([[1.0, 10], [2, 20], [4, 40]])[..., None],
    "mixing": jnp.array([[1.0, 0], [2, -1]]),
    "root": jnp.array([[100.0], [200], [300]]),
    "bias": jnp.array([0.5]),
}
BY_HAND = [[100.5 + (2 + 4) / 2 + (8 - 40)], [200.5 + (2 - 10)], [300.5]]


def test_the_rgcn_takes_a_mean_for_each_relation():
    np.testing.assert_allclose(RGCN(1, 2, 2, nodes=3).apply({"params": PARAMS}, GRAPH), BY_HAND)
    first = PARAMS | {"root": PARAMS["root"][:2]}
    np.testing.assert_allclose(
        RGCN(1, 2, 2, 3, outputs=2).apply({"params": first}, GRAPH), BY_HAND[:2]
    )


def test_one_hot_features_are_the_same_as_none():
    graph = GRAPH._replace(nodes=jnp.eye(3))
    np.testing.assert_allclose(RGCN(1, 2, 2).apply({"params": PARAMS}, graph), BY_HAND)


@pytest.mark.parametrize(
    "graph", [GRAPH, deduplicate_messages(GRAPH)], ids=["plain", "deduplicated"]
)
def test_gradients_equal_those_of_a_dense_layer_in_any_chunks(monkeypatch, graph):
    monkeypatch.setattr("jaxrec.nn.graph._MESSAGES_AT_ONCE", 3)
    monkeypatch.setattr("jaxrec.nn.graph._EDGES_AT_ONCE", 3)

    def dense(params):
        adjacency = jnp.array(
            [[[0, 0.5, 0.5], [0, 0, 0], [0, 0, 0]], [[0, 0, 1], [1, 0, 0], [0, 0, 0]]]
        )
        found = jnp.einsum("rij,rb,jbw->iw", adjacency, params["mixing"], params["bases"])
        return ((found + params["root"] + params["bias"]) ** 2).sum()

    found = jax.grad(lambda p: (RGCN(1, 2, 2, 3).apply({"params": p}, graph) ** 2).sum())(PARAMS)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), found, jax.grad(dense)(PARAMS)
    )


def make_random_graph(seed, node_count, edge_count, has_features=True):
    rng = np.random.default_rng(seed)
    ends = rng.integers(node_count, size=(2, edge_count))
    graph = relational_graph(*ends, rng.integers(2, size=edge_count), node_count)
    features = jnp.asarray(rng.normal(size=(node_count, 3)), jnp.float32)
    return graph._replace(nodes=features) if has_features else graph


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    "layer, node_counts, has_features",
    [
        (RGCN(4, 2, 2), (5, 3, 4), True),
        (RGCN(4, 2, 2, nodes=4), (4, 4, 4), False),
        (RGCN(4, 2, 2, nodes=4, outputs=2), (4, 4, 4), False),
        (GCN(4), (5, 3, 4), True),
    ],
    ids=["rgcn", "one-hot rgcn", "one-hot rgcn with outputs", "gcn"],
)
def test_a_batch_has_the_outputs_and_gradients_of_its_graphs(
    layer, node_counts, has_features, padded
):
    sizes = zip(node_counts, (9, 0, 14), strict=True)
    graphs = [make_random_graph(seed, *size, has_features) for seed, size in enumerate(sizes)]
    batch = jraph.batch(graphs)
    if padded:
        batch = jraph.pad_with_graphs(batch, n_node=32, n_edge=40, n_graph=6)
    params = jax.tree.map(lambda x: x + 0.1, layer.init(jax.random.key(0), graphs[0]))

    @jax.jit(static_argnums=1)
    def differentiate(graphs, row_count):
        def compute_loss(params):
            outputs = jnp.concatenate([layer.apply(params, graph) for graph in graphs])[:row_count]
            return (outputs**2).sum(), outputs

        return jax.grad(compute_loss, has_aux=True)(params)

    expected = differentiate(graphs, None)
    actual = differentiate([batch], len(expected[1]))
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.abs(other).max() > 0.01
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def test_deduplicated_messages_give_the_same_outputs_alone_batched_and_padded():
    graph, layer = make_random_graph(0, 4, 30), RGCN(4, 2, 2)
    expected, params = layer.init_with_output(jax.random.key(0), graph)
    compact = deduplicate_messages(graph)
    assert compact.globals["sender"].size <= 4 * 2
    batch = jraph.batch([compact._replace(nodes=-graph.nodes), compact])
    np.testing.assert_allclose(layer.apply(params, batch)[4:], expected, atol=1e-5)
    for other in (compact, jraph.pad_with_graphs(compact, 6, 32), jraph.unbatch(batch)[1]):
        np.testing.assert_allclose(layer.apply(params, other)[:4], expected, atol=1e-5)


def test_time_aware_weights_are_powers_of_lambda():
    mask = jnp.array([[True, False, True, True], [False] * 4])
    expected = [[1 / 4.75, 0, 1.5 / 4.75, 2.25 / 4.75], [0] * 4]
    np.testing.assert_allclose(time_aware_weights(mask, 1.5), expected, rtol=1e-6)
    assert time_aware_weights(jnp.ones(1000, bool), 2.0)[-1] == pytest.approx(0.5, rel=1e-3)


def test_self_attention_knows_nothing_of_order():
    vectors, mask = (
        jax.random.normal(jax.random.key(0), (4, 6)),
        jnp.array([True, True, True, False]),
    )
    weights, variables = SelfAttentionWeights().init_with_output(jax.random.key(1), vectors, mask)
    assert weights[3] == 0 and weights.sum() == pytest.approx(1) and weights[:3].std() > 0.01
    backwards = SelfAttentionWeights().apply(variables, vectors[::-1], mask[::-1])
    np.testing.assert_allclose(backwards[::-1], weights, rtol=1e-5)
