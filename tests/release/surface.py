"""Prints the public surface of whichever streamperf it imports, as a JSON list of facts. A release keeps them all."""

import inspect
import json

import click
import msgspec

import streamperf
from streamperf.cli import cli
from streamperf.kafka.topics import TOPICS
from streamperf.web.openapi import document


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = f"at {position}" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else parameter.kind.name
        yield f"{name}({parameter.name} {place})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}={parameter.default!r})"


def required(function):
    named = inspect.signature(function).parameters.values()
    return [p.name for p in named if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def callable_facts(name, function):
    yield from parameters(name, function)
    yield f"{name} requires {required(function)}"


def python():
    for name in streamperf.__all__:
        yield name
        value = getattr(streamperf, name)
        if inspect.isfunction(value):
            yield from callable_facts(name, value)
            continue
        for member, inner in inspect.getmembers(value):
            if (name, member) == ("Workunit", "__init__"):  # only `Publisher.workunit` makes one
                continue
            if inspect.isfunction(inner) and (member == "__init__" or not member.startswith("_")):
                yield from callable_facts(f"{name}.{member}", inner)
            elif not member.startswith("_"):
                yield f"{name}.{member}"
    for name, default in msgspec.structs.asdict(streamperf.Settings()).items():
        yield f"setting {name} = {default!r}"


def commands():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        for parameter in cli.get_command(context, name).params:
            is_option = isinstance(parameter, click.Option)
            for flag in [*parameter.opts, *parameter.secondary_opts] if is_option else ["ARGUMENT"]:
                yield f"streamperf {name} {flag}"
                yield from (f"streamperf {name} {flag} {c}" for c in getattr(parameter.type, "choices", ()))


def routes():
    for path, operations in document()["paths"].items():
        yield f"GET {path}"
        yield from (f"GET {path} {parameter['name']}" for parameter in operations["get"]["parameters"])


if __name__ == "__main__":
    print(json.dumps([*python(), *commands(), *routes(), *(f"topic {name}" for name in TOPICS)]))
