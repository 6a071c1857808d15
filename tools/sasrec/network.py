"""The default SASRec in PyTorch, for rows that hold one sequence each, padded on the right."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_INIT_STD = 0.02


def _make_linear(input_size: int, output_size: int) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    nn.init.normal_(layer.weight, std=_INIT_STD)
    nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        width = settings["width"]
        self.head_count = settings["heads"]
        self.query_key_value = _make_linear(width, 3 * width)
        self.output = _make_linear(width, width)
        self.query_key_value.weight.data[2 * width :] += torch.eye(width)
        self.output.weight.data += torch.eye(width)
        self.expand = _make_linear(width, settings["feed_forward"])
        self.contract = _make_linear(settings["feed_forward"], width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings["dropout"])
        self.attention_dropout = nn.Dropout(settings["attention_dropout"])

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """Most sequences have under 10 items, a fraction of a fused attention kernel's tile."""
        projected = self.query_key_value(x).unflatten(2, (3, self.head_count, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        weights = (query @ key.mT * query.shape[-1] ** -0.5 + bias).softmax(-1)
        mixed = (self.attention_dropout(weights) @ value).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.dropout(self.output(mixed)))
        return self.feed_forward_norm(x + self.dropout(self.contract(self.expand(x).relu())))


class SASRec(nn.Module):
    """Token `item_count` starts a sequence. `is_trained` marks the items with training events."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        item_attributes: Sequence[Sequence[int]],
        is_trained: Tensor,
    ) -> None:
        super().__init__()
        width, max_length = settings["width"], settings["max_items"]
        attribute_counts = torch.tensor([len(row) for row in item_attributes])
        attributes = [attribute for row in item_attributes for attribute in row]
        self.attributes = torch.tensor(attributes, dtype=torch.long)
        self.owners = torch.repeat_interleave(attribute_counts)
        self.attribute_weights = attribute_counts.rsqrt()[self.owners, None]
        self.is_trained = is_trained[:, None]
        self.item_embeddings, self.attribute_embeddings, self.start_embedding = (
            nn.Parameter(_INIT_STD * torch.randn(row_count, width))
            for row_count in (len(item_attributes), max(attributes, default=0) + 1, 1)
        )
        # By distance: a row for each attention head, and a last row for the shortcut.
        powers = torch.cat([torch.linspace(0.5, 1.5, settings["heads"]), torch.ones(1)])
        self.distance_bias = nn.Parameter(-powers[:, None] * torch.arange(max_length).log1p())
        self.input_norm = nn.LayerNorm(width, eps=1e-6)
        self.dropout = nn.Dropout(settings["dropout"])
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings["layers"]))

    def embed_items(self) -> Tensor:
        vectors = self.attribute_embeddings.index_select(0, self.attributes)
        own_vectors = self.item_embeddings * self.is_trained
        return own_vectors.index_add(0, self.owners, vectors * self.attribute_weights)

    def forward(self, item_vectors: Tensor, tokens: Tensor) -> Tensor:
        """The state after each token: [rows, length, width]."""
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        distances = positions[:, None] - positions
        bias = self.distance_bias.index_select(1, distances.abs().flatten())
        bias = bias.unflatten(1, distances.shape).masked_fill(distances < 0, -torch.inf)
        table = torch.cat([item_vectors, self.start_embedding])
        inputs = table.index_select(0, tokens.flatten()).unflatten(0, tokens.shape)
        x = inputs = self.dropout(self.input_norm(inputs))
        for block in self.blocks:
            x = block(x, bias[:-1])
        return 0.5 * x + 0.7 * bias[-1].softmax(-1) @ inputs

    def compute_loss(self, tokens: Tensor, positions: Tensor, targets: Tensor) -> Tensor:
        """The full softmax at the flat `positions` alone. A target of -1 is padding."""
        item_vectors = self.embed_items()
        states = self(item_vectors, tokens).flatten(0, 1).index_select(0, positions)
        return functional.cross_entropy(states @ item_vectors.T, targets, ignore_index=-1)
