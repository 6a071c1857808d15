"""absl flags made from settings, each set on a private registry."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from absl import flags

from jaxrec.errors import InputError, unknown
from jaxrec.settings import Declared, Settings, declared


def _define_accumulating_list(name: str, default: None, help: str, **options: Any) -> None:
    serializer = flags.CsvListSerializer(",")
    flags.DEFINE_multi(flags.ListParser(), serializer, name, default, help, **options)


_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    list: _define_accumulating_list,
}
_FLAGFILE = re.compile(r"--?flagfile(=|$)")


class Flag(NamedTuple):
    name: str
    kind: type
    help: str
    placeholder: str = ""
    required: bool = False
    many: bool = False
    is_setting: bool = False

    @property
    def usage(self) -> str:
        return f"--{self.name}={self.placeholder}" if self.placeholder else f"--{self.name}"


def setting_flags(config: type[Settings], inference_only: bool = False) -> list[Flag]:
    """A flag for each setting, with its default as the placeholder."""

    def flag(field: Declared) -> Flag:
        help = field.help + (f" ({' or '.join(field.choices)})" if field.choices else "")
        default = "(chosen)" if field.default is None else str(field.default).lower()
        return Flag(field.name, field.kind, help, default, is_setting=True)

    return [flag(field) for field in declared(config) if field.inference or not inference_only]


def parse(arguments: Sequence[str], known: Iterable[Flag], partly: bool = False) -> dict[str, Any]:
    """The values of the flags that `arguments`, or the flagfiles among them, give.

    The values of a repeated list flag are concatenated. A text flag that names an input, such as
    `--data`, may override a flagfile's value, but not its own. For any other, the last value wins.

    Args:
        arguments: Without the program's name.
        known: The flags to read.
        partly: Pass over other arguments, which a second call will read.
    """
    known = list(known)
    values = _parse_values(arguments, known, partly)
    inputs = {
        flag.name for flag in known if flag.kind is str and not (flag.many or flag.is_setting)
    }
    explicit_values = _parse_values(
        [argument for argument in arguments if not _FLAGFILE.match(argument)],
        [flag._replace(many=flag.name in inputs) for flag in known],
        partly=True,
    )
    for name in sorted(inputs & explicit_values.keys()):
        if len(distinct := dict.fromkeys([*explicit_values[name], values.get(name)])) > 1:
            raise InputError(
                f"--{name} takes one value, but got {' and '.join(map(repr, distinct))}: "
                "pass it once"
            )
    for flag in known:
        if flag.kind is list and flag.name in values:
            values[flag.name] = [element for part in values[flag.name] for element in part]
        if flag.required and not values.get(flag.name):
            raise InputError(f"{flag.usage} is required")
    return values


def _parse_values(arguments: Sequence[str], known: list[Flag], partly: bool) -> dict[str, Any]:
    registry = flags.FlagValues()
    for flag in known:
        define = flags.DEFINE_multi_string if flag.many else _DEFINERS[flag.kind]
        define(flag.name, None, flag.help, flag_values=registry)
    try:
        _, *rest = registry(["jaxrec", *arguments], known_only=partly)
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", f"--{error.flagname}", (f"--{name}" for name in registry)) from error
    except (flags.Error, ValueError) as error:
        raise InputError(str(error)) from error
    if rest and not partly:
        raise InputError(f"unexpected argument {rest[0]!r}: write flags as --name=value")
    return {flag.name: registry[flag.name].value for flag in known if registry[flag.name].present}


def named_values(flag: str, pairs: Sequence[str]) -> dict[str, list[str]]:
    """From the parts of a list such as `user:buyer,item:ref`. A name may come again."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        name, colon, value = pair.partition(":")
        if not colon:
            raise InputError(f"write each part of --{flag} as OURS:YOURS, not as {pair!r}")
        values.setdefault(name.strip().lower(), []).append(value.strip())
    return values
