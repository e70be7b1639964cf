import json
from urllib.parse import quote

import jsonschema
import pytest
from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.local.ports import free_port
from streamperf.web.access import Access
from tests.support import streamperf, wait_for
from tests.web.scenario import ENDED, JOBS, NASTY, ODD_ID, OPEN, T, attempt, publish


def test_the_counters_say_how_old_they_are(server):
    present = wait_for(lambda: not (found := server.get("counters"))["stale"] and found)
    assert present["value"]["jobs"] == JOBS
    assert 0 <= present["age"] <= 5


@pytest.mark.parametrize("limit", [1, 2, 3, 5, 6])
def test_pages_of_jobs_join_up_across_open_unsealed_and_sealed(server, limit):
    found, after = [], ""
    while after is not None:
        page = server.get("jobs", limit=limit, after=after)
        found, after = found + [row["job"] for row in page["jobs"]], page["next"]
    assert found == OPEN + ENDED


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"state": "ended"}, ENDED),
        ({"state": ["queued", "failed"]}, ["waiting", ODD_ID]),
        ({"owner": "ada"}, ["waiting", "healthy", "mr"]),
        ({"search": "WORDC"}, ["mr"]),
        ({"search": "ALTH"}, ["healthy"]),
        ({"name": NASTY}, [ODD_ID]),
        ({"stuck": "true"}, ["overdue", "stranded"]),
        ({"node": "n2"}, ["stranded"]),
        ({"pool": "bio"}, ["healthy"]),
        ({"since": T + 170, "until": T + 200}, ["unsealed"]),
        ({"until": "1999-01-01"}, []),
    ],
)
def test_jobs_are_filtered(server, query, expected):
    assert server.job_ids(**query) == expected


def test_a_job_is_found_by_any_id_and_by_its_number(server):
    for name, job in (("4711", "mr"), ("99", "healthy"), (ODD_ID, ODD_ID), ("unsealed", "unsealed")):
        assert server.get("job", id=name)["job"]["job"] == job
    assert server.get("job", 404, id="nothing")["error"].endswith("no job nothing")


def test_workunits_are_paged(server):
    first = server.get("workunits", id="mr", task="map", limit=3)
    rest = server.get("workunits", id="mr", task="map", after=first["next"])
    assert [work["rank"] for work in first["workunits"] + rest["workunits"]] == [0, 1, 2, 3]
    assert [run["status"] for run in first["workunits"][2]["attempts"]] == ["failed", "finished"]
    assert rest["next"] is None


def test_nodes_are_paged_in_natural_order_with_their_load(server):
    first = server.get("nodes", limit=3)
    nodes = first["nodes"] + server.get("nodes", after=first["next"])["nodes"]
    assert [(node["node"], node["state"], node["reachable"], node["busy"]) for node in nodes] == [
        (NASTY, "offline", True, 0),
        ("laptop", "unknown", True, 1),
        ("n1", "online", True, 4),
        ("n2", "online", False, 2),
        ("n10", "draining", True, 0),
    ]
    assert [node["node"] for node in server.get("nodes", state="unreachable")["nodes"]] == ["n2"]


def test_pools_stand_against_their_guarantees(server):
    bio = {"pool": "bio", "weight": 3, "guarantee": 24, "allocation": 4, "queued": 1}
    assert server.get("pools")["pools"][1] == bio | {"short": True}


def test_history_is_paged_and_is_what_the_command_prints(server):
    first = server.get("history", **{"from": T}, to=T + 600, window=120, limit=3)
    rest = server.get("history", **{"from": first["next"]}, to=T + 600, window=120)
    printed = streamperf(
        "counters", "--out", server.out, "--from", T, "--to", T + 600, "--window", 120, "--json", check=True
    )
    expected = [
        json.loads(line) | {"revision": 1, "truncated": False} for line in printed.stdout.splitlines()
    ]
    assert len(expected) == 5 and first["windows"] + rest["windows"] == expected


def test_a_range_of_decades_fits_one_page(server):
    history = server.get("history", **{"from": 0}, to=T + 600, limit=200)
    assert len(history["windows"]) <= 200 and history["next"] is None
    assert history["windows"][-1]["value"]["jobs"] == JOBS


def test_percentiles_are_of_sealed_jobs(server):
    found = server.get("percentiles", point=[50, 99.9])
    assert (found["jobs"], found["response"]) == (2, {"50": 60, "99.9": 130})


def test_the_awe_route_answers_in_its_envelope(server):
    def ask(path):
        status, body = server.fetch(path)
        assert json.loads(body)["status"] == status
        return json.loads(body)

    written = [json.loads(line) for line in (server.out / "perf.jsonl").read_text().splitlines()]
    for perf in written:
        assert ask(f"/job/{quote(perf['id'], safe='')}?perf") == {"status": 200, "data": perf, "error": None}
    assert len(written) == 2
    work = ask("/job/mr?perf&dialect=awe")["data"]["work_stats"]["mr_map_0"]
    assert (work["done"], work["size_outfile"]) == (T + 30, 11)
    running = ask("/job/healthy?perf")
    assert (running["status"], running["data"]) == (404, None) and "running" in running["error"][0]
    assert ask("/job/mr")["status"] == 400


@pytest.mark.parametrize(
    "query",
    [
        "jobs?limit=0",
        "jobs?limit=1000000",
        "jobs?state=asleep",
        "jobs?after=%FF!",
        "jobs?after=W3RydWUsMWUzMDAsLTEsIiJd",
        "jobs?since=yesterday",
        "jobs?since=nan",
        "jobs?onwer=ada",
        "history?from=61",
        "history?from=120&to=60",
        "history?window=0",
        "history?to=inf",
        "percentiles?point=101",
        "job",
        "job?id=",
        "job?id=mr&serial=99999999999999999999",
    ],
)
def test_a_bad_query_gets_400_and_a_reason(server, query):
    status, body = server.fetch(f"/api/v1/{query}")
    assert status == 400 and json.loads(body)["error"]


def test_every_answer_matches_the_openapi_document(server):
    document = json.loads(server.fetch("/openapi.json")[1])
    assert len(document["paths"]) == 19
    for path, operations in document["paths"].items():
        content = operations["get"]["responses"]["200"]["content"]
        needs_id = any(p["name"] == "id" and p["required"] for p in operations["get"]["parameters"])
        url = path.replace("{id}", "mr?perf") if "{id}" in path else path + "?id=mr" * needs_id
        with server.request(url) as response:
            assert response.status == 200 and response.headers.get_content_type() in content
            if "application/json" in content:
                schema = content["application/json"]["schema"] | {"components": document["components"]}
                jsonschema.validate(json.load(response), schema, jsonschema.Draft202012Validator)


def test_without_kafka_the_folder_still_answers(server, serve):
    alone = serve(
        server.out, "--dialect", "awe", settings=replace(server.settings, broker=f"127.0.0.1:{free_port()}")
    )
    assert "Kafka" in alone.get("nodes", 503)["error"]
    assert "Open jobs are missing" in alone.get("jobs")["warning"]
    assert alone.job_ids() == [ODD_ID, "mr"]
    for part in ("tasks", "phases", "use", "setbacks", "stragglers"):
        assert alone.get("job", id="4711")[part] == server.get("job", id="mr")[part]
    assert "done" in json.loads(alone.fetch("/job/mr?perf")[1])["data"]["work_stats"]["mr_map_0"]
    metrics = alone.fetch("/metrics")[1]
    assert "streamperf_kafka_up 0.0" in metrics and "streamperf_jobs_running" not in metrics
    alone.process.terminate()
    assert alone.process.wait(30) == 0


def test_a_token_guards_all_data_and_neither_the_checks_nor_the_page(server, serve, tmp_path):
    guarded = serve(tmp_path / "no-sink-yet", settings=replace(server.settings, http_token="sesame"))
    paths = set(json.loads(guarded.fetch("/openapi.json")[1])["paths"]) - {"/livez", "/readyz"}
    for headers in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer é"}):
        assert {guarded.fetch(path, headers)[0] for path in paths} == {401}
    assert {guarded.fetch(path)[0] for path in ("/", "/static/main.js", "/livez")} == {200}
    status, body = guarded.fetch("/api/v1/jobs", {"Authorization": "Bearer sesame", "Host": "hpc.example"})
    assert status == 200 and "Sealed jobs are missing" in json.loads(body)["warning"]


def test_without_a_token_only_loopback_names_are_answered(server):
    statuses = [
        server.fetch("/metrics", {"Host": host})[0] for host in ("localhost:1", "[::1]:1", "hpc.example")
    ]
    assert statuses == [200, 200, 403]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "head-node"])
def test_any_other_address_needs_a_token_or_a_waiver(host):
    for token in ("", " "):
        with pytest.raises(StreamperfError, match="--no-token"):
            Access.of(host, token, waived=False)
    assert Access.of(host, "sesame", waived=False).token == "sesame"
    assert Access.of(host, "", waived=True) == Access("", local_only=False)


def test_a_port_in_use_is_explained(server):
    result = streamperf("serve", "--out", server.out, "--http-port", server.port, settings=server.settings)
    assert result.returncode == 1 and "--http-port" in result.stderr and "Traceback" not in result.stderr


def test_news_is_pushed_and_a_reopened_job_is_listed_once(server):
    """Last, because it changes the scenario."""
    with server.request("/api/v1/live") as stream:
        values = (json.loads(line[6:])["value"] for line in stream if line.startswith(b'data: {"v"'))
        assert next(values)["work"]["finished"] == 6
        publish(
            server.settings, attempt("mr", T + 121, T + 125, task="reduce", rank=1) + attempt("new", T, None)
        )
        next(value for value in values if value["work"]["finished"] == 7)
    wait_for(lambda: server.job_ids() == [*OPEN, "new", *ENDED])
    wait_for(lambda: server.get("jobs", search="mr")["jobs"][0]["workunits"] == 6)
