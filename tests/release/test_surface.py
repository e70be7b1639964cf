"""A program written against a release keeps working."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def surface(tree):
    script = Path(__file__).with_name("surface.py")
    output = subprocess.check_output(
        [sys.executable, "-P", script], env=os.environ | {"PYTHONPATH": str(tree)}
    )
    return set(json.loads(output))


def names_in(schema, path=""):
    """Every field and every value of an enumeration that a schema names."""
    if isinstance(schema, list):
        for item in schema:
            yield from names_in(item, path)
    elif isinstance(schema, dict):
        yield from (f"{path} = {value}" for value in schema.get("enum", ()))
        for key, inner in schema.items():
            if key in ("properties", "definitions", "$defs"):
                for name, field in inner.items():
                    yield f"{path}.{name}"
                    yield from names_in(field, f"{path}.{name}")
            else:
                yield from names_in(inner, path)


def fields(tree):
    paths = [*(tree / "schemas/events").glob("*.json"), *(tree / "schemas/records").glob("*.json")]
    return {name for path in paths for name in names_in(json.loads(path.read_text()), path.name)}


def test_every_name_argument_setting_flag_route_and_topic_is_still_there(release):
    before, now = surface(release), surface(ROOT)
    assert {"Publisher.workunit(cores=1)", "streamperf exec --job", "GET /metrics"} <= before != now
    assert sorted(before - now) == []


def test_every_field_of_an_event_or_a_record_is_still_there(release):
    before = fields(release)
    assert len(before) > 200
    assert sorted(before - fields(ROOT)) == []
