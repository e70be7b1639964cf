"""Taking names out of records. Only what is listed here gets through, so a new field cannot leak."""

import sqlite3
from collections import Counter
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from streamperf.model.records import AttemptRecord

# Each attr that holds a name, and the word that its stand-ins start with.
_NAMES = {
    "owner": "user",
    "hostname": "host",
    "granted_pe": "pe",
    "pe_taskid": "task",
    **{key: key for key in ("name", "group", "project", "department", "account", "queue", "pool")},
    **{key: key for key in ("executable", "partition", "site", "vo", "qos", "gpu_type", "source")},
}
_NUMBERS = {
    *("priority", "req_cores", "req_time", "req_memory", "slots", "task_number"),
    *("ar_sub_time", "submission_time", "start_time", "end_time", "billing", "eligible"),
}
_GWF_NAMES = {"LastRunSiteID": "site", "JobStructureParams": "bag"}
# Words that say nothing of anyone, and that an analysis needs.
_PLAIN_WORDS = {"timeout", "out of memory", "gpu", "UNITARY", "BoT", "-1"}


class Anonymiser:
    """Numbers each kind of name in order of appearance, which unlike a hash cannot be undone by guessing."""

    def __init__(self, scratch: sqlite3.Connection) -> None:
        # On disk, because there are as many job ids as jobs.
        scratch.execute("CREATE TABLE names (kind, name, number, PRIMARY KEY (kind, name)) WITHOUT ROWID")
        self._scratch = scratch
        self._counts: Counter[str] = Counter()
        self._number = lru_cache(maxsize=50_000)(self._look_up)

    def disguise(self, record: AttemptRecord) -> AttemptRecord:
        number = self._number("job", record.job)
        resources = {
            name if name in _PLAIN_WORDS else self._name("resource", name): amount
            for name, amount in sorted((record.resources or {}).items())
        }
        return replace(
            record,
            job=f"job{number}",
            task=record.task if record.task == "0" else self._name("task", record.task),
            owner=self._name("user", record.owner),
            client_id=self._name("host", record.client_id),
            nodes=tuple(self._name("host", node) for node in record.nodes),
            resources=resources or None,
            reason=record.reason if record.reason in _PLAIN_WORDS else "",
            attrs=self._attrs(record.attrs) | {"job_number": number},
        )

    def _attrs(self, attrs: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in attrs.items() if key in _NUMBERS}
        kept |= {key: self._name(_NAMES[key], str(value)) for key, value in attrs.items() if key in _NAMES}
        if attrs.get("arid"):
            kept["arid"] = self._number("arid", str(attrs["arid"]))
        for key, value in sorted(attrs.get("gwf", {}).items()):
            if not isinstance(value, str) or value in _PLAIN_WORDS:
                kept.setdefault("gwf", {})[key] = value
            elif key in _GWF_NAMES:
                kept.setdefault("gwf", {})[key] = self._name(_GWF_NAMES[key], value)
        return kept

    def _name(self, kind: str, name: str) -> str:
        return name and f"{kind}{self._number(kind, name)}"

    def _look_up(self, kind: str, name: str) -> int:
        known = self._scratch.execute("SELECT number FROM names WHERE kind = ? AND name = ?", (kind, name))
        for (number,) in known:
            return int(number)
        self._counts[kind] += 1
        self._scratch.execute("INSERT INTO names VALUES (?, ?, ?)", (kind, name, self._counts[kind]))
        return self._counts[kind]
