"""The page never shows what is old or partial as the present."""

import re
import signal
import time
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from streamperf.local.ports import free_port
from tests.support import streamperf, wait_for
from tests.web.page.browsing import accessibility_faults, drag, in_both_browsers, job_ids
from tests.web.scenario import T, attempt, event, publish, report_poll, whole

OLD = re.compile(r"\d.* old")


def submit(job, time=T, **attrs):
    return event("job.submit", time, job=job, attrs=attrs)


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def role(site, name):
    return next(role.child.process for role in site.roles.roles if role.name == name)


def hurry(page):
    """Let the page's next polls happen now. It needs `page.clock.install()`."""
    page.clock.fast_forward(2000)


@in_both_browsers
def test_an_ended_job_that_goes_on_is_followed_even_with_text_selected(page, site, engine):
    job = f"two-steps-{engine}"
    publish(site.settings, attempt(job, T, T + 5, task="prep"))
    page.goto(f"{site.url}#/view=jobs&job={job}")
    state = page.locator("#job-title .badge")
    expect(state).to_have_text("finished")
    page.locator("#job-title bdi").first.select_text()
    publish(site.settings, attempt(job, T + 10, None, task="fit"))
    expect(state).to_have_text("running")
    publish(site.settings, attempt(job, T + 10, T + 20, task="fit", exit_status=1))
    expect(state).to_have_text("failed")
    expect(page.locator("#timeline-note")).to_contain_text("2 workunits")
    assert page.evaluate("getSelection().toString()") == job


def test_a_stopped_sink_is_told_and_the_charts_end_with_its_data(page, site):
    page.goto(f"{site.url}#/range=15m&owner=unsunk")
    expect(page.locator("#freshness")).to_contain_text("Live")
    with frozen(role(site, "sink")):
        now = time.time()
        publish(
            site.settings,
            whole("unsunk", now, submit("unsunk", now, owner="unsunk"), *attempt("unsunk", now, now)),
        )
        expect(page.locator("#banner")).to_contain_text("sink is stopped")
        expect(page.locator("#freshness")).to_contain_text("Partly live")
        expect(page.locator("#history .age")).to_have_text("the sink is behind")
        expect(page.locator("#history .plot .unknown")).to_have_count(4)
        expect(job_ids(page)).to_have_text(["unsunk"])
    expect(page.locator("#banner")).to_be_hidden()


def test_an_open_job_is_marked_as_old_without_a_worker(page, site):
    page.goto(f"{site.url}#/job=healthy")
    expect(page.locator("#job .freshness")).to_contain_text("Live")
    with frozen(role(site, "worker")):
        expect(page.locator("#job > header .age")).to_have_text(OLD)
        expect(page.locator("#job-banner")).to_contain_text("No worker has published")
        expect(page.locator("#job-body")).to_have_css("filter", "grayscale(1)")
        expect(page.locator("#job .freshness")).to_contain_text("Stale")
    expect(page.locator("#job > header .age")).to_be_hidden()
    expect(page.locator("#job .freshness")).to_contain_text("Live")


def test_a_silent_collector_is_told_with_its_age(page, site):
    report_poll(site.settings, "north", ago=2)
    report_poll(site.settings, "south", ago=7200)
    page.goto(site.url)
    expect(page.locator("#banner")).to_contain_text("collector of south on login has been silent for 2h")
    expect(page.locator("#health div", has_text="south").locator("dd")).to_have_text("2h")
    expect(page.locator("#health div", has_text="north").locator("dd")).to_have_text(re.compile(r"\ds$"))
    expect(page.locator("#freshness")).to_contain_text("Partly live")
    expect(page.locator(".card[data-old]")).to_have_count(0)
    report_poll(site.settings, "north", ago=None)
    expect(page.locator(".card .age").first).to_have_text("2h old")
    report_poll(site.settings, "south", ago=None)
    expect(page.locator("#banner")).to_be_hidden()


def test_pages_join_up_while_their_jobs_are_sealed_and_text_is_selected(page, site):
    names = [f"burst-{number}" for number in range(70)]
    failing = [(submit(job, owner="burst"), *attempt(job, T, T + 9, exit_status=1)) for job in names]
    publish(site.settings, [one for events in failing for one in events])
    wait_for(lambda: len(site.job_ids(owner="burst", state="failed")) == 70)
    page.goto(f"{site.url}#/view=jobs&owner=burst")
    seen = []
    for rows in (25, 25, 20):
        expect(job_ids(page)).to_have_count(rows)
        expect(job_ids(page).first).not_to_have_text(seen[-25] if seen else "")
        seen += job_ids(page).all_inner_texts()
        if len(seen) == 50:
            publish(site.settings, [event("job.end", T + 9, job=job, events=4) for job in names])
            wait_for(lambda: all(row["serial"] for row in site.get("jobs", owner="burst")["jobs"]))
        page.locator("#job-table td:last-child").first.select_text()
        page.get_by_role("button", name="Next").click(force=True)
    assert sorted(seen) == sorted(names)
    page.get_by_role("button", name="Previous").click()
    expect(job_ids(page)).to_have_text(seen[25:50])


def test_a_panel_whose_answer_is_late_says_so_and_catches_up(page, site):
    page.clock.install()
    page.goto(f"{site.url}#/view=jobs&owner=late")
    expect(page.locator("#jobs .empty")).to_have_text("No job matches.")
    held = []
    page.route("**/api/v1/jobs?*", lambda route: held.append(route) if not held else route.continue_())
    wait_for(lambda: hurry(page) or held)
    page.clock.fast_forward(5000)
    expect(page.locator("#jobs .age")).to_have_text(OLD)
    held[0].fulfill(json=site.get("jobs", owner="late"))
    publish(site.settings, [submit("late", owner="late")])
    expect(page.locator("#jobs .age")).to_be_hidden()
    wait_for(lambda: site.job_ids(owner="late"))
    # The page's clock stops there, so a longer rest would never end.
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 15)
    expect(job_ids(page)).to_have_text(["late"])


def test_numbers_look_old_at_once_on_coming_back_to_a_hung_server(page, site):
    page.clock.install()
    page.goto(site.url)
    expect(page.locator("#freshness")).to_contain_text("Live")
    expect(job_ids(page).first).to_be_visible()
    turn = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
        return [document.querySelector("#freshness").textContent, document.querySelectorAll(".card[data-old]").length,
            document.querySelector("#jobs .age").textContent];
    }"""
    page.evaluate(turn, True)
    with frozen(role(site, "serve")):
        page.clock.fast_forward(18_000)
        mark, old_cards, jobs = page.evaluate(turn, False)
    assert mark.startswith("Stale") and old_cards == 6 and OLD.match(jobs)
    expect(page.locator("#freshness")).to_contain_text("Live")


def test_numbers_look_old_when_kafka_returns_empty(page, site, serve, settings):
    own = serve(site.out, settings=site.settings)
    page.goto(own.url)
    expect(page.locator("#freshness")).to_contain_text("Live")
    own.process.terminate()
    own.process.wait(30)
    serve(site.out, settings=settings, port=own.port)
    expect(page.locator("#freshness")).to_contain_text("Waiting")
    expect(page.locator(".card .body").first).to_have_css("filter", "grayscale(1)")
    assert accessibility_faults(page) == []


@pytest.fixture
def old_books(serve, settings, tmp_path):
    """Three years from 1997 on, served without Kafka."""
    lines = [f"{n} {n * 630_720} 10 86400 8 -1 -1 8 -1 -1 1 1 1 -1 1 -1 -1 -1\n" for n in range(1, 150)]
    (tmp_path / "old.swf").write_text("; UnixStartTime: 860000000\n; MaxProcs: 100\n" + "".join(lines))
    settings = replace(settings, broker=f"127.0.0.1:{free_port()}")
    streamperf(
        "run", tmp_path / "old.swf", "--in-process", "--out", tmp_path / "out", settings=settings, check=True
    )
    return serve(tmp_path / "out", settings=settings)


def test_an_old_trace_opens_calmly_has_no_last_hour_and_one_range_for_all_panels(page, old_books):
    page.goto(old_books.url)
    expect(page.locator("#freshness")).to_have_text("Books only")
    expect(page.locator(".card:visible")).to_have_count(0)
    expect(page.locator("#ranges [aria-pressed=true]")).to_have_text("All")
    expect(page.locator("#percentiles-note")).to_contain_text("149 jobs")
    drag(page, page.locator(".plot").first, (0.5, 0.5), (0.6, 0.5))
    expect(page.locator("#history-note")).to_have_text("by 1d")

    # A job ends an hour before this range, and within its first window if that were moved back to a round time.
    page.goto(
        f"{old_books.url}#/from={860_000_000 // 60 * 60 + 720_000}&to={860_000_000 // 60 * 60 + 8_640_000}"
    )
    expect(page.locator("#percentiles-note")).to_have_text("12 jobs ended in the range")
    expect(page.locator("#history .bars.finished")).to_have_attribute("d", re.compile("M"))
    bars = re.findall(r",([\d.]+)V([\d.]+)H", page.locator("#history .bars.finished").get_attribute("d"))
    assert sum(foot != top for foot, top in bars) == 12

    page.get_by_role("button", name="1h").click()
    expect(page.locator("#history .empty")).to_contain_text("No data in this range")
    expect(page.locator("#charts")).to_be_hidden()


def test_no_percentiles_says_whether_jobs_are_unsealed_or_the_request_failed(page, site):
    start = T - 86_400
    publish(site.settings, attempt("not-sealed", start + 1, start + 30))
    page.goto(f"{site.url}#/from={start}&to={start + 60}")
    expect(page.locator("#percentiles .empty")).to_contain_text(
        "1 job ended in this range. A job counts here once"
    )
    page.route("**/percentiles?*", lambda route: route.fulfill(status=503, json={"error": "the disk failed"}))
    page.goto(f"{site.url}#/from={start}&to={start + 120}")
    expect(page.locator("#percentiles .empty")).to_have_text("the disk failed")


def test_progress_counts_the_work_that_is_announced(page, site):
    ready = event("task.ready", T, job="hundred", totalwork=100)
    publish(site.settings, [submit("hundred", owner="hundred"), ready, *attempt("hundred", T, T + 5)])
    page.goto(f"{site.url}#/view=jobs&owner=hundred")
    expect(page.locator(".progress")).to_have_text("1 of 100")
    done, rest = (part.bounding_box()["width"] for part in page.locator(".progress .bar span").all())
    assert done < rest / 10


def test_the_worst_comes_first_and_the_rest_can_be_opened(page, site):
    tries = [(T - 9000 + n, T - 9000 + n + 0.5, "flaky") for n in range(298)]
    tries += [(T - 8000, T - 5000, "fifty minutes"), (T - 4000, T - 3999, "fatal")]
    events = [
        one
        for at, (start, end, reason) in enumerate(tries)
        for one in attempt("rough", start, end, attempt=3771086931400681 + at, exit_status=1, reason=reason)
    ]
    for task in range(1, 250):
        events += attempt("rough", T - 9000, T - 9000 + (700 if task == 240 else 10), task=f"t{task:03}")
    publish(site.settings, whole("rough", T, *events))
    page.goto(f"{site.url}#/view=jobs&job=rough")
    failures = page.locator("#job .panel", has_text="Retries and failures")
    expect(failures.locator("tbody tr").nth(0)).to_contain_text(re.compile("rank 0300n1.*fatal"))
    expect(failures.locator("tbody tr").nth(1)).to_contain_text(re.compile("rank 0299n1.*fifty minutes"))
    failures.get_by_role("link", name="288 more").click()
    expect(failures.locator("tbody tr")).to_have_count(300)
    expect(page.get_by_label("List of tasks").locator("td:first-child").nth(1)).to_have_text("t240")


def test_a_search_among_stuck_jobs_that_finds_none_does_not_deny_them(page, site):
    page.goto(f"{site.url}#/view=jobs&state=stuck")
    expect(job_ids(page).first).to_be_visible()
    page.get_by_label("Search jobs").fill("carol")
    expect(page.locator("#jobs .empty")).to_have_text("No job matches.")


def test_an_empty_cluster_says_what_to_do_once_the_token_is_given(page, serve, settings, tmp_path):
    page.goto(serve(tmp_path, settings=replace(settings, http_token="sesäm€")).url)
    for token, note in (("wrong", "http_token"), ("sesäm€", "refused")):
        expect(page.locator("#login-note")).to_contain_text(note)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
    options = f"--broker {settings.broker} --cluster {settings.cluster}"
    expect(page.locator("#banner")).to_contain_text(f"streamperf worker {options}")
    expect(page.locator("#jobs .empty")).to_contain_text(f"streamperf exec {options} --job")
    page.get_by_role("link", name="Metrics").click()
    expect(page.locator("body")).to_contain_text("streamperf_kafka_up")
