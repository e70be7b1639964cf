"""The results depend on the set of events alone, as a batch calculation that shares no code with the core has them."""

import contextlib
from collections import Counter
from itertools import permutations
from random import Random

import msgpack
import pytest
from msgspec.structs import replace

from streamperf.core import derive, partition
from streamperf.core.jobs import Waits
from streamperf.core.jobstore import read_jobs
from streamperf.core.partition import Partition
from streamperf.core.restate import stored_events
from streamperf.local.in_process import InProcessCluster
from streamperf.model.codec import ENCODERS
from streamperf.model.intake import parse_event
from streamperf.settings import Settings
from streamperf.sink.folder import Folder
from tests.core.rig import Rig
from tests.oracle import facts
from tests.oracle.books import Books
from tests.oracle.check import KEYED, Subscriber, check_folder, check_topics
from tests.oracle.streams import START, batches, disordered, stream, with_retractions

# So far off that the seconds which a trial takes decide nothing about heartbeats.
LATER = START + 10**6


class LoggedPartition(Partition):
    """Starts from a changelog, and keeps it up."""

    def __init__(self, waits, clock, encode, changelog):
        super().__init__(waits, clock, encode, {k: v for k, v in changelog.items() if v is not None})
        self._changelog = changelog

    def checkpoint(self):
        checkpoint = super().checkpoint()
        self._changelog.update(checkpoint.changes)
        return checkpoint


class Trial:
    """One way for a stream to go through the core."""

    def __init__(self, settings):
        self.settings = settings
        self.cluster = InProcessCluster(settings, LATER)
        self.subscriber = Subscriber()
        self.journal = []
        self._changelogs = [{} for _ in self.cluster.partitions]
        self._restart()

    def run(self, random, events, pause):
        with contextlib.closing(self.cluster):
            for batch in batches(random, events, random.choice((1, 10, 200))):
                self.apply(batch)
                if random.random() < 0.6:
                    self.wait(pause())
                    if random.random() < len(batch) / 100:
                        self._restart()
            self._take(self.cluster.end_input(LATER))
        return self

    def apply(self, events):
        self.cluster.apply([parse_event(event, LATER) for event in events])

    def wait(self, seconds):
        self.cluster.advance(seconds)
        self._take(self.cluster.checkpoints())

    def _take(self, checkpoints):
        for checkpoint in checkpoints:
            self.journal.append(checkpoint.journal)
            for topic in KEYED:
                for key, value in checkpoint.messages.get(topic, ()):
                    self.subscriber.see(topic, key, value)

    def _restart(self):
        settings, partitions = self.settings, self.cluster.partitions
        waits = Waits(settings.grace, settings.job_idle, settings.remember)
        for number, changelog in enumerate(self._changelogs):
            clock = partitions[number].clock
            partitions[number] = LoggedPartition(waits, clock, ENCODERS[settings.encoding], changelog)


def run(random, events, timely):
    settings = Settings(partitions=random.choice((1, 2, 7)), encoding=random.choice(("msgpack", "json")))
    trial = Trial(settings if timely else replace(settings, remember=10**10))
    return trial.run(random, events, lambda: 0 if timely else random.choice((0, 1, 40, 1000)))


def check(trial, events, out, timely):
    books = Books(events, LATER)
    check_topics(books, trial.subscriber, timely)
    with Folder(out) as folder:
        folder.commit(trial.journal[: len(trial.journal) // 2], {})
        folder.commit(trial.journal[len(trial.journal) // 2 :], {})
    check_folder(books, out, timely)


@pytest.mark.parametrize("seed", range(25))
def test_any_order_repetition_batching_partitioning_and_restart_gives_the_same_books(seed, tmp_path):
    random = Random(seed)
    events = stream(random, 25)
    check(run(random, disordered(random, events), timely=True), events, tmp_path, timely=True)


@pytest.mark.parametrize("seed", range(100, 125))
def test_news_after_sealing_corrects_the_tables_and_counters_and_bills_nothing_twice(seed, tmp_path):
    random = Random(seed)
    events = stream(random, 25)
    check(run(random, disordered(random, events), timely=False), events, tmp_path, timely=False)


@pytest.mark.parametrize("seed", range(300, 310))
def test_a_retraction_leaves_the_books_as_if_what_it_erased_had_never_come(seed, tmp_path):
    random = Random(seed)
    events = with_retractions(random, disordered(random, stream(random, 20)))
    check(run(random, events, timely=False), events, tmp_path, timely=False)


@pytest.mark.parametrize("seed", range(400, 405))
def test_the_state_and_the_archive_restate_the_books(seed, tmp_path):
    random, rig = Random(seed), Rig()
    events = with_retractions(random, disordered(random, stream(random, 20)))
    rig.outage(LATER - START)
    for batch in batches(random, events, 100):
        rig.send(*batch)
        rig.wait(random.choice((0, 40, 1000)))
    rig.end_input()
    with Folder(tmp_path) as folder:
        folder.commit(rig.restated(), {})
    check_folder(Books(events, LATER), tmp_path, timely=True)

    copy = Rig()
    copy.outage(LATER - START)
    reopened = {job.id for job, _ in read_jobs(rig.changelog)}
    stored = [item for item in (rig.archive | rig.changelog).items() if item[0] not in reopened]
    copy.apply([event for item in stored for event in stored_events(*item)])
    copy.end_input()
    assert copy.counters == rig.counters


@pytest.mark.parametrize("seed", range(500, 510))
def test_the_short_way_for_plain_workunits_gives_the_same_bytes_as_the_full_rules(seed, monkeypatch):
    def play():
        random, rig = Random(seed), Rig()
        events = stream(random, 30)
        for batch in batches(
            random, sorted(events, key=lambda event: event["time"]), 10 ** random.randint(1, 3)
        ):
            rig.send(*batch)
        rig.end_input()
        return [Counter(rig.messages(topic)) for topic in KEYED], rig.history(), rig.changelog, rig.archive

    expected = play()
    monkeypatch.setattr(derive, "derive_plain", lambda job, name, task, works, *_: works)
    monkeypatch.setattr(derive, "derive_lone", lambda *_: None)
    monkeypatch.setattr(partition, "file_usual", lambda events, *_: range(len(events)))
    assert play() == expected


@pytest.mark.parametrize("seed", range(200, 210))
def test_each_loser_of_a_conflict_is_reported_once(seed):
    random = Random(seed)
    events = [event for event in stream(random, 25) if "version" not in event]
    trial = run(random, disordered(random, events), timely=False)
    reported = [msgpack.unpackb(r.data) for entry in trial.journal for r in entry.rejected]
    rivals = facts.rivals(events).values()
    losers = [
        event
        for group in rivals
        for event in group[1:]
        if event["type"] not in ("work.alive", "work.suspend", "work.resume")
    ]
    assert Counter(map(facts.canonical, reported)) == Counter(map(facts.canonical, losers))


def event(kind, time=10, **fields):
    return {"type": kind, "time": START + time, "job": "a", **fields}


# Streams too particular for the generator to come upon often.
CORNERS = {
    "a default that is spelled out": [
        event("work.deliver", runtime=9),
        event("work.deliver", runtime=9, time_data_in=0, task="0"),
        event("work.deliver", runtime=5, reason="x"),
    ],
    "attrs in another order": [
        event("work.deliver", attrs={"pool": "bio", "owner": "ana", "project": "sky"}),
        event("work.checkout", client_id="n", attrs={"project": "sky"}),
    ],
    "a task that goes with an overruled submit, and comes back": [
        event("job.submit", tasks=["x"]),
        event("job.end"),
        event("job.submit", time=5),
        event("task.end", task="x"),
    ],
    "a lone workunit whose job gains a task": [event("work.deliver"), event("task.ready", task="x")],
}


@pytest.mark.parametrize("corner", CORNERS)
def test_a_corner_comes_out_right_in_every_order_with_sealing_after_each_event(corner):
    for events in permutations(CORNERS[corner]):
        trial = Trial(Settings(partitions=1))
        with contextlib.closing(trial.cluster):
            for one in events:
                trial.apply([one])
                trial.wait(0)
                trial.wait(1000)
        check_topics(Books(events, LATER), trial.subscriber, timely=False)
