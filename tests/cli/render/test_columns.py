import re

from rich.cells import cell_len

from streamperf.cli.render.columns import Columns
from streamperf.model.counters import counter_values
from streamperf.model.records import Counters, Health
from streamperf.query.collectors import CollectorRow


def counters(levels, pools=()):
    health = Health(
        workers=1,
        partitions=1,
        lag=0,
        events=0,
        rejected={},
        expired=0,
        events_per_second=0,
        checkpoint_age=0,
    )
    return Counters(v=1, time=100, as_of=99.5, value=counter_values(levels, pools), scheduler=health)


def ends(line):
    return [word.end() for word in re.finditer(r"\S+", line)]


def test_the_header_comes_again_each_page():
    columns = Columns(page=3)
    assert [columns.row(counters({}), 100).count("\n") for _ in range(7)] == [2, 0, 0, 2, 0, 0, 2]


def test_numbers_stay_under_their_headings_as_they_grow():
    columns = Columns(["jobs", "cores"])
    lines = "\n".join(columns.row(counters({"jobs.finished": 10**n}), 100) for n in (*range(12), 0)).split(
        "\n"
    )
    for line in lines:
        if "time" in line:
            headings = line
        elif "jobs" not in line:
            assert ends(line) == ends(headings)
    assert "100000000000" in lines[-2].split()


def test_a_pools_name_neither_escapes_nor_shifts_the_columns():
    name = "計算機センター\x1b[2J\n"
    lines = Columns(pool=name).row(counters({f"allocation:{name}": 7}, [name]), 100).split("\n")
    assert len(lines) == 3 and all(line.isprintable() for line in lines)
    assert len(set(map(cell_len, lines))) == 1
    assert lines[2].split()[-5:] == ["0", "7", "0", "0", "0.5s"]


def test_of_many_pools_the_busiest_are_shown():
    pools = {f"allocation:p{n}": n for n in range(50)}
    titles = Columns(["pools"]).row(counters(pools, [f"p{n}" for n in range(50)]), 100)
    assert re.findall(r"pool (p\d+)", titles) == [f"p{n}" for n in range(44, 50)]


def test_gpus_show_where_there_are_any_and_a_queue_when_asked_for():
    record = counters({})
    assert "gpus" not in Columns().row(record, 100)
    record.value = counter_values(
        {"gpus.online": 4000, "gpus.busy": 1500, "queue.queued:big": 7}, [], ["big"]
    )
    assert Columns().row(record, 100).split()[-5:-3] == ["4", "1.5"]
    titles, _, line = Columns(["queues"]).row(record, 100).split("\n")
    assert "queue big" in titles and line.split()[1:5] == ["7", "0", "0", "0"]


def test_each_collectors_age_is_shown_and_a_stopped_one_is_marked():
    same = {"scheduler": "slurm", "host": "h", "interval": 5, "stale_after": 25, "message": "", "notes": []}
    rows = [
        CollectorRow(source="a", state="live", age=2, **same),
        CollectorRow(source="b", state="stale", age=90, **same),
    ]
    _, headings, line = Columns().row(counters({}), 100, rows).split("\n")
    assert dict(zip(headings.split()[-2:], line.split()[-2:], strict=True)) == {"a": "2s", "b": "1m30s!"}
