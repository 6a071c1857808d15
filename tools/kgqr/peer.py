"""KGQR's Q-learning in idiomatic PyTorch, with a batch of users and a Python loop over steps.

It has our savings: one pass of the GCN an update on the nodes in use, candidates as a shared block
and a padded table, and episodes in the replay buffer. An update never waits for the host, so on a
GPU the whole of it, with both loops over steps, can be one CUDA graph.
"""

import copy
import dataclasses
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tools import torch_device
from tools.harness import Job
from tools.kgqr.network import EdgeMatrix, Items, Network, take_rows


@dataclasses.dataclass
class Memory:
    hidden: Tensor
    taste: Tensor
    gains: Tensor
    counts: Tensor
    liked: Tensor
    paths: Tensor


class Agent:
    def __init__(self, arrays: Mapping[str, np.ndarray], mode: str = "eager") -> None:
        self.settings = json.loads(str(arrays["settings"]))
        given = {name: torch.tensor(array) for name, array in arrays.items() if name != "settings"}
        given = {name: x if x.is_floating_point() else x.long() for name, x in given.items()}
        self.given, self.steps, self.items = given, self.settings["steps"], len(given["mean"])
        self.online = Network(given, self.settings)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        future = [p for name, p in self.online.named_parameters() if "future" in name]
        others = [p for name, p in self.online.named_parameters() if "future" not in name]
        groups: Any = [{"params": others}, {"params": future, "lr": 3e-3}]
        capturable = torch_device.uses_cuda_graphs(mode)
        self.optimiser = torch.optim.Adam(
            groups, self.settings["learning_rate"], fused=True, capturable=capturable
        )
        vectors, receivers = given["vectors"], given["receivers"]
        edges, shares = (
            torch.stack([receivers, given["senders"]]),
            1 / receivers.bincount()[receivers],
        )
        means = torch.sparse_coo_tensor(edges, shares, (len(vectors),) * 2)
        in_use = torch.arange(int(given["in_use"]))
        to_items = means.index_select(0, in_use[: self.items]).index_select(1, in_use)
        first_inputs = torch.cat([means @ vectors, vectors], 1)[in_use]
        matrix: Any = EdgeMatrix(to_items) if torch_device.ON_GPU else to_items.to_sparse_csr()
        self.fixed = first_inputs, matrix, given["mean"], given["factors"]
        self.like_counts = given["like_users"].bincount(minlength=int(given["population"]))
        self.like_starts = self.like_counts.cumsum(0) - self.like_counts
        self.like_offsets = torch.arange(int(self.like_counts.max()))
        discount = self.settings["discount"]
        self.horizon = (1 - discount ** torch.arange(self.steps - 1, -1, -1)) / (1 - discount)
        capacity = self.settings["replay"] // self.steps
        self.stored_users = torch.zeros(capacity, dtype=torch.long)
        self.stored_items = torch.zeros(capacity, self.steps, dtype=torch.long)
        self.stored = torch.zeros((), dtype=torch.long)
        self.choose = torch_device.compile_if_requested(self._choose, mode)
        self.observe = torch_device.compile_if_requested(self._observe, mode)
        self.update = torch_device.capture_if_requested(self._update, mode)

    def ratings(self, users: Tensor) -> Tensor:
        """1 for each item that a user likes: [users, items]."""
        is_real = self.like_offsets < self.like_counts[users, None]
        items = self.given["like_items"][
            (self.like_starts[users, None] + self.like_offsets) * is_real
        ]
        return torch.zeros(len(users), self.items).scatter_add_(1, items, is_real.float())

    def _choose(
        self,
        items: Items,
        popular: Items,
        memory: Memory,
        own: Tensor,
        taste: Tensor,
        epsilon: float,
    ) -> Tensor:
        given, state = self.given, self.online.read(memory.hidden, memory.taste, memory.counts)
        likes, turns = memory.counts[:, :1].long(), torch.arange(self.settings["places"])
        rank, width = turns // likes.clamp(min=1), given["nearby"].shape[1]
        source = memory.liked.gather(1, (likes - 1 - turns % likes.clamp(min=1)).clamp(min=0))
        near = given["nearby"][source, rank.clamp(max=width - 1)]
        empty = (likes == 0) | (rank >= width) | (near < 0)
        options, parts = [given["popular"].expand(len(own), -1), near.clamp(min=0)], []
        for chosen, rows in zip(options, (popular, items.rows(options[1])), strict=True):
            paths = memory.paths.gather(1, chosen)
            scores = self.online.score(state, rows, paths, own.gather(1, chosen), taste)
            parts.append(scores.masked_fill(paths < 0, -torch.inf))
        scores = torch.cat([parts[0], parts[1].masked_fill(empty, -torch.inf)], 1)
        if epsilon:
            exploring = (torch.rand(len(own), 1) < epsilon) & (scores > -torch.inf)
            scores = torch.where(exploring, torch.rand_like(scores), scores)
        return torch.cat(options, 1).gather(1, scores.max(1, keepdim=True).indices)[:, 0]

    def _observe(
        self, items: Items, memory: Memory, item: Tensor, liked: Tensor
    ) -> tuple[Tensor, ...]:
        """The next hidden state and taste, and the belief's gain."""
        given, loadings = self.given, self.given["loadings"][item]
        direction = loadings - ((memory.gains @ loadings[..., None]).mT @ memory.gains)[:, 0]
        spread = ((direction * loadings).sum(1) + given["noise"][item]).sqrt()[:, None]
        surprise = liked - given["chance"][item] - (loadings * memory.taste).sum(1)
        hidden = self.online.gru(items.vectors[item], memory.hidden)
        taste = memory.taste + direction * surprise[:, None] / spread**2
        return torch.where(liked[:, None] > 0, hidden, memory.hidden), taste, direction / spread

    @torch.no_grad()
    def unroll(
        self,
        items: Items,
        ratings: Tensor,
        taste: Tensor | None = None,
        epsilon: float = 0,
        shown: Tensor | None = None,
    ) -> list[Tensor]:
        """Plays, or follows `shown`. For each step: that item and the best, and the state."""
        given, (batch, rank) = self.given, (len(ratings), items.factors.shape[1])
        own = ratings * (taste is not None) / len(given["tastes"])
        taste = torch.zeros(batch, rank) if taste is None else taste
        memory = Memory(
            hidden=torch.zeros(batch, self.settings["width"]),
            taste=torch.zeros(batch, rank),
            gains=torch.zeros(batch, self.steps, rank),
            counts=torch.zeros(batch, 2),
            liked=torch.zeros(batch, self.steps, dtype=torch.long),
            paths=torch.zeros(batch, self.items),
        )
        popular, users, trace = items.rows(given["popular"]), torch.arange(batch), []
        for step in range(self.steps):
            best = given["opening"].expand(batch).contiguous()
            best = self.choose(items, popular, memory, own, taste, epsilon) if step else best
            item = best if shown is None else shown[:, step].contiguous()
            pair, liked = torch.stack([item, best], 1), ratings[users, item]
            evidence = memory.paths.gather(1, pair), own.gather(1, pair)
            trace.append((pair, liked, memory.taste, memory.counts, *evidence))
            memory.hidden, memory.taste, memory.gains[:, step] = self.observe(
                items, memory, item, liked
            )
            memory.liked[users, memory.counts[:, 0].long()] = item
            memory.counts = memory.counts + torch.stack([liked, 1 - liked], 1)
            added = given["strengths"][item] * liked[:, None]
            memory.paths.scatter_add_(1, given["nearby"][item].clamp(min=0), added)
            memory.paths.scatter_(1, item[:, None], -torch.inf)
        return [torch.stack(column, 1) for column in zip(*trace, strict=True)]

    def loss(self, items: Items, rows: Tensor, shown: Tensor) -> Tensor:
        """Of the episodes `shown` to the training users in `rows`."""
        taste, discount = self.given["tastes"][rows], self.settings["discount"]
        ratings, frozen = self.ratings(self.given["users"][rows]), Items(*map(Tensor.detach, items))
        pairs, liked, tastes, counts, paths, own = self.unroll(frozen, ratings, taste, shown=shown)
        runs = [torch.zeros(len(rows))]
        for answer in liked.T[:-1]:
            runs.append(
                torch.where(answer > 0, runs[-1].clamp(min=0) + 1, runs[-1].clamp(max=0) - 1)
            )

        def q(network: Network, vectors: Tensor) -> Tensor:
            states = [torch.zeros(len(rows), self.settings["width"])]
            for vector, answer in zip(
                take_rows(vectors, shown).unbind(1)[:-1], liked.T, strict=False
            ):
                states.append(
                    torch.where(answer[:, None] > 0, network.gru(vector, states[-1]), states[-1])
                )
            state = network.read(torch.stack(states, 1), tastes, counts)
            future = network.future(torch.cat([state[0], torch.stack(runs, 1)[..., None] / 8], 2))
            chosen = network.describe(
                take_rows(vectors, pairs), items.mean[pairs], items.factors[pairs]
            )
            scores = network.score(state, chosen, paths, own, taste[:, None])
            return scores + future * self.horizon[:, None]

        ahead = q(self.target, self.target.vectors(*self.fixed[:2]))[:, 1:, 1]
        targets = liked + discount * torch.nn.functional.pad(ahead, (0, 1))
        return torch.nn.functional.huber_loss(q(self.online, items.vectors)[..., 0], targets)

    def _update(self, rows: Tensor) -> None:
        items, given = self.online.encode(*self.fixed), self.given
        ratings, frozen = self.ratings(given["users"][rows]), Items(*map(Tensor.detach, items))
        pairs, *_ = self.unroll(frozen, ratings, given["tastes"][rows], self.settings["epsilon"])
        places = (self.stored + torch.arange(len(rows))) % len(self.stored_users)
        self.stored_users[places], self.stored_items[places] = rows, pairs[..., 0]
        self.stored += len(rows)
        drawn = torch.randint(2**31, (len(rows),)) % self.stored.clamp(max=len(self.stored_users))
        self.optimiser.zero_grad()
        self.loss(items, self.stored_users[drawn], self.stored_items[drawn]).backward()
        self.optimiser.step()
        with torch.no_grad():
            old: list[Tensor] = list(self.target.parameters())
            torch._foreach_lerp_(old, list(self.online.parameters()), self.settings["target_rate"])

    def epoch(self) -> None:
        users, episodes = len(self.given["users"]), self.settings["episodes"]
        order = torch.randperm(users).repeat(-(-episodes // users))[:episodes]
        for rows in order.split(self.settings["batch_size"]):
            self.update(rows)

    @torch.no_grad()
    def quality(self) -> float:
        items, chunks = self.online.encode(*self.fixed), self.given["validation"].split(512)
        with torch.compiler.set_stance("force_eager"):
            rewards = [self.unroll(items, self.ratings(users))[1] for users in chunks]
        return float(torch.cat(rewards).mean())


def jobs() -> dict[str, Job]:
    agent = Agent(dict(np.load(Path(sys.argv[1]) / "inputs.npz")), sys.argv[2])
    return {"epoch": agent.epoch, "quality": agent.quality}


if __name__ == "__main__":
    torch_device.serve(jobs)
