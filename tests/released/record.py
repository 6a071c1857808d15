"""Records a release's runs and responses, for `test_stored_runs.py`.

Run it with that release on the path, and never again for a format that is already recorded:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/record.py tests/released/format1
"""

import csv
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import jaxrec
from jaxrec.training.trainer import Trainer

COMMON = dict(epochs=2, precision="float32", batch_size=16, patience=9)
SASREC = COMMON | dict(width=8, feed_forward=8, layers=1, max_items=8, learning_rate=0.02)
PRECRS = SASREC | dict(generator_layers=1, pretrain_epochs=1)
DEEPCONN = COMMON | dict(words=16, filters=4, latent=4, learning_rate=0.02, averaging=0.5)
SETTINGS = {
    "popular": {},
    "sasrec": SASREC,
    "precrs": PRECRS,
    "ctacrs": COMMON
    | dict(bart="tiny", context_tokens=16, reply_tokens=8, max_mentions=4, width=8)
    | dict(generator_epochs=12, generator_batch_size=16, tuned_encoder_layers=0, beams=2),
    "kgqr": dict(epochs=2, patience=9, steps=4, width=4, head_width=4, rank=4, replay=256)
    | dict(transe_epochs=1, warm_epochs=1, neighbours=4, batch_size=8, episodes=16),
    "mf": dict(epochs=2, patience=9, batch_size=16, latent=4, learning_rate=0.02, averaging=0.5),
    "deepconn": DEEPCONN,
    "daml": DEEPCONN,
}
SEQUENCE_REQUESTS = [
    {"user": "u03", "k": 4},
    {"items": ["i01", "i07", "zz"], "attributes": ["red"], "exclude": ["i02"], "explain": True},
    {"candidates": ["i04", "i05", "i11"]},
]
RATING_REQUESTS = [{"user": "u03", "k": 4, "explain": True}, {"user": "zz", "k": 3}]
REQUESTS = {
    **dict.fromkeys(("popular", "sasrec", "precrs"), SEQUENCE_REQUESTS),
    **dict.fromkeys(("mf", "deepconn", "daml"), RATING_REQUESTS),
    "ctacrs": [
        {"turns": [{"role": "user", "text": "I liked Red Harbour"}], "k": 4, "explain": True},
        {"turns": [{"role": "user", "text": "something blue"}], "k": 3, "reply": False},
    ],
    "kgqr": [
        {"user": "u03", "k": 4},
        {"items": ["i01", "i07"], "disliked": ["i02"], "k": 4, "explain": True},
    ],
}
PAIRS = [["u03", "i01"], ["u10", "i20"], ["zz", "i01"]]


def write_data(directory):
    """40 users who walk through 24 items, rate them and talk about them."""
    rng = np.random.default_rng(0)
    colours = ("red", "blue", "green")
    nouns = ("Harbour", "Orchard", "Lantern", "Meadow", "Compass", "Thimble", "Kettle", "Violin")
    items = [
        (f"i{n:02}", f"{colours[n % 3].title()} {nouns[n // 3]}", colours[n % 3]) for n in range(24)
    ]
    reviews = ("broke at once", "poor and flimsy", "fine enough", "works well", "truly great")
    events, dialogues = [], []
    for user in range(40):
        walk = (rng.integers(24) + np.cumsum(rng.integers(1, 3, rng.integers(5, 10)))) % 24
        for time, item in enumerate(walk):
            stars = int(np.clip(2 + item % 4 + rng.integers(-1, 2), 1, 5))
            events.append((f"u{user:02}", items[item][0], time, stars, reviews[stars - 1]))
    for number, pair in enumerate(rng.permutation(24 * 3)[:60]):
        liked, offered = items[pair // 3], items[(pair // 3 + 3 * (1 + pair % 3)) % 24]
        turns = [
            {"role": "user", "text": f"I liked {liked[1]}", "items": [liked[0]]},
            {"role": "assistant", "text": f"Try {offered[1]}.", "items": [offered[0]]},
        ]
        dialogues.append(json.dumps({"id": f"d{number}", "turns": turns}) + "\n")
    directory.mkdir(parents=True)
    (directory / "dialogues.jsonl").write_text("".join(dialogues))
    for name, rows in {
        "interactions": [("user", "item", "timestamp", "rating", "review"), *events],
        "items": [("item", "title", "attributes"), *items],
    }.items():
        with (directory / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


def train_until_interrupted(data, run):
    """Sends Ctrl-C in the middle of the second epoch of Pre-CRS's last stage."""
    take_step = Trainer.step

    def interrupt_and_step(trainer, batch):
        if (trainer.stage.name, trainer.progress.epochs) == ("finetune", 1):
            signal.raise_signal(signal.SIGINT)
        take_step(trainer, batch)

    with mock.patch.object(Trainer, "step", interrupt_and_step):
        try:
            jaxrec.train("precrs", data, run, **PRECRS | {"batch_size": 4})
        except KeyboardInterrupt:
            return
    raise AssertionError("the run finished before it was interrupted")


def record_responses(model):
    responses = {"answers": [model.recommend(**one).to_dict() for one in REQUESTS[model.name]]}
    if model.task == "rating":
        responses["predictions"] = model.predict(PAIRS)
    history = (model.path / "history.jsonl").read_text().splitlines()
    return responses | {"metrics": model.metrics, "history": list(map(json.loads, history))}


def main(output_directory):
    write_data(data := output_directory / "data")
    expected = {}
    for name, model in {**{name: name for name in SETTINGS}, "interrupted": "precrs"}.items():
        settings = SETTINGS[model]
        entry = expected[name] = {"model": model, "requests": REQUESTS[model], "pairs": PAIRS}
        if name == "interrupted":
            train_until_interrupted(data, name)
            settings = settings | {"batch_size": 4}
        else:
            entry["stored"] = record_responses(jaxrec.train(model, data, name, **settings))
            settings = settings | {"epochs": 3}
        shutil.make_archive(str(output_directory / name), "xztar", name, owner="root", group="root")
        entry["settings"] = settings
        entry["resumed"] = record_responses(jaxrec.train(model, data, name, **settings))
    for name, entry in expected.items():
        (output_directory / f"{name}.json").write_text(json.dumps(entry) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(target)
