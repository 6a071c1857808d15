import dataclasses
import io
import json

import jax
import numpy as np
import pytest

import jaxrec
from jaxrec.cli.main import run
from jaxrec.tasks.interactive import evaluation, examples
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.stages import learning
from jaxrec.tasks.interactive.stages.shared import Gym
from jaxrec.training.checkpoints import Checkpoints

SMALL = dict(width=16, rank=8, candidates=80, graph_places=40, episodes=512, transe_epochs=2)
QUICK = SMALL | dict(warm_epochs=1, epochs=1, baselines=False)


@pytest.fixture(scope="module")
def agent(sample, tmp_path_factory):
    return jaxrec.train("kgqr", sample, tmp_path_factory.mktemp("kgqr"), epochs=3, **SMALL)


@pytest.fixture(scope="module")
def played(agent):
    cases = examples.split(agent.settings, agent._assets).test
    return next(evaluation.episodes_of(agent._recommender, cases))[0]


def test_the_agent_beats_a_fixed_list_beside_all_its_baselines(agent):
    reward = {name: one["reward"] for name, one in agent.metrics["baselines"].items()}
    assert reward["random"] < reward["popular"] == reward["best_fixed_list"] < reward["oracle"]
    for name in ("greedy_mf", "item_knn", "gaussian", "linucb"):
        assert reward["popular"] < reward[name] < reward["oracle"]
    assert reward["gru4rec"] > reward["random"]
    test = agent.metrics["test"]
    gap = (test["reward"] - reward["popular"]) / (reward["oracle"] - reward["popular"])
    assert (
        test["gap_closed"] == pytest.approx(gap) and agent.metrics["interval"]["gap_closed"][0] > 0
    )


def test_no_episode_repeats_an_item_not_even_while_exploring(agent, played):
    replay = Checkpoints(agent.path / "checkpoints")
    stage = learning.stage(agent.settings, agent._assets, None)
    replay = replay.state(learning.NAME, stage.init(jax.random.key(0), replay)[0]).replay
    users, stored = jax.tree.map(lambda rows: np.asarray(rows)[: replay.added], replay.rows)
    assert len(users) == 64 + 3 * 512 and (users > 0).all()
    for items in (played.item, stored.item):
        assert (np.diff(np.sort(items, axis=1)) > 0).all()


def test_requests_give_what_the_policy_did_in_evaluation(agent, played):
    ids = np.array(agent._assets.items.names)[played.item[:12]]
    requests = [
        dict(
            items=list(shown[:step][liked[:step]]), disliked=list(shown[:step][~liked[:step]]), k=1
        )
        for shown, liked in zip(ids, played.liked, strict=False)
        for step in range(32)
    ]
    assert [answer.items[0].id for answer in agent.recommend_many(requests)] == ids.ravel().tolist()
    assert agent.recommend(**requests[20]).items[0].id == ids[0, 20]


def test_the_last_step_does_not_bootstrap_and_the_others_do(agent, played):
    online, played = agent._recommender.policy, jax.device_put(played)
    doubled = online.replace(items=online.items._replace(mean=2 * online.items.mean))

    @jax.jit
    def errors(target):
        return learning.td_errors(online, target, played, learning.retrace(online, played, None))

    same = np.asarray(errors(online) == errors(doubled))
    assert same[:, -1].all() and not same[:, :-1].any()


def test_a_training_users_own_likes_are_taken_out_of_the_prior(agent):
    gym = Gym.create(agent.settings, agent._assets, Checkpoints(agent.path / "checkpoints"))
    _, own = gym.reset(np.array([1]))
    others = agent._assets.population.feedback.matrix(np.asarray(gym.users[1:]), 360)
    prior, users = agent._assets.prior, len(gym.users)
    np.testing.assert_allclose(prior.mean - own.shares[0], others.sum(axis=0) / users, atol=1e-6)
    factors = prior.factors - own.shares.T * own.taste
    np.testing.assert_allclose(factors, others.T @ agent._assets.tastes[1:] / users, atol=1e-5)


def test_requests_filter_explain_and_list_unknown_ids(agent):
    answer = agent.recommend(items=["m000", "zz"], disliked=["m002", "yy"], k=999, explain=True)
    assert answer.unknown == {"items": ["zz"], "disliked": ["yy"]}
    found = {item.id: item for item in answer.items}
    assert len(answer.items) == len(found) == 358 and not found.keys() & {"m000", "m002"}
    assert (np.diff([item.score for item in answer.items]) <= 0).all()
    assert answer.items[0].id < "m060"  # The first sixty are of its genre.
    assert found["m001"].because[0].startswith("The Last Crypt -[director]-> ")
    assert found["m001"].because[0].endswith(" <-[director]- The Last Crypt II")
    only = agent.recommend(items=["m000"], candidates=["m359", "m001", "m003"], exclude=["m003"])
    assert [item.id for item in only.items] == ["m001", "m359"]
    with pytest.raises(jaxrec.InputError, match="'m001' is in both items and disliked"):
        agent.recommend(items=["m001"], disliked=["m001"])


def test_a_user_stands_for_their_likes_and_dislikes(agent):
    names, feedback = agent._assets.items.names, agent._assets.population.feedback
    liked, disliked = (
        [names[i] for i in one.row(5)] for one in (feedback.likes, feedback.dislikes)
    )
    assert liked and disliked
    assert agent.recommend(user="u005") == agent.recommend(items=liked, disliked=disliked)
    long = agent.recommend(items=names[:170], disliked=names[170:355])
    assert {item.id for item in long.items} == set(names[355:])


def test_chat_shows_an_item_and_follows_the_verdicts(agent, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("Like\nwhat?\nn\n/new\n"))
    assert run(["chat", f"--run={agent.path}"]) == 0
    printed = capsys.readouterr()
    lines = [line for line in printed.out.splitlines() if line.startswith("How about")]
    first, second, third, again = (line[-6:-2] for line in lines)
    assert again == first and "answer like or dislike" in printed.err
    flags = [f"--items={first}", f"--disliked={second}", "--json"]
    assert run(["recommend", f"--run={agent.path}", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["items"][0]["id"] == third


def test_rewriting_the_test_users_logs_changes_no_weight(agent, sample, tmp_path):
    events = sample.interactions
    hidden = agent._assets.population.part[events.user] == examples.TEST
    moved = dataclasses.replace(events, item=np.where(hidden, (events.item + 7) % 360, events.item))
    other = dataclasses.replace(sample, interactions=moved)
    again = jaxrec.train("kgqr", other, tmp_path, epochs=3, baselines=False, **SMALL)
    weights = [Checkpoints(one.path / "checkpoints")[learning.NAME] for one in (agent, again)]
    jax.tree.map(np.testing.assert_array_equal, *weights)
    assert again.metrics["test"]["reward"] != agent.metrics["test"]["reward"]
    assert again.evaluate(sample).metrics["test"] == agent.metrics["test"]


def test_mf_is_learned_from_training_users_answers_alone(sample, tmp_path):
    model = jaxrec.train("kgqr", sample, tmp_path, simulator="mf", eta=0.1, **QUICK)
    assert model.metrics["interval"]["gap_closed"][0] > 0
    assets, population = model._assets, model._assets.population
    users = population.factors.users * (population.part == examples.TRAIN)[:, None]
    blind = dataclasses.replace(population.factors, users=users)
    survey = examples._survey(model.settings, dataclasses.replace(population, factors=blind))
    np.testing.assert_array_equal(survey.items, assets.survey.items)
    # The agent answers the same when the simulator's factors are gone.
    emptied = dataclasses.replace(assets, population=dataclasses.replace(population, factors=None))
    alone = model._entry.task().recommender(model.settings, emptied, model._weights)
    assert alone.recommend([model.request({"items": ["m000"]})]) == [
        model.recommend(items=["m000"])
    ]


def test_q_learning_alone_learns_sooner_with_the_graph(sample, tmp_path):
    plain = SMALL | dict(prior=False, warm_epochs=0, tune_vectors=True, baselines=False)
    plain |= dict(learning_rate=0.003, epsilon=0.2, batch_size=32, episodes=2048, epochs=2)
    rewards = [
        jaxrec.train("kgqr", sample, tmp_path / str(graph), graph=graph, **plain).metrics["test"]
        for graph in (True, False)
    ]
    assert rewards[0]["reward"] > 1.2 * rewards[1]["reward"]


def tiny(items, rating=5):
    """No graph, and a user who likes nothing."""
    user = [f"u{number % 12}" for number in range(3 * items)]
    ratings = [1 if name == "u3" else rating for name in user]
    return jaxrec.Dataset.from_tables(dict(user=user, item=[*range(items)] * 3, rating=ratings))


def test_a_tiny_catalogue_with_no_graph_trains_with_shorter_episodes(tmp_path):
    with pytest.raises(jaxrec.InputError, match="32 different items, and the catalogue has 7"):
        jaxrec.train("kgqr", tiny(7), tmp_path)
    model = jaxrec.train("kgqr", tiny(7), tmp_path, steps=7, **QUICK)
    assert model.metrics["test"]["recall@7"] == 1
    assert len(model.recommend(user="u3", explain=True).items) == 5


def test_data_that_cannot_train_names_the_cause():
    with pytest.raises(jaxrec.InputError, match="no training user likes any item"):
        examples.prepare(KGQRConfig(liked_from=4), tiny(40, rating=2))
    with pytest.raises(jaxrec.InputError, match="it has 6 users"):
        examples.prepare(KGQRConfig(), tiny(2))
