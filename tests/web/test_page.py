import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from streamperf.local.ports import free_port
from tests.support import streamperf, wait_for
from tests.web.scenario import ENDED, OFFLINE_CHROMIUM, OPEN, T, attempt, event, publish, whole

# How many of the timeline's pixels have the colour of each entry of its legend.
COUNT_PIXELS = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = {};
    for (let at = 0; at < data.length; at += 4) {
        const colour = `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})`;
        counts[colour] = (counts[colour] ?? 0) + 1;
    }
    return Object.fromEntries([...document.querySelectorAll("#timeline-legend li")].map(
        (item) => [item.textContent, counts[getComputedStyle(item.firstChild).backgroundColor] ?? 0]));
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE_CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, breaks the page's policy, or asks another host for anything."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 1100}, timezone_id="UTC"), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )
    yield page
    page.close()
    assert faults == []


def drag(page, target, start, end):
    box = target.bounding_box()
    for (x, y), press in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        press()


def test_the_page_shows_the_cluster(page, server):
    page.goto(server.url)
    expect(page.locator("#freshness")).to_have_text(re.compile(r"Live · \d\.\ds old"))
    expect(page.locator(".card h2")).to_have_text(
        [f"HPC {g}" for g in ("Jobs", "Tasks", "Nodes", "Cores", "Pools")]
    )
    expect(page.locator(".card dl div", has_text="Number of running jobs").locator("dd")).to_have_text("3")
    expect(page.locator(".pool", has_text="bio")).to_contain_text("1\xa0queued4 of 24")
    expect(page.locator(".node")).to_have_count(5)
    expect(page.locator(".node.unreachable")).to_have_attribute("aria-label", re.compile("^n2: "))
    expect(page.locator("#percentiles tr", has_text="max")).to_have_text("max10s2m 10s")
    expect(page.locator(".plot .area.busy")).to_be_visible()
    expect(page.locator("#job-table tbody tr")).to_have_count(len(OPEN + ENDED))

    page.set_viewport_size({"width": 390, "height": 800})
    wait_for(lambda: page.evaluate("document.documentElement.scrollWidth") <= 390)


def test_jobs_are_searched_filtered_and_opened(page, server):
    page.goto(server.url)
    ids = page.locator("#job-table a")
    page.get_by_role("button", name="Stuck").click()
    expect(ids).to_have_text(["overdue", "stranded"])
    page.locator(".node.unreachable").click()
    expect(ids).to_have_text(["stranded"])
    page.locator("#job-scope").click()
    page.get_by_label("Search jobs").fill("wordcount")
    expect(ids).to_have_text(["mr"])
    ids.click()
    expect(page.locator("#job .panel", has_text="Retries and failures")).to_contain_text("out of memory")
    expect(page.locator("#job .panel", has_text="Task's median")).to_contain_text("n10")
    page.go_back()
    expect(page.locator("#job")).to_be_hidden()


def test_users_text_stays_text(page, server):
    page.goto(server.url)
    expect(page.locator(".pool").last).to_contain_text("<script>")
    page.locator(".node.offline").hover()
    expect(page.locator("#tip")).to_contain_text("<script>")
    page.locator("#job-table a", has_text="a/b/../c").click()
    expect(page.locator("#job-title")).to_contain_text('onerror="window.pwned=1">\\n\\u001b[2J')
    page.locator("#timeline").hover(position={"x": 500, "y": 30})
    expect(page.locator("#tip")).to_contain_text("Attempt 1 on <script>")
    assert page.evaluate("[window.pwned, document.images.length, document.scripts.length]") == [None, 1, 1]


def test_a_trace_of_years_is_shown_whole_without_kafka_and_can_be_zoomed(page, serve, settings, tmp_path):
    year = 365 * 86_400
    lines = [f"{n} {n * year // 50} 10 86400 8 -1 -1 8 -1 -1 1 1 1 -1 1 -1 -1 -1\n" for n in range(1, 150)]
    (tmp_path / "old.swf").write_text("; UnixStartTime: 1000000000\n" + "".join(lines))
    settings = replace(settings, broker=f"127.0.0.1:{free_port()}")
    streamperf(
        "run", tmp_path / "old.swf", "--in-process", "--out", tmp_path / "out", settings=settings, check=True
    )
    page.goto(serve(tmp_path / "out", settings=settings).url)
    expect(page.locator("#banner")).to_contain_text("Kafka")
    expect(page.locator("#ranges [aria-pressed=true]")).to_have_text("All")
    expect(page.locator(".plot").first).to_contain_text("2003")
    expect(page.locator("#percentiles-note")).to_contain_text("149 jobs")
    drag(page, page.locator(".plot svg").first, (0.5, 0.5), (0.6, 0.5))
    expect(page.locator("#history-note")).to_have_text("by 1d")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("button", name="Previous")).to_be_enabled()


def test_an_empty_cluster_says_what_to_do_once_the_token_is_given(page, serve, settings, tmp_path):
    page.goto(serve(tmp_path, settings=replace(settings, http_token="sesame")).url)
    for token, note in (("wrong", "http_token"), ("sesame", "refused")):
        expect(page.locator("#login-note")).to_contain_text(note)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
    expect(page.locator("#banner")).to_contain_text("streamperf worker")
    expect(page.locator("#jobs-running")).to_have_text("\N{EN DASH}")
    expect(page.locator("#history-empty")).to_be_visible()
    expect(page.locator("#job-table")).to_contain_text("No jobs yet")


def test_the_page_says_when_the_server_is_gone_and_comes_back_with_it(page, server, serve):
    own = serve(server.out, settings=server.settings)
    page.goto(own.url)
    expect(page.locator("#freshness")).to_contain_text("Live")
    own.process.terminate()
    expect(page.locator("#freshness")).to_have_text(re.compile("Disconnected · .* old"))
    expect(page.locator("#jobs-running")).to_have_text("3")
    assert own.process.wait(30) == 0
    serve(server.out, settings=server.settings, port=own.port)
    expect(page.locator("#freshness")).to_contain_text("Live")
    expect(page.locator("#banner")).to_be_hidden()


def test_a_timeline_of_10000_workunits_shows_phases_and_zooms_to_single_ones(page, server):
    """This and the next change the scenario."""
    events = [event("job.submit", T, job="wide")]
    for rank in range(10_000):
        start, seconds = T + rank / 50, 600 if rank == 7777 else 60
        fields = {"time_data_in": 10, "time_data_out": 5, "exit_status": int(rank == 7777)}
        events += attempt("wide", start, start + seconds, rank=rank, **fields)
    publish(server.settings, whole("wide", T + 800, *events))
    wait_for(lambda: [row["workunits"] for row in server.get("jobs", search="wide")["jobs"]] == [10_000])
    wait_for(lambda: server.get("job", id="wide")["straggling"] == 1)

    page.goto(f"{server.url}#/job=wide")
    timeline, note = page.locator("#timeline"), page.locator("#timeline-note")
    expect(note).to_contain_text("10,000 workunits")
    pixels = timeline.evaluate(COUNT_PIXELS)
    assert pixels["queue"] > pixels["compute"] > pixels["stage-in"] > pixels["stage-out"] > 0
    assert pixels["failed or lost"] > 500, "the one straggler must not vanish"
    page.get_by_role("button", name="Duration").click()
    for _ in range(2):
        drag(page, timeline, (0.5, 0.01), (0.5, 0.09))
    expect(note).to_contain_text(re.compile(r"^1 to \d\d of 10,000"))
    timeline.hover(position={"x": 600, "y": 25})
    expect(page.locator("#tip")).to_contain_text("rank 7777: failed")


def test_values_change_without_a_reload_and_turn_stale_without_workers(page, server):
    page.goto(server.url)
    expect(page.locator("#jobs-queued")).to_have_text("1")
    publish(server.settings, [event("job.submit", T + 400, job="fresh")])
    expect(page.locator("#jobs-queued")).to_have_text("2")
    expect(page.locator("#job-table a").first).to_have_text("fresh")
    server.roles.roles[0].child.stop(30)
    expect(page.locator("#freshness")).to_contain_text("Stale")
    expect(page.locator("#banner")).to_contain_text("No worker has published")
