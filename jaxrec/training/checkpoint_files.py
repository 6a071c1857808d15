"""The directory layout and checksums of checkpoints. Reading them needs no JAX."""

import json
import zlib
from pathlib import Path
from typing import Any

CHECKSUMS_FILE, PROGRESS_FILE = "checksums.json", "progress.json"


def list_checkpoints(stage_directory: Path) -> list[Path]:
    """The numbered directories of a stage, newest first."""
    numbered = (path for path in stage_directory.glob("*") if path.name.isdecimal())
    return sorted(numbered, key=lambda path: -int(path.name))


def read_progress(checkpoint: Path) -> dict[str, Any]:
    return json.loads((checkpoint / PROGRESS_FILE).read_text())


def compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def write_checksums(checkpoint: Path) -> None:
    files = (path for path in checkpoint.rglob("*") if path.is_file())
    checksums = {path.relative_to(checkpoint).as_posix(): compute_checksum(path) for path in files}
    (checkpoint / CHECKSUMS_FILE).write_text(json.dumps(checksums))


def is_intact(checkpoint: Path, prefixes: tuple[str, ...] = ("",)) -> bool:
    """Whether the files whose names start with one of `prefixes` match their checksums."""
    try:
        checksums = _read_checksums(checkpoint)
        names = (name for name in checksums if name.startswith(prefixes))
        return all(compute_checksum(checkpoint / name) == checksums[name] for name in names)
    except (FileNotFoundError, ValueError):
        return False


def has_tree(checkpoint: Path, name: str) -> bool:
    """Whether it was saved with `best` or `state`. An unlisted directory is another run's."""
    return any(file.startswith(f"{name}/") for file in _read_checksums(checkpoint))


def _read_checksums(checkpoint: Path) -> dict[str, int]:
    return json.loads((checkpoint / CHECKSUMS_FILE).read_text())
