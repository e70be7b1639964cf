"""A query string as a typed struct."""

from datetime import UTC
from functools import cache
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from streamperf.model.times import parse_time
from streamperf.sink.reader import BadQuery

Q = TypeVar("Q", bound=msgspec.Struct)

_TIMES = ("from", "to", "since", "until")


def read_query(request: web.Request, kind: type[Q]) -> Q:
    query, repeatable = request.query, _parameters(kind)
    values: dict[str, Any] = {}
    for name in query:
        if name not in repeatable:
            raise BadQuery(
                f"there is no parameter {name!r} here. There are: {', '.join(repeatable) or 'none'}"
            )
        values[name] = query.getall(name) if repeatable[name] else query[name]
        if name == "stuck":
            values[name] = query[name] or True
        elif name in _TIMES:
            values[name] = _seconds(name, query[name])
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadQuery(str(error).replace("$.", "")) from None


@cache
def _parameters(kind: type) -> dict[str, bool]:
    """By name, whether a parameter may be given several times."""
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return {name: field.get("type") == "array" for name, field in schema["properties"].items()}


def _seconds(name: str, text: str) -> float:
    try:
        return parse_time(text, UTC)
    except ValueError as error:
        raise BadQuery(f"`{name}` {error}") from None
