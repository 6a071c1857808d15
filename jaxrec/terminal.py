"""Escapes text from data before it is printed, so that it cannot control a terminal."""

import sys


def escape_unprintable(text: str) -> str:
    """Replaces each unprintable character, newlines included, with its Python escape sequence."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_message(message: str) -> None:
    """Prints an error or a note on standard error, with each of its lines escaped."""
    print(*map(escape_unprintable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)
