"""Every name that the released manual shows is still there, and takes the same arguments."""

import dataclasses
import json
import pkgutil
import re
from pathlib import Path

import pytest

from jaxrec.cli.main import run
from jaxrec.data.sources import SOURCES
from jaxrec.server.app import create_app
from jaxrec.tasks.sequence.config import NextItemConfig
from tests.released.record_interface import list_parameters

INTERFACE = json.loads(Path(__file__).with_name("interface.json").read_text())


@pytest.mark.parametrize("name", INTERFACE["callables"])
def test_a_function_or_class_keeps_its_parameters(name):
    expected, actual = INTERFACE["callables"][name], list_parameters(pkgutil.resolve_name(name))
    assert actual["positional"][: len(expected["positional"])] == expected["positional"]
    assert set(expected["keyword"]) <= {*actual["positional"], *actual["keyword"]}


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_a_command_keeps_its_flags(command, capsys):
    assert run([*command.split(), "--help"]) == 0
    listed = re.findall(r"^  --(\w+)", capsys.readouterr().out, re.MULTILINE)
    assert INTERFACE["flags"][command] and set(INTERFACE["flags"][command]) <= set(listed)


def test_classes_and_their_attributes_stay():
    assert issubclass(pkgutil.resolve_name("jaxrec:InputError"), ValueError)
    assert pkgutil.resolve_name("jaxrec:SequenceModel.config_type") is NextItemConfig
    assert {"width", "max_items"} <= {field.name for field in dataclasses.fields(NextItemConfig)}
    assert pkgutil.resolve_name("jaxrec.tasks.rating.task:RatingTask")().assets_type
    own_model = pkgutil.resolve_name("experiments.own_model:GraphRecency")
    assert own_model.config_type().recency == 1.5


def test_datasets_keep_their_names():
    amazon = ("instruments", "office", "grocery", "video-games", "sports")
    others = "beauty lastfm redial opendialkg book-crossing movielens-small movielens-20m"
    names = {*others.split(), "hetrec-lastfm", *(f"amazon-{name}" for name in amazon)}
    assert names <= SOURCES.keys()
    assert names <= pkgutil.resolve_name("jaxrec.data.builders:BUILDERS").keys()


def test_results_keep_their_fields_and_the_server_its_endpoints(trained):
    answer = trained.recommend(items=["m000"], k=1, explain=True)
    assert (answer.unknown, answer.reply, answer.named) == ({}, None, None)
    assert {"id", "title", "score", "because"} <= set(dir(answer.items[0]))
    assert trained.search("m000")[0].title == "The Last Crypt"
    assert trained.settings.width == 32
    evaluation = trained.evaluate(sampled_negatives=5)
    keys = "model validation test seconds inference interval baselines cases unscored"
    assert set(keys.split()) <= evaluation.metrics.keys() & trained.metrics.keys()
    assert len(evaluation.cases.values["hit@10"]) == evaluation.metrics["cases"]
    paths = create_app({"shop": trained}, names=["localhost"]).openapi()["paths"]
    endpoints = {(method, path) for path, methods in paths.items() for method in methods}
    posts = {("post", f"/{name}") for name in ("recommend", "predict", "attention", "mentions")}
    assert endpoints >= posts | {("get", "/search"), ("get", "/health")}
