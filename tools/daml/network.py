"""The default DAML in idiomatic PyTorch, made from our weights. It is also the parity oracle."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

EPSILON = 1e-3


def _layer(layer: Any, weight: Tensor, bias: Tensor | None = None) -> nn.Module:
    layer.weight = nn.Parameter(weight.contiguous().clone())
    layer.bias = None if bias is None else nn.Parameter(bias.flatten().clone())
    return layer


def _linear(given: Mapping[str, Tensor], name: str) -> nn.Module:
    kernel = given[f"network/{name}/kernel"]
    return _layer(nn.Linear(*kernel.shape), kernel.T, given.get(f"network/{name}/bias"))


class Tower(nn.Module):
    """One side. Its tensors are batch by channels by length, and its windows hold 3 words."""

    def __init__(self, given: Mapping[str, Tensor], side: int) -> None:
        super().__init__()

        def convolution(weight: Tensor, bias: str, padding: int = 1) -> nn.Module:
            layer = nn.Conv1d(weight.shape[1], len(weight), 3, padding=padding)
            return _layer(layer, weight, given[f"network/{bias}/bias"])

        gate = given[f"network/local_{side}/taps/kernel"]
        first = given[f"network/convolution_{side}/windows/kernel"].unflatten(0, (3, -1))
        second = given[f"network/pooling_{side}/taps/kernel"].unflatten(1, (3, -1))
        self.gate = convolution(gate[None], f"local_{side}")
        self.first = convolution(first.permute(2, 1, 0), f"convolution_{side}/windows")
        self.second = convolution(second.permute(2, 0, 1), f"pooling_{side}", padding=0)
        self.dense = _linear(given, f"dense_{side}")
        self.ids = nn.Parameter(given[f"ids/{side}/id_table"][:, :-1].clone())

    def features(self, words: Tensor, mask: Tensor) -> Tensor:
        return torch.tanh(self.first(words * torch.sigmoid(self.gate(words)))) * mask[:, None]

    def pool(self, features: Tensor, sums: Tensor, mask: Tensor) -> Tensor:
        count, weights = mask.sum(1, keepdim=True), (sums + 1e-3) * mask
        weights = weights * count / weights.sum(1, keepdim=True).clamp(min=1e-3)
        x = functional.pad(features * weights[:, None].to(features.dtype), (2, 2))
        pooled = torch.tanh(self.second(x[..., :-2] + x[..., 1:-1] + x[..., 2:]))
        return self.dense((pooled * mask[:, None]).sum(2, dtype=torch.float32) / count.clamp(min=1))


class DAML(nn.Module):
    def __init__(self, given: Mapping[str, Tensor], dropout: float) -> None:
        super().__init__()
        self.words = functional.pad(given["vectors"], (0, 0, 1, 0))
        self.user, self.item, self.dropout = Tower(given, 0), Tower(given, 1), nn.Dropout(dropout)
        self.factors = nn.Parameter(given["network/machine/vectors"].clone())
        names = ("linear", "hidden", "out")
        self.linear, self.hidden, self.out = (_linear(given, f"machine/{name}") for name in names)

    def forward(self, user_text: Tensor, item_text: Tensor, user: Tensor, item: Tensor) -> Tensor:
        """Texts hold words from 1, and then zeros."""
        u_mask, v_mask = user_text > 0, item_text > 0
        u = self.user.features(functional.embedding(user_text, self.words).mT, u_mask)
        v = self.item.features(functional.embedding(item_text, self.words).mT, v_mask)
        # One more coordinate puts ε under cdist's root.
        distances = torch.cdist(
            functional.pad(u.mT, (0, 1), value=EPSILON**0.5), functional.pad(v.mT, (0, 1))
        )
        with torch.autocast(user.device.type, enabled=False):
            attention = 1 / (1 + distances)
            rows = (attention * v_mask[:, None]).sum(2)
            columns = (attention * u_mask[..., None]).sum(1)
        sides = self.user.pool(u, rows, u_mask), self.item.pool(v, columns, v_mask)
        with torch.autocast(user.device.type, enabled=False):
            x = torch.cat([sides[0] + self.user.ids[user], sides[1] + self.item.ids[item]], 1)
            pairs = self.dropout(((x @ self.factors) ** 2 - x**2 @ self.factors**2) / 2)
            return (self.linear(x) + self.out(torch.relu(self.hidden(pairs))))[:, 0]
