"""What `precrs` answers with: the fine-tuned network, helped by its generator and by counts."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrec.tasks.sequence.batches import Context, Rows
from jaxrec.tasks.sequence.catalogue import Catalogue
from jaxrec.tasks.sequence.precrs import PreCRS
from jaxrec.tasks.sequence.sasrec import SASRec, Tables
from jaxrec.tasks.sequence.transitions import add_transitions


class Ensemble(nn.Module):
    """Item i scores (1 - g) e_i · W [s_I; s_A] + g e'_i · s' + its match + its transitions.

    e' and s' are the generator's, and g is `generator_weight`. The two networks were trained apart,
    so their errors partly cancel. Their vectors sit side by side, so one product scores both.
    The fields are named after the stages whose weights they take.
    """

    finetune: PreCRS
    sasrec: SASRec | None

    def _networks(self) -> list[SASRec]:
        return [self.finetune, self.sasrec] if self.sasrec else [self.finetune]

    def tables(self, catalogue: Catalogue) -> tuple[list[Tables], Float[Array, "width items"]]:
        tables = [network.tables(catalogue) for network in self._networks()]
        return tables, jnp.concatenate([own.items for own in tables], axis=1).T

    def encode(
        self, tables: tuple[list[Tables], Array], rows: Rows
    ) -> Float[Array, "rows length width"]:
        pairs = zip(self._networks(), tables[0], strict=True)
        return jnp.concatenate([network.encode(own, rows) for network, own in pairs], axis=2)

    def score(
        self,
        tables: tuple[list[Tables], Float[Array, "width items"]],
        catalogue: Catalogue,
        context: Context,
        wanted: Int[Array, "queries wanted"],
    ) -> Float[Array, "queries items"]:
        model, config, ((own, *_), items) = self.finetune, self.finetune.config, tables
        states, others = jnp.split(context.states, [config.width], axis=1)
        talking = wanted.size and config.inputs != "items"
        share = config.generator_weight if self.sasrec else 0
        match = model.match(catalogue, wanted) if talking else 0.0
        if type(model).score is PreCRS.score:
            wishes = model.read_attributes(own, wanted[:, None])[1][:, 0] if talking else None
            queries = [(1 - share) * model.query(states, wishes), share * others]
            scores = jnp.concatenate(queries, axis=1) @ items + match
        else:  # The same sum, from the subclass's own scores, which include the match.
            inputs = context._replace(states=states), wanted if talking else wanted[:, :0]
            scores = (1 - share) * model.score(own, catalogue, *inputs)
            scores += share * (others @ items[config.width :] + match)
        if catalogue.followers.size:
            transitions = catalogue.followers, catalogue.strengths
            scores = add_transitions(scores, *transitions, context.latest, config.transition_weight)
        return scores
