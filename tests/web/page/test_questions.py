"""What operators and users come to the page to ask."""

import re
import time
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.support import wait_for
from tests.web.page.browsing import drag, in_both_browsers, job_ids
from tests.web.scenario import T, attempt, event, publish, whole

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


def ended(job, end, exit_status=0, **attrs):
    submit = event("job.submit", end - 20, job=job, attrs=attrs)
    return whole(job, end, submit, *attempt(job, end - 10, end, exit_status=exit_status))


def test_yesterdays_failed_jobs(page, site):
    midnight = time.time() // 86_400 * 86_400
    ends = {"too-early": -86_401, "first": -86_400, "last": -1, "too-late": 0}
    events = [
        one for job, end in ends.items() for one in ended(f"day-{job}", midnight + end, 1, owner="days")
    ]
    publish(site.settings, events + ended("day-fine", midnight - 50, owner="days"))
    page.goto(f"{site.url}#/view=jobs&owner=days")
    page.get_by_role("link", name="Yesterday").click()
    page.get_by_role("button", name="Failed").click()
    expect(job_ids(page)).to_have_text(["day-last", "day-first"])
    yesterday = datetime.fromtimestamp(midnight - 1, UTC)
    expect(page.locator("#job-table td:last-child").first).to_have_text(f"{yesterday:%F} 23:59:59")
    expect(page.get_by_label("Ended from")).to_have_value(f"{yesterday:%F}")


def test_exact_filters_are_in_the_address_and_exact_matches_come_first(page, site):
    mine = {"owner": "li", "queue": "gpu", "account": "chem", "source": "east"}
    events = ended("mine", T - 500, **mine, job_number=17, name="Étude")
    for at, (key, value) in enumerate(mine.items()):
        events += ended(f"near-{key}", T - 400 + at, **mine | {key: f"{value}2"}, job_number=170 + at)
    publish(site.settings, events + ended("namesake", T - 600, job_number=17))
    wait_for(lambda: [row["serial"] for row in site.get("jobs", search="namesake")["jobs"] if row["serial"]])
    page.goto(f"{site.url}#/view=jobs")
    for key, value in mine.items():
        page.get_by_label(key.title(), exact=True).fill(value)
    expect(job_ids(page)).to_have_text(["mine"])
    page.reload()
    expect(page.get_by_label("Owner", exact=True)).to_have_value("li")
    expect(job_ids(page)).to_have_text(["mine"])

    page.get_by_role("link", name="Clear filters").click()
    page.get_by_label("Search jobs").fill("17")
    expect(page.locator("#jobs-note")).to_have_text("The number 17 names 2 jobs.")
    assert job_ids(page).all_inner_texts()[:2] == ["mine", "namesake"]
    page.get_by_label("Search jobs").fill("étude")
    expect(job_ids(page)).to_have_text(["mine"])
    page.goto(f"{site.url}#/view=jobs&job=17")
    expect(page.locator("#job-summary .notice")).to_contain_text("names 2 jobs. Also: namesake")


def test_the_dead_among_2000_nodes_come_first(page, site):
    def reports(state):
        return [
            event("node.status", T + len(state), node=f"rack{n}", state=state, cores=4, reachable=n != 1500)
            for n in range(2000)
        ]

    publish(site.settings, reports("online"))
    page.goto(site.url)
    expect(page.locator(".card .headline").nth(2)).to_have_text("2,004in all, 2 of them unreachable")
    page.get_by_role("navigation").get_by_role("link", name="Nodes").click()
    names = page.locator("#node-list td:first-child")
    expect(names.nth(1)).to_have_text("rack1500")
    page.get_by_label("Search nodes").fill("RACK199")
    expect(names).to_have_count(11)
    publish(site.settings, reports("removed"))
    expect(page.locator("#node-list .empty")).to_have_text("No node matches.")


def test_short_pools_come_first_and_the_rest_open(page, site):
    events = [event("pool.weight", T, pool=f"pool{n}", weight=0.01) for n in range(54)]
    events += [event("pool.weight", T, pool="zz-starved", weight=2)]
    events += [
        event("job.submit", T, job="starved", attrs={"pool": "zz-starved"}),
        event("work.queued", T, job="starved"),
    ]
    publish(site.settings, events)
    page.goto(site.url)
    expect(page.locator(".pool").nth(1)).to_contain_text("zz-starved")
    page.get_by_role("link", name="54 more").click()
    expect(page.locator(".pool")).to_have_count(57)


def test_gpus_queues_reasons_and_suspended_work_are_shown(page, site):
    events = [event("node.status", T, node="g1", state="online", cores=0, resources={"gpu": 4})]
    for job, attrs in (("trains", {}), ("paused", {}), ("licensed", {"reason": "Licenses"})):
        events += [
            event("job.submit", T, job=job, attrs={"queue": "accel", **attrs}),
            event("work.queued", T, job=job),
        ]
    for job in ("trains", "paused"):
        events += attempt(job, T + 1, None, on="g1", checkout={"cores": 2, "resources": {"gpu": 3}})
    publish(site.settings, [*events, event("work.suspend", T + 2, job="paused")])
    page.goto(site.url)
    expect(page.locator("#gpus-busy")).to_have_text("3")
    expect(page.locator("#queues tr", has_text="accel").locator("td")).to_have_text(
        ["accel", "1", "2", "2", "3"]
    )
    expect(page.locator("#waiting-note")).to_have_text("1 workunit suspended")
    page.locator("#waiting").get_by_role("link", name="Licenses").click()
    expect(page.locator("#job-table tbody tr")).to_have_text([re.compile("licensedqueuedLicenses")])
    page.goto(f"{site.url}#/view=jobs&queue=accel")
    expect(page.locator("#job-table tr", has_text="paused").locator(".badge")).to_have_text("suspended")
    publish(site.settings, [event("node.status", T + 1, node="g1", state="removed", cores=0)])


def test_an_alert_leads_to_its_attempt(page, site):
    page.goto(f"{site.url}#/alerts=failed")
    now = time.time()
    publish(
        site.settings,
        attempt("alarming", now - 3, now, rank=4, on="n7", exit_status=137, reason="out of memory"),
    )
    alert = page.locator("#alerts li", has_text="alarming")
    expect(alert).to_contain_text("on n7 · out of memory")
    alert.get_by_role("link").click()
    expect(page.locator("#workunit")).to_contain_text("0, rank 4")


def test_advice_says_what_to_request_or_that_too_little_was_measured(page, site):
    submit = event("job.submit", T, job="greedy", attrs={"req_memory": 16 * 2**30, "req_time": 36_000})
    run = attempt(
        "greedy", T, T + 600, task="fit", checkout={"cores": 8}, usage={"cpu": 1200}, max_mem_usage=2**30
    )
    publish(
        site.settings,
        whole("greedy", T + 601, submit, *run, *attempt("greedy", T + 600, T + 601, task="tidy")),
    )
    page.goto(f"{site.url}#/view=jobs&job=greedy")
    cells = page.get_by_label("List of advice").locator("td")
    expected = [
        "fit",
        "request 2used 2 of 8",
        "request 1.3 GiBused 1 GiB of 16 GiB",
        "request 15mused 10m of 10h",
    ]
    expect(cells).to_contain_text([*expected, "tidy", "too little to go by"])


@in_both_browsers
def test_a_zoom_stays_put_as_work_is_added_and_is_in_the_address(page, site, engine):
    job = f"growing-{engine}"

    def add(ranks):
        # Each starts before the others, and so pushes their lines down.
        publish(site.settings, [one for rank in ranks for one in attempt(job, T - rank, T + 100, rank=rank)])

    def top_line():
        def hover():
            # Firefox tells of no move to where the mouse already is.
            for x in (500, 600):
                page.locator("#timeline").hover(position={"x": x, "y": 27})
            return page.locator("#tip").is_visible()

        wait_for(hover)
        return page.locator("#tip p").first.inner_text()

    add(range(60))
    page.goto(f"{site.url}#/view=jobs&job={job}")
    expect(page.locator("#timeline-note")).to_contain_text("60 workunits")
    drag(page, page.locator("#timeline"), (0.4, 0.4), (0.8, 0.6))
    before = top_line()
    add(range(60, 90))
    expect(page.locator("#timeline-note")).to_contain_text(" of 90 workunits")
    assert top_line() == before
    page.reload()
    expect(page.locator("#timeline-note")).to_contain_text(" of 90 workunits")
    assert top_line() == before


def test_a_straggler_is_never_hidden_and_its_row_leads_to_its_line_beyond_the_first_page(page, site):
    """The page is made to take 5,000 workunits at a time, instead of 50,000."""
    events = [event("job.submit", T, job="wide")]
    for rank in range(5200):
        start, slow = T + rank / 25, rank in (3777, 5150)
        measured = {"usage": {"cpu": 42}, "max_mem_usage": 3 * 2**30, "exit_status": 1} if slow else {}
        seconds = 600 + rank / 1000 if slow else 60
        events += attempt(
            "wide", start, start + seconds, rank=rank, time_data_in=10, time_data_out=5, **measured
        )
    publish(site.settings, whole("wide", T + 900, *events))
    wait_for(lambda: [row["sealed"] for row in site.get("jobs", search="wide")["jobs"]] == [True])
    script = site.fetch("/static/timeline.js")[1].replace("MAX_WORKUNITS = 50000", "MAX_WORKUNITS = 5000")
    page.route("**/timeline.js", lambda route: route.fulfill(body=script, content_type="text/javascript"))

    page.goto(f"{site.url}#/view=jobs&job=wide")
    note = page.locator("#timeline-note")
    expect(note).to_contain_text("1 to 5,000 of 5,200 workunits")
    pixels = page.locator("#timeline").evaluate(COUNT_PIXELS)
    assert pixels["queue"] > pixels["compute"] > pixels["stage-in"] > pixels["stage-out"] > 0
    assert pixels["failed or lost"] > 400, "the straggler must not vanish"
    page.get_by_label("List of stragglers").get_by_role("link", name="rank 5150").click()
    expect(note).to_contain_text("5,143 to 5,158 of 5,200")
    expect(page.locator("#workunit tbody td")).to_contain_text(["1", "failed", "42s", "3 GiB"])
    expect(page.locator("#timeline")).to_be_in_viewport()
