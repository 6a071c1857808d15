"""Records the names that a release's manual shows, for `test_interface.py`.

PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/record_interface.py > interface.json
"""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import jaxrec
import jaxrec.nn

MODELS = ("precrs", "ctacrs", "kgqr", "daml", "sasrec", "popular", "deepconn", "mf")
COMMANDS = ("demo", "inspect", "evaluate", "recommend", "predict", "chat", "serve", "report")
MODEL_METHODS = "recommend recommend_many predict attention mentions search evaluate warm_up"
TASK_METHODS = "prepare split test_cases choose stages recommender baselines evaluate"
CALLABLES = [
    *(f"jaxrec:{name}" for name in ("load_data", "train", "load", "Dataset.from_tables")),
    *(f"jaxrec:Model.{name}" for name in MODEL_METHODS.split()),
    *(f"jaxrec:SequenceModel.{name}" for name in ("item_vectors", "states")),
    *(f"jaxrec.nn:{name}" for name in jaxrec.nn.__all__),
    *(f"jaxrec.tasks.task:Task.{name}" for name in TASK_METHODS.split()),
    *(f"jaxrec.tasks.rating.task:RatingTask.{name}" for name in TASK_METHODS.split()),
    "jaxrec.server.app:create_app",
    "jaxrec.settings:setting",
]


def list_parameters(function):
    """Positional names in order, and keyword-only ones. Flax adds `parent` and `name`."""
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "parent")
        and not (parameter.name == "name" and inspect.isclass(function))
    ]
    return {
        "positional": [one.name for one in parameters if one.kind == one.POSITIONAL_OR_KEYWORD],
        "keyword": [one.name for one in parameters if one.kind == one.KEYWORD_ONLY],
    }


def main():
    root = Path(jaxrec.__file__).parent.parent
    manual = "".join(page.read_text() for page in [root / "README.md", *root.glob("docs/*.md")])
    shown = set(re.findall(r"(?:--(?:no)?|`)(\w+)", manual)) | set(re.findall(r"--(\w+)", manual))
    callables = {}
    for name in CALLABLES:
        callables[name] = list_parameters(target := pkgutil.resolve_name(name))
        if inspect.isclass(target):
            for method, function in vars(target).items():
                public = method == "__call__" or not method.startswith("_")
                if (
                    inspect.isfunction(function)
                    and public
                    and method not in ("setup", "value_init")
                ):
                    callables[f"{name}.{method}"] = list_parameters(function)
    flags = {}
    for command in [*COMMANDS, *(f"train --model={model}" for model in MODELS)]:
        arguments = [sys.executable, "-m", "jaxrec", *command.split(), "--help"]
        listed = re.findall(r"^  --(\w+)", subprocess.check_output(arguments, text=True), re.M)
        flags[command] = [name for name in listed if name in shown]
    sections = [
        ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        for part in (callables, flags)
    ]
    print('{{"callables": {{\n{}\n}}, "flags": {{\n{}\n}}}}'.format(*sections))


if __name__ == "__main__":
    main()
