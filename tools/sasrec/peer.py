"""The PyTorch contender: length buckets, logits at real positions only, and fused AdamW.

Its arguments are the file of inputs and a mode of tools/torch_device.py. It has the default
`sasrec`'s architecture, optimizer, weight averaging and number of events a step, without the
lookahead targets and the sampled softmax that longer histories and larger catalogues turn on.
"""

import copy
import itertools
import json
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from tools import torch_device
from tools.harness import Job
from tools.sasrec.network import SASRec
from tools.sasrec.quality import ndcg

_BUCKET_LENGTHS = (4, 6, 8, 12, 20, 32)
_SCORES_PER_BATCH = 2**27 if torch_device.ON_GPU else 2**22
_K = 10


def _pad_rows(rows: Sequence[Collection[int]], length: int, value: int) -> Tensor:
    lengths = np.array([len(row) for row in rows])
    table = np.full((len(rows), length), value)
    table[np.arange(length) < lengths[:, None]] = list(itertools.chain.from_iterable(rows))
    return torch.tensor(table)


def _group_by_length(
    lengths: Int[np.ndarray, " sequences"], max_length: int
) -> Iterator[tuple[int, Int[np.ndarray, " members"]]]:
    """Each non-empty bucket's padded length, and the indices of its sequences."""
    bounds = [*(bound for bound in _BUCKET_LENGTHS if bound < max_length), max_length]
    buckets = np.searchsorted(bounds, lengths)
    for bucket in np.unique(buckets):
        yield bounds[bucket], np.flatnonzero(buckets == bucket)


class Bucket(NamedTuple):
    """Windows of similar length. `windows` is [count + 1, 2, length]: tokens, and their targets.

    The last window is empty, and pads a batch.
    """

    windows: Tensor
    lengths: Int[np.ndarray, " count"]

    def draw_batches(self, rng: np.random.Generator, target_count: int) -> Tensor:
        """Rows of window indices, all of one shape, with at most `target_count` targets each."""
        row_count = max(int(target_count / self.lengths.mean()), 1)
        order = rng.permutation(len(self.lengths))
        offsets = np.append(0, self.lengths[order].cumsum())
        batches, start = [], 0
        while start < len(order):
            fitting_end = np.searchsorted(offsets, offsets[start] + target_count, "right") - 1
            end = min(start + row_count, fitting_end)
            batches.append(order[start:end])
            start = end
        return _pad_rows(batches, row_count, len(order))


class Peer:
    def __init__(self, inputs: Mapping[str, Any], mode: str = "eager") -> None:
        self.inputs, self.settings = inputs, inputs["settings"]
        self.item_ids = inputs["item_ids"]
        self.item_indices = {item_id: index for index, item_id in enumerate(self.item_ids)}
        self.start_token, max_length = len(self.item_ids), self.settings["max_items"]
        self.requests = [[self.item_ids[item] for item in row] for row in inputs["histories"]]
        self.target_count = -(-max(inputs["events_per_step"], max_length) // 8) * 8
        self.buckets = list(self._make_buckets(inputs["histories"], max_length))
        self.rng = np.random.default_rng(0)

        events = torch.tensor(list(itertools.chain.from_iterable(inputs["histories"])))
        is_trained = events.bincount(minlength=len(self.item_ids)) > 0
        self.model = SASRec(self.settings, inputs["item_attributes"], is_trained)
        self.averaged_model = copy.deepcopy(self.model).requires_grad_(False).eval()
        self.weights: list[Tensor] = list(self.model.parameters())
        self.averages: list[Tensor] = list(self.averaged_model.parameters())
        groups: Any = [
            {"params": [], "weight_decay": decay} for decay in (0, self.settings["weight_decay"])
        ]
        for name, weight in self.model.named_parameters():
            groups[weight.ndim > 1 and "bias" not in name]["params"].append(weight)
        self.optimizer = torch.optim.AdamW(
            groups,
            self.settings["learning_rate"],
            fused=True,
            capturable=torch_device.uses_cuda_graphs(mode),
        )
        self.step_count = torch.zeros(())
        self.compute_loss = torch_device.compile_if_requested(
            self.model.compute_loss, mode, dynamic=True
        )
        self.step = torch_device.capture_if_requested(self._step, mode)

    def _make_buckets(self, histories: list[list[int]], max_length: int) -> Iterator[Bucket]:
        tokens, targets = [], []
        for history in histories:
            shifted = [self.start_token, *history[:-1]]
            for end in range(len(history), 0, -max_length):
                window = slice(max(end - max_length, 0), end)
                tokens.append(shifted[window])
                targets.append(history[window])
        lengths = np.array([len(row) for row in targets])
        for length, members in _group_by_length(lengths, max_length):
            tables = [
                _pad_rows([*(rows[member] for member in members), []], length, padding)
                for rows, padding in ((tokens, 0), (targets, -1))
            ]
            yield Bucket(torch.stack(tables, 1), lengths[members])

    def _autocast(self) -> torch.autocast:
        enabled = self.settings["precision"] == "bfloat16"
        return torch.autocast(torch_device.DEVICE, torch.bfloat16, enabled, cache_enabled=False)

    def _step(self, windows: Tensor) -> None:
        tokens, targets = windows[:, 0].contiguous(), windows[:, 1].flatten()
        # Real positions first. Their number is fixed, so that the step never waits for the host.
        positions = (targets < 0).byte().argsort(stable=True)[: self.target_count]
        self.optimizer.zero_grad()
        with self._autocast():
            loss = self.compute_loss(tokens, positions, targets[positions])
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            decay = (self.step_count / (self.step_count + 9)).clamp(max=self.settings["averaging"])
            torch._foreach_sub_(self.averages, self.weights)
            torch._foreach_mul_(self.averages, decay)
            torch._foreach_add_(self.averages, self.weights)
            self.step_count += 1

    def train_epoch(self) -> None:
        batches = [
            batch
            for bucket in self.buckets
            for batch in bucket.windows[bucket.draw_batches(self.rng, self.target_count)]
        ]
        for index in self.rng.permutation(len(batches)):
            self.step(batches[index])

    @torch.inference_mode()
    def recommend(self) -> list[list[str]]:
        """For each request's item ids, the ids of the best items outside them."""
        histories = [[self.item_indices[item_id] for item_id in row] for row in self.requests]
        max_length = self.settings["max_items"]
        windows = [[self.start_token, *history][-max_length:] for history in histories]
        lengths = np.array([len(window) for window in windows])
        item_vectors = self.averaged_model.embed_items()
        top_items = torch.empty(len(histories), _K, dtype=torch.long)
        batch_size = max(_SCORES_PER_BATCH // len(self.item_ids), 1)
        for length, members in _group_by_length(lengths, max_length):
            for rows in np.split(members, range(batch_size, len(members), batch_size)):
                tokens = _pad_rows([windows[row] for row in rows], length, 0)
                seen = [histories[row] for row in rows]
                seen_rows = np.repeat(np.arange(len(rows)), [len(items) for items in seen])
                seen_items = np.fromiter(itertools.chain.from_iterable(seen), int)
                with self._autocast():
                    states = self.averaged_model(item_vectors, tokens)
                last_states = states[torch.arange(len(rows)), torch.tensor(lengths[rows] - 1)]
                scores = last_states.float() @ item_vectors.T
                scores[torch.tensor(seen_rows), torch.tensor(seen_items)] = -torch.inf
                top_items[torch.tensor(rows)] = scores.topk(_K).indices
        return [[self.item_ids[item] for item in row] for row in top_items.tolist()]

    def measure_quality(self) -> float:
        lists = [[self.item_indices[item_id] for item_id in row] for row in self.recommend()]
        return ndcg(dict(enumerate(lists)), self.inputs["targets"])


def make_jobs(inputs_file: str, mode: str) -> dict[str, Job]:
    peer = Peer(json.loads(Path(inputs_file).read_text()), mode)
    return {
        "epoch": peer.train_epoch,
        "top10": lambda: len(peer.recommend()),
        "quality": peer.measure_quality,
    }


if __name__ == "__main__":
    torch_device.serve(lambda: make_jobs(*sys.argv[1:]))
