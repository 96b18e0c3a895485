"""Which real processes make a job."""

import sys

import psutil
import pytest

from wattline.live.jobs import processes
from wattline.live.jobs.processes import HostProcesses, hide_secrets

LAUNCHER = """
import os, subprocess, sys
names = sys.argv[1:]
workers = [
    subprocess.Popen(["sleep", "60"], env=os.environ | dict.fromkeys(names, str(n))) for n in (0, 1)
]
print(*(worker.pid for worker in workers), flush=True)
workers[0].wait()
"""


@pytest.mark.parametrize(
    ("variables", "jobs"),
    [
        ([], 2),
        (["CUDA_VISIBLE_DEVICES"], 2),
        (["CUDA_VISIBLE_DEVICES", "LOCAL_RANK"], 1),
        (["SLURM_JOB_ID"], 2),
    ],
)
def test_the_children_of_a_launcher_are_one_job_only_as_ranks(launch, variables, jobs):
    pids = launch(sys.executable, "-S", "-c", LAUNCHER, *variables)
    assert len({HostProcesses().origin(pid, pids).key for pid in pids}) == jobs


@pytest.mark.parametrize(("variables", "jobs"), [([], 2), (["RANK"], 1)])
def test_a_launchers_trainings_stay_apart_within_a_slurm_job(launch, variables, jobs):
    pids = launch("env", "SLURM_JOB_ID=7", sys.executable, "-S", "-c", LAUNCHER, *variables)
    origins = [HostProcesses().origin(pid, pids) for pid in pids]
    assert (len({each.key for each in origins}), {each.slurm_id for each in origins}) == (
        jobs,
        {"7"},
    )


@pytest.mark.parametrize(("program", "jobs"), [("sweep.py", 2), ("torchrun", 1)])
def test_another_users_trials_stay_apart_and_ranks_together(
    launch, tmp_path, monkeypatch, program, jobs
):
    def unreadable(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "environ", unreadable)
    (tmp_path / program).write_text(LAUNCHER)
    pids = launch(sys.executable, "-S", tmp_path / program, "CUDA_VISIBLE_DEVICES")
    assert len({HostProcesses().origin(pid, pids).key for pid in pids}) == jobs


WORKERS = """
import multiprocessing, socket, sys, time
def work(number, ready):
    log = open(f"{sys.argv[0]}.{number}.log", "w") if "logs" in sys.argv else None
    store = socket.create_server(("127.0.0.1", 0)) if "listens" in sys.argv else None
    ready.wait()
    time.sleep(60)
if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    ready = context.Barrier(3)
    workers = [context.Process(target=work, args=(n, ready)) for n in (0, 1)]
    for worker in workers:
        worker.start()
    ready.wait()
    print(*(worker.pid for worker in workers), flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize(
    ("how", "jobs"),
    [("spawn", 1), ("fork", 1), ("spawn logs", 2), ("fork logs", 2), ("spawn logs listens", 1)],
)
def test_workers_are_one_job_unless_each_trains_alone(launch, tmp_path, how, jobs):
    (tmp_path / "train.py").write_text(WORKERS)
    pids = launch(sys.executable, "-S", tmp_path / "train.py", *how.split())
    assert len({HostProcesses().origin(pid, pids).key for pid in pids}) == jobs


def test_a_slurm_job_whose_cgroup_has_no_id_is_named_by_its_steps_daemon(
    launch, tmp_path, monkeypatch
):
    daemon = "exec -a 'slurmstepd: [77.batch]' sh -c 'sleep 60 & echo $!; wait'"
    (pid,) = launch("bash", "-c", daemon)
    (adopted,) = launch("sh", "-c", "echo $$; exec sleep 60")
    monkeypatch.setattr(processes, "PROC", tmp_path)
    folder = "system.slice/slurmstepd.scope/sEKNKTV3WPV500"
    for each, step in ((pid, "batch"), (adopted, "extern")):
        (tmp_path / str(each)).mkdir()
        (tmp_path / str(each) / "cgroup").write_text(f"0::/{folder}/step_{step}/user/task_0\n")
    first, second = (HostProcesses().origin(each, []) for each in (pid, adopted))
    assert (first.slurm_id, first.slurm_cgroup) == ("77", f"/sys/fs/cgroup/{folder}")
    assert first.key == second.key


def test_a_shells_children_are_jobs_of_their_own_unless_slurm_joins_them(
    launch, tmp_path, monkeypatch
):
    pids = launch("sh", "-c", "sleep 60 & a=$!; sleep 60 & echo $a $!; wait")
    assert [HostProcesses().origin(pid, pids).pid for pid in pids] == pids
    monkeypatch.setattr(processes, "PROC", tmp_path)
    for step, pid in enumerate(pids):
        (tmp_path / str(pid)).mkdir()
        cgroup = f"0::/system.slice/slurmstepd.scope/job_77/step_{step}/user/task_0\n"
        (tmp_path / str(pid) / "cgroup").write_text(cgroup)
    first, second = (HostProcesses().origin(pid, pids) for pid in pids)
    assert (first.key, first.slurm_id) == (second.key, "77")


def test_secrets_are_not_stored():
    words = [
        "t.py",
        "--hf-token",
        "a",
        "api_key=b",
        "--password",
        "c d",
        "s3://u:e@h",
        "--tokens=9",
    ]
    assert (
        hide_secrets(words)
        == "t.py --hf-token *** api_key=*** --password *** s3://***@h --tokens=9"
    )
