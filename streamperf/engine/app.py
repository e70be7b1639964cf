"""The Faust app: an agent for each input topic, feeding the tables `state` and `rollup`."""

import asyncio
import ctypes
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

import faust
from faust.app import BootStrategy as FaustBoot
from faust.types import TP, AppT, Message, StreamT, TopicT

from streamperf.core.rollup import Shares
from streamperf.engine import metrics
from streamperf.engine.batch import Batch
from streamperf.engine.consumer import BatchConsumer
from streamperf.engine.joining import JoinShard
from streamperf.engine.lookout import look_out
from streamperf.engine.shard import Resources, Shard, TopicChanged
from streamperf.engine.summing import SumShard
from streamperf.engine.table import PromptTables, ShardTable
from streamperf.errors import StreamperfError
from streamperf.health import Vitals
from streamperf.kafka.connection import client_options
from streamperf.kafka.topics import worker_group
from streamperf.model.codec import encode_msgpack

log = logging.getLogger(__name__)

TICK = 0.1
IDLE_SHARE_INTERVAL = 0.95
QUEUED_BATCHES = 4
# A broker that has not answered a fetch for this long is away, and a batch this overdue was dropped.
PATIENCE = 5.0
# A cancellation leaves a checkpoint half done like any error, and aiokafka lets those of its own tasks escape.
FAILURES = (Exception, asyncio.CancelledError)


def _return_free_memory() -> None:
    """A takeover reads more than it keeps, and the GNU C library would hold on to the rest."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Stalled(StreamperfError):
    pass


class BatchSchema(faust.Schema[None, Batch]):
    """A message's value is already a Batch."""

    def loads_key(self, app: AppT, message: Message, **options: Any) -> None:
        return None

    def loads_value(self, app: AppT, message: Message, **options: Any) -> Any:
        return message.value


class PerfApp(faust.App):
    logger = logging.getLogger("faust.app")

    class BootStrategy(FaustBoot):
        # Faust's producer is not idempotent, and only logs a failed send. Checkpoints have their own.
        enable_kafka_producer = False

    def discover_fixups(self) -> list[Any]:
        """Faust would set Django up wherever DJANGO_SETTINGS_MODULE is set."""
        return []

    def _create_directories(self) -> None:
        """A worker keeps nothing on local disk."""


class Engine:
    """One worker's part of the cluster. Call `run` once, and then `leave`, whatever `run` raised."""

    def __init__(self, resources: Resources, vitals: Vitals) -> None:
        self._resources = resources
        self._settings = settings = resources.settings
        self._vitals = vitals
        self._failure: BaseException | None = None
        # From a revocation until the next assignment, any partition may have another owner.
        self._revoked = True
        self._shared_at = time.monotonic()
        self._fed_at = dict.fromkeys((*JoinShard.inputs, *SumShard.inputs), time.monotonic())
        self._tasks: set[asyncio.Task[None]] = set()
        self._ticks: dict[Shard, asyncio.Task[None]] = {}
        # Where each busy shard stands, and for how many ticks it has stood there.
        self._standing: dict[Shard, tuple[int, int]] = {}
        self.app = PerfApp(
            worker_group(settings),
            env={},  # or variables such as APP_VERSION and WEB_PORT would override these
            broker="kafka://",  # only to choose the driver: the consumer gets its addresses with `client_options`
            broker_session_timeout=settings.session_timeout,
            web_enabled=False,
            table_standby_replicas=0,  # with standbys, Faust leaves some workers without an active partition
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_buffer_maxsize=QUEUED_BATCHES,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            recovery_consistency_check=False,
            Table=ShardTable,
            TableManager=PromptTables,
        )
        self.app.transport.Consumer = BatchConsumer  # type: ignore[misc]
        self._consumer: BatchConsumer = self.app.consumer  # type: ignore[assignment]
        self._consumer.client_options = client_options(settings)
        self._consumer.on_error = self._fail
        self._tables = [self._add_table(JoinShard), self._add_table(SumShard)]
        self.app.on_partitions_revoked.connect(self._on_revoked)
        self.app.on_partitions_assigned.connect(self._on_assigned)
        metrics.PARTITIONS.set_function(lambda: len(self._joins()))
        metrics.OPEN_JOBS.set_function(lambda: sum(shard.open_jobs() for shard in self._joins()))
        metrics.STATE_SIZE.set_function(lambda: sum(shard.changelog.size() for shard in self._joins()))

    async def run(self, stopping: Callable[[], bool]) -> None:
        """Work until told to stop, and then commit. After any error the process must not go on."""
        self._watched(self.app.start())
        self._watched(look_out(self._resources, self._shards))
        # In a task of its own, since a tick may wait long for Kafka.
        tick = None
        while not stopping():
            await asyncio.sleep(TICK)
            if failure := self._failure or self.app.crash_reason:
                raise failure
            if not self._revoked and (tick is None or tick.done()):
                tick = self._watched(self._tick())
        await self._on_revoked()
        if self._failure:
            raise self._failure

    async def leave(self) -> None:
        """Leave the group, so that the others need not wait for the session to time out."""
        self._consumer.stop_flow()
        await self._consumer.thread.leave()

    def _watched(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A task whose failure ends the engine."""

        async def watch() -> None:
            try:
                await work
            except FAILURES as error:
                self._fail(error)

        task = asyncio.create_task(watch())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _shards(self) -> list[Shard]:
        return [shard for table in self._tables for shard in table.shards()]

    def _joins(self) -> list[JoinShard]:
        return [shard for shard in self._tables[0].shards() if isinstance(shard, JoinShard) and shard.is_open]

    def _add_table(self, kind: type[Shard]) -> ShardTable:
        changelog = self._topic(kind.changelog_name)
        table: ShardTable = self.app.Table(  # type: ignore[assignment]
            kind.changelog_name, changelog_topic=changelog, recovery_buffer_size=2
        )
        table.kind, table.resources, table.on_error = kind, self._resources, self._fail
        for name in kind.inputs:
            self._add_agent(name, table)
        return table

    def _topic(self, name: str) -> TopicT:
        return self.app.topic(self._settings.topic(name), schema=BatchSchema(), acks=False)

    def _add_agent(self, name: str, table: ShardTable) -> None:
        # One actor works while the other waits for a commit. A shard's lock keeps its batches in order.
        @self.app.agent(self._topic(name), name=name, concurrency=2)
        async def feed(batches: StreamT[Batch]) -> None:
            async for batch in batches:
                try:
                    await self._feed(table.data.get(batch.partition), name, batch)
                except FAILURES as error:  # Faust would skip the batch and go on
                    self._fail(error)

    async def _feed(self, shard: Shard | None, name: str, batch: Batch) -> None:
        if shard is None:
            return
        async with shard.lock:
            if not self._may_work(shard):
                return
            if batch.start > shard.offsets[name]:  # Faust empties its queues around a rebalance
                self._consumer.thread.positions.pop(TP(batch.topic, batch.partition), None)
            elif batch.end > shard.offsets[name]:
                await shard.ingest(name, batch.since(shard.offsets[name]))
                self._fed_at[name] = time.monotonic()
                self._vitals.beat()

    def _may_work(self, shard: Shard) -> bool:
        """Ask anew after every wait, since a whole rebalance can pass during one."""
        return shard.is_open and not (self._revoked or self._failure)

    async def _tick(self) -> None:
        shards = self._shards()
        self._ticks = {shard: task for shard, task in self._ticks.items() if not task.done()}
        for shard in shards:
            if shard.is_ready_to_open() and shard not in self._ticks:
                self._ticks[shard] = self._watched(self._open(shard))
        self._notice_stalls()
        settled = not self.app.rebalancing and all(shard.is_open for shard in shards)
        if settled and not self._vitals.ready:
            log.info("working on partitions %s", sorted(shard.number for shard in self._joins()))
            self._resources.presence.note_ready()
            _return_free_memory()
        self._vitals.ready = settled
        if not settled:
            return
        await self._seek(shards)
        if time.monotonic() - self._shared_at >= IDLE_SHARE_INTERVAL:
            await self._share_idle()
        for shard in shards:
            if shard not in self._ticks:
                self._ticks[shard] = self._watched(self._tick_shard(shard))
        if not shards:
            self._vitals.beat()

    def _notice_stalls(self) -> None:
        """The watchdog would not notice one shard that hangs while the others work."""
        former, self._standing = self._standing, {}
        for shard in self._ticks:
            position = shard.changelog_position + sum(shard.offsets.values())
            known, ticks = former.get(shard, (position, 0))
            self._standing[shard] = position, ticks + 1 if position == known else 0
            if ticks * TICK > self._settings.stall_timeout:
                raise Stalled(f"no progress on partition {shard.number} for {ticks * TICK:.0f} s, so exiting")

    async def _open(self, shard: Shard) -> None:
        async with shard.lock:
            if shard.is_ready_to_open() and not (self._revoked or self._failure):
                await shard.open()

    async def _tick_shard(self, shard: Shard) -> None:
        async with shard.lock:
            log_end = self._consumer.thread.log_end
            ends = {name: end for name, tp in self._places(shard) if (end := log_end(tp))}
            if self._may_work(shard):
                await shard.tick(ends)
            if any(time.time() - end.time < PATIENCE for end in ends.values()):
                self._vitals.beat()

    async def _seek(self, shards: list[Shard]) -> None:
        """Point the consumer at each shard's own offsets, wherever it is not feeding that shard."""
        positions = self._consumer.thread.positions
        starved = {name for name, fed_at in self._fed_at.items() if time.monotonic() - fed_at > PATIENCE}
        astray = {
            tp: (shard, name, shard.offsets[name])
            for shard in shards
            for name, tp in self._places(shard)
            if tp not in positions
            or (name in starved and positions.get(tp) != shard.offsets[name] and not shard.lock.locked())
        }
        if not astray:
            return
        self._fed_at |= {name: time.monotonic() for _, name, _ in astray.values()}
        starts, ends = (
            await self._consumer.earliest_offsets(*astray),
            await self._consumer.highwaters(*astray),
        )
        for tp, (shard, name, read) in astray.items():
            if read > ends[tp]:
                raise TopicChanged(f"{tp.topic} partition {tp.partition} was read past its end")
            if read < starts[tp]:
                async with shard.lock:
                    if shard.offsets[name] < starts[tp]:
                        shard.skip_expired(name, starts[tp])
        await self._consumer.seek_wait({tp: shard.offsets[name] for tp, (shard, name, _) in astray.items()})

    async def _share_idle(self) -> None:
        """Tell the roll-up that quiet partitions are still being read, without the cost of transactions."""
        self._shared_at = time.monotonic()
        shares = [share for shard in self._joins() if self._may_work(shard) and (share := shard.idle_share())]
        if shares:
            value = encode_msgpack(Shares(shares=shares))
            await self._resources.presence.send("partials", value)

    def _places(self, shard: Shard) -> list[tuple[str, TP]]:
        return [(name, TP(self._settings.topic(name), shard.number)) for name in shard.inputs]

    async def _on_revoked(self, *_: object, **__: object) -> None:
        async def flush(shard: Shard) -> None:
            async with shard.lock:
                if shard.is_open and not self._failure:
                    await shard.flush()

        already, self._revoked, self._vitals.ready = self._revoked, True, False
        try:
            await asyncio.gather(*(flush(shard) for shard in self._shards() if not already))
        except FAILURES as error:
            self._fail(error)

    async def _on_assigned(self, *_: object, **__: object) -> None:
        self._revoked = False

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
