"""Workers and a sink as real processes, watched from the start, and the check of all that they gave."""

import asyncio
import json
import time
from collections import Counter

from msgspec.structs import replace

from streamperf.kafka.control import end_input
from streamperf.kafka.topics import ensure_topics
from streamperf.query.status.report import take_status, wait_until_caught_up
from tests.chaos.clients import FILES, MISTAKEN, Flow, Follower, Listener, records_of, send
from tests.chaos.role import Role
from tests.oracle.books import Books
from tests.oracle.check import agree, check_folder, check_topics
from tests.support import wait_for

# With this `grace`, every job's events are timely. Those that state their count are still sealed as they come.
FOR_EVER = 1e10
PATIENT = {"grace": FOR_EVER, "job_idle": FOR_EVER}
# With these, most jobs are sealed by a timer and opened again, several times.
HASTY = {"grace": 0.5, "job_idle": 1.0}


class Cluster:
    def __init__(self, settings, folder, show_logs=True, proxy=None, **changes):
        """The roles reach Kafka through `proxy`, if there is one."""
        self.proxy = proxy
        self.settings = replace(settings, **{"session_timeout": 3.0} | PATIENT | changes)
        self.out, self.spare_folders = folder / "out", []
        self.workers, self.sink, self.flow = [], None, None
        self._folder, self._roles, self._show_logs = folder, [], show_logs

    def __enter__(self):
        asyncio.run(ensure_topics(self.settings))
        self.listener = Listener(self.settings).start()
        self.follower = Follower(self.out).start()
        return self

    def __exit__(self, *_):
        for client in filter(None, (self.flow, self.listener, self.follower)):
            client.stopping = True
        for role in self._roles:
            status = role.poll()
            role.kill()
            if self._show_logs:
                print(f"--- {role.log.name}, exit status {status} ---\n{role.log.read_text()[-3000:]}")

    def start(self, workers=2):
        for _ in range(workers):
            self.start_worker()
        self.start_sink()

    def start_worker(self, *arguments, trap=None):
        self.workers.append(self._start(("worker", *arguments), trap))
        return self.workers[-1]

    def start_sink(self, trap=None):
        self.sink = self._start(("sink", "--out", self.out), trap)
        return self.sink

    def start_flow(self, random, **options):
        self.flow = Flow(self.settings, random, **options).start()

    def remove(self, worker):
        worker.kill()
        self.workers.remove(worker)

    def publish(self, events):
        return self.send(records_of(events, self.settings.partitions))

    def send(self, records):
        return asyncio.run(send(self.settings, records))

    def wait_until(self, condition, timeout=240):
        """No role may end by itself meanwhile."""

        def holds():
            for role in filter(None, (*self.workers, self.sink)):
                assert role.poll() is None, f"{role.log.name} exited with status {role.poll()}"
            return condition()

        return wait_for(holds, timeout)

    def wait_until_shared(self):
        """Until the workers have divided all partitions among them, and none is without."""

        def is_shared():
            shares = [worker.partitions() for worker in self.workers]
            owned = sorted(number for share in shares for number in share)
            return owned == list(range(self.settings.partitions)) and all(shares)

        self.wait_until(is_shared)

    def wait_until_settled(self):
        """A role that has yet to reach Kafka would give up at a fault of Kafka's."""
        self.wait_until_shared()
        self.wait_until(lambda: not self.sink or "writing cluster" in self.sink.log.read_text())

    def wait_for_progress(self):
        """Until every partition has been read up to this moment."""
        moment, counters = time.time(), self.listener.records["counters"]
        self.wait_until(lambda: counters and counters[-1]["as_of"] > moment)
        return counters[-1]

    def catch_up(self):
        self.wait_for_progress()
        asyncio.run(wait_until_caught_up(self.settings, 240))
        self.listener.catch_up()

    def bring_up_to_date(self, folder):
        """With a sink of its own."""
        sink = self._start(("sink", "--out", folder), None)

        def is_heard():
            assert sink.poll() is None, sink.log.read_text()
            sinks = asyncio.run(take_status(self.settings)).sinks
            return any(s.folder == str(folder) and s.time > began and not s.problems for s in sinks)

        began = time.time()
        wait_for(is_heard, interval=0.5)
        self.catch_up()
        assert sink.stop(30) == 0

    def end_input(self):
        # The end comes after what workers forward, too.
        self.catch_up()
        asyncio.run(end_input(self.settings))
        self.catch_up()

    def command(self, *arguments):
        """Run one to its end. Returns its exit status and all that it printed."""
        role = self._start(arguments, None)
        wait_for(lambda: role.poll() is not None, 180)
        return role.poll(), role.log.read_text()

    def findings(self):
        """The first of each code, which is the most specific."""
        findings = asyncio.run(take_status(self.settings)).findings
        return {finding.code: finding for finding in reversed(findings)}

    def rejected(self):
        return [json.loads(line) for line in (self.out / "rejected.jsonl").read_text().splitlines()]

    def check(self, events=None):
        """End the input, and hold the tables, the counters and the files against the oracle."""
        if self.flow:
            self.flow.stop()
        self.end_input()
        for folder in self.spare_folders:
            self.bring_up_to_date(folder)
        self.listener.stop()
        self.follower.stop()
        books, timely = Books(events or self.flow.events, time.time()), self.settings.grace == FOR_EVER
        check_topics(books, self.listener.subscriber, timely)
        for folder in (self.out, *self.spare_folders):
            check_folder(books, _without_retracted_lines(folder), timely)
        agree(books.history.value(time.time()), self.listener.records["counters"][-1]["value"], "counters")
        for name, seen in self.follower.seen.items():
            assert seen == (self.out / name).read_bytes(), f"{name}: what a reader saw was taken back"
        self._check_rejects()
        for role in self._roles:
            assert "Traceback" not in role.log.read_text(), f"{role.log.name} has a traceback"

    def _check_rejects(self):
        def places(rejects):
            return Counter(
                (r["source"], r["partition"], r["offset"], r["index"], r["preview"]) for r in rejects
            )

        rejects = self.rejected()
        assert places(rejects) == places(self.listener.records["rejected"]), "rejected.jsonl is not its topic"
        assert set(places(rejects).values()) <= {1}, "something was rejected twice"
        if self.flow:
            assert {
                json.loads(r["preview"])["job"] for r in rejects if r["kind"] != "conflict"
            } == self.flow.bad

    def _start(self, arguments, trap):
        folder = self._folder / f"{arguments[0]}-{len(self._roles)}"
        settings = replace(self.settings, broker=self.proxy.address) if self.proxy else self.settings
        self._roles.append(Role(settings, folder, arguments, trap))
        return self._roles[-1]


def _without_retracted_lines(folder):
    """A view of the folder. The files keep the lines of retracted jobs."""
    (view := folder.with_name(f"{folder.name}-view")).mkdir()
    for path in folder.iterdir():
        if path.name not in FILES:
            (view / path.name).symlink_to(path)
            continue
        lines = [line for line in path.read_text().split("\n")[:-1] if not line.startswith("#")]
        kept = [line for line in lines if MISTAKEN not in line]
        if path.name == "workload.gwf":
            assert [int(line.split("\t")[0]) for line in lines] == list(range(1, len(lines) + 1))
            kept = [str(number) + line.lstrip("0123456789") for number, line in enumerate(kept, 1)]
        (view / path.name).write_text("".join(line + "\n" for line in kept))
    return view
