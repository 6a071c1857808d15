"""`load`, and the `Model` that it and `train` return."""

import dataclasses
import functools
import inspect
import os
import time
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from jaxrec.errors import InputError, unknown
from jaxrec.evaluation.metrics import Results
from jaxrec.folder import RunFolder
from jaxrec.models import Entry, model_of_run
from jaxrec.requests import (
    Answer,
    Predictions,
    Request,
    collector_paused,
    parse_pairs,
    parse_request,
)
from jaxrec.settings import Settings
from jaxrec.tasks.task import DialogueRecommender, RatingRecommender, Recommender
from jaxrec.titles import Named, Titles
from jaxrec.training.checkpoints import Checkpoints
from jaxrec.training.devices import full_float32

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset
    from jaxrec.data.load import DataSource
    from jaxrec.tasks.rating.reasons import Attention


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`metrics` as in metrics.json, and the result of each case that its intervals describe."""

    metrics: dict[str, Any]
    cases: Results


class Model:
    """A trained run, which answers in the ids of the data that it was trained on."""

    def __init__(self, folder: RunFolder, description: dict[str, Any], entry: Entry) -> None:
        self._folder, self._description, self._entry = folder, description, entry
        self.name: str = description["model"]
        self.path = folder.path
        self.settings = entry.config.create(description["settings"])

    def read(self) -> Self:
        """Reads now all that answers need, so that the folder may then be moved or replaced."""
        _ = self._recommender
        return self

    @property
    def _weights(self) -> Checkpoints:
        foreign = self._folder.check_provenance().foreign_checkpoints
        return Checkpoints(self._folder.checkpoints, foreign=foreign)

    @functools.cached_property
    def _assets(self) -> Any:
        return self._folder.assets(self._entry.task().assets_type)

    @functools.cached_property
    def _recommender(self) -> Recommender:
        with full_float32():
            ready = self._entry.task().recommender(self.settings, self._assets, self._weights)
        self._require_same_run()  # Or old ids could have met new weights.
        return ready

    @property
    def request_fields(self) -> Collection[str]:
        """The fields that this model's requests may have."""
        return self._recommender.request_fields

    @property
    def task(self) -> str:
        """sequence, dialogue, interactive or rating."""
        return self._recommender.task

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures stored when training ended."""
        self._require_same_run()
        return self._folder.metrics()

    def _require_same_run(self) -> None:
        if self._folder.description() != self._description:
            raise InputError(
                f"{self.path} has been trained again since it was loaded: load it anew"
            )

    def request(self, fields: Mapping[str, Any]) -> Request:
        """Checks a request's fields, and raises `InputError` if this model cannot answer it."""
        request = parse_request(fields, self._recommender.request_fields)
        self._recommender.check(request)
        return request

    def recommend(self, /, **fields: Any) -> Answer:
        """Answers one request, such as `items=["a", "b"], attributes=["red"], k=10`."""
        return self.recommend_many([fields])[0]

    def recommend_many(self, requests: Iterable[Mapping[str, Any] | Request]) -> list[Answer]:
        """Answers requests in order, much faster than one by one."""
        with collector_paused(), full_float32():
            checked = [one if isinstance(one, Request) else self.request(one) for one in requests]
            return self._recommender.recommend(checked) if checked else []

    def predict(self, pairs: Iterable[Any]) -> Predictions:
        """A rating model's ratings of pairs such as `("u1", "a")`, in order."""
        with full_float32():
            return self._rating_recommender().rate(*parse_pairs(pairs))

    def attention(self, user: str, item: str) -> "Attention":
        """The words that `daml` reads for a pair, and its attention on them, for a heat map."""
        (user,), (item,) = parse_pairs([(user, item)])
        with full_float32():
            return self._rating_recommender().attention(user, item)

    def mentions(self, turns: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """The `spans` that a dialogue model recognises in each turn, and its `weights` on them."""
        if not isinstance(self._recommender, DialogueRecommender):
            raise InputError(f"{self.name} is not a dialogue model: it reads no turns")
        with full_float32():
            return self._recommender.mentions(self.request({"turns": turns}).turns)

    def search(self, text: str, kind: str = "items", k: int = 10) -> list[Named]:
        """The items, attributes or users whose title or id holds every word of `text`."""
        if kind not in self._titles:
            raise unknown("kind for this model", kind, self._titles)
        return self._titles[kind].search(text, k)

    @functools.cached_property
    def _titles(self) -> dict[str, Titles]:
        return {kind: Titles(*named) for kind, named in self._recommender.names().items()}

    def warm_up(self) -> None:
        """Compiles all that up to 16 requests at once can need; for `ctacrs`, one at a time."""
        self.search("")
        with full_float32():
            self._recommender.warm_up()

    def _rating_recommender(self) -> RatingRecommender:
        if not isinstance(self._recommender, RatingRecommender):
            raise InputError(f"{self.name} is not a rating model: it can only recommend")
        return self._recommender

    def evaluate(self, data: "DataSource | None" = None, **settings: Any) -> Evaluation:
        """Scores the run's held-out parts again, or the test part of `data`. Writes nothing.

        Args:
            data: A `Dataset`, or anything that `load_data` takes.
            **settings: Inference settings, and the reading options of `load_data`.
        """
        from jaxrec.data.load import load_data  # Answering a request needs no table reader.

        self._require_same_run()
        reading_options = pop_reading_keywords(settings, self._entry.config)
        config = self.settings.for_inference(settings)
        if data is None and reading_options:
            raise InputError(f"{', '.join(reading_options)} applies only to data: pass data too")
        dataset = None if data is None else load_data(data, **reading_options)
        examples = self._entry.task().split(config, self._assets)
        with full_float32():
            return evaluate(self._entry, config, self._assets, self._weights, examples, dataset)


def pop_reading_keywords(keywords: dict[str, Any], config: type[Settings]) -> dict[str, Any]:
    """Removes and returns the keywords of `load_data`, except those that are fields of `config`."""
    from jaxrec.data.load import load_data

    names = set(inspect.signature(load_data).parameters)
    names -= {field.name for field in dataclasses.fields(config)}
    return {name: keywords.pop(name) for name in list(keywords) if name in names}


def evaluate(
    entry: Entry,
    config: Settings,
    assets: Any,
    weights: Checkpoints,
    examples: Any,
    dataset: "Dataset | None" = None,
) -> Evaluation:
    start, task = time.monotonic(), entry.task()
    test = examples.test if not config.validation_only else None
    if dataset is not None:
        test = task.test_cases(config, assets, dataset)
    recommender = task.recommender(config, assets, weights)
    validation = task.evaluate(recommender, examples.validation)
    cases = examples.validation if test is None else test
    results = validation if test is None else task.evaluate(recommender, test)
    baselines = task.baselines(config, assets, weights)
    metrics = {
        "model": entry.name,
        "validation": validation.means(),
        "test": None if test is None else results.means(),
        "interval": results.intervals(),
        "baselines": {name: task.evaluate(one, cases).means() for name, one in baselines.items()},
        "inference": config.inference_changes(),
        "cases": len(cases),
        "unscored": {reason: count for reason, count in cases.unscored.items() if count},
    }
    return Evaluation(metrics | {"seconds": {"evaluate": time.monotonic() - start}}, results)


def load(
    run: str | os.PathLike[str], model: str | type | None = None, *, allow_unfinished: bool = False
) -> Model:
    """Opens a run folder.

    Args:
        run: The folder that `train` wrote.
        model: The class that it was trained with, or its `module:Name`, if that is your own.
        allow_unfinished: Use the best weights so far of a run that is still training, was
            interrupted or diverged. By default such a run raises `InputError`.
    """
    folder = RunFolder(run)
    description = folder.description()
    entry = model_of_run(description["model"], model)
    if not allow_unfinished:
        folder.require_finished()
    return Model(folder, description, entry).read()
