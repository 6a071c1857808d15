"""Results as plain text for a person."""

import contextlib
import csv
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from jaxrec.requests import Answer
from jaxrec.terminal import escape_unprintable

_NONE_LEFT = "No item is left to recommend."
_MOST_BASELINES_ACROSS = 4
# The characters that start a formula, in ASCII and full width. A negative number is no formula.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)[-+=@\t\r\uff0d\uff0b\uff1d\uff20]")


@contextlib.contextmanager
def kept_clean() -> Iterator[None]:
    """Sends to standard error what native code, such as Gloo, prints on standard output.

    It also drops the many tracebacks that Orbax's threads print on top of a failed write's error.
    """
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = _unless_a_late_callback
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)


def _unless_a_late_callback(unraisable: Any) -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns. Control characters are spelled out, so data cannot steer a terminal."""
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def summary(found: dict[str, Any]) -> str:
    """Of `jaxrec.inspection.inspect`."""
    rows = []
    for kind, reading in found["tables"].items():
        rows.append((f"{kind} table", f"{reading['rows']:,} rows of {reading['source']}"))
        rows += [
            (f"  {name}", f"from {', '.join(some)}") for name, some in reading["columns"].items()
        ]
        if kind == "interactions" and "timestamp" not in reading["columns"]:
            rows.append(("  timestamp", "none: file order is time order"))
        rows += [
            ("  set aside", f"{count:,}: {why}") for why, count in reading["set_aside"].items()
        ]
    rows += [(f"not read in {kind}", ", ".join(names)) for kind, names in found["not_read"].items()]
    for name, value in found.items():
        if name == "some_attributes":
            rows.append(("  such as", " | ".join(value)))
        elif name in ("history_lengths", "ratings"):
            rows.append(
                (name.replace("_", " "), ", ".join(f"{k} {v:,.10g}" for k, v in value.items()))
            )
        elif isinstance(value, int | float):
            rows.append(
                (name.replace("_", " "), format(value, "," if isinstance(value, int) else ".1%"))
            )
    rows += [("note", note) for note in found.get("notes", [])]
    rows.append(("can train", ", ".join(found["models"]) or "nothing"))
    for why in dict.fromkeys(found["cannot_train"].values()):
        names = [name for name, own in found["cannot_train"].items() if own == why]
        rows.append(("cannot train", f"{', '.join(names)}: {why}"))
    return table(rows)


def metrics(figures: dict[str, Any], briefly: bool = False) -> str:
    """`briefly` keeps to the main figure."""
    from jaxrec.evaluation.metrics import headline  # `--help` needs no NumPy.

    part = "test" if figures["test"] else "validation"
    baselines = figures["baselines"]
    rows = [["", figures["model"], "95% interval", *baselines]]
    main = headline(figures[part])
    shown = {k: v for k, v in figures[part].items() if not briefly or k.split("/")[0] == main}
    for name, value in shown.items():
        low, high = figures["interval"][name]
        others = [f"{one[name]:.4f}" if name in one else "" for one in baselines.values()]
        rows.append([name, f"{value:.4f}", f"{low:.4f} to {high:.4f}", *others])
    if len(baselines) > _MOST_BASELINES_ACROSS:
        rows = [list(column) for column in zip(*rows, strict=True)]
    changes = "".join(f", with {name}={value}" for name, value in figures["inference"].items())
    lines = [f"On the {part} part, {figures['cases']:,} cases{changes}:", table(rows)]
    if any(name.endswith("/1") for name in shown):
        lines.append("/1 and /3: with that many of the target's attributes revealed.")
    lines += [f"Not scored, {why}: {count:,}" for why, count in figures["unscored"].items()]
    return "\n".join(lines)


def offer(found: Answer) -> str:
    """The best item alone, as a question."""
    if not found.items:
        return _NONE_LEFT
    item = found.items[0]
    name = item.id if item.title == item.id else f"{item.title} [{item.id}]"
    lines = [f"How about {name}?", *(f"  because {reason}" for reason in item.because or [])]
    return "\n".join(map(escape_unprintable, lines))


def answer(found: Answer) -> str:
    rows = [["", "id", "title", "score", "because"]]
    for rank, item in enumerate(found.items, 1):
        because = "; ".join(item.because or [])
        rows.append([str(rank), item.id, item.title, f"{item.score:.3f}", because])
    if all(item.title == item.id for item in found.items):
        rows = [row[:2] + row[3:] for row in rows]
    listing = table(rows) if found.items else _NONE_LEFT
    return listing if found.reply is None else f"{escape_unprintable(found.reply)}\n\n{listing}"


def write_predictions(
    file: TextIO, pairs: Sequence[Sequence[str]], ratings: Sequence[float]
) -> None:
    """As CSV. An id that a spreadsheet would run as a formula gets an apostrophe before it.

    Unprintable characters are escaped on a terminal. In a file or a pipe they are data.
    """
    writer, is_terminal = csv.writer(file, lineterminator="\n"), file.isatty()
    writer.writerow(["user", "item", "prediction"])
    for pair, rating in zip(pairs, ratings, strict=True):
        cells = [f"'{one}" if _FORMULA.match(one) else one for one in pair]
        writer.writerow(
            [*(map(escape_unprintable, cells) if is_terminal else cells), f"{rating:.7g}"]
        )
