"""Two weeks' work of two people in one store."""

import subprocess
import sys
from dataclasses import replace
from statistics import mean

import requests
from playwright.sync_api import expect
from pytest import approx

from tests.browser.pages import click, query
from tests.serving import ROOT, WATTLINE, started
from tests.two_sweeps import STEPS, Trial, clicks, images, write

JOB = "for step in range(1, 9): print('step', step, 'loss', 1 / step)"


def drop(page, folder, trials, count):
    for trial in trials:
        write(folder / trial.name, trial.files())
    page.locator("#pick-folder").set_input_files(folder)
    with page.expect_navigation():
        click(page, f"Open as {count} runs")
    expect(page.locator("#run-list")).to_contain_text(f"{count} runs in 2 groups")


def record(url, folder, user):
    (script := folder / "train.py").write_text(JOB)
    options = ["--server", url, "--user", user, "--job", "7", "-o", folder / user]
    command = [*WATTLINE, "record", *options, "--", sys.executable, script]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)


def assert_means(page, url, project, trials):
    page.goto(url)
    page.get_by_role("link", name=project, exact=True).click()
    expect(page.locator("#run-list")).to_contain_text(f"{len(trials)} runs in 2 groups")
    expect(page.locator(".reading-runs, .badge.pending")).to_have_count(0)
    groups = requests.get(f"{url}/api/sweep.json?project={project}", timeout=60).json()["groups"]
    assert len(groups) == 2
    for group in groups:
        own = [it for it in trials if it.model == group["config"]["model"]]
        best, energy_j = mean(it.best for it in own), mean(it.energy_j for it in own)
        figures = group["count"], group["best"]["mean"], group["energy_j"]["mean"]
        assert figures == approx((len(own), best, energy_j))
        row = page.locator("tr.group", has_text=own[0].model)
        expect(row.locator(".best")).to_contain_text(f"{best:.4f}")
        expect(row.locator(".energy")).to_contain_text(f"{energy_j / 3600:.3f}")


def test_two_sweeps_and_two_users_share_a_store(visit, tmp_path):
    resumed = Trial("dcn", 5, "auc", 0.87, 130, clicks()[0].start_s + 9000)
    with started(tmp_path / "data") as server:
        url, page = server.origin, visit(server.origin)
        names, search = page.locator(".run-name"), page.get_by_label("Search runs")
        drop(page, tmp_path / "images", images(), 4)
        drop(page, tmp_path / "clicks", clicks(), 4)
        expect(page.locator("#verdict")).to_contain_text("model=dcn has the best")
        drop(page, tmp_path / "images", images(seeds=[2]), 6)
        for user in ("ana", "bo"):
            record(url, tmp_path, user)

        page.get_by_role("link", name="Projects").click()
        expect(names).to_have_text(["Loose runs", "images", "clicks"])
        search.fill("10 Mar 2026")
        expect(page.locator("#run-list")).to_contain_text("4 of 12 runs")
        expect(page.locator("#verdict")).not_to_contain_text("resnet50")
        search.fill("user=bo")
        expect(page.locator("td.user")).to_have_text(["bo"])
        page.get_by_label("Select all").check()
        click(page.locator(".tick-bar"), "Delete")
        expect(page.locator("#confirm")).to_contain_text("belongs to bo")
        click(page, "Delete it")
        expect(names).to_have_count(0)
        click(page, "Undo")
        expect(names).to_have_count(1)

        # A job is stopped and resubmitted, and each attempt is dropped on its project's page.
        later = replace(resumed, start_s=resumed.start_s + 3600)
        for name, files in (("first", resumed.files(0, 25)), ("second", later.files(25, STEPS))):
            page.goto(f"{url}/?project=clicks")
            write(tmp_path / name, files)
            page.locator("#pick-folder").set_input_files(tmp_path / name)
            expect(page.locator(".crumb")).to_have_text("clicks")
        page.goto(f"{url}/?project=clicks&group=none")
        page.get_by_label("Select all").check()
        expect(page.locator("#tick-count")).to_have_text("6 ticked")
        click(page, "Clear")
        assert "run" not in query(page)
        for name in ("first", "second"):
            page.get_by_label(f"Select {name}").check()
        expect(page.locator(".reading-runs, .badge.pending")).to_have_count(0)
        click(page, "Merge")
        expect(page.get_by_text("Merged 2 runs into “first”.")).to_be_visible()
        page.close()

    with started(tmp_path / "data") as server:
        page = visit(server.origin)
        assert_means(page, server.origin, "images", images(seeds=(0, 1, 2)))
        assert_means(page, server.origin, "clicks", [*clicks(), resumed])
        page.close()
