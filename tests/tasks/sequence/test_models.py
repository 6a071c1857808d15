import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec import Dataset
from jaxrec.tasks.sequence import batches, examples
from jaxrec.tasks.sequence.batches import NextItems, Rows, next_items
from jaxrec.tasks.sequence.catalogue import Catalogue, count_matches
from jaxrec.tasks.sequence.config import PreCRSConfig
from jaxrec.tasks.sequence.precrs import PreCRS, match_scores
from jaxrec.tasks.sequence.sasrec import SASRec
from jaxrec.tasks.sequence.stages.finetuning import Conversations, finetuning_loss
from jaxrec.tasks.sequence.stages.next_item import sasrec_loss
from jaxrec.tasks.sequence.stages.objective import lookahead_weights, other_items
from jaxrec.tasks.sequence.stages.pretraining import draw_puzzles, hard_negatives, pretraining_loss
from jaxrec.tasks.sequence.stages.shared import Fixed, initial_weights
from jaxrec.tasks.sequence.transitions import add_transitions, count_transitions, latest_items
from jaxrec.training.packing import in_batches

KEY = jax.random.key(0)
PLAIN = dict(
    lookahead=0.3, width=8, feed_forward=8, layers=1, max_items=12, dropout=0, attention_dropout=0
)


@pytest.fixture(scope="module")
def assets(sample):
    return examples.prepare(PreCRSConfig(), sample)


@pytest.fixture(scope="module")
def catalogue(assets):
    return Catalogue.create(assets)


def rough_weights(model, catalogue):
    rng = np.random.default_rng(0)
    weights = initial_weights(model, KEY, catalogue)
    return jax.tree.map(lambda w: w + rng.normal(0, 0.3, w.shape).astype(np.float32), weights)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(SASRec, {}), (SASRec, {"positions": "absolute"}), (PreCRS, {"causal": False})],
)
def test_packed_and_unpacked_batches_give_the_same_loss(
    assets, catalogue, monkeypatch, kind, settings
):
    model = kind(PreCRSConfig(**PLAIN, **settings))
    weights = rough_weights(model, catalogue)

    def loss():
        batch = next_items(np.random.default_rng(0), assets, 12, model.config.causal)
        inputs = (
            (batch, sasrec_loss)
            if kind is SASRec
            else (Conversations(batch, None), finetuning_loss)
        )
        apply = jax.jit(model.apply, static_argnames="method")
        value = apply({"params": weights}, Fixed(catalogue, {}), inputs[0], KEY, method=inputs[1])
        return len(batch.real), float(value["loss"])

    packed_rows, packed = loss()
    monkeypatch.setattr(batches, "pack", lambda sizes, n: (np.arange(len(sizes)) * n, len(sizes)))
    unpacked_rows, unpacked = loss()
    assert packed_rows < 0.7 * unpacked_rows
    assert packed == pytest.approx(unpacked, rel=1e-5)


def test_packed_attribute_lists_are_encoded_as_if_alone(catalogue):
    model = PreCRS(PreCRSConfig(**PLAIN))
    bound = model.bind({"params": rough_weights(model, catalogue)})
    tables, lists = bound.tables(catalogue), jnp.array([[[3, 1, 0], [0, 0, 0], [2, 5, 4]]])
    states, last = bound.read_attributes(tables, lists, train=False)
    assert np.abs(last[0, 0] - last[0, 2]).max() > 0.1
    for index, size in ((0, 2), (2, 3)):
        alone, _ = bound.read_attributes(tables, lists[:, index : index + 1, :size], train=False)
        np.testing.assert_allclose(states[0, index, :size], alone[0, 0], atol=1e-5)
        np.testing.assert_allclose(last[0, index], alone[0, 0, -1], atol=1e-5)
    np.testing.assert_array_equal(last[0, 1], 0)


@pytest.mark.parametrize("queries", [2, 30])
def test_match_counts_equal_set_intersections(assets, catalogue, queries):
    rng = np.random.default_rng(0)
    wanted = np.array([rng.permutation(8)[:3] for _ in range(queries)])
    owned = [set(assets.item_attributes.row(item) + 1) for item in range(len(assets.items))]
    expected = [[len(own & set(row)) for own in owned] for row in wanted]
    np.testing.assert_array_equal(count_matches(catalogue, jnp.array(wanted)), expected)


def test_match_scores_by_hand():
    data = Dataset.from_tables(
        {"user": ["u"] * 3, "item": list("abc")},
        {"item": list("abc"), "attributes": ["w|x|y|z", "w|x", "w"]},
    )
    catalogue = Catalogue.create(examples.prepare(PreCRSConfig(), data))
    scores = match_scores(jnp.array([math.log(7), 2]), catalogue, jnp.array([[1, 2, 0], [0, 0, 0]]))
    np.testing.assert_allclose(scores, [[-2 * math.log(6), 0, -7], [0, 0, 0]], atol=1e-5)


def test_transitions_by_hand():
    # a, then b and c together, then d; the last two events are held out.
    data = Dataset.from_tables(
        {"user": ["u"] * 6, "item": list("abcdef"), "time": [1, 2, 2, 3, 4, 5]}
    )
    assets = examples.prepare(PreCRSConfig(), data)
    table = count_transitions(assets.training, assets.basket, 6)
    unit = (1 / 21) ** 0.75
    latest = latest_items(type(assets.histories).from_lists([[0], [1], [1, 2], [3], []]))
    arrays = jnp.array(table.followers), jnp.array(table.strengths), latest
    scores = add_transitions(jnp.zeros((5, 6)), *arrays, weight=1 / unit)
    expected = np.zeros((5, 6))
    expected[0, 1:4] = 1, 1, (1 / 3) ** 0.75
    expected[1, 3] = (1 / 2) ** 0.75
    expected[2, 3] = (1 + expected[1, 3] / 2) / 1.5
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_lookahead_stays_inside_a_window():
    rows = Rows(jnp.zeros((1, 4), int), jnp.array([[0, 1, 0, 0]]))
    batch = NextItems(rows, rows.items, jnp.array([[0, 1, 2, 0]]), jnp.array([[1, 1, 1, 0]]) > 0)
    expected = [[2 / 3, 1 / 3, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]
    np.testing.assert_allclose(lookahead_weights(batch, 0.5)[0, :3], expected, atol=1e-6)


def test_a_uniform_negative_is_any_item_but_the_target():
    assert set(other_items(KEY, jnp.full(200, 2), 5).tolist()) == {0, 1, 3, 4}


def test_puzzles_mask_a_fifth_and_label_substitutes_truly(assets):
    rows, masked, corrupted, substituted = draw_puzzles(
        np.random.default_rng(0), PreCRSConfig(), assets
    )
    assert masked.real.sum() / (rows.positions > 0).sum() == pytest.approx(0.2, abs=0.02)
    assert 0.3 < substituted.sum() / (corrupted.attributes > 0).sum() < 0.5
    for picks, foreign in (
        (masked, np.zeros_like(masked.attributes, bool)),
        (corrupted, substituted),
    ):
        for row, pick, place in np.argwhere(picks.attributes):
            owned = assets.item_attributes.row(rows.items[row, picks.columns[row, pick]]) + 1
            assert (picks.attributes[row, pick, place] not in owned) == foreign[row, pick, place]


def test_hard_negatives_follow_the_generator_which_sees_no_future(catalogue):
    generator = SASRec(PreCRSConfig(**PLAIN))
    fixed = Fixed(catalogue, {"sasrec": rough_weights(generator, catalogue)})

    def draw(*items):
        rows = Rows(jnp.tile(jnp.array(items), (20_000, 1)), jnp.tile(jnp.arange(4), (20_000, 1)))
        return hard_negatives(generator, fixed, rows, jnp.full((20_000, 1), 2), KEY)[0][:, 0]

    bound = generator.bind({"params": fixed.frozen["sasrec"]})
    tables = bound.tables(catalogue)
    state = bound.encode(tables, Rows(jnp.array([[-1, 5]]), jnp.array([[0, 1]])))[0, 1]
    logits = tables.items @ state
    truth = int(logits.argmax())
    expected = jax.nn.softmax(logits.at[truth].set(-jnp.inf))
    drawn = draw(-1, 5, truth, 9)
    assert expected.max() > 5 / 360
    np.testing.assert_allclose(np.bincount(drawn, minlength=360) / 20_000, expected, atol=0.005)
    np.testing.assert_array_equal(drawn, draw(-1, 5, truth, 77))


@pytest.mark.parametrize("task", ["mip", "sad"])
def test_each_pretraining_task_trains_both_encoders_and_its_own_head(assets, catalogue, task):
    other = {"mip": "sad_weight", "sad": "mip_weight"}[task]
    model = PreCRS(PreCRSConfig(**PLAIN, **{other: 0}))
    batch = in_batches(draw_puzzles(np.random.default_rng(0), model.config, assets), 4)[0]

    def loss(weights):
        inputs = Fixed(catalogue, {}), jax.device_put(batch), KEY, None
        return model.apply({"params": weights}, *inputs, method=pretraining_loss)["loss"]

    gradients = jax.jit(jax.grad(loss))(rough_weights(model, catalogue))
    moved = {
        name for name, part in gradients.items() if any(g.any() for g in jax.tree.leaves(part))
    }
    assert moved >= {"embeddings", "item_encoder", "attribute_encoder"}
    assert moved & {"fusion", "discriminator"} == {"fusion" if task == "mip" else "discriminator"}
