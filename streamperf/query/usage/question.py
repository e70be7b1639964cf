"""What a usage report is asked, and the names that it may use."""

import difflib
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, field

from streamperf.model.attrs import USER_PREFIX
from streamperf.query.listing import Moment
from streamperf.query.usage.periods import PERIODS, check_label
from streamperf.sink.reader import BadQuery

KEYS = (
    *("owner", "group", "account", "project", "department", "queue", "qos", "pool", "source"),
    *("name", "task", "status", "gpu_type", "job"),
)
FIGURES = (
    *("jobs", "attempts", "core_seconds", "gpu_seconds", "billing_seconds", "cpu_seconds"),
    *("cpu_efficiency", "memory_efficiency", "wasted_core_seconds", "wait_p50", "wait_p95", "cost"),
    *("running_core_seconds", "running_gpu_seconds", "lost_core_seconds"),
    *("failed_core_seconds", "failed_gpu_seconds", "wasted_memory_byte_seconds"),
)
MAX_KEYS = 20


class UsageQuestion(Struct, kw_only=True):
    start: Annotated[Moment | None, Meta(description="Count from this time.")] = field(
        name="from", default=None
    )
    end: Annotated[Moment | None, Meta(description="Count up to this time.")] = field(name="to", default=None)
    by: Annotated[list[str], Meta(description="A row for each value of these keys and periods.")] = []
    where: Annotated[
        list[str], Meta(description="KEY=VALUE. A repeated key admits each value; an empty value is unknown.")
    ] = []
    timezone: Annotated[str, Meta(description="Of the periods. Default: this machine's.")] = ""
    sort: Annotated[
        list[str],
        Meta(description="Columns. Figures descend and keys ascend, unless `:asc` or `:desc` follows."),
    ] = []
    top: (
        Annotated[int, Meta(ge=1, le=10**9, description="Only so many rows: by default the largest.")] | None
    ) = None
    sealed_only: Annotated[bool, Meta(description="Only what the folder holds: no running work.")] = False

    def keys(self) -> list[str]:
        keys = list(dict.fromkeys(map(_key, _split(self.by))))
        if len(keys) > MAX_KEYS:
            raise BadQuery(f"a report may have {MAX_KEYS} keys at most")
        return keys

    def filters(self) -> dict[str, list[str]]:
        filters: dict[str, list[str]] = {}
        for condition in self.where:
            key, equals, value = condition.partition("=")
            if not equals:
                raise BadQuery(f"a filter is KEY=VALUE, such as account=bio, and not {condition!r}")
            if (key := _key(key.strip())) in PERIODS:
                check_label(key, value)
            filters.setdefault(key, []).append(value)
        return filters

    def order(self, columns: Sequence[str]) -> dict[str, bool]:
        """By column, whether it descends. The keys come last, so that ties have one order."""
        order: dict[str, bool] = {}
        for given in _split(self.sort) or ["core_seconds"] * (self.top is not None):
            name, _, direction = (
                given.rpartition(":") if given.endswith((":asc", ":desc")) else (given, "", "")
            )
            if name == "cost" and name not in columns:
                raise BadQuery("there is no cost to sort by without rates")
            name = _one_of(name.replace("_hours", "_seconds"), columns, "column to sort by")
            order[name] = direction == "desc" if direction else name in FIGURES
        return order | {key: False for key in self.keys() if key not in order}


def _split(lists: Sequence[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _key(name: str) -> str:
    if name.startswith(USER_PREFIX):
        return name
    aliases = {"user": "owner", "partition": "queue", "cluster": "source"}
    if name.lower() in aliases:
        raise BadQuery(f"there is no key {name!r}. Did you mean {aliases[name.lower()]}?")
    return _one_of(name, (*KEYS, *PERIODS), "key")


def _one_of(name: str, known: Sequence[str], noun: str) -> str:
    if spelled := next((found for found in (name, name.lower()) if found in known), None):
        return spelled
    close = difflib.get_close_matches(name.lower(), known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
    raise BadQuery(f"there is no {noun} {name!r}. {hint}")
