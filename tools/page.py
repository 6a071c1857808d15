"""Prints a table and, with --page, writes it into the docs."""

from pathlib import Path

from absl import flags

from jaxrec.report.document import Table, update_page

PAGE = flags.DEFINE_string("page", None, "A Markdown file whose marked tables to update.")
flags.register_validator(PAGE, lambda page: not page or Path(page).is_file(), "no such file")


def show(name: str, table: Table) -> None:
    print(table.markdown(), end="\n\n", flush=True)
    if PAGE.value:
        update_page(Path(PAGE.value), name, table)
