"""A job's status on the pages."""

import os
import time

import requests
from playwright.sync_api import expect

from tests.browser.pages import Site, click
from tests.live.endpoint import receiving
from tests.serving import started
from wattline.recorder.appending import iso_stamp
from wattline.recorder.job_file import job_line
from wattline.server.settings import Settings
from wattline.server.site import Site as ServerSite

TOKEN = "a-token-for-this-test-only"


def recording(exit_code):
    start_s = time.time() - 60
    lines = [f"{iso_stamp(start_s + n)} step {n} loss {1 / n:.4f}\n" for n in range(1, 60)]
    lines += [f"{iso_stamp(start_s + 60)} KeyError: '<b>lr</b>'\n"] * bool(exit_code)
    last = "alive" if exit_code is None else "end"
    job = job_line("start", start_s) + job_line(last, start_s + 61, exit_code=exit_code)
    return {"job.jsonl": job, "output.log": "".join(lines).encode()}


def stream(origin, name, files):
    api = requests.Session()
    api.headers["Authorization"] = f"Bearer {TOKEN}"
    body = {"key": name.encode().hex().zfill(32), "name": name}
    run_id = api.post(f"{origin}/api/streams", json=body).json()["id"]
    for path, content in files.items():
        api.put(f"{origin}/api/streams/{run_id}/files/{path}?offset=0", content)
    return run_id, lambda: api.post(f"{origin}/api/streams/{run_id}/finish")


def test_failed_silent_and_finished_runs_say_so_everywhere(visit, tmp_path):
    with (
        receiving() as endpoint,
        started(tmp_path / "data", "--token", TOKEN, "--notify", endpoint.url) as server,
    ):
        endpoint.status = 500
        good = Site(server.origin, tmp_path, TOKEN).add("good", recording(0)).rpartition("/")[2]
        bad, finish = stream(server.origin, "bad", recording(1))
        finish()
        killed, _ = stream(server.origin, "killed", recording(None))
        page = visit(server.url)
        badges = page.locator("#run-list .badge")
        expect(badges).to_have_text(["Live", "Failed (exit 1)", "Finished"])
        # Its last sign of life is dated back, so that the test need not wait.
        with (tmp_path / f"data/runs/{killed}/files/job.jsonl").open("ab") as file:
            file.write(b"\n")
        os.utime(file.name, (time.time() - 43,) * 2)
        expect(badges.first).to_have_text("Silent")
        expect(page.locator("#deliveries")).to_contain_text("“bad failed” did not reach JSON")
        click(page, "Dismiss")
        expect(page.locator("#deliveries")).to_be_hidden()
        assert set(endpoint.titles) == {"bad failed"}  # it is tried again

        page.goto(f"{server.origin}/runs/{killed}")
        expect(page.locator("#heading .badge")).to_have_text("Silent")
        click(page, "Finish the run")
        expect(page.locator("#heading .badge")).to_have_text("Cut off")

        page.goto(f"{server.origin}/compare?run={good}&run={bad}")
        row = page.locator("#comparison tr", has_text="Status").locator("td")
        expect(row).to_have_text(["Status", "Finished", "Failed (exit 1)"])

        report = page.request.get(f"{server.origin}/api/runs/{bad}/report.html").text()
        assert "Failed (exit 1)" in report and "KeyError: &#x27;&lt;b&gt;" in report
        site = ServerSite(Settings(tmp_path / "data"))
        link = site.links.create([bad], "", None)
        guest = visit(f"{server.origin}/s/{link.secret}")
        expect(guest.locator("#heading .badge")).to_have_text("Failed (exit 1)")
        expect(guest.locator(".banner.alarm")).to_contain_text("KeyError: '<b>lr</b>'")
