"""The sink as a role: follows the journal into a folder, through broker restarts and full disks."""

import asyncio
import gc
import logging
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from streamperf.errors import StreamperfError
from streamperf.health import Vitals
from streamperf.kafka.connection import BrokerUnreachable, ConnectionFailure, open_consumer, open_producer
from streamperf.kafka.stopping import FAREWELL_SECONDS, run_until_stopped
from streamperf.kafka.topic_ids import topic_ids
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import encode_msgpack
from streamperf.model.journal import JournalEntry
from streamperf.settings import Settings
from streamperf.sink import rebuild
from streamperf.sink.database import CannotWrite, Gap, Origin, rebuild_advice
from streamperf.sink.files import COMMIT_LOCK
from streamperf.sink.folder import Folder
from streamperf.sink.journal import BATCH_BYTES, LINGER, Batch, Diverged, JournalReader
from streamperf.sink.prepared import Prepared
from streamperf.sink.problems import problems_of
from streamperf.sink.progress import PROGRESS_VERSION, REPORT_INTERVAL, SinkProgress
from streamperf.sink.slices import WHOLE, Slice, slices_in
from streamperf.state.books import open_books

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_REQUEST_SECONDS = 10
_DELTA_BYTES = 40
_COMMIT_BYTES = 24 * 2**20
# A backup or a rotation takes the commit lock for less than this.
_LONG_PAUSE_SECONDS = 5.0


async def run_sink(
    settings: Settings, out: Path, health: str | None = None, accept_gaps: bool = False, own: Slice = WHOLE
) -> None:
    """Run until SIGTERM or SIGINT."""
    # A batch is a great many small objects and no cycles, which the collector would scan again and again.
    gc.set_threshold(100_000, 10, 100)
    # The committing thread needs the interpreter often and briefly.
    sys.setswitchinterval(0.0005)
    vitals = Vitals(settings.stall_timeout)
    vitals.start(health)
    slices_in(out, own)
    with Folder(own.folder_in(out), vitals.beat) as folder:
        folder.claim(own)
        await run_until_stopped(Sink(settings, folder, vitals, accept_gaps).run(), asyncio.Event())


class _Commit:
    def __init__(self) -> None:
        self.prepared, self.size = Prepared(), 0
        self.offsets: dict[int, int] = {}
        self.marks: dict[int, int] = {}

    def add(self, batch: Batch) -> None:
        self.prepared.add(batch.entries)
        self.size += batch.size
        self.offsets |= batch.offsets
        self.marks |= batch.marks


async def _in_thread(work: Callable[..., None], *arguments: object) -> None:
    """A cancellation waits for it, so that it is never cut short."""
    running = asyncio.get_running_loop().run_in_executor(None, work, *arguments)
    try:
        await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)


class Sink:
    def __init__(self, settings: Settings, folder: Folder, vitals: Vitals, accept_gaps: bool) -> None:
        self._settings = settings
        self._folder = folder
        self._vitals = vitals
        self._accept_gaps = accept_gaps
        # The folder as of the last commit that reached the files.
        self._written = folder.state
        self._trouble = ""
        self._reported = 0.0

    async def run(self) -> None:
        # Before any topic is created under a mistyped name.
        if (origin := self._written.origin) and origin.cluster != self._settings.cluster:
            self._folder.follow(Origin(self._settings.cluster, ""))
        while True:
            self._vitals.beat()
            try:
                await self._connect()
            except asyncio.CancelledError:
                # aiokafka can let the cancellation of one of its own tasks escape, which is no order to stop.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                self._note(f"the connection to Kafka at {self._settings.broker} was lost")
            except OffsetOutOfRangeError:
                self._note("the journal no longer has the sink's offset")
            except (ConnectionFailure, CannotWrite) as error:
                # Settings that have worked before are not to blame: a broker that restarts can refuse a login.
                if not (self._reported or isinstance(error, BrokerUnreachable | CannotWrite)):
                    raise
                self._note(str(error))
            except (KafkaError, TimeoutError) as error:
                self._note(f"Kafka at {self._settings.broker} is not answering as it should ({error!r}).")
            await asyncio.sleep(_RETRY_SECONDS)

    async def _connect(self) -> None:
        count, own = await ensure_topics(self._settings), self._written.slice
        if own.of > count:
            raise StreamperfError(
                f"cluster {self._settings.cluster} has {count} partitions, which {own.of} sinks cannot split. "
                f"Remove {self._folder.path}, and start fewer."
            )
        partitions = filter(own.has, range(count))
        # Only the latest progress matters, so the producer need not keep at an old record.
        options = {"enable_idempotence": False, "request_timeout_ms": _REQUEST_SECONDS * 1000}
        async with (
            open_producer(self._settings, **options) as self._producer,
            open_consumer(
                self._settings, auto_offset_reset="none", fetch_max_wait_ms=2000, request_timeout_ms=15_000
            ) as consumer,
        ):
            try:
                await self._follow(JournalReader(consumer, self._settings.topic("journal"), partitions))
            except asyncio.CancelledError:
                await self._farewell("")
                raise
            except (StreamperfError, OSError) as error:
                if not isinstance(error, TimeoutError):
                    await self._farewell(str(error))
                raise

    async def _follow(self, reader: JournalReader) -> None:
        await self._check_origin()
        try:
            await self._catch_up(reader)
        except Diverged as error:
            with self._folder.changing() as self._written:
                self._written.diverged.add(error.partition)
            raise StreamperfError(f"{error} {rebuild_advice(self._folder.path)}") from None

    async def _catch_up(self, reader: JournalReader) -> None:
        state = self._folder.state
        if state.rebuilding or (not state.entries and await reader.gaps(state)):
            await self._refill(await reader.starts())
        elif state.forgotten and self._accept_gaps:
            with self._folder.changing() as state:
                state.forgotten = False
        if gaps := await reader.gaps(self._folder.state):
            self._skip(gaps)
        reader.seek(self._folder.state)
        log.info("writing cluster %s to %s", self._settings.cluster, self._folder.path)
        await self._copy(reader)

    async def _copy(self, reader: JournalReader) -> None:
        """One commit runs in a thread, while the next is read and prepared."""
        committing = asyncio.create_task(self._commit(_Commit()))
        try:
            while True:
                commit = _Commit()
                commit.add(batch := await reader.read(REPORT_INTERVAL))
                # A sink that is behind makes large commits, which go straight into files of the store.
                while batch.size >= BATCH_BYTES and commit.size < _COMMIT_BYTES:
                    commit.add(batch := await reader.read(LINGER))
                await committing
                if commit.offsets:
                    await self._check_origin()
                committing = asyncio.create_task(self._commit(commit))
                await asyncio.sleep(0)
        finally:
            committing.cancel()
            await asyncio.gather(committing, return_exceptions=True)

    async def _refill(self, starts: dict[int, int]) -> None:
        """The journal no longer starts at the beginning, so take the books from the workers' own state."""
        log.info(
            "filling %s from Kafka's state and archive, once a worker has run",
            self._folder.path,
        )
        rebuild.start_refill(self._folder)
        self._written = self._folder.state
        filling = asyncio.create_task(self._restate(starts))
        try:
            while not (await asyncio.wait([filling], timeout=REPORT_INTERVAL))[0]:
                self._vitals.beat()
                await self._report()
        finally:
            filling.cancel()
            await asyncio.wait([filling])
        filling.result()

    async def _restate(self, starts: dict[int, int]) -> None:
        async with open_books(self._settings) as books:
            for done, (number, start) in enumerate(sorted(starts.items()), 1):
                snapshot = await books.snapshot(number, upgraded=True)
                entries: list[JournalEntry] = []
                size = 0
                async for entry in snapshot.restate():
                    entries.append(entry)
                    size += (
                        sum(map(len, entry.attempts))
                        + sum(map(len, entry.jobs))
                        + _DELTA_BYTES * len(entry.deltas)
                    )
                    if size > BATCH_BYTES:
                        rebuild.refill(self._folder, entries)
                        entries, size = [], 0
                rebuild.refill(self._folder, entries)
                with self._folder.changing() as state:
                    # What retention had taken after the snapshot's offset is only markers and importers' rejects.
                    state.offsets[number], state.marks[number] = (
                        max(start, snapshot.journal_offset),
                        snapshot.mark,
                    )
                    state.forgotten |= snapshot.forgot
                log.info("%d of %d partitions are in, with %s jobs", done, len(starts), f"{state.jobs:,}")
        with closing(rebuild.write_files(self._folder)) as steps:
            for _ in steps:
                await asyncio.sleep(0)

    async def _check_origin(self) -> None:
        [identity] = (await topic_ids(self._producer.client, [self._settings.topic("journal")])).values()
        try:
            self._folder.follow(Origin(self._settings.cluster, identity))
        except StreamperfError:
            self._written.offsets = {}
            raise

    def _skip(self, gaps: Sequence[Gap]) -> None:
        places = ", ".join(f"partition {gap.partition} offsets {gap.start}-{gap.end - 1}" for gap in gaps)
        loss = f"retention deleted part of {self._settings.topic('journal')} before this folder had it ({places})"
        if not self._accept_gaps:
            raise StreamperfError(
                f"{loss}. {rebuild_advice(self._folder.path)} To go on as it is, with those lines missing and "
                "the counter history off by what they held, start the sink with --accept-gaps."
            )
        log.warning("%s; going on without it", loss)
        self._folder.skip(gaps)

    async def _commit(self, commit: _Commit) -> None:
        began = time.monotonic()
        while True:
            self._vitals.beat()
            if not self._folder.reserve_commit():
                if time.monotonic() - began > _LONG_PAUSE_SECONDS:
                    self._note(
                        f"another process holds {self._folder.path / COMMIT_LOCK}. End it, or let it finish."
                    )
                await self._report()
                await asyncio.sleep(0.05)
                continue
            try:
                await _in_thread(self._folder.commit, commit.prepared, commit.offsets, commit.marks)
            except CannotWrite as error:
                if commit.offsets.items() <= self._folder.state.offsets.items():
                    commit = _Commit()
                self._note(str(error))
                await self._report()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._written = self._folder.state
                self._note("")
                # Having caught up is worth telling at once: `status --wait` is waiting for it.
                await self._report(at_once=bool(commit.offsets))
                return

    def _note(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.log(logging.WARNING if trouble else logging.INFO, "%s", trouble or "writing again")
        self._trouble = trouble
        self._vitals.ready = not trouble

    async def _report(self, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._reported > REPORT_INTERVAL * 0.9:
            self._reported = time.monotonic()
            async with asyncio.timeout(_REQUEST_SECONDS):
                await self._publish(self._trouble, stopped=False)

    async def _farewell(self, error: str) -> None:
        self._vitals.ready = False
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self._publish(error, stopped=True)

    async def _publish(self, error: str, stopped: bool) -> None:
        folder = _encodable(str(self._folder.path.absolute()))
        progress = SinkProgress(
            v=PROGRESS_VERSION,
            id=self._written.id,
            host=socket.gethostname(),
            folder=folder,
            time=time.time(),
            stopped=stopped,
            offsets=self._written.offsets,
            gaps=self._written.gaps,
            jobs=self._written.jobs,
            rejected=self._written.rejected,
            corrected_lines=self._written.corrected,
            error=_encodable(error),
            problems=problems_of(self._written, Path(folder)),
            slice=self._written.slice,
        )
        await self._producer.send_and_wait(
            self._settings.topic("sinks"), encode_msgpack(progress), progress.id.encode(), partition=0
        )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
