"""Trains each model on the sample world, shows what it answers, and writes the report."""

import contextlib
import functools
import io
import multiprocessing
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jaxrec
from jaxrec.cli import output

if TYPE_CHECKING:
    from jaxrec.runs import Model


def show_demo(out: Path, overwrite: bool = False) -> None:
    from jaxrec.report.comparison import write_report
    from jaxrec.report.writing import check_report_path
    from jaxrec.training.devices import on_cpu

    check_report_path(out / "report.html", overwrite)
    print(f"Training four models on a made-up world of films, in {out}", file=sys.stderr)
    runs = [out / name for name in _DEMOS]
    # Most of the time goes to compiling, on one core. An accelerator is for one process.
    with contextlib.ExitStack() as stack:
        each: Callable[..., Iterator[str]] = map
        if on_cpu():
            ignoring = signal.signal, (signal.SIGINT, signal.SIG_IGN)  # Leaving the pool ends them.
            workers = min(os.cpu_count() or 1, len(runs))
            pool = multiprocessing.get_context("spawn").Pool(workers, *ignoring)
            each = stack.enter_context(pool).imap_unordered
        for text in each(functools.partial(_demo, overwrite=overwrite), runs):
            print(text, end="\n\n", flush=True)
    write_report(runs, out / "report.html", overwrite)
    command = "jaxrec" if shutil.which("jaxrec") else f"{shlex.quote(sys.executable)} -m jaxrec"
    print(f"The report is {out / 'report.html'}. To try all four in your browser:")
    print(f"  {command} serve --open {shlex.join(f'--run={run}' for run in runs)}")


def _demo(run: Path, overwrite: bool) -> str:
    import jax

    jaxrec.configure_process()  # A spawned worker does not run `main`.
    title, settings, example = _DEMOS[run.name]
    # These two take longer to optimise their programs than to run them as they are.
    jax.config.update("jax_disable_most_optimizations", run.name in ("precrs", "kgqr"))
    with contextlib.redirect_stderr(
        io.StringIO()
    ):  # Several progress bars would garble each other.
        model = jaxrec.train(run.name, "sample", run, overwrite=overwrite, **settings)
    return f"== {title}\n{output.metrics(model.metrics, briefly=True)}\n\n{example(model)}"


def _precrs(model: "Model") -> str:
    history, wanted = ["m000", "m141"], ["comedy", "quirky"]
    titles = " and ".join(model.search(item)[0].title for item in history)
    answer = model.recommend(items=history, attributes=wanted, k=3, explain=True)
    return f"After {titles}, and wanting {' and '.join(wanted)}:\n{output.answer(answer)}"


def _ctacrs(model: "Model") -> str:
    text = "I loved the midnight saloon and want something scary"
    answer = model.recommend(turns=[{"role": "user", "text": text}], k=3, explain=True)
    return f"> {text}\n{output.answer(answer)}"


def _kgqr(model: "Model") -> str:
    liked: list[str] = []
    disliked: list[str] = []
    lines = []
    for verdicts in (disliked, liked, liked):
        answer = model.recommend(items=liked, disliked=disliked, k=1, explain=True)
        lines.append(f"{output.offer(answer)}\n> {'like' if verdicts is liked else 'dislike'}")
        verdicts.append(answer.items[0].id)
    return "\n".join(lines)


def _daml(model: "Model") -> str:
    answer = model.recommend(user="u001", k=3, explain=True)
    return f"The ratings that u001 would give, and the words behind them:\n{output.answer(answer)}"


_DEMOS: dict[str, tuple[str, dict[str, Any], Callable[["Model"], str]]] = {
    "precrs": ("Pre-CRS: a history plus wanted attributes", dict(epochs=5), _precrs),
    "ctacrs": (
        "CTA-CRS: a conversation, with a tiny BART",
        dict(bart="tiny", generator_epochs=3, epochs=5, reply_cases=128),
        _ctacrs,
    ),
    "kgqr": ("KGQR: the next film, from likes and dislikes", dict(epochs=2), _kgqr),
    "daml": ("DAML: ratings from reviews", dict(words=128, epochs=3), _daml),
}
