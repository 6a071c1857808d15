"""Toy stages in the shapes that other models need, each stopped and resumed."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrec import InputError
from jaxrec.training import loop
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.stage import Stage
from jaxrec.training.supervised import Supervised
from jaxrec.training.trainer import Trainer


def batches(seed, epoch):
    return list(np.random.default_rng([seed, epoch]).normal(size=(4, 6, 3)).astype(np.float32))


def regression(name, frozen=None):
    """Learns 1, 2, 3; or what the frozen weights of an earlier stage still lack of that."""

    def loss(params, base, x, key):
        noise = 0.1 * jax.random.normal(key, (len(x),))
        return jnp.mean((x @ (base + params["w"] - jnp.array([1.0, 2.0, 3.0])) + noise) ** 2), {}

    learner = Supervised(loss, optax.adam(0.1), averaging=0.5)

    def init(key, earlier):
        base = earlier[frozen]["w"] if frozen else jnp.zeros(3)
        return learner.start({"w": jax.random.normal(key, (3,))}), base

    return Stage(name, init, batches, learner.step, learner.weights)


def agent(name):
    """Its state has a replay buffer, a cursor, a target network and a key of its own."""

    def init(key, earlier):
        weights = {"online": jnp.zeros(3), "target": jnp.zeros(3)}
        return weights | {"replay": jnp.zeros((30, 3)), "cursor": jnp.array(0), "key": key}, ()

    def step(state, fixed, x, key):
        replay = state["replay"].at[(state["cursor"] + jnp.arange(len(x))) % 30].set(x)
        own_key, draw = jax.random.split(state["key"])
        error = jax.random.choice(draw, replay) + 0.5 * state["target"] - state["online"]
        online = state["online"] + 0.3 * error
        target = optax.incremental_update(online, state["target"], 0.1)
        cursor = state["cursor"] + len(x)
        state = dict(online=online, target=target, replay=replay, cursor=cursor, key=own_key)
        return state, {"error": jnp.abs(error).mean()}

    return Stage(name, init, batches, step, lambda state: {"w": state["online"]})


def run(stages, folder, epochs=3, seed=0):
    checkpoints = Checkpoints(folder)
    progress = loop.run_stages(stages, checkpoints, seed=seed, epochs=epochs)
    return {name: (checkpoints[name]["w"].tolist(), one.history) for name, one in progress.items()}


@pytest.fixture(scope="module")
def stages():
    return [regression("base"), regression("head", frozen="base"), agent("agent")]


@pytest.fixture(scope="module")
def straight(stages, tmp_path_factory):
    return run(stages, tmp_path_factory.mktemp("straight"))


@pytest.mark.parametrize(
    "stop_at", [6, 12, 19, 20, 31], ids=["base", "between", "frozen", "epoch", "agent"]
)
def test_a_stopped_run_resumes_exactly(stages, straight, tmp_path, monkeypatch, stop_at):
    taken, step = [], Trainer.step

    def failing_once(trainer, batch):
        taken.append(trainer.stage.name)
        if len(taken) == stop_at + 1:
            raise KeyboardInterrupt
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", failing_once)
    with pytest.raises(KeyboardInterrupt):
        run(stages, tmp_path)
    assert run(stages, tmp_path) == straight
    assert len(taken) == 3 * 12 + 1  # No step was taken twice.


def test_a_later_stage_builds_on_the_frozen_weights(stages, tmp_path):
    result = run([dataclasses.replace(stages[0], epochs=2), stages[1]], tmp_path, epochs=30)
    base, head = np.array(result["base"][0]), np.array(result["head"][0])
    assert np.abs(base - [1, 2, 3]).max() > 0.5
    np.testing.assert_allclose(base + head, [1, 2, 3], atol=0.1)


def test_more_epochs_extend_the_last_stage_alone(stages, straight, tmp_path):
    run(stages[:1], tmp_path / "one", epochs=2)
    assert run(stages[:1], tmp_path / "one")["base"] == straight["base"]
    run(stages, tmp_path / "all", epochs=2)
    assert [len(history) for _, history in run(stages, tmp_path / "all").values()] == [2, 2, 3]


def test_seeds_differ(stages, straight, tmp_path):
    assert run(stages[:1], tmp_path, seed=1)["base"][0] != straight["base"][0]


@pytest.mark.parametrize("sign", [1, -1])
def test_early_stopping_keeps_the_best_weights(stages, straight, tmp_path, sign):
    scores = iter([1, 0, 5, 4, 5, 9])
    stage = dataclasses.replace(
        stages[0],
        validate=lambda weights, fixed: {"score": sign * next(scores)},
        monitor="score",
        minimise=sign < 0,
        patience=2,
    )
    weights, history = run([stage], tmp_path, epochs=50)["base"]
    assert len(history) == 5
    assert weights == straight["base"][0]


def test_a_loss_that_is_not_finite_names_its_step(stages, tmp_path):
    def poisoned(seed, epoch):
        return [*batches(seed, epoch)[:2], np.full((6, 3), np.nan, np.float32)]

    with pytest.raises(InputError, match="loss is nan at step 3 of base"):
        run([dataclasses.replace(stages[0], batches=poisoned)], tmp_path)


@pytest.mark.parametrize("names", [["w", "empty"], ["empty"]], ids=["some", "all"])
def test_a_parameter_of_size_zero_is_saved_and_resumed(tmp_path, names):
    parameters = {"w": np.ones(2, np.float32), "empty": np.zeros((0,), np.float32)}
    learner = Supervised(lambda params, fixed, x, key: (x.sum(), {}), optax.adam(0.1))

    def init(key, earlier):
        return learner.start({name: jnp.asarray(parameters[name]) for name in names}), ()

    stage, checkpoints = (
        Stage("toy", init, batches, learner.step, learner.weights),
        Checkpoints(tmp_path),
    )
    for epochs in (1, 2):
        assert (
            loop.run_stages([stage], checkpoints, seed=0, epochs=epochs)["toy"].steps == 4 * epochs
        )
    assert checkpoints["toy"]["empty"].shape == (0,)
    checkpoints.save("other", None, {"empty": np.zeros((2, 0), jnp.bfloat16)}, Progress())
    empty = checkpoints["other"]["empty"]
    assert (empty.shape, empty.dtype) == ((2, 0), jnp.bfloat16)
