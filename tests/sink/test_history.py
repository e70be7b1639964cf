import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamperf.model.journal import JournalEntry
from streamperf.sink.reader import BadQuery, FolderReader
from streamperf.sink.store import history
from tests.sink.entries import T0, write

MONTH = history.SPANS[-1]
# Near the edges of every span, where a sum can go wrong.
MINUTES = st.builds(
    lambda *counts: sum(count * span for count, span in zip(counts, history.SPANS, strict=True)),
    *(st.sampled_from([0, 1, last]) for last in (1439, 31, 3)),
)
STEPS = st.tuples(MINUTES, st.integers(0, 59_999_999), st.integers(-5, 5))


def delta(minute, micros, amount, series="jobs.running"):
    return (minute, series, amount, *divmod(amount * (60_000_000 - micros), 1_000_000), 1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(STEPS, max_size=8), max_size=4), MINUTES, MINUTES.filter(bool), st.integers(1, 4))
def test_any_window_equals_a_direct_sweep_of_the_steps(tmp_path_factory, batches, start, length, count):
    path = tmp_path_factory.mktemp("history")
    write(path, *(JournalEntry(deltas=[delta(*step) for step in batch]) for batch in batches))
    with FolderReader(path) as books:
        windows = list(books.windows(start, start + count * length, length))
    steps = [(minute * 10**6 + micros, amount) for batch in batches for minute, micros, amount in batch]
    assert [window.start for window in windows] == [start + k * length for k in range(count)]
    for window in windows:
        low, high = window.start * 10**6, window.end * 10**6
        area = sum(amount * (high - max(time, low)) for time, amount in steps if time < high)
        assert window.value["jobs"]["running"] == sum(amount for time, amount in steps if time < high)
        assert window.mean["jobs"]["running"] == area / (high - low)
        assert window.entered["jobs"]["running"] == sum(low <= time < high for time, _ in steps)


def test_every_window_lists_every_pool_that_was_ever_used(tmp_path):
    later = [delta(T0 + 3 * MONTH, 0, 4, "allocation:bio"), delta(T0 + MONTH, 0, 10**6, "weight:phys")]
    write(tmp_path, JournalEntry(deltas=later))
    with FolderReader(tmp_path) as books:
        assert list(next(books.windows(T0, T0 + 60, 60)).value["pools"]) == ["bio", "phys"]


def test_steps_that_are_taken_back_leave_no_trace(tmp_path):
    wrong = [(60, "allocation:typo", 2, 120, 0, 1)]
    undone = [(60, "allocation:typo", -2, -120, 0, -1), delta(T0, 0, 1), delta(T0 + 600, 0, -1)]
    write(tmp_path, JournalEntry(deltas=wrong), JournalEntry(deltas=undone))
    with FolderReader(tmp_path) as books:
        assert (books.pools(), books.extent()) == ([], (T0, T0 + 600))


def test_sums_past_64_bits_stay_exact(tmp_path):
    weights = [(T0, f"weight:{pool}", 2**62, 2**62, 0, 1) for pool in "aab"]
    write(tmp_path, JournalEntry(deltas=[*weights, delta(T0, 0, 300, "cores.online")]))
    with FolderReader(tmp_path) as books:
        pools = next(books.windows(0, 700 * MONTH, 700 * MONTH)).value["pools"]
    assert {pool: counters["guarantee"] for pool, counters in pools.items()} == {"a": 200, "b": 100}


def test_the_machines_size_is_the_most_cores_it_ever_had(tmp_path):
    steps = [
        (0, 8, "online"),
        (60, 4, "offline"),
        (120, -8, "online"),
        (120, 2, "unreachable"),
        (120, 99, "busy"),
    ]
    write(
        tmp_path, JournalEntry(deltas=[delta(T0 + at, 0, cores, f"cores.{key}") for at, cores, key in steps])
    )
    with FolderReader(tmp_path) as books:
        assert books.most_cores()() == 12


@pytest.mark.parametrize(
    "span", [(30, 120, 60), (0, 90, 60), (0, 120, 90), (0, 120, 0), (120, 60, 60), (-60, 0, 60)]
)
def test_a_range_that_is_not_whole_minutes_is_refused(tmp_path, span):
    write(tmp_path)
    with FolderReader(tmp_path) as books, pytest.raises(BadQuery):
        books.windows(*span)
