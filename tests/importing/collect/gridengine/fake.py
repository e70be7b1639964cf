"""A Grid Engine that is made of what a test says, with a clock of its own."""

import html
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from streamperf.importing.checking import check_events
from streamperf.importing.collect.gridengine import connect
from streamperf.importing.collect.poller import Poller
from streamperf.importing.collect.scheduler import SchedulerError
from tests.formats.books import books
from tests.formats.sge.lines import T, line

RECORDED = Path(__file__).with_name("recorded")


def job(number=1, start=None, state=None, *, submit=T, name="in_ar", slots=1, tasks="", gpus=0):
    """With the defaults it is the job of `lines.line`."""
    state = state or ("r" if start else "qw")
    return SimpleNamespace(**locals())


def _row(one):
    tag = "JAT_start_time" if one.start else "JB_submission_time"
    time = datetime.fromtimestamp(one.start or one.submit, UTC)
    return (
        f'<job_list state="x"><JB_job_number>{one.number}</JB_job_number><JAT_prio>0.5</JAT_prio>'
        f"<JB_name>{html.escape(one.name)}</JB_name><JB_owner>ana</JB_owner><state>{one.state}</state>"
        f"<{tag}>{time:%Y-%m-%dT%H:%M:%S}</{tag}><queue_name>{'long.q@node01' * bool(one.start)}</queue_name>"
        f"<slots>{one.slots}</slots>{f'<tasks>{one.tasks}</tasks>' * bool(one.tasks)}</job_list>"
    )


def _details(one):
    return (
        f"<element><JB_job_number>{one.number}</JB_job_number><JB_submission_time>{one.submit}</JB_submission_time>"
        f"<JB_hard_resource_list><CE_name>gpu</CE_name><CE_stringval>{one.gpus}</CE_stringval></JB_hard_resource_list>"
        "</element>"
    )


class FakeGridEngine:
    def __init__(self, root):
        self.now = T + 100
        self.jobs = []
        self.calls = []
        # What a command prints instead, or raises, by its first two words.
        self.answers = {
            "qhost -xml": (RECORDED / "execd-down.qhost.xml").read_text().replace(">u<", "><"),
            "qconf -sconf": "reporting_params accounting=true \\\n  flush_time=00:00:15\n",
            "qconf -sc": "gpu gpu INT <= YES YES 0 0\n",
            "qconf -sstree": SchedulerError("no sharetree element"),
            "qconf -sprjl": SchedulerError("no project list defined"),
        }
        self.accounting = root / "default/common/accounting"
        self.accounting.parent.mkdir(parents=True)
        self.accounting.write_text("# Version: 8.1.9\n")
        self.published = []

    def run(self, argv, env=None):
        self.calls.append(argv)
        answer = self.answers.get(" ".join(argv[:2]))
        if isinstance(answer, Exception):
            raise answer
        if answer is not None:
            return answer
        if "-j" in argv:
            asked = {one.number: one for one in self.jobs if str(one.number) in argv[-1].split(",")}
            return f"<detailed_job_info>{''.join(map(_details, asked.values()))}</detailed_job_info>"
        return f"<job_info><job_info>{''.join(map(_row, self.jobs))}</job_info></job_info>"

    def record(self, *times, **changes):
        with self.accounting.open("a") as file:
            file.write(line(*times, **changes) + "\n")

    def start(self, through=None, source=None):
        scheduler = connect(self, source)
        scheduler.now = lambda: self.now
        self.poller = Poller(scheduler, through or self.now)
        return self

    def poll(self, later=0):
        self.now += later
        events = [event for batch in self.poller.poll() for event in check_events(batch)]
        self.published += events
        return events

    def books(self, *more):
        return books(self.published, *more)
