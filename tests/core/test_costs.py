"""News costs the same in a large job as in a small one. The cost is the number of lines run, which no load changes."""

import sys

import pytest

from tests.core.rig import Rig, event


def lines_run(action):
    count, former = 0, sys.gettrace()

    def trace(frame, *_):
        nonlocal count
        if "streamperf/core/" not in frame.f_code.co_filename:
            return None
        count += 1
        return trace

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(former)
    return count


@pytest.mark.parametrize(
    "news",
    [event("work.deliver", rank=9999), event("job.submit", attrs={"priority": 1})],
    ids=["a workunit of an ended task", "a submit of another priority"],
)
def test_news_for_an_open_job_reads_none_of_its_other_workunits(news):
    def cost(size):
        rig = Rig()
        rig.send(event("job.submit", attrs={"priority": 2}), event("task.ready", task="open"))
        rig.send(*(event("work.deliver", rank=rank) for rank in range(size)))
        return lines_run(lambda: rig.send(news))

    assert cost(1000) < 1.1 * cost(100)
