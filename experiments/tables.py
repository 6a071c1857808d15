"""What the scripts share: training a variant, printing its figures, and writing the report."""

import re
import statistics
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import app, flags, logging

import jaxrec
from jaxrec.cli.flags import parse, setting_flags
from jaxrec.evaluation.metrics import figures
from jaxrec.models import MODELS
from jaxrec.report.comparison import compare, read_runs
from jaxrec.report.document import Table, update_page
from jaxrec.report.writing import check_report_path, write_document
from jaxrec.storage.paths import parse_local_path

_PAGE = flags.DEFINE_string("page", None, "A Markdown file to update.", module_name=sys.argv[0])
flags.register_validator(_PAGE, lambda page: not page or Path(page).is_file(), "no such file")
_OVERWRITE = flags.DEFINE_boolean(
    "overwrite",
    False,
    "Replace a report.html or report.md that no script wrote.",
    module_name=sys.argv[0],
)
# All that the script has trained and shown, for its report.
_RUNS: list[Path] = []
_TABLES: list[Table] = []


def trained(
    model: str, data: jaxrec.Dataset, out: str, name: str, arguments: Sequence[str]
) -> jaxrec.Model:
    """With the settings that the flags in `arguments` give. A finished run is only loaded."""
    settings = parse(arguments, setting_flags(MODELS[model].config))
    return trained_in(Path(out) / re.sub(r"\W", "_", name), model, data, settings)


def trained_in(
    folder: Path, model: str, data: jaxrec.Dataset, settings: Mapping[str, Any]
) -> jaxrec.Model:
    if _PAGE.value and (settings.get("validation_only") or settings.get("train_on_all")):
        raise jaxrec.InputError("a --page holds test figures, and these runs would have none")
    _RUNS.append(folder)
    return jaxrec.train(model, data, folder, **settings)


def some_of(name: str, choices: Collection[str], help: str) -> flags.FlagHolder:
    """A list flag that takes any of `choices`, and by default all."""
    flag = flags.DEFINE_list(name, list(choices), help, module_name=sys.argv[0])
    message = f"choose from {', '.join(choices)}"
    flags.register_validator(flag, lambda names: set(names) <= set(choices), message)
    return flag


def rows_from(variant: str, metrics: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """A run's own row and, before it if it is the default, its baselines'."""
    return (metrics["baselines"] if variant == "default" else {}) | {variant: figures(metrics)}


def margins(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Half the width of each of a run's 95% intervals."""
    return {name: (high - low) / 2 for name, (low, high) in metrics["interval"].items()}


def cell(values: Sequence[float], digits: int = 4, spread: bool = True) -> str:
    """The mean, and the standard deviation if they differ."""
    if not values:
        return ""
    deviation = round(statistics.stdev(values), digits) if spread and len(values) > 1 else 0
    return f"{statistics.mean(values):.{digits}f}" + f" ± {deviation:.{digits}f}" * bool(deviation)


def cells(runs: Sequence[Mapping[str, float]], columns: Iterable[str], **form: Any) -> list[str]:
    return [cell([run[name] for run in runs if name in run], **form) for name in columns]


def show(name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """With --page, it also goes under the line `<!-- script: name -->` there."""
    _TABLES.append(table := Table(header, list(rows)))
    print(table.markdown(), end="\n\n", flush=True)
    if _PAGE.value:
        update_page(Path(_PAGE.value), f"{Path(sys.argv[0]).stem}: {name}", table)


def run(main: Callable[[Sequence[str]], None], out: flags.FlagHolder) -> None:
    """Calls `main` with the arguments after `--`, then writes its tables and runs as a report."""

    def guarded(arguments: Sequence[str]) -> None:
        logging.set_verbosity(logging.WARNING)
        jaxrec.configure_process()
        title = Path(sys.argv[0]).stem
        try:
            directory = parse_local_path(out.value)
            reports = [directory / "report.html", directory / "report.md"]
            for path in reports:
                check_report_path(path, _OVERWRITE.value, title)
            main(arguments[1:])
            blocks = [*_TABLES, *compare(read_runs(_RUNS))]
            for path in reports:
                write_document(path, blocks, _OVERWRITE.value, title)
        except jaxrec.InputError as error:
            raise app.UsageError(str(error), exitcode=2) from error
        print(f"Wrote report.html and report.md in {directory}", file=sys.stderr)

    app.run(guarded)
