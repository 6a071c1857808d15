"""Formats benchmark results as the tables of docs/speed.md."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxrec.report.document import Table
from tools.runner import Comparison

_HEADER = "Job and peer", "Ratio", "Seconds", "Share of the limit", "Quality", "First call", "GB"


def _format_row(comparison: Comparison) -> list[str]:
    ours, peer = comparison.ours, comparison.peer
    ratio = peer.median_seconds / ours.median_seconds
    share = comparison.least_seconds / ours.median_seconds
    warning = "" if comparison.has_acceptable_quality else " (unequal)"
    return [
        f"{comparison.title}: {peer.name}",
        f"{ratio:.{1 if ratio >= 2 else 2}f}×",
        f"{ours.median_seconds:.3g}, {peer.median_seconds:.3g}",
        f"{share:.{0 if share >= 0.1 else 1}%}",
        f"{ours.quality:.4f}, {peer.quality:.4f}{warning}",
        f"{ours.first_seconds:.1f}, {peer.first_seconds:.1f}",
        f"{ours.peak_bytes / 1e9:.1f}, {peer.peak_bytes / 1e9:.1f}",
    ]


def make_comparison_table(comparisons: Sequence[Comparison]) -> Table:
    return Table(_HEADER, [_format_row(comparison) for comparison in comparisons])


def describe_limits(limits: Mapping[str, Any]) -> str:
    rates = ", ".join(f"{rate / 1e9:,.0f} {name}" for name, rate in limits["flops"].items())
    return f"{limits['device']}: GFLOP/s {rates}; {limits['bandwidth'] / 1e9:,.0f} GB/s"
