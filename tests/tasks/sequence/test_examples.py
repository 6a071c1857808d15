import collections
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrec
from jaxrec import Dataset, InputError
from jaxrec.tasks.sequence import examples
from jaxrec.tasks.sequence.batches import START, last_windows, next_items, whole_histories
from jaxrec.tasks.sequence.config import SequenceConfig


def dataset(**histories):
    """`u="a bc d"`: u had a, then b and c at one time, then d."""
    rows = [
        (user, item, time)
        for user, history in histories.items()
        for time, basket in enumerate(history.split())
        for item in basket
    ]
    return Dataset.from_tables(
        dict(zip(("user", "item", "time"), zip(*rows, strict=True), strict=True))
    )


def split(data, **settings):
    config = SequenceConfig(**settings)
    assets = examples.prepare(config, data)
    return assets, examples.split(config, assets)


def spelled(assets, cases):
    names = np.array(assets.items.names)
    return [
        f"{''.join(names[cases.contexts.row(i)])}>{names[t]}" for i, t in enumerate(cases.targets)
    ]


def test_a_basket_is_held_out_whole_and_is_not_its_own_context():
    assets, parts = split(dataset(u="a b cd eff", short="a b"))
    assert spelled(assets, parts.validation) == ["ab>c", "ab>d"]
    assert spelled(assets, parts.test) == ["abcd>e", "abcd>f"]
    assert assets.training_counts().tolist() == [2, 2, 0, 0, 0, 0]


def test_a_repeated_target_is_counted_and_scored_only_on_request():
    data = dataset(u="a b a", v="a b c")
    assets, parts = split(data)
    assert (spelled(assets, parts.test), parts.sizes["test_repeats"]) == (["ab>c"], 1)
    assets, parts = split(data, repeats=True)
    assert (spelled(assets, parts.test), parts.sizes["test_repeats"]) == (["ab>a", "ab>c"], 0)


def test_train_on_all_validates_on_a_tenth_of_the_users(sample):
    _, parts = split(sample, train_on_all=True)
    assert parts.test is None
    assert len(parts.validation) == 80
    assert parts.sizes["train"] == (~sample.interactions.negative).sum() - 80


@pytest.mark.parametrize(
    ("history", "message"), [("a bc", "too small to split"), ("a a a", "train with --repeats")]
)
def test_data_with_nothing_to_score_is_refused(history, message):
    with pytest.raises(InputError, match=message):
        split(dataset(u=history))


def test_other_data_is_scored_only_where_the_run_has_not_seen_the_answer():
    assets, _ = split(dataset(u="b c d e", v="b c d e", w="b c d"))
    newer = dataset(u="b c d e a f", v="b a c", w="b c d a e", x="e d c")
    cases = examples.test_cases(SequenceConfig(), assets, newer)
    assert spelled(assets, cases) == ["bcd>e", "ed>c"]
    assert cases.unscored == {"repeats": 0, "outside the run's catalogue": 1, "used in training": 1}


def test_revealed_attributes_are_the_targets_own_and_follow_the_split_seed_alone(sample):
    assets, parts = split(sample)
    for target, revealed in zip(parts.test.targets, parts.test.revealed, strict=True):
        assert len(set(revealed) & set(assets.item_attributes.row(target))) == 3
    assert (split(sample, seed=5)[1].test.revealed == parts.test.revealed).all()
    assert (split(sample, split_seed=5)[1].test.revealed != parts.test.revealed).any()


def window(rows, row, column):
    return rows.items[row, column - rows.positions[row, column] : column + 1].tolist()


@given(
    st.lists(
        st.lists(st.sampled_from([1, 1, 1, 2, 3, 40]), min_size=3, max_size=14),
        min_size=1,
        max_size=4,
    ),
    st.integers(2, 7),
    st.booleans(),
)
def test_each_training_event_is_a_target_once_of_what_came_before_its_basket(sizes, most, causal):
    rows = [
        (user, time)
        for user, own in enumerate(sizes)
        for time, n in enumerate(own)
        for _ in range(n)
    ]
    users, times = zip(*rows, strict=True)
    items = [f"{event:05}" for event in range(len(rows))]  # An item's index is its event's.
    assets, _ = split(Dataset.from_tables({"user": users, "item": items, "time": times}))
    batch = next_items(np.random.default_rng(0), assets, most, causal)
    assert sorted(batch.targets[batch.real]) == assets.training.cells()[1].tolist()
    for row, column in np.argwhere(batch.real):
        user, time = rows[batch.targets[row, column]]
        past = [START] + [e for e, (u, t) in enumerate(rows) if u == user and t < time]
        source = batch.sources[row, column]
        read = window(batch.rows, row, source)
        assert len(read) <= most
        assert read == past[-len(read) :]
        if len(past) == 1 or not causal:
            assert read == past[-most:]
        if not causal:  # Two-way attention would see whatever followed in the window.
            assert not batch.rows.positions[row, source + 1 : source + 2].any()


def test_pretraining_reads_every_training_event_once(sample):
    assets, _ = split(sample)
    rows = whole_histories(np.random.default_rng(0), assets, max_items=5)
    counts = collections.Counter(rows.items.ravel().tolist())
    assert counts[START] == len(sample.users)
    # Padding looks like item 0.
    assert [counts[item] for item in range(1, 360)] == assets.training_counts()[1:].tolist()


def test_a_request_reads_the_end_of_its_history():
    assets, _ = split(dataset(u="a b c d e", v="c b"))
    rows, last = last_windows(assets.histories, max_items=3)
    assert [window(rows, *divmod(place, 16)) for place in last] == [[2, 3, 4], [START, 2, 1]]


@pytest.mark.parametrize(
    ("history", "expected"),
    [("a b a c", 1 / 3), ("aa bb c", 0), ("ab aac", 1 / 2), ("a a a", 1), ("ab", 0)],
)
def test_the_share_of_repeats_counts_an_item_once_in_each_basket_but_the_first(history, expected):
    assets = examples.prepare(SequenceConfig(), dataset(u=f"{history} a a", v="abc d e"))
    assert examples.compute_repeat_share(assets.training, assets.basket) == expected


@pytest.mark.parametrize(
    ("history", "settings", "expected"),
    [
        ("a b c d e f g h i j a", {}, True),
        ("a b c d e f g h i j k a", {}, False),
        ("a a a", {"repeats": False}, False),
        ("a b c", {"repeats": True}, True),
    ],
)
def test_repeats_are_allowed_from_a_tenth_of_the_training_targets(
    history, settings, expected, tmp_path
):
    """The held-out baskets are mostly repeats, and have no say."""
    data = dataset(u=f"{history} abcy abcz")
    model = jaxrec.train("popular", data, tmp_path, **settings)
    description = json.loads((tmp_path / "run.json").read_text())
    assert description["settings"]["repeats"] is expected
    assert ("repeats" in description["chosen"]) == (not settings)
    assert model.metrics["cases"] == (4 if expected else 1)
    assert ("a" in [item.id for item in model.recommend(user="u", k=99).items]) is expected
    # A resumed run keeps its value without the flag.
    expected_metrics = model.metrics["test"]
    assert jaxrec.train("popular", data, tmp_path, epochs=201).metrics["test"] == expected_metrics
