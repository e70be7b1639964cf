"""The worker process: it runs the engine, and starts afresh after trouble with Kafka."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
import time
from typing import NoReturn

import uvloop
from aiokafka.errors import KafkaError

from streamperf.engine.app import Engine
from streamperf.engine.shard import Resources
from streamperf.errors import StreamperfError
from streamperf.health import STALLED_EXIT_STATUS, Vitals
from streamperf.kafka.archive import open_archive
from streamperf.kafka.connection import BrokerUnreachable, open_producer
from streamperf.kafka.topics import ensure_topics
from streamperf.settings import Settings

log = logging.getLogger(__name__)

# When a restarted worker's trouble began, if it has committed nothing since.
_TROUBLE_SINCE = "_STREAMPERF_TROUBLE_SINCE"
_RESTARTED = "_STREAMPERF_RESTARTED"
_TRANSIENT = (KafkaError, ConnectionError, TimeoutError, BrokerUnreachable)
LEAVING_SECONDS = 3.0
STOPPING_SECONDS = 10


def run_worker(settings: Settings, health_address: str | None) -> NoReturn:
    vitals = Vitals(settings.stall_timeout)
    vitals.start(health_address)
    # The state holds no cycles, and the collector would walk it again and again.
    gc.set_threshold(100_000, 10, 100)
    uvloop.run(_work(settings, vitals))


async def _work(settings: Settings, vitals: Vitals) -> NoReturn:
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()

    def stop() -> None:
        stopping.set()
        loop.call_later(STOPPING_SECONDS if vitals.ready else 1, _exit, 0)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    engine = None
    # Nothing is closed in order: Kafka holds all the state, and a failed producer would wait for ever.
    clients = contextlib.AsyncExitStack()
    try:
        resources = Resources(
            settings=settings,
            partitions=await ensure_topics(settings),
            worker=f"{socket.gethostname()}:{os.getpid()}",
            producer=await clients.enter_async_context(open_producer(settings, enable_idempotence=False)),
            archive=await clients.enter_async_context(open_archive(settings)),
            on_progress=vitals.beat,
            on_commit=lambda: _note_commit(vitals),
        )
        os.environ[_RESTARTED] = "1"
        engine = Engine(resources, vitals)
        await engine.run(stopping.is_set)
        failure = None
    except Exception as error:
        failure = error
    if engine is not None:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(engine.leave(), LEAVING_SECONDS)
    if failure is None:
        _exit(0)
    if isinstance(failure, _TRANSIENT) and _RESTARTED in os.environ and not stopping.is_set():
        _restart(settings, failure)
    log.error(
        "%s", failure, exc_info=None if isinstance(failure, (StreamperfError, *_TRANSIENT)) else failure
    )
    _exit(1)


def _note_commit(vitals: Vitals) -> None:
    vitals.beat()
    os.environ.pop(_TROUBLE_SINCE, None)


def _restart(settings: Settings, failure: Exception) -> NoReturn:
    """Replace this process with a new one, which trusts nothing but what was committed."""
    since = float(os.environ.setdefault(_TROUBLE_SINCE, str(time.time())))
    if time.time() - since > settings.stall_timeout:
        log.error("no checkpoint for %.0f s, so exiting: %r", time.time() - since, failure)
        _exit(STALLED_EXIT_STATUS)
    log.warning("starting again from the last checkpoint, after %r", failure)
    time.sleep(0.5)
    os.execv(sys.executable, sys.orig_argv)


def _exit(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)
