"""What every attempt that is measured here needs: a number, an owner, and the sizes of its files."""

import grp
import logging
import os
import pwd
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

log = logging.getLogger(__name__)

DEFAULT_HEARTBEAT = 30.0

# A path, or a size in bytes.
File = str | os.PathLike[str] | int

_last = threading.local()


def next_attempt() -> int:
    """The time in microseconds, which grows with each retry, whichever process or machine makes it."""
    _last.attempt = attempt = max(time.time_ns() // 1000, getattr(_last, "attempt", 0) + 1)
    return attempt


def file_sizes(files: Iterable[File]) -> list[int]:
    """One size for each file. A folder has that of all files in it, and what is missing has 0."""
    return [max(0, file) if isinstance(file, int) else _size(file) for file in files]


def _size(path: str | os.PathLike[str]) -> int:
    if not os.path.isdir(path):
        try:
            return os.stat(path).st_size
        except (OSError, ValueError) as error:
            log.warning("streamperf: counting a file as 0 bytes: %s", error)
            return 0
    size = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                size += os.stat(os.path.join(folder, name)).st_size
    return size


def as_text(text: str, limit: int = 500) -> str:
    """`text`, cut short and without the lone surrogates that stand for a name's undecodable bytes."""
    return text[:limit].encode(errors="backslashreplace").decode()


def user_attrs() -> dict[str, str]:
    """`owner` and `group`, by number where they have no names, as in a container."""
    uid, gid = os.getuid(), os.getgid()
    names = {"owner": str(uid), "group": str(gid)}
    with suppress(KeyError):
        names["owner"] = as_text(pwd.getpwuid(uid).pw_name)
    with suppress(KeyError):
        names["group"] = as_text(grp.getgrgid(gid).gr_name)
    return names
