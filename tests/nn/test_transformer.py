import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec.nn import Attention, Block, Cache, Dropout, SequenceEncoder

KEY = jax.random.key(0)


def normal(*shape):
    return jnp.array(np.random.default_rng(shape).normal(size=shape), jnp.float32)


def roughened(variables):
    """Weights far from their small initial values, so that every one of them matters."""
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: x + rng.normal(0, 0.3, x.shape).astype(np.float32), variables)


def test_attention_equals_flax_attention():
    x, source, bias = normal(2, 3, 8), normal(2, 5, 8), normal(2, 2, 3, 5)
    variables = roughened(Attention(2).init(KEY, x, source, bias))

    def dense(name, inputs):
        return inputs @ variables["params"][name]["kernel"] + variables["params"][name]["bias"]

    projections = dense("query", x), dense("key", source), dense("value", source)
    mixed = nn.dot_product_attention(*(p.reshape(2, -1, 2, 4) for p in projections), bias=bias)
    actual, _ = Attention(2).apply(variables, x, source, bias)
    np.testing.assert_allclose(actual, dense("output", mixed.reshape(2, 3, 8)), atol=1e-5)


@pytest.mark.parametrize("norm_first", [False, True])
def test_decoding_with_a_cache_equals_one_causal_pass(norm_first):
    block, x, memory = Block(2, 16, norm_first=norm_first), normal(2, 4, 8), normal(2, 3, 6)
    causal = jnp.where(jnp.tri(4, dtype=bool), 0.0, -1e9)[None, None]
    variables = roughened(block.init(KEY, x, causal, memory))
    whole, _ = block.apply(variables, x, causal, memory)
    cache = Cache(jnp.zeros((2, 2, 4, 4)), jnp.zeros((2, 2, 4, 4)), jnp.array(0))
    for t in range(4):
        now = slice(t, t + 1)
        state, cache = block.apply(variables, x[:, now], causal[:, :, now], memory, cache=cache)
        np.testing.assert_allclose(state, whole[:, now], atol=1e-4)
    assert not np.allclose(block.apply(variables, x, causal, -memory)[0], whole, atol=0.01)


def test_the_norm_goes_where_it_is_asked_to():
    x, bias = 5 * normal(1, 3, 8), jnp.zeros((1, 1, 1, 3))
    (after, _), _ = Block(2, 16).init_with_output(KEY, x, bias)
    (before, _), _ = Block(2, 16, norm_first=True).init_with_output(KEY, x, bias)
    np.testing.assert_allclose(after.std(axis=2), 1, atol=1e-3)
    np.testing.assert_allclose(before, x, atol=0.1)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("by_distance", [False, True])
def test_a_packed_sequence_is_encoded_as_if_alone(causal, by_distance):
    encoder = SequenceEncoder(2, 2, 16, max_length=4, by_distance=by_distance, shortcut=True)
    x, positions = normal(1, 9, 8), jnp.array([[0, 1, 2, 0, 1, 2, 3, 0, 0]])
    variables = roughened(encoder.init(KEY, x, positions, causal))
    packed = encoder.apply(variables, x, positions, causal)
    for part in (slice(0, 3), slice(3, 7)):
        alone = encoder.apply(variables, x[:, part], positions[:, part], causal)
        np.testing.assert_allclose(packed[:, part], alone, atol=1e-4)
    changed = encoder.apply(variables, x.at[0, 2].set(x[0, 5]), positions, causal)
    assert np.allclose(changed[0, :2], packed[0, :2], atol=1e-5) == causal


def test_dropout_keeps_the_mean_and_its_masks_are_independent():
    def drop(seed):
        rngs = {"dropout": jax.random.key(seed)}
        return np.asarray(Dropout(0.3).apply({}, jnp.ones((500, 400)), True, rngs=rngs))

    first = drop(0)
    assert np.unique(first) == pytest.approx([0, 1 / 0.7])
    assert first.mean() == pytest.approx(1, abs=0.005)
    np.testing.assert_array_equal(first, drop(0))
    for other in (drop(1), np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
    np.testing.assert_array_equal(Dropout(0.3).apply({}, jnp.ones(9), False), 1)


@pytest.mark.parametrize("query_count, key_count, width", [(5, 7, 16), (4, 3, 12), (1, 2, 16)])
def test_cudnn_gets_only_shapes_that_it_supports(monkeypatch, query_count, key_count, width):
    """XLA stands in for cuDNN, with the constraints of JAX's `check_is_flash_attention`."""
    attend, implementations = jax.nn.dot_product_attention, []

    def attend_with_constraints(query, key, value, bias, *, implementation, scale=None):
        implementations.append(implementation)
        assert query.shape[1] % 2 == key.shape[1] % 2 == query.shape[3] % 8 == 0
        assert bias.shape[2:] == (query.shape[1], key.shape[1])
        return attend(query, key, value, bias, scale=scale, implementation="xla")

    monkeypatch.setattr(jax.nn, "dot_product_attention", attend_with_constraints)
    inputs = normal(2, query_count, width), normal(2, key_count, width), normal(2, 1, 1, key_count)
    variables = roughened(Attention(2).init(KEY, *inputs))

    def differentiate(layer):
        def compute_loss(*inputs):
            return (layer.apply(variables, *inputs)[0] ** 2).sum()

        return jax.tree.leaves(jax.jit(jax.value_and_grad(compute_loss, (0, 1, 2)))(*inputs))

    actual, expected = differentiate(Attention(2, kernel="cudnn")), differentiate(Attention(2))
    assert implementations == ["cudnn"]
    for one, other in zip(actual, expected, strict=True):
        assert np.linalg.norm(one - other) < 1e-4 * np.linalg.norm(other)


@pytest.mark.parametrize("length", [8, 7])
@pytest.mark.parametrize("kernel", ["xla", "cudnn"])
def test_a_kernel_gives_the_plain_states_and_gradients(kernel, length):
    if kernel == "cudnn" and jax.default_backend() != "gpu":
        pytest.skip("it needs a GPU")
    rng = np.random.default_rng(0)
    x, memory = (jnp.array(rng.normal(size=(3, count, 32))) for count in (length, length + 4))
    causal = jnp.where(jnp.tri(length) > 0, 0, -1e9)[None, None]
    biases = causal, memory, jnp.array(rng.normal(size=(3, 1, 1, length + 4)))
    params = jax.eval_shape(Block(2, 16).init, jax.random.key(0), x, *biases)
    params = jax.tree.map(lambda like: jnp.array(rng.normal(0, 0.2, like.shape)), params)

    def slopes(block):
        def states(x):
            return block.apply(params, x, *biases)[0].astype(jnp.float32)

        return jax.jit(lambda x: (states(x), jax.grad(lambda x: (states(x) ** 3).sum())(x)))(x)

    fused, plain = slopes(Block(2, 16, dtype=jnp.bfloat16, kernel=kernel)), slopes(Block(2, 16))
    for one, other in zip(fused, plain, strict=True):
        assert np.linalg.norm(one - other) < 0.05 * np.linalg.norm(other)
