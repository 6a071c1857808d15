import collections
import csv
import dataclasses
import io
import json

import jax
import numpy as np
import pytest

import jaxrec
from jaxrec.cli.main import run
from jaxrec.data.sample_reviews import CRAVINGS, TRAITS
from jaxrec.tasks.rating import examples, predictor, stages
from jaxrec.tasks.rating.rater import Library, Rater

pytestmark = pytest.mark.usefixtures("optimised_module")
SMALL = dict(words=96, filters=16, epochs=8, precision="float32")


@pytest.fixture(scope="module")
def daml(sample, tmp_path_factory):
    return jaxrec.train("daml", sample, tmp_path_factory.mktemp("daml"), **SMALL)


def test_daml_clearly_beats_the_baselines_where_the_words_matter(daml):
    mse = {name: one["mse"] for name, one in daml.metrics["baselines"].items()}
    assert daml.metrics["test"]["mse"] < 0.65 * mse["bias"] < 0.65 * mse["mean"]
    for name in ("mf", "deepconn"):
        assert daml.metrics["test"]["mse"] < 0.95 * mse[name] and mse[name] < 0.8 * mse["bias"]
    assert daml.metrics["interval"]["mse_minus_bias"][1] < 0


def test_the_reasons_are_the_planted_words(daml):
    answers = daml.recommend_many({"user": f"u{n:03}", "k": 2, "explain": True} for n in range(20))
    items = [item for answer in answers for item in answer.items]
    for side, planted in (("user", CRAVINGS), ("item", TRAITS)):
        wanted = {f"{side}: {word}" for pair in planted for word in pair}
        found = collections.Counter(len(wanted.intersection(item.because)) for item in items)
        assert len(items) == 40 and found[2] > 0.7 * len(items)


def test_attention_gives_a_heat_map_whose_sums_are_the_weights(daml):
    user, item, matrix = daml.attention("u001", "m000")
    assert matrix.shape == (len(user.words), len(item.words)) and "film" in item.words
    np.testing.assert_allclose(user.mutual, matrix.sum(1) / matrix.sum(1).mean(), rtol=1e-3)
    np.testing.assert_allclose(item.mutual, matrix.sum(0) / matrix.sum(0).mean(), rtol=1e-3)
    with pytest.raises(jaxrec.InputError, match="unknown item 'zz'"):
        daml.attention("u001", "zz")


def test_recommend_ranks_by_the_scores_of_predict(daml, sample, monkeypatch):
    monkeypatch.setattr(predictor, "_LENGTH_STEP", 8)
    shortest = int(np.diff(daml._assets.by_user.bounds).argmin())
    for user in (shortest, 5):
        name, met = sample.users.names[user], (sample.interactions.user == user).sum()
        items = daml.recommend(user=name, k=999).items
        assert len(items) == 360 - met and (np.diff([item.score for item in items]) <= 0).all()
        predicted = daml.predict((name, item.id) for item in items)
        np.testing.assert_allclose([item.score for item in items], predicted, atol=1e-5)
    few = daml.recommend(user=name, candidates=[items[9].id, items[2].id, "zz"])
    assert [item.id for item in few.items] == [items[2].id, items[9].id]
    assert few.unknown == {"candidates": ["zz"]}


def test_unknown_ids_fall_back_on_the_biases(daml):
    biases = daml._assets.biases
    found = daml.predict([("zz", "m000"), {"user": "u000", "item": "yy"}, ["zz", "yy"]])
    np.testing.assert_allclose(found, biases.mean + np.array([biases.items[0], biases.users[0], 0]))
    assert found.unknown == {"user": ["zz"], "item": ["yy"]} and daml.predict([]) == []
    assert daml.recommend(k=1).items[0].id == daml._assets.items.names[biases.items.argmax()]
    for bad in ([("u000",)], ("u000", "m000"), [{"user": "u000"}], 5):
        with pytest.raises(jaxrec.InputError, match="pair 1"):
            daml.predict(bad)


def test_the_predict_command_keeps_order_and_text(daml, tmp_path, capsys):
    pairs = [("u003", "m010"), ("=1+1", "m010"), ("u001", "a,b"), ("-5", "m000"), ("u003", "m010")]
    lines = ["Item;User", *(f"{item};{user}" for user, item in pairs)]
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    assert run(["predict", f"--run={daml.path}", f"--pairs={tmp_path}/pairs.csv"]) == 0
    printed = capsys.readouterr()
    header, *rows = csv.reader(io.StringIO(printed.out))
    assert header == ["user", "item", "prediction"] and rows[2][1] == "a,b"
    assert [row[0] for row in rows] == ["u003", "'=1+1", "u001", "-5", "u003"]
    np.testing.assert_allclose([float(row[2]) for row in rows], daml.predict(pairs), atol=1e-5)
    assert "unknown users: 2" in printed.err and "unknown items: 1" in printed.err
    assert run(["predict", f"--run={daml.path}", f"--pairs={tmp_path}/pairs.csv", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [(one["user"], one["item"]) for one in printed["pairs"]] == pairs
    assert printed["predictions"] == daml.predict(pairs)


def test_rewriting_held_out_reviews_changes_no_weight_and_no_prediction(daml, sample, tmp_path):
    held_out, events = daml._assets.log.part != examples.TRAIN, sample.interactions
    reviews = [
        "new words " * 9 if held else one for one, held in zip(events.review, held_out, strict=True)
    ]
    other = dataclasses.replace(sample, interactions=dataclasses.replace(events, review=reviews))
    again = jaxrec.train("daml", other, tmp_path, baselines=False, **SMALL)
    jax.tree.map(np.testing.assert_array_equal, daml._weights["daml"], again._weights["daml"])
    pairs = [(row["user"], row["item"]) for row in daml.evaluate(sample).cases.rows()]
    assert len(pairs) == daml.metrics["cases"] and again.predict(pairs) == daml.predict(pairs)


def test_padding_rows_and_chunks_change_no_loss(daml, monkeypatch):
    config = dataclasses.replace(daml.settings, dropout=0.0)
    rater, library = Rater.create(config, daml._assets), Library.create(daml._assets)
    user, item, rating = daml._assets.training.take(np.arange(5))
    batch = stages.Batch(user, item, np.arange(1, 6), np.float32(rating))
    padded = stages.Batch(*(np.pad(column, (0, 3)) for column in batch))

    def loss(batch):
        inputs = daml._weights["daml"], library, batch, jax.random.key(0)
        return jax.jit(lambda *inputs: stages.loss(rater, *inputs))(*inputs)

    whole = loss(batch)
    assert 0 < whole < np.inf
    monkeypatch.setattr(Rater, "pairs_at_once", 2)
    np.testing.assert_allclose(loss(padded), whole, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("daml", dict(residual=False, relative_weights=False, baselines=False, words=8, filters=4)),
        ("mf", {}),
    ],
)
def test_odd_reviews_and_a_scale_of_ten_give_ratings_on_that_scale(tmp_path, model, settings):
    texts = [None, "", "很好 很好", "<b>bad</b> &amp; worse", "!!!"]
    user = [*range(40), *[40 + n % 6 for n in range(60)]]
    log = dict(user=user, item=[n % 11 for n in range(100)], rating=[1 + 3 * (n % 4) for n in user])
    data = jaxrec.Dataset.from_tables(log | dict(review=[texts[n % 5] for n in range(100)]))
    fitted = jaxrec.train(model, data, tmp_path, epochs=2, **settings)
    found = np.array(fitted.predict([(one, item) for one in range(47) for item in range(12)]))
    assert found.min() >= 1 and 5 < found.max() <= 10
    scores = [item.score for item in fitted.recommend(user=0, explain=True).items]
    assert len(scores) == 10 and min(scores) >= 1 and max(scores) <= 10


def test_a_table_without_ratings_exits_2_and_says_so(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("user,item,review\na,b,fine\n")
    assert run(["train", "--model=daml", f"--data={tmp_path}/log.csv", f"--out={tmp_path}/r"]) == 2
    assert "has no ratings" in capsys.readouterr().err


def test_other_models_do_not_predict(sample, tmp_path):
    with pytest.raises(jaxrec.InputError, match="popular is not a rating model"):
        jaxrec.train("popular", sample, tmp_path).predict([("u000", "m000")])
