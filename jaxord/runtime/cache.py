"""A folder of entries that outlive the process: private to the user, bounded in size, and never a cause of failure.

An entry holds machine code, so it is read only if nobody else could have written to the file or its folder. It starts
with a checksum over its name and its contents, which exposes one that is damaged, cut short or renamed.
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
    """None if there is to be no cache. It is a subfolder, so that making room never touches a file of the user's."""
    named = os.environ.get("JAXORD_CACHE", "").strip()
    if named.lower() == "off":
        return None
    try:
        # `expanduser` raises if the user has no home, where a plain "~" would name a folder in the working directory.
        parent = Path(named or user_cache_path("jaxord", appauthor=False)).expanduser()
    except (OSError, RuntimeError):
        return None
    return parent / "compiled-programs"


def holds(name: str) -> bool:
    return (home := folder()) is not None and os.path.exists(home / (name + _SUFFIX))


def read(name: str) -> bytes | None:
    if (home := folder()) is None:
        return None
    path = home / (name + _SUFFIX)
    try:
        if not (_is_private(home) and _is_private(path)):
            return None
        with path.open("rb") as file:
            checksum, contents = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return contents if checksum == _checksum(name, contents) else None


def is_writable() -> bool:
    """Makes the folder if it is missing."""
    if (home := folder()) is None:
        return False
    try:
        home.parent.mkdir(0o700, parents=True, exist_ok=True)
        home.mkdir(0o700, exist_ok=True)
        return _is_private(home) and os.access(home, os.W_OK)
    except OSError:
        return False


def write(name: str, contents: bytes) -> None:
    """Another process sees the whole entry or none of it."""
    if (home := folder()) is None or not is_writable():
        return
    with contextlib.suppress(OSError):
        # It has the suffix too, so that one left behind by a killed process is cleared away in its turn.
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", home)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(name, contents) + contents)
            os.replace(draft, home / (name + _SUFFIX))
        finally:
            Path(draft).unlink(missing_ok=True)
        _make_room(home)


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _is_private(path: Path) -> bool:
    """Windows has no such bits. There, a user's own folders are closed to others."""
    if not hasattr(os, "geteuid"):
        return True
    status = path.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _make_room(home: Path) -> None:
    """Another process may be deleting the same entries."""
    entries = {}
    with os.scandir(home) as files:
        for file in (file for file in files if file.name.endswith(_SUFFIX)):
            with contextlib.suppress(OSError):
                entries[file.path] = file.stat()
    excess = sum(status.st_size for status in entries.values()) - MOST_BYTES
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
        if excess <= 0:
            return
        with contextlib.suppress(OSError):
            Path(path).unlink(missing_ok=True)
            excess -= entries[path].st_size
