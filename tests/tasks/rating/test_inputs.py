import dataclasses
import gzip

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrec
from jaxrec.data.glove import read_vectors
from jaxrec.data.ragged import Ragged
from jaxrec.tasks.rating import examples, text
from jaxrec.tasks.rating.biases import Biases, Ratings
from jaxrec.tasks.rating.config import DAMLConfig
from jaxrec.tasks.rating.documents import Shelf
from jaxrec.tasks.rating.text import Vocabulary, words_of

documents = jax.jit(Shelf.documents, static_argnums=3)


@pytest.mark.parametrize(
    ("review", "words"),
    [
        ("It DOESN’T fit, it's 3/4!", ["it", "does", "n't", "fit", "it", "'s", "3", "4"]),
        ("good<br /><a href='x'>bad</a> &amp; 1 < 2 > 0", ["good", "bad", "1", "2", "0"]),
        ("很好 USB线", ["很", "好", "usb", "线"]),
        ("बहुत अच्छा।", ["बहुत", "अच्छा"]),
        ("جَيِّد &lt;br&gt;[[VIDEOID:1a]]", ["جَيِّد"]),
        ("?!", []),
    ],
)
def test_words(review, words):
    assert words_of(review) == words


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=6, max_size=6))
def test_a_document_is_the_owners_other_reviews_the_latest_first(ratings):
    reviews = [[rating] * length for rating, (_, length) in enumerate(ratings)]
    owners = np.array([owner for owner, _ in ratings])
    shelf = Shelf.create(Ragged.from_lists(reviews), np.arange(6), owners, 3)
    shelf = dataclasses.replace(shelf, words=np.resize(shelf.words, 19))  # One shape to compile.
    asked = np.array([*zip(owners, range(1, 7), strict=True), (0, 0), (2, 0), (-1, 0)])
    for (owner, own), found in zip(asked, documents(shelf, *asked.T, 5).tolist(), strict=True):
        others = [n for n in reversed(range(6)) if owners[n] == owner and n + 1 != own]
        assert found == ([word + 1 for n in others for word in reviews[n]] + [0] * 5)[:5]


def table(reviews, **columns):
    count = len(reviews)
    log = dict(user=[n % 5 for n in range(count)], item=[n // 5 for n in range(count)])
    log |= dict(rating=[1 + n % 3 for n in range(count)], review=reviews)
    return jaxrec.Dataset.from_tables(log | columns)


def text_of(assets, user, item):
    user, item = np.int32([user]), np.int32([item])
    own, names = assets.own(user, item), assets.vocabulary.words.names
    sides = zip((assets.by_user, assets.by_item), (user, item), strict=True)
    return [[names[n - 1] for n in documents(*side, own, 99)[0].tolist() if n] for side in sides]


def test_a_pairs_own_review_and_its_copies_are_not_in_its_input():
    reviews = [f"w{n} w{n}" for n in range(40)]
    log = examples.prepare(DAMLConfig(), table(reviews)).log
    row, copy = np.flatnonzero((log.part == examples.TRAIN) & (log.user == 0))[:2]
    pair, (own, other) = (0, log.item[row]), 5 * log.item[[row, copy]]
    before = text_of(examples.prepare(DAMLConfig(), table(reviews)), *pair)
    assert f"w{other}" in before[0] and before[1] and f"w{own}" not in before[0] + before[1]
    reviews[own] = "quite another and far longer text " * 2
    assert text_of(examples.prepare(DAMLConfig(), table(reviews)), *pair) == before
    reviews[other] = reviews[own]
    user_words = text_of(examples.prepare(DAMLConfig(), table(reviews)), *pair)[0]
    assert user_words and "longer" not in user_words


def test_duplicates_do_not_straddle_the_split(real_data):
    data = jaxrec.load_data(real_data / "amazon-samples/All_Beauty_5.json.gz")
    log, _, review, left_out = examples._log(DAMLConfig(), data)
    assert len(log.part) == 4092 == 5269 - left_out["earlier ratings of the same item"]
    written = np.array([bool(data.interactions.review[row]) for row in data.interactions.latest()])
    parts = [set(review[written & (log.part == part)]) for part in range(3)]
    assert min(np.bincount(log.part)[:3]) > 200
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))


def test_a_stock_phrase_is_no_copy():
    log = examples.prepare(DAMLConfig(), table(["好评"] * 100)).log
    assert np.bincount(log.part).tolist() == [80, 10, 10]


def test_biases_solve_the_ridge_problem():
    rng = np.random.default_rng(0)
    train = Ratings(rng.integers(4, size=30), rng.integers(5, size=30), rng.normal(3, 1, 30))
    inputs = np.hstack([np.eye(4)[train.user], np.eye(5)[train.item]])
    penalty, centred = np.diag([2.0] * 4 + [7.0] * 5), train.rating - train.rating.mean()
    expected = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ centred)
    found = Biases.fit(train, 4, 5, (2.0, 7.0))
    np.testing.assert_allclose([*found.users[:4], *found.items[:5]], expected, atol=1e-4)
    assert found.estimate(np.array([-1]), np.array([-1])) == train.rating.mean()


def test_learned_vectors_are_nearest_for_words_used_alike(monkeypatch):
    monkeypatch.setattr(text, "_LEARNED_WIDTH", 3)
    animals, cars = (
        [[word, *rest] for word in pair] for pair, rest in (("ab", "xy"), ("cd", "vw"))
    )
    vocabulary = Vocabulary.create((animals + cars) * 9 + [["once"]], "")
    assert "once" not in vocabulary.words.names and not vocabulary.vectors[0].any()
    a, b, c = vocabulary.vectors[vocabulary.words.find("abc")[0]]
    assert np.linalg.norm(a - b) < 0.1 * np.linalg.norm(a - c)


def test_glove_files(tmp_path):
    path = tmp_path / "vectors.txt.gz"
    path.write_bytes(gzip.compress(b'4 2\n" 0 0\r\n\nnan 1 2e-1\nat a.b 3 3\nAt 5 6\nat 7 8\n'))
    found = read_vectors(str(path), {"nan", "at", "absent"})
    assert {word: vector.tolist() for word, vector in found.items()} == {
        "nan": pytest.approx([1, 0.2]),
        "at": [5, 6],
    }
    assert Vocabulary.create([["at", "nan", "x"]], str(path)).words.names[1:] == ["at", "nan"]
    with pytest.raises(jaxrec.InputError, match="a vector for no word"):
        Vocabulary.create([["x"]], str(path))
    path.write_bytes(gzip.compress(b"a 1 2\nb 1\n"))
    with pytest.raises(jaxrec.InputError, match="line 2: expected a word and then 2 numbers"):
        read_vectors(str(path), {"b"})


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("amazon-instruments", [1_429, 900, 10_261]),
        ("amazon-samples/All_Beauty_5.json.gz", [991, 85, 5_269]),
        ("amazon-samples/Subscription_Boxes.jsonl.gz", [15_237, 641, 16_216]),
    ],
)
def test_amazons_three_formats(real_data, name, counts):
    data = jaxrec.load_data(real_data / name)
    assert [len(data.users), len(data.items), len(data.interactions.item)] == counts
    assert set(data.interactions.rating) == {1, 2, 3, 4, 5}
    assert sum(map(bool, data.interactions.review)) > 0.99 * counts[2]
    assert data.interactions.moment[-1] + 1 < counts[2]  # Its times were read, so some are equal.
