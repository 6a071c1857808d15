import os
import subprocess
import sys

import pytest

from jaxrec.training.compilation_cache import ChecksummedCache

SCRIPT = """
import jaxrec
jaxrec.configure_process()
import jax, numpy as np
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
print(jax.jit(lambda x: (x * x).sum())(np.arange(4)), "/jax/compilation_cache/cache_hits" in events)
"""


def flip_bit(content, index):
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


def test_every_truncation_and_bit_flip_is_a_miss(tmp_path):
    cache = ChecksummedCache(tmp_path, 1000)
    cache.put("key", b"executable")
    (path,) = tmp_path.iterdir()
    content = path.read_bytes()
    for index in range(len(content)):
        for corrupted in (content[:index], flip_bit(content, index)):
            path.write_bytes(corrupted)
            assert cache.get("key") is None
    cache.put("key", b"executable")
    assert cache.get("key") == b"executable"


def test_the_least_recently_used_entries_are_evicted(tmp_path):
    (other_file := tmp_path / "jit_other-cache").write_bytes(bytes(5000))
    os.utime(other_file, (0, 0))
    cache = ChecksummedCache(tmp_path, 3500)
    for index, key in enumerate("abc"):
        cache.put(key, bytes(1000))
        os.utime(next(tmp_path.glob(f"{key}-*")), (index + 1, index + 1))
    cache.get("a")
    cache.put("d", bytes(1000))
    cache.put("e", bytes(4000))
    assert [key for key in "abcde" if cache.get(key)] == ["a", "c", "d"]
    assert other_file.exists()


def test_many_small_entries_stay_within_the_limit(tmp_path):
    cache = ChecksummedCache(tmp_path, 5000)
    for index in range(150):
        cache.put(str(index), bytes(50))
        total_bytes = sum(path.stat().st_size for path in tmp_path.iterdir())
        assert total_bytes <= 5000
    assert total_bytes > 4000


@pytest.fixture
def run_script(tmp_path):
    def run(**variables):
        variables |= dict(
            JAX_COMPILATION_CACHE_DIR=str(tmp_path),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
            JAX_RAISE_PERSISTENT_CACHE_ERRORS="1",
        )
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    return run


def test_jax_recompiles_a_corrupted_entry_once(run_script, tmp_path):
    assert run_script() == "14 False"
    (path,) = tmp_path.glob("*-jaxrec-cache")
    path.write_bytes(flip_bit(path.read_bytes(), path.stat().st_size // 2))
    assert [run_script(), run_script()] == ["14 False", "14 True"]


def test_jaxs_size_option_sets_the_limit(run_script, tmp_path):
    assert run_script(JAX_COMPILATION_CACHE_MAX_SIZE="100") == "14 False"
    assert list(tmp_path.glob("*-cache")) == []
