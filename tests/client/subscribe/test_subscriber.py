import asyncio
import json
import signal
import subprocess

import msgpack
import pytest
from aiokafka import TopicPartition
from msgspec.structs import replace

from streamperf import Deleted, NewerFormat, StreamperfError, TaskPerfRecord, subscribe
from streamperf.client.subscribe import reader
from streamperf.kafka.connection import open_consumer
from streamperf.model.codec import encode_json
from tests.client.topics import python, task_row, write
from tests.support import streamperf

ALL = ("subscribe", "task-perf", "--from-start", "--until-end")


def rows(settings, **options):
    return subscribe("task-perf", settings=settings, **{"from_start": True, "until_end": True} | options)


def jobs(settings, **options):
    return [record.job for record in rows(settings, **options)]


def test_only_committed_records_come_and_the_end_is_found_behind_markers(cluster):
    assert jobs(cluster) == []
    write(cluster, "task-perf", [task_row("a"), task_row("b", encode=encode_json)])
    write(cluster, "task-perf", [task_row("aborted")], commit=False)
    write(cluster, "task-perf", [task_row("aborted")], commit=False, partition=1)
    records = list(rows(cluster))
    assert [(type(record), record.job) for record in records] == [
        (TaskPerfRecord, "a"),
        (TaskPerfRecord, "b"),
    ]


def test_entering_fixes_now_and_the_end(cluster):
    write(cluster, "task-perf", [task_row("old")])
    with rows(cluster, from_start=False, until_end=False) as news, rows(cluster) as history:
        write(cluster, "task-perf", [task_row("new")])
        assert next(iter(news)).job == "new"
        assert [record.job for record in history] == ["old"]


def test_a_group_resumes_after_the_last_record_that_it_handled(cluster):
    write(cluster, "task-perf", map(task_row, "abcd"))
    with rows(cluster, group="g") as records:
        assert next(iter(records)).job == "a"
    with pytest.raises(ZeroDivisionError), rows(cluster, group="g") as records:
        for record in records:
            1 / (record.job != "c")
    assert jobs(cluster, group="g") == ["c", "d"]
    assert jobs(cluster, group="g") == []
    assert jobs(cluster, group="workers") == ["a", "b", "c", "d"]


def test_a_new_group_from_now_misses_nothing_between_runs(cluster):
    write(cluster, "task-perf", [task_row("before")])
    assert jobs(cluster, group="g", from_start=False) == []
    write(cluster, "task-perf", [task_row("between")], partition=1)
    assert jobs(cluster, group="g", from_start=False) == ["between"]


def test_async_iteration_gives_the_same_records(cluster):
    async def read():
        return [record.job async for record in rows(cluster, group="g")]

    write(cluster, "task-perf", map(task_row, "ab"))
    assert (asyncio.run(read()), asyncio.run(read())) == (["a", "b"], [])


def test_deletions_come_only_on_request(cluster):
    key, value = task_row("a")
    write(cluster, "task-perf", [(key, value), (key, None)])
    assert jobs(cluster) == ["a"]
    assert list(rows(cluster, deletions=True))[1] == Deleted("a", "0")
    assert streamperf(*ALL, settings=cluster, check=True).stdout.count("\n") == 1
    lines = streamperf(*ALL, "--deletions", settings=cluster, check=True).stdout.splitlines()
    assert json.loads(lines[1]) == {"deleted": True, "job": "a", "task": "0"}


def test_a_foreign_record_is_skipped_and_a_newer_one_stops_the_group_before_it(cluster, caplog):
    write(cluster, "task-perf", [(b"k", b"junk"), task_row("a"), (b"k", msgpack.packb({"v": 2}))])
    for expected in (["a"], []):
        seen = []
        with pytest.raises(NewerFormat):
            seen.extend(record.job for record in rows(cluster, group="g"))
        assert seen == expected
    assert "skipping offset 0" in caplog.text


def test_a_missing_broker_or_topic_is_explained(cluster, down):
    with pytest.raises(StreamperfError, match=down.broker):
        jobs(down)
    with pytest.raises(StreamperfError, match="Check --cluster"):
        jobs(replace(cluster, cluster=cluster.cluster + "-typo", connect_timeout=3))
    with pytest.raises(StreamperfError, match="choose from work-perf"):
        subscribe("journal", settings=cluster)


def test_a_program_may_exit_in_the_middle_of_a_subscription(cluster, tmp_path):
    write(cluster, "task-perf", map(task_row, "ab"))
    script = "import streamperf; rows = iter(streamperf.subscribe('task-perf', from_start=True)); print(next(rows).job)"
    result = python(script, cluster, tmp_path)
    assert (result.stdout, result.stderr) == ("a\n", "")


def test_the_command_filters_and_keeps_users_text_as_text(cluster):
    def printed(*options):
        output = streamperf(*ALL, *options, settings=cluster, check=True).stdout
        assert output.replace("\n", "").isprintable()
        return [json.loads(line) for line in output.splitlines()]

    odd = "c\n\x1b[2J\x9b\u2028é"
    write(cluster, "task-perf", [task_row("a"), task_row("b", "bo"), task_row(odd, "bo")])
    assert [row["job"] for row in printed("--owner", "bo")] == ["b", odd]
    [row] = printed("--job", "a", "--job", "b", "--owner", "ada", "--dialect", "awe")
    assert (row["job"], row["size_outfile"], "out_infile" in row) == ("a", [7], False)
    assert streamperf("subscribe", "counters", "--job", "a", settings=cluster).returncode == 2


def test_the_command_ends_quietly_when_its_reader_leaves_a_silent_topic(cluster, spawn):
    write(cluster, "task-perf", [task_row("a")])
    process = spawn("subscribe", "task-perf", "--from-start", settings=cluster, stdout=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["job"] == "a"
    process.stdout.close()
    assert (process.wait(60), process.log.read_text()) == (0, "")


def test_the_command_saves_its_groups_progress_when_stopped(cluster, spawn):
    write(cluster, "task-perf", map(task_row, "abc"))
    options = {"settings": cluster, "stdout": subprocess.PIPE}
    process = spawn("subscribe", "task-perf", "--from-start", "--group", "g", **options)
    assert [json.loads(process.stdout.readline())["job"] for _ in range(3)] == ["a", "b", "c"]
    process.send_signal(signal.SIGTERM)
    assert (process.wait(60), process.log.read_text()) == (0, "")
    assert jobs(cluster, group="g") in ([], ["c"])


def test_a_group_passes_only_the_records_that_its_handler_took(cluster, tmp_path):
    names = [f"job{number:02}" for number in range(30)]
    write(cluster, "task-perf", map(task_row, names))
    handler = ("--group", "g", "--", "sh", "-c", '[ "$(wc -l < seen)" -lt "$0" ] && cat >> seen')
    (tmp_path / "seen").touch()
    stopped = streamperf(*ALL, *handler, 5, settings=cluster, cwd=tmp_path)
    assert (stopped.returncode, stopped.stderr.count("\n")) == (1, 1) and "status 1" in stopped.stderr
    streamperf(*ALL, *handler, 99, settings=cluster, cwd=tmp_path, check=True)
    assert [json.loads(line)["job"] for line in (tmp_path / "seen").read_text().splitlines()] == names


def test_a_group_is_warned_when_its_pipe_closes(cluster, spawn):
    write(cluster, "task-perf", map(task_row, map(str, range(2000))))
    process = spawn(*ALL, "--group", "g", settings=cluster, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(60) == 0
    [warning] = process.log.read_text().splitlines()
    assert "give the handler after `--`" in warning


async def test_a_running_subscriber_renews_the_offset_of_a_quiet_partition(cluster, monkeypatch):
    monkeypatch.setattr(reader, "RENEW_SECONDS", 0.0)
    place = TopicPartition(cluster.topic("task-perf"), 0)
    async with (
        rows(cluster, group="g", until_end=False) as records,
        open_consumer(cluster, group_id=cluster.topic("subscribers.g")) as other,
    ):
        waiting = asyncio.ensure_future(anext(aiter(records)))
        other.assign([place])
        # Only a commit of the unmoved offset brings it back, as it alone keeps it from expiring.
        await other.commit({place: 77})
        async with asyncio.timeout(60):
            while await other.committed(place) != 0:
                await asyncio.sleep(0.1)
        waiting.cancel()
