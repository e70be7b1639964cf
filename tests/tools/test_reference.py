import json
import shutil
import subprocess
import time

import jsonschema
import platformdirs
import pytest

from streamperf import InvalidEvent
from streamperf.model.attrs import Attrs, Usage
from streamperf.model.intake import parse_event
from tests.support import ROOT
from tools.reference import generated_files
from tools.reference.schemas import EVENTS, schemas

ASYNCAPI_PARSER = "@asyncapi/parser@3.6.6"
REQUIRED = {
    "time": 1,
    "job": "j",
    "client_id": "c",
    "node": "n",
    "state": "online",
    "cores": 1,
    "pool": "p",
    "weight": 1,
}
VALUES = [
    None,
    True,
    0,
    1,
    -1,
    1.5,
    "",
    "a",
    "a" * 1025,
    "failed",
    [],
    [3],
    [-3],
    ["a"],
    [None],
    {},
    {"a": 1},
    {"a": "b"},
]


def test_the_generated_files_are_up_to_date():
    paths = [*(ROOT / "schemas").rglob("*.json"), ROOT / "docs/reference.md"]
    present, expected = {str(path.relative_to(ROOT)): path.read_text() for path in paths}, generated_files()
    stale = [name for name in present | expected if present.get(name) != expected.get(name)]
    assert stale == [], "run `python -m tools.reference`"


def test_every_schema_is_valid_json_schema():
    for schema in schemas().values():
        jsonschema.Draft7Validator.check_schema(schema)


def worker_accepts(event):
    try:
        parse_event(event, time.time())
    except InvalidEvent:
        return False
    return True


@pytest.mark.parametrize("tag", EVENTS)
def test_an_events_schema_accepts_exactly_what_a_worker_does(tag):
    fields = EVENTS[tag].__struct_fields__
    valid = {"type": tag} | {name: value for name, value in REQUIRED.items() if name in fields}
    events = [{name: value for name, value in valid.items() if name != left_out} for left_out in valid]
    events += [valid | {name: value} for name in (*fields, "type", "unknown") for value in VALUES]
    for part, kind in (("attrs", Attrs), ("usage", Usage)):
        if part in fields:
            keys = (*kind.__annotations__, "x_mine", "unknown")
            events += [valid | {part: {key: value}} for key in keys for value in VALUES]
    validator = jsonschema.Draft7Validator(schemas()[f"events/{tag}.json"])
    assert worker_accepts(valid)
    assert [event for event in events if validator.is_valid(event) != worker_accepts(event)] == []


def test_the_input_schema_takes_one_event_or_a_list():
    validator = jsonschema.Draft7Validator(schemas()["input.json"])
    event = {"type": "job.submit", "time": 1, "job": 5}
    assert validator.is_valid(event) and validator.is_valid([event, event])
    assert not validator.is_valid([event, event | {"type": "job.unknown"}])


@pytest.fixture(scope="module")
def asyncapi_faults():
    """The errors and warnings of AsyncAPI's own parser, which is installed once into the user's cache."""
    if not shutil.which("npm"):
        pytest.skip("needs npm, for AsyncAPI's parser")
    folder = platformdirs.user_cache_path("streamperf") / ASYNCAPI_PARSER.replace("/", "-")
    if not (folder / "node_modules/.package-lock.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        install = ["npm", "install", "--ignore-scripts", "--prefix", folder, ASYNCAPI_PARSER]
        if (result := subprocess.run(install, capture_output=True, text=True)).returncode:
            pytest.skip(f"cannot install {ASYNCAPI_PARSER}: {result.stderr[-200:]}")
    script = """
        const {Parser, fromFile} = require("@asyncapi/parser");
        fromFile(new Parser(), process.argv[1]).validate().then(found => console.log(JSON.stringify(found)));
    """

    def faults(path):
        found = json.loads(subprocess.check_output(["node", "-e", script, path], cwd=folder))
        return [fault["message"] for fault in found if fault["severity"] <= 1]

    return faults


def test_asyncapis_own_parser_accepts_the_document(asyncapi_faults, tmp_path):
    assert asyncapi_faults(ROOT / "schemas/asyncapi.json") == []
    # Without the schemas beside it, the same document must fail.
    assert asyncapi_faults(shutil.copy(ROOT / "schemas/asyncapi.json", tmp_path))
