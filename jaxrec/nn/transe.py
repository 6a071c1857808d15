"""TransE (Bordes et al., 2013): a relation is a translation from its head to its tail."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.nn.bounds import check_bounds, fill_invalid


def _unit(vectors: Array) -> Array:
    return vectors * jax.lax.rsqrt((vectors**2).sum(axis=-1, keepdims=True) + 1e-12)


class TransE(nn.Module):
    """The distance ‖h + r − t‖ of each (head, relation, tail). Entities have length 1."""

    entities: int
    relations: int
    width: int = 50

    def setup(self) -> None:
        start = nn.initializers.normal(0.1 * self.width**-0.5)
        self.entity = self.param("entity", start, (self.entities, self.width))
        self.relation = self.param("relation", start, (self.relations, self.width))

    def __call__(self, triples: Int[Array, "*batch 3"]) -> Float[Array, " *batch"]:
        head, relation, tail = jnp.unstack(triples, axis=-1)
        gap = _unit(self.entity[head]) + self.relation[relation] - _unit(self.entity[tail])
        valid = check_bounds("heads and tails", triples[..., ::2], self.entities, axis=-1)
        valid &= check_bounds("relations", relation, self.relations, axis=())
        return fill_invalid(jnp.sqrt((gap**2).sum(axis=-1) + 1e-12), valid)

    def vectors(self) -> Float[Array, "entities width"]:
        return _unit(self.entity)

    def loss(
        self, triples: Int[Array, "batch 3"], key: PRNGKeyArray, margin: float = 1.0
    ) -> Float[Array, " batch"]:
        """max(0, margin + d − d′), where d′ has a random entity for its head or its tail."""
        end_key, entity_key = jax.random.split(key)
        end = 2 * jax.random.randint(end_key, (len(triples), 1), 0, 2)
        drawn = jax.random.randint(entity_key, (len(triples), 1), 0, self.entities)
        corrupted = jnp.where(jnp.arange(3)[None] == end, drawn, triples)
        true, false = self(jnp.stack([triples, corrupted]))
        return nn.relu(margin + true - false)
