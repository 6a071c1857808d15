"""What a subclass of a task overrides is used in every phase of a run."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrec
from jaxrec.tasks.interactive.task import InteractiveTask
from jaxrec.tasks.rating.config import MFConfig
from jaxrec.tasks.rating.task import RatingTask
from jaxrec.tasks.sequence.precrs import PreCRS
from jaxrec.tasks.sequence.sasrec import SASRec
from jaxrec.tasks.sequence.task import PreCRSTask, SequenceTask

TINY = dict(width=8, feed_forward=8, layers=1, generator_layers=1, max_items=8, epochs=1)
ITEM_COUNT = 40


@pytest.fixture(scope="module")
def data():
    index = np.arange(200)
    log = {"user": index // 5, "item": index * 7 % (ITEM_COUNT - 1), "rating": 3 + index % 3}
    items = np.arange(ITEM_COUNT)
    return jaxrec.Dataset.from_tables(log, {"item": items, "attributes": [*"abcd"] * 10})


def read_validation(model):
    records = map(json.loads, (model.path / "history.jsonl").read_text().splitlines())
    return {one["stage"]: one["validation"] for one in records if one["validation"]}


def offset_metrics(results):
    values = {name: column + 100 for name, column in results.values.items()}
    return dataclasses.replace(results, values=values)


class CustomNetwork(PreCRS):
    """It has a table of its own with a row for each item, and scores item 0 first."""

    def setup(self):
        super().setup()
        self.offsets = self.param("offsets", lambda _: jnp.zeros((ITEM_COUNT, self.config.width)))

    def tables(self, catalogue):
        tables = super().tables(catalogue)
        return tables._replace(items=tables.items + self.offsets)

    def score(self, *inputs):
        return super().score(*inputs).at[:, 0].add(1000)


class CustomPreCRSTask(PreCRSTask):
    def network(self, config):
        return CustomNetwork(config)

    def evaluate(self, recommender, cases):
        return offset_metrics(super().evaluate(recommender, cases))


@pytest.fixture(scope="module")
def custom(data, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("custom")
    return jaxrec.train(CustomPreCRSTask, data, output_directory, sampled_softmax=4, **TINY)


def test_precrs_trains_evaluates_and_serves_the_overriding_network(custom):
    pretrained, finetuned = (custom._weights[name]["offsets"] for name in ("pretrain", "finetune"))
    assert pretrained.any() and (finetuned != pretrained).any()
    loaded = jaxrec.load(custom.path, CustomPreCRSTask)
    for request in ({}, {"attributes": ["b"]}):
        best = loaded.recommend(items=["5"], **request).items[0]
        assert best.id == "0" and best.score > 400
    rows = [row for row in loaded.evaluate().cases.rows() if row["item"] == "0"]
    assert {row["mrr"] - 100 for row in rows} == {1}


def test_every_stage_of_precrs_validates_with_the_overriding_evaluate(custom):
    validation = read_validation(custom)
    assert {name: one["mrr"] > 100 for name, one in validation.items()} == {
        "sasrec": True,
        "finetune": True,
    }
    assert validation["finetune"]["mrr"] == pytest.approx(custom.metrics["validation"]["mrr"])


def test_an_overriding_score_is_blended_like_the_stock_one(trained):
    class SameScores(PreCRS):
        def score(self, *inputs):
            return super().score(*inputs)

    class SameScoresTask(PreCRSTask):
        def network(self, config):
            return SameScores(config)

    recommender = SameScoresTask().recommender(trained.settings, trained._assets, trained._weights)
    for attributes in ([], ["western", "dark"]):
        request = trained.request({"items": ["m000"], "attributes": attributes})
        (found,), (expected,) = recommender.recommend([request]), trained.recommend_many([request])
        assert [item.id for item in found.items] == [item.id for item in expected.items]
        scores = [[item.score for item in one.items] for one in (found, expected)]
        np.testing.assert_allclose(*scores, atol=1e-4)


def test_precrs_refuses_a_network_without_its_heads(data, tmp_path):
    class HeadlessTask(PreCRSTask):
        def network(self, config):
            return SASRec(config)

    with pytest.raises(jaxrec.InputError, match=r"HeadlessTask\.network returned a SASRec"):
        jaxrec.train(HeadlessTask, data, tmp_path, **TINY)


def test_other_data_goes_through_the_overriding_prepare(data, tmp_path):
    class WithoutLastEvents(SequenceTask):
        def prepare(self, config, data):
            events = dataclasses.replace(data.interactions, negative=np.arange(200) % 5 == 4)
            return super().prepare(config, dataclasses.replace(data, interactions=events))

    model = jaxrec.train(WithoutLastEvents, data, tmp_path)
    assert model.evaluate(data).cases.rows() == model.evaluate().cases.rows()


def test_a_rating_task_validates_with_the_overriding_recommender_and_evaluate(data, tmp_path):
    class CustomRatingTask(RatingTask):
        config_type = MFConfig

        def recommender(self, config, assets, weights):
            return super().recommender(config, assets, jax.tree.map(np.ones_like, dict(weights)))

        def evaluate(self, recommender, cases):
            return offset_metrics(super().evaluate(recommender, cases))

    model = jaxrec.train(CustomRatingTask, data, tmp_path, epochs=1)
    assert read_validation(model)["mf"]["mse"] == pytest.approx(model.metrics["validation"]["mse"])


def test_kgqr_validates_with_the_overriding_recommender_and_evaluate(data, tmp_path):
    recommenders, evaluated, splits = [], [], []

    class CustomInteractiveTask(InteractiveTask):
        def split(self, config, assets):
            splits.append(super().split(config, assets))
            return splits[-1]

        def recommender(self, config, assets, weights):
            recommenders.append(super().recommender(config, assets, weights))
            return recommenders[-1]

        def evaluate(self, recommender, cases):
            evaluated.append((recommender, cases))
            return offset_metrics(super().evaluate(recommender, cases))

    sizes = dict(width=4, rank=2, steps=2, batch_size=4, episodes=4, warm_epochs=1, graph=False)
    model = jaxrec.train(CustomInteractiveTask, data, tmp_path, epochs=1, **sizes)
    validation = read_validation(model)
    assert validation["gru4rec"]["reward"] >= 100 and validation["q_learning"]["reward"] >= 100
    # The first call is gru4rec's validation, and the second is that of Q-learning.
    assert evaluated[1][0] is recommenders[0]
    assert len(splits) == 2  # For training, and for tuning the baselines.
