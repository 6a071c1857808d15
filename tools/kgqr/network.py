"""The default KGQR network in PyTorch, made from our weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Items(NamedTuple):
    vectors: Tensor
    values: Tensor
    keys: Tensor
    mean: Tensor
    factors: Tensor

    def rows(self, items: Tensor) -> "Items":
        return Items(self.vectors, *(take_rows(table, items) for table in self[1:]))


def take_rows(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, whose gradient is a plain scatter-add, not a sort."""
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


class EdgeMatrix:
    """A sparse matrix as lists of edges. Unlike CSR, its gradient can run in a CUDA graph."""

    def __init__(self, matrix: Tensor) -> None:
        matrix = matrix.coalesce()
        self._rows, self._columns = matrix.indices()
        self._values, self._row_count = matrix.values()[:, None], len(matrix)

    def __len__(self) -> int:
        return self._row_count

    def __matmul__(self, dense: Tensor) -> Tensor:
        terms = dense.index_select(0, self._columns) * self._values
        return dense.new_zeros(len(self), dense.shape[1]).index_add(0, self._rows, terms)


def _match(queries: Tensor, keys: Tensor) -> Tensor:
    return queries @ keys.T if keys.ndim == 2 else (queries[..., None, :] @ keys.mT)[..., 0, :]


class Network(nn.Module):
    def __init__(self, given: Mapping[str, Tensor], settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings, self.users = settings, len(given["tastes"])

        def linear(name: str) -> nn.Linear:
            layer = nn.Linear(*given[f"params/{name}/kernel"].shape)
            layer.weight.data = given[f"params/{name}/kernel"].T.contiguous()
            layer.bias.data = given[f"params/{name}/bias"].clone()
            return layer

        def mlp(name: str) -> nn.Sequential:
            return nn.Sequential(linear(f"{name}/layers_0"), nn.ReLU(), linear(f"{name}/layers_2"))

        self.gcn = nn.ParameterList(given[f"params/gcn/kernel_{n}"].clone() for n in range(2))
        self.gru = nn.GRUCell(settings["width"], settings["width"])
        for ours, theirs in (("gru/inputs", "ih"), ("gru", "hh")):
            for name, weight in linear(ours).named_parameters():
                setattr(self.gru, f"{name}_{theirs}", weight)
        self.value, self.key, self.query = (
            mlp("heads/value"),
            *map(linear, ("heads/key", "heads/query")),
        )
        self.gates, self.revise, self.future = map(mlp, ("gates", "revise", "future"))

    def vectors(self, first_inputs: Tensor, means: Tensor) -> Tensor:
        """`first_inputs` are the frozen vectors after their neighbours' means."""
        hidden = torch.relu(first_inputs @ self.gcn[0])
        return torch.relu(torch.cat([means @ hidden, hidden[: len(means)]], 1) @ self.gcn[1])

    def describe(self, vectors: Tensor, mean: Tensor, factors: Tensor) -> Items:
        return Items(vectors, self.value(vectors)[..., 0], self.key(vectors), mean, factors)

    def encode(self, first_inputs: Tensor, means: Tensor, mean: Tensor, factors: Tensor) -> Items:
        return self.describe(self.vectors(first_inputs, means), mean, factors)

    def read(self, hidden: Tensor, taste: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
        """All that depends on the state alone."""
        known = torch.cat([hidden, taste, counts.log1p() / 2], -1)
        gates = self.gates(counts.log1p()).exp()
        query = self.query(known) * self.settings["head_width"] ** -0.5
        return known, query, gates[..., 1:2] * taste + 0.3 * self.revise(known), gates

    def score(
        self, state: tuple[Tensor, ...], items: Items, paths: Tensor, own: Tensor, own_taste: Tensor
    ) -> Tensor:
        _, query, taste, gates = state
        level, _, doubt, unseen, by_paths, reach = gates.split(1, -1)
        usual = (items.mean - own).clamp(min=0) + unseen / self.users
        shift = _match(taste, items.factors) - own * (own_taste * taste).sum(-1, keepdim=True)
        rarity = 1 / (1 + usual * (reach * self.users / 4))
        linear = usual + (1 - rarity * (doubt / (1 + doubt))) * shift
        positive = linear + (linear**2 + usual**2 / 4).sqrt()
        learned = rarity * (items.values + _match(query, items.keys))
        return (level / 2 * positive + 0.05 * by_paths * paths) * learned.clamp(-8, 8).exp()
