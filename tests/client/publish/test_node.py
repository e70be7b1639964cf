import os
import signal
import socket
import time

import pytest

from streamperf.client.publish.node import cpu_quotas
from tests.client.topics import published
from tests.support import streamperf, wait_for


def test_heartbeats_are_exactly_regular_and_signals_change_the_state(cluster, spawn):
    def statuses():
        return sorted(published(cluster, "nodes"), key=lambda event: event["time"])

    process = spawn("node", "--heartbeat", "0.05", settings=cluster)
    wait_for(lambda: len(statuses()) > 2)
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    process.send_signal(signal.SIGCONT)
    resumed = time.time()
    wait_for(lambda: statuses()[-1]["time"] > resumed)
    process.send_signal(signal.SIGUSR1)
    wait_for(lambda: statuses()[-1]["state"] == "draining")
    process.terminate()
    assert process.wait(60) == 0

    *beats, last = statuses()
    assert len({round(beat["time"] * 1000) % 50 for beat in beats if beat["state"] == "online"}) == 1
    assert {(beat["node"], beat["cores"], beat["heartbeat"]) for beat in beats} == {
        (socket.gethostname(), len(os.sched_getaffinity(0)), 0.05)
    }
    assert last["state"] == "offline" and "heartbeat" not in last


def test_a_node_is_removed_and_a_pool_weighted_by_one_event_each(cluster):
    streamperf("node", "--name", "n1", "--cores", "8", "--state", "removed", settings=cluster, check=True)
    streamperf("pool", "bio", "--weight", "2.5", settings=cluster, check=True)
    events = sorted(published(cluster, "nodes"), key=lambda event: event.pop("time"))
    assert events == [
        {"type": "node.status", "node": "n1", "state": "removed", "cores": 8},
        {"type": "pool.weight", "pool": "bio", "weight": 2.5},
    ]


def test_a_heartbeat_that_is_no_number_is_a_usage_error(offline):
    result = streamperf("node", "--heartbeat", "nan", settings=offline)
    assert result.returncode == 2 and "--heartbeat" in result.stderr


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, [1.5]),
        ("0::/outside/the/container", {"cpu.max": "400000 100000"}, [4]),
        (
            "4:memory:/m\n3:cpu,cpuacct:/a",
            {
                "cpu,cpuacct/a/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "50000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            [2],
        ),
        ("0::/", {}, []),
    ],
)
def test_the_quotas_of_a_cgroup_and_those_above_it_are_found(tmp_path, membership, files, quotas):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cpu_quotas(tmp_path, tmp_path)) == quotas
