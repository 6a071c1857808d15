"""Validates the paths of runs and output files."""

import os
import re
from pathlib import Path

from jaxrec.errors import InputError

# `pathlib` collapses a URL's two slashes, so common schemes also match with one.
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|(gs|gcs|s3a?|az|abfss?|hdfs|https?|file):/", re.IGNORECASE)


def parse_local_path(path: str | os.PathLike[str]) -> Path:
    """Expands `~` and returns an absolute path, without resolving symlinks. Refuses a URL."""
    if _URL.match(text := os.fspath(path)):
        raise InputError(
            f"{text} is a URL, and jaxrec stores runs and outputs only on a file system: "
            "pass a local path, or the path at which the bucket is mounted"
        )
    return Path(os.path.expanduser(text)).absolute()
