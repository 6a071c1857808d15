"""The check's scheduling and reporting, on toy parts. CI also runs the real parts, with --tiny."""

import concurrent.futures
import json
import threading

import psutil
import pytest

from tools.accelerator_check.execution import run_parts
from tools.accelerator_check.report import Report
from tools.generated import load_dataset
from tools.runner import Quality


def read_records(directory):
    return [json.loads(line) for line in (directory / "results.jsonl").read_text().splitlines()]


def read_statuses(directory):
    return [(one["part"], one["status"]) for one in read_records(directory) if "status" in one]


@pytest.fixture
def make_part(start_toy):
    def make(peer_label, peer_quality=1.0):
        def compare(runner):
            with start_toy("a") as ours, start_toy(peer_label) as peer:
                quality = Quality("metric", 0.1, {ours: 1.0, peer: peer_quality}.get)
                runner.compare("Job", "job", ours, [peer], quality)

        return compare

    return make


@pytest.mark.parametrize(
    "peer_label, peer_quality, status",
    [
        ("b", 1.05, "passed"),
        ("b", 1.5, "failed"),
        ("b", float("nan"), "failed"),
        ("x", 1, "failed"),
    ],
)
def test_a_crash_or_unequal_quality_fails_the_check_but_not_later_parts(
    runner, make_part, tmp_path, peer_label, peer_quality, status
):
    parts = {"first": make_part(peer_label, peer_quality), "second": make_part("c")}
    report = Report(tmp_path, list(parts))
    run_parts(parts, runner, report, parallelism=1, timeout=600)
    assert read_statuses(tmp_path) == [("first", status), ("second", "passed")]
    assert report.has_passed == (status == "passed")


def test_a_timeout_keeps_earlier_results_and_leaves_no_process(
    runner, make_part, start_toy, tmp_path, monkeypatch
):
    is_hanging, pids, reports_before_timeout = threading.Event(), [], []

    def compare_then_hang(runner):
        make_part("b")(runner)
        reports_before_timeout.append((tmp_path / "report.md").read_text("utf-8"))
        with start_toy("c") as contender:
            pids.append(contender.pid)
            is_hanging.set()
            contender.run("hang")

    def wait_from_the_hang(futures, timeout, wait=concurrent.futures.wait):
        assert is_hanging.wait(600)
        return wait(futures, timeout)

    monkeypatch.setattr(concurrent.futures, "wait", wait_from_the_hang)
    parts = {"slow": compare_then_hang, "queued": make_part("d")}
    report = Report(tmp_path, list(parts))
    run_parts(parts, runner, report, parallelism=1, timeout=0)
    assert "| Job: b |" in reports_before_timeout[0]
    assert [record["kind"] for record in read_records(tmp_path)] == ["comparison", "outcome"]
    assert (tmp_path / "report.md").read_text("utf-8").count("| unfinished |") == 2
    assert not report.has_passed and not psutil.pid_exists(pids[0])


@pytest.mark.parametrize(
    "name, sizes",
    [
        ("beauty", {"users": 22_363, "items": 12_101, "interactions": 198_502}),
        ("book-crossing", {"users": 17_860, "interactions": 69_873, "triples": 151_500}),
        ("amazon-instruments", {"users": 1_429, "items": 900, "interactions": 10_261}),
        ("redial", {"dialogues": 11_348, "items": 6_924, "triples": 158_752}),
    ],
)
def test_a_generated_dataset_has_the_public_ones_sizes_and_is_reproducible(name, sizes):
    dataset = load_dataset(f"generated:{name}:0.1")
    summary = dataset.summary()
    assert {key: 10 * summary[key] for key in sizes} == pytest.approx(sizes, rel=0.03)
    assert dataset.fingerprint() == load_dataset(f"generated:{name}:0.1").fingerprint()
