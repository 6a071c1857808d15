import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec.nn import Search, beam_search

PAD, END, A, B, C = range(5)
START = PAD


def decode(table, **settings):
    """Searches a model whose next token depends on the latest alone."""
    with np.errstate(divide="ignore"):
        levels = jnp.array(np.log(table), jnp.float32)

    def model(beams, state):
        return levels[beams.tokens[..., beams.step]], state

    found = jax.jit(
        lambda: beam_search(model, (), 1, Search(**settings), start=START, end=END, pad=PAD)
    )()
    pairs = zip(found.tokens[0].tolist(), found.scores[0].tolist(), strict=True)
    return [([t for t in tokens if t != PAD], score) for tokens, score in pairs if score > -np.inf]


# A is the likelier start, and B the likelier whole: 0.24 against 0.36.
TRAP = np.array(
    [
        [0, 0, 0.6, 0.4, 0],
        [0, 1, 0, 0, 0],
        [0, 0.4, 0, 0.25, 0.35],
        [0, 0.9, 0, 0, 0.1],
        [0, 1, 0, 0, 0],
    ]
)


def test_beams_find_what_greedy_misses():
    assert decode(TRAP, length_penalty=0.0) == [([A, END], pytest.approx(np.log(0.24)))]
    assert decode(TRAP, beams=2, length_penalty=0.0)[0] == ([B, END], pytest.approx(np.log(0.36)))


def test_the_length_penalty_favours_longer_sequences():
    best = decode(TRAP, beams=4, length_penalty=2.0)[0]
    assert best == ([A, C, END], pytest.approx(np.log(0.21) / 9))


def test_lengths_and_the_first_token_are_kept_to():
    assert decode(TRAP, min_length=3)[0][0] == [A, C, END]
    assert decode(TRAP, max_length=1)[0][0] == [A]
    assert decode(TRAP, first=C)[0] == ([C, END], 0)


@pytest.mark.parametrize(
    "run, expected",
    [(0, [A, B] * 3), (1, [A, B, C, END]), (2, [A, B, A, C, END]), (3, [A, B, A, B, C, END])],
)
def test_no_run_of_tokens_comes_twice(run, expected):
    loop = np.array(
        [
            [0, 0, 1, 0, 0],
            [0, 1, 0, 0, 0],
            [0, 0, 0, 0.9, 0.1],
            [0, 0, 0.9, 0, 0.1],
            [0, 1, 0, 0, 0],
        ]
    )
    assert decode(loop, max_length=6, no_repeat=run)[0][0] == expected


def test_a_later_group_avoids_an_earlier_one_at_a_price():
    def sequences(diversity):
        return decode(TRAP, beams=2, groups=2, diversity=diversity, length_penalty=0.0)

    # B costs log(0.6 / 0.4) = 0.405 more than A.
    assert [tokens[0] for tokens, _ in sequences(0.4)] == [A, A]
    assert sequences(0.41) == [
        ([B, END], pytest.approx(np.log(0.36))),
        ([A, END], pytest.approx(np.log(0.24))),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_enough_beams_find_the_best_of_all_sequences(seed):
    table = np.pad(np.random.default_rng(seed).dirichlet(np.ones(4), 5), ((0, 0), (1, 0)))
    whole = [
        [*words, END][:3] for n in range(4) for words in itertools.product((A, B, C), repeat=n)
    ]
    scores = [np.log(table[[START, *one[:-1]], one]).sum() / len(one) for one in whole]
    best = whole[np.argmax(scores)], pytest.approx(max(scores))
    assert decode(table, beams=40, max_length=3)[0] == best
