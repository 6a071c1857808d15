"""A negative event counts as seen, and never as a like."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import jaxrec
from jaxrec.tasks.interactive import examples as interactive_examples
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.feedback import Feedback, Scale
from jaxrec.tasks.sequence.config import PreCRSConfig
from jaxrec.tasks.sequence.task import PreCRSTask

TASK = PreCRSTask()


def build_dataset(**histories):
    """`u="a bC"`: u had a, then b and c at one time. A capital is a negative event, unrated."""
    rows = [
        (user, item, time)
        for user, history in sorted(histories.items())
        for time, basket in enumerate(history.split())
        for item in basket
    ]
    users, items, times = zip(*rows, strict=True)
    log = {"user": users, "item": [item.lower() for item in items], "time": times}
    data = jaxrec.Dataset.from_tables(log, {"item": [*"abcdefgh"]})
    events = dataclasses.replace(data.interactions, negative=np.char.isupper(items))
    return dataclasses.replace(data, interactions=events)


def format_rows(lists):
    return ["".join("abcdefgh"[item] for item in lists.row(row)) for row in range(len(lists))]


def format_cases(cases):
    rows = zip(
        *map(format_rows, (cases.contexts, cases.negative_items)), cases.targets, strict=True
    )
    return [f"{liked}{negative.upper()}>{'abcdefgh'[target]}" for liked, negative, target in rows]


def test_the_last_baskets_with_a_positive_event_are_held_out():
    data = build_dataset(t="A", u="a E b F cG H", v="B a D C", w="A b c d", x="B")
    assets = TASK.prepare(config := PreCRSConfig(), data)
    split = TASK.split(config, assets)
    assert format_rows(assets.training) == ["", "a", "a", "b", ""]
    assert format_cases(split.validation) == ["aE>b", "bA>c"]
    assert format_cases(split.test) == ["abEF>c", "bcA>d"]


def test_training_inputs_equal_those_of_the_data_without_its_negative_events():
    mixed, positive = (
        TASK.prepare(PreCRSConfig(), data)
        for data in (
            build_dataset(u="H a bH c H d e", v="a H c b f H"),
            build_dataset(u="a b c d e", v="a c b f"),
        )
    )
    assert mixed.training_counts().tolist() == [2, 1, 2, 0, 0, 0, 0, 0]
    assert format_rows(mixed.training) == format_rows(positive.training) == ["abc", "ac"]
    np.testing.assert_array_equal(mixed.basket, positive.basket)
    np.testing.assert_equal(vars(mixed.transitions), vars(positive.transitions))


def test_a_target_that_was_negative_before_is_a_repeat():
    assets = TASK.prepare(config := PreCRSConfig(), build_dataset(u="C a b c", v="a b d"))
    cases = TASK.split(config, assets).test
    assert format_cases(cases) == ["ab>d"] and cases.unscored["repeats"] == 1


def test_a_negative_item_is_not_popular_and_is_filtered_as_seen(tmp_path):
    data = build_dataset(u="H a b c", v="H a d e", w="H b f g", x="H")
    model = jaxrec.train("popular", data, tmp_path)
    assert {item.id: item.score for item in model.recommend().items}["h"] == 0
    assert [item.id for item in model.recommend(user="u").items] == [*"defg"]
    assert [item.id for item in model.recommend(user="x").items] == [*"abcdefg"]
    assert len(model.recommend(user="u", repeats=True).items) == 8
    # For u, the target c ties with d to g alone, whether negatives are sampled or not.
    for sampled_negatives in (0, 7):
        row = jaxrec.load(tmp_path).evaluate(sampled_negatives=sampled_negatives).cases.rows()[0]
        assert row["mrr"] == pytest.approx(np.mean(1 / np.arange(1, 6)))


def test_what_everyone_rated_lowest_is_not_recommended_by_a_network(small_precrs, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for user in range(60):
        rows += [(user, "lemon", 1), *((user, item, 5) for item in rng.permutation([*"abcde"]))]
    rows.append(("only negative", "lemon", 1))
    log = dict(zip(("user", "item", "rating"), zip(*rows, strict=True), strict=True))
    log["user"] = list(map(str, log["user"]))
    model = jaxrec.train(
        "precrs", jaxrec.Dataset.from_tables(log), tmp_path, epochs=2, **small_precrs
    )
    assert model.recommend().items[-1].id == "lemon"


def test_data_with_too_few_positive_events_names_the_cause_and_the_flag():
    with pytest.raises(jaxrec.InputError, match=r"3 of the 4 events are neg.*--positive_threshold"):
        TASK.prepare(PreCRSConfig(), build_dataset(u="A B c D"))


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("rating", [1, 2, 2, 5], {"positive_threshold": 2}),
        ("quantity", [-1, -1, -1, 1], {"columns": {"quantity": ""}}),
        ("event", ["return"] * 4, {"columns": {"event": ""}}),
    ],
)
def test_each_suggested_flag_makes_the_data_trainable(column, values, options):
    log = {"user": ["u"] * 4, "item": [*"abcd"], column: values}
    with pytest.raises(jaxrec.InputError, match="are negative feedback"):
        TASK.prepare(PreCRSConfig(), jaxrec.Dataset.from_tables(log))
    assets = TASK.prepare(PreCRSConfig(), jaxrec.Dataset.from_tables(log, **options))
    assert format_rows(assets.histories)[0].endswith("bcd")


def test_a_run_of_format_1_reads_other_data_as_all_positive():
    config, later = PreCRSConfig(), build_dataset(u="a b c d E")
    assets = TASK.prepare(config, build_dataset(u="a b c"))
    assert format_cases(TASK.test_cases(config, assets, later)) == ["abc>d"]
    stored = dataclasses.replace(assets, negative_events=None)
    assert format_cases(TASK.test_cases(config, stored, later)) == ["abcd>e"]


def test_for_kgqr_an_unrated_negative_event_is_a_dislike():
    data = build_dataset(u="a b A C c")
    feedback = Feedback.create(data, Scale.create(None, None))
    assert (format_rows(feedback.likes), format_rows(feedback.dislikes)) == (["b"], ["ac"])
    # A return undoes an earlier rating, and a later rating undoes a return.
    data = build_dataset(u="a A B b")
    events = dataclasses.replace(data.interactions, rating=np.array([5, np.nan, np.nan, 5]))
    feedback = Feedback.create(dataclasses.replace(data, interactions=events), Scale(1, 5, 4))
    assert (format_rows(feedback.likes), format_rows(feedback.dislikes)) == (["b"], ["a"])


@pytest.mark.parametrize("simulator", ["logged", "mf"])
def test_no_simulated_user_likes_what_everyone_returned(simulator):
    data = build_dataset(**{f"u{number:02}": "b a A" for number in range(20)})
    assets = interactive_examples.prepare(KGQRConfig(simulator=simulator, steps=2), data)
    assert assets.likes[:2].tolist() == [0, 14]
    users = assets.population.simulator(8, 0.0)
    liked = np.asarray(users.model.ratings(jnp.arange(20)) >= users.threshold)
    assert not liked[:, 0].any() and liked[:, 1].mean() > 0.7
