"""`python -m tests.engine.spy` is a worker that prints the name of each override as Faust calls it."""

import functools
import inspect
import sys

from faust.transport.drivers.aiokafka import Producer

from streamperf.cli import main
from streamperf.engine.app import BatchSchema, Engine, PerfApp
from streamperf.engine.consumer import BatchConsumer, BatchThread
from streamperf.engine.table import PromptTables, ShardStore, ShardTable

OVERRIDES = [
    (kind, name)
    for kind in (BatchThread, BatchConsumer, BatchSchema, PerfApp, PromptTables, ShardStore, ShardTable)
    for name, member in vars(kind).items()
    if inspect.isfunction(member)
    and member.__module__ == kind.__module__
    and hasattr(super(kind, kind), name)
]
WATCHED = [
    (ShardStore, "_take_over"),
    (Engine, "_on_revoked"),
    (Engine, "_on_assigned"),
    (Producer, "on_start"),
]


def announce(kind, name):
    method = getattr(kind, name)

    @functools.wraps(method)
    def announced(*arguments, **options):
        sys.stderr.write(f"called {name}\n")
        return method(*arguments, **options)

    setattr(kind, name, announced)


if __name__ == "__main__":
    for kind, name in OVERRIDES + WATCHED:
        announce(kind, name)
    sys.argv[1:] = ["worker"]
    main()
