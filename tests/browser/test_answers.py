"""Findings, cost, notes, comparisons and exports."""

import csv
import subprocess

import pyarrow.parquet as pq
import pytest
import requests
from playwright.sync_api import expect

from tests.browser.pages import (
    click,
    download,
    drag,
    drawn,
    open_menu,
    open_tab,
    point_at,
    query,
    row_titles,
)
from tests.serving import WATTLINE
from wattline.analysis.units import format_energy
from wattline.store.examples.run import example_files


@pytest.fixture(scope="module")
def run(site):
    return site.example()


@pytest.fixture(scope="module")
def report(run):
    return requests.get(run.replace("/runs/", "/api/runs/") + "/report", timeout=60).json()


def test_corrected_energy_stands_beside_the_energy_as_read(visit, run, report):
    row = visit(f"{run}?unit=J").locator("#energy tr", has_text="Eval")
    figures = report["kinds"]["eval"]
    assert figures["corrected_energy_j"] > 1.03 * figures["energy_j"]
    expect(row).to_contain_text(format_energy(figures["energy_j"]))
    expect(row.locator("b")).to_have_text(format_energy(figures["corrected_energy_j"]))


def test_a_finding_zooms_to_its_evidence(visit, run, report):
    stall = next(finding for finding in report["findings"] if "stall" in finding["id"])
    page = visit(run)
    drawn(page)
    page.locator(".findings li", has_text="Idle").get_by_role("link", name="Show").click()
    start, end = drawn(page)["range"]
    assert start <= stall["start_s"] < stall["end_s"] <= end < start + 60


def test_cost_by_unit_to_a_target_and_in_money(visit, run, report):
    page = visit(run)
    page.get_by_label("Energy", exact=True).check()
    assert drawn(page)["range"] == pytest.approx([0, report["gpu"]["energy_j"] / 3600])
    pane = open_tab(page, "Cost")
    expect(pane.get_by_label("Unit costs")).to_contain_text("Per 1k steps")
    pane.get_by_label("Target", exact=True).fill("0.99")
    page.keyboard.press("Enter")
    expect(pane).to_contain_text("never reached 0.99")
    pane.get_by_label("Target", exact=True).fill("0.8")
    page.keyboard.press("Enter")
    expect(pane.get_by_label("To reach the target")).to_contain_text(" Wh")
    for label, value in {"Price per kWh": "100", "Currency": "EUR", "PUE": "1.5"}.items():
        pane.get_by_label(label).fill(value)
    click(page, "Save")
    expect(pane).to_contain_text(f"{report['gpu']['energy_j'] / 3.6e6 * 150:.2f} EUR")
    expect(pane).to_contain_text("per kWh")


def test_notes_are_pinned_to_a_moment_or_a_range(site, visit):
    page = visit(site.example("noted"))
    point_at(page, 0.25)
    page.keyboard.press("n")
    page.get_by_label("Note", exact=True).fill("<b>warm-up</b> ends")
    page.keyboard.press("Enter")
    expect(page.locator(".annotation", has_text="<b>warm-up</b> ends")).to_be_visible()
    start, end = drag(page, 0.5, 0.7)["range"]
    expect(page.locator("#energy")).to_contain_text("in view")
    open_tab(page, "Notes and events").get_by_role("button", name="Pin a note").click()
    page.get_by_label("Note", exact=True).fill("the dip")
    click(page, "Pin")
    expect(page.get_by_label("Notes", exact=True).locator("tbody tr")).to_have_count(2)
    marks = [mark for mark in drawn(visit(page.url))["marks"] if mark["label"] == "Note"]
    assert [mark["text"] for mark in marks] == ["the dip"]
    assert (marks[0]["from"], marks[0]["to"]) == pytest.approx((start, end), abs=0.1)


def test_the_view_and_the_rows_can_be_taken_away(visit, run, report):
    page = visit(run)
    drawn(page)
    assert download(page, "Chart as PNG").path().read_bytes().startswith(b"\x89PNG")
    assert "Simulated data" in download(page, "Chart as SVG").path().read_text()
    with download(page, "GPU samples as CSV").path().open(encoding="utf-8-sig") as rows:
        assert sum(bool(row["power_w"]) for row in csv.DictReader(rows)) == report["gpu"]["samples"]
    metrics = pq.read_table(download(page, "Metrics as Parquet").path())
    assert len(metrics) == sum(series["count"] for series in report["series"])


@pytest.mark.parametrize("made_by", ["page", "command"])
def test_the_html_report_opens_offline(site, visit, run, made_by, tmp_path):
    path = tmp_path / "report.html"
    if made_by == "page":
        download(visit(run), "Offline HTML report").save_as(path)
    else:
        folder = site.write("example", example_files())
        subprocess.run([*WATTLINE, "report", folder, "--html", path], check=True)
    page = visit(path.as_uri(), offline=True)
    expect(page.locator(".scatterlayer .trace").first).to_be_visible()
    for text in ("Simulated", "Corrected", "Best eval AUC"):
        expect(page.locator("main")).to_contain_text(text)
    page.locator(".findings li", has_text="Idle").get_by_role("link", name="Show").click()
    start, end = page.evaluate("document.getElementById('chart').layout.xaxis.range")
    assert end - start < 60
    expect(page.locator("#chart .xtick", has_text="1:40")).to_be_visible()


def test_three_runs_are_compared_under_a_link_of_their_own(site, visit):
    for seed in range(3):
        site.example(f"trial-{seed}", seed)
    page = visit(f"{site.url}/?q=trial")
    for seed in range(3):
        page.get_by_label(f"Select trial-{seed}").check()
    click(page, "Compare")
    page.wait_for_url("**/compare?*")
    assert row_titles(page) == ["Power", "Loss, train", "Loss, eval", "AUC, eval"]
    assert all(len(row["lines"]) == 3 for row in drawn(page)["rows"])
    expect(page.get_by_label("Configuration")).to_contain_text("batch_size")
    page.get_by_label("Energy", exact=True).check()
    page.get_by_label("Target").fill("0.8")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("trial-1 reached eval AUC 0.8 on the least")
    page.get_by_label("Baseline").select_option(label="trial-2")
    expect(page.locator("th", has_text="baseline")).to_contain_text("trial-2")
    open_menu(page, "Rows")
    page.get_by_label("Power", exact=True).uncheck()
    seen = drawn(page)

    assert len(query(page)["run"]) == 3
    other = visit(page.url)
    assert drawn(other) == seen
    expect(other.locator("#comparison")).to_have_text(page.locator("#comparison").text_content())
