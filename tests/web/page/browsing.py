"""What a user does with the page, and what is checked of it."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

# Chromium draws its own toolbar as web pages, at three times the cost of ours. This list replaces Playwright's.
UNUSED_FEATURES = (
    "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,PaintHolding,HttpsUpgrades,MediaRouter,"
    "DialMediaRouteProvider,Translate,OptimizationHints,NetworkTimeServiceQuerying,AimEnabled"
)
OFFLINE_CHROMIUM = [
    f"--disable-features={UNUSED_FEATURES}",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
OFFLINE_FIREFOX = {"network.dns.disabled": True}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}

in_both_browsers = pytest.mark.parametrize("engine", ["chromium", "firefox"])


def job_ids(page):
    return page.locator("#job-table td:first-child a")


def _points(target, shares):
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    return [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in shares]


def drag(page, target, start, end):
    """Between two points, given as shares of the target's width and height."""
    for point, press in zip(_points(target, [start, end]), (page.mouse.down, page.mouse.up), strict=True):
        page.mouse.move(**point)
        press()


def swipe(page, target, start, end):
    """As `drag`, with a finger, which the browser may take for scrolling."""
    steps = [[a + (b - a) * step / 5 for a, b in zip(start, end, strict=True)] for step in range(6)]
    first, *rest = _points(target, steps)
    screen = page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [first]), *(("touchMove", [at]) for at in rest), ("touchEnd", [])):
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def tab_to(page, target):
    """From the stop before it, so this fails for whatever Tab passes over."""
    target.focus()
    page.keyboard.press("Shift+Tab")
    expect(target).not_to_be_focused()
    page.keyboard.press("Tab")
    expect(target).to_be_focused()


def accessibility_faults(page):
    if page.evaluate("typeof axe") == "undefined":
        page.evaluate(AXE_SCRIPT)
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return [
        f"{rule['id']} at {node['target']}: {node['failureSummary']}"
        for rule in found
        for node in rule["nodes"]
    ]


def fits_the_screen(page):
    widths = "[document.documentElement, document.querySelector('#job')].map(node => node.scrollWidth)"
    return max(page.evaluate(widths)) <= page.viewport_size["width"]
