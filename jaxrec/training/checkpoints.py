"""Orbax checkpoints: for each stage, its latest state, its best weights and its progress.

A stage keeps two, in numbered folders. A folder gets its number only once it is whole, and lists
a checksum of each file, so that later damage is noticed and the other one used.
"""

import contextlib
import dataclasses
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrec.errors import InputError
from jaxrec.storage.permissions import apply_umask
from jaxrec.terminal import print_message
from jaxrec.training import hosts, mesh
from jaxrec.training.checkpoint_files import (
    PROGRESS_FILE,
    has_tree,
    is_intact,
    list_checkpoints,
    read_progress,
    write_checksums,
)
from jaxrec.training.stage import State, Weights
from jaxrec.training.tree_io import restore_tree, save_tree

_PARTIAL, _SET_ASIDE = "partial", "set aside"


@dataclasses.dataclass
class Progress:
    """Where a stage stands. With the state, it is all that an exact resume needs.

    Attributes:
        steps: Steps taken in all epochs.
        batch: Batches done of the epoch under way.
        totals: Each scalar's sum over those batches.
        seconds: Time spent on steps and validation.
        best_epoch: The epoch whose weights are kept, from 1.
        history: A record of each finished epoch.
        closed: Whether a later stage builds on it, so that it cannot be extended.
    """

    steps: int = 0
    batch: int = 0
    totals: dict[str, float] = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    best_epoch: int = 0
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    closed: bool = False

    @property
    def epochs(self) -> int:
        return len(self.history)


class Checkpoints(Mapping[str, Weights]):
    """A folder of checkpoints. As a mapping, each stage's best weights, read when asked for.

    Only the first process touches the folder. It passes on to the others what it reads.

    Args:
        folder: It has a subdirectory for each stage.
        foreign: Checkpoints of another run, which are never read.
        training_id: Identifies the `train` call in each checkpoint that is saved.
        umask: The permission bits to clear on each checkpoint that is saved.
    """

    def __init__(
        self,
        folder: Path,
        *,
        foreign: Collection[Path] = (),
        training_id: str | None = None,
        umask: int = 0,
    ) -> None:
        self.folder = folder.resolve()
        self._foreign = {(path.parent.name, path.name) for path in foreign}
        self._identity = {"training_id": training_id} if training_id else {}
        self._umask = umask

    def save(self, stage: str, state: State, best: Weights, progress: Progress) -> None:
        """`state` and `best` may be None."""
        if not hosts.is_first():
            return
        with self._adding(stage) as partial:
            if state is not None:
                leaves = jax.tree.leaves_with_path(state)
                save_tree(partial / "state", {_name(at): _plain(leaf) for at, leaf in leaves})
            if best is not None:
                save_tree(partial / "best", best)
            fields = dataclasses.asdict(progress) | self._identity
            (partial / PROGRESS_FILE).write_text(json.dumps(fields))
            write_checksums(partial)

    def duplicate(self, stage: str) -> None:
        """Makes both checkpoints the newest, so that damage to one loses nothing of a result."""
        if hosts.is_first():
            with self._adding(stage) as partial:
                shutil.copytree(self._newest_first(stage)[0], partial, dirs_exist_ok=True)

    def recover(self, stage: str) -> Progress:
        """Sets aside the newest checkpoints that training cannot go on from."""

        def set_aside() -> None:
            for path in self._newest_first(stage):
                if not is_intact(path):
                    print_message(f"The checkpoint {path} is damaged: set aside")
                elif has_tree(path, "state") or read_progress(path)["closed"]:
                    return
                path.rename(self._fresh(stage, _SET_ASIDE))

        hosts.by_first(set_aside)
        return self.progress(stage)

    def is_usable(self) -> bool:
        """Whether each stage that has checkpoints has one that is whole."""
        return all(any(map(is_intact, self._newest_first(stage))) for stage in self)

    def progress(self, stage: str) -> Progress:
        newest = self._newest_first(stage)[:1]
        fields = hosts.by_first(lambda: read_progress(newest[0]) if newest else {})
        fields.pop("training_id", None)
        return Progress(**fields)

    def state(self, stage: str, like: State) -> State:
        """The saved state, on however many devices there are now."""
        saved = hosts.by_first(lambda: _read(self._newest_first(stage)[0] / "state"))

        def restored(at: Any, leaf: jax.Array) -> Any:
            found = saved.get(_name(at))
            if found is not None and _is_key(leaf):
                found = jax.random.wrap_key_data(found, impl=jax.random.key_impl(leaf))
            if found is None or found.shape != leaf.shape:
                raise InputError(
                    f"the checkpoint of {stage} does not fit this model, at {_name(at)}: "
                    "train afresh with --overwrite"
                )
            return found

        return mesh.replicate(jax.tree.map_with_path(restored, like))

    def __getitem__(self, stage: str) -> Weights:
        return hosts.by_first(lambda: self._best(stage))

    def __contains__(self, stage: object) -> bool:
        return hosts.by_first(lambda: bool(self._newest_first(str(stage))))

    def __iter__(self) -> Iterator[str]:
        begun = (path.name for path in sorted(self.folder.glob("*")))
        return iter(hosts.by_first(lambda: [stage for stage in begun if stage in self]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _best(self, stage: str) -> Weights:
        for path in self._newest_first(stage):
            if not is_intact(path, ("best", PROGRESS_FILE)):
                print_message(f"The checkpoint {path} is damaged: passed over")
            elif has_tree(path, "best"):
                return _read(path / "best")
        raise InputError(
            f"{self.folder} has no usable weights for the stage {stage!r}: "
            "repeat the train command to finish the run, with --overwrite if it was finished"
        )

    def _newest_first(self, stage: str) -> list[Path]:
        paths = list_checkpoints(self.folder / stage)
        return [path for path in paths if (stage, path.name) not in self._foreign]

    def _fresh(self, stage: str, name: str) -> Path:
        shutil.rmtree(path := self.folder / stage / name, ignore_errors=True)
        return path

    @contextlib.contextmanager
    def _adding(self, stage: str) -> Iterator[Path]:
        """An older checkpoint goes only once the new one would outlast a power cut."""
        earlier, partial = self._newest_first(stage), self._fresh(stage, _PARTIAL)
        try:
            # Orbax creates its files with the process's umask, inside these directories.
            for directory in (self.folder, partial.parent, partial):
                directory.mkdir(0o777 & ~self._umask, parents=True, exist_ok=True)
            yield partial
            apply_umask(partial, self._umask)
            _flush(*partial.rglob("*"), partial)
            partial.rename(partial.with_name(str(int(earlier[0].name) + 1 if earlier else 1)))
            _flush(partial.parent)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as the latter.
            shutil.rmtree(partial, ignore_errors=True)
            cause = re.search(r"No space left on device|File too large|quota exceeded", str(error))
            raise OSError(
                f"cannot save a checkpoint in {self.folder} ({cause[0] if cause else error}). The "
                "last good one is kept: repeat the command once that is mended"
            ) from error
        for path in earlier[1:]:
            shutil.rmtree(path.rename(self._fresh(stage, _PARTIAL)))


def _flush(*paths: Path) -> None:
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path) -> Any:
    try:
        return restore_tree(path)
    except (FileNotFoundError, ValueError) as error:
        cause = str(error).partition(" [tensorstore_spec=")[0]
        raise InputError(
            f"cannot read the checkpoint {path} ({cause}): train the run again with --overwrite"
        ) from error


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: jax.Array) -> np.ndarray:
    local = leaf.addressable_data(0)
    return np.asarray(jax.random.key_data(local) if _is_key(leaf) else local)
