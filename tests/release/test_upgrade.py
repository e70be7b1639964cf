"""What a release stored opens whole: it keeps books on real Kafka, and the working tree goes on with them."""

import csv
import io
import json
import re
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from streamperf.local.child import Child
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.local.stack import is_ready
from streamperf.local.supervisor import command_line
from streamperf.settings import Settings
from tests.support import child_environment, streamperf, wait_for

LOGS = sorted(Path(__file__).with_name("logs").iterdir())
TEXT_FILES = ("perf.jsonl", "accounting", "workload.gwf")
START = int(time.time()) // 60 * 60 - 7200


def event(kind, job, seconds, **fields):
    return {"type": kind, "job": job, "time": START + seconds, **fields}


def checkout(job, seconds, **fields):
    attrs = {"owner": job, "queue": "short"}
    return event("work.checkout", job, seconds, client_id="n1", cores=4, attrs=attrs, **fields)


SEALED = [
    checkout("sealed", 0),
    event("work.deliver", "sealed", 100),
    event("job.end", "sealed", 100, events=3),
]
BEFORE = [
    *SEALED,
    {"type": "node.status", "node": "n1", "time": START, "state": "online", "cores": 64},
    {"type": "pool.weight", "pool": "bio", "time": START, "weight": 1},
    checkout("corrected", 0),
    event("work.deliver", "corrected", 10),
    event("job.end", "corrected", 300, events=3),
    checkout("running", 20, resources={"gpu": 2}),
    event("job.submit", "retried", 0, attrs={"owner": "retried", "queue": "long"}),
    event("task.ready", "retried", 0, totalwork=50),
    checkout("retried", 10),
    event("work.requeue", "retried", 70),
    *(checkout("wide", 30, rank=rank) for rank in range(60)),
]
AFTER = [
    *SEALED,
    event("work.deliver", "corrected", 200, version=1),
    event("work.deliver", "running", 500),
    checkout("retried", 400, attempt=2),
    event("work.deliver", "retried", 450, attempt=2),
    *(event("work.deliver", "wide", 90, rank=rank) for rank in range(60)),
    *(event("job.end", job, 600) for job in ("running", "retried", "wide")),
]
PERIOD = f"from={START}&to={START + 900}"
ROUTES = (
    *(f"/api/v1/{name}" for name in ("counters", "jobs", "nodes", "pools", "job?id=sealed")),
    *(f"/api/v1/{name}" for name in (f"history?{PERIOD}&window=60", f"percentiles?{PERIOD}")),
    "/job/sealed?perf",
)


class Site:
    """One cluster and its folder, run by the release or by the working tree."""

    def __init__(self, settings, out, env):
        self.settings, self.out, self.env = settings, out, env

    def run(self, *args, **options):
        return streamperf(
            *args, **{"settings": self.settings, "env": self.env, "check": True} | options
        ).stdout

    def publish(self, events):
        self.run("import", "-", input="".join(json.dumps(each) + "\n" for each in events))

    @contextmanager
    def running(self):
        self.port = free_port()
        roles = (
            ["worker"],
            ["sink", "--out", self.out],
            ["serve", "--out", self.out, "--http-port", self.port],
        )
        with ExitStack() as started:
            for role in roles:
                child = Child(command_line(*role), env=child_environment(self.settings, self.env))
                started.callback(child.stop, 30)
            self.run("status", "--wait", 120)
            yield

    def settle(self, *jobs):
        self.run("status", "--wait", 120)
        wait_for(lambda: all(f'"id":"{job}"' in (self.out / "perf.jsonl").read_text() for job in jobs))
        time.sleep(3 * self.settings.grace)
        self.run("status", "--wait", 120)

    def get(self, route):
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=60)) as connection:
            connection.request("GET", route)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None

    def outputs(self):
        """The keys of what a program may read."""
        wait_for(lambda: is_ready(self.port))
        answers = {route: wait_for(lambda route=route: self.get(route)) for route in ROUTES}
        commands = (["status"], ["tail", "--count", 1], ["jobs"], ["job", "sealed"], ["flush"])
        answers |= {command[0]: self.run(*command, "--json") for command in commands}
        found = {
            key for name, text in answers.items() for key in keys(map(json.loads, text.splitlines()), name)
        }
        columns = self.run("export", "csv", "--out", self.out).splitlines()[0].split(",")
        return found | {*columns, *re.findall(r"(?m)^# TYPE streamperf_.*", self.get("/metrics"))}

    def bill(self):
        """Attempts and core-seconds by owner."""
        totals = Counter()
        for row in csv.DictReader(io.StringIO(self.run("export", "csv", "--out", self.out))):
            totals[row["owner"], "attempts"] += 1
            totals[row["owner"], "core-seconds"] += float(row["wallclock"] or 0) * float(row["cores"] or 0)
        return totals

    def history(self):
        period = ("--from", START, "--to", START + 900, "--window", 60)
        windows = map(json.loads, self.run("counters", "--out", self.out, *period, "--json").splitlines())
        # What the release sealed has no history by queue or of GPUs.
        return [
            {group: counters for group, counters in window[part].items() if group not in ("queues", "gpus")}
            for window in windows
            for part in ("value", "mean", "entered")
        ]


def keys(values, path):
    for value in values:
        if isinstance(value, list):
            yield from keys(value, path)
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield f"{path}.{key}"
            yield from keys([inner], f"{path}.{key}")


@pytest.fixture(scope="module")
def upgrade(release, kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    waits = {"grace": 0.3, "job_idle": 0.3, "session_timeout": 6.0, "connect_timeout": 30.0}
    name = f"test-{uuid.uuid4().hex[:10]}"
    settings = Settings(broker=kafka.address, cluster=name, partitions=2, spool_dir=str(folder), **waits)
    old = Site(settings, folder / "books", {"PYTHONPATH": str(release)})
    new = Site(settings, old.out, {})
    seen = SimpleNamespace(new=new)
    with old.running():
        old.publish(BEFORE)
        old.run("import", "--timezone", "UTC", *LOGS)
        old.settle("sealed", "corrected")
        seen.old_outputs, seen.old_bill = old.outputs(), old.bill()
    away = replace(settings, broker=f"{LOOPBACK}:{free_port()}")
    old.run("exec", "--job", "spooled", "--attr", "owner=spooled", "--", "true", settings=away)
    seen.old_text = {name: (old.out / name).read_bytes() for name in TEXT_FILES}
    with new.running():
        seen.migrated_bill, seen.new_outputs = new.bill(), new.outputs()
        new.publish(AFTER)
        new.run("import", "--timezone", "UTC", *LOGS)
        new.settle("running", "retried", "wide", "spooled")
        seen.present = json.loads(new.run("tail", "--count", 1, "--json"))["value"]
    events = folder / "events.jsonl"
    events.write_text("".join(json.dumps(each) + "\n" for each in BEFORE + AFTER))
    seen.fresh = Site(settings, folder / "fresh", {})
    seen.fresh.run("run", "--in-process", "--out", seen.fresh.out, "--timezone", "UTC", events, *LOGS)
    return seen


pytestmark = pytest.mark.timeout(900)


def test_the_folder_opens_whole_and_its_files_only_grow(upgrade):
    assert upgrade.migrated_bill == upgrade.old_bill and upgrade.old_bill["sealed", "core-seconds"] == 400
    for name, text in upgrade.old_text.items():
        assert (upgrade.new.out / name).read_bytes().startswith(text)


def test_open_sealed_imported_and_spooled_jobs_count_once_as_in_new_books(upgrade):
    bill = upgrade.new.bill()
    assert (bill.pop(("spooled", "attempts")), bill["corrected", "core-seconds"]) == (1, 800)
    del bill["spooled", "core-seconds"]
    assert bill == upgrade.fresh.bill()


def test_the_counters_go_on_as_in_new_books(upgrade):
    assert upgrade.new.history() == upgrade.fresh.history()
    assert (upgrade.present["cores"]["busy"], upgrade.present["gpus"]["busy"]) == (0, 0)
    assert {count for queue in upgrade.present["queues"].values() for count in queue.values()} <= {0}
    # Beside n1, the AWE log has three clients of one core.
    assert (upgrade.present["work"]["queued"], upgrade.present["cores"]["online"]) == (0, 64 + 3)


def test_jobs_that_the_release_had_forgotten_are_not_billed_again(release, settings, tmp_path):
    settings = replace(settings, grace=0.3, job_idle=0.3, session_timeout=6.0, partitions=1)
    old = Site(replace(settings, remember=1.0), tmp_path, {"PYTHONPATH": str(release)})
    new = Site(replace(settings, remember=600.0), tmp_path, {})

    def whole(job, start=0):
        end = start + 100
        return [checkout(job, start), event("work.deliver", job, end), event("job.end", job, end, events=3)]

    with old.running():
        old.publish(whole("repeated") + whole("reused") + whole("retracted"))
        old.settle("repeated", "reused", "retracted")
        time.sleep(3 * old.settings.remember)
        old.publish(whole("last"))
        old.settle("last")
    with new.running():
        new.publish([*whole("repeated"), *whole("reused"), *whole("reused", 2000)])
        new.publish([event("job.retract", "retracted", 0), *whole("new")])
        new.settle("new")
        assert json.loads(new.run("job", "repeated", "--out", new.out, "--json"))
    billed = {owner: amount for (owner, unit), amount in new.bill().items() if unit == "core-seconds"}
    assert billed == {"repeated": 400, "reused": 800, "last": 400, "new": 400}
    assert (tmp_path / "rejected.jsonl").read_text().count("billed before the upgrade") >= 6


def test_every_key_column_and_metric_that_a_program_could_read_is_still_there(upgrade):
    assert len(upgrade.old_outputs) > 200
    assert sorted(upgrade.old_outputs - upgrade.new_outputs) == []
