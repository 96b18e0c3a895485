import pytest

import wattline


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
