"""Decides which of the results and checkpoints in a run directory belong to its run.json.

Copying one run over another replaces run.json and the assets, but leaves the old run's
checkpoints that have other numbers, and its metrics.json if the new run is unfinished.

In format 2, run.json has the `training_ids` of the `train` calls that built the run, and each
checkpoint has the id of the call that saved it. `checksums` covers the assets and, once training
has finished, the results and each stage's final checkpoint. Format 1 has neither, so a
checkpoint's progress is compared with history.jsonl and metrics.json.
"""

import contextlib
import itertools
import json
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jaxrec.errors import InputError
from jaxrec.training.checkpoint_files import (
    CHECKSUMS_FILE,
    compute_checksum,
    list_checkpoints,
    read_progress,
)

ASSET_FILES = ("assets/arrays.npz", "assets/text.json")
RESULT_FILES = ("cases.npz", "history.jsonl", "metrics.json")


class Provenance(NamedTuple):
    """Whether metrics.json is this run's, and the checkpoints that another run saved."""

    is_finished: bool
    foreign_checkpoints: frozenset[Path]


def compute_file_checksums(directory: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: _compute_file_checksum(directory / name) for name in names}


def compute_result_checksums(directory: Path) -> dict[str, int]:
    """Of the results and of each stage's newest checkpoint, when training finishes."""
    checksums = compute_file_checksums(directory, RESULT_FILES)
    for stage_directory in sorted((directory / "checkpoints").glob("*")):
        for checkpoint in list_checkpoints(stage_directory)[:1]:
            checksums[_get_checksum_key(checkpoint)] = compute_checksum(checkpoint / CHECKSUMS_FILE)
    return checksums


def verify_files(directory: Path, description: dict[str, Any], names: Iterable[str]) -> None:
    """Raises `InputError` if a file differs from its checksum in run.json, if it has one."""
    checksums = description.get("checksums", {})
    for name in names:
        if name in checksums and _compute_file_checksum(directory / name) != checksums[name]:
            raise _make_mixed_run_error(directory, f"{name} does not match run.json")


def check_provenance(directory: Path, description: dict[str, Any]) -> Provenance:
    progress = {}
    for stage_directory in (directory / "checkpoints").glob("*"):
        for checkpoint in list_checkpoints(stage_directory):
            with contextlib.suppress(OSError, ValueError):  # `Checkpoints` reports the damage.
                progress[checkpoint] = read_progress(checkpoint)
    check = _check_format_1 if description["format_version"] == 1 else _check_format_2
    is_finished, matching = check(directory, description, progress)
    return Provenance(is_finished, frozenset(progress.keys() - matching))


def _check_format_2(
    directory: Path, description: dict[str, Any], progress: dict[Path, dict[str, Any]]
) -> tuple[bool, list[Path]]:
    checksums, training_ids = description.get("checksums", {}), description.get("training_ids", [])
    if not ("metrics.json" in checksums and (directory / "metrics.json").exists()):
        return False, [
            path for path in progress if progress[path].get("training_id") in training_ids
        ]
    verify_files(directory, description, ["metrics.json"])
    matching = []
    for path in progress:
        with contextlib.suppress(FileNotFoundError):
            if compute_checksum(path / CHECKSUMS_FILE) == checksums.get(_get_checksum_key(path)):
                matching.append(path)
    return True, matching


def _check_format_1(
    directory: Path, description: dict[str, Any], progress: dict[Path, dict[str, Any]]
) -> tuple[bool, list[Path]]:
    matching = _match_history(directory, progress)
    if (directory / "metrics.json").exists():
        try:
            metrics = json.loads((directory / "metrics.json").read_bytes())
        except (OSError, ValueError):  # Reported when the metrics are read.
            return True, matching
        if any(not progress[path]["history"] for path in matching):
            raise _make_mixed_run_error(directory, "it has metrics.json and an untrained stage")
        # metrics.json has each stage's training time, to the last digit, as does its checkpoint.
        seconds = metrics["seconds"]
        final = [
            path for path in matching if progress[path]["seconds"] == seconds.get(path.parent.name)
        ]
        stages = {
            path.parent for path in progress if path in matching or path.parent.name in seconds
        }
        if metrics["model"] == description["model"] and stages == {path.parent for path in final}:
            return True, final
    for newer, older in itertools.pairwise(matching):
        if newer.parent == older.parent and (
            int(newer.name) != int(older.name) + 1
            or progress[newer]["steps"] < progress[older]["steps"]
        ):
            raise _make_mixed_run_error(directory, f"checkpoint {newer} does not follow {older}")
    return False, matching


def _match_history(directory: Path, progress: dict[Path, dict[str, Any]]) -> list[Path]:
    """The format-1 checkpoints whose epochs are a prefix of their stage's in history.jsonl."""
    candidates = [
        path
        for path, fields in progress.items()
        if fields.keys() >= {"history", "seconds", "steps"} and "training_id" not in fields
    ]
    try:
        records = list(map(json.loads, (directory / "history.jsonl").read_bytes().splitlines()))
    except (OSError, ValueError):
        return candidates

    def is_prefix(path: Path) -> bool:
        history = progress[path]["history"]
        expected = [record for record in records if record["stage"] == path.parent.name]
        return json.dumps(history) == json.dumps(expected[: len(history)])  # NaN equals NaN.

    return list(filter(is_prefix, candidates))


def _get_checksum_key(checkpoint: Path) -> str:
    return f"checkpoints/{checkpoint.parent.name}"


def _compute_file_checksum(path: Path) -> int:
    """An archive's index has each member's CRC, which saves reading gigabytes of arrays twice."""
    if path.suffix != ".npz":
        return compute_checksum(path)
    with zipfile.ZipFile(path) as archive:
        index = [(member.filename, member.CRC) for member in archive.infolist()]
    return zlib.crc32(json.dumps(index).encode())


def _make_mixed_run_error(directory: Path, evidence: str) -> InputError:
    return InputError(
        f"{directory} mixes the files of two runs, or is damaged ({evidence}): copy the run into "
        "an empty directory, or train it again with --overwrite"
    )
