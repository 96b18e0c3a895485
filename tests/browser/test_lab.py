"""A shared host: real processes, the real pynvml and the stand-in driver."""

import getpass
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser.pages import click, tile
from tests.live.endpoint import receiving
from tests.live.lab import list_processes, start_training
from tests.recorder.conftest import gpus, nvml_library  # noqa: F401
from tests.recorder.stand_in import DRIVER_NOT_LOADED, GPU_IS_LOST
from tests.server.clients import Remote, ok
from tests.serving import started, wait_for


def test_two_jobs_side_by_side_and_one_is_killed(visit, gpus, tmp_path):  # noqa: F811
    (logs := tmp_path / "logs").mkdir()
    gpus.set("count", 3)
    for index in range(3):
        list_processes(gpus, index)
    with ExitStack() as stack:
        endpoint = stack.enter_context(receiving())
        options = ["--live", "--watch", logs, "--notify", endpoint.url]
        server = stack.enter_context(started(tmp_path / "data", *options, env=gpus.environment()))
        api, page = Remote(server.origin), visit(f"{server.origin}/live")
        killed, kept = (start_training(logs / name, "--token", "hunter2") for name in "ab")
        for index, process in enumerate((killed, kept)):
            stack.enter_context(process)
            stack.callback(process.kill)
            list_processes(gpus, index, process.pid)
        holder = f"{getpass.getuser()} train.py"
        expect(page.locator("#gpu-cards .card")).to_contain_text([holder, holder, "Free"])
        expect(page.locator("#free-gpus")).to_have_text("Free: GPU 2")

        def jobs():
            return sorted(ok(api.get("/api/jobs")), key=lambda job: job["gpus"])

        wait_for(lambda: all(job["run"] for job in jobs()))
        killed.kill()  # left unreaped, so that a kernel of any age tells how it ended
        list_processes(gpus, 0)
        expect(page.locator("#jobs tbody tr")).to_contain_text(["Live", "Failed (exit 137)"])
        wait_for(lambda: endpoint.titles)
        failed, running = jobs()
        assert [
            (job["user"], job["gpus"], job["status"]["state"]) for job in (failed, running)
        ] == [
            (getpass.getuser(), [0], "failed"),
            (getpass.getuser(), [1], "running"),
        ]
        assert failed["command"].endswith("--token ***")
        seconds = failed["ended_at"] - failed["started_at"]
        assert failed["energy_j"] == pytest.approx(100 * seconds)
        first, second = (ok(api.get(f"/api/runs/{job['run']}/report")) for job in (failed, running))
        assert first["status"] == {"state": "failed", "exit_code": 137}
        assert first["job"]["energy_j"] == pytest.approx(failed["energy_j"], rel=0.01)
        assert (first["alignment"], first["gpu"]["count"]) == ("clock", 1)
        assert (second["status"]["state"], second["gpu"]["count"]) == ("running", 1)
        assert second["gpu"]["energy_j"] == pytest.approx(110 * second["gpu"]["duration_s"])

        page.locator("#jobs tr", has_text="Failed").get_by_role("link", name="Open").click()
        expect(tile(page, "Mean power")).to_contain_text("100 W")
        expect(page.locator("main")).to_contain_text("killed by SIGKILL")
        page.get_by_role("link", name="Usage").click()
        expect(page.locator("tbody tr")).to_contain_text([getpass.getuser(), "Unused", "Total"])
        assert endpoint.titles == ["a (simulated) failed"]  # as the stand-in names its GPUs
        page.close()


def test_the_live_page_outlasts_a_broken_driver(visit, gpus, tmp_path):  # noqa: F811
    gpus.set("init", DRIVER_NOT_LOADED)
    with started(tmp_path / "data", "--live", env=gpus.environment()) as server:
        page = visit(f"{server.origin}/live")
        expect(page.locator("main")).to_contain_text("driver is not loaded")
        gpus.set("init", 0)
        expect(page.locator("#gpu-cards")).to_contain_text("GPU 0")
        click(page, "Start recording")
        expect(page.locator("#host-problem")).to_contain_text("--pid=host")
        expect(page.get_by_text("Recording…")).to_be_visible()
        for index in (0, 1):
            gpus.set(f"error.{index}", GPU_IS_LOST)
        gpus.set("init", DRIVER_NOT_LOADED)
        expect(page.locator("#host-problem")).to_contain_text("driver is not loaded")
        page.reload()
        click(page, "Stop recording")
        expect(page.get_by_role("link", name="Open the recording")).to_be_visible()
        page.close()


def test_simulated_jobs_and_usage(visit, tmp_path):
    with started(tmp_path / "data", "--simulate") as server:
        page = visit(f"{server.origin}/live")
        expect(page.locator("#gpu-cards")).to_contain_text("simulated-a")
        page.locator("#jobs tr", has_text="Failed (exit 137)").get_by_text(
            "Make a run"
        ).last.click()
        expect(page.locator("#heading")).to_contain_text(re.compile("Simulated finetune.py"))
        page.get_by_role("link", name="Usage").click()
        expect(page.locator(".heading")).to_contain_text("Simulated")
        page.get_by_role("link", name="By GPU").click()
        expect(page.locator("tbody tr")).to_contain_text(["GPU 0", "GPU 0, unused", "GPU 1"])
        with page.expect_download() as coming:
            page.get_by_role("link", name="Download CSV").click()
        assert coming.value.suggested_filename == "simulated-usage.csv"
        assert coming.value.path().read_text().startswith("month,gpu,kind,gpu_hours")
        page.close()
