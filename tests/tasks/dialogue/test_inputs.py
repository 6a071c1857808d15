"""From dialogues to what the models read."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxrec
from jaxrec.data.dialogues import Turn
from jaxrec.data.ragged import Ragged
from jaxrec.tasks.dialogue import examples
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.contexts import contexts_of, targets_of
from jaxrec.tasks.dialogue.evaluation import linking_figures
from jaxrec.tasks.dialogue.knowledge import Knowledge, Paths, Subgraph
from jaxrec.tasks.dialogue.passages import Passages
from jaxrec.tasks.dialogue.task import DialogueTask

TASK = DialogueTask()
TALK = [
    Turn("user", "Hi"),
    Turn("user", 'I loved "the last crypt" by Ada Brandt'),
    Turn("assistant", "Try The Last Orbit.", ("m120",)),
    Turn("user", "More </s>"),
    Turn("assistant", "This one", ("m003", "nothing")),
]


@pytest.fixture(scope="module")
def config(small_ctacrs):
    return CTACRSConfig(**small_ctacrs)


@pytest.fixture(scope="module")
def assets(config, sample):
    return examples.prepare(config, sample)


def test_messages_join_into_turns_with_items_as_tokens(assets):
    reader = assets.reader
    read = reader.read([TALK])
    assert read.assistant.tolist() == [False, True, False, True]
    assert reader.write(read.tokens.row(0)) == "Hi. I loved The Last Crypt by Ada Brandt"
    assert (read.tokens.row(0) == reader.words + 0).sum() == 1
    assert [reader.name(node) for node in read.mentions.row(0)] == ["The Last Crypt", "Ada Brandt"]
    assert [read.listed.row(turn).tolist() for turn in range(4)] == [[], [120], [], [3]]
    assert reader.write(read.tokens.row(2)) == "More </s>"
    assert assets.shape.end not in read.tokens.values


@pytest.mark.parametrize("reading, passages", [("turns", 3), ("joined", 1)])
def test_the_encoder_reads_the_earlier_turns_with_titles(config, assets, reading, passages):
    config = dataclasses.replace(config, reading=reading, context_tokens=128)
    found = Passages.create(config, assets, assets.reader.read([TALK]), np.array([3]))
    tokens = found.spans().row(0)
    assert tokens.max() < assets.reader.words
    assert ((tokens == assets.shape.begin).sum(), (tokens == assets.shape.end).sum()) == (
        passages,
        3,
    )
    expected = "Hi. I loved The Last Crypt by Ada Brandt> Try The Last Orbit. More </s>"
    assert assets.reader.write(tokens) == expected


@pytest.mark.parametrize("reading", ["turns", "joined"])
def test_a_long_context_keeps_its_end(config, assets, reading):
    talk = [*TALK * 20, Turn("user", "so " * 500 + "funny"), Turn("assistant", "")]
    read, config = assets.reader.read([talk]), dataclasses.replace(config, reading=reading)
    tokens = (
        Passages.create(config, assets, read, np.array([len(read.dialogue) - 1])).spans().row(0)
    )
    assert len(tokens) == config.context_tokens and assets.reader.write(tokens).endswith(
        "so so funny"
    )


def test_a_long_title_is_written_out_only_as_far_as_the_context_reaches(config, assets):
    titles = Ragged.from_lists([[7] * 300_000 + [8]] * 2)
    talk = [Turn("user", "The Last Crypt, " * 6000 + "The Last Crypt"), Turn("assistant", "")]
    read, assets = assets.reader.read([talk]), dataclasses.replace(assets, title_tokens=titles)
    assert (read.tokens.values == assets.reader.words).sum() > 5000
    tokens = Passages.create(config, assets, read, np.array([1])).spans().row(0).tolist()
    assert tokens[1:-1] == [7] * (config.context_tokens - 3) + [8]


def test_contexts_and_targets_by_hand(config, assets):
    read = assets.reader.read([TALK[:2], TALK])
    contexts = contexts_of(config, assets, read, np.array([2, 4]), None)
    director = read.mentions.row(0)[1]
    assert (contexts.mentions[:, :4] - 1).tolist() == [
        [0, director, -1, -1],
        [0, director, 120, -1],
    ]
    assert contexts.mention_ages[1, :3].tolist() == [2, 2, 1]
    assert contexts.offered[1, :3].tolist() == [False, False, True]
    targets = targets_of(dataclasses.replace(config, lookahead=0.5), read, np.array([2]))
    assert targets.items[0, :2].tolist() == [120, 3] and targets.now[0, :2].tolist() == [
        True,
        False,
    ]
    np.testing.assert_allclose(targets.weights[0, :3], [1, 0.5 * 0.7, 0])


def test_the_mean_weighs_a_turn_by_its_age_and_its_length(config, assets):
    found = Passages.create(config, assets, assets.reader.read([TALK[2:]]), np.array([2]))
    older, newer = found.tokens.lengths
    sums = np.array([[3.0 * older], [7.0 * newer]], np.float32)
    assert found.means(sums, 0.5)[0, 0] == pytest.approx(
        (1.5 * older + 7 * newer) / (0.5 * older + newer)
    )


def test_nothing_held_out_reaches_what_is_learned_from(config, assets, sample):
    def make_turns(digest):
        """Copies stay copies, so the split is the same."""
        user_turn = Turn("user", f"zebra zebra Hugo Teller {digest}", ("m359",))
        return user_turn, Turn("assistant", "zebra", ("m358",))

    dialogues = tuple(
        one if part == examples.TRAIN else one._replace(turns=make_turns(digest))
        for one, part, digest in zip(sample.dialogues, assets.part, assets.digests, strict=True)
    )
    changed = examples.prepare(config, dataclasses.replace(sample, dialogues=dialogues))
    before, after = (
        dataclasses.asdict(dataclasses.replace(one, transcripts=None, digests=None))
        for one in (assets, changed)
    )
    jax.tree.map(np.testing.assert_array_equal, before, after)


def test_the_split_is_by_dialogue_and_follows_split_seed_alone(config, assets, sample):
    # One of the 1,200 is a copy, so a tenth of the distinct dialogues is 119.
    assert np.bincount(assets.part).tolist() == [962, 119, 119]
    parts = examples.split(config, assets)
    owners = [
        set(assets.transcripts.dialogue[one.turns])
        for one in (parts.training, parts.validation, parts.test)
    ]
    assert len(set.union(*owners)) == sum(map(len, owners)) == 1200

    def part(**changes):
        return examples.prepare(dataclasses.replace(config, **changes), sample).part

    assert (part(seed=1) == assets.part).all() and (part(split_seed=1) != assets.part).any()
    assert np.bincount(part(train_on_all=True)).tolist() == [1081, 119]


def test_the_graph_puts_items_in_place_of_their_entities():
    # Items a and b share an entity, and d has none. Relation "rare" has one edge.
    triples = ["A r X", "C r X", "C r Y", "A rare Z"]
    data = jaxrec.Dataset.from_tables(
        items={"item": list("abcd")},
        links={"item": list("abc"), "entity": list("AAC")},
        graph=dict(
            zip(
                ("head", "relation", "tail"),
                zip(*map(str.split, triples), strict=True),
                strict=True,
            )
        ),
    )
    knowledge, (x, y) = Knowledge.create(data.graph, least_edges=3), (6, 7)
    around = [knowledge.neighbours.row(node).tolist() for node in range(9)]
    assert around == [[x], [x], [x, y], [], [], [], [0, 1, 2], [2], []]
    assert [knowledge.bridge(*pair, np.ones(9, bool)) for pair in [(0, 2), (y, 2), (0, 3)]] == [
        x,
        y,
        None,
    ]
    assert (Subgraph.create(knowledge, []).nodes, len(Subgraph.create(knowledge, []).senders)) == (
        5,
        3,
    )
    assert Subgraph.create(knowledge, [y]).row.tolist() == [0, 1, 2, 3, -1, -1, -1, 4, -1]
    paths = Paths.create(knowledge, np.zeros(4))

    def chances(node):
        cells = slice(paths.items.starts[node], paths.items.ends[node])
        return dict(
            zip(paths.items.values[cells].tolist(), paths.chances[cells].tolist(), strict=True)
        )

    assert chances(0) == pytest.approx({1: 1 / 3, 2: 1 / 3})
    assert (chances(y), chances(3)) == ({2: 1}, {})


def test_a_hubs_paths_lead_to_its_most_named_items():
    items = {"item": [f"{number:03}" for number in range(100)], "attributes": ["drama"] * 100}
    knowledge = Knowledge.create(jaxrec.Dataset.from_tables(items=items).knowledge(), 0)
    paths = Paths.create(knowledge, np.arange(100))
    assert set(paths.items.row(0)) == set(paths.items.row(100)) == set(range(52, 100))


def test_redial_gives_the_protocols_targets_baselines_and_links(config, real_data):
    data = jaxrec.load_data(real_data / "redial")
    assets = examples.prepare(config, data)
    test, baselines = examples.split(config, assets).test, TASK.baselines(config, assets, {})
    results = {name: TASK.evaluate(one, test) for name, one in baselines.items()}
    assert len(test) == 4897
    assert np.isnan(results["repeat"].values["new_recall@1"]).mean() == pytest.approx(
        0.096, abs=5e-4
    )
    recall = {name: one.means()["recall@10"] for name, one in results.items()}
    assert recall["popular"] == pytest.approx(0.058, abs=0.005)
    assert recall["repeat"] == pytest.approx(0.143, abs=0.007)
    assert recall["ridge"] > 0.2
    links = linking_figures(
        assets.reader, [turn for one in data.dialogues if one.test for turn in one.turns]
    )
    assert links["precision"] > 0.89 and links["recall"] > 0.9
