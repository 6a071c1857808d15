"""Copies of a dialogue stay on one side of the split."""

import dataclasses

import numpy as np
import pytest

import jaxrec
from jaxrec.data.dialogues import Dialogue, Turn
from jaxrec.data.ids import Ids
from jaxrec.tasks.dialogue import examples
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.partition import EXCLUDED, assign_parts, compute_digests
from jaxrec.tasks.split import TEST, TRAIN, VALIDATION

CONFIG = CTACRSConfig(bart="tiny", generator=False)
ITEMS = {"item": [f"i{number:02}" for number in range(30)]}


def make_dialogue(number, respell=str, test=False):
    turns = (
        Turn("user", respell(f"Café wish {number}")),
        Turn("assistant", respell("Try this"), (f"i{number:02}",)),
    )
    return Dialogue(f"{number} {respell('id')}", turns, test)


def make_data(dialogues):
    return dataclasses.replace(jaxrec.Dataset.from_tables(items=ITEMS), dialogues=tuple(dialogues))


def test_copies_may_differ_in_case_spacing_and_unicode_form_but_not_in_words_roles_or_items():
    copies = [
        [Turn("user", "Café  ok", ("a", "b"))],
        [Turn("user", " CAFE\u0301\nOK", ("b", "a"))],
        [Turn("user", "café", ("a",)), Turn("user", "ok", ("b",))],
    ]
    others = [
        [Turn("user", "Café no", ("a", "b"))],
        [Turn("assistant", "Café  ok", ("a", "b"))],
        [Turn("user", "Café  ok", ("a",))],
        [Turn("user", "Café  ok", ("a", "b", "unknown"))],
    ]
    digests = compute_digests([Dialogue("d", turns) for turns in copies + others], Ids(["a", "b"]))
    assert len(set(digests[:3])) == 1 and len(set(digests)) == 1 + len(others)


@pytest.mark.parametrize("official_count, train_on_all", [(0, False), (7, False), (7, True)])
def test_distinct_dialogues_are_split_by_one_permutation(official_count, train_on_all):
    config = dataclasses.replace(CONFIG, split_seed=3, train_on_all=train_on_all)
    official, expected = np.arange(57) < official_count, np.full(57, TRAIN)
    order = np.random.default_rng(3).permutation(np.flatnonzero(~official | train_on_all))
    expected[order[:5]] = VALIDATION
    if not train_on_all:
        expected[official if official_count else order[-5:]] = TEST
    assert assign_parts(config, -np.arange(57), official).tolist() == expected.tolist()


@pytest.mark.parametrize("split_seed", range(5))
def test_every_part_has_a_tenth_of_the_distinct_dialogues_with_all_their_copies(split_seed):
    digests = np.r_[np.arange(20), np.arange(20), np.zeros(200, int)]
    config = dataclasses.replace(CONFIG, split_seed=split_seed)
    part = assign_parts(config, digests, np.zeros(len(digests), bool))
    assert np.bincount(part[:20]).tolist() == [16, 2, 2]
    assert part.tolist() == part[digests].tolist()


def test_copies_are_counted_and_those_of_official_test_dialogues_are_left_out(capsys):
    dialogues = [make_dialogue(number, test=number >= 20) for number in range(23)]
    dialogues += [make_dialogue(number, str.upper) for number in range(22)]
    assets = examples.prepare(CONFIG, make_data(dialogues))
    assert assets.part[23:].tolist() == [*assets.part[:20], EXCLUDED, EXCLUDED]
    assert not assets.features.counts[20:].any()
    assert examples.split(CONFIG, assets).sizes == dict(
        train=36, validation=4, test=3, dialogue_copies=22, excluded_test_copies=2
    )
    assert (
        "other dialogues: 22. Left out, as copies of official test dialogues: 2."
        in capsys.readouterr().err
    )


@pytest.mark.parametrize("has_digests", [True, False])
def test_other_data_is_scored_without_respelt_copies_of_what_was_learned(has_digests, capsys):
    assets = examples.prepare(CONFIG, make_data(map(make_dialogue, range(20))))
    assert "Copies" not in capsys.readouterr().err
    assets = assets if has_digests else dataclasses.replace(assets, digests=None)
    other = [make_dialogue(n, lambda text: text.upper().replace(" ", ""), True) for n in range(25)]
    cases = examples.test_cases(CONFIG, assets, make_data(other))
    assert cases.unscored["dialogues that the run has learned from"] == 18
    expected = [*np.flatnonzero(assets.part == TEST), *range(20, 25)]
    assert cases.transcripts.dialogue[cases.turns].tolist() == expected
