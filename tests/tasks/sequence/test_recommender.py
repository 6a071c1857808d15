import jax
import numpy as np
import pytest

import jaxrec
from jaxrec import Dataset, InputError
from jaxrec.tasks.sequence.task import PreCRSTask
from jaxrec.training.checkpoints import Checkpoints

TASK = PreCRSTask()


def ids(answer):
    return [item.id for item in answer.items]


def history_of(data, user, negative=False):
    events = data.interactions
    own = events.item[(events.user == data.users.index[user]) & (events.negative == negative)]
    return [data.items.names[item] for item in own]


def test_it_finds_the_planted_sequels_and_says_why(trained):
    answer = trained.recommend(items=["m200", "m000"], explain=True)
    assert answer.items[0][:2] == ("m001", "The Last Crypt II")
    assert answer.items[0].because[0] == "history: The Last Crypt"


def test_wanted_attributes_lead_without_filtering(trained):
    answer = trained.recommend(items=["m000"], attributes=["western"], k=1000, explain=True)
    assert ["m240" <= item.id < "m300" for item in answer.items[:10]] == [True] * 10
    assert answer.items[0].because[0] == "attribute: western"
    assert len(set(ids(answer))) == len(answer.items) == 359


def test_a_user_stands_for_their_whole_history(trained, sample):
    history, negative = history_of(sample, "u003"), history_of(sample, "u003", negative=True)
    answer = trained.recommend(user="u003", items=["m100"], k=360)
    assert answer == trained.recommend(items=[*history, "m100"], exclude=negative, k=360)
    assert not set(ids(answer)) & set(history)
    assert len(trained.recommend(user="u003", k=360, repeats=True).items) == 360


def test_exclusion_wins_over_candidates(trained):
    answer = trained.recommend(
        items=["m000"], candidates=["m000", "m001", "m002", "m002"], exclude=["m001"]
    )
    assert ids(answer) == ["m002"]
    assert trained.recommend(candidates=[], explain=True).items == []


def test_unknown_ids_are_listed_and_leave_the_cold_start(trained):
    answer = trained.recommend(user="nobody", items=["zz", "zz"], attributes=["dull"], exclude=[7])
    assert answer.unknown == {
        "user": ["nobody"],
        "items": ["zz"],
        "attributes": ["dull"],
        "exclude": ["7"],
    }
    assert answer.items == trained.recommend().items


def test_many_requests_get_the_answers_that_each_gets_alone(trained):
    requests = [
        {"user": "u001"},
        {"attributes": ["dark"], "k": 3},
        {"candidates": ["m005"]},
        {"k": 20},
    ]
    together = trained.recommend_many(requests)
    assert [len(answer.items) for answer in together] == [10, 3, 1, 20]
    assert [ids(answer) for answer in together] == [ids(trained.recommend(**r)) for r in requests]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"disliked": ["m000"]}, "field for this model 'disliked'"),
        ({"items": "m000"}, "items must be a list"),
        ({"items": [1.5]}, "must be text"),
        ({"k": 0}, "k must be"),
        ({"explain": "yes"}, "true or false"),
        ({"attributes": list("abcdefghijk")}, "10 attributes at most"),
    ],
)
def test_a_bad_request_names_its_field(trained, fields, message):
    with pytest.raises(InputError, match=message):
        trained.recommend(**fields)


def test_evaluation_gives_the_ranks_that_requests_get(trained, sample):
    rows = trained.evaluate().cases.rows()[:50]
    rows = [row for row in rows if not history_of(sample, row["user"], negative=True)]
    assert len(rows) > 20
    requests = [{"items": history_of(sample, row["user"])[:-1], "k": 360} for row in rows]
    for row, answer in zip(rows, trained.recommend_many(requests), strict=True):
        assert row["mrr"] == pytest.approx(1 / (ids(answer).index(row["item"]) + 1))


@pytest.mark.parametrize("negatives", [0, 20])
def test_metrics_do_not_depend_on_the_evaluation_batch_size(trained, negatives):
    one, other = (
        trained.evaluate(eval_batch_size=size, sampled_negatives=negatives).metrics["test"]
        for size in (7, None)
    )
    assert one == pytest.approx(other, abs=1e-5)  # Rounding may swap two items far down a list.
    assert (one["hit@10"] > trained.metrics["test"]["hit@10"]) == bool(negatives)


def evaluate_with(trained, sample, change, **settings):
    config = type(trained.settings).create(
        vars(trained.settings) | {"transition_weight": 0} | settings
    )
    assets = TASK.prepare(config, sample)
    weights = jax.tree.map(change, dict(Checkpoints(trained.path / "checkpoints")))
    cases = TASK.split(config, assets).test
    return cases, TASK.evaluate(TASK.recommender(config, assets, weights), cases)


def test_a_model_that_scores_all_items_alike_gets_chance(trained, sample):
    cases, results = evaluate_with(trained, sample, np.zeros_like)
    seen_counts = cases.contexts.lengths + cases.negative_items.lengths
    np.testing.assert_allclose(results.values["hit@10"], 10 / (360 - seen_counts))


def test_with_items_alone_revealed_attributes_change_no_rank(trained, sample):
    values = evaluate_with(trained, sample, np.copy, inputs="items")[1].values
    assert values["mrr"].mean() > 0.1 and (values["mrr"] == values["mrr/3"]).all()


def test_a_score_that_is_not_finite_is_an_error(trained, sample):
    with pytest.raises(InputError, match="not finite"):
        evaluate_with(trained, sample, lambda weight: weight * np.nan)


def test_popular_counts_training_events_and_puts_most_matches_first(tmp_path):
    data = Dataset.from_tables(
        {"user": list("uuuuuvvvvwww"), "item": list("abcde" + "abde" + "ade")},
        {"item": list("abcde"), "attributes": ["", "x", "x|y", "y", ""]},
    )
    model = jaxrec.train("popular", data, tmp_path)
    assert ids(model.recommend(k=3)) == list("abc")
    assert ids(model.recommend(attributes=["x", "y"])) == list("cbdae")


def test_a_new_item_is_scored_from_its_attributes(small, tmp_path):
    shelves = {"jazz": "abcde", "punk": "vwxyz"}
    rng = np.random.default_rng(0)
    log = [
        (n, item)
        for n in range(60)
        for item in rng.permutation(list(shelves[["jazz", "punk"][n % 2]]))
    ]
    listing = {item: genre for genre, shelf in shelves.items() for item in [*shelf, f"new {genre}"]}
    data = Dataset.from_tables(
        {"user": [user for user, _ in log], "item": [item for _, item in log]},
        {"item": list(listing), "attributes": list(listing.values())},
    )
    model = jaxrec.train("sasrec", data, tmp_path, epochs=3, **small)
    for genre, shelf in shelves.items():
        answer = model.recommend(items=list(shelf[:2]), candidates=["new jazz", "new punk"])
        assert ids(answer)[0] == f"new {genre}"
