"""Bare aiokafka, fetching and decoding: what any worker on this client must pay."""

import sys

import msgspec
import uvloop
from aiokafka import AIOKafkaConsumer

broker, cluster, _ = sys.argv[1:]


async def main():
    options = {"group_id": f"{cluster}.workers", "auto_offset_reset": "earliest", "enable_auto_commit": False}
    async with AIOKafkaConsumer(f"{cluster}.events", bootstrap_servers=broker, **options) as consumer:
        print("working", flush=True)
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    msgspec.msgpack.decode(record.value)
            await consumer.commit()


uvloop.run(main())
