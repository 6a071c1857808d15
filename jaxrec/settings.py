"""Settings are flat, frozen dataclasses. Flags, help, keywords and run.json all come from them.

Nothing here imports JAX or NumPy, so `--help` and a mistyped flag answer at once.
"""

import dataclasses
import math
import numbers
import typing
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self, cast

from jaxrec.errors import InputError, unknown


def setting[T](
    default: T,
    help: str,
    *,
    at_least: float = 0,
    below: float = math.inf,
    choices: tuple[str, ...] = (),
    inference: bool = False,
) -> T:
    """Declares a field. A default of None means "chosen from the data or the device".

    Args:
        default: The best value that we know.
        help: One sentence, shown by `--help`.
        at_least: The smallest number allowed.
        below: Numbers must be under this.
        choices: The values that a text setting may take.
        inference: Whether `evaluate` may change it, because no weight depends on it.
    """
    metadata = dict(help=help, at_least=at_least, below=below, choices=choices, inference=inference)
    return dataclasses.field(default=default, metadata=metadata)


class Declared(NamedTuple):
    """One setting. `kind` is `int` for a field of `int` or of `int | None`."""

    name: str
    kind: Any
    default: Any
    help: str = ""
    at_least: float = -math.inf
    below: float = math.inf
    choices: tuple[str, ...] = ()
    inference: bool = False


def declared(config: Any) -> list[Declared]:
    """A user's own settings may be plain fields, and annotated in text."""
    hints, found = typing.get_type_hints(config), []
    for field in dataclasses.fields(config):
        kind = (typing.get_args(hint := hints[field.name]) or (hint,))[0]
        if kind not in (bool, int, float, str) or typing.get_origin(hint) in (list, tuple, dict):
            raise InputError(f"the setting {field.name} must be a bool, an int, a float or a str")
        found.append(Declared(field.name, kind, field.default, **field.metadata))
    return found


def _checked(field: Declared, value: Any) -> Any:
    kind = field.kind
    if value is None and field.default is None:
        return None
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise InputError(f"{field.name} must be of type {kind.__name__}, not {value!r}")
    if field.choices and value not in field.choices:
        raise unknown(field.name, str(value), field.choices)
    if kind in (int, float) and not field.at_least <= cast(float, value) < field.below:
        upper = f" and below {field.below}" if field.below < math.inf else ""
        raise InputError(f"{field.name} must be at least {field.at_least}{upper}, not {value}")
    return kind(value)


@dataclasses.dataclass(frozen=True)
class Settings:
    """What every model has."""

    # The settings that change what is measured. Runs that differ in one cannot be compared.
    protocol: ClassVar[tuple[str, ...]] = ("split_seed", "validation_only", "train_on_all")

    seed: int = setting(0, "Fixes initial weights, batch order and dropout.", below=2**31)
    split_seed: int = setting(0, "Fixes the split, and what evaluation simulates.", below=2**31)
    epochs: int = setting(200, "The most epochs of any stage; may change on resume.", at_least=1)
    validation_only: bool = setting(False, "Leave the test part unscored, for tuning.")
    train_on_all: bool = setting(False, "Keep no test part, for a model that will be used.")

    def __post_init__(self) -> None:
        for field in declared(type(self)):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def create(cls, values: Mapping[str, Any]) -> Self:
        """The defaults with `values` in their place. An unknown name is an error."""
        names = [field.name for field in dataclasses.fields(cls)]
        for name in values:
            if name not in names:
                raise unknown("setting", name, names)
        return cls(**values)

    def filled(self, **chosen: Any) -> Self:
        """With `chosen` values for the settings that are still None."""
        left = {name: value for name, value in chosen.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **left)

    def inference_changes(self) -> dict[str, Any]:
        """The inference settings that are not at their defaults."""
        fields = [field for field in declared(type(self)) if field.inference]
        return {f.name: getattr(self, f.name) for f in fields if getattr(self, f.name) != f.default}

    def for_inference(self, values: Mapping[str, Any]) -> Self:
        """These settings with `values` in their place, if no weight depends on them."""
        allowed = [field.name for field in declared(type(self)) if field.inference]
        for name in values:
            if name not in allowed:
                raise unknown("inference setting", name, allowed)
        return dataclasses.replace(self, **values)
