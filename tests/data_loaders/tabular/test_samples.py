import numpy as np
import pytest

from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import at, lines
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.tables import GpuInfo


def power(found):
    return {gpu: rows.dropna().tolist() for gpu, rows in found.samples.groupby("gpu")["power_w"]}


def test_one_gpus_missing_power_leaves_the_others_intact():
    rows = [f"{at(i)}, {cells}" for i in (0, 1) for cells in ("0, [Not Supported]", "1, 70.5 W")]
    found = load(lines("timestamp, index, power.draw [W]", *rows))
    assert power(found) == {"1": [70.5, 70.5]}
    assert not found.info.notes


def test_of_two_power_columns_the_one_with_values_is_used():
    header = "device,Average Graphics Package Power (W),Current Socket Graphics Package Power (W)"
    assert power(load(lines(header, "card0,N/A,19.0", "card1,30.0,N/A"))) == {"0": [19], "1": [30]}


@pytest.mark.parametrize(
    ("header", "row", "units"),
    [
        ("power_mw,mem_used_bytes", "250000,2147483648", ("mW", "B")),
        ("Power (kW),VRAM (GiB)", "0.25,2", ("kW", "GiB")),
        ("power,memory", "250000,2147483648", ("mW", "B")),
        ("power,memory", "250 W,2 GiB", ("W", "GiB")),
    ],
)
def test_units_are_converted_and_shown(header, row, units):
    found = load(lines(f"time_s,{header}", f"0,{row}"))
    assert found.samples.loc[0, ["power_w", "memory_mib"]].tolist() == [250, 2048]
    detected = found.info.preview.detected
    assert (detected["power_unit"], detected["memory_unit"]) == units


def test_memory_that_may_be_a_percentage_is_left_until_its_unit_is_chosen():
    text = lines("time_s,power_w,gpu_memory", "0,90,10.5", "1,90,11.5")
    assert "memory_mib" not in load(text).samples
    assert "Choose the memory unit" in load(text).notes("warning")
    assert load(text, memory_unit="GiB").samples["memory_mib"][0] == 10.5 * 1024


def test_a_counter_reset_gives_a_missing_reading():
    found = load(lines("time_s,energy_counter_j", "0,1000", "2,1200", "4,50", "6,350"))
    np.testing.assert_array_equal(found.samples["power_w"], [np.nan, 100, np.nan, 150])


def test_counter_and_power_are_both_kept_and_energy_per_row_is_no_counter():
    assert {"power_w", "energy_counter_j"} <= set(load(fixtures.recording()).samples)
    rows = [f"{i},100,{joules}" for i, joules in enumerate([99, 101, 98, 97, 100, 96, 99, 95])]
    assert "energy_counter_j" not in load(lines("time_s,power_w,energy_j", *rows)).samples


def test_impossible_readings_are_left_empty_with_a_warning():
    found = load(lines("time_s,power_w", "0,90", "1,140737488355328", "2,oops", "3,-1", "4,95"))
    assert power(found) == {"0": [90, 95]}
    assert [note.first_lines for note in found.info.notes.values()] == [[3, 4]]


@pytest.mark.parametrize("lost", [20, 21])
def test_gpus_with_no_index_keep_their_turns_past_a_lost_line(lost):
    rows = fixtures.smi_csv(60).splitlines()
    rows[lost] = "Unable to determine the device handle"
    later = load(lines(*rows)).samples[lost:]
    assert later["gpu"].tolist() == ["0" if watts < 200 else "1" for watts in later["power_w"]]


def test_with_no_time_a_header_before_each_poll_counts_the_gpus():
    assert power(load(lines("power.draw [W]", "50 W", "60 W", "70 W") * 2)) == {
        "0": [50, 50],
        "1": [60, 60],
        "2": [70, 70],
    }


def test_gpus_stay_apart_by_host():
    text = fixtures.recording().replace("node1,1,", "node2,0,")
    found = load(text)
    assert (list(found.info.gpus), len(found.samples)) == ([("node1", "0"), ("node2", "0")], 12)


def test_a_rank_may_stand_for_the_gpu():
    assert power(load(lines("time_s,rank,power_w", "0,0,10", "0,1,20"))) == {"0": [10], "1": [20]}


def test_the_hosts_memory_is_not_the_gpus():
    found = load(lines("time_s,cpu_percent,memory_used_gb,gpu_power_w", "0,3,9.5,100"))
    assert "memory_mib" not in found.samples


def test_choosing_one_gpus_column_reads_every_gpus():
    found = load(lines("time_s,gpu0,gpu1", "0,10,20"), power="gpu0")
    assert power(found) == {"0": [10], "1": [20]}


def test_evenly_spaced_rows_are_one_gpu_unless_the_user_says_otherwise():
    text = lines("time_s,power_w", *(f"{i},{100 + i % 2 * 200}" for i in range(40)))
    assert list(power(load(text))) == ["0"]
    assert power(load(text, gpu_count=2)) == {"0": [100] * 20, "1": [300] * 20}


@pytest.mark.parametrize("name", ["index", "gpu"])
def test_a_row_counter_or_utilisation_is_no_gpu_number(name):
    rows = [f"{i},{i * 3 % 100 if name == 'gpu' else i},90" for i in range(30)]
    assert list(power(load(lines(f"time_s,{name},power_w", *rows)))) == ["0"]


def test_a_wide_table_gives_each_gpu_and_not_their_total():
    found = load(lines("time_s,gpu0_power,gpu1_power,total_power", "0,10,20,30", "1,11,21,32"))
    assert power(found) == {"0": [10, 11], "1": [20, 21]}


def test_a_table_may_hold_readings_and_metrics():
    found = load(lines("time_s,step,power_w,fan,loss", "0,1,90,30,0.5", "1,2,95,31,-7.5e-05"))
    assert power(found) == {"0": [90, 95]}
    assert found.metrics[["name", "step", "value"]].to_numpy().tolist() == [
        ["loss", 1, 0.5],
        ["loss", 2, -7.5e-05],
    ]


def test_a_recording_keeps_its_hosts_gaps_and_descriptions():
    found = load(fixtures.recording())
    assert found.info.gpus["node1", "1"] == GpuInfo("Simulated A100", "GPU-1a", 81920, 400)
    assert found.info.simulated
    assert found.samples.index[found.samples["after_gap"]].tolist() == [6, 7]
    first = found.samples.iloc[0]
    assert (first["host"], first["throttle"], first["sm_clock_mhz"]) == ("node1", 4, 1400)
    assert not found.info.notes


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("clocks_event_reasons.active", "0x0000000000000024"),
        (
            "clocks_event_reasons.sw_power_cap, clocks_event_reasons.sw_thermal_slowdown",
            "Active, Active",
        ),
    ],
)
def test_throttle_reasons_become_nvmls_bitmask(header, cells):
    assert load(lines(f"power.draw, {header}", f"90, {cells}")).samples["throttle"][0] == 0x24


def test_with_no_header_free_memory_and_the_limit_are_told_from_use_and_draw():
    rows = [f"300.00 W, {50 + i}.00 W, 8000 MiB, {7000 - i} MiB, {1000 + i} MiB" for i in range(3)]
    found = load(lines(*rows))
    assert found.samples.loc[0, ["power_w", "memory_mib"]].tolist() == [50, 1000]


def test_an_ambiguous_table_is_refused_with_what_it_takes_to_choose():
    text = lines(*(f"{i * 250},{i % 2},{90_000 + i},{i + 1}.5,warm" for i in range(10)))
    with pytest.raises(LoadError, match="Choose the columns") as refusal:
        load(text)
    assert refusal.value.preview.columns == [f"column {at}" for at in range(1, 6)]
    assert len(refusal.value.preview.rows) == 8

    columns = dict(
        zip(("time", "gpu", "power", "memory", "phase"), refusal.value.preview.columns, strict=True)
    )
    found = load(text, **columns, time_unit="ms", power_unit="mW", memory_unit="GiB")
    assert found.samples.iloc[1].tolist() == [0.25, "1", 90.001, 2560]
    assert found.spans() == [("warm", 0, 2.25)]
    assert columns.items() <= found.info.preview.detected.items()


def test_a_column_can_be_left_unread_and_another_files_column_is_passed_over():
    found = load(fixtures.phase_per_row(), memory="none", phase="none")
    assert (list(found.samples), found.spans()) == (["time_s", "gpu", "power_w"], [])
    found = load(fixtures.phase_per_row(), power="watts")
    assert found.samples.equals(load(fixtures.phase_per_row()).samples)


def test_a_column_with_an_unknown_unit_is_named_and_can_be_chosen():
    text = lines("time_s,power (Wt?),memory [MiB],temperature [Â°C]", "0,90,700,50", "1,95,700,51")
    found = load(text)
    assert "'power (Wt?)' was not read" in found.notes("warning")
    assert found.samples["temperature_c"].tolist() == [50, 51]
    chosen = load(text, power="power (Wt?)", power_unit="W")
    assert (power(chosen), chosen.notes("warning")) == ({"0": [90, 95]}, "")


def test_a_row_of_units_that_contradicts_the_header_is_not_passed_over():
    text = lines("time,power [W],memory [MiB],GpuPct", "s,{},%,%", "0,90,700,5", "1,95,700,5")
    found = load(text.format("W"))
    assert "'memory [MiB] [%]' was not read" in found.notes("assumed")
    assert found.samples["utilization_pct"].tolist() == [5, 5]
    with pytest.raises(LoadError, match="names two units"):
        load(text.format("mW"))


@pytest.mark.parametrize("cell", ["NaN", "#REF!"])
def test_an_error_in_the_gpu_column_is_no_gpu(cell):
    found = load(lines("time_s,gpu_id,power_w", "0,0,90", f"1,{cell},91", "2,0,92"))
    assert (power(found), found.info.skipped_lines) == ({"0": [90, 92]}, 1)


def test_each_run_of_a_wandb_chart_is_a_host_and_a_warning_says_so():
    names = [f"{run} - system/gpu.0.powerWatts" for run in ("a-1", "b-2")]
    found = load(lines(",".join(["Relative Time (Process)", *names]), "30,90,", "45,,70", "60,95,"))
    by_host = found.samples.groupby("host")["power_w"].agg(list).to_dict()
    assert by_host == {"a-1": [90, 95], "b-2": [70]}
    assert "The chart has 2 runs" in found.notes("warning")


def test_each_run_of_a_wandb_chart_has_its_curve():
    names = [f"{run} - loss{end}" for run in ("a-1", "b-2") for end in ("", "__MIN", "__MAX")]
    found = load(lines(",".join(["Step", *names]), "1,9,9,9,7,7,7", "2,8,8,8,,,"))
    assert sorted(found.curves.values()) == [[7], [9, 8]]


def test_amd_smis_bare_sensor_names_are_read():
    found = load(lines("gpu,socket_power,gfx_0_clk,edge,hotspot", "0,240,95,N/A,37"))
    assert found.samples[["sm_clock_mhz", "temperature_c"]].to_numpy().tolist() == [[95, 37]]


def test_a_logger_that_pauses_every_few_rows_is_one_gpu():
    rows = [f"{0.2 * i + i // 8:.1f},{100 + i}" for i in range(80)]
    found = load(lines("time_s,power_w", *rows))
    assert list(power(found)) == ["0"]
    assert "groups of 8" in found.notes("warning")


def test_a_row_that_is_left_out_is_no_spike():
    found = load(fixtures.marker_csv(20) + "0,,2433.0,900.0,\n")
    assert "spike" not in found.notes("warning")
    assert "spike" in load(fixtures.marker_csv(20).replace("105.5", "2433.0")).notes("warning")
