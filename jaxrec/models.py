"""The table of models. A model's code, and so JAX, is imported only when it is used."""

import pkgutil
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxrec.errors import InputError, unknown
from jaxrec.settings import Settings
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.rating.config import DAMLConfig, DeepCoNNConfig, MFConfig
from jaxrec.tasks.sequence.config import PreCRSConfig, SASRecConfig, SequenceConfig

if TYPE_CHECKING:
    from jaxrec.tasks.task import Task


class Entry(NamedTuple):
    """A model's settings, and the `path` in `jaxrec.tasks` of its task; or a user's `own` class."""

    name: str
    config: type[Settings]
    path: str
    summary: str
    own: Any = None

    @property
    def task_name(self) -> str:
        """Which of `jaxrec.data.needs` applies."""
        return self.path.split(".")[0]

    def task(self) -> "Task":
        kind = self.own or pkgutil.resolve_name(f"jaxrec.tasks.{self.path}")
        return getattr(kind, "task", kind)()

    def is_named(self, name: str, exactly: bool = False) -> bool:
        """A user's class may since have moved; but `exactly`, only from or to a script."""
        modules = {one.partition(":")[0] for one in (name, self.name)}
        if self.own and (not exactly or "__main__" in modules):
            return name.partition(":")[2] == self.own.__name__
        return name == self.name


_RATING = "rating.task:RatingTask"
_ENTRIES = (
    Entry("precrs", PreCRSConfig, "sequence.task:PreCRSTask", "Pre-CRS: history plus attributes"),
    Entry("ctacrs", CTACRSConfig, "dialogue.task:DialogueTask", "CTA-CRS: a conversation"),
    Entry("kgqr", KGQRConfig, "interactive.task:InteractiveTask", "KGQR: likes and dislikes"),
    Entry("daml", DAMLConfig, _RATING, "DAML: ratings from reviews, with the words behind them"),
    Entry("sasrec", SASRecConfig, "sequence.task:SASRecTask", "SASRec: history, with a filter"),
    Entry("popular", SequenceConfig, "sequence.task:SequenceTask", "most events, with a filter"),
    Entry("deepconn", DeepCoNNConfig, _RATING, "DeepCoNN: ratings from reviews"),
    Entry("mf", MFConfig, _RATING, "matrix factorisation: ratings from ratings"),
)
MODELS = {entry.name: entry for entry in _ENTRIES}


def find_model(model: str | type) -> Entry:
    """By its name in the table, or a user's class, or that class's `package.module:Name`."""
    if isinstance(model, str) and ":" not in model:
        if model not in MODELS:
            raise unknown("model", model, MODELS)
        return MODELS[model]
    own = _imported(model) if isinstance(model, str) else model
    config = getattr(own, "config_type", None)
    if not (isinstance(own, type) and isinstance(config, type) and issubclass(config, Settings)):
        raise InputError(
            f"{model!r} is not a model: give a subclass of jaxrec.SequenceModel, or a task's class "
            "with a config_type"
        )
    return Entry(f"{own.__module__}:{own.__name__}", config, "", "", own)


def _imported(name: str) -> Any:
    """From what is installed, or else from the current folder."""
    if extends_path := "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the model {name}: {error}") from error
    finally:
        if extends_path:
            sys.path.remove("")


def model_of_run(name: str, given: str | type | None) -> Entry:
    """The model that a run names. Code is imported only if the caller has `given` it."""
    if given is None and ":" in name:
        raise InputError(
            f"this run's model is {name!r}, and a run never makes jaxrec import code. If you "
            "trust it, pass it again: --model=… on the command line, or model=… in Python"
        )
    entry = find_model(name if given is None else given)
    if not entry.is_named(name):
        raise InputError(f"this run's model is {name!r}, not {entry.name!r}")
    return entry
