"""Small sacct dumps."""

from datetime import UTC, datetime

from streamperf.formats.slurm import sacct
from tests.formats.books import books, clean

DEFAULTS = {
    "JobID": "7",
    "Cluster": "hpc",
    "User": "ana",
    "JobName": "sim",
    "Partition": "short",
    "State": "COMPLETED",
    "ExitCode": "0:0",
    "Submit": "2024-03-05T10:00:00",
    "Start": "2024-03-05T10:01:00",
    "End": "2024-03-05T10:11:00",
    "Elapsed": "00:10:00",
    "NCPUS": "4",
    "NodeList": "n[1-2]",
    "ReqMem": "",
    "TotalCPU": "",
    "MaxRSS": "",
}
PENDING = {
    "State": "PENDING",
    "Start": "Unknown",
    "End": "Unknown",
    "Elapsed": "00:00:00",
    "NodeList": "None assigned",
}
RUNNING = {"State": "RUNNING", "End": "Unknown", "Elapsed": "00:03:00"}
REQUEUED = {"State": "REQUEUED"}
RERUN = {
    "Submit": "2024-03-05T10:11:02",
    "Start": "2024-03-05T12:00:00",
    "End": "2024-03-05T12:05:00",
    "Elapsed": "00:05:00",
}


def dump(*rows, columns=tuple(DEFAULTS)):
    lines = [columns, *([(DEFAULTS | row)[column] for column in columns] for row in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def events(*rows, **options):
    return clean(sacct, dump(*rows), **options)


def accounted(*rows, **options):
    return books(events(*rows, **options))


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())
