"""Warnings about GPUs that are logged twice, sliced, or built of several parts."""

import pytest

import wattline
from tests.analysis.jobs import busy, host_csv, opened, report_of
from wattline.analysis.findings.warnings import data_warnings


def warnings(tmp_path, header, rows):
    (tmp_path / "gpu.csv").write_text("\n".join([header, *rows, ""]))
    return " ".join(wattline.read(tmp_path).report["warnings"])


@pytest.mark.parametrize(("watts", "warned"), [("300 N/A 310 N/A", False), ("300 N/A N/A 9", True)])
def test_an_mi250s_second_die_has_no_power_of_its_own(tmp_path, watts, warned):
    rows = [f"{s},{gpu},{w},90" for s in range(5) for gpu, w in enumerate(watts.split())]
    assert ("leaves out" in warnings(tmp_path, "timestamp,gpu,socket_power,gfx", rows)) == warned


@pytest.mark.parametrize(("name", "warned"), [("NVIDIA GH200 480GB", False), ("NVIDIA H100", True)])
def test_a_superchips_counter_covers_more_than_its_gpu(tmp_path, name, warned):
    rows = [f"{s},0,{name},300,{450 * s}" for s in range(9)]
    found = warnings(tmp_path, "time_s,gpu_id,name,power_w,energy_counter_j", rows)
    assert ("energy counters" in found) == warned


def test_a_copy_of_a_file_gets_one_warning(tmp_path):
    log = host_csv(100, *([busy(0, 50, 200 + index)] for index in range(8)))
    with opened(tmp_path, {"a.csv": log, "b.csv": log}) as timeline:
        [warning] = data_warnings(timeline)
    assert "and 5 more from a.csv, and they are counted once" in warning


QUERY = """==============NVSMI LOG==============

Timestamp                                 : Fri Mar 14 10:00:{second:02} 2025
Driver Version                            : 550.1

Attached GPUs                             : 1
GPU 00000000:01:00.0
    Product Name                          : Made Up 80GB
    MIG Mode
        Current                           : {mode}
        Pending                           : Enabled
    GPU Power Readings
        Power Draw                        : 90.00 W
"""
XML = """<?xml version="1.0" ?>
<nvidia_smi_log>
<timestamp>Fri Mar 14 10:00:{second:02} 2025</timestamp>
<gpu id="00000000:01:00.0">
<mig_mode>
<current_mig>{mode}</current_mig>
<pending_mig>Enabled</pending_mig>
</mig_mode>
<gpu_power_readings>
<power_draw>90.00 W</power_draw>
</gpu_power_readings>
</gpu>
</nvidia_smi_log>
"""


@pytest.mark.parametrize("poll", [QUERY, XML], ids=["query", "xml"])
@pytest.mark.parametrize("mode", ["Enabled", "Disabled"])
def test_mig_in_a_full_report(tmp_path, poll, mode):
    log = "".join(poll.format(second=second, mode=mode) for second in range(11))
    found = report_of(tmp_path, {"gpu.log": log})
    assert found["gpu"]["energy_j"] == 900
    assert ["MIG" in text for text in found["warnings"]] == [True] * (mode == "Enabled")


def test_mig_in_dcgmi(tmp_path):
    poll = "GPU 0      90.000     \nGPU-I 1    90.000     \nGPU-I 2    90.000     \n"
    found = report_of(tmp_path, {"gpu.log": "#Entity   POWER      \nID        W\n" + poll * 11})
    assert found["gpu"]["count"] == 1
    assert any("MIG slices" in text for text in found["warnings"])
