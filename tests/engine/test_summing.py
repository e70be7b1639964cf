from streamperf.model.codec import encode_msgpack
from tests.engine.books import whole_job


def test_idle_counters_stay_small_with_twenty_thousand_pools(cluster):
    cluster.start_worker()
    for start in range(0, 20_000, 4000):
        pools = range(start, start + 4000)
        checkout, deliver, _ = whole_job(f"j{start}")
        cluster.publish(
            [
                event
                for n in pools
                for event in (checkout | {"rank": n, "attrs": {"pool": f"p{n}"}}, deliver | {"rank": n})
            ]
        )
    cluster.publish(whole_job("busy", pool="busy")[:1])
    present = cluster.wait_for_progress()
    assert present["truncated"] and present["value"]["pools"] == {"busy": {"guarantee": 0, "allocation": 2}}
    assert len(encode_msgpack(present)) < 2000
