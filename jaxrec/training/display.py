"""Progress on standard error: a bar on a terminal, and a line an epoch in a log."""

import sys
from collections.abc import Mapping, Sequence
from typing import Self

import rich.console
import rich.progress

from jaxrec.training import hosts
from jaxrec.training.checkpoints import Progress
from jaxrec.training.stage import Stage


def show_expected_time(stages: Sequence[Stage], progress: Mapping[str, Progress]) -> None:
    minutes = {
        stage.name: max(stage.expected_seconds() - progress[stage.name].seconds, 0) / 60
        for stage in stages
        if stage.expected_seconds and hosts.is_first()
    }
    if (total := round(sum(minutes.values()))) > 1:
        parts = ", ".join(f"{name} {value:.0f}" for name, value in minutes.items())
        print(f"Expected time: about {total} minutes ({parts})", file=sys.stderr)
    elif minutes:
        print("Expected time: a minute or so", file=sys.stderr)


class Display:
    def __init__(self, stage: Stage, progress: Progress) -> None:
        self._stage, self._progress = stage, progress
        self._console = rich.console.Console(
            stderr=True, markup=False, highlight=False, quiet=not hosts.is_first()
        )
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._console,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self._live,
        )
        self._task = self._bar.add_task(f"{stage.name}: compiling", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._bar.update(self._task, completed=1, total=1)
        if self._live:
            self._bar.stop()

    def show_step(self, batches: int) -> None:
        # One more than there are, for the validation; it also keeps the bar's clock running.
        self._bar.update(self._task, completed=self._progress.batch, total=batches + 1)

    def show_epoch(self) -> None:
        stage, progress = self._stage, self._progress
        record = progress.history[-1]
        line = f"{stage.name}: epoch {progress.epochs}"
        if "loss" in record:
            line += f", loss {record['loss']:.4f}"
        if stage.validate:
            value = record["validation"][stage.monitor]
            line += f", {stage.monitor} {value:.4f} (best at {progress.best_epoch})"
        self._bar.update(self._task, description=line)
        if not self._live:
            self._console.print(line, soft_wrap=True)
