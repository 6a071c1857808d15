import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec.evaluation.metrics import Results, jackknife, ranking_metrics
from jaxrec.evaluation.ranking import bar, place
from jaxrec.nn import top_k


def test_metrics_by_hand():
    # First; third; eleventh; and tied for tenth and eleventh.
    metrics = ranking_metrics(above=np.array([0, 2, 10, 9]), tied=np.array([1, 1, 1, 2]))
    assert metrics["hit@10"] == pytest.approx([1, 1, 0, 0.5])
    assert metrics["ndcg@10"] == pytest.approx([1, 0.5, 0, 0.5 / math.log2(11)])
    assert metrics["mrr"] == pytest.approx([1, 1 / 3, 1 / 11, (1 / 10 + 1 / 11) / 2])


def test_place_counts_allowed_items_only():
    allowed = jnp.array([[True, False, True, True, True]])
    above, tied, _ = place(bar(jnp.array([[3.0, 9.0, 2.0, 2.0, 1.0]]), allowed), jnp.array([2]))
    assert (above.tolist(), tied.tolist()) == ([1], [2])


@pytest.mark.parametrize("items", [12, 5003])
def test_top_k_equals_the_plain_one_even_with_ties(items):
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 900, (6, items)).astype(np.float32)
    scores[0], scores[1, 3:] = 1, -np.inf
    for actual, expected in zip(
        top_k(jnp.array(scores), 10), jax.lax.top_k(scores, 10), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("mean", [5, -0.5])
def test_an_interval_by_hand(mean):
    results = Results({"error": mean + np.array([-1.0, 1.0, -1.0, 1.0])}, groups=np.arange(4))
    margin = 1.96 * math.sqrt(4 / 3) / 2
    assert results.intervals()["error"] == pytest.approx([mean - margin, mean + margin], abs=1e-3)


def test_copies_of_a_users_case_do_not_narrow_the_interval():
    values, users = np.random.default_rng(0).random(50), np.arange(50)
    copied = Results({"mrr": np.repeat(values, 9)}, np.repeat(users, 9))
    assert copied.intervals()["mrr"] == pytest.approx(
        Results({"mrr": values}, users).intervals()["mrr"]
    )


def test_the_jackknife_of_a_mean_is_its_usual_interval():
    values = np.array([1.0, 2, 4, 9])
    found = jackknife(lambda some: {"mean": values[some].mean()}, np.arange(4))["mean"]
    margin = 1.959964 * values.std(ddof=1) / 2
    assert found == pytest.approx((4, 4 - margin, 4 + margin))


def test_cases_that_a_metric_does_not_apply_to_are_left_out():
    some = Results({"m": np.array([0, np.nan, 1, 1])}, np.arange(4))
    rest = Results({"m": np.array([0.0, 1, 1])}, np.arange(3))
    assert (some.means(), some.intervals()) == (rest.means(), rest.intervals())
    assert some.rows()[1] == {"m": None}
