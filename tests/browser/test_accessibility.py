"""Every page, wide and light, then narrow and dark."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.browser.pages import Site, click, drawn, open_menu, open_tab
from tests.serving import started

LOOKS = {"wide": (1440, "light"), "narrow": (390, "dark")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with started(folder / "data", "--simulate") as server:
        yield Site(server.origin, folder)


@pytest.fixture(scope="module")
def runs(site):
    return [site.example(f"a-run-with-quite-a-long-name-{seed}", seed) for seed in range(2)]


@pytest.fixture(params=LOOKS)
def look(request, visit):
    width, scheme = LOOKS[request.param]
    return lambda url: visit(url, width, color_scheme=scheme)


def check(page):
    serious = [
        (violation["id"], [node["html"][:120] for node in violation["nodes"]])
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
    assert serious == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_run_page(look, runs):
    page = look(runs[0])
    drawn(page)
    for name in ("Metrics", "Phases", "Cost", "Notes and events", "Config and data", "Files"):
        open_tab(page, name)
        check(page)
    page.get_by_text("Change how it is read").first.click()
    open_menu(page, "Rows")
    check(page)
    click(page, "Share")
    check(page)


def test_the_card(look, site):
    log = "".join(f"Epoch {n} of 9: loss 0.{n} val_auc 0.{n}\nprobe 0.{n}\n" for n in range(1, 9))
    page = look(site.add("unchecked", {"train.log": log}))
    page.locator("a.number.eval").first.click()
    page.wait_for_selector(".editor")
    check(page)


def test_the_other_pages(look, site, runs):
    compared = "&".join(f"run={url.rpartition('/')[2]}" for url in runs)
    ready = {
        "": ".runs",
        "compare": ".chart [data-drawn]",
        f"compare?{compared}": "#comparison table",
        "live": "#jobs table",
        "usage": ".usage [data-drawn]",
        "formats": ".pane",
    }
    for path, selector in ready.items():
        page = look(f"{site.url}/{path}")
        page.wait_for_selector(selector)
        check(page)
        page.close()
