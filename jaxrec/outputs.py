"""Checks and writes the files that a command outputs, such as reports and per-case results."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from jaxrec.errors import InputError
from jaxrec.folder import RunFolder
from jaxrec.storage.atomic import open_atomically
from jaxrec.storage.permissions import compute_umask


def check_output(
    path: Path,
    is_previous_output: Callable[[Path], bool],
    overwrite: bool = False,
    data_paths: Iterable[Path] = (),
) -> None:
    """Raises `InputError` unless `path` can be written without destroying anything.

    Args:
        path: The output. A symlink stands for its target, and a pipe or terminal always passes.
        is_previous_output: Whether an existing file is one that this command wrote.
        overwrite: Replace any other file too, unless it is part of a run or of the data.
        data_paths: Data files, or directories of them.
    """
    if _is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if _is_part_of_run(path) or _is_part_of_run(target) or _is_part_of_data(target, data_paths):
        raise InputError(
            f"writing {path} would overwrite part of a run or of the data: choose another path"
        )
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"{path} is not a regular file: choose another path")
    directory = next(parent for parent in target.parents if os.path.lexists(parent))
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write {path}: {directory} is not a writable directory")
    if not target.exists():
        return
    if not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    if target.stat().st_size and not (overwrite or is_previous_output(target)):
        raise InputError(
            f"{path} exists and is not an earlier output of this command: choose another path, "
            "or replace it with --overwrite"
        )


def write_outputs(contents: Mapping[Path, str], sources: Sequence[Path] = ()) -> None:
    """Writes each text as UTF-8. No file is replaced until all have been written.

    A file that is replaced keeps its group and mode. None is more readable than `sources`.
    """
    with contextlib.ExitStack() as stack:
        for path, text in contents.items():
            content = text.encode("utf-8", "replace")
            if _is_stream(path):
                _write_stream(path, content)
                continue
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            is_replaced = target.exists() and os.name == "posix"
            umask = 0o077 if is_replaced else compute_umask(sources, target.parent)
            file = stack.enter_context(open_atomically(target, umask))
            if is_replaced:
                _copy_permissions(target, file.fileno(), sources)
            file.write(content)
            file.flush()


def _copy_permissions(target: Path, descriptor: int, sources: Sequence[Path]) -> None:
    status = target.stat()
    with contextlib.suppress(PermissionError):  # The user is not in that group.
        os.fchown(descriptor, -1, status.st_gid)
    umask = compute_umask([*sources, target], target.parent, os.fstat(descriptor).st_gid)
    with contextlib.suppress(PermissionError):  # The file system has no modes.
        os.fchmod(descriptor, status.st_mode & 0o777 & ~umask)


def _is_part_of_run(path: Path) -> bool:
    for parent in path.parents:
        if (parent / "run.json").is_file():
            with contextlib.suppress(InputError):  # Another tool's run.json.
                if (run := RunFolder(parent)).is_run() and run.owns(path):
                    return True
    return False


def _is_part_of_data(target: Path, data_paths: Iterable[Path]) -> bool:
    return target.exists() and any(
        candidate.samefile(data_path)
        for data_path in filter(os.path.exists, data_paths)
        for candidate in (target, *target.parents)
    )


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe, a character device, or an open descriptor such as /dev/stdout."""
    if os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
        return True
    if not path.exists():
        return False
    mode = path.stat().st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or _find_descriptor(path) is not None


def _find_descriptor(path: Path) -> int | None:
    """1 or 2, if `path` is a name such as /dev/stdout for standard output or standard error."""
    for descriptor in (1, 2) if path.is_relative_to("/dev") or path.is_relative_to("/proc") else ():
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _write_stream(path: Path, content: bytes) -> None:
    """Reopening redirected standard output would give it a second, independent file offset."""
    descriptor = _find_descriptor(path)
    sys.stdout.flush()
    with path.open("ab") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as file:
        file.write(content)
