"""Random workloads around clock changes, against a second-by-second model and the other books."""

import json
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction
from random import Random
from zoneinfo import ZoneInfo

import pytest

import streamperf
from streamperf.sink.reader import FolderReader
from tests import support
from tests.query.books import write_books
from tests.web.scenario import attempt, event

ADDITIVE = (
    *("core_seconds", "gpu_seconds", "billing_seconds", "cpu_seconds", "wasted_core_seconds"),
    *("lost_core_seconds", "failed_core_seconds"),
)
LABELS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
# An hour twice and a month's end; no midnight; half an hour; a day skipped at a year's end.
CLOCK_CHANGES = {
    "Europe/Berlin": "2021-10-31",
    "America/Sao_Paulo": "2018-11-04",
    "Australia/Lord_Howe": "2023-10-01",
    "Pacific/Apia": "2011-12-30",
}


def workload(random, middle, stated=True):
    """The events, and for each attempt its owner, its charge and the spans in which it held cores."""
    events, model = [], []
    for number in range(60):
        job, owner = f"j{number}", random.choice(["ana", "bo", "chen"])
        attrs = {"owner": owner, "billing": random.randint(0, 30), "queue": random.choice("xy")}
        attrs |= random.choice([{}, {"account": "bio"}, {"account": "ops", "x_grant": 7}])
        submitted = middle + random.randint(-300, 200) * 900
        events.append(event("job.submit", submitted, job=job, attrs=attrs))
        for rank in range(random.choice([1, 1, 3])):
            end = submitted
            for tried in range(random.choice([1, 1, 2])):
                start = end + random.choice([0, 900, random.randint(0, 5000)])
                end = start + random.choice([0, 900, 86_400, random.randint(1, 200_000)])
                place, cores = {"rank": rank, "attempt": tried}, random.randint(1, 64)
                spans, wall = [(start, end)], end - start
                if wall > 10 and random.random() < 0.3:
                    stop, resume = sorted(random.sample(range(start, end), 2))
                    events += [event("work.suspend", stop, job=job, **place)]
                    events += [event("work.resume", resume, job=job, **place)]
                    spans, wall = [(start, stop), (resume, end)], wall - (resume - stop)
                if stated and random.random() < 0.3:
                    wall = random.randint(0, wall + 50)
                held = {"cores": cores, "resources": {"gpu": random.choice([0, 0.5, 2])}}
                if random.random() < 0.1:
                    events += attempt(job, start, None, checkout=held, **place)
                    events += [event("work.requeue", end, job=job, **place)]
                    continue
                used = {
                    "usage": {"cpu": random.uniform(0, wall * cores)},
                    "exit_status": random.randint(0, 1),
                }
                events += attempt(job, start, end, checkout=held, wallclock=wall, **used, **place)
                model.append((owner, wall * cores, spans))
        events.append(event("job.end", middle + 10**6, job=job))
    return events, model


def charges(model, label):
    """Every edge of every period in these zones lies on a quarter of an hour."""
    charged = Counter()
    for owner, charge, spans in model:
        held = sum(end - start for start, end in spans)
        if not held:
            charged[owner, label(spans[0][0])] += charge
        for start, end in spans if held else ():
            for quarter in range(start - start % 900, end, 900):
                charged[owner, label(quarter)] += Fraction(
                    charge * (min(end, quarter + 900) - max(start, quarter)), held
                )
    return {key: pytest.approx(float(charge), abs=1e-5) for key, charge in charged.items() if charge}


@pytest.fixture(scope="module", params=CLOCK_CHANGES)
def books(request, tmp_path_factory):
    zone = request.param
    middle = int(datetime.fromisoformat(CLOCK_CHANGES[zone]).replace(tzinfo=UTC).timestamp())
    events, model = workload(Random(zone), middle)
    return write_books(tmp_path_factory.mktemp("books"), events), zone, middle, model


def sums(frame):
    return {name: frame[name].sum() for name in ADDITIVE}


@pytest.mark.parametrize("period", LABELS)
def test_each_period_has_its_share(books, period):
    out, zone, _, model = books
    rows = streamperf.usage(out, by=["owner", period], timezone=zone).select("owner", period, "core_seconds")
    expected = charges(
        model, lambda time: datetime.fromtimestamp(time, ZoneInfo(zone)).strftime(LABELS[period])
    )
    assert {(owner, label): charge for owner, label, charge in rows.iter_rows() if charge} == expected


def test_any_split_into_periods_or_groups_adds_up_to_the_whole(books):
    out, zone, _, _ = books
    random, whole = Random(zone), streamperf.usage(out)
    keys = ["hour", *LABELS, "owner", "account", "queue", "status", "x_grant", "job"]
    for by in (["hour"], *(random.sample(keys, random.randint(1, 4)) for _ in range(8))):
        rows = streamperf.usage(out, by=by, timezone=zone)
        assert sums(rows) == pytest.approx(sums(whole), abs=0.01), by
        assert not rows.select(by).is_duplicated().any()
    assert streamperf.usage(out, by="status")["attempts"].sum() == whole["attempts"].item()


def test_any_split_into_ranges_adds_up_to_the_whole(books):
    out, zone, middle, _ = books
    random = Random(zone)
    cuts = sorted({middle + random.randint(-300, 300) * 900 + random.choice([0, 0, 7.5]) for _ in range(6)})
    parts = [
        sums(streamperf.usage(out, start=start, end=end, by=random.choice([[], ["day"]]), timezone=zone))
        for start, end in zip([None, *cuts], [*cuts, None], strict=True)
    ]
    total = {name: sum(part[name] for part in parts) for name in ADDITIVE}
    assert total == pytest.approx(sums(streamperf.usage(out)), abs=0.01)


def test_a_filter_gives_the_row_that_its_key_would(books):
    out, zone, _, _ = books
    for key in ("account", "x_grant", "day"):
        for row in streamperf.usage(out, by=key, timezone=zone).head(3).iter_rows(named=True):
            [alone] = streamperf.usage(out, where={key: row.pop(key)}, timezone=zone).to_dicts()
            assert alone == pytest.approx(row)


@pytest.mark.parametrize("seed", range(2))
def test_core_seconds_agree_with_the_counters_history_and_with_qacct(tmp_path, seed):
    middle = 1_700_006_400
    write_books(tmp_path, workload(Random(seed), middle, stated=False)[0])
    with FolderReader(tmp_path) as folder:
        windows = list(folder.windows(middle - 5 * 86_400, middle + 9 * 86_400, 86_400))
    busy = [round(window.mean["cores"]["busy"] * 86_400) for window in windows]
    days = streamperf.usage(tmp_path, by="day", timezone="UTC")
    assert [held for held in days["core_seconds"] + days["lost_core_seconds"] if held] == list(
        filter(None, busy)
    )

    printed = support.streamperf("qacct", "-f", tmp_path / "accounting", "-o", "--json", check=True)
    expected = {
        row["owner"]: round(row["core_hours"] * 3600) for row in map(json.loads, printed.stdout.splitlines())
    }
    assert (
        dict(streamperf.usage(tmp_path, by="owner").select("owner", "core_seconds").iter_rows()) == expected
    )


@pytest.mark.parametrize("seed", range(2))
def test_corrections_and_retractions_show_as_if_they_had_always_been_so(tmp_path, seed):
    random = Random(seed)
    events, _ = workload(random, 1_700_006_400)
    gone = {f"j{number}" for number in random.sample(range(60), 10)}
    kept = [one for one in events if one["job"] not in gone]
    changes = {"work.deliver": {"wallclock": 77}, "work.checkout": {"cores": 99}, "job.submit": {"attrs": {}}}
    corrections = [
        one | changes[one["type"]] | {"version": 1}
        for one in random.sample(kept, 80)
        if one["type"] in changes
    ]
    late = [*corrections, *(event("job.retract", 1_701_006_400, job=job) for job in gone)]
    frames = [
        streamperf.usage(write_books(tmp_path / name, *stages), by="owner,day", timezone="UTC").to_dicts()
        for name, stages in {
            "late": [events, late],
            "always": [kept + corrections],
            "never": [events],
        }.items()
    ]
    assert frames[0] == [pytest.approx(row) for row in frames[1]]
    assert frames[0] != [pytest.approx(row) for row in frames[2]]
