"""Ids stay text in a spreadsheet and on a terminal."""

import csv
import io

import pytest

import jaxrec
from jaxrec.cli import output
from jaxrec.terminal import print_message

CONTROL_ID = "\x1b[2J\x9b\u202ea"
ESCAPED_ID = "\\x1b[2J\\x9b\\u202ea"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def write_pair(file, identifier):
    output.write_predictions(file, [(identifier, identifier)], [-1.5])
    return list(csv.reader(io.StringIO(file.getvalue())))[1]


@pytest.mark.parametrize("identifier", ["=1+1", "-A1", "+1-1", "-1-1", "+44", "@ann", "-", "＝1"])
def test_an_id_that_starts_a_formula_gets_an_apostrophe(identifier):
    assert write_pair(io.StringIO(), identifier) == [f"'{identifier}"] * 2 + ["-1.5"]


@pytest.mark.parametrize("identifier", ["-5", "-0.5", "a=b", "a,b", "映画", CONTROL_ID], ids=ascii)
def test_any_other_id_reaches_a_file_unchanged(identifier):
    assert write_pair(io.StringIO(), identifier) == [identifier, identifier, "-1.5"]


def test_control_characters_are_escaped_on_a_terminal():
    assert write_pair(Terminal(), CONTROL_ID) == [ESCAPED_ID, ESCAPED_ID, "-1.5"]


def test_messages_and_the_notes_of_train_are_escaped(sample, tmp_path, monkeypatch, capsys):
    print_message(f"first {CONTROL_ID}\nsecond")
    assert capsys.readouterr().err == f"first {ESCAPED_ID}\nsecond\n"
    monkeypatch.setattr(jaxrec.Dataset, "notes", lambda _: [f"Set aside: {CONTROL_ID}"])
    jaxrec.train("popular", sample, tmp_path)
    assert f"Set aside: {ESCAPED_ID}\n" in capsys.readouterr().err


def test_the_summary_has_a_row_for_each_note():
    found = dict(tables={}, not_read={}, models=[], cannot_train={}, notes=["one", CONTROL_ID])
    rows = [line.split() for line in output.summary(found).splitlines()]
    assert rows[:2] == [["note", "one"], ["note", ESCAPED_ID]]
