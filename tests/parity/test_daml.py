import jax
import numpy as np
import torch

import jaxrec
from jaxrec.tasks.rating import examples, stages
from jaxrec.tasks.rating.config import DAMLConfig
from jaxrec.tasks.rating.rater import Library, Rater
from jaxrec.tasks.rating.recommender import Recommender
from tools.daml.ours import export
from tools.daml.peer import Peer


def test_ratings_loss_and_gradients_equal_those_with_cdist():
    config = DAMLConfig(words=150, filters=12, dropout=0, precision="float32")
    assets, rng = examples.prepare(config, jaxrec.load_data("sample")), np.random.default_rng(0)
    rater, library, key = Rater.create(config, assets), Library.create(assets), jax.random.key(0)
    weights = jax.jit(rater.init)(key, library)
    weights = jax.tree.map(lambda x: x + rng.normal(0, 0.1, x.shape).astype(np.float32), weights)
    # The default has no use for each id's own bias, and the peer has none.
    weights["ids"] = jax.tree.map(lambda table: table.at[:, -1].set(0), weights["ids"])
    rows, ours = np.arange(0, 4000, 200), Recommender(config, assets, weights)
    ratings = assets.training.take(rows)
    arrays = export(ours, {"train": ratings})
    peer, expected = Peer(arrays), ours.estimate(*ratings[:2]) / assets.biases.spread
    np.testing.assert_allclose(
        peer.predict("train").numpy() + arrays["train/usual"], expected, atol=1e-4
    )

    batch = jax.device_put(stages.Batch(*ratings[:2], rows + 1, arrays["train/target"]))
    loss = jax.value_and_grad(lambda weights: stages.loss(rater, weights, library, batch, key))
    value, gradients = jax.jit(loss)(weights)
    np.testing.assert_allclose(peer.gradients(torch.arange(20)), value, rtol=1e-4)
    ours, tower = gradients["network"], peer.model.user
    first = tower.first.weight.grad.permute(2, 1, 0).flatten(0, 1)
    for expected, actual in (
        (first, ours["convolution_0"]["windows"]["kernel"]),
        (tower.gate.weight.grad[0], ours["local_0"]["taps"]["kernel"]),
    ):
        assert np.linalg.norm(actual - expected.numpy()) < 1e-3 * np.linalg.norm(expected.numpy())
