"""The report's two kinds of plot, as SVG whose labels are text."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxrec.report.document import Plot

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxrec",
    "text.parse_math": False,  # A name may hold $ and \.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "figure.constrained_layout.use": True,
}
_WIDTH, _ACROSS, _LONGEST_LABEL = 9, 3, 48
_RUN, _BASELINE = "#2a6a63", "0.55"


class Estimate(NamedTuple):
    """A baseline has no interval."""

    name: str
    value: float
    interval: Sequence[float] | None = None


class Curves(NamedTuple):
    """For each run, a value at each epoch."""

    title: str
    values: Mapping[str, Sequence[float]]


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The reader's browser draws them.
        yield


def _label(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"


def _plot(description: str, figure: Figure) -> Plot:
    figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return Plot(description, svg.getvalue())


def intervals(metric: str, estimates: Sequence[Estimate]) -> Plot:
    with _styled():
        figure = Figure((_WIDTH, 0.8 + 0.26 * len(estimates)))
        axes = figure.subplots()
        for row, (_, value, interval) in enumerate(estimates):
            axes.plot(interval or [], [row, row] if interval else [], color=_RUN)
            axes.plot(value, row, "o", color=_RUN if interval else _BASELINE)
        axes.set_yticks(range(len(estimates)), [_label(one.name) for one in estimates])
        axes.set(ylim=(len(estimates) - 0.4, -0.6), xlabel=_label(metric))
        axes.grid(axis="x")
        return _plot(f"{metric} of each run, with its 95% interval, and of the baselines", figure)


def learning(panels: Sequence[Curves]) -> Plot:
    names = list(dict.fromkeys(name for panel in panels for name in panel.values))
    rows, lines = -(-len(panels) // _ACROSS), {}
    with _styled():
        figure = Figure((_WIDTH, 2.1 * rows + 0.1 * len(names) + 0.2))
        for number, (title, values) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, _ACROSS, number, title=_label(title), xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            for name, curve in values.items():
                turn, colour = divmod(names.index(name), 10)
                style = ".os^"[turn % 4] + "-"
                (lines[name],) = axes.plot(range(1, len(curve) + 1), curve, style, c=f"C{colour}")
        if len(names) > 1:
            labels = [
                f" {_label(name)}" for name in lines
            ]  # One that starts with _ would be hidden.
            figure.legend(lines.values(), labels, loc="outside lower left", ncols=2, frameon=False)
        return _plot(f"Learning curves: {', '.join(panel.title for panel in panels)}", figure)
