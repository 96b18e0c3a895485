"""`record --notify`, and what a recording says of the GPUs that it shares."""

import json
from types import SimpleNamespace

import pytest

from tests.live.endpoint import receiving
from tests.recorder.recording import finish, python, run, start, wait_until
from wattline.recorder import alarms
from wattline.recorder.folder import OUTPUT, claim
from wattline.recorder.gpus import GpuDevice, GpuInterval, GpuReading
from wattline.recorder.job_file import NO_LABELS
from wattline.recorder.joining import RecorderIdentity
from wattline.recorder.notifier import EVENTS, Notifier
from wattline.recorder.processes import GpuUse

GPU = GpuDevice(0, "GPU-1", "Simulated")
OTHER = GpuDevice(1, "GPU-2", "Simulated")


@pytest.fixture
def endpoint():
    with receiving() as server:
        yield server


def test_two_tasks_that_turn_nan_and_fail_send_each_event_once(gpus, endpoint, tmp_path):
    job = python("import wattline; wattline.log(loss=float('nan')); raise KeyError('lr')")
    notify = f"options['notify'] = [{endpoint.url!r}]"
    tasks = [
        start(job, tmp_path / "a", gpus.environment(SLURM_JOB_ID="1", SLURM_PROCID=n), setup=notify)
        for n in "01"
    ]
    assert [finish(task).returncode for task in tasks] == [1, 1]
    assert sorted(endpoint.titles) == ["a failed", "a has a loss that is NaN"]
    text = endpoint.messages[endpoint.titles.index("a failed")]["message"]
    assert "exited with code 1: KeyError: 'lr'" in text and "Wh on 2 GPUs" in text


@pytest.mark.parametrize(
    ("codes", "title"), [((0, 0), "a finished"), ((0, 1), "a failed"), ((1, 1), "a failed")]
)
def test_the_tasks_of_a_job_send_one_message_between_them(gpus, endpoint, tmp_path, codes, title):
    setup = f"options.update(notify=[{endpoint.url!r}], job_key='k')"
    tasks = []
    for rank, code in enumerate(codes):
        job = ["sh", "-c", f"echo up; cat; exit {code}"]
        tasks.append(start(job, tmp_path / "a", gpus.environment(RANK=str(rank)), setup=setup))
    assert [task.stdout.readline() for task in tasks] == ["up\n"] * 2
    assert tuple(finish(task).returncode for task in tasks) == codes
    assert endpoint.titles == [title]


@pytest.mark.parametrize(("status", "count"), [(200, len(EVENTS)), (500, 0)])
def test_a_message_that_does_not_arrive_is_left_to_the_server(
    gpus, endpoint, tmp_path, status, count
):
    endpoint.status = status
    run(
        ["false"], tmp_path / "a", gpus.environment(), setup=f"options['notify']=[{endpoint.url!r}]"
    )
    lines = map(json.loads, (tmp_path / "a/job.jsonl").read_text().splitlines())
    assert [len(line["messages"]) for line in lines if "messages" in line][-1] == count


def test_an_endpoint_that_hangs_holds_neither_the_job_nor_the_exit(gpus, endpoint, tmp_path):
    endpoint.answering.clear()
    url = endpoint.url + "?rto=600"  # so that only the recorder can give up
    setup = f"options.update(notify=[{url!r}], exit_wait_s=0.3)"
    result = run(["sh", "-c", "exit 3"], tmp_path / "a", gpus.environment(), setup=setup)
    assert result.returncode == 3
    assert "got no answer in time" in result.stderr


@pytest.mark.parametrize(
    ("utilization_pct", "prints_until_s", "expected"),
    [(0, 60, ["a holds GPUs idle"]), (100, 60, ["a may hang"]), (100, 700, []), (None, 60, [])],
)
@pytest.mark.parametrize("memory_mib", [9000, None], ids=["own memory", "unified memory"])
def test_idle_gpus_and_a_hang(
    endpoint, tmp_path, monkeypatch, memory_mib, utilization_pct, prints_until_s, expected
):
    now_s = 0
    monkeypatch.setattr(alarms, "time", SimpleNamespace(monotonic=lambda: now_s))
    files = claim(tmp_path / "a", RecorderIdentity(), streamed=False, labels=NO_LABELS)
    watch = alarms.JobAlarms(Notifier([endpoint.url], EVENTS, tmp_path / "sent"), files)
    for now_s in range(0, 700, 5):
        files.path(OUTPUT).write_text("x" * min(now_s, prints_until_s))
        neighbour = GpuReading(now_s, OTHER, 200, 9000, 30)
        own = GpuReading(now_s, GPU, 360, memory_mib, utilization_pct)
        intervals = [GpuInterval(now_s - 5, it, 5 * it.power_w, None) for it in (own, neighbour)]
        watch.add(intervals, GpuUse(used=frozenset([0])))
        watch.check()
    wait_until(lambda: not watch.notifier.sending)
    assert endpoint.titles == expected
    assert all("Wh on 1 GPU," in message["message"] for message in endpoint.messages)


def test_a_gpu_in_mig_mode_is_stated_with_no_variable_that_names_it(gpus, tmp_path):
    gpus.set("mig.1", 1)
    run(["true"], tmp_path / "a", gpus.environment())
    lines = map(json.loads, (tmp_path / "a/job.jsonl").read_text().splitlines())
    assert [line["gpu"] for line in lines if line.get("sharing") == "mig"] == [1]
