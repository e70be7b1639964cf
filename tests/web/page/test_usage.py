import csv
import re
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support import wait_for
from tests.web.page.browsing import PHONE, fits_the_screen, in_both_browsers, job_ids, tab_to
from tests.web.scenario import T, attempt, event, publish, whole

MARCH, HOUR, DAY = 1_709_251_200, 3600, 86_400
IN_MARCH = "view=usage&first=2024-03-01&last=2024-03-31"
# Job, account, owner, queue, start, hours, cores, CPU-hours. The last runs over the month's end.
RUNS = [
    ("u1", "genomics", "ines", "batch", MARCH + HOUR, 10, 8, 20),
    ("u2", "genomics", "ines", "batch", MARCH + DAY, 5, 2, 10),
    ("u3", "genomics", "omar", "batch", MARCH + DAY, 1, 4, 4),
    ("u4", "=optics", "omar", "debug", MARCH + 31 * DAY - HOUR, 3, 16, 48),
]


@pytest.fixture(scope="module")
def books(site):
    events = []
    for job, account, owner, queue, start, hours, cores, cpu in RUNS:
        attrs = {"account": account, "owner": owner, "queue": queue, "name": "align", "req_memory": 3 * 2**30}
        submit = event("job.submit", start - 60 * hours, job=job, attrs=attrs)
        held = {"cores": cores, "resources": {"gpu": 2 if job == "u3" else 0}}
        used = {"usage": {"cpu": cpu * HOUR}, "max_mem_usage": 2**30, "exit_status": int(job == "u3")}
        run = attempt(job, start, start + hours * HOUR, checkout=held, **used)
        events += whole(job, start + hours * HOUR, submit, *run)
    publish(site.settings, events)
    wait_for(lambda: site.get("usage", to="2024-04-01", **{"from": MARCH})["total"].get("jobs") == 4)
    return site


def rows(page):
    return page.locator("#usage-table tbody tr")


def test_the_view_ranks_use_waits_and_waste_and_downloads_its_table(page, books):
    page.goto(f"{books.url}#/{IN_MARCH}")
    expect(page.locator("#usage-summary .tile").first).to_have_text("Core-hours110")
    expect(page.locator("#top-owners li")).to_have_text(["ines90", "omar20"])
    expect(page.locator("#top-accounts li")).to_have_text(["genomics94", "=optics16"])
    expect(page.locator("#waits li")).to_have_text(["batch5m · 10m", "debug3m · 3m"])
    expect(page.locator("#waste li")).to_have_text(["ines60"])
    for wasted, ranking in (("Memory", ["ines30", "omar4"]), ("GPUs", ["omar2"])):
        page.locator("#wastes").get_by_role("button", name=wasted).click()
        expect(page.locator("#waste li")).to_have_text(ranking)
    page.locator("#usage-table").get_by_role("link", name="CPU efficiency").click()
    expect(rows(page)).to_contain_text(["=optics", "genomics", "Total"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    table = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [(row["account"], row["core_seconds"]) for row in table] == [
        ("'=optics", "57600"),
        ("genomics", "338400"),
    ]


def test_all_panels_count_running_work_up_to_one_moment(page, site):
    submit = event("job.submit", T, job="vast", attrs={"account": "vast"})
    publish(site.settings, [submit, *attempt("vast", T, None, checkout={"cores": 36_000})])
    wait_for(lambda: site.job_ids(account="vast", state="running"))
    ends = set()
    page.on("request", lambda request: ends.update(re.findall(r"/usage\?.*\bto=(\d+)", request.url)))
    page.clock.set_fixed_time(time.time())
    page.goto(f"{site.url}#/view=usage&period=7d&where=account%3Dvast")
    figures = "#usage-summary .tile:first-child b, #top-accounts b, #usage-table td:nth-child(3)"
    expect(page.locator(figures)).to_have_count(4)
    page.locator("#usage-table").get_by_role("link", name="Jobs").click()
    expect(page.locator("#usage-table th").nth(1)).to_have_text("Jobs ↓")
    assert len(ends) == 1 and int(ends.pop()) < time.time()
    wait_for(lambda: len(set(page.locator(figures).all_inner_texts())) == 1)
    publish(site.settings, [event("job.retract", time.time(), job="vast")])


@in_both_browsers
def test_the_keyboard_reads_the_chart_and_narrows_down_as_far_as_a_job(page, books):
    page.goto(f"{books.url}#/{IN_MARCH}")
    expect(page.locator("#usage-chart .bars")).to_have_count(2)
    tab_to(page, page.locator("#usage-chart .plot"))
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#tip")).to_have_text("2024-03-02genomics14=optics0")
    for name in ("genomics", "ines", "align", "u2"):
        link = rows(page).get_by_role("link", name=name)
        expect(link).to_be_visible()
        tab_to(page, link)
        page.keyboard.press("Enter")
    expect(page.locator("#job-title")).to_contain_text("u2")
    page.keyboard.press("Escape")
    page.reload()
    expect(page.locator("#usage-scope a")).to_contain_text(["account genomics", "owner ines", "name align"])
    expect(rows(page)).to_contain_text(["u1", "u2", "Total"])


def test_the_view_works_on_a_phone_in_another_time_zone(open_page, books):
    page = open_page(**PHONE, timezone_id="America/Sao_Paulo")
    page.goto(f"{books.url}#/{IN_MARCH}&by=owner")
    expect(page.locator("#top-owners li")).to_have_text(["ines74", "omar52"])
    expect(page.locator("#usage-chart .bars")).to_have_count(2)
    page.locator("#usage-chart .plot").tap(position={"x": 43, "y": 50})
    expect(page.locator("#tip")).to_have_text("2024-03-01ines70omar4")
    page.locator("#top-owners").get_by_role("link", name="omar").tap()
    expect(page).to_have_url(re.compile("where=owner%3Domar"))
    expect(page.locator("#usage-summary .tile").first).to_have_text("Core-hours52")
    assert fits_the_screen(page)


def test_behind_a_login_proxy_a_user_sees_their_own_cost_and_no_other_job(open_page, books, serve, tmp_path):
    (tmp_path / "rates.toml").write_text('currency = "EUR"\ncore_hour = 0.05\n')
    options = ("--user-header", "X-Remote-User", "--rates", tmp_path / "rates.toml")
    own = serve(books.out, *options, settings=replace(books.settings, http_token="sesame"))
    page = open_page(extra_http_headers={"Authorization": "Bearer sesame", "X-Remote-User": "ines"})
    page.goto(f"{own.url}#/{IN_MARCH}&measure=cost")
    expect(page.locator("#health")).to_contain_text("(own jobs)ines")
    expect(page.locator("#usage-summary .tile", has_text="Cost")).to_have_text("Cost4.50EUR")
    expect(page.locator("#top-owners li")).to_have_text(["ines4.50"])
    page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
    expect(job_ids(page)).to_have_text(["u2", "u1"])
    page.goto(f"{own.url}#/view=jobs&job=u3")
    expect(page.locator("#job > .empty")).to_contain_text("no job")
