import json

import msgspec
import pytest

from streamperf.formats import awe
from streamperf.formats.registry import recognise_format
from tests.formats.awe.samples import JOB, PERF, TASK, TASK_PERF, WORK, WORK_PERF, T
from tests.formats.books import books, clean, read
from tests.support import shared

NEVER_RAN = dict.fromkeys(WORK_PERF, 0) | {"queued": T + 1, "client_id": ""}
SUSPENDED = PERF | {
    "end": 0,
    "resp": 0,
    "task_stats": {TASK: TASK_PERF | {"end": 0, "resp": 0, "size_infile": []}},
    "work_stats": {f"{TASK}_1": WORK_PERF, f"{TASK}_2": NEVER_RAN},
}


def only_job(text):
    (job,) = books(clean(awe, text)).jobs
    return job


def narrowed(record, like):
    """`record` without the keys that streamperf adds."""
    if not isinstance(like, dict):
        return record
    keys = record if not like or next(iter(like)).startswith(JOB) else like
    return {key: narrowed(record[key], like.get(key)) for key in keys}


def respelled(value, names):
    if not isinstance(value, dict):
        return value
    return {names.get(key, key): respelled(item, names) for key, item in value.items()}


@pytest.mark.parametrize(
    "perf",
    [
        PERF,
        PERF | {"work_stats": {}},
        PERF
        | {"work_stats": {WORK: WORK_PERF | {"checkout": T - 30, "clientresp": 102, "max_mem_usage": 0}}},
        PERF | {"work_stats": {WORK: WORK_PERF | {"max_mem_usage": 5000, "client_id": "", "resp": 71}}},
        SUSPENDED,
    ],
)
def test_a_jobperf_that_goes_in_comes_out_the_same(perf):
    assert narrowed(awe.to_awe(only_job(json.dumps(perf))), perf) == perf


def test_records_in_the_specifications_keys_come_out_the_same():
    text = shared("example/perf.jsonl").read_text()
    jobs = {job.id: json.loads(msgspec.json.encode(job)) for job in books(clean(awe, text)).jobs}
    for given in map(json.loads, text.splitlines()):
        out = jobs[given["id"]]
        assert [out[key] for key in ("queued", "end", "resp", "status")] == [
            given[key] for key in ("queued", "end", "resp", "status")
        ]
        for key, work in given["work_stats"].items():
            del work["attempts"]
            assert narrowed(out["work_stats"][key], work) == work


GO_NAMES = {"id": "Id", "queued": "Queued", "task_stats": "Ptasks", "work_stats": "Pworks", "done": "Done"}
GO_NAMES |= {
    "clientresp": "ClientResp",
    "time_data_in": "DataIn",
    "time_data_out": "DataOut",
    "client_id": "ClientId",
}
GO_NAMES |= {"max_mem_usage": "MaxMemUsage", "size_predata": "PreDataSize", "time_predata_in": "PreDataIn"}
SIZES = {"size_infile": "InFileSize", "size_outfile": "OutFileSize"}


@pytest.mark.parametrize(
    "text",
    [
        f"[2024/03/05 04:01:15 CST] {json.dumps(PERF)}",
        json.dumps(PERF, indent=2),
        json.dumps([PERF], indent=0),
        json.dumps({"status": 200, "data": PERF, "error": None}),
        json.dumps(respelled(PERF, {"done": "end", "size_outfile": "out_infile"})),
        json.dumps(respelled(PERF, GO_NAMES)),
        json.dumps(
            PERF
            | {"work_stats": {WORK: respelled(WORK_PERF, SIZES)}}
            | {"task_stats": {TASK: respelled(TASK_PERF, {key: f"{name}s" for key, name in SIZES.items()})}}
        ),
    ],
)
def test_every_spelling_gives_the_same_events(text):
    assert recognise_format(text.splitlines()) == "awe"
    assert clean(awe, text) == clean(awe, json.dumps(PERF))


def test_a_suspended_job_has_failed_until_its_later_record_says_otherwise():
    resumed = json.dumps(PERF | {"queued": T + 500, "end": T + 600, "task_stats": {}, "work_stats": {}})
    first, second = clean(awe, json.dumps(SUSPENDED)), clean(awe, resumed)
    assert [(job.status, job.end) for job in books(first).jobs] == [("failed", T + 73)]
    assert books(first, second).jobs == books(second, first).jobs
    assert [(job.status, job.resp) for job in books(first, second).jobs] == [("finished", 100)]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (json.dumps(PERF)[:200], "not valid JSON"),
        (json.dumps(PERF | {"queued": "soon"}), "`queued`"),
        (json.dumps(PERF | {"work_stats": {"x": {}}}), "no workunit id"),
        ('{"status": 404, "data": null, "error": ["Not Found"]}', "Not Found"),
    ],
)
def test_a_bad_record_is_reported_and_the_next_is_read(bad, reason):
    result = read(awe, f"{bad}\n{json.dumps(PERF)}")
    assert [problem.line for problem in result.problems] == [1]
    assert reason in result.problems[0].reason
    assert result.events == clean(awe, json.dumps(PERF))


def test_the_dialect_takes_each_record_and_its_decoded_map():
    job = only_job(json.dumps(PERF))
    assert narrowed(awe.to_awe(job.work_stats[WORK]), WORK_PERF) == WORK_PERF
    assert awe.to_awe(job.task_stats[TASK])["size_outfile"] == [300]
    assert awe.to_awe(json.loads(msgspec.json.encode(job))) == awe.to_awe(job)
