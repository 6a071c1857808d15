"""Dropout whose mask costs a few integer operations an element."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt32


def hashed_bits(key: PRNGKeyArray, size: int) -> UInt32[Array, " size"]:
    """MurmurHash3's finaliser on a keyed counter.

    It fuses into its consumer, where `jax.random.bits` is a separate pass of twenty rounds.
    """
    words = jax.random.key_data(key)
    bits = jnp.arange(size, dtype=jnp.uint32) * np.uint32(0x9E3779B1) + words[0]
    bits = (bits ^ (bits >> 16) ^ words[-1]) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class Dropout(nn.Module):
    """Zeroes a share `rate` of the elements and scales up the rest. Uses the "dropout" key."""

    rate: float

    @nn.compact
    def __call__(self, x: Float[Array, " *shape"], train: bool) -> Float[Array, " *shape"]:
        if not 0 <= self.rate < 1:
            raise ValueError(f"the dropout rate must be at least 0 and below 1, not {self.rate}")
        if not train or self.rate == 0:
            return x
        bits = hashed_bits(self.make_rng("dropout"), x.size).reshape(x.shape)
        return jnp.where(bits >= np.uint32(self.rate * 2**32), x / (1 - self.rate), 0)
