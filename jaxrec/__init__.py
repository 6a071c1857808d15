"""Recommender research in JAX. The public names are imported when they are first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset
    from jaxrec.data.load import load_data
    from jaxrec.errors import InputError
    from jaxrec.fit import train
    from jaxrec.runs import Model, load
    from jaxrec.tasks.sequence.own import SequenceModel
    from jaxrec.training.process import configure_process

__all__ = [
    "Dataset",
    "InputError",
    "Model",
    "SequenceModel",
    "configure_process",
    "load",
    "load_data",
    "train",
]

_HOMES = {
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Model": "runs",
    "SequenceModel": "tasks.sequence.own",
    "configure_process": "training.process",
    "load": "runs",
    "load_data": "data.load",
    "train": "fit",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxrec' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
