"""docs/reference.md"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import streamperf
from streamperf.kafka.topics import TOPICS
from streamperf.model import limits
from streamperf.model.counters import CATEGORIES, LABELS, NAMED_GROUPS
from streamperf.model.events import BaseEvent, JobEvent
from streamperf.model.records import DERIVED_TOPICS
from tools.reference.asyncapi import KEYS, retention
from tools.reference.schemas import DEFINITIONS, EVENTS, Schema, definitions

_IDENTITY = ("job", "task", "rank", "attempt", "node", "pool", "step")
_TIMED = ("job.retract", "work.alive", "work.suspend", "work.resume", "work.measure")
_COMMON = ("type", *BaseEvent.__struct_fields__)
_TYPE_NAMES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}

_COUNTER_RULES = {
    "jobs": "Configuring from a `held` submit until its release or start; queued until it starts; running until it "
    "ends, between attempts too. The three end states count from the start of the stream.",
    "tasks": "Configuring from `job.submit`, if listed there, until it is queued; then as for jobs.",
    "nodes": "By each node's latest status. The total is online + draining + offline; unreachable is a separate axis.",
    "cores": "A node's cores are unreachable if it is, else offline if it is, else online; the total is their sum. "
    "Busy cores are those held by attempts, on any node. Idle is online - busy, never below 0.",
    "pools": "For every pool ever weighted or used. The guarantee is the pool's share of the online cores, by weight, "
    "rounded down. The allocation is the cores that its attempts hold.",
    "work": "Workunits by state. One that is between attempts is queued, as is each that a ready task's `totalwork` "
    "announces. A suspended one is running.",
    "gpus": "As for cores, from `resources.gpu` of nodes and attempts. Parts of a GPU count, to a thousandth.",
    "queues": "For every `attrs.queue` ever used: its workunits, and what the running ones hold.",
}


def page() -> str:
    known = definitions()
    sections = {
        "Events": _events(known),
        "Attrs": _attrs(known),
        "Usage": ["The `usage` of a deliver has Grid Engine's names and units.", _fields(known["Usage"], "")],
        "Records": _records(known),
        "Counters": _counters(),
        "Topics": _topics(),
        "Limits": _limits(),
        "Python API": _api(),
    }
    blocks = [
        "# Reference",
        "This page and [`schemas/`](../schemas) are generated from the code by `python -m tools.reference`.",
        " | ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections),
    ]
    for title, section in sections.items():
        blocks += [f"## {title}", *section]
    return "\n\n".join(blocks) + "\n"


def _events(known: dict[str, Schema]) -> Iterator[str]:
    yield (
        "A job has tasks, a task has workunits, and a workunit has attempts. `work.checkout` and `work.deliver`\n"
        "alone fill every table and file. Every event is a map with these fields:"
    )
    yield _fields(known["JobRelease"], only=lambda name: name in _COMMON).replace("`job.release`", "text")
    yield (
        "Unknown fields are ignored. A null stands for an absent field, except for `cores` and `exit_status`.\n"
        "A whole number given for a name is read as its decimal text. Events of one type with the same identity are\n"
        "one fact: a repeat changes nothing. If they differ, the higher `version` wins, then the earlier `time`."
    )
    for tag, kind in EVENTS.items():
        schema = known[kind.__name__]
        identity = [name for name in _IDENTITY if name in schema["properties"]]
        identity += ["time"] if tag in _TIMED or not issubclass(kind, JobEvent) else []
        topic = "events" if issubclass(kind, JobEvent) else "nodes"
        yield f"### `{tag}`"
        yield f"{schema['description']} Topic: `{topic}`. Identity: {_codes(identity)}."
        yield _fields(schema, only=lambda name: name not in _COMMON)


def _attrs(known: dict[str, Schema]) -> Iterator[str]:
    yield (
        "For one attempt, its deliver's `attrs` override its checkout's, which override the job's, key by key.\n"
        "A key that starts with `x_` is yours, and may hold any JSON value. Other unknown keys are left out."
    )
    yield _fields(known["Attrs"], "")
    yield f"`gwf` may hold {_codes(known['GwfFields']['properties'])}."


def _records(known: dict[str, Schema]) -> Iterator[str]:
    yield (
        "Times are Unix seconds. In the perf records they are floored, durations are rounded half up, and what is\n"
        'unknown is 0, `""` or `[]`. Later releases may add keys.'
    )
    for topic, kind in DERIVED_TOPICS.items():
        yield f"### `{topic}`: {kind.__name__}"
        yield known[kind.__name__]["description"].split("\n\n")[0]
        yield _fields(known[kind.__name__], "Present")
    for name in ("TaskPerf", "WorkPerf"):
        yield f"### {name}"
        yield f"The part of a {name}Record that a JobPerf holds: {_codes(known[name]['properties'])}."
    yield "### Health"
    yield _fields(known["Health"], "")


def _counters() -> Iterator[str]:
    yield "The display names are those of Microsoft HPC Pack. Its category HPC Scheduler holds [Health](#health)."
    for group, labels in LABELS.items():
        prefix = f"{group}.NAME" if group in NAMED_GROUPS else group
        yield f"### {CATEGORIES[group]}"
        yield _COUNTER_RULES[group]
        yield _table(
            ("Counter", "Display name"), ((f"`{prefix}.{key}`", text) for key, text in labels.items())
        )


def _topics() -> Iterator[str]:
    yield "Each is named `CLUSTER.NAME`. Workers create them. Internal topics may change in any release."
    yield _table(
        ("Name", "Holds", "Key", "Partitions", "Retention"),
        (
            (
                f"`{name}`",
                topic.purpose,
                KEYS.get(name, ""),
                "`partitions`" if topic.partitioned else "1",
                retention(name),
            )
            for name, topic in TOPICS.items()
        ),
    )


def _limits() -> Iterator[str]:
    yield "Input past a limit is refused with a reason that names it. Nothing is refused for being old."
    yield _table(
        ("What", "Limit"),
        [
            ("An input record", f"{limits.MAX_RECORD_BYTES:,} bytes"),
            ("One event from the Python client, or a derived record", f"{limits.MAX_VALUE_BYTES:,} bytes"),
            ("The `attrs` of one event", f"{limits.MAX_ATTRS_BYTES:,} bytes"),
            (
                "A name, or the attr `owner`, `queue` or `pool`",
                f"1 to {limits.MAX_NAME_BYTES:,} bytes of UTF-8",
            ),
            ("Workunits of one job", f"{limits.MAX_WORKUNITS:,}"),
            ("The events of one job", f"{limits.MAX_JOB_BYTES:,} bytes"),
            (
                "A job's tasks and attempts, times the size of its id and its submit's `attrs`",
                f"{limits.MAX_JOB_BYTES:,} bytes",
            ),
            (
                "Attempts or measurements of one workunit, suspensions of one attempt, retractions of one job or node",
                f"{limits.MAX_REPEATED:,}",
            ),
            ("The length of an attempt", f"{limits.MAX_ATTEMPT_SECONDS:,} seconds (five years)"),
            ("`resources.gpu`", f"{limits.MAX_GPUS:,}"),
            ("Times and durations in `attrs`, but `req_time`", "10,000,000,000"),
            ("`time`", f"from 0 to {limits.MAX_FUTURE_SECONDS:,} seconds past its arrival"),
            ("`cores`", f"{limits.MAX_CORES:,}"),
            ("Other whole numbers", f"{limits.MAX_INT:,}"),
        ],
    )


def _api() -> Iterator[str]:
    yield (
        "These names of `streamperf` are public, and no others. See [publishing](publishing.md) and\n"
        "[subscribing](subscribing.md)."
    )
    public = {name: getattr(streamperf, name) for name in streamperf.__all__}
    yield _table(("Name", "What it is"), ((f"`{name}`", _summary(value)) for name, value in public.items()))
    shown: set[object] = set()
    for name in ("Publisher", "AsyncPublisher", "Workunit", "subscribe", "load_settings"):
        value = public[name]
        members = {} if name == "Workunit" else {name: value}
        if inspect.isclass(value):
            members |= {
                f"{name}.{member}": getattr(value, member)
                for kind in value.__mro__
                for member in vars(kind)
                if not member.startswith("_") and getattr(value, member) not in shown
            }
            shown |= set(members.values())
        yield f"### `{name}`"
        yield _table(("Call", "Does"), (_call(title, member) for title, member in members.items()))


def _call(title: str, member: Any) -> tuple[str, str]:
    if isinstance(member, property):
        return f"`{title}`", _summary(member)
    signature = inspect.signature(member)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    awaited = "await " if inspect.iscoroutinefunction(member) else ""
    text = inspect.getdoc(member.__init__ if inspect.isclass(member) else member) or ""
    return f"`{awaited}{title}{inspect.Signature(bare)}`", " ".join(text.split())


def _summary(value: object) -> str:
    if value is streamperf.Settings:
        return (
            "The [settings](settings.md), as keyword arguments. It reads neither the environment nor a file."
        )
    return " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())


def _fields(schema: Schema, third: str = "Default", only: Callable[[str], bool] = bool) -> str:
    def presence(name: str, field: Schema) -> list[str]:
        required = name in schema["required"]
        if third == "Default":
            return [
                "required" if required else f"`{json.dumps(field['default'])}`" if "default" in field else ""
            ]
        return ["always" if required else "if set"] if third else []

    return _table(
        ("Field", "Type", *([third] if third else []), "Meaning"),
        (
            (f"`{name}`", _type(field), *presence(name, field), field["description"])
            for name, field in schema["properties"].items()
            if only(name)
        ),
    )


def _type(field: Schema) -> str:
    if choices := field.get("anyOf") or field.get("allOf"):
        return " or ".join(dict.fromkeys(filter(None, map(_type, choices))))
    if "$ref" in field:
        name = field["$ref"].removeprefix(DEFINITIONS)
        return "map" if name == "GwfFields" else f"[{name}](#{name.lower()})"
    if "enum" in field:
        return _codes(value for value in field["enum"] if value is not None)
    kind = field["type"][0] if isinstance(field["type"], list) else field["type"]
    if kind == "array":
        item = field["items"][0] if isinstance(field["items"], list) else field["items"]
        return "list of " + re.sub(r"number$", "numbers", _type(item))
    if kind == "object":
        values = field.get("additionalProperties")
        return f"map to {_type(values)}" if values else "map"
    return "bytes" if "contentEncoding" in field else _TYPE_NAMES.get(kind, "")


def _codes(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
