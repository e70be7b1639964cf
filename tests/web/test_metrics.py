import json
import re
import subprocess
import time
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from streamperf.local.child import Child
from streamperf.model.counters import LABELS
from streamperf.web.metrics import MAX_NAMES, MAX_REASONS
from tests.support import ROOT, wait_for
from tests.web.scenario import Server, T, attempt, event, publish, report_poll

PROMETHEUS = ROOT / "deploy" / "prometheus"


def families(server):
    return {family.name: family for family in text_string_to_metric_families(server.fetch("/metrics")[1])}


@pytest.fixture(scope="module")
def query(server, program, tmp_path_factory):
    """Asks a real Prometheus, which runs with the shipped configuration pointed at the server."""
    report_poll(server.settings, "north")
    wait_for(lambda: families(server)["streamperf_collector_up"].samples)
    folder, prometheus = tmp_path_factory.mktemp("prometheus"), Server()
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{server.port}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = {
        "config.file": folder / "prometheus.yml",
        "storage.tsdb.path": folder / "data",
        "web.listen-address": f"127.0.0.1:{prometheus.port}",
    }
    child = Child([program("prometheus"), *(f"--{name}={value}" for name, value in flags.items())])

    def ask(expression):
        try:
            status, body = prometheus.fetch(f"/api/v1/query?{urlencode({'query': expression})}")
        except ConnectionError:
            return []
        assert status in (200, 503), body
        return json.loads(body)["data"]["result"] if status == 200 else []

    yield ask
    child.kill()


def test_each_of_the_27_counters_has_its_display_name_and_its_value(server):
    values, by_help = server.get("counters")["value"], {f.documentation: f for f in families(server).values()}
    checked = 0
    for group in ("jobs", "tasks", "nodes", "cores", "pools"):
        for key, label in LABELS[group].items():
            samples = by_help[f"HPC {group.title()}: {label}"].samples
            expected = (
                [pool[key] for pool in values[group].values()] if group == "pools" else [values[group][key]]
            )
            assert sorted(sample.value for sample in samples) == sorted(expected)
            checked += 1
    assert checked == 27


def test_the_pipelines_health_is_there(server):
    wait_for(lambda: families(server)["streamperf_sinks"].samples[0].value == 1)
    found = {name: family.samples[0].value for name, family in families(server).items() if family.samples}
    assert (found["streamperf_kafka_up"], found["streamperf_jobs_stuck"]) == (1, 2)
    assert found["streamperf_events"] == server.get("counters")["scheduler"]["events"]


def test_promtool_accepts_the_metrics_whatever_a_pool_is_called(server, program):
    text = server.fetch("/metrics")[1]
    assert "<script>" in text and text.replace("\n", "").isprintable()
    check = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_the_alert_rules_pass_their_tests_and_each_has_one(program):
    subprocess.run([program("promtool"), "test", "rules", PROMETHEUS / "alerts.test.yml"], check=True)
    alerts = re.findall(r"alert: (\w+)", (PROMETHEUS / "alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', (PROMETHEUS / "alerts.test.yml").read_text()))


def test_prometheus_scrapes_every_metric_that_the_alerts_use(query):
    assert wait_for(lambda: query("streamperf_jobs_running"))[0]["value"][1] == "3"
    assert query('streamperf_pool_guarantee_cores{pool="bio"}')[0]["value"][1] == "24"
    for name in set(re.findall(r"streamperf_\w+", (PROMETHEUS / "alerts.yml").read_text())):
        assert query(name), name


def test_every_query_of_the_grafana_dashboard_finds_data(server, query):
    dashboard = json.loads((ROOT / "deploy" / "grafana" / "streamperf.json").read_text())
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert expressions
    for expression in expressions:
        filled = expression.replace("$instance", f"127.0.0.1:{server.port}").replace("$__rate_interval", "1m")
        wait_for(lambda filled=filled: query(filled))


def test_queues_reasons_suspensions_alerts_and_collectors_are_there_with_bounded_labels(server):
    """This and the next change the scenario."""

    def values(name):
        return {
            "".join(one.labels.values()): one.value for one in families(server)[f"streamperf_{name}"].samples
        }

    events = [event("work.suspend", T + 400, job="overdue")]
    for n in range(MAX_NAMES + 50):
        attrs = {"queue": f"q{n}", "reason": f"Busy, nodes n{n}" if n < 100 else f"Why{n}"}
        events += [event("job.submit", T, job=f"j{n}", attrs=attrs), event("work.queued", T, job=f"j{n}")]
    publish(server.settings, events + attempt("broken", time.time() - 1, time.time(), exit_status=1))
    report_poll(server.settings, "south", ago=7200)
    wait_for(lambda: values("counters_truncated") == {"": 1} and values("work_suspended") == {"": 1})
    assert len(values("queue_queued")) == MAX_NAMES and values("queue_cores")["long"] == 4
    reasons = wait_for(
        lambda: sum((found := values("work_waiting")).values()) == values("work_queued")[""] and found
    )
    assert reasons["Busy"] == 100 and len(reasons) == MAX_REASONS + 1
    wait_for(lambda: values("alerts_recent")["failed"] and values("collector_up").get("south") == 0)
    assert 7200 <= values("collector_age_seconds")["south"] < 7800


def test_a_thousand_pools_give_no_more_series_than_the_limit(server):
    publish(server.settings, [event("pool.weight", T, pool=f"p{n}", weight=0.001) for n in range(998)])
    wait_for(lambda: families(server)["streamperf_pools_omitted"].samples[0].value == 1000 - MAX_NAMES)
    pools = [sample.labels["pool"] for sample in families(server)["streamperf_pool_allocation_cores"].samples]
    assert len(pools) == MAX_NAMES and "bio" in pools
