"""The client against `wattline serve` itself."""

import re
import subprocess
import sys

import pytest
import requests

from tests.recorder.recording import python, rows, run, wait_until
from wattline.recorder.client import push

TOKEN = "a-token-for-this-test-only"


@pytest.fixture
def server(gpus, tmp_path):
    options = ["--port", "0", "--data-dir", tmp_path / "data", "--token", TOKEN]
    command = [sys.executable, "-m", "wattline", "serve", *options]
    with subprocess.Popen(
        command, env=gpus.environment(), stdout=subprocess.PIPE, text=True
    ) as one:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", one.stdout.readline())[0]
        finally:
            one.terminate()


def report(url):
    address = url.replace("/runs/", "/api/runs/") + "/report"
    return requests.get(address, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30).json()


def test_a_streamed_run_and_its_pushed_folder_give_the_same_figures(gpus, server, tmp_path):
    job = python("""
        import time, wattline
        for step in range(3):
            with wattline.phase("eval"):
                time.sleep(0.3)
                wattline.log(step=step, auc=0.8)
    """)
    folder = tmp_path / "run"
    result = run(job, folder, gpus.environment(), server=server, token=TOKEN)
    streamed = re.search(r"also at (\S+)", result.stderr)[1]
    pushed = report(push([folder], server, TOKEN))
    assert pushed["gpu"]["samples"] == len(rows(folder / "gpu.csv"))
    assert pushed["gpu"]["energy_j"] == pytest.approx(210 * pushed["gpu"]["duration_s"], rel=0.05)
    assert [(phase["name"], phase["count"]) for phase in pushed["phases"]] == [("eval", 3)]
    assert [(one["name"], one["split"], one["count"]) for one in pushed["series"]] == [
        ("auc", "eval", 3)
    ]
    wait_until(lambda: all(report(streamed)[part] == pushed[part] for part in ("gpu", "phases")))
