"""Markers for "not rated", and negative feedback."""

import json

import numpy as np
import pytest

from jaxrec import Dataset, InputError, load_data
from jaxrec.cli.main import run
from tests.data.events import list_events

STARS = [1, 2, 3, 4, 5]


def read_log(**columns):
    count = len(next(iter(columns.values())))
    ids = [f"{number:03}" for number in range(count)]
    return Dataset.from_tables({"user": ids, "item": ids, **columns})


@pytest.mark.parametrize(
    ("scale", "markers"),
    [
        ([8, 9, 10], [-1]),
        (STARS, [-9]),
        (STARS, [-9, -1]),
        ([0, *STARS], [-1]),
        ([3, 4, 5], [0]),
        ([-10, -2.5, 0, 4, 10], [-99]),
        ([*range(1, 11), *[8] * 20], [0] * 40),
        ([-10, -2.5, 0, 4, 10], [99]),
        (list(range(-10, 11)), []),
        ([-9.5, -3, 2, 8], []),
        ([-1, 1], []),
        ([-1, 0, 1], []),
        ([-2, -1, 1, 2], []),
        ([0] * 50 + [1], []),
        ([0, *STARS], []),
        ([0, 50, 100], []),
        ([0] * 90 + [1] * 5 + [2, 2, 3, 4, 9], []),
    ],
)
def test_a_value_set_apart_from_the_scale_is_no_rating(scale, markers):
    data = read_log(rating=scale + markers)
    np.testing.assert_array_equal(data.interactions.rating, scale + [np.nan] * len(markers))
    counted = [note for note in data.notes() if "set apart" in note]
    assert [note.rpartition(" ")[2] for note in counted] == [str(len(markers))] * bool(markers)


@pytest.mark.parametrize("unrated", ["", "NaN", "0", "-1"])
def test_the_empty_cells_of_a_melted_matrix_are_no_events(read_files, unrated):
    data = read_files(f"user,item,rating\nu,a,4\nu,b,{unrated}\nv,a,{unrated}\nv,b,5\n")
    assert list_events(data) == ["u:a", "v:b"]
    assert data.readings["interactions"].set_aside == {
        "no rating and no other evidence of an event": 2
    }


@pytest.mark.parametrize("values", [[1, 2, 3], [1, 1, 1]])
def test_zeros_that_fill_a_matrix_are_no_events(values):
    log = {"user": list("uuuvvvwww"), "item": list("abc" * 3), "rating": np.diag(values).ravel()}
    assert list_events(Dataset.from_tables(log)) == ["u:a", "v:b", "w:c"]


@pytest.mark.parametrize("column", ["timestamp", "review", "quantity", "event"])
def test_an_unrated_row_with_other_evidence_is_an_event(read_files, column):
    data = read_files(f"user,item,rating,{column}\nu,a,4,1\nu,b,,2\nu,c,,\n")
    assert list_events(data) == ["u:a", "u:b"]


@pytest.mark.parametrize(
    ("columns", "negative_count"),
    [
        (dict(rating=STARS), 2),
        (dict(rating=[1, 5, 6, 10]), 2),
        (dict(rating=[*STARS, 10]), 2),
        (dict(rating=[*STARS, 77]), 2),
        (dict(rating=[1] * 30 + [2, 2, 3, 4, 6, 9]), 0),
        (dict(rating=[4, 5]), 0),
        (dict(rating=[-1, 1]), 1),
        (dict(label=[0, 1]), 1),
        (dict(rating=[1, 1]), 0),
        (dict(rating=[1, 2, 3] * 5 + [900]), 0),
        (dict(Quantity=[-1, 0, 6]), 1),
        (dict(qty=["-2 pcs", "(3)", "4-", "-0", "1"]), 3),
        (dict(event_type=["Refund", "RETURNED", "dislike", "remove_from_cart", "view"]), 4),
        (dict(action=["order cancelled", "return_visit", "like"]), 1),
    ],
)
def test_negative_feedback(columns, negative_count):
    """The negative rows come first."""
    negative = read_log(**columns).interactions.negative.tolist()
    assert negative == [index < negative_count for index in range(len(negative))]


def test_the_threshold_can_be_set_and_changes_the_fingerprint():
    data = read_log(rating=STARS)
    stricter = load_data(data, positive_threshold=4)
    assert stricter.interactions.negative.tolist() == [True, True, True, False, False]
    assert stricter.fingerprint() != data.fingerprint()
    assert load_data(data, positive_threshold=2.5).fingerprint() == data.fingerprint()
    assert read_log(quantity=[1, -1]).fingerprint() != read_log(quantity=[1, 1]).fingerprint()
    with pytest.raises(InputError, match="the data has none"):
        load_data(read_log(quantity=[1]), positive_threshold=4)


def test_inspect_and_train_count_negative_feedback(tmp_path, capsys):
    rows = "".join(f"u,{item},{item - 2},{1 + 4 * (item != 2)}\n" for item in range(7))
    (log := tmp_path / "log.csv").write_text("user,item,units,stars\n" + rows)
    flags = [f"--data={log}", "--columns=quantity:units"]
    assert run(["inspect", *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["negative_events"] == 3
    assert run(["train", "--model=popular", f"--out={tmp_path / 'run'}", *flags]) == 0
    notes = capsys.readouterr().err
    assert "such as a refund: 2" in notes and "a rating below 3: 1" in notes
