"""The OpenAPI document, made from the endpoints' own types."""

from importlib.metadata import version
from inspect import getdoc
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from streamperf.model.records import JobPerf
from streamperf.query.counters import Freshness
from streamperf.web.api import ENDPOINTS, PREFIX, CsvQuery

Schema = dict[str, Any]


class Failure(Struct):
    """What went wrong, and what to do."""

    error: str


def document() -> Schema:
    hints = {path: get_type_hints(endpoint) for path, endpoint in ENDPOINTS.items()}
    kinds = [Failure, JobPerf, Freshness, *(hint["return"] for hint in hints.values())]
    _, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    paths = {
        path: _operation(
            getdoc(ENDPOINTS[path]) or "",
            _parameters(hint["query"]),
            "application/json",
            _named(hint["return"]),
        )
        for path, hint in hints.items()
    }
    text = {"type": "string"}
    paths[f"{PREFIX}/live"] = _operation(
        "Server-sent events: `cluster`, with its name and the counters' labels, once; `counters`, with a LiveCounters, "
        "at each update; and `freshness`, with a Freshness, "
        "first, when its state changes, and each second while it is not `live`.",
        [],
        "text/event-stream",
        text,
    )
    paths[f"{PREFIX}/usage.csv"] = _operation(
        "The rows of `usage`, as CSV. While work is missing from them, it answers 503.",
        _parameters(CsvQuery),
        "text/csv",
        text,
    )
    paths["/metrics"] = _operation(
        "The counters and the pipeline's health, for Prometheus.", [], "text/plain", text
    )
    paths["/job/{id}"] = _awe_operation()
    for path, summary in (("/livez", "The server runs."), ("/readyz", "The server has started up.")):
        paths[path] = _operation(summary, [], "application/json", {"type": "object"})
        paths[path]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamperf", "version": version("streamperf")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }


def _named(kind: type) -> Schema:
    return {"$ref": f"#/components/schemas/{kind.__name__}"}


def _parameters(kind: type) -> list[Schema]:
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]


def _operation(
    summary: str, parameters: list[Schema], media: str, answer: Schema, failure: Schema | None = None
) -> Schema:
    failed = {"application/json": {"schema": failure or _named(Failure)}}
    responses = {
        "200": {"description": "The answer.", "content": {media: {"schema": answer}}},
        "default": {
            "description": "400, 401, 403, 404, or 503 while a source cannot be read.",
            "content": failed,
        },
    }
    return {"get": {"summary": summary, "parameters": parameters, "responses": responses}}


def _awe_operation() -> Schema:
    envelope = {
        "type": "object",
        "required": ["status", "data", "error"],
        "properties": {
            "status": {"type": "integer"},
            "data": {"anyOf": [_named(JobPerf), {"type": ["object", "null"]}]},
            "error": {"type": ["array", "null"], "items": {"type": "string"}},
        },
    }
    parameters: list[Schema] = [
        {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}},
        {
            "name": "perf",
            "in": "query",
            "required": True,
            "allowEmptyValue": True,
            "schema": {"type": "string"},
        },
        {"name": "dialect", "in": "query", "schema": {"enum": ["awe"]}},
    ]
    summary = "An ended job's JobPerf, in the envelope of the AWE server."
    return _operation(summary, parameters, "application/json", envelope, envelope)
