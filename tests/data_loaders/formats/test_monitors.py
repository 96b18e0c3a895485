import pytest

from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import START_S, lines
from tests.data_loaders.loading import load


@pytest.mark.parametrize(
    ("fixture", "name", "memory_mib"),
    [
        (fixtures.dmon, "nvidia-smi dmon", 900),
        (fixtures.dcgmi_dmon, "dcgmi dmon", 700),
        (fixtures.smi_tables, "nvidia-smi tables", 700),
        (fixtures.smi_report, "nvidia-smi report", 700),
        (fixtures.labelled, "Lines of GPU readings", 700),
        (fixtures.monitor_blocks, "Lines of GPU readings", 700),
        (fixtures.smi_xml, "nvidia-smi XML", 700),
        (fixtures.gpustat, "gpustat", 700),
        (fixtures.gpustat_json, "gpustat", 700),
        (fixtures.rocm_json, "rocm-smi output", 700),
    ],
)
def test_each_poll_gives_each_gpus_readings(fixture, name, memory_mib):
    found = load(fixture(14))
    power = found.samples.dropna(subset="power_w")
    assert power["power_w"].tolist() == [watts for _, _, watts in fixtures.polls(14)]
    assert (power["time_s"] - power["time_s"].min()).tolist() == [i // 2 for i in range(28)]
    assert set(found.samples["memory_mib"].dropna()) == {memory_mib}
    assert (found.info.format, len(found.info.gpus), found.info.notes) == (name, 2, {})


def test_dmon_columns_are_read_by_name():
    found = load(
        lines(
            *("#Date  Time  gpu  mem  pwr", "#YYYYMMDD  HH:MM:SS  Idx  %  W"),
            " 20250314  23:59:50  0  7  90",
            *("#Date  Time  gpu  pwr  mem", "#YYYYMMDD  HH:MM:SS  Idx  W  %"),
            " 20250314  23:59:51  0  95  7",
        )
    )
    assert found.samples.to_numpy().tolist() == [[START_S, "0", 90], [START_S + 1, "0", 95]]


def test_dcgmi_counts_a_gpu_once_and_its_energy_in_joules():
    found = load(lines("#Entity  POWER  TOTEC", "ID", "GPU 0  90.5  5000", "GPU-I 3  90.5  5000"))
    assert found.samples[["power_w", "energy_counter_j"]].to_numpy().tolist() == [[90.5, 5]]


@pytest.mark.parametrize("fixture", [fixtures.dmon, fixtures.dcgmi_dmon, fixtures.tegrastats])
def test_a_last_line_counts_only_if_it_is_whole(fixture):
    rows = len(load(fixture()).samples)
    assert len(load(fixture()[:-1]).samples) == rows
    cut = load(fixture()[:-12])
    assert (len(cut.samples), cut.info.skipped_lines) == (rows - 1, 1)


def test_a_table_names_its_gpus_and_may_lack_a_reading():
    found = load(fixtures.smi_tables(2).replace("200W /  300W", " N/A /  N/A"))
    assert found.samples["power_w"].isna().tolist() == [False, True, False, False]
    about = found.info.gpus["", "1"]
    assert (about.name, about.power_limit_w, about.memory_total_mib) == ("Made Up 80GB", 300, 8192)


def test_tegrastats_says_when_the_rail_feeds_more_than_the_gpu():
    found = load(fixtures.tegrastats())
    assert found.samples.iloc[0].tolist() == [START_S, "0", 1, 40, 38.5, 600]
    assert "VDD_GPU_SOC" in found.notes("warning")


def test_a_monitors_lines_may_label_their_time():
    rows = [f"Timestamp: {fixtures.at(i)}, Power: 120.5 W, GPU Util: 80%" for i in range(3)]
    assert (load(lines(*rows)).samples["time_s"] - START_S).tolist() == [0, 1, 2]


def test_a_training_log_that_gives_the_power_is_no_monitor():
    found = load(lines(*(f"step={n} loss=0.5 power=120.5W" for n in range(3))))
    assert (found.info.format, len(found.series("loss"))) == ("Text log", 3)


@pytest.mark.parametrize("fixture", [fixtures.rocm_table, fixtures.amd_monitor])
def test_amds_tables_are_read_by_their_headers(fixture):
    found = load(fixture(2).replace("200.0W", "N/A").replace("200 W", "N/A"))
    assert found.samples["power_w"].fillna(-1).tolist() == [100, -1, 101, 201]
    assert (found.samples["time_s"] - START_S).tolist() == [0, 0, 1, 1]
    assert set(found.samples["utilization_pct"]) == {9}


@pytest.mark.parametrize(
    "poll",
    [
        "Power: {w}.000W at {t:%a %b %d %X %Y}",
        "{t}\nGPU 0: {w} W, 700 MiB, 55%, 40C\nTotal: 999 W",
        "=== {t} ===\nGPU 0: {w}W, 700MiB, 55%",
        "Timestamp: {t}\nGPU Power (W): {w}\nCPU Power (W): 50\nGPU Fan: 30%",
        "{t},100 INFO GPU util: 5%\n{t},000 INFO GPU power: {w} W\n{t},102 INFO GPU temp: 40 C",
        "Sample 3 - Time: {t}\nGPU Power: {w} W\nGPU Memory Used: 1.5 GB",
        "[{t}] GPU 0 power draw is {w} W (limit 300 W)",
        "{t}\nGPU[0]\t\t: Max Graphics Package Power (W): 300.0\n"
        "GPU[0]\t\t: Average Graphics Package Power (W): {w}.0",
        "{t}\nGPU  Temp (DieEdge)  AvgPwr  SCLK OD  PwrCap\n0    47.0c  {w}.0W  0%  560.0W",
    ],
)
def test_a_home_made_poll_may_take_many_forms(poll):
    found = load(lines(*(poll.format(t=fixtures.at(i), w=100 + i) for i in range(9))))
    rows = found.samples[["time_s", "gpu", "power_w"]].to_numpy().tolist()
    assert rows == [[START_S + i, "0", 100 + i] for i in range(9)]


def test_a_line_may_give_several_gpus():
    found = load(lines(*(f"{fixtures.at(i)} GPU0: 100W | GPU1: 200W" for i in range(2))))
    assert found.samples[["gpu", "power_w"]].to_numpy().tolist() == [["0", 100], ["1", 200]] * 2


def test_a_report_may_be_longer_than_the_head():
    long = fixtures.smi_report(2).replace("    BAR1", "    Other : N/A\n" * 2500 + "    BAR1")
    assert load(long).samples["power_w"].dropna().tolist() == [100, 200, 101, 201]


def test_one_long_report_at_the_top_of_a_training_log_is_no_sample():
    report = fixtures.smi_report(1) + "    Other : N/A\n" * 5000
    found = load(report + lines(*(f"step {n} loss 0.5" for n in range(3))))
    assert (len(found.samples), len(found.series("loss"))) == (0, 3)


def test_a_growing_log_may_stop_within_a_json_document():
    text = fixtures.gpustat_json(200)
    assert len(load(text, range(70_000, len(text), 1_001)).samples) == 400


def test_a_poll_with_no_time_is_one_sample_though_its_gpus_alternate():
    keys = ["Temperature (Sensor edge) (C)", "Average Graphics Package Power (W)"]
    poll = [f"GPU[{gpu}]\t\t: {key}: 90.0" for key in keys for gpu in (0, 1)]
    assert load(lines(*poll * 3), interval_s=2).samples["time_s"].tolist() == [0, 0, 2, 2, 4, 4]
