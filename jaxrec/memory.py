"""Asks glibc to keep freed memory. Faulting its pages in again can take as long as the work.

The allocator belongs to the whole process, so nothing here has an effect before `enable_tuning`.
"""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

# Its options, by their numbers in malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4

_glibc: ctypes.CDLL | None = None  # Loaded by `enable_tuning`.


def enable_tuning() -> None:
    """Opts the process in. With another C library, it does nothing."""
    global _glibc
    if _glibc is None and platform.libc_ver()[0] == "glibc":
        _glibc = ctypes.CDLL(None)
        keep_some()


def _set_options(*options: tuple[int, int]) -> None:
    if _glibc:
        for option in options:
            _glibc.mallopt(*option)


def keep_some() -> None:
    """From now on up to 256 MB, and none of what is free now."""
    _set_options((_TRIM_THRESHOLD, 2**28), (_TOP_PAD, 2**26), (_MMAP_MAX, 2**16))
    # An older glibc rejects the second value.
    _set_options((_MMAP_THRESHOLD, 2**25), (_MMAP_THRESHOLD, 2**26))
    if _glibc:
        _glibc.malloc_trim(0)


@contextlib.contextmanager
def all_kept() -> Iterator[None]:
    """None goes back to the system until the end, or until `keep_some`."""
    _set_options((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0))
    try:
        yield
    finally:
        keep_some()
