"""Replaces a file so that a crash or a full disk leaves its old content."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL_FILE_PATTERN = ".jaxrec-*.partial"


@contextlib.contextmanager
def open_atomically(path: Path, umask: int = 0) -> Iterator[BinaryIO]:
    """Opens a temporary file without the bits of `umask`, and on success renames it to `path`."""
    partial = path.with_name(PARTIAL_FILE_PATTERN.replace("*", secrets.token_hex(8)))

    def create_file(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 & ~umask)

    try:
        with open(partial, "xb", opener=create_file) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
