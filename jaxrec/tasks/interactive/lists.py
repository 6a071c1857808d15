"""Policies that show a list made in advance. Two of them bound what feedback can be worth."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrec.nn import top_k
from jaxrec.tasks.interactive import simulators
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import TRAIN, Assets
from jaxrec.tasks.interactive.simulators import Episodes, Session, Simulator
from jaxrec.tasks.interactive.stepwise import Scores


@dataclasses.dataclass(frozen=True, eq=False)
class Listed:
    """Shows the opening item, then the others in the order of `scores`."""

    config: KGQRConfig
    assets: Assets
    scores: Callable[[Session], Float[Any, "#batch items"]]

    def play(self, simulator: Simulator, session: Session) -> tuple[Episodes, Scores]:
        scores = np.broadcast_to(
            np.asarray(self.scores(session), np.float32), session.ratings.shape
        )
        return _play(simulator, session, scores, self.config.steps, self.assets.opening), scores


@functools.partial(jax.jit, static_argnums=3)
def _play(
    simulator: Simulator, session: Session, scores: Array, steps: int, opening: int
) -> Episodes:
    return _show(simulator, session, top_k(scores.at[:, opening].set(jnp.inf), steps)[1])


def _show(simulator: Simulator, session: Session, items: Int[Array, "batch steps"]) -> Episodes:
    step = functools.partial(simulators.step, simulator)
    return jax.tree.map(jnp.transpose, jax.lax.scan(step, session, items.T)[1])


def best_fixed_list(config: KGQRConfig, assets: Assets) -> Listed:
    """By the training users' ratings in the simulator itself, which no policy may look into."""
    population, totals = assets.population, assets.likes
    if config.simulator == "mf":
        model, users = population.simulator(len(assets.items), 0.0).model, population.members(TRAIN)
        total = jax.jit(lambda model, some: model.ratings(some).sum(axis=0))
        parts = np.split(users, range(128, len(users), 128))
        totals = np.asarray(sum(total(model, some) for some in parts))
    return Listed(config, assets, lambda session: totals)


@dataclasses.dataclass(frozen=True, eq=False)
class Oracle:
    """Each user's own best items, in the order that earns most from the runs."""

    config: KGQRConfig
    assets: Assets

    def play(self, simulator: Simulator, session: Session) -> tuple[Episodes, Scores]:
        return _play_best(simulator, session, best_orders(self.config.steps)), session.ratings


@jax.jit
def _play_best(simulator: Simulator, session: Session, orders: Array) -> Episodes:
    ratings, items = top_k(session.ratings, orders.shape[1])
    order = orders[(ratings >= simulator.threshold).sum(axis=1)]
    return _show(simulator, session, jnp.take_along_axis(items, order, axis=1))


@functools.cache
def best_orders(steps: int) -> Int[np.ndarray, "steps+1 steps"]:
    """Row n orders n likes, followed by dislikes, so that the runs add up to the most."""
    runs = np.arange(-steps, steps + 1)
    after = [
        np.clip(run, -steps, steps) + steps for run in (runs.clip(0) + 1, runs.clip(max=0) - 1)
    ]
    value, choices = np.full((steps + 1, len(runs)), -np.inf), []  # By likes left, and run.
    value[0] = 0
    for _ in range(steps):
        like = np.pad(value[:-1, after[0]], [(1, 0), (0, 0)], constant_values=-np.inf)
        choices.append(like >= value[:, after[1]])
        value = runs + np.maximum(like, value[:, after[1]])
    left, run, liked = np.arange(steps + 1), np.full(steps + 1, steps), []
    for choice in reversed(choices):
        liked.append(choice[left, run])
        left, run = left - liked[-1], np.where(liked[-1], after[0][run], after[1][run])
    return np.argsort(~np.stack(liked, axis=1), kind="stable").argsort()
