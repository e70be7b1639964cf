"""The worker process: it runs the engine, and starts afresh after trouble with Kafka."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import time
from typing import NoReturn

import uvloop
from aiokafka.errors import KafkaError
from prometheus_client import generate_latest

from streamperf.engine import metrics
from streamperf.engine.app import FAILURES, Engine, Stalled
from streamperf.engine.presence import Presence
from streamperf.engine.shard import Resources
from streamperf.errors import StreamperfError
from streamperf.health import STALLED_EXIT_STATUS, Vitals
from streamperf.kafka.connection import BrokerUnreachable, explaining_denials, open_consumer, open_producer
from streamperf.kafka.expansion import bound_expansion
from streamperf.kafka.probe import find_broker
from streamperf.kafka.topics import ensure_topics
from streamperf.settings import Settings
from streamperf.state.archive_reader import open_archive
from streamperf.state.notes import read_notes

log = logging.getLogger(__name__)

# Set in a restarted worker, to the time at which its trouble began.
_TROUBLE_SINCE = "_STREAMPERF_TROUBLE_SINCE"
_TRANSIENT = (KafkaError, ConnectionError, TimeoutError, BrokerUnreachable, asyncio.CancelledError)
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# A failure after this long is new trouble. A commit proves less: another partition may fail every time.
STEADY_SECONDS = 60.0
RETRY_SECONDS = 0.5
LEAVING_SECONDS = 3.0
STOPPING_SECONDS = 10


def run_worker(settings: Settings, health_address: str | None) -> NoReturn:
    """Work until SIGTERM or SIGINT, and end the process."""
    vitals = Vitals(settings.stall_timeout, lambda: generate_latest(metrics.REGISTRY))
    vitals.start(health_address)
    # The state holds no cycles, and the collector would walk it again and again.
    gc.set_threshold(100_000, 10, 100)
    bound_expansion()
    uvloop.run(_work(settings, vitals))


async def _work(settings: Settings, vitals: Vitals) -> NoReturn:
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()

    def stop() -> None:
        stopping.set()
        loop.call_later(STOPPING_SECONDS if vitals.ready else 1, _exit, 0)

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    resources, engine, failure, began = None, None, None, time.time()
    # Nothing is closed in order: Kafka holds all the state, and a failed producer would wait for ever.
    clients = contextlib.AsyncExitStack()
    try:
        with explaining_denials(settings):
            if _TROUBLE_SINCE in os.environ:
                await _wait_for_kafka(settings)
            resources = await _connect(settings, vitals, clients)
            engine = Engine(resources, vitals)
            await engine.run(stopping.is_set)
    except FAILURES as error:
        failure = error
    vitals.ready = False
    if engine is not None:
        with contextlib.suppress(*FAILURES):
            await asyncio.wait_for(engine.leave(), LEAVING_SECONDS)
    # Only a worker that never reached Kafka gives up at once: its settings are the likely cause.
    if isinstance(failure, _TRANSIENT) and (engine is not None or _TROUBLE_SINCE in os.environ):
        await _restart(settings, failure, began, stopping)
    if resources is not None:
        with contextlib.suppress(*FAILURES):
            await asyncio.wait_for(resources.presence.sign_off(failure), LEAVING_SECONDS)
    if failure is None:
        _exit(0)
    expected = isinstance(failure, (StreamperfError, *_TRANSIENT))
    log.error("%s", failure, exc_info=None if expected else failure)
    _exit(STALLED_EXIT_STATUS if isinstance(failure, Stalled) else 1)


async def _connect(settings: Settings, vitals: Vitals, clients: contextlib.AsyncExitStack) -> Resources:
    partitions = await ensure_topics(settings, strictly=True)
    producer = await clients.enter_async_context(open_producer(settings, enable_idempotence=False))
    presence = Presence(settings, producer)
    async with asyncio.timeout(3 * settings.connect_timeout):
        await presence.announce()
        notes = await read_notes(settings)
        await presence.forget(notes.workers)
    return Resources(
        settings=settings,
        partitions=partitions,
        presence=presence,
        archive=await clients.enter_async_context(open_archive(settings)),
        inspector=await clients.enter_async_context(
            open_consumer(settings, isolation_level="read_uncommitted")
        ),
        set_aside=notes.set_aside,
        cautious=asyncio.Lock(),
        on_progress=vitals.beat,
    )


async def _wait_for_kafka(settings: Settings) -> None:
    """The watchdog limits the wait."""
    while True:
        with contextlib.suppress(BrokerUnreachable):
            await find_broker(settings)
            return
        await asyncio.sleep(RETRY_SECONDS)


async def _restart(
    settings: Settings, failure: BaseException, began: float, stopping: asyncio.Event
) -> NoReturn:
    """Replace this process with a new one, which trusts nothing but what was committed."""
    if time.time() - began > STEADY_SECONDS:
        os.environ.pop(_TROUBLE_SINCE, None)
    trouble = time.time() - float(os.environ.setdefault(_TROUBLE_SINCE, str(time.time())))
    # From here on a signal ends the process by itself. The loop's handler would lose it in the exec.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: _exit(0))
    await asyncio.sleep(RETRY_SECONDS)
    if stopping.is_set():
        log.warning("leaving at the last checkpoint, after %r", failure)
        _exit(0)
    if trouble > settings.stall_timeout:
        log.error("failing again and again for %.0f s, so exiting: %r", trouble, failure)
        _exit(STALLED_EXIT_STATUS)
    log.warning("starting again from the last checkpoint, after %r", failure)
    os.execv(sys.executable, sys.orig_argv)


def _exit(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)
