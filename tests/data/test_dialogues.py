import json

import pytest

import jaxrec
from jaxrec.data.dialogues import Turn
from jaxrec.requests import parse_request


def record(*messages):
    said = [{"senderWorkerId": sender, "text": text} for sender, text in messages]
    return json.dumps(
        dict(conversationId="9", initiatorWorkerId=4, respondentWorkerId=3, messages=said)
    )


@pytest.fixture
def redial(tmp_path):
    films = "movieId,movieName,nbMentions\r\n1,Alien  (1979),2\r\n22,Tom &amp; Jerry ,1\r\n"
    (tmp_path / "movies_with_mentions.csv").write_text(films)
    (tmp_path / "train_data.jsonl").write_text(
        record((4, "I &quot;love&quot;@1, @5 too"), (3, "@22!"))
    )
    (tmp_path / "test_data.jsonl").write_text(record((3, "")))
    return tmp_path


def test_redial_gets_titles_roles_and_its_test_part(redial):
    data = jaxrec.load_data(redial)
    assert data.titles == ["Alien (1979)", "Tom & Jerry"]
    training, test = data.dialogues
    assert training.turns == (
        Turn("user", 'I "love"Alien (1979), @5 too', ("1",)),
        Turn("assistant", "Tom & Jerry!", ("22",)),
    )
    assert (training.test, test.test) == (False, True)


def test_a_broken_redial_names_its_fault(redial):
    (redial / "test_data.jsonl").write_text("\n" + record((7, "Who is this?")))
    with pytest.raises(jaxrec.InputError, match=r"test_data.jsonl, line 2 is not a ReDial"):
        jaxrec.load_data(redial)
    unlisted = json.loads(record((4, "@5"))) | {"movieMentions": {"5": "Up"}}
    (redial / "test_data.jsonl").write_text(json.dumps(unlisted))
    with pytest.raises(jaxrec.InputError, match="line 1 names the film @5"):
        jaxrec.load_data(redial)
    (redial / "movies_with_mentions.csv").unlink()
    with pytest.raises(jaxrec.InputError, match="no movies_with_mentions"):
        jaxrec.load_data(redial)


def test_a_file_of_dialogues_and_a_list_of_them_are_the_same(tmp_path):
    turns = [{"Role": " USER", "Text": "hi", "items": [7, " a ", ""], "entities": None}]
    (tmp_path / "Dialogues.jsonl").write_text(json.dumps({"id": 1, "turns": turns}))
    data = jaxrec.load_data(tmp_path / "Dialogues.jsonl")
    assert data.dialogues[0].turns == (Turn("user", "hi", ("7", "a")),)
    assert (
        data.fingerprint() == jaxrec.Dataset.from_tables(dialogues=[{"turns": turns}]).fingerprint()
    )


@pytest.mark.parametrize(
    "turns, message",
    [
        ("hi", "must be a list"),
        ([{"role": "user"}], "turn 1: every turn needs a 'text'"),
        ([{"role": "bot", "text": ""}], "'user' or 'assistant', not 'bot'"),
        ([{"role": "user", "text": "", "items": "ab"}], "'items' must be a list of ids"),
        ([{"role": "user", "text": "x" * 100_001}], "the limit is 100,000"),
    ],
)
def test_a_bad_turn_is_named(turns, message):
    with pytest.raises(jaxrec.InputError, match=f"dialogue 1.*{message}"):
        jaxrec.Dataset.from_tables(dialogues=[{"turns": turns}])


def test_attributes_make_a_graph_even_with_the_items_own_names():
    graph = jaxrec.Dataset.from_tables(
        items={"item": ["1", "2"], "attributes": ["2|3", "2"]}
    ).knowledge()
    assert {(head, graph.entities.names[tail]) for head, _, tail in graph.triples.tolist()} == {
        (graph.item_entity[item], name) for item, name in [(0, "2"), (0, "3"), (1, "2")]
    }
    assert not set(graph.item_entity) & set(graph.triples[:, 2])


@pytest.mark.parametrize("name", ["dialogues.jsonl", "chats.jsonl", "export.json"])
def test_a_chat_log_is_read_under_any_name(read_files, tmp_path, name):
    messages = [
        {"role": "system", "content": "Suggest films."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}], "name": "ann"},
        {"role": "assistant", "content": None, "tool_calls": [{}]},
        {"role": "assistant", "content": "Try Up.", "items": ["up"]},
    ]
    record = {"messages": messages}
    data = read_files({name: json.dumps([record] if name == "export.json" else record)})
    assert data.dialogues[0].turns == (Turn("user", "Hi"), Turn("assistant", "Try Up.", ("up",)))
    assert data.notes() == [
        f"Set aside in dialogues, {what}: 1"
        for what in ("system messages", "the key 'name' of a turn", "tool messages")
    ]
    assert jaxrec.load_data(tmp_path).dialogues == data.dialogues


@pytest.mark.parametrize("key", ["itmes", "item", "item_ids", "entity"])
def test_a_misspelt_key_of_a_turn_is_refused(key):
    turns = [{"role": "user", "text": "Hi", key: ["a"]}]
    with pytest.raises(jaxrec.InputError, match=f"turn 1: unknown key '{key}'"):
        jaxrec.Dataset.from_tables(dialogues=[{"turns": turns}])


def test_a_request_refuses_any_key_that_it_would_not_read():
    with pytest.raises(jaxrec.InputError, match="turn 1: unknown key 'mood'"):
        parse_request({"turns": [{"role": "user", "text": "Hi", "mood": "sad"}]}, ["turns"])
