"""What the warm start and Q-learning have in common: their users, and how an epoch is run."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.tasks.interactive import simulators
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import TRAIN, Assets
from jaxrec.tasks.interactive.kgqr import KGQR
from jaxrec.tasks.interactive.policy import Own, World
from jaxrec.tasks.interactive.simulators import Session, Simulator
from jaxrec.tasks.interactive.stages import transe
from jaxrec.training.devices import jit_once
from jaxrec.training.stage import Scalars, Step, Weights

_UPDATES_A_CALL = 16


class Gym(NamedTuple):
    """The policy's world, and the users that it trains on. In a batch they count from 1.

    Attributes:
        users: Their numbers in the simulator.
        tastes: Theirs, if their own likes are in the prior.
        frozen: TransE's weights by stage name, if there is a graph, for validation.
    """

    world: World
    simulator: Simulator
    users: Int[Array, " users"]
    tastes: Float[Array, "users rank"] | None
    frozen: dict[str, Weights]

    @classmethod
    def create(cls, config: KGQRConfig, assets: Assets, earlier: Mapping[str, Weights]) -> "Gym":
        frozen = {transe.NAME: earlier[transe.NAME]} if len(assets.knowledge.triples) else {}
        world = World.create(config, assets, transe.vectors(config, assets.knowledge, frozen))
        simulator = assets.population.simulator(len(assets.items), config.eta)
        tastes = assets.tastes if config.prior and config.simulator == "logged" else None
        users, tastes = jax.device_put((assets.population.members(TRAIN), tastes))
        return cls(world, simulator, users, tastes, frozen)

    def reset(self, batch: Int[Array, " batch"]) -> tuple[Session, Own | None]:
        session = simulators.reset(self.simulator, self.users[batch - 1])
        if self.tastes is None:
            return session, None
        return session, Own(session.ratings / len(self.tastes), self.tastes[batch - 1])


@functools.partial(jit_once, static_argnums=0)
def initial_weights(network: KGQR, key: PRNGKeyArray, world: World) -> Weights:
    tuned = {"vectors": world.graph.nodes} if network.config.tune_vectors else {}
    return {"params": network.init(key, world.graph, world.prior)["params"], **tuned}


def updates_an_epoch(config: KGQRConfig) -> tuple[int, int]:
    """The calls of the compiled step, and the updates in each."""
    assert config.episodes and config.batch_size
    updates = -(-config.episodes // config.batch_size)
    calls = -(-updates // _UPDATES_A_CALL)
    return calls, -(-updates // calls)


def batches_of_users(config: KGQRConfig, users: int) -> Callable[[int, int], list[Any]]:
    """Each batch has a column of users for each update. All users come equally often."""
    calls, updates = updates_an_epoch(config)

    def batches(seed: int, epoch: int) -> list[Any]:
        order = np.random.default_rng([seed, epoch]).permutation(users).astype(np.int32) + 1
        return list(np.resize(order, (calls, updates, cast(int, config.batch_size))).swapaxes(1, 2))

    return batches


def scanned(update: Step) -> Step:
    """One step that makes an `update` for each column of its batch, with no Python between."""

    def step(state: Any, gym: Gym, batch: Array, key: PRNGKeyArray) -> tuple[Any, Scalars]:
        columns = batch.T, jax.random.split(key, batch.shape[1])
        state, scalars = jax.lax.scan(lambda state, one: update(state, gym, *one), state, columns)
        return state, jax.tree.map(jnp.mean, scalars)

    return step
