"""Plays a baseline that scores the whole catalogue, on the host or the device, at every step."""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrec.nn.selection import argmax
from jaxrec.tasks.interactive import simulators
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import Assets
from jaxrec.tasks.interactive.simulators import Episodes, Session, Simulator

Scores = Float[Any, "batch items"]


class Stepwise(abc.ABC):
    """Shows the opening item, then always the best that is left. See `evaluation.Player`."""

    def __init__(self, config: KGQRConfig, assets: Assets) -> None:
        self.config, self.assets = config, assets

    @abc.abstractmethod
    def start(self, batch: int) -> Any:
        """The memory of that many users, before any feedback."""

    @abc.abstractmethod
    def observe(
        self, memory: Any, step: int, item: Int[Array, " batch"], liked: Bool[Array, " batch"]
    ) -> tuple[Any, Scores]:
        """The next memory, and the scores that follow from it."""

    def play(self, simulator: Simulator, session: Session) -> tuple[Episodes, Scores]:
        batch = len(session.run)
        memory, item, outcomes = self.start(batch), jnp.full(batch, self.assets.opening), []
        shown = jnp.zeros(session.ratings.shape, bool)
        for step in range(self.config.steps):
            run, outcome = _step(simulator, session, item)
            session = session._replace(run=run)
            memory, scores = self.observe(memory, step, item, outcome.liked)
            item, shown = _best_left(scores, shown, item)
            outcomes.append(outcome)
        return _stacked(outcomes), scores


@jax.jit
def _step(simulator: Simulator, session: Session, item: Array) -> tuple[Array, Episodes]:
    session, outcome = simulators.step(simulator, session, item)
    return session.run, outcome  # To return the ratings would copy them.


@functools.partial(jax.jit, donate_argnums=1)
def _best_left(scores: Scores, shown: Array, item: Array) -> tuple[Array, Array]:
    shown = shown.at[jnp.arange(len(item)), item].set(True)
    return argmax(jnp.where(shown, -jnp.inf, scores)), shown


@jax.jit
def _stacked(outcomes: list[Episodes]) -> Episodes:
    return jax.tree.map(lambda *steps: jnp.stack(steps, axis=1), *outcomes)
