"""Each part finds the signal that was planted for it, and every kind of run finishes."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrec
from jaxrec.cli.flags import parse, setting_flags
from jaxrec.data.dialogues import Turn
from jaxrec.nn import Bart, BartShape, bart_checkpoint
from jaxrec.tasks.dialogue import backbone, examples
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.contexts import Targets
from jaxrec.tasks.dialogue.ctacrs import Prediction
from jaxrec.tasks.dialogue.stages.objective import ranking_loss
from jaxrec.tasks.dialogue.task import DialogueTask
from jaxrec.training.checkpoints import Checkpoints
from jaxrec.training.loop import run_stages

TASK = DialogueTask()
PAPER = Path(__file__).parents[3] / "experiments/ctacrs_paper.flags"


def test_the_mixture_and_the_loss_by_hand():
    # Item 2 was mentioned, so the heads leave it to the gate.
    entities, context = (jnp.log(jnp.array([[p, 1 - p, 1e-30]])) for p in (0.8, 0.4))
    prediction = Prediction(
        entities, context, jnp.array([[0.9, 0.1, 0]]), jnp.array([[2, 3]]), *[None] * 4
    )
    np.testing.assert_allclose(prediction.ranking(0.25), [[0.45, 0.45, 0.1]], rtol=1e-5)
    targets = Targets(
        jnp.array([[0, 2, 1]]), jnp.array([[1, 0.5, 0.25]]), jnp.array([[True, True, False]])
    )
    expected = -np.log(0.9 * 0.8 * 0.4) - 0.5 * np.log(0.1) - 0.25 * np.log(0.2 * 0.6)
    assert ranking_loss(prediction, targets) == pytest.approx(expected, rel=1e-5)


@pytest.fixture
def recall(sample, small_ctacrs, tmp_path_factory):
    def of(data=sample, **changes):
        plain = dict(generator=False, user_targets=0, hindsight=0, lookahead=0, patience=3)
        config = CTACRSConfig(**small_ctacrs | plain | changes)
        assets = examples.prepare(config, data)
        config, parts = TASK.choose(config, assets), examples.split(config, assets)
        weights = Checkpoints(tmp_path_factory.mktemp("stage"))
        run_stages(TASK.stages(config, assets, parts), weights, seed=0, epochs=6)
        return TASK.evaluate(TASK.recommender(config, assets, weights), parts.test).means()

    return of


def test_entities_find_the_director_by_the_graph_and_by_time(recall, sample):
    def at_50(**changes):
        return recall(inputs="entities", paths=False, title_vectors=False, **changes)["recall@50"]

    timely = at_50(recency=8.0)
    assert timely > at_50(attention="self") + 0.04
    assert timely > at_50(recency=8.0, least_edges=10_000) + 0.04


def test_the_context_finds_the_genre_by_its_words(recall):
    assert recall(inputs="context")["recall@50"] > 0.75


def test_the_gate_learns_when_an_item_is_named_again(recall, sample):
    def echoed(dialogue):
        turns = list(dialogue.turns)
        for index, turn in enumerate(turns):
            if turn.role == "assistant" and turn.items and "last week" in turns[index - 1].text:
                turns[index] = turn._replace(text="Good choice.", items=turns[index - 1].items)
        return dialogue._replace(turns=tuple(turns))

    figures = recall(dataclasses.replace(sample, dialogues=tuple(map(echoed, sample.dialogues))))
    assert figures["recall@1"] > 0.3 > 0.2 > figures["new_recall@1"]


def test_the_papers_flags_train_all_of_bart_jointly(sample, checkpoint, tmp_path):
    sizes = dict(bart=str(checkpoint), context_tokens=32, reply_tokens=24, least_edges=0, width=8)
    quick = dict(warmup_steps=0, generator_learning_rate=0.01, reply_cases=8, epochs=2)
    settings = parse([f"--flagfile={PAPER}"], setting_flags(CTACRSConfig)) | sizes | quick
    data = dataclasses.replace(sample, dialogues=sample.dialogues[:150])
    model = jaxrec.train("ctacrs", data, tmp_path, **settings)
    first, second = Checkpoints(tmp_path / "checkpoints").progress("joint").history
    assert second["items"] < first["items"] and second["reply"] < first["reply"]
    assert (
        not model._assets.frozen and model.recommend(turns=[{"role": "user", "text": "hi"}]).reply
    )


def test_a_resumed_run_needs_no_checkpoint_and_ends_as_an_unbroken_one(
    sample, small_ctacrs, checkpoint, tmp_path, capsys
):
    data = dataclasses.replace(sample, dialogues=sample.dialogues[:100])
    (tmp_path / "bart").symlink_to(checkpoint)
    settings = small_ctacrs | dict(bart=str(tmp_path / "bart"), generator_epochs=1, reply_cases=0)
    jaxrec.train("ctacrs", data, tmp_path / "whole", epochs=2, **settings)
    assert re.search(r"Expected time: .*\ngenerator: epoch 1", capsys.readouterr().err)
    jaxrec.train("ctacrs", data, tmp_path / "parts", epochs=1, **settings)
    (tmp_path / "bart").unlink()
    jaxrec.train("ctacrs", data, tmp_path / "parts", epochs=2, **settings)
    whole, parts = (Checkpoints(tmp_path / name / "checkpoints") for name in ("whole", "parts"))
    jax.tree.map(np.testing.assert_array_equal, dict(whole), dict(parts))
    assert whole.progress("recommender").history == parts.progress("recommender").history


@pytest.mark.parametrize("inputs", ["context", "entities"])
def test_one_head_alone_answers_and_explains(sample, small_ctacrs, tmp_path, inputs):
    dialogues = [
        one._replace(turns=(Turn("user", "horror"), *one.turns)) for one in sample.dialogues[:300]
    ]
    data = dataclasses.replace(sample, dialogues=tuple(dialogues))
    model = jaxrec.train(
        "ctacrs", data, tmp_path, inputs=inputs, generator=False, epochs=2, **small_ctacrs
    )
    answer = model.recommend(
        turns=[{"role": "user", "text": "scary horror, as The Last Crypt"}], explain=True
    )
    kinds = {reason.split()[0] for item in answer.items for reason in item.because}
    if inputs == "context":
        assert kinds == {"word:"}
    else:
        assert "linked" in kinds and "word:" not in kinds


def test_the_hub_revision_is_recorded_and_loaded_again_on_resume(
    sample, small_ctacrs, checkpoint, tmp_path, monkeypatch
):
    main_revision, downloads = "a" * 40, []

    def download_snapshot(name, revision, allow_patterns):
        downloads.append(revision or main_revision)
        return shutil.copytree(checkpoint, tmp_path / downloads[-1], dirs_exist_ok=True)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    monkeypatch.setattr(bart_checkpoint, "_download", bart_checkpoint._download.__wrapped__)
    monkeypatch.setattr("jaxrec.tasks.dialogue.stages.replying.Epochs.batches", interrupt)
    data = dataclasses.replace(sample, dialogues=sample.dialogues[:40])
    settings = small_ctacrs | dict(bart="somebody/bart")
    for main_revision in ("a" * 40, "b" * 40):  # noqa: B007
        downloads.clear()
        with pytest.raises(KeyboardInterrupt):
            jaxrec.train("ctacrs", data, tmp_path / "run", **settings)
        assert set(downloads) == {"a" * 40}
        stored = json.loads((tmp_path / "run/run.json").read_text())
        assert stored["settings"]["bart_revision"] == "a" * 40


@pytest.mark.parametrize(
    "settings, message",
    [
        (dict(bart_revision="main"), "commit hash"),
        (dict(bart="tiny", bart_revision="a" * 40), "tiny"),
    ],
)
def test_a_revision_that_fixes_no_weights_is_refused(settings, message):
    with pytest.raises(jaxrec.InputError, match=message):
        CTACRSConfig(**settings)


def test_heads_too_wide_for_cudnn_are_refused_before_training(monkeypatch):
    wide_bart = Bart(BartShape(width=272, heads=2))
    monkeypatch.setattr(backbone, "load_bart", lambda *_, **__: (wide_bart, {}))
    with pytest.raises(jaxrec.InputError, match="width 136: pass --nocudnn"):
        backbone.starting_bart(CTACRSConfig(cudnn=True))


def test_bare_text_with_no_graph_and_no_generator(sample, small_ctacrs, tmp_path):
    dialogues = [
        {"turns": [{"role": t.role, "text": t.text} for t in one.turns]}
        for one in sample.dialogues[:200]
    ]
    items = {"item": [*sample.items.names, "twin"], "title": [*sample.titles, "THE LAST CRYPT"]}
    data = jaxrec.Dataset.from_tables(items=items, dialogues=dialogues)
    model = jaxrec.train("ctacrs", data, tmp_path, generator=False, epochs=1, **small_ctacrs)
    assert model.metrics["cases"] >= 20 and "bleu" not in model.metrics["test"]
    answer = model.recommend(
        turns=[{"role": "user", "text": "The Last Crypt"}], k=400, explain=True
    )
    assert len(answer.items) == 359 and answer.reply is None
    with pytest.raises(jaxrec.InputError, match="nogenerator"):
        model.recommend(reply=True)


@pytest.mark.parametrize("count, message", [(0, "needs dialogues"), (2, "too few dialogues")])
def test_too_little_data_is_refused(sample, tmp_path, count, message):
    with pytest.raises(jaxrec.InputError, match=message):
        data = dataclasses.replace(sample, dialogues=sample.dialogues[:count])
        jaxrec.train("ctacrs", data, tmp_path / "run", bart="tiny")
    assert not (tmp_path / "run").exists()
