import dataclasses
import importlib.metadata
import json
import shutil

import jax
import numpy as np
import pytest

import jaxrec
from jaxrec import Dataset, InputError
from jaxrec.folder import RunFolder, flatten, unflatten
from jaxrec.training.checkpoints import Checkpoints


def weights(model):
    stages = dict(Checkpoints(model.path / "checkpoints"))
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(stages)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_events(data, item):
    """`data` with other items for its events."""
    names = np.array(data.attributes.names)
    attributes = ["|".join(names[data.item_attributes.row(i)]) for i in range(len(data.items))]
    return Dataset.from_tables(
        {
            "user": np.array(data.users.names)[data.interactions.user],
            "item": np.array(data.items.names)[item],
            "rating": data.interactions.rating,
        },
        {"item": data.items.names, "attributes": attributes},
    )


def test_a_run_records_its_settings_metrics_and_history(trained):
    run = json.loads((trained.path / "run.json").read_text())
    assert (run["model"], run["split"]["test"]) == ("precrs", 800)
    assert all(run["settings"][name] for name in ("batch_size", "patience", "precision"))
    metrics = trained.metrics
    assert set(metrics["baselines"]) == {"popular", "sasrec"}
    assert set(metrics["seconds"]) == {"read", "sasrec", "pretrain", "finetune", "evaluate"}
    assert len(metrics["test"]) == 9
    for name, value in metrics["test"].items():
        assert 0 <= metrics["interval"][name][0] <= value <= metrics["interval"][name][1] <= 1
    history = map(json.loads, (trained.path / "history.jsonl").read_text().splitlines())
    assert [line["epoch"] for line in history if line["stage"] == "pretrain"] == [1, 2]


def test_a_field_that_is_not_stored_takes_its_default():
    @dataclasses.dataclass
    class Inner:
        size: int
        offset: int = 7

    @dataclasses.dataclass
    class Outer:
        inner: Inner
        optional: Inner | None = None
        arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    assert unflatten(Outer, {"inner.size": 1}) == Outer(Inner(1, 7), None, {})
    for value in (Outer(Inner(1, 2), Inner(3, 4), {"a.b": np.ones(1)}), Outer(Inner(1, 2))):
        assert unflatten(Outer, flatten(value)) == value
    with pytest.raises(KeyError, match=r"inner\.size"):
        unflatten(Outer, {"inner.offset": 1})


def test_train_works_from_a_checkout_that_is_not_installed(sample, tmp_path, monkeypatch):
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version(name.replace("jaxrec", "absent"))
    )
    jaxrec.train("popular", sample, tmp_path)
    versions = RunFolder(tmp_path).description()["versions"]
    assert (versions["jaxrec"], versions["jax"]) == ("not installed", jax.__version__)


def test_train_and_evaluate_take_the_reading_options(tmp_path):
    for name, user in (("first.csv", "u"), ("later.csv", "v")):
        (tmp_path / name).write_text("who,what\n" + "".join(f"{user},{i}\n" for i in "abc"))
    columns = {"user": "who", "item": "what"}
    model = jaxrec.train("popular", tmp_path / "first.csv", tmp_path / "run", columns=columns)
    assert model.recommend(user="u").unknown == {}
    assert model.evaluate(tmp_path / "later.csv", columns=columns).metrics["cases"] == 1
    with pytest.raises(InputError, match="columns applies only to data"):
        model.evaluate(columns=columns)


def test_precrs_beats_its_baselines(trained):
    test, baselines = trained.metrics["test"], trained.metrics["baselines"]
    assert baselines["sasrec"]["ndcg@10"] > 5 * baselines["popular"]["ndcg@10"]
    assert test["ndcg@10"] > 5 * baselines["popular"]["ndcg@10"]
    assert test["ndcg@10/3"] > baselines["sasrec"]["ndcg@10/3"]


def test_a_moved_run_gives_the_same_answers(trained, tmp_path):
    moved = jaxrec.load(shutil.copytree(trained.path, tmp_path / "moved"))
    answer = moved.recommend(user="u001")
    assert len(answer.items) == 10 and answer == trained.recommend(user="u001")


def test_other_test_items_change_no_weight_and_no_answer(trained, sample, small_precrs, tmp_path):
    item = sample.interactions.item.copy()
    positive = np.flatnonzero(~sample.interactions.negative)
    last = positive[np.flatnonzero(np.diff(sample.interactions.user[positive], append=-1))]
    item[last] = np.random.default_rng(0).integers(360, size=len(last))
    swapped = jaxrec.train("precrs", with_events(sample, item), tmp_path, epochs=8, **small_precrs)
    np.testing.assert_array_equal(weights(swapped), weights(trained))
    assert swapped.metrics["validation"] == trained.metrics["validation"]
    assert swapped.metrics["test"]["ndcg@10"] < 0.2 * trained.metrics["test"]["ndcg@10"]


def test_one_seed_gives_one_result_and_two_differ(sample, small, tmp_path):
    def train(name, **settings):
        return jaxrec.train("sasrec", sample, tmp_path / name, **small, **settings)

    straight, shorter = train("straight", epochs=2), train("extended", epochs=1).metrics
    extended = train("extended", epochs=2)
    np.testing.assert_array_equal(weights(extended), weights(straight))
    assert shorter["test"] != extended.metrics["test"] == straight.metrics["test"]
    assert not np.allclose(weights(train("other", epochs=2, seed=1)), weights(straight), atol=0.01)


def test_any_other_change_is_refused_and_touches_nothing(trained, sample, small_precrs):
    before = contents(trained.path)
    for model, data, settings, message in [
        ("precrs", sample, small_precrs | {"seed": 1}, "seed was 0"),
        ("precrs", sample, small_precrs | {"batch_size": 3}, "batch_size was"),
        ("precrs", with_events(sample, sample.interactions.item[::-1]), small_precrs, "the data"),
        ("popular", sample, {}, "the model was precrs"),
    ]:
        with pytest.raises(InputError, match=message):
            jaxrec.train(model, data, trained.path, **settings)
    for epochs in (8, 2):
        jaxrec.train("precrs", sample, trained.path, epochs=epochs, **small_precrs)
    trained.evaluate(sample, sampled_negatives=5)
    assert contents(trained.path) == before


def test_overwrite_replaces_a_run_only_on_success(trained, sample, small, tmp_path):
    out = shutil.copytree(trained.path, tmp_path / "run")
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(InputError, match="is nan at step"):
        jaxrec.train("sasrec", sample, out, overwrite=True, **small | {"learning_rate": 1e30})
    assert before.items() <= contents(out).items()
    assert jaxrec.train("popular", sample, out, overwrite=True).metrics["model"] == "popular"
    assert (out / "notes.txt").read_text() == "mine"
    assert not any((out / "checkpoints").iterdir())


def test_a_swap_that_was_cut_short_is_completed(trained, sample, tmp_path):
    out = shutil.copytree(trained.path, tmp_path / "run")
    jaxrec.train("popular", sample, tmp_path / "new").path.rename(out / ".jaxrec-ready")
    shutil.rmtree(out / "assets")
    (out / ".jaxrec-ready/assets").rename(out / "assets")
    assert jaxrec.load(out).metrics["model"] == "popular"


@pytest.mark.parametrize("name", ["metrics.json", "run.json"])
def test_a_folder_that_is_not_a_run_keeps_its_files(sample, tmp_path, name):
    (tmp_path / name).write_text('{"tool": "other"}')
    with pytest.raises(InputError, match=f"not a run, but holds {name}"):
        jaxrec.train("popular", sample, tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b'{"tool": "other"}'}


def test_a_loaded_model_does_not_report_a_later_runs_figures(sample, tmp_path):
    first = jaxrec.train("popular", sample, tmp_path)
    jaxrec.train("popular", sample, tmp_path, overwrite=True, split_seed=1)
    with pytest.raises(InputError, match="load it anew"):
        first.evaluate()


def test_an_unknown_format_version_is_refused(tmp_path):
    RunFolder(tmp_path).write("run.json", {"format_version": 99, "model": "popular"})
    with pytest.raises(InputError, match="format version 99"):
        jaxrec.load(tmp_path)


@pytest.mark.parametrize("setting", ["validation_only", "train_on_all"])
def test_the_test_part_can_be_left_unscored(sample, tmp_path, setting):
    metrics = jaxrec.train("popular", sample, tmp_path, **{setting: True}).metrics
    assert metrics["test"] is None
    assert metrics["baselines"]["popular"] == metrics["validation"]


def test_precrs_trains_on_a_bare_log_of_one_user(small_precrs, tmp_path):
    data = Dataset.from_tables({"user": ["u"] * 3, "item": list("abc")})
    model = jaxrec.train("precrs", data, tmp_path, epochs=1, **small_precrs)
    assert model.metrics["test"] == {"hit@10": 1, "ndcg@10": 1, "mrr": 1}
    assert model.recommend(user="u", attributes=["red"]).to_dict() == {
        "items": [],
        "unknown": {"attributes": ["red"]},
    }


@pytest.mark.parametrize(
    ("name", "published"), [("lastfm", (0.018, 0.054, 0.389)), ("beauty", (0.005, 0.109, 0.364))]
)
def test_popular_reaches_its_known_figures_on_real_data(real_data, tmp_path, name, published):
    metrics = jaxrec.train("popular", real_data / name, tmp_path).metrics
    for metric, known in zip(("ndcg@10", "ndcg@10/1", "ndcg@10/3"), published, strict=True):
        low, high = metrics["interval"][metric]
        assert metrics["test"][metric] == pytest.approx(known, abs=high - low)


def test_sasrec_learns_real_data(real_data, tmp_path):
    metrics = jaxrec.train(
        "sasrec", real_data / "lastfm", tmp_path, epochs=6, validation_only=True
    ).metrics
    assert metrics["validation"]["ndcg@10"] > 3 * metrics["baselines"]["popular"]["ndcg@10"]
