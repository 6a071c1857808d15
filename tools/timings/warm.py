"""Calls to a model that is loaded and warmed up: from Python, and over HTTP."""

import gc
import http.client
import itertools
import json
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import jax

import jaxrec
from tools.served import serving
from tools.timings.phases import COMPILED
from tools.timings.requests import A_FILE, PAIRS, pairs_of, requests_of

_SECONDS_A_CALL = 1.0


def _median(call: Callable[[], object]) -> str:
    times: list[float] = []
    while sum(times) < _SECONDS_A_CALL or len(times) < 5:
        times.append(timeit.timeit(call, gc.enable, number=1))
    return _milliseconds(statistics.median(times))


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.01) + int(seconds < 0.001)}f} ms"


def _each(call: Callable[[Any], object], inputs: Iterator[Any], count: int) -> str:
    """The second of two calls on `count` inputs, for each input."""
    for _ in range(2):
        many, start = list(itertools.islice(inputs, count)), time.perf_counter()
        call(many)
    return _milliseconds((time.perf_counter() - start) / count)


def time_calls(data_name: str, run: str) -> dict[str, str]:
    """In a process of its own, so that nothing is warm but what `warm_up` makes so."""
    jaxrec.configure_process()
    data, model, events = jaxrec.load_data(data_name), jaxrec.load(run), []
    requests, pairs, rates = requests_of(model.task, data), pairs_of(data), model.task == "rating"
    model.warm_up()
    listener: Any = lambda name, *_, **__: events.append(name)  # noqa: E731
    jax.monitoring.register_event_duration_secs_listener(listener)
    found = {
        "Python": _median(lambda: model.recommend(**next(requests))),
        "with reasons": _median(lambda: model.recommend(**next(requests), explain=True)),
        "predict": _median(lambda: model.predict([next(pairs)])) if rates else "",
    }
    compiled = events.count(COMPILED)
    found["each of many"] = _each(model.recommend_many, requests, A_FILE[model.task])
    found["each of many pairs"] = _each(model.predict, pairs, PAIRS) if rates else ""
    del model
    with serving(run) as server:
        connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

        def post(path: str, fields: dict[str, Any]) -> None:
            connection.request("POST", path, json.dumps(fields).encode())
            response = connection.getresponse()
            assert (body := response.read()) and response.status == 200, body

        found["HTTP"] = _median(lambda: post("/recommend", next(requests)))
        one_pair = (lambda: post("/predict", {"pairs": [next(pairs)]})) if rates else None
        found["HTTP predict"] = _median(one_pair) if one_pair else ""
    return found | {"Compiled after the warm-up": str(compiled)}
