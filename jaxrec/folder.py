"""The run folder: what is in it, and how it is written so that a crash leaves no half of a file."""

import contextlib
import dataclasses
import json
import os
import shutil
import typing
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from jaxrec import provenance
from jaxrec.errors import InputError
from jaxrec.evaluation.metrics import Results
from jaxrec.storage.atomic import PARTIAL_FILE_PATTERN, open_atomically
from jaxrec.storage.paths import parse_local_path
from jaxrec.storage.permissions import apply_umask, compute_umask

FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)
# run.json comes last: where it is, the rest is too.
_ENTRIES = ("assets", "checkpoints", "cases.npz", "history.jsonl", "metrics.json", "run.json")
_DRAFT, _READY, _LOCK = ".jaxrec-draft", ".jaxrec-ready", ".jaxrec-lock"


class RunFolder:
    """Only the entries above are ever replaced. Other files in the folder are the user's.

    Attributes:
        path: Absolute, so that it does not depend on the working directory.
        umask: The permission bits to clear on each file and directory that is created.
    """

    def __init__(self, path: str | os.PathLike[str], umask: int = 0) -> None:
        self.path, self.umask = parse_local_path(path), umask
        self.checkpoints = self.path / "checkpoints"
        while (self.path / _READY).is_dir():
            # Whoever holds the lock is in the middle of that very swap.
            with contextlib.suppress(filelock.Timeout), self._lock().acquire(timeout=0.1):
                self._finish_swap()

    @property
    def absolute(self) -> Path:
        """Links are not followed, as a user may name a run by one."""
        return Path(os.path.normpath(self.path))

    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / _LOCK)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """For one `train` at a time. The system drops the lock of a process that is killed."""
        if not self.is_run() and (taken := [name for name in _ENTRIES if self.has(name)]):
            raise InputError(
                f"{self.path} is not a run, but holds {taken[0]}: choose another folder"
            )
        new = [path for path in (self.path, *self.path.parents) if not path.exists()]
        lock = self._lock()
        try:
            self.path.mkdir(0o777 & ~self.umask, parents=True, exist_ok=True)
            lock.acquire(timeout=0.5)
        except filelock.Timeout:
            raise InputError(
                f"{self.path} is being trained by another process: wait for it, or stop it"
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from error
        try:
            for partial in self.path.glob(PARTIAL_FILE_PATTERN) if self.is_run() else ():
                partial.unlink()
            yield
        finally:
            if new and {path.name for path in self.path.iterdir()} <= {_LOCK}:
                with contextlib.suppress(OSError):  # Nothing came of it, so it leaves no trace.
                    (self.path / _LOCK).unlink()
                    for path in new:
                        path.rmdir()
            lock.release()

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def is_run(self) -> bool:
        """Other tools write a run.json too."""
        try:
            description = self.read("run.json") if self.has("run.json") else None
        except InputError as error:
            raise InputError(f"{error}. Restore it, or train in another folder") from error
        return isinstance(description, dict) and {"format_version", "model"} <= description.keys()

    def owns(self, file: Path) -> bool:
        names = (*_ENTRIES, _DRAFT, _READY, _LOCK)
        return any(file.resolve().is_relative_to((self.path / name).resolve()) for name in names)

    def list_asset_files(self) -> list[Path]:
        """The files that hold the run's copy of its data, if they exist."""
        return [self.path / name for name in provenance.ASSET_FILES if self.has(name)]

    def restrict_new_files(self, data_files: Sequence[Path]) -> None:
        """Makes new entries no more readable than `data_files`, or than those they replace."""
        self.umask = compute_umask([*data_files, *self.list_asset_files()], self.path)

    def restrict_existing_files(self, data_files: Sequence[Path]) -> None:
        """Makes the existing entries no more readable than `data_files`."""
        umask = compute_umask(data_files, self.path)
        for name in (*_ENTRIES, _LOCK):
            apply_umask(self.path / name, umask)

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_text("utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {self.path / name}: {error}") from error

    def write(self, name: str, value: Any) -> None:
        """Writes JSON, or for a .jsonl a line for each element."""
        if name.endswith(".jsonl"):
            text = "".join(json.dumps(line) + "\n" for line in value)
        else:
            text = json.dumps(value, indent=2) + "\n"
        with open_atomically(self.path / name, self.umask) as file:
            file.write(text.encode())

    def description(self) -> dict[str, Any]:
        """run.json."""
        if not self.is_run():
            raise InputError(f"{self.path} is not a run: it has no run.json of jaxrec's")
        description = self.read("run.json")
        version = description["format_version"]
        if version not in _READABLE_VERSIONS:
            raise InputError(
                f"{self.path} has format version {version}; "
                f"this jaxrec reads up to {FORMAT_VERSION}"
            )
        return description

    def check_provenance(self) -> provenance.Provenance:
        return provenance.check_provenance(self.path, self.description())

    def is_finished(self) -> bool:
        return self.check_provenance().is_finished

    def require_finished(self) -> None:
        if not self.is_finished():
            raise InputError(
                f"{self.path} has not finished training. Repeat the train command to finish it "
                "(if it diverged, with --overwrite and a lower --learning_rate), or load the best "
                "weights so far with --allow_unfinished (allow_unfinished=True in Python)"
            )

    def set_aside_foreign_checkpoints(self) -> list[Path]:
        """Renames the checkpoints of another run, so that training can reuse their numbers."""
        foreign = sorted(self.check_provenance().foreign_checkpoints)
        for path in foreign:
            shutil.rmtree(target := path.with_name(f"foreign {path.name}"), ignore_errors=True)
            path.rename(target)
        return foreign

    def write_metrics(self, description: dict[str, Any], metrics: dict[str, Any]) -> dict[str, Any]:
        """Marks the run as finished, and returns its final description."""
        self.write("metrics.json", metrics)
        if description["format_version"] == 1:
            return description
        checksums = description["checksums"] | provenance.compute_result_checksums(self.path)
        self.write("run.json", description := description | {"checksums": checksums})
        return description

    def metrics(self) -> dict[str, Any]:
        if not self.is_finished():
            raise InputError(
                f"{self.path} has not finished training, so it has no stored metrics: repeat the "
                "train command to finish it, or score it as it is with `jaxrec evaluate "
                "--allow_unfinished` (Model.evaluate in Python)"
            )
        return self.read("metrics.json")

    def history(self) -> list[dict[str, Any]]:
        try:
            records = list(map(json.loads, (self.path / "history.jsonl").read_bytes().splitlines()))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {self.path / 'history.jsonl'}: {error}") from error
        self._verify_files("history.jsonl")
        return records

    def _verify_files(self, *names: str) -> None:
        """Called after reading them, so that a copy that is in progress cannot go unnoticed."""
        provenance.verify_files(self.path, self.read("run.json"), names)

    def write_cases(self, protocol: str, cases: Results) -> None:
        values: dict[str, Any] = {f"values.{name}": one for name, one in cases.values.items()}
        with open_atomically(self.path / "cases.npz", self.umask) as file:
            np.savez_compressed(file, protocol=protocol, groups=cases.groups, **values)

    def cases(self) -> tuple[str, Results]:
        arrays = self._arrays("cases.npz")
        self._verify_files("cases.npz")
        protocol, groups = str(arrays.pop("protocol")), arrays.pop("groups")
        values = {name.removeprefix("values."): one for name, one in arrays.items()}
        return protocol, Results(values, groups)

    def _arrays(self, name: str) -> dict[str, np.ndarray]:
        try:
            with np.load(self.path / name, allow_pickle=False) as arrays:
                return dict(arrays)
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"cannot read {self.path / name}: {error}") from error

    @property
    def draft(self) -> "RunFolder":
        """A new run inside this folder, which replaces nothing until `adopt_draft`."""
        return RunFolder(self.path / _DRAFT, self.umask)

    def start_draft(self, description: dict[str, Any], assets: Any) -> dict[str, Any]:
        """Writes the assets and run.json, and returns `description` with the assets' checksums."""
        self.discard_draft()
        draft, leaves = self.draft, flatten(assets)
        arrays = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, np.ndarray)}
        text = {name: leaf for name, leaf in leaves.items() if name not in arrays}
        try:
            for directory in (draft.path, draft.path / "assets", draft.checkpoints):
                directory.mkdir(0o777 & ~self.umask, parents=True)
            with open_atomically(draft.path / "assets/arrays.npz", self.umask) as file:
                np.savez(file, allow_pickle=False, **arrays)
            with open_atomically(draft.path / "assets/text.json", self.umask) as file:
                file.write(json.dumps(text).encode())
            checksums = provenance.compute_file_checksums(draft.path, provenance.ASSET_FILES)
            draft.write("run.json", description := description | {"checksums": checksums})
        except OSError as error:
            self.discard_draft()
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from error
        return description

    def discard_draft(self) -> None:
        shutil.rmtree(self.path / _DRAFT, ignore_errors=True)

    def adopt_draft(self) -> None:
        """One rename decides it: whoever opens the folder next completes an interrupted swap."""
        (self.path / _DRAFT).rename(self.path / _READY)
        self._finish_swap()

    def _finish_swap(self) -> None:
        ready = self.path / _READY
        for name in _ENTRIES:
            if (ready / name).exists():
                if (self.path / name).exists():
                    (self.path / name).rename(ready / f"old {name}")
                (ready / name).rename(self.path / name)
        if ready.exists():
            shutil.rmtree(ready)

    def assets(self, kind: type) -> Any:
        leaves = self._arrays("assets/arrays.npz") | self.read("assets/text.json")
        self._verify_files(*provenance.ASSET_FILES)
        try:
            return unflatten(kind, leaves)
        except KeyError as error:
            raise InputError(f"the assets of {self.path} lack {error}") from error


def flatten(value: Any, name: str = "") -> dict[str, Any]:
    """The leaves of nested dataclasses, and of dicts of arrays, by dotted name."""
    if isinstance(value, dict) and any(isinstance(one, np.ndarray) for one in value.values()):
        return {f"{name}/{key}".lstrip("."): array for key, array in value.items()}
    if not dataclasses.is_dataclass(value):
        return {name.lstrip("."): value}
    parts = [flatten(getattr(value, f.name), f"{name}.{f.name}") for f in dataclasses.fields(value)]
    return {path: leaf for part in parts for path, leaf in part.items()}


def unflatten(kind: Any, leaves: dict[str, Any], name: str = "") -> Any:
    """The inverse of `flatten`. A dataclass field with no stored leaf takes its default."""
    if name in leaves:
        return leaves[name]
    for member in (kind, *typing.get_args(kind)):  # `kind` may be a union with None.
        if isinstance(member, type) and dataclasses.is_dataclass(member):
            hints = typing.get_type_hints(member)
            values = {}
            for field in dataclasses.fields(member):
                path = f"{name}.{field.name}".lstrip(".")
                is_required = field.default is field.default_factory is dataclasses.MISSING
                is_stored = any(f"{key}.".startswith((f"{path}.", f"{path}/")) for key in leaves)
                if is_required or is_stored:
                    values[field.name] = unflatten(hints[field.name], leaves, path)
            return member(**values)
    arrays = {k.partition("/")[2]: v for k, v in leaves.items() if k.startswith(f"{name}/")}
    if not arrays:
        raise KeyError(name)
    return arrays
