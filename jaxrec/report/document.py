"""The blocks of a report. Each writes itself as HTML and as Markdown, and its text stays text."""

import base64
import html
import itertools
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxrec.outputs import write_outputs

_MARKUP = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")
HTML_GENERATOR_TAG = '<meta name="generator" content="jaxrec">'
_STYLE = """
:root { color-scheme: light dark }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui, sans-serif }
h1, h2, h3, p { overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #8885 }
h3 { font-size: 1rem; margin: 1.5rem 0 .5rem }
p { opacity: .8; margin: .5rem 0 }
div { overflow-x: auto; margin: .75rem 0 }
table { border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #8884; text-align: right }
td { white-space: nowrap } th:first-child, td:first-child { text-align: left; padding-left: 0 }
img { display: block; max-width: 100%; margin: .75rem 0; background: #fff; border-radius: .5rem }
"""


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


class Heading(NamedTuple):
    text: str
    level: int = 2

    def html(self) -> str:
        return f"<h{self.level}>{html.escape(self.text)}</h{self.level}>"

    def markdown(self) -> str:
        return f"{'#' * self.level} {_plain(self.text)}"


class Note(NamedTuple):
    text: str

    def html(self) -> str:
        return f"<p>{html.escape(self.text)}</p>"

    def markdown(self) -> str:
        return _plain(self.text)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str = "td") -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "\n".join(map(row, self.rows))
        return f'<div tabindex="0"><table>{row(self.header, "th")}\n{body}</table></div>'

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join(f"| {' | '.join(map(_plain, line))} |" for line in lines)


class Plot(NamedTuple):
    description: str
    svg: str

    def html(self) -> str:
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"
        return f'<img alt="{html.escape(self.description)}" src="{source}">'

    def markdown(self, source: str) -> str:
        return f"![{_plain(self.description)}]({source})"


Block = Heading | Note | Table | Plot


def render_html(title: str, blocks: Sequence[Block]) -> str:
    """One file, which asks nothing of any other."""
    head = (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{HTML_GENERATOR_TAG}\n<title>{html.escape(title)}</title><style>{_STYLE}</style>"
    )
    parts = [head, *(block.html() for block in (Heading(title, 1), *blocks)), "</html>\n"]
    return "\n".join(parts)


def render_markdown(path: Path, title: str, blocks: Sequence[Block]) -> tuple[str, dict[Path, str]]:
    """The page, and its plots as files beside `path`, which is how code hosts show them."""
    parts = [Heading(title, 1).markdown()]
    plots: dict[Path, str] = {}
    for block in blocks:
        if isinstance(block, Plot):
            plot_path = path.with_name(f"{path.stem}-{len(plots) + 1}.svg")
            plots[plot_path] = block.svg
            parts.append(block.markdown(urllib.parse.quote(plot_path.name)))
        else:
            parts.append(block.markdown())
    return "\n\n".join(parts) + "\n", plots


def update_page(path: Path, name: str, table: Table) -> None:
    """Writes `table` under the line `<!-- name -->`, or else under such a line at the page's end.

    The rows there are kept if the header is the same and `table` has none with their first cell.
    """
    text, mark = path.read_text("utf-8"), f"<!-- {name} -->\n"
    before, found, after = text.partition(mark)
    old = list(itertools.takewhile(lambda line: line.startswith("|"), after.splitlines(True)))
    new = f"{table.markdown()}\n".splitlines(True)
    lines = {line.split(" | ")[0]: line for line in (old if old[:1] == new[:1] else []) + new}
    rest = after.removeprefix("".join(old))
    write_outputs({path: "".join([before, "" if found else "\n", mark, *lines.values(), rest])})
