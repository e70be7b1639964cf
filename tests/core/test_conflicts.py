from itertools import permutations

import msgpack
import pytest

from streamperf.core.conflicts import MAX_OVERRULED
from tests.core.rig import T0, Rig, event


@pytest.mark.parametrize("order", list(permutations([(5, 0), (6, 0), (9, 1)])))
def test_the_highest_version_wins_and_only_a_loser_to_its_own_version_is_reported(order):
    rig = Rig(restarting=True)
    for at, version in order * 2:
        rig.send(event("work.deliver", at, version=version))
    assert rig.table("work-perf")["j", "0", 0].end == T0 + 9
    assert [(r.kind, msgpack.unpackb(r.data)["time"]) for r in rig.refusals] == [("conflict", T0 + 6)]


def test_stating_a_default_or_a_null_makes_no_other_event(rig):
    rig.send(event("work.deliver"))
    rig.send(event("work.deliver", task=0, attempt=1, time_data_in=0, status=None, attrs={"owner": None}))
    assert (rig.refusals, len(rig.published("work-perf"))) == ([], 1)


def test_a_loser_is_reported_again_only_after_64_others(rig):
    rig.send(*(event("job.submit", at) for at in range(MAX_OVERRULED + 2)))
    rig.refusals.clear()
    rig.send(event("job.submit", 2))
    assert not rig.refusals
    rig.send(event("job.submit", 1))
    assert len(rig.refusals) == 1
