"""What polls publish, through the join."""

import gzip
import random

import pytest

from streamperf.formats import sge
from streamperf.importing.collect.gridengine import accounting, queue, scheduler
from streamperf.importing.collect.scheduler import SchedulerError
from streamperf.model.events import NodeStatus, WorkDeliver
from tests.formats.books import books, clean, kinds
from tests.formats.sge.lines import T, json_line, line
from tests.importing.collect.gridengine.fake import FakeGridEngine, job

DAY = 86400


@pytest.fixture
def grid(tmp_path, monkeypatch):
    monkeypatch.setenv("SGE_ROOT", str(tmp_path))
    monkeypatch.delenv("SGE_CELL", raising=False)
    return FakeGridEngine(tmp_path)


def delivered(events):
    return sorted(int(event.job.split(":")[1]) for event in events if isinstance(event, WorkDeliver))


@pytest.mark.parametrize("skew", [-3, 0, 1])
def test_a_job_is_one_attempt_by_the_collector_and_the_file(grid, skew):
    grid.jobs = [job(name="a<b&c")]
    grid.start().poll()
    grid.jobs = [job(name="a<b&c", start=T + 105)]
    grid.poll(10)
    assert grid.poll(10) == []
    grid.jobs = []
    grid.poll(10)
    grid.record(T, T + 105 + skew, T + 125, job_name="a<b&c")
    for _ in range(9):
        grid.poll(10)
    imported = clean(sge, grid.accounting.read_text())
    for result in (grid.books(), grid.books(imported), books(imported, grid.published)):
        assert (result.statuses, [one.wallclock for one in result.attempts]) == ({"finished": 1}, [20 - skew])


def test_a_task_that_ran_between_two_polls_is_not_taken_for_canceled_while_its_record_is_on_the_way(grid):
    grid.jobs = [job(tasks="1-3")]
    grid.start().poll()
    grid.jobs = [job(tasks="3")]
    assert kinds(grid.poll(10))["work.done"] == 0
    grid.record(T, T + 102, T + 104, task_number=1)
    grid.poll(10)
    grid.jobs = []
    for _ in range(3):
        grid.poll(10)
    (array,) = grid.books().jobs
    assert [work.status for work in array.work_stats.values()] == ["finished", "canceled", "canceled"]


@pytest.mark.parametrize(("submit", "code"), [(T, 28), (0, 25)])
def test_a_run_whose_record_has_no_times_costs_nothing_as_in_qacct(grid, submit, code):
    grid.start().record(T, T, T + 90, job_number=2)
    grid.jobs = [job(start=T + 95)]
    grid.poll()
    grid.jobs = [job(state="Eqw")]
    grid.record(submit, 0, 0, failed=code)
    for _ in range(4):
        grid.poll(10)
    assert len(grid.books().jobs) == 1
    grid.jobs = []
    for _ in range(4):
        grid.poll(10)
    result = grid.books()
    assert [(one.status, one.checkout) for one in result.attempts] == [("failed", None), ("finished", T)]
    assert result.statuses == {"canceled": 1, "finished": 1}


@pytest.mark.parametrize("record_first", [False, True])
def test_a_job_in_the_error_state_after_a_run_stays_queued(grid, record_first):
    grid.jobs = [job(start=T + 10)]
    grid.start().poll()
    steps = [
        lambda: setattr(grid, "jobs", [job(state="Eqw")]),
        lambda: grid.record(T, T + 11, T + 105, failed=30),
    ]
    for step in [*(steps[::-1] if record_first else steps), list]:
        step()
        grid.poll(10)
    assert (grid.books().jobs, [one.wallclock for one in grid.books().attempts]) == ([], [94])


@pytest.mark.parametrize("way", ["backfill", "import"])
@pytest.mark.parametrize(
    ("state", "times", "code"),
    [("Eqw", (T, 0, 0), 28), ("Eqw", (T, T, T + 5), 30), ("Rq", (T, T, T + 5), 25)],
)
def test_a_job_that_an_old_record_ended_is_queued_once_it_is_listed(
    grid, monkeypatch, way, state, times, code
):
    monkeypatch.setattr(scheduler, "SEARCH_LINES", 2)
    for number in range(2, 6):
        grid.record(T, T, T + 1, job_number=number)
    grid.record(*times, failed=code)
    grid.jobs, grid.now = [job(state=state)], T + 3000
    if way == "backfill":
        grid.published += [event for batch in grid.start(T).poller.backfill() for event in batch]
    else:
        grid.start().published += clean(sge, grid.accounting.read_text())
    assert grid.books().statuses == {"failed": 1, "finished": 4}
    for _ in range(5):
        grid.poll(10)
    assert (grid.books().statuses, len(grid.books().attempts)) == ({"finished": 4}, 5)
    assert grid.poll(10) == []


@pytest.mark.parametrize("polls_before_record", [0, 1, 2, 7])
def test_a_job_that_is_rescheduled_and_then_deleted_stays_canceled(grid, polls_before_record):
    """Its run ends on the host a moment after the queue has it pending again."""
    grid.jobs = [job(start=T + 10)]
    grid.start().poll()
    for polls in range(12):
        grid.jobs = [job(state="Rq", submit=T + 103)] if polls < 2 else []
        if polls == polls_before_record:
            grid.record(T, T + 10, T + 105, failed=25)
        grid.poll(10)
    assert (grid.books().statuses, grid.books().wall) == ({"canceled": 1}, 95)


def test_a_job_first_seen_after_its_reschedule_was_queued_when_its_first_record_says(grid):
    grid.jobs = [job(state="Rq", submit=T + 95)]
    grid.start().record(T, T + 10, T + 95, failed=25)
    grid.poll()
    assert [one.queued for one in grid.books().attempts] == [T]


def test_a_renamed_job_is_billed_once(grid):
    grid.jobs = [job(start=T + 10, name="old")]
    grid.start().poll()
    grid.jobs = [job(start=T + 10)]
    grid.poll(10)
    grid.jobs = []
    grid.record(T, T + 10, T + 115)
    for _ in range(9):
        grid.poll(10)
    assert [(one.checkout, one.wallclock) for one in grid.books().attempts if one.cores] == [(T + 10, 105)]
    assert grid.books().wall == 105


def test_a_running_job_of_an_earlier_month_has_the_id_of_its_record(grid):
    grid.jobs = [job(submit=T - 40 * DAY, start=T + 10)]
    listed = {event.job for event in grid.start().poll() if hasattr(event, "job")}
    assert listed == {event.job for event in clean(sge, line(T - 40 * DAY))}


def test_gpus_for_each_slot_are_multiplied_and_an_import_does_not_undo_that(grid):
    grid.start().record(T, T + 10, T + 100, slots=4, category="-l gpu=1")
    grid.poll()
    (attempt,) = grid.books(clean(sge, grid.accounting.read_text())).attempts
    assert attempt.resources == {"gpu": 4}


def test_a_hosts_gpus_are_those_free_and_those_held_and_do_not_flicker(grid):
    plain = grid.answers["qhost -xml"]

    def gpus(free):
        left = f"<resourcevalue name='gpu' dominance='hc'>{free}.000000</resourcevalue>"
        grid.answers["qhost -xml"] = plain.replace("<queue name", left + "<queue name", 1)
        return [event.resources["gpu"] for event in grid.poll(10) if isinstance(event, NodeStatus)]

    grid.jobs = [job(start=T + 10, slots=3, gpus=1)]
    grid.start()
    assert [gpus(1), gpus(4), gpus(1), gpus(5), gpus(5)] == [[4], [], [], [], [8]]


@pytest.mark.parametrize(
    "answer", [SchedulerError("no answer"), "", "<comunication_error></comunication_error>"]
)
def test_a_scheduler_that_fails_ends_no_job_and_kills_no_node(grid, answer):
    grid.jobs = [job(start=T + 10), job(2)]
    grid.start().poll()
    working = dict(grid.answers)
    grid.answers |= {"qstat -xml": answer, "qhost -xml": answer}
    assert [grid.poll(100) for _ in range(3)] == [[], [], []]
    assert len(grid.poller.errors) == 2
    grid.answers = working
    assert grid.poll(10) == []


def test_no_job_is_given_up_while_the_accounting_is_out_of_reach(grid):
    grid.jobs = [job(start=T + 10)]
    grid.start().poll()
    grid.jobs = []
    away = grid.accounting.parent.rename(grid.accounting.parent.with_name("away"))
    assert [grid.poll(100) for _ in range(3)] == [[], [], []]
    assert "SGE_ROOT" in grid.poller.errors[0]
    away.rename(grid.accounting.parent)
    assert kinds(grid.poll(100) + grid.poll(100))["work.deliver"] == 1


def test_a_cluster_whose_configuration_is_closed_is_collected_with_a_note(grid):
    grid.answers |= {"qconf -sconf": SchedulerError("denied: host is no admin host"), "qhost -h": ""}
    grid.jobs = [job()]
    assert kinds(grid.start().poll())["work.queued"] == 1
    assert "no admin host" in grid.poller.scheduler.notes[0]


def test_details_are_asked_for_in_bounded_calls_and_only_once(grid, monkeypatch):
    monkeypatch.setattr(queue, "DETAILS_AT_ONCE", 10)
    grid.jobs = [job(number, T + 5 if number <= 15 else None) for number in range(1, 41)]
    grid.start()
    asked = []
    for _ in range(5):
        grid.calls.clear()
        grid.poll(1)
        asked.append([len(call[-1].split(",")) for call in grid.calls if "-j" in call])
    assert asked == [[10, 5], [10], [10], [5], []]


def test_two_clusters_stay_apart(grid):
    grid.jobs = [job(start=T + 10)]
    east, west = (grid.start(source=source).poll() for source in ("east", "west"))
    names = [{getattr(event, "job", None) or event.node for event in events} for events in (east, west)]
    assert len(names[0]) == 2 and not names[0] & names[1]


def test_a_backfill_starts_at_its_time_in_a_rotated_file_and_takes_late_records(grid, monkeypatch):
    monkeypatch.setattr(accounting, "_SEARCH_BYTES", 2000)
    lines = [line(T, T, T + number * 3600, job_number=number) + "\n" for number in range(1, 100)]
    lines.insert(60, line(T, T, T + 5, job_number=500) + "\n")
    grid.accounting.with_name("accounting.0.gz").write_bytes(gzip.compress("".join(lines[:50]).encode()))
    grid.accounting.write_text("".join(lines[50:]))
    grid.now = T + 100 * 3600
    for first in (30, 55, 90):
        grid.start(through=T + first * 3600)
        pieces = [delivered(grid.poll())]
        while grid.poller.is_behind:
            pieces.append(delivered(grid.poll()))
        assert max(map(len, pieces)) <= 8
        assert sorted(number for piece in pieces for number in piece) == [
            *range(first, 100),
            *[500] * (first < 60),
        ]


def test_a_late_record_from_before_the_start_is_found_for_a_job_that_is_open(grid):
    grid.jobs = [job(start=T - 900, submit=T - 999)]
    grid.record(T - 999, T - 900, T - 800)
    grid.start().poll()
    grid.jobs = []
    for _ in range(9):
        grid.poll(10)
    assert [(one.status, one.wallclock) for one in grid.books().attempts] == [("finished", 100)]


@pytest.mark.parametrize("seed", range(8))
def test_no_record_is_lost_to_rotation_half_lines_or_a_restart(grid, seed):
    chance, seen = random.Random(seed), set()
    grid.start()
    for number in range(1, 60):
        grid.now += 20
        end = grid.now - chance.randrange(15)
        text = line(T, T, end, job_number=number) + "\n"
        cut = chance.choice([0, 0, 0, 150])
        for part in (text[:cut], text[cut:]):
            with grid.accounting.open("a") as file:
                file.write(part)
            if chance.random() < 0.4:
                seen.update(delivered(grid.poll()))
        old, change = grid.accounting.with_name(f"accounting.{number}"), chance.randrange(10)
        if change < 2:
            grid.accounting.rename(old)
            if change:
                grid.accounting.touch()
        elif change == 2:
            old.write_text(grid.accounting.read_text())
            grid.accounting.write_text("")
        elif change == 3:
            grid.start(grid.poller.through)
    assert seen | set(delivered(grid.poll())) == set(range(1, 60))
    assert grid.poller.scheduler.notes == []


def test_json_lines_are_read_beside_the_old_file_and_a_bad_line_is_told(grid):
    grid.start(through=T).record(job_number=2)
    grid.accounting.with_suffix(".jsonl").write_text(json_line() + "\n{cut\n")
    assert delivered(grid.poll()) == [1, 2]
    assert "not billed: 1, such as '{cut'" in grid.poller.scheduler.notes[0]
