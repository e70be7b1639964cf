"""JSON Schemas of the events and the derived records. Each file stands alone."""

from collections.abc import Iterator
from typing import Any, get_args

import msgspec

from streamperf.model.attrs import USER_PREFIX, Attrs, Usage
from streamperf.model.counters import CATEGORIES, LABELS, NAMED_GROUPS, STATE_GROUPS
from streamperf.model.events import Event
from streamperf.model.limits import MAX_NAME_BYTES
from streamperf.model.records import DERIVED_TOPICS, Counters, Health, TaskPerf, Window, WorkPerf
from tools.reference.meanings import meaning

Schema = dict[str, Any]

# The draft that AsyncAPI builds on, and that validators of every language know.
DIALECT = "http://json-schema.org/draft-07/schema#"
DEFINITIONS = "#/definitions/"

EVENTS: dict[str, type] = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
PARTS = (Attrs, Usage, WorkPerf, TaskPerf, Health)


def schemas() -> dict[str, Schema]:
    """Every schema, by its path within schemas/."""
    known = definitions()
    one = {"oneOf": [_reference(kind) for kind in EVENTS.values()]}
    record = {
        "title": "Input record",
        "description": "The value of a record on `events` or `nodes`: one event, or a list of them.",
        "anyOf": [
            {"$ref": DEFINITIONS + "Event"},
            {"type": "array", "items": {"$ref": DEFINITIONS + "Event"}},
        ],
    }
    roots = {f"events/{tag}.json": known[kind.__name__] for tag, kind in EVENTS.items()}
    roots |= {f"records/{topic}.json": known[kind.__name__] for topic, kind in DERIVED_TOPICS.items()}
    roots["input.json"] = record
    return {path: _standalone(root, known | {"Event": one}) for path, root in roots.items()}


def definitions() -> dict[str, Schema]:
    """The schema of each class, by its name."""
    kinds = (*EVENTS.values(), *DERIVED_TOPICS.values(), *PARTS)
    _, known = msgspec.json.schema_components(kinds, ref_template=DEFINITIONS + "{name}")
    for node in _nodes(known):
        _simplify(node)
    for kind in kinds:
        schema = known[kind.__name__]
        properties = schema["properties"]
        if "attrs" in properties:
            properties["attrs"] = _reference(Attrs)
        if kind in (Counters, Window):
            properties |= {
                name: _counters(name) for name in ("value", "mean", "entered") if name in properties
            }
        for name, field in properties.items():
            if kind in (*EVENTS.values(), Attrs, Usage):
                field = _as_accepted(field, optional=name not in schema["required"])
            properties[name] = {"description": meaning(kind, name), **_unshadowed(field)}
    for name in ("pool", "queue", "owner"):
        known["Attrs"]["properties"][name]["maxLength"] = MAX_NAME_BYTES
    known["Attrs"]["patternProperties"] = {
        f"^{USER_PREFIX}": {"description": "The user's own: any JSON value."}
    }
    return known


def _as_accepted(field: Schema, optional: bool) -> Schema:
    """Workers also take a whole number for a name, and null for an absent field."""
    for node in (field, field.get("items", {})):
        if node.get("type") == "string" and node.get("maxLength") == MAX_NAME_BYTES:
            node["type"] = ["string", "integer"]
    return _or_null(field) if optional else field


def _or_null(field: Schema) -> Schema:
    null = {"type": "null"}
    if "enum" in field:
        return field | {"enum": [*(value for value in field["enum"] if value is not None), None]}
    if "type" in field:
        kinds = field["type"] if isinstance(field["type"], list) else [field["type"]]
        return field | {"type": [*(kind for kind in kinds if kind != "null"), "null"]}
    if "anyOf" in field:
        return field | {"anyOf": [*(choice for choice in field["anyOf"] if choice != null), null]}
    return {"anyOf": [field, null]}


def _simplify(node: Schema) -> None:
    if "prefixItems" in node:
        node["items"] = node.pop("prefixItems")
    if node.get("default", ...) is None:
        del node["default"]
    choices = node.get("anyOf", [])
    if len(choices) == 2 and choices[1] == {"type": "null"} and "$ref" not in choices[0]:
        _simplify(choices[0])
        node |= _or_null(node.pop("anyOf")[0])


def _unshadowed(field: Schema) -> Schema:
    """Draft 7 ignores whatever stands beside a `$ref`."""
    return {"allOf": [field]} if "$ref" in field else field


def _counters(part: str) -> Schema:
    def record(properties: Schema, **more: str) -> Schema:
        return {**more, "type": "object", "properties": properties, "required": list(properties)}

    def group(name: str) -> Schema:
        keys = STATE_GROUPS[name] if part == "entered" else LABELS[name]
        kinds = {key: "number" if part == "mean" or "gpus" in (name, key) else "integer" for key in keys}
        counters = {key: {"title": LABELS[name][key], "type": kinds[key], "minimum": 0} for key in keys}
        if part == "mean":
            counters.pop("guarantee", None)
        if name in NAMED_GROUPS:
            return {"title": CATEGORIES[name], "type": "object", "additionalProperties": record(counters)}
        return record(counters, title=CATEGORIES[name])

    groups = record({name: group(name) for name in (STATE_GROUPS if part == "entered" else LABELS)})
    # Records that Kafka still keeps from earlier releases lack these.
    return groups | {"required": [name for name in groups["required"] if name not in ("gpus", "queues")]}


def _reference(kind: type) -> Schema:
    return {"$ref": DEFINITIONS + kind.__name__}


def _standalone(root: Schema, known: dict[str, Schema]) -> Schema:
    needed: dict[str, Schema] = {}
    unseen = [root]
    while unseen:
        for node in _nodes(unseen.pop()):
            if (name := node.get("$ref", "").removeprefix(DEFINITIONS)) and name not in needed:
                needed[name] = known[name]
                unseen.append(known[name])
    return {"$schema": DIALECT, **root} | ({"definitions": dict(sorted(needed.items()))} if needed else {})


def _nodes(value: object) -> Iterator[Schema]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _nodes(item)
