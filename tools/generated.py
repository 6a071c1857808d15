"""Generated datasets with the sizes and skew of the public ones, for benchmarks that run offline.

`generated:beauty` has Beauty's shape, and `generated:beauty:0.1` a tenth of its users, items and
events. Each has a signal to learn, so that a benchmark can compare quality.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Int

import jaxrec

_PREFIX = "generated:"
_ITEMS_PER_CLUSTER = 50
_CLUSTER_PROBABILITY = 0.7
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def load_dataset(source: str) -> jaxrec.Dataset:
    """`generated:NAME[:SCALE]`, or anything that `jaxrec.load_data` takes."""
    if not source.startswith(_PREFIX):
        return jaxrec.load_data(source)
    name, _, scale = source.removeprefix(_PREFIX).partition(":")
    if name not in _GENERATORS:
        raise ValueError(f"a generated dataset is one of {', '.join(_GENERATORS)}, not {name!r}")
    return _GENERATORS[name](np.random.default_rng(0), lambda size: round(size * float(scale or 1)))


def _make_ids(prefix: str, indices: Any) -> list[str]:
    return [f"{prefix}{index}" for index in np.asarray(indices).tolist()]


def _draw_skewed(
    rng: np.random.Generator, value_count: int, size: int, sigma: float
) -> Int[np.ndarray, " size"]:
    """Values below `value_count`, whose frequencies are log-normal with that `sigma`."""
    weights = rng.lognormal(0, sigma, value_count)
    return rng.choice(value_count, size, p=weights / weights.sum())


def _draw_zipf(
    rng: np.random.Generator, value_count: int, size: int, exponent: float
) -> Int[np.ndarray, " size"]:
    weights = np.arange(2.0, value_count + 2) ** -exponent
    return rng.choice(value_count, size, p=weights / weights.sum())


def _draw_events(
    rng: np.random.Generator,
    user_count: int,
    item_count: int,
    event_count: int,
    min_length: int,
    length_sigma: float,
    item_sigma: float,
) -> tuple[Int[np.ndarray, " events"], Int[np.ndarray, " events"]]:
    """Distinct pairs of a user and an item. Each user prefers one cluster of adjacent items."""
    extra_events = _draw_skewed(
        rng, user_count, event_count - min_length * user_count, length_sigma
    )
    lengths = min_length + np.bincount(extra_events, minlength=user_count)
    users = np.repeat(np.arange(user_count), 4 * lengths)  # Duplicates are dropped below.
    cumulative = np.append(0, rng.lognormal(0, item_sigma, item_count).cumsum())
    cluster_starts = rng.choice(np.arange(0, item_count, _ITEMS_PER_CLUSTER), user_count)[users]
    in_cluster = rng.random(len(users)) < _CLUSTER_PROBABILITY
    starts = np.where(in_cluster, cluster_starts, 0)
    ends = np.where(in_cluster, np.minimum(starts + _ITEMS_PER_CLUSTER, item_count), item_count)
    items = np.searchsorted(cumulative, rng.uniform(cumulative[starts], cumulative[ends])) - 1
    distinct = np.sort(np.unique(users * item_count + items, return_index=True)[1])
    users, items = users[distinct], items[distinct]
    kept = np.arange(len(users)) - np.searchsorted(users, users) < lengths[users]
    return users[kept], items[kept]


def _draw_graph(
    rng: np.random.Generator,
    item_count: int,
    entity_count: int,
    relation_count: int,
    triple_count: int,
    item_head_share: float,
    relation_exponent: float,
    tail_sigma: float,
) -> dict[str, list[str]]:
    """Entity `i` below `item_count` is item `i`. Every other entity is the tail of some triple."""
    other_count = entity_count - item_count
    heads = np.where(
        rng.random(triple_count) < item_head_share,
        rng.integers(item_count, size=triple_count),
        rng.integers(item_count, entity_count, triple_count),
    )
    hubs = _draw_skewed(rng, other_count, triple_count - other_count, tail_sigma)
    relations = _draw_zipf(rng, relation_count, triple_count, relation_exponent)
    return {
        "head": _make_ids("i", heads),
        "relation": _make_ids("r", relations),
        "tail": _make_ids("i", item_count + np.append(np.arange(other_count), hubs)),
    }


def _draw_texts(
    rng: np.random.Generator, lengths: Int[np.ndarray, " texts"], word_count: int, exponent: float
) -> list[str]:
    vocabulary = list(map("".join, itertools.product(_SYLLABLES, repeat=3)))
    vocabulary = [vocabulary[index] for index in rng.permutation(len(vocabulary))[:word_count]]
    indices = _draw_zipf(rng, word_count, lengths.sum(), exponent).tolist()
    words = map(vocabulary.__getitem__, indices)
    return [" ".join(itertools.islice(words, length)) for length in lengths.tolist()]


def _draw_lengths(
    rng: np.random.Generator, size: int, median: float, sigma: float
) -> Int[np.ndarray, " size"]:
    return np.ceil(rng.lognormal(np.log(median), sigma, size)).astype(int)


def _generate_beauty(rng: np.random.Generator, scale: Callable[[int], int]) -> jaxrec.Dataset:
    item_count, attribute_count = scale(12_101), 637
    users, items = _draw_events(rng, scale(22_363), item_count, scale(198_502), 5, 1.3, 0.9)
    attributes = [
        "|".join(_make_ids("a", [item // _ITEMS_PER_CLUSTER, *others]))
        for item in range(item_count)
        for others in [rng.integers(attribute_count, size=rng.integers(2, 5)).tolist()]
    ]
    return jaxrec.Dataset.from_tables(
        interactions={"user": _make_ids("u", users), "item": _make_ids("i", items)},
        items={"item": _make_ids("i", range(item_count)), "attributes": attributes},
    )


def _generate_book_crossing(
    rng: np.random.Generator, scale: Callable[[int], int]
) -> jaxrec.Dataset:
    item_count = scale(14_967)
    users, items = _draw_events(rng, scale(17_860), item_count, scale(69_873), 1, 1.7, 1.7)
    return jaxrec.Dataset.from_tables(
        interactions={"user": _make_ids("u", users), "item": _make_ids("i", items)},
        items={"item": _make_ids("i", range(item_count))},
        graph=_draw_graph(rng, item_count, scale(77_903), 25, scale(151_500), 0.23, 2.5, 2.0),
    )


def _generate_amazon_instruments(
    rng: np.random.Generator, scale: Callable[[int], int]
) -> jaxrec.Dataset:
    user_count, item_count = scale(1_429), scale(900)
    users, items = _draw_events(rng, user_count, item_count, scale(10_261), 5, 1.0, 0.6)
    biases = rng.normal(0, 0.5, user_count)[users] + rng.normal(0, 0.5, item_count)[items]
    ratings = np.clip(rng.normal(4.8 + biases, 0.9).round(), 1, 5)
    reviews = _draw_texts(rng, _draw_lengths(rng, len(users), 60, 0.9), scale(20_000), 1.1)
    columns = {"user": _make_ids("u", users), "item": _make_ids("i", items)}
    return jaxrec.Dataset.from_tables(columns | {"rating": ratings, "review": reviews})


def _generate_redial(rng: np.random.Generator, scale: Callable[[int], int]) -> jaxrec.Dataset:
    item_count = scale(6_924)
    item_ids = _make_ids("i", range(item_count))
    titles = [
        f"{words.title()} ({rng.integers(1950, 2018)})"
        for words in _draw_texts(rng, rng.integers(2, 4, item_count), scale(20_000), 0)
    ]
    turn_counts = _draw_lengths(rng, scale(11_348), 17, 0.26)
    turn_count = turn_counts.sum()
    texts = _draw_texts(rng, _draw_lengths(rng, turn_count, 6, 0.7), scale(12_000), 1.2)
    mentions = np.where(
        rng.random(turn_count) < 0.36, _draw_skewed(rng, item_count, turn_count, 1.5), -1
    )
    turns = (
        {"role": role, "text": f"{text} {titles[item]}", "items": [item_ids[item]]}
        if item >= 0
        else {"role": role, "text": text}
        for role, text, item in zip(itertools.cycle(["user", "assistant"]), texts, mentions)
    )
    return jaxrec.Dataset.from_tables(
        items={"item": item_ids, "title": titles},
        graph=_draw_graph(rng, item_count, scale(63_404), 213, scale(158_752), 0.41, 1.2, 2.0),
        dialogues=[{"turns": list(itertools.islice(turns, count))} for count in turn_counts],
    )


_GENERATORS = {
    "beauty": _generate_beauty,
    "redial": _generate_redial,
    "book-crossing": _generate_book_crossing,
    "amazon-instruments": _generate_amazon_instruments,
}
