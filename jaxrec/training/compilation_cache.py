"""Storage for JAX's persistent compilation cache, with checksums and a size limit.

JAX's own storage writes entries in place and never replaces one, and its zstd frames have no
checksum, so a corrupted entry is executed. Its size limit takes a global lock for every read and
scans the directory for every write. JAX has no public hook for other storage.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import jax
from jax._src import compilation_cache as jax_cache
from jax._src.compilation_cache_interface import CacheInterface

DEFAULT_MAX_BYTES = 2**30
# Differs from JAX's suffix, so other programs can share the directory.
_SUFFIX = "-jaxrec-cache"
_DIGEST_BYTES = hashlib.sha256().digest_size
_get_jax_file_cache = jax_cache.get_file_cache


class ChecksummedCache(CacheInterface):
    """One file per entry: the value's SHA-256, then the value. Processes may share `directory`."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path, self._max_bytes = directory, max_bytes
        self._bytes_until_scan = 0

    def get(self, key: str) -> bytes | None:
        """A corrupted entry is a miss, so JAX compiles again and `put` replaces it."""
        path = self._path / f"{key}{_SUFFIX}"
        try:
            with path.open("rb") as file:
                digest, value = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        if hashlib.sha256(value).digest() != digest:
            return None
        with contextlib.suppress(OSError):  # The cache may be read-only.
            os.utime(path)
        return value

    def put(self, key: str, value: bytes) -> None:
        entry_bytes = _DIGEST_BYTES + len(value)
        if entry_bytes > self._max_bytes:
            return
        if entry_bytes > self._bytes_until_scan:
            self._evict_entries(entry_bytes)
        self._bytes_until_scan -= entry_bytes
        # With the suffix, a temporary file left by a killed process is evicted like any entry.
        descriptor, name = tempfile.mkstemp(_SUFFIX, dir=self._path)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines([hashlib.sha256(value).digest(), value])
            Path(name).replace(self._path / f"{key}{_SUFFIX}")
        finally:
            Path(name).unlink(missing_ok=True)

    def _evict_entries(self, entry_bytes: int) -> None:
        """Deletes the least recently used entries, leaving room for the next writes."""
        self._bytes_until_scan = max(entry_bytes, self._max_bytes // 16)
        entries = []
        for path in self._path.glob(f"*{_SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):  # Evicted by another process.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total_bytes = self._bytes_until_scan
        for _, size, path in sorted(entries, reverse=True):
            total_bytes += size
            if total_bytes > self._max_bytes:
                path.unlink(missing_ok=True)


def install_checksummed_cache() -> None:
    """Makes JAX store a local cache directory through `ChecksummedCache`."""
    if jax_cache.get_file_cache is not _create_cache:
        jax_cache.get_file_cache = _create_cache
        jax_cache.reset_cache()


def _create_cache(path: str) -> tuple[CacheInterface, str] | None:
    if "://" in str(path):
        return _get_jax_file_cache(path)
    max_bytes = jax.config.values["jax_compilation_cache_max_size"]  # -1 unless the user set it.
    directory = Path(path).absolute()
    return ChecksummedCache(directory, DEFAULT_MAX_BYTES if max_bytes < 0 else max_bytes), path
