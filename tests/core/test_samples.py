"""What version 1 workers left in Kafka must always open. The samples are never written again.

They come from one partition that read EARLIER at T0 and LATER 60 s on, and stopped at 70 s. The roll-up had
summed EARLIER, and `partials` holds the rest.
"""

import gzip
from types import SimpleNamespace

import msgspec
import pytest

from streamperf.core.archive import ARCHIVE_VERSION, ArchiveIndex, unpack_jobs
from streamperf.core.progress import PROGRESS_KEY, STATE_VERSION, read_progress
from streamperf.core.rollup import ROLLUP_VERSION, Rollup, Shares
from streamperf.core.timers import Clock
from streamperf.errors import NewerFormat, StreamperfError
from streamperf.kafka.changelog import Changelog
from streamperf.kafka.pieces import Joiner
from streamperf.model.codec import ENCODERS, decode_record, encode_msgpack
from streamperf.model.journal import JOURNAL_VERSION, JournalEntry
from streamperf.model.records import DERIVED_TOPICS, RECORD_VERSION
from streamperf.sink.folder import Folder
from tests.core.rig import GRACE, T0, Rig, event, ran
from tests.support import ROOT

SAMPLES = ROOT / "tests/samples/v1"
PACK_OFFSET = 7

EARLIER = [
    event("job.submit", job="sealed", attrs={"owner": "ana", "x_tag": [1]}),
    event("work.checkout", 1, job="sealed", cores=2, nodes=["n"], resources={"gpu": 1}),
    event("work.deliver", 21.5, job="sealed", size_outfile=[9], usage={"cpu": 30}, time_data_in=0.5),
    event("job.end", 22, job="sealed", events=4),
    event("task.ready", job="wide", totalwork=45),
    *(event("work.queued", job="wide", rank=rank) for rank in range(45)),
    *ran(1, 9, job="wide"),
    event("work.done", 9, job="wide", rank=1, status="canceled"),
    *(event("node.status", at, heartbeat=40) for at in range(-2000, 1, 40)),
    event("pool.weight", pool="bio", weight=1.5),
]
LATER = [
    event("job.submit", 50, job="narrow", held=True, tasks=["0"]),
    event("job.submit", 51, job="narrow"),
    event("job.release", 52, job="narrow"),
    event("work.checkout", 53, job="narrow"),
    event("work.requeue", 54, job="narrow"),
    event("work.checkout", 55, job="narrow", attempt=2, cores=4, heartbeat=20, attrs={"pool": "bio"}),
    event("work.alive", 60, job="narrow", attempt=2),
    event("work.checkout", 60, job="wide", rank=1),
]


def sample(name):
    data = (SAMPLES / name).read_bytes()
    return Joiner().add(data) if name.endswith(".bin") else data


@pytest.fixture
def entries():
    changelog = Changelog()
    records = msgspec.msgpack.decode(sample("state.msgpack"))
    changelog.replay(SimpleNamespace(key=key, value=value) for key, value in records.items())
    return changelog.entries()


@pytest.fixture
def successor(entries):
    rig = Rig()
    rig.clock, rig.changelog = read_progress(entries, 1).clock, entries
    rig.archive = unpack_jobs(sample("archive.bin"))
    rig.restart()
    rig.checkpoints.append(SimpleNamespace(messages={}, journal=JournalEntry(deltas=journal().deltas)))
    return rig


def journal():
    return decode_record(sample("journal.bin"), JournalEntry, JOURNAL_VERSION)


def test_the_progress_and_the_archives_index_are_read(entries):
    progress, index = read_progress(entries, 1), ArchiveIndex(entries)
    assert (progress.offsets, progress.rejected) == ({"events": 5, "nodes": 2}, {"conflict": 1})
    assert (index.offsets("sealed"), index.offsets("narrow"), index.next_record) == ([PACK_OFFSET], [], 1)


def test_state_from_another_number_of_partitions_is_refused(entries):
    with pytest.raises(StreamperfError, match=r"built on 1 partitions.* now have 2"):
        read_progress(entries, 2)


def test_every_stored_event_is_recognised_as_a_repeat(successor):
    successor.wait(0)
    successor.checkpoints.clear()
    successor.send(*EARLIER, *LATER)
    assert not successor.refusals
    assert not any(checkpoint.messages or checkpoint.journal for checkpoint in successor.checkpoints)


def test_pending_timers_fire_on_time(successor):
    successor.wait(19)
    assert not successor.sealed_attempts
    successor.wait(1)
    assert {(a.job, a.attempt, a.status) for a in successor.sealed_attempts} == {
        ("narrow", 1, "lost"),
        ("wide", 1, "lost"),
    }
    successor.wait(29)
    assert (successor.counters["cores"]["busy"], successor.counters["cores"]["online"]) == (4, 8)
    successor.wait(1)
    assert (successor.counters["cores"]["busy"], successor.counters["cores"]["online"]) == (0, 0)


def test_open_jobs_nodes_and_pools_carry_on(successor):
    successor.send(
        event("work.deliver", 65, job="narrow", attempt=2), event("job.end", 65, job="narrow", events=8)
    )
    assert [(job.queued, job.start, job.resp) for job in successor.sealed_jobs] == [(T0 + 50, T0 + 53, 15)]
    successor.send(event("job.end", 70, job="wide"), event("node.status", 70, cores=30))
    successor.send(event("pool.weight", 70, pool="bio", weight=1), event("pool.weight", 70, weight=2))
    successor.wait(GRACE)
    counters = successor.counters
    assert (successor.sealed_jobs[1].workunits, counters["work"]["canceled"]) == (45, 44)
    assert (counters["jobs"]["total"], counters["cores"]["total"]) == (3, 30)
    assert counters["pools"]["bio"] == {"allocation": 0, "guarantee": 10}
    assert not any(b"wide" in key or b"narrow" in key for key in successor.changelog)


def test_an_archived_job_is_reopened_under_its_next_revision(successor):
    successor.send(event("work.deliver", 31, job="sealed", version=1))
    assert [(a.revision, a.owner, a.wallclock) for a in successor.sealed_attempts] == [(2, "ana", 30)]
    assert ([job.revision for job in successor.sealed_jobs], successor.counters["jobs"]["finished"]) == (
        [2],
        1,
    )


def test_the_counters_of_open_jobs_are_brought_under_the_present_rules(successor):
    successor.wait(0)
    # Attempt 1 of `narrow` was requeued at 54 s, and the next began at 55 s. Version 1 counted no wait between.
    fresh = Rig()
    fresh.send(*EARLIER, *LATER)
    assert successor.window(0, 60).mean["work"] == fresh.window(0, 60).mean["work"]
    assert successor.history(successor.restated()) == successor.history()


def test_a_retraction_takes_back_exactly_what_version_1_counted(successor):
    successor.send(*(event("job.retract", job=job) for job in ("sealed", "wide", "narrow")))
    successor.send({"type": "node.retract", "time": T0, "node": "n"})
    assert {series for _, series in successor.history()} == {"weight:bio"}


def test_version_2_restates_its_history_and_knows_its_events():
    """The sample has what a partition stored for its `events`, with two uses of one id, and its journal's deltas."""
    stored = msgspec.msgpack.decode(
        gzip.decompress((SAMPLES.with_name("v2") / "core.msgpack.gz").read_bytes())
    )
    rig = Rig()
    rig.clock, rig.changelog, rig.archive = Clock(*stored["clock"]), stored["changelog"], stored["archive"]
    rig.restart()
    assert rig.history(rig.restated()) == rig.history([JournalEntry(deltas=stored["deltas"])])
    rig.send(*stored["events"])
    assert not (rig.refusals or rig.history() or any(checkpoint.messages for checkpoint in rig.checkpoints))


def test_the_rollup_goes_on_with_its_partials(successor):
    rollup = decode_record(sample("rollup.msgpack"), Rollup, ROLLUP_VERSION)
    for share in decode_record(sample("partials.msgpack"), Shares, ROLLUP_VERSION).shares:
        rollup.add(share)
    revised, new = rollup.close_windows(T0 + 120)
    assert (revised.revision, revised.mean, new) == (
        2,
        successor.window(0, 60).mean,
        successor.window(60, 120),
    )
    assert (rollup.offset, rollup.present(T0 + 70, 1, 0).value["jobs"]["running"]) == (1, 2)


def test_the_journal_is_booked(tmp_path):
    with Folder(tmp_path) as folder:
        folder.commit([journal()], {})
        assert (folder.state.jobs, folder.state.gwf_rows, folder.state.rejected) == (1, 3, {"conflict": 1})


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("topic", DERIVED_TOPICS)
def test_a_derived_record_loses_no_key_and_a_newer_one_is_refused(topic, encoding):
    data, codec = sample(f"records/{topic}.{encoding}"), getattr(msgspec, encoding)
    stored = codec.decode(data)
    assert keeps(codec.decode(codec.encode(decode_record(data, DERIVED_TOPICS[topic]))), stored)
    with pytest.raises(NewerFormat, match="Upgrade streamperf"):
        decode_record(codec.encode(stored | {"v": RECORD_VERSION + 1}), DERIVED_TOPICS[topic])


def keeps(now, before):
    if isinstance(before, dict):
        return all(keeps(now[key], value) for key, value in before.items())
    return now == before


@pytest.mark.parametrize(
    ("read", "version"),
    [
        (lambda data: read_progress({PROGRESS_KEY: data}, 1), STATE_VERSION),
        (unpack_jobs, ARCHIVE_VERSION),
        (lambda data: decode_record(data, Rollup, ROLLUP_VERSION), ROLLUP_VERSION),
        (lambda data: decode_record(data, Shares, ROLLUP_VERSION), ROLLUP_VERSION),
        (lambda data: decode_record(data, JournalEntry, JOURNAL_VERSION), JOURNAL_VERSION),
    ],
    ids=["state", "archive", "rollup", "partials", "journal"],
)
def test_a_newer_stored_format_is_refused_whatever_its_shape(read, version):
    with pytest.raises(NewerFormat, match=f"version {version + 1}.*Upgrade streamperf"):
        read(encode_msgpack({"v": version + 1, "offsets": "reshaped", "jobs": 0}))
