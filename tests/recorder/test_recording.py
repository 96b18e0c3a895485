"""What a recording holds, and that its faults leave the job alone."""

import re
import signal
import subprocess
import sys
import time
from datetime import datetime

import pytest

from tests.live.endpoint import receiving
from tests.recorder import stand_in
from tests.recorder.fake_server import TOKEN, serving
from tests.recorder.recording import (
    WITH_SUMMARY,
    finish,
    logged,
    markers,
    python,
    rows,
    run,
    start,
    wait_until,
)

UNTIL_TOLD = python("import sys; sys.stdin.read(); print('done')")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


def column(folder, gpu, name):
    return [row[name] for row in rows(folder / "gpu.csv") if row["gpu"] == str(gpu) and row[name]]


def test_every_gpu_is_sampled_from_before_the_job_starts_until_after_it_ends(gpus, folder):
    job = python("import time; print(time.time()); time.sleep(0.5); print(time.time())")
    result = run(job, folder, gpus.environment())
    began_s, ended_s = map(float, result.stdout.split())
    _, first, *_, last = written = rows(folder / "gpu.csv")
    assert {(row["gpu"], row["power_w"]) for row in written} == {("0", "100.0"), ("1", "110.0")}
    first_s, last_s = (datetime.fromisoformat(row["time"]).timestamp() for row in (first, last))
    assert first_s < began_s < ended_s < last_s
    counted_j = float(last["energy_counter_j"]) - float(first["energy_counter_j"])
    assert counted_j == pytest.approx(110 * (last_s - first_s), rel=0.3)
    assert column(folder, 1, "uuid") == ["GPU-ab010000-0000-0000-0000-000000000000"]
    assert sorted(path.name for path in folder.iterdir()) == ["gpu.csv", "job.jsonl", "output.log"]
    assert f"wattline {folder}" in result.stderr


def test_a_lost_gpu_and_a_counter_reset_mid_run(gpus, folder):
    recorder = start(UNTIL_TOLD, folder, gpus.environment(), setup="gpus.MIN_GAP_S = 0")
    wait_until(lambda: column(folder, 1, "energy_counter_j"))
    gpus.set("error.1", stand_in.GPU_IS_LOST)
    gpus.set("reset.0", time.time() * 1000)
    wait_until(lambda: 0 < float(column(folder, 0, "energy_counter_j")[-1]) < 1e5)
    wait_until(lambda: len(column(folder, 0, "power_w")) > len(column(folder, 1, "power_w")) + 7)
    gpus.set("error.1", 0)
    wait_until(lambda: column(folder, 1, "after_gap"))
    result = finish(recorder)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert result.stderr.count("GPU 1 is lost") == 1
    assert set(column(folder, 1, "power_w")) == {"110.0"}


def test_without_a_gpu_the_job_runs_and_its_log_is_kept(gpus, folder):
    gpus.set("init", stand_in.VERSION_MISMATCH)
    result = run(python("print('loss 1'); exit(3)"), folder, gpus.environment())
    assert result.returncode == 3
    assert result.stderr.count("Reboot") == 1
    assert sorted(path.name for path in folder.iterdir()) == ["job.jsonl", "output.log"]
    assert logged(folder) == ["loss 1"]


def test_with_no_command_it_samples_until_interrupted(gpus, tmp_path):
    recorder = start([], None, gpus.environment(), cwd=tmp_path)
    wait_until(lambda: list(tmp_path.glob("wattline-*/gpu.csv")))
    recorder.send_signal(signal.SIGTERM)
    assert finish(recorder).returncode == 0
    assert [path.name for path in tmp_path.glob("wattline-*/*")] == ["gpu.csv"]


def test_with_no_command_cuda_visible_devices_says_what_is_sampled(gpus, folder):
    refused = run([], folder, gpus.environment(CUDA_VISIBLE_DEVICES="7"))
    assert refused.returncode == 1 and "names no GPU" in refused.stderr
    recorder = start([], folder, gpus.environment(CUDA_VISIBLE_DEVICES="1"))
    wait_until(lambda: rows(folder / "gpu.csv"))
    recorder.terminate()
    finish(recorder)
    assert {row["gpu"] for row in rows(folder / "gpu.csv")} == {"1"}


def test_with_no_command_and_no_gpu_there_is_nothing_to_do(gpus, tmp_path):
    gpus.set("init", stand_in.DRIVER_NOT_LOADED)
    result = run([], None, gpus.environment(), cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert not list(tmp_path.glob("wattline-*"))


def test_a_command_that_does_not_exist_leaves_nothing(gpus, tmp_path):
    result = run([str(tmp_path / "absent")], None, gpus.environment(), cwd=tmp_path)
    assert result.returncode == 127
    assert "Cannot run" in result.stderr
    assert not list(tmp_path.glob("wattline-*"))


def test_recordings_never_mix(gpus, folder):
    recorders = [start(["echo", word], folder, gpus.environment()) for word in "ab"]
    assert [finish(recorder).returncode for recorder in recorders] == [0, 0]
    assert "already holds" in run(["echo", "c"], folder, gpus.environment()).stderr
    logs = [logged(folder.with_name(name)) for name in ("run", "run-2", "run-3")]
    assert sorted(logs) == [["a"], ["b"], ["c"]]


def test_an_unwritable_folder_gives_way_to_a_temporary_one(gpus, tmp_path):
    (tmp_path / "file").touch()
    result = run(["echo", "hi"], tmp_path / "file/run", gpus.environment(TMPDIR=str(tmp_path)))
    (fallback,) = tmp_path.glob("wattline-*")
    assert (result.returncode, result.stdout, logged(fallback)) == (0, "hi\n", ["hi"])
    assert "Cannot write" in result.stderr


@pytest.mark.parametrize("limit_bytes", [0, 2000])
def test_a_full_disk_leaves_the_job_alone(gpus, folder, limit_bytes):
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, [{limit_bytes}] * 2)"
    job = python("""
        import wattline
        for step in range(5000):
            with wattline.phase("train"):
                print("step", step)
                wattline.log(step=step, loss=1)
        exit(5)
    """)
    result = run(job, folder, gpus.environment(PYTHONDONTWRITEBYTECODE="1"), setup=full)
    assert (result.returncode, len(result.stdout.splitlines())) == (5, 5000)
    assert "Cannot write" in result.stderr
    assert len(result.stderr.splitlines()) < 10


def test_a_job_without_wattline_appends_markers(gpus, folder):
    script = 'for m in eval_start eval_end; do echo "$(date +%s),$m" >> "$WATTLINE_MARKERS"; done'
    run(["sh", "-c", script], folder, gpus.environment())
    assert markers(folder) == ["eval_start", "eval_end"]


def test_a_failed_summary_changes_neither_exit_code_nor_output(gpus, folder):
    broken = WITH_SUMMARY + "sys.executable = 'false'"
    result = run(["sh", "-c", "echo hi; exit 4"], folder, gpus.environment(), setup=broken)
    assert (result.returncode, result.stdout) == (4, "hi\n")
    assert "no summary" in result.stderr


def test_the_real_command_loads_nothing_heavy_and_ends_with_a_summary(gpus, folder):
    job = python("""
        import time, wattline
        with wattline.phase("eval"):
            time.sleep(0.3)
        print("done")
    """)
    with serving() as server, receiving() as endpoint:
        options = ["-o", folder, "--server", server.url, "--token", TOKEN, "--exit-wait", "60"]
        options += ["--notify", endpoint.url]
        result = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "wattline", "record", *options, "--", *job],
            env=gpus.environment(),
            capture_output=True,
            text=True,
        )
    assert (result.returncode, result.stdout, server.finished) == (0, "done\n", True)
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))
    assert {"pynvml", "apprise"} <= loaded
    assert endpoint.titles == ["run finished"]
    assert endpoint.messages[0]["message"].endswith(f"{server.url}/runs/7")
    assert not loaded & {"dash", "numpy", "pandas", "pyarrow"}
    assert re.search(r"^eval .* J", result.stderr, re.MULTILINE)
