"""What workers say of themselves and of their partitions, and what the operator tells them.

Workers' notes and the operator's orders are rows of the topic `workers`. A partition's note is the metadata of
its committed offset, so it moves with the checkpoint.
"""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from streamperf.kafka.connection import explaining_silence, open_producer
from streamperf.kafka.records import read_table
from streamperf.model.codec import decode_record, encode_json, encode_msgpack
from streamperf.model.losses import Loss
from streamperf.settings import Settings

NOTES_VERSION = 1
# From this try on, an owner commits in small steps, and then record by record, which shows the one at fault.
SUSPECT_TRIES = 3


class WorkerNote(Struct, kw_only=True):
    """Times are the broker's."""

    v: int = NOTES_VERSION
    id: str
    name: str
    time: float = 0.0
    # How far its own clock is ahead.
    skew: float = 0.0
    # When it first had all its partitions restored.
    ready_at: float | None = None
    stopped: bool = False
    error: str = ""
    # Whether the error is that the books are damaged.
    damaged: bool = False

    def key(self) -> bytes:
        return f"worker {self.id}".encode()


class SetAside(Struct, kw_only=True):
    """An order to reject one input record unread."""

    v: int = NOTES_VERSION
    topic: str
    topic_id: str
    partition: int
    offset: int

    def key(self) -> bytes:
        return f"set-aside {self.topic} {self.partition} {self.offset}".encode()


class Accepted(Struct, kw_only=True):
    """The losses that the operator has dealt with."""

    v: int = NOTES_VERSION
    losses: list[Loss] = []

    def key(self) -> bytes:
        return b"accepted"


class Notes(NamedTuple):
    workers: list[WorkerNote]
    set_aside: list[SetAside]
    accepted: list[Loss]


class PartitionNote(Struct, kw_only=True):
    """The fields are those of `Progress`."""

    v: int = NOTES_VERSION
    moved_at: float = 0.0
    tries: int = 0
    suspect: str = ""
    losses: list[Loss] = []

    def encode(self) -> str:
        return encode_json(self).decode()

    @classmethod
    def decode(cls, metadata: str | None) -> "PartitionNote":
        """Older workers, and Kafka's own tools, commit offsets without one."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(metadata or "", type=cls)
        return cls()


async def read_notes(settings: Settings) -> Notes:
    notes = Notes([], [], [])
    for key, value in (await read_table(settings, "workers")).items():
        if key.startswith(b"worker "):
            notes.workers.append(decode_record(value, WorkerNote, NOTES_VERSION))
        elif key.startswith(b"set-aside "):
            notes.set_aside.append(decode_record(value, SetAside, NOTES_VERSION))
        elif key == Accepted().key():
            notes.accepted.extend(decode_record(value, Accepted, NOTES_VERSION).losses)
    return notes


async def give_order(settings: Settings, order: SetAside | Accepted) -> None:
    with explaining_silence(settings):
        async with open_producer(settings) as producer:
            await producer.send_and_wait(settings.topic("workers"), encode_msgpack(order), order.key())
