"""A Gaussian belief about a user's taste, updated by one noisy linear observation at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrec.nn.bounds import check_bounds, fill_invalid


class Belief(NamedTuple):
    """N(mean, I − GᵀG), where G has a row of `gains` for each observation so far.

    The order of the observations does not change it.
    """

    mean: Float[Array, "batch rank"]
    gains: Float[Array, "batch length rank"]

    @classmethod
    def standard(cls, batch: int, length: int, rank: int) -> "Belief":
        """N(0, I), with room for `length` observations."""
        return cls(jnp.zeros((batch, rank)), jnp.zeros((batch, length, rank)))

    def observe(
        self,
        step: int | Int[Array, ""],
        loadings: Float[Array, "batch rank"],
        value: Float[Array, " batch"],
        noise: Float[Array, " batch"],
    ) -> "Belief":
        """Given that loadings · taste, plus an error of variance `noise`, came out as `value`."""
        overlap = (self.gains * loadings[:, None]).sum(axis=2, keepdims=True)
        direction = loadings - (overlap * self.gains).sum(axis=1)
        spread = jnp.sqrt((direction * loadings).sum(axis=1) + noise)[:, None]
        surprise = (value - (loadings * self.mean).sum(axis=1))[:, None] / spread
        valid = check_bounds("step", step, self.gains.shape[1])
        gain = fill_invalid(direction / spread, valid)
        return Belief(self.mean + gain * surprise, self.gains.at[:, step].set(gain))
