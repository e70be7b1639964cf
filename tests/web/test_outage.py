import json
import subprocess

from streamperf.local.broker import LocalKafka
from streamperf.local.supervisor import Supervisor
from streamperf.settings import Settings
from tests.support import wait_for
from tests.web.scenario import T, event, publish


def test_serve_and_tail_say_that_kafka_is_gone_and_carry_on_when_it_is_back(serve, spawn, tmp_path):
    with LocalKafka(tmp_path / "kafka") as kafka:
        settings = Settings(broker=kafka.address, partitions=1, connect_timeout=5, spool_dir=str(tmp_path))
        server = serve(tmp_path / "out", settings=settings)
        with Supervisor(settings) as roles:
            roles.start("worker")
            wait_for(lambda: "value" in server.get("counters", None))
            publish(settings, [event("job.submit", T, job="before")])
            wait_for(lambda: server.job_ids() == ["before"])
            tail = spawn("tail", "--json", settings=settings, stdout=subprocess.PIPE)
            assert tail.stdout.readline()

        kafka.kill()
        wait_for(lambda: "disconnected" in tail.log.read_text())
        wait_for(lambda: "streamperf_kafka_up 0.0" in server.fetch("/metrics")[1])
        wait_for(lambda: "error" in server.get("nodes", None))
        assert server.get("counters")["stale"]

        kafka.start()
        spawn("worker", settings=settings)
        wait_for(lambda: not server.get("counters")["stale"])
        publish(settings, [event("job.submit", T + 1, job="after")])
        wait_for(lambda: server.job_ids() == ["after", "before"])
        wait_for(lambda: server.get("counters")["value"]["jobs"]["queued"] == 2)
        assert any(json.loads(line)["value"]["jobs"]["queued"] == 2 for line in tail.stdout)
        assert "Traceback" not in server.process.log.read_text() + tail.log.read_text()
