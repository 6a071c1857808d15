import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrec.nn import dot_scores, pairwise_loss, sample_logits, softmax_loss, sum_in_chunks


def test_pairwise_loss_by_hand():
    losses = pairwise_loss(jnp.array([2.0, 0.0, -50.0]), jnp.array([0.0, 0.0, 50.0]))
    np.testing.assert_allclose(losses, [math.log(1 + math.exp(-2)), math.log(2), 100], rtol=1e-6)


def test_softmax_loss_by_hand():
    scores = jnp.log(jnp.array([[1.0, 3.0, 4.0]]))
    np.testing.assert_allclose(softmax_loss(scores, scores[:, 1]), [-math.log(3 / 8)], rtol=1e-6)


@pytest.mark.parametrize(
    ("chunks", "dtype", "tolerance"),
    [(4, "float32", 1e-5), (64, "float32", 1e-5), (4, "bfloat16", 0.01)],
)
def test_the_chunked_softmax_has_the_obvious_value_and_gradients(chunks, dtype, tolerance):
    rng = np.random.default_rng(0)
    queries, items = jnp.array(rng.normal(size=(11, 5))), jnp.array(rng.normal(size=(7, 5)))
    targets, weights = rng.integers(7, size=11), jnp.array(rng.random(11))

    def obvious(queries, items):
        losses = optax.softmax_cross_entropy_with_integer_labels(queries @ items.T, targets)
        return 3 * losses @ weights

    def chunk(items, inputs, weights):
        return softmax_loss(dot_scores(inputs[0], items, dtype), inputs[1]) @ weights

    def chunked(queries, items):
        positive = (queries * items[targets]).sum(axis=1)
        return 3 * sum_in_chunks(chunk, items, (queries, positive), weights, chunks)

    expected = jax.value_and_grad(obvious, (0, 1))(queries, items)
    actual = jax.jit(jax.value_and_grad(chunked, (0, 1)))(queries, items)
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(one - other) < tolerance * np.linalg.norm(other)
    np.testing.assert_allclose(chunked(queries, items), expected[0], rtol=tolerance)


def test_sampled_items_follow_the_softmax():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(21))
    logits = jnp.tile(jnp.log(probabilities), (40_000, 1))
    counts = np.bincount(sample_logits(jax.random.key(0), logits), minlength=21)
    np.testing.assert_allclose(counts / 40_000, probabilities, atol=0.007)
