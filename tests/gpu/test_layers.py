"""Outputs and gradients on the GPU against the CPU's, at sizes that use the tensor cores."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec import nn

KEY = jax.random.key(0)
BATCH, LENGTH, WIDTH = 8, 32, 64
BART_SHAPE = nn.BartShape(
    vocabulary=256, width=128, heads=2, hidden=256, encoder_layers=1, decoder_layers=1, positions=64
)
MASK = np.arange(LENGTH) < np.linspace(5, LENGTH, BATCH)[:, None]
TOKENS = np.random.default_rng(0).integers(4, 256, (BATCH, LENGTH))
POSITIONS = np.tile(np.arange(LENGTH) % 12, (BATCH, 1))
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.1}


def make_graph(x):
    """Receivers repeat, so the GPU's scatter-add has collisions."""
    rng = np.random.default_rng(0)
    senders, receivers, relations = (rng.integers(high, size=4096) for high in (256, 64, 5))
    graph = nn.relational_graph(senders, receivers, relations, BATCH * LENGTH)
    return graph._replace(nodes=x.reshape(-1, WIDTH))


def sum_softmax_losses(x, dtype):
    def compute_loss(items, queries, _):
        return nn.softmax_loss(nn.dot_scores(queries, items, dtype), queries[:, 0]).sum()

    return nn.sum_in_chunks(compute_loss, x.reshape(-1, WIDTH), x[0] / 8, (), 2)


# From a dtype, a module; and from an input of BATCH x LENGTH x WIDTH, its arguments.
MODULES = {
    "SequenceEncoder": (
        lambda dtype: nn.SequenceEncoder(1, 2, 128, 12, shortcut=True, dropout=0.2, dtype=dtype),
        lambda x: (x, jnp.asarray(POSITIONS), True, True),
    ),
    "Bart": (
        lambda dtype: nn.Bart(BART_SHAPE, dtype=dtype),
        lambda x: jax.tree.map(jnp.asarray, (TOKENS, MASK, TOKENS[:, :16])),
    ),
    "RGCN": (lambda dtype: nn.RGCN(WIDTH, 5, 4, dtype=dtype), lambda x: (make_graph(x),)),
    "WordConvolution": (
        lambda dtype: nn.WordConvolution(WIDTH, 3, dtype),
        lambda x: (x, jnp.asarray(MASK)),
    ),
    "WeightedPooling": (
        lambda dtype: nn.WeightedPooling(WIDTH, 3, dtype),
        lambda x: (x, x[..., 0], jnp.asarray(MASK)),
    ),
    "GCN": (lambda _: nn.GCN(WIDTH), lambda x: (make_graph(x),)),
    "MaskedGRU": (lambda _: nn.MaskedGRU(WIDTH), lambda x: (x, jnp.asarray(MASK))),
}
FUNCTIONS = {
    "mutual_weights": lambda x, dtype: nn.mutual_weights(
        x, x[::-1], jnp.asarray(MASK), jnp.asarray(MASK), dtype
    ),
    "sum_in_chunks": sum_softmax_losses,
}
FLOAT32_ONLY = {"GCN", "MaskedGRU"}


def draw_input(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def differentiate(function):
    """The outputs of `function`, and its gradients for a fixed random cotangent."""

    def compute_outputs_and_gradients(*arguments):
        outputs, pullback = jax.vjp(function, *arguments)
        cotangents = jax.tree.map(lambda y: jnp.asarray(draw_input(*y.shape), y.dtype), outputs)
        return outputs, pullback(cotangents)

    return compute_outputs_and_gradients


def make_layer(name, dtype):
    if name in FUNCTIONS:
        return lambda _, x: FUNCTIONS[name](x, dtype)
    make_module, make_arguments = MODULES[name]
    return lambda variables, x: make_module(dtype).apply(
        variables, *make_arguments(x), rngs={"dropout": KEY}
    )


def initialize(name, run_on_cpu):
    x = draw_input(BATCH, LENGTH, WIDTH)
    if name in FUNCTIONS:
        return {}, x
    make_module, make_arguments = MODULES[name]
    return run_on_cpu(lambda x: make_module(jnp.float32).init(KEY, *make_arguments(x)), x), x


@pytest.mark.parametrize("name", [*MODULES, *FUNCTIONS])
def test_a_layer_matches_float32_on_the_cpu(name, run_on_gpu, run_on_cpu, assert_close):
    inputs = initialize(name, run_on_cpu)
    expected = run_on_cpu(differentiate(make_layer(name, jnp.float32)), *inputs)
    for precision in ["float32"] if name in FLOAT32_ONLY else TOLERANCES:
        actual = run_on_gpu(differentiate(make_layer(name, jnp.dtype(precision))), *inputs)
        assert_close(actual[0], expected[0], TOLERANCES[precision])
        assert_close(actual[1], expected[1], TOLERANCES[precision])


def test_float32_products_are_not_rounded_to_tf32(run_on_gpu, assert_close):
    x = draw_input(512, 512)
    assert_close(run_on_gpu(jnp.matmul, x, x), x.astype(np.float64) @ x, 1e-5)  # TF32 gives 3e-4.


@pytest.mark.parametrize("kernel, length", [("xla", 32), ("cudnn", 32), ("cudnn", 31)])
def test_fused_attention_matches_plain_attention(
    kernel, length, gpu, run_on_gpu, run_on_cpu, assert_close
):
    if float(gpu.compute_capability) < 8:
        pytest.skip("fused attention in bfloat16 needs compute capability 8.0")
    bias = jnp.where(MASK[:, None, None, :length], 0, -1e9)
    x = 4 * draw_input(BATCH, length, 128)  # Large enough for attention to be far from uniform.
    plain, fused = nn.Attention(2), nn.Attention(2, dtype=jnp.bfloat16, kernel=kernel)
    variables = run_on_cpu(lambda x, bias: plain.init(KEY, x, x, bias), x, bias)

    def attend_with(module):
        return lambda variables, x, bias: differentiate(
            lambda variables, x: module.apply(variables, x, x, bias)[0]
        )(variables, x)

    actual = run_on_gpu(attend_with(fused), variables, x, bias)
    expected = run_on_cpu(attend_with(plain), variables, x, bias)
    assert_close(actual[0], expected[0], 0.03)
    assert_close(actual[1], expected[1], 0.05)
    if length % 2 == 0:
        program = jax.jit(attend_with(fused)).lower(jax.device_get(variables), x, bias).as_text()
        assert ("__cudnn$fmha" in program) == (kernel == "cudnn")


def test_top_k_matches_a_stable_sort_ties_included(run_on_gpu):
    scores = draw_input(16, 20_000).round(1)
    values, indices = run_on_gpu(lambda scores: nn.top_k(scores, 10), scores)
    np.testing.assert_array_equal(indices, np.argsort(-scores, kind="stable")[:, :10])
    np.testing.assert_array_equal(values, -np.sort(-scores)[:, :10])


def test_beam_search_matches_the_cpu(run_on_gpu, run_on_cpu):
    bart, search = nn.Bart(BART_SHAPE), nn.Search(8, 8, beams=4, no_repeat=2)
    params = initialize("Bart", run_on_cpu)[0]["params"]

    def generate(params, tokens, mask):
        return nn.generate(bart, params, tokens, mask, search)

    actual, expected = (run(generate, params, TOKENS, MASK) for run in (run_on_gpu, run_on_cpu))
    assert np.isfinite(expected.scores).all()
    np.testing.assert_array_equal(actual.tokens[:, 0], expected.tokens[:, 0])
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=1e-4)
