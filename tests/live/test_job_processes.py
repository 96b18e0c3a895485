"""Which real processes make a job, and which watched log is whose."""

# ruff: noqa: F811

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.live.helpers import gpu_rows, log_lines, report, stored, wait_for
from tests.live.lab import list_processes, start_training
from tests.live.test_host import gpus, start_server  # noqa: F401
from tests.live.test_watch import lab  # noqa: F401
from tests.recorder.stand_in import GPU_IS_LOST, NO_PERMISSION
from wattline.live.host import LiveHost
from wattline.live.jobs import processes
from wattline.live.jobs.processes import HostProcesses, hide_secrets
from wattline.live.readings import sampler
from wattline.live.watched import host_power

LAUNCHER = """
import os, subprocess, sys
names = sys.argv[1:]
workers = [
    subprocess.Popen(["sleep", "60"], env=os.environ | dict.fromkeys(names, str(n))) for n in (0, 1)
]
print(*(worker.pid for worker in workers), flush=True)
workers[0].wait()
"""


@pytest.fixture
def launch():
    started = []

    def launch(*command):
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True))
        return [int(pid) for pid in started[-1].stdout.readline().split()]

    yield launch
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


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


def test_gpus_have_nvidia_smis_numbers_and_every_lost_one_is_named(start_server, gpus, library):
    gpus.set("count", 4)
    gpus.set("error.0.handle", NO_PERMISSION)
    gpus.set("error.2", GPU_IS_LOST)
    start_server()
    gpus.set("error.3", GPU_IS_LOST)
    host = LiveHost(library)
    wait_for(lambda: "GPUs 1 and 2 are lost" in host.status().problem)
    assert [(gpu.index, gpu.reading and gpu.reading.power_w) for gpu in host.status().gpus] == [
        (0, 110),
        (1, None),
        (2, None),
    ]


def test_a_shared_gpu_is_split_and_a_running_jobs_run_grows(start_server, gpus, library, launch):
    pids = launch("sh", "-c", "sleep 60 & a=$!; sleep 60 & echo $a $!; wait")
    list_processes(gpus, 0, *pids)
    gpus.set("activity.0.0", 60)
    gpus.set("activity.0.1", 20)
    start_server()
    host = LiveHost(library)
    busier, other = sorted(wait_for(host.jobs.running), key=lambda job: -job.energy_j)
    assert (busier.pids, busier.energy_j) == (pids[:1], pytest.approx(3 * other.energy_j))
    run_id = host.job_runs.make_run(busier.id)
    wait_for(lambda: report(library, run_id)["gpu"]["duration_s"] > 1.5)
    found = report(library, run_id)
    assert (found["status"]["state"], found["gpu"]["count"]) == ("running", 1)
    assert found["gpu"]["energy_j"] == pytest.approx(100 * found["gpu"]["duration_s"])
    assert any("whole GPU" in text for text in found["warnings"])


TRIALS = """
import os, sys, time
print(os.getpid(), flush=True)
for folder in sys.argv[1:]:
    os.mkdir(folder)
    with open(folder + "/train.log", "w", buffering=1) as log:
        for step in range(1, 600):
            print("step", step, "loss", 1 / step, file=log)
            time.sleep(0.1)
            if os.path.exists(folder + ".stop"):
                break
"""


def test_a_job_that_goes_on_to_another_log_is_divided(start_server, gpus, lab, launch):
    start_server()
    lab.restart(host := LiveHost(lab.library))
    list_processes(gpus, 1, *launch(sys.executable, "-c", TRIALS, lab.root / "a", lab.root / "b"))
    (first,) = wait_for(lambda: lab.watcher.poll() or host.jobs.open_links())
    (lab.root / "a.stop").touch()

    def only_the_next():
        lab.watcher.poll()
        links = host.jobs.open_links()
        return len(links) == 1 and links[0].run != first.run and links[0]

    second = wait_for(only_the_next)
    rows = wait_for(lambda: gpu_rows(lab.library, second.run, second.gpu_path, "1"))
    assert gpu_rows(lab.library, first.run, first.gpu_path, "1")[-1]["time"] <= rows[0]["time"]


def test_a_passing_notice_goes_away(start_host, monkeypatch):
    monkeypatch.setattr(sampler, "NOTICE_S", 0.5)
    run = sampler.Sampler.run
    monkeypatch.setattr(sampler.Sampler, "run", lambda s, *a: s._notify("Reset.") or run(s, *a))
    host = start_host()
    assert host.status().problem == "Reset."
    wait_for(lambda: host.status().problem is None)


def test_a_relaunch_is_an_attempt_and_the_gap_is_not_charged(start_server, gpus, lab):
    list_processes(gpus, 0)
    list_processes(gpus, 1)
    start_server()
    lab.restart(host := LiveHost(lab.library))
    for attempt in (1, 2):
        with start_training(lab.root / "job") as process:
            try:
                list_processes(gpus, 1, process.pid)
                wait_for(lambda: lab.watcher.poll() or any(job.run for job in host.jobs.running()))
            finally:
                (lab.root / "job" / "stop").touch()
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            list_processes(gpus, 1)
            wait_for(lambda: len(host.jobs.ended(9)) == attempt and not host.jobs.open_links())  # noqa: B023
        time.sleep(1.2)
    found = report(lab.library, lab.run().id)
    energy_j = sum(job.energy_j for job in host.jobs.ended(9))
    assert (found["gpu"]["count"], found["status"]["state"]) == (1, "finished")
    assert found["gpu"]["energy_j"] == pytest.approx(energy_j, rel=0.02)


@pytest.mark.parametrize(
    ("steps", "mode", "holes"), [((1, 4), "a", 1), ((1, 4), "w", 1), ((9, 12), "a", 0)]
)
def test_a_pause_counts_unless_an_unseen_job_starts_again(
    lab, start_host, monkeypatch, steps, mode, holes
):
    monkeypatch.setattr(host_power, "MIN_GRACE_S", 0.3)
    monkeypatch.setattr("wattline.live.watched.intake.REWRITE_S", 0)
    lab.restart(start_host())

    def write(first, last, mode="a"):
        for step in range(first, last + 1):
            lab.write("train.log", log_lines(step, step), mode if step == first else "a")
            lab.watcher.poll()
            lab.watcher.poll()
            time.sleep(0.1)

    write(1, 8)
    time.sleep(1)
    write(*steps, mode)
    time.sleep(0.3)
    run_id = lab.run().id
    assert (
        sum(bool(row["after_gap"]) for row in gpu_rows(lab.library, run_id, "host-gpus.csv")[1:])
        == holes
    )
    assert any(
        "could not see which job" in text for text in report(lab.library, run_id)["warnings"]
    )


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("train.log", "Starting\n", "step {0} loss {1}\r\n"),
        ("metrics.csv", "step;loss\n", "{0};{1}\n"),
        ("metrics.jsonl", "", '{{"step": {0}, "loss": {1}}}\n'),
    ],
)
def test_a_log_with_no_clock_is_stamped_also_across_a_restart(lab, name, header, line):
    lab.restart(host := LiveHost(lab.library, simulate=True))
    lab.write(name, header + line.format(1, 0.5) + line.format(2, 0.5))
    started_s = time.time()
    for step in range(3, 300):
        lab.write(name, line.format(step, 0.25)[:3])
        if step % 50 == 3:
            lab.watcher.poll()
        if step == 200:
            lab.restart(host)
        lab.write(name, line.format(step, 0.25)[3:])
    assert lab.points() == [299]
    (source,) = lab.library.open(lab.run().id).timeline.sources
    assert "when its lines arrived" in source.caveat
    (series,) = source.parsed.series.values()
    assert started_s - 1 < series.keys("time_s")[0] < series.keys("time_s")[-1] < time.time() + 0.01


@pytest.mark.parametrize("how", ["truncate", "rename", "zeros", "mid-row"])
def test_a_table_that_goes_on_with_no_header_continues_the_file(lab, how):
    rows = [f"{1_750_000_000 + second},0,100,512\n" for second in range(300)]
    whole = "time,gpu,power_w,memory_mib\n" + "".join(rows)
    cuts = [whole.index(rows[n]) + 12 * (how == "mid-row") for n in (100, 200)]
    lab.write("a/gpu.csv", whole[: cuts[0]])
    for start, end in zip(cuts, [cuts[1], None], strict=True):
        lab.runs()
        if how == "rename":
            lab.move("a/gpu.csv", f"a/gpu.csv.{start}")
        lab.write("a/gpu.csv", "\0" * start * (how == "zeros") + whole[start:end], "w")
        lab.runs()
        lab.restart()
    lab.runs()
    assert stored(lab.library, lab.run().id) == {"gpu.csv": whole.encode()}
    assert report(lab.library, lab.run().id)["gpu"]["energy_j"] == pytest.approx(29_900)
