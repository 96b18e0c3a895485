"""Which watched log gets which GPUs."""

import os
import socket
import sys
import time

import pytest

from tests.live.helpers import (
    GPU_LOG,
    gpu_rows,
    log_line,
    log_lines,
    report,
    seconds,
    wait_for,
)
from tests.live.lab import TRAIN, list_processes, start_training
from wattline.live.host import LiveHost
from wattline.live.watched import activity, host_power

TWO_TRAININGS = """
import subprocess, sys
script, root = sys.argv[1:]
trainings = [
    subprocess.Popen([sys.executable, script, f"{root}/stop", code], stdout=open(path, "w"))
    for code, path in (("0", f"{root}/good/train.log"), ("3", f"{root}/bad/train.log"))
]
print(*(training.pid for training in trainings), flush=True)
import time; time.sleep(60)
"""


def test_two_trainings_of_one_launcher_have_their_own_gpus_and_exit_codes(
    host, gpus, lab, launch, tmp_path
):
    (script := tmp_path / "train.py").write_text(TRAIN + "sys.exit(int(sys.argv[2]))")
    for name in ("good", "bad"):
        (lab.root / name).mkdir()
    for index, pid in enumerate(launch(sys.executable, "-c", TWO_TRAININGS, script, lab.root)):
        list_processes(gpus, index, pid)
    wait_for(lambda: lab.watcher.poll() or len(host.jobs.open_links()) == 2)
    (lab.root / "stop").touch()
    list_processes(gpus, 0)
    list_processes(gpus, 1)
    wait_for(lambda: len(host.jobs.ended(9)) == 2 and not host.jobs.open_links())
    found = {
        lab.library.runs.get(job.run).name: report(lab.library, job.run)
        for job in host.jobs.ended(9)
    }
    assert {name: (it["job"]["gpus"], it["status"]["exit_code"]) for name, it in found.items()} == {
        "good": ([f"{socket.gethostname()}:0"], 0),
        "bad": ([f"{socket.gethostname()}:1"], 3),
    }


def test_a_log_that_is_written_from_the_jobs_output_is_the_jobs(host, gpus, lab, launch, tmp_path):
    (tmp_path / "train.py").write_text("import os; print(os.getpid())" + TRAIN)
    (tmp_path / "run.sh").write_text(f"{sys.executable} {tmp_path}/train.py never; echo done")
    (tmp_path / "relay.py").write_text(
        "import subprocess, sys\n"
        "log = open(sys.argv[1], 'wb', 0)\n"
        "for line in subprocess.Popen(['sh', 'run.sh'], stdout=-1).stdout:\n"
        "    log.write(line), print(line.decode(), flush=True)\n"
    )
    commands = {
        "alpha": f"{sys.executable} train.py never | tee $0",
        "beta": "bash run.sh | tee $0",
        "gamma": "bash run.sh 2>&1 | cat | tee $0",
        "delta": "exec > >(tee $0); bash run.sh; true",
        "omega": f"{sys.executable} relay.py $0",
    }
    pids = {}
    for name, command in commands.items():
        (lab.root / name).mkdir()
        log = lab.root / name / "train.log"
        (pids[name],) = launch("bash", "-c", f"cd {tmp_path}; {command}", log)
    list_processes(gpus, 1, *pids.values())
    wait_for(lambda: lab.watcher.poll() or len(host.jobs.open_links()) >= len(commands))
    assert {
        lab.library.runs.get(link.run).name: host.jobs.get(link.job).origin.pid
        for link in host.jobs.open_links()
    } == pids


APPENDS = """
import os, sys, time
print(os.getpid(), flush=True)
for step in range(1, 600):
    with open(sys.argv[1], "a") as log:
        print("step", step, "loss", 1 / step, file=log)
    time.sleep(0.1)
"""


def test_a_log_that_is_opened_for_each_line_gets_only_the_gpus_of_who_may_write_it(
    host, gpus, lab, launch
):
    list_processes(gpus, 0, *launch("sh", "-c", "echo $$; exec sleep 60"))
    list_processes(gpus, 1, *launch(sys.executable, "-c", APPENDS, lab.root / "a.log"))
    wait_for(lambda: lab.runs().get("a", {}).get("host-gpus.csv", "").count("\n") > 20)
    found = report(lab.library, lab.run().id)
    assert found["job"]["gpus"] == [f"{socket.gethostname()}:1"]
    assert any("guessed from the readings" in text for text in found["warnings"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who wrote")
def test_a_log_that_another_host_writes_gets_no_power(lab, start_host, tmp_path):
    """A write through a link in another folder is as silent to this folder as another host's."""
    lab.restart(start_host())  # whose jobs are unseen, so that each may write any log
    for name in ("here", "there"):
        lab.write(f"{name}/train.log", log_lines(1, 3))
    os.link(lab.root / "there/train.log", tmp_path / "elsewhere")
    steps = iter(range(4, 9999))

    def grow():
        line = log_lines(step := next(steps), step)
        lab.write("here/train.log", line)
        lab.write("../elsewhere", line)
        return "host-gpus.csv" in lab.runs()["here"]

    wait_for(grow)
    grow()
    there = lab.runs()["there"]
    assert list(there) == ["train.log"] and there["train.log"].count("\n") > 4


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
        time.sleep(0.6 * (attempt == 1))
    found = report(lab.library, lab.run().id)
    energy_j = sum(job.energy_j for job in host.jobs.ended(9))
    assert (found["gpu"]["count"], found["status"]["state"]) == (1, "finished")
    assert found["gpu"]["energy_j"] == pytest.approx(energy_j, rel=0.02)


def grow(lab, steps):
    for step in steps:
        lab.write("job/train.log", log_line(step, time.time(), zone=None))
        lab.watcher.poll()
        time.sleep(0.04)


def test_a_growing_log_gets_the_hosts_power_by_clock(lab, start_host, zone, monkeypatch):
    zone("Asia/Kolkata")
    monkeypatch.setattr(host_power, "MIN_GRACE_S", 0.5)
    monkeypatch.setattr(host_power, "MAX_GRACE_S", 0.5)
    lab.restart(start_host())
    grow(lab, range(1, 8))
    paused_at, run_id = time.time(), lab.run().id
    wait_for(lambda: lab.watcher.poll() or time.time() > paused_at + 1.2)
    assert seconds(gpu_rows(lab.library, run_id, host_power.FILE_NAME)[-1]) <= paused_at + 0.5
    grow(lab, range(8, 11))
    rows = gpu_rows(lab.library, run_id, host_power.FILE_NAME)
    assert seconds(rows[-1]) > paused_at + 1
    assert not any(row["after_gap"] for row in rows[1:])
    found = report(lab.library, run_id)
    assert (found["alignment"], found["gpu"]["count"]) == ("clock", 2)
    assert any("could not see which job" in text for text in found["warnings"])
    monkeypatch.setattr(activity, "QUIET_S", 0)
    assert not lab.run().growing


def test_a_log_that_was_only_copied_in_gets_no_power(lab, start_host):
    lab.restart(start_host())
    lab.write("train.log", log_lines(1, 5))
    lab.runs()
    assert list(lab.runs()["train"]) == ["train.log"]


def test_the_runs_own_gpu_log_takes_the_place_of_the_hosts(lab, start_host):
    lab.restart(start_host())
    grow(lab, range(1, 8))
    assert set(lab.runs()["job"]) == {"train.log", host_power.FILE_NAME}
    lab.write("job/power.csv", GPU_LOG)
    grow(lab, range(8, 11))
    assert set(lab.runs()["job"]) == {"train.log", "power.csv"}
