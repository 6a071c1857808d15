"""Id embeddings, and the factorisation machines that turn features into a rating."""

import flax.linen as nn
from jaxtyping import Array, Float, Int

from jaxrec.nn.bounds import check_bounds, fill_invalid
from jaxrec.nn.dropout import Dropout


class IdEmbedding(nn.Module):
    """A vector for each id, and zeros for the id -1."""

    ids: int
    width: int

    @nn.compact
    def __call__(self, ids: Int[Array, " *batch"]) -> Float[Array, "*batch width"]:
        table = self.param("id_table", nn.initializers.normal(0.01), (self.ids, self.width))
        valid = check_bounds("ids", ids, self.ids, start=-1, axis=())
        return fill_invalid(table[ids] * (ids >= 0)[..., None], valid)


def pairwise_interactions(
    x: Float[Array, "*batch features"], vectors: Float[Array, "features factors"]
) -> Float[Array, "*batch factors"]:
    """Σ over i < j of x_i v_i ⊙ x_j v_j, in time linear in the features."""
    return ((x @ vectors) ** 2 - x**2 @ vectors**2) / 2


class NFM(nn.Module):
    """b + w · x + MLP(pairwise interactions) (He and Chua, 2017). Uses the "dropout" key.

    Attributes:
        neural: Without the MLP the interactions are summed: a plain factorisation machine.
    """

    factors: int = 16
    dropout: float = 0.2
    neural: bool = True

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch features"], train: bool = False
    ) -> Float[Array, " *batch"]:
        zeros = nn.initializers.zeros  # So that it starts by predicting about 0.
        start = nn.initializers.normal(0.3 if self.neural else 0.05)
        pairs = pairwise_interactions(x, self.param("vectors", start, (x.shape[-1], self.factors)))
        pairs = Dropout(self.dropout)(pairs, train)
        if self.neural:
            hidden = nn.relu(nn.Dense(2 * self.factors, name="hidden")(pairs))
            pairs = nn.Dense(1, False, kernel_init=zeros, name="out")(hidden)
        return nn.Dense(1, kernel_init=zeros, name="linear")(x)[..., 0] + pairs.sum(axis=-1)
