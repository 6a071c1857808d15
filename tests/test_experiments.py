import subprocess
import sys
from pathlib import Path

from tools import small as smallest

ROOT = Path(__file__).parent.parent


def tables_of(script, out, *flags, **settings):
    """Each row that the script prints, by its first cell. They must be on its page too."""
    (page := out / "page.md").touch()
    command = [sys.executable, ROOT / f"experiments/{script}.py", f"--out={out}", f"--page={page}"]
    command += [*flags, "--", *(f"--{name}={value}" for name, value in settings.items())]
    printed = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    lines = [line for line in printed.splitlines() if line]
    assert lines
    for written in (page, out / "report.md"):
        assert set(lines) <= set(written.read_text("utf-8").splitlines())
    return {row[0]: row[1:] for row in (line[2:-2].split(" | ") for line in lines)}


def test_the_precrs_script_prints_one_table_of_its_variants(tmp_path):
    variants = "--variants=default,items only,attributes only,paper"
    settings = smallest.settings("precrs") | dict(attribute_layers=1, epochs=1)
    rows = tables_of("precrs", tmp_path, "--seeds=0", variants, **settings)
    ours = ["default", "its 95% margin", "items only", "attributes only", "paper"]
    assert list(rows)[2:] == ["popular", "sasrec", *ours]
    assert float(rows["items only"][1]) == float(rows["items only"][4]) > 0
    assert "Paired tests" in (tmp_path / "report.md").read_text("utf-8")
    assert (tmp_path / "report-1.svg").exists()
    assert float(rows["attributes only"][1]) < 0.02 < 0.5 < float(rows["attributes only"][4])


def test_the_kgqr_script_sets_the_agent_beside_its_baselines(tmp_path):
    settings = smallest.settings("kgqr") | dict(baselines=True, epochs=2)
    rows = tables_of("kgqr", tmp_path, "--seeds=0", "--tables=logged", **settings)
    reward = dict(zip(rows["Reward"], rows["sample, logged"], strict=True))
    assert float(reward["random"]) < float(reward["kgqr"]) < float(reward["oracle"])


def test_the_daml_script_pairs_each_model_with_the_biases(tmp_path):
    settings = smallest.settings("daml") | dict(baselines=True, epochs=2)
    rows = tables_of("daml", tmp_path, "--splits=0", "--variants=default", **settings)
    ratio = float(rows["default"][1]) / float(rows["bias"][1])
    assert rows["bias"][2] == "1.0000" and abs(float(rows["default"][2]) - ratio) < 0.01


def test_the_ctacrs_script_prints_its_tables_from_one_generator(tmp_path, small_ctacrs):
    tables = "ablations,mentions,mixture,decoders,linker"
    flags = f"--tables={tables}", "--variants=entities only"
    rows = tables_of("ctacrs", tmp_path, *flags, epochs=2, **small_ctacrs)
    assert all(f"sample: {name}" in rows for name in tables.split(","))
    assert rows["μ = 0"] != rows["μ = 1"] and rows["default"] != rows["entities only"]
    assert float(rows["as written"][1]) > 95
    assert float(rows["beam search (default)"][-1]) > float(rows["no vocabulary bias"][-1])
    assert len(list(tmp_path.rglob("generator"))) == 1
