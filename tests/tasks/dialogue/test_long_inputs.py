"""Inputs that would take minutes, or gigabytes, if a cost were quadratic."""

import pytest

import jaxrec
from jaxrec.tasks.dialogue import linker, names
from jaxrec.titles import Titles
from tests.tasks.test_skewed_inputs import limit_allocations

TITLE_LENGTH, MESSAGE_LENGTH, ITEM_COUNT = 235_000, 100_000, 6000


def repeat_to_length(text, length):
    return text * (length // len(text))


@pytest.mark.parametrize("text", ["x", " ", "ab ", "(1999) ", ", the", "片", "\uff9e"])
def test_a_long_title_is_linked(text):
    title = f"Zed {repeat_to_length(text, TITLE_LENGTH)} End"
    assert names.split_year(f"{title}  (2001)") == (title, 2001)
    assert linker.fit([title], {}, []).link(title) == [(0, len(title), 0)]


@pytest.mark.parametrize("name", ["Ab ", "Ab's ", "片", "& ", "Ab_", "Ab (1999) "])
def test_a_long_message_repeats_a_name_that_has_many_items_and_starts_a_long_title(name):
    text = repeat_to_length(name, MESSAGE_LENGTH)
    titles = [f"{repeat_to_length(name, MESSAGE_LENGTH // 2)} End", *[name.strip()] * ITEM_COUNT]
    listed = set(range(1, ITEM_COUNT))
    mentions = linker.fit(titles, {}, [(text, listed)]).link(text, listed)
    assert len(mentions) >= text.count(name) - 1 and {one.node for one in mentions} == {1}


def test_search_reads_a_long_run_of_combining_marks_and_limits_distinct_words():
    titles = Titles(["a", "b"], ["Up", "E" + "\u0301\u0323" * 500_000 + "nd"])
    assert [found.id for found in titles.search("end " * 50_000, 5)] == ["b"]
    with pytest.raises(jaxrec.InputError, match="1,001 distinct words"):
        titles.search(" ".join(map(str, range(1001))), 5)


@pytest.fixture(scope="module")
def model(small_ctacrs, tmp_path_factory):
    """Item 10 has a long title, and all later items share one title."""
    titles = [*(f"Film {item}" for item in range(10)), "x" * TITLE_LENGTH]
    items = {"item": range(ITEM_COUNT), "title": titles + ["Untitled"] * (ITEM_COUNT - 11)}
    dialogues = [
        {
            "turns": [
                {"role": "user", "text": f"wish {n}"},
                {"role": "assistant", "text": "Try", "items": [n % 10]},
            ]
        }
        for n in range(20)
    ]
    data = jaxrec.Dataset.from_tables(
        items={k: list(v) for k, v in items.items()}, dialogues=dialogues
    )
    settings = small_ctacrs | dict(generator=False, epochs=1, hindsight=0)
    return jaxrec.train("ctacrs", data, tmp_path_factory.mktemp("ctacrs"), **settings)


def test_one_large_request_does_not_multiply_the_memory_of_many_small_ones(model):
    requests, twins = [{"k": 3}] * 800, [str(item) for item in range(11, ITEM_COUNT)]
    requests[40] = {"k": ITEM_COUNT}
    requests[41] = {"k": 20, "exclude": twins}
    requests[42] = {"k": 20, "turns": [{"role": "user", "text": "these", "items": twins}]}
    model.recommend_many(requests[:48])  # Compiles.
    with limit_allocations(megabytes=20):
        answers = model.recommend_many(requests)
    assert [len(answer.items) for answer in answers] == [3] * 40 + [ITEM_COUNT, 11, 11] + [3] * 757
