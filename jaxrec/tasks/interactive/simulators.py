"""The two simulated users, as pure functions over a batch of them."""

from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_LIKES_AT_ONCE = 64


class Logged(flax.struct.PyTreeNode):
    """Rates 1 the items `likes[starts[user]:ends[user]]`, and 0 all others."""

    likes: Int[Array, " likes"]
    starts: Int[Array, " users"]
    ends: Int[Array, " users"]
    items: int = flax.struct.field(pytree_node=False)

    def ratings(self, users: Int[Array, " batch"]) -> Float[Array, "batch items"]:
        starts, ends = self.starts[users, None], self.ends[users, None]

        def mark(chunk: Array, ratings: Array) -> Array:
            cells = starts + chunk * _LIKES_AT_ONCE + jnp.arange(_LIKES_AT_ONCE)[None]
            items = jnp.where(cells < ends, self.likes[cells], self.items)
            return ratings.at[jnp.arange(len(users))[:, None], items].set(1, mode="drop")

        chunks = -(-(ends - starts).max() // _LIKES_AT_ONCE)
        return jax.lax.fori_loop(0, chunks, mark, jnp.zeros((len(users), self.items)))


class Factorised(flax.struct.PyTreeNode):
    """Rates an item by its vector times the user's, cut to [-1, 1]."""

    users: Float[Array, "users rank"]
    items: Float[Array, "items rank"]

    def ratings(self, users: Int[Array, " batch"]) -> Float[Array, "batch items"]:
        return jnp.clip(self.users[users] @ self.items.T, -1, 1)


class Simulator(NamedTuple):
    """A rating from `threshold` up is a like, and `eta` weighs the run of likes or dislikes."""

    model: Logged | Factorised
    threshold: float
    eta: float = 0.0


class Session(NamedTuple):
    """Users in an episode. `run` counts their latest likes in a row or, below 0, dislikes."""

    ratings: Float[Array, "batch items"]
    run: Int[Array, " batch"]


class Episodes(NamedTuple):
    """What was shown and what came of it, in one step or, on a last axis, in all."""

    item: Int[Array, " *shape"]
    liked: Bool[Array, " *shape"]
    reward: Float[Array, " *shape"]

    @classmethod
    def blank(cls, *shape: int) -> "Episodes":
        return cls(*(jnp.zeros(shape, kind) for kind in (jnp.int32, bool, jnp.float32)))


def reset(simulator: Simulator, users: Int[Array, " batch"]) -> Session:
    return Session(simulator.model.ratings(users), jnp.zeros(len(users), jnp.int32))


def step(
    simulator: Simulator, session: Session, item: Int[Array, " batch"]
) -> tuple[Session, Episodes]:
    """The reward is the rating plus η times the run before this step. A like ignores that run."""
    rating = session.ratings[jnp.arange(len(item)), item]
    liked = rating >= simulator.threshold
    reward = rating + simulator.eta * session.run
    return session._replace(run=next_run(session.run, liked)), Episodes(item, liked, reward)


def next_run(run: Int[Array, " batch"], liked: Bool[Array, " batch"]) -> Int[Array, " batch"]:
    return jnp.where(liked, jnp.maximum(run, 0) + 1, jnp.minimum(run, 0) - 1)
