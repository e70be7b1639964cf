import codecs
import json

import msgpack
import pytest

from streamperf.errors import InvalidEvent
from streamperf.model.events import WorkCheckout
from streamperf.model.intake import check_event, decode_events, preview
from streamperf.model.limits import MAX_RECORD_BYTES

NOW = 1_700_000_000
CHECKOUT = {"type": "work.checkout", "time": NOW, "job": "j", "client_id": "c"}


@pytest.fixture(params=[msgpack.packb, lambda value: json.dumps(value).encode()], ids=["msgpack", "json"])
def decode(request):
    return lambda value: decode_events(request.param(value), NOW)


def test_a_bad_event_is_refused_alone_with_its_position_and_its_own_bytes(decode):
    events, (refusal,) = decode([CHECKOUT, CHECKOUT | {"time": float("nan"), "job": "bad"}, CHECKOUT])
    assert (len(events), refusal.kind, refusal.position) == (2, "invalid", 1)
    assert json.loads(preview(refusal.data))["job"] == "bad"


def test_an_event_reads_the_same_beside_a_bad_one(decode):
    event = CHECKOUT | {"cores": None, "attrs": {"x_b": {"z": 1, "a": 2}, "owner": 7, "other": 1}}
    assert decode([event, "bad"])[0] == decode(event)[0] != []


def test_whole_numbers_are_names(decode):
    (event,), _ = decode(CHECKOUT | {"job": 12, "task": 0, "client_id": -3, "nodes": [7]})
    assert (event.job, event.task, event.client_id, event.nodes) == ("12", "0", "-3", ("7",))


def test_a_whole_number_may_be_written_as_a_float(decode):
    deliver = CHECKOUT | {"type": "work.deliver", "max_mem_usage": 1.5e9, "size_infile": [4.0]}
    (event,), refusals = decode([deliver, deliver | {"rank": 0.5}])
    assert (event.max_mem_usage, event.size_infile, len(refusals)) == (1_500_000_000, (4,), 1)


def test_a_long_value_that_is_quoted_in_a_refusal_is_not_taken_for_its_field(decode):
    done = CHECKOUT | {"type": "work.done"}
    _, refusals = decode([done | {"status": "x" * length + " - at `v`" * 2} for length in range(450, 500)])
    assert len(refusals) == 50
    assert all(r.reason.endswith("`status`") and len(r.reason) < 600 for r in refusals)


def test_a_null_is_an_absent_field_but_for_cores_and_exit_status(decode):
    nulls = dict.fromkeys(["task", "rank", "attempt", "version", "nodes", "reason", "cores", "exit_status"])
    deliver = CHECKOUT | {"type": "work.deliver", "usage": {"cpu": None}}
    (checkout, deliver), _ = decode([CHECKOUT | nulls, deliver | nulls])
    assert checkout == WorkCheckout(time=NOW, job="j", client_id="c", cores=None)
    assert (deliver.exit_status, deliver.reason, deliver.usage) == (None, "", {})


def test_unknown_fields_and_attrs_are_dropped_and_the_users_are_kept(decode):
    (event,), _ = decode(
        CHECKOUT | {"mood": [], "attrs": {"mood": 1, "x_mood": [{"a": None}], "owner": "ana"}}
    )
    assert event.attrs == {"owner": "ana", "x_mood": [{"a": None}]}


@pytest.mark.parametrize(
    "fields", [{"time": 0}, {"time": NOW + 86_400}, {"job": "é" * 512}, {"cores": 100_000_000}]
)
def test_a_value_at_its_limit_is_taken(decode, fields):
    events, refusals = decode(CHECKOUT | fields)
    assert (len(events), refusals) == (1, [])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"job": "a" * 1025}, ["1024", "`job`"]),
        ({"task": "é" * 513}, ["1024 bytes", "`task`"]),
        ({"nodes": ["é" * 513]}, ["1024 bytes", "`nodes`"]),
        ({"attrs": {"pool": "p" * 1025}}, ["1024 bytes", "`attrs.pool`"]),
        ({"attrs": {"owner": "o" * 1025}}, ["1024 bytes", "`attrs.owner`"]),
        ({"attrs": {"x_a": "a" * 40_000, "name": "n" * 40_000}}, ["65536 bytes", "`attrs`"]),
        ({"attrs": {"gwf": {"SubmitTime": 1e19}}}, ["`attrs.gwf.SubmitTime`"]),
        ({"attrs": {"end_time": 10**18}}, ["`attrs.end_time`"]),
        ({"resources": {"gpu": 1e7}}, ["1000000", "`resources.gpu`"]),
        ({"type": "work.deliver", "wallclock": 1.7e9}, ["157680000 seconds", "`wallclock`"]),
        ({"type": "task.ready", "totalwork": 250_001}, ["250000", "`totalwork`"]),
        ({"cores": 100_000_001}, ["100000000", "`cores`"]),
        ({"time": NOW + 86_401}, ["one day"]),
        ({"time": NOW * 1000}, ["milliseconds"]),
        ({"time": -1}, ["from 0"]),
        ({"attrs": {"x_deep": json.loads("[" * 17 + "]" * 17)}}, ["16 levels", "`attrs.x_deep`"]),
        ({"attrs": {"slots": "many"}}, ["`attrs.slots`"]),
        ({"v": 2}, ["version 2", "upgrade"]),
        ({"client_id": None}, ["`client_id`"]),
        ({"type": "work.begin"}, ["unknown event type 'work.begin'"]),
    ],
)
def test_a_refusal_names_the_field_and_the_limit(decode, fields, words):
    events, (refusal,) = decode(CHECKOUT | fields)
    assert not events
    assert all(word in refusal.reason.replace(",", "") for word in words), refusal.reason


def test_a_record_may_have_a_mebibyte_and_no_more():
    record = json.dumps(CHECKOUT).encode().ljust(MAX_RECORD_BYTES)
    assert len(decode_events(record, NOW)[0]) == 1
    _, (refusal,) = decode_events(record + b" ", NOW)
    assert refusal.kind == "limit" and "1,048,576 bytes" in refusal.reason


def test_json_may_start_with_a_byte_order_mark():
    assert len(decode_events(codecs.BOM_UTF8 + json.dumps(CHECKOUT).encode(), NOW)[0]) == 1


@pytest.mark.parametrize("record", [b"", b"hello", b'{"type":', b"\x92\x80", b"\xff\xfe"])
def test_what_is_neither_encoding_is_kept_whole_as_undecodable(record):
    events, (refusal,) = decode_events(record, NOW)
    assert (events, refusal.kind, refusal.data) == ([], "undecodable", record)


def test_an_event_built_in_python_gets_the_same_checks():
    assert check_event(WorkCheckout(time=NOW, job=12, client_id="c"), NOW).job == "12"
    for job in ("", "\ud800"):
        with pytest.raises(InvalidEvent):
            check_event(WorkCheckout(time=NOW, job=job, client_id="c"), NOW)
