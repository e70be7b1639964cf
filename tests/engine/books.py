"""Small books for the engine's tests."""

from tests.oracle.streams import START


def whole_job(name, start=START, **attrs):
    """One that is sealed as it arrives."""
    return [
        {"type": "work.checkout", "time": start, "job": name, "client_id": "n1", "cores": 2, "attrs": attrs},
        {"type": "work.deliver", "time": start + 60, "job": name},
        {"type": "job.end", "time": start + 60, "job": name, "events": 3},
    ]


def jobs(prefix, count=6):
    """That many sealed ones, and as many that are running."""
    sealed = [event for n in range(count) for event in whole_job(f"{prefix}{n}")]
    return sealed + [whole_job(f"{prefix}{n}-running")[0] for n in range(count)]


def wait_for_jobs(cluster, finished, running):
    def counted():
        counters = cluster.listener.records["counters"]
        present = counters[-1]["value"]["jobs"] if counters else {}
        return (present.get("finished"), present.get("running")) == (finished, running)

    cluster.wait_until(counted, 60)


def start_books(cluster):
    worker = cluster.start_worker()
    cluster.publish(jobs("a"))
    wait_for_jobs(cluster, 6, 6)
    return worker
