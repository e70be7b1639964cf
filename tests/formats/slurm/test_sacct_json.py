import json
from collections import Counter

import pytest
from msgspec.structs import replace

from streamperf.formats.reading import ReadOptions, Row, UnreadableFile
from streamperf.formats.registry import recognise_format
from streamperf.formats.slurm import sacct, sacct_json
from tests.formats.books import books, clean, kinds, read
from tests.formats.slurm.sample_files import by_sreport, charged, sample

TEXT = sample("end-sacct.json")
DUMP = json.loads(TEXT)


def wrapped(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


def as_of_24_05(job, code=0, signal=None):
    """The shapes of Slurm's data_parser v0.0.41."""
    status = "SIGNALED" if signal else "ERROR" if code else "SUCCESS"
    return job | {
        "state": {"current": [job["state"]["current"]], "reason": "None"},
        "array": job["array"]
        | {"task_id": wrapped(job["array"]["task_id"]), "task": job["array"]["task"] or ""},
        "het": job["het"] | {"job_offset": wrapped(job["het"]["job_offset"])},
        "priority": wrapped(job["priority"]),
        "time": job["time"] | {"limit": wrapped(job["time"]["limit"]), "planned": wrapped(1)},
        "exit_code": {"status": [status], "return_code": wrapped(code), "signal": {"id": wrapped(signal)}},
    }


def document(*jobs, **options):
    return json.dumps({"jobs": jobs, "meta": DUMP["meta"], "errors": []}, **options)


@pytest.mark.parametrize("text", [TEXT, document(*DUMP["jobs"]), document(*DUMP["jobs"], indent=2)], ids=len)
def test_it_is_recognised_and_its_totals_equal_sreport(text):
    assert recognise_format(text.splitlines()[:20]) == "sacct-json"
    assert charged(books(clean(sacct_json, text)).attempts) == by_sreport()


def test_cpu_time_by_user_equals_the_sum_of_the_steps():
    expected, found = Counter(), Counter()
    for job in DUMP["jobs"]:
        for step in job["steps"]:
            expected[job["user"]] += (
                step["time"]["total"]["seconds"] + step["time"]["total"]["microseconds"] / 1e6
            )
    for attempt in books(clean(sacct_json, TEXT)).attempts:
        found[attempt.owner] += (attempt.usage or {}).get("cpu", 0)
    assert found == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("moment", ["end", "trouble"])
def test_its_jobs_are_those_of_the_table(moment):
    def told(events):
        return {
            (type(e), e.job, e.time, *(getattr(e, k, 0) for k in ("task", "rank", "attempt"))) for e in events
        }

    from_json = clean(sacct_json, sample(f"{moment}-sacct.json"))
    from_table = clean(sacct, sample(f"{moment}-sacct-wide"))
    assert told(from_json) == told(from_table)
    assert charged(books(from_json, from_table).attempts) == charged(books(from_table).attempts)


def test_its_attempts_have_the_tables_attrs_and_memory():
    def plain(attempts):
        return [
            replace(one, usage=None, exit_status=0, attrs=one.attrs | {"req_time": 0}) for one in attempts
        ]

    from_table = books(clean(sacct, sample("end-sacct-wide"))).attempts
    assert plain(books(clean(sacct_json, TEXT)).attempts) == plain(from_table)


def test_it_erases_no_exit_status_that_the_table_has():
    from_table = clean(sacct, sample("end-sacct-wide"))
    alone, both = books(from_table).attempts, books(from_table, clean(sacct_json, TEXT)).attempts
    assert [one.exit_status for one in both] == [one.exit_status for one in alone]


def test_the_shapes_of_24_05_give_the_same_books():
    newer = document(*map(as_of_24_05, DUMP["jobs"]))
    assert books(clean(sacct_json, newer)) == books(clean(sacct_json, TEXT))


@pytest.mark.parametrize(("code", "signal", "expected"), [(3, None, 3), (None, 9, 137), (0, None, None)])
def test_a_failed_job_has_its_exit_status_or_an_unknown_one(code, signal, expected):
    job = as_of_24_05(DUMP["jobs"][0] | {"state": {"current": "FAILED"}}, code, signal)
    assert books(clean(sacct_json, document(job))).attempts[0].exit_status == expected


@pytest.mark.parametrize("task", ["0x1E2", "1,5-8%2"])
def test_pending_elements_are_a_mask_or_a_list(task):
    job = DUMP["jobs"][0] | {"state": {"current": "PENDING"}, "array": {"job_id": 9, "task": task}}
    given = clean(sacct_json, document(job))
    assert [event.rank for event in given[1:]] == [1, 5, 6, 7, 8]


def test_dumps_may_follow_one_another_and_overlap():
    text = document(*DUMP["jobs"][:30]) + "\n" + document(*DUMP["jobs"][20:])
    assert books(clean(sacct_json, text)) == books(clean(sacct_json, TEXT))


def test_a_bad_job_is_reported_alone():
    result = read(sacct_json, document(DUMP["jobs"][0] | {"nodes": "n[1"}, 7, DUMP["jobs"][1]))
    assert (len(result.problems), kinds(result.events)["work.deliver"]) == (2, 1)
    assert "`nodes` is 'n[1'" in result.problems[0].reason


@pytest.mark.parametrize("rest", ["", "@" + TEXT, '"]' * 9, "\n" + "[" * 10**5], ids=len)
def test_a_dump_that_is_cut_short_keeps_its_whole_jobs_and_says_so(rest):
    result = read(sacct_json, TEXT[: TEXT.index('"steps":', len(TEXT) // 2) + 8] + rest)
    assert "cut short" in result.problems[0].reason
    assert kinds(result.events)["work.deliver"] > 10


def test_an_error_of_sacct_is_no_empty_success():
    text = json.dumps({"jobs": [], "errors": [{"error": "Unable to connect to database"}]})
    assert "Unable to connect" in read(sacct_json, text).problems[0].text


def test_squeues_json_is_refused_by_its_name():
    with pytest.raises(UnreadableFile, match="squeue"):
        read(sacct_json, sample("squeue.json"))


def test_a_job_is_given_before_the_rest_is_read():
    lines = iter(TEXT.splitlines())
    assert isinstance(next(sacct_json.read(lines, ReadOptions())), Row)
    assert len(list(lines)) > 0.8 * TEXT.count("\n")


def test_a_followed_job_is_given_at_its_last_line():
    lines = iter(document(*DUMP["jobs"][:2], indent=2).splitlines())
    assert next(sacct_json.read(lines, ReadOptions(following=True))).line == 3
    assert next(lines) == "    {"
