"""A supervised step that reads and writes only some rows of a large table of weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrec.training.stage import Batch, Fixed, Scalars, Weights
from jaxrec.training.supervised import Supervised, TrainState


class RowState(NamedTuple):
    """`averaged` is the step up to which each row's running average has been brought."""

    whole: TrainState
    averaged: Int[Array, " rows"]


class ByRows(NamedTuple):
    """The optimiser's moments and decay move only with their row, as in lazy Adam.

    Attributes:
        learner: Its loss sees a table that holds just the step's rows.
        table: The last keys of the table's path among the weights.
    """

    learner: Supervised
    table: tuple[str, ...]

    def start(self, params: Weights) -> RowState:
        leaves = jax.tree.leaves_with_path(params)
        (rows,) = (len(leaf) for path, leaf in leaves if self._is_table(path))
        return RowState(self.learner.start(params), jnp.zeros(rows, jnp.int32))

    def take(self, tree: Any, rows: Int[Array, " some"]) -> Any:
        return self._map(lambda table: table.at[rows].get(mode="clip"), tree)

    def step(
        self,
        state: RowState,
        rows: Int[Array, " some"],
        fixed: Fixed,
        batch: Batch,
        key: PRNGKeyArray,
    ) -> tuple[RowState, Scalars]:
        """`rows` are distinct, but for padding that is past the table's end."""
        part = self.take(state.whole, rows)
        part = part._replace(average=self.weights(RowState(part, state.averaged[rows])))
        part, scalars = self.learner.step(part, fixed, batch, key)
        whole = self._map(lambda new, old: old.at[rows].set(new, mode="drop"), part, state.whole)
        return RowState(whole, state.averaged.at[rows].set(part.steps, mode="drop")), scalars

    def weights(self, state: RowState) -> Weights:
        """Each row's average, had it been kept up while the row stood still."""
        whole = state.whole
        kept = self.learner.decay(whole.steps) ** (whole.steps - state.averaged)[:, None]
        return self._map(lambda mean, now: now + kept * (mean - now), whole.average, whole.params)

    def _is_table(self, path: tuple[Any, ...]) -> bool:
        return tuple(getattr(key, "key", None) for key in path[-len(self.table) :]) == self.table

    def _map(self, function: Callable[..., Array], tree: Any, *others: Any) -> Any:
        def apply(path: tuple[Any, ...], *leaves: Array) -> Array:
            return function(*leaves) if self._is_table(path) else leaves[0]

        return jax.tree.map_with_path(apply, tree, *others)
