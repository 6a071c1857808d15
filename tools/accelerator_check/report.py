"""Writes each result to the output directory as soon as it exists."""

import dataclasses
import json
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxrec.report.document import Table
from tools.runner import Comparison
from tools.tables import describe_limits, make_comparison_table

PASSED, FAILED, UNFINISHED = "passed", "failed", "unfinished"


class Report:
    """Appends each record to results.jsonl, and rewrites report.md. Threads may share one."""

    def __init__(self, output_directory: Path, part_names: Sequence[str]) -> None:
        self._directory = output_directory
        self._start = time.monotonic()
        self._lock = threading.Lock()
        self._device = "not measured"
        self._outcomes = {name: [UNFINISHED, "", ""] for name in part_names}
        self._comparisons: dict[str, list[Comparison]] = {name: [] for name in part_names}
        (output_directory / "results.jsonl").write_text("")
        self._write_markdown()

    @property
    def has_passed(self) -> bool:
        return all(status == PASSED for status, *_ in self._outcomes.values())

    def add_limits(self, limits: Mapping[str, Any]) -> None:
        with self._lock:
            self._device = describe_limits(limits)
            self._write_record({"kind": "limits", **limits}, self._device)

    def add_comparison(self, part_name: str, comparison: Comparison) -> None:
        with self._lock:
            self._comparisons[part_name].append(comparison)
            record = {"kind": "comparison", "part": part_name, **dataclasses.asdict(comparison)}
            self._write_record(record, " | ".join(make_comparison_table([comparison]).rows[0]))

    def add_outcome(self, part_name: str, status: str, details: str) -> None:
        """A part with a comparison of unequal quality has failed, whatever its `status`."""
        with self._lock:
            comparisons = self._comparisons[part_name]
            if status == PASSED and not all(one.has_acceptable_quality for one in comparisons):
                status, details = FAILED, "quality differs from a peer's"
            self._outcomes[part_name] = [status, f"{time.monotonic() - self._start:.0f}", details]
            record = {"kind": "outcome", "part": part_name, "status": status, "details": details}
            self._write_record(record, f"{part_name}: {status}. {details}")

    def format_markdown(self) -> str:
        comparisons = [one for part in self._comparisons.values() for one in part]
        outcomes = [[name, *outcome] for name, outcome in self._outcomes.items()]
        set_ups = [
            [name, part[0].metric, part[0].ours.versions, part[0].peer.versions]
            for name, part in self._comparisons.items()
            if part
        ]
        tables = [
            Table(["Part", "Status", "Finished at, s", "Details"], outcomes),
            make_comparison_table(comparisons),
            Table(["Part", "Quality", "jaxrec", "Peer"], set_ups),
        ]
        return "\n\n".join([self._device, *(table.markdown() for table in tables)]) + "\n"

    def _write_record(self, record: Mapping[str, Any], message: str) -> None:
        elapsed_seconds = time.monotonic() - self._start
        with (self._directory / "results.jsonl").open("a") as file:
            print(json.dumps({**record, "elapsed_seconds": elapsed_seconds}), file=file)
        self._write_markdown()
        print(f"[{elapsed_seconds:3.0f} s] {message}", flush=True)

    def _write_markdown(self) -> None:
        draft = self._directory / "report.md.tmp"
        draft.write_text(self.format_markdown(), "utf-8")
        draft.replace(self._directory / "report.md")
