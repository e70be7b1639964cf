"""A Faust table with one row per partition: its shard. Faust assigns, rebalances and replays the changelog."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any, cast

import faust
from faust.stores import memory
from faust.tables import TableManager
from faust.types import TP, EventT, StoreT

from streamperf.engine.consumer import BatchConsumer
from streamperf.engine.shard import Resources, Shard
from streamperf.engine.transaction import Writer


class ShardStore(memory.Store[int, Shard]):
    table: "ShardTable"
    data: dict[int, Shard]
    _generation = -1

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        """Faust calls this before recovery, which is the moment to fence each partition's former owner."""
        topic = self.table.changelog_topic.get_topic_name()
        owned = {tp.partition for tp in assigned if tp.topic == topic}
        # In a generation that this worker missed, another may have owned any of them.
        kept = owned & set(self.data) if generation_id == self._generation + 1 else set()
        self._generation = generation_id
        try:
            for number in set(self.data) - kept:
                await self.data.pop(number).close()
            await asyncio.gather(*(self._take_over(TP(topic, number)) for number in owned - kept))
        except Exception as error:  # Faust would log it as a crash
            self.table.on_error(error)

    async def _take_over(self, changelog: TP) -> None:
        kind, resources = self.table.kind, self.table.resources
        began = time.monotonic()
        writer = await Writer.fence(resources.settings, f"{kind.changelog_name}-{changelog.partition}")
        writer.now = resources.presence.now
        shard = kind(resources, changelog.partition, writer)
        shard.fenced_at = began
        await shard.survey()
        cast(BatchConsumer, self.app.consumer).thread.starts[changelog] = shard.changelog_position
        self.data[changelog.partition] = shard

    def persisted_offset(self, tp: TP) -> int:
        """Without this, each rebalance would replay the changelogs of the partitions that were kept."""
        return shard.changelog_position - 1 if (shard := self.data.get(tp.partition)) else -1

    def apply_changelog_batch(
        self, batch: Iterable[EventT[Any]], to_key: Callable[[Any], Any], to_value: Callable[[Any], Any]
    ) -> None:
        try:
            for event in batch:
                if (shard := self.data.get(event.message.partition)) is not None:
                    shard.replay(event.value)  # type: ignore[arg-type]
                    self.table.resources.on_progress()
        except Exception as error:  # Faust's recovery would log it and go on
            self.table.on_error(error)


class PromptTables(TableManager):
    async def on_start(self) -> None:
        """Faust first sleeps for a second, in case more tables are declared."""
        await self._update_channels()
        await self.recovery.start()


class ShardTable(faust.Table[int, Shard]):
    kind: type[Shard]
    resources: Resources
    on_error: Callable[[BaseException], None]

    def _new_store(self) -> StoreT[int, Shard]:
        return ShardStore("memory://", self.app, self, table_name=self.name)

    def shards(self) -> list[Shard]:
        return list(self.data.values())
