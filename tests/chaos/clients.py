"""A cluster's surroundings, each in a thread: a publisher, a subscriber and a follower of the files."""

import asyncio
import json
import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager

import msgpack
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from streamperf.kafka.connection import BrokerUnreachable, open_consumer, open_producer
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import TOPICS
from tests.oracle.check import KEYED, Subscriber, decode
from tests.oracle.streams import START, disordered, stream
from tests.support import wait_for

_FAILURES = (KafkaError, BrokerUnreachable, TimeoutError)
MISTAKEN = "mistaken"
FILES = ("perf.jsonl", "accounting", "workload.gwf", "rejected.jsonl")


class Background:
    """Runs `self.run()` until `stopping`. `stop` raises whatever that raised."""

    stopping = False

    def start(self):
        self._outcome = Future()
        threading.Thread(target=self._main, daemon=True).start()
        return self

    def stop(self, timeout=120):
        self.stopping = True
        self._outcome.result(timeout)

    def _main(self):
        try:
            self._outcome.set_result(asyncio.run(self.run()))
        except BaseException as error:
            self._outcome.set_exception(error)


def place_of(event, partitions):
    if "job" in event:
        return "events", partition_of(event["job"], partitions)
    return "nodes", partition_of(event.get("node") or event["pool"], partitions)


def records_of(events, partitions):
    """One record for each partition that has events, as (topic, partition, value)."""
    placed = defaultdict(list)
    for event in events:
        placed[place_of(event, partitions)].append(event)
    return [(*place, msgpack.packb(own)) for place, own in placed.items()]


async def send(settings, records):
    """Publish at least once, however long the broker is away. Returns each record's offset."""
    while True:
        try:
            async with asyncio.timeout(20), _open(settings) as producer:
                return await _send_with(producer, settings, records)
        except _FAILURES:
            await asyncio.sleep(0.2)


def _open(settings):
    return open_producer(settings, enable_idempotence=False, acks="all")


async def _send_with(producer, settings, records):
    sent = [await producer.send(settings.topic(t), value, partition=p) for t, p, value in records]
    return [receipt.offset for receipt in await asyncio.gather(*sent)]


class Flow(Background):
    """Shuffled, repeated, misplaced and bad events, for as long as it takes. Jobs stay open for some seconds.

    With `retracting`, some jobs are first told wrongly, under the owner MISTAKEN, and then retracted.
    """

    def __init__(self, settings, random, jobs_per_round=4, retracting=False):
        self.retractions, self._retracting, self._sending = [], retracting, threading.Lock()
        self.events, self.bad, self.sent, self._wrong_job = [], set(), 0, None
        self._settings, self._random, self._jobs = settings, random, jobs_per_round

    async def run(self):
        async with AsyncExitStack() as self._clients:
            self._producer = None
            await self._flow()

    async def _flow(self):
        random, waiting = self._random, []
        while not self.stopping:
            name = f"r{len(self.bad)}-"
            fresh = stream(random, self._jobs, prefix=name)
            if self._retracting:
                await self._retract_and_err(f"r{len(self.bad) + 2}-j{random.randrange(2 * self._jobs)}")
            self.events += fresh
            self.bad.add(name)
            waiting += disordered(random, fresh)
            random.shuffle(waiting)
            now, waiting = waiting[: len(waiting) // 2], waiting[len(waiting) // 2 :]
            await self._send([*now, *random.choices(self.events, k=10), {"type": "bad", "job": name}])
            await asyncio.sleep(0.5)
        await self._retract()
        await self._send(waiting)

    @contextmanager
    def paused(self):
        with self._sending:
            yield

    async def _retract_and_err(self, job):
        """The job's true events, if it has any, come after the next call."""
        random = self._random
        attrs = {"owner": MISTAKEN, "pool": MISTAKEN, "queue": MISTAKEN}
        wrong = [
            {"type": "work.checkout", "time": START + 70, "job": job, "client_id": "n", "attrs": attrs},
            {"type": "work.deliver", "time": START + 200, "job": job},
            {"type": "job.end", "time": START + 200, "job": job, "events": 3},
        ]
        repeats = random.sample(self.retractions, min(2, len(self.retractions)))
        await self._publish(records_of([*repeats, *wrong[: random.randint(1, 3)]], self._settings.partitions))
        await self._retract()
        self._wrong_job = job

    async def _retract(self):
        if self._wrong_job:
            self.retractions.append({"type": "job.retract", "time": START, "job": self._wrong_job})
            await self._publish(records_of(self.retractions[-1:], self._settings.partitions))

    async def _publish(self, records):
        """As `send`, but it keeps a producer for as long as that works."""
        with self._sending:
            try:
                async with asyncio.timeout(20):
                    self._producer = self._producer or await self._clients.enter_async_context(
                        _open(self._settings)
                    )
                    await _send_with(self._producer, self._settings, records)
            except _FAILURES:
                # Closed first, so that nothing of it can arrive after a retraction.
                await self._clients.__aexit__(TimeoutError, TimeoutError(), None)
                self._producer = None
                await send(self._settings, records)

    async def _send(self, events):
        partitions = self._settings.partitions
        misplaced = ("events", self._random.randrange(partitions), json.dumps(events[:5]).encode())
        await self._publish([misplaced, *records_of(events[5:], partitions)])
        self.sent += len(events)


class Listener(Background):
    """A read_committed subscriber of every derived topic, from its start."""

    def __init__(self, settings):
        self.subscriber = Subscriber()
        self.records = {"counters": [], "windows": [], "rejected": []}
        self.encodings = set()
        self._settings = settings
        self._topics = {settings.topic(name): name for name in (*KEYED, *self.records)}
        self._places = [
            TopicPartition(topic, number)
            for topic, name in self._topics.items()
            for number in range(settings.partitions if TOPICS[name].partitioned else 1)
        ]
        self._positions = {}

    def catch_up(self):
        async def ends():
            async with open_consumer(self._settings) as consumer:
                return await consumer.end_offsets(self._places)

        wanted = asyncio.run(ends()).items()
        wait_for(lambda: all(self._positions.get(place, 0) >= end for place, end in wanted))

    async def run(self):
        servers = self._settings.broker.split(",")
        async with open_consumer(
            self._settings, auto_offset_reset="earliest", bootstrap_servers=servers
        ) as consumer:
            consumer.assign(self._places)
            while not self.stopping:
                for place, records in (await consumer.getmany(timeout_ms=200)).items():
                    name = self._topics[place.topic]
                    for record in records:
                        if record.value:
                            self.encodings.add("json" if record.value.startswith(b"{") else "msgpack")
                        if name in KEYED:
                            self.subscriber.see(name, record.key, record.value)
                        else:
                            self.records[name].append(decode(record.value))
                self._positions = {place: await consumer.position(place) for place in self._places}
                await asyncio.sleep(0.1)


class Follower(Background):
    """Reads on in each file, as `tail -f` does."""

    def __init__(self, out):
        self.seen = {name: bytearray() for name in FILES}
        self._out = out

    async def run(self):
        while not self.stopping:
            self._read_on()
            await asyncio.sleep(0.05)
        self._read_on()

    def _read_on(self):
        for name, seen in self.seen.items():
            if (path := self._out / name).exists():
                assert path.stat().st_size >= len(seen), f"{name} shrank"
                with path.open("rb") as file:
                    file.seek(len(seen))
                    seen += file.read()
