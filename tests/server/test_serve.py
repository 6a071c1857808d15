"""One real server with a run of each task, driven over HTTP and through Chromium."""

import concurrent.futures
import dataclasses
import os
import re
import shutil
import signal
import socket

import httpx
import hypothesis
import pytest
import schemathesis
from playwright.sync_api import expect, sync_playwright

import jaxrec
from jaxrec import limits
from jaxrec.cli.main import run
from jaxrec.requests import Request
from jaxrec.server import schemas
from jaxrec.training.trainer import Trainer
from tools import small as smallest
from tools.served import serving

NASTY = '<script>alert("x")</script> $a$ | \\n & Café'
SECRET = "my private words"


@pytest.fixture(scope="module")
def models(sample, tmp_path_factory):
    titles = [
        NASTY if item == "m002" else t
        for item, t in zip(sample.items.names, sample.titles, strict=True)
    ]
    data = dataclasses.replace(sample, titles=titles, dialogues=sample.dialogues[:300])
    folder, common = tmp_path_factory.mktemp("served"), dict(epochs=2, validation_only=True)
    return {
        name: jaxrec.train(name, data, folder / name, **smallest.settings(name), **common)
        for name in smallest.SETTINGS
    }


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    """At the end: whatever these tests asked, it compiled nothing and logged nothing."""
    log = tmp_path_factory.mktemp("log")
    (log / "sitecustomize.py").write_text(
        "import sys, jax.monitoring\n"
        "def tell(event, *_, **about):\n"
        "    if event.endswith('backend_compile_duration'): print(about, file=sys.stderr)\n"
        "jax.monitoring.register_event_duration_secs_listener(tell)\n"
    )
    paths = os.pathsep.join([str(log), os.environ.get("PYTHONPATH", ".")])
    with serving(
        *(one.path for one in models.values()), env=os.environ | {"PYTHONPATH": paths}
    ) as it:
        yield it
        it.process.send_signal(signal.SIGINT)
        assert it.process.stderr.read() == "jaxrec: interrupted\n"


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
        yield client


def said(text):
    return [{"role": "user", "text": text}]


def same(found, answer):
    expected = answer.to_dict()
    for item in expected["items"]:
        item["score"] = pytest.approx(item["score"], abs=1e-4)
    return bool(expected["items"]) and found == expected


@pytest.mark.parametrize(
    "name, fields",
    [
        ("precrs", {}),
        ("precrs", {"user": "u001", "attributes": ["horror", "?"], "explain": True, "k": 40}),
        ("precrs", {"items": [f"m{n:03}" for n in range(200)], "k": 10**9, "explain": False}),
        ("kgqr", {"items": ["m000"], "disliked": ["m005"], "explain": True, "k": 11}),
        ("kgqr", {"user": "u002", "candidates": ["m001", "m002", "?"]}),
        ("ctacrs", {"turns": said(f"{SECRET}: The Last Crypt"), "explain": True, "k": 7}),
        ("ctacrs", {"turns": said("scary " * 900) * 9, "reply": False, "k": 300}),
        ("daml", {"user": "u001", "explain": True}),
        ("daml", {"user": "u799", "candidates": [f"m{n:03}" for n in range(50)]}),
    ],
)
def test_answers_are_pythons(http, models, name, fields):
    found = http.post("/recommend", json={"run": name, **fields}).json()
    assert same(found, models[name].recommend(**fields))


def test_health_predictions_and_search(http, models):
    assert [(one["name"], one["model"]) for one in http.get("/health").json()["runs"]] == [
        (name, name) for name in models
    ]
    pairs = [{"user": "u001", "item": "m002"}, {"user": "?", "item": "m003"}]
    assert http.post("/predict", json={"run": "daml", "pairs": pairs}).json() == {
        "predictions": pytest.approx(models["daml"].predict(pairs), abs=1e-5),
        "unknown": {"user": ["?"]},
    }

    def search(q, **more):
        found = http.get("/search", params={"run": "precrs", "q": q, **more}).json()["found"]
        return [one["title"] for one in found]

    assert search("CAFE $a$") == search("m002") == [NASTY]
    assert search("crypt last")[0] == "The Last Crypt" and search("hor", kind="attributes") == [
        "horror"
    ]


def test_mentions_are_placed_in_the_text_as_it_was_typed(http):
    turns = said("😀  I liked\n the last   crypt") + said("and The Silent Nebula")
    found = http.post("/mentions", json={"run": "ctacrs", "turns": turns}).json()
    ((span,), _), (older, newer) = found["spans"], found["weights"]
    assert turns[0]["text"][span["start"] : span["end"]] == "the last   crypt"
    assert (older["name"], newer["name"]) == ("The Last Crypt", "The Silent Nebula")
    assert (older["weight"], newer["weight"]) == pytest.approx((1 / 2.3, 1.3 / 2.3))


@pytest.mark.parametrize(
    "path, body, status, words",
    [
        ("/recommend", {}, 400, "run is needed"),
        ("/recommend", {"run": "precr"}, 404, "did you mean 'precrs'"),
        ("/recommend", {"run": "precrs", "k": 0}, 400, "k must"),
        ("/recommend", {"run": "precrs", "turns": []}, 400, "'turns'"),
        ("/recommend", {"run": "daml", "k": 1001, "explain": True}, 400, "k may be"),
        ("/recommend", {"run": "ctacrs", "turns": said(SECRET * 9000)}, 400, "turns, turn 1"),
        ("/recommend", b"[" * 10**5, 400, "nested"),
        ("/recommend", b"\xff{", 400, "not JSON"),
        ("/recommend", b" " * (limits.HTTP_BYTES + 1), 413, "over the limit"),
        ("/predict", {"run": "daml", "pairs": [{"user": "u"}]}, 400, "pair 1"),
        ("/predict", {"run": "daml", "pair": []}, 400, "did you mean 'pairs'"),
        ("/predict", {"run": "kgqr", "pairs": []}, 400, "not a rating model"),
        ("/search", {}, 405, "Not Allowed"),
        ("/nothing", {}, 404, "Not Found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_what_is_wrong(http, path, body, status, words):
    response = http.post(path, **{"content" if isinstance(body, bytes) else "json": body})
    assert response.status_code == status and words in response.json()["error"]


def test_another_host_name_is_refused(http):
    assert http.get("/health", headers={"Host": "rebound.example"}).status_code == 403
    assert http.get("/health", headers={"Host": "LOCALHOST:1"}).status_code == 200


def test_clients_at_once_each_get_their_own_answer(http, models, sample):
    asked = [("ctacrs", {"turns": said(f"I liked {title}")}) for title in sample.titles[:8]]
    asked += [
        (name, {"user": f"u{n:03}", "k": 1 + n}) for n in range(40) for name in ("precrs", "kgqr")
    ]
    with concurrent.futures.ThreadPoolExecutor(24) as clients:
        responses = clients.map(
            lambda one: http.post("/recommend", json={"run": one[0], **one[1]}), asked
        )
    for (name, fields), response in zip(asked, responses, strict=True):
        assert same(response.json(), models[name].recommend(**fields))


@pytest.mark.parametrize("path", ["/recommend", "/predict", "/attention", "/mentions", "/search"])
def test_generated_requests_get_what_the_description_says(http, server, models, path):
    assert set(schemas.REQUEST["properties"]) == {"run", *Request._fields}
    schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
    operation, draw = next(iter(schema[path].values())), hypothesis.strategies
    checks = schemathesis.checks

    @hypothesis.settings(suppress_health_check=list(hypothesis.HealthCheck), max_examples=60)
    @hypothesis.given(
        draw.one_of(
            [operation.as_strategy(generation_mode=one) for one in schemathesis.GenerationMode]
        ),
        draw.sampled_from([None, *models]),
    )
    def check(case, name):
        """Most go to a real run, and keep to its fields, so that they reach its model."""
        if name and path == "/search":
            case.query = (case.query or {}) | {"run": name}
        elif name and isinstance(case.body, dict):
            usable = models[name].request_fields if path == "/recommend" else case.body
            case.body = {k: v for k, v in case.body.items() if k in usable} | {"run": name}
        wanted = [checks.not_a_server_error, checks.response_schema_conformance]
        case.call_and_validate(base_url=server.url, checks=wanted)

    check()


def test_a_taken_port_and_runs_of_one_name_are_refused(models, tmp_path, capsys):
    path = models["daml"].path
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["serve", f"--run={path}", f"--port={taken.getsockname()[1]}"]) == 2
    assert run(["serve", f"--run={path}", f"--run={tmp_path}/daml"]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "cannot listen" in first and "same base name" in second


def test_an_unfinished_run_is_served_only_if_allowed(sample, tmp_path, monkeypatch, capsys):
    step = Trainer.step

    def interrupt_after_an_epoch(trainer, *arguments):
        if trainer.progress.history:
            signal.raise_signal(signal.SIGINT)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", interrupt_after_an_epoch)
    with pytest.raises(KeyboardInterrupt):
        jaxrec.train("mf", sample, tmp_path, epochs=9)
    servers = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server, _: servers.append(server))
    monkeypatch.setattr("gc.freeze", lambda: None)
    arguments = ["serve", f"--run={tmp_path}", "--port=0"]
    assert run(arguments) == 2 and "--allow_unfinished" in capsys.readouterr().err
    assert run([*arguments, "--allow_unfinished"]) == 0 and len(servers) == 1


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(browser, server):
    """At phone width. At the end: no script failed or ran, and nothing is foreign or too wide."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda one: one.url.startswith(server.url) or faults.append(one))
    expect.set_options(timeout=30_000)

    def open_run(name):
        page.goto(f"{server.url}/#{name}")
        return page

    yield open_run
    assert not faults and page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()


def pick(page, label, text):
    page.get_by_role("combobox", name=label, exact=True).focus()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_the_sequence_view(view, models):
    page = view("precrs")
    pick(page, "Add an item", "script")
    expect(page.get_by_role("button", name=f"Remove {NASTY}")).to_have_text(NASTY)
    pick(page, "Add an attribute", "comed")
    best = card(page, "Next").get_by_role("listitem").first
    expect(best).to_contain_text(
        models["precrs"].recommend(items=["m002"], attributes=["comedy"]).items[0].title
    )
    expect(best).to_contain_text("attribute: comedy")
    page.get_by_role("button", name="Remove comedy").press("Enter")
    expect(card(page, "Next")).not_to_contain_text("attribute: comedy")


def test_the_dialogue_view(view):
    page, text = view("ctacrs"), f"😀 {NASTY[:30]} I liked the last crypt"
    expect(card(page, "Ranked items").get_by_role("listitem")).to_have_count(8)
    page.get_by_label("Your message").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".chat .assistant")).to_have_count(1)
    expect(page.locator(".chat .user")).to_have_text(text)
    expect(page.locator(".user mark").last).to_have_text("the last crypt")
    expect(card(page, "How much each mention weighs")).to_contain_text("The Last Crypt")


def test_the_interactive_view(view, models):
    page, model = view("kgqr"), models["kgqr"]
    first = model.recommend().items[0]
    expect(card(page, "How about")).to_contain_text(first.title)
    page.get_by_role("button", name="Dislike", exact=True).press("Space")
    pick(page, "Add one that you like", "m000")
    answer = model.recommend(items=["m000"], disliked=[first.id], k=7, explain=True)
    expect(card(page, "How about")).to_contain_text(answer.items[0].title)
    expect(page.locator("main")).to_contain_text(re.compile("The Last Crypt →.+←"))


def test_the_rating_view(view, models):
    page, model = view("daml"), models["daml"]
    expect(card(page, "Prediction")).to_contain_text("would give")
    pick(page, "User", "u007")
    expect(card(page, "Prediction")).to_contain_text("u007 would give")
    pick(page, "Item", "café")
    expect(card(page, "Prediction")).to_contain_text(f"u007 would give {NASTY}")
    expect(page.locator(".large")).to_have_text(f"{model.predict([('u007', 'm002')])[0]:.2f}")
    expect(card(page, "The item's reviews").locator("span")).to_have_text(
        model.attention("u007", "m002").item.words
    )


def test_the_page_shows_waiting_and_errors_and_follows_the_dark(view):
    page, held = view("ctacrs"), []
    expect(card(page, "Ranked items").get_by_role("listitem")).to_have_count(8)
    page.route("**/recommend", lambda route: held.append(route))
    page.get_by_label("Your message").fill("hello")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Working…")
    held[0].fulfill(status=503, json={"error": "too many"})
    expect(page.get_by_role("alert")).to_have_text("too many")
    expect(page.get_by_label("Your message")).to_have_value("hello")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 25, 26)")
