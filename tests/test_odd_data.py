"""Logs at the edge of what a task can use."""

import json

import numpy as np
import pytest

import jaxrec
from jaxrec import limits
from jaxrec.cli.main import run

ITEMS = ["007", "7", "1e5", "NA", "null", "a,b", "é", "=1+1"]
SETTINGS = {
    "popular": {},
    "sasrec": dict(width=8, feed_forward=8, layers=1, max_items=8, loss="pairwise"),
    "kgqr": dict(steps=4, width=4, rank=2, episodes=64, warm_epochs=0, baselines=False),
    "mf": {},
}


@pytest.fixture(scope="module")
def odd():
    """Users with one event, one with every item, repeats, and an item that is only ever last."""
    histories = {item: [item] for item in ITEMS} | {"all": [*ITEMS, "last"]}
    histories |= {f"u{n}": [ITEMS[n], ITEMS[n], ITEMS[n + 1], ITEMS[n + 2]] for n in range(6)}
    user, item = zip(*((user, one) for user, own in histories.items() for one in own), strict=True)
    return jaxrec.Dataset.from_tables(
        dict(user=user, item=item, rating=np.resize([5, 4, 2], len(user)))
    )


@pytest.mark.parametrize("name", SETTINGS)
def test_an_odd_log_trains_and_answers_in_its_own_ids(odd, name, tmp_path):
    model = jaxrec.train(name, odd, tmp_path, epochs=1, **SETTINGS[name])
    assert np.isfinite(list(model.metrics["test"].values())).all()
    assert model.recommend(user="all").items == []
    answer = model.recommend(user="007", k=10**9)
    assert {item.id for item in answer.items} == {*ITEMS[1:], "last"} and not answer.unknown


def test_requests_past_a_limit_get_an_error_each_and_the_rest_go_on(odd, tmp_path, capsys):
    jaxrec.train("popular", odd, tmp_path / "run")
    lines = [json.dumps({"user": "u" * 3 * limits.LINE_BYTES}), "[" * 99, '{"k": 1}']
    (tmp_path / "requests.jsonl").write_text("\n".join(lines))
    assert run(["recommend", f"--run={tmp_path}/run", f"--requests={tmp_path}/requests.jsonl"]) == 2
    long, deep, good = map(json.loads, capsys.readouterr().out.splitlines())
    assert "over the limit of 16,777,216 bytes" in long["error"] and "nested" in deep["error"]
    assert len(good["items"]) == 1
