"""The real pynvml against the C stand-in, a process for each scenario."""

import ctypes.util
import json
import subprocess
import sys

import pytest

from tests.recorder import stand_in

PROBE = """
import dataclasses, json, os
from wattline.recorder.gpus import GpuError
from wattline.recorder.nvml import NvmlSource
found = {"notices": []}
try:
    with NvmlSource(found["notices"].append) as source:
        found["indices"] = [gpu.index for gpu in source.gpus]
        found["named"] = source.named_by(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        found["quick"] = [source.read(gpu, False) for gpu in source.gpus]
        found["full"] = [source.read(gpu, True) for gpu in source.gpus]
        found["processes"] = [source.processes(gpu) for gpu in source.gpus]
except GpuError as error:
    found["error"] = str(error)
print(json.dumps(found, default=dataclasses.asdict))
"""

HEALTHY = {
    "power_w": 100.0,
    "memory_mib": 2048.0,
    "utilization_pct": 87,
    "temperature_c": 61,
    "sm_clock_mhz": 1410,
    "throttle": 0x24,
    "power_limit_w": 300.0,
    "memory_total_mib": 16384.0,
}


def probe(environment):
    return json.loads(subprocess.check_output([sys.executable, "-c", PROBE], env=environment))


def figures(reading):
    return {name: reading[name] for name in HEALTHY}


def test_readings_come_in_our_units(gpus):
    found = probe(gpus.environment())
    first = found["full"][0]
    assert figures(first) == HEALTHY
    assert first["energy_counter_j"] == pytest.approx((first["time_s"] - 1.7e9) * 100, abs=200)
    assert first["gpu"]["name"] == "Simulated stand-in 100"
    assert first["gpu"]["uuid"].startswith("GPU-ab00")
    assert figures(found["quick"][1]) == dict.fromkeys(HEALTHY) | {"power_w": 110.0}
    assert found["processes"] == [[4242, 4243], []]
    assert found["notices"] == []


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        (stand_in.DRIVER_NOT_LOADED, "modprobe"),
        (stand_in.VERSION_MISMATCH, "Reboot"),
        (stand_in.NO_PERMISSION, "/dev/nvidia"),
        (stand_in.UNKNOWN, "nvidia-smi"),
    ],
)
def test_a_failed_start_gives_one_remedy(gpus, code, remedy):
    gpus.set("init", code)
    found = probe(gpus.environment())
    assert remedy in found["error"]
    assert found["notices"] == []


def test_a_missing_library_gives_its_remedy(tmp_path):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has the real library")
    assert "Install the NVIDIA driver" in probe(stand_in.library_environment(tmp_path))["error"]


@pytest.mark.parametrize(
    ("call", "missing"),
    [
        ("power", ["power_w"]),
        ("memory", ["memory_mib", "memory_total_mib"]),
        ("utilization", ["utilization_pct"]),
        ("temperature", ["temperature_c"]),
        ("energy", []),
    ],
)
def test_an_unsupported_reading_goes_missing_alone(gpus, call, missing):
    gpus.set(f"error.0.{call}", stand_in.NOT_SUPPORTED)
    first, second = probe(gpus.environment())["full"]
    assert figures(first) == HEALTHY | dict.fromkeys(missing)
    assert (first["energy_counter_j"] is None) == (call == "energy")
    assert None not in second.values()


def test_an_older_driver_is_asked_in_the_older_way(program, tmp_path):
    library = stand_in.build(program("cc", "gcc"), tmp_path, "-DOLD_DRIVER")
    found = probe(stand_in.library_environment(library))
    assert figures(found["full"][0]) == HEALTHY | {"memory_mib": 2548.0}
    assert found["processes"][0] == [4242, 4243]
    (notice,) = found["notices"]
    assert "reserves" in notice


def test_a_gpu_lost_from_the_start_leaves_the_others_their_indices(gpus):
    gpus.set("error.0", stand_in.GPU_IS_LOST)
    found = probe(gpus.environment(CUDA_VISIBLE_DEVICES="0,1"))
    assert found["indices"] == [1]
    (notice,) = found["notices"]
    assert "GPU 0 is lost" in notice and "stop Wattline and reset" in notice


@pytest.mark.parametrize(
    ("listed", "indices"),
    [
        ("2", [2]),
        ("3, 1,", [1, 3]),
        ("0,2,-1,1", [0, 2]),
        ("1,9,2", [1]),
        ("GPU-ab03,GPU-AB01", [1, 3]),
        ("MIG-slice", [1]),
        ("MIG-GPU-ab020000/1/0", [2]),
        ("", None),
        ("-1", None),
        ("GPU-ab", None),
        ("MIG-other", None),
    ],
)
def test_cuda_visible_devices(gpus, listed, indices):
    gpus.set("count", 4)
    found = probe(gpus.environment(CUDA_VISIBLE_DEVICES=listed))
    assert (found["indices"], found["named"]) == ([0, 1, 2, 3], indices or [])


def test_a_gpu_that_is_not_permitted_has_no_number(gpus):
    gpus.set("count", 3)
    gpus.set("error.0.handle", stand_in.NO_PERMISSION)
    assert probe(gpus.environment())["indices"] == [0, 1]
    assert probe(gpus.environment(CUDA_VISIBLE_DEVICES="0"))["named"] == [0]
    assert probe(gpus.environment(CUDA_VISIBLE_DEVICES="GPU-ab02"))["named"] == [1]


def test_mps_clients_are_listed_in_place_of_their_server(gpus):
    for name, value in {"processes.1": 3, "clients.1": 2, "pid.1.0": 4300}.items():
        gpus.set(name, value)
    gpus.set("error.0.clients", stand_in.NOT_SUPPORTED)
    listed = probe(gpus.environment())["processes"]
    assert listed == [[4242, 4243], [4243, 4244]]
