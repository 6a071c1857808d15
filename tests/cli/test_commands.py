import json
import subprocess
import sys

import pytest

from jaxrec.cli.main import run


@pytest.fixture
def jaxrec(capsys):
    def call(*arguments, status=0):
        assert run([str(argument) for argument in arguments]) == status
        return capsys.readouterr()

    return call


@pytest.fixture
def shop(tmp_path):
    rows = ['u,"a,b"', "u,007", "u,7", "u,\x1b[2Jc", "v,7", "v,007", 'v,"a,b"']
    (tmp_path / "log.csv").write_text("\n".join(["user,item", *rows]))
    return tmp_path / "log.csv"


def test_inspect(jaxrec):
    counts = json.loads(jaxrec("inspect", "--data=sample", "--json").out)
    assert counts.items() >= {"users": 800, "items": 360, "dialogues": 1200, "triples": 720}.items()
    assert f"{counts['interactions']:,}" in jaxrec("inspect", "--data", "sample").out


def test_a_file_goes_in_and_the_same_ids_come_out(jaxrec, shop, tmp_path):
    (tmp_path / "flags").write_text("# A comment\n--model=popular\n--seed=4\n--repeats\n")
    out = tmp_path / "run"
    printed = jaxrec(
        "train", f"--flagfile={tmp_path}/flags", f"--data={shop}", f"--out={out}", "--seed=5"
    )
    assert "95% interval" in printed.out
    settings = json.loads((out / "run.json").read_text())["settings"]
    assert (settings["seed"], settings["repeats"]) == (5, True)
    shop.unlink()
    answer = json.loads(
        jaxrec("recommend", f"--run={out}", '--items="a,b",7,zz', "--norepeats", "--json").out
    )
    assert [item["id"] for item in answer["items"]] == ["007", "\x1b[2Jc"]
    assert answer["unknown"] == {"items": ["zz"]}
    printed = jaxrec("recommend", f"--run={out}", "--user=nobody")
    assert "unknown user: 'nobody'" in printed.err
    assert "\\x1b[2Jc" in printed.out


def test_evaluate_prints_stored_metrics_or_scores_again(jaxrec, trained, tmp_path):
    flag = f"--run={trained.path}"
    assert json.loads(jaxrec("evaluate", flag, "--json").out) == trained.metrics
    again = jaxrec("evaluate", flag, "--data=sample", f"--cases={tmp_path}/cases.jsonl", "--json")
    assert json.loads(again.out)["test"] == trained.metrics["test"]
    cases = [json.loads(line) for line in (tmp_path / "cases.jsonl").read_text().splitlines()]
    assert sum(case["mrr"] for case in cases) / 800 == pytest.approx(trained.metrics["test"]["mrr"])
    assert "with sampled_negatives=9:" in jaxrec("evaluate", flag, "--sampled_negatives=9").out
    for other in (trained.path / "history.jsonl", tmp_path / "cases.jsonl"):
        refusal = jaxrec("evaluate", flag, f"--data={tmp_path}", f"--cases={other}", status=2)
        assert "would overwrite" in refusal.err
    assert "--width" in jaxrec("evaluate", flag, "--width=8", status=2).err


def test_a_bad_request_line_gets_its_own_error_and_the_rest_go_on(jaxrec, trained, tmp_path):
    path = tmp_path / "requests.jsonl"
    path.write_bytes(
        b'\xef\xbb\xbf{"k": 1}\r\n{oops\n\n[1]\n{"text": "hi"}\n\xff\n{"user": "u001"}'
    )
    printed = jaxrec("recommend", f"--run={trained.path}", f"--requests={path}", "--k=2", status=2)
    first, *bad, last = map(json.loads, printed.out.splitlines())
    assert (len(first["items"]), len(last["items"])) == (1, 2)
    assert [line["error"][:6] for line in bad] == ["line 2", "line 4", "line 5", "line 6"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model=precrs --data=absent.csv", "no file or folder 'absent.csv'"),
        ("--model=precrs --data=no_item.csv", "no 'item' column"),
        ("--model=precrs --data=tiny.csv", "too small to split"),
        ("--model=precrs --data=header.csv", "too small to split"),
        ("--model=precrs --data=.", "--tables=interactions:"),
        ("--model=bert --data=sample", "unknown model 'bert'"),
        ("--model=precrs --data=sample --dropuot=0", "'--dropuot': did you mean '--dropout'"),
        ("--model=popular --data=sample --dropout=0", "unknown flag '--dropout'"),
        ("--model=precrs --data=sample --dropout=1", "dropout must be at least 0 and below 1"),
        ("--model=precrs --data=sample --dropout=nan", "dropout must be"),
        ("--model=precrs --data=sample --epochs=many", "--epochs=many"),
        ("--model=precrs --data=sample --loss=hinge", "choose from pairwise, softmax"),
        ("--model=precrs --data=sample --heads=5", "multiple of heads"),
        ("--model=precrs --data=sample --flagfile=absent", "absent"),
        ("--model=precrs --data=sample stray", "unexpected argument 'stray'"),
        ("--model=precrs", "--data=DATA is required"),
    ],
)
def test_a_mistake_exits_2_names_its_cause_and_leaves_no_run(
    jaxrec, tmp_path, monkeypatch, flags, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "no_item.csv").write_text("user,thing\nu,a\n")
    (tmp_path / "tiny.csv").write_text("user,item\nu,a\nu,b\n")
    (tmp_path / "header.csv").write_text("user,item\n")
    printed = jaxrec("train", "--out=runs/one", *flags.split(), status=2)
    assert cause in printed.err
    assert not printed.out
    assert not (tmp_path / "runs").exists()


def test_other_mistakes(jaxrec, tmp_path):
    assert "did you mean 'train'" in jaxrec("trian", status=2).err
    assert "is not a run" in jaxrec("recommend", f"--run={tmp_path}", status=2).err


def test_help_lists_a_models_settings_without_importing_jax():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "jaxrec",
        "train",
        "--model=precrs",
        "--help",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--sad_weight=0.1" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "absl.flags" in imported
    assert not imported & {"jax", "numpy"}
