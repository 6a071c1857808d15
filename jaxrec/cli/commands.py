"""The commands. Each reads its flags before it imports anything slow."""

import functools
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jaxrec
from jaxrec.cli import output
from jaxrec.cli.chat import converse
from jaxrec.cli.data_flags import (
    DATA_FLAG,
    FILE_FLAGS,
    READING_FLAGS,
    load_data_from_flags,
    pop_reading_options,
)
from jaxrec.cli.demo import show_demo
from jaxrec.cli.flags import Flag, parse, setting_flags
from jaxrec.cli.request_file import answer_file
from jaxrec.errors import InputError
from jaxrec.models import MODELS, find_model, model_of_run
from jaxrec.settings import Settings
from jaxrec.storage.paths import parse_local_path

if TYPE_CHECKING:
    from jaxrec.folder import RunFolder

MODEL = Flag(
    "model", str, f"{', '.join(MODELS)}, or your own package.module:Name.", "NAME", required=True
)
_OWN = Flag("model", str, "The run's model, if it is your own.", "package.module:Name")
_RUN = Flag("run", str, "A folder that `train` wrote.", "RUN", required=True)
_JSON = Flag("json", bool, "Print JSON.")

_ALLOW_UNFINISHED = Flag(
    "allow_unfinished", bool, "Use the best weights so far of a run that has not finished training."
)
_LOAD_FLAGS = [_RUN, _OWN, _ALLOW_UNFINISHED]
_OVERWRITE_OUTPUT = Flag("overwrite", bool, "Replace an output file that jaxrec did not write.")

_DEMO = [
    Flag("out", str, "The folder for the runs and the report.", "runs/demo"),
    Flag("overwrite", bool, "Train afresh, and replace report.html whatever wrote it."),
]
_INSPECT = [DATA_FLAG, *READING_FLAGS, _JSON]
_TRAIN = [
    MODEL,
    DATA_FLAG,
    *READING_FLAGS,
    Flag("out", str, "The run folder. Repeating the command resumes it.", "RUN", required=True),
    Flag("overwrite", bool, "Train afresh, and replace the old run on success."),
    Flag("checkpoint_seconds", float, "Between checkpoints; longer for a large model.", "20"),
    Flag("coordinator", str, "To train on several hosts: the first one's address.", "HOST:PORT"),
    Flag("processes", int, "How many there are; 1 trains alone, even under Slurm.", "N"),
    Flag("process_id", int, "Which of them this is, from 0.", "I"),
    _JSON,
]
_EVALUATE = [
    *_LOAD_FLAGS,
    Flag("data", str, "Score this data's test part.", "DATA"),
    *READING_FLAGS,
    Flag("cases", str, "Write each case's result to this file.", "FILE.jsonl"),
    _OVERWRITE_OUTPUT,
    _JSON,
]
_RECOMMEND = [
    *_LOAD_FLAGS,
    Flag("user", str, "Start from this user's whole history.", "ID"),
    Flag("items", list, "A history or likes, oldest first. Lists use CSV quoting.", "A,B"),
    Flag("disliked", list, "What was shown and refused, oldest first.", "C,D"),
    Flag("attributes", list, "What is wanted: a preference, not a filter.", "X,Y"),
    Flag("text", str, "What a user says to a dialogue model.", "TEXT"),
    Flag("reply", bool, "--noreply skips a dialogue model's reply."),
    Flag("k", int, "How many items.", "10"),
    Flag("candidates", list, "Rank only these.", "A,B"),
    Flag("exclude", list, "Never these.", "A,B"),
    Flag("repeats", bool, "Let items of the history or dialogue be recommended."),
    Flag("explain", bool, "Say why; on by default without --json."),
    Flag("requests", str, "Answer one JSON request a line, in order.", "FILE.jsonl"),
    _JSON,
]
_PREDICT = [
    *_LOAD_FLAGS,
    Flag("pairs", str, "A table of `user` and `item`.", "FILE.csv", required=True),
    *FILE_FLAGS,
    _JSON,
]
_CHAT = [*_LOAD_FLAGS, Flag("k", int, "How many items to list after each reply.", "3")]
_RUNS = _RUN._replace(help="A folder that `train` wrote. Give the flag once for each.", many=True)
_SERVE = [
    _RUNS,
    _OWN._replace(many=True),
    _ALLOW_UNFINISHED,
    Flag("host", str, "The address to listen on. There is no password.", "127.0.0.1"),
    Flag("port", int, "0 takes any that is free.", "8000"),
    Flag("names", list, "More host names to answer to, such as a proxy's.", "A,B"),
    Flag("open", bool, "Open the page in a browser."),
]
_REPORT = [
    _RUNS,
    Flag("out", str, "HTML, or Markdown if it ends in .md.", "FILE.html", True),
    _OVERWRITE_OUTPUT,
]


def _pop_model_loader(values: dict[str, Any]) -> Callable[[], "jaxrec.Model"]:
    """Removes the flags that name a run from `values`, and returns a function that loads it."""
    options = {flag.name: values.pop(flag.name) for flag in _LOAD_FLAGS if flag.name in values}
    return lambda: jaxrec.load(**options)


def _pop_path(values: dict[str, Any], name: str) -> Path | None:
    if (text := values.pop(name, None)) == "":
        raise InputError(f"--{name} is empty: pass a path, or leave the flag out")
    return None if text is None else parse_local_path(text)


def _parse_with_settings(
    arguments: Sequence[str], flags: list[Flag], settings: list[Flag]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of `flags` and of `settings`. A model's setting hides a reading flag's name."""
    names = {flag.name for flag in settings}
    flags = [flag for flag in flags if not (flag in READING_FLAGS and flag.name in names)]
    values = parse(arguments, [*flags, *settings])
    return values, {name: values.pop(name) for name in list(values) if name in names}


def demo(arguments: Sequence[str]) -> None:
    given = parse(arguments, _DEMO)
    show_demo(_pop_path(given, "out") or Path("runs/demo"), **given)


def inspect(arguments: Sequence[str]) -> None:
    given = parse(arguments, _INSPECT)
    from jaxrec import inspection

    summary = inspection.inspect(load_data_from_flags(given))
    print(json.dumps(summary) if given.get("json") else output.summary(summary))


def train(arguments: Sequence[str]) -> None:
    config = find_model(parse(arguments, [MODEL], partly=True)["model"]).config
    given, settings = _parse_with_settings(arguments, _TRAIN, setting_flags(config))
    as_json = given.pop("json", False)
    config.create(settings)  # These two are validated before a long read.
    given["out"] = parse_local_path(given["out"])
    data = load_data_from_flags(given)
    import jax

    with output.kept_clean():
        model = jaxrec.train(data=data, **given, **settings)
    if jax.process_index() == 0:
        print(json.dumps(model.metrics) if as_json else output.metrics(model.metrics))


def evaluate(arguments: Sequence[str]) -> None:
    from jaxrec.folder import RunFolder

    named = parse(arguments, [_RUN, _OWN], partly=True)
    folder, own = RunFolder(named["run"]), named.get("model")
    name = folder.description()["model"]
    config = model_of_run(name, own).config if own or name in MODELS else Settings
    given, settings = _parse_with_settings(
        arguments, _EVALUATE, setting_flags(config, inference_only=True)
    )
    is_stored = not (settings or given.keys() & {"data", "cases"})
    for flag in READING_FLAGS:
        if flag.name in given and "data" not in given:
            raise InputError(f"--{flag.name} says how to read --data: pass --data too")
    if given.get("overwrite") and "cases" not in given:
        raise InputError("--overwrite replaces the file of --cases: pass --cases too")
    if not given.get("allow_unfinished"):
        folder.require_finished()
    metrics = (
        folder.metrics()
        if is_stored and folder.is_finished()
        else _score_run(folder, given, settings)
    )
    print(json.dumps(metrics) if given.get("json") else output.metrics(metrics))


def _score_run(
    folder: "RunFolder", given: dict[str, Any], settings: dict[str, Any]
) -> dict[str, Any]:
    """Evaluates the run again, writes `--cases`, and returns the metrics."""
    from jaxrec.cli.cases_file import is_cases_file, write_cases_file
    from jaxrec.outputs import check_output

    def check_cases_path(data_paths: Sequence[Path]) -> None:
        if cases_path:
            metric_names = folder.cases()[1].values if folder.has("cases.npz") else ()
            is_previous_output = functools.partial(is_cases_file, metric_names=metric_names)
            check_output(cases_path, is_previous_output, given.get("overwrite", False), data_paths)

    cases_path = _pop_path(given, "cases")
    check_cases_path([Path(os.path.expanduser(given["data"]))] if given.get("data") else [])
    dataset = load_data_from_flags(given) if "data" in given else None
    data_files = dataset.files if dataset else ()
    check_cases_path(data_files)  # `--tables` and patterns name files that only reading finds.
    evaluation = _pop_model_loader(given)().evaluate(dataset, **settings)
    if cases_path:
        write_cases_file(cases_path, evaluation.cases, [*folder.list_asset_files(), *data_files])
    return evaluation.metrics


def recommend(arguments: Sequence[str]) -> None:
    fields = parse(arguments, _RECOMMEND)
    load, as_json = _pop_model_loader(fields), fields.pop("json", False)
    if "text" in fields:
        fields["turns"] = [{"role": "user", "text": fields.pop("text")}]
    if path := _pop_path(fields, "requests"):
        return answer_file(load, path, defaults=fields)
    answer = load().recommend(**{"explain": not as_json} | fields)
    if as_json:
        return print(json.dumps(answer.to_dict()))
    for field, ids in answer.unknown.items():
        print(f"jaxrec: unknown {field}: {', '.join(map(repr, ids))}", file=sys.stderr)
    print(output.answer(answer))


def predict(arguments: Sequence[str]) -> None:
    given = parse(arguments, _PREDICT)
    from jaxrec.data.load import load_pairs

    pairs = load_pairs(given["pairs"], **pop_reading_options(given))
    ratings = _pop_model_loader(given)().predict(pairs)
    for side, field in enumerate(("user", "item")):
        if unknown := ratings.unknown.get(field):
            names = set(unknown)
            count = sum(pair[side] in names for pair in pairs)
            print(
                f"jaxrec: unknown {field}s: {len(unknown):,}, such as {unknown[0]!r}; "
                f"pairs with one, rated from the biases alone: {count:,}",
                file=sys.stderr,
            )
    if given.get("json"):
        listed = [{"user": user, "item": item} for user, item in pairs]
        return print(
            json.dumps({"pairs": listed, "predictions": ratings, "unknown": ratings.unknown})
        )
    if isinstance(sys.stdout, io.TextIOWrapper):  # It is data, whatever the terminal's encoding.
        sys.stdout.reconfigure(encoding="utf-8")
    output.write_predictions(sys.stdout, pairs, ratings)


def chat(arguments: Sequence[str]) -> None:
    given = parse(arguments, _CHAT)
    converse(_pop_model_loader(given)(), given.get("k"))


def serve(arguments: Sequence[str]) -> None:
    given = parse(arguments, _SERVE)
    from jaxrec.folder import RunFolder
    from jaxrec.server.listen import listen

    for model in given.get("model", ()):
        stored_names = [RunFolder(run).description()["model"] for run in given["run"]]
        class_name = model.partition(":")[2]
        if model not in stored_names and not any(
            name.endswith(f":{class_name}") for name in stored_names
        ):
            raise InputError(f"--model={model} is not the model of any --run: leave it out")
    listen(**given)


def report(arguments: Sequence[str]) -> None:
    given = parse(arguments, _REPORT)
    from jaxrec.report.comparison import write_report

    write_report(given["run"], out := parse_local_path(given["out"]), given.get("overwrite", False))
    print(f"Wrote {out}", file=sys.stderr)


class Command(NamedTuple):
    run: Callable[[Sequence[str]], None]
    flags: list[Flag]
    summary: str


COMMANDS = {
    "demo": Command(demo, _DEMO, "Train on a made-up world and show some answers."),
    "inspect": Command(inspect, _INSPECT, "Read some data and count what is in it."),
    "train": Command(train, _TRAIN, "Train a model, or resume a run, and print its figures."),
    "evaluate": Command(evaluate, _EVALUATE, "Print a run's figures, or score it again."),
    "recommend": Command(recommend, _RECOMMEND, "Answer one request, or a file of them."),
    "predict": Command(predict, _PREDICT, "Rate a file of pairs with a rating model."),
    "chat": Command(chat, _CHAT, "Talk to a dialogue model, or steer kgqr by likes and dislikes."),
    "serve": Command(serve, _SERVE, "Answer over HTTP, with a page to try the runs on."),
    "report": Command(report, _REPORT, "Compare runs in one HTML file."),
}
