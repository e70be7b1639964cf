"""Faust's consumer, changed to hand over whole batches and to leave offsets to the checkpoint.

Faust spends over 100 microseconds on each message, so a fetch's records from one partition travel as one
message. Such a batch also covers the transaction markers between records, which recovery would wait for.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import ConsumerStoppedError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, Message

from streamperf.engine.batch import Batch, LogEnd
from streamperf.kafka.bundles import bundled, unbundle

FETCH_WAIT = 0.5
FETCH_BYTES = 524_288


class BatchThread(driver.AIOKafkaConsumerThread):
    consumer: "BatchConsumer"

    def __post_init__(self) -> None:
        super().__post_init__()
        # Where the next batch of each partition starts. Only a seek puts a partition here.
        self.positions: dict[TP, int] = {}
        # Where each changelog starts. Faust seeks to the offset before, which a cut one would refuse for ever.
        self.starts: dict[TP, int] = {}
        self._fetching = asyncio.Lock()

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        # Faust offers neither read_committed without its own transactions, nor a shorter fetch wait.
        conf = self.app.conf
        self._assignor = self.app.assignor
        return AIOKafkaConsumer(
            **self.consumer.client_options,
            group_id=conf.id,
            partition_assignment_strategy=[self._assignor],
            value_deserializer=bundled,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            fetch_max_wait_ms=int(FETCH_WAIT * 1000),
            max_partition_fetch_bytes=FETCH_BYTES,
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(min(1.0, conf.broker_session_timeout / 4) * 1000),
            rebalance_timeout_ms=60_000,
            max_poll_interval_ms=2**31 - 1,  # the worker's own watchdog notices a stall
        )

    async def _seek_wait(self, consumer: AIOKafkaConsumer, partitions: Mapping[TP, int]) -> None:
        # A fetch from before the seek must not take the records after it.
        async with self._fetching:
            for tp, offset in partitions.items():
                if tp in consumer.assignment():
                    self.positions[tp] = max(offset, self.starts.get(tp, 0))
                    consumer.seek(TopicPartition(*tp), self.positions[tp])

    async def fetch(self, wanted: Iterable[TP], timeout: float) -> list[Batch]:
        consumer = self._ensure_consumer()
        async with self._fetching:
            places = [TopicPartition(*tp) for tp in wanted if tp in self.positions]
            if not places:
                return []
            assignment = consumer._subscription.subscription.assignment
            try:
                bundles = await consumer.getmany(*places, timeout_ms=timeout * 1000)
            except NoOffsetForPartitionError:
                return []  # a rebalance passed meanwhile, and the new seek is still to come
            except OffsetOutOfRangeError as error:
                for place in error.args[0]:
                    self.positions.pop(place, None)
                return []
            batches = []
            for place in places:
                if assignment.active and (start := self.positions.get(place)) is not None:
                    self.positions[place] = end = assignment.state_value(place).position
                    if end > start:
                        records = unbundle(bundles.get(place, ()), start)
                        batches.append(Batch(place.topic, place.partition, start, end, records))
            return batches

    def log_end(self, tp: TP) -> LogEnd | None:
        assignment = self._ensure_consumer()._subscription.subscription.assignment
        state = assignment.state_value(tp) if assignment is not None else None
        return (
            LogEnd(state.highwater, state.timestamp / 1000) if state is not None and state.timestamp else None
        )

    async def leave(self) -> None:
        await self.call_thread(self._ensure_consumer().stop)


class BatchConsumer(driver.Consumer):
    _thread: BatchThread
    client_options: dict[str, Any]
    on_error: Callable[[BaseException], None]

    def _new_consumer_thread(self) -> BatchThread:
        return BatchThread(self, loop=self.loop, beacon=self.beacon)

    @property
    def thread(self) -> BatchThread:
        return self._thread

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._thread.positions.clear()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self._thread.positions.clear()
        await super().on_partitions_assigned(assigned, generation_id)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if not self.flow_active:
            await self.can_resume_flow.wait()
        generation = self.app.consumer_generation_id
        wanted = [tp for tp in self._get_active_partitions() if tp in self._thread.positions]
        if not wanted:
            await asyncio.sleep(0.05)
            return
        try:
            wait = 0.05 if self.app.rebalancing else FETCH_WAIT
            batches = await self._thread.call_thread(self._thread.fetch, wanted, wait)
        except KafkaError as error:
            self.on_error(error)
            await asyncio.sleep(FETCH_WAIT)
            return
        except ConsumerStoppedError:  # the worker is leaving
            return
        for batch in batches:
            if not self.flow_active or generation != self.app.consumer_generation_id:
                return
            tp = TP(batch.topic, batch.partition)
            self._read_offset.pop(tp, None)  # or, after a seek, Faust drops what precedes its last offset
            fields = (batch.end - 1, time.time(), 0, None, None, batch, None, 0, 0, tp)
            yield tp, ConsumerMessage(*tp, *fields, generation_id=generation)  # type: ignore[arg-type]

    async def perform_seek(self) -> None:
        """Input is sought to the offsets in the restored state, not to the group's."""

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        """Offsets are committed only inside a checkpoint's transaction."""
        return False

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue blocks the fetcher, which is back-pressure enough. Faust may never resume `tp`."""

    async def verify_all_partitions_active(self) -> None:
        """Faust would report every partition as stuck, since it sees no commits."""
