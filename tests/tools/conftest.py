import pytest

from tools.runner import Runner

# A contender whose "job" appends its label to a log. The label "x" makes it exit instead.
TOY_CONTENDER = """
import sys, time
import psutil
from tools.harness import serve

log_file, label = sys.argv[1:]

def append_label():
    print("output that is no response")
    if label == "x":
        sys.exit(3)
    with open(log_file, "a") as log:
        log.write(label)

def count_calls():
    with open(log_file) as log:
        return log.read().count(label)

serve({
    "job": append_label,
    "quality": count_calls,
    "least job": lambda: 0.5,
    "set limits": lambda limits: None,
    "status": lambda pid: psutil.Process(pid).status(),
    "hang": lambda: time.sleep(600),
})
"""


@pytest.fixture
def runner(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(TOY_CONTENDER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(Runner, "measure_limits", lambda self: {})
    return Runner(rounds=2, settling_seconds=0)


@pytest.fixture
def log_file(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def start_toy(runner, log_file):
    return lambda label: runner.start_peer(label, "toy", str(log_file), label)
