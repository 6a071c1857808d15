"""Per-case ranking metrics, and their means with intervals."""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

_Z_95 = 1.959964
_JACKKNIFE_BLOCKS = 20
_HEADLINES = ("ndcg@10", "new_recall@10", "recall@10", "reward", "mse")


def figures(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Of a run's metrics.json, those that its intervals and baselines describe."""
    return metrics["test"] or metrics["validation"]


def headline(names: Collection[str]) -> str:
    """A task's main figure among `names`, or else the first."""
    return next((name for name in (*_HEADLINES, *names) if name in names), "")


def ranking_metrics(
    above: Int[np.ndarray, " cases"], tied: Int[np.ndarray, " cases"], k: int = 10
) -> dict[str, Float[np.ndarray, " cases"]]:
    """`hit@k`, `ndcg@k` and `mrr`, each averaged over the places that a tie could give the target.

    Args:
        above: How many items outscore the target.
        tied: How many have its score, the target included.
        k: The length of the list.
    """
    rank = np.arange(1, (above + tied).max(initial=0) + 1)
    gains = {f"hit@{k}": rank <= k, f"ndcg@{k}": (rank <= k) / np.log2(rank + 1), "mrr": 1 / rank}
    totals = {name: np.concatenate([[0.0], np.cumsum(gain)]) for name, gain in gains.items()}
    return {name: (total[above + tied] - total[above]) / tied for name, total in totals.items()}


def jackknife(
    measure: Callable[[Int[np.ndarray, " _some"]], dict[str, float]],
    groups: Int[np.ndarray, " cases"],
) -> dict[str, tuple[float, float, float]]:
    """The figures of all the cases, with 95% intervals from leaving out whole groups in turn."""
    block = np.unique(groups, return_inverse=True)[1] % _JACKKNIFE_BLOCKS
    whole, blocks = measure(np.arange(len(groups))), block.max() + 1
    parts = [measure(np.flatnonzero(block != one)) for one in range(blocks) if blocks > 1]
    found = {}
    for name, value in whole.items():
        spread = np.var([part[name] for part in parts]) * (blocks - 1) if parts else value**2
        margin = _Z_95 * float(np.sqrt(spread))
        found[name] = float(value), max(float(value) - margin, 0.0), float(value) + margin
    return found


def holm(p_values: Sequence[float]) -> list[float]:
    """Each raised so that the chance of any false find among them all is no more than it says."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def _standard_error(values: Float[np.ndarray, " cases"], group: Int[np.ndarray, " cases"]) -> float:
    """Of the mean, where cases of one group are not independent."""
    deviations, groups = np.bincount(group, values - values.mean()), len(np.unique(group))
    return float(np.sqrt((deviations**2).sum() * groups / (groups - 1)) / len(values))


@dataclasses.dataclass(frozen=True, eq=False)
class Results:
    """A value for each case of each metric.

    Attributes:
        values: By metric; NaN for the cases that one does not apply to.
        groups: Cases of one group, such as one user's, are not independent.
        labels: Columns that name each case in the user's ids.
        overall: Figures that are no mean over the cases, each with the ends of its interval.
    """

    values: dict[str, Float[np.ndarray, " cases"]]
    groups: Int[np.ndarray, " cases"]
    labels: dict[str, list[Any]] = dataclasses.field(default_factory=dict)
    overall: dict[str, tuple[float, float, float]] = dataclasses.field(default_factory=dict)

    def means(self) -> dict[str, float]:
        means = {name: float(np.nanmean(values)) for name, values in self.values.items()}
        return means | {name: figure[0] for name, figure in self.overall.items()}

    def intervals(self) -> dict[str, list[float]]:
        """95% normal intervals of the means, with errors clustered by group.

        Those of shares stay between 0 and 1. A single group has no spread to measure, and gets
        that whole range, or its values' if it is wider.
        """
        intervals = {}
        for name, values in self.values.items():
            group, values = self.groups[~np.isnan(values)], values[~np.isnan(values)]
            mean, groups = values.mean(), len(np.unique(group))
            if groups == 1:
                intervals[name] = [float(values.min(initial=0)), float(values.max(initial=1))]
                continue
            margin = _Z_95 * _standard_error(values, group)
            bounds = np.array([mean - margin, mean + margin])
            is_share = values.min() >= 0 and values.max() <= 1
            intervals[name] = (bounds.clip(0, 1) if is_share else bounds).tolist()
        return intervals | {name: list(figure[1:]) for name, figure in self.overall.items()}

    def against(self, other: "Results") -> dict[str, tuple[float, float, float, float]]:
        """On the same cases: each mean difference, its 95% interval and a paired t-test's p."""
        from scipy import stats  # Answering a request needs none.

        tests = {}
        for name in (name for name in self.values if name in other.values):
            gaps = self.values[name] - other.values[name]
            group, gaps = self.groups[~np.isnan(gaps)], gaps[~np.isnan(gaps)]
            if (groups := len(np.unique(group))) > 1:
                mean, error, t = (
                    float(gaps.mean()),
                    _standard_error(gaps, group),
                    stats.t(groups - 1),
                )
                margin = float(t.ppf(0.975)) * error
                p = float(2 * t.sf(abs(mean) / error)) if error else float(mean == 0)
                tests[name] = mean, mean - margin, mean + margin, p
        return tests

    def rows(self) -> list[dict[str, Any]]:
        """Each case's labels and values."""
        columns = self.labels | {
            name: [None if math.isnan(value) else value for value in values.tolist()]
            for name, values in self.values.items()
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
