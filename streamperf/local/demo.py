"""The simulated cluster, played in real time through a throw-away Kafka."""

import asyncio
import fcntl
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from streamperf.client.publish.publisher import AsyncPublisher
from streamperf.errors import StreamperfError
from streamperf.kafka.control import end_input
from streamperf.local.broker import LocalKafka
from streamperf.local.simulation import simulate
from streamperf.local.stack import Stack
from streamperf.model.events import NodeStatus
from streamperf.model.records import Counters
from streamperf.query.status.report import wait_until_caught_up
from streamperf.query.tail import tail_counters
from streamperf.settings import Settings
from streamperf.sink.database import DATABASE
from streamperf.sink.files import FILES, STORE

HISTORY_SECONDS = 3600
PATIENCE = 180.0

LABEL = "SIMULATED.txt"
_LABEL_TEXT = (
    "`streamperf demo` wrote this folder from a simulated cluster. The next demo replaces its files.\n"
)


@contextmanager
def demo_stack(out: Path, http_port: int) -> Iterator[Stack]:
    with _claimed(out), tempfile.TemporaryDirectory(prefix="streamperf-") as scratch:
        # With the user's own spool, the publisher would send real events to this Kafka, which is thrown away.
        settings = Settings(cluster="simulated", partitions=4, spool_dir=str(Path(scratch, "spool")))
        log = Path(scratch, "roles.log")
        try:
            with (
                log.open("ab") as output,
                Stack(settings, LocalKafka(Path(scratch)), out, http_port, output) as stack,
            ):
                yield stack
        except StreamperfError as error:
            last_words = log.read_text(errors="replace").splitlines()[-10:]
            raise StreamperfError("\n".join([str(error), *last_words])) from None


async def play(
    stack: Stack, seconds: float, seed: int, show: Callable[[Counters], None], say: Callable[[str], None]
) -> None:
    """Publish an hour of history at once, and `seconds` more as they happen. Returns when all is in the files."""
    playing = asyncio.create_task(_play(stack.settings, seconds, seed, show, say))
    while not playing.done():
        stack.check()
        await asyncio.wait([playing], timeout=0.5)
    playing.result()


async def _play(
    settings: Settings,
    seconds: float,
    seed: int,
    show: Callable[[Counters], None],
    say: Callable[[str], None],
) -> None:
    present = int(time.time())
    events = simulate(
        present - HISTORY_SECONDS, present + seconds, seed=seed, node_dies=present + seconds / 2
    )
    async with AsyncPublisher(settings=settings, timeout=PATIENCE) as publisher:
        for event in events:
            publisher.publish(event)
            if event.time >= present:
                break
        await _settle(publisher, settings)
        # The cluster stands still while its history loads, so a slow machine shows as much as a fast one.
        pause = time.time() - present
        showing = asyncio.create_task(tail_counters(settings, show, say, interval=1, count=None))
        for event in events:
            await asyncio.wait([showing], timeout=event.time + pause - time.time())
            if showing.done():
                showing.result()
            publisher.publish(replace(event, time=event.time + pause))
            if isinstance(event, NodeStatus) and not event.reachable:
                say(f"{event.node} has died. Its attempts are lost, and their workunits run again elsewhere.")
        showing.cancel()
        await _settle(publisher, settings)
    await end_input(settings)
    await wait_until_caught_up(settings, PATIENCE)
    await tail_counters(settings, show, say, interval=1, count=1)


async def _settle(publisher: AsyncPublisher, settings: Settings) -> None:
    if not await publisher.flush():
        raise StreamperfError("the local Kafka did not take the simulated events")
    await wait_until_caught_up(settings, PATIENCE)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Label the folder, and clear it of an earlier demo's books. Any other folder must be empty."""
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()) and not (out / LABEL).exists():
        raise StreamperfError(f"{out} holds files that are not a demo's. Name a new folder with --out.")
    with (out / LABEL).open("w") as label:
        print(_LABEL_TEXT, end="", file=label, flush=True)
        try:
            fcntl.flock(label, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamperfError(
                f"another demo is writing to {out}. Name a new folder with --out."
            ) from None
        for name in (*FILES, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm"):
            (out / name).unlink(missing_ok=True)
        shutil.rmtree(out / STORE, ignore_errors=True)
        yield
