"""Pre-CRS's network (Zhou et al., CIKM 2020): two encoders, and the heads of its three tasks."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrec.nn.transformer import near_identity, small_normal
from jaxrec.tasks.sequence.batches import MEAN_PICKED_ATTRIBUTES, Context, Rows, row_length
from jaxrec.tasks.sequence.catalogue import Catalogue, count_matches
from jaxrec.tasks.sequence.config import PreCRSConfig
from jaxrec.tasks.sequence.sasrec import SASRec, Tables


def match_scores(
    weights: Float[Array, " 2"], catalogue: Catalogue, wanted: Int[Array, "queries wanted"]
) -> Float[Array, "queries items"]:
    """A learned log-likelihood that someone who wants an item would name these n attributes.

    It falls with each attribute that the item lacks, and with the log of the number of ways to
    choose n of those it has: naming "jazz" says more for an item with two tags than with fifty.
    """
    named = (wanted > 0).sum(axis=1)
    missing = named[:, None] - count_matches(catalogue, wanted)
    sizes, taken = catalogue.sizes[None], jnp.arange(wanted.shape[1])[:, None]
    factors = jnp.log(jnp.maximum(sizes - taken, 1) / (taken + 1))
    log_ways = jnp.maximum((named[:, None] > taken.T).astype(jnp.float32) @ factors, 0)
    return -jnp.exp(weights[0]) * missing - weights[1] * log_ways


class PreCRS(SASRec):
    """Item i scores e_i · W [s_I; s_A], plus `match_scores` with the setting `matching`.

    s_I and s_A are the last states of the item and attribute encoders. With no attribute, s_A is 0.
    """

    config: PreCRSConfig

    def setup(self) -> None:
        super().setup()
        config, width = self.config, self.config.width
        self.attribute_encoder = self.encoder(config.attribute_layers, config.max_attributes)
        self.fusion = self.param("fusion", near_identity, (2 * width, width))
        self.discriminator = self.param("discriminator", small_normal, (width, width))
        self.matching = self.param("matching", lambda _: jnp.array([2.5, 1.0]))

    def encode(
        self, tables: Tables, rows: Rows, train: bool = False
    ) -> Float[Array, "rows length width"]:
        if self.config.inputs == "attributes" and not self.is_initializing():
            return jnp.zeros((*rows.items.shape, self.config.width))
        return self.read_items(tables, rows, self.config.causal, train)

    def read_attributes(
        self, tables: Tables, lists: Int[Array, "rows lists most"], train: bool = False
    ) -> tuple[Float[Array, "rows lists most width"], Float[Array, "rows lists width"]]:
        """The state of every attribute, and of each list's last: s_A.

        A row's lists are packed into one lane, with room for lists of the mean size and a long
        one. In the rare training row that needs more, the last lists are cut short.
        """
        rows, count, most = lists.shape
        lane = min(count * most, row_length(int(count * MEAN_PICKED_ATTRIBUTES) + most))
        sizes = (lists > 0).sum(axis=2)
        starts = jnp.cumsum(sizes, axis=1) - sizes
        sizes = jnp.clip(lane - starts, 0, sizes)
        position = jnp.broadcast_to(jnp.arange(most), lists.shape)
        present = position < sizes[..., None]
        row, column = jnp.arange(rows)[:, None, None], starts[..., None] + position

        def packed(values: Array) -> Array:
            empty = jnp.zeros((rows, lane), jnp.int32)
            return empty.at[row, jnp.where(present, column, lane)].set(values, mode="drop")

        vectors = tables.attributes[packed(lists)]
        states = self.attribute_encoder(vectors, packed(position), causal=False, train=train)
        last = states[row[..., 0], starts + sizes - 1]
        return (
            jnp.where(present[..., None], states[row, column], 0),
            jnp.where(sizes[..., None] > 0, last, 0),
        )

    def query(
        self,
        history: Float[Array, "*cases width"],
        wish: Float[Array, "*cases width"] | None = None,
    ) -> Float[Array, "*cases width"]:
        """W [s_I; s_A]."""
        from_history, from_wish = jnp.split(self.fusion, 2)
        return history @ from_history if wish is None else history @ from_history + wish @ from_wish

    def substitution_logits(
        self,
        items: Float[Array, "*cases width"],
        attributes: Float[Array, "*cases most width"],
    ) -> Float[Array, "*cases most"]:
        """f_item · W f_attribute."""
        return jnp.einsum("...w,...aw->...a", items @ self.discriminator, attributes)

    def match(
        self, catalogue: Catalogue, wanted: Int[Array, "queries wanted"]
    ) -> Float[Array, "queries items"] | float:
        return match_scores(self.matching, catalogue, wanted) if self.config.matching else 0.0

    def score(
        self,
        tables: Tables,
        catalogue: Catalogue,
        context: Context,
        wanted: Int[Array, "queries wanted"],
    ) -> Float[Array, "queries items"]:
        if not wanted.size:
            return self.query(context.states) @ tables.items.T
        _, wishes = self.read_attributes(tables, wanted[:, None])
        return self.query(context.states, wishes[:, 0]) @ tables.items.T + self.match(
            catalogue, wanted
        )
