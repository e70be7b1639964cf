"""Dumps of Slurm's accounting database, as `sacct --parsable2` prints them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from streamperf.formats.headed import header_columns, read_records
from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.formats.slurm.runs import OUTCOMES, RUNNING, WAITING
from streamperf.formats.slurm.sacct.dump import Dump
from streamperf.formats.slurm.sacct.schema import NO_HEADER, SCHEMA

__all__ = ["read", "recognise"]

_STATE_FIELD = re.compile(rf"(^|\|)({'|'.join([*OUTCOMES, *RUNNING, *WAITING])})( by \d+)?(\||$)")
_PADDED_HEADER = re.compile(r"\s*JobID\s+(JobName|User|Partition|State)\s")
# Other tables have a job id and a start, too.
_SLURM_COLUMNS = frozenset(
    {"state", "elapsed", "elapsedraw", "exitcode", "jobidraw", "alloccpus", "ncpus", "jobname"}
)


def recognise(head: Sequence[str]) -> bool:
    """A dump that cannot be read is recognised too, so that its user is told what it lacks."""
    for line in head:
        if columns := header_columns(line, SCHEMA):
            return columns.separator == "|" or not _SLURM_COLUMNS.isdisjoint(columns.names)
        if _PADDED_HEADER.match(line) or (line.count("|") > 1 and _STATE_FIELD.search(line)):
            return True
    return False


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    dump = Dump(options)
    for record in read_records(lines, options, SCHEMA, dump.use_columns, NO_HEADER):
        if isinstance(record, Problem):
            yield record
        else:
            yield from dump.take(record)
    yield from dump.close()
