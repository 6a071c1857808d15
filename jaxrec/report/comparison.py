"""What a report says of some runs. It reads their folders, and loads no model."""

import collections
import dataclasses
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrec.evaluation.metrics import Results, figures, headline, holm
from jaxrec.folder import RunFolder
from jaxrec.report import plots
from jaxrec.report.document import Block, Heading, Note, Table
from jaxrec.report.writing import check_report_path, write_document

# Their tests would repeat those of other figures, or are of no result.
_DERIVED = ("mse_minus_bias", "gap_closed", "cold_share")


@dataclasses.dataclass(frozen=True)
class Run:
    """Runs with the same `protocol` were scored on the same cases in the same way."""

    name: str
    description: dict[str, Any]
    metrics: dict[str, Any]
    history: list[dict[str, Any]]
    protocol: str
    cases: Results

    @classmethod
    def read(cls, name: str, folder: RunFolder) -> "Run":
        return cls(name, folder.description(), folder.metrics(), folder.history(), *folder.cases())

    @property
    def figures(self) -> dict[str, float]:
        return figures(self.metrics)


def write_report(
    runs: Sequence[str | os.PathLike[str]], out: Path, overwrite: bool = False
) -> None:
    """As HTML, or as Markdown if `out` ends in .md. `overwrite` replaces a file of another kind."""
    check_report_path(out, overwrite)
    write_document(out, compare(read_runs(runs)), overwrite)


def read_runs(paths: Sequence[str | os.PathLike[str]]) -> list[Run]:
    """Each is named by as little of its path as tells it from the others."""
    folders = {one.absolute: one for one in map(RunFolder, paths)}
    depth = 1
    while len({path.parts[-depth:] for path in folders}) < len(folders):
        depth += 1
    return [Run.read(str(Path(*path.parts[-depth:])), one) for path, one in folders.items()]


def compare(runs: Sequence[Run]) -> list[Block]:
    groups, blocks = _grouped(runs, lambda run: run.protocol), []
    for group in groups:
        blocks += [*_results(group), *_paired(group), *_curves(group)]
    if len(groups) > 1:
        apart = (
            "Each section has its own task, data or split, so runs are compared only within one."
        )
        blocks.insert(0, Note(apart))
    return blocks + _settings(runs)


def _grouped(runs: Sequence[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    groups = collections.defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.4f}"


def _results(runs: Sequence[Run]) -> list[Block]:
    first = runs[0]
    baselines: dict[str, dict[str, float]] = {}
    for name in dict.fromkeys(name for run in runs for name in run.metrics["baselines"]):
        own = {run.name: found for run in runs if (found := run.metrics["baselines"].get(name))}
        if all(found == next(iter(own.values())) for found in own.values()):
            baselines[f"{name} (baseline)"] = next(iter(own.values()))
        else:  # It was trained with each run's own seed and settings.
            baselines |= {f"{name} (baseline of {run})": found for run, found in own.items()}
    names = list(dict.fromkeys(name for run in runs for name in run.figures))
    main = headline(first.figures)

    def cell(run: Run, name: str) -> str:
        if name not in run.figures:
            return ""
        low, high = map(_number, run.metrics["interval"][name])
        return _number(run.figures[name]) + f" ({low} to {high})" * (low != high)

    def cases(name: str) -> str:
        """A figure may be about only some, and those of replies are of a sample of turns."""
        values = next((run.cases.values[name] for run in runs if name in run.cases.values), None)
        return "sample" if values is None else f"{np.isfinite(values).sum():,}"

    rows = [
        [
            name,
            cases(name),
            *(cell(run, name) for run in runs),
            *(_number(b.get(name)) for b in baselines.values()),
        ]
        for name in names
    ]
    estimates = [
        plots.Estimate(run.name, run.figures[main], run.metrics["interval"][main]) for run in runs
    ]
    estimates += [plots.Estimate(n, b[main]) for n, b in baselines.items()]
    unscored = first.metrics["unscored"].items()
    about = (
        f"{first.metrics['cases']:,} {'test' if first.metrics['test'] else 'validation'} cases, "
        f"with 95% intervals. Data {first.description['fingerprint'][:8]}, "
        f"split_seed {first.description['settings']['split_seed']}."
    ) + "".join(f" Not scored, {why}: {count:,}." for why, count in unscored)
    title = ", ".join(run.name for run in runs[:4]) + (
        f" and {len(runs) - 4} more" * (len(runs) > 4)
    )
    header = ["Metric", "Cases", *(run.name for run in runs), *baselines]
    return [Heading(title), Note(about), plots.intervals(main, estimates), Table(header, rows)]


def _paired(runs: Sequence[Run]) -> list[Block]:
    first, *others = runs
    tests = [
        (run.name, metric, *found)
        for run in others
        for metric, found in run.cases.against(first.cases).items()
        if metric not in _DERIVED
    ]
    if not tests:
        return []

    def chance(p: float) -> str:
        return "< 0.0001" if p < 1e-4 else f"{p:.4f}"

    rows = [
        [run, metric, _number(gap, "+"), f"{low:+.4f} to {high:+.4f}", chance(p), chance(adjusted)]
        for (run, metric, gap, low, high, p), adjusted in zip(
            tests, holm([test[-1] for test in tests]), strict=True
        )
    ]
    method = (
        "A two-sided paired t-test on the same cases, with errors clustered by user or dialogue. "
        "Holm's p allows for all the tests in this table. It compares these trained models, and "
        "says nothing of how they would vary with another seed."
    )
    header = ["Run", "Metric", "Difference", "95% interval", "p", "Holm's p"]
    return [Heading(f"Paired tests against {first.name}", 3), Note(method), Table(header, rows)]


def _curves(runs: Sequence[Run]) -> list[Block]:
    panels: dict[str, dict[str, list[float]]] = collections.defaultdict(dict)
    for run in runs:
        for record in run.history:
            checked = record["validation"]
            shown = headline(checked)
            values = {"loss": record.get("loss"), f"validation {shown}": checked.get(shown)}
            for name, value in values.items():
                if value is not None:
                    panels[f"{record['stage']}: {name}"].setdefault(run.name, []).append(value)
    curves = [plots.Curves(*panel) for panel in panels.items()]
    return [Heading("Learning curves", 3), plots.learning(curves)] if curves else []


def _settings(runs: Sequence[Run]) -> list[Block]:
    """Among runs of one task: those of another share only the names."""

    def described(run: Run) -> Mapping[str, Any]:
        about = run.description
        return {"model": about["model"], "data": about["fingerprint"][:8]} | about["settings"]

    blocks: list[Block] = []
    for group in _grouped(runs, lambda run: next(iter(run.figures))):
        every = [described(run) for run in group]
        names = dict.fromkeys(name for one in every for name in one)
        rows = [
            [name, *(str(one.get(name, "")) for one in every)]
            for name in names
            if len({one[name] for one in every if name in one}) > 1
        ]
        blocks += [Table(["Setting", *(run.name for run in group)], rows)] if rows else []
    return [Heading("Settings that differ"), *blocks] if blocks else []
