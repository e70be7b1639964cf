"""The page on a cluster whose every number is known."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.page.browsing import PHONE, accessibility_faults, fits_the_screen, in_both_browsers
from tests.web.scenario import ENDED, OPEN


@in_both_browsers
def test_the_page_shows_the_cluster(page, server):
    page.goto(server.url)
    expect(page.locator("#freshness")).to_have_text(re.compile(r"Live · \d\.\ds old"))
    expect(page.locator(".card:visible h2")).to_have_text(
        [f"HPC {g}" for g in ("Jobs", "Tasks", "Nodes", "Cores", "Pools")]
    )
    expect(page.locator(".card dl div", has_text="Number of running jobs").locator("dd")).to_have_text("3")
    expect(page.locator(".pool", has_text="bio")).to_contain_text("1\xa0queued4 of 24")
    expect(page.locator(".node")).to_have_count(5)
    expect(page.locator(".node.unreachable")).to_have_attribute("aria-label", re.compile("^n2: "))
    expect(page.locator("#percentiles tr", has_text="max")).to_have_text("max10s2m 10s")
    expect(page.locator(".plot .area.busy")).to_be_visible()
    expect(page.locator("#job-table tbody tr")).to_have_count(len(OPEN + ENDED))
    expect(page.locator("[data-old]:visible")).to_have_count(0)


@in_both_browsers
def test_jobs_are_searched_filtered_and_opened(page, server):
    page.goto(server.url)
    ids = page.locator("#job-table td:first-child a")
    page.get_by_role("button", name="Stuck").click()
    expect(ids).to_have_text(["overdue", "stranded"])
    page.locator(".node.unreachable").click()
    expect(ids).to_have_text(["stranded"])
    page.get_by_label("Remove the filter node n2").click()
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
    page.locator("#job-table td:first-child a", has_text="a/b/../c").click()
    expect(page.locator("#job-title")).to_contain_text('onerror="window.pwned=1">\\n\\u001b[2J')
    page.locator("#timeline").hover(position={"x": 500, "y": 30})
    expect(page.locator("#tip")).to_contain_text("Attempt 1 on <script>")
    assert page.evaluate("[window.pwned, document.images.length, document.scripts.length]") == [None, 1, 1]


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


@pytest.mark.parametrize(("scheme", "screen"), [("light", {}), ("dark", PHONE)], ids=["light", "dark-phone"])
def test_axe_finds_no_fault_in_any_view(open_page, server, scheme, screen):
    page = open_page(color_scheme=scheme, **screen)
    for address, last_to_come in (
        ("", ["#percentiles td", "#job-table td", ".node", "#waiting td"]),
        ("view=nodes", ["#node-list td"]),
        ("view=usage", ["#usage-table td", "#usage-chart .bars", "#utilisation .bars"]),
        ("view=nodes&job=mr&work=2:map", ["#workunit td"]),
    ):
        page.goto(f"{server.url}#/{address}")
        for selector in last_to_come:
            expect(page.locator(selector).first).to_be_visible()
        assert accessibility_faults(page) == []
        assert fits_the_screen(page)
