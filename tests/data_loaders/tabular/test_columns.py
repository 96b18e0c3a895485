import pytest

from wattline.data_loaders.tabular.columns import match_reading


@pytest.mark.parametrize(
    ("name", "role", "unit", "gpu"),
    [
        ("power.draw [W]", "power_w", "w", None),
        ("PowerW", "power_w", "w", None),
        ("POWERMW", "power_w", "mw", None),
        ("Board Power Draw [W]", "power_w", "w", None),
        ("Current Socket Graphics Package Power (W)", "power_w", "w", None),
        ("gpu3_power_watts", "power_w", "watts", "3"),
        ("power_1", "power_w", None, "1"),
        ("gpus/2/power.draw", "power_w", None, "2"),
        ("enforced.power.limit [W]", "power_limit_w", "w", None),
        ("PowerCap", "power_limit_w", None, None),
        ("VramMB", "memory_mib", "mb", None),
        ("gpu_mem_used_MiB", "memory_mib", "mib", None),
        ("VRAM Total Used Memory (B)", "memory_mib", "b", None),
        ("system.gpu.1.memoryAllocatedBytes", "memory_mib", "bytes", "1"),
        ("memory.total [MiB]", "memory_total_mib", "mib", None),
        ("GPU use (%)", "utilization_pct", "%", None),
        ("clocks.current.sm [MHz]", "sm_clock_mhz", "mhz", None),
        ("clocks_throttle_reasons.active", "throttle", None, None),
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "energy_counter_j", "mj", None),
    ],
)
def test_a_name_gives_its_reading(name, role, unit, gpu):
    assert match_reading(name)[:3] == (role, unit, gpu)


@pytest.mark.parametrize(
    "name",
    [
        "power.default_limit [W]", "power.min_limit [W]", "power.management", "cpu_power_w",
        "module.power.draw.instant [W]", "Power Consumption (%) [% TDP]", "8-Pin #1 Power [W]",
        "system.gpu.0.powerPercent", "system.gpu.0.memory", "system.memory", "RamMB",
        "memory.free [MiB]", "utilization.memory [%]", "GPU Memory Allocated (VRAM%)",
        "temperature.memory", "clocks.max.sm [MHz]", "tokens_per_watt", "System Memory Used [MB]",
    ],
)  # fmt: skip
def test_lookalikes_are_no_readings(name):
    assert match_reading(name) is None
