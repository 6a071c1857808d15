"""The protocol: one episode for each held-out user, then a ranking of rare and new items."""

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxrec.evaluation.chunks import require_finite
from jaxrec.evaluation.metrics import Results
from jaxrec.evaluation.ranking import chunk_size
from jaxrec.tasks.interactive import simulators
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import Assets, Cases
from jaxrec.tasks.interactive.lists import Oracle, best_fixed_list
from jaxrec.tasks.interactive.simulators import Episodes, Session, Simulator
from jaxrec.training import mesh
from jaxrec.training.devices import scores_at_once

MOST_LIKES_OF_A_RARE_ITEM = 4
_BOUNDS: weakref.WeakKeyDictionary[Cases, list[np.ndarray]] = weakref.WeakKeyDictionary()


class Player(Protocol):
    """The agent, a baseline or the oracle."""

    @property
    def config(self) -> KGQRConfig: ...

    @property
    def assets(self) -> Assets: ...

    def play(
        self, simulator: Simulator, session: Session
    ) -> tuple[Episodes, Float[Any, "batch items"]]:
        """An episode for each user, and then a score for each item."""


ComputeReward = Callable[[Player, Cases], float]


def episodes_of(player: Player, cases: Cases) -> Iterator[tuple[Episodes, Any, Any]]:
    """For a chunk of users at a time: the episodes, the last scores, and all that they like."""
    items = len(player.assets.items)
    simulator = cases.population.simulator(items, player.config.eta)
    size = mesh.evenly(chunk_size(items, scores_at_once(), most=128))
    for first in range(0, len(cases), size):
        users = cases.users[first : first + size]
        session = _reset(simulator, np.resize(users, size))
        played = mesh.to_host((*player.play(simulator, session), session.ratings))
        episodes, scores, ratings = jax.tree.map(operator.itemgetter(slice(len(users))), played)
        require_finite(np.nan_to_num(scores.max(axis=1), nan=np.inf, posinf=np.inf))
        yield episodes, scores, ratings >= simulator.threshold


def _rewards(player: Player, cases: Cases) -> Float[np.ndarray, " cases"]:
    rewards = [episodes.reward for episodes, *_ in episodes_of(player, cases)]
    return np.concatenate(rewards).mean(axis=1, dtype=np.float64)


def mean_reward(player: Player, cases: Cases) -> float:
    return float(_rewards(player, cases).mean())


def evaluate(player: Player, cases: Cases) -> Results:
    parts = [_figures(player.assets, *chunk) for chunk in episodes_of(player, cases)]
    values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if cases not in _BOUNDS:
        known = player.config, player.assets
        ends: list[Player] = [best_fixed_list(*known), Oracle(*known)]
        _BOUNDS[cases] = [_rewards(end, cases) for end in ends]
    fixed, best = _BOUNDS[cases]
    # Each user is compared with the same user's fixed list, so that the interval is a paired one.
    values["gap_closed"] = (values["reward"] - fixed) / ((best - fixed).mean() or np.nan)
    values = {name: column for name, column in values.items() if not np.isnan(column).all()}
    names = cases.population.users.names
    return Results(values, cases.users, {"user": [names[user] for user in cases.users.tolist()]})


_reset = jax.jit(simulators.reset)


def _figures(
    assets: Assets,
    episodes: Any,
    scores: Float[np.ndarray, "users items"],
    likes: Bool[np.ndarray, "users items"],
) -> dict[str, Float[np.ndarray, " users"]]:
    """A figure is NaN for a user who likes none of the items that it is about."""
    steps = episodes.item.shape[1]

    def recall(kind: Bool[np.ndarray, " items"]) -> np.ndarray:
        wanted = np.count_nonzero(likes & kind, axis=1)
        return (episodes.liked & kind[episodes.item]).sum(axis=1) / np.where(wanted, wanted, np.nan)

    new = assets.likes == 0
    kinds = {"rare": ~new & (assets.likes <= MOST_LIKES_OF_A_RARE_ITEM), "new": new}
    figures = {"reward": episodes.reward.mean(axis=1, dtype=np.float64)}
    figures[f"precision@{steps}"] = episodes.liked.mean(axis=1)
    figures[f"recall@{steps}"] = recall(np.ones_like(new))
    figures |= {f"recall@{steps}/{name}": recall(kind) for name, kind in kinds.items()}
    unshown = np.ones_like(likes)
    np.put_along_axis(unshown, episodes.item, False, axis=1)
    for name, kind in kinds.items():
        some = (
            table.compress(kind, axis=1) for table in (scores, likes & unshown, ~likes & unshown)
        )
        figures[f"auc/{name}"] = np.array([auc(*row) for row in zip(*some, strict=True)])
    return figures


def auc(
    scores: Float[np.ndarray, " items"],
    liked: Bool[np.ndarray, " items"],
    others: Bool[np.ndarray, " items"],
) -> float:
    """The chance that a liked item outscores one of the others. A tie counts half."""
    if not (liked.any() and others.any()):
        return np.nan
    high, low = np.sort(scores.compress(liked)), np.sort(scores.compress(others))
    return (low.searchsorted(high, "left") + low.searchsorted(high, "right")).mean() / 2 / len(low)
