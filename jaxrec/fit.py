"""`train`: opens or resumes a run folder, runs the model's stages, and scores the result."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import json
import os
import sys
import time
import uuid
from typing import Any

from jaxrec import memory
from jaxrec.data.dataset import Dataset
from jaxrec.data.load import DataSource, load_data
from jaxrec.errors import InputError
from jaxrec.evaluation.metrics import Results
from jaxrec.folder import FORMAT_VERSION, RunFolder, flatten, unflatten
from jaxrec.models import Entry, find_model
from jaxrec.provenance import ASSET_FILES
from jaxrec.runs import Model, evaluate, pop_reading_keywords
from jaxrec.settings import Settings
from jaxrec.storage.permissions import apply_umask
from jaxrec.terminal import print_message
from jaxrec.training import hosts
from jaxrec.training.checkpoints import Checkpoints
from jaxrec.training.devices import full_float32
from jaxrec.training.loop import CHECKPOINT_SECONDS, run_stages

_LIBRARIES = ("jaxrec", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def train(
    model: str | type,
    data: DataSource,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    **settings: Any,
) -> Model:
    """Trains `model` on `data` in the folder `out`, or resumes the same run there.

    Args:
        model: A name in `jaxrec.models.MODELS`, or a class of your own, or its `module:Name`.
        data: A `Dataset`, or anything that `load_data` takes.
        out: The run folder: a local path. It is no more readable than the files of `data`.
        overwrite: Train afresh, and replace the run in `out` once that has succeeded.
        checkpoint_seconds: Between checkpoints; longer in proportion for a state over 128 MB.
        coordinator: To train on several hosts, the first process's `HOST:PORT`.
        processes: How many there are. 1 trains alone, even under Slurm.
        process_id: Which of them this is, from 0.
        **settings: Fields of the model's settings, named as its flags are, and the reading
            options of `load_data`, such as `columns`.
    """
    start, entry = time.monotonic(), find_model(model)
    reading_options = pop_reading_keywords(settings, entry.config)
    asked, home = entry.config.create(settings), RunFolder(out)
    dataset = load_data(data, **reading_options)
    if not checkpoint_seconds >= 0:
        raise InputError(f"checkpoint_seconds must be at least 0, not {checkpoint_seconds}")
    hosts.join(coordinator, processes, process_id)
    with hosts.together(), full_float32(), contextlib.ExitStack() as held:
        job = _Job(entry, asked, dataset, home, held)
        if not hosts.alike([entry.name, dataclasses.asdict(asked), job.fingerprint]):
            raise InputError(
                "the processes differ in model, settings or data. If they are not meant to "
                "train one run together, give each --processes=1"
            )
        description, finished = hosts.by_first(lambda: job.open(overwrite))
        if not finished:
            description = job.fit(description, start, checkpoint_seconds)
        first = hosts.is_first()
    trained = Model(job.home, description, entry)
    del job
    memory.keep_some()  # The stages' caches lay in the middle of the heap.
    return trained.read() if first else trained  # The others may not even see the folder.


class _Job:
    """One call of `train`. It works in `folder`: the run's `home`, or a draft to replace it."""

    def __init__(
        self,
        entry: Entry,
        asked: Settings,
        dataset: Dataset,
        home: RunFolder,
        held: contextlib.ExitStack,
    ) -> None:
        self.entry, self.asked, self.dataset, self.task = entry, asked, dataset, entry.task()
        self.home, self.folder, self._held = home, home, held
        self.fingerprint = dataset.fingerprint()
        self._assets: Any = None
        self._examples: Any = None

    def open(self, overwrite: bool) -> list[Any]:
        """Locks the folder and makes it ready. Gives its run.json, and whether it is finished."""
        home = self.home
        home.restrict_new_files(self.dataset.files)
        if os.access(home.path, os.W_OK) or not home.has("metrics.json"):  # Or else it is archived.
            self._held.enter_context(home.locked())
        if home.is_run() and not overwrite:
            description, stored = self._resumed(home), home.description()
            if home.is_finished() and self.asked.epochs <= stored["settings"]["epochs"]:
                return [stored, True]
            self._assets = home.assets(self.task.assets_type)
        else:
            description = self._interrupted() or self._afresh()
        for note in self.dataset.notes():
            print_message(note)
        return [self._begin_training(description), False]

    def _begin_training(self, description: dict[str, Any]) -> dict[str, Any]:
        """Marks the run as unfinished, and records this call in its run.json."""
        folder = self.folder
        apply_umask(self.home.draft.path, folder.umask)
        folder.restrict_existing_files(self.dataset.files)
        for path in folder.set_aside_foreign_checkpoints():
            print_message(f"The checkpoint {path} belongs to another run: set aside")
        (folder.path / "metrics.json").unlink(missing_ok=True)
        if description["format_version"] > 1:  # A run keeps the format of its assets.
            description = description | {
                "training_ids": [*description["training_ids"], uuid.uuid4().hex],
                "checksums": {name: description["checksums"][name] for name in ASSET_FILES},
            }
        folder.write("run.json", description)
        return description

    def _interrupted(self) -> dict[str, Any] | None:
        """An attempt at the very same run goes on, even under `overwrite`: it ends the same."""
        if not self.home.is_run():
            return None
        for attempt in (self.home.draft, self.home):
            with contextlib.suppress(InputError):
                description = self._resumed(attempt, strictly=True)
                is_finished, foreign = attempt.check_provenance()
                if is_finished and attempt is self.home:
                    continue
                if Checkpoints(attempt.checkpoints, foreign=foreign).is_usable():
                    self._assets, self.folder = attempt.assets(self.task.assets_type), attempt
                    print_message(f"Going on with the same, unfinished run in {attempt.path}")
                    return description
        if self.home.draft.path.exists():
            print_message("Starting over: the interrupted --overwrite was of another run")
        return None

    def _afresh(self) -> dict[str, Any]:
        assets = self._assets = self.task.prepare(self.asked, self.dataset)
        self._examples = self.task.split(self.asked, assets)
        description = {
            "format_version": FORMAT_VERSION,
            "model": self.entry.name,
            "settings": dataclasses.asdict(self.task.choose(self.asked, assets)),
            "chosen": self._left_to_choose(),
            "split": self._examples.sizes,
            "fingerprint": self.fingerprint,
            "versions": self._versions(),
            "training_ids": [],
        }
        description = self.home.start_draft(description, assets)
        if self.home.is_run():
            self.folder = self.home.draft
        else:
            self.home.adopt_draft()
        return description

    def _left_to_choose(self) -> list[str]:
        return [name for name, value in dataclasses.asdict(self.asked).items() if value is None]

    def _resumed(self, folder: RunFolder, strictly: bool = False) -> dict[str, Any]:
        """The stored description with the new `epochs`, if nothing else differs."""
        stored, asked = folder.description(), self.asked
        if not self.entry.is_named(stored["model"], exactly=True):
            changes = [f"the model was {stored['model']}"]
        else:
            before = asked.create(stored["settings"])
            changes = [
                f"{name} was {getattr(before, name)}"
                for name, value in dataclasses.asdict(asked).items()
                if (strictly or name != "epochs") and value not in (None, getattr(before, name))
            ]
        if len({one.get("model") for one in (stored["versions"], self._versions())} - {None}) > 1:
            changes.append("the model's class has been edited")
        if stored["fingerprint"] != self.fingerprint:
            changes.append("the data was different")
        if strictly and [stored["chosen"], stored["versions"]] != [
            self._left_to_choose(),
            self._versions(),
        ]:
            changes.append("other versions chose its settings")
        if strictly and stored["format_version"] != FORMAT_VERSION:
            changes.append(f"format_version was {stored['format_version']}")
        if changes:
            raise InputError(
                f"{folder.path} holds another run ({', '.join(changes)}): only epochs may change "
                "on resume. Choose another folder, or replace it with --overwrite"
            )
        return stored | {"settings": stored["settings"] | {"epochs": asked.epochs}}

    def fit(
        self, description: dict[str, Any], start: float, checkpoint_seconds: float
    ) -> dict[str, Any]:
        """Trains and evaluates the run, and returns its final description."""
        task, folder = self.task, self.folder
        config = self.entry.config.create(description["settings"])
        training_id = description.get("training_ids", [None])[-1]
        checkpoints = Checkpoints(folder.checkpoints, training_id=training_id, umask=folder.umask)
        if hosts.several():
            leaves = hosts.by_first(lambda: flatten(self._assets))
            self._assets = unflatten(task.assets_type, leaves)
        if self._examples is None:  # On resume, `config` has what the first call chose.
            self._examples = task.split(config, self._assets)
        stages = task.stages(config, self._assets, self._examples)
        seconds = {"read": time.monotonic() - start}
        progress = run_stages(
            stages,
            checkpoints,
            seed=config.seed,
            epochs=config.epochs,
            checkpoint_seconds=checkpoint_seconds,
            on_history=functools.partial(folder.write, "history.jsonl"),
        )
        del stages  # They may hold a cache of gigabytes.
        scored = evaluate(self.entry, config, self._assets, checkpoints, self._examples)
        seconds |= {name: one.seconds for name, one in progress.items()} | scored.metrics["seconds"]

        def finish() -> dict[str, Any]:
            folder.write_cases(self._protocol(config, scored.cases), scored.cases)
            final = folder.write_metrics(description, scored.metrics | {"seconds": seconds})
            if folder is not self.home:
                self.home.adopt_draft()
            return final

        return hosts.by_first(finish)

    def _protocol(self, config: Settings, cases: Results) -> str:
        """The same for runs whose cases can be paired. A prediction is no part of a case's name."""
        names = {name: labels for name, labels in cases.labels.items() if name != "prediction"}
        rules = {name: getattr(config, name) for name in config.protocol}
        return hashlib.sha256(json.dumps([self.fingerprint, rules, names]).encode()).hexdigest()

    def _versions(self) -> dict[str, str]:
        versions = {name: _get_version(name) for name in _LIBRARIES}
        if not (own := self.entry.own):
            return versions
        try:
            sources = {"model": own, "model's module": sys.modules[own.__module__]}
            texts = {name: inspect.getsource(one).encode() for name, one in sources.items()}
        except (OSError, TypeError):  # As in a notebook, where it may change at any time.
            return versions | {"model's module": str(time.time())}
        return versions | {
            name: hashlib.sha256(one).hexdigest()[:16] for name, one in texts.items()
        }


def _get_version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:  # It is imported from a source checkout.
        return "not installed"
