"""No input record may stop a worker or the sink, since each of their successors would read it again."""

import json
from random import Random

import msgpack
import pytest

from streamperf.core.rollup import ROLLUP_VERSION, Rollup, Share, condense
from streamperf.model.codec import ENCODERS, decode_record, encode_msgpack
from streamperf.model.intake import decode_events
from streamperf.model.journal import JOURNAL_VERSION, JournalEntry
from streamperf.model.limits import MAX_ATTEMPT_SECONDS, MAX_CORES, MAX_GPUS, MAX_INT, MAX_VALUE_BYTES
from streamperf.model.rejects import rejected
from streamperf.sink.files import ACCOUNTING, GWF
from streamperf.sink.folder import Folder
from streamperf.sink.reader import FolderReader
from tests.core.rig import JOB_IDLE, T0, Rig, event

TEXTS = ["a", "0", "\0", ":\t\r\n\u2028\x85", "é" * 512, "\x01" * 1024, "²", "9" * 1024, 7, -MAX_INT]
COUNTS = [0, 1, 2**32, MAX_INT]
AMOUNTS = [0, -0.0, 5e-324, 0.5, 1e30]
DURATIONS = [0, 0.5, 1e12]
SIZES = [[], [0], [MAX_INT] * 3]
TEXT_ATTRS = ["name", "job_number", "owner", "group", "pool", "queue", "site", "hostname", "category"]
COUNT_ATTRS = ["req_cores", "arid", "task_number"]
MOMENT_ATTRS = ["submission_time", "start_time", "end_time", "eligible"]
ATTRS = (
    dict.fromkeys(TEXT_ATTRS, (*TEXTS, ""))
    | dict.fromkeys(COUNT_ATTRS, COUNTS)
    | dict.fromkeys(["req_time", "req_memory"], (*COUNTS, 0.5, 1e18))
    | dict.fromkeys(MOMENT_ATTRS, (0, 10**10))
    | {
        "priority": [-MAX_INT],
        "slots": [0, MAX_CORES],
        "x_": [[{"": None}], 1e308],
        "gwf": [{"RunTime": -1e10, "ReqPlatform": "\t\n"}],
    }
)
USAGE = dict.fromkeys(["ru_utime", "ru_stime", "ru_maxrss", "cpu", "mem", "maxvmem"], AMOUNTS) | {
    "failed": COUNTS
}
OPTIONAL = {
    "version": COUNTS,
    "task": ["0", "\0", "é" * 512],
    "rank": [0, MAX_INT],
    "attempt": [-MAX_INT, 0, MAX_INT],
    "tasks": [[], ["0", "0"], TEXTS],
    "held": [True],
    "status": ["finished", "failed", "canceled"],
    "events": COUNTS,
    "totalwork": [0, 2, 250_000],
    "nodes": [TEXTS],
    "resources": [{"\0": 1e30, "gpu": MAX_GPUS}],
    "provisional": [True],
    "open": [True],
    "wallclock": [0, 0.5, MAX_ATTEMPT_SECONDS],
    "heartbeat": [5e-324, 1, 1e9],
    "reachable": [False],
    "exit_status": [None, -MAX_INT, MAX_INT],
    "reason": TEXTS[:8],
    "max_mem_usage": COUNTS,
    **dict.fromkeys(["suspended", "runtime", "time_data_in", "time_data_out"], DURATIONS),
    **dict.fromkeys(["size_predata", "size_infile", "size_outfile"], SIZES),
}
REQUIRED = {
    "type": [
        *("job.submit", "job.release", "job.end", "task.ready", "task.end", "work.queued", "work.done"),
        *("work.alive", "work.requeue", "node.status", "pool.weight", *("work.checkout", "work.deliver") * 2),
        *("work.suspend", "work.resume", "work.measure", "work.measure", "job.retract", "node.retract"),
    ],
    "time": [0, 5e-324, 59.9999999, T0, T0 + 0.5, T0 + 86_400],
    **dict.fromkeys(["job", "client_id", "node", "pool"], TEXTS),
    "state": ["online", "draining", "offline", "removed"],
    "cores": [0, 1, MAX_CORES],
    "weight": [0, 5e-324, 1e9],
}
WRONG = [None, True, -1, 2**64 - 1, float("nan"), float("inf"), "", "é" * 1024, [], [[]], {}, {"": {}}]
WRONG_BY_ENCODING = {
    "json": [10**30, "\ud800", {"\ud800": 1}],
    "msgpack": [b"\xff", msgpack.ExtType(5, b""), msgpack.Timestamp(2**62), {1: 2}, {(1,): 2}],
}
DUMPS = {"json": lambda value: json.dumps(value).encode(), "msgpack": msgpack.packb}


def extreme_event(random):
    def some(choices, share):
        return {key: random.choice(values) for key, values in choices.items() if random.random() < share}

    nested = {"attrs": [some(ATTRS, 0.3)], "usage": [some(USAGE, 0.5)]}
    return some(REQUIRED, 1) | some(OPTIONAL | nested, 0.4)


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("seed", range(3))
def test_extreme_values_pass_through_a_worker_the_rollup_and_the_sink(seed, encoding, tmp_path):
    random, rig, rollup = Random(seed), Rig(restarting=True, encoding=encoding), Rollup()
    for _ in range(25):
        events, refusals = decode_events(DUMPS[encoding]([extreme_event(random) for _ in range(12)]), T0)
        assert not refusals
        rig.apply(events)
        rig.wait(random.choice((0, 31, JOB_IDLE)))
    rig.end_input()

    rollup.add(Share(0, "w", T0, T0, 0, 0, {}, 0, condense(rig.journal("deltas"), T0)))
    assert rollup.close_windows(T0 + 120)
    rollup = decode_record(encode_msgpack(rollup), Rollup, ROLLUP_VERSION)
    assert rollup.present(T0 + 10**5, 1, 0).value == rig.counters

    with Folder(tmp_path) as folder:
        folder.commit(
            [
                decode_record(encode_msgpack(c.journal), JournalEntry, JOURNAL_VERSION)
                for c in rig.checkpoints
            ],
            {},
        )
    for name, comment, separator, fields in ((ACCOUNTING, b"#", b":", 45), (GWF, b"#", b"\t", 29)):
        rows = [row for row in (tmp_path / name).read_bytes().splitlines() if not row.startswith(comment)]
        assert {row.count(separator) + 1 for row in rows} == {fields}
    with FolderReader(tmp_path) as books:
        assert next(books.windows(0, 2 * T0, 2 * T0)).value == rig.counters


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_wrong_value_anywhere_costs_one_event_at_most(encoding):
    random, rig = Random(0), Rig(encoding=encoding)
    for _ in range(1500):
        spoilt = extreme_event(random)
        part = random.choice([spoilt, *(value for value in spoilt.values() if isinstance(value, dict))])
        if part is not OPTIONAL["resources"][0]:
            part[random.choice([*part, "x_"])] = random.choice(WRONG + WRONG_BY_ENCODING[encoding])
        events, refusals = decode_events(DUMPS[encoding]([spoilt, extreme_event(random)]), T0)
        assert events and len(events) + len(refusals) == 2
        for refusal in refusals:
            rig.partition.reject(rejected(refusal, T0, "events"))
        if random.random() < 0.1:
            rig.apply(events)
    rig.restart()
    assert rig.published("rejected")


@pytest.mark.parametrize("encoding", ENCODERS)
def test_damaged_bytes_are_refused_in_a_record_that_fits(encoding):
    random = Random(0)
    records = [
        b"",
        b"\x91" * 10**5,
        b"[" * 10**5,
        b"\xdd\xff\xff\xff\xff",
        b"\xdf\xff\xff\xff\xff",
        b"\0" * 2**20,
    ]
    for _ in range(2000):
        record = bytearray(DUMPS[encoding](extreme_event(random)))
        for _ in range(random.randint(1, 3)):
            record[random.randrange(len(record))] = random.randrange(256)
        records.append(bytes(record))
    for record in records:
        events, refusals = decode_events(record, T0)
        assert events or refusals
        assert all(len(ENCODERS[encoding](rejected(r, T0, "events"))) <= MAX_VALUE_BYTES for r in refusals)


def test_a_record_full_of_junk_makes_few_refusals_and_its_one_event_is_taken():
    events, refusals = decode_events(msgpack.packb([*[0] * 20_000, event("job.submit")]), T0)
    assert len(events) == 1 and 0 < len(refusals) < 2000


@pytest.mark.parametrize("encode", ENCODERS.values())
def test_the_live_counters_fit_in_a_record_however_many_pools_there_are(encode):
    rollup = Rollup()
    deltas = [(T0 - 60, f"allocation:{number:\x01>1024}", 1, 0, 0, 1) for number in range(1100)]
    rollup.add(Share(0, "w", T0, T0, 0, 0, {}, 0, deltas))
    for record in (rollup.present(T0, 1, 0), *rollup.close_windows(T0)):
        assert len(encode(record)) <= MAX_VALUE_BYTES
