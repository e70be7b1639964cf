"""`streamperf run`: a finite input, taken to its end."""

import asyncio
import contextlib
import gc
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import uvloop
from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.importing.importer import Importer
from streamperf.importing.publishing import publish
from streamperf.kafka.control import end_input
from streamperf.kafka.topics import ensure_topics
from streamperf.kafka.usage import cluster_in_use
from streamperf.local.broker import LocalKafka
from streamperf.local.in_process import InProcessCluster
from streamperf.local.ports import free_port
from streamperf.local.stack import is_ready
from streamperf.local.supervisor import Supervisor
from streamperf.model.codec import decode_record
from streamperf.model.journal import JournalEntry
from streamperf.model.records import Rejected
from streamperf.query.status.report import wait_until_caught_up
from streamperf.query.usage.unsealed import keep_running, started_jobs
from streamperf.settings import Settings
from streamperf.sink.database import DATABASE
from streamperf.sink.folder import Folder

EVENTS_PER_COMMIT = 40_000
# A run waits for its input's end instead of for stragglers, so its result cannot depend on the machine's speed.
FOR_EVER = 1e10
# In the folder of a run on a cluster of the user's choice: that cluster's name.
MARK = "run.cluster"


def run_in_process(settings: Settings, importer: Importer, out: Path) -> None:
    _require_new(out)
    gc.set_threshold(100_000, 10, 100)  # as in a worker: a checkpoint makes many objects, and no cycles
    with (
        Folder(out) as folder,
        contextlib.closing(InProcessCluster(settings, time.time(), only_journal=True)) as cluster,
    ):
        entries, pending = [], 0
        for batch in importer.batches():
            cluster.apply(batch.events)
            entries.append(JournalEntry(rejected=batch.rejected))
            pending += len(batch.events) + len(batch.rejected)
            if pending >= EVENTS_PER_COMMIT:
                folder.commit(entries + [checkpoint.journal for checkpoint in cluster.checkpoints()], {})
                entries, pending = [], 0
        for checkpoint in cluster.end_input(time.time()):
            folder.commit([*entries, checkpoint.journal], {})
            entries = []
        keep_running(out, cluster.open_jobs())


def run_on_local_kafka(settings: Settings, importer: Importer, out: Path, say: Callable[[str], None]) -> None:
    _require_new(out)
    with tempfile.TemporaryDirectory(prefix="streamperf-") as data:
        say("Starting a local Kafka")
        kafka = LocalKafka(Path(data))
        try:
            kafka.start()
            _run_roles(kafka.serving(settings), importer, out, say)
            keep_running(out, uvloop.run(started_jobs(kafka.serving(settings))))
        finally:
            kafka.kill()


def obstacle(settings: Settings, out: Path) -> str | None:
    """Why a run must leave the settings' cluster alone. It may go on only with the books of an earlier run."""
    mark = out / MARK
    own_books = (out / DATABASE).exists() and mark.exists() and mark.read_text() == settings.cluster + "\n"
    if not own_books:
        _require_new(out)
    return uvloop.run(cluster_in_use(settings, books_allowed=own_books))


def run_on_kafka(settings: Settings, importer: Importer, out: Path, say: Callable[[str], None]) -> None:
    """Run on a cluster to which there is no `obstacle`."""
    goes_on = (out / DATABASE).exists()
    out.mkdir(parents=True, exist_ok=True)
    (out / MARK).write_text(settings.cluster + "\n")
    _run_roles(settings, importer, out, say, goes_on)


def _run_roles(
    settings: Settings, importer: Importer, out: Path, say: Callable[[str], None], goes_on: bool = False
) -> None:
    uvloop.run(ensure_topics(settings))
    with Supervisor(replace(settings, grace=FOR_EVER, job_idle=FOR_EVER)) as roles:
        roles.start("sink", "--out", out, "--health", port := free_port())
        # The sink refuses a folder of other topics, and must have done so before anything is written to them.
        while goes_on and not is_ready(port):
            roles.check()
            time.sleep(0.1)
        roles.start("worker")
        uvloop.run(_watch(roles, settings, importer, say))


def rejects_since(out: Path, size: int) -> Counter[str]:
    """How many of each kind `rejected.jsonl` has gained since it had this size."""
    with (out / "rejected.jsonl").open("rb") as file:
        file.seek(size)
        return Counter(decode_record(line, Rejected).kind for line in file)


async def _watch(
    roles: Supervisor, settings: Settings, importer: Importer, say: Callable[[str], None]
) -> None:
    async def feed() -> None:
        await publish(settings, importer)
        await end_input(settings)
        say("Waiting for the worker and the sink")
        await wait_until_caught_up(settings, None)

    feeding = asyncio.create_task(feed())
    while not feeding.done():
        roles.check()
        await asyncio.wait([feeding], timeout=0.2)
    feeding.result()


def _require_new(out: Path) -> None:
    if (out / DATABASE).exists():
        raise StreamperfError(
            f"{out} already holds results, and a new run would not know their jobs. Name another --out or remove "
            "it; to add files to the same books over time, use `streamperf up` and `streamperf import`."
        )
