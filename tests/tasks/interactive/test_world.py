import dataclasses
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrec
from jaxrec.tasks.interactive import baselines, evaluation, examples, lists, simulators
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.factorisation import factorise
from jaxrec.tasks.interactive.feedback import Feedback, Scale
from jaxrec.tasks.interactive.knowledge import Knowledge, Neighbourhoods


def knowledge_of(items, edges):
    graph = dict(
        head=[a for a, _ in edges], relation=["r"] * len(edges), tail=[b for _, b in edges]
    )
    graph = jaxrec.Dataset.from_tables(items={"item": items}, graph=graph).graph
    return Knowledge.create(graph, np.ones(len(edges), bool))


def distances(edges, start, hops):
    found = {start: 0}
    for hop in range(1, hops + 1):
        for a, b in [*edges, *(edge[::-1] for edge in edges)]:
            if found.get(a) == hop - 1:
                found.setdefault(b, hop)
    return found


NODES = st.sampled_from("abcdefwxyz")


@given(st.lists(st.tuples(NODES, NODES), max_size=14), st.integers(1, 4))
def test_neighbourhoods_and_paths_equal_a_breadth_first_search(edges, hops):
    items, knowledge = "abcdef", knowledge_of(list("abcdef"), edges)
    # An entity can have all 6 items in reach, and no node may be truncated.
    near = Neighbourhoods.create(knowledge, hops, 6, np.zeros(6, int))
    names = [*items, *knowledge.entities]
    for start, row in enumerate(near.nearby):
        reach = distances(edges, items[start], hops)
        assert {items[one] for one in row[row >= 0]} == (reach.keys() & set(items)) - {items[start]}
        for end in set(range(6)) - {start}:
            path = [names[node] for node in knowledge.path(start, end, hops)]
            assert len(path) == reach.get(items[end], -1) + 1
            assert all(pair in edges or pair[::-1] in edges for pair in itertools.pairwise(path))


def test_a_neighbourhood_is_cut_by_the_chance_of_a_walk_and_then_by_likes():
    edges = [("a", "x"), ("b", "x"), *((item, "y") for item in "acde")]
    near = Neighbourhoods.create(
        knowledge_of(list("abcde"), edges), 2, 3, np.array([0, 0, 1, 2, 9])
    )
    assert near.nearby[0].tolist() == [1, 4, 3]
    np.testing.assert_allclose(near.strengths[0], [1 / 4, 1 / 8, 1 / 8])


def test_a_hub_with_100_000_edges_keeps_a_row_for_each_item():
    items = [f"{number:06}" for number in range(100_000)]
    knowledge = knowledge_of(items, [(item, "hub") for item in items])
    near = Neighbourhoods.create(knowledge, 2, 4, np.arange(100_000))
    assert near.nearby.shape == (100_000, 4) and near.nearby[0, 0] == 99_999
    assert knowledge.path(0, 7, 2) == [0, 100_000, 7]


def feedback(log, liked_from):
    data = jaxrec.Dataset.from_tables(log)
    return Feedback.create(data, Scale.create(data.interactions.rating, liked_from))


@pytest.mark.parametrize(
    ("ratings", "liked_from", "liked"),
    [
        ([0.5, 3.5, 4, 5], None, [0, 0, 1, 1]),
        ([1, 7, 8, 10], None, [0, 0, 1, 1]),
        ([0, 1], None, [0, 1]),
        ([-1, 1], None, [0, 1]),
        ([-1, 0, 1], None, [0, 0, 1]),
        ([4, 5], None, [1, 1]),
        ([1, 1], None, [1, 1]),
        ([0, 0], None, [0, 0]),
        ([0, 0.6, 0.7, 1], None, [0, 0, 1, 1]),
        ([1, None, 5], None, [0, 1, 1]),
        ([1, 3, 5], 3, [0, 1, 1]),
    ],
)
def test_a_like_is_in_the_top_30_percent_of_the_scale(ratings, liked_from, liked):
    log = dict(user=["u"] * len(ratings), item=list("abcd"[: len(ratings)]), rating=ratings)
    log["timestamp"] = list(range(len(ratings)))  # Evidence that an unrated row is an event.
    assert feedback(log, liked_from).liked.tolist() == liked


def test_a_stray_rating_is_not_taken_for_the_top_of_the_scale():
    with pytest.raises(jaxrec.InputError, match="from 1 to 99, and only 1 of 201"):
        Scale.create(np.array([1, 5] * 100 + [99.0]), None)


def test_the_oracles_order_earns_as_much_from_runs_as_any():
    def bonus(liked):
        runs = itertools.accumulate(
            liked, lambda n, y: max(n, 0) + 1 if y else min(n, 0) - 1, initial=0
        )
        return sum(list(runs)[:-1])

    for likes, order in enumerate(lists.best_orders(9)):
        every = (one for one in itertools.product((0, 1), repeat=9) if sum(one) == likes)
        assert sorted(order) == list(range(9)) and bonus(order < likes) == max(map(bonus, every))


def test_under_mf_nobody_likes_an_item_that_nobody_rated():
    log = dict(user=[*range(12)] * 2, item=[0] * 12 + [1] * 12, label=[1] * 12 + [0] * 12)
    data = jaxrec.Dataset.from_tables(log, items={"item": [2]})
    population = examples.prepare(KGQRConfig(simulator="mf", steps=2), data).population
    simulator = population.simulator(3, 0.0)
    assert (simulator.model.ratings(jnp.arange(1)) >= simulator.threshold).tolist() == [[1, 0, 0]]


def test_the_latest_rating_of_an_item_counts():
    log = dict(user=["u"] * 5, item=list("ababa"), rating=[5, 1, 2, 5, None])
    found = feedback(log, None)
    assert (found.likes.row(0).tolist(), found.dislikes.row(0).tolist()) == ([1], [0])


def test_the_run_bonus_by_hand_does_not_make_a_hit():
    items = jnp.array([[0.5], [0.6], [0.3], [-2.0], [0.4]])
    simulator = simulators.Simulator(simulators.Factorised(jnp.ones((1, 1)), items), 0.4, 0.1)
    session, outcomes = simulators.reset(simulator, jnp.zeros(1, int)), []
    for item in range(5):
        session, outcome = simulators.step(simulator, session, jnp.array([item]))
        outcomes.append((outcome.reward[0], outcome.liked[0]))
    np.testing.assert_allclose(outcomes, [(0.5, 1), (0.7, 1), (0.5, 0), (-1.1, 0), (0.2, 1)], 1e-6)


def test_the_logged_simulator_rates_long_short_and_empty_logs():
    model = simulators.Logged(
        jnp.arange(150), jnp.array([0, 140, 3]), jnp.array([140, 143, 3]), 200
    )
    found = [np.flatnonzero(row).tolist() for row in model.ratings(jnp.array([2, 1, 0]))]
    assert found == [[], [140, 141, 142], list(range(140))]


def test_the_factorisation_recovers_unseen_ratings_of_low_rank():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(90, 2)) @ rng.normal(size=(2, 120)) / 3
    user, item = np.nonzero(seen := rng.random(truth.shape) < 0.6)
    fit = factorise(user, item, truth[seen], (90, 121), 0.01, rng)
    assert np.abs((fit.users @ fit.items[:-1].T - truth)[~seen]).mean() < 0.03
    assert not fit.items[-1].any()


def test_auc_by_hand():
    scores, liked = np.array([3.0, 1, 2, 1, 0, 9]), np.array([1, 1, 0, 0, 0, 0], bool)
    assert evaluation.auc(scores, liked, np.array([0, 0, 1, 1, 1, 0], bool)) == (3 + 1.5) / 6


@pytest.fixture(scope="module")
def world(sample):
    config = KGQRConfig(steps=6)
    assets = examples.prepare(config, sample)
    likes = assets.population.feedback.matrix(assets.population.members(examples.TRAIN), 360)
    return config, assets, likes.toarray().astype(float)


def test_the_knn_and_gaussian_baselines_equal_their_dense_formulas(world):
    config, assets, likes = world
    cases, mean, counts = examples.split(config, assets).validation, likes.mean(0), likes.sum(0)
    covariance, gaussian = np.cov(likes.T, bias=True), baselines.Gaussian(config, assets, 0.5)

    def conditioned(shown, liked):
        among = covariance[np.ix_(shown, shown)] + gaussian.noise * np.eye(len(shown))
        return mean + covariance[:, shown] @ np.linalg.solve(among, liked - mean[shown])

    def counted(shown, liked):
        return (
            0.3 * counts / counts.max() + (liked / (counts[shown] + 10)) @ (likes.T @ likes)[shown]
        )

    for player, formula in ((gaussian, conditioned), (baselines.ItemKNN(config, assets), counted)):
        episodes, scores, _ = next(evaluation.episodes_of(player, cases))
        assert (episodes.item[:, 0] == counts.argmax()).all() and episodes.liked.any()
        for shown, liked, found in zip(episodes.item, episodes.liked, scores, strict=True):
            np.testing.assert_allclose(found, formula(shown, liked), atol=1e-5)
            before = formula(shown[:-1], liked[:-1])
            assert before[shown[-1]] > np.delete(before, shown[:-1]).max() - 1e-5


def test_later_data_is_scored_on_the_runs_test_users_and_scale(sample, world):
    config, assets, _ = world
    user = [*np.array(sample.users.names)[sample.interactions.user], "a newcomer"]
    log = dict(user=user, item=["m000"] * len(user), rating=[0.5] * len(user))
    cases = examples.test_cases(config, assets, jaxrec.Dataset.from_tables(log))
    assert {*assets.population.members(examples.TEST)} == {*(cases.users - 1)} - {-1}
    assert cases.population.feedback.liked.tolist() == [False] * (len(sample.users) + 1)


def test_held_out_users_tags_stay_out_of_the_graph(sample, world):
    config, assets, _ = world
    users = [assets.population.members(part)[0] for part in range(3)]
    author = np.resize([-1, *users], len(sample.graph.triples))
    tagged = dataclasses.replace(sample, graph=dataclasses.replace(sample.graph, author=author))
    assert len(examples.prepare(config, tagged).knowledge.triples) == len(author) // 2
