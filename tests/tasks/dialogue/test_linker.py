import random

import pytest

import jaxrec
from jaxrec.tasks.dialogue import linker
from jaxrec.tasks.dialogue.knowledge import Knowledge
from jaxrec.tasks.dialogue.name_index import ROOT, NameIndex

TITLES = [
    "It (2017)", "It (1990)", "Up (2009)", "Alien (1979)", "The Shining (1980)", "Toy Story (1995)",
    "Toy Story 2 (1999)", "Amélie (2001)", "Matrix, The (1999)", "Fast & Furious", "Rocky II",
    "Scary Movie (2000)", "Ocean's Eleven", "$", "霸王别姬",
]  # fmt: skip
ENTITIES = ["<http://dbpedia.org/resource/Ridley_Scott>", "Comedy film", "Yes (band)", "Train"]
TRAINING = [
    *[("I loved Alien (1979)", {3})] * 5,
    *[("Have you seen It (2017)?", {0})] * 3,
    *[("I want a scary movie, I will look it up", set())] * 20,
    ("Try Scary Movie (2000)", {11}),
]


@pytest.fixture(scope="module")
def find():
    graph = {"head": ["03"] * 4, "relation": ["r"] * 4, "tail": ENTITIES}
    data = jaxrec.Dataset.from_tables(
        items={"item": [f"{i:02}" for i in range(len(TITLES))], "title": TITLES}, graph=graph
    )
    knowledge = Knowledge.create(data.graph, 0)
    fitted = linker.fit(TITLES, knowledge.spoken_names(), TRAINING)

    def names(text, listed=()):
        nodes = [mention.node for mention in fitted.link(text, listed)]
        return [TITLES[node] if node < len(TITLES) else knowledge.label(node) for node in nodes]

    return names


@pytest.mark.parametrize(
    "text, expected",
    [
        ("i loved alien and want something scary", ["Alien (1979)"]),
        ("I LOVED ALIEN", ["Alien (1979)"]),
        ("the shining, or Shining (1980)?", ["The Shining (1980)"] * 2),
        ("toy story 2 beats toy story", ["Toy Story 2 (1999)", "Toy Story (1995)"]),
        ("I saw Amelie and the matrix", ["Amélie (2001)", "Matrix, The (1999)"]),
        (
            "fast and furious; rocky 2; oceans eleven",
            ["Fast & Furious", "Rocky II", "Ocean's Eleven"],
        ),
        ("It is good. I loved it, so look it up. Up next: nothing", []),
        ("I WILL LOOK IT UP", []),
        ("We saw It and Up", ["It (2017)", "Up (2009)"]),
        ("it (1990) or it from 2017", ["It (1990)", "It (2017)"]),
        ("a scary movie, but not Scary Movie", ["Scary Movie (2000)"]),
        ("yes, comedies by ridley scott, for the train", ["Comedy film", "Ridley Scott"]),
        ("Alien's end is Ridley Scott’s best. It's fun", ["Alien (1979)", "Ridley Scott"]),
        ("Alien was great", ["Alien (1979)"]),
        ("Alien (2031) or Up (2010)", ["Up (2009)"]),
        ("我推荐霸王别姬给你", ["霸王别姬"]),
        ("", []),
        ("😀 $ </s>", []),
    ],
)
def test_what_people_type(find, text, expected):
    assert find(text) == expected


def test_a_listed_item_is_found_at_its_surest_place_only(find):
    assert find("it is up there with It, I loved it", listed={1}) == ["It (1990)"]


def test_the_index_finds_what_comparing_every_span_finds():
    rng = random.Random(0)
    for _ in range(200):
        names = {" ".join(rng.choices("ab", k=rng.randint(1, 5))) for _ in range(6)} | {"a"}
        index, words, state, cache = NameIndex(names), [*rng.choices("aabbc", k=20), "a"], ROOT, {}
        for end, word in enumerate(words, 1):
            state = index.advance(state, word, cache)
            spans = ((" ".join(words[start:end]), end - start) for start in range(end))
            assert list(index.list_names(state)) == [span for span in spans if span[0] in names]
