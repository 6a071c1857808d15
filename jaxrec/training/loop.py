"""Runs stages one after another, stops each early, and decides when to save."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax

from jaxrec import memory
from jaxrec.errors import Diverged, InputError
from jaxrec.terminal import print_message
from jaxrec.training import hosts
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.display import Display, show_expected_time
from jaxrec.training.stage import Stage
from jaxrec.training.trainer import Trainer

CHECKPOINT_SECONDS = 20.0
# A large state is saved less often, as writing takes about a second for this many bytes.
_BYTES_A_CHECKPOINT = 2**27

History = list[dict[str, Any]]


def run_stages(
    stages: Sequence[Stage],
    checkpoints: Checkpoints,
    *,
    seed: int,
    epochs: int,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    on_history: Callable[[History], None] = lambda history: None,
) -> dict[str, Progress]:
    """Trains, or resumes, each stage. Their best weights are then in `checkpoints`.

    Args:
        stages: In order. All but the last and the baselines are closed once they finish, and
            keep no state.
        checkpoints: Where to resume from and save to.
        seed: With a stage's name and a step's number, it decides all randomness.
        epochs: The most epochs of each stage that is not closed.
        checkpoint_seconds: Between checkpoints of a small state.
        on_history: In the first process, gets the records of all epochs so far after each epoch.
    """
    done = {stage.name: checkpoints.recover(stage.name) for stage in stages}

    def report() -> None:
        if hosts.is_first():
            on_history([record for progress in done.values() for record in progress.history])

    for stage in stages:
        # Format 1 closed its baselines. With no state to extend, one is trained again from step 0.
        progress = done[stage.name]
        if stage.is_baseline and progress.closed and not _finished(stage, progress, epochs):
            done[stage.name] = Progress()
    left = [stage for stage in stages if not done[stage.name].closed]
    first = next((stage for stage in left if not stage.is_baseline), None)
    if first and any(done[later.name].steps for later in stages[stages.index(first) + 1 :]):
        raise InputError(
            f"the weights of {first.name}, which later stages were trained on, are damaged: "
            "train afresh with --overwrite"
        )
    show_expected_time([one for one in left if not _finished(one, done[one.name], epochs)], done)
    for stage in left:
        progress = done[stage.name]
        close = not (stage is stages[-1] or stage.is_baseline)
        if not _finished(stage, progress, epochs):
            trainer = Trainer(stage, checkpoints, progress, seed)
            _train(trainer, epochs, checkpoint_seconds, report, close)
            del trainer  # The next stage needs the memory.
        elif close:  # Under a lower cap than it started with.
            closed = dataclasses.replace(progress, closed=True)
            checkpoints.save(stage.name, None, checkpoints[stage.name], closed)
        checkpoints.duplicate(stage.name)
    report()
    return done


def _finished(stage: Stage, progress: Progress, epochs: int) -> bool:
    stalled = progress.epochs - progress.best_epoch >= stage.patience
    return stalled or progress.epochs >= min(epochs, stage.epochs or epochs)


def _train(
    trainer: Trainer, epochs: int, seconds: float, report: Callable[[], None], close: bool
) -> None:
    stage, progress = trainer.stage, trainer.progress
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(trainer.state))
    interval = seconds * max(size / _BYTES_A_CHECKPOINT, 1)
    with trainer.signals, memory.all_kept():
        try:
            with Display(stage, progress) as display:
                while not _finished(stage, progress, epochs):
                    batches = trainer.batches()
                    for index in range(progress.batch, len(batches)):
                        trainer.step(batches[index])
                        display.show_step(len(batches))
                        if time.monotonic() - trainer.saved_at > interval:
                            trainer.save()
                    # Several processes cannot stop while they validate.
                    if hosts.several() and time.monotonic() - trainer.saved_at > interval / 4:
                        trainer.save()
                    trainer.end_epoch()
                    report()
                    display.show_epoch()
        except KeyboardInterrupt:
            trainer.save()
            _say(f"Saved at step {progress.steps} of {stage.name}: repeat the command to resume")
            hosts.wait_for_first()
            raise
        except Diverged:
            if progress.best_epoch:
                trainer.save(with_state=False)
                where = trainer.checkpoints.folder / stage.name
                _say(f"Saved the best weights, of epoch {progress.best_epoch}, in {where}")
            hosts.wait_for_first()
            raise
        progress.closed = close
        trainer.save(with_state=not close)
        hosts.wait_for_first()


def _say(message: str) -> None:
    if hosts.is_first():
        print_message(message)
