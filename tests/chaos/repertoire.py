"""The faults of the long run, by name, each with how often it comes in a deck."""

from streamperf.settings import DAY
from tests.chaos import faults, mistakes
from tests.chaos.trap import SINK_STEPS, WORKER_STEPS

MOST_WORKERS = 3


def repertoire(cluster, broker, random):
    def worker():
        return random.choice(cluster.workers)

    def resize():
        if len(cluster.workers) < MOST_WORKERS:
            cluster.start_worker()
        else:
            cluster.wait_until_shared()
            faults.terminate_worker(cluster, worker())

    def make_room():
        """So that a new worker is sure of a partition."""
        while len(cluster.workers) >= MOST_WORKERS:
            cluster.remove(cluster.workers[0])

    def at_a_step(fault):
        make_room()
        fault(cluster, random.choice(WORKER_STEPS))

    def kill_sink_at_a_step():
        faults.kill_sink_at(cluster, random.choice(SINK_STEPS))
        cluster.start_sink()

    def skew_a_clock():
        make_room()
        cluster.start_worker(trap=("clock", str(random.choice((DAY, -DAY)))))
        cluster.wait_until_shared()

    def disturb(*held, **options):
        return lambda: faults.disturb_network(cluster, held, random.uniform(0.3, 4) if held else 0, **options)

    lost_sums = (["rollup"], ["partials"], ["rollup", "partials"])
    return {
        "worker killed": (6, lambda: faults.kill_worker(cluster, worker())),
        "worker killed at a step": (7, lambda: at_a_step(faults.kill_worker_at)),
        "worker frozen": (2, lambda: faults.freeze_worker(cluster, worker())),
        "worker frozen at a step": (3, lambda: at_a_step(faults.freeze_worker_at)),
        "worker added or removed": (4, resize),
        "sink killed": (4, lambda: faults.kill_sink(cluster)),
        "sink killed at a step": (5, kill_sink_at_a_step),
        "disk full": (2, lambda: faults.fill_disk(cluster)),
        "changelogs compacted": (2, lambda: faults.compact_changelogs(cluster)),
        "broker killed": (1, lambda: faults.restart_broker(cluster, broker, random.uniform(0, 2))),
        "network stalled": (2, disturb("requests", "answers")),
        "network reset": (2, disturb(reset=True)),
        "network loses answers": (1, disturb("answers", reset=True)),
        "network delivers requests late": (1, disturb("requests", reset=True, linger=2.0)),
        "mistake: a clock a day off": (1, skew_a_clock),
        "mistake: input deleted": (
            1,
            lambda: mistakes.lose_input(cluster, random.choice(("events", "nodes"))),
        ),
        "mistake: the counters' sum deleted": (
            1,
            lambda: mistakes.lose_sums(cluster, random.choice(lost_sums)),
        ),
        "mistake: a second sink": (1, lambda: mistakes.start_a_second_sink(cluster)),
        "mistake: a new folder, and no journal": (1, lambda: mistakes.need_a_new_folder(cluster)),
        "mistake: state set to expire": (1, lambda: mistakes.let_state_expire(cluster)),
        "mistake: `run` on the live cluster": (1, lambda: mistakes.run_on_the_live_cluster(cluster)),
    }
