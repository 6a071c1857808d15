import jax
import numpy as np
import optax
import torch

import jaxrec
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import prepare
from jaxrec.tasks.interactive.policy import Policy, network
from jaxrec.tasks.interactive.stages import learning, shared
from tools.kgqr.ours import export
from tools.kgqr.peer import Agent


def test_episodes_loss_and_gradients_equal_pytorchs():
    config = KGQRConfig(candidates=80, graph_places=40)
    assets, rng = prepare(config, jaxrec.load_data("sample")), np.random.default_rng(0)
    shapes = {"entity": (assets.knowledge.nodes, 50), "relation": (2, 50)}
    transe = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    gym, model = shared.Gym.create(config, assets, {"transe": transe}), network(config, assets)
    weights = shared.initial_weights(model, jax.random.key(0), gym.world)
    weights = jax.tree.map(lambda x: x + rng.normal(0, 0.03, x.shape).astype(np.float32), weights)

    def loss(online):
        online, target = (Policy.create(model, one, gym.world) for one in (online, weights))
        session, own = gym.reset(np.arange(1, 17))
        episodes, _ = jax.lax.stop_gradient(online).play(gym.simulator, session, own)
        trace = learning.retrace(jax.lax.stop_gradient(online), episodes, own)
        return optax.huber_loss(
            learning.td_errors(online, target, episodes, trace)
        ).mean(), episodes

    (value, episodes), gradients = jax.jit(jax.value_and_grad(loss, has_aux=True))(weights)
    peer, rows = Agent(export(config, assets, gym, weights)), torch.arange(16)
    items = peer.online.encode(*peer.fixed)
    shown = peer.unroll(items, peer.ratings(peer.given["users"][rows]), peer.given["tastes"][rows])
    np.testing.assert_array_equal(shown[0][..., 0], episodes.item)
    theirs = peer.loss(items, rows, shown[0][..., 0])
    theirs.backward()
    np.testing.assert_allclose(theirs.item(), value, rtol=1e-4)
    ours = gradients["params"]
    for expected, actual in (
        (peer.online.gcn[0].grad, ours["gcn"]["kernel_0"]),
        (peer.online.gru.weight_hh.grad.T, ours["gru"]["kernel"]),
    ):
        assert np.linalg.norm(actual - expected.numpy()) < 1e-3 * np.linalg.norm(expected.numpy())
