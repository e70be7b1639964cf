"""`serve --user-header`: each user sees their own, and a real nginx names them."""

import base64
import json
import ssl
import subprocess
import time
from http.client import HTTPSConnection
from urllib.parse import quote, urlencode

import pytest
from msgspec.structs import replace

from streamperf.local.child import Child
from streamperf.local.ports import free_port
from streamperf.local.supervisor import Supervisor
from streamperf.query.sources import Sources
from streamperf.web.access import Access
from streamperf.web.server import Routes
from tests.support import ROOT, streamperf, wait_for
from tests.web.scenario import ODD_ID, Server, T, attempt, event, publish, report_poll, whole

TOKEN = {"Authorization": "Bearer sesame"}
# All that could tell of another user has this in it. Bob's jobs share a number with them.
SECRET = "zq9"
THEIRS = [f"{SECRET}-{state}" for state in ("running", "unsealed", "sealed")]


def as_user(name):
    return TOKEN | {"X-Remote-User": name}


@pytest.fixture(scope="module")
def guarded(server):
    def run(job, end, owner=SECRET):
        attrs = {"owner": owner, "name": f"{owner}-name", "account": f"{owner}-account", "job_number": 555}
        failed = {"exit_status": 1, "reason": f"{owner}-reason"}
        submit = event("job.submit", T, job=job, attrs=attrs)
        return [submit, *attempt(job, T, end, on="n2", task=f"{owner}-task", **failed)]

    now, (running, unsealed, sealed) = time.time(), THEIRS
    events = [*run(running, None), *run(unsealed, now), *whole(sealed, now, *run(sealed, now))]
    publish(server.settings, [*events, *whole("bobs", T + 9, *run("bobs", T + 9, "bob"))])
    report_poll(server.settings, "north", error=f"cannot read job {running}", notes=[running])
    guarded = Server()
    with Supervisor(replace(server.settings, http_token="sesame", http_admins="root, ops")) as roles:
        roles.start(
            "serve", "--out", server.out, "--http-port", guarded.port, "--user-header", "X-Remote-User"
        )
        wait_for(guarded.is_ready)
        for path in (
            *(f"job?id={job}" for job in THEIRS),
            "alerts",
            "usage?by=owner&sealed_only=1",
        ):
            wait_for(
                lambda path=path: (
                    SECRET in (found := guarded.fetch(f"/api/v1/{path}", as_user("ops")))[1]
                    and found[0] == 200
                )
            )
        wait_for(lambda: "failing" in guarded.fetch("/api/v1/sources", as_user("ops"))[1])
        yield guarded


def data_routes(server):
    """From the router, so that a new route cannot be forgotten here."""
    routes = (
        Routes(Sources(server.settings, None), Access("", True), None, None).application().router.routes()
    )
    paths = {route.resource.canonical for route in routes}
    return {path for path in paths if not path.startswith("/static/")} - {
        "/",
        "/livez",
        "/readyz",
        "/openapi.json",
    }


def questions(path, serials):
    """Ways to ask this route about the other user, each with the name that the answer may echo."""
    if path == "/job/{id}":
        return [
            (f"/job/{name}?perf{more}", name) for name in (*THEIRS, "555") for more in ("", "&dialect=awe")
        ]
    jobs = [{"id": name} for name in (*THEIRS, "555")] + [{"id": THEIRS[2], "serial": serials[THEIRS[2]]}]
    jobs += [{"id": "bobs", "serial": serials[THEIRS[2]]}]
    usage = [{"by": key} for key in ("owner", "job", "name", "account", "task")]
    usage += [
        {"by": "job", "where": f"owner={SECRET}"},
        {"by": "job", "where": ["owner=bob", f"owner={SECRET}"]},
    ]
    filters = [{}, {"owner": SECRET}, {"search": SECRET}, {"search": 555}, {"node": "n2"}, {"stuck": 1}]
    sheets = [query | {"incomplete": True} for query in usage]
    queries = {
        "job": jobs,
        "workunits": jobs,
        "usage": usage,
        "usage.csv": [*usage, *sheets],
        "jobs": filters,
    }
    return [
        (f"{path}?{urlencode(query, doseq=True)}", query.get("id"))
        for query in queries.get(path.split("/")[-1], [{}])
    ]


def read(server, url, headers):
    with server.request(url, headers) as response:
        if response.headers.get_content_type() != "text/event-stream":
            return response.status, response.read().decode()
        return response.status, b"".join(response.readline() for _ in range(12)).decode()


def test_no_route_tells_a_user_of_another(server, guarded):
    serials = {row["job"]: row["serial"] for row in server.get("jobs", owner=SECRET)["jobs"]}
    telling = set()
    for path in data_routes(server):
        for url, echoed in questions(path, serials):
            status, body = read(guarded, url, as_user("bob"))
            assert status == 404 if echoed in THEIRS else status in (200, 404, 503), (url, body)
            assert SECRET not in (body.replace(echoed, "") if status == 404 else body), url
            status, body = read(guarded, url, as_user("ops"))
            if status == 200 and SECRET in body:
                telling.add(path.removeprefix("/api/v1/"))
    assert telling == {"jobs", "job", "workunits", "usage", "usage.csv", "alerts", "/job/{id}"}


def test_anothers_job_is_answered_as_one_that_does_not_exist(guarded):
    for route in ("/api/v1/job?id={}", "/api/v1/workunits?id={}", "/job/{}?perf"):
        answers = {
            guarded.fetch(route.format(job), as_user("bob"))[1].replace(job, "") for job in (*THEIRS, "none")
        }
        assert len(answers) == 1, answers


def test_a_user_has_their_own_jobs_and_usage_and_all_counters(server, guarded):
    def get(path):
        return json.loads(guarded.fetch(f"/api/v1/{path}", as_user("bob"))[1])

    assert [row["job"] for row in get("jobs")["jobs"]] == ["overdue", "stranded", "bobs"]
    assert (get("job?id=555")["job"]["job"], get("job?id=555")["others"]) == ("bobs", [])
    assert get("usage")["total"]["jobs"] == 3
    assert get("counters")["value"] == server.get("counters")["value"]


def test_a_csv_that_lacks_work_must_be_asked_for_as_such(guarded):
    status, body = guarded.fetch("/api/v1/usage.csv?by=owner", as_user("bob"))
    assert status == 503 and "collector of north" in body
    assert "\nbob,3," in guarded.fetch("/api/v1/usage.csv?by=owner&incomplete=true", as_user("bob"))[1]


def test_without_the_token_or_one_user_every_route_refuses(server, guarded):
    for path in data_routes(server):
        assert read(guarded, path, {"X-Remote-User": "ops"})[0] == 401
        for headers in (TOKEN, as_user(" "), as_user("\xff"), as_user("ops") | {"x-remote-user": "bob"}):
            assert read(guarded, path, headers)[0] == 403, (path, headers)


def test_the_header_needs_a_token(server):
    result = streamperf(
        "serve", "--out", server.out, "--user-header", "X-Remote-User", settings=server.settings
    )
    assert result.returncode == 1 and "http_token" in result.stderr


def test_the_shipped_proxy_logs_users_in_and_lets_none_pose_as_another(guarded, program, tmp_path):
    def openssl(*arguments):
        return subprocess.run(
            [program("openssl"), *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    def ask(path, user=None, headers=None):
        login = {"Authorization": "Basic " + base64.b64encode(f"{user}:pw".encode()).decode()} if user else {}
        connection = HTTPSConnection(
            "127.0.0.1", port, context=ssl.create_default_context(cafile=tmp_path / "streamperf.crt")
        )
        try:
            connection.request("GET", f"/streamperf/{path}", headers=login | (headers or {}))
            response = connection.getresponse()
            return response.status, response.readline().decode()
        except ConnectionRefusedError:
            return None
        finally:
            connection.close()

    port = free_port()
    openssl(
        *("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "streamperf.key", "-out", "streamperf.crt"),
    )
    hashed = openssl("passwd", "-6", "pw")
    (tmp_path / "streamperf.htpasswd").write_text(f"bob:{hashed}ops:{hashed}")
    (tmp_path / "streamperf-token.conf").write_text('proxy_set_header Authorization "Bearer sesame";')
    site = (ROOT / "deploy/proxy/nginx.conf").read_text().replace("/etc/nginx", str(tmp_path))
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8080", f":{guarded.port}")
    scratch = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}"
    (tmp_path / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch}\n{site} }}")
    nginx = Child([program("nginx"), "-p", str(tmp_path), "-c", "nginx.conf"])
    try:
        assert wait_for(lambda: ask("api/v1/jobs", headers=as_user("ops")))[0] == 401
        status, body = ask("api/v1/jobs", "bob", {"X-Remote-User": "ops"})
        assert status == 200 and "bobs" in body and SECRET not in body
        assert SECRET in ask("api/v1/jobs", "ops")[1]
        assert ask(f"job/{quote(ODD_ID, safe='')}?perf", "ops")[0] == 200
        assert ask("api/v1/live", "bob") == (200, "event: cluster\n")
        assert ask("", "bob")[0] == ask("static/main.js", "bob")[0] == 200
    finally:
        nginx.kill()
