"""Which records a report selects, and how it groups them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from streamperf.formats.sge.record import Record

# The fields that a summary can show, in the order of its columns.
KEYS = (
    "hostname",
    "qname",
    "group",
    "owner",
    "project",
    "department",
    "granted_pe",
    "slots",
    "arid",
    "account",
)

Period = Literal["day", "month"]


class Test(NamedTuple):
    """A condition on fields that have few distinct values."""

    fields: tuple[str, ...]
    passes: Callable[..., bool]


@dataclass
class Query:
    group_by: set[str] = field(default_factory=set)
    period: Period | None = None
    # Fields and the values that they must have.
    equal: dict[str, str | int] = field(default_factory=dict)
    # Patterns for QUEUE@HOST.
    queues: list[str] = field(default_factory=list)
    clock: Literal["start_time", "end_time"] = "start_time"
    # Both ends are included.
    begin: int = -(2**63)
    end: int = 2**63 - 1
    job_number: int = 0
    job_name: str | None = None
    tasks: range | None = None
    list_all: bool = False

    @property
    def names_job(self) -> bool:
        return bool(self.job_number) or self.job_name is not None

    @property
    def columns(self) -> list[str]:
        return [key for key in KEYS if key in self.group_by or key in self.equal]

    def exact(self) -> dict[str, str | int]:
        return {name: value for name, value in self.equal.items() if name != "hostname"}

    def tests(self) -> list[Test]:
        tests = []
        if "hostname" in self.equal:
            wanted = str(self.equal["hostname"]).lower()
            tests.append(Test(("hostname",), lambda host: host.lower() == wanted))
        if self.queues:
            tests.append(Test(("qname", "hostname"), self._is_queue))
        if self.names_job and not self.list_all:
            fields = ("job_number",) * bool(self.job_number) + ("job_name",) * (self.job_name is not None)
            tests.append(Test(fields, self._is_job))
        if self.tasks is not None and not self.list_all:
            tests.append(Test(("task_number",), self.tasks.__contains__))
        return tests

    def matches(self, record: Record) -> bool:
        return (
            self.begin <= getattr(record, self.clock) <= self.end
            and all(getattr(record, name) == value for name, value in self.exact().items())
            and all(test.passes(*(getattr(record, name) for name in test.fields)) for test in self.tests())
        )

    def _is_queue(self, queue: str, host: str) -> bool:
        return any(_glob(pattern, f"{queue}@{host}") for pattern in self.queues)

    def _is_job(self, *values: int | str) -> bool:
        return any(
            _glob(self.job_name or "", value) if isinstance(value, str) else value == self.job_number
            for value in values
        )


def _glob(pattern: str, text: str) -> bool:
    return not _fnmatch()(pattern.encode(errors="surrogateescape"), text.encode(), 0)


@functools.cache
def _fnmatch() -> Any:
    """The C library's, as in qacct. Python's own lacks `[^x]`, character classes and the backslash."""
    import ctypes

    return ctypes.CDLL(None).fnmatch
