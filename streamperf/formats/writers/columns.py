"""A batch of attempts as typed columns, which the writers and the store all start from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, repeat
from typing import Any

import polars as pl
from msgspec.structs import astuple

from streamperf.model.attrs import Usage
from streamperf.model.records import AttemptRecord

TEXT, WHOLE, NUMBER, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()

_FIELDS = {
    **dict.fromkeys(("job", "task", "status", "owner", "client_id", "reason"), TEXT),
    **dict.fromkeys(("generation", "rank", "attempt", "revision", "cores", "exit_status"), WHOLE),
    **dict.fromkeys(("queued", "checkout", "deliver", "end", "wallclock", "max_mem_usage"), WHOLE),
    **dict.fromkeys(("time_data_in", "time_data_out", "runtime"), WHOLE),
    "bag": FLAG,
}
_ATTRS = {
    **dict.fromkeys(("priority", "req_cores", "slots", "arid", "ar_sub_time", "task_number"), WHOLE),
    **dict.fromkeys(("submission_time", "start_time", "end_time"), WHOLE),
    **dict.fromkeys(("req_time", "req_memory", "billing", "eligible"), NUMBER),
}
USAGE_TYPES = {
    name: WHOLE if name == "failed" else FLAG if kind is bool else NUMBER
    for name, kind in Usage.__annotations__.items()
}
# A stated submit time beyond this is no date.
_LATEST = 10**10


def attr(key: str) -> pl.Expr:
    return pl.col(f"attrs.{key}")


def used(key: str) -> pl.Expr:
    return pl.col(f"usage.{key}")


def known(text: pl.Expr) -> pl.Expr:
    """Null for what is empty."""
    return pl.when(text != "").then(text)


# When the work was queued, or else the first moment known of it.
SUBMIT = pl.coalesce(
    "stated_submit", "queued", "checkout", (pl.col("end") - pl.col("wallclock").fill_null(0)).clip(0)
)
# A start before the submit has no known wait.
WAIT = pl.when(pl.col("checkout") >= pl.col("queued")).then(pl.col("checkout") - pl.col("queued"))
CPU = pl.coalesce(used("cpu"), used("ru_utime") + used("ru_stime"), used("ru_utime"), used("ru_stime"))


class AttemptColumns:
    """Columns are named as the record's fields, or `attrs.KEY` and `usage.KEY`. Each is built when first needed."""

    def __init__(self, records: Sequence[AttemptRecord]) -> None:
        self.height = len(records)
        names = AttemptRecord.__struct_fields__
        # Quicker than `zip(*rows)`.
        flat = tuple(chain.from_iterable(map(astuple, records)))
        self.fields: dict[str, Sequence[Any]] = {
            name: flat[at :: len(names)] for at, name in enumerate(names)
        }
        self._built: dict[str, pl.Series] = {}

    @cached_property
    def attr_keys(self) -> set[str]:
        return set().union(*self.fields["attrs"])

    @cached_property
    def _usages(self) -> list[dict[str, Any]]:
        return [usage or {} for usage in self.fields["usage"]]

    @cached_property
    def _usage_keys(self) -> set[str]:
        return set().union(*self._usages)

    def attr_values(self, key: str) -> list[Any]:
        """As they were given, and empty if no attempt has the key."""
        return list(map(dict.get, self.fields["attrs"], repeat(key))) if key in self.attr_keys else []

    def series(self, name: str, values: Sequence[Any], kind: pl.DataType) -> pl.Series:
        """No values are all null. So is a number too large for its type."""
        if not values:
            return _null(name, kind).new_from_index(0, self.height)
        return pl.Series(name, values, kind, strict=False)

    def each(
        self, name: str, values: Sequence[Any], make: Callable[[Any], Any], kind: pl.DataType
    ) -> pl.Series:
        """What `make` gives for the values that are not empty, which most are."""
        return self.series(name, [make(v) if v else None for v in values] if any(values) else (), kind)

    def select(self, columns: "Selection", *more: pl.Series) -> pl.DataFrame:
        given = {series.name: series for series in more}
        absent = {name for name in columns.inputs if name not in given and self.lacks(name)}
        inputs = [
            given[name] if name in given else self[name] for name in columns.inputs if name not in absent
        ]
        rows = pl.DataFrame(inputs).lazy().with_columns(map(_absent, absent))
        return rows.select(columns.outputs).collect(optimizations=_AS_WRITTEN, engine="in-memory")

    def lacks(self, name: str) -> bool:
        """Whether this is an attr or a part of the usage that no attempt has."""
        group, _, key = name.partition(".")
        return bool(key) and key not in (self.attr_keys if group == "attrs" else self._usage_keys)

    def __getitem__(self, name: str) -> pl.Series:
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def _build(self, name: str) -> pl.Series:
        match name.partition("."):
            case "attrs", _, key:
                values, kind = self.attr_values(key), _kind(name)
                return self.series(name, as_text(values) if kind is TEXT else values, kind)
            case "usage", _, key:
                return self.series(name, list(map(dict.get, self._usages, repeat(key))), _kind(name))
            case "stated_submit", _, _:
                return self.each(name, self.attr_values("gwf"), _stated_submit, WHOLE)
            case "first_node", _, _:
                return self.each(name, self.fields["nodes"], lambda nodes: nodes[0], TEXT)
            case "gpus", _, _:
                return self.each(name, self.fields["resources"], lambda held: held.get("gpu"), NUMBER)
            case "suspended_seconds", _, _:
                return self.each(
                    name, self.fields["suspended"], lambda spans: sum(b - a for a, b in spans), WHOLE
                )
        return self.series(name, self.fields[name], _FIELDS[name])


class Selection:
    """Expressions by the names of their results, with the columns that they need."""

    def __init__(self, outputs: Mapping[str, pl.Expr]) -> None:
        self.outputs = [expression.alias(name) for name, expression in outputs.items()]
        self.inputs = sorted({name for output in self.outputs for name in output.meta.root_names()})


# Planning would cost a small batch more than the work.
_AS_WRITTEN = pl.QueryOptFlags.none()


def as_text(values: list[Any]) -> list[str | None]:
    if set(map(type, values)) <= {str, type(None)}:
        return values
    return [None if value is None else str(value) for value in values]


def mended(texts: pl.Series, faulty: pl.Series, mend: Callable[[str], str]) -> pl.Series:
    """`mend` is slow, so it gets only the faulty texts, and each once."""
    if not faulty.any():
        return texts
    return texts.replace({text: mend(text) for text in texts.filter(faulty).unique()})


def texts_of(frame: pl.DataFrame, names: Iterable[str]) -> list[pl.Series]:
    """Those of the columns that hold anything."""
    return [column for name in names if (column := frame[name]).null_count() < frame.height]


def _kind(name: str) -> pl.DataType:
    group, _, key = name.partition(".")
    return _ATTRS.get(key, TEXT) if group == "attrs" else USAGE_TYPES[key]


@cache
def _absent(name: str) -> pl.Expr:
    return pl.lit(None, _kind(name)).alias(name)


@cache
def _null(name: str, kind: pl.DataType) -> pl.Series:
    return pl.Series(name, [None], kind)


def _stated_submit(fields: dict[str, Any]) -> int | None:
    time = fields.get("SubmitTime")
    return int(time) if time is not None and abs(time) <= _LATEST else None
