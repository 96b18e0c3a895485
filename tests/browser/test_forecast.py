"""A live job, from its forecast to its end and the project's statement."""

import re

import pytest
import requests
from playwright.sync_api import expect

from tests.analysis.jobs import busy, host_csv, stamp
from tests.browser.pages import click, drawn, query, tile
from wattline.recorder.client import ServerApi, push

STEPS, STEP_S = 1800, 2  # so that a whole job takes one hour


def job_files(steps, watts, accuracy):
    """What a job on one GPU has written after so many steps."""
    rows = [f"{stamp(0)} step 0/{STEPS} loss 9.0"]
    for step in range(90, steps + 1, 90):  # far enough apart that a slow test is not a silent job
        rows.append(f"{stamp(step * STEP_S)} step {step}/{STEPS} loss {1 + 50 / step:.4f}")
        if step % 180 == 0:
            score = accuracy - 20 / step
            rows.append(f"{stamp(step * STEP_S)} step {step} val_accuracy {score:.4f}")
    rows += [f"{stamp(steps * STEP_S)} Training finished"] * (steps == STEPS)
    power = host_csv(steps * STEP_S, [busy(0, STEPS * STEP_S, watts)])
    return {"job.log": "\n".join([*rows, ""]), "gpu.csv": power}


def test_a_live_job_from_its_forecast_to_its_statement(site, visit):
    for name, watts, accuracy in (("poor", 100, 0.7), ("good", 200, 0.9)):
        push(
            ServerApi(site.url, None),
            [site.write(name, job_files(STEPS, watts, accuracy))],
            "Study",
        )
    push(ServerApi(site.url, None), [site.write("other", job_files(STEPS, 500, 0.99))], "Unrelated")
    api = f"{site.url}/api"
    run = requests.post(f"{api}/streams", json={"key": "a" * 32, "name": "new"}, timeout=30).json()
    requests.post(f"{api}/runs/{run['id']}/labels", json={"project": "Study"}, timeout=30)
    sent = {"job.log": 0, "gpu.csv": 0}

    def run_to(steps):
        for name, text in job_files(steps, 300, 0.8).items():
            address = f"{api}/streams/{run['id']}/files/{name}?offset={sent[name]}"
            sent[name] = requests.put(address, text[sent[name] :], timeout=30).json()["size"]

    run_to(450)
    page = visit(run["url"])
    expect(tile(page, "Progress")).to_contain_text("25%450 of 1,800 steps, from the counter in")
    expect(tile(page, "Time left")).to_contain_text(re.compile(r"about 45 min4\d min to \d\d min"))
    expect(tile(page, "End, ")).to_contain_text(re.compile(r"\d\d:\d\d to .*\d\d:\d\d"))
    expect(tile(page, "Final GPU energy")).to_contain_text("about 300 Wh")
    page.get_by_role("link", name="Cost").click()
    page.get_by_label("Price per kWh").fill("2")
    page.get_by_label("Price per kWh").press("Enter")
    expect(tile(page, "Final cost")).to_contain_text("about 0.60")

    for count, share in (("900", "50%450 of 900 steps, as you set it"), ("", "25%")):
        click(page, "Change")
        page.get_by_label("The whole job has").fill(count)
        page.get_by_label("The whole job has").press("Enter")
        expect(tile(page, "Progress")).to_contain_text(share)

    run_to(900)
    expect(page.locator("#banners")).to_contain_text("finished run by eval accuracy is “good”.")
    page.get_by_role("link", name="Compare by energy").click()
    assert drawn(page) and query(page)["x"] == ["energy"]
    expect(page.locator(".run-name")).to_have_text(["good", "new"])

    listing = visit(f"{site.url}/?project=Study")
    expect(listing.locator(".forecast summary")).to_have_text("50%, about 30 min left")
    listed = {it["name"]: it["forecast"] for it in requests.get(f"{api}/runs", timeout=30).json()}
    assert (listed["new"]["cost"], listed["good"]) == (pytest.approx(0.6), None)

    page.go_back()
    expect(tile(page, "Progress")).to_contain_text("50%")
    run_to(STEPS)
    requests.post(f"{api}/streams/{run['id']}/finish", json={}, timeout=30)
    expect(page.locator("#forecast")).to_be_hidden()
    expect(tile(page, "GPU energy")).to_contain_text("300.0 Wh")

    expect(listing.locator(".forecast")).to_have_count(0)
    listing.locator(".statement:not([open]) summary").click()
    with listing.expect_download() as coming:
        listing.get_by_text("Statement as Markdown").click()
    statement = " ".join(coming.value.path().read_text().split())
    for total in ("Runs | 3", "GPU-hours | 3 ", "GPU energy | 600", "Cost | 1.20"):
        assert f"| {total}" in statement
