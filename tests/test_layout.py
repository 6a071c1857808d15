"""The shape of the package, as CONTRIBUTING.md draws it."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "jaxrec"
TASKS = ["sequence", "dialogue", "interactive", "rating"]
ORDER = "__main__ cli server report __init__ inspection fit runs outputs folder provenance "
ORDER += "models tasks requests evaluation training nn data storage settings titles memory "
ORDER += "terminal limits errors"


def name_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts)


@pytest.fixture(scope="module")
def imports():
    """For each module, those that it imports: at its top, in a function or for its types."""
    files = {name_of(path): path for path in PACKAGE.rglob("*.py")}

    def targets(node):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrec"):
            base = node.module.split(".")[1:]
            options = [base, [*base, "__init__"]]
            for alias in node.names:
                names = map(".".join, [[*base, alias.name], *options])
                yield next(name for name in names if name in files)

    return {
        name: {one for node in ast.walk(ast.parse(path.read_bytes())) for one in targets(node)}
        for name, path in files.items()
    }


def test_imports_point_one_way(imports):
    def place(module):
        return ORDER.split().index(module.partition(".")[0])

    assert "folder" in imports["fit"]
    assert [(a, b) for a in imports for b in imports[a] if place(a) > place(b)] == []
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_the_same_files_and_imports_no_other(imports, task):
    names = {path.stem for path in (PACKAGE / "tasks" / task).iterdir()}
    usual = "config examples task stages baselines evaluation recommender reasons"
    assert names >= set(usual.split())
    used = {one for name in imports if name.startswith(f"tasks.{task}.") for one in imports[name]}
    assert {one.split(".")[1] for one in used if one.startswith("tasks.")} & set(TASKS) == {task}
