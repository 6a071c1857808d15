"""Turns a dataset's name into a folder in its published layout: downloaded, checked and cached."""

import gzip
import hashlib
import http.client
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import platformdirs

from jaxrec.data import kgsf
from jaxrec.data.sources import SOURCES, File
from jaxrec.data.transfer import copy_url
from jaxrec.errors import InputError


def fetch(name: str) -> Path:
    """The cache has `NAME/downloads`, where files may also be put by hand, and `NAME/data`."""
    source, default = SOURCES[name], platformdirs.user_cache_path("jaxrec") / "datasets"
    home = Path(os.path.expanduser(os.environ.get("JAXREC_DATASETS") or default)) / name
    print(f"{name}: {source.licence}. Please cite: {source.citation}.", file=sys.stderr)
    if not (home / "data").is_dir():
        (downloads := home / "downloads").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            (ready := Path(scratch) / "data").mkdir()
            for file in source.files:
                if (path := downloads / file.name).exists():
                    _verify_file(file, path, path, "delete it to download it again")
                else:
                    _download(name, file, downloads, Path(scratch))
                _unpack(file, path, ready)
            if name == "redial":
                kgsf.write_tables(downloads, ready)
            if not (home / "data").is_dir():  # Another process may have been quicker.
                ready.rename(home / "data")
    return home / "data"


def _download(name: str, file: File, downloads: Path, scratch: Path) -> None:
    """Only a complete, verified file reaches `downloads`."""
    mirror = os.environ.get("JAXREC_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/{file.name}" if mirror else file.url
    absent = ", ".join(
        one.name for one in SOURCES[name].files if not (downloads / one.name).exists()
    )
    remedy = f"get {absent} elsewhere, put {'them' if ',' in absent else 'it'} in {downloads}"
    print(f"Downloading {url}", file=sys.stderr)
    try:
        is_delimited = copy_url(url, path := scratch / file.name)
    except (OSError, ValueError, EOFError, zlib.error, http.client.HTTPException) as error:
        raise InputError(f"cannot download {url} ({error}): {remedy}, and try again") from error
    _verify_file(file, path, url, remedy)
    if not is_delimited and file.sha256 is None:
        raise InputError(
            f"{url} has no Content-Length and no known checksum, so it may be truncated: {remedy}"
        )
    path.replace(downloads / file.name)


def _verify_file(file: File, path: Path, origin: str | Path, remedy: str) -> None:
    with path.open("rb") as content:
        prefix = content.read(1024)
        content.seek(0)
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if not prefix:
        raise InputError(f"{origin} is empty: {remedy}")
    if prefix.lstrip().startswith(b"<"):
        raise InputError(f"{origin} is a web page, not the data: {remedy}")
    if file.sha256 not in (None, digest):
        raise InputError(f"{origin} has the checksum {digest}, not {file.sha256}: {remedy}")
    if file.sha256 is None and path.suffix == ".gz":
        try:
            with gzip.open(path) as stream:
                stream.seek(0, os.SEEK_END)  # Reads to the end, checking the length and CRC.
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{origin} is not a valid gzip file ({error}): {remedy}") from error


def _unpack(file: File, path: Path, folder: Path) -> None:
    if file.members:
        with zipfile.ZipFile(path) as archive:
            inside = {name.rpartition("/")[2]: name for name in archive.namelist()}
            for member in file.members:
                with archive.open(inside[member]) as packed, (folder / member).open("wb") as out:
                    shutil.copyfileobj(packed, out)
    elif path.suffix == ".npy":
        np.savetxt(folder / f"{path.stem}.txt", np.load(path, allow_pickle=False), "%d", "\t")
    elif path.suffix != ".pkl":
        shutil.copyfile(path, folder / path.name)
