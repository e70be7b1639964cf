"""Putting the rows of a dump together: steps with their job, and each job under its id."""

from collections import OrderedDict
from collections.abc import Iterator

from msgspec import Struct

from streamperf.formats.columns import Cells
from streamperf.formats.headed import Record
from streamperf.formats.localtime import WallClock
from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.formats.slurm.runs import OUTCOMES, RUNNING, WAITING, Run, job_name, run_events
from streamperf.formats.slurm.sacct.history import History, Recent
from streamperf.formats.slurm.sacct.rows import has_shrunk, job_run, start_at_resize
from streamperf.formats.slurm.sacct.schema import SKETCH_NAME, check_columns
from streamperf.formats.slurm.sacct.usage import USAGE_COLUMNS, add_usage, has_one_task_for_many

# sacct prints steps right below their job. In a dump that was sorted since, they may be this many jobs away.
RECENT_JOBS = 1000
RECENT_STEPS = 50_000
# A followed job is sent again for each of its first steps, and then whenever their number doubles.
_EAGER_STEPS = 64
_KNOWN_STATES = RUNNING | WAITING | OUTCOMES.keys()

_EARLY_START = (
    "the start is before the submit, so the wait is unknown. If the job was resized, "
    "its RESIZING row is missing, which --duplicates gives"
)
_SKETCH = (
    "Slurm had not filled in the job's record. If it is an array's element, "
    "a later dump counts it again: dump only jobs that ended some minutes ago"
)
_PENDING = (
    "pending. Slurm may keep no record of their being canceled, and they then stay queued. "
    "`streamperf collect slurm` ends them; from dumps alone, import what `sacct -DP --jobs=ID` gives, "
    "or take the job out with `streamperf retract --job ID`"
)


class _Job(Struct, gc=False):
    record: Record
    run: Run
    name: str
    # Before any resize.
    first_start: float | None


class _Family(Struct, gc=False):
    """The latest row of one job id, and its steps by their name and start."""

    job: _Job | None = None
    steps: dict[tuple[str, object], Cells] = {}


class Dump:
    """With `unsettled`, steps may still be on their way into the database."""

    def __init__(self, options: ReadOptions, unsettled: bool = False) -> None:
        self._options = options
        self._unsettled = unsettled or options.following
        self._clock = WallClock(options)
        self._columns: set[str] = set()
        self._has_usage = False
        self._cluster: str | None = None
        self._recent: OrderedDict[tuple[object, ...], _Family] = OrderedDict()
        # The family whose further steps may be on the next lines.
        self._held: _Family | None = None
        self._steps = self._stray_steps = 0
        self._has_jobs = False
        self._first_step: Record | None = None
        self._history = History()
        # By job and moment: the resizes, and the jobs that started before they were submitted at that moment.
        self._resizes = Recent()
        self._early = Recent()

    def use_columns(self, names: set[str]) -> None:
        if names != self._columns:
            check_columns(names, self._options.note, self._options.source)
        self._columns = names
        self._has_usage = not USAGE_COLUMNS.isdisjoint(names)

    def take(self, record: Record) -> Iterator[Row | Problem]:
        cells = record.cells
        job_id = cells.get("jobid") or cells.get("jobidraw")
        if job_id is None:
            yield Problem(record.line, "the row has no JobID", record.text)
        elif job_id.step is None:
            self._has_jobs = True
            if self._held is not None:
                yield from self.release()
            yield from self._take_job(record)
        else:
            self._first_step = self._first_step or record
            if self._has_usage:
                family = self._family(cells)
                if family is not self._held:
                    yield from self.release()
                self._take_step(family, job_id.step, record)
        if self._options.following and self._held is not None:
            steps = len(self._held.steps)
            if steps <= _EAGER_STEPS or steps.bit_count() == 1:
                yield from self.release()

    def release(self) -> Iterator[Row]:
        """The job that was waiting for its steps."""
        family, self._held = self._held, None
        if family is not None and (job := family.job) is not None and _has_run(job.run):
            steps = [step for step in family.steps.values() if self._is_of(job, step)]
            add_usage(job.run, job.record.cells, steps)
            yield Row(job.record.line, run_events(job.run, job.name))

    def close(self) -> Iterator[Row | Problem]:
        yield from self.release()
        if (step := self._first_step) and not self._has_jobs:
            reason = (
                "the dump has only steps, and no job. If a spreadsheet added `.0` to each JobID, remove it."
            )
            yield Problem(step.line, reason, step.text)
            return
        for early in self._early.values():
            self._options.count(_EARLY_START, early.record.line)
        strays = self._stray_steps + sum(len(f.steps) for f in self._recent.values() if f.job is None)
        self._options.count("left out, with no row for their job near them", noun="step", amount=strays)

    def _take_job(self, record: Record) -> Iterator[Row | Problem]:
        try:
            self._check_cluster(record.cells.get("cluster"))
            run = job_run(record.cells, self._columns, self._options.source, self._clock)
        except ValueError as error:
            yield Problem(record.line, str(error), record.text)
            return
        run.more_steps = self._unsettled
        job = _Job(record, run, job_name(run), run.start)
        if run.state == "RESIZING" or (run.start and run.submit and run.start < run.submit):
            yield from self._follow_resize(job)
        if run.state not in _KNOWN_STATES:
            self._options.count(f"the unknown state {run.state[:40]} counts as failed", record.line)
        elif run.state in WAITING:
            self._options.count(_PENDING, record.line)
        elif run.attrs.get("name") == SKETCH_NAME and "partition" in self._columns - record.cells.keys():
            self._options.count(_SKETCH, record.line)
        if retractions := self._history.former_ids(run, job.name):
            self._options.count(
                "a user got a number twice in 28 days: booked as runs of one job", record.line
            )
        if context := retractions + self._history.requeues(run, job.name):
            yield Row(0, context)
        if self._has_usage:
            family = self._family(record.cells)
            if family.job is not None and self._has_own_steps(job, family.job):
                self._steps -= len(family.steps)
                family.steps.clear()
            family.job = job
            if _has_run(run):
                self._held = family
                return
        yield Row(record.line, run_events(run, job.name))

    def _check_cluster(self, cluster: str | None) -> None:
        if self._options.source and cluster and cluster != self._cluster:
            if self._cluster is not None:
                raise ValueError(
                    f"the dump has the clusters {self._cluster[:80]} and {cluster[:80]}, whose job numbers would "
                    "mix under one --source. Import each cluster's rows with a --source of its own"
                )
            self._cluster = cluster

    def _follow_resize(self, job: _Job) -> Iterator[Row]:
        """The rows of a resized job may all have the first Start."""
        run = job.run
        if run.start and run.submit and run.start < run.submit <= (run.end or run.submit):
            if has_shrunk(run) or (run.source, run.id, run.submit) in self._resizes:
                start_at_resize(run)
            else:
                self._early.keep((run.source, run.id, run.submit), job)
        elif run.start and run.submit and run.start < run.submit:
            self._options.count(_EARLY_START, job.record.line)
        if run.state == "RESIZING":
            self._resizes.keep((run.source, run.id, run.end), True)
            if later := self._early.pop((run.source, run.id, run.end), None):
                start_at_resize(later.run)
                yield Row(0, run_events(later.run, later.name))

    def _has_own_steps(self, job: _Job, before: _Job) -> bool:
        """Whether only their place in the dump tells the steps of two runs apart."""
        if "start" not in self._columns:
            return before.run.end != job.run.end
        return job.first_start == before.first_start and job.run.submit != before.run.submit

    def _take_step(self, family: _Family, name: str, record: Record) -> None:
        cells = record.cells
        key = name, cells.get("start")
        self._steps += key not in family.steps
        family.steps[key] = cells
        self._held = family
        if "ntasks" in cells and has_one_task_for_many(cells):
            self._options.count(
                "MaxRSS is one task's of several; TRESUsageInTot has all", record.line, "step"
            )

    def _family(self, cells: Cells) -> _Family:
        key = cells.get("cluster"), (cells.get("jobid") or cells["jobidraw"])[:3]
        if (family := self._recent.get(key)) is None:
            family = self._recent[key] = _Family()
            while len(self._recent) > (RECENT_JOBS if self._steps <= RECENT_STEPS else 1):
                _, oldest = self._recent.popitem(last=False)
                self._steps -= len(oldest.steps)
                self._stray_steps += len(oldest.steps) if oldest.job is None else 0
        return family

    def _is_of(self, job: _Job, step: Cells) -> bool:
        """Whether a step belongs to this run of its job, and not to one before or after a requeue."""
        start, end = job.first_start, job.run.end
        if step.get("start") in (None, job.record.cells.get("start")) or start is None or end is None:
            return True
        if any(start - 1 <= time <= end + 1 for time in self._clock.readings(step["start"])):
            return True
        # After a launch that failed, the batch step keeps that launch's start.
        return any(start < time <= end for time in self._clock.readings(step.get("end")))


def _has_run(run: Run) -> bool:
    return run.start is not None and run.end is not None
