"""`running.json`: the attempts that were still running when a `run` ended, and took its Kafka with it."""

import os
from pathlib import Path

from msgspec import Struct

from streamperf.model.codec import decode_record, encode_json
from streamperf.model.records import AttemptRecord
from streamperf.sink.database import Origin
from streamperf.sink.files import RUNNING

RUNNING_VERSION = 1


class LeftRunning(Struct, kw_only=True):
    v: int = RUNNING_VERSION
    # The folder's at the time. One that has since begun to follow a cluster has other running work.
    origin: Origin | None
    # Each as if it were lost at the end of time.
    attempts: list[AttemptRecord]


def write_running(folder: Path, left: LeftRunning) -> None:
    draft = folder / f"{RUNNING}.new"
    with draft.open("wb") as file:
        file.write(encode_json(left))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / RUNNING)


def read_running(folder: Path, origin: Origin | None) -> list[AttemptRecord] | None:
    """None unless the folder is what a finished `run` left."""
    try:
        left = decode_record((folder / RUNNING).read_bytes(), LeftRunning, RUNNING_VERSION)
    except FileNotFoundError:
        return None
    return left.attempts if left.origin == origin else None
