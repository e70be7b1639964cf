"""Ending work that uses aiokafka, which can swallow a cancellation or wait for a broker for ever."""

import asyncio
import inspect
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.errors import ProducerClosed

# How long a cancelled task may tidy up before it is cancelled again.
FAREWELL_SECONDS = 2.0


async def cancel_until_done(task: asyncio.Task[Any]) -> None:
    while task.cancel():
        await asyncio.wait([task], timeout=FAREWELL_SECONDS)


async def run_until_stopped(work: Coroutine[Any, Any, None], stop: asyncio.Event, grace: float = 0) -> None:
    """SIGTERM and SIGINT set `stop`. The work then has `grace` seconds to end by itself, and is cancelled."""
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: stop.set())
    await stop.wait()
    await asyncio.wait([task], timeout=grace)
    await cancel_until_done(task)
    if not task.cancelled():
        task.result()


async def stop_client(client: Any, connections: AIOKafkaClient) -> None:
    """aiokafka lets the cancellation of its own tasks escape, if it is stopped while one waits to retry."""
    task = asyncio.current_task()
    assert task is not None
    cancellations = task.cancelling()
    try:
        await client.stop()
    except asyncio.CancelledError:
        if task.cancelling() > cancellations:
            raise
        await connections.close()


async def stop_producer(producer: AIOKafkaProducer, patience: float) -> None:
    """Sends that are still unacknowledged after `patience` seconds fail with ProducerClosed."""
    stopped = False
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await stop_client(producer, producer.client)
                stopped = True
    finally:
        if not stopped:
            await _abandon(producer)


async def _abandon(producer: AIOKafkaProducer) -> None:
    # aiokafka never lets an idempotent batch expire, has no way to give one up, and keeps no list of its requests.
    owners = (producer._sender, producer._message_accumulator)
    tasks = [task for task in asyncio.all_tasks() if any(_is_method_of(task, owner) for owner in owners)]
    await asyncio.gather(*map(cancel_until_done, tasks))
    producer._message_accumulator.fail_all(ProducerClosed())
    await producer.client.close()


def _is_method_of(task: asyncio.Task[Any], owner: object) -> bool:
    coroutine = task.get_coro()
    return inspect.iscoroutine(coroutine) and inspect.getcoroutinelocals(coroutine).get("self") is owner
