"""A Slurm in a few dozen lines, which answers as the real one was seen to, and the books that follow it."""

import calendar
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

from streamperf.core.progress import PROGRESS_KEY, Progress
from streamperf.importing.checking import check_events
from streamperf.importing.collect import books as open_books
from streamperf.importing.collect import slurm
from streamperf.importing.collect.poller import Poller
from streamperf.importing.collect.scheduler import SchedulerError
from streamperf.local.in_process import InProcessCluster
from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.records import AttemptRecord
from streamperf.settings import Settings
from streamperf.state.copy import StateCopy

MIN_JOB_AGE = 40
ALIVE = ("RUNNING", "SUSPENDED", "CONFIGURING")


@dataclass
class Job:
    raw: int
    submit: int
    number: int = 0
    index: int | None = None
    cores: int = 2
    state: str = "PENDING"
    reason: str = "Priority"
    start: int = 0
    end: int = 0
    used: int = 0
    resized: int = 0
    used_before: int = 0
    # What its row says otherwise.
    oddities: dict = field(default_factory=dict)


@dataclass
class Simulated:
    now: int
    jobs: list = field(default_factory=list)
    # The database's rows by raw id and submit, and those that the controller has yet to send.
    rows: dict = field(default_factory=dict)
    unsent: list = field(default_factory=list)
    database_lags: bool = False
    failing: tuple = ()
    config: str = "AccountingStorageType = accounting_storage/slurmdbd"
    nodes: str = "n1|mixed|0/8/0/8|gpu:2\n"
    calls: Counter = field(default_factory=Counter)
    last_id: int = 0

    def submit(self, elements=0):
        number = self.last_id + 1
        self.last_id += elements or 1
        new = [Job(number, self.now, number)] if not elements else []
        new += [Job(self.last_id - index, self.now, number, index) for index in range(elements)]
        self.jobs += new
        return new

    def start(self, job, state="RUNNING"):
        job.state, job.start, job.used, job.reason = state, self.now, 0, "None"
        self.record(job)

    def finish(self, job, state="COMPLETED"):
        job.state, job.end = state, self.now
        self.record(job)

    def requeue(self, job, state="REQUEUED"):
        self.finish(job, state)
        job.state, job.submit, job.reason = "PENDING", self.now, "BeginTime"
        job.start = job.end = job.used = job.resized = job.used_before = 0

    def resize(self, job):
        self.finish(job, "RESIZING")
        job.state, job.end, job.resized, job.cores = "RUNNING", 0, self.now, job.cores - 1
        job.used_before = job.used
        self.record(job)

    def cancel(self, job):
        if job.state == "PENDING" and job.index is not None:
            self.jobs.remove(job)
        else:
            self.finish(job, "CANCELLED")

    def record(self, job):
        self.unsent.append(replace(job))

    def pass_time(self, seconds):
        self.now += seconds
        for job in self.jobs:
            job.used += seconds * (job.state == "RUNNING")
        self.jobs = [job for job in self.jobs if not job.end or self.now - job.end < MIN_JOB_AGE]
        if not self.database_lags:
            self.rows |= {(job.raw, job.resized or job.submit, job.cores): job for job in self.unsent}
            self.unsent = []

    def counters(self):
        counts = Counter()
        for job in self.jobs:
            counts.update({"work.queued": job.state == "PENDING", "work.running": job.state in ALIVE})
            counts["cores.busy"] += job.cores * (job.state in ("RUNNING", "CONFIGURING"))
        return +counts

    def core_seconds(self):
        return sum(job.cores * (job.used - job.used_before) for job in self.rows.values() if job.end)

    def run(self, argv, env=None, without=()):
        self.calls[argv[0]] += 1
        if argv[0] in self.failing:
            raise SchedulerError(f"`{argv[0]}` failed")
        options = dict(option.partition("=")[::2] for option in argv[1:])
        fixed = {
            "scontrol": f"\nClusterName = sim\n{self.config}",
            "sinfo": self.nodes,
            "sshare": "",
            "sacctmgr": "",
        }
        return fixed[argv[0]] if argv[0] in fixed else "".join(getattr(self, argv[0])(options))

    def squeue(self, options):
        for job in self.jobs:
            values = {
                "State": job.state,
                "StartTime": job.start or job.end or self.now + 99,
                "EndTime": job.end or self.now + 999,
                "TimeUsed": clock(job.used),
                "JobID": job.raw,
                "ArrayJobID": job.number,
                "ArrayTaskID": "N/A" if job.index is None else job.index,
                "SubmitTime": job.submit,
                "ResizeTime": "INVALID" if job.resized else "N/A",
                "NumCPUs": job.cores,
                "NodeList": "n1" if job.start else "",
                "Reason": job.reason,
                "UserName": "ana",
                "Name": "a\x1f|\nb",
                **dict.fromkeys(("GroupName", "Account", "Partition"), "lab"),
            }
            for name, _, suffix in (column.partition(":") for column in options["--Format"].split(",")):
                yield f"{values.get(name, 'N/A')}{suffix}"
            yield "\n"

    def sacct(self, options):
        for job in self.rows.values():
            name = str(job.number) if job.index is None else f"{job.number}_{job.index}"
            if "--jobs" in options:
                is_wanted = {name, str(job.raw), str(job.number)} & set(options["--jobs"].split(","))
            else:
                is_wanted = seconds(options["--starttime"]) <= job.end <= seconds(options["--endtime"])
            values = {
                "JobID": name,
                "JobIDRaw": job.raw,
                "Cluster": "sim",
                "User": "ana",
                "State": "RUNNING" if job.state in ALIVE else job.state,
                "Submit": job.resized or job.submit,
                "Start": job.resized or job.start or "None",
                "End": job.end or "Unknown",
                "Elapsed": clock(job.used - job.used_before),
                "AllocCPUS": job.cores,
                "NodeList": "n1" if job.start else "None assigned",
                "TotalCPU": "00:01",
                "JobName": "a\x1f|\nb",
                **dict.fromkeys(("Group", "Account", "Partition"), "lab"),
                **job.oddities,
            }
            if is_wanted:
                yield from (
                    f"{values.get(key, '')}{options['--delimiter']}" for key in options["--format"].split(",")
                )
                yield "\n"


def clock(seconds):
    return f"{seconds // 60}:{seconds % 60:02}"


def seconds(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S"))


class Books:
    """The workers, in this process."""

    def __init__(self):
        self.cluster = InProcessCluster(Settings(partitions=1), time.time())
        self.levels, self.attempts, self.state = Counter(), {}, {}

    def publish(self, events):
        self.cluster.apply(check_events(events))

    def settle(self, seal=False):
        for checkpoint in self.cluster.end_input(time.time()) if seal else self.cluster.checkpoints():
            entry = checkpoint.journal
            assert entry.rejected == []
            self.state |= checkpoint.changes
            for _, series, net, *_ in entry.deltas:
                self.levels[series] += net
            for key in entry.withdrawn:
                self.attempts.pop(tuple(key)[:4], None)
            for one in (decode_record(data, AttemptRecord) for data in entry.attempts):
                self.attempts[one.job, one.task, one.rank, one.attempt] = one

    def counters(self, names=("work.queued", "work.running", "cores.busy")):
        self.settle()
        return Counter({name: self.levels[name] for name in names if self.levels[name]})

    def ran(self):
        self.settle(seal=True)
        return [one for one in self.attempts.values() if one.attempt is not None]

    def read(self):
        self.settle()
        progress = encode_msgpack(Progress(partitions=1, journal_offset=0, mark=0, sent=0))
        copy = StateCopy(1)
        entries = self.state | {PROGRESS_KEY: progress}
        copy.add(0, [SimpleNamespace(key=key, value=value) for key, value in entries.items()])
        open_books.add_to_books(found := open_books.Books(), copy, "sim")
        return found


class Collector:
    """It starts from the books and the last report, as the real one does."""

    def __init__(self, simulated, books, earlier=None):
        self.scheduler = slurm.connect(simulated, None)
        self.scheduler.now = lambda: simulated.now + 0.5
        self.through, self.polled = (earlier.through, earlier.polled) if earlier else (simulated.now, 0.0)
        self.poller = Poller(self.scheduler, self.through, self.polled)
        self.poller.adopt(books.read())
        self._books = books

    def poll(self, killed_after=None):
        events = [event for batch in self.poller.poll() for event in batch]
        self._books.publish(events[:killed_after])
        if killed_after is None:
            self.through = self.poller.through
            self.polled = self.polled if self.poller.errors else self.poller.now
        return events
