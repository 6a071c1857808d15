"""The baseline that needs no training."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrec.tasks.sequence.batches import Context, Rows
from jaxrec.tasks.sequence.catalogue import Catalogue, most_matches_first


class Popular(nn.Module):
    """The items with the most training events, filtered by the wanted attributes."""

    def tables(self, catalogue: Catalogue) -> Float[Array, " items"]:
        return jnp.log1p(catalogue.events.astype(jnp.float32))

    def encode(self, tables: Float[Array, " items"], rows: Rows) -> Float[Array, "rows length 1"]:
        return jnp.zeros((*rows.items.shape, 1))

    def score(
        self,
        tables: Float[Array, " items"],
        catalogue: Catalogue,
        context: Context,
        wanted: Int[Array, "queries wanted"],
    ) -> Float[Array, "queries items"]:
        return most_matches_first(jnp.tile(tables, (len(wanted), 1)), catalogue, wanted)
