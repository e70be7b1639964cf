from types import SimpleNamespace

import pytest

from streamperf.core.jobstore import decode_job
from streamperf.core.progress import PROGRESS_KEY, Progress
from streamperf.kafka.changelog import Changelog
from streamperf.local.in_process import InProcessCluster
from streamperf.model.codec import encode_msgpack
from streamperf.model.counters import counter_values, pools_of
from streamperf.model.intake import parse_event
from streamperf.query.cluster import LiveCluster
from streamperf.query.explain import explain
from streamperf.query.job_detail import detail_of_job
from streamperf.settings import Settings


class Watched:
    """The workers' core on one partition, with a view that is given its changelog."""

    def __init__(self):
        self.cluster = InProcessCluster(Settings(partitions=1), now=10_000)
        self.view = LiveCluster(1)
        self.archive = {}
        self.folder = None
        self._deltas = []
        self._changelog = Changelog()

    def records_of(self, events):
        self.cluster.apply(
            parse_event(event, 10_000) if isinstance(event, dict) else event for event in events
        )
        records = []
        for checkpoint in self.cluster.checkpoints():
            self._deltas += checkpoint.journal.deltas
            self.archive |= checkpoint.archive
            if self.folder:
                self.folder.commit([checkpoint.journal], {})
            changes = checkpoint.changes | {PROGRESS_KEY: encode_msgpack(Progress(partitions=1))}
            records += [SimpleNamespace(key=k, value=v) for k, v in self._changelog.records_for(changes)]
        return records

    def tell(self, *events):
        self.view.state.add(0, self.records_of(events))
        self.view.settle()

    def wait(self, seconds):
        self.cluster.advance(seconds)
        self.tell()

    def detail(self, job_id):
        return detail_of_job(self.view.state.job(job_id) or decode_job(self.archive[job_id]))

    def explain(self, job_id, now=10_000):
        return explain(self.detail(job_id), now)

    def counters(self):
        levels, entries = {}, {}
        for _, series, net, _, _, entered in self._deltas:
            levels[series] = levels.get(series, 0) + net
            entries[series] = entries.get(series, 0) + entered
        return counter_values(levels, pools_of(entries))


@pytest.fixture
def watched():
    watched = Watched()
    yield watched
    watched.cluster.close()
