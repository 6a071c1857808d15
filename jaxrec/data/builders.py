"""Each named dataset as a TFDS builder, for other people's code. Importing this registers them.

import jaxrec.data.builders
import tensorflow_datasets as tfds

ratings = tfds.data_source("jaxrec_movielens_small", split="train")
"""

import importlib.util
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from jaxrec.data.dataset import Dataset
from jaxrec.data.downloads import fetch
from jaxrec.data.load import load_data
from jaxrec.data.sources import SOURCES
from jaxrec.errors import InputError

try:
    import tensorflow_datasets as tfds
except ModuleNotFoundError as error:
    if error.name != "tensorflow_datasets":
        raise
    raise ModuleNotFoundError(
        "jaxrec.data.builders needs tensorflow-datasets, which is installed with jaxrec only on "
        "Python 3.14: its dependencies array_record and dm-tree have no build for 3.15. "
        "Use Python 3.14, or jaxrec.load_data(NAME), which needs no TFDS.",
        name=error.name,
    ) from error

Records = Iterator[tuple[int, dict[str, Any]]]
_DIALOGUES = ("redial", "opendialkg")


class _Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Events, or dialogues. The split "train" has all but an official "test" part."""

    VERSION = tfds.core.Version("1.0.0")
    dataset: ClassVar[str]

    def __init__(self, *, file_format: Any = None, **others: Any) -> None:
        # TFDS's default, TFRecord, needs TensorFlow.
        file_format = tfds.core.FileFormat.from_value(file_format or "array_record")
        if file_format.value == "array_record" and not importlib.util.find_spec("array_record"):
            raise InputError(
                "file_format='array_record' needs the array_record package, which TFDS installs "
                "only on Linux: pass builder_kwargs={'file_format': 'parquet'} to tfds.data_source"
            )
        super().__init__(file_format=file_format, **others)

    def _info(self) -> Any:
        source, text, listed = SOURCES[self.dataset], tfds.features.Text(), tfds.features.Sequence
        features = {"user": text, "item": text, "moment": np.int32, "rating": np.float32}
        features["review"] = text
        if self.dataset in _DIALOGUES:
            features = {"id": text, "role": listed(text), "text": listed(text)}
            features["mentions"] = listed({"turn": np.int32, "item": text})
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"The dataset that jaxrec calls {self.dataset}.",
            features=tfds.features.FeaturesDict(features),
            citation=source.citation,
            license=source.licence,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Records]:
        data = load_data(fetch(self.dataset))
        parts = ("train", "test") if any(one.test for one in data.dialogues) else ("train",)
        return {part: self._generate_examples(data, part) for part in parts}

    def _generate_examples(self, data: Dataset, part: str) -> Records:
        return _dialogues(data, part == "test") if data.dialogues else _events(data)


def _events(data: Dataset) -> Records:
    events = data.interactions
    for row in range(len(events.item)):
        record = {
            "user": data.users.names[events.user[row]],
            "item": data.items.names[events.item[row]],
            "moment": events.moment[row],
            "rating": np.nan if events.rating is None else events.rating[row],
            "review": (events.review and events.review[row]) or "",
        }
        yield row, record


def _dialogues(data: Dataset, test: bool) -> Records:
    for number, (name, turns, _) in enumerate(one for one in data.dialogues if one.test == test):
        mentions = [
            {"turn": n, "item": item} for n, turn in enumerate(turns) for item in turn.items
        ]
        said = {"role": [turn.role for turn in turns], "text": [turn.text for turn in turns]}
        yield number, {"id": name, "mentions": mentions, **said}


BUILDERS = {
    name: type(
        f"Jaxrec{name.title().replace('-', '')}",
        (_Builder,),
        {"dataset": name, "name": f"jaxrec_{name.replace('-', '_')}", "__module__": __name__},
    )
    for name in SOURCES
}
