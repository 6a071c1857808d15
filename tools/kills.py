"""Kills `jaxrec train` at random moments, resumes it, and compares it with a run left in peace.

python -m tools.kills [--kills=10] [--epochs=4]
"""

import contextlib
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags, logging

from tools import small
from tools.small import history, outcome

_MODELS = flags.DEFINE_list("models", list(small.SETTINGS), "What to train.")
_KILLS = flags.DEFINE_integer("kills", 10, "For each model.")
_EPOCHS = flags.DEFINE_integer("epochs", 4, "Of each stage.")
_SEED = flags.DEFINE_integer("seed", 0, "Of the moments.")


def command(model: str, run: Path) -> list[str]:
    """It saves so often that many kills land in the middle of a checkpoint."""
    given = small.settings(model) | dict(model=model, data="sample", out=run, epochs=_EPOCHS.value)
    arguments = (f"--{name}={value}" for name, value in given.items())
    return [sys.executable, "-m", "jaxrec", "train", "--checkpoint_seconds=0.1", *arguments]


def killed(model: str, run: Path, after: int, rng: random.Random) -> bool:
    """Soon after the run has `after` epochs in all; with 0, while it starts or resumes."""
    with subprocess.Popen(
        command(model, run), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        assert process.stderr
        while after and process.stderr.readline() and len(history(run)) < after:
            pass
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(rng.uniform(0, 0.25 if after else 3))
        process.kill()
    if process.returncode > 0:
        raise RuntimeError(f"{model} failed instead of resuming")
    return process.returncode < 0


def main(_: Sequence[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    rng = random.Random(_SEED.value)
    print("| Model | Kills | Runs | With the same weights and history |\n" + "| --- " * 4 + "|")
    for model in _MODELS.value:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                command(model, calm := Path(folder, "calm")), check=True, capture_output=True
            )
            expected, kills = outcome(calm), 0
            same: list[bool] = []
            while kills < _KILLS.value:  # A run may finish before it has had all of its kills.
                hunted, left = Path(folder, str(len(same))), _KILLS.value - kills
                for after in sorted(rng.choices(range(1, len(history(calm))), k=left)):
                    if not killed(model, hunted, after * (rng.random() > 0.2), rng):
                        break
                    kills += 1
                subprocess.run(command(model, hunted), check=True, capture_output=True)
                same.append(outcome(hunted) == expected)
            print(f"| {model} | {kills} | {len(same)} | {sum(same)} |", flush=True)


if __name__ == "__main__":
    app.run(main)
