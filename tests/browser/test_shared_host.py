"""Choosing a job on a shared host."""

import json
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect
from pytest import approx

from tests.analysis.jobs import host_csv, shared_host
from tests.browser.pages import click, download, drag, drawn, open_menu, query, tile


def test_the_page_opens_on_the_job_and_the_owner_can_set_another(visit, site):
    url = site.add("shared host", shared_host())
    page = visit(url)
    banner, energy = page.locator(".banner.job"), tile(page, "GPU energy")
    assert drawn(page)["range"] == approx([1200, 2400], abs=1)
    expect(banner).to_contain_text("20:00 to 40:00 on GPU 1 and GPU 2")
    expect(banner).to_contain_text("guessed")
    expect(energy.locator(".value")).to_have_text("200.0 Wh")
    expect(energy).to_contain_text("whole log")
    expect(tile(page, "Mean power")).to_contain_text("summed peak 600 W")
    assert set(pd.read_csv(download(page, "GPU samples as CSV").path())["gpu"]) == {1, 2}

    banner.get_by_role("link", name="Show the whole log").click()
    expect(energy).to_contain_text("in view")
    click(page, "Reset zoom")
    expect(energy.locator(".value")).to_have_text("200.0 Wh")
    expect(page.locator("summary.button", has_text="GPUs")).to_contain_text("2 of 4")
    assert set(query(page)) == {"x"}

    banner.get_by_role("link", name="Show the whole log").click()
    expect(page.locator("summary.button", has_text="GPUs")).to_contain_text("4 of 4")
    assert drawn(page)["range"] == [0, 4800]
    open_menu(page, "GPUs")
    for gpu in "123":
        page.get_by_label(f"GPU {gpu}", exact=True).uncheck()
    open_menu(page, "GPUs")
    exported = json.loads(Path(download(page, "Figures as JSON").path()).read_text())
    assert (exported["job"]["gpus"], exported["gpu"]["count"]) == (["0"], 1)
    start, end = drag(page, 0.5, 0.75)["range"]
    click(page, "Set the job from this view")
    expect(banner).to_contain_text("on GPU 0. Its span was set by the user")
    expect(energy).not_to_contain_text("in view")
    assert not {"from", "to", "gpu"} & set(query(page))
    assert drawn(page)["range"] == approx([start, end], abs=0.01)
    chosen = f"{350 * (end - start) / 3600:.1f} Wh"
    expect(energy.locator(".value")).to_have_text(chosen)

    # An earlier file moves the timeline's zero, but not the job.
    earlier = site.write("earlier", {"earlier.csv": host_csv(3000, *[[]] * 4, start_s=-3600)})
    with page.expect_file_chooser() as chooser:
        click(page, "Add file")
    chooser.value.set_files(earlier / "earlier.csv")
    expect(banner).to_contain_text("in 2 h 20 min")
    page = visit(url)
    assert drawn(page)["range"] == approx([start + 3600, end + 3600], abs=0.01)
    expect(tile(page, "GPU energy").locator(".value")).to_have_text(chosen)

    click(page, "Undo my choice")
    expect(tile(page, "GPU energy").locator(".value")).to_have_text("200.0 Wh")


def test_a_link_to_a_range_outside_the_job_keeps_its_meaning(visit, site):
    page = visit(site.add("old link", shared_host()) + "?from=3000&to=3360&gpu=0")
    assert drawn(page)["range"] == [3000, 3360]
    expect(tile(page, "GPU energy").locator(".value")).to_have_text("35.00 Wh")

    click(page, "Reset zoom")  # which keeps GPUs that were ticked by hand
    expect(page.locator("#energy")).to_contain_text("your selection")
    page.get_by_role("link", name="Show the job").click()
    expect(tile(page, "GPU energy").locator(".value")).to_have_text("200.0 Wh")


def test_a_zoom_moves_neither_the_findings_nor_the_tabs(visit, site):
    for url, width in ((site.example("steady"), 900), (site.add("host", shared_host()), 1440)):
        page = visit(url, width)
        drawn(page)
        expect(page.locator("#energy tr", has_text="Train")).to_be_visible()
        expect(page.locator("#findings h2")).to_be_visible()
        tops = "['findings', 'tabs'].map(id => document.getElementById(id).offsetTop)"
        before = page.evaluate(tops)
        drag(page, 0.3, 0.6)
        page.locator("#energy summary").click()
        expect(page.get_by_label("Phases in the whole run")).to_be_visible()
        assert page.evaluate(tops) == before
