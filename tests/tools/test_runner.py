import dataclasses

import psutil
import pytest

from tools.runner import Comparison, Measurement, Quality
from tools.tables import make_comparison_table

CALL_COUNT = Quality("calls", tolerance=0)


def test_timed_rounds_alternate_after_equal_warm_ups(runner, start_toy, log_file):
    comparisons = []
    runner.on_comparison = comparisons.append
    with start_toy("a") as ours, start_toy("b") as first, start_toy("c") as second:
        runner.compare("Job", "job", ours, [first, second], CALL_COUNT)
    assert log_file.read_text() == "aaa" + "bbb" + "abab" + "ccc" + "acac"
    assert [(one.peer.name, one.ours.quality, one.peer.quality) for one in comparisons] == [
        ("b", 3, 3),
        ("c", 3, 3),
    ]
    assert len(comparisons[0].ours.round_seconds) == len(comparisons[0].peer.round_seconds) == 2


@pytest.mark.parametrize("overlap", [False, True])
def test_a_failed_peer_is_reported_after_the_others_are_timed(runner, start_toy, overlap):
    comparisons = []
    runner.on_comparison, runner.overlap = comparisons.append, overlap
    with (
        start_toy("a") as ours,
        start_toy("x") as broken,
        start_toy("b") as working,
        pytest.raises(RuntimeError, match="x exited with status 3 during 'job'"),
    ):
        runner.compare("Job", "job", ours, [broken, working], CALL_COUNT)
    assert [one.peer.name for one in comparisons] == ["b"]


def test_other_processes_are_suspended_during_timed_rounds_and_then_resume(runner, start_toy):
    with start_toy("a") as timed, start_toy("b") as other:
        with pytest.raises(KeyError), runner.scheduler.run_exclusively([timed.pid]):
            assert timed.run("status", other.pid).value == psutil.STATUS_STOPPED
            raise KeyError
        assert other.run("status", timed.pid).value != psutil.STATUS_STOPPED


def test_suspended_time_is_the_overlap_with_exclusive_intervals(runner, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tools.exclusive.find_descendants", lambda pids: set())
        patch.setattr("tools.exclusive.time.monotonic", iter([1, 3, 5, 9, 20, 30]).__next__)
        for _ in range(3):
            with runner.scheduler.run_exclusively([]):
                pass
    assert runner.scheduler.compute_suspended_seconds(2, 6) == 2


def test_a_row_has_the_peers_median_over_ours_and_marks_unequal_quality():
    ours = Measurement("ours", "", 0.25, 9, 1e9, round_seconds=[1, 2, 30])
    peer = Measurement("peer", "", 0.26, 7, 3e9, round_seconds=[6, 6, 5])
    equal = Comparison("Job", "ndcg", 0.1, 0.5, ours, peer)
    unequal = dataclasses.replace(equal, tolerance=0.01)
    rows = make_comparison_table([equal, unequal]).rows
    assert rows[0] == ["Job: peer", "3.0×", "2, 6", "25%", "0.2500, 0.2600", "9.0, 7.0", "1.0, 3.0"]
    assert rows[1][4] == "0.2500, 0.2600 (unequal)"
