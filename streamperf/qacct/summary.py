"""What a summary says of one group of records."""

import msgspec

# What qacct sums, in the order of its columns.
SUMS = ("ru_wallclock", "ru_utime", "ru_stime", "cpu", "mem", "io", "iow")


class Summary(msgspec.Struct, kw_only=True):
    """Grid Engine's summary record, and five fields more. A key that is not shown is None."""

    period: str | None = None
    host: str | None = None
    queue: str | None = None
    group: str | None = None
    owner: str | None = None
    project: str | None = None
    department: str | None = None
    ru_wallclock: float
    ru_utime: float
    ru_stime: float
    ru_maxrss: float = 0.0
    ru_inblock: float = 0.0
    granted_pe: str | None = None
    slots: int | None = None
    cpu: float
    mem: float
    io: float
    iow: float
    maxvmem: float = 0.0
    arid: int | None = None
    account: str | None = None
    jobs: int = 0
    records: int = 0
    core_hours: float = 0.0
    cpu_efficiency: float | None = None


def summary_name(field: str) -> str:
    """What a Summary calls a field of a record."""
    return {"hostname": "host", "qname": "queue"}.get(field, field)
