"""The page by keyboard, by finger, and on a small screen."""

import re

from playwright.sync_api import expect

from tests.web.page.browsing import PHONE, in_both_browsers, job_ids, swipe, tab_to
from tests.web.scenario import T, attempt, event, publish

FIRST_MINUTES = f"from={T}&to={T + 600}"


@in_both_browsers
def test_charts_nodes_and_jobs_are_reached_by_keyboard(page, site):
    page.goto(f"{site.url}#/{FIRST_MINUTES}&search=wordcount")
    tip, keys = page.locator("#tip"), page.keyboard
    expect(page.locator(".plot .area.busy")).to_be_visible()
    tab_to(page, page.locator(".plot").first)
    keys.press("Home")
    keys.press("ArrowRight")
    expect(tip).to_contain_text(re.compile(r":\d\dbusy[\d.,]+online\d"))
    keys.press("Enter")
    expect(page).to_have_url(re.compile(f"from={T}&to={T + 180}"))

    tab_to(page, page.locator(".node").first)
    keys.press("End")
    expect(page.locator(".node").last).to_be_focused()
    expect(tip).to_contain_text("cores busy")

    tab_to(page, job_ids(page))
    keys.press("Enter")
    expect(page.locator("#timeline")).to_be_visible()
    tab_to(page, page.locator("#timeline-frame"))
    for key in ("ArrowDown", "ArrowDown", "+"):
        keys.press(key)
    expect(tip).to_contain_text("map, rank 1: finished")
    expect(page.locator("#timeline-note")).to_contain_text("of 5 workunits")
    keys.press("Enter")
    expect(page.locator("#workunit")).to_contain_text("1 GiB")
    keys.press("Escape")
    expect(page.locator("#job")).to_be_hidden()
    expect(job_ids(page)).to_be_focused()


def test_tab_goes_through_the_whole_page(page, site):
    page.goto(f"{site.url}#/{FIRST_MINUTES}&search=wordcount")
    expect(page.locator(".plot .area.busy")).to_be_visible()
    for _ in range(200):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "metrics":
            break
    expect(page.locator("#metrics")).to_be_focused()


def test_a_tap_gives_figures_and_a_drag_zooms_on_a_phone(open_page, site):
    page = open_page(**PHONE)
    page.goto(f"{site.url}#/{FIRST_MINUTES}")
    chart, timeline = page.locator(".plot").first, page.locator("#timeline")
    expect(page.locator(".plot .area.busy")).to_be_visible()
    chart.tap()
    expect(page.locator("#tip")).to_contain_text("busy")
    expect(page.locator("#tip")).to_be_visible()
    swipe(page, chart, (0.35, 0.5), (0.7, 0.5))
    expect(page).to_have_url(re.compile(f"from={T + 120}&to={T + 420}"))
    page.locator("#links").scroll_into_view_if_needed()
    expect(page.locator("#freshness")).to_be_in_viewport()

    page.goto(f"{site.url}#/job=mr")
    timeline.tap(position={"x": 200, "y": 30})
    expect(page.locator("#workunit")).to_contain_text("map, rank 0")
    swipe(page, timeline, (0.4, 0.25), (0.8, 0.6))
    expect(page.locator("#timeline-note")).to_contain_text("1 to 3 of 5")
    expect(page.locator("#job .freshness")).to_be_in_viewport()


def test_long_names_keep_their_ends_and_leave_the_id_whole_on_a_phone(open_page, site):
    job, task = "run-20260131-0042", "NFCORE_CHIPSEQ:CHIPSEQ:FASTQ_FASTQC_UMITOOLS_TRIMGALORE:FASTQC"
    submit = event("job.submit", T, job=job, attrs={"name": "a-name-of-22-character"})
    publish(site.settings, [submit, *attempt(job, T, T + 5, task=task)])
    page = open_page(**PHONE)
    page.goto(f"{site.url}#/job={job}")
    hidden_ends = """clip => {
        const [box, text] = [clip, clip.firstChild].map(node => node.getBoundingClientRect());
        return [text.left < box.left - 1, text.right > box.right + 1];
    }"""
    assert page.get_by_label("List of tasks").locator(".clip").evaluate(hidden_ends) == [True, False]
    assert page.locator("#job-title > .clip").evaluate(hidden_ends) == [False, False]


def test_a_backward_range_stays_as_typed_and_typing_is_one_step_for_back(page, site):
    page.clock.install()
    page.goto(f"{site.url}#/{FIRST_MINUTES}")
    start = page.get_by_label("From", exact=True)
    expect(start).not_to_have_value("")
    start.fill("2090-01-01T00:00")
    start.blur()
    with page.expect_response("**/history?*"):
        page.clock.fast_forward(5000)
    expect(page.locator("#range-problem")).to_have_text("From must be before To.")
    expect(start).to_have_value("2090-01-01T00:00")

    for year in (2020, 2021, 2022):
        start.fill(f"{year}-01-01T00:00")
    expect(page).to_have_url(re.compile("from=1640995200"))
    expect(page.locator("#range-problem")).to_be_empty()
    for text in ("w", "wo", "wor"):
        page.get_by_label("Search jobs").fill(text)
        expect(page).to_have_url(re.compile(f"search={text}$"))
    page.go_back()
    expect(page.get_by_label("Search jobs")).to_have_value("")
    page.go_back()
    expect(page).to_have_url(f"{site.url}#/{FIRST_MINUTES}")
