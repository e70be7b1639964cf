"""The sink behind a real broker. The tests write the journal themselves, as workers and importers do."""

import asyncio
import os
import resource
import socket
import urllib.error
import urllib.request
from contextlib import asynccontextmanager, suppress

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from msgspec.structs import replace

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.health import Vitals
from streamperf.kafka.connection import open_admin, open_producer
from streamperf.kafka.pieces import split
from streamperf.kafka.topics import ensure_topics
from streamperf.local.broker import LocalKafka
from streamperf.model.codec import encode_msgpack
from streamperf.model.journal import JournalEntry
from streamperf.query.status.report import take_status
from streamperf.settings import Settings
from streamperf.sink.backup import back_up
from streamperf.sink.database import Gap
from streamperf.sink.files import FILES
from streamperf.sink.folder import Folder
from streamperf.sink.journal import JournalReader
from streamperf.sink.reader import FolderReader
from streamperf.sink.service import Sink
from tests.sink.entries import attempt, lines, whole_jobs
from tests.support import streamperf


def pieces(entry):
    return split(encode_msgpack(entry))


def huge(job):
    return pieces(JournalEntry(attempts=[attempt(job, reason="x" * 2_500_000)]))


async def publish(settings, *values, partition=0, key=None):
    await ensure_topics(settings)
    async with open_producer(settings) as producer:
        for value in values:
            await producer.send_and_wait(settings.topic("journal"), value, key, partition)


async def delete_before(settings, offset):
    async with open_admin(settings) as admin:
        await admin.delete_records({TopicPartition(settings.topic("journal"), 0): RecordsToDelete(offset)})


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


async def finding(settings, code):
    async with asyncio.timeout(120):
        while not (found := [f for f in (await take_status(settings)).findings if f.code == code]):
            await asyncio.sleep(0.2)
    return found[0]


def jobs_in(path):
    return sorted(line.split(":")[4] for line in lines(path / "accounting"))


@asynccontextmanager
async def sink(settings, path, accept_gaps=False):
    """Runs beside the block, and its failure comes out in an ExceptionGroup."""
    with Folder(path) as folder:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(Sink(settings, folder, Vitals(120), accept_gaps).run())
            yield folder
            task.cancel()


async def drain(settings, path, offsets, **options):
    async with sink(settings, path, **options) as folder:
        await until(lambda: folder.state.offsets == offsets)


async def refusal(settings, path):
    with pytest.raises(ExceptionGroup) as caught:
        await drain(settings, path, None)
    [error] = caught.value.exceptions
    assert isinstance(error, StreamperfError)
    return error


async def test_only_committed_entries_are_written_and_offsets_reach_the_end(settings, tmp_path):
    await ensure_topics(settings)
    async with open_producer(settings, transactional_id=settings.cluster) as producer:
        for job, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
            await producer.begin_transaction()
            await producer.send_and_wait(settings.topic("journal"), *pieces(whole_jobs(job)), partition=1)
            await end()
    await drain(settings, tmp_path, {1: 4})
    assert jobs_in(tmp_path) == ["kept"]


async def test_a_stop_among_the_pieces_of_an_entry_and_an_importers_record_loses_neither(settings, tmp_path):
    first, *rest = huge("huge")
    await publish(settings, *pieces(whole_jobs("before")), first)
    await publish(settings, *pieces(whole_jobs("between")), key=b"import")
    await drain(settings, tmp_path, {0: 1})
    await publish(settings, *rest)
    await drain(settings, tmp_path, {0: 5})
    assert jobs_in(tmp_path) == ["before", "between", "huge"]


async def test_a_restored_backup_catches_up_with_each_line_once(settings, tmp_path):
    out, backup = tmp_path / "out", tmp_path / "backup"
    async with sink(settings, out):
        await publish(settings, *pieces(whole_jobs("a")))
        await until(lambda: jobs_in(out))
        back_up(out, backup)
        await publish(settings, *pieces(whole_jobs("b")), *pieces(whole_jobs("c")))
        await until(lambda: len(jobs_in(out)) == 3)
    assert jobs_in(backup) == ["a"]
    await drain(settings, backup, {0: 3})
    assert [lines(backup / name) for name in FILES] == [lines(out / name) for name in FILES]


async def test_a_loss_to_retention_stops_the_sink_until_it_is_accepted(settings, tmp_path):
    await publish(settings, *pieces(whole_jobs("read")))
    await drain(settings, tmp_path, {0: 1})
    await publish(settings, *huge("cut short"), *pieces(whole_jobs("after")))
    await delete_before(settings, 2)
    assert "partition 0 offsets 1-1" in str(await refusal(settings, tmp_path))
    assert "--accept-gaps" in (await finding(settings, "no_sink")).advice

    await drain(settings, tmp_path, {0: 5}, accept_gaps=True)
    assert jobs_in(tmp_path) == ["after", "read"]
    assert "1 journal records" in (await finding(settings, "journal_lost")).message
    with FolderReader(tmp_path) as books:
        assert books.state.gaps == [Gap(0, 1, 2)]
    assert "incomplete" in streamperf("counters", "--out", tmp_path, check=True).stderr


async def test_a_folder_is_refused_by_another_cluster_and_by_a_journal_made_anew(settings, tmp_path):
    await publish(settings, *pieces(whole_jobs("old")))
    await drain(settings, tmp_path, {0: 1})
    other = replace(settings, cluster=settings.cluster + "-other")
    assert f"cluster {settings.cluster}, not" in str(await refusal(other, tmp_path))
    await finding(other, "missing_topics")

    async with open_admin(settings) as admin:
        await admin.delete_topics([settings.topic("journal")])
    await finding(settings, "missing_topics")
    await publish(settings, *pieces(whole_jobs("new1")), *pieces(whole_jobs("new2")))
    assert "topics are new" in str(await refusal(settings, tmp_path))
    assert jobs_in(tmp_path) == ["old"]


async def test_what_the_sink_cannot_follow_stops_it_with_the_reason(settings, tmp_path):
    await publish(settings, b"\x00not an entry", *pieces(JournalEntry(v=99)))
    assert "partition 0, offset 0" in str(await refusal(settings, tmp_path))
    await delete_before(settings, 1)
    with Folder(tmp_path) as folder:
        folder.commit([JournalEntry()], {0: 1})
    assert isinstance(await refusal(settings, tmp_path), NewerFormat)
    with Folder(tmp_path) as folder:
        folder.commit([], {0: 99})
    assert "Kafka has lost records" in str(await refusal(settings, tmp_path))


async def test_a_journal_that_was_restored_is_refused_also_once_it_has_grown_again(settings, tmp_path):
    def marked(job, follows, mark):
        return pieces(replace(whole_jobs(job), follows=follows, mark=mark))

    await publish(settings, *marked("a", 0, 1))
    await drain(settings, tmp_path, {0: 1})
    # The folder has read one more entry than the restored Kafka has.
    with Folder(tmp_path) as folder:
        folder.commit([whole_jobs("lost")], {0: 2}, {0: 2})
    assert "now ends at 1" in str(await refusal(settings, tmp_path))
    await publish(settings, *marked("b", 1, 7), *marked("c", 7, 8))
    assert "streamperf rebuild" in str(await refusal(settings, tmp_path))
    assert jobs_in(tmp_path) == ["a", "lost"]
    assert (await finding(settings, "journal_diverged")).severity == "problem"
    with FolderReader(tmp_path) as books:
        assert "out of date" in books.caveat


async def test_a_cancellation_that_nobody_asked_for_is_only_a_lost_connection(
    settings, tmp_path, monkeypatch
):
    async def cancelled_once(*_):
        monkeypatch.undo()
        raise asyncio.CancelledError

    monkeypatch.setattr(JournalReader, "read", cancelled_once)
    await publish(settings, *pieces(whole_jobs("a")))
    await drain(settings, tmp_path, {0: 1})
    assert jobs_in(tmp_path) == ["a"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answer(port, path):
    with suppress(OSError):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}{path}", timeout=5
            ) as response:
                return response.status
        except urllib.error.HTTPError as error:
            with error:
                return error.code


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
async def test_the_command_waits_out_a_full_disk_and_leaves_on_sigterm(settings, spawn, tmp_path):
    port = free_port()
    process = spawn("sink", "--out", tmp_path, "--health", port, settings=settings)
    await until(lambda: answer(port, "/readyz") == 200)
    second = streamperf("sink", "--out", tmp_path, settings=settings)
    assert (second.returncode, "another sink" in second.stderr) == (1, True)

    filler = b"#\n" * 1_000_000
    with (tmp_path / "accounting").open("ab") as file:
        file.write(filler)
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(
        process.pid, resource.RLIMIT_FSIZE, (os.path.getsize(tmp_path / "accounting") + 9, limits[1])
    )
    await publish(settings, *pieces(whole_jobs("a", "b")))
    assert "cannot write" in (await finding(settings, "sink_blocked")).advice
    assert (answer(port, "/livez"), answer(port, "/readyz")) == (200, 503)
    assert (await take_status(settings)).partitions[0].sink_lag == 1

    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
    await until(lambda: answer(port, "/readyz") == 200)
    assert [len(lines(tmp_path / name)) for name in FILES] == [2] * 4
    process.terminate()
    assert process.wait(30) == 0
    assert "stopped" in (await finding(settings, "no_sink")).message


async def test_the_command_outlives_its_broker(spawn, tmp_path):
    port, out = free_port(), tmp_path / "out"
    kafka = LocalKafka(tmp_path / "kafka")
    try:
        kafka.start()
        settings = Settings(broker=kafka.address, partitions=1, connect_timeout=30.0)
        process = spawn("sink", "--out", out, "--health", port, settings=settings)
        await publish(settings, *pieces(whole_jobs("before")))
        await until(lambda: jobs_in(out))
        kafka.kill()
        await until(lambda: answer(port, "/readyz") == 503)
        kafka.start()
        await publish(settings, *pieces(whole_jobs("after")))
        await until(lambda: len(jobs_in(out)) > 1 and answer(port, "/readyz") == 200)
    finally:
        kafka.kill()
    assert jobs_in(out) == ["after", "before"]
    process.terminate()
    assert process.wait(30) == 0
