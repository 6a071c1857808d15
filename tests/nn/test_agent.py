import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from jaxrec import nn
from jaxrec.nn.selection import argmax

KEY = jax.random.key(0)


def test_the_double_q_target_takes_the_online_choice_at_the_targets_value():
    rewards, last = jnp.array([1.0, -0.5, 2.0]), jnp.array([False, False, True])
    online = jnp.array([[0.0, 9.0, 1.0], [5.0, 0.0, 1.0], [0.0, 1.0, 0.0]])
    target = jnp.array([[7.0, 2.0, 8.0], [-4.0, 6.0, 3.0], [9.0, jnp.nan, 9.0]])
    found = nn.double_q_target(rewards, last, 0.5, online, target)
    np.testing.assert_allclose(found, [1 + 0.5 * 2, -0.5 + 0.5 * -4, 2])


def test_no_gradient_passes_through_the_target():
    def loss(w):
        ahead = w * jnp.array([[1.0, 3.0]])
        target = nn.double_q_target(jnp.ones(1), jnp.zeros(1, bool), 0.5, ahead, ahead)
        return (0.5 * (2 * w - target) ** 2).sum()

    # At w = 4, Q = 8 and the target is 7. With the target's slope of 1.5 it would be 0.5.
    assert jax.grad(loss)(4.0) == 2.0


def test_the_soft_update_moves_the_target_towards_the_online_weights():
    assert nn.soft_update({"w": jnp.array(10.0)}, {"w": jnp.array(2.0)}, 0.25) == {"w": 8.0}


@pytest.mark.parametrize(
    ("epsilon", "shares"), [(0.0, [0, 0, 1, 0]), (0.3, [0.1, 0, 0.8, 0.1]), (1.0, [1, 0, 1, 1])]
)
def test_exploration_is_uniform_over_what_is_allowed(epsilon, shares):
    values = jnp.tile(jnp.array([-3.0, -jnp.inf, 5.0, 4.0]), (6000, 1))
    counts = np.bincount(nn.epsilon_greedy(KEY, values, epsilon), minlength=4)
    np.testing.assert_allclose(counts / 6000, np.divide(shares, sum(shares)), atol=0.02)
    assert counts[1] == 0


def test_the_fast_argmax_equals_the_plain_one_with_ties():
    scores = jax.random.randint(KEY, (50, 70), 0, 20).astype(float).at[0].set(-jnp.inf)
    np.testing.assert_array_equal(argmax(scores), scores.argmax(axis=1))


def test_replay_keeps_the_latest_rows_and_draws_only_filled_ones():
    replay = nn.Replay.create({"x": jnp.zeros(1, int)}, 4).add({"x": jnp.array([1, 2, 3])})
    assert set(replay.sample(KEY, 99)["x"].tolist()) == {1, 2, 3}
    replay = replay.add({"x": jnp.array([4, 5, 6])})
    assert set(replay.sample(KEY, 99)["x"].tolist()) == {3, 4, 5, 6}
    assert set(replay.add({"x": jnp.arange(10, 16)}).rows["x"].tolist()) == {12, 13, 14, 15}


@pytest.mark.parametrize("advantage", ["dot", "mlp"])
def test_q_is_an_items_value_plus_its_advantage_with_shared_or_own_items(advantage):
    heads, states, items = nn.Dueling(4, advantage), jnp.eye(2), jnp.arange(6.0).reshape(1, 3, 2)
    params = jax.tree.map(lambda x: x + 0.3, heads.init(KEY, states, items))
    values, keys = heads.apply(params, items, method="encode")
    query = params["params"]["query"]["kernel"] + params["params"]["query"]["bias"]
    expected = query @ keys[0].T / 2
    if advantage == "mlp":
        expected = np.maximum(query[:, None] + keys, 0) @ params["params"]["out"]
    for given in (items, jnp.tile(items, (2, 1, 1))):
        np.testing.assert_allclose(heads.apply(params, states, given), values + expected, rtol=1e-5)


def test_a_gcn_layer_by_hand_and_its_shortcut_for_the_first_nodes():
    nodes, ends = jnp.array([[1.0], [2.0], [6.0], [-1.0]]), jnp.array([[1, 2, 0], [0, 0, 2]])
    graph = jraph.GraphsTuple(nodes, None, ends[1], ends[0], None, jnp.array([4]), jnp.array([3]))
    found = nn.GCN(1, layers=1).apply({"params": {"kernel_0": jnp.array([[10.0], [3.0]])}}, graph)
    np.testing.assert_allclose(found[:, 0], [10 * 4 + 3, 6, 10 + 18, 0])
    whole, params = nn.GCN(5).init_with_output(KEY, graph)
    assert whole[:2].any(axis=1).all()
    np.testing.assert_allclose(
        nn.GCN(5, 2, ((3, 3), (2, 2))).apply(params, graph), whole[:2], rtol=1e-6
    )


def test_transe_by_hand():
    entity, relation = jnp.array([[3.0, 0.0], [0.0, 2.0]]), jnp.array([[-1.0, 1.0]])
    params, model = {"params": {"entity": entity, "relation": relation}}, nn.TransE(2, 1, 2)
    distances = model.apply(params, jnp.array([[0, 0, 1], [1, 0, 0]]))
    np.testing.assert_allclose(distances, [0, 8**0.5], atol=1e-5)
    # A corrupted triple is the true one, or has one entity at both ends.
    losses = model.apply(params, jnp.tile(jnp.array([0, 0, 1]), (40, 1)), KEY, 2.0, method="loss")
    np.testing.assert_allclose(np.unique(losses.round(4)), [2 - 2**0.5, 2], atol=1e-4)


def test_the_gru_skips_masked_inputs_and_steps_as_it_scans():
    gru, x = nn.MaskedGRU(3), jax.random.normal(KEY, (1, 3, 2))
    states, params = gru.init_with_output(KEY, x, jnp.array([[True, False, True]]))
    state, yes = jnp.zeros((1, 3)), jnp.ones(1, bool)
    for step in (0, 2):
        state = gru.apply(params, state, x[:, step], yes, method="step")
    np.testing.assert_allclose(states[:, -1], state, atol=1e-6)
    assert not states[:, 0].any() and (states[:, 1] == states[:, 2]).all() and state.any()


def test_the_belief_is_ridge_regression_in_any_order():
    rng = np.random.default_rng(0)
    loadings, values, noise = rng.normal(size=(5, 3)), rng.normal(size=5), rng.uniform(0.1, 1, 5)
    weighted = loadings.T / noise
    expected = np.linalg.solve(np.eye(3) + weighted @ loadings, weighted @ values)
    belief, orders = nn.Belief.standard(2, 5, 3), np.array([range(5), [4, 2, 0, 1, 3]])
    for step, rows in enumerate(orders.T):
        belief = belief.observe(step, *(jnp.asarray(x[rows]) for x in (loadings, values, noise)))
    np.testing.assert_allclose(belief.mean, [expected, expected], atol=1e-4)


def test_likes_take_turns_to_give_candidates_the_latest_first():
    nearby = jnp.array([[10, 11, 12], [20, -1, -1], [30, 31, 32]])
    liked, count = jnp.array([[0, 1, 2], [2, 0, 0], [0, 0, 0]]), jnp.array([2, 1, 0])
    expected = [[20, 10, -1, 11, -1], [30, 31, 32, -1, -1], [-1] * 5]
    assert nn.select_candidates(nearby, liked, count, 5).tolist() == expected
