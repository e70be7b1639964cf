"""`python -m tests.chaos.trap STEP SIGNAL ARGUMENTS...` is `streamperf ARGUMENTS...`, but signals itself at STEP.

With HANG for SIGNAL, one partition's write to the topic STEP never returns. The STEP `poison` is the reading of
a job of that name, and strikes every time. With `clock`, SIGNAL is by how many seconds the clock is ahead.
"""

import asyncio
import os
import signal
import sys
import time

# Each is named for what has just been done.
WORKER_STEPS = (
    "fenced",
    "replaying",
    "derived",
    "journal",
    "archive",
    "state",
    "offsets",
    "committing",
    "committed",
)
SINK_STEPS = ("planned", "staged", "torn", "appended", "synced", "unstaged")

_SPRUNG = "TRAP_SPRUNG"


def trap_worker(reached):
    from streamperf.engine.shard import Shard
    from streamperf.engine.transaction import Writer

    fence, replay, transaction = Writer.fence, Shard.replay, Writer.transaction
    write, add_offsets, commit = Writer.write, Writer.add_offsets, Writer.commit
    # The writers that have had something for the sink. The steps of others would put little at risk.
    busy = set()

    async def _fence(*arguments):
        writer = await fence(*arguments)
        reached("fenced")
        return writer

    def _replay(self, batch):
        replay(self, batch)
        reached("replaying")

    def _transaction(self, offsets):
        reached("derived", self in busy)
        return transaction(self, offsets)

    async def _write(self, topic, partition, messages):
        offsets = await write(self, topic, partition, messages)
        if reached(topic, offsets and self in busy):
            await asyncio.Event().wait()
        if offsets and topic == "journal":
            busy.add(self)
        return offsets

    async def _add_offsets(self, offsets):
        await add_offsets(self, offsets)
        reached("offsets", self in busy)

    async def _commit(self):
        asyncio.get_running_loop().call_later(0.001, reached, "committing", self in busy)
        await commit(self)
        reached("committed", self in busy)

    Writer.fence, Shard.replay, Writer.transaction = _fence, _replay, _transaction
    Writer.write, Writer.add_offsets, Writer.commit = _write, _add_offsets, _commit


def trap_sink(reached):
    from streamperf.sink.folder import Folder

    append = Folder._append
    # Whether this commit has lines, and not just headers or offsets.
    busy = False

    def _append(self, file, planned):
        middle = len(planned.text) // 2
        append(self, file, planned._replace(text=planned.text[:middle]))
        reached("torn", busy)
        append(self, file, planned._replace(text=planned.text[middle:]))
        reached("appended", busy)

    def after(name, step):
        method = getattr(Folder, name)

        def watched(self, *arguments):
            nonlocal busy
            result = method(self, *arguments)
            if name == "_plan":
                busy = any(planned.name == "perf.jsonl" for planned in result)
            reached(step, busy)
            return result

        setattr(Folder, name, watched)

    Folder._append = _append
    for name, step in {
        "_plan": "planned",
        "_stage": "staged",
        "_sync": "synced",
        "_unstage": "unstaged",
    }.items():
        after(name, step)


def poison(signal_name):
    from streamperf.core.partition import Partition

    ingest = Partition.ingest

    def _ingest(self, events, *rest):
        if any(getattr(event, "job", None) == "poison" for event in events):
            os.kill(os.getpid(), signal.Signals[signal_name])
        return ingest(self, events, *rest)

    Partition.ingest = _ingest


def skew_clock(seconds):
    true_time = time.time
    time.time = lambda: true_time() + float(seconds)


def main():
    from streamperf.cli import main as streamperf

    _, wanted, signal_name, *arguments = sys.argv

    def reached(step, at_risk=True):
        # The environment outlasts a worker's starting again.
        if step != wanted or not at_risk or _SPRUNG in os.environ:
            return False
        os.environ[_SPRUNG] = "1"
        return signal_name == "HANG" or os.kill(os.getpid(), signal.Signals[signal_name])

    if lasting := {"poison": poison, "clock": skew_clock}.get(wanted):
        lasting(signal_name)
    else:
        {"worker": trap_worker, "sink": trap_sink}[arguments[0]](reached)
    sys.argv[1:] = arguments
    streamperf()


if __name__ == "__main__":
    main()
