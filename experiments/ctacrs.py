"""CTA-CRS's tables: ablations, four curves, how much of BART to tune, and the linker.

python experiments/ctacrs.py --data=DATA,DATA --out=runs/ctacrs [--tables=...] [-- settings]

Settings after `--` apply to every run. The default is trained once. Other recommenders share its
encoder, which reads each turn once, and other decoders share its weights. A finished row is kept.
"""

import dataclasses
import functools
import json
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from absl import flags
from tables import margins, run, show, some_of, trained_in

import jaxrec
from jaxrec.cli.flags import parse, setting_flags
from jaxrec.evaluation import metrics
from jaxrec.evaluation.metrics import Results
from jaxrec.folder import RunFolder
from jaxrec.storage.paths import parse_local_path
from jaxrec.storage.permissions import compute_umask
from jaxrec.tasks.dialogue import examples
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.evaluation import linking_figures, ranking_results, reply_figures
from jaxrec.tasks.dialogue.recommender import Recommender
from jaxrec.tasks.dialogue.stages.ranking import recommender_stage
from jaxrec.tasks.dialogue.stages.replying import generator_stage
from jaxrec.tasks.dialogue.stages.shared import Training
from jaxrec.tasks.dialogue.task import DialogueTask
from jaxrec.training.checkpoints import Checkpoints
from jaxrec.training.loop import run_stages

TASK = DialogueTask()
Figures = dict[str, float]
Table = dict[str, Figures]

_PAPER = parse(
    [f"--flagfile={Path(__file__).with_name('ctacrs_paper.flags')}"], setting_flags(CTACRSConfig)
)
# The fields from `inputs` to `patience` are the recommender's. Its graph stays the default's.
_NAMES = [field.name for field in dataclasses.fields(CTACRSConfig)]
_OF_THE_RECOMMENDER = {*_NAMES[_NAMES.index("inputs") : _NAMES.index("patience")], "mixture"} - {
    "least_edges"
}
RECOMMENDERS: dict[str, dict[str, Any]] = {
    "self-attention": {"attention": "self"},
    "entities only": {"inputs": "entities"},
    "context only": {"inputs": "context"},
    "no words": {"words": False},
    "no paths": {"paths": False},
    "no repeat gate": {"repeat_gate": False},
    "no extra targets": {"user_targets": 0, "lookahead": 0, "hindsight": 0},
    "the paper's recommender": {name: _PAPER[name] for name in _PAPER.keys() & _OF_THE_RECOMMENDER},
}
DECODERS: dict[str, dict[str, Any]] = {
    "beam search (default)": {},
    "no vocabulary bias": {"vocabulary_bias": 0},
    "greedy": {"beams": 1},
    "diverse beam search": {"groups": 2},
    **{f"length penalty {value}": {"length_penalty": value} for value in (0, 2, 3)},
}
GENERATORS: dict[str, dict[str, Any]] = {
    "the decoder (default)": {},
    "its top 2 blocks": {"tuned_decoder_layers": 2},
    "the decoder and the encoder's top 2 blocks": {"tuned_encoder_layers": 2},
    "all, without pre-training": {"pretrained": False},
}
RECALL = [f"{kind}recall@{k}" for kind in ("", "new_") for k in (1, 10, 50)]
REPLIES = ["bleu", *(f"dist-{n}{kind}" for kind in ("", "_per_reply") for n in (2, 3, 4))]
REPLIES += ["names_an_item", "names_the_top_item"]
# Each table's columns. Shares are shown as percentages.
COLUMNS = {
    "ablations": RECALL,
    "mentions": RECALL[1::3],
    "recency": ["new_recall@10"],
    "mixture": ["new_recall@10"],
    "decoders": REPLIES,
    "generators": ["perplexity", "seconds"],
    "linker": ["precision", "recall"],
}


class Study:
    """Each public method gives one table for a dataset."""

    def __init__(self, data: str, settings: dict[str, Any]) -> None:
        self._data, self._settings = jaxrec.load_data(data), settings
        self._out = parse_local_path(_OUT.value) / Path(data).name
        self._model = trained_in(self._out / "default", "ctacrs", self._data, settings)
        self._config = cast(CTACRSConfig, self._model.settings)
        folder = RunFolder(self._model.path)
        self._assets = folder.assets(examples.Assets)
        foreign = folder.check_provenance().foreign_checkpoints
        self._weights = Checkpoints(folder.checkpoints, foreign=foreign)
        self._examples = examples.split(self._config, self._assets)
        test = None if self._config.validation_only else self._examples.test
        self._cases = test or self._examples.validation
        tuned = self._weights["generator"] if self._config.generator else None
        self._encoder = Training(self._config, self._assets, self._examples).encoder(tuned)

    def _kept(self, name: str, measure: Callable[[Path], Figures]) -> Figures:
        folder = self._out / re.sub(r"\W+", "_", name)
        file, made_from = folder / "figures.json", [vars(self._config), _DIALOGUES.value]
        if file.exists() and json.loads(file.read_text())["from"] != made_from:
            shutil.rmtree(folder)
        if not file.exists():
            folder.mkdir(0o777 & ~compute_umask(self._data.files, folder), exist_ok=True)
            file.write_text(json.dumps({"from": made_from, "figures": measure(folder)}))
        return json.loads(file.read_text())["figures"]

    def _results(self, weights: Checkpoints, **changes: Any) -> Results:
        config = dataclasses.replace(self._config, **changes)
        recommender = Recommender(config, self._assets, weights["recommender"], self._encoder)
        return ranking_results(recommender, self._cases)

    def _retrained(self, name: str, **changes: Any) -> Figures:
        def measure(folder: Path) -> Figures:
            config = dataclasses.replace(self._config, **changes)
            training = Training(config, self._assets, self._examples, self._encoder)
            training.encoder_is_frozen = True  # From here on, whatever the generator did to it.
            stage = recommender_stage(training)
            run_stages([stage], Checkpoints(folder), seed=config.seed, epochs=config.epochs)
            return self._results(Checkpoints(folder), **changes).means()

        return self._kept(name, measure)

    def _default(self, names: Callable[[str], bool]) -> Figures:
        figures = metrics.figures(self._model.metrics)
        return {name: value for name, value in figures.items() if names(name)}

    def _replies(self, name: str, **changes: Any) -> Figures:
        def measure(_: Path) -> Figures:
            recommender = TASK.recommender(
                self._config.for_inference(changes), self._assets, self._weights
            )
            return {name: one[0] for name, one in reply_figures(recommender, self._cases).items()}

        if all(getattr(self._config, name) == value for name, value in changes.items()):
            return self._default(lambda name: name not in RECALL)
        return self._kept(name, measure)

    def ablations(self) -> Table:
        table = self._model.metrics["baselines"] | {"default": self._default(RECALL.__contains__)}
        table["its 95% margin"] = margins(self._model.metrics)
        return table | {
            name: self._retrained(name, **RECOMMENDERS[name]) for name in _VARIANTS.value
        }

    def mentions(self) -> Table:
        transcripts = self._cases.transcripts
        counts = transcripts.before(transcripts.mentions, self._cases.targets()[0]).lengths
        values, table = self._results(self._weights).values, {}
        for low, high in ((0, 0), (1, 1), (2, 3), (4, 6), (7, np.inf)):
            if (own := (low <= counts) & (counts <= high)).any():
                means = {name: float(np.nanmean(one[own])) for name, one in values.items()}
                table[{low: f"{low}", np.inf: f"{low} or more"}.get(high, f"{low} to {high}")] = (
                    means
                )
        return table

    def recency(self) -> Table:
        table = {value: self._retrained(f"recency {value}", recency=value) for value in (1.0, 2.0)}
        table[self._config.recency] = self._default(RECALL.__contains__)
        return {f"λ = {value}": table[value] for value in sorted(table)}

    def mixture(self) -> Table:
        return {
            f"μ = {mu}": self._results(self._weights, mixture=mu).means()
            for mu in (0, 0.25, 0.5, 0.75, 1)
        }

    def decoders(self) -> Table:
        return {name: self._replies(name, **changes) for name, changes in DECODERS.items()}

    def generators(self) -> Table:
        """One epoch on the first dialogues, scored on their validation part."""
        data = dataclasses.replace(self._data, dialogues=self._data.dialogues[: _DIALOGUES.value])

        def measure(changes: dict[str, Any], folder: Path) -> Figures:
            config = CTACRSConfig.create(
                self._settings | changes | {"train_on_all": True, "epochs": 1}
            )
            assets = examples.prepare(config, data)
            config = TASK.choose(config, assets)
            stage = generator_stage(Training(config, assets, examples.split(config, assets)))
            progress = run_stages([stage], Checkpoints(folder), seed=config.seed, epochs=1)[
                "generator"
            ]
            return progress.history[-1]["validation"] | {"seconds": progress.seconds}

        return {
            name: self._kept(name, functools.partial(measure, one))
            for name, one in GENERATORS.items()
        }

    def linker(self) -> Table:
        held_out = (
            self._assets.part
            == self._assets.part[self._cases.transcripts.dialogue[self._cases.turns[0]]]
        )
        messages = [
            turn
            for one, own in zip(self._data.dialogues, held_out, strict=True)
            if own
            for turn in one.turns
        ]
        spellings: dict[str, Callable[[str], str]] = {"as written": str, "in lower case": str.lower}
        return {
            name: linking_figures(self._assets.reader, messages, spell)
            for name, spell in spellings.items()
        }


_DATA = flags.DEFINE_list("data", ["sample"], "Datasets: names or paths.")
_TABLES = some_of("tables", COLUMNS, "The tables to make.")
_OUT = flags.DEFINE_string("out", "runs/ctacrs", "Where the runs go.")
_DIALOGUES = flags.DEFINE_integer("generator_dialogues", 600, "For the table of generators.")
_VARIANTS = some_of("variants", RECOMMENDERS, "The rows of the ablations, after the default's.")


def _cell(figures: Figures, name: str) -> str:
    if name not in figures:
        return ""
    if name in ("perplexity", "seconds") or name.endswith("per_reply"):
        return f"{figures[name]:,.{2 if name.endswith('per_reply') else 1}f}"
    return f"{100 * figures[name]:.{0 if name.startswith('names') else 1}f}"


def main(arguments: Sequence[str]) -> None:
    settings = parse(arguments, setting_flags(CTACRSConfig))
    if settings.get("joint"):
        raise jaxrec.InputError("these tables reuse the stages of a run that is not joint")
    silent = () if settings.get("generator", True) else ("decoders", "generators")
    for data in _DATA.value:
        study = Study(data, settings)
        for name in (name for name in _TABLES.value if name not in silent):
            table, columns, title = getattr(study, name)(), COLUMNS[name], Path(data).name
            rows = [[row, *(_cell(own, one) for one in columns)] for row, own in table.items()]
            show(f"{title}, {name}", [f"{title}: {name}", *columns], rows)


if __name__ == "__main__":
    run(main, _OUT)
