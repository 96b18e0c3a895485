"""The client against `wattline serve` itself."""

import re
import subprocess
from datetime import datetime

import pytest
import requests

from tests.recorder.recording import finish, python, rows, run, start, wait_until
from tests.serving import started
from wattline.analysis.timeline import Adjustments
from wattline.recorder.client import ServerApi, push
from wattline.reports.report import build_report
from wattline.store.paths.one_run import read_paths

TOKEN = "a-token-for-this-test-only"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with started(tmp_path_factory.mktemp("data"), "--token", TOKEN) as one:
        yield one.origin


def report(url):
    address = url.replace("/runs/", "/api/runs/") + "/report"
    return requests.get(address, headers=AUTHORIZED, timeout=30).json()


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
    pushed = report(push(ServerApi(server, TOKEN), [folder]))
    assert pushed["gpu"]["samples"] == len(rows(folder / "gpu.csv"))
    assert pushed["gpu"]["energy_j"] == pytest.approx(210 * pushed["gpu"]["duration_s"], rel=0.05)
    assert [(phase["name"], phase["count"]) for phase in pushed["phases"]] == [("eval", 3)]
    assert [(one["name"], one["split"], one["count"]) for one in pushed["series"]] == [
        ("auc", "eval", 3)
    ]
    wait_until(lambda: all(report(streamed)[part] == pushed[part] for part in ("gpu", "phases")))


TASK = python("""
    import os, sys, wattline
    attempt = int(os.environ["SLURM_RESTART_COUNT"])
    for step in range(3 * attempt, 3 * attempt + 3):
        with wattline.phase("train"):
            wattline.log(step=step, loss=1 / (step + 1))
    print("ready")
    sys.stdin.read()
    exit(1 - attempt)
""")


def test_the_slurm_recipe_with_two_tasks_and_two_attempts_makes_one_run(gpus, server, tmp_path):
    folder, urls, seconds = tmp_path / "runs/1234", set(), 0
    for attempt in "01":
        job = {"SLURM_JOB_ID": "1234", "SLURM_STEP_NUM_TASKS": "2", "SLURM_RESTART_COUNT": attempt}
        tasks = [
            start(
                TASK,
                folder,
                gpus.environment(**job, SLURM_PROCID=n, SLURM_LOCALID=n),
                server,
                TOKEN,
            )
            for n in "01"
        ]
        assert [task.stdout.readline() for task in tasks] == ["ready\n"] * 2
        urls |= {re.search(r"also at (\S+)", finish(task).stderr)[1] for task in tasks}
        names = ["gpu.csv", "gpu-2.csv"] if attempt == "0" else ["gpu-3.csv", "gpu-4.csv"]
        stamps = [datetime.fromisoformat(row["time"]) for n in names for row in rows(folder / n)]
        seconds += (max(stamps) - min(stamps)).total_seconds()
    assert [path.name for path in folder.parent.iterdir()] == ["1234"]
    assert urls == {push(ServerApi(server, TOKEN), [folder])}
    with read_paths([folder], Adjustments()) as timeline:
        from_folder = build_report(timeline)
    for result in (report(urls.pop()), from_folder):
        assert result["gpu"]["count"] == 2
        assert result["gpu"]["energy_j"] == pytest.approx(210 * seconds, rel=0.01)
        assert (result["job"]["attempts"], result["job"]["energy_j"] > 0) == (2, True)
        assert [(one["rank"], one["count"]) for one in result["series"]] in (
            [(0, 6), (1, 6)],
            [(1, 6), (0, 6)],
        )
        assert not [text for text in result["warnings"] if "counted" in text or "counters" in text]


def test_the_printed_push_completes_the_run_and_shows_no_token(gpus, server, tmp_path):
    cut_off = """
from wattline.recorder import client
def call(*args, real=client.ServerApi.call, **more):
    if (Path(folder) / "outage").exists():
        raise client.OutageError("Cannot reach it.")
    return real(*args, **more)
client.ServerApi.call, options["exit_wait_s"] = call, 0.5
"""
    folder, environment = tmp_path / "my run", gpus.environment(XDG_STATE_HOME=str(tmp_path))
    job = python("import sys; print('step 1 loss 2'); sys.stdin.read(); print('step 2 loss 1')")
    recorder = start(job, folder, environment, server, TOKEN, cut_off)
    url = next(found[1] for line in recorder.stderr if (found := re.search(r"run at (\S+)", line)))
    wait_until(lambda: report(url)["gpu"])
    (folder / "outage").write_text("lr,loss\n1,2\n")
    printed = finish(recorder).stderr
    assert TOKEN not in printed
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("wattline/*")] == [0o600]
    for _ in range(2):
        command = printed.partition("the rest with: ")[2]
        assert (
            subprocess.check_output(command, shell=True, env=environment, text=True) == url + "\n"
        )
    result = report(url)
    assert result["gpu"]["samples"] == len(rows(folder / "gpu.csv"))
    names = sorted(source["name"] for source in result["sources"])
    assert names == ["gpu.csv", "job.jsonl", "outage", "output.log"]
    requests.delete(url.replace("/runs/", "/api/runs/"), headers=AUTHORIZED, timeout=30)
    assert report(push(ServerApi(server, TOKEN), [folder]))["gpu"] == result["gpu"]


def test_push_gives_a_project_and_tags(server, tmp_path):
    (log := tmp_path / "train.log").write_text("step 1 loss 0.5\nstep 2 loss 0.4\n")
    url = push(ServerApi(server, TOKEN), [log], "images", ("new",)).replace("/runs/", "/api/runs/")
    answer = requests.post(f"{url}/labels", json={"tags": ["b"]}, headers=AUTHORIZED, timeout=30)
    assert answer.json() == {"project": "images", "tags": ["new", "b"]}
    assert requests.post(f"{url}/labels", json={"tags": ["c"]}, timeout=30).status_code == 401
