"""The cheaper ways to take a step, each against the plain one."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrec.models import MODELS
from jaxrec.nn import Search, generate, load_bart
from jaxrec.training.by_rows import ByRows
from jaxrec.training.supervised import Supervised
from tools import small

KEY = jax.random.key(0)


def assert_close(one, other, tolerance=1e-6):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance), one, other)


def test_a_step_by_rows_equals_a_dense_one_average_and_all():
    def loss(params, fixed, rows, key):
        return jnp.sum((params["net"]["table"][rows] * params["scale"] - 1) ** 2), {}

    dense = Supervised(loss, optax.sgd(0.1), averaging=0.1)
    sparse = ByRows(dense, ("net", "table"))
    params = {"net": {"table": jax.random.normal(KEY, (6, 2))}, "scale": jnp.ones(2)}
    whole, part = dense.start(params), sparse.start(params)
    for rows in ([0, 5], [1, 5], [2, 3], [0, 4], [1, 2]):
        whole, _ = dense.step(whole, (), jnp.array(rows), KEY)
        part, _ = sparse.step(part, jnp.array([*rows, 6]), (), jnp.arange(2), KEY)
    assert_close(part.whole.params, whole.params)
    assert_close(sparse.weights(part), dense.weights(whole))


def stages_of(model, sample, **settings):
    """Each stage, with its first state and batch."""
    entry, data = MODELS[model], dataclasses.replace(sample, dialogues=sample.dialogues[:300])
    config, task = entry.config.create(small.settings(model) | settings), entry.task()
    assets, earlier = task.prepare(config, data), {}
    config = task.choose(config, assets)
    for stage in task.stages(config, assets, task.split(config, assets)):
        state, fixed = stage.init(KEY, earlier)
        earlier[stage.name] = stage.weights(state)
        yield stage, state, fixed, jax.device_put(stage.batches(0, 0)[0])


@pytest.mark.parametrize("joint", [False, True])
def test_accumulation_and_remat_change_no_gradient(sample, joint):
    def moments(**settings):
        plain = dict(joint=joint, dropout=0, input_dropout=0)
        stage, *inputs = next(stages_of("ctacrs", sample, **plain, **settings))
        state, scalars = jax.jit(stage.step)(*inputs, KEY)
        return scalars, state.optimiser

    assert_close(moments(accumulation=3, remat=True), moments(), 1e-5)


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr("jaxrec.training.devices._has_bfloat16_cores", lambda device: False)


def lowers(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    return exported.platforms == ("cuda", "tpu") and "callback" not in exported.mlir_module()


@pytest.mark.usefixtures("as_on_an_accelerator")
@pytest.mark.parametrize(
    "model, settings, count",
    [
        ("precrs", {"precision": "bfloat16"}, 3),
        ("precrs", {"precision": "bfloat16", "sampled_softmax": 32}, 3),
        ("ctacrs", {"precision": "bfloat16", "remat": True, "accumulation": 2}, 2),
        ("ctacrs", {"precision": "bfloat16", "joint": True}, 1),
        ("kgqr", {"baselines": True}, 4),
        ("daml", {"precision": "bfloat16", "baselines": True}, 3),
    ],
)
def test_every_step_lowers_for_cuda_and_tpu_with_no_call_to_the_host(
    sample, model, settings, count
):
    steps = stages_of(model, sample, **settings)
    assert [lowers(stage.step, *inputs, KEY) for stage, *inputs in steps] == [True] * count


@pytest.mark.parametrize("model", small.SETTINGS)
def test_a_models_step_can_be_mapped_over_seeds(sample, model):
    *_, (stage, *inputs) = stages_of(model, sample)
    keys = jax.random.split(KEY, 2)
    mapped = jax.pmap(jax.vmap(lambda key: stage.step(*inputs, key)[0]))(keys[None])
    weights = np.hstack([np.reshape(x, (2, -1)) for x in jax.tree.leaves(stage.weights(mapped))])
    assert np.isfinite(weights).all() and (weights[0] != weights[1]).any()


def test_the_decoder_lowers_for_cuda_and_tpu(checkpoint):
    bart, params = load_bart(checkpoint, jnp.bfloat16)
    search, tokens = Search(max_length=8, beams=4, groups=2, no_repeat=2), jnp.ones((2, 5), int)
    assert lowers(lambda *inputs: generate(bart, *inputs, search), params, tokens, tokens > 0)
