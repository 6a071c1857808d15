"""One long history or large `k` among many small ones must cost their sum, not their product."""

import contextlib
import tracemalloc

import numpy as np
import pytest

import jaxrec
from jaxrec.data.ragged import Ragged
from jaxrec.evaluation.chunks import FEW
from jaxrec.requests import Request
from jaxrec.tasks.answering import recommend_in_groups
from jaxrec.tasks.sequence import evaluation

ITEM_COUNT, BASKET_SIZE, REQUEST_COUNT = 12_000, 300, 300


@contextlib.contextmanager
def limit_allocations(megabytes):
    """Fails if Python and NumPy together allocate more inside the block."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def skewed_data():
    """User 0 has 50,000 events on items 0 to 9,999, then one event, then a large basket."""
    items = np.r_[np.arange(50_000) % 10_000, 10_000, 10_001 + np.arange(BASKET_SIZE)]
    times = np.minimum(np.arange(len(items)), 50_001)
    others = np.arange(100)
    log = {
        "user": np.r_[np.zeros_like(items), 1 + others // 5],
        "item": np.r_[items, others],
        "timestamp": 1_600_000_000 + np.r_[times, others],
    }
    return jaxrec.Dataset.from_tables(log, {"item": np.arange(ITEM_COUNT)})


@pytest.fixture(scope="module")
def popular(skewed_data, tmp_path_factory):
    return jaxrec.train("popular", skewed_data, tmp_path_factory.mktemp("popular"), repeats=False)


@pytest.fixture(scope="module")
def kgqr(skewed_data, tmp_path_factory):
    sizes = dict(width=4, rank=2, steps=2, candidates=8, batch_size=4, episodes=4)
    output_directory = tmp_path_factory.mktemp("kgqr")
    return jaxrec.train(
        "kgqr", skewed_data, output_directory, epochs=1, warm_epochs=0, baselines=False, **sizes
    )


@pytest.mark.parametrize("sampled_negatives", [0, 20])
def test_the_cases_of_a_basket_share_one_copy_of_their_history(popular, sampled_negatives):
    with limit_allocations(megabytes=40):
        rows = popular.evaluate(sampled_negatives=sampled_negatives).cases.rows()
    # No unseen item of user 0 has a training event, so the target ties with all its candidates.
    candidate_count = sampled_negatives + 1 if sampled_negatives else ITEM_COUNT - 10_001
    hits = [row["hit@10"] for row in rows if row["user"] == "0"]
    assert hits == pytest.approx([10 / candidate_count] * BASKET_SIZE)


def test_sampled_negatives_do_not_depend_on_the_block_size(popular, monkeypatch):
    expected = popular.evaluate(sampled_negatives=20).cases.rows()
    monkeypatch.setattr(evaluation, "_MAX_CANDIDATES_PER_BLOCK", 21 * 100)
    assert popular.evaluate(sampled_negatives=20).cases.rows() == expected


def test_sampled_negatives_are_distinct_and_exclude_the_target_and_the_history():
    seen = Ragged(np.array([0, 1, 1, 2, 5]), np.array([0, 0, 4]), np.array([4, 4, 5]))
    rows = evaluation._sample_candidates(
        np.random.default_rng(0), [seen], np.array([3, 1, 0]), 6, 9
    )
    found = [(rows.row(i)[0], sorted(rows.row(i)[1:])) for i in range(3)]
    assert found == [(3, [4, 5]), (1, [3, 4, 5]), (0, [1, 2, 3, 4])]


@pytest.mark.parametrize("name", ["popular", "kgqr"])
def test_requests_for_one_user_share_one_copy_of_the_history(request, name):
    model, requests = request.getfixturevalue(name), [{"user": "0"}] * REQUEST_COUNT
    model.recommend_many(requests[: FEW + 1])  # Compiles.
    with limit_allocations(megabytes=20):
        answers = model.recommend_many(requests)
    items = [int(item.id) for answer in answers for item in answer.items]
    assert len(items) == 10 * REQUEST_COUNT and min(items) > 10_000 + BASKET_SIZE


@pytest.mark.parametrize("name", ["popular", "kgqr"])
def test_one_large_k_does_not_lengthen_the_other_lists(request, name):
    model, requests = request.getfixturevalue(name), [{"k": 3}] * REQUEST_COUNT
    requests[40] = {"k": ITEM_COUNT}
    model.recommend_many(requests)  # Compiles.
    with limit_allocations(megabytes=20):
        answers = model.recommend_many(requests)
    assert [len(answer.items) for answer in answers] == [one["k"] for one in requests]


def test_groups_keep_the_order_of_requests_and_bound_each_list_length():
    requests, groups = [Request(k, user=str(i)) for i, k in enumerate([5, 9000, 20] * 20)], []

    def recommend_group(group):
        groups.append((len(group), max(one.k for one in group)))
        return [one.user for one in group]

    assert recommend_in_groups(recommend_group, requests, 10**6) == [r.user for r in requests]
    assert groups == [(FEW, 9000), (FEW, 9000), (60 - 2 * FEW, 20)]
