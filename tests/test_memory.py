import platform
import subprocess
import sys

SCRIPT = """
import psutil
from jaxrec import memory
memory.enable_tuning()
def held(): return psutil.Process().memory_info().rss >> 20
before = held()
with memory.all_kept():
    len(b"x" * 2**29)
    print(held() - before)
print(held() - before)
"""


def test_freed_memory_is_kept_inside_and_given_back_after():
    inside, after = map(int, subprocess.check_output([sys.executable, "-c", SCRIPT]).split())
    assert after < 16 and (inside > 500 or platform.libc_ver()[0] != "glibc")
