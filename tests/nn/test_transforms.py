"""All of `jaxrec.nn` under jit, grad, vmap and pmap, with weights and inputs in each precision."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec import nn

KEY = jax.random.key(0)
MASK, TOKENS = jnp.array([[1, 1, 1, 0], [1, 1, 0, 0]]) > 0, jnp.array([[3, 4, 5, 1], [6, 3, 1, 1]])
BIAS, GRAPH = (
    jnp.zeros((1, 1, 4, 4)),
    nn.relational_graph(*np.array([[0, 1, 2], [1, 2, 1], [0, 1, 0]]), 4),
)
SHAPE = nn.BartShape(9, 0, 8, 2, 8, 1, 1, 8)


def decoded(model, weights, x):
    memory = x + weights["params"]["words"][:4][None]
    found = nn.generate(model, weights["params"], TOKENS, MASK, nn.Search(3, beams=2))
    given = nn.generate_from(model, weights["params"], memory, BIAS[:, :, :1], nn.Search(3))
    return found.scores[:, 0], given.scores


def replayed(x):
    return nn.Replay.create(x, 3).add(x).sample(KEY, 4)


def chunked(x):
    def loss(shared, rows, _):
        return nn.softmax_loss(nn.dot_scores(rows, shared, x.dtype), rows[:, 0]).sum()

    return nn.sum_in_chunks(loss, x[0], x[1], (), 2)


# From a precision, the module; and from an input of 2 x 4 x 8, its arguments.
MODULES = {
    "Attention": (lambda d: nn.Attention(2, dtype=d, kernel="xla"), lambda x: (x, x, BIAS)),
    "Block": (lambda d: nn.Block(2, 8, dtype=d), lambda x: (x, BIAS, x)),
    "Bart": (lambda d: nn.Bart(SHAPE, dtype=d, remat=True), lambda x: (TOKENS, MASK, TOKENS)),
    "Dropout": (lambda d: nn.Dropout(0.5), lambda x: (x, True)),
    "Dueling": (lambda d: nn.Dueling(4), lambda x: (x[:, 0], x)),
    "GCN": (lambda d: nn.GCN(4), lambda x: (GRAPH._replace(nodes=x[0]),)),
    "IdEmbedding": (lambda d: nn.IdEmbedding(9, 2), lambda x: (TOKENS,)),
    "LocalAttention": (lambda d: nn.LocalAttention(3), lambda x: (x, MASK)),
    "MaskedGRU": (lambda d: nn.MaskedGRU(3), lambda x: (x, MASK)),
    "NFM": (lambda d: nn.NFM(4), lambda x: (x,)),
    "RGCN": (lambda d: nn.RGCN(4, 2, 2, dtype=d), lambda x: (GRAPH._replace(nodes=x[0]),)),
    "SelfAttentionWeights": (lambda d: nn.SelfAttentionWeights(), lambda x: (x, MASK)),
    "SequenceEncoder": (
        lambda d: nn.SequenceEncoder(1, 2, 8, 4, shortcut=True, dtype=d),
        lambda x: (x, MASK.cumsum(axis=1) % 3, True),
    ),
    "TransE": (lambda d: nn.TransE(9, 9, 4), lambda x: (TOKENS[:, :3],)),
    "WeightedPooling": (lambda d: nn.WeightedPooling(4, 3, d), lambda x: (x, x[..., 0], MASK)),
    "WordConvolution": (lambda d: nn.WordConvolution(4, 3, d), lambda x: (x, MASK)),
}
FUNCTIONS = {
    "Belief": lambda x: nn.Belief.standard(2, 1, 8).observe(
        0, x[:, 0], x[:, 0, 0], x[:, 1, 0] ** 2
    ),
    "Replay": replayed,
    "double_q_target": lambda x: nn.double_q_target(x[..., 0], MASK, 0.5, x, -x),
    "epsilon_greedy": lambda x: nn.epsilon_greedy(KEY, x[0], 0.5),
    "mutual_attention": lambda x: nn.mutual_attention(x, x[::-1], MASK, MASK),
    "mutual_weights": lambda x: nn.mutual_weights(x, x[::-1], MASK, MASK, x.dtype),
    "pairwise_interactions": lambda x: nn.pairwise_interactions(x, x[0].T),
    "pairwise_loss": lambda x: nn.pairwise_loss(*x),
    "sample_logits": lambda x: nn.sample_logits(KEY, 99 * x[0]),
    "sampled_softmax_loss": lambda x: nn.sampled_softmax_loss(*x),
    "select_candidates": lambda x: nn.select_candidates(x[0].argsort(), MASK * 1, MASK.sum(1), 3),
    "soft_update": lambda x: nn.soft_update(*x, 0.1),
    "sum_in_chunks": chunked,
    "time_aware_weights": lambda x: nn.time_aware_weights(x > 0, 1 + x[0, 0, 0] ** 2),
    "top_k": lambda x: nn.top_k(jnp.tile(x[0], 40), 2),
}
# Through those above or `decoded`, or else made on the host or holding only data.
OTHERS = {"dot_scores", "softmax_loss", "generate", "generate_from", "beam_search", "load_bart"}
OTHERS |= {"extend_vocabulary", "relational_graph", "BartShape", "Beams", "Cache", "Search"}
OTHERS |= {"deduplicate_messages"}
# Their outputs are integers, or have their gradient stopped.
WITHOUT_GRADIENT = {"double_q_target", "epsilon_greedy", "sample_logits", "select_candidates"}


def test_nothing_is_left_out():
    assert {*MODULES, *FUNCTIONS, *OTHERS, "Sequences"} == set(nn.__all__)


def figure(outputs):
    """The weights are uneven, as a plain mean of normalized outputs has almost no gradient."""
    leaves = (leaf.astype(jnp.float32).ravel() for leaf in jax.tree.leaves(outputs))
    return sum((jnp.tanh(leaf) * np.linspace(1, 0.1, leaf.size)).mean() for leaf in leaves)


def inputs_for(name, dtype):
    """A function of weights and an input, and two random sets of those."""
    x = jnp.zeros((2, 4, 8))
    function, like = (lambda _, x: FUNCTIONS[name](x)), {}
    if name in MODULES:
        model, arguments = MODULES[name][0](dtype), MODULES[name][1]
        function = lambda w, x: model.apply(w, *arguments(x), rngs={"dropout": KEY})  # noqa: E731
        like = jax.eval_shape(lambda: model.init(KEY, *arguments(x)))
    rng = np.random.default_rng(0)
    return function, jax.tree.map(lambda a: rng.normal(0, 0.5, (2, *a.shape)), (like, x))


def mapped(function, inputs, dtype):
    return jax.pmap(jax.vmap(function))(jax.tree.map(lambda a: a[None].astype(dtype), inputs))


@pytest.mark.parametrize("name", [*MODULES, *FUNCTIONS])
def test_mapped_gradients_are_those_of_one_call(name):
    def slopes(dtype):
        function, inputs = inputs_for(name, dtype)
        return jax.value_and_grad(lambda both: figure(function(*both))), inputs

    function, inputs = slopes(jnp.float32)
    expected = jax.jit(function)(jax.tree.map(lambda a: a[1].astype(np.float32), inputs))
    expected = [np.asarray(leaf) for leaf in jax.tree.leaves(expected)]
    largest_norm = max(np.linalg.norm(gradient) for gradient in expected[1:])
    assert (largest_norm == 0) == (name in WITHOUT_GRADIENT)
    for dtype, tolerance in ((jnp.float32, 1e-4), (jnp.bfloat16, 0.1)):
        found = jax.tree.leaves(mapped(*slopes(dtype), dtype))
        value, *gradients = (np.asarray(leaf, np.float32)[0, 1] for leaf in found)
        assert value == pytest.approx(expected[0], rel=tolerance)
        for gradient, other in zip(gradients, expected[1:], strict=True):
            # The floor is for gradients that are zero but for rounding, such as a key's bias's.
            scale = max(np.linalg.norm(other), 0.02 * largest_norm)
            assert np.linalg.norm(gradient - other) <= tolerance * scale


@pytest.mark.parametrize("dtype, tolerance", [(jnp.float32, 1e-4), (jnp.bfloat16, 0.1)])
def test_searches_can_be_mapped(dtype, tolerance):
    inputs = inputs_for("Bart", dtype)[1]

    def search(dtype):
        return lambda both: decoded(nn.Bart(SHAPE, dtype=dtype), *both)

    expected = jax.jit(search(jnp.float32))(jax.tree.map(lambda a: a[1].astype(np.float32), inputs))
    for one, other in zip(mapped(search(dtype), inputs, dtype), expected, strict=True):
        assert np.isfinite(other).all()
        np.testing.assert_allclose(np.asarray(one)[0, 1], other, rtol=tolerance)


def test_importing_sets_no_option_defines_no_flag_and_starts_no_device():
    script = """
import json, sys, absl.flags, jax
before = dict(jax.config.values)
import jaxrec.nn
heavy = sorted({"pyarrow", "fastapi", "orbax", "transformers"} & set(sys.modules))
from jaxrec.models import MODELS
[entry.task() for entry in MODELS.values()]
changed = [name for name, value in before.items() if jax.config.values[name] != value]
ours = [name for name in absl.flags.FLAGS.flags_by_module_dict() if "absl" not in name]
jax.config.update("jax_num_cpu_devices", 2)  # Refused once any device has started.
print(json.dumps([heavy, changed, ours]))
"""
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert json.loads(printed) == [[], [], []]
