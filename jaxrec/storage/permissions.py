"""Keeps derived files no more readable than their sources.

A `umask` here is a set of permission bits to clear in addition to the process's umask, which is
shared by all threads and is never changed.
"""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

_OWNER_ONLY = stat.S_IRWXG | stat.S_IRWXO


def compute_umask(sources: Iterable[Path], directory: Path, group_id: int | None = None) -> int:
    """The bits to clear on files under `directory`, so that only readers of `sources` read them.

    Reading a source takes its read permission and the search permission of each parent
    directory. Parents that also contain `directory` protect both alike, and are skipped.

    Args:
        sources: The files that were read. One that no longer exists counts as private.
        directory: Where the derived files go. It need not exist yet.
        group_id: Their group, if it is not that of a newly created file.
    """
    if os.name != "posix":
        return 0
    directory = Path(os.path.realpath(directory))
    group_ids = _predict_group_ids(directory) if group_id is None else {group_id}
    required_bits = {}
    for source in map(Path, map(os.path.realpath, sources)):
        required_bits[source] = stat.S_IRGRP, stat.S_IROTH
        for parent in source.parents:
            if not directory.is_relative_to(parent):
                required_bits[parent] = stat.S_IXGRP, stat.S_IXOTH
    umask = 0
    for path, (group_bit, other_bit) in required_bits.items():
        try:
            status = path.stat()
        except OSError:
            return _OWNER_ONLY
        if not status.st_mode & group_bit:
            return _OWNER_ONLY
        if not status.st_mode & other_bit:
            has_same_group = group_ids == {status.st_gid} and not _has_acl(path)
            umask |= stat.S_IRWXO if has_same_group else _OWNER_ONLY
    return umask


def _predict_group_ids(directory: Path) -> set[int]:
    """Without the setgid bit, a new file gets the process's group or, on BSD, its directory's."""
    status = next(path for path in (directory, *directory.parents) if os.path.lexists(path)).stat()
    return {status.st_gid} if status.st_mode & stat.S_ISGID else {status.st_gid, os.getegid()}


def _has_acl(path: Path) -> bool:
    """With a POSIX ACL the group bits are its mask, not the owning group's permissions."""
    try:
        return hasattr(os, "listxattr") and "system.posix_acl_access" in os.listxattr(path)
    except OSError:  # The file system has no extended attributes.
        return False


def apply_umask(root: Path, umask: int) -> None:
    """Clears the bits of `umask` on `root`, if it exists, and on everything under it."""
    if not (umask and root.exists()):
        return
    for path in (root, *root.rglob("*")):
        if not path.is_symlink() and (mode := stat.S_IMODE(path.stat().st_mode)) & umask:
            path.chmod(mode & ~umask)
