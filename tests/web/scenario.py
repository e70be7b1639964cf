"""A small cluster whose every number is known, and a running pipeline that has been told of it."""

import asyncio
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

from streamperf import Publisher
from streamperf.kafka.connection import open_producer
from streamperf.kafka.records import Record, send_records
from streamperf.local.ports import free_port
from streamperf.local.supervisor import Supervisor
from streamperf.model.codec import encode_json
from streamperf.model.collectors import CollectorReport
from streamperf.settings import Settings
from tests.support import wait_for

# On a whole minute, half an hour ago.
T = int(time.time()) // 60 * 60 - 1800
NASTY = '<script>window.pwned=1</script><img src=x onerror="window.pwned=1">\n\x1b[2J\x9b"\\'
ODD_ID = "a/b/../c?d=#e %41&\né"


def event(kind, time, **fields):
    return {"type": kind, "time": time, **fields}


def attempt(job, start, end, *, on="n1", checkout=None, task="0", rank=0, attempt=1, **delivered):
    place = {"job": job, "task": task, "rank": rank, "attempt": attempt}
    events = [event("work.checkout", start, client_id=on, **place, **checkout or {})]
    return events if end is None else [*events, event("work.deliver", end, **place, **delivered)]


def whole(job, end, *events):
    """A job that is sealed at once."""
    return [*events, event("job.end", end, job=job, events=len(events) + 1)]


def mapreduce(t):
    """Four maps, of which one is retried and one straggles, and then a reduce."""
    phases = {"time_data_in": 2, "time_data_out": 1, "checkout": {"cores": 2}}
    attrs = {"name": "wordcount", "owner": "ada", "job_number": 4711, "req_memory": 4 * 2**30}
    return whole(
        "mr",
        t + 130,
        event("job.submit", t, job="mr", tasks=["map", "reduce"], attrs=attrs),
        event("task.ready", t, job="mr", task="map", totalwork=4),
        *attempt("mr", t + 10, t + 30, task="map", rank=0, usage={"cpu": 30}, size_outfile=[5, 6], **phases),
        *attempt("mr", t + 10, t + 30, task="map", rank=1, usage={"cpu": 30}, max_mem_usage=2**30, **phases),
        *attempt("mr", t + 10, t + 15, task="map", rank=2, exit_status=137, reason="out of memory"),
        *attempt("mr", t + 20, t + 40, task="map", rank=2, attempt=2, **phases),
        *attempt("mr", t + 10, t + 110, task="map", rank=3, on="n10", **phases),
        event("task.ready", t + 110, job="mr", task="reduce"),
        *attempt("mr", t + 120, t + 130, task="reduce"),
    )


def events():
    def submit(job, after, held=False, **attrs):
        return event("job.submit", T + after, job=job, held=held, attrs=attrs)

    return [
        event("node.status", T, node="n1", state="online", cores=16),
        event("node.status", T, node="n2", state="online", cores=8, reachable=False),
        event("node.status", T, node="n10", state="draining", cores=16),
        event("node.status", T, node=NASTY, state="offline", cores=4),
        event("pool.weight", T, pool="bio", weight=3),
        event("pool.weight", T, pool=NASTY, weight=1),
        *mapreduce(T),
        *whole(
            ODD_ID,
            T + 200,
            submit(ODD_ID, 140, name=NASTY, owner=NASTY),
            *attempt(ODD_ID, T + 150, T + 200, task=NASTY, on=NASTY, exit_status=1, reason=NASTY),
        ),
        # Ended, and not sealed for a quarter of an hour.
        *attempt("unsealed", T + 160, T + 170),
        submit("healthy", 300, owner="ada", pool="bio", job_number=99, queue="long"),
        *attempt("healthy", T + 310, None, checkout={"cores": 4}),
        event("work.queued", T + 300, job="healthy", rank=1),
        submit("stranded", 301, owner="bob"),
        *attempt("stranded", T + 310, None, on="n2", checkout={"cores": 2}),
        submit("overdue", 302, owner="bob", req_time=60),
        *attempt("overdue", T + 310, None, on="laptop"),
        submit("waiting", 303, owner="ada"),
        submit("held", 304, held=True),
    ]


OPEN = ["held", "waiting", "overdue", "stranded", "healthy"]
ENDED = [ODD_ID, "unsealed", "mr"]
JOBS = {"configuring": 1, "queued": 1, "running": 3, "finished": 2, "failed": 1, "canceled": 0, "total": 8}


class Server:
    """`serve`, as a client sees it."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}/"

    def request(self, path, headers=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", path, headers={"Connection": "close"} | (headers or {}))
        return connection.getresponse()

    def fetch(self, path, headers=None):
        with self.request(path, headers) as response:
            return response.status, response.read().decode()

    def get(self, name, status=200, /, **query):
        found, body = self.fetch(f"/api/v1/{name}?{urlencode(query, doseq=True)}")
        assert status in (None, found), body
        return json.loads(body)

    def is_ready(self):
        try:
            return self.fetch("/readyz")[0] == 200
        except ConnectionError:
            return False

    def job_ids(self, **query):
        return [row["job"] for row in self.get("jobs", **query)["jobs"]]


def publish(settings, events):
    with Publisher(settings=settings) as publisher:
        for one in events:
            publisher.publish(one)
        assert publisher.flush(120)


def report_poll(settings, source, ago=0, **fields):
    """What a collector says of itself. With `ago` None, that its source is gone."""

    async def send():
        at = time.time() - (ago or 0)
        times = {"time": at, "polled": at, "since": at, "through": at}
        report = CollectorReport(
            source=source, scheduler="slurm", host="login", interval=300, **times, **fields
        )
        value = None if ago is None else encode_json(report)
        async with open_producer(settings) as producer:
            await send_records(producer, settings, [Record("collectors", 0, value, source.encode())])

    # Playwright has an event loop running in this thread.
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, send()).result()


@contextmanager
def pipeline(kafka, folder, **settings):
    server = Server()
    server.out = folder / "out"
    server.settings = Settings(
        broker=kafka.address,
        cluster=f"test-{uuid.uuid4().hex[:10]}",
        partitions=2,
        connect_timeout=30.0,
        spool_dir=str(folder / "spool"),
        **settings,
    )
    with Supervisor(server.settings) as server.roles:
        server.roles.start("worker")
        server.roles.start("sink", "--out", server.out)
        server.roles.start("serve", "--out", server.out, "--http-port", server.port)
        wait_for(server.is_ready)
        wait_for(lambda: "value" in server.get("counters", None))
        publish(server.settings, told := events())
        wait_for(lambda: server.get("counters")["scheduler"]["events"] == len(told))
        wait_for(lambda: server.job_ids() == OPEN + ENDED and server.get("nodes")["total"] == 5)
        wait_for(lambda: server.get("history")["extent"] == [T, T + 360])
        wait_for(lambda: server.get("history")["windows"][-1]["value"] == server.get("counters")["value"])
        yield server
