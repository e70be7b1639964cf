"""Records on `events` that tell the workers something: that the input has ended, or what an importer refused."""

from contextlib import suppress

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_producer
from streamperf.kafka.records import Record
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import decode_record, encode_json, encode_msgpack
from streamperf.model.limits import MAX_VALUE_BYTES
from streamperf.model.records import Rejected
from streamperf.settings import Settings

# Each holds an empty list of events, so that any reader of the topic can pass over it.
NO_EVENTS = b"\x90"
END_OF_INPUT = ("streamperf-control", b"end-of-input")
REJECTED_HEADER = "streamperf-rejected"


def rejection(bad: Rejected, partition: int) -> Record:
    """Has a worker put `bad` on `rejected` and in the journal, which only workers write."""
    return Record("events", partition, NO_EVENTS, headers=[(REJECTED_HEADER, encode_msgpack(bad))])


def read_rejection(header: bytes) -> Rejected:
    """Any publisher may have written it, so what could not be passed on raises a StreamperfError."""
    with suppress(ValueError, RecursionError):
        bad = decode_record(header, Rejected)
        if 0 <= bad.time < 2**33 and len(encode_json(bad)) <= MAX_VALUE_BYTES:
            return bad
    raise StreamperfError(f"the header {REJECTED_HEADER} does not hold a usable reject")


async def end_input(settings: Settings) -> None:
    """Seal what has ended among the events published so far, as if `grace` and `job_idle` had passed."""
    partitions = await ensure_topics(settings)
    async with open_producer(settings) as producer:
        for partition in range(partitions):
            await producer.send_and_wait(
                settings.topic("events"), NO_EVENTS, partition=partition, headers=[END_OF_INPUT]
            )
