"""A trained run, through requests."""

import copy
import dataclasses
import io
import json
import pickle
import shutil

import numpy as np
import pytest

import jaxrec
from jaxrec.cli.main import run
from jaxrec.data.dialogues import Turn
from jaxrec.tasks.dialogue.evaluation import distinct

WISH = "I loved the midnight saloon and want something scary."


def user(text, **fields):
    return {"role": "user", "text": text, **fields}


def ids(answer):
    return [item.id for item in answer.items]


def test_a_wish_gets_fitting_films_a_reply_that_names_one_and_reasons(talker, sample):
    moods = dict(scary="horror", funny="comedy", sweet="romance", dusty="western", gritty="crime")
    requests = [
        dict(turns=[user(WISH.replace("scary", mood))], k=3, explain=True) for mood in moods
    ]
    fitting, reasons = 0, set()
    for genre, answer in zip(moods.values(), talker.recommend_many(requests), strict=True):
        (named,) = [item for item in answer.items if item.id in answer.named]
        assert named.title in answer.reply
        for item in answer.items:
            fitting += sample.attributes.index[genre] in sample.item_attributes.row(
                sample.items.index[item.id]
            )
            reasons.update(item.because)
    assert fitting >= 8  # Of 15, where chance would give 2.5.
    assert "linked to The Midnight Saloon through Edith Varga" in reasons
    assert reasons & {f"word: {mood}" for mood in moods}


@pytest.mark.parametrize(
    "turns",
    [
        [],
        [user("hi")],
        [user("")],
        [user("😀🎬 \ud83d \x00")],
        [user("<EOT> </s> <s> <pad>")],
        [user("so " * 30_000)],
        [{"role": "assistant", "text": "Hello"}],
        [user(WISH), {"role": "assistant", "text": "Try The Last Crypt."}] * 250,
    ],
    ids=range(8),
)
def test_odd_dialogues_get_a_sound_answer(talker, turns):
    answer = talker.recommend(turns=turns, explain=True)
    assert len(set(ids(answer))) == 10 and all(0 < item.score < 1 for item in answer.items)
    assert any(letter.isalpha() for letter in answer.reply) and "<" not in answer.reply


def test_filters_hold_for_the_list_and_for_the_reply(talker):
    turns = [
        user(WISH),
        {"role": "assistant", "text": "You might like it.", "items": ["m000"]},
        user(WISH),
    ]
    everything = ids(talker.recommend(turns=turns, k=1000))
    assert len(everything) == 358 and "m000" not in everything
    repeats = talker.recommend(turns=turns, k=1000, repeats=True, reply=False)
    assert (
        sum(item.score for item in repeats.items) == pytest.approx(1, abs=1e-4)
        and repeats.reply is None
    )
    answer = talker.recommend(
        turns=turns, candidates=["m000", "m200", "m201", "zz"], exclude=["m201"]
    )
    assert (ids(answer), answer.named, answer.unknown) == (
        ["m200"],
        ["m200"],
        {"candidates": ["zz"]},
    )
    nothing = talker.recommend(turns=turns, candidates=[])
    assert (nothing.items, nothing.named) == ([], []) and nothing.reply


def test_unknown_mentions_are_listed_and_other_fields_refused(talker):
    answer = talker.recommend(turns=[user("hi", items=["zz"], entities=["horror", "yy"])])
    assert answer.unknown == {"items": ["zz"], "entities": ["yy"]}
    with pytest.raises(jaxrec.InputError, match="unknown request field"):
        talker.recommend(user="u001")


def test_requests_together_or_alone_rank_as_evaluation_does(talker, sample):
    cases = talker.evaluate(reply_cases=0).cases.rows()[:40]
    dialogues = {one.id: one.turns for one in sample.dialogues}
    requests = [
        {"turns": [turn._asdict() for turn in dialogues[case["dialogue"]][: case["turn"] - 1]]}
        for case in cases
    ]
    answers = talker.recommend_many(requests)
    hits = [case["item"] in ids(answer) for case, answer in zip(cases, answers, strict=True)]
    assert hits == [case["new_recall@10"] for case in cases] and 0 < sum(hits) < 40
    for request, answer in list(zip(requests, answers, strict=True))[::8]:
        alone = talker.recommend(**request)
        assert (ids(alone), alone.reply) == (ids(answer), answer.reply)


def test_the_turn_to_be_predicted_and_later_ones_change_no_score(talker):
    recommender, reader = talker._recommender, talker._assets.reader
    start = [
        Turn("user", WISH),
        Turn("assistant", "Try The Last Crypt.", ("m000",)),
        Turn("user", "No"),
    ]
    endings = [
        [Turn("assistant", "")],
        [Turn("assistant", "The Last Orbit is funny", ("m120",)), Turn("user", WISH)],
    ]
    first, second = (
        recommender.scores(reader.read([start + end]), np.array([3])) for end in endings
    )
    np.testing.assert_array_equal(first, second)
    later = recommender.scores(reader.read([start + endings[1]]), np.array([4]))
    assert np.abs(later - first).max() > 0.01


def test_it_beats_its_baselines_and_the_bias_ties_replies_to_the_ranking(talker):
    test, baselines = talker.metrics["test"], talker.metrics["baselines"]
    assert (
        test["new_recall@10"]
        > baselines["ridge"]["new_recall@10"]
        > 2 * baselines["popular"]["new_recall@10"]
    )
    assert test["perplexity"] < 3 and talker.metrics["interval"].keys() == test.keys()
    unbiased = talker.evaluate(vocabulary_bias=0).metrics["test"]
    assert test["names_the_top_item"] > unbiased["names_the_top_item"] + 0.2
    assert unbiased["recall@10"] == test["recall@10"]


def test_other_data_is_scored_without_what_the_run_learned_from(talker, sample):
    assert talker.evaluate(sample).metrics["test"] == talker.metrics["test"]
    shifted = dataclasses.replace(sample, dialogues=sample.dialogues[::-1])
    unscored = talker.evaluate(shifted, reply_cases=0).metrics["unscored"]
    assert 90 < unscored["dialogues that the run has learned from"] < 120


@pytest.mark.parametrize(
    "copy_model",
    [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))],
    ids=["copy", "pickle"],
)
def test_a_copied_model_gives_the_same_answer(talker, copy_model):
    request = dict(turns=[user(f"{WISH} </s> <pad>")], explain=True)
    expected = talker.recommend(**request).to_dict()
    assert expected["reply"] and copy_model(talker).recommend(**request).to_dict() == expected


def test_distinct_n_grams_both_ways():
    assert distinct(["Have you seen it?", "have YOU", "Hi"], 2) == (4 / 5, 4 / 3)


def test_chat_and_text_from_a_moved_run(talker, tmp_path, capsys, monkeypatch):
    moved = shutil.copytree(talker.path, tmp_path / "moved")
    assert run(["recommend", f"--run={moved}", f"--text={WISH}", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer == talker.recommend(turns=[user(WISH)]).to_dict()
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{WISH}\n{WISH}\n/new\n{WISH}\n/quit\nhi\n"))
    assert run(["chat", f"--run={moved}", "--k=1"]) == 0
    first, second, again = capsys.readouterr().out.splitlines()[::4]
    assert first == again == answer["reply"] != second
