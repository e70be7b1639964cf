"""Asking Slurm's accounting database, through sacct."""

import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from itertools import groupby

from streamperf.formats.columns import Columns, Misfit
from streamperf.formats.headed import Record
from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.formats.slurm.sacct.dump import Dump
from streamperf.formats.slurm.sacct.schema import COLUMNS, SCHEMA, SKETCH_NAME
from streamperf.formats.slurm.squeue import Line
from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.scheduler import Found, SchedulerError, Unit
from streamperf.model import events as ev

# How late a record may reach the database and be found without asking for it by name.
OVERLAP_SECONDS = 120
# A controller that could not reach the database sends its records later. So now and then an hour is read again,
# or up to a day if sacct had failed for so long.
SWEEP_SECONDS = 600
_SWEPT = (3600, 86_400)
IDS_AT_ONCE = 1000
# With more of an array's elements to ask for, the whole array is asked for.
_ELEMENTS_BY_NAME = 200
_ENDED = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
_TITLES = COLUMNS.split(",")
_ID, _RAW_ID, _SUBMIT, _START, _PARTITION = map(
    _TITLES.index, ("JobID", "JobIDRaw", "Submit", "Start", "Partition")
)
_ENVIRONMENT = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
# A user's defaults for these commands would hide jobs, or change the layout.
_USERS_DEFAULTS = ("SQUEUE_", "SINFO_", "SACCT_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML")

# A job's row and then its steps' rows, each as its fields.
_Run = list[list[str]]


def ask(commands: Commands, *argv: str) -> str:
    return commands.run(argv, _ENVIRONMENT, _USERS_DEFAULTS)


class Accounting:
    def __init__(self, commands: Commands, source: str, notes: dict[str, str]) -> None:
        self._commands = commands
        self._source = source
        self._notes = notes
        # When each run was told, by its digest.
        self._told: dict[int, float] = {}
        self._swept = self._unswept = 0.0
        self._resizes: dict[Line, str] = {}

    def ended(self, start: float, end: float) -> Iterator[Sequence[ev.Event]]:
        self._swept, self._unswept = self._swept or end, min(self._unswept or start, start)
        is_sweep = end - start < SWEEP_SECONDS <= end - self._swept
        if is_sweep:
            start = min(end - _SWEPT[0], max(self._unswept, end - _SWEPT[1]))
        since = int(start) - OVERLAP_SECONDS
        window = self._runs(_ENDED, f"--starttime={_written(since)}", f"--endtime={_written(end + 1)}")
        runs = {hash(tuple(map(tuple, run))): run for run in window}
        whole, cut = [], {}
        for digest, run in runs.items():
            if digest not in self._told:
                began = run[0][_START]
                # A window leaves out the steps that ended before it, even from the job's TotalCPU.
                if began.isdigit() and 0 < int(began) <= since:
                    cut[run[0][_ID]] = run
                else:
                    whole.append(run)
        yield from self._events(whole)
        for batch in _batches(list(cut)):
            wanted = {event.job for events in self._events(cut[name] for name in batch) for event in events}
            for events in self._events(self._runs(f"--jobs={','.join(batch)}")):
                # Others had the number before, and what has not ended is the queue's to tell.
                if events[0].job in wanted and not _is_open(events):
                    yield events
        self._told |= dict.fromkeys(runs, end)
        if end - start >= SWEEP_SECONDS:
            kept = end - (2 * _SWEPT[0] if is_sweep else _SWEPT[1])
            self._told = {digest: told for digest, told in self._told.items() if told > kept}
            self._swept, self._unswept = end, 0.0 if is_sweep else self._unswept

    def look_up(self, missing: Mapping[str, Collection[Unit]]) -> Found:
        names = [name for job, units in missing.items() for name in _names(job, units)]
        found: list[ev.Event] = []
        unfinished = set()
        for batch in _batches(list(dict.fromkeys(names))):
            for events in self._events(self._runs(f"--jobs={','.join(batch)}")):
                if events[0].job in missing:
                    if _is_open(events):
                        unfinished.add(events[0].job)
                    else:
                        found += events
        return Found(found, unfinished)

    def after_resize(self, lines: Sequence[Line]) -> list[Line]:
        """The database takes a resize for a new submit and start. squeue says only that there was one."""
        self._resizes = {line: self._resizes[line] for line in lines if line in self._resizes}
        unknown = {line.raw_id: line for line in lines if line not in self._resizes}
        with suppress(SchedulerError):
            for batch in _batches(list(unknown)):
                for row, *_ in self._runs("--allocations", f"--jobs={','.join(batch)}"):
                    cells = dict(zip(_TITLES, row, strict=True))
                    line = unknown.get(cells["JobIDRaw"])
                    if line and cells["State"] != "RESIZING" and line.is_of_size(cells["AllocCPUS"]):
                        self._resizes[line] = cells["Submit"]
        return [line.resized_at(self._resizes.get(line)) for line in lines]

    def _runs(self, *options: str) -> list[_Run]:
        # No job's name can hold what is chosen anew for each call.
        separator = f"@{secrets.token_hex(4)}"
        layout = (
            "--noheader",
            "--parsable",
            f"--delimiter={separator}",
            "--noconvert",
            f"--format={COLUMNS}",
        )
        output = ask(self._commands, "sacct", "--local", "--allusers", "--duplicates", *layout, *options)
        *cells, rest = output.split(separator)
        if rest.strip() or len(cells) % len(_TITLES):
            raise SchedulerError(f"cannot read what `sacct` printed, which ends in {output[-80:]!r}")
        runs: list[_Run] = []
        for at in range(0, len(cells), len(_TITLES)):
            row = cells[at : at + len(_TITLES)]
            row[_ID] = row[_ID].strip()
            if "." in row[_RAW_ID] and runs:
                runs[-1].append(row)
            else:
                runs.append([row])
        return [run for run in runs if not _is_sketch(run[0])]

    def _events(self, runs: Iterable[_Run]) -> Iterator[Sequence[ev.AnyJobEvent]]:
        """Each batch is about one job."""
        columns = Columns(_TITLES, "\0", SCHEMA)
        dump = Dump(ReadOptions(source=self._source, timezone=UTC), unsettled=True)
        dump.use_columns(set(columns.names))
        items: list[Row | Problem] = []
        for run in runs:
            for *row, name in run:
                text = "\0".join(row).replace("\n", " ") + "\0" + name
                try:
                    items += dump.take(Record(1, text, columns.parse(text)))
                except Misfit as misfit:
                    items.append(Problem(1, str(misfit), text))
        for item in [*items, *dump.close()]:
            if isinstance(item, Problem):
                name = item.text.partition("\0")[0]
                self._notes["sacct"] = f"sacct's row for {name} is left out: {item.reason}"
            else:
                told = (event for event in item.events if isinstance(event, ev.AnyJobEvent))
                yield from (list(events) for _, events in groupby(told, lambda event: event.job))


def _is_sketch(row: Sequence[str]) -> bool:
    """Whether the row will yet be filled in. An old one never is, and is all that there is of its run."""
    is_recent = row[_SUBMIT].isdigit() and time.time() - int(row[_SUBMIT]) < _SWEPT[1]
    return is_recent and row[-1] == SKETCH_NAME and not row[_PARTITION]


def _names(job: str, units: Collection[Unit]) -> list[str]:
    """Rank 0 may be a plain job's, and a number alone stands for the whole of an array."""
    number = job.split(":")[-2] if job.count(":") > 1 else ""
    if not (number.isascii() and number.isdigit()):
        return []
    if len(units) > _ELEMENTS_BY_NAME or any(unit.rank == 0 for unit in units):
        return [number]
    return [f"{number}_{unit.rank}" for unit in units]


def _is_open(events: Sequence[ev.Event]) -> bool:
    return not any(
        isinstance(event, ev.WorkDeliver | ev.WorkDone | ev.JobEnd | ev.WorkRequeue) for event in events
    )


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[at : at + IDS_AT_ONCE] for at in range(0, len(names), IDS_AT_ONCE))


def _written(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(max(seconds, 86400)))
