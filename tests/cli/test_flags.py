"""No value on a command line is dropped silently."""

import dataclasses
import json
from types import SimpleNamespace

import pytest

from jaxrec import InputError
from jaxrec.cli.chat import converse
from jaxrec.cli.commands import COMMANDS
from jaxrec.cli.flags import parse, setting_flags
from jaxrec.cli.main import run
from jaxrec.models import MODELS
from jaxrec.tasks.sequence.config import SequenceConfig
from jaxrec.tasks.sequence.task import SequenceTask

FLAGS = {
    flag.name: flag._replace(required=False) for one in COMMANDS.values() for flag in one.flags
}
TRAIN_FLAGS = [FLAGS["data"], *setting_flags(MODELS["sasrec"].config)]


@dataclasses.dataclass(frozen=True)
class DatesConfig(SequenceConfig):
    dates: str = "none"


class DatesTask(SequenceTask):
    config_type = DatesConfig


@pytest.mark.parametrize("name", [name for name, flag in FLAGS.items() if flag.kind is list])
def test_a_list_flag_accumulates(name, tmp_path):
    (tmp_path / "flags").write_text(f"--{name}=a\n")
    arguments = [
        f"--flagfile={tmp_path}/flags",
        f'--{name}="b,c",d',
        f"--{name}=",
        f"--{name}",
        "a",
    ]
    assert parse(arguments, [FLAGS[name]]) == {name: ["a", "b,c", "d", "a"]}
    assert parse([f"--{name}="], [FLAGS[name]]) == {name: []}


def test_each_exclusion_is_applied(trained, capsys):
    first, second, third = (item.id for item in trained.recommend(k=3).items)
    flags = [f"--run={trained.path}", f"--exclude={first}", f"--exclude={second}", "--k=1"]
    assert run(["recommend", *flags, "--json"]) == 0
    assert [item["id"] for item in json.loads(capsys.readouterr().out)["items"]] == [third]


@pytest.mark.parametrize(
    "command",
    [
        "recommend --run=r --user=a --user=b",
        "recommend --run=r --text a --text b",
        "evaluate --run=a --run=b",
        "inspect --data=a --data=b",
        "report --run=r --out=a --out=b",
    ],
)
def test_two_values_of_an_input_are_refused(command, capsys):
    assert run(command.split()) == 2
    assert "takes one value, but got 'a' and 'b'" in capsys.readouterr().err


def test_a_flag_overrides_a_flagfile_and_the_last_setting_wins(tmp_path):
    (path := tmp_path / "flags").write_text("--data=a\n--seed=1\n")
    overrides = ["--data=b", "--data=b", "--seed=2", "--loss=pairwise", "--loss=softmax"]
    for flagfile in ([f"--flagfile={path}"], ["--flagfile", str(path)]):
        expected = {"data": "b", "seed": 2, "loss": "softmax"}
        assert parse([*flagfile, *overrides], TRAIN_FLAGS) == expected
        with pytest.raises(InputError, match="got 'b' and 'a'"):
            parse([*overrides, *flagfile], TRAIN_FLAGS)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate --columns=user:buyer", "--columns says how to read --data"),
        ("evaluate --overwrite", "pass --cases too"),
        ("evaluate --cases=", "--cases is empty"),
        ("recommend --requests=", "--requests is empty"),
        ("serve --port=0 --model=module:Other", "not the model of any --run"),
        ("recommend --nojson=1", "does not take an argument"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(trained, capsys, command, cause):
    assert run([*command.split(), f"--run={trained.path}"]) == 2
    assert cause in capsys.readouterr().err


def test_chat_refuses_k_for_a_model_that_shows_one_item():
    with pytest.raises(InputError, match="leave out --k=5"):
        converse(SimpleNamespace(task="interactive", name="kgqr"), 5)


def test_a_setting_may_have_the_name_of_a_reading_flag(tmp_path):
    flags = [f"--model={__name__}:DatesTask", "--data=sample", f"--out={tmp_path}", "--dates=ago"]
    assert run(["train", *flags]) == 0
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["dates"] == "ago"
