"""Writes a report's files, and replaces only those of an earlier report."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from jaxrec.errors import InputError
from jaxrec.outputs import check_output, write_outputs
from jaxrec.report.document import HTML_GENERATOR_TAG, Block, Heading, render_html, render_markdown

DEFAULT_TITLE = "jaxrec report"
# Each section of results in a report has this sentence.
_RESULTS_NOTE = re.compile(r"cases, with 95% intervals\. Data [0-9a-f]{8}, split_seed \d")
_MAX_READ_BYTES = 2**20


def check_report_path(path: Path, overwrite: bool = False, title: str = DEFAULT_TITLE) -> None:
    """Raises `InputError` unless a report with `title` may be written to `path`."""
    if path.suffix.lower() not in (".html", ".htm", ".md"):
        raise InputError(f"a report's name must end in .html or .md, unlike {path}")
    check_output(path, functools.partial(_is_report, title=title), overwrite)


def write_document(
    path: Path, blocks: Sequence[Block], overwrite: bool = False, title: str = DEFAULT_TITLE
) -> None:
    """As HTML, or as Markdown with SVG files beside it if `path` ends in .md."""
    check_report_path(path, overwrite, title)
    if path.suffix.lower() != ".md":
        return write_outputs({path: render_html(title, blocks)})
    page, plots = render_markdown(path, title, blocks)
    for plot_path in plots:
        check_output(plot_path, _is_plot, overwrite)
    write_outputs({path: page, **plots})


def _is_report(path: Path, title: str) -> bool:
    text = _read_prefix(path)
    if text.startswith("<!doctype html>"):
        return HTML_GENERATOR_TAG in text.splitlines()[:4]
    has_title = text.splitlines()[0] == Heading(title, 1).markdown()
    return has_title and _RESULTS_NOTE.search(text) is not None


def _is_plot(path: Path) -> bool:
    """A Matplotlib figure of the report's width, without the metadata that it has by default."""
    text = _read_prefix(path)
    is_figure = 'width="648pt"' in text and '<g id="figure_1">' in text
    return is_figure and "<dc:creator>" not in text and "<dc:date>" not in text


def _read_prefix(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_MAX_READ_BYTES).decode(errors="replace")
