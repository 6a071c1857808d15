"""The exceptions that mean "fix the input" or "try again", not "report a bug"."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in data, settings or a request. The command line prints it and exits 2."""


class Diverged(InputError):
    """Training has met a number that is not finite."""


class HostError(RuntimeError):
    """The processes of one training cannot go on together."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name outside a fixed set, with the likeliest correction."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}: {hint}")
