from streamperf.importing import replay
from streamperf.model.events import JobEnd, JobSubmit, NodeStatus


def job(name, start, end):
    return [JobSubmit(time=start, job=name), JobEnd(time=end, job=name)]


def released(files, speed):
    """Each event's own time, and the second at which it came out."""
    now = 0.0

    def sleep(seconds):
        nonlocal now
        now += max(seconds, 1e-9)

    events = replay.replay(files, speed, lambda: None, lambda: now, sleep)
    return [(event.time, round(now, 3)) for event in events]


def test_events_of_all_files_come_in_time_order_at_the_given_pace():
    files = [job("a", 1000, 1600) + job("b", 1060, 1120), job("c", 1030, 1300)]
    assert released(files, 60) == [(1000, 0), (1030, 0.5), (1060, 1), (1120, 2), (1300, 5), (1600, 10)]


def test_the_time_before_the_first_job_is_skipped():
    machine = NodeStatus(time=0, node="n", state="online", cores=1)
    assert released([[machine, *job("a", 5000, 5001)]], 1) == [(0, 0), (5000, 0), (5001, 1)]


def test_an_event_later_than_the_lookahead_still_comes_at_once(monkeypatch):
    monkeypatch.setattr(replay, "LOOKAHEAD_EVENTS", 1)
    assert released([job("a", 10, 12) + job("b", 14, 16) + job("c", 1, 2)], 1) == [
        *[(10, 0), (12, 2), (14, 4)],
        *[(1, 4), (2, 4), (16, 6)],
    ]
