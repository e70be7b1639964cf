"""Dumps of Slurm's accounting database, as `sacct --parsable2` prints them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from streamperf.formats.headed import MAX_TITLE_LINES, header_columns, read_records
from streamperf.formats.reading import Problem, ReadOptions, Row, UnreadableFile
from streamperf.formats.slurm.runs import OUTCOMES, RUNNING, WAITING
from streamperf.formats.slurm.sacct.dump import Dump
from streamperf.formats.slurm.sacct.schema import NO_HEADER, SCHEMA

__all__ = ["read", "recognise"]

_STATE_FIELD = re.compile(rf"(^|\|)({'|'.join([*OUTCOMES, *RUNNING, *WAITING])})( by \d+)?(\||$)")
# Other tables have a job id and a start, too.
_SLURM_COLUMNS = frozenset(
    {"state", "elapsed", "elapsedraw", "exitcode", "jobidraw", "alloccpus", "ncpus", "jobname"}
)


def recognise(head: Sequence[str]) -> bool:
    """A dump that cannot be read is recognised too, so that its user is told what it lacks."""
    for line in head:
        if columns := header_columns(line, SCHEMA):
            return columns.separator == "|" or not _SLURM_COLUMNS.isdisjoint(columns.names)
        if _is_padded(line) or (line.count("|") > 1 and _STATE_FIELD.search(line)):
            return True
    return False


def _is_padded(line: str) -> bool:
    known = SCHEMA.parsers.keys() & line.lower().split(" ")
    return "  " in line and "\t" not in line and len(known) > 1 and not known.isdisjoint(SCHEMA.keys)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    dump = Dump(options)
    lines = iter(lines)
    head = list(islice(lines, 1 if options.following else MAX_TITLE_LINES))
    if any(_is_padded(line) for line in head):
        raise UnreadableFile(
            "this is sacct's padded table, which cuts long values short. Add --parsable2 to the sacct command."
        )
    for record in read_records(chain(head, lines), options, SCHEMA, dump.use_columns, NO_HEADER):
        if isinstance(record, Problem):
            yield record
        else:
            yield from dump.take(record)
    yield from dump.close()
