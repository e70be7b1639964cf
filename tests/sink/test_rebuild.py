"""A folder made again from what Kafka keeps, behind a real worker."""

import asyncio
import json

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from msgspec.structs import replace

from streamperf.kafka.connection import open_admin, open_consumer
from streamperf.sink import rebuild
from streamperf.sink.folder import Folder
from streamperf.sink.reader import FolderReader
from tests.export.test_files import export
from tests.sink.entries import lines, whole_jobs
from tests.sink.test_service import jobs_in, refusal, sink, until
from tests.support import streamperf

T = 1_700_000_040


def job(name, seconds=100, version=0):
    return [
        {"type": "work.checkout", "time": T, "job": name, "client_id": "n1", "cores": 4},
        {"type": "work.deliver", "time": T + seconds, "job": name, "version": version},
        {"type": "job.end", "time": T + 500, "job": name, "events": 3},
    ]


async def send(settings, *events):
    text = "\n".join(map(json.dumps, events))
    await asyncio.to_thread(streamperf, "import", "-", settings=settings, input=text, check=True)


async def expire_journal(settings):
    places = [TopicPartition(settings.topic("journal"), number) for number in range(settings.partitions)]
    async with open_consumer(settings) as consumer, open_admin(settings) as admin:
        ends = await consumer.end_offsets(places)
        await admin.delete_records({place: RecordsToDelete(end) for place, end in ends.items()})


def books_of(path):
    with FolderReader(path) as books:
        history = msgspec.to_builtins(list(books.windows(T - 60, T + 600, 60)))
        return history, sorted(job.job for job in books.jobs().jobs), export(path, "csv"), books.caveat


def billed(path):
    with FolderReader(path) as books:
        return {record.job: record.wallclock for record in books.attempts()}


async def test_a_new_or_damaged_folder_gets_the_whole_books_after_the_journal_has_gone(
    settings, spawn, tmp_path
):
    settings = replace(settings, partitions=2, grace=0.2)
    first, new, behind = tmp_path / "first", tmp_path / "new", tmp_path / "behind"
    spawn("worker", settings=settings)
    node = {"type": "node.status", "time": T, "node": "n1", "state": "online", "cores": 8}
    running = {"type": "work.checkout", "time": T, "job": "running", "client_id": "n1", "cores": 2}
    async with sink(settings, first) as following:
        async with sink(settings, behind):
            await send(settings, node, running, *job("a"), *job("b"), *job("wrong"))
            await until(lambda: len(jobs_in(behind)) == 3)
        await send(
            settings, *job("a", 200, version=1), {"type": "job.retract", "time": T + 900, "job": "wrong"}
        )
        await until(lambda: billed(first) == {"a": 200, "b": 100})
        await expire_journal(settings)

        assert "streamperf rebuild" in str(await refusal(settings, behind))
        assert jobs_in(rebuild.empty_for_refill(behind)) == ["a", "b", "wrong"]
        with FolderReader(behind) as books:
            assert "being filled" in books.caveat
        # As if a sink had been killed while it filled the folder.
        with Folder(behind) as folder:
            folder.follow(following.state.origin)
            rebuild.refill(folder, [whole_jobs("a")])
        async with sink(settings, new), sink(settings, behind):
            await until(lambda: jobs_in(new) == jobs_in(behind) == ["a", "b"])
            await send(settings, *job("c"), *job("b", 300, version=1))
            await until(
                lambda: all(billed(path) == {"a": 200, "b": 300, "c": 100} for path in (first, new, behind))
            )
    assert books_of(new) == books_of(behind) == books_of(first)
    assert books_of(new)[0][-1]["value"]["cores"]["busy"] == 2
    assert [row.split("\t")[0] for row in lines(new / "workload.gwf")] == ["1", "2", "3"]
