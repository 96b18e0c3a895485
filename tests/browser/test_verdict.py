"""The verdict on a job that was resubmitted, before and after the merge that it offers."""

from playwright.sync_api import expect

from tests.browser.pages import click, drawn
from tests.store.test_resumed_jobs import job


def test_a_resumed_job_is_not_ranked_on_energy_until_it_is_merged(site, visit):
    jobs = {
        "first": job("", 0, 150),
        "rest": job("", 150, 200, at_s=1000),
        "other": job("", 0, 180, lr=0.2),
    }
    for name, files in jobs.items():
        site.add(name, {path[1:]: text for path, text in files.items()}, "resubmitted")
    page = visit(f"{site.url}/compare")
    expect(page.locator("#verdict")).to_contain_text("not ranked on energy: rest.")
    expect(page.locator(".runs tr", has_text="rest").locator(".energy")).to_contain_text("≥")
    expect(page.locator(".banner", has_text="“rest”")).to_contain_text("may continue “first”")
    click(page, "Merge them")
    expect(page.locator(".run-name")).to_have_count(2)
    expect(page.locator(".runs tr", has_text="first").locator(".energy")).to_contain_text("5.556")

    page.goto(f"{site.url}/compare")
    assert drawn(page)["rows"]
    expect(page.locator("#comparison")).to_contain_text("GPU energy")
    expect(page.locator(".plots")).to_have_count(0)
