"""One unit of energy on a screen, and the tiles of a run with no GPU log."""

import re

import pytest
from playwright.sync_api import expect

from tests.analysis.jobs import train_log
from tests.browser.pages import drawn, open_tab, tile
from tests.serving import started

JOULES, WATT_HOURS = (re.compile(rf"\d\s[µmkM]?{unit}(?![a-z])") for unit in ("J", "Wh"))


def test_the_chosen_unit_holds_for_every_panel_and_the_next_page(site, visit):
    page = visit(site.example() + "?x=energy")
    drawn(page)
    expect(open_tab(page, "Cost")).to_contain_text(re.compile(r"Per 1k samples.*0\.\d+ Wh"))
    expect(page.locator("#findings")).to_contain_text(WATT_HOURS)
    expect(page.locator("main")).not_to_contain_text(JOULES, use_inner_text=True)

    page.get_by_label("Switch energy between").click()
    for panel in ("#tiles", "#energy", "#findings", "#tabs"):
        expect(page.locator(panel)).to_contain_text(JOULES)
    expect(page.locator("#tabs")).to_contain_text("Per sample")
    expect(page.locator(".chart")).to_contain_text("GPU energy, J")
    expect(page.locator("main")).not_to_contain_text(WATT_HOURS, use_inner_text=True)
    assert "unit=J" in page.url
    report = page.request.get(
        page.url.replace("/runs/", "/api/runs/").replace("?", "/report.html?")
    )
    body = report.text().partition("<main")[2].partition("</main>")[0]
    assert JOULES.search(body)
    assert not WATT_HOURS.search(body)
    assert "Money and CO₂" in body

    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("main")).to_contain_text(JOULES, use_inner_text=True)


def test_a_training_log_alone_fills_every_tile(site, visit):
    page = visit(site.add("log", {"train.log": train_log(0, 900)}))
    expect(tile(page, "Last train loss")).to_contain_text("1.111")
    expect(tile(page, "Best eval accuracy")).to_contain_text("0.8889")
    assert "–" not in page.locator(".tile .value").all_text_contents()
    expect(page.locator("#findings")).to_contain_text("there is no GPU log")
    expect(page.locator("#findings")).not_to_contain_text("Nothing stands out")


def test_usage_follows_the_chosen_unit(visit, tmp_path):
    with started(tmp_path, "--simulate") as server:
        page = visit(f"{server.origin}/usage")
        bar = page.locator(".usage .point").first.bounding_box()
        page.mouse.click(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2, delay=50)
        expect(page.locator(".usage h2").last).to_have_text(re.compile(r"\w{3} \d{4}"))
        cell = page.locator(".usage tbody tr").last.locator("td").last
        energy_kwh = float(cell.inner_text().replace(",", ""))
        page.get_by_label("Switch energy between").click()
        expect(cell).to_contain_text(re.compile("[MG]J"))
        size, unit = cell.inner_text().split()
        energy_mj = float(size) * {"MJ": 1, "GJ": 1000}[unit]
        assert energy_mj == pytest.approx(energy_kwh * 3.6, rel=0.01)
