"""A folder of entries that outlive the process: private to the user, bounded in size, and never a cause of failure.

An entry holds machine code, so only a file that nobody else could have written is read. It starts with a checksum over
its name and its contents, which exposes one that is damaged, cut short or renamed.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

MOST_BYTES = 500_000_000
_SUFFIX, _CHECKSUM_BYTES = ".program", 32


def folder() -> Path | None:
    """A subfolder of its own, so that making room never touches a file of the user's."""
    named = os.environ.get("JAXORD_CACHE", "").strip()
    if named.lower() == "off":
        return None
    return Path(os.path.expanduser(named) or user_cache_path("jaxord", appauthor=False)) / "compiled-programs"


def read(name: str) -> bytes | None:
    if (home := folder()) is None:
        return None
    path = home / (name + _SUFFIX)
    try:
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, contents = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return contents if checksum == _checksum(name, contents) else None


def write(name: str, contents: bytes) -> None:
    """Another process sees the whole entry or none of it."""
    if (home := folder()) is None:
        return
    with contextlib.suppress(OSError):
        home.parent.mkdir(0o700, parents=True, exist_ok=True)
        home.mkdir(0o700, exist_ok=True)
        if not _is_private(home.stat()):
            return
        # It has the suffix too, so that one left behind by a killed process is cleared away in its turn.
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", home)
        with open(handle, "wb") as file:
            file.write(_checksum(name, contents) + contents)
        os.replace(draft, home / (name + _SUFFIX))
        _make_room(home)


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    """Windows has no such bits. There, a user's own folders are closed to others."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _make_room(home: Path) -> None:
    entries = {path: path.stat() for path in home.glob("*" + _SUFFIX)}
    excess = sum(status.st_size for status in entries.values()) - MOST_BYTES
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
        if excess <= 0:
            return
        path.unlink(missing_ok=True)
        excess -= entries[path].st_size
