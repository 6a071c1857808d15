"""An invalid argument raises an error, or gives NaN if it is traced."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec import nn

KEY = jax.random.key(0)
X, BIAS = jax.random.normal(KEY, (1, 2, 8)), jnp.zeros((1, 1, 1, 1))
TOKENS, MASK = jnp.array([[3, 4]]), jnp.ones((1, 2), bool)
BART = nn.Bart(nn.BartShape(20, 0, 8, 2, 8, 1, 1, 6))
EXTENDED_BART = nn.Bart(nn.BartShape(20, 2, 8, 2, 8, 1, 1, 6))
GRAPH = nn.relational_graph(np.array([0, 1]), np.array([1, 2]), np.array([0, 1]), 3)
FEATURES = jnp.eye(3)


def apply_module(module, *arguments, **keywords):
    """With constant weights, which cost no compilation."""
    shapes = jax.eval_shape(lambda: module.init(KEY, *arguments, **keywords))
    variables = jax.tree.map(lambda x: jnp.full(x.shape, 0.1), shapes)
    return module.apply(variables, *arguments, **keywords)


@functools.cache
def make_bart_params():
    shapes = jax.eval_shape(BART.init, KEY, TOKENS, MASK, TOKENS)["params"]
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: jax.device_put(rng.normal(size=x.shape)), shapes)


def generate_scores(tokens, mask=MASK, **fields):
    return nn.generate(BART, make_bart_params(), tokens, mask, nn.Search(2, **fields)).scores


def make_pair(index):
    return jnp.stack([0, index])


def replace_edges(field, index, nodes=FEATURES):
    if field == "relations":
        return GRAPH._replace(nodes=nodes, edges=GRAPH.edges | {"relation": make_pair(index)})
    return GRAPH._replace(nodes=nodes, **{field: make_pair(index)})


def attend_with_cache(length):
    cache = nn.Cache(jnp.zeros((1, 2, 4, 5)), jnp.zeros((1, 2, 5, 4)), length)
    return apply_module(nn.Attention(2), X, X, BIAS, cache)[0]


# By "layer: argument", a function of one index, and the smallest and the largest valid index.
INDEXED = {
    "encoder: tokens": (lambda i: apply_module(BART, make_pair(i)[None], MASK, TOKENS), 0, 19),
    "decoder: tokens": (lambda i: apply_module(BART, TOKENS, MASK, make_pair(i)[None]), 0, 19),
    "extended: tokens": (lambda i: apply_module(EXTENDED_BART, i, method="embed"), 0, 21),
    "generate: tokens": (lambda i: generate_scores(make_pair(i)[None]), 0, 19),
    "Bart: positions": (
        lambda i: apply_module(BART, TOKENS, None, make_pair(i)[None], method="encode"),
        0,
        5,
    ),
    "by distance: positions": (
        lambda i: apply_module(nn.SequenceEncoder(1, 2, 8, 4), X, make_pair(i)[None], True),
        0,
        3,
    ),
    "learned: positions": (
        lambda i: apply_module(nn.SequenceEncoder(1, 2, 8, 4, False), X, make_pair(i)[None], True),
        0,
        3,
    ),
    "Attention: cache.length": (attend_with_cache, 0, 3),
    "IdEmbedding: ids": (lambda i: apply_module(nn.IdEmbedding(5, 2), i), -1, 4),
    "TransE: heads": (lambda i: apply_module(nn.TransE(5, 3, 2), jnp.stack([i, 0, 0])), 0, 4),
    "TransE: relations": (lambda i: apply_module(nn.TransE(5, 3, 2), jnp.stack([0, i, 0])), 0, 2),
    "TransE: tails": (lambda i: apply_module(nn.TransE(5, 3, 2), jnp.stack([0, 0, i])), 0, 4),
    "RGCN: senders": (lambda i: apply_module(nn.RGCN(2, 2), replace_edges("senders", i)), 0, 2),
    "RGCN: receivers": (lambda i: apply_module(nn.RGCN(2, 2), replace_edges("receivers", i)), 0, 2),
    "RGCN: relations": (lambda i: apply_module(nn.RGCN(2, 2), replace_edges("relations", i)), 0, 1),
    "one-hot RGCN: senders": (
        lambda i: apply_module(nn.RGCN(2, 2, nodes=3), replace_edges("senders", i, None)),
        0,
        2,
    ),
    "GCN: senders": (lambda i: apply_module(nn.GCN(2), replace_edges("senders", i)), 0, 2),
    "GCN: receivers": (lambda i: apply_module(nn.GCN(2), replace_edges("receivers", i)), 0, 2),
    "Belief: step": (
        lambda i: nn.Belief.standard(1, 3, 8).observe(i, X[:, 0], jnp.ones(1), jnp.ones(1)).mean,
        0,
        2,
    ),
}


@pytest.mark.parametrize("name", INDEXED)
def test_an_index_out_of_range_raises_or_gives_nan_under_jit(name):
    function, smallest, largest = INDEXED[name]
    make_bart_params()  # Outside any trace.
    compiled = jax.jit(function)
    for index in (smallest, largest):
        assert np.isfinite(compiled(jnp.array(index))).all()
    for index in (smallest - 1, largest + 1):
        assert np.isnan(compiled(jnp.array(index))).any()
        with pytest.raises(ValueError, match=f"{name.partition(': ')[2]}.* not {index}"):
            function(jnp.array(index))


def test_only_the_row_with_an_invalid_token_is_nan_and_padding_may_be_any_integer():
    tokens = jnp.array([[3, 1], [3, -100], [3, 20], [3, 20]])
    mask = jnp.array([[True, False]] * 3 + [[True, True]])
    expected = generate_scores(tokens[:3], mask[:3])
    assert np.isfinite(expected).all() and (expected == expected[0]).all()
    scores = jax.jit(generate_scores)(tokens, mask)
    np.testing.assert_allclose(scores, [*expected, [np.nan]], rtol=1e-5)


@pytest.mark.parametrize(
    "liked, count, name", [(2, 1, "liked"), (-1, 1, "liked"), (0, 2, "count"), (0, -1, "count")]
)
def test_an_invalid_like_raises_or_gives_no_candidate_under_jit(liked, count, name):
    arguments = jnp.array([[5, 6], [7, 8]]), jnp.array([[liked]]), jnp.array([count]), 2
    assert jax.jit(nn.select_candidates, static_argnums=3)(*arguments).tolist() == [[-1, -1]]
    with pytest.raises(ValueError, match=name):
        nn.select_candidates(*arguments)


def test_an_empty_replay_has_no_sample():
    replay = nn.Replay.create({"reward": jnp.ones(1), "item": jnp.ones(1, int)}, 4)
    assert np.isnan(jax.jit(lambda replay: replay.sample(KEY, 2))(replay)["reward"]).all()
    with pytest.raises(ValueError, match="rows held must be at least 1"):
        replay.sample(KEY, 2)


@pytest.mark.parametrize(
    "fields, message",
    [
        (dict(max_length=4, min_length=6), r"min_length \(6\) contradicts max_length \(4\)"),
        (dict(max_length=0), "max_length must be at least 1"),
        (dict(min_length=-1), "min_length must be at least 0"),
        (dict(beams=3, groups=2), "multiple of groups"),
        (dict(no_repeat=-1), "no_repeat must be at least 0"),
        (dict(first=-1), "first must be at least 0"),
        (dict(diversity=-1.0), "diversity"),
        (dict(diversity=np.inf), "diversity"),
        (dict(length_penalty=np.nan), "length_penalty"),
    ],
)
def test_invalid_search_fields_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        nn.Search(**fields)


INVALID_CALLS = {
    "first must be .* below 20": lambda: generate_scores(TOKENS, first=20),
    "contradicts min_length": lambda: generate_scores(TOKENS, first=2, min_length=2),
    "contradicts no_repeat": lambda: generate_scores(TOKENS, first=2, no_repeat=1),
    "end token .* below 8": lambda: nn.beam_search(
        lambda beams, state: (X[:, :1], state), (), 1, nn.Search(), start=0, end=8, pad=0
    ),
    "start token .* below 9": lambda: nn.BartShape(vocabulary=9, start=9),
    "vectors must have width 8": lambda: nn.extend_vocabulary(BART, {}, jnp.ones((1, 7))),
    "senders .* below 2": lambda: nn.relational_graph(*np.array([[2], [0], [0]]), 2),
    "receivers .* not -1": lambda: nn.relational_graph(*np.array([[0], [-1], [0]]), 2),
    "relations .* not -1": lambda: nn.relational_graph(*np.array([[0], [0], [-1]]), 2),
    "relations .* below 1": lambda: apply_module(
        nn.RGCN(2, 1, nodes=3), nn.deduplicate_messages(GRAPH)
    ),
    "outputs .* not 4": lambda: apply_module(nn.RGCN(2, 2, nodes=3, outputs=4), GRAPH),
    "in_use must have 2": lambda: apply_module(
        nn.GCN(2, 2, ((3, 2),)), GRAPH._replace(nodes=FEATURES)
    ),
    "in_use.* not 4": lambda: apply_module(nn.GCN(2, 1, ((4, 2),)), GRAPH._replace(nodes=FEATURES)),
    "advantage": lambda: apply_module(nn.Dueling(2, "MLP"), X[:, 0], X),
    "dropout rate": lambda: nn.Dropout(1.0).apply({}, X, False),
    "heads .* must divide": lambda: apply_module(nn.Attention(3), X, X, BIAS),
    "k must be .* below 9": lambda: nn.top_k(X[0], 9),
    "chunks": lambda: nn.sum_in_chunks(jnp.sum, X, X, (), 0),
    "capacity": lambda: nn.Replay.create(X, 0),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_an_invalid_static_argument_is_named(message):
    with pytest.raises(ValueError, match=message):
        INVALID_CALLS[message]()
