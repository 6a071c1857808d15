"""Only `configure_process` changes process-wide state. Each script runs in a new interpreter."""

import json
import os
import platform
import subprocess
import sys

import pytest

PRELUDE = """
import gc, json, logging, os, signal, sys

symbols = set()
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and symbols.add(arguments[1]))

def get_state():
    state = {
        "allocator": bool(symbols & {"mallopt", "malloc_trim"}),
        "gc": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()],
        "signals": [repr(signal.getsignal(number)) for number in signal.valid_signals()],
        "log levels": [logging.root.level, logging.getLogger("absl").level],
        "log handlers": repr(logging.root.handlers),
        "environment": dict(os.environ),
        "sys.path": list(sys.path),
        "hooks": repr((sys.excepthook, sys.unraisablehook)),
        "imports": sorted({"matplotlib.pyplot", "tensorflow_datasets"} & set(sys.modules)),
    }
    return state | (sys.modules["jax"].config.values if "jax" in sys.modules else {})

def print_changes(before):
    after = get_state()
    print(json.dumps({name: after[name] for name in before if after[name] != before[name]}))
"""
ALLOCATOR = {"allocator"} if platform.libc_ver()[0] == "glibc" else set()


@pytest.fixture
def run_script(tmp_path, request):
    def run(script):
        environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        environment["PYTHONPATH"] = str(request.config.rootpath)
        command = [sys.executable, "-P", "-c", PRELUDE + script, str(tmp_path / "run")]
        output = subprocess.check_output(command, env=environment, text=True)
        return json.loads(output.splitlines()[-1])

    return run


def test_the_library_leaves_its_host_process_unchanged(run_script, tmp_path):
    script = """
import absl.logging, contextlib, jax
before = get_state()
import jaxrec
from jaxrec.server.app import create_app
jaxrec.train("mf", jaxrec.load_data("sample"), sys.argv[1], epochs=1)
model = jaxrec.load(sys.argv[1])
assert model.recommend(user="u001").items
create_app({"run": model})
with contextlib.suppress(jaxrec.InputError):
    jaxrec.train("absent:Model", "sample", sys.argv[1])
print_changes(before)
"""
    assert run_script(script) == {}
    assert not (tmp_path / "cache" / "jaxrec").exists()


def test_configure_process_changes_only_what_the_manual_lists(run_script):
    changes = run_script("""
import jax, jaxrec
before = get_state()
jaxrec.configure_process()
print_changes(before)
""")
    assert changes.keys() == ALLOCATOR | {
        "gc",
        "jax_cpu_enable_async_dispatch",
        "jax_compilation_cache_dir",
        "jax_persistent_cache_min_compile_time_secs",
    }


def test_jax_is_configured_when_it_is_imported_later(run_script):
    state = run_script("""
import importlib.util, jaxrec
finders = list(sys.meta_path)
jaxrec.configure_process()
jaxrec.configure_process()
assert importlib.util.find_spec("jax") and "jax" not in sys.modules
import jax.numpy
assert sys.meta_path == finders
print(json.dumps(get_state(), default=str))
""")
    assert state["jax_cpu_enable_async_dispatch"] is False
    assert "jaxrec" in state["jax_compilation_cache_dir"]


def test_inspect_tunes_the_allocator_without_importing_jax(run_script):
    changes = run_script("""
import atexit
from jaxrec.cli.main import main
before = get_state()
atexit.register(lambda: "jax" in sys.modules or print_changes(before))
sys.argv[1:] = ["inspect", "--data=sample"]
main()
""")
    assert changes.keys() >= ALLOCATOR | {"gc"}
