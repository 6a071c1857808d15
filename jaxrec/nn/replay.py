"""A replay buffer that is a pytree, so that it can live inside a `scan` and a checkpoint."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrec.nn.bounds import check_bounds, fill_invalid


class Replay(NamedTuple):
    """The latest rows of a pytree of arrays. A row may be a transition, or a whole episode."""

    rows: Any
    added: Int[Array, ""]

    @classmethod
    def create(cls, like: Any, capacity: int) -> "Replay":
        """Empty, for batches of rows with the shapes and types of `like`."""
        if capacity < 1:
            raise ValueError(f"capacity must be at least 1, not {capacity}")
        rows = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape[1:]), x.dtype), like)
        return cls(rows, jnp.zeros((), jnp.int32))

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.rows)[0])

    def add(self, batch: Any) -> "Replay":
        """With the rows of `batch` in place of the oldest."""
        batch = jax.tree.map(lambda new: new[-self.capacity :], batch)
        count = len(jax.tree.leaves(batch)[0])
        places = (self.added + jnp.arange(count)) % self.capacity
        rows = jax.tree.map(lambda old, new: old.at[places].set(new), self.rows, batch)
        return Replay(rows, self.added + count)

    def sample(self, key: PRNGKeyArray, count: int) -> Any:
        """Uniformly from the rows that it holds, with replacement. It must hold at least one."""
        row_count = jnp.minimum(self.added, self.capacity)
        valid = check_bounds("the number of rows held", row_count, self.capacity + 1, start=1)
        places = jax.random.randint(key, (count,), 0, row_count)

        def take_sample(rows: Array) -> Array:
            has_nan = jnp.issubdtype(rows.dtype, jnp.inexact)
            return fill_invalid(rows[places], valid) if has_nan else rows[places]

        return jax.tree.map(take_sample, self.rows)
