import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec import nn
from jaxrec.nn.mutual import EPSILON

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)


def normal(*shape):
    return jnp.asarray(RNG.normal(size=shape), jnp.float32)


def first(lengths, width):
    return jnp.arange(width) < jnp.array(lengths)[:, None]


def obvious_attention(u, v, u_mask, v_mask):
    distances = jnp.sqrt(((u[:, :, None] - v[:, None]) ** 2).sum(axis=3) + EPSILON)
    return (u_mask[:, :, None] & v_mask[:, None]) / (1 + distances)


def test_mutual_attention_by_hand():
    u, v = jnp.array([[0.0, 0.0], [3.0, 0.0]]), jnp.array([[3.0, 4.0], [9.0, 9.0]])
    found = nn.mutual_attention(u, v, jnp.ones(2, bool), jnp.array([True, False]))
    np.testing.assert_allclose(found, [[1 / 6, 0], [1 / 5, 0]], atol=1e-4)


@pytest.mark.parametrize("kind", ["different", "identical", "one user"])
def test_the_fast_sums_and_their_gradients_equal_the_obvious_ones(kind):
    u, v, slopes = normal(3, 6, 4), normal(3, 6, 4), normal(2, 3, 6)
    masks = [first([6, 2, 4], 6), first([5, 6, 0], 6)]
    if kind == "identical":
        v, masks[1] = u, masks[0]
    if kind == "one user":
        u, masks[0] = u[2:], masks[0][2:]

    def fast(u, v, dtype=jnp.float32):
        return (jnp.stack(nn.mutual_weights(u, v, *masks, dtype)) * slopes).sum()

    def obvious(u, v):
        attention = obvious_attention(u, v, *masks)
        return (jnp.stack([attention.sum(2), attention.sum(1)]) * slopes).sum()

    def results(total, *more):
        return jax.tree.leaves(
            jax.jit(jax.value_and_grad(lambda *x: total(*x, *more), (0, 1)))(u, v)
        )

    for found, rounded, expected in zip(
        results(fast), results(fast, jnp.bfloat16), results(obvious), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=2e-4)
        assert np.linalg.norm(rounded - expected) < 0.02 * np.linalg.norm(expected)


def test_mutual_attention_holds_no_length_by_length_by_filters():
    def scratch(filters):
        x, mask = jnp.zeros((2, 512, filters)), jnp.ones((2, 512), bool)
        total = jax.grad(lambda u, v: sum(nn.mutual_weights(u, v, mask, mask)).sum(), (0, 1))
        return jax.jit(total).lower(x, x).compile().memory_analysis().temp_size_in_bytes

    assert scratch(100) < 8 * (2 * 512 * 512 * 4)  # A few matrices of float32, and not 100.


def test_local_attention_by_hand():
    params = {"params": {"taps": {"kernel": jnp.array([[1.0, 10.0, 100.0]])}, "bias": -1.0}}
    words = jnp.array([[[0.01], [0.02], [7.0]]])
    found = nn.LocalAttention().apply(params, words, first([2], 3))
    np.testing.assert_allclose(found, [[*jax.nn.sigmoid(jnp.array([1.1, -0.79])), 0]], rtol=1e-5)


@pytest.mark.parametrize("window", [1, 3, 4])
def test_the_convolution_and_the_pooling_equal_plain_loops_whatever_the_padding_holds(window):
    x, weights, mask = normal(1, 7, 2), normal(1, 7), first([5], 7)
    offsets = list(enumerate(range(-(window // 2), window - window // 2)))

    def at(rows, place):
        return rows[place] if 0 <= place < 5 else 0 * rows[0]

    layer = nn.WordConvolution(3, window)
    params = jax.tree.map(lambda w: w + 0.1, layer.init(KEY, x, mask))
    given = jax.tree.map(np.asarray, params["params"]["windows"])
    kernel, words = given["kernel"].reshape(window, 2, 3), np.asarray(x[0])
    sums = [sum(at(words, j + d) @ kernel[k] for k, d in offsets) for j in range(5)]
    expected = np.pad(np.tanh(sums + given["bias"]), [(0, 2), (0, 0)])
    np.testing.assert_allclose(jax.jit(layer.apply)(params, x, mask)[0], expected, atol=1e-5)

    layer = nn.WeightedPooling(3, window)
    params = jax.tree.map(lambda w: w + 0.1, layer.init(KEY, x, weights, mask))
    given = jax.tree.map(np.asarray, params["params"])
    kernel, weighted = given["taps"]["kernel"].reshape(2, window, 3), words * np.asarray(weights).T
    pooled = {j: sum(at(weighted, j + d) for _, d in offsets) for j in range(-4, 9)}
    sums = [sum(pooled[j + d] @ kernel[:, k] for k, d in offsets) for j in range(5)]
    for length in (5, 7):
        found = jax.jit(layer.apply)(params, x[:, :length], weights[:, :length], mask[:, :length])
        np.testing.assert_allclose(found[0], np.tanh(sums + given["bias"]).mean(axis=0), atol=1e-5)


def test_factorisation_machines_by_hand():
    x, vectors = jnp.array([[1.0, 2.0, 3.0]]), jnp.array([[1.0, 0.0], [2.0, 1.0], [0.0, -1.0]])
    assert nn.pairwise_interactions(x, vectors).tolist() == [[4, -6]]
    params = {"vectors": vectors, "linear": {"kernel": jnp.ones((3, 1)), "bias": jnp.array([0.5])}}
    assert nn.NFM(2, neural=False).apply({"params": params}, x) == 6.5 - 2
    params["hidden"] = {"kernel": jnp.eye(2, 4), "bias": jnp.zeros(4)}
    params["out"] = {"kernel": jnp.full((4, 1), 10.0)}
    assert nn.NFM(2).apply({"params": params}, x) == 6.5 + 40


def test_the_unknown_id_has_a_vector_of_zeros():
    params = {"params": {"id_table": jnp.array([[1.0], [2.0]])}}
    assert nn.IdEmbedding(2, 1).apply(params, jnp.array([1, -1])).tolist() == [[2], [0]]
