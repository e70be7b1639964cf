"""The sealed jobs: pages of them, one with its attempts, and percentiles of their times."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from streamperf.model.codec import decode_record
from streamperf.model.limits import MAX_INT
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.sink.store.attempts import job_hashes, standing
from streamperf.sink.store.jobs import SEPARATOR
from streamperf.sink.store.segments import Segment, Table, in_groups

# Percentiles over more jobs than this come from a sample, of one job in `SAMPLE_EVERY`.
EXACT_JOBS = 200_000
SAMPLE_EVERY = 32

# A job's end, id and generation.
Cursor = tuple[int, str, int]


class JobSummary(msgspec.Struct):
    """A sealed job without its parts. What is unknown is 0 or empty, as in its JobPerf."""

    job: str
    job_number: str
    name: str
    owner: str
    status: str
    queued: int
    start: int
    end: int
    resp: int
    tasks: int
    workunits: int
    revision: int
    # Tells apart jobs that had the same id.
    serial: int
    generation: int
    queue: str
    account: str
    source: str


class JobPage(NamedTuple):
    jobs: list[JobSummary]
    # The `after` that gives the next page, if there is one.
    next: Cursor | None


class SealedJob(NamedTuple):
    perf: JobPerf
    attempts: list[AttemptRecord]


class Percentiles(msgspec.Struct):
    """Seconds by percentile, by nearest rank. Unless `exact`, they come from a fixed sample of the jobs."""

    jobs: int
    exact: bool
    wait: dict[float, int]
    response: dict[float, int]


def has_id(ids: Sequence[str]) -> pl.Expr:
    """True for these jobs, and very rarely for another."""
    hashes = job_hashes(ids)
    return pl.col("job_hash") == hashes if len(ids) == 1 else pl.col("job_hash").is_in(hashes.implode())


class Search:
    """Text to find. It remembers which files have it, so that whole and partial matches cost one pass together."""

    def __init__(self, jobs: Table, text: str) -> None:
        self._jobs = jobs
        folded = text.replace(SEPARATOR, " ").casefold()
        self._whole = pl.col("search").str.contains(SEPARATOR + folded + SEPARATOR, literal=True)
        self._part = pl.col("search").str.contains(folded, literal=True)
        # By file: whether it has a whole match, or None if it has no match at all.
        self._has_whole: dict[str, bool | None] = {}

    def condition(self, exact: bool | None) -> pl.Expr:
        return self._part if exact is None else self._whole if exact else self._part & ~self._whole

    def may_hold(self, exact: bool | None, segments: list[Segment]) -> list[Segment]:
        if new := [segment for segment in segments if segment.file and segment.file not in self._has_whole]:
            files = self._jobs.scan_files(new).filter(self._part).group_by("path").agg(self._whole.any())
            found = {Path(path).name: whole for path, whole in files.collect(engine="streaming").rows()}
            self._has_whole |= {str(segment.file): found.get(str(segment.file)) for segment in new}
        wanted = (True,) if exact else (True, False)
        return [
            segment for segment in segments if not segment.file or self._has_whole[segment.file] in wanted
        ]


def conditions_of(values: Mapping[str, str | Collection[str] | None]) -> list[pl.Expr]:
    return [
        pl.col(name) == value if isinstance(value, str) else pl.col(name).is_in(list(value))
        for name, value in values.items()
        if value is not None
    ]


def page(
    jobs: Table,
    conditions: Sequence[pl.Expr],
    narrow: Callable[[list[Segment]], list[Segment]],
    since: float,
    until: float,
    after: Cursor | None,
    limit: int,
) -> JobPage:
    """`narrow` leaves out segments in which no row can meet the conditions."""
    end, job, generation = map(pl.col, _ORDER)
    conditions = [*conditions, end >= since, end < until]
    if after:
        until = min(until, after[0] + 1)
        later = (job > after[1]) | ((job == after[1]) & (generation < after[2]))
        conditions += [end <= after[0], (end < after[0]) | later]
    found = pl.DataFrame(schema=jobs.layout.schema).select(JobSummary.__struct_fields__)
    latest_first = sorted(jobs.between(since, until), key=lambda segment: -segment.high)
    for group in in_groups(latest_first, rows=20_000, growth=4):
        if found.height > limit and group[0].high < found["end"][-1]:
            break
        group = narrow(group)
        # The narrow columns go first, so that the others are read only for the page.
        ends = (
            jobs.scan(group).filter(conditions).select(end.top_k(limit + 1).min()).collect(engine="streaming")
        )
        if (earliest := ends.item()) is not None:
            holders = [segment for segment in group if segment.high >= earliest]
            rows = jobs.scan(holders).filter(end >= earliest, *conditions).select(found.columns)
            found = (
                pl.concat([found.lazy(), rows])
                .sort(_ORDER, descending=[True, False, True])
                .head(limit + 1)
                .collect()
            )
    listed = [JobSummary(*row) for row in found.head(limit).iter_rows()]
    last = listed[-1] if found.height > limit else None
    return JobPage(listed, (last.end, last.job, last.generation) if last else None)


_ORDER = ("end", "job", "generation")


def sealed_job(jobs: Table, attempts: Table, job: str, serial: int | None) -> SealedJob | None:
    rows = jobs.find(has_id([job]), jobs.segments).filter(job=job).sort("generation", "serial")
    chosen = rows.tail(1) if serial is None else rows.filter(serial=serial)
    if not chosen.height:
        return None
    row = chosen.row(0, named=True)
    # Release 05851cc gave no generation to a job that took a forgotten id.
    others = rows.filter(generation=row["generation"]).select("serial", "last_attempt").rows()
    first = max((mark for other, mark in others if other < row["serial"]), default=0)
    last = MAX_INT if row["serial"] == others[-1][0] else row["last_attempt"]
    own = (
        standing(attempts.find(has_id([job]), attempts.segments).lazy())
        .filter(pl.col("serial").is_between(first, last, "right"), job=job, generation=row["generation"])
        .sort("task", "rank", "attempt")
    )
    records = own.collect()["record"]
    return SealedJob(
        decode_record(row["record"], JobPerf), [decode_record(r, AttemptRecord) for r in records]
    )


def percentiles(jobs: Table, since: float, until: float, points: Sequence[float]) -> Percentiles:
    rows = jobs.scan(jobs.between(since, until)).filter(pl.col("end") >= since, pl.col("end") < until)
    count = rows.select(pl.len()).collect(engine="streaming").item()
    exact = count <= EXACT_JOBS
    queued, start = pl.col("queued"), pl.col("start")
    times = (
        (rows if exact else rows.filter(pl.col("job_hash") % SAMPLE_EVERY == 0))
        .filter(queued != 0)
        .select("resp", wait=pl.when(start >= queued).then(start - queued))
        .collect(engine="streaming")
    )
    return Percentiles(count, exact, _ranked(times["wait"], points), _ranked(times["resp"], points))


def _ranked(seconds: pl.Series, points: Sequence[float]) -> dict[float, int]:
    values = seconds.drop_nulls().sort()
    return {point: values[max(0, int(-(-point * len(values) // 100)) - 1)] for point in points if len(values)}
