"""The bytes of a file, a pipe or a growing file, and the lines in them."""

import io
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from typing import Any

from xopen import xopen

STDIN = "-"
# AWE writes a whole job on one line.
MAX_LINE_CHARACTERS = 2**27
POLL_SECONDS = 0.1
# A program may go on writing to its log for a moment after that was renamed.
ROTATION_QUIET_SECONDS = 2.0

_TAIL_BYTES = 1024


class DamagedFile(Exception):
    """The rest of the file cannot be read."""

    def __init__(self, reason: str, text: str = "") -> None:
        super().__init__(reason)
        self.text = text


class Stream(io.RawIOBase):
    """A file or a pipe. `before_waiting` is called whenever reading would block."""

    def __init__(self, path: str, before_waiting: Callable[[], None] = lambda: None) -> None:
        self._file = io.FileIO(0, closefd=False) if path == STDIN else io.FileIO(path)
        self.path = path
        self.status = os.fstat(self._file.fileno())
        # Whether the next line may be long in coming.
        self.live = not stat.S_ISREG(self.status.st_mode)
        self.truncated = False
        self.position = 0
        self._before_waiting = before_waiting

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def _read(self, size: int) -> bytes:
        while self.live and not select.select([self], [], [], POLL_SECONDS)[0]:
            self._before_waiting()
        return os.read(self.fileno(), size)


class GrowingFile(Stream):
    """A file that ends only when it is truncated, another takes its name, or it `has_successor`."""

    def __init__(
        self, path: str, before_waiting: Callable[[], None], has_successor: Callable[[], bool] = lambda: False
    ) -> None:
        super().__init__(path, before_waiting)
        self._has_successor = has_successor
        self.live = True
        self._tail = b""
        self.ended = False

    def _read(self, size: int) -> bytes:
        replaced_at = None
        while not self.ended:
            # Reading the last bytes again shows a truncation even if the file has since grown past them.
            known = len(self._tail)
            data = os.pread(self.fileno(), known + size, self.position - known)
            if not data.startswith(self._tail):
                self.truncated = self.ended = True
            elif len(data) > known:
                self._tail = data[-_TAIL_BYTES:]
                return data[known:]
            elif replaced_at is not None and time.monotonic() - replaced_at > ROTATION_QUIET_SECONDS:
                self.ended = True
            else:
                if replaced_at is None and (self.is_replaced() or self._has_successor()):
                    replaced_at = time.monotonic()
                self._before_waiting()
                time.sleep(POLL_SECONDS)
        self.status = os.fstat(self.fileno())
        return b""

    def is_replaced(self) -> bool:
        """An empty successor does not count: its writer may not have moved over yet."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, self.status)


def is_compressed(path: str) -> bool:
    with io.BufferedReader(Stream(path)) as file:
        return _unpacked(file) is not file


def _unpacked(file: Any) -> Any:
    return xopen(file, "rb", threads=0)


def read_lines(stream: Stream) -> Iterator[str]:
    """The lines without their endings, unpacked if need be. Bytes that are not UTF-8 become surrogates."""
    buffered = io.BufferedReader(stream)
    binary = _unpacked(buffered)
    text = io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape")
    try:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if line[-1] == "\n":
                # A writer that keeps its place in a truncated file leaves zeros before its next line.
                yield line[:-1].lstrip("\0")
            elif len(line) == MAX_LINE_CHARACTERS:
                raise DamagedFile(
                    f"a line may have {MAX_LINE_CHARACTERS:,} characters; the rest was not read"
                )
            elif stream.truncated:
                raise DamagedFile("the file was truncated while this line was half written", line)
            else:
                yield line
    # Each decompressor has errors of its own.
    except Exception as error:
        if binary is buffered or isinstance(error, DamagedFile):
            raise
        raise DamagedFile(
            f"the compressed data is damaged or cut short, so the rest is missing: {error}"
        ) from None
