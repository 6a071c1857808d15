"""The baselines that need no gradients, and the oracle. None holds a table of items by items."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxrec.nn import Belief
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.evaluation import ComputeReward, Player
from jaxrec.tasks.interactive.examples import TRAIN, Assets, Cases
from jaxrec.tasks.interactive.lists import Listed, Oracle, best_fixed_list
from jaxrec.tasks.interactive.prior import Prior, head_variance
from jaxrec.tasks.interactive.stepwise import Scores, Stepwise

_TUNING_USERS = 512


class _FromLikes(Stepwise):
    def __init__(self, config: KGQRConfig, assets: Assets) -> None:
        super().__init__(config, assets)
        population = assets.population
        self.by_user = population.feedback.matrix(population.members(TRAIN), len(assets.items))
        self.by_item = self.by_user.T.tocsr()


class ItemKNN(_FromLikes):
    """Starts from 0.3 × likes / the most likes. A liked i adds co-likes(i, j) / (likes(i) + 10)."""

    def start(self, batch: int) -> Scores:
        likes = self.assets.likes.astype(np.float32)
        return np.tile(0.3 * likes / likes.max(), (batch, 1))

    def observe(self, memory: Scores, step: int, item: Array, liked: Array) -> tuple[Any, Scores]:
        users = np.flatnonzero(np.asarray(liked))
        items, rows = np.unique(np.asarray(item)[users], return_inverse=True)
        together = (self.by_item[items] @ self.by_user).toarray()
        memory[users] += (together / (self.assets.likes[items, None] + 10).astype(np.float32))[rows]
        return memory, memory


class Gaussian(_FromLikes):
    """The mean of the training users' Gaussian over likes, given the feedback with some noise."""

    def __init__(self, config: KGQRConfig, assets: Assets, noise: float) -> None:
        super().__init__(config, assets)
        self.mean = (assets.likes / self.by_user.shape[0]).astype(np.float32)
        self.noise = noise * head_variance(self.mean)

    def start(self, batch: int) -> Any:
        return np.zeros((batch, 0), np.int32), np.zeros((batch, 0), bool)

    def observe(self, memory: Any, step: int, item: Array, liked: Array) -> tuple[Any, Scores]:
        shown, answers = (np.column_stack(pair) for pair in zip(memory, (item, liked), strict=True))
        # Users with the same answers have been shown the same items, and are worked out once.
        _, some, copies = np.unique(answers, axis=0, return_index=True, return_inverse=True)
        items, place = np.unique(shown[some], return_inverse=True)
        fans, mean, users = self.by_item[items], self.mean[shown[some]], self.by_user.shape[0]
        together = (fans @ fans.T).toarray()[place[:, :, None], place[:, None]] / users
        covariance = together - mean[:, :, None] * mean[:, None] + self.noise * np.eye(step + 1)
        weights = np.linalg.solve(covariance, (answers[some] - mean)[..., None])[..., 0]
        spread = np.zeros((len(items), len(some)), np.float32)
        spread[place, np.arange(len(some))[:, None]] = weights / users
        scores = (self.by_item @ (fans.T @ spread)).T[copies]
        scores += (1 - (weights * mean).sum(axis=1, dtype=np.float32))[copies, None] * self.mean
        return (shown, answers), scores


class Linear(Stepwise):
    """Regresses the feedback on the prior's factors: greedy MF or, with a bonus, LinUCB."""

    def __init__(self, config: KGQRConfig, assets: Assets, noise: float, bonus: float = 0) -> None:
        super().__init__(config, assets)
        self.noise, self.bonus, prior = noise, bonus, assets.prior
        more = np.float32((noise - config.noise) * head_variance(prior.chance))
        self.prior = jax.device_put(dataclasses.replace(prior, noise=prior.noise + more))

    def start(self, batch: int) -> Any:
        factors = self.assets.prior.factors
        variance = jnp.tile((factors**2).sum(axis=1), (batch, 1)) if self.bonus else None
        return Belief.standard(batch, self.config.steps, factors.shape[1]), variance

    def observe(self, memory: Any, step: int, item: Array, liked: Array) -> tuple[Any, Scores]:
        return _regress(self.prior, self.bonus, *memory, step, item, liked)


@functools.partial(jax.jit, donate_argnums=3)
def _regress(
    prior: Prior, bonus: float, belief: Belief, variance: Array | None, step: int, *answer: Array
) -> tuple[Any, Scores]:
    belief = prior.update(belief, step, *answer)
    scores = prior.mean + belief.mean @ prior.factors.T
    if variance is not None:
        variance = jnp.maximum(variance - (belief.gains[:, step] @ prior.factors.T) ** 2, 0)
        scores += bonus * jnp.sqrt(variance)
    return (belief, variance), scores


def create(
    config: KGQRConfig, assets: Assets, validation: Cases, compute_reward: ComputeReward
) -> dict[str, Player]:
    """Each with the setting that does best on `validation`."""
    cases, rng = validation.sample(_TUNING_USERS), np.random.default_rng(config.split_seed)
    listed = functools.partial(Listed, config, assets)

    def tuned(kind: Callable[..., Any], values: Sequence[float], *others: float) -> Any:
        players = (kind(config, assets, *others, value) for value in values)
        return max(players, key=lambda player: compute_reward(player, cases))

    greedy = tuned(Linear, (0.05, 0.25, 1.0))
    return {
        "random": listed(lambda session: rng.random(session.ratings.shape, np.float32)),
        "popular": listed(lambda session: assets.likes),
        "best_fixed_list": best_fixed_list(config, assets),
        "greedy_mf": greedy,
        "item_knn": ItemKNN(config, assets),
        "gaussian": tuned(Gaussian, (0.15, 0.5, 1.5)),
        "linucb": tuned(Linear, (0.1, 0.3, 1.0), greedy.noise),
        "oracle": Oracle(config, assets),
    }
