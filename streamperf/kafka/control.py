"""Telling the workers that the input has ended."""

from streamperf.kafka.connection import open_producer
from streamperf.kafka.topics import ensure_topics
from streamperf.settings import Settings

# The record holds an empty list of events, so that any reader of the topic can pass over it.
NO_EVENTS = b"\x90"
END_OF_INPUT = ("streamperf-control", b"end-of-input")


async def end_input(settings: Settings) -> None:
    """Seal what has ended among the events published so far, as if `grace` and `job_idle` had passed."""
    partitions = await ensure_topics(settings)
    async with open_producer(settings) as producer:
        for partition in range(partitions):
            await producer.send_and_wait(
                settings.topic("events"), NO_EVENTS, partition=partition, headers=[END_OF_INPUT]
            )
