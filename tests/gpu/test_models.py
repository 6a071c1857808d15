"""Each of the four models on the GPU: a whole run, and each stage's step against the CPU's."""

import dataclasses
import json

import jax
import numpy as np
import optax
import pytest

import jaxrec
from jaxrec.models import MODELS
from tools import small

KEY = jax.random.key(0)
REQUESTS = {
    "precrs": {"user": "u001", "attributes": ["horror"]},
    "ctacrs": {"turns": [{"role": "user", "text": "I loved The Last Crypt. Something scary?"}]},
    "kgqr": {"items": ["m000"], "disliked": ["m100"]},
    "daml": {"user": "u001"},
}


@pytest.fixture(scope="module")
def dataset(gpu):
    sample = jaxrec.load_data("sample")
    return dataclasses.replace(sample, dialogues=sample.dialogues[:300])


@pytest.mark.parametrize("model", REQUESTS)
def test_a_model_trains_in_the_default_precision_loads_and_recommends(model, dataset, tmp_path):
    settings = small.SETTINGS[model] | {"epochs": 2}
    trained = jaxrec.train(model, dataset, tmp_path / "run", **settings)
    history = [json.loads(line) for line in small.history(tmp_path / "run")]
    first, second = (record["loss"] for record in history if record["stage"] == history[0]["stage"])
    assert second < first
    expected = trained.recommend(k=5, **REQUESTS[model]).items
    actual = jaxrec.load(tmp_path / "run").recommend(k=5, **REQUESTS[model]).items
    assert len({item.id for item in actual}) == 5
    assert [item.id for item in actual] == [item.id for item in expected]
    scores = [item.score for item in actual]
    assert np.isfinite(scores).all() and scores[0] > scores[-1]
    np.testing.assert_allclose(scores, [item.score for item in expected], rtol=1e-3)


def is_adam_state(node):
    return isinstance(node, optax.ScaleByAdamState)


def get_first_moments(state):
    return [node.mu for node in jax.tree.leaves(state, is_adam_state) if is_adam_state(node)]


def clear_first_moments(state):
    def clear(node):
        return node._replace(mu=optax.tree.zeros_like(node.mu)) if is_adam_state(node) else node

    return jax.tree.map(clear, state, is_leaf=is_adam_state)


@pytest.mark.parametrize(
    "model, settings",
    [
        ("ctacrs", {}),
        ("kgqr", {}),
        ("precrs", {}),
        ("sasrec", {"sampled_softmax": 32}),
        ("daml", {}),
    ],
)
def test_each_stages_losses_and_gradients_match_the_cpu(
    model, settings, dataset, run_on_gpu, run_on_cpu, assert_close
):
    entry, cpu = MODELS[model], jax.devices("cpu")[0]
    defaults = small.settings("precrs" if model == "sasrec" else model)
    fields = {field.name for field in dataclasses.fields(entry.config)}
    settings = {name: value for name, value in defaults.items() if name in fields} | settings
    config, task = entry.config.create(settings), entry.task()
    with jax.default_device(cpu):
        assets = task.prepare(config, dataset)
        config = task.choose(config, assets)
        stages = task.stages(config, assets, task.split(config, assets))
    assert stages
    weights = {}
    for stage in stages:
        with jax.default_device(cpu):
            state, fixed = stage.init(KEY, weights)
            batch = stage.batches(0, 0)[0]
            # Layers that start at zero pass no gradient back at first.
            for _ in range(3):
                state, _ = run_on_cpu(stage.step, state, fixed, batch, KEY)
            weights[stage.name] = stage.weights(state)
            # Adam's next first moment is then a tenth of the gradient.
            inputs = clear_first_moments(state), fixed, batch, KEY
        actual_state, actual_scalars = run_on_gpu(stage.step, *inputs)
        expected_state, expected_scalars = run_on_cpu(stage.step, *inputs)
        assert_close(actual_scalars, expected_scalars, 1e-3)
        assert_close(get_first_moments(actual_state), get_first_moments(expected_state), 1e-2)
