"""What a run keeps of the data, and its split into training histories and held-out cases."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int

from jaxrec.data import needs
from jaxrec.data.ids import Ids, pair_keys
from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError
from jaxrec.tasks.sequence.config import SequenceConfig
from jaxrec.tasks.sequence.feedback import NegativeEvents
from jaxrec.tasks.sequence.transitions import Transitions, no_transitions
from jaxrec.tasks.split import TEST, TRAIN, VALIDATION, Split

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset

MOST_REVEALED = 3
# By default a part has at most this many scores, some 20 seconds of two cores, or this many cases.
_MOST_SCORES, _FEWEST_CASES = 2**33, 8192
# From this share of repeats, a calibrated list of the default 10 items holds one on average.
_MIN_REPEAT_SHARE = 1 / 10
_UNSAMPLED = "outside the fixed sample (--eval_cases=0 scores all)"


@dataclasses.dataclass(frozen=True, eq=False)
class Assets:
    """The catalogue, and each user's whole history of positive events with its two cuts.

    Attributes:
        basket: For each event, the index of the first one that its user made at that time.
        validation_start: For each user, the index of the first event not trained on.
        test_start: Likewise, of the first event neither trained nor validated on.
        transitions: Empty for a model that does not use them.
        triples: The graph, over the items and then the entities, for a user's own model alone.
        negative_events: None in a run of format 1, for which every event is positive.
        repeats: The run's value of that setting, for a config that leaves it to the data.
    """

    users: Ids
    items: Ids
    titles: list[str]
    attributes: Ids
    item_attributes: Ragged
    histories: Ragged
    basket: Int[np.ndarray, " events"]
    validation_start: Int[np.ndarray, " users"]
    test_start: Int[np.ndarray, " users"]
    transitions: Transitions
    triples: Int[np.ndarray, "triples 3"] | None = None
    negative_events: NegativeEvents | None = None
    repeats: bool = False

    @functools.cached_property
    def negatives(self) -> NegativeEvents:
        return self.negative_events or NegativeEvents.create_empty(len(self.users))

    @property
    def training(self) -> Ragged:
        return dataclasses.replace(self.histories, ends=self.validation_start)

    def training_counts(self) -> Int[np.ndarray, " items"]:
        events = self.training.cells()[1]
        return np.bincount(self.histories.values[events], minlength=len(self.items))


@dataclasses.dataclass(frozen=True, eq=False)
class Cases:
    """Held-out items, each with all that its user did at earlier times.

    Attributes:
        contexts: The items of those events that are positive, and `negative_items` of the others.
        revealed: Some of the target's attributes in a random order, then -1.
        seed: For whatever else is drawn for these cases.
        unscored: How many other targets there were, by the reason that they are left out.
    """

    users: Ids
    user: Int[np.ndarray, " cases"]
    contexts: Ragged
    negative_items: Ragged
    targets: Int[np.ndarray, " cases"]
    revealed: Int[np.ndarray, "cases attributes"]
    seed: int
    unscored: dict[str, int]

    def __len__(self) -> int:
        return len(self.targets)

    def sample(self, most: int) -> "Cases":
        """At most `most` of the cases, always the same ones."""
        if most >= len(self):
            return self
        rows = np.sort(np.random.default_rng(self.seed).permutation(len(self))[:most])
        return dataclasses.replace(
            self,
            unscored=self.unscored | {_UNSAMPLED: len(self) - len(rows)},
            user=self.user[rows],
            contexts=self.contexts.take(rows),
            negative_items=self.negative_items.take(rows),
            targets=self.targets[rows],
            revealed=self.revealed[rows],
        )


Examples = Split[Cases]


def prepare(config: SequenceConfig, data: "Dataset") -> Assets:
    """Holds out the last two baskets of each user who has three or more with a positive event."""
    needs.sequence(data)
    events, positive = data.interactions, ~data.interactions.negative
    user = events.user[positive]
    opens_basket = np.diff(events.moment[positive], prepend=-1) > 0
    long_enough = np.bincount(user[opens_basket], minlength=len(data.users)) >= 3
    lengths = np.bincount(user, minlength=len(data.users))
    histories = Ragged.from_lengths(events.item[positive], lengths)
    basket = np.flatnonzero(opens_basket)[np.cumsum(opens_basket) - 1]
    ends = histories.ends
    last = np.where(long_enough, basket[ends - 1], ends)
    if config.train_on_all:
        if len(lengths) < 10:
            raise InputError("the data is too small to split: train_on_all needs 10 users")
        rng = np.random.default_rng([config.split_seed, TRAIN])
        chosen = rng.permutation(np.flatnonzero(long_enough))[: len(lengths) // 10]
        validation_start, test_start = ends.copy(), ends
        validation_start[chosen] = last[chosen]
    else:
        validation_start, test_start = np.where(long_enough, basket[last - 1], ends), last
    repeats = config.repeats
    if repeats is None:
        training = dataclasses.replace(histories, ends=validation_start)
        repeats = compute_repeat_share(training, basket) >= _MIN_REPEAT_SHARE
    return Assets(
        data.users,
        data.items,
        data.titles,
        data.attributes,
        data.item_attributes,
        histories,
        basket,
        validation_start,
        test_start,
        no_transitions(len(data.items)),
        negative_events=NegativeEvents.create(events, len(data.users)),
        repeats=repeats,
    )


def compute_repeat_share(histories: Ragged, basket: Int[np.ndarray, " events"]) -> float:
    """Of the targets that have a history, the share whose item is in that history.

    As in the held-out cases, an item counts once in a basket.
    """
    user, events = histories.cells()
    pairs = pair_keys(user, histories.values[events])
    order = np.argsort(pairs, kind="stable")
    baskets = basket[events[order]]
    is_first = np.diff(pairs[order], prepend=-1) != 0
    repeat_count = np.count_nonzero(~is_first & (np.diff(baskets, prepend=-1) != 0))
    new_count = np.count_nonzero(is_first & (baskets > histories.starts[user[order]]))
    return int(repeat_count) / max(int(repeat_count + new_count), 1)


def split(config: SequenceConfig, assets: Assets) -> Examples:
    validation = _cases(config, assets, assets, VALIDATION)
    test = None if config.train_on_all else _cases(config, assets, assets, TEST)
    sizes = {"train": int(assets.training.lengths.sum())}
    for name, cases in (("validation", validation), ("test", test)):
        sizes[name] = len(cases) + cases.unscored.get(_UNSAMPLED, 0) if cases else 0
        sizes[f"{name}_repeats"] = cases.unscored["repeats"] if cases else 0
    return Examples(validation, test, sizes)


def test_cases(
    config: SequenceConfig,
    assets: Assets,
    data: "Dataset",
    prepare_assets: Callable[[Any, "Dataset"], Assets] = prepare,
) -> Cases:
    """The last baskets of `data`, in the numbering of the run that `assets` belongs to."""
    if assets.negative_events is None:
        events = data.interactions
        events = dataclasses.replace(events, negative=np.zeros_like(events.negative))
        data = dataclasses.replace(data, interactions=events)
    log = prepare_assets(dataclasses.replace(config, train_on_all=False), data)
    return _cases(config, assets, log, TEST)


def draw_attributes(
    rng: np.random.Generator, item_attributes: Ragged, items: Int[np.ndarray, " cases"], most: int
) -> Int[np.ndarray, "cases most"]:
    """Up to `most` of each item's attributes, in a random order, then -1."""
    owned = item_attributes.take(items)
    rows, indices = owned.cells()
    shuffled = owned.values[indices[np.argsort(rows + rng.random(len(rows)))]]
    starts = np.cumsum(owned.lengths) - owned.lengths
    return Ragged(shuffled, starts, starts + np.minimum(owned.lengths, most)).padded(most)


def _cases(config: SequenceConfig, run: Assets, log: Assets, part: int) -> Cases:
    """One part of `log`, less the targets that `run` cannot fairly be asked for."""
    start, end = (log.validation_start, log.test_start)
    if part == TEST:
        start, end = log.test_start, log.histories.ends
    user, events = Ragged(log.histories.values, start, end).cells()
    user, target = np.divmod(
        np.unique(user * len(log.items) + log.histories.values[events]), len(log.items)
    )
    contexts = dataclasses.replace(log.histories, ends=start)
    negative_items = log.negatives.select_before(start)
    earlier = _occurrences(contexts, user, target)
    is_seen = earlier + _occurrences(negative_items, user, target) > 0
    repeats = run.repeats if config.repeats is None else config.repeats

    run_item, run_user = log.items.within(run.items), log.users.within(run.users)[user]
    target = run_item[target]
    used = run.test_start if part == TEST else run.validation_start
    learned = _occurrences(dataclasses.replace(run.histories, ends=used), run_user, target)
    reasons = {
        "repeats": is_seen & (not repeats),
        "outside the run's catalogue": target < 0,
        "used in training": (target >= 0) & (learned > earlier),
    }
    unscored = {reason: int(mask.sum()) for reason, mask in reasons.items()}
    keep = ~np.logical_or.reduce(list(reasons.values()))
    if not keep.any():
        counts = ", ".join(f"{reason}: {count:,}" for reason, count in unscored.items() if count)
        hint = "; train with --repeats to score those" if reasons["repeats"].all() else ""
        name = "test" if part == TEST else "validation"
        raise InputError(f"no {name} target can be scored ({counts}){hint}")
    user, target = user[keep], target[keep]

    def renumber(lists: Ragged) -> Ragged:
        items = run_item[lists.values]
        return dataclasses.replace(lists, values=items).where(items >= 0).take(user)

    # A stream for each part, so that nothing about the test shifts what validation draws.
    rng = np.random.default_rng([config.split_seed, part])
    seed = int(rng.integers(2**31))
    revealed = draw_attributes(rng, run.item_attributes, target, MOST_REVEALED)
    seen = renumber(contexts), renumber(negative_items)
    cases = Cases(log.users, user, *seen, target, revealed, seed, unscored)
    affordable = max(_MOST_SCORES // len(run.items), _FEWEST_CASES)
    return cases.sample(
        affordable if config.eval_cases is None else config.eval_cases or len(cases)
    )


def _occurrences(
    histories: Ragged, user: Int[np.ndarray, " pairs"], item: Int[np.ndarray, " pairs"]
) -> Int[np.ndarray, " pairs"]:
    """How often each item is in its user's history; never, for an index of -1."""
    rows, events = histories.cells()
    pairs = np.sort(pair_keys(rows, histories.values[events]))
    asked = pair_keys(user, item)
    return np.searchsorted(pairs, asked, "right") - np.searchsorted(pairs, asked, "left")
