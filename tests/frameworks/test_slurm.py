"""Runs the manual's recipe under real Slurm and real torchrun, with a stand-in for NVML."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import absent
from tests.frameworks.cluster import GPUS, Cluster, wait_for
from tests.recorder.stand_in import StandIn, build, library_environment

pytestmark = pytest.mark.frameworks

MANUAL = Path(__file__).parents[2] / "docs" / "live-job.md"
TRAIN = Path(__file__).with_name("train_ranks.py")
ENDINGS = {"crash": "FAILED", "limit": "TIMEOUT", "cancel": "CANCELLED", "requeue": "COMPLETED"}


def batch_script(plan):
    """The recipe as it is for nodes that reach no server, with two ranks as its command."""
    (recipe,) = re.findall(
        r"(?m)^srun wattline record .* -- (?=python train\.py$)", MANUAL.read_text()
    )
    command = f"torchrun --standalone --nproc-per-node=2 {TRAIN} {plan}"
    return f"#!/bin/sh\n#SBATCH --gpus=2\n{recipe}{command}\n"


@pytest.fixture(scope="module")
def reports(program, tmp_path_factory):
    """Run four jobs side by side, end each in its own way, and return the report of each."""
    for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare"):
        program(name)
    if os.geteuid():
        absent("a Slurm cluster with a network of its own needs root")
    folder = tmp_path_factory.mktemp("slurm")
    library = build(program("cc", "gcc"), folder)
    environment = library_environment(library)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    with Cluster(folder, environment) as cluster:
        jobs = {}
        for plan in ENDINGS:
            gpus = StandIn(library, folder / plan)
            gpus.set("count", GPUS)
            (folder / f"{plan}.sh").write_text(batch_script(plan))
            export = f"--export=ALL,NVML_STAND_IN={gpus.scenario_folder}"
            jobs[plan] = cluster.run("sbatch", "--parsable", "--time=10", export, f"{plan}.sh")
        # Each is stopped only once it trains, however slowly this machine starts it.
        for plan, command in (
            ("limit", ["scontrol", "update", f"JobId={jobs['limit']}", "EndTime=now+1"]),
            ("requeue", ["scontrol", "requeue", jobs["requeue"]]),
            ("cancel", ["scancel", jobs["cancel"]]),
        ):
            wait_for((folder / plan / "training").exists, f"{plan} to train, in {folder}")
            cluster.run(*command)
        wait_for(lambda: not cluster.run("squeue", "--noheader"), f"the jobs to end, in {folder}")
        assert {plan: cluster.state(job) for plan, job in jobs.items()} == ENDINGS

    def report(path):
        return json.loads(
            subprocess.check_output([sys.executable, "-m", "wattline", "report", path, "--json"])
        )

    assert sorted(path.name for path in (folder / "runs").iterdir()) == sorted(jobs.values())
    found = {plan: report(folder / "runs" / job) for plan, job in jobs.items()}
    return found | {
        f"{plan}.out": report(folder / f"slurm-{jobs[plan]}.out") for plan in ("limit", "cancel")
    }


def test_a_crash_names_the_first_ranks_error(reports):
    report = reports["crash"]
    assert report["status"] == {"state": "failed", "exit_code": 1}
    assert "illegal memory access" in report["findings"][0]["text"]


@pytest.mark.parametrize(("plan", "stopped"), [("limit", "timed out"), ("cancel", "cancelled")])
def test_slurm_says_why_it_stopped_a_job(reports, plan, stopped):
    for report in (reports[plan], reports[f"{plan}.out"]):
        assert (report["status"]["state"], report["status"]["stopped"]) == ("failed", stopped)


def test_a_requeued_job_is_one_run_with_each_step_once(reports):
    report = reports["requeue"]
    assert (report["status"]["state"], report["job"]["attempts"]) == ("finished", 2)
    assert [series["count"] for series in report["series"] if series["name"] == "loss"] == [60]
    assert "redone_work" in [finding["id"] for finding in report["findings"]]


def test_each_job_is_charged_for_its_own_two_gpus(reports):
    """The stand-in's GPU i draws 100 + 10 i watts."""
    taken = []
    for plan in ("crash", "limit", "cancel"):
        job = reports[plan]["job"]
        gpus = [int(gpu.rpartition(":")[2]) for gpu in job["gpus"]]
        power_w = job["energy_j"] / (job["end_s"] - job["start_s"])
        assert power_w == pytest.approx(sum(100 + 10 * gpu for gpu in gpus), rel=0.1)
        taken += gpus
    assert len(set(taken)) == len(taken) == 6
