"""Putting the rows of a dump together: steps with their job, and each job under its id."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from streamperf.formats.columns import Cells
from streamperf.formats.headed import Record
from streamperf.formats.localtime import WallClock
from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.formats.slurm.runs import OUTCOMES, RUNNING, WAITING, Run, job_name, run_events
from streamperf.formats.slurm.sacct.rows import CPU_COLUMNS, STEP_COLUMNS, add_usage, job_run
from streamperf.formats.slurm.sacct.schema import check_columns

# sacct prints steps right below their job. In a dump that was sorted since, they may be this many jobs away.
RECENT_JOBS = 1000
RECENT_STEPS = 50_000
# A followed job is sent again for each of its first steps, and then whenever their number doubles.
_EAGER_STEPS = 64
REMEMBERED_NUMBERS = 100_000
# Slurm forgets an ended job after MinJobAge, five minutes by default, and cannot requeue it after that.
REQUEUE_WINDOW = 600
_KNOWN_STATES = RUNNING | WAITING | OUTCOMES.keys()
_MEASURED = STEP_COLUMNS | CPU_COLUMNS.keys()


class _Job(NamedTuple):
    record: Record
    run: Run
    name: str


@dataclass(slots=True)
class _Family:
    """The latest row of one job id, and its steps by their name and start."""

    job: _Job | None = None
    steps: dict[tuple[str, object], Cells] = field(default_factory=dict)


class Dump:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._clock = WallClock(options)
        self._columns: set[str] = set()
        self._has_usage = False
        self._recent: OrderedDict[tuple[object, ...], _Family] = OrderedDict()
        # The family whose further steps may be on the next lines.
        self._held: _Family | None = None
        self._steps = self._stray_steps = 0
        self._has_jobs = False
        self._first_step: Record | None = None
        self._unknown_states: set[str] = set()
        # The submit and the final end of plain jobs, by their id.
        self._lives: OrderedDict[str, tuple[float, float | None]] = OrderedDict()

    def use_columns(self, names: set[str]) -> None:
        if names != self._columns:
            check_columns(names, self._options.note)
        self._columns = names
        self._has_usage = not _MEASURED.isdisjoint(names)

    def take(self, record: Record) -> Iterator[Row | Problem]:
        cells = record.cells
        job_id = cells.get("jobid") or cells.get("jobidraw")
        if job_id is None:
            yield Problem(record.line, "the row has no JobID", record.text)
        elif job_id.step is None:
            self._has_jobs = True
            yield from self.release()
            yield from self._take_job(record)
        else:
            self._first_step = self._first_step or record
            if self._has_usage:
                yield from self._take_step(job_id.step, cells)
        if self._options.following and self._held is not None:
            steps = len(self._held.steps)
            if steps <= _EAGER_STEPS or steps.bit_count() == 1:
                yield from self.release()

    def release(self) -> Iterator[Row]:
        """The job that was waiting for its steps."""
        family, self._held = self._held, None
        if family is not None and family.job is not None and _has_run(family.job.run):
            record, run, name = family.job
            add_usage(
                run, record.cells, [step for step in family.steps.values() if self._is_of(family.job, step)]
            )
            run.more_steps = self._options.following
            yield Row(record.line, run_events(run, name))

    def close(self) -> Iterator[Row | Problem]:
        yield from self.release()
        if (step := self._first_step) and not self._has_jobs:
            reason = (
                "the dump has only steps, and no job. If a spreadsheet added `.0` to each JobID, remove it."
            )
            yield Problem(step.line, reason, step.text)
            return
        strays = self._stray_steps + sum(len(f.steps) for f in self._recent.values() if f.job is None)
        if strays:
            self._options.note(f"{strays:,} steps have no row for their job near them, and were not counted")

    def _take_job(self, record: Record) -> Iterator[Row | Problem]:
        try:
            run = job_run(record.cells, self._columns, self._options.source, self._clock)
        except ValueError as error:
            yield Problem(record.line, str(error), record.text)
            return
        if run.state not in _KNOWN_STATES and run.state not in self._unknown_states:
            self._note_state(run.state, record.line)
        name = self._name(run)
        if self._has_usage:
            family = self._family(record.cells)
            if family.job is not None and "start" not in self._columns and family.job.run.end != run.end:
                self._steps -= len(family.steps)
                family.steps.clear()
            family.job = _Job(record, run, name)
            if _has_run(run):
                self._held = family
                return
        yield Row(record.line, run_events(run, name))

    def _take_step(self, name: str, cells: Cells) -> Iterator[Row]:
        family = self._family(cells)
        if family is not self._held:
            yield from self.release()
        key = name, cells.get("start")
        self._steps += key not in family.steps
        family.steps[key] = cells
        self._held = family

    def _note_state(self, state: str, line: int) -> None:
        if len(self._unknown_states) < 10:
            self._unknown_states.add(state)
            self._options.note(f"the unknown state {state[:40]}, first on line {line}, counts as failed")

    def _family(self, cells: Cells) -> _Family:
        key = (cells.get("cluster"), *(cells.get("jobid") or cells["jobidraw"])[:3])
        if (family := self._recent.get(key)) is None:
            family = self._recent[key] = _Family()
            while len(self._recent) > (RECENT_JOBS if self._steps <= RECENT_STEPS else 1):
                _, oldest = self._recent.popitem(last=False)
                self._steps -= len(oldest.steps)
                self._stray_steps += len(oldest.steps) if oldest.job is None else 0
        return family

    def _is_of(self, job: _Job, step: Cells) -> bool:
        """Whether a step belongs to this run of its job, and not to one before or after a requeue."""
        run = job.run
        if step.get("start") in (None, job.record.cells.get("start")) or run.start is None or run.end is None:
            return True
        return any(run.start - 1 <= time <= run.end + 1 for time in self._clock.readings(step["start"]))

    def _name(self, run: Run) -> str:
        """A number that comes back within one period, after its job had ended for good, is another job's."""
        name = job_name(run)
        if run.id.elements or run.id.component is not None:
            return name
        submit, end = run.first_seen, run.end if run.is_last else None
        other_submit, other_end = self._lives.get(name, (submit, end))
        if (other_end and submit > max(other_end, other_submit) + REQUEUE_WINDOW) or (
            end and other_submit > max(end, submit) + REQUEUE_WINDOW
        ):
            return job_name(run, exact=True)
        self._lives[name] = (min(submit, other_submit), end or other_end)
        if len(self._lives) > REMEMBERED_NUMBERS:
            self._lives.popitem(last=False)
        return name


def _has_run(run: Run) -> bool:
    return run.start is not None and run.end is not None
