"""What a run keeps of the data, and its split into training, validation and test users."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Int

from jaxrec.data import needs
from jaxrec.data.ids import Ids
from jaxrec.errors import InputError
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.factorisation import Factors, factorise
from jaxrec.tasks.interactive.feedback import ABOVE_THE_MIDDLE, Feedback, Scale
from jaxrec.tasks.interactive.knowledge import Knowledge, Neighbourhoods
from jaxrec.tasks.interactive.prior import Prior, Tastes, from_factors, from_likes
from jaxrec.tasks.interactive.simulators import Factorised, Logged, Simulator
from jaxrec.tasks.split import TEST, TRAIN, VALIDATION, Split

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset

_SPLIT, _SIMULATOR, _SURVEY = range(3)  # Separate streams of random numbers.
_MOST_SURVEYED = 2048
# The simulator fits noisy ratings. The survey's are exact.
_SIMULATOR_PENALTY, _SURVEY_PENALTY = 0.1, 0.002


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """The users, and all that simulates them. The policy is never given it.

    Attributes:
        part: `TRAIN`, `VALIDATION` or `TEST`.
        factors: Those of the `mf` simulator; empty for `logged`.
    """

    users: Ids
    part: Int[np.ndarray, " users"]
    feedback: Feedback
    factors: Factors

    def members(self, part: int) -> Int[np.ndarray, " members"]:
        return np.flatnonzero(self.part == part).astype(np.int32)

    def simulator(self, items: int, eta: float) -> Simulator:
        if len(self.factors.users):
            model = Factorised(*jax.device_put((self.factors.users, self.factors.items)))
            return Simulator(model, self.feedback.threshold, eta)
        likes = self.feedback.likes
        arrays = np.pad(likes.values, (0, 1)), likes.starts, likes.ends  # None may be empty.
        values, starts, ends = jax.device_put([array.astype(np.int32) for array in arrays])
        return Simulator(Logged(values, starts, ends, items), 1, eta)


@dataclasses.dataclass(frozen=True, eq=False)
class Assets:
    """All but `population` and `scale` comes from the training users alone.

    Attributes:
        likes: How many of them like each item.
        tastes: Of those that the prior was fitted to.
        survey: With `mf`, the agent's own factorisation of the ratings that they gave it.
    """

    items: Ids
    titles: list[str]
    scale: Scale
    population: Population
    likes: Int[np.ndarray, " items"]
    prior: Prior
    tastes: Tastes
    survey: Factors
    knowledge: Knowledge
    neighbourhoods: Neighbourhoods

    @property
    def opening(self) -> int:
        """The item that every episode starts with."""
        return int(self.likes.argmax())


@dataclasses.dataclass(frozen=True, eq=False)
class Cases:
    """Held-out users, each of whom gets one episode."""

    population: Population
    users: Int[np.ndarray, " cases"]
    unscored: dict[str, int] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.users)

    def sample(self, most: int) -> "Cases":
        """At most `most` of them, always the same ones."""
        users = np.sort(np.random.default_rng(0).permutation(self.users)[:most])
        return dataclasses.replace(self, users=users)


Examples = Split[Cases]


def prepare(config: KGQRConfig, data: "Dataset") -> Assets:
    items, scale = len(data.items), Scale.create(data.interactions.rating, config.liked_from)
    population = _population(config, data, scale, np.arange(items), items)
    if items < config.steps:
        raise InputError(
            f"an episode shows {config.steps} different items, and the catalogue has {items}: "
            "train with fewer --steps"
        )
    matrix = population.feedback.matrix(population.members(TRAIN), items)
    if not matrix.nnz:
        raise InputError(
            "no training user likes any item: set --liked_from to a lower rating or, if every "
            "event is negative, leave a column unread with --columns=quantity: or --columns=event:"
        )
    likes, survey = matrix.sum(axis=0).astype(np.int32), Factors.none()
    if config.simulator == "logged":
        fitted, tastes = from_likes(matrix, config.rank, config.noise)
    else:
        survey, threshold = _survey(config, population), population.feedback.threshold
        fitted, tastes = from_factors(survey, threshold, config.rank, config.noise)
    graph = data.knowledge()
    stated = np.append(population.part, TRAIN)[graph.author] == TRAIN
    knowledge = Knowledge.create(graph, stated & config.graph)
    near = Neighbourhoods.create(knowledge, config.hops, config.neighbours, likes)
    return Assets(
        data.items, data.titles, scale, population, likes, fitted, tastes, survey, knowledge, near
    )


def split(config: KGQRConfig, assets: Assets) -> Examples:
    population = assets.population
    train, validation, test = map(population.members, (TRAIN, VALIDATION, TEST))
    sizes = {"train": len(train), "validation": len(validation), "test": len(test)}
    if config.simulator == "mf":
        sizes["survey_interactions"] = config.survey * len(assets.items)
    return Examples(Cases(population, validation), Cases(population, test) or None, sizes)


def test_cases(config: KGQRConfig, assets: Assets, data: "Dataset") -> Cases:
    """Of `data`, the run's own test users and a fifth of the new ones, over the run's catalogue."""
    config, run = dataclasses.replace(config, train_on_all=False), assets.population
    renumbered = data.items.within(assets.items)
    if (renumbered < 0).all():
        raise InputError("no test user can be scored: the data has no item of the run's catalogue")
    population = _population(config, data, assets.scale, renumbered, len(assets.items))
    known = data.users.within(run.users)
    scored = np.where(known >= 0, run.part[known], population.part) == TEST
    if not scored.any():
        raise InputError(
            "no test user can be scored: the data has none of the run's, and no new one"
        )
    outside = scored[data.interactions.user] & (renumbered[data.interactions.item] < 0)
    unscored = {"events outside the run's catalogue": int(outside.sum())}
    return Cases(population, np.flatnonzero(scored).astype(np.int32), unscored)


def _population(
    config: KGQRConfig,
    data: "Dataset",
    scale: Scale,
    renumbered: Int[np.ndarray, " known"],
    items: int,
) -> Population:
    """A fifth of the users test and a tenth validate. Items renumbered as -1 are left out."""
    users = len(data.users)
    needs.interactive(data)
    place = np.random.default_rng([config.split_seed, _SPLIT]).permutation(users).argsort()
    part = np.where(place < users // 5 + users // 10, VALIDATION, TRAIN)
    part[place < users // 5] = TRAIN if config.train_on_all else TEST
    feedback = Feedback.create(data, scale).renumber(renumbered)
    if config.simulator == "logged":
        return Population(data.users, part, feedback, Factors.none())
    rng = np.random.default_rng([config.split_seed, _SIMULATOR])
    user, item = feedback.histories.cells()[0], feedback.histories.values
    rating = np.where(np.isnan(feedback.rating) & ~feedback.liked, -1, feedback.rating)
    # With no low rating there is little to tell a like from, but items drawn at random.
    if not (feedback.rating < feedback.threshold).any():
        others = data.negatives[:, 0], renumbered[data.negatives[:, 1]]
        others = others if len(data.negatives) else (user, rng.integers(items, size=len(user)))
        labels = np.where(feedback.liked, 1, -1).astype(np.float32)
        rating = np.append(labels, np.full(len(others[0]), -1))
        user, item = np.append(user, others[0]), np.append(item, others[1])
        feedback = Feedback(feedback.histories, labels, ABOVE_THE_MIDDLE)
    rated = ~np.isnan(rating) & (item >= 0)
    fit = functools.partial(factorise, user[rated], item[rated], rating[rated])
    return Population(data.users, part, feedback, fit((users, items), _SIMULATOR_PENALTY, rng))


def _survey(config: KGQRConfig, population: Population) -> Factors:
    """Shows each item to random training users, and factorises the ratings that they give."""
    rng, items = np.random.default_rng([config.seed, _SURVEY]), len(population.factors.items)
    users = rng.permutation(population.members(TRAIN))[:_MOST_SURVEYED]
    item = np.tile(np.arange(items), config.survey)
    user = np.sort(rng.integers(len(users), size=len(item)))
    item = rng.permutation(item)
    ratings, rate = np.empty(len(item), np.float32), jax.jit(Factorised.ratings)
    model = population.simulator(items, 0.0).model
    for first in range(0, len(users), 128):
        asked = slice(*user.searchsorted([first, first + 128]))
        given = np.asarray(rate(model, np.resize(users[first : first + 128], 128)))
        ratings[asked] = given[user[asked] - first, item[asked]]
    return factorise(user, item, ratings, (len(users), items), _SURVEY_PENALTY, rng)
