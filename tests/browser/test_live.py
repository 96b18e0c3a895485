"""Runs that grow, and the Live page."""

import re
import subprocess
import sys
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.browser.pages import click, drag, drawn, open_menu, point_at, points, row_titles, tile
from tests.recorder.conftest import gpus, nvml_library  # noqa: F401
from tests.recorder.stand_in import DRIVER_NOT_LOADED, GPU_IS_LOST
from tests.serving import ROOT, WATTLINE, started, wait_for

JOB = """
import itertools, pathlib, sys, time, wattline
for step in itertools.count(1):
    with wattline.phase("eval" if step % 5 == 0 else "train"):
        time.sleep(0.1)
    print(f"step {step} loss={1 / step:.5f}", flush=True)
    if pathlib.Path(sys.argv[1]).exists():
        break
"""


def grows(page, by_s=1.0):
    end = drawn(page)["span"][1]
    page.wait_for_function("end => wattline.chart().meta.span[1] > end", arg=end + by_s)


def test_a_recorded_job_grows_and_keeps_the_zoom(site, visit, gpus, tmp_path):  # noqa: F811
    stop = tmp_path / "stop"
    options = ["-o", tmp_path / "job", "--server", site.url]
    command = [*WATTLINE, "record", *options, "--", sys.executable, "-c", JOB, stop]
    with subprocess.Popen(command, cwd=ROOT, env=gpus.environment()) as job:
        try:
            page = visit(site.url)
            wait_for(
                lambda: (
                    page.reload()
                    and page.wait_for_selector("#run-list > *")
                    and page.locator(".run-name").count()
                )
            )
            page.locator(".run-name").click()
            wait_for(lambda: row_titles(page) == ["Power", "Memory", "Loss"])
            expect(page.locator(".pulse")).to_have_text("Live")
            grows(page)
            zoom = drag(page, 0.2, 0.6)["range"]
            open_menu(page, "Rows")
            point_at(page, 0.9)
            grows(page)
            assert drawn(page)["range"] == zoom
            expect(page.get_by_label("Temperature")).to_be_visible()
            expect(page.locator(".tooltip")).to_contain_text("110 W")
            page.keyboard.press("Escape")
            click(page, "Follow")
            wait_for(lambda: drawn(page)["range"][1] > zoom[1] + 1)
        finally:
            stop.touch()
    assert job.returncode == 0
    page.locator(".chart").focus()
    expect(page.locator(".pulse")).to_have_count(0)
    expect(tile(page, "Mean power")).to_contain_text("210 W")


def test_the_live_page_records_and_tells_of_faults(visit, errors, gpus, tmp_path):  # noqa: F811
    with started(tmp_path / "data", "--live", env=gpus.environment()) as server:
        page = visit(server.origin)
        page.get_by_role("link", name="Live").click()
        cards = page.locator("#gpu-cards .card")
        expect(cards).to_contain_text(["100 W of", "110 W of"])
        click(page, "Start recording")
        grows(page, 2)
        click(page, "Stop recording")
        recording = page.get_by_role("link", name="Open the recording").get_attribute("href")
        other = visit(server.origin + recording)
        assert set(points(other, 0, 1)) == {110}
        other.close()

        gpus.set("error.1", GPU_IS_LOST)
        expect(cards).to_contain_text(["100 W of", "Lost"])
        click(page, "Keep the last minutes")
        click(page, "Keep as a run")
        expect(tile(page, "GPU energy")).to_contain_text("on 2 GPUs")

        page.go_back()
        expect(page.locator(".pulse")).to_have_text("Live")
        assert errors == []
        server.kill()
        expect(page.locator(".pulse")).to_have_text("Connection lost")
        page.close()
    errors.clear()


@pytest.mark.parametrize(("flag", "text"), [("--live", "driver"), ("--simulate", "Simulated")])
def test_the_live_page_without_a_gpu(visit, gpus, tmp_path, flag, text):  # noqa: F811
    gpus.set("init", DRIVER_NOT_LOADED)
    with started(tmp_path / "data", flag, env=gpus.environment()) as server:
        page = visit(f"{server.origin}/live")
        expect(page.locator("main")).to_contain_text(text)
        gpus.set("init", 0)
        expect(page.locator("#gpu-cards .card")).to_have_count(2)
        expect(page.locator(".chart")).to_be_visible()
        page.close()


def test_a_watched_log_appears_with_power_over_it(visit, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    with started(tmp_path / "data", "--watch", folder, "--simulate") as server:
        page = visit(server.origin)
        expect(page.locator(".dropzone")).to_be_visible()
        with (folder / "train.log").open("w", buffering=1) as log:
            steps = iter(range(1, 10**6))

            def write():
                step = next(steps)
                log.write(f"{datetime.now():%Y-%m-%d %H:%M:%S.%f} step {step} loss={1 / step}\n")
                page.wait_for_timeout(100)
                return True

            wait_for(lambda: write() and page.locator(".run-name").count())
            page.locator(".run-name").click()
            wait_for(lambda: write() and row_titles(page) == ["Power", "Memory", "Loss"])
            count = len(points(page, 2))
            wait_for(lambda: write() and len(points(page, 2)) > count)
        expect(page.locator("#heading")).to_contain_text(re.compile("Simulated.*Aligned by clock"))
        page.close()
