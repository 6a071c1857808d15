"""Picks the command, prints help, and turns a user's mistake into one line and exit status 2."""

import gc
import io
import os
import signal
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import NoReturn

from jaxrec.cli.commands import COMMANDS, MODEL
from jaxrec.cli.flags import Flag, parse, setting_flags
from jaxrec.errors import HostError, InputError, unknown
from jaxrec.models import MODELS, find_model
from jaxrec.settings import Settings
from jaxrec.terminal import print_message
from jaxrec.training.process import configure_process

_HELP = {"--help", "-h", "-help", "--helpfull", "--helpshort"}


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A title may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Or transformers would say, at each start, that it has found no PyTorch.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    signal.signal(signal.SIGTERM, _terminate)
    configure_process()
    status = run(sys.argv[1:])
    gc.freeze()  # Skips the full collection at interpreter shutdown.
    sys.exit(status)


def _terminate(number: int, _: object) -> NoReturn:
    print("jaxrec: terminated", file=sys.stderr)
    sys.exit(128 + number)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    try:
        if not arguments or arguments[0] in (*_HELP, "help"):
            print(_overview())
            return 0
        name, *rest = arguments
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        if _HELP.intersection(rest):
            print(_command_help(name, rest))
            return 0
        COMMANDS[name].run(rest)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print_message(f"jaxrec: {error}")
        return 2
    except HostError as error:
        print_message(f"jaxrec: {error}")
        os._exit(1)  # At a normal exit, JAX would wait for the process that is gone.
    except KeyboardInterrupt:
        print("jaxrec: interrupted", file=sys.stderr)
        return 130
    return 0


def _columns(rows: Iterable[tuple[str, str]], width: int) -> str:
    return "\n".join(
        textwrap.fill(
            text, 100, initial_indent=f"  {name:{width}} ", subsequent_indent=" " * (width + 3)
        )
        for name, text in rows
    )


def _overview() -> str:
    commands = _columns(((name, command.summary) for name, command in COMMANDS.items()), 11)
    models = _columns(((name, entry.summary) for name, entry in MODELS.items()), 11)
    return (
        "Usage: jaxrec COMMAND [--flag=value ...]\n\n"
        f"Commands:\n{commands}\n\nModels:\n{models}\n\n"
        "`jaxrec COMMAND --help` lists a command's flags, and\n"
        "`jaxrec train --model=NAME --help` a model's settings."
    )


def _command_help(name: str, arguments: Sequence[str]) -> str:
    def listing(flags: Iterable[Flag]) -> str:
        return _columns(((flag.usage, flag.help) for flag in flags), 30)

    command = COMMANDS[name]
    usage = " ".join(flag.usage if flag.required else f"[{flag.usage}]" for flag in command.flags)
    text = f"Usage: jaxrec {name} {usage}\n\n{command.summary}\n\n{listing(command.flags)}"
    if name == "train":
        model = parse(arguments, [MODEL._replace(required=False)], partly=True).get("model")
        config = find_model(model).config if model else Settings
        title = f"Settings of {model}" if model else "Settings of all models (--model adds its own)"
        text += f"\n\n{title}, also read from --flagfile=FILE:\n{listing(setting_flags(config))}"
    if name == "evaluate":
        inference = {f.name: f for e in MODELS.values() for f in setting_flags(e.config, True)}
        text += f"\n\nInference settings:\n{listing(inference.values())}"
    return text
