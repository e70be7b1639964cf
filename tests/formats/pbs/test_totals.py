"""What comes out of a log, against sums that share no code with the reader."""

import gzip
import json
import random
import re
from collections import Counter
from zoneinfo import ZoneInfo

import pytest

from streamperf.formats import pbs
from tests.formats.books import books, clean
from tests.formats.pbs.logs import T, simulate
from tests.support import shared, streamperf


def charged(result, amount):
    totals = Counter()
    for attempt in result.attempts:
        totals[attempt.owner] += amount(attempt) * (attempt.wallclock or 0)
    return +totals


def cores(attempt):
    return attempt.cores


def gpus(attempt):
    return (attempt.resources or {}).get("gpu", 0)


@pytest.mark.parametrize("pattern", ["padova-*", "purdue-*", "ncar-*"])
def test_a_real_log_has_the_core_seconds_of_a_direct_count(pattern):
    paths = sorted(shared("data/pbs").glob(pattern))
    texts = [
        (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode() for path in paths
    ]
    direct, ended = Counter(), set()
    for line in "".join(texts).splitlines():
        if line[19:22] in (";E;", ";R;") and (wall := re.search(r"used.walltime=(\d+):(\d+):(\d+)", line)):
            hosts = re.search(r"exec_host=(\S+)", line)[1].split("+")
            slots = sum(int(host.partition("*")[2] or 1) for host in hosts)
            direct[re.search(r"user=(\S+)", line)[1]] += slots * (
                int(wall[1]) * 3600 + int(wall[2]) * 60 + int(wall[3])
            )
        if line[19:22] in (";E;", ";D;"):
            ended.add(line.split(";")[2])
    result = books(*(clean(pbs, text) for text in texts))
    assert charged(result, cores) == +direct != {}
    assert len(result.jobs) == len(ended)


@pytest.mark.parametrize("seed", range(6))
def test_pieces_that_overlap_and_come_in_any_order_give_the_books_of_the_whole(seed):
    timed, runs = simulate(seed, 40, zone=ZoneInfo("Asia/Kolkata"))
    lines = [line for _, line in timed]
    whole = books(clean(pbs, "\n".join(lines)))
    for amount in (cores, gpus):
        direct = Counter()
        for run in runs:
            direct[run.owner] += getattr(run, amount.__name__) * (run.end - (run.start or run.end))
        assert charged(whole, amount) == +direct
    assert len(whole.jobs) == 40
    assert whole.statuses["canceled"] == sum(run.start is None for run in runs)

    pieces = [lines[at : at + 45] for at in range(0, len(lines), 30)]
    random.Random(seed).shuffle(pieces)
    parts = books(
        *(clean(pbs, "\n".join(piece), timezone=ZoneInfo("Asia/Kolkata")) for piece in [*pieces, lines])
    )
    assert (parts.jobs, parts.attempts) == (whole.jobs, whole.attempts)


def test_a_log_that_stops_anywhere_has_the_queue_of_that_moment(tmp_path):
    timed, runs = simulate(1, 60)
    stop = T + 1800
    (tmp_path / "20231115").write_text("".join(f"{line}\n" for time, line in timed if time < stop))
    streamperf("run", "--in-process", tmp_path / "20231115", "--out", tmp_path / "out", check=True)
    shown = streamperf(
        *("counters", "--out", tmp_path / "out", "--from", T, "--to", stop, "--window", 300, "--json"),
        check=True,
    )
    windows = [json.loads(line) for line in shown.stdout.splitlines()]
    assert len(windows) == 6
    for window in windows:
        running = [run for run in runs if run.start and run.start < window["end"] <= run.end]
        waiting = [run for run in runs if run.queued < window["end"] <= (run.start or run.end)]
        value = window["value"]
        assert (value["work"]["queued"], value["work"]["running"]) == (len(waiting), len(running))
        assert value["cores"]["busy"] == sum(run.cores for run in running)
        assert value["gpus"]["busy"] == sum(run.gpus for run in running)
        assert value["queues"]["batch"]["queued"] == len(waiting)
