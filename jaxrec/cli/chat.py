"""A conversation in the terminal."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jaxrec.cli import output
from jaxrec.errors import InputError
from jaxrec.terminal import print_message

if TYPE_CHECKING:
    from jaxrec.runs import Model

_VERDICTS = {
    **dict.fromkeys(("like", "l", "yes", "y", "+"), "items"),
    **dict.fromkeys(("dislike", "d", "no", "n", "-"), "disliked"),
}


def converse(model: "Model", k: int | None = None) -> None:
    if model.task == "dialogue":
        return _talk(model, 3 if k is None else k)
    if model.task == "interactive":
        if k not in (None, 1):
            raise InputError(f"{model.name} shows one item at a time in chat: leave out --k={k}")
        return _steer(model)
    raise InputError(
        f"{model.name} is not a dialogue model, nor an interactive one: use `jaxrec recommend`"
    )


def _lines(hint: str) -> Iterator[str]:
    """What is typed, up to /quit."""
    if at_terminal := sys.stdin.isatty():
        with contextlib.suppress(ImportError):  # Windows has none.
            import readline  # noqa: F401
        print(f"{hint} /new starts again, and /quit or Ctrl-D ends.", file=sys.stderr)
    with contextlib.suppress(EOFError):
        while (text := input("\n> " if at_terminal else "").strip()) != "/quit":
            yield text


def _talk(model: "Model", k: int) -> None:
    """Answers each line, given all that has been said."""
    model.recommend(k=k, explain=True)  # Compiles, so that the first answer is quick too.
    turns: list[dict[str, Any]] = []
    for text in _lines("Say what you like."):
        if text == "/new":
            turns = []
            continue
        asked = [*turns, {"role": "user", "text": text}]
        try:
            answer = model.recommend(turns=asked, k=k, explain=True)
        except InputError as error:
            print_message(f"jaxrec: {error}")
            continue
        print(output.answer(answer), flush=True)
        # Without a generator, the best item stands for the reply, so that the list moves on.
        named = [item.id for item in answer.items[:1]] if answer.named is None else answer.named
        turns = [*asked, {"role": "assistant", "text": answer.reply or "", "items": named}]


def _steer(model: "Model") -> None:
    """Shows one item at a time, given the verdicts so far."""
    verdicts: dict[str, list[str]] = {"items": [], "disliked": []}

    def show() -> list[str]:
        answer = model.recommend(k=1, explain=True, **verdicts)
        print(output.offer(answer), flush=True)
        return [item.id for item in answer.items]

    shown = show()
    for text in _lines("Answer like or dislike (y or n)."):
        if text == "/new":
            verdicts = {field: [] for field in verdicts}
        elif field := _VERDICTS.get(text.lower().rstrip(".!")):
            verdicts[field] += shown
        else:
            print("jaxrec: answer like or dislike", file=sys.stderr)
            continue
        shown = show()
