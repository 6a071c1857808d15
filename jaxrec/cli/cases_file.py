"""The file that `evaluate --cases` writes: one JSON object for each case."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from jaxrec import limits
from jaxrec.evaluation.metrics import Results
from jaxrec.outputs import write_outputs

# Columns that each line has for a sequence, dialogue or rating run, and that a log would not.
_TASK_COLUMNS = (
    {"user", "item", "hit@10", "ndcg@10", "mrr"},
    {"dialogue", "turn", "item", "recall@1", "recall@10", "recall@50"},
    {"user", "item", "prediction", "mse", "mse_minus_bias"},
)


def write_cases_file(path: Path, cases: Results, sources: Sequence[Path]) -> None:
    """It holds users' ids, so it is no more readable than `sources`."""
    write_outputs({path: "".join(json.dumps(row) + "\n" for row in cases.rows())}, sources)


def is_cases_file(path: Path, metric_names: Collection[str] = ()) -> bool:
    """Whether each line is a case of a built-in task, or has all of a run's `metric_names`."""
    with path.open("rb") as file:
        while line := file.readline(limits.LINE_BYTES):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                return False
            if not (isinstance(row, dict) and _is_case(set(row), metric_names)):
                return False
    return True


def _is_case(columns: set[str], metric_names: Collection[str]) -> bool:
    cutoffs = {name.removeprefix("precision@") for name in columns}
    interactive = [{"user", "reward", f"precision@{k}", f"recall@{k}"} for k in cutoffs]
    signatures = [*_TASK_COLUMNS, *interactive, set(metric_names)]
    return any(signature and signature <= columns for signature in signatures)
