"""The PyTorch side. Its documents are made in advance.

On a CPU, each batch is sorted by length and run in parts that fit the cache, without the padding
that a part has in common. On a GPU, a training batch is run whole and never waits for the host.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tools import torch_device
from tools.daml.network import DAML
from tools.harness import Job
from tools.torch_device import ON_GPU

_PAIRS_AT_ONCE = 1024 if ON_GPU else 8


class Peer:
    def __init__(self, arrays: Mapping[str, np.ndarray], mode: str = "eager") -> None:
        self.settings = settings = json.loads(str(arrays["settings"]))
        self.given = {name: torch.tensor(x) for name, x in arrays.items() if name != "settings"}
        self.model = DAML(self.given, settings["dropout"])
        self.forward = torch_device.compile_if_requested(self.model, mode, dynamic=not ON_GPU)
        groups: Any = [
            {"params": [], "weight_decay": decay} for decay in (0, settings["weight_decay"])
        ]
        for name, weight in self.model.named_parameters():
            groups[weight.ndim > 1 and "ids" not in name]["params"].append(weight)
        capturable = torch_device.uses_cuda_graphs(mode)
        self.optimiser = torch.optim.AdamW(
            groups, settings["learning_rate"], fused=True, capturable=capturable
        )
        self.step = torch_device.capture_if_requested(self._step, mode)

    def _split_batch(self, part: str, rows: Tensor) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """Some of `rows` at a time, and their users' and items' documents."""
        texts = [self.given[f"{part}/{name}"] for name in ("user_text", "item_text")]
        if ON_GPU and part == "train":
            yield rows, [text[rows] for text in texts]
            return
        lengths = [(text[rows] > 0).sum(1) for text in texts]
        for some in (lengths[0] * lengths[1]).argsort().split(_PAIRS_AT_ONCE):
            ends, chosen = [max(int(length[some].max()), 32) for length in lengths], rows[some]
            yield chosen, [text[chosen, :end] for text, end in zip(texts, ends, strict=True)]

    def rate(self, part: str, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Some of `rows` at a time, and their ratings."""
        user, item = self.given[f"{part}/user"], self.given[f"{part}/item"]
        enabled = self.settings["precision"] == "bfloat16"
        for chosen, texts in self._split_batch(part, rows):
            with torch.autocast(user.device.type, torch.bfloat16, enabled, cache_enabled=False):
                ratings = self.forward(*texts, user[chosen], item[chosen])
            yield chosen, ratings

    def gradients(self, rows: Tensor) -> Tensor:
        """Of the loss on these training rows, which it returns."""
        given, model, total = self.given, self.model.train(), torch.zeros(())
        self.optimiser.zero_grad()
        for some, ratings in self.rate("train", rows):
            ids = (
                model.user.ids[given["train/user"][some]],
                model.item.ids[given["train/item"][some]],
            )
            penalty = self.settings["id_penalty"] * torch.cat(ids).square().sum()
            loss = ((ratings - given["train/target"][some]).square().sum() + penalty) / len(rows)
            loss.backward()
            total += loss.detach()
        return total

    def _step(self, rows: Tensor) -> None:
        self.gradients(rows)
        self.optimiser.step()

    def train(self) -> None:
        for rows in torch.arange(len(self.given["train/user"])).split(self.settings["batch_size"]):
            self.step(rows)

    @torch.inference_mode()
    def predict(self, part: str) -> Tensor:
        self.model.eval()
        ratings = torch.empty(len(self.given[f"{part}/user"]))
        for some, found in self.rate(part, torch.arange(len(ratings))):
            ratings[some] = found
        return ratings

    def rank(self) -> list[int]:
        scores = self.given["catalogue/usual"] + self.predict("catalogue")
        return self.given["catalogue/item"][scores.topk(10).indices].tolist()

    def quality(self) -> float:
        with torch.compiler.set_stance("force_eager"):
            errors = self.predict("validation") - self.given["validation/target"]
        return float(errors.square().mean())


def jobs() -> dict[str, Job]:
    torch._dynamo.config.recompile_limit = 64  # Or some lengths would be left uncompiled.
    peer = Peer(dict(np.load(Path(sys.argv[1]) / "inputs.npz")), sys.argv[2])
    return {"train": peer.train, "rank": peer.rank, "quality": peer.quality}


if __name__ == "__main__":
    torch_device.serve(jobs)
