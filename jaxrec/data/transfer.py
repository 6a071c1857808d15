"""Copies one URL to a file: with a timeout, undoing gzip encoding, and detecting truncation."""

import gzip
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 30  # To connect, and between two reads.
_CHUNK_BYTES = 2**16


def copy_url(url: str, path: Path) -> bool:
    """Returns whether the transfer or its encoding marked the end of the file.

    If neither did, a dropped connection cannot be told from a complete file.

    Raises:
        OSError, ValueError, EOFError, zlib.error, http.client.HTTPException: If the transfer fails.
    """
    if url.lower().startswith(("http://", "https://")):
        is_delimited = _copy_http(url, path)
    else:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as source, path.open("wb") as out:
            shutil.copyfileobj(source, out)
        is_delimited = True
    # Servers send `Content-Encoding: gzip` both for a layer that they added and for a .gz file
    # as it is, so the content decides.
    if _is_gzip(path):
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            decoded_path = Path(directory) / "decoded"
            with gzip.open(path) as source, decoded_path.open("wb") as out:
                shutil.copyfileobj(source, out)  # This also checks gzip's length and CRC.
            if not url.endswith(".gz") or _is_gzip(decoded_path):
                decoded_path.replace(path)
        return True
    return is_delimited


def _copy_http(url: str, path: Path) -> bool:
    import pooch

    responses = []

    def disable_gzip_decoding(response: Any, **_: Any) -> None:
        """urllib3's decoder would unpack a .gz file, and accepts a truncated stream."""
        responses.append(response.raw)
        if response.raw.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip"):
            del response.raw.headers["Content-Encoding"]

    download = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=_CHUNK_BYTES,
        timeout=TIMEOUT_SECONDS,
        headers={"Accept-Encoding": "gzip"},
        hooks={"response": disable_gzip_decoding},
    )
    download(url, path, None)
    return responses[-1].chunked or "Content-Length" in responses[-1].headers


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"
