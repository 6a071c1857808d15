"""Runs that a release stored still load, answer, evaluate and resume as they did in it."""

import json
import shutil
from pathlib import Path

import pytest

import jaxrec
from jaxrec.cli.main import run

FIXTURES = Path(__file__).with_name("format1")
FINISHED = ["popular", "sasrec", "precrs", "ctacrs", "kgqr", "mf", "deepconn", "daml"]


def unpack_run(name, directory):
    shutil.unpack_archive(FIXTURES / f"{name}.tar.xz", directory / name, filter="data")
    return directory / name, json.loads((FIXTURES / f"{name}.json").read_text())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_matches(actual, expected, tolerance, path=""):
    """`actual` may have more keys. Floats differ in their last digits between processors."""
    if isinstance(expected, dict):
        assert expected or not actual, path
        for key, value in expected.items():
            assert_matches(actual[key], value, tolerance, f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_matches(*pair, tolerance, f"{path}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance / 10), path
    else:
        assert actual == expected, path


def assert_same_responses(model, recorded, expected, tolerance):
    answers = [model.recommend(**request).to_dict() for request in recorded["requests"]]
    assert all(answer["items"] for answer in answers)
    assert_matches(answers, expected["answers"], tolerance)
    if model.task == "rating":
        assert_matches(model.predict(recorded["pairs"]), expected["predictions"], tolerance)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_answers_and_evaluates_as_before_and_is_not_changed(name, tmp_path):
    directory, recorded = unpack_run(name, tmp_path)
    before, expected = read_files(directory), recorded["stored"]
    model = jaxrec.load(directory)
    assert_matches(model.metrics, expected["metrics"], 0)
    assert_same_responses(model, recorded, expected, 1e-4)
    del expected["metrics"]["seconds"]
    assert_matches(model.evaluate().metrics, expected["metrics"], 1e-4)
    assert read_files(directory) == before


@pytest.mark.parametrize("name", [*FINISHED, "interrupted"])
def test_a_run_resumes_to_the_same_result(name, tmp_path):
    """A finished run gets one more epoch."""
    directory, recorded = unpack_run(name, tmp_path)
    jaxrec.train(recorded["model"], FIXTURES / "data", directory, **recorded["settings"])
    expected = recorded["resumed"]
    assert_same_responses(jaxrec.load(directory), recorded, expected, 2e-3)
    history = list(map(json.loads, (directory / "history.jsonl").read_text().splitlines()))
    assert_matches(history[-1:], expected["history"][-1:], 2e-3)


def test_stored_runs_are_paired_in_a_report(tmp_path):
    runs = [f"--run={unpack_run(name, tmp_path)[0]}" for name in FINISHED]
    assert run(["report", *runs, f"--out={tmp_path / 'report.md'}"]) == 0
    report = (tmp_path / "report.md").read_text()
    assert all(name in report for name in FINISHED) and "Holm" in report
